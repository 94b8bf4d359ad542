"""Action masks, from wherever an environment gives them to wherever its agent acts."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from test_runs import shell

import valiter

MASKS = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]], bool)
BRIEF = dict(use_action_mask=True, steps=1200, eval_episodes=3, progress=False)


class Unmarked(gym.Env):
    """Each state forbids the action of its own number, and every legal one has a cost."""

    observation_space = action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(3)
        return self.state, {}

    def step(self, action):
        assert action != self.state, "an illegal action"
        return self.reset()[0], -1.0, self.np_random.random() < 0.3, False, {}


class ByMethod(Unmarked):
    def action_masks(self):
        return MASKS[self.state].tolist()


class Reversed(gym.ActionWrapper):
    """Its own masks count, and not those inside."""

    def action(self, action):
        return 2 - action

    def action_masks(self):
        return self.env.action_masks()[::-1]


class InObservation(gym.ObservationWrapper):
    def __init__(self):
        super().__init__(Unmarked())
        self.observation_space = spaces.Dict(
            a=spaces.Discrete(3), action_mask=spaces.Box(0, 1, (3,), np.int8)
        )

    def observation(self, state):
        return {"a": state, "action_mask": MASKS[state].astype(np.int8)}


def wrapped():
    return gym.wrappers.TimeLimit(gym.wrappers.RecordEpisodeStatistics(ByMethod()), 4)


@pytest.mark.parametrize("env", [wrapped, lambda: Reversed(ByMethod()), InObservation])
@pytest.mark.parametrize(
    "algorithm, settings", [("sarsa", {}), ("dqn", {}), ("ppo", dict(n_envs=2, processes=True))]
)
def test_no_illegal_action_is_taken_in_training_evaluation_or_play(env, algorithm, settings):
    if algorithm == "sarsa" and env is InObservation:
        settings = dict(net_arch=[4])
    agent = valiter.train(algorithm, env, **settings, **BRIEF)
    assert len(valiter.play(agent, env, deterministic=False, episodes=30)["returns"]) == 30


def run(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0].tolist()


def test_an_agent_that_learned_with_masks_acts_without_one_only_when_told(tmp_path):
    valiter.train("q-learning", ByMethod, out=tmp_path, **BRIEF)
    agent, path, states = valiter.load(tmp_path), tmp_path / "policy.onnx", np.arange(3)
    for method in [agent.predict, agent.probabilities, agent.value]:
        with pytest.raises(ValueError, match="learned with action masks.*action_masks=False"):
            method(0)
    # The untried action keeps its first value, 0, and so looks best.
    assert agent.predict(states, action_masks=False)[0].tolist() == [0, 1, 2]
    legal = agent.predict(states, action_masks=MASKS)[0]
    assert (legal != states).all()

    with pytest.raises(ValueError, match="action_mask is missing.*mask=False"):
        valiter.play(agent, Unmarked)
    with pytest.raises(AssertionError, match="an illegal action"):
        valiter.play(agent, ByMethod, mask=False)
    play = ["play", tmp_path, "--env", "gym:test_masks:ByMethod"]
    assert shell(*play) and "an illegal action" in shell(*play, "--no-mask", code=1).stderr

    for export in [lambda: agent.export(path), lambda: shell("export", tmp_path, "--out", path)]:
        export()
        assert run(path, obs=states, action_mask=MASKS) == legal.tolist()
        with pytest.raises(ValueError, match="action_mask"):
            run(path, obs=states)
        path.unlink()
    agent.export(path, mask=False)
    assert run(path, obs=states) == [0, 1, 2]
    shell("export", tmp_path, "--out", tmp_path / "all.onnx", "--no-mask")
    assert (tmp_path / "all.onnx").read_bytes() == path.read_bytes()


def test_a_built_in_environment_has_no_masks_to_give():
    def masked():
        env = gym.Wrapper(gym.make("CartPole-v1"))
        env.action_masks = lambda: [1, 0]
        return env

    agent = valiter.train("a2c", masked, **BRIEF)
    with pytest.raises(ValueError, match="CartPole-v1 has none.*mask=False"):
        valiter.play(agent, "CartPole-v1")
    assert valiter.play(agent, "CartPole-v1", mask=False)["mean_return"] > 5


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_mask_in_the_observation_needs_no_argument(algorithm, tmp_path):
    agent, path = valiter.train(algorithm, InObservation, **BRIEF), tmp_path / "policy.onnx"
    states = np.arange(3)
    # With only one action open, nothing but the mask can explain the answer.
    batch = {"a": states, "action_mask": np.int8(~MASKS)}
    assert agent.predict(batch)[0].tolist() == [0, 1, 2]
    agent.export(path, per_key=True)
    assert run(path, **{"obs.a": states, "obs.action_mask": np.float32(~MASKS)}) == [0, 1, 2]
