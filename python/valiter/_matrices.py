"""Transition matrices with labels on their sides, as arrays over one list of states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _labels, _native
from ._frames import cells, is_frame, is_pandas, text
from ._labels import Axis, Floats, Grid, Unlabelled, only_counts


def by_action(given: Any, actions: Axis | None, name: str) -> tuple[Any, Axis | None]:
    """A dict or a Series of one matrix for each action, as a list; anything else as it is."""
    if not (isinstance(given, Mapping) or is_pandas(given) and given.dtype == object):
        return given, actions
    keys, matrices = ([item[at] for item in given.items()] for at in (0, 1))
    if not matrices or not all(is_frame(it) or np.ndim(it) == 2 for it in matrices):
        return given, actions
    actions = Axis("action", list(map(text, keys))) if actions is None else actions
    found = actions.place(keys, name)
    actions.require(found, name)
    return [matrices[at] for at in np.argsort(found)], actions


def over_states(
    matrices: list[Any], states: Axis | None, name: str
) -> tuple[list[Any], Axis | None, NDArray[np.bool_] | None]:
    """The `matrices` as square arrays, their states, and for each which states it has a row for.

    Unless the `states` are given, they are those with rows and then those that are only entered.
    """
    grids = [_sides(it, states, name) if is_frame(it) else None for it in matrices]
    labelled = [grid for grid in grids if grid is not None]
    plain = [_labels.grid(it).numbers if is_frame(it) else it for it in matrices]
    if not labelled:
        return plain, states, None
    if states is None:
        if len(labelled) < len(grids):
            raise ValueError(f"only some matrices of {name} have labels, so give state_labels")
        states = _union(labelled, name)
    has_row = np.ones((len(matrices), len(states)), bool)
    for at, grid in enumerate(grids):
        if grid is not None:
            plain[at] = _labels.matrix(states, states, grid, name)
            has_row[at] = np.isin(np.arange(len(states)), states.place(grid.rows, name))
    return plain, states, has_row


def as_probabilities(
    rows: Floats, has_row: NDArray[np.bool_]
) -> tuple[Floats, NDArray[np.bool_], Floats | None]:
    """The `rows` of labelled matrices, read as a workbook's are: a row of zeros is none, and the
    entries may be percentages or counts. Also returns the count of each row that is left."""
    sums = rows.sum(axis=1).reshape(has_row.shape)
    if not np.isfinite(sums).all() or (rows < 0).any():
        return rows, has_row, None
    whole = (rows % 1 == 0).all(axis=1).reshape(has_row.shape).all(axis=1)
    totals = list(map(_native.row_total, sums.tolist(), whole.tolist()))
    has_row = has_row & (sums > 0)
    if None in totals and whole.all():
        return rows / np.maximum(sums, 1).reshape(-1, 1), has_row, sums[has_row]
    divisors = np.repeat([total or 1.0 for total in totals], has_row.shape[1])
    return rows / divisors[:, None], has_row, None


def _sides(frame: Any, states: Axis | None, name: str) -> Grid | None:
    """A side without labels has those of the other. None if neither has any."""
    rows, columns, numbers = _labels.grid(frame)
    if only_counts(rows) == only_counts(columns):
        return None if only_counts(rows) else Grid(cells(rows), cells(columns), numbers)
    counted, labels = (rows, cells(columns)) if only_counts(rows) else (columns, cells(rows))
    own = Axis("state", labels)
    counts = [] if isinstance(counted, Unlabelled) else range(len(counted))
    shared = sum(own.find(count) is not None for count in counts)
    if shared == min(len(counted), len(labels)):
        return Grid(cells(rows), cells(columns), numbers)
    is_in_order = states is None or (np.diff(states.place(labels, name)) > 0).all()
    if shared or len(counted) != len(labels) or not is_in_order:
        side = "rows" if only_counts(rows) else "columns"
        raise ValueError(f"it is not clear which states the {side} of {name} are; label them too")
    return Grid(labels, labels, numbers)


def _union(grids: list[Grid], name: str) -> Axis:
    left = Axis("state", list(dict.fromkeys(text(label) for it in grids for label in it.rows)))
    entered = {text(label): left.find(label) for it in grids for label in it.columns}
    new = [label for label, found in entered.items() if found is None]
    if len(new) == len(entered):
        raise ValueError(
            f"the rows and the columns of {name} name no state alike, as '{left.labels[0]}' and "
            f"'{new[0]}'; label both sides with the states, or pass .to_numpy()"
        )
    folded = {_folded(label): label for label in left.labels}
    if twin := next((label for label in new if _folded(label) in folded), None):
        raise ValueError(
            f"the column '{twin}' of {name} has no row, and differs from the row "
            f"'{folded[_folded(twin)]}' only in case or spaces; write both alike, or rename one"
        )
    return Axis("state", [*left.labels, *new])


def _folded(label: str) -> str:
    return "".join(label.casefold().split())
