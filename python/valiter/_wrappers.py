"""What the wrappers around a Gymnasium environment make of it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

#: Wrappers that only watch. Stable-Baselines3's is named, so that it need not be imported.
_WATCHING = {
    "gymnasium.wrappers.common.OrderEnforcing",
    "gymnasium.wrappers.common.PassiveEnvChecker",
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.RecordVideo",
    "stable_baselines3.common.monitor.Monitor",
}
_ONE_STEP_EACH = [
    gymnasium.Wrapper.step,
    gymnasium.ActionWrapper.step,
    gymnasium.ObservationWrapper.step,
    gymnasium.RewardWrapper.step,
]
#: What `gymnasium.make` and `reset` set on an environment.
_INCIDENTAL = {"spec", "metadata", "render_mode", "_np_random", "_np_random_seed"}


def layers(env: Any) -> list[Any]:
    """The wrappers from the outermost, and then the environment inside."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _only_watches(layer: Any) -> bool:
    return f"{type(layer).__module__}.{type(layer).__name__}" in _WATCHING


def time_limit(env: Any) -> tuple[int | None, bool]:
    """The limit that `env` comes with, and whether it counts the steps that an agent takes."""
    limits, is_direct, all_direct = [], True, True
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            limits.append(layer._max_episode_steps)
            all_direct &= is_direct
        else:
            is_direct &= _only_watches(layer) or getattr(type(layer), "step", 0) in _ONE_STEP_EACH
    stated = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return min(limits, default=stated), all_direct


def lift_time_limits(env: Any) -> Callable[[], None]:
    """Put every `TimeLimit` in `env` out of force, and return what puts them back."""
    limits = [(it, it._max_episode_steps) for it in layers(env) if isinstance(it, TimeLimit)]
    for layer, _ in limits:
        layer._max_episode_steps = sys.maxsize

    def restore() -> None:
        for layer, limit in limits:
            layer._max_episode_steps = limit

    return restore


def _changing(env: Any) -> list[str]:
    """The wrappers that may change the task, other than by a time limit, from the innermost."""
    wrappers = layers(env)[-2::-1]
    return [
        type(it).__name__ for it in wrappers if not (_only_watches(it) or type(it) is TimeLimit)
    ]


def _arguments(spec: Any) -> str:
    return repr({name: value for name, value in spec.kwargs.items() if name != "render_mode"})


def is_as_registered(env: Any) -> bool:
    """Whether `gymnasium.make` makes `env` again from its id alone, but for its time limit."""
    core = layers(env)[-1]
    spec: Any = getattr(core, "spec", None)
    registered = gymnasium.registry.get(getattr(spec, "id", ""))
    return (
        registered is not None
        and (spec.entry_point, _arguments(spec)) == (registered.entry_point, _arguments(registered))
        and _changing(env) == [wrapper.name for wrapper in registered.additional_wrappers]
        and not any(name in vars(layer) for layer in layers(env) for name in ("step", "reset"))
        and not _was_edited(core, registered)
    )


def _was_edited(core: Any, registered: Any) -> bool:
    """Whether a constant of one of Gymnasium's own tasks was set afterwards, as in
    `env.unwrapped.gravity = 20`. Others may be costly to make, so they are not compared."""
    kind = f"{type(core).__module__}:{type(core).__name__}"
    if not (kind.startswith("gymnasium.envs.") and registered.entry_point == kind):
        return False
    fresh = type(core)(**registered.kwargs)
    fresh.close()

    def differs(name: str) -> bool:
        usual, own = getattr(fresh, name, None), vars(core)[name]
        if isinstance(usual, int | float | str | np.generic | np.ndarray):
            return not np.array_equal(usual, own)
        if isinstance(usual, gymnasium.Space):
            return bool(usual != own)
        return name not in vars(fresh) and hasattr(type(core), name)

    return any(map(differs, vars(core).keys() - _INCIDENTAL))


def is_arcade(env: Any) -> bool:
    """Whether an Atari emulator lies inside `env`."""
    kinds = type(layers(env)[-1]).__mro__
    names = (f"{kind.__module__}.{kind.__name__}".lower() for kind in kinds)
    return any(
        name.startswith(("ale_py", "envpool", "valiter")) and "atari" in name for name in names
    )


def mask_finder(env: Any) -> Callable[[Any], Any]:
    """A function from an observation to the action mask that goes with it, or to None."""
    holders = [layer for layer in layers(env) if hasattr(layer, "action_masks")]

    def find(observation: Any) -> Any:
        if isinstance(observation, dict) and "action_mask" in observation:
            return observation["action_mask"]
        masks = holders[0].action_masks if holders else None
        return masks() if callable(masks) else masks

    return find
