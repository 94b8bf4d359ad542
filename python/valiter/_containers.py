"""Stand-ins for several numbers: a vector of variables, and a parameter that variables index."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._symbols import Array, Graph, Known, Label, Symbol, Untraceable, is_flag, is_number


class Vector(Array):
    """An array of symbols."""

    def __init__(self, graph: Graph, items: NDArray[np.object_]) -> None:
        self.graph, self._items, self.shape = graph, items, items.shape

    def entries(self) -> NDArray[np.object_]:
        return self._items

    def copy(self) -> Vector:
        return Vector(self.graph, self._items.copy())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.array(self._items, dtype)

    def __getitem__(self, index: Any) -> Any:
        if not varies(index):
            return wrap(self.graph, self._items[concrete(index)])
        if isinstance(index, tuple):
            first, rest = self[index[0]], index[1:]
            if not isinstance(index[0], Symbol) and not is_number(index[0]):
                return wrap(self.graph, entries([row[rest] for row in first]))
            return first[rest] if rest else first
        if not isinstance(index, Symbol):
            return wrap(self.graph, entries([self[it] for it in _not_a_mask(index)]))
        return pick(as_index(index), enumerate(self))

    def __setitem__(self, index: Any, value: Any) -> None:
        if not varies(index):
            given = entries(value)
            self._items[concrete(index)] = given if given.ndim else given.item()
        elif isinstance(index, Symbol):
            at = as_index(index)
            # An index outside the vector makes every entry unknown, and so comes to light.
            known = pick(at, ((place, 0) for place in range(len(self)))) == 0
            for place in range(len(self)):
                self[place] = np.where(known, np.where(at == place, value, self[place]), 0)
        else:
            raise Untraceable("set a vector's entries with np.where(mask, new, old)")

    def __repr__(self) -> str:
        return f"<a vector of {len(self)}>"


class Table(Array):
    """A parameter's `array`, or the part of it at some `indices`."""

    def __init__(
        self, graph: Graph, array: NDArray[Any], name: str | None, indices: tuple[Any, ...] = ()
    ) -> None:
        self.graph, self.array, self.name, self.indices = graph, array, name, indices

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        self.graph.fixed |= self._parameters
        return self.array.shape[len(self.indices) :]

    @property
    def ndim(self) -> int:
        return self.array.ndim - len(self.indices)

    def fix(self) -> NDArray[Any]:
        self.graph.fixed |= self._parameters
        return np.array(self.array[concrete(self.indices)])

    def entries(self) -> NDArray[np.object_]:
        items = np.empty(self.shape, object)
        for at in np.ndindex(items.shape):
            items[at] = self[at]
        return items

    def copy(self) -> Vector:
        return Vector(self.graph, self.entries())

    def node(self, op: str) -> int:
        """A new node that does `op` with the table at these indices."""
        add = self.graph.new if op == "draw" else self.graph.node
        return add({op: self._number}, *map(self.graph.of, self.indices))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.array(self.entries() if varies(self) else self.fix(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no {name!r}")
        if varies(self):
            raise AttributeError(f"a row that variables pick has no {name!r}")
        found = getattr(self.fix(), name)
        if not callable(found):
            return wrap(self.graph, found)
        return lambda *given, **named: wrap(self.graph, found(*concrete(given), **concrete(named)))

    def __getitem__(self, index: Any) -> Any:
        parts = list(index) if isinstance(index, tuple) else [index]
        while parts and (parts[-1] is Ellipsis or _is_everything(parts[-1])):
            parts.pop()
        if len(parts) <= self.ndim and all(isinstance(it, Symbol) or _is_whole(it) for it in parts):
            return self._at(parts)
        if not varies(index):
            return (
                self.copy()[index]
                if varies(self)
                else wrap(self.graph, self.fix()[concrete(index)])
            )
        if any(isinstance(part, slice) for part in parts):
            return self._sliced(parts)
        if len(parts) > self.ndim or any(part is None or part is Ellipsis for part in parts):
            raise Untraceable(f"index {self!r} with one number, variable or slice for each axis")
        spread = np.broadcast_arrays(*(entries(_not_a_mask(part)) for part in parts))
        rows = [self[at] for at in zip(*(part.ravel() for part in spread), strict=True)]
        found = entries(rows)
        return Vector(self.graph, found.reshape(spread[0].shape + found.shape[1:]))

    def __repr__(self) -> str:
        return "an array" if self.name is None else f"'{self.name}'"

    @cached_property
    def _number(self) -> int:
        return self.graph.table(self.array, self.name)

    @property
    def _parameters(self) -> frozenset[str]:
        return frozenset() if self.name is None else frozenset([self.name])

    def _at(self, parts: list[Any]) -> Any:
        indices = self.indices
        for part, length in zip(parts, self.array.shape[len(indices) :], strict=False):
            if isinstance(part, Known) and part.value < 0:
                part = part.fix()
            if not isinstance(part, Symbol) and not 0 <= part < length:
                self.graph.fixed |= self._parameters
                if not -length <= part < 0:
                    raise Untraceable(f"{self!r} has no index {part}: it takes 0 to {length - 1}")
                part += length
            indices += (as_index(part),)
        inner = Table(self.graph, self.array, self.name, indices)
        inner._number = self._number
        if inner.ndim:
            return inner
        values = [getattr(index, "value", index) for index in indices]
        is_inside = not varies(indices) and all(
            _is_whole(at) and at < length
            for at, length in zip(values, self.array.shape, strict=True)
        )
        if not is_inside:
            return Symbol(self.graph, inner.node("lookup"), self.array.dtype.kind == "b")
        used = self._parameters.union(*(getattr(index, "parameters", ()) for index in indices))
        return Known(self.graph, inner.node("lookup"), self.array[tuple(values)].item(), used)

    def _sliced(self, parts: list[Any]) -> Any:
        """The slices are taken now, from a copy whose other indexed axes come first."""
        parts = [*self.indices, *parts]
        if any(isinstance(part, slice) and varies(part) for part in parts):
            raise Untraceable("a variable cannot end a slice; sum np.where(k < end, table[k], 0)")
        if not all(isinstance(part, slice | Symbol) or _is_whole(part) for part in parts):
            raise Untraceable(f"index {self!r} with one number, variable or slice for each axis")
        self.graph.fixed |= self._parameters
        indexed = [axis for axis, part in enumerate(parts) if not isinstance(part, slice)]
        cut = self.array[
            tuple(concrete(it) if isinstance(it, slice) else slice(None) for it in parts)
        ]
        moved = np.moveaxis(cut, indexed, range(len(indexed)))
        return Table(self.graph, moved, None)[tuple(parts[axis] for axis in indexed)]


class Lookup(dict[Any, Any]):
    """A parameter that is a dict, which variables can index too."""

    # Where it stands for a pandas object, its rows by label.
    loc: Lookup

    def __getitem__(self, key: Any) -> Any:
        if not varies(key):
            return super().__getitem__(concrete(key))
        if not isinstance(key, Symbol):
            raise Untraceable("index a dict with one variable at a time, as in table[x][y]")
        if isinstance(key, Label):
            return pick(key, ((label, item) for label, item in self.items() if label in key.labels))
        return pick(key, self.items())


def pick(key: Any, choices: Iterable[tuple[Any, Any]]) -> Any:
    """The item of `choices` whose own key is `key`; NaN, and so an error, if there is none."""
    choices = list(choices)
    if choices and isinstance(first := choices[0][1], Mapping):
        inner = [name for name in first if all(name in item for _, item in choices)]
        return Lookup({it: pick(key, [(own, item[it]) for own, item in choices]) for it in inner})
    picked: Any = math.nan
    for own, item in reversed(choices):
        picked = np.where(key == own, item, picked)
    return picked


def as_index(index: Any) -> Any:
    if not isinstance(index, Label):
        return index
    if not index.is_declared:
        raise Untraceable(f"{index!r} has no order to index by; use a dict as the parameter")
    return Symbol(index.graph, index.node)


def parameter(graph: Graph, name: str, value: Any) -> Any:
    """The stand-in for a parameter. What is not numbers is passed on, and shapes the graph."""
    if (numbers := as_numbers(value)) is not None:
        return Table(graph, numbers, name)[()]
    graph.fixed.add(name)
    return _indexable(graph, value)


def as_numbers(value: Any) -> NDArray[Any] | None:
    """A number, or a list or an array of numbers, as an array."""
    if not (is_number(value) or isinstance(value, list | tuple | range | np.ndarray)):
        return None
    if np.ma.is_masked(value):
        raise ValueError("a parameter has masked entries; give each a value, with .filled()")
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" and array.size else None


def _indexable(graph: Graph, value: Any) -> Any:
    if hasattr(value, "iloc"):
        # By label, as pandas itself would.
        table = _indexable(graph, value.to_dict())
        table.loc = _indexable(graph, value.T.to_dict())
        return table
    if hasattr(value, "toarray"):
        value = value.toarray()
    if isinstance(value, Mapping):
        return Lookup({key: _indexable(graph, item) for key, item in value.items()})
    if (numbers := as_numbers(value)) is not None:
        return Table(graph, numbers, None) if numbers.ndim else value
    is_names = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return Vector(graph, entries(value)) if is_names else value


def entries(value: Any) -> NDArray[np.object_]:
    """Any operand as an array of numbers, labels and symbols."""
    if isinstance(value, Array):
        return value.entries()
    if isinstance(value, np.ndarray):
        return value.astype(object)
    if not isinstance(value, list | tuple | range):
        single = np.empty((), object)
        single[()] = value
        return single
    return np.stack([entries(item) for item in value]) if len(value) else np.empty(0, object)


def wrap(graph: Graph, value: Any) -> Any:
    """What NumPy made, as a stand-in again if it is an array."""
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 0:
        return value.item()
    return Table(graph, value, None) if value.dtype.kind in "biuf" else Vector(graph, value)


def varies(value: Any) -> bool:
    """Whether `value` holds anything that the parameters alone do not decide."""
    if isinstance(value, Table):
        return varies(value.indices)
    if isinstance(value, Symbol):
        return not isinstance(value, Known)
    return any(map(varies, _parts(value)))


def concrete(value: Any) -> Any:
    """`value`, which does not vary, in plain numbers."""
    if isinstance(value, Known | Table):
        return value.fix()
    if isinstance(value, Vector) or isinstance(value, np.ndarray) and value.dtype == object:
        return np.array(concrete(value.tolist()))
    return convert(value, concrete)


def convert(value: Any, each: Callable[[Any], Any]) -> Any:
    """A list, tuple, dict or slice with `each` applied to its parts; anything else as it is."""
    if isinstance(value, slice):
        return slice(*map(each, _parts(value)))
    if isinstance(value, dict):
        return {key: each(item) for key, item in value.items()}
    return type(value)(map(each, value)) if type(value) in (list, tuple) else value


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Vector) or isinstance(value, np.ndarray) and value.dtype == object:
        return entries(value).flat
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def _not_a_mask(index: Any) -> Any:
    if isinstance(index, slice):
        raise Untraceable("a variable cannot end a slice; sum np.where(k < end, vector[k], 0)")
    if not isinstance(index, Symbol) and any(map(is_flag, entries(index).flat)):
        raise Untraceable("a mask of variables has no fixed length; write np.where(mask, x, 0)")
    return index


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_everything(part: Any) -> bool:
    is_slice = isinstance(part, slice)
    return is_slice and all(end is None for end in _parts(part))
