"""The forms in which a caller may give a policy or values for rules, matched by their variables."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from . import _frames, _labels, _solving
from ._labels import Indices
from ._policies import agent_of
from ._rule_results import RulesResult, randomises, unused_name
from ._rules import RulesMDP


def actions_of(mdp: RulesMDP, policy: Any, horizon: Any) -> Indices | None:
    """The number of each state's action, or a row of them for each stage. Nothing for a policy
    that only the stored model can hold, such as one that randomises."""
    if policy is None and mdp.n_actions == 1:
        return np.zeros(len(mdp.states), np.int64)
    if isinstance(policy, RulesResult):
        own = getattr(policy, "policy", getattr(policy, "_actions", None))
        if own is not None and policy.horizon is not None and own.ndim == 2:
            _check_stages(policy.horizon, len(own), horizon)
        if own is None or randomises(policy) or not _has_same_variables(policy.mdp, mdp):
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


def _from_choices(mdp: RulesMDP, states: Iterable[int], choices: Iterable[Any]) -> Indices | None:
    actions, known = np.full(len(mdp.states), -1), dict[str, int]()
    names = {name.partition("[")[0] for name in mdp.actions.values} | {*mdp.actions.values}
    for at, action in zip(states, choices, strict=True):
        if isinstance(action, Mapping) and not action.keys() & names:
            return None
        if (text := repr(action)) not in known:
            known[text] = -1 if action is None else mdp._action_axis.index(action)
        actions[at] = known[text]
    return actions


def _from_columns(mdp: RulesMDP, columns: dict[Any, Any], horizon: Any) -> Indices:
    count = len(next(iter(columns.values())))
    states, chosen = mdp.states.indices(columns, count), mdp.actions.indices(columns, count)
    stage = unused_name("stage", {*mdp.states.values, *mdp.actions.values})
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


def with_values(mdp: RulesMDP, settings: dict[str, Any]) -> dict[str, Any]:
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
    worth = unused_name("value", {*mdp.states.values, *mdp.actions.values})
    if not all(column in columns for column in (*mdp.states.values, worth)):
        return frame
    states = mdp.states.indices(columns, len(columns[worth]))
    if not np.array_equal(np.sort(states), np.arange(len(mdp.states))):
        raise ValueError(f"{name} needs one row for each state")
    return np.asarray(columns[worth], float)[np.argsort(states)]
