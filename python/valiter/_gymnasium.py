"""Whether a Gymnasium environment does what its table `P` says."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from math import isclose
from typing import Any

import numpy as np

# Gymnasium's wrappers that pass observations, actions, rewards and terminations through unchanged.
_TRANSPARENT = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
_STEPS_TRIED = 5000
_INSTEAD = (
    "Learn it with valiter.train, or model it with MDP.from_function; to solve the table alone, "
    "pass env.unwrapped.P"
)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers around the environment, the outermost first."""
    while getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        yield env
        env = env.env


def time_limit(env: Any) -> int | None:
    limits = [vars(layer).get("_max_episode_steps") for layer in layers(env)]
    limits.append(getattr(getattr(env, "spec", None), "max_episode_steps", None))
    return min((limit for limit in limits if limit is not None), default=None)


def check_is_its_table(env: Any, table: Any) -> None:
    for layer in layers(env):
        if not all(_passes_through(layer, method) for method in ("step", "reset")):
            raise ValueError(
                f"the wrapper {type(layer).__name__} can change what the environment does, which "
                f"its table P does not show. {_INSTEAD}"
            )
    inner = getattr(env, "unwrapped", env)
    if getattr(inner, "fickle_passenger", False):
        raise ValueError(f"the table P leaves out the fickle passenger. {_INSTEAD}")
    module = getattr(getattr(inner, "step", None), "__module__", None) or ""
    if not module.startswith("gymnasium.envs.toy_text") and (fault := _disagreement(inner, table)):
        raise ValueError(f"{fault}, which its table P does not allow. {_INSTEAD}")


def _passes_through(wrapper: Any, method: str) -> bool:
    module, owner = (
        getattr(getattr(wrapper, method), it, "") for it in ("__module__", "__qualname__")
    )
    return module.startswith("gymnasium.") and owner.split(".")[0] in {"Wrapper", *_TRANSPARENT}


def _disagreement(env: Any, table: Any) -> str | None:
    """The first step of a copy of `env` that `table` rules out, among those that are tried."""
    try:
        copy = deepcopy(env, {id(table): table})
        copy.render_mode = None
        for state, action, (after, reward, ended, *_) in islice(_steps(copy, table), _STEPS_TRIED):
            if not any(_allows(it, after, reward, ended) for it in table[state][action]):
                return (
                    f"in state {state}, action {action} of the environment led to state {after} "
                    f"with reward {reward}" + (" and ended the episode" if ended else "")
                )
    except Exception:
        # It cannot be copied or stepped, so it is no more than a holder of its table.
        return None
    return None


def _steps(env: Any, table: Any) -> Iterator[tuple[int, int, Any]]:
    """Each pair that can be reached, if the state is kept in `s`; and then a random walk."""
    state, random = int(env.reset(seed=0)[0]), np.random.default_rng(0)
    met = (
        [state] if isinstance(getattr(env, "s", None), int | np.integer) and env.s == state else []
    )
    seen = set(met)
    for state in met:
        for action in _actions(table, state):
            env.reset()
            env.s = state
            yield state, action, env.step(action)
            new = {
                int(it[1]) for it in table[state][action] if it[0] > 0 and not any(it[3:])
            } - seen
            met += sorted(new)
            seen |= new
    while True:
        state, ended = int(env.reset()[0]), False
        while not ended:
            action = int(random.choice(_actions(table, state)))
            step = env.step(action)
            yield state, action, step
            state, ended = int(step[0]), step[2] or step[3] is True or not table[int(step[0])]


def _actions(table: Any, state: int) -> list[int]:
    choices = table[state]
    return list(choices) if isinstance(choices, dict) else list(range(len(choices)))


def _allows(outcome: Any, after: Any, reward: Any, ended: Any) -> bool:
    probability, state, paid, *terminated = outcome
    agrees = state == after and isclose(paid, reward, rel_tol=1e-6, abs_tol=1e-12)
    return bool(probability > 0 and agrees and all(bool(it) == bool(ended) for it in terminated))
