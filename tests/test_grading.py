"""Every learner on a model is graded against the exact answer."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import valiter

MACHINE = Path(__file__).parents[1] / "examples" / "machine.csv"
CONTROL = ["q-learning", "sarsa", "dqn", "reinforce", "actor-critic", "a2c", "ppo"]


def train(algorithm, env, **settings):
    return valiter.train(algorithm, env, progress=False, **settings)


def command(*words):
    line = [sys.executable, "-m", "valiter", *map(str, words), "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("algorithm", CONTROL)
def test_the_log_holds_what_the_solver_says_of_the_policy(algorithm, minimize):
    mdp, states = valiter.MDP.from_table(pd.read_csv(MACHINE), minimize=minimize), np.arange(6)
    agent = train(algorithm, mdp, gamma=0.9, steps=2048, eval_every=512)
    last, best = agent.last, valiter.solve(mdp, 0.9)
    own = valiter.evaluate(mdp, last.predict(states)[0], 0.9).start_value
    error = np.sqrt(np.mean((last.value(states) - best.values) ** 2))
    wanted = pytest.approx([own, abs(best.start_value - own), error], abs=1e-5)
    assert [agent.metrics[name][-1] for name in ("exact_value", "regret", "value_error")] == wanted
    graded = valiter.evaluate(mdp, last, 0.9)
    assert [graded.start_value, graded.regret, graded.value_error] == wanted
    assert agent.evaluation["regret"] <= agent.metrics["regret"][-1]
    assert "eval_return" not in agent.metrics


def test_a_policy_that_draws_is_graded_as_it_draws():
    mdp = valiter.read(MACHINE)
    agent = train("ppo", mdp, gamma=0.9, steps=1024, eval_deterministic=False)
    table = agent.probabilities(np.arange(6))
    np.testing.assert_allclose(agent.policy_table(mdp, deterministic=False), table)
    wanted = valiter.evaluate(mdp, table, 0.9).start_value
    assert agent.evaluation["exact_value"] == pytest.approx(wanted)


def test_prediction_is_graded_against_its_own_policy():
    mdp = valiter.read(MACHINE)
    agent, exact = train("td", mdp, gamma=0.9, steps=5000), valiter.evaluate(mdp, "uniform", 0.9)
    error = np.sqrt(np.mean((agent.value(np.arange(6)) - exact.values) ** 2))
    wanted = dict(exact_value=exact.start_value, regret=exact.regret, value_error=error)
    assert agent.evaluation == pytest.approx(wanted)
    assert exact.regret > 0


def test_a_policy_that_never_ends_has_infinite_regret():
    agent = train("q-learning", "cliff", steps=10)
    assert (agent.evaluation["exact_value"], agent.evaluation["regret"]) == (-np.inf, np.inf)


def test_the_average_criterion_is_graded_by_gain():
    mdp = valiter.model("access-control")
    agent = train("actor-critic", mdp, criterion="average", steps=2000, net_arch=[])
    gain = valiter.evaluate(mdp, agent, criterion="average").gain @ mdp.start
    assert agent.evaluation["exact_value"] == pytest.approx(gain)
    assert agent.evaluation["regret"] == pytest.approx(2.747642 - gain, abs=1e-5)


def test_an_agent_from_gymnasium_is_graded_on_its_table():
    env = gym.make("CliffWalking-v1", max_episode_steps=100)
    agent = train("q-learning", env, steps=30_000, learning_rate=1, eval_every=0)
    graded = valiter.evaluate(valiter.MDP.from_gymnasium(env), agent, gamma=0.99)
    assert (graded.start_value, graded.regret) == (pytest.approx(-12.247898), 0)
    with pytest.raises(ValueError, match="this model has 6 states"):
        valiter.evaluate(valiter.read(MACHINE), agent, gamma=0.99)


def test_an_agent_is_refused_on_a_model_whose_states_are_in_another_order(tmp_path):
    train("q-learning", MACHINE, steps=100, out=tmp_path)
    reordered = valiter.MDP.from_table(pd.read_csv(MACHINE)[::-1])
    with pytest.raises(ValueError, match="other names or come in another order"):
        valiter.evaluate(reordered, valiter.load(tmp_path), gamma=0.9)


def test_grades_thin_out_on_a_large_model_and_never_change_the_run():
    mdp = valiter.model("garnet", states=10_000)
    runs = [train("q-learning", mdp, gamma=0.9, steps=steps) for steps in (10**5, 4 * 10**7)]
    assert not runs[0].settings["grade"] and "eval_return" in runs[0].evaluation
    assert 1 <= np.isfinite(runs[1].metrics["regret"]).sum() < 20
    asked = train("q-learning", mdp, gamma=0.9, steps=10**5, eval_every=30_001)
    assert np.isfinite(asked.metrics["regret"]).sum() == 4
    np.testing.assert_array_equal(asked.weights, runs[0].weights)


def test_the_shell_trains_grades_and_predicts(tmp_path):
    model = [MACHINE, "--gamma", 0.95]
    trained = command("train", "q-learning", *model, "--out", tmp_path / "q")
    graded = command("evaluate", *model, "--policy", tmp_path / "q")
    best = command("solve", *model)
    assert trained["regret"] == graded["regret"] == 0
    assert graded["values"] == pytest.approx(best["values"])
    assert graded["policy"] == best["policy"]
    assert trained["value_error"] == pytest.approx(graded["value_error"])
    command("solve", *model, "--out", tmp_path / "best.csv")
    for number, policy in enumerate(["q", "best.csv"]):
        words = ["--policy", tmp_path / policy, "--out", tmp_path / f"td{number}"]
        predicted = command("train", "td", *model, *words)
        assert predicted["regret"] == 0 and predicted["value_error"] < 50


def test_a_model_with_an_action_for_each_state_needs_no_table_of_both():
    """Such a table would take 80 GB here, and filling a row of it in each state minutes."""
    cities = np.arange(1, 100_000)
    origins, targets = np.r_[cities, cities[1:]], np.r_[cities - 1, cities[1:] - 2]
    roads = dict(state=origins, action=targets, next_state=targets)
    with pytest.warns(valiter.ModelNote):
        mdp = valiter.MDP.from_table(
            dict(roads, probability=np.ones(len(origins)), cost=np.ones(len(origins))), gamma=1
        )
    assert valiter.evaluate(mdp, lambda city: city - 1).value(99_999) == pytest.approx(99_999)
    agent = train("q-learning", mdp, steps=1000, eval_every=0)
    chosen, _ = agent.predict(cities)
    assert set(cities - chosen) <= {1, 2}
    assert valiter.evaluate(mdp, agent).values == pytest.approx(
        valiter.evaluate(mdp, np.r_[-1, chosen]).values
    )
    assert train("td", mdp, steps=1000, eval_every=1000).evaluation["regret"] > 0
    with pytest.raises(ValueError, match="states × actions"):
        _ = valiter.evaluate(mdp, "uniform").gradient

    def leaning(city):
        return {city - 1: 0.75, city - 2: 0.25} if city > 1 else 0

    agent, worth = train("td", mdp, policy=leaning, steps=1000), valiter.evaluate(mdp, leaning)
    assert valiter.evaluate(mdp, agent).values == pytest.approx(worth.values)
    assert set(cities - agent.predict(cities)[0]) == {1}
    score = valiter.play(agent, mdp, episodes=20, deterministic=False, max_episode_steps=10**6)
    assert score["mean_return"] == pytest.approx(worth.start_value, rel=0.5)
