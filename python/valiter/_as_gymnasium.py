"""A model as a Gymnasium environment."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from . import _native


class ModelEnv(gymnasium.Env[Any, Any]):
    """A stored model's observation is its state's number. That of rules is a row of their
    variables, with labels one-hot."""

    def __init__(self, model: _native.Model | _native.Rules, horizon: int | None) -> None:
        self._stepper = _native.Stepper(model, horizon)
        (seen, chosen), self.limit = self._stepper.spaces()
        self._counts = [count for count, *_ in seen]
        counts = [count for count, *_ in chosen if count]
        self._mask = np.ones(sum(counts), bool)
        if isinstance(model, _native.Model):
            self.observation_space = spaces.Discrete(model.n_states)
        else:
            self.observation_space = _box([it for it in seen for _ in range(it[0] or 1)])
        if len(counts) == 1:
            self.action_space = spaces.Discrete(counts[0])
        else:
            self.action_space = spaces.MultiDiscrete(counts) if counts else _box(chosen)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._show(*self._stepper.reset(int(self.np_random.integers(2**63))))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observed, reward, is_over = self._stepper.step(np.ravel(action).astype(float).tolist())
        observation, info = self._show(*observed)
        return observation, reward, is_over, False, info

    def action_masks(self) -> NDArray[np.bool_]:
        return self._mask.copy()

    def _show(self, numbers: list[float], legal: list[int] | None) -> tuple[Any, dict[str, Any]]:
        info = {}
        if legal is not None:
            self._mask[:] = False
            self._mask[legal] = True
            info["action_mask"] = self._mask.astype(np.int8)
        if isinstance(self.observation_space, spaces.Discrete):
            return int(numbers[0]), info
        row: list[float] = []
        for number, count in zip(numbers, self._counts, strict=True):
            row += [number] if count is None else [number == at for at in range(count)]
        return np.array(row, np.float32), info


def _box(entries: list[tuple[int | None, float, float]]) -> spaces.Box:
    low, high = np.array([ends for _, *ends in entries], np.float32).T
    return spaces.Box(low, high)
