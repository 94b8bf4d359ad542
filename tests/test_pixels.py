"""Learning from images: the networks against NumPy, the memory against a plain one, and catch."""

import shutil
from collections import deque
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from numpy.lib.stride_tricks import sliding_window_view
from probes import Probe
from safetensors.numpy import load_file

import valiter

QUIET = dict(eval_every=0, progress=False)
NATURE = [[32, 8, 4], [64, 4, 2], [64, 3, 1]]


def noise(space):
    """Pays for the action that the first entry names."""
    space.seed(0)

    def move(state, action):
        return space.sample(), float(action == int(float(state.flat[0]) * 7) % 3), False

    return Probe(space, spaces.Discrete(3), lambda _: space.sample(), move, limit=5)


def forward(arrays, name, convolutions, x):
    """What PyTorch would make of the stored arrays, on images with channels first."""
    layers = sum(key.startswith(name) and key.endswith("weight") for key in arrays)
    for layer in range(layers):
        weight, bias = (arrays[f"{name}.{layer}.{part}"] for part in ["weight", "bias"])
        if layer < len(convolutions):
            _, kernel, stride = convolutions[layer]
            windows = sliding_window_view(x, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
            x = np.einsum("ncyxij,fcij->nfyx", windows, weight, optimize=True) + bias[:, None, None]
        else:
            x = x.reshape(len(x), -1) @ weight.T + bias
        x = np.maximum(x, 0) if layer < layers - 1 else x
    return x


def last(x):
    return np.moveaxis(x, -1, 1)


def stacked_last(x):
    return np.moveaxis(x, -1, 2).reshape(len(x), -1, *x.shape[2:4])


@pytest.mark.parametrize("algorithm", ["dqn", "a2c", "ppo"])
@pytest.mark.parametrize(
    ("space", "planes", "settings", "convolutions"),
    [
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), np.asarray, {}, NATURE),
        (spaces.Box(0, 255, (37, 50, 3), np.uint8), last, {}, NATURE),
        (spaces.Box(0, 1, (10, 10, 7), bool), last, {}, [[16, 3, 1]]),
        (spaces.Box(0, 9, (20, 17), np.uint8), lambda x: x[:, None], {}, [[16, 4, 2], [32, 3, 2]]),
        (spaces.Box(-2, 1, (2, 6, 7, 3), np.float32), stacked_last, {}, [[16, 3, 1]]),
        (spaces.Box(0, 255, (6, 7, 3), np.uint8), last, dict(convolutions=[]), []),
        (spaces.Box(0, 255, (3, 6, 7), np.float32), np.asarray, dict(convolutions=[]), []),
        (
            spaces.Box(-1, 1, (4, 9), np.float32),
            lambda x: x[:, None],
            dict(convolutions=[[5, 2, 1], [20, 3, 2]], net_arch=[], activation="relu"),
            [[5, 2, 1], [20, 3, 2]],
        ),
    ],
)
def test_images_get_a_network_that_numpy_and_onnx_agree_with(
    algorithm, space, planes, settings, convolutions, tmp_path
):
    brief = dict(learning_starts=10) if algorithm == "dqn" else dict(n_envs=2, n_steps=10)
    given = dict(steps=40, normalize_rewards=False, **brief, **settings, **QUIET)
    agent = valiter.train(algorithm, noise(space), **given)
    assert agent.settings["convolutions"] == convolutions
    agent.save(tmp_path / "policy.safetensors")
    agent, arrays = (load(tmp_path / "policy.safetensors") for load in [valiter.load, load_file])

    batch = np.stack([space.sample() for _ in range(20)])
    images = planes(batch / float(max(space.high.max(), np.abs(space.low).max())))
    values = forward(arrays, "values", convolutions, images)
    np.testing.assert_allclose(agent.value(batch), values.max(1), atol=1e-4)
    scores = values if algorithm == "dqn" else forward(arrays, "actor", convolutions, images)
    assert np.array_equal(agent.predict(batch)[0], scores.argmax(1))

    agent.export(tmp_path / "policy.onnx")
    inputs = {"obs": batch.astype(np.uint8) if space.dtype == bool else batch}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["action"], inputs)
    assert np.array_equal(actions, scores.argmax(1))


