"""Watching a policy play."""

from __future__ import annotations

import warnings
from typing import Any

from . import _native
from ._learning import Agent, _with_kwargs, load
from ._models import Path


def play(
    agent: Agent | Path,
    env: Any = None,
    *,
    env_kwargs: dict[str, Any] | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    deterministic: bool = True,
    mask: bool | None = None,
    max_episode_steps: int | None = None,
    gif: Path | None = None,
    gif_seconds: float | None = None,
) -> dict[str, Any]:
    """Let a policy play some episodes, as `valiter play` does and with its defaults.

    Args:
        agent: An agent, a run's folder or a policy file.
        env: As for `train`; by default, the one that it learned on. To be rendered, an environment
            that is given as an object or a function needs `render_mode="rgb_array"`.
        env_kwargs: Keyword arguments for the environment; without `env`, by default those that it
            learned with.
        deterministic: Take the best action, and not a draw from the policy.
        mask: Keep to the environment's action masks; by default, if it learned with them.
        max_episode_steps: The time limit; by default, the one that it learned under, unless `env`
            comes with another limit than that environment did.
        gif: A file for an animation of the first `gif_seconds`.

    Returns:
        `mean_return` with its standard error `stderr_return`, `std_return`, `mean_length`, and
        each episode's `returns` and `lengths`; and `success_rate`, if episodes tell `is_success`.
    """
    policy, origin = (agent, None) if isinstance(agent, Agent) else (load(agent), agent)
    options = {
        "episodes": episodes,
        "seed": seed,
        "deterministic": deterministic,
        "mask": mask,
        "max_episode_steps": max_episode_steps,
        "gif": gif,
        "gif_seconds": gif_seconds,
    }
    given = {"env_kwargs": env_kwargs}
    problem = _with_kwargs(env, given, "env_kwargs")
    score = _native.play(policy._native, origin, problem, given["env_kwargs"], options)
    for note in score.pop("notes"):
        warnings.warn(note, stacklevel=2)
    return score
