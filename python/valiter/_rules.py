"""A model given as rules. It acts as any MDP, and builds its matrix only if a call needs it."""

from __future__ import annotations

import inspect
import json
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._labels import Indices
from ._models import MDP, ModelNote, Path
from ._native import Rules
from ._variables import VariableAxis, Variables, flatten


class RulesMDP(MDP):
    """What `MDP.from_rules` makes. Its states and actions are dicts by variable."""

    states: Variables
    actions: Variables
    # The horizon of its matrix, if it changes with the stage.
    _stages: int | None = None

    def __init__(self, rules: _native.Rules, source: tuple[Any, ...] | None = None) -> None:
        # With the arguments of `trace`, the step can be traced again. They are never saved.
        self._rules, self._source = rules, source
        self._outline = json.loads(rules.outline())
        self._outline["start"] = list(map(tuple, self._outline["start"]))
        self.states = Variables(rules, "state", self._outline["states"])
        self.actions = Variables(rules, "action", self._outline["actions"])
        self._state_axis = VariableAxis("state", self.states)
        self._action_axis = VariableAxis("action", self.actions)

    @classmethod
    def traced(
        cls, step: Callable[..., Any], variables: tuple[Any, Any], parameters: Any, start: Any
    ) -> tuple[RulesMDP, Any]:
        """The model, and the `start` if that is not yet part of it."""
        from ._tracing import has_real, trace

        if isinstance(start, Mapping) and has_real(variables[0]):
            # A real value has no position to be kept as.
            start = partial(lambda values: values, dict(start))
        first, start = (start, None) if callable(start) else (None, start)
        rules = trace(step, *variables, parameters, first)
        return cls(rules, (step, *map(dict, variables), dict(parameters), first)), start

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each state variable: `values.reshape(shape)` has an axis for
        each."""
        return self.states.shape

    @property
    def variables(self) -> dict[str, Sequence[Any]]:
        """The values of each state variable, in the order of `shape`."""
        return dict(self.states.values)

    @property
    def n_states(self) -> int:
        return math.prod(self.states.shape)

    @property
    def n_actions(self) -> int:
        return math.prod(self.actions.shape)

    @property
    def start(self) -> NDArray[np.float64]:
        if not self._outline["start"]:
            return super().start
        shares = np.zeros(len(self.states))
        for positions, share in self._outline["start"]:
            shares[np.ravel_multi_index(positions, self.shape)] += share
        return shares

    @property
    def gamma(self) -> float | None:
        return None if self._outline["gamma"] is None else float(self._outline["gamma"])

    @property
    def minimize(self) -> bool:
        return bool(self._outline["minimize"])

    @property
    def measures(self) -> list[str]:
        return list(self._outline["measures"])

    @property
    def horizon(self) -> None:
        return None

    @property
    def notes(self) -> list[str]:
        return self._native.notes if "_native" in vars(self) else []

    def with_parameters(self, **parameters: Any) -> RulesMDP:
        """The same model with other values for some parameters. Its states keep their numbers, so
        an earlier solution's values can start the next solve."""
        from ._containers import as_numbers
        from ._tracing import trace

        rules, source = self._rules, self._source
        numbers = {name: as_numbers(value) for name, value in parameters.items()}
        is_known = parameters.keys() <= {*self._outline["parameters"]}
        if source and is_known:
            old, source = source[3], (*source[:3], source[3] | parameters, source[4])
            form = _form(numbers), _form({name: as_numbers(old[name]) for name in numbers})
            if form[0] != form[1] or numbers.keys() & {*self._outline["fixed"]}:
                return self._like(trace(*source), source)
        for name, values in numbers.items():
            is_swappable = (
                name in self._outline["parameters"] and name not in self._outline["fixed"]
            )
            if values is None and is_swappable:
                raise ValueError(f"'{name}' must be a number, or an array of numbers")
            values = np.asarray(0 if values is None else values, np.float64)
            rules = rules.with_parameter(name, values.shape, values.ravel())
        return self._like(rules, source)

    def with_measures(self, **measures: Any) -> MDP:
        raise ValueError("rules take their measures from what the step returns")

    def save(self, path: Path) -> None:
        """Writes the rules as `.npz`, or their matrix as `.csv` or `.tsv`."""
        if os.fspath(path).lower().endswith(".npz"):
            self._rules.save(path)
        else:
            super().save(path)

    def __repr__(self) -> str:
        states, actions = self.states.count_text(), self.actions.count_text()
        return f"<MDP from rules: {states} states, {actions} actions>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._rules.to_npz(),), {"_stages": self._stages}

    @cached_property
    def _native(self) -> _native.Model:  # type: ignore[override]
        try:
            stored = self._rules.stored(self._stages)
        except ValueError as error:
            if str(error).startswith("in the state"):
                raise
            raise ValueError(f"this needs the model's matrix, and {error}") from None
        for note in stored.notes:
            warnings.warn(note, ModelNote, stacklevel=4)
        return stored

    @property
    def _simulated(self) -> Rules:
        return self._rules

    def _over(self, horizon: Any) -> RulesMDP:
        """The same model, with a matrix for so many stages if it changes with them."""
        if not self._outline["uses_stage"] or horizon == self._stages:
            return self
        model = RulesMDP(self._rules, self._source)
        model._stages, model._name = horizon, self._name
        return model

    def _formula(self, policy: Any) -> Rules | None:
        """`policy` traced, if it is a function that asks for the variables by name."""
        from ._tracing import trace_policy

        if not callable(policy) or hasattr(policy, "_native"):
            return None
        states, actions = self.states.declared(), self.actions.declared()
        arguments = inspect.signature(policy).parameters.values()
        asked = [it.name for it in arguments if it.default is it.empty]
        if len(asked) == 1 and asked[0] not in {*states, "stage"}:
            return None
        return trace_policy(policy, states, actions, self._source[3] if self._source else {})

    def _index(self, state: object, or_position: bool = False) -> int:
        return self._state_axis.index(state, or_position=or_position)

    def _place_near_start(self, at: Mapping[str, Any]) -> dict[str, int]:
        start, *_ = [positions for positions, _ in self._outline["start"]] or [
            [0] * len(self.shape)
        ]
        usual = {
            name: own[it] for (name, own), it in zip(self.variables.items(), start, strict=True)
        }
        return dict(zip(usual, self.states.positions(usual | dict(at)), strict=True))

    def _states_having(self, values: Mapping[str, Any]) -> Indices:
        held, given = self._place_near_start(values), dict(flatten(values))
        return self._states_over(held, *(name for name in held if name not in given)).ravel()

    def _label_columns(self, kind: str, indices: NDArray[Any]) -> dict[str, Any]:
        return (self.states if kind == "state" else self.actions).columns(indices.astype(np.int64))

    def _states_over(self, held: Mapping[str, int], *free: str | None) -> Indices:
        names = list(filter(None, free))
        grids = np.indices([len(self.variables[name]) for name in names], sparse=True)
        positions = dict(held) | dict(zip(names, grids, strict=True))
        return np.asarray(np.ravel_multi_index(tuple(positions.values()), self.shape), np.int64)

    def _finish(self, start: Any, gamma: float | None, minimize: bool | None = None) -> RulesMDP:
        rules = self._rules.with_settings(
            None if start is None else self._starts(start),
            self.gamma if gamma is None else gamma,
            self.minimize if minimize is None else bool(minimize),
        )
        rules.check()
        return RulesMDP(rules, self._source)

    def _like(self, rules: Rules, source: tuple[Any, ...] | None) -> RulesMDP:
        start = None if self._outline["draws_start"] else self._outline["start"]
        rules = rules.with_settings(start, self.gamma, self.minimize)
        rules.check()
        return RulesMDP(rules, source)

    def _starts(self, start: Any) -> list[tuple[list[int], float]]:
        if isinstance(start, list) and start and all(isinstance(it, Mapping) for it in start):
            return [(self.states.positions(state), 1 / len(start)) for state in start]
        if isinstance(start, np.ndarray) and start.shape in (self.shape, (self.n_states,)):
            shares = start.reshape(self.shape)
            found = [(at.tolist(), float(shares[tuple(at)])) for at in np.argwhere(shares != 0)]
            return found or [([0] * len(self.shape), 0.0)]
        try:
            return [(self.states.positions(start), 1.0)]
        except ValueError as error:
            raise ValueError(f"start: {error}") from None

    def _distribution(self, start: Any) -> NDArray[np.float64]:
        names = {name.partition("[")[0] for name in self.states.values} | {*self.states.values}
        if isinstance(start, Mapping) and start.keys() & names or isinstance(start, str):
            return np.bincount([self.index(start)], [1.0], self.n_states).astype(float)
        return super()._distribution(start)


def _form(numbers: Mapping[str, Any]) -> list[Any]:
    """What tracing can tell of each parameter without looking at its values."""
    return [None if it is None else (it.ndim, it.dtype.kind == "b") for it in numbers.values()]


def _unpickled(npz: bytes) -> RulesMDP:
    return RulesMDP(_native.Rules.from_npz(npz))
