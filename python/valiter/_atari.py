"""Atari games, emulated and preprocessed by ale-py."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

SKIP = 4
#: What ale-py's own ids set. An id that sets anything else is a user's, and is left as it is.
RULES = {"game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}


def is_plain_game(spec: EnvSpec) -> bool:
    """Whether `spec` is one of the ids that ale-py registers."""
    return (
        spec.entry_point == "ale_py.env:AtariEnv"
        and spec.kwargs.keys() == RULES | {"frameskip"}
        and not (spec.additional_wrappers or spec.max_episode_steps)
    )


class Game(gymnasium.Env[NDArray[np.uint8], Any]):
    """One game as DQN sees it. Rewards are the score, and only the end of the game ends it.
    With `terminal_on_life_loss` a lost life does too, and the next episode goes on from there.

    It runs on a thread of ale-py's, so copies whose actions were announced all work at once.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / SKIP}

    def __init__(self, game: EnvSpec, render_mode: str | None = None) -> None:
        from ale_py.vector_env import AtariVectorEnv

        def emulator(**picture: Any) -> Any:
            rules = {name: game.kwargs[name] for name in RULES}
            plain: dict[str, Any] = {"reward_clipping": False, "use_fire_reset": False}
            return AtariVectorEnv(num_envs=1, frameskip=SKIP, **plain, **rules, **picture)

        self._emulator = emulator(img_height=84, img_width=84, stack_num=4, noop_max=30)
        # ale-py keeps no screen but the one it hands out, so a twin plays along in colour.
        self._twin = render_mode and emulator(
            img_height=210, img_width=160, stack_num=1, noop_max=30, grayscale=False
        )
        self._screen, self._waiting, self.render_mode = None, False, render_mode
        self.terminal_on_life_loss, self._lives = False, 0
        #: The observation at which a life was just lost.
        self._interrupted: NDArray[np.uint8] | None = None
        self.observation_space = self._emulator.single_observation_space
        self.action_space = self._emulator.single_action_space
        limit = game.kwargs["max_num_frames_per_episode"] // SKIP
        self.spec = EnvSpec(game.id, max_episode_steps=limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._settle()
        interrupted, self._interrupted = self._interrupted, None
        if interrupted is not None and seed is None:
            return interrupted, {}
        self._lives = 0
        if self._twin:
            self._screen = self._twin.reset(seed=seed)[0][0, 0]
        return self._emulator.reset(seed=seed)[0][0], {}

    def announce(self, action: Any) -> None:
        self._emulator.send(np.array([action]))
        self._waiting = True

    def step(self, action: Any) -> Any:
        if not self._waiting:
            self.announce(action)
        if self._twin:
            self._screen = self._twin.step(np.array([action]))[0][0, 0]
        self._waiting = False
        frames, reward, terminated, truncated, info = self._emulator.recv()
        if self.terminal_on_life_loss:
            before, self._lives = self._lives, info["lives"].item()
            if 0 < self._lives < before and not (terminated.item() or truncated.item()):
                self._interrupted = frames[0]
                return frames[0], reward.item(), True, False, {}
        return frames[0], reward.item(), terminated.item(), truncated.item(), {}

    def render(self) -> Any:
        return self._screen

    def close(self) -> None:
        self._settle()
        self._emulator = self._twin = None

    def _settle(self) -> None:
        """Drop a step that was announced and never taken."""
        if self._waiting:
            self._waiting = False
            self._emulator.recv()
