"""Settings mean what they do in Stable-Baselines3. against_stable_baselines.py compares updates."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Probe
from safetensors.numpy import load_file
from test_pixels import noise
from test_runs import HERE, shell

import valiter

BRIEF = dict(eval_every=0, progress=False)
SCREEN = spaces.Box(0, 255, (1, 36, 36), np.uint8)
ACTIONS = spaces.Box(np.float32([-30, -0.5, -np.inf]), np.float32([50, 0.5, np.inf]))


def pushing(taken, observations):
    move = lambda s, a: (s, taken.append(a) or 0.0, True)  # noqa: E731
    return Probe(observations, ACTIONS, lambda r: observations.start, move)


@pytest.mark.parametrize(
    "settings, centre, spread",
    [
        (dict(log_std_init=-3), 10, np.exp([-3, -3, -3])),
        (dict(log_std_init=[1, -4, 2]), 10, np.exp([1, -4, 2])),
        (dict(log_std_init=-3, preset="sb3"), 0, np.exp([-3, -3, -3])),
        (dict(log_std_init=-3, preset="sb3", net_arch=[]), 0, np.exp([-3, -3, -3])),
        # A normal distribution that is cut off at one deviation has 0.718 of it left.
        (dict(log_std_init=[]), 10, [0.718 * 40, 0.718 * 0.5, 1]),
        # Three entries get 0.76 half-widths, and at 1 / 0.76 deviations 0.834 is left.
        ({}, 10, [0.76 * 0.834 * 40, 0.76 * 0.834 * 0.5, 0.76]),
    ],
)
def test_the_first_deviation_is_in_the_actions_own_units(settings, centre, spread):
    taken = []
    env = pushing(taken, spaces.MultiDiscrete([2, 3]))
    given = dict(steps=2000, n_envs=1, learning_rate=0, embedding_std=0, **settings, **BRIEF)
    agent = valiter.train("ppo", env, **given)
    for actions in [taken, agent.predict([[0, 0]] * 2000, deterministic=False)[0]]:
        assert np.std(actions, 0) == pytest.approx(spread, rel=0.08)
        assert np.mean(actions, 0)[0] == pytest.approx(centre, abs=0.3 + spread[0] / 10)


@pytest.mark.parametrize(
    "algorithm, settings, widths",
    [
        ("dqn", {}, [32, 64, 64, 512]),
        ("dqn", dict(net_arch=[]), [32, 64, 64, 512]),
        ("ppo", dict(net_arch=[7]), [32, 64, 64, 512, 7]),
        ("ppo", dict(net_arch=[7], features_dim=9, preset="sb3"), [32, 64, 64, 9, 7]),
        ("ppo", dict(net_arch=[7], convolutions=[[2, 9, 9]]), [2, 7]),
        ("a2c", dict(convolutions=[], preset="sb3"), [64, 64]),
    ],
)
def test_on_images_net_arch_follows_the_features(algorithm, settings, widths, tmp_path):
    valiter.train(algorithm, noise(SCREEN), steps=2, out=tmp_path, **settings, **BRIEF)
    arrays = load_file(tmp_path / "policy.safetensors")
    biases = [arrays[name] for name in sorted(arrays) if "values" in name and "bias" in name]
    assert [len(bias) for bias in biases[:-1]] == widths


def test_shared_layers_learn_from_both_losses_and_stay_one(tmp_path):
    def first_layers(**settings):
        given = dict(steps=20, preset="sb3", **settings, **BRIEF)
        valiter.train("a2c", noise(SCREEN), **given).save(tmp_path / "policy")
        arrays = load_file(tmp_path / "policy")
        return [[arrays[f"{name}.{at}.weight"] for at in range(4)] for name in ["actor", "values"]]

    actor, critic = first_layers()
    np.testing.assert_equal(actor, critic)
    assert not np.allclose(actor[0], first_layers(vf_coef=0)[0][0])
    with pytest.raises(ValueError, match="needs a critic_rate of 1"):
        first_layers(critic_rate=2)


@pytest.mark.filterwarnings("ignore:.*episodes in flight")
def test_what_a_zoo_file_omits_is_filled_in_as_there(tmp_path):
    ported = 'algorithm = "dqn"\npreset = "SB3"\nlearning_rate = 1e-4\nbuffer_size = 50\nsteps = 4'
    (tmp_path / "zoo.toml").write_text(ported)
    for name in ["CartPole-v1", "PongNoFrameskip-v4"]:
        words = ["--config", tmp_path / "zoo.toml", "--eval-every", 0, "--out", tmp_path / name]
        shell("train", "dqn", name, *words)
        settings = valiter.resume(tmp_path / name, progress=False).settings
        expected = dict(n_envs=1, train_freq=4, n_steps=1, batch_size=32, normalize_rewards=False)
        assert settings.items() >= {**expected, "learning_rate_schedule": "constant"}.items()
        assert settings["terminal_on_life_loss"] == settings["clip_rewards"] == ("Pong" in name)


def test_a_lost_life_ends_an_episode_of_training_and_not_the_game():
    def lengths(**settings):
        tiny = dict(convolutions=[[1, 8, 8]], net_arch=[], learning_starts=9999, n_envs=1)
        given = dict(steps=700, log_every=1, eval_every=700, eval_episodes=1, progress=False)
        given["stats_window_size"] = 0
        agent = valiter.train("dqn", "ALE/Breakout-v5", **tiny, **given, **settings)
        ends = agent.metrics["steps"][~np.isnan(agent.metrics["episode_length"])]
        return ends.tolist(), agent.evaluation

    few = dict(max_episode_steps=900, exploration_final_eps=1)
    (games, whole), (lives, same) = lengths(**few), lengths(terminal_on_life_loss=True, **few)
    assert games and lives[4::5] == games and whole == same
    with pytest.raises(ValueError, match="needs an Atari game"):
        valiter.train("ppo", "CartPole-v1", terminal_on_life_loss=True)


@pytest.mark.parametrize(
    "settings, message",
    [
        (dict(log_std_init=[0, 0]), "log_std_init has 2 numbers, but an action has 1"),
        (dict(log_std_init="low"), "log_std_init must be a number or a list of numbers"),
        (dict(preset="zoo"), "preset must be `valiter` or `sb3`"),
        (dict(activation_fn="relu"), "did you mean 'activation'"),
    ],
)
def test_what_does_not_port_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        valiter.train("ppo", "Pendulum-v1", **settings)


@pytest.mark.parametrize("name", ["ppo", "pixels"])
def test_a_config_of_the_first_release_keeps_its_meaning(name, tmp_path):
    old = HERE / "fixtures" / f"run-v1-{name}"
    shell("train", "--config", old / "config.toml", "--out", tmp_path)
    before, after = (load_file(folder / "last.safetensors") for folder in [old, tmp_path])
    assert {key: it.shape for key, it in before.items()} == {
        key: it.shape for key, it in after.items()
    }
    written = (tmp_path / "config.toml").read_text()
    assert 'image_scale = "bound"' in written and "ortho_init = true" in written
    assert name == "pixels" or "log_std_init = []" in written
