"""Matches whatever carries labels to a model's states and actions. Every argument comes here.

A list or an array has no labels, and is read by position. A pandas index that only counts its rows
may have come with any order, as a column of another model's results does. It is read by position
only beside the arrays that make a model, and only if none of its numbers is a label.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._frames import cells, is_frame, is_pandas, named_columns, text

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Axis:
    """The labels of a model's states, or of its actions; a range if they are only numbered."""

    def __init__(self, kind: str, labels: Sequence[Any], *, is_callers: bool = False) -> None:
        """`is_callers` says that the caller chose this order, in the call that makes a model."""
        self.kind, self.labels, self._is_callers = kind, labels, is_callers

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, label: Any) -> int | None:
        """Where `label` stands, as an object or as text. 2, 2.0 and "2" are the same."""
        if isinstance(self.labels, range):
            whole = int(label) if isinstance(label, str) and label.isdecimal() else _whole(label)
            return whole if whole is not None and 0 <= whole < len(self.labels) else None
        try:
            return self._positions[label]
        except (KeyError, TypeError):
            whole = _whole(label)
        spellings = [text(label), *([] if whole is None else [str(whole), f"{whole}.0"])]
        return next((self._positions[it] for it in spellings if it in self._positions), None)

    def index(self, label: Any, *, or_position: bool = False) -> int:
        found = self.find(label)
        return int(self.indices([label], or_position=or_position)[0]) if found is None else found

    def indices(self, labels: Iterable[Any], *, or_position: bool = False) -> Indices:
        """Where each of `labels` stands. With `or_position` an integer may also be a position,
        but only among labels that are not integers, so that the two are never mixed up."""
        labels = list(labels)
        found = list(map(self.find, labels))
        missed = [at for at, index in enumerate(found) if index is None] if None in found else []
        if missed and or_position and not self._has_integers:
            positions = Axis(self.kind, range(len(self)))
            for at in missed:
                found[at] = None if isinstance(labels[at], str) else positions.find(labels[at])
            missed = [at for at in missed if found[at] is None]
        if missed:
            # The readers' own search forgives spaces and accents' encodings, or words the error.
            known = None if isinstance(self.labels, range) else list(map(text, self.labels))
            wanted = [text(labels[at]) for at in missed]
            indices = _native.find_labels(self.kind, known, len(self), wanted)
            for at, index in zip(missed, indices, strict=True):
                found[at] = index
        return np.array(found, np.int64)

    def place(self, labels: Any, name: str, *, or_position: bool = False) -> Indices:
        """Where the entries of the argument `name` belong, given their `labels`."""
        counted = np.arange(len(labels))
        if only_counts(labels):
            if (
                isinstance(self.labels, range)
                and hasattr(labels, "names")
                and len(labels) <= len(self)
            ):
                return counted
            is_list = isinstance(labels, Unlabelled)
            if is_list or self._is_callers and not self._has_any_of(range(len(labels))):
                if len(labels) != len(self):
                    raise ValueError(f"{name} has {len(labels)} entries for {self._size}")
                return counted
        try:
            found = self.indices(cells(labels), or_position=or_position)
        except ValueError as error:
            raise ValueError(f"{name} goes by label, but {error}{self._advice(labels)}") from None
        repeated = np.flatnonzero(np.bincount(found) > 1)
        if len(repeated):
            raise ValueError(f"{name} has {self.describe(repeated[0])} more than once")
        return found

    def require(self, found: Indices, name: str, needed: Any = True) -> None:
        """Refuses an argument whose labels, once `found`, leave out one that is `needed`."""
        missing = np.flatnonzero((np.bincount(found, minlength=len(self)) == 0) & needed)
        if len(missing):
            raise ValueError(f"{name} has nothing for {self.describe(missing[0])}")

    def describe(self, index: Any) -> str:
        return f"{self.kind} '{text(self.labels[int(index)])}'"

    @property
    def _size(self) -> str:
        return f"{len(self)} {self.kind}s"

    def _advice(self, labels: Any) -> str:
        if isinstance(self.labels, range) and not all(_whole(it) is not None for it in labels):
            chain = ", or a Chain with states=" if self.kind == "state" else ""
            return f". Label arrays with {self.kind}_labels={chain}"
        advice = f". Index it by {self.kind} or, to go by position, pass .to_numpy()"
        return advice if hasattr(labels, "names") else ""

    def _has_any_of(self, numbers: range) -> bool:
        return self._has_integers and any(self.find(number) is not None for number in numbers)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        objects = {label: at for at, label in enumerate(self.labels)}
        return {text(it): at for it, at in objects.items() if type(it) is not str} | objects

    @cached_property
    def _has_integers(self) -> bool:
        return isinstance(self.labels, range) or any(
            text(label).removeprefix("-").removesuffix(".0").isdecimal() for label in self.labels
        )


