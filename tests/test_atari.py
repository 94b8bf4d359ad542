"""Pictures from Gymnasium environments, and Atari against the bare emulator."""

import json
import subprocess
import sys

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from safetensors import safe_open

import valiter
from valiter import _atari

BRIEF = {"net_arch": [4], "activation": "tanh", "eval_every": 0, "progress": False}


class Pictures(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, show=lambda picture: picture):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.show(self.observation_space.sample()), {}

    def step(self, action):
        picture = self.observation_space.sample()
        return self.show(picture), float(picture.flat[1] > 0) * action, False, False, {}


def learn(env):
    return valiter.train("a2c", env, steps=40, n_envs=1, **BRIEF)


def stored_space(agent, folder):
    agent.save(folder / "policy.safetensors")
    with safe_open(folder / "policy.safetensors", "np") as file:
        return json.loads(file.metadata()["valiter"])["observations"]


@pytest.mark.parametrize(
    ("space", "high"),
    [
        (spaces.Box(0, 255, (5, 6, 3), np.uint8), 255),
        (spaces.Box(0, 7, (5, 6), np.uint8), 7),
        (spaces.Box(0, 1, (2, 5, 6, 3), bool), 1),
        (spaces.Box(0, 255, (30,), np.uint8), None),
        (spaces.Box(1, 255, (5, 6), np.uint8), None),
        (spaces.Box(0, np.arange(1, 31).reshape(5, 6), (5, 6), np.uint8), None),
        (spaces.Box(0, 255, (5, 6), np.float32), None),
    ],
)
def test_only_grids_of_bytes_with_one_range_are_images(space, high, tmp_path):
    stored = stored_space(learn(Pictures(space)), tmp_path)
    assert stored.get("image") == (high and {"shape": list(space.shape), "high": high})


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 255, (5, 6), np.uint8), spaces.Box(0, 1, (5, 6), bool)]
)
def test_a_picture_means_the_same_in_any_layout_and_type(space):
    agent = learn(Pictures(space))
    batch = np.stack([space.sample() for _ in range(3)])
    values = agent.value(batch)
    assert len(set(values)) == 3
    for form in [np.asfortranarray, np.float32, np.int64, np.ndarray.tolist]:
        assert np.array_equal(learn(Pictures(space, form)).value(form(batch)), values)
    assert agent.value(batch[1]) == values[1]
    assert np.array_equal(agent.value(batch[::-1]), values[::-1])


@pytest.mark.parametrize("value", [0.5, -1, 256, np.nan])
def test_a_pixel_that_is_no_byte_is_named(value):
    def spoil(picture):
        picture = picture.astype(np.float32)
        picture[1, 2] = value
        return picture

    space = spaces.Box(0, 255, (5, 6), np.uint8)
    message = f"(?i)entry 8 of an observation is {value}, .* whole numbers from 0 to 255"
    with pytest.raises(ValueError, match=f"Pictures .* {message[4:]}".replace("nan", "NaN")):
        learn(Pictures(space, spoil))
    with pytest.raises(ValueError, match=message):
        learn(Pictures(space)).predict(spoil(space.sample()))


def test_a_step_is_four_frames_and_pays_the_true_score():
    game = _atari.Game(gymnasium.spec("SpaceInvadersNoFrameskip-v4"))
    frames, _ = game.reset(seed=1)
    assert frames.shape == (4, 84, 84) and frames.dtype == np.uint8
    rewards, over = [], False
    while not over:
        before = frames
        frames, reward, over, truncated, _ = game.step(1)
        assert np.array_equal(frames[:3], before[1:]) and not truncated
        rewards.append(reward)

    def bare(noops):
        ale.reset_game()
        for _ in range(noops):
            ale.act(ale_py.Action.NOOP)
        while not ale.game_over():
            yield sum(ale.act(ale_py.Action.FIRE) for _ in range(4))

    def agrees(noops):
        pairs = zip(bare(noops), rewards, strict=False)
        return all(a == b for a, b in pairs) and ale.game_over()

    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(ale_py.roms.get_rom_path("space_invaders"))
    assert max(rewards) > 1 and any(agrees(noops) for noops in range(31))


def test_the_frame_limit_truncates():
    spec = gymnasium.spec("ALE/Pong-v5")
    rules = {**spec.kwargs, "max_num_frames_per_episode": 40}
    game = _atari.Game(gymnasium.envs.registration.EnvSpec(spec.id, kwargs=rules))
    game.reset(seed=0)
    endings = [game.step(0)[2:4] for _ in range(10)]
    assert endings == [(False, False)] * 9 + [(False, True)]


def test_atari_runs_repeat_in_threads_and_in_processes():
    picture = np.full((4, 84, 84), 90, np.uint8)

    def value(name, **more):
        return valiter.train("a2c", name, steps=200, n_envs=2, **BRIEF, **more).value(picture)

    first = value("ALE/Pong-v5")
    assert first == value("gym:ale_py:ALE/Pong-v5", processes=True)
    assert first != value("PongNoFrameskip-v4"), "only the first has sticky actions"


def test_atari_works_in_processes_that_are_not_forked():
    program = (
        "import multiprocessing, valiter; multiprocessing.set_start_method('spawn');"
        f"valiter.train('a2c', 'ALE/Pong-v5', steps=10, n_envs=1, processes=True, **{BRIEF})"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_environment_of_the_user_is_not_preprocessed(tmp_path):
    agent = learn(lambda: gymnasium.make("ALE/Pong-v5", obs_type="grayscale"))
    assert stored_space(agent, tmp_path)["image"]["shape"] == [210, 160]


@pytest.mark.parametrize(
    ("missing", "name", "advice"),
    [
        ("ale_py", "ALE/Pong-v5", "pip install 'valiter[atari]'"),
        ("gymnasium", "PongNoFrameskip-v4", "pip install 'valiter[atari]'"),
        ("minatar", "MinAtar/Breakout-v1", "pip install minatar"),
    ],
)
def test_a_missing_package_gets_its_install_command(missing, name, advice, tmp_path):
    program = f"import sys; sys.modules['{missing}'] = None; import valiter.__main__"
    command = [sys.executable, "-c", program, "train", "dqn", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and advice in done.stderr, done.stderr
