"""Sutton and Barto's learning results, and the quality of the defaults."""

import gymnasium as gym
import numpy as np
import pytest

import valiter

TEXTBOOK = dict(learning_rate=0.5, exploration_initial_eps=0.1, exploration_final_eps=0.1)
BAIRD = dict(
    policy=[1] * 7,
    behavior=[[6 / 7, 1 / 7]] * 7,
    features=np.c_[np.diag([2] * 6 + [1]), [1] * 6 + [2]],
    initial_weights=[1, 1, 1, 1, 1, 1, 10, 1],
    gamma=0.99,
    learning_rate=0.01,
)


def train(algorithm, env, **settings):
    return valiter.train(algorithm, env, progress=False, **settings)


def late(agents, column):
    """The mean of a column of the metrics over the episodes in the second half of each run."""
    counts = np.diff([agent.metrics["episodes"][49:] for agent in agents])
    return np.nansum(counts * [agent.metrics[column][50:] for agent in agents]) / counts.sum()


def test_sarsa_crosses_the_windy_grid_in_about_17_steps():
    def length(steps, rate):
        settings = dict(TEXTBOOK, steps=steps, learning_rate=rate)
        runs = [train("sarsa", "windy-grid", seed=seed, **settings) for seed in range(40)]
        return late(runs, "episode_length")

    # The book's step size of 0.5 keeps the estimates so noisy that some episodes go far astray.
    assert 17 < length(16_000, 0.5) < 22.5
    assert length(400_000, 0.1) == pytest.approx(17, abs=0.5)
    assert train("q-learning", "windy-grid").evaluation["exact_value"] == pytest.approx(-15)


def test_on_the_cliff_sarsa_earns_more_and_q_learning_finds_the_shortest_path():
    settings = dict(TEXTBOOK, steps=20_000)
    sarsa, q = (
        [train(a, "cliff", seed=s, **settings) for s in range(30)] for a in ("sarsa", "q-learning")
    )
    assert -31 < late(sarsa, "episode_return") < -22
    assert -55 < late(q, "episode_return") < -44
    assert [agent.evaluation["exact_value"] for agent in q] == pytest.approx([-13] * 30)
    assert np.median([agent.evaluation["exact_value"] for agent in sarsa]) == pytest.approx(-17)


@pytest.mark.parametrize("behavior", ["policy", "uniform"])
def test_monte_carlo_values_the_blackjack_hand(behavior):
    mdp = valiter.model("blackjack", start="soft13-vs-2")
    policy = [int(hand[4:6].isdigit() and int(hand[4:6]) < 20) for hand in mdp.states]
    agent = train("mc", mdp, policy=policy, behavior=behavior, first_visit=True)
    assert agent.value(mdp.index("soft13-vs-2")) == pytest.approx(-0.27720419, abs=0.005)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("fit", {}),
        ("mc", {}),
        ("mc", dict(first_visit=True)),
        ("mc", dict(sample_average=False)),
        ("td", {}),
        ("td", dict(n_steps=4)),
        ("td", dict(trace_decay=0.8)),
        ("td", dict(trace_decay=0.8, trace="accumulating")),
        ("td", dict(features="fourier", order=4)),
        ("td", dict(features="tiles")),
        ("td", dict(features=np.c_[np.ones(7), np.arange(7)])),
        ("td", dict(net_arch=[16])),
        ("mc", dict(net_arch=[16], activation="tanh")),
    ],
)
def test_prediction_finds_the_values_of_the_random_walk(algorithm, settings):
    agent = train(algorithm, "random-walk", steps=1_000_000, **settings)
    assert agent.value(np.arange(1, 6)) == pytest.approx(np.arange(1, 6) / 6, abs=0.03)


def test_td_beats_monte_carlo_early_on_the_random_walk():
    def error(algorithm, rate):
        settings = dict(steps=900, learning_rate=rate, initial_value=0.5)
        runs = (train(algorithm, "random-walk", seed=seed, **settings) for seed in range(100))
        return np.mean([agent.evaluation["value_error"] for agent in runs])

    assert error("td", 0.05) < 0.05 < min(error("mc", rate) for rate in (0.01, 0.02, 0.04))


def test_bairds_weights_are_the_mean_of_sampled_runs():
    # Starting afresh at each step makes the updates independent, so their mean is the expected one.
    settings = dict(BAIRD, steps=1000, max_episode_steps=1, eval_every=0, log_every=1000)
    weights = np.array(
        [train("td", "baird", seed=s, **settings).weights[:, 0] for s in range(1000)]
    )
    published = [114.433716] * 6 + [6.850030, 335.001209]
    assert (abs(weights.mean(0) - published) < 4.5 * weights.std(0) / 1000**0.5).all()
    assert weights[:, 7].std() < 150


def test_baird_diverges_only_with_all_three_ingredients():
    with pytest.raises(RuntimeError, match=r"diverged: by step \d+.*deadly triad") as caught:
        train("td", "baird", **BAIRD)
    assert np.isfinite(caught.value.agent.weights).all()
    settings = dict(BAIRD, steps=3_000_000)
    for algorithm, change in [
        ("td", dict(features="table", initial_weights=[], initial_value=10)),
        ("td", dict(behavior="policy")),
        ("fit", {}),
    ]:
        assert abs(train(algorithm, "baird", **settings | change).value(6)) < 0.01


@pytest.mark.parametrize("algorithm", ["q-learning", "sarsa", "expected-sarsa"])
@pytest.mark.parametrize(("name", "most"), [("Taxi-v4", 0.1), ("FrozenLake8x8-v1", 0.02)])
def test_the_defaults_nearly_solve_gymnasiums_tables(algorithm, name, most):
    mdp = valiter.MDP.from_gymnasium(gym.make(name))
    best = valiter.solve(mdp, gamma=0.99).start_value
    for seed in range(3):
        agent = train(algorithm, mdp, steps=20_000_000, gamma=0.99, seed=seed)
        policy, _ = agent.predict(np.arange(mdp.n_states))
        assert best - valiter.evaluate(mdp, policy, gamma=0.99).start_value <= most


def test_tile_coded_sarsa_drives_gymnasiums_mountain_car():
    env = gym.make("MountainCar-v0")

    def score(agent):
        total = 0.0
        for episode in range(20):
            (observation, _), done = env.reset(seed=episode), False
            while not done:
                observation, reward, *ends, _ = env.step(agent.predict(observation)[0])
                total, done = total + reward, any(ends)
        return total / 20

    agents = (train("sarsa", "MountainCar-v0", features="tiles", seed=seed) for seed in range(10))
    assert sum(score(agent) >= -110 for agent in agents) >= 9