class Unlabelled:
    """Stands for the labels of rows or columns that have none, as those of a Polars frame."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count


class Keyed(NamedTuple):
    """Numbers, and the label of each."""

    labels: Any
    numbers: Any


class Grid(NamedTuple):
    """A data frame of numbers, with the labels of its rows and of its columns."""

    rows: Any
    columns: Any
    numbers: Any


def only_counts(labels: Any) -> bool:
    """Whether `labels` is an index that pandas made up."""
    if not hasattr(labels, "names"):
        return isinstance(labels, Unlabelled)
    is_plain = labels.names == [None] and labels.dtype.kind == "i"
    return is_plain and np.array_equal(labels, np.arange(len(labels)))


def carries_labels(given: Any) -> bool:
    """Whether reading `given` by position would throw labels away."""
    if is_pandas(given):
        return not all(map(only_counts, given.axes))
    is_xarray = hasattr(given, "dims") and bool(getattr(given, "indexes", None))
    return is_frame(given) or isinstance(given, Mapping) or hasattr(given, "mdp") or is_xarray


def plain_array(given: Any, name: str) -> NDArray[Any]:
    """`given` by position. It must hold no labels and no masked entries."""
    parts = [given]
    while parts:
        if any(map(carries_labels, parts)):
            raise ValueError(
                f"{name} holds labels that cannot be matched in this form; give one data frame or "
                "Series, or a plain array in the model's order"
            )
        if any(map(np.ma.is_masked, parts)):
            raise ValueError(f"{name} has masked entries; give each a value, with .filled()")
        lists = [part for part in parts if isinstance(part, list | tuple) and part]
        parts = [item for part in lists if not np.isscalar(part[0]) for item in part]
    return np.asarray(given)


def floats(given: Any, name: str) -> Floats:
    try:
        array = plain_array(given, name)
        if np.iscomplexobj(array):
            raise TypeError("it is complex")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError) as error:
        cause = str(error)
        is_ours = cause.startswith(f"{name} ")
        message = cause if is_ours else f"{name} must be an array of real numbers: {cause}"
        raise ValueError(message) from None


def state_table(given: Any) -> dict[str, Any] | None:
    """The columns, by their names in lower case, of a table that has a column of states."""
    if isinstance(given, Mapping):
        states = given.get("state")
        if isinstance(states, str | tuple | Mapping) or not hasattr(states, "__len__"):
            return None
    elif not (is_frame(given) or is_pandas(given) and given.index.nlevels > 1):
        return None
    named = {str(name).strip().lower(): column for name, column in named_columns(given)}
    return named if "state" in named else None


def keyed(given: Any, name: str, column: str) -> Keyed | None:
    """The labels and numbers in a dict, a Series, or the `column` or only column of a table."""
    if isinstance(given, Keyed):
        return given
    if (table := state_table(given)) is not None:
        states, stages = cells(table.pop("state")), table.pop("stage", None)
        numbers = cells(_only_column(table, name, column))
        rows = range(len(states)) if stages is None else np.flatnonzero(np.equal(cells(stages), 0))
        return Keyed([states[row] for row in rows], [numbers[row] for row in rows])
    if isinstance(given, Mapping):
        return Keyed(list(given), list(given.values()))
    if is_frame(given):
        rows, columns, numbers = grid(given)
        names = range(len(columns)) if only_counts(columns) else columns
        return Keyed(rows, _only_column(dict(zip(names, numbers.T, strict=True)), name, column))
    return Keyed(given.index, given.to_numpy()) if is_pandas(given) else None


def vector(axis: Axis, given: Any, name: str, column: str, needed: Any = False) -> Floats:
    """A number for each label; 0 for one that is left out, and not `needed`."""
    if (entries := keyed(given, name, column)) is None:
        return floats(given, name).ravel()
    is_dict = isinstance(given, Mapping) and state_table(given) is None
    found, numbers = axis.place(entries.labels, name, or_position=is_dict), np.zeros(len(axis))
    axis.require(found, name, needed)
    given = floats(entries.numbers, name)
    if given.shape != found.shape:
        raise ValueError(f"{name} must have one number for each {axis.kind}")
    numbers[found] = given
    return numbers


def grid(frame: Any) -> Grid:
    """The rows' labels are the index or else the first column, if that is text or `state`."""
    if is_pandas(frame):
        first = frame.columns[0] if frame.shape[1] else None
        holds_labels = first is not None and _is_label_column(first, frame.iloc[:1, 0])
        frame = frame.set_index(first) if holds_labels else frame
        return Grid(frame.index, frame.columns, frame.to_numpy())
    named = named_columns(frame)
    rows: Any = Unlabelled(len(named[0][1]) if named else 0)
    if named and _is_label_column(named[0][0], named[0][1][:1]):
        rows = cells(named.pop(0)[1])
    names = [name for name, _ in named]
    is_made_up = names == [f"column_{at}" for at in range(len(names))]
    numbers = np.array([cells(column) for _, column in named]).T
    return Grid(rows, Unlabelled(len(names)) if is_made_up else names, numbers)


