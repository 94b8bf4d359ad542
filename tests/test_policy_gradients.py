"""Policy gradients against exact answers."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Probe
from safetensors.numpy import load_file

import valiter

pytestmark = pytest.mark.filterwarnings("ignore:states with no rows")
GAMMA, LENGTH = 0.7, 3
QUIET = dict(eval_every=0, progress=False)


def layered(seed):
    """Three stages of two states, so that every episode has three steps."""
    random, rows = np.random.default_rng(seed), []
    for state in range(2 * LENGTH):
        for action in range(2):
            chance, reward = random.uniform(0.1, 0.9), random.normal(1, 2)
            for side, probability in enumerate([chance, 1 - chance]):
                rows.append((state, action, min(state // 2 * 2 + 2 + side, 6), probability, reward))
    names = ["state", "action", "next_state", "probability", "reward"]
    return valiter.MDP.from_table(dict(zip(names, zip(*rows, strict=True), strict=True)), start=0)


def exact_gradient(mdp):
    """Finite differences of the exact start value, at the uniform policy."""

    def value(logits):
        policy = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        policy[-1] = 0
        return valiter.evaluate(mdp, policy, gamma=GAMMA, tol=1e-11).start_value

    steps = 1e-4 * np.eye(14).reshape(14, 7, 2)
    return np.array([value(step) - value(-step) for step in steps]).reshape(7, 2) / 2e-4


def mean_estimate(mdp, algorithm, path, **settings):
    """With a tiny step the policy stays uniform, and its logits add up the estimates."""
    rate, episodes, logits = 1e-10, 60_000, []
    settings.update(optimizer="sgd", net_arch=[], learning_rate=rate, critic_rate=0.01 / rate)
    settings.update(gamma=GAMMA, normalize_rewards=False, **QUIET)
    for count in (5000, 5000 + episodes):  # The critic settles during the first part.
        valiter.train(algorithm, mdp, steps=count * LENGTH, **settings).save(path)
        logits.append(load_file(path)["actor.0.weight"].T)
    return (logits[1] - logits[0]) / (rate * episodes)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "algorithm, settings",
    [
        ("reinforce", dict(estimator="trajectory", n_episodes=1)),
        ("reinforce", dict(estimator="return-to-go", n_episodes=1)),
        ("reinforce", dict(estimator="baseline", n_episodes=1)),
        ("actor-critic", dict(critic="v")),
        ("actor-critic", dict(critic="q")),
    ],
)
def test_each_unbiased_estimator_has_the_exact_gradient_as_its_mean(
    algorithm, settings, seed, tmp_path
):
    mdp = layered(seed)
    mean = mean_estimate(mdp, algorithm, tmp_path / "policy", seed=seed, **settings)
    assert mean == pytest.approx(exact_gradient(mdp), abs=0.025)


def test_dropping_the_discount_of_each_step_biases_the_estimate(tmp_path):
    mdp = layered(0)
    mean = mean_estimate(
        mdp, "reinforce", tmp_path / "policy", n_episodes=1, discount_gradient=False
    )
    assert mean * GAMMA ** (np.arange(7)[:, None] // 2) == pytest.approx(
        exact_gradient(mdp), abs=0.025
    )
    assert mean != pytest.approx(exact_gradient(mdp), abs=0.05)


def test_reinforce_finds_the_best_chance_in_the_short_corridor():
    class Corridor(Probe):
        """All three cells look alike, and in the second the actions are switched."""

        def reset(self, **options):
            self.cell = 0
            return super().reset(**options)

        def walk(self, _, action):
            self.cell = max(0, self.cell + (1 if action == (self.cell != 1) else -1))
            return 0, -1.0, self.cell == 3

    env = Corridor(spaces.Discrete(1), spaces.Discrete(2), lambda random: 0, None)
    env.move = env.walk
    settings = dict(gamma=1, net_arch=[], learning_rate=0.02, learning_rate_schedule="linear")
    agent = valiter.train("reinforce", env, steps=600_000, n_episodes=50, **settings, **QUIET)
    assert agent.probabilities(0)[1] == pytest.approx(2 - 2**0.5, abs=0.02)


@pytest.mark.parametrize("critic", ["v", "q"])
def test_the_average_reward_actor_critic_nears_the_optimal_gain(critic):
    mdp = valiter.model("access-control")
    settings = dict(
        net_arch=[], optimizer="sgd", learning_rate=0.02, critic_rate=2, average_reward_rate=1e-3
    )
    settings.update(normalize_rewards=False, learning_rate_schedule="linear", **QUIET)
    agent = valiter.train(
        "actor-critic", mdp, criterion="average", critic=critic, steps=10**6, **settings
    )
    policy = agent.probabilities(np.arange(mdp.n_states))
    gain = valiter.evaluate(mdp, policy, criterion="average").gain[0]
    assert 2.747642 - 0.06 < gain <= 2.747643
    assert agent.metrics["average_reward"][-20:].mean() == pytest.approx(gain, abs=0.1)


@pytest.mark.parametrize("algorithm", ["dqn", "reinforce", "actor-critic", "a2c", "ppo"])
def test_the_defaults_learn_the_contextual_bandit(algorithm):
    agent = valiter.train(algorithm, "bandit", steps=40_000, progress=False)
    assert agent.evaluation["regret"] < 0.03


def test_reinforce_asks_for_a_time_limit_where_no_episode_ends():
    env = Probe(spaces.Discrete(1), spaces.Discrete(1), lambda r: 0, lambda s, a: (0, 1.0, False))
    with pytest.raises(ValueError, match="set max_episode_steps"):
        valiter.train("reinforce", env, gamma=1, steps=10**9, net_arch=[], **QUIET)
    agent = valiter.train("reinforce", env, gamma=0.5, steps=20_000, **QUIET)
    assert agent.value(0) == pytest.approx(2, abs=0.1)
