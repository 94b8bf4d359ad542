"""States and actions as the values of named variables."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._labels import Axis, Indices


@dataclass(frozen=True)
class Real:
    """A continuous variable of rules. A model that has one can be learned, not solved."""

    low: float = -math.inf
    high: float = math.inf


class Assignment(dict[str, Any]):
    """One state or action: a value for each variable, and a list for each vector."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(flatten(self)))


class Variables(Sequence[Assignment]):
    """All combinations of a model's state variables, or of its action variables."""

    def __init__(self, rules: _native.Rules, kind: str, declared: list[dict[str, Any]]) -> None:
        self.rules, self.kind = rules, kind
        self.values = {it["name"]: _values(*next(iter(it["domain"].items()))) for it in declared}
        self._grids = {it["name"] for it in declared if "grid" in it["domain"]}
        self.is_real = any(isinstance(own, Real) for own in self.values.values())

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.is_real:
            # It says why not.
            self.rules.sizes()
        return tuple(map(len, self.values.values()))

    def __len__(self) -> int:
        return self.rules.sizes()[self.kind == "action"]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        positions = np.unravel_index(range(len(self))[index], self.shape)
        return self._assign(
            own[at] for own, at in zip(self.values.values(), positions, strict=True)
        )

    def __iter__(self) -> Iterator[Assignment]:
        return map(self._assign, product(*self.values.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variables) and [*self.values.items()] == [*other.values.items()]

    def __repr__(self) -> str:
        return f"<{self.count_text()} {self.kind}s of {', '.join(self.values)}>"

    def count_text(self) -> str:
        return "real" if self.is_real else f"{math.prod(self.shape):,}"

    def declared(self) -> dict[str, Any]:
        """The variables as `from_rules` takes them."""
        grids = (np.array(own) if name in self._grids else own for name, own in self.values.items())
        return dict(self._assign(grids))

    def at(self, places: Iterable[float]) -> Assignment:
        """From the value of each real variable, and the position of each other one."""
        pairs = zip(self.values.values(), places, strict=True)
        return self._assign(it if isinstance(own, Real) else own[int(it)] for own, it in pairs)

    def positions(self, label: Any) -> list[int]:
        """Each variable's place among its values. `label` is a dict by name, the values in their
        order, or text such as `stock=3 coming[0]=5`."""
        if isinstance(label, str):
            return self.rules.parse(self.kind, label)
        if not isinstance(label, Mapping):
            texts = [text for _, text in flatten({"": label})]
            if len(texts) != len(self.values):
                example = dict(self._assign(own[0] for own in self.values.values()))
                raise ValueError(f"{label!r} is no {self.kind}; give a dict such as {example}")
            label = dict(zip(self.values, texts, strict=True))
        return self.rules.find(self.kind, flatten(label))

    def columns(self, indices: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Each variable's value at each of `indices`; None where that is -1."""
        columns, stride, missing = {}, math.prod(self.shape), indices < 0
        for name, own in self.values.items():
            stride //= len(own)
            values = np.array(own, object if missing.any() or isinstance(own[0], str) else None)
            columns[name] = values[indices // stride % len(own)]
            if missing.any():
                columns[name][missing] = None
        return columns

    def indices(self, columns: Mapping[str, Any], rows: int) -> Indices:
        """The inverse of `columns`."""
        indices, missing = np.zeros(rows, np.int64), np.zeros(rows, bool)
        for variable, (name, own) in enumerate(self.values.items()):
            cells = np.asarray(columns[name])
            if cells.dtype.kind == "O":
                cells = np.array(
                    [it if isinstance(it, str | int | float) else "" for it in cells], str
                )
            distinct, places = np.unique(cells, return_inverse=True)
            texts = list(map(_text, distinct.tolist()))
            is_given = np.array([text not in ("", "nan") or text in own for text in texts], bool)
            found = np.zeros(len(texts), np.int64)
            given = [text for text, counts in zip(texts, is_given, strict=True) if counts]
            found[is_given] = self.rules.find_values(self.kind, variable, given)
            indices, missing = indices * len(own) + found[places], missing | ~is_given[places]
        return np.where(missing, -1, indices)

    def places_of(self, others: Variables) -> Indices | slice:
        """Where each of `others`, which have the same names, stands among these."""
        if others == self:
            return slice(None)
        own = {}
        for variable, name in enumerate(self.values):
            texts = list(map(_text, others.values[name]))
            try:
                own[name] = self.rules.find_values(self.kind, variable, texts)
            except ValueError as error:
                raise ValueError(f"that result is of another model, in which {error}") from None
        grids = dict(zip(others.values, np.ix_(*(own[it] for it in others.values)), strict=True))
        return np.ravel_multi_index([grids[name] for name in self.values], self.shape).ravel()

    @cached_property
    def _paths(self) -> list[list[str]]:
        return [name.split("[") for name in self.values]

    def _assign(self, values: Iterable[Any]) -> Assignment:
        whole = Assignment()
        for (name, *places), value in zip(self._paths, values, strict=True):
            if not places:
                whole[name] = value
                continue
            part = whole.setdefault(name, [])
            for place in places[:-1]:
                part += [[]] if len(part) <= int(place[:-1]) else []
                part = part[-1]
            part.append(value)
        return whole


class VariableAxis(Axis):
    """Finds a state or an action by arithmetic, with no table of labels."""

    labels: Variables

    def find(self, label: Any) -> int | None:
        try:
            return self.index(label)
        except ValueError:
            return None

    def index(self, label: Any, *, or_position: bool = False) -> int:
        is_position = or_position and not self._has_integers and isinstance(label, int | np.integer)
        if is_position and 0 <= label < len(self):
            return int(label)
        index = 0
        for length, position in zip(self.labels.shape, self.labels.positions(label), strict=True):
            index = index * length + position
        return index

    def indices(self, labels: Iterable[Any], *, or_position: bool = False) -> Indices:
        return np.array([self.index(it, or_position=or_position) for it in labels], np.int64)

    @cached_property
    def _has_integers(self) -> bool:
        values = list(self.labels.values.values())
        return len(values) == 1 and not isinstance(values[0][0], str)


def _values(kind: str, given: Any) -> Any:
    if kind == "real":
        ends = given["low"], given["high"]
        return Real(*(2 * end if abs(end) == sys.float_info.max else end for end in ends))
    if kind == "range":
        return range(given["first"], given["first"] + given["step"] * given["len"], given["step"])
    is_whole = kind == "numbers" and all(number % 1 == 0 for number in given)
    return list(map(int, given) if is_whole else given)


def flatten(label: Mapping[Any, Any]) -> list[tuple[str, str]]:
    """The name and the text of each variable, with each vector taken apart."""
    texts = []
    for name, value in label.items():
        if isinstance(value, list | tuple | range) or np.ndim(value):
            texts += flatten({f"{name}[{at}]": part for at, part in enumerate(value)})
        else:
            texts.append((str(name), _text(value)))
    return texts


def _text(value: Any) -> str:
    """As the native module writes it."""
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value + 0, trim="-")
    return str(value)