def matrix(rows: Axis, columns: Axis, frame: Any, name: str, needed: Any = None) -> Floats:
    """A data frame in the order of both axes, with 0 where it has nothing. If any rows are
    `needed`, so is every column."""
    given = frame if isinstance(frame, Grid) else grid(frame)
    down, across = rows.place(given.rows, name), columns.place(given.columns, name)
    if needed is not None:
        rows.require(down, name, needed)
        columns.require(across, name)
    numbers = np.zeros((len(rows), len(columns)))
    numbers[np.ix_(down, across)] = floats(given.numbers, name)
    return numbers


def rows_in_order(axis: Axis, given: Any, name: str) -> Any:
    """A data frame with a row for each label, as an array; anything else as it is."""
    if not is_frame(given):
        return given
    rows, _, numbers = grid(given)
    found = axis.place(rows, name)
    axis.require(found, name)
    return floats(numbers, name)[np.argsort(found)]


def same_rows(parts: Mapping[Any, Any]) -> dict[Any, Any]:
    """`parts`, which have the same rows, with those that have an index put in one order."""
    indexed = [(name, part.index) for name, part in parts.items() if is_pandas(part)]
    for name, index in indexed[1:]:
        first, order = indexed[0]
        is_shuffled = index.is_unique and len(index) == len(order) and index.isin(order).all()
        if not index.equals(order) and not (is_shuffled and len(indexed) == len(parts)):
            raise ValueError(
                f"'{first}' and '{name}' have different indexes; give all the same one or, to go "
                "by position, pass .to_numpy()"
            )
    if all(index.equals(indexed[0][1]) for _, index in indexed):
        return dict(parts)
    return {name: part.reindex(indexed[0][1]) for name, part in parts.items()}


def names(labels: Iterable[Any] | None, name: str) -> list[str] | None:
    """The labels that the argument `name` gives to the rows of an array, in order."""
    if labels is None:
        return None
    given: Any = labels
    order = given.index if is_pandas(given) else given.values() if type(given) is dict else []
    order = list(order) if all(type(at) is int for at in order) else []
    is_shuffled = order != sorted(order) == list(range(len(order)))
    if isinstance(labels, set | frozenset) or is_shuffled or is_frame(labels):
        raise ValueError(f"the order of {name} is not clear; give a list, in the arrays' order")
    return list(map(text, labels.to_pylist() if hasattr(labels, "to_pylist") else labels))


def ends(terminal: Any, axis: Axis | None = None) -> list[tuple[Any, float | None]]:
    """Each state that `terminal` names, with its worth if it has one."""
    if is_pandas(terminal) and terminal.ndim == 1 and terminal.dtype.kind in "biuf":
        if terminal.dtype.kind == "b":
            return [(state, None) for state in terminal.index[terminal]]
        if terminal.index.dtype.kind in "iu" and terminal.index.name != "state":
            raise ValueError(
                "terminal is a Series of numbers by numbers; pass .tolist() if they are states, or "
                ".to_dict() if they are worths"
            )
    elif is_pandas(terminal) and terminal.ndim == 1:
        terminal = terminal.tolist()
    if (worths := keyed(terminal, "terminal", "value")) is not None:
        if isinstance(worths.labels, Unlabelled):
            raise ValueError("terminal is a table, but has no column 'state'")
        numbers = floats(worths.numbers, "terminal").tolist()
        return list(zip(cells(worths.labels), numbers, strict=True))
    is_label = isinstance(terminal, tuple) and axis is not None and axis.find(terminal) is not None
    if is_label or isinstance(terminal, str) or not isinstance(terminal, Iterable):
        return [] if terminal is None else [(terminal, None)]
    states = cells(terminal)
    if (
        axis is not None
        and len(states) == len(axis)
        and all(type(it) in (bool, np.bool_) for it in states)
    ):
        states = list(compress(axis.labels, states))
    return [(state, None) for state in states]


def _only_column(columns: Mapping[Any, Any], name: str, wanted: str) -> Any:
    if wanted not in columns and len(columns) != 1:
        raise ValueError(f"{name} needs one column of numbers, or one that is called '{wanted}'")
    return columns.get(wanted, next(iter(columns.values())))


def _is_label_column(name: Any, head: Any) -> bool:
    return str(name).lower() == "state" or any(isinstance(it, str | tuple) for it in cells(head))


def _whole(label: Any) -> int | None:
    if isinstance(label, int | np.integer | np.bool_):
        return int(label)
    return int(label) if isinstance(label, float | np.floating) and label % 1 == 0 else None
