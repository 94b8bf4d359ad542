"""Solving, evaluating and chains, through Python and the shell."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import valiter

MACHINE = str(Path(__file__).parent.parent / "examples" / "machine.csv")
ENDLESS = {"gamma": 1 - 1e-12, "method": "vi", "max_sweeps": 10**15}


def command(*arguments):
    line = [sys.executable, "-m", "valiter", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


def table(*rows):
    names = ["state", "action", "next_state", "probability", "reward"]
    ends = {row[2] for row in rows} - {row[0] for row in rows}
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    return valiter.MDP.from_table(columns, terminal=sorted(ends) or None)


@pytest.fixture
def machine():
    return valiter.read(MACHINE, gamma=0.95)


def test_the_matrices_give_the_values_and_the_objectives(machine):
    found = valiter.evaluate(machine, "uniform")
    chain, states = found.chain, machine.n_states
    P = chain.matrix.toarray()
    np.testing.assert_allclose((chain.policy_matrix @ chain.pair_matrix).toarray(), P)
    values = np.linalg.solve(np.eye(states) - 0.95 * P, chain.rewards)
    np.testing.assert_allclose(found.values, values, atol=1e-8)
    onward = (chain.pair_matrix @ chain.policy_matrix).toarray()
    q = np.linalg.solve(np.eye(len(onward)) - 0.95 * onward, chain.pair_rewards)
    np.testing.assert_allclose(found.q[tuple(chain.pairs.T)], q, atol=1e-8)
    assert np.isnan(found.q).sum() == found.q.size - len(q)
    np.testing.assert_allclose(np.nansum(found.advantages, axis=1), 0, atol=1e-8)

    shares = np.linalg.matrix_power(P, 4096)[0]
    assert found.start_value == pytest.approx(values.mean())
    assert found.average_value == pytest.approx(shares @ values)
    assert found.average_reward == pytest.approx(found.average_value * 0.05)
    visits = np.linalg.solve(np.eye(states) - 0.95 * P.T, machine.start)
    np.testing.assert_allclose(found.occupancy, visits)
    np.testing.assert_allclose(np.nansum(found.gradient, axis=1), 0, atol=1e-7)


def test_every_form_of_a_policy_means_the_same(machine):
    best = valiter.solve(machine)
    labels = [machine.actions[action] for action in best.policy]
    forms = [
        best,
        best.policy,
        best.policy.astype(float),
        list(best.policy),
        labels,
        dict(zip(machine.states, labels, strict=True)),
        {state: {label: 1} for state, label in zip(machine.states, labels, strict=True)},
        np.eye(machine.n_actions)[best.policy],
    ]
    for policy in forms:
        np.testing.assert_allclose(valiter.evaluate(machine, policy).values, best.values, atol=1e-8)


def test_a_policy_for_each_stage_earns_its_values(machine):
    salvage = np.arange(machine.n_states)[::-1] * 100.0
    best = valiter.solve(machine, horizon=7, final_values=salvage)
    assert best.values.shape == best.policy.shape == (7, 6) and best.q.shape == (7, 6, 4)
    assert (best.policy[0] != best.policy[-1]).any()
    np.testing.assert_allclose(np.nanmax(best.q, axis=2), best.values)
    earned = valiter.evaluate(machine, best.policy, horizon=7, final_values=salvage)
    np.testing.assert_allclose(earned.values, best.values)


def test_ties_and_the_next_best_action():
    mdp = table(
        *[("s", name, "end", 1, cost) for name, cost in zip("abcd", [2, 1, 4, 1], strict=True)]
    )
    best = valiter.solve(mdp, 1, minimize=True)
    assert best.tied_actions == [[1, 3], []] and best.policy[1] == -1
    assert best.next_best_action[0] == 0 and best.next_best_cost[0] == 1


def test_a_free_loop_is_noted_and_must_end_leaves_it():
    mdp = table(("s", "wait", "s", 1, 0), ("s", "go", "end", 1, -5))
    free = valiter.solve(mdp, 1)
    assert free.values[0] == 0 and mdp.actions[free.policy[0]] == "wait"
    assert "must_end" in free.notes[0]
    ending = valiter.solve(mdp, 1, must_end=True)
    assert ending.values[0] == -5 and mdp.actions[ending.policy[0]] == "go" and not ending.notes


def test_an_undefined_sum_points_to_the_average():
    mdp = table(("a", "go", "b", 1, 1), ("b", "go", "a", 1, -1))
    with pytest.raises(ValueError, match="state 'a' is undefined.*average"):
        valiter.solve(mdp, 1)
    average = valiter.solve(mdp, criterion="average")
    np.testing.assert_allclose([average.gain, average.values], [[0, 0], [0.5, -0.5]], atol=1e-9)


def test_a_bound_out_of_reach_raises_with_the_best_answer(machine):
    with pytest.raises(valiter.NotCertified, match="best that can be proved") as caught:
        valiter.solve(machine, tol=1e-20)
    np.testing.assert_allclose(caught.value.best.values, valiter.solve(machine).values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 1.5}, "between 0 and 1"),
        ({"gamma": float("nan")}, "between 0 and 1"),
        ({"gamma": "high"}, "gamma='high'"),
        ({"tol": 0}, "positive"),
        ({"horizon": -1}, "horizon=-1"),
        ({"horizon": 10**12}, "shorten it"),
        ({"method": "value-iteraton"}, "did you mean 'value-iteration'"),
        ({"criterion": "avg"}, "choices are"),
        ({"thread": 1}, "did you mean 'threads'"),
        ({"must_end": True}, "total reward"),
        ({"record": True, "method": "krylov"}, "value-iteration"),
        ({"initial_values": [1, 2]}, "2 initial values for 6 states"),
        ({"initial_policy": [3] * 6}, "state 'new', where it is not available"),
    ],
)
def test_bad_settings_are_named(machine, settings, message):
    with pytest.raises(ValueError, match=message):
        valiter.solve(machine, **settings)


def test_a_plain_matrix_is_a_chain():
    P = [[0.5, 0.25, 0, 0.25], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    chain = valiter.Chain(sparse.csr_array(P), rewards=[1, 0, 0, 0], states="wxyz")
    assert [list(states) for states in chain.recurrent_classes] == [[1, 2], [3]]
    assert chain.periods == [2, 1]
    np.testing.assert_allclose(chain.stationary("w"), [0, 0.25, 0.25, 0.5])
    np.testing.assert_allclose(chain.distribution(5, "w"), np.linalg.matrix_power(P, 5)[0])
    assert chain.log_probability("wwxy", start="w") == pytest.approx(np.log(0.125))
    assert chain.log_probability("wy") == -np.inf
    assert valiter.evaluate(chain, gamma=1).values[0] == pytest.approx(2)
    first, again = (chain.sample(3, 10, seed=1)[2] for _ in range(2))
    assert list(first.states) == list(again.states) and len(first.returns) == 10
    assert first.log_probability == chain.log_probability(first.states, first.actions)


def test_an_episode_does_not_depend_on_its_limit_or_on_the_others():
    chain = valiter.Chain([[0.5, 0.499, 0.001], [0.3, 0.7, 0], [0, 0, 1]])
    short, long = chain.sample(150, 5, seed=3), chain.sample(200, 1000, seed=3)
    assert [list(path.states) for path in short] == [list(path.states[:6]) for path in long[:150]]
    assert {len(path.actions) for path in long} == {1000}


def test_other_threads_run_during_a_solve_and_ctrl_c_stops_it():
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    cycle = valiter.model("cycle")
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        valiter.solve(cycle, **ENDLESS)


def test_ctrl_c_in_the_shell_exits_with_130():
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in ENDLESS.items()]
    process = subprocess.Popen([sys.executable, "-m", "valiter", "solve", "cycle", *flags])
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130


def test_the_shell_and_python_agree(machine):
    printed = json.loads(command("solve", MACHINE, "--gamma", 0.95, "--json").stdout)
    best = valiter.solve(machine)
    assert printed["values"] == list(best.values) and printed["bound"] == best.bound
    assert printed["policy"] == [machine.actions[action] for action in best.policy]
    chain = json.loads(command("chain", MACHINE, "--policy", "uniform", "--json").stdout)
    assert chain["stationary"] == list(valiter.Chain(machine, "uniform").stationary())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["solve", MACHINE], 2, "--gamma"),
        (["solve", "forrest"], 2, "did you mean 'forest'"),
        (["evaluate", MACHINE, "--gamma", 0.9], 2, "give a policy"),
        (["solve", MACHINE, "--gamma", 0.9, "--tol", 1e-20], 1, "best that can be proved"),
        (["solve", MACHINE, "--gamma", 1], 0, "every value is infinite"),
    ],
)
def test_exit_status(arguments, status, message):
    done = command(*arguments)
    assert done.returncode == status and message in done.stderr


def test_every_listed_model_solves():
    for model in json.loads(command("list", "--json").stdout)["models"]:
        assert valiter.solve(valiter.model(model["name"]), 0.9).bound <= 1e-6


def corridor(length):
    """Mostly drifts away from its exit, which pays 1."""
    forward = [(s, "go", s + 1, 0.1, float(s == length - 1)) for s in range(length)]
    return table(*forward, *[(s, "go", max(s - 1, 0), 0.9, 0) for s in range(length)])


def test_the_last_digit_of_a_probability_never_passes_for_an_answer():
    for length in (6, 17, 60, 200):
        assert valiter.evaluate(corridor(length), gamma=1).values[0] == pytest.approx(1, abs=1e-9)
    with pytest.raises(valiter.NotCertified, match="lies between.*too long") as caught:
        valiter.evaluate(corridor(400), gamma=1)
    assert abs(caught.value.best.values[0] - 1) <= caught.value.best.bound < 1


def test_among_equal_gains_earning_on_the_way_wins():
    mdp = table(("a", "stay", "a", 1, 0), ("a", "take", "b", 1, 5), ("b", "stay", "b", 1, 0))
    best = valiter.solve(mdp, criterion="average")
    assert mdp.actions[best.policy[0]] == "take" and best.values[0] == pytest.approx(5)


def test_the_bound_that_an_error_offers_can_be_had(machine):
    for question in ({}, {"criterion": "average"}, {"horizon": 100}):
        with pytest.raises(valiter.NotCertified) as caught:
            valiter.solve(machine, tol=1e-25, **question)
        offered = float(str(caught.value).split("proved is ")[1].split(",")[0])
        assert valiter.solve(machine, tol=offered, **question).bound <= offered


def test_labels_come_before_positions():
    mdp = table(
        ("x", "1", "x", 1, 10), ("x", "2", "x", 1, 20), ("y", "1", "y", 1, 1), ("y", "2", "y", 1, 2)
    )
    for policy in ({"y": 2, "x": 1}, pd.Series({"y": "2", "x": "1"})):
        assert list(valiter.evaluate(mdp, policy, 0).values) == [10, 2]
    frame = pd.DataFrame({"b": [1, 0.5], "a": [0, 0.5]}, index=["a", "b"])
    np.testing.assert_allclose(valiter.Chain(frame).stationary(), [1 / 3, 2 / 3])


def test_policy_iteration_records_a_stochastic_first_policy():
    grid = valiter.model("corner-grid")
    history = valiter.solve(grid, method="pi", initial_policy="uniform", record=True).history
    np.testing.assert_allclose(
        [it.values[:4] for it in history], [[0, -14, -20, -22], [0, -1, -2, -3]]
    )


def test_a_periodic_chain_skips_its_laps():
    assert list(valiter.Chain([[0, 1], [1, 0]]).distribution(10**15 + 1, 0)) == [0, 1]
