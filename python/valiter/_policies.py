"""The forms in which a caller may give a policy or a start."""

from collections.abc import Mapping
from itertools import compress
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._models import MAKERS, MDP, position


def checked_model(mdp: MDP) -> _native.Model:
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, not {type(mdp).__name__}; make one with {MAKERS}")
    return mdp._native


def checked_policy(mdp: MDP, policy: Any, horizon: object = None) -> _native.Policies:
    """See :func:`valiter.evaluate` for what ``policy`` may be."""
    model = checked_model(mdp)
    if isinstance(policy, _native.Policies):
        return policy
    if policy is None or isinstance(policy, str | PathLike):
        return _native.Policies(model, None if policy is None else fspath(policy))
    if agent := agent_of(policy):
        return _native.policy_in(agent, model)
    policy = by_label(getattr(policy, "policy", policy))
    if callable(policy):
        acting = compress(mdp.states, ~model.is_terminal())
        policy = {state: policy(state) for state in acting}
    if isinstance(policy, Mapping):
        return _native.Policies(model, _entries(mdp, policy))
    array = np.asarray(policy)
    if array.ndim == 1 and array.dtype.kind not in "biuf":
        indices = {
            label: action_index(mdp, label) for label in dict.fromkeys(policy).keys() - {None}
        }
        array = np.array([indices.get(label, -1) for label in policy])
    staged = array.shape == (horizon, mdp.n_states) and array.dtype.kind in "iu"
    if array.ndim == 1 or staged:
        if array.dtype.kind == "f" and not (array == np.round(array)).all():
            raise ValueError("a policy with one entry for each state must hold whole actions")
        return _native.Policies(model, np.atleast_2d(array).astype(np.int64, copy=False))
    if array.shape != (mdp.n_states, mdp.n_actions):
        raise ValueError(
            f"the policy has shape {array.shape}; give {mdp.n_states} actions, a table of "
            f"{mdp.n_states} x {mdp.n_actions} probabilities or, with a horizon, a row of actions "
            "for each stage"
        )
    return _native.Policies(model, np.ascontiguousarray(array, np.float64))


def agent_of(policy: Any) -> _native.Policy | None:
    native = getattr(policy, "_native", None)
    return native if isinstance(native, _native.Policy) else None


def action_index(mdp: MDP, action: Any) -> int:
    """Where ``action``, a label or else an index, stands in ``mdp.actions``."""
    if (found := position(mdp._action_positions, action)) is not None:
        return found
    if isinstance(action, int | np.integer) and 0 <= action < mdp.n_actions:
        return int(action)
    raise ValueError(f"there is no action {action!r}; the model has {list(mdp.actions[:10])}")


def state_index(mdp: MDP, state: Any) -> int:
    """Where ``state``, a label or else an index, stands in ``mdp.states``."""
    if (found := position(mdp._state_positions, state)) is not None:
        return found
    if isinstance(state, int | np.integer) and 0 <= state < mdp.n_states:
        return int(state)
    return mdp.index(state)


def distribution(mdp: MDP, start: Any) -> NDArray[np.float64]:
    """The model's start, one state, a dict of states and probabilities, or a whole distribution."""
    if start is None:
        return mdp.start
    start = by_label(start)
    if isinstance(start, Mapping):
        return per_state(mdp, start)
    if np.ndim(start) and not isinstance(start, tuple):
        return np.ascontiguousarray(start, np.float64).ravel()
    return per_state(mdp, {start: 1})


def per_state(mdp: MDP, numbers: Mapping[Any, float]) -> NDArray[np.float64]:
    """One number for each state, and 0 for those that are left out."""
    array = np.zeros(mdp.n_states)
    for state, number in numbers.items():
        array[state_index(mdp, state)] += number
    return array


def by_label(given: Any) -> Any:
    """A pandas object as a dict, unless its index only counts its rows; anything else as it is."""
    if not hasattr(given, "iloc") or given.index.tolist() == list(range(len(given))):
        return given
    return given.to_dict() if given.ndim == 1 else given.to_dict("index")


def _entries(mdp: MDP, policy: Mapping[Any, Any]) -> tuple[list[int], list[int], list[float]]:
    """No table of states x actions is made, as a model may have an action for each state."""
    states, actions, shares = [], [], []
    for state, choice in policy.items():
        row, is_mix = (
            state_index(mdp, state),
            type(choice) is not str and isinstance(choice, Mapping),
        )
        for action, share in choice.items() if is_mix else [(choice, 1.0)]:
            if action is not None and share != 0:
                states.append(row)
                actions.append(action_index(mdp, action))
                shares.append(float(share))
    return states, actions, shares