class Stack(gymnasium.Env):
    """Three frames of noise that often stands still, in episodes that end in both ways."""

    action_space = spaces.Discrete(2)

    def __init__(self, dtype, axis, blank):
        shape = (3, 6, 7) if axis == 0 else (6, 7, 3)
        self.observation_space = spaces.Box(0, 255, shape, dtype)
        self.axis, self.blank = axis, blank

    def frame(self):
        return self.np_random.integers(0, 256, (6, 7)).astype(self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        first = self.frame()
        self.frames = deque([first * (not self.blank)] * 2 + [first], 3)
        return np.stack(self.frames, self.axis), {}

    def step(self, action):
        still, terminated, truncated = (self.np_random.random(3) < [0.3, 0.1, 0.1]).tolist()
        self.frames.append(self.frames[-1] if still else self.frame())
        return np.stack(self.frames, self.axis), float(action), terminated, truncated, {}


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize(
    "settings", [dict(replay=False), dict(n_steps=4, n_envs=3, prioritized=True), dict(double=True)]
)
def test_shared_frames_teach_exactly_what_whole_observations_do(blank, settings, tmp_path):
    def weights(dtype, axis):
        given = dict(steps=600, buffer_size=50, learning_starts=20, **settings, **QUIET)
        valiter.train("dqn", lambda: Stack(dtype, axis, blank), **given).save(tmp_path / "policy")
        return load_file(tmp_path / "policy")

    plain = weights(np.float32, 0)
    for axis in [0, -1]:
        np.testing.assert_equal(weights(np.uint8, axis), plain)


def test_a_step_of_atari_takes_one_frame_of_memory(tmp_path):
    def checkpoint(buffer_size):
        tiny = dict(convolutions=[[1, 8, 8]], net_arch=[], out=tmp_path / str(buffer_size))
        valiter.train("dqn", "ALE/Pong-v5", steps=5000, buffer_size=buffer_size, **tiny, **QUIET)
        return (tiny["out"] / "checkpoint.bin").stat().st_size

    assert 6000 < (checkpoint(3000) - checkpoint(1000)) / 2000 < 7500


def test_atari_learns_from_clipped_rewards_and_reports_true_scores():
    given = dict(steps=4000, n_envs=1, net_arch=[], convolutions=[[1, 8, 8]], learning_starts=0)
    agent = valiter.train("dqn", "ALE/SpaceInvaders-v5", stats_window_size=0, **given, **QUIET)
    scores = agent.metrics["episode_return"][~np.isnan(agent.metrics["episode_return"])]
    assert agent.settings["clip_rewards"] and scores.max() > 36 and not (scores % 5).any()

    one = spaces.Discrete(1)
    env = Probe(one, one, lambda _: 0, lambda *_: (0, 30.0, True))
    agent = valiter.train("dqn", env, steps=5000, clip_rewards=True, **QUIET)
    assert agent.value(0) == pytest.approx(1, abs=0.01)
    assert agent.metrics["episode_return"][-1] == 30


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("dqn", {}), ("dqn", dict(bf16=True)), ("a2c", {}), ("ppo", {})]
)
def test_catch_is_learned(algorithm, settings):
    agent = valiter.train(algorithm, "catch", progress=False, **settings)
    # Chance scores -0.8. About one seed in ten leaves a column at the edge unlearned.
    assert valiter.play(agent, "catch", episodes=200)["mean_return"] > 0.5


def test_nature_names_the_atari_network(tmp_path):
    env, given = noise(spaces.Box(-np.inf, np.inf, (40, 40))), dict(net_arch="Nature", steps=5)
    settings = valiter.train("dqn", env, **given, **QUIET).settings
    assert (settings["convolutions"], settings["net_arch"]) == (NATURE, [512])
    (run,) = valiter.sweep(dict(given, algorithm="dqn", environment=env), tmp_path)["folder"]
    assert f"convolutions = {NATURE}" in Path(run, "config.toml").read_text()


def test_huge_bounds_count_as_none():
    space = spaces.Box(-1e38, 1e38, (3, 10, 10))
    env = Probe(space, spaces.Discrete(2), lambda r: r.random(space.shape), lambda s, a: (s, 0, 1))
    settings = valiter.train("dqn", env, steps=5, **QUIET).settings
    assert settings["normalize_observations"] and not settings["convolutions"]


