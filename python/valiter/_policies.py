"""The forms in which a caller may give a policy."""

from collections.abc import Iterable, Mapping
from itertools import compress
from os import PathLike, fspath
from typing import Any

import numpy as np

from . import _frames, _labels, _native
from ._frames import cells, is_frame, is_pandas
from ._models import MAKERS, MDP
from ._rules import RulesMDP


def checked_model(mdp: MDP) -> _native.Model:
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, not {type(mdp).__name__}; make one with {MAKERS}")
    return mdp._native


def checked_policy(mdp: MDP, policy: Any, horizon: object = None) -> _native.Policies:
    """See `valiter.evaluate` for what `policy` may be."""
    model = checked_model(mdp)
    if isinstance(policy, _native.Policies):
        return policy
    if policy is None or isinstance(policy, str | PathLike):
        return _native.Policies(model, None if policy is None else fspath(policy))
    if agent := agent_of(policy):
        if policy._observer and mdp._simulated is not model:
            return _native.Policies(model, np.atleast_2d(policy.policy_table(mdp)))
        return _native.policy_in(agent, model)
    if isinstance(mdp, RulesMDP) and (formula := mdp._formula(policy)):
        table = _native.tabulate(mdp._rules, formula, {"horizon": horizon}, True)
        return _native.Policies(model, table.reshape(-1, mdp.n_states))
    if isinstance(source := getattr(policy, "mdp", None), MDP):
        own = getattr(policy, "_policies", None) or policy.policy
        if not isinstance(own, _native.Policies):
            own = _native.Policies(source._native, np.atleast_2d(own))
        return own if source is mdp else _native.transfer_policies(own, source._native, model)
    if is_frame(policy) or _labels.state_table(policy) is not None:
        return _from_table(mdp, policy)
    states = mdp._state_axis
    if is_pandas(policy):
        return _from_choices(mdp, states.place(policy.index, "the policy"), cells(policy))
    if _frames.library_of(policy) in ("polars", "pyarrow"):
        found = states.place(_labels.Unlabelled(len(policy)), "the policy")
        return _from_choices(mdp, found, cells(policy))
    policy = getattr(policy, "policy", policy)
    if callable(policy):
        acts = ~model.is_terminal()
        return _from_choices(mdp, np.flatnonzero(acts), map(policy, compress(mdp.states, acts)))
    if isinstance(policy, Mapping):
        found = states.place(list(policy), "the policy", or_position=True)
        return _from_choices(mdp, found, policy.values())
    return _from_array(mdp, policy, horizon or model.horizon)


def agent_of(policy: Any) -> _native.Policy | None:
    native = getattr(policy, "_native", None)
    return native if isinstance(native, _native.Policy) else None


def _from_array(mdp: MDP, policy: Any, horizon: object) -> _native.Policies:
    array = _labels.plain_array(policy, "the policy")
    if array.ndim == 1 and array.dtype.kind not in "biuf":
        if len(array) != mdp.n_states:
            raise ValueError(f"the policy has {len(array)} entries for {mdp.n_states} states")
        return _from_choices(mdp, np.arange(len(array)), cells(policy))
    staged = array.shape == (horizon, mdp.n_states) and array.dtype.kind in "iu"
    if array.ndim == 1 or staged:
        if array.dtype.kind == "f" and not (array == np.round(array)).all():
            raise ValueError("a policy with one entry for each state must hold whole actions")
        return _native.Policies(mdp._native, np.atleast_2d(array).astype(np.int64, copy=False))
    if array.shape != (mdp.n_states, mdp.n_actions):
        raise ValueError(
            f"the policy has shape {array.shape}; give {mdp.n_states} actions, a table of "
            f"{mdp.n_states} x {mdp.n_actions} probabilities or, with a horizon, a row of actions "
            "for each stage"
        )
    return _native.Policies(mdp._native, _labels.floats(array, "the policy"))


def _from_table(mdp: MDP, table: Any) -> _native.Policies:
    """A table that a policy file could hold, or one of states x actions with probabilities."""
    if is_pandas(table) and table.ndim == 1:
        table = table.to_frame("probability" if "action" in table.index.names else "action")
    named = _frames.named_columns(_labels.same_rows(table) if isinstance(table, Mapping) else table)
    names = {str(name).strip().lower() for name, _ in named}
    if not names & {"state", "action", "policy"}:
        shares = _labels.matrix(mdp._state_axis, mdp._action_axis, table, "the policy")
        return _native.Policies(mdp._native, np.where(np.isnan(shares), 0, shares))
    if is_pandas(table) and not _labels.only_counts(table.index) and not names & {"state", "from"}:
        # The last of the names for a column of states, so that any other column comes first.
        named.append(("from", table.index.to_flat_index()))
    return _native.policy_from_columns(mdp._native, *_frames.columns(named))


def _from_choices(mdp: MDP, states: _labels.Indices, choices: Iterable[Any]) -> _native.Policies:
    """Each choice is an action, or actions with their probabilities. No table of states x actions
    is made, as a model may have an action for each state."""
    acts = ~mdp._native.is_terminal()[states]
    rows, actions = states[acts].tolist(), list(compress(choices, acts.tolist()))
    shares = [1.0] * len(rows)
    if any(kind is type(None) or hasattr(kind, "items") for kind in set(map(type, actions))):
        rows, actions, shares = _entries(rows, actions)
    try:
        found = dict.fromkeys(actions, 0)
    except TypeError as error:
        raise ValueError(f"the policy holds something that is no action: {error}") from None
    found.update(
        zip(found, mdp._action_axis.indices(found, or_position=True).tolist(), strict=True)
    )
    return _native.Policies(mdp._native, (rows, [found[action] for action in actions], shares))


def _entries(states: list[int], choices: list[Any]) -> tuple[list[int], list[Any], list[float]]:
    rows, actions, shares = [], [], []
    for state, choice in zip(states, choices, strict=True):
        for action, share in choice.items() if hasattr(choice, "items") else [(choice, 1.0)]:
            if action is not None and share != 0:
                rows.append(state)
                actions.append(action)
                shares.append(float(share))
    return rows, actions, shares
