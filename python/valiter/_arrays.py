"""Rearranges other libraries' arrays into one row for each state-action pair."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _labels, _matrices, _native
from ._frames import cells, is_frame, is_pandas, text
from ._labels import Axis, Floats, Indices

_SHAPES = {"ass": "(A, S, S)", "sas": "(S, A, S)", "ssa": "(S, S, A)"}
Ends = list[tuple[int, float | None]]


class Given(NamedTuple):
    """What a caller says of a model beyond its arrays."""

    states: Axis | None
    actions: Axis | None
    terminal: Any
    minimize: bool
    has_rates: bool = False

    @classmethod
    def of(cls, state_labels: Any, action_labels: Any, terminal: Any, minimize: bool) -> "Given":
        def axis(kind: str, labels: Any) -> Axis | None:
            names = _labels.names(labels, f"{kind}_labels")
            return None if names is None else Axis(kind, names, is_callers=True)

        axes = axis("state", state_labels), axis("action", action_labels)
        return cls(*axes, terminal, bool(minimize))

    def state_axis(self, count: int) -> Axis:
        if self.states is not None and len(self.states) != count:
            raise ValueError(f"{len(self.states)} state labels were given for {count} states")
        return Axis("state", range(count)) if self.states is None else self.states

    def ends(self, count: int) -> Ends:
        states = self.state_axis(count)
        ends = _labels.ends(self.terminal, states)
        found = states.indices([state for state, _ in ends], or_position=True).tolist()
        return list(zip(found, [worth for _, worth in ends], strict=True))


def from_pairs(P: Any, r: Any, states: Any, actions: Any, given: Given) -> _native.Model:
    """`r` is a vector with a reward for each row of `P`, or a matrix shaped like `P`."""
    is_alone = is_pandas(r) and not any(map(is_pandas, (P, states, actions)))
    if is_alone and r.index.dtype.kind not in "iu":
        raise ValueError("r has labels, but the rows of P have none to match; pass r.to_numpy()")
    parts = _labels.same_rows({"P": P, "r": r, "states": states, "actions": actions})
    P, r, states, actions = parts.values()
    if is_frame(P):
        columns = _labels.grid(P).columns
        numbered = Axis("state", range(len(columns)))
        is_numbered = _labels.only_counts(columns) or None not in map(numbered.find, columns)
        if given.states is None and not is_numbered:
            given = given._replace(states=Axis("state", list(map(text, cells(columns)))))
        P = _columns_in_order(P, given.states or numbered, "P")
    P = P.tocsr() if _is_sparse(P) else _floats("P", P)
    if P.ndim != 2:
        raise ValueError(f"P has shape {P.shape}; it must be pairs x states (see from_arrays)")
    if is_frame(r) and len(_labels.grid(r).columns) > 1:
        r = _columns_in_order(r, given.state_axis(P.shape[1]), "r")
    r = _labels.grid(r).numbers if is_frame(r) else r.to_numpy() if is_pandas(r) else r
    r = r if _is_sparse(r) else _floats("r", r)
    if r.shape != P.shape and r.shape[1:] not in [(), (1,)]:
        raise ValueError(f"r has shape {r.shape}; it must be {P.shape[:1]} or {P.shape}")
    pairs = _indices("states", states), _indices("actions", actions)
    return _build(P, r, pairs, 0, given, given.ends(P.shape[1]))


def from_arrays(P: Any, R: Any, layout: str | None, given: Given) -> _native.Model:
    if layout not in (None, *_SHAPES):
        raise ValueError(f"layout is {layout!r}; it must be 'ass', 'sas' or 'ssa'")
    is_list = isinstance(P, list | tuple)
    P, layout, given, has_row = _transitions_in_order(P, layout, given)
    rows = _rows("P", P, layout)
    if 0 in rows.shape:
        raise ValueError("P is empty, so the model has no transitions")
    n_states = rows.shape[1]
    n_actions = rows.shape[0] // n_states
    if layout == "ass":
        actions, states = np.divmod(np.arange(rows.shape[0]), n_states)
    else:
        states, actions = np.divmod(np.arange(rows.shape[0]), n_actions)

    counts = None
    if has_row is not None and not _is_sparse(rows):
        rows, has_row, counts = _matrices.as_probabilities(rows, has_row)
    ends = given.ends(n_states)
    acts = np.ones(n_states, bool) if has_row is None else has_row.sum(axis=0) > 0
    acts[[state for state, _ in ends]] = False
    R = _rewards_in_order(R, given, n_actions, acts)
    is_by_action = isinstance(R, list | tuple) and all(getattr(it, "ndim", 0) == 2 for it in R)
    R = R if _holds(R, _is_sparse) else _floats("R", R)
    if _holds(R, _is_sparse) or R.ndim == 3:
        own = "ass" if is_by_action or _holds(R, _is_sparse) else layout
        if own != layout and is_list and n_states == n_actions:
            raise ValueError(
                f"P is a list in the layout {layout!r}, but a list R holds a matrix for each "
                "action; if R is laid out like P, pass np.array(R)"
            )
        r = _rows("R", R, own)
        if r.shape != rows.shape:
            raise ValueError("R has a reward for each transition, but not the shape of P")
        r = r if own == layout else r[actions * n_states + states]
    elif R.shape in [(n_states,), (n_states, n_actions)]:
        _check_state_rewards(R.reshape(n_states, -1), acts, ends, given)
        r = R[states] if R.ndim == 1 else (R.T if layout == "ass" else R).ravel()
    else:
        raise ValueError(
            f"R has shape {R.shape}; for {n_states} states and {n_actions} actions it must be "
            f"({n_states},), ({n_states}, {n_actions}) or the shape of P"
        )
    if has_row is not None:
        rows, r, states, actions = (it[has_row.ravel()] for it in (rows, r, states, actions))
    model = _build(rows, r, (states, actions), n_actions, given, ends, counts is None)
    if counts is None:
        return model
    pairs = zip(states.tolist(), actions.tolist(), strict=True)
    seen = dict(zip(pairs, counts.tolist(), strict=True))
    return _native.observed(model, seen, [state for state, _ in ends])


def _transitions_in_order(
    P: Any, layout: str | None, given: Given
) -> tuple[Any, str, Given, NDArray[np.bool_] | None]:
    """`P` without labels, its layout, the labels, and which actions and states have rows."""
    listed, actions = (
        (P, given.actions) if is_frame(P) else _matrices.by_action(P, given.actions, "P")
    )
    states, has_row = given.states, None
    if listed is not P or _holds(P, _is_sparse):
        if layout not in (None, "ass"):
            raise ValueError(
                f"layout is {layout!r}, but a list of sparse matrices, or a dict, holds one for "
                "each action, which is 'ass'; stack one for each state, and use from_pairs"
            )
        layout = "ass"
    elif layout is None and _holds(P, is_frame) and _holds(P, _labels.carries_labels):
        layout = "ass"
    if layout == "ass" and _holds(listed, is_frame):
        listed, states, has_row = _matrices.over_states(list(listed), states, "P")
    P = listed if _holds(listed, _is_sparse) else _floats("P", listed)
    return (
        P,
        layout or _only_layout(P.shape),
        given._replace(states=states, actions=actions),
        has_row,
    )


def _rewards_in_order(R: Any, given: Given, n_actions: int, acts: NDArray[np.bool_]) -> Any:
    if R is None and n_actions == 1:
        return np.zeros(len(acts))
    states = given.state_axis(len(acts))
    actions = Axis("action", range(n_actions)) if given.actions is None else given.actions
    if is_frame(R):
        columns = _labels.grid(R).columns
        if len(columns) > 1 or _labels.only_counts(columns) and n_actions == 1:
            return _labels.matrix(states, actions, R, "R", acts)
        if (
            not _labels.only_counts(columns)
            and n_actions > 1
            and actions.find(columns[0]) is not None
        ):
            raise ValueError(
                f"R has a column only for {actions.describe(actions.index(columns[0]))}"
            )
    else:
        R, _ = _matrices.by_action(R, actions, "R")
    if _holds(R, is_frame):
        R, _, has_row = _matrices.over_states(list(R), states, "R")
        for rows in [] if has_row is None else has_row:
            states.require(np.flatnonzero(rows), "R", acts)
        return R
    if is_pandas(R) or _labels.carries_labels(R):
        return _labels.vector(states, R, "R", "reward", acts)
    return R


def _check_state_rewards(R: Floats, acts: NDArray[np.bool_], ends: Ends, given: Given) -> None:
    """Refuses a reward per state that only terminal states have, as no action would pay it."""
    if acts.all() or not (R[acts] == R[acts, :1]).all():
        return
    own = R[:, 0]
    is_lost = (
        ~acts
        & (R[:, :1] == R).all(axis=1)
        & np.isfinite(own)
        & ~np.isin(own, np.append(own[acts], 0))
    )
    is_lost[[state for state, worth in ends if worth is not None]] = False
    for state in np.flatnonzero(is_lost)[:1]:
        raise ValueError(_native.unpaid(text(given.state_axis(len(R)).labels[state]), own[state]))


def _build(
    P: Any,
    r: Any,
    pairs: tuple[Indices, Indices],
    n_actions: int,
    given: Given,
    ends: Ends,
    notes_terminal: bool = True,
) -> _native.Model:
    if ends and P.shape[0] == r.shape[0] == len(pairs[0]) == len(pairs[1]):
        # The row of a terminal state may be left empty.
        ended = np.flatnonzero(np.isin(pairs[0], [state for state, _ in ends]))
        empty = ended[np.asarray(P[ended].sum(axis=1)).ravel() == 0]
        if len(empty):
            kept = np.delete(np.arange(P.shape[0]), empty)
            n_actions = max(n_actions, pairs[1].max() + 1)
            r = r.tocsr() if _is_sparse(r) else r
            P, r, pairs = P[kept], r[kept], (pairs[0][kept], pairs[1][kept])
    pattern = each = None
    if _is_sparse(P):
        index = np.result_type(P.indptr, P.indices)
        pattern = (np.ascontiguousarray(P.indptr, index), np.ascontiguousarray(P.indices, index))
    if r.shape == P.shape:
        each, forbidding = r, np.inf if given.minimize else -np.inf
        is_forbidden = np.asarray((r == forbidding).sum(axis=1)).ravel() == P.shape[1]
        r = np.where(is_forbidden, forbidding, 0)
        if _is_sparse(P):
            rows = np.repeat(np.arange(P.shape[0]), np.diff(P.indptr))
            each = (each.tocsr() if _is_sparse(each) else each)[rows, P.indices]
    model = _native.from_pairs(
        (P.shape[1], n_actions),
        pairs,
        pattern,
        _floats("P", P.data if _is_sparse(P) else P).ravel(),
        _floats("r", r).ravel(),
        None if each is None else _floats("r", each).ravel(),
        (given.minimize, given.has_rates),
    )
    model.set_labels(*(None if it is None else list(it.labels) for it in given[:2]))
    model.end_at(ends, notes_terminal)
    return model


def _columns_in_order(frame: Any, states: Axis, name: str) -> Floats:
    _, columns, numbers = _labels.grid(frame)
    rows = _labels.Unlabelled(len(numbers))
    pairs = Axis("row", range(len(numbers)))
    return _labels.matrix(pairs, states, _labels.Grid(rows, columns, numbers), name)


def _only_layout(shape: tuple[int, ...]) -> str:
    fitting = [layout for layout in _SHAPES if _fits(shape, layout)]
    if len(fitting) != 1:
        choices = ", ".join(f"{name!r} for {form}" for name, form in _SHAPES.items())
        raise ValueError(f"P has shape {shape}; name its layout: {choices}")
    return fitting[0]


def _fits(shape: tuple[int, ...], layout: str) -> bool:
    return len(shape) == 3 and shape[layout.index("s")] == shape[layout.rindex("s")]


def _rows(name: str, array: Any, layout: str) -> Any:
    """A pairs x states matrix: by action, then state, for "ass", and otherwise the reverse."""
    if _holds(array, _is_sparse):
        from scipy import sparse

        matrices = [sparse.csr_matrix(it if _is_sparse(it) else _floats(name, it)) for it in array]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) != 1 or len(set(*shapes)) != 1:
            raise ValueError(f"{name} must hold square matrices of one size, not {sorted(shapes)}")
        return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, format="csr")
    if not _fits(array.shape, layout):
        raise ValueError(f"{name} has shape {array.shape}, but {layout!r} is {_SHAPES[layout]}")
    array = array.transpose(0, 2, 1) if layout == "ssa" else array
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2])


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def _is_ragged(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1


def _holds(value: Any, is_kind: Any) -> bool:
    """Whether `value` is a list of matrices, of which one at least is of this kind."""
    is_list = (isinstance(value, list | tuple) or _is_ragged(value)) and len(value) > 0
    return is_list and not np.isscalar(value[0]) and any(map(is_kind, value))


def _floats(name: str, value: Any) -> Floats:
    if _is_sparse(value):
        if name == "P":
            raise ValueError("P is one sparse matrix; give one for each action, or use from_pairs")
        value = value.toarray()
    return _labels.floats(list(value) if _is_ragged(value) else value, name)


def _indices(name: str, value: Any) -> Indices:
    array = _labels.plain_array(value.to_numpy() if is_pandas(value) else value, name)
    whole = array.dtype.kind in "iub" or array.dtype.kind == "f" and (array % 1 == 0).all()
    if array.ndim != 1 or not whole:
        raise ValueError(f"{name} must hold one whole number for each pair")
    return np.require(array, np.int64, ["C", "A"])
