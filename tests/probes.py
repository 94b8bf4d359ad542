"""Tiny Gymnasium environments with known answers."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Probe(gym.Env):
    """`start(random)` gives a state, and `move(state, action)` the next, its reward and its end.

    It refuses what no learner should do: an action outside the space or the mask, and a step
    after the end of an episode.
    """

    def __init__(self, observations, actions, start, move, limit=None, mask=None):
        self.observation_space, self.action_space = observations, actions
        self.start, self.move, self.limit, self.mask = start, move, limit, mask
        self.over = True

    def info(self):
        return {"action_mask": np.array(self.mask(self.state), np.int8)} if self.mask else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age, self.over = self.start(self.np_random), 0, False
        return self.state, self.info()

    def step(self, action):
        assert not self.over and self.action_space.contains(action), action
        if self.mask and isinstance(self.action_space, spaces.Discrete):
            assert self.mask(self.state)[action - self.action_space.start], action
        self.state, reward, terminated = self.move(self.state, action)
        self.age += 1
        truncated = self.age == self.limit
        self.over = terminated or truncated
        return self.state, reward, terminated, truncated, self.info()


def chain(move, states=3, actions=2, start=lambda random: 0, **options):
    return Probe(spaces.Discrete(states), spaces.Discrete(actions), start, move, **options)


def guessing(observations, start, answer):
    """One step, which pays 1 for the action `answer(observation)`."""
    return Probe(observations, spaces.Discrete(2), start, lambda s, a: (s, a == answer(s), True))


class Troubled(gym.Env):
    """Counts its steps, and at step `at` returns what `trouble` makes of a sound result."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, trouble=None, at=700, pause=0.0):
        self.trouble, self.at, self.pause, self.count = trouble, at, pause, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.count += 1
        if self.pause:
            time.sleep(self.pause)
        result = [np.zeros(2, np.float32), float(action), self.count % 9 == 0, False, {}]
        return tuple(self.trouble(result) if self.trouble and self.count == self.at else result)


def explode(result):
    raise KeyError(f"the simulator broke in process {os.getpid()}")


gym.register("Exploding-v0", lambda: Troubled(explode))
gym.register("Slow-v0", lambda: Troubled(pause=0.05))
