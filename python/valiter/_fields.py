"""The variables that the labels of a stored model's states are made of, such as a tuple's parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._labels import Indices


class Fields:
    """As `Variables` for rules, but not every combination need be a state."""

    def __init__(self, model: _native.Model) -> None:
        found = _native.state_fields(model)
        self.values: dict[str, Sequence[Any]] = {name: _read(own) for name, _, own, _ in found}
        self._columns = {name: column for name, column, *_ in found}
        self._positions = {name: positions for name, *_, positions in found}

    def columns(self, states: Indices) -> dict[str, list[Any]]:
        """Each variable's value in each of `states`."""
        return {
            column: np.array([*self.values[name], None], object)[
                self._positions[name][states]
            ].tolist()
            for name, column in self._columns.items()
        }

    def index(self, state: Mapping[str, Any]) -> int:
        given = self._find(state)
        if missing := [name for name in self.values if name not in given]:
            raise ValueError(f"give a value for '{missing[0]}' too")
        if not len(found := self._having(given)):
            raise ValueError(f"there is no state {dict(state)}")
        return int(found[0])

    def states_having(self, values: Mapping[str, Any]) -> Indices:
        return self._having(self._find(values))

    def place_near(self, at: Mapping[str, Any], start: Any) -> dict[str, int]:
        """The positions in the state with the values `at` that is likeliest under `start`."""
        if not len(found := self._having(self._find(at))):
            raise ValueError(f"there is no state with {dict(at)}")
        state = found[np.argmax(start[found])]
        return {name: int(positions[state]) for name, positions in self._positions.items()}

    def states_over(self, held: Mapping[str, int], *free: str) -> Indices:
        """The state at each combination of the `free` variables, or -1."""
        found = self._having({name: at for name, at in held.items() if name not in free})
        states = np.full([len(self.values[name]) for name in free], -1)
        states[tuple(self._positions[name][found] for name in free)] = found
        return states

    def _having(self, given: Mapping[str, int]) -> Indices:
        has = next(iter(self._positions.values())) >= 0
        for name, position in given.items():
            has &= self._positions[name] == position
        return np.flatnonzero(has)

    def _find(self, state: Mapping[str, Any]) -> dict[str, int]:
        if not self.values:
            raise ValueError("the labels of this model's states are not made of variables")
        positions = {}
        for name, value in state.items():
            if name not in self.values:
                raise ValueError(
                    f"there is no variable '{name}'; there are {', '.join(self.values)}"
                )
            own = self.values[name]
            (value,) = [str(value)] if isinstance(own[0], str) else _read([str(value)])
            if value not in own:
                raise ValueError(f"'{name}' has no value {value}")
            positions[name] = own.index(value)
        return positions


def _read(texts: list[str]) -> list[Any]:
    """Numbers, if all are."""
    for kind in (int, float):
        try:
            return list(map(kind, texts))
        except ValueError:
            pass
    return texts
