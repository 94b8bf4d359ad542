"""Exact answers for a model given as rules. They speak in its variables, and need its matrix only
for what goes beyond the values and the policy."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._labels import Floats, Indices
from ._models import Path
from ._results import ROWS_PRINTED, ROWS_SHOWN, html_table
from ._rules import RulesMDP
from ._solving import Evaluation, Result, Solution, Sweep

_QUESTION = ("gamma", "criterion", "horizon", "minimize", "tol", "threads")
_SUMMARY = ("bound", "method", "criterion", "gamma", "horizon", "minimize", "sweeps", "notes")


class RulesResult(Result):
    mdp: RulesMDP

    def __init__(self, mdp: RulesMDP, parts: dict[str, Any], settings: dict[str, Any]) -> None:
        self.mdp, self._parts, self._settings = mdp, parts, settings
        for name in _SUMMARY:
            setattr(self, name, parts[name])
        self._shape = (mdp.n_states,) if self.horizon is None else (self.horizon, mdp.n_states)
        self.start_value, self.start_bound = parts["start"]

    @cached_property
    def values(self) -> Floats:
        return protected(self._whole["values"].reshape(self._shape))

    @cached_property
    def gain(self) -> Floats | None:
        return None if self._parts["gain"] is None else protected(self._parts["gain"])

    @cached_property
    def bounds(self) -> Floats:
        bounds = self._parts["value_bounds" if self.gain is None else "gain_bounds"]
        return np.broadcast_to(bounds, self._parts["values"].shape).reshape(self._shape)

    @cached_property
    def bias_bounds(self) -> Floats | None:
        return (
            None if self.gain is None else np.broadcast_to(self._whole["value_bounds"], self._shape)
        )

    @cached_property
    def history(self) -> list[Sweep]:
        return [Sweep(*sweep) for sweep in self._parts["history"]]

    def value(self, state: object, stage: int = 0) -> float:
        if len(np.atleast_2d(self.values)) <= stage < (self.horizon or 1):
            raise ValueError("only the values of stage 0 were kept; leave keep= out")
        return super().value(state, stage)

    def to_dict(self) -> dict[str, Any]:
        columns = self._columns(self.values.size)
        if not randomises(self):
            return columns
        rows, actions = np.nonzero(shares := self.probabilities.reshape(self.values.size, -1))  # type: ignore[attr-defined]
        columns = {name: it[rows] for name, it in columns.items()} | self.mdp.actions.columns(
            actions
        )
        return columns | {unused_name("probability", columns): shares[rows, actions]}

    def save(self, path: Path) -> None:
        if randomises(self) or self._parts["reach"]:
            return super().save(path)
        self.mdp._rules.save_result(self._whole, path, self.mdp._name or "the model")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_native", None)
        policies = state.pop("_policies", None)
        return state if policies is None else state | {"_weights": policies.weights()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_weights" in state:
            state["_policies"] = _native.Policies(state["mdp"]._native, state.pop("_weights"))
        vars(self).update(state)

    def __repr__(self) -> str:
        name = "Solution" if isinstance(self, Solution) else "Evaluation"
        _, bound = _native.proved_texts([], [], self.bound)
        return f"<{name}: {self.mdp.n_states:,} states, {self.criterion}, bound {bound}>"

    def _first_rows(self) -> str:
        if randomises(self):
            return super()._first_rows()
        columns = self._texts(ROWS_PRINTED)
        rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]
        return _native.aligned([list(columns), *rows])

    def _texts(self, count: int) -> dict[str, Any]:
        """The first rows of the table, with the digits that are proved."""
        columns = self._columns(min(self.values.size, count))
        proven = list(columns)[-1]
        bounds = self.bounds.flat[: len(columns[proven])].tolist()
        columns[proven], _ = _native.proved_texts(columns[proven].tolist(), bounds, self.bound)
        if self.gain is not None:
            del columns[list(columns)[-2]]
        return columns

    def _repr_html_(self) -> str:
        if randomises(self):
            return super()._repr_html_()
        columns = self._texts(ROWS_SHOWN)
        rows = list(zip(*columns.values(), strict=True))
        return html_table(columns, rows, self.values.size, repr(self).strip("<>"))

    @cached_property
    def _native(self) -> _native.Answer:  # type: ignore[override]
        model = self.mdp._native
        if self.horizon != self._parts["horizon"]:
            raise ValueError("this needs the values of every stage; leave keep= out")
        if _lacks_bias(self._parts):
            # Comparing actions takes a bound on the bias, which only the stored model proves.
            policies = self._policies if isinstance(self, Evaluation) else None
            return _native.answer(model, policies, self._settings, True)[0]
        return _native.Answer(model, self._whole)

    @cached_property
    def _totals(self) -> list[tuple[str, float, float]]:
        """Each is an evaluation of the policy with that measure as the reward."""
        policy = getattr(self, "_actions", getattr(self, "policy", None))
        own, *others = self.mdp.measures
        is_whole = self.horizon in (None, self._parts["horizon"])
        if policy is None or not (is_whole or len(policy) > 1) or needs_matrix(self._settings):
            return self._forecast().totals()
        question = {name: self._settings.get(name) for name in _QUESTION}

        def total(name: str, **more: Any) -> tuple[str, float, float]:
            actions = policy.astype(np.int64).ravel()
            value, bound = self.mdp._rules.answer(actions, question | more, True, False)[0]["start"]
            return name, value, bound

        try:
            last = self._settings.get("final_values")
            first = (
                total(own, final_values=last)
                if self._parts["weights"]
                else (own, self.start_value, self.start_bound)
            )
            return [first, *(total(name, weights={own: -1, name: 1}) for name in others)]
        except ValueError:
            # The matrix leaves out a measure that has gaps, and knows what -inf forbids.
            return self._forecast().totals()

    @cached_property
    def _whole(self) -> dict[str, Any]:
        """The parts, with the bias centred. That takes about as long as solving did, and most who
        ask for the gain never look at it."""
        if not _lacks_bias(self._parts):
            return self._parts
        policy = getattr(self, "_actions", self._parts["policy"]).ravel()
        settings = dict(self._settings, initial_values=self._parts["values"], max_sweeps=None)
        centred, _ = self.mdp._rules.answer(policy, settings, True, True)
        self.notes += [note for note in centred["notes"] if note not in self.notes]
        return self._parts | {name: centred[name] for name in ("values", "value_bounds")}

    def _columns(self, count: int) -> dict[str, Any]:
        stages, states = np.divmod(np.arange(count), self.mdp.n_states)
        variables = self.mdp.states.columns(states)
        if self._parts["policy"].size:
            variables |= self.mdp.actions.columns(self._parts["policy"][:count])
        before = {} if self.horizon is None else {"stage": stages}
        after = {"value": self.values.ravel()[:count].copy()}
        after |= {} if self.gain is None else {"gain": self.gain[:count].copy()}
        before, after = (
            {unused_name(name, variables): it for name, it in own.items()}
            for own in (before, after)
        )
        return before | variables | after


class RulesSolution(RulesResult, Solution):
    @cached_property
    def policy(self) -> Indices:
        return protected(self._parts["policy"].reshape(self._shape))


class RulesEvaluation(RulesResult, Evaluation):
    _actions: Indices

    @property
    def regret(self) -> float:
        best, own = self.optimum.start_value, self.start_value
        return 0.0 if best == own else max(own - best if self.minimize else best - own, 0.0)

    @cached_property
    def _policies(self) -> _native.Policies:  # type: ignore[override]
        return _native.Policies(self.mdp._native, np.atleast_2d(self._actions))


def needs_matrix(settings: dict[str, Any]) -> bool:
    return any(settings.get(name) for name in ("limits", "reach", "temperature"))


def randomises(result: RulesResult) -> bool:
    return result._parts["limits"] is not None or result._parts["temperature"] is not None


def _lacks_bias(parts: dict[str, Any]) -> bool:
    """Whether this is a gain that was found without the matrix, so that nothing is proved of the
    values, and they may be shifted."""
    return parts["gain"] is not None and parts["value_bounds"].tolist() == [np.inf]


def unused_name(name: str, taken: Any) -> str:
    """The name of a column of ours, which gives way to a variable's."""
    return unused_name(f"{name}_", taken) if name in taken else name


def protected(array: NDArray[Any]) -> NDArray[Any]:
    """A copy or, where that could take gigabytes, a view that cannot change the result."""
    if array.size <= 1 << 22:
        return array.copy()
    view = array.view()
    view.flags.writeable = False
    return view
