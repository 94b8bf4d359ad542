"""ONNX Runtime picks the same actions as `predict`."""

import functools
import json
import operator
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
        ("dqn", BOX, spaces.Discrete(4), dict(net_arch=[20, 9], layer_norm=True)),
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


@pytest.mark.parametrize("algorithm, env", [("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_normalised_layers_are_stored_and_inherited(algorithm, env, tmp_path):
    short = dict(learning_starts=100, eval_every=0)
    agent = valiter.train(algorithm, env, steps=300, layer_norm=True, out=tmp_path, **short)
    batch = np.random.default_rng(0).uniform(-1, 1, (9, 4 if algorithm == "dqn" else 3))
    assert b"1.norm.weight" in (tmp_path / "policy.safetensors").read_bytes()
    assert np.array_equal(valiter.load(tmp_path).value(batch), agent.value(batch))
    valiter.train(algorithm, env, steps=1, init=tmp_path, **short)
    with pytest.raises(ValueError, match="has layer_norm = true"):
        valiter.train(algorithm, env, steps=1, init=tmp_path, layer_norm=False, **short)


def test_tiles_are_refused(tmp_path):
    agent = valiter.train("sarsa", "MountainCar-v0", features="tiles", steps=100)
    with pytest.raises(ValueError, match="cannot export .* features"):
        agent.export(tmp_path / "policy.onnx")


def metadata(path):
    stored = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    return {name: json.loads(text) for name, text in stored.items()}


def at(member, keys):
    return functools.reduce(operator.getitem, keys, member)


def test_a_dict_is_fed_by_its_recorded_layout_or_key_by_key(tmp_path):
    observations = spaces.Dict([("speed", BOX), ("arm", NESTED), ("gear", CHOICES)], seed=0)
    actions = spaces.Dict([("turn", spaces.Discrete(3, start=-1)), ("grip", CHOICES)])
    env = Probe(observations, actions, lambda r: observations.sample(), lambda s, a: (s, 1.0, True))
    agent = valiter.train("a2c", env, steps=200, eval_every=0, out=tmp_path)
    room = gym.vector.utils.create_empty_array(observations, 99)
    batch = gym.vector.utils.concatenate(
        observations, [observations.sample() for _ in range(99)], room
    )
    expected, path = agent.predict(batch)[0], tmp_path / "policy.onnx"
    assert len(np.unique(expected["turn"])) > 1

    agent.export(path)
    layout, rows = metadata(path), np.full((99, 17), np.nan, "f4")
    assert [leaf["keys"] for leaf in layout["obs"]][:3] == [["speed"], ["arm", 0], ["arm", 1]]
    for leaf in layout["obs"]:
        rows[:, slice(*leaf["columns"])] = at(batch, leaf["keys"]).reshape(99, -1)
    answer = act(path, obs=rows)
    for leaf in layout["action"]:
        part = answer[:, slice(*leaf["columns"])].reshape(99, *leaf["shape"])
        assert np.array_equal(part, at(expected, leaf["keys"]))

    command = [sys.executable, "-m", "valiter", "export", tmp_path, "--out", path, "--per-key"]
    subprocess.run(command, check=True)
    inputs = {leaf["name"]: at(batch, leaf["keys"]) for leaf in metadata(path)["obs"]}
    assert list(inputs) == ["obs.speed", "obs.arm.0", "obs.arm.1", "obs.arm.2", "obs.gear"]
    grip, turn = onnxruntime.InferenceSession(path).run(["action.grip", "action.turn"], inputs)
    np.testing.assert_equal({"turn": turn, "grip": grip}, expected)


def test_two_keys_cannot_share_a_name(tmp_path):
    one = spaces.Discrete(1)
    observations = spaces.Dict({"a.b": one, "a": spaces.Dict(b=one)})
    env = Probe(observations, one, lambda r: observations.sample(), lambda s, a: (s, 0.0, True))
    with pytest.raises(ValueError, match="would both be called obs.a.b"):
        valiter.train("a2c", env, steps=8).export(tmp_path / "policy.onnx", per_key=True)


def reals(dtype):
    return spaces.Box(
        np.array([0.1, 0.3, -1], dtype), np.array([0.7, 0.3, np.inf], dtype), None, dtype
    )


WHOLE = [np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32, np.uint64]


@pytest.mark.parametrize(
    "actions",
    [
        *map(reals, [np.float16, np.float32, np.float64]),
        spaces.Box(0.1, 0.1, (), np.float64),
        spaces.Discrete(3, start=1, dtype=np.uint8),
        spaces.Dict(a=reals(np.float16), b=spaces.Tuple([reals(np.float64), BOX])),
        spaces.Tuple([spaces.MultiDiscrete([2, 3], dtype, start=[9, 0]) for dtype in WHOLE]),
        spaces.Dict(a=spaces.Discrete(3, dtype=np.int32), b=spaces.MultiBinary([2, 2])),
    ],
    ids=str,
)
@pytest.mark.parametrize("processes", [False, True])
def test_actions_belong_to_their_space_in_every_type(actions, processes, tmp_path):
    # The probe itself refuses any action that its space does not contain.
    env = Probe(spaces.Discrete(2), actions, lambda r: r.integers(2), lambda s, a: (s, 1.0, True))
    valiter.train("a2c", env, steps=80, n_envs=2, processes=processes, out=tmp_path)
    agent, path = valiter.load(tmp_path), tmp_path / "policy.onnx"
    assert all(agent.predict(0, deterministic=False)[0] in actions for _ in range(50))
    batch, _ = agent.predict([0, 1])
    assert batch in gym.vector.utils.batch_space(actions, 2)
    agent.export(path, per_key=True)
    for leaf in metadata(path)["action"]:
        (part,) = onnxruntime.InferenceSession(path).run([leaf["name"]], {"obs": np.arange(2)})
        np.testing.assert_allclose(part, at(batch, leaf["keys"]), rtol=1e-3, strict=True)
        assert part[0, ...] in at(actions, leaf["keys"])


def test_bounds_that_single_precision_cannot_part_are_refused():
    env = Probe(spaces.Discrete(1), spaces.Box(1e9 + 1, 1e9 + 2, dtype=np.float64), None, None)
    with pytest.raises(ValueError, match="no float32 lies between them; rescale"):
        valiter.train("ppo", env)
