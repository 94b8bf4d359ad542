"""ONNX Runtime picks the same actions as `predict`."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from probes import Probe

import valiter

BOX = spaces.Box(100, 200, (2, 3))
NESTED = spaces.Tuple([spaces.Discrete(3, start=5), BOX, spaces.MultiBinary(2)])
CHOICES = spaces.MultiDiscrete([[3, 4]], start=[[-1, 7]])


def act(path, **inputs):
    return onnxruntime.InferenceSession(path).run(["action"], inputs)[0]


@pytest.mark.parametrize(
    "algorithm, observations, actions, settings",
    [
        ("dqn", BOX, spaces.Discrete(4, start=-2), dict(dueling=True)),
        ("dqn", CHOICES, spaces.Discrete(3), dict(net_arch=[16], learning_rate=0.05)),
        ("ppo", NESTED, CHOICES, {}),
        ("ppo", spaces.MultiBinary(5), spaces.MultiBinary(3), dict(net_arch=[])),
        (
            "a2c",
            BOX,
            spaces.Box(np.float32([0, -np.inf]), np.float32([5, 0.1])),
            dict(learning_rate=0.02),
        ),
        ("q-learning", CHOICES, spaces.Discrete(3, start=1), {}),
    ],
)
def test_every_space_with_and_without_a_mask(algorithm, observations, actions, settings, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "policy.onnx"
    observations.seed(0)
    env = Probe(
        observations,
        actions,
        lambda r: observations.sample(),
        lambda s, a: (s, random.normal(), True),
    )
    agent = valiter.train(algorithm, env, steps=1100, eval_every=0, **settings)
    samples = [observations.sample() for _ in range(300)]
    batch = rows = gym.vector.utils.concatenate(
        observations, samples, gym.vector.utils.create_empty_array(observations, 300)
    )
    if observations is NESTED:
        rows = np.hstack([part.reshape(300, -1) for part in batch]).astype("f4")
    if observations is BOX:
        batch[:50] *= 9  # far enough out to be clipped

    agent.export(path)
    ours, theirs = agent.predict(batch)[0], act(path, obs=rows)
    assert (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype) and len(np.unique(ours)) > 1
    np.testing.assert_allclose(theirs, ours, atol=1e-4)
    if not isinstance(actions, spaces.Box):
        masks = random.random(agent.probabilities(batch).shape) < 0.5
        masks[:, 1::2] |= ~masks[:, :-1:2]
        agent.export(path, mask=True)
        assert np.array_equal(
            act(path, obs=rows, action_mask=masks), agent.predict(batch, action_masks=masks)[0]
        )


@pytest.mark.parametrize("algorithm", ["q-learning", "ppo"])
def test_the_command_keeps_a_models_legal_actions(algorithm, tmp_path):
    agent = valiter.train(algorithm, "gambler:goal=20", steps=5000, out=tmp_path)
    command = [sys.executable, "-m", "valiter", "export", tmp_path, "--out"]
    subprocess.run([*command, tmp_path / "policy.onnx"], check=True)
    actions = act(tmp_path / "policy.onnx", obs=np.arange(21))
    assert np.array_equal(actions, agent.predict(np.arange(21))[0]) and actions[0] == -1
    assert subprocess.run([*command, tmp_path / "policy.safetensors"]).returncode == 2


def test_tiles_are_refused(tmp_path):
    agent = valiter.train("sarsa", "MountainCar-v0", features="tiles", steps=100)
    with pytest.raises(ValueError, match="cannot export .* features"):
        agent.export(tmp_path / "policy.onnx")