@pytest.mark.parametrize(
    "other", [spaces.Box(0, 255, (10, 10, 3), np.uint8), spaces.Box(0, 1, (3, 10, 10))]
)
def test_a_policy_plays_only_on_images_of_its_own_layout_and_range(other):
    agent = valiter.train("dqn", noise(spaces.Box(0, 255, (3, 10, 10), np.uint8)), steps=5, **QUIET)
    with pytest.raises(ValueError, match="another layout or range"):
        valiter.play(agent, noise(other))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("catch", dict(net_arch="nature"), "layer 2 .* kernel of 4, but its image is only 1 by 1"),
        ("catch", dict(net_arch="impala"), 'net_arch must be .*"nature"'),
        ("catch", dict(convolutions="none"), r"or \[\] for none"),
        ("catch", dict(convolutions=[[8, 3]]), r"\[filters, kernel, stride\]"),
        ("catch", dict(convolutions=[8, 3, 1, 8]), r"\[filters, kernel, stride\]"),
        ("catch", dict(convolutions=[[8, 3, 1, 1]]), r"\[filters, kernel, stride\]"),
        ("catch", dict(convolutions=[[8, 3, 0]]), "from 1 to 4096"),
        ("catch", dict(normalize_observations=True), "turn normalize_observations off"),
        ("CartPole-v1", dict(net_arch="nature"), r"need images.* not Box\(\[4\]\)"),
        (
            "ALE/Pong-v5",
            dict(buffer_size=10**9, steps=10**9),
            r"replay memory needs about 71\d\d\.\d GB .* lower buffer_size",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(env, settings, message):
    with pytest.raises(ValueError, match=message):
        valiter.train("dqn", env, **settings)


def test_a_run_on_images_in_the_first_format_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "fixtures" / "run-v1-pixels", tmp_path / "run")
    screen = np.eye(10, dtype=np.uint8)[None]
    arrays, stored = load_file(folder / "policy.safetensors"), valiter.load(folder)
    expected = forward(arrays, "values", [[2, 4, 6]], screen[None])[0]
    np.testing.assert_allclose(stored.q_values(screen), expected, atol=1e-6)
    assert valiter.resume(folder).value(screen) == stored.value(screen)
    assert valiter.resume(folder, steps=400).last.steps == 400


def codes(dtype, top=(3, 9, 1), shape=(6, 6, 3)):
    """Small codes in a space that goes to 255. The last channel's first pixel names the action."""
    draw = lambda random: random.integers(np.add(top, 1), size=shape).astype(dtype)  # noqa: E731
    move = lambda s, a: (s, float(a == s[0, 0, -1]), True)  # noqa: E731
    return Probe(spaces.Box(0, 255, shape, dtype), spaces.Discrete(2), draw, move)


@pytest.mark.parametrize(("algorithm", "dtype"), [("dqn", np.uint8), ("ppo", np.float32)])
def test_small_values_in_a_wide_space_are_learned_stored_and_exported(algorithm, dtype, tmp_path):
    own = dict(learning_starts=200) if algorithm == "dqn" else dict(n_steps=32)
    given = dict(steps=10_000, normalize_rewards=False, out=tmp_path, **own, **QUIET)
    valiter.train(algorithm, codes(dtype), **given)
    agent, arrays = valiter.load(tmp_path), load_file(tmp_path / "policy.safetensors")
    batch = np.stack([codes(dtype).reset(seed=seed)[0] for seed in range(200)])
    actions, _ = agent.predict(batch)
    assert np.mean(actions == batch[:, 0, 0, -1]) > 0.95
    values = forward(arrays, "values", [[16, 3, 1]], last(batch / 255))
    np.testing.assert_allclose(agent.value(batch), values.max(1), atol=1e-4)
    agent.export(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert np.array_equal(session.run(["action"], {"obs": batch})[0], actions)


@pytest.mark.parametrize("convolutions", [None, []])
@pytest.mark.parametrize("algorithm", ["dqn", "a2c"])
def test_each_channel_is_divided_by_its_largest_value_or_by_the_bound(algorithm, convolutions):
    def learned(top, change=lambda image: image, **settings):
        env = codes(np.uint8, top)
        env = gymnasium.wrappers.TransformObservation(env, change, env.observation_space)
        own = dict(learning_starts=20) if algorithm == "dqn" else {}
        given = dict(steps=200, convolutions=convolutions, **own, **settings, **QUIET)
        return valiter.train(algorithm, env, **given).value(change(env.unwrapped.reset(seed=0)[0]))

    stretched = learned((3, 5, 1), lambda image: image * np.uint8([85, 51, 255]))
    assert learned((3, 5, 1)) == pytest.approx(stretched, rel=1e-3)
    assert learned((3, 5, 1), image_scale="bound") != pytest.approx(stretched, rel=1e-3)
    assert learned((90, 200, 0)) == learned((90, 200, 0), image_scale="bound")


def test_minigrid_is_learned_from_its_grid_of_codes():
    from minigrid.wrappers import ImgObsWrapper

    make = lambda: ImgObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))  # noqa: E731
    assert valiter.train("ppo", make, progress=False).evaluation["eval_return"] > 0.9
