"""One copy of a Gymnasium environment, as the engine calls it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from . import _wrappers
from ._atari import Game


class Options(NamedTuple):
    """What a run's settings ask of a copy."""

    masked: bool
    replaces_limit: bool
    terminal_on_life_loss: bool
    info_keys: list[str]


class Copy:
    """One environment in this process. It is closed at the end if it is `ours`."""

    def __init__(self, env: Any, options: Options, *, ours: bool) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step, self.announce = env.reset, env.step, None
        if isinstance(env, Game):
            self.announce = env.announce
            env.terminal_on_life_loss = options.terminal_on_life_loss
        if options.masked:
            find = _wrappers.mask_finder(env)
            self.reset = lambda **seed: _with_mask(env.reset(**seed), find)
            self.step = lambda action: _with_mask(env.step(action), find)
        ending = ExitStack()
        if ours and hasattr(env, "close"):
            ending.callback(env.close)
        if options.replaces_limit:
            ending.callback(_wrappers.lift_time_limits(env))
        self.close = ending.close


def _has_info(result: Any) -> bool:
    """Whether this can be what `reset` or `step` returns. The engine says what is wrong if not."""
    return isinstance(result, tuple) and len(result) in (2, 5)


def _with_mask(result: Any, find: Callable[[Any], Any]) -> Any:
    """The `result` of `reset` or `step`, with the mask in its info unless the task is over."""
    if not _has_info(result) or "action_mask" in (result[-1] or ()):
        return result
    mask = None if len(result) == 5 and result[2] else find(result[0])
    return result if mask is None else (*result[:-1], {**(result[-1] or {}), "action_mask": mask})
