"""SAC and TD3."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from probes import Probe
from test_runs import shell
from test_vectors import MODES, vector

import valiter

both = pytest.mark.parametrize("algorithm", ["sac", "td3"])
PUSH = spaces.Box(-1, 1)
SMALL = dict(net_arch=[24], batch_size=48, learning_rate=5e-3, learning_rate_schedule="linear")


def train(algorithm, env, **settings):
    common = dict(SMALL, steps=4000, gamma=0.5, tau=0.05, eval_every=0, progress=False)
    return valiter.train(algorithm, env, **{**common, **settings})


def steps(move, start=lambda random: 0, **options):
    return Probe(spaces.Discrete(2), PUSH, start, move, **options)


@both
@pytest.mark.parametrize("kind", [None, *MODES, "VecEnv"])
def test_time_limits_bootstrap_and_resets_teach_nothing(algorithm, kind):
    cut = partial(steps, lambda s, a: (1, float(s), False), lambda r: r.integers(2), limit=1)
    ended = partial(steps, lambda s, a: (1 - s, 4.0 * s, s == 1), limit=2)
    plain = dict(ent_coef=0) if algorithm == "sac" else {}
    for make, values in [(cut, [1, 2]), (ended, [2, 4])]:
        agent = train(algorithm, vector(kind, make) if kind else make, **plain)
        assert agent.value([0, 1]) == pytest.approx(values, abs=0.1)


@both
@pytest.mark.parametrize("settings", [{}, dict(prioritized=True, n_envs=3, n_steps=1)])
def test_the_best_action_is_found_within_any_bounds(algorithm, settings):
    actions = spaces.Dict(
        a=spaces.Box(0.1, 0.3, (1,), np.float64), b=spaces.Box(100, 300, (1,), np.float32)
    )
    move = lambda s, a: (s, 5 * a["a"][0] - ((a["b"][0] - 150 - 100 * s) / 50) ** 2, True)  # noqa: E731
    agent = train(
        algorithm, Probe(spaces.Discrete(2), actions, lambda r: r.integers(2), move), **settings
    )
    best, _ = agent.predict([0, 1])
    assert best["b"][:, 0] == pytest.approx([150, 250], abs=15) and (best["a"] > 0.25).all()
    draws = [agent.predict(0, deterministic=False)[0] for _ in range(100)]
    assert all(map(actions.contains, draws)) and len({it["b"][0] for it in draws}) > 50


def test_a_fixed_temperature_gives_the_soft_optimum():
    # The policy tends to exp(Q / α), here a Gaussian about 0.1 with a variance of α / 20.
    env = steps(lambda s, a: (0, -10 * (a[0] - 0.1) ** 2, True))
    agent = train("sac", env, ent_coef=0.4, normalize_rewards=False, steps=8000)
    draws, _ = agent.predict([0] * 4000, deterministic=False)
    assert (draws.mean(), draws.std()) == pytest.approx((0.1, 0.02**0.5), abs=0.02)
    assert agent.metrics["ent_coef"][-1] == pytest.approx(0.4)


def test_a_learned_temperature_meets_the_target_entropy():
    env = steps(lambda s, a: (0, -10 * a[0] ** 2, True))
    agent = train("sac", env, target_entropy=-0.5, steps=8000)
    assert agent.metrics["entropy"][-10:].mean() == pytest.approx(-0.5, abs=0.1)
    draws, _ = agent.predict([0] * 4000, deterministic=False)
    assert np.log(draws.std() * np.sqrt(2 * np.pi * np.e)) == pytest.approx(-0.5, abs=0.15)


@both
def test_the_command_with_the_defaults_swings_the_pendulum_up(algorithm, tmp_path):
    seed = np.random.default_rng().integers(2**31)
    shell("train", algorithm, "Pendulum-v1", "--steps", 15_000, "--seed", seed, "--out", tmp_path)
    played = shell("play", tmp_path, "--env", "gym:Pendulum-v1", "--episodes", 50, "--json")
    assert played["mean_return"] > -200, seed


@both
def test_the_defaults_explore_their_way_up_the_mountain(algorithm):
    agent = valiter.train(algorithm, "MountainCarContinuous-v0", steps=25_000, progress=False)
    assert agent.evaluation["eval_return"] > 80


def noisy(observations):
    observations.seed(0)
    move = lambda s, a: (observations.sample(), -abs(a[0] - 1), False)  # noqa: E731
    actions = spaces.Box(np.float32([0, -5]), np.float32([3, 5]))
    return Probe(observations, actions, lambda r: observations.sample(), move, limit=5)


@both
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-9, 9, (3,)),
        spaces.MultiDiscrete([3, 4]),
        spaces.Box(0, 255, (6, 6, 2), np.uint8),
        spaces.Dict(a=spaces.Box(0, 9, (2,)), view=spaces.Box(0, 1, (2, 5, 5))),
    ],
)
def test_a_policy_is_saved_exported_and_started_from(algorithm, space, tmp_path):
    settings = dict(steps=600, critic_net_arch=[9], learning_rate=1e-4, out=tmp_path)
    agent = train(algorithm, noisy(space), **settings)
    samples = [space.sample() for _ in range(20)]
    actions, values = agent.predict(samples)[0], agent.value(samples)
    loaded = valiter.load(tmp_path)
    assert np.array_equal(loaded.predict(samples)[0], actions) and np.ptp(actions[:, 0]) > 0
    assert np.array_equal(loaded.value(samples), values)

    agent.export(tmp_path / "policy.onnx")
    is_flat = isinstance(space, spaces.Dict)
    batch = np.array([spaces.flatten(space, it) if is_flat else it for it in samples])
    (exported,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"obs": batch})
    assert exported == pytest.approx(actions, abs=1e-4)

    again = valiter.train(algorithm, noisy(space), init=tmp_path, steps=4, learning_rate=0)
    assert again.predict(samples)[0] == pytest.approx(actions, abs=1e-2)
    assert again.value(samples) == pytest.approx(values, rel=1e-2)


def test_a_sweep_compares_them(tmp_path):
    study = dict(environment="gym:Pendulum-v1", algorithms=["sac", "td3"], steps=400, seeds=2)
    runs = valiter.sweep(study | {"sac": {"grid": {"ent_coef": ["auto", 0.1]}}}, tmp_path)
    assert runs["error"] == [None] * 6 and runs["ent_coef"].count("auto") == 2


@pytest.mark.parametrize(
    "algorithm, env, settings, message",
    [
        ("sac", "CartPole-v1", {}, r"Discrete\(2\); try dqn or ppo"),
        ("td3", Probe(PUSH, spaces.Box(0, np.inf), None, None), {}, "without bounds; try ppo"),
        ("sac", "Pendulum-v1", dict(ent_coef="auto_0"), "ent_coef must be"),
        ("sac", "Pendulum-v1", dict(target_entropy="low"), "a finite number or auto"),
        ("td3", "Pendulum-v1", dict(init="sac"), "each other's policies"),
        ("ppo", "Pendulum-v1", dict(init="sac"), "only sac and td3"),
        ("sac", "Pendulum-v1", dict(init="ppo"), "only with their own"),
    ],
)
def test_what_does_not_fit_is_refused(algorithm, env, settings, message):
    if "init" in settings:
        settings = dict(init=valiter.train(settings["init"], env, steps=8, eval_every=0))
    with pytest.raises(ValueError, match=message):
        valiter.train(algorithm, env, **settings)


def test_divergence_is_an_error():
    with pytest.raises(RuntimeError, match="diverged at step"):
        train("td3", gym.make("Pendulum-v1"), optimizer="sgd", learning_rate=1e9)
