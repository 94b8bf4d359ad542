"""Reaching a goal, soft choices, traces, simulations and passage times, against plain NumPy."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from random_tables import cases, random_table
from scipy import stats
from scipy.special import logsumexp, softmax

import valiter

EXAMPLES = Path(__file__).parent.parent / "examples"


def shell(*words):
    return subprocess.check_output([sys.executable, "-m", "valiter", *map(str, words)], text=True)


def awkward(seed, states=7):
    """Few successors, so that there are traps, loops and certainties."""
    random = np.random.default_rng(seed)
    P = np.zeros((states, 2, states))
    for state, action in np.ndindex(states, 2):
        chances = [[1], [0.5, 0.5], [0.25, 0.75]][random.integers(3)]
        np.add.at(P[state, action], random.integers(states, size=len(chances)), chances)
    return P


def chances(P, shares, goal, avoid):
    """By squaring the stopped chain."""
    stopped = np.einsum("sa,sat->st", shares, P)
    stopped[goal + avoid] = np.eye(len(P))[goal + avoid]
    return np.linalg.matrix_power(stopped, 2**20)[:, goal].sum(axis=1)


@pytest.mark.parametrize("minimize", [False, True])
def test_the_chance_of_reaching_a_goal_is_the_best_of_all_policies(minimize):
    policies, between = [np.eye(2)[it] for it in random_table(0, 7, 2).policies()], 0
    for seed in range(160):
        P, goal, avoid = awkward(seed), [0, 1][: 1 + seed % 2], [2] * (seed % 3 > 0)
        mdp = valiter.MDP.from_arrays(P, np.ones(7), "sas", minimize=seed % 5 == 0, gamma=0.5)
        question = {"reach": goal, "avoid": avoid, "minimize": minimize or None}
        best, choose = valiter.solve(mdp, **question), np.min if minimize else np.max
        truth = choose([chances(P, it, goal, avoid) for it in policies], axis=0)
        assert (np.abs(best.values - truth) <= best.bounds + 1e-9).all() and best.bound < 1e-6
        np.testing.assert_allclose(chances(P, best.probabilities, goal, avoid), truth, atol=1e-8)
        uniform = chances(P, np.full((7, 2), 0.5), goal, avoid)
        np.testing.assert_allclose(
            valiter.evaluate(mdp, "uniform", **question).values, uniform, atol=1e-8
        )
        between += ((truth > 0.01) & (truth < 0.99)).any()

        truth = is_goal = np.isin(range(7), goal) * 1.0
        for _ in range(3):
            truth = np.where(np.isin(range(7), goal + avoid), is_goal, choose(P @ truth, axis=1))
        soon = valiter.solve(mdp, horizon=3, **question)
        np.testing.assert_allclose(soon.values[0], truth, atol=1e-14)
        assert soon.trace()[3, goal].sum() == pytest.approx(soon.start_value)
    assert between > 20


def test_an_ending_transition_into_the_goal_arrives():
    lake = valiter.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    best = valiter.solve(lake, reach=15)
    assert best.start_value == pytest.approx(14 / 17)
    assert valiter.evaluate(lake, best, reach=15).regret < 1e-6
    drawn = best.simulate(20_000, seed=0)
    assert set(drawn.returns) == {0, 1} and abs(drawn.mean - 14 / 17) < 5 * drawn.standard_error
    chain = valiter.Chain(lake, best)
    ends = dict(zip([int(it[0]) for it in chain.destinations], chain.absorption()[0], strict=True))
    assert ends[15] == pytest.approx(14 / 17) and sum(ends.values()) == pytest.approx(1)
    assert chain.hitting_times(15)[[0, 15]].tolist() == [np.inf, 0]
    assert np.isfinite(chain.hitting_times([5, 7, 11, 12, 15])).all()


def test_a_model_keeps_its_drn_labels_and_reward_models(tmp_path):
    with pytest.warns(valiter.ModelNote):
        mdp = valiter.read(EXAMPLES / "retry.drn")
    mdp.save(tmp_path / "retry.npz")
    copy = valiter.read(tmp_path / "retry.npz")
    assert copy.state_sets == mdp.state_sets and copy.measures == mdp.measures
    best = valiter.solve(copy, reach="delivered", horizon=2, minimize=True)
    found = shell(
        "solve", EXAMPLES / "retry.drn", "--reach=delivered", "--horizon=2", "--minimize", "--json"
    )
    assert 0 < json.loads(found)["start_value"] == best.start_value < 1
    with pytest.raises(ValueError, match="pick one with reward='NAME'"):
        valiter.solve(copy, 0.9)
    with pytest.raises(ValueError, match="reach: no state has the label 'deliverd'.*did you mean"):
        valiter.solve(copy, reach="deliverd")


def test_a_table_needs_no_reward_to_reach_a_goal(tmp_path):
    (file := tmp_path / "bet.csv").write_text(
        "state,action,next_state,probability\na,bet,won,0.3\na,bet,lost,0.7"
    )
    assert json.loads(shell("solve", file, "--reach=won", "--json"))[
        "start_value"
    ] == pytest.approx(0.3)
    mdp = valiter.read(file, reward=False, terminal=["won", "lost"])
    assert valiter.solve(mdp, reach=lambda state: state == "lost").start_value == pytest.approx(0.7)


@pytest.mark.parametrize("temperature", [1e-3, 1, 100])
def test_the_soft_bellman_equation(temperature):
    for table, reward, question in cases(4):
        if question.get("gamma") in (None, 1):
            continue
        sign, gamma, stages = (
            1 if reward == "reward" else -1,
            question["gamma"],
            question.get("horizon"),
        )
        best = valiter.solve(table.model(), temperature=temperature, **question)
        r, values = sign * table.measures[reward], np.zeros(6)
        for _ in range(stages or 50):
            q = r + gamma * table.P @ values
            shares, later = (
                softmax(q / temperature, axis=1),
                temperature * logsumexp(q / temperature, axis=1),
            )
            P = np.einsum("sa,sat->st", shares, table.P) * (stages is None)
            values += np.linalg.solve(np.eye(6) - gamma * P, later - values)
        first = (0,) if stages else ()
        assert (
            np.abs(best.values[first] - sign * values) <= best.bounds[first] + 1e-12 * abs(values)
        ).all()
        np.testing.assert_allclose(best.probabilities[first], shares, atol=1e-6)
        assert best.bound <= 1e-6 and (best.policy[first] == shares.argmax(axis=1)).all()
        assert (pickle.loads(pickle.dumps(best)).probabilities == best.probabilities).all()


@pytest.mark.parametrize("ruin", [-1e20, -np.inf])
def test_a_soft_choice_keeps_its_digits_beside_ruin(ruin):
    P, R = np.eye(2)[[[0, 0, 1], [1, 1, 1]]], np.array([[1, 2, 0], [ruin] * 3])
    best = valiter.solve(valiter.MDP.from_arrays(P, R, "sas"), 0.9, temperature=0.5)
    assert (
        best.values[0] == pytest.approx(5 * logsumexp([2, 4]), abs=1e-6) and best.bounds[0] < 1e-6
    )
    assert best.probabilities[0] == pytest.approx([*softmax([2, 4]), 0])


def test_traces_and_simulations_follow_the_policy():
    for seed, (table, reward, question) in enumerate(cases(3)):
        mdp, steps = table.model(), question.get("horizon", 6)
        for found in [valiter.solve(mdp, **question), valiter.evaluate(mdp, "uniform", **question)]:
            shares = np.broadcast_to(getattr(found, "probabilities", 1 / 3), (steps, 6, 3))
            going, ended, mean, trace = table.start, 0, 0, found.trace(steps)
            for step in range(steps):
                np.testing.assert_allclose(trace[step], going + ended, rtol=1e-12)
                taken = going[:, None] * shares[step]
                mean += question.get("gamma", 1) ** step * (taken * table.measures[reward]).sum()
                ended = ended + (taken * (1 - table.P.sum(axis=2))).sum(axis=1)
                going = np.einsum("sa,sat->t", taken, table.P)
            drawn = found.simulate(5000, steps, seed=seed)
            assert abs(drawn.mean - mean) < 5 * drawn.standard_error
            frame = drawn.to_frame()
            paid = frame[reward] * question.get("gamma", 1) ** frame.step
            np.testing.assert_allclose(paid.groupby(frame.episode).sum(), drawn.returns)
            assert (frame.state[1:].values == frame.next_state[:-1].values)[
                frame.step[1:] > 0
            ].all()


def test_quantiles_of_a_binomial_return(tmp_path):
    (file := tmp_path / "coin.csv").write_text(
        "state,next_state,probability,reward\n=a,=a,0.3,1\n=a,=a,0.7,0"
    )
    drawn = valiter.solve(valiter.read(file), horizon=24).simulate(100_000, seed=0)
    assert (
        drawn.quantile([0.05, 0.5, 0.95]).tolist()
        == stats.binom(24, 0.3).ppf([0.05, 0.5, 0.95]).tolist()
    )
    line = ["simulate", file, "--horizon=24", "--json", "--episodes"]
    assert json.loads(shell(*line, 100_000, "--threads=1"))["returns"] == drawn.returns.tolist()
    shell(*line, 3, "--out", tmp_path / "steps.csv")
    assert pd.read_csv(tmp_path / "steps.csv").state.tolist() == ["'=a"] * 72
    assert json.loads(shell("trace", file, "--gamma=0.5", "--steps=1", "--json"))["trace"] == [
        [1],
        [1],
    ]


def test_a_simulation_pays_terminal_and_final_values():
    P, R = np.array([[[0.5, 0.5], [0, 0]]]), np.array([1.0, 0])
    mdp = valiter.MDP.from_arrays(P, R, "ass", terminal={1: 16}, start=0)
    found = valiter.solve(mdp, 0.5, horizon=2, final_values=[40, 0])
    assert set(found.simulate(200, seed=0).returns) == {1 + 8, 1.5 + 4, 1.5 + 10}
    with pytest.raises(ValueError, match="horizon ends after 2"):
        found.trace(3)


def test_the_gamblers_ruin():
    size, wins = 40, 0.4
    P = np.eye(size + 1, k=1) * wins + np.eye(size + 1, k=-1) * (1 - wins)
    P[[0, size]] = np.eye(size + 1)[[0, size]]
    chain, purse, odds = valiter.Chain(P), np.arange(size + 1), (1 - wins) / wins
    winning = (odds**purse - 1) / (odds**size - 1)
    found, bounds = chain.absorption(bounds=True)
    np.testing.assert_allclose(found, np.c_[1 - winning, winning], rtol=1e-6)
    assert (np.abs(found[:, 1] - winning) <= bounds[:, 1] + 1e-14 * winning).all()
    np.testing.assert_allclose(
        chain.hitting_times([0, size]), (purse - size * winning) / (1 - 2 * wins), atol=1e-9
    )
    assert chain.hitting_times(0).tolist() == [0] + [np.inf] * size
