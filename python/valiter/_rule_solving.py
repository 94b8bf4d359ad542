"""`solve` and `evaluate` for rules: without their matrix, with it, or by simulation."""

import os
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._estimates import Estimate
from ._labels import Indices
from ._learning import Agent, load
from ._policies import agent_of, checked_policy
from ._rule_policies import actions_of, with_values
from ._rule_results import RulesEvaluation, RulesResult, RulesSolution, needs_matrix, protected
from ._rules import RulesMDP
from ._solving import Solution, certified

Kind = TypeVar("Kind", bound=RulesResult)


def solve(mdp: RulesMDP, progress: bool, settings: dict[str, Any]) -> Solution:
    mdp, out = mdp._over(settings["horizon"]), settings.pop("out", None)
    keep = settings.pop("keep", None) or ("all" if out is None else "first")
    settings = with_values(mdp, settings)
    if needs_matrix(settings) and keep == "all" and out is None:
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
        solution.policy = protected(policy.view(kind).reshape(-1, mdp.n_states))
    return _certified(solution, shortfall)


def evaluate(mdp: RulesMDP, policy: Any, progress: bool, settings: dict[str, Any]) -> Any:
    mdp = mdp._over(settings["horizon"])
    sampling = {name: settings.pop(name, None) for name in ("episodes", "seed", "level")}
    question, settings, actor = settings, with_values(mdp, settings), _actor(mdp, policy)
    is_forced = settings["method"] == "simulation"
    if is_forced or not mdp._rules.can_be_solved() and settings["tol"] is None:
        settings["method"] = None if is_forced else settings["method"]
        return _simulate(mdp, actor or policy, progress, settings, sampling)
    actions: Indices | None
    if actor:
        actions = _native.tabulate(mdp._rules, actor, settings, progress).reshape(-1, mdp.n_states)
    else:
        actions = actions_of(mdp, policy, settings["horizon"])
    if actions is not None and not needs_matrix(settings):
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
    if needs_matrix(settings) or settings.get("weights"):
        raise ValueError("a simulation takes no weights, limits, reach or temperature")
    if not isinstance(policy, _native.Policy | _native.Rules):
        table = actions_of(mdp, policy, settings["horizon"]) if mdp._rules.can_be_solved() else None
        if table is None:
            raise ValueError(
                "to be simulated, a policy must be an agent of these rules, a function that asks "
                "for their variables by name or, if they can be solved, one action for each state"
            )
        policy = table.ravel()
    episodes = sampling["episodes"], sampling["seed"] or 0
    returns, criterion = _native.simulate(mdp._rules, policy, episodes, settings, progress)
    return Estimate(returns, criterion, 0.9 if sampling["level"] is None else sampling["level"])


def _certified(result: Kind, shortfall: str | None) -> Kind:
    for name in ("initial_values", "initial_policy"):
        result._settings.pop(name, None)
    return certified(result, shortfall)
