"""`play`, and its animations as Pillow reads them."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image, ImageSequence

import valiter
from valiter import _atari

BLUE = (0, 114, 178)


class Slides(gymnasium.Env):
    """Shows its pictures one by one, as observations or through `render`."""

    action_space = observation_space = spaces.Discrete(2)

    def __init__(self, pictures, *, fps=None, high=None):
        self.pictures, self.metadata, self.steps = pictures, {"render_fps": fps}, 0
        self.render_mode = None if high else "rgb_array"
        if high:
            self.observation_space = spaces.Box(0, high, pictures[0].shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.at = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.at += 1
        self.steps += self.at > 0
        seen = 0 if self.render_mode else self.render()
        return seen, 1.0, self.at == len(self.pictures) - 1, False, {}

    def render(self):
        return self.pictures[self.at]


def learn(env, **settings):
    brief = dict(steps=10, n_envs=1, net_arch=[4], eval_every=0, progress=False)
    return valiter.train("a2c", env, **brief, **settings)


def frames(path):
    """Each frame, and its milliseconds."""
    with Image.open(path) as animation:
        each = ImageSequence.Iterator(animation)
        shown = [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in each]
    return np.array([it[0] for it in shown]), [it[1] for it in shown]


def animation(env, folder, **options):
    valiter.play(learn(env), env, episodes=1, gif=folder / "play.gif", **options)
    return frames(folder / "play.gif")


def command(*words):
    line = [sys.executable, "-m", "valiter", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True)


def test_every_picture_is_kept_exactly(tmp_path):
    random = np.random.default_rng(0)
    palette = random.integers(0, 256, (40, 3), np.uint8)
    pictures = [palette[random.integers(0, 40, (170, 200))]]
    for side in [0, 1, 30, 170, 7]:
        pictures.append(pictures[-1].copy())
        pictures[-1][170 - side :, 3 : 3 + side] = palette[random.integers(0, 40, (side, side))]
    shown, lengths = animation(Slides(pictures, fps=20), tmp_path)
    assert np.array_equal(shown, pictures) and lengths == [50] * 6


@pytest.mark.parametrize("fps", [3, 15, 50, 240])
def test_an_animation_keeps_the_pace_and_its_length(fps, tmp_path):
    pictures = np.arange(250, dtype=np.uint8).repeat(3).reshape(-1, 1, 1, 3)
    shown, lengths = animation(Slides(pictures, fps=fps), tmp_path, gif_seconds=1)
    assert 990 <= sum(lengths) <= 1000 and min(lengths) >= 20
    starts = (np.cumsum(lengths) - lengths) / 1000
    assert np.abs(shown[:, 0, 0, 0] / fps - starts).max() <= 0.02


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_observations_are_drawn_with_their_channels_first_or_last(axes, channels, tmp_path):
    pictures = np.random.default_rng(1).integers(0, 256, (3, 8, 10, channels), np.uint8)
    shown, _ = animation(Slides(pictures.transpose(axes), high=255), tmp_path)
    wanted = pictures if channels == 3 else pictures[..., -1:].repeat(3, -1)
    assert np.array_equal(shown, wanted.repeat(32, 1).repeat(32, 2))


def test_an_opaque_fourth_channel_is_alpha(tmp_path):
    pictures = np.random.default_rng(1).integers(0, 256, (3, 8, 10, 4), np.uint8)
    pictures[..., 3] = 255
    shown, _ = animation(Slides(pictures, high=255), tmp_path)
    assert np.array_equal(shown, pictures[..., :3].repeat(32, 1).repeat(32, 2))


def test_the_walk_in_a_grid_world_is_drawn(tmp_path):
    maze = valiter.model("grid", map="S.#/#.G")
    agent = valiter.train("q-learning", maze, steps=5000, progress=False)
    score = valiter.play(agent, maze, episodes=1, gif=tmp_path / "maze.gif")
    cells = frames(tmp_path / "maze.gif")[0][:, ::106, ::106].reshape(-1, 6, 3)
    assert list((cells == BLUE).all(-1).argmax(1)) == [0, 1, 4, 5] and score["returns"] == [-3]


@pytest.mark.parametrize(
    "name", ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "Pendulum-v1", "catch"]
)
def test_the_command_and_python_film_the_same_play(name, tmp_path):
    learn(name, out=tmp_path / "run")
    done = command(
        "play", tmp_path / "run", "--gif", tmp_path / "a.gif", "--gif-seconds", 1, "--json"
    )
    score = valiter.play(tmp_path / "run")
    assert score.items() <= json.loads(done.stdout).items()
    assert valiter.play(tmp_path / "run", gif=tmp_path / "b.gif", gif_seconds=1) == score
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()
    shown, _ = frames(tmp_path / "a.gif")
    assert not np.array_equal(shown[0], shown[-1])


def test_atari_is_filmed_in_colour_and_in_real_time(tmp_path):
    agent, path = learn("ALE/Pong-v5"), tmp_path / "pong.gif"
    valiter.play(agent, episodes=1, max_episode_steps=149, gif=path)
    shown, lengths = frames(path)
    assert shown.shape == (150, 210, 160, 3) and sum(lengths) == 10_000
    assert np.ptp(shown[-1], axis=-1).max() > 100 and path.stat().st_size < 60_000


def test_the_colour_screen_shows_the_game_that_is_played():
    game = _atari.Game(gymnasium.spec("ALE/Breakout-v5"), render_mode="rgb_array")
    game.reset(seed=3)
    for action in np.random.default_rng(0).integers(0, 4, 500):
        seen, _, over, _, _ = game.step(action)
        grey = Image.fromarray(game.render()).convert("L").resize((84, 84), Image.Resampling.BOX)
        lit, drawn = seen[-1, 76] > 60, np.array(grey)[76] > 60
        assert (lit != drawn).sum() <= 3 and lit[5:-5].any(), "the paddle is in the same place"
        if over:
            game.reset()


def test_what_cannot_be_filmed_is_refused_before_a_step(tmp_path):
    blind = Slides([np.zeros((2, 2))] * 3)
    agent, gif, blind.steps = learn(blind), tmp_path / "play.gif", 0
    for options, message in [
        ({"gif": gif}, r"Slides cannot be drawn: render\(\) gave the shape \(2, 2\)"),
        ({"gif": tmp_path / "model.csv"}, "must end in .gif"),
        ({"gif": tmp_path / "nowhere" / "play.gif"}, "folder does not exist"),
        ({"gif": gif, "gif_seconds": float("nan")}, "must last from"),
        ({"episodes": 0}, "episodes must be 1 or more"),
    ]:
        with pytest.raises(ValueError, match=message):
            valiter.play(agent, blind, **options)
    blind.render_mode = None
    with pytest.raises(ValueError, match="Slides cannot be drawn: it needs the render mode"):
        valiter.play(agent, blind, gif=gif)
    with pytest.raises(ValueError, match="name the environment"):
        valiter.play(agent)
    with pytest.raises(ValueError, match="forest cannot be drawn"):
        valiter.play(learn("forest"), gif=gif)
    assert blind.steps == 0 and not list(tmp_path.iterdir())
