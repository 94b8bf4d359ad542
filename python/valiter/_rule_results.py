"""Exact answers for a model given as rules. They speak in its variables, and need its matrix only
for what goes beyond the values and the policy."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from html import escape
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _frames, _labels, _native, _solving
from ._estimates import Estimate
from ._learning import Agent, load
from ._models import Path
from ._policies import agent_of, checked_policy
from ._results import ROWS_PRINTED
from ._rules import RulesMDP
from ._solving import Evaluation, Floats, Integers, NotCertified, Result, Solution, Sweep

_ROWS_SHOWN = 60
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
        return _own(self._whole["values"].reshape(self._shape))

    @cached_property
    def gain(self) -> Floats | None:
        return None if self._parts["gain"] is None else _own(self._parts["gain"])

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
        if not _randomises(self):
            return columns
        rows, actions = np.nonzero(shares := self.probabilities.reshape(self.values.size, -1))  # type: ignore[attr-defined]
        columns = {name: it[rows] for name, it in columns.items()} | self.mdp.actions.columns(
            actions
        )
        return columns | {_unused("probability", columns): shares[rows, actions]}

    def save(self, path: Path) -> None:
        if _randomises(self) or self._parts["reach"]:
            return super().save(path)
        self.mdp._rules.save_result(self._whole, path, self.mdp._name or "the model")

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: it for name, it in vars(self).items() if name not in ("_native", "_policies")
        }
        policies = vars(self).get("_policies")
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
        if _randomises(self):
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
        if _randomises(self):
            return super()._repr_html_()
        columns = self._texts(_ROWS_SHOWN)
        head = "".join(f"<th>{escape(name)}</th>" for name in columns)
        rows = [
            "</td><td>".join(escape(str(it)) for it in row)
            for row in zip(*columns.values(), strict=True)
        ]
        body = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        more = self.values.size - len(rows)
        summary = escape(repr(self).strip("<>")) + (f"; {more:,} more rows" if more else "")
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table><p>{summary}</p>"
        )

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
        policy, (own, *others) = (
            getattr(self, "_actions", getattr(self, "policy", None)),
            self.mdp.measures,
        )
        is_whole = policy is not None and (
            self.horizon in (None, self._parts["horizon"]) or len(policy) > 1
        )
        if policy is None or not is_whole or _transforms(self._settings):
            return self._ahead().totals()
        question = {
            name: self._settings.get(name)
            for name in ("gamma", "criterion", "horizon", "minimize", "tol", "threads")
        }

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
            return self._ahead().totals()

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
            {_unused(name, variables): it for name, it in own.items()} for own in (before, after)
        )
        return before | variables | after


class RulesSolution(RulesResult, Solution):
    @cached_property
    def policy(self) -> Integers:
        return _own(self._parts["policy"].reshape(self._shape))


class RulesEvaluation(RulesResult, Evaluation):
    _actions: Integers

    @property
    def regret(self) -> float:
        best, own = self.optimum.start_value, self.start_value
        return 0.0 if best == own else max(own - best if self.minimize else best - own, 0.0)

    @cached_property
    def _policies(self) -> _native.Policies:  # type: ignore[override]
        return _native.Policies(self.mdp._native, np.atleast_2d(self._actions))


Kind = TypeVar("Kind", bound=RulesResult)


def solve(mdp: RulesMDP, progress: bool, settings: dict[str, Any]) -> Solution:
    mdp, out = mdp._over(settings["horizon"]), settings.pop("out", None)
    keep = settings.pop("keep", None) or ("all" if out is None else "first")
    settings = _with_values(mdp, settings)
    if _transforms(settings) and keep == "all" and out is None:
        return _certified(*_from_matrix(RulesSolution, mdp, None, settings, progress))
    if keep == "all" and out is None:
        parts, shortfall = mdp._rules.answer(None, settings, progress, False)
        return _certified(RulesSolution(mdp, parts, settings), shortfall)
    if keep not in ("policy", "first"):
        raise ValueError(f"keep is {keep!r}; it must be 'policy', 'first' or, without out=, 'all'")
    kind = np.min_scalar_type(-mdp.n_actions).newbyteorder("<")
    width = kind.itemsize if keep == "policy" else 0
    (parts, shortfall), policy = mdp._rules.first_stage(settings, progress, width, out)
    solution = RulesSolution(mdp, parts, settings)
    solution.horizon = settings["horizon"]
    if keep == "policy":
        solution.policy = _own(policy.view(kind).reshape(-1, mdp.n_states))
    return _certified(solution, shortfall)


def evaluate(mdp: RulesMDP, policy: Any, progress: bool, settings: dict[str, Any]) -> Any:
    mdp = mdp._over(settings["horizon"])
    sampling = {name: settings.pop(name, None) for name in ("episodes", "seed", "level")}
    question, settings, actor = settings, _with_values(mdp, settings), _actor(mdp, policy)
    is_forced = settings["method"] == "simulation"
    if is_forced or not mdp._rules.can_be_solved() and settings["tol"] is None:
        settings["method"] = None if is_forced else settings["method"]
        return _simulate(mdp, actor or policy, progress, settings, sampling)
    actions: Integers | None
    if actor:
        actions = _native.tabulate(mdp._rules, actor, settings, progress).reshape(-1, mdp.n_states)
    else:
        actions = _actions(mdp, policy, settings["horizon"])
    if actions is not None and not _transforms(settings):
        parts, shortfall = mdp._rules.answer(actions.ravel(), settings, progress, False)
        result = RulesEvaluation(mdp, parts, settings)
        result._actions = actions
    else:
        policies = checked_policy(
            mdp, policy if actions is None else actions.squeeze(), settings["horizon"]
        )
        result, shortfall = _from_matrix(RulesEvaluation, mdp, policies, settings, progress)
        result._policies = policies
    result._agent = None if actions is not None else agent_of(policy)
    result._question = dict(question, method=None, progress=progress, record=None, max_sweeps=None)
    return _certified(result, shortfall)


def _transforms(settings: dict[str, Any]) -> bool:
    """Whether the question needs the matrix."""
    return any(settings.get(name) for name in ("limits", "reach", "temperature"))


def _randomises(result: RulesResult) -> bool:
    return result._parts["limits"] is not None or result._parts["temperature"] is not None


def _from_matrix(
    kind: type[Kind],
    mdp: RulesMDP,
    policies: _native.Policies | None,
    settings: dict[str, Any],
    progress: bool,
) -> tuple[Kind, str | None]:
    answer, shortfall = _native.answer(mdp._native, policies, settings, progress)
    start = answer.start_value(mdp.start), answer.start_bound(mdp.start)
    result = kind(mdp, answer.parts() | {"start": start}, settings)
    result._native = answer
    return result, shortfall


def _actor(mdp: RulesMDP, policy: Any) -> _native.Policy | _native.Rules | None:
    """An agent of rules or a formula, which need no list of the states."""
    if isinstance(policy, str | PathLike) and (
        os.path.isdir(policy) or os.fspath(policy).lower().endswith(".safetensors")
    ):
        policy = load(policy)
    if policy is None and not mdp.actions.values:
        policy = lambda: {}  # noqa: E731
    if isinstance(policy, Agent):
        return policy._native if policy._observer else None
    return mdp._formula(policy)


def _simulate(
    mdp: RulesMDP, policy: Any, progress: bool, settings: dict[str, Any], sampling: dict[str, Any]
) -> Estimate:
    if _transforms(settings) or settings.get("weights"):
        raise ValueError("a simulation takes no weights, limits, reach or temperature")
    if not isinstance(policy, _native.Policy | _native.Rules):
        table = _actions(mdp, policy, settings["horizon"]) if mdp._rules.can_be_solved() else None
        if table is None:
            raise ValueError(
                "to be simulated, a policy must be an agent of these rules, a function that asks "
                "for their variables by name or, if they can be solved, one action for each state"
            )
        policy = table.ravel()
    episodes = sampling["episodes"], sampling["seed"] or 0
    returns, criterion = _native.simulate(mdp._rules, policy, episodes, settings, progress)
    return Estimate(returns, criterion, 0.9 if sampling["level"] is None else sampling["level"])


def _actions(mdp: RulesMDP, policy: Any, horizon: Any) -> Integers | None:
    """The number of each state's action, or a row of them for each stage. Nothing for a policy
    that only the stored model can hold, such as one that randomises."""
    if policy is None and mdp.n_actions == 1:
        return np.zeros(len(mdp.states), np.int64)
    if isinstance(policy, RulesResult):
        own = getattr(policy, "policy", getattr(policy, "_actions", None))
        if own is not None and policy.horizon is not None and own.ndim == 2:
            _check_stages(policy.horizon, len(own), horizon)
        if own is None or _randomises(policy) or not _has_same_variables(policy.mdp, mdp):
            return None
        actions = own.astype(np.int64, copy=False)[..., policy.mdp.states.places_of(mdp.states)]
        if policy.mdp.actions != mdp.actions:
            chosen = policy.mdp.actions.columns(actions.ravel())
            actions = mdp.actions.indices(chosen, actions.size).reshape(actions.shape)
        return np.asarray(actions)
    if isinstance(policy, str | PathLike):
        found = mdp._rules.read_policy(policy, horizon)
        return None if found is None else found.reshape(-1, mdp.n_states)
    if _frames.is_frame(policy) or isinstance(policy, Mapping):
        columns = dict(_frames.named_columns(policy))
        is_ours = all(name in columns for name in (*mdp.states.values, *mdp.actions.values))
        if is_ours or not isinstance(policy, Mapping) or "state" in policy:
            return _from_columns(mdp, columns, horizon) if is_ours else None
        states = mdp._state_axis.place(list(policy), "the policy", or_position=True)
        return _from_choices(mdp, states.tolist(), policy.values())
    if callable(policy) and agent_of(policy) is None:
        return _from_choices(mdp, range(len(mdp.states)), map(policy, mdp.states))
    if isinstance(policy, list | np.ndarray) and not isinstance(next(iter(policy), 0), Mapping):
        array = _labels.plain_array(policy, "the policy")
        shapes = [(mdp.n_states,), mdp.shape, (horizon, mdp.n_states), (horizon, *mdp.shape)]
        if array.dtype.kind in "iu" and array.shape in shapes:
            return array.astype(np.int64).reshape(-1, mdp.n_states)
    return None


def _has_same_variables(one: RulesMDP, other: RulesMDP) -> bool:
    """By name, whatever their order and their values."""
    return all(
        mine.values.keys() == theirs.values.keys()
        for mine, theirs in [(one.states, other.states), (one.actions, other.actions)]
    )


def _check_stages(stages: int, kept: int, horizon: Any) -> None:
    if kept != stages:
        raise ValueError("only the first stage of this policy was kept; use keep='policy'")
    if stages > 1 and horizon != stages:
        raise ValueError(f"the policy has {stages} stages, so the horizon must be {stages}")


def _from_choices(mdp: RulesMDP, states: Iterable[int], choices: Iterable[Any]) -> Integers | None:
    actions, known = np.full(len(mdp.states), -1), dict[str, int]()
    names = {name.partition("[")[0] for name in mdp.actions.values} | {*mdp.actions.values}
    for at, action in zip(states, choices, strict=True):
        if isinstance(action, Mapping) and not action.keys() & names:
            return None
        if (text := repr(action)) not in known:
            known[text] = -1 if action is None else mdp._action_axis.index(action)
        actions[at] = known[text]
    return actions


def _from_columns(mdp: RulesMDP, columns: dict[Any, Any], horizon: Any) -> Integers:
    count = len(next(iter(columns.values())))
    states, chosen = mdp.states.indices(columns, count), mdp.actions.indices(columns, count)
    stage = _unused("stage", {*mdp.states.values, *mdp.actions.values})
    stages = np.asarray(columns.get(stage, np.zeros(count, np.int64)))
    if (states < 0).any() or stages.dtype.kind not in "iu" or (stages < 0).any():
        raise ValueError("each row of the policy needs every state variable, and a whole stage")
    _check_stages(length := int(stages.max(initial=0)) + 1, length, horizon)
    rows = stages * mdp.n_states + states
    if (repeated := np.flatnonzero(np.bincount(rows) > 1)).size:
        twice = mdp._state_axis.describe(repeated[0] % mdp.n_states)
        raise ValueError(f"the policy has {twice} more than once")
    actions = np.full((length, mdp.n_states), -1)
    actions.flat[rows] = chosen
    return actions


def _with_values(mdp: RulesMDP, settings: dict[str, Any]) -> dict[str, Any]:
    for name in ("initial_values", "final_values"):
        given = settings.get(name)
        if isinstance(given, RulesResult) and _has_same_variables(given.mdp, mdp):
            settings[name] = np.atleast_2d(given.values)[0, given.mdp.states.places_of(mdp.states)]
        elif _frames.is_frame(given):
            settings[name] = _from_frame(mdp, given, name)
    return _solving.native_settings(mdp, settings)


def _from_frame(mdp: RulesMDP, frame: Any, name: str) -> Any:
    """The values in a table with a column for each variable. Any other stays as it is."""
    columns = dict(_frames.named_columns(frame))
    worth = _unused("value", {*mdp.states.values, *mdp.actions.values})
    if not all(column in columns for column in (*mdp.states.values, worth)):
        return frame
    states = mdp.states.indices(columns, len(columns[worth]))
    if not np.array_equal(np.sort(states), np.arange(len(mdp.states))):
        raise ValueError(f"{name} needs one row for each state")
    return np.asarray(columns[worth], float)[np.argsort(states)]


def _lacks_bias(parts: dict[str, Any]) -> bool:
    """Whether this is a gain that was found without the matrix, so that nothing is proved of the
    values, and they may be shifted."""
    return parts["gain"] is not None and parts["value_bounds"].tolist() == [np.inf]


def _certified(result: Kind, shortfall: str | None) -> Kind:
    for name in ("initial_values", "initial_policy"):
        result._settings.pop(name, None)
    if shortfall:
        error = NotCertified(shortfall)
        error.best = result
        raise error
    return result


def _unused(name: str, taken: Any) -> str:
    """The name of a column of ours, which gives way to a variable's."""
    return _unused(f"{name}_", taken) if name in taken else name


def _own(array: NDArray[Any]) -> NDArray[Any]:
    """A copy or, where that could take gigabytes, a view that cannot change the result."""
    if array.size <= 1 << 22:
        return array.copy()
    view = array.view()
    view.flags.writeable = False
    return view
