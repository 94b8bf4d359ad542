"""The deep learners' defaults follow the spaces and the run, and never a name."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from probes import Probe

import valiter

QUIET = dict(eval_every=0, progress=False)


def settings(algorithm, env, **given):
    return valiter.train(algorithm, env, callback=lambda row: False, log_every=8, **given).settings


def figures(name, algorithm, env, **given):
    rows = []
    valiter.train(algorithm, env, callback=rows.append, **QUIET, **given)
    return np.array([row[name] for row in rows if name in row])


@pytest.mark.parametrize(
    "algorithm, name, given",
    [
        ("dqn", "CartPole-v1", {}),
        ("a2c", "Acrobot-v1", {}),
        ("ppo", "Pendulum-v1", {}),
        ("sac", "Pendulum-v1", {}),
        ("sarsa", "MountainCar-v0", dict(features="tiles")),
    ],
)
def test_a_name_changes_no_setting(algorithm, name, given):
    real = gym.make(name)
    seen = real.observation_space
    nameless = Probe(seen, real.action_space, lambda r: seen.sample(), lambda s, a: (s, 0.0, True))
    assert settings(algorithm, name, **given, **QUIET) == settings(
        algorithm, nameless, **given, **QUIET
    )


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("name", ["cliff", "frozen-lake"])
def test_networks_come_near_the_optimum_of_a_model(algorithm, name):
    mdp, seed = valiter.model(name), random.randrange(10**6)
    best = valiter.solve(mdp, gamma=0.99).start_value
    uniform = valiter.evaluate(mdp, "uniform", gamma=0.99).start_value
    agent = valiter.train(algorithm, mdp, gamma=0.99, seed=seed, progress=False)
    regret = best - valiter.evaluate(mdp, agent, gamma=0.99).start_value
    assert regret < 0.05 * (best - uniform), seed


def test_dqn_values_a_rare_large_reward_at_its_mean():
    chance = np.random.default_rng(0)
    move = lambda s, a: (0, 50.0 * (chance.random() < 0.05) if a else 1.0, True)  # noqa: E731
    lottery = Probe(spaces.Discrete(1), spaces.Discrete(2), lambda r: 0, move)
    agent = valiter.train("dqn", lottery, steps=20_000, **QUIET)
    assert agent.q_values(0) == pytest.approx([1, 2.5], abs=0.4)
    assert valiter.train("dqn", lottery, steps=20_000, loss="huber", **QUIET).predict(0)[0] == 0


def test_the_step_size_is_steered_to_the_desired_divergence():
    given = dict(steps=60_000, learning_rate=0.02, seed=random.randrange(10**6))
    free = figures("approx_kl", "ppo", "Pendulum-v1", **given)
    steered = figures("approx_kl", "ppo", "Pendulum-v1", desired_kl=0.005, **given)
    assert 0.001 < np.median(steered[30:]) < 0.0075 and np.median(free[30:]) > 0.015, given


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_a_learned_bonus_holds_the_entropy_up_and_then_lets_go(algorithm):
    given = dict(steps=100_000, log_every=5120, seed=random.randrange(10**6))
    bandit = valiter.model("bandit", contexts=1, arms=8)
    held, free = (
        figures("entropy", algorithm, bandit, **given, **more) / np.log(8)
        for more in [dict(ent_coef="auto"), dict(ent_coef=0)]
    )
    floor = 0.9 * (1 - (np.arange(len(held)) + 0.5) * 0.0512 / 0.7)
    assert (held[3:9] > floor[3:9] - 0.2).all() and free[3:9].mean() < held[3:9].mean(), given
    assert held[-1] < 0.5 * held[3], given


@pytest.mark.parametrize("algorithm", ["dqn", "a2c", "ppo", "sac"])
def test_a_given_step_size_is_obeyed_exactly(algorithm):
    env = "Pendulum-v1" if algorithm == "sac" else "CartPole-v1"
    used = settings(algorithm, env, learning_rate=3e-4, **QUIET)
    assert (used["learning_rate"], used["learning_rate_schedule"]) == (3e-4, "constant")
    assert (used.get("desired_kl", 0), used.get("critic_rate", 1)) == (0, 1)


@pytest.mark.parametrize("factor", [2.0**-10, 2.0**10])
def test_the_unit_of_the_rewards_changes_no_policy(factor):
    def policy(factor):
        make = lambda: wrappers.TransformReward(gym.make("CartPole-v1"), lambda r: factor * r)  # noqa: E731
        agent = valiter.train("ppo", make, steps=4096, **QUIET)
        return agent.probabilities(np.random.default_rng(0).normal(0, 0.1, (20, 4)))

    assert policy(factor) == pytest.approx(policy(1.0), abs=1e-4)


def test_a_policy_to_start_from_keeps_its_deviations():
    wide = Probe(
        spaces.Discrete(1), spaces.Box(-1, 1, (4,)), lambda r: 0, lambda s, a: (0, 0, True)
    )
    given = dict(steps=1024, learning_rate=0)
    assert figures("std", "ppo", wide, **given) == pytest.approx(4**-0.25)
    narrow = valiter.train("ppo", wide, log_std_init=-2, **given, **QUIET)
    assert figures("std", "ppo", wide, init=narrow, **given) == pytest.approx(np.exp(-2))
