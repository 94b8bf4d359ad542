"""Totals, weights, limits and breakpoints, against NumPy and a linear programme."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_tables import Table, cases, random_table, total
from scipy.optimize import linprog

import valiter

VAN = Path(__file__).parent.parent / "examples" / "van.csv"


def shell(*words):
    line = [sys.executable, "-m", "valiter", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True)


def programme(table, objective, limits, gamma=None, horizon=None, criterion=None):
    """The least objective over occupation measures, by HiGHS."""
    states, actions, _ = table.P.shape
    leaving, arriving = np.repeat(np.eye(states), actions, axis=1), table.P.reshape(-1, states).T
    stages = horizon or 1
    if horizon:
        A = np.kron(np.eye(stages), leaving) - gamma * np.kron(np.eye(stages, k=-1), arriving)
        b = np.append(table.start, np.zeros(states * (stages - 1)))
    elif criterion == "average":
        A, b = np.vstack([leaving - arriving, np.ones(states * actions)]), np.eye(states + 1)[-1]
    else:
        A, b = leaving - gamma * arriving, table.start
    rows = [np.tile(table.measures[name].ravel(), stages) for name in limits]
    below = {"A_ub": rows, "b_ub": list(limits.values())} if limits else {}
    return linprog(np.tile(objective.ravel(), stages), A_eq=A, b_eq=b, **below)


def test_totals_and_weights():
    for table, reward, question in cases(6):
        mdp, sign = table.model(), 1 if reward == "cost" else -1
        assert mdp.measures == [reward, "downtime", "risk"] and mdp.notes == []
        best = valiter.solve(mdp, weights={"downtime": 2 * sign, "Risk": -0.5}, **question)
        paid = table.measures[reward] + 2 * sign * table.measures["downtime"]
        paid -= 0.5 * table.measures["risk"]
        truth = sign * programme(table, sign * paid, {}, **question).fun
        assert best.start_value == pytest.approx(truth, rel=1e-7)
        for name, each in table.measures.items():
            truth = total(table, best.probabilities, each, **question)
            assert abs(best.totals[name] - truth) <= best.total_bounds[name] + 1e-11 * truth < 1e-5
        chosen = np.take_along_axis(best.advantages, best.policy[..., None], -1)
        assert np.abs(chosen).max() < 1e-5 and (best.next_best_cost > 0).all()


@pytest.mark.parametrize("limited", [["downtime"], ["downtime", "risk"]])
def test_limits_agree_with_a_linear_programme(limited):
    randomised = refused = 0
    for seed, (table, reward, question) in enumerate(cases(12, states=8)):
        mdp, sign = table.model(), 1 if reward == "cost" else -1
        random, free = np.random.default_rng(seed), valiter.solve(mdp, **question).totals
        least = {
            name: programme(table, table.measures[name], {}, **question).fun for name in limited
        }
        limits = {n: it + random.uniform(-0.1, 1.2) * (free[n] - it) for n, it in least.items()}
        truth = programme(table, sign * table.measures[reward], limits, **question)
        if truth.status == 2:
            with pytest.raises(ValueError, match="that can be had") as error:
                valiter.solve(mdp, limits=limits, **question)
            if found := re.search(r"keeps '(\w+)'.* is (\S+)$", str(error.value)):
                assert float(found[2]) == pytest.approx(least[found[1]], rel=2e-6)
                valiter.solve(mdp, limits={found[1]: float(found[2])}, **question)
            refused += 1
            continue
        best = valiter.solve(mdp, limits=limits, **question)
        assert abs(best.start_value - sign * truth.fun) <= best.start_bound + 1e-8 * abs(truth.fun)
        assert best.start_bound < 1e-6 * abs(truth.fun)
        for (name, limit), price in zip(limits.items(), -truth.ineqlin.marginals, strict=True):
            used = total(table, best.probabilities, table.measures[name], **question)
            assert used <= limit * (1 + 1e-8) and best.totals[name] == pytest.approx(used)
            assert abs(best.prices[name] - price) <= best.price_bounds[name] + 1e-6 * price + 1e-9
        draws = ((best.probabilities > 0).sum(axis=-1) > 1).sum()
        assert draws <= len(limits)
        randomised += draws
    assert randomised > 20 and refused > 2


def test_among_equal_states_only_one_draws():
    """Twenty machines are alike, and the budget pays for servicing 7.5 of them."""
    rows = [(n, "service", "done", 1, 0, 1) for n in range(20)]
    rows += [(n, "skip", "done", 1, 10, 0) for n in range(20)]
    frame = pd.DataFrame(
        rows, columns=["state", "action", "next_state", "probability", "cost", "hours"]
    )
    best = valiter.solve(
        valiter.MDP.from_table(frame, terminal="done"), 1, limits={"hours": 7.5 / 20}
    )
    assert sorted(best.probabilities[:20, 0]) == pytest.approx([0] * 12 + [0.5] + [1] * 7)
    assert best.prices == pytest.approx({"hours": 10}) and best.start_value == pytest.approx(6.25)


@pytest.mark.parametrize("limit", [0, 1e-12, 0.25])
def test_a_limit_of_nothing_or_next_to_nothing(limit):
    rows = [(0, "safe", 1, 1, 9, 0), (0, "bold", 1, 1, 1, 0.5), (0, "wary", 1, 1, 3, 0.25)]
    frame = pd.DataFrame(
        rows, columns=["state", "action", "next_state", "probability", "cost", "risk"]
    )
    best = valiter.solve(valiter.MDP.from_table(frame, terminal=1), 0.5, limits={"risk": limit})
    assert best.totals["risk"] == pytest.approx(limit, rel=1e-9, abs=0)
    assert best.prices["risk"] == pytest.approx(8 if limit == 0.25 else 24)


def test_a_mix_that_no_single_policy_can_be_is_refused():
    rows = [(s, "stay", s, 1, s, 1 - s) for s in (0, 1)] + [
        (s, "go", 1 - s, 1, 9, 9) for s in (0, 1)
    ]
    frame = pd.DataFrame(
        rows, columns=["state", "action", "next_state", "probability", "cost", "hours"]
    )
    with pytest.raises(ValueError, match="draw one of 2 policies at the start"):
        valiter.solve(
            valiter.MDP.from_table(frame, start=0), criterion="average", limits={"hours": 0.5}
        )


def test_a_randomised_policy_survives_every_way_out_and_back(tmp_path):
    van = valiter.read(VAN, start="new", gamma=0.9)
    best = valiter.solve(van, limits={"downtime": 25})
    assert 0 < best.probabilities[1, 0] < 1 and "%" in str(best)
    best.save(tmp_path / "best.csv")
    for policy in [best, best.probabilities, best.to_frame(), tmp_path / "best.csv"]:
        assert valiter.evaluate(van, policy).totals == pytest.approx(best.totals)
    copy = pickle.loads(pickle.dumps(best))
    assert (copy.prices, copy.totals, copy.start_bound) == (
        best.prices,
        best.totals,
        best.start_bound,
    )
    found = shell("solve", VAN, "--gamma=0.9", "--start=new", "--limit=downtime=25", "--json")
    found = json.loads(found.stdout)
    assert (found["prices"], found["totals"]) == (best.prices, best.totals)
    assert found["probabilities"][1]["keep"] == best.probabilities[1, 0]
    best.save(tmp_path / "best.npz")
    saved = np.load(tmp_path / "best.npz")
    assert dict(zip(saved["total_names"], saved["totals"], strict=True)) == best.totals


def test_breakpoints_are_where_the_best_of_all_policies_changes():
    found_any = 0
    for table, reward, question in cases(6, states=4, actions=2):
        if "horizon" in question:
            continue
        sign, everywhere = 1 if reward == "cost" else -1, Table(*table[:2], np.full(4, 0.25), {})
        policies = list(table.policies())
        lines = [
            [total(everywhere, np.eye(2)[it], table.measures[name], **question) for it in policies]
            for name in (reward, "downtime")
        ]
        level, slope = sign * np.array(lines)
        truth, weight = [], -5.0
        while True:
            best = np.argmin(level + (weight + 1e-9) * slope)
            later = slope < slope[best]
            weight = min(
                (level[later] - level[best]) / (slope[best] - slope[later]), default=np.inf
            )
            if weight >= 5:
                break
            truth.append(weight)
        found = valiter.sensitivity(table.model(), "downtime", -5, 5, **question)
        assert found.breakpoints == pytest.approx(truth, abs=1e-7) and (found.bounds < 1e-5).all()
        found_any += len(truth)
    assert found_any > 40


def test_between_breakpoints_the_policy_is_the_solvers():
    for table, reward, question in cases(4):
        mdp = table.model()
        found = valiter.sensitivity(mdp, "downtime", -3, 3, **question)
        edges = np.concatenate([[-3], found.breakpoints, [3]])
        for at, (low, high) in enumerate(zip(edges, edges[1:], strict=False)):
            for weight in np.interp([0.01, 0.99], [0, 1], [low, high]):
                best = valiter.solve(mdp, weights={"downtime": weight}, **question)
                assert (best.policy == found.policy(weight)).all()
            assert (found.values[at], found.totals[at]) == pytest.approx(
                (best.totals[reward], best.totals["downtime"])
            )


def test_a_flip_between_two_gains_and_its_files(tmp_path):
    rows = [("fork", "left", "a", 1, 0, 0), ("fork", "right", "b", 1, 100, 0)]
    rows += [("a", "stay", "a", 1, 1, 3), ("b", "stay", "b", 1, 7, 1)]
    frame = pd.DataFrame(
        rows, columns=["state", "action", "next_state", "probability", "cost", "hours"]
    )
    found = valiter.sensitivity(valiter.MDP.from_table(frame), "hours", 0, 10, criterion="average")
    assert found.breakpoints == pytest.approx([3]) and found.changes == [
        [("fork", "left", "right", 0)]
    ]
    assert "fork" in str(found) and found.to_frame()["to"].tolist() == ["right"]
    frame.to_csv(tmp_path / "fork.csv")
    line = ["sensitivity", tmp_path / "fork.csv", "hours", 0, 10, "--criterion=average", "--json"]
    assert json.loads(shell(*line, "--out", tmp_path / "out.csv").stdout)["breakpoints"] == [3]
    assert pd.read_csv(tmp_path / "out.csv")["weight"].tolist() == [0, 3]


def test_measures_follow_the_model_everywhere(tmp_path):
    table = random_table(0)
    columns = table.columns | {
        "cost": np.where(table.columns["action"] == 1, np.inf, table.columns["cost"])
    }
    order = np.random.default_rng(0).permutation(len(columns["cost"]))
    mdp = valiter.MDP.from_table({name: it[order] for name, it in columns.items()}, terminal=5)
    totals = valiter.solve(mdp, 0.9).totals
    P = table.P[:, [0, 2]]
    arrays = valiter.MDP.from_arrays(
        P, table.measures["cost"][:, [0, 2]], "sas", minimize=True, terminal=5
    )
    labelled = pd.DataFrame(table.measures["risk"][:, [0, 2]]).iloc[::-1, ::-1]
    arrays = arrays.with_measures(downtime=table.measures["downtime"][:, [0, 2]], risk=labelled)
    mdp.save(tmp_path / "model.npz"), mdp.save(tmp_path / "model.csv")
    with pytest.warns(valiter.ModelNote, match="no rows"):
        copies = [valiter.read(tmp_path / name) for name in ("model.npz", "model.csv")]
    for copy in [arrays, pickle.loads(pickle.dumps(mdp)), *copies]:
        assert valiter.solve(copy, 0.9).totals == pytest.approx(totals)
    assert np.load(tmp_path / "model.npz")["version"] == 1


def test_a_column_with_a_gap_is_no_measure_and_says_why(tmp_path):
    file = tmp_path / "van.csv"
    file.write_text(VAN.read_text().replace("4000,12", "4000,"))
    with pytest.warns(valiter.ModelNote, match="'downtime' is no measure.*line 7"):
        van = valiter.read(file, gamma=0.9)
    with pytest.raises(ValueError, match="no measure 'downtime'.*line 7"):
        valiter.solve(van, weights={"downtime": 1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"downtim": 1}}, "did you mean 'downtime'"),
        ({"weights": [1]}, "a dict of measures"),
        ({"limits": {"downtime": np.nan}}, "finite number"),
        (
            {"limits": {"downtime": 30}, "temperature": 1},
            "limits cannot be combined with a temperature",
        ),
        ({"reach": "old", "weights": {"downtime": 1}}, "reach cannot be combined with weights"),
        (
            {"temperature": 1, "criterion": "average"},
            "temperature cannot be combined with the average",
        ),
        ({"avoid": "old"}, "avoid goes with reach"),
        ({"gamma": 1, "limits": {"downtime": 3}}, "infinite"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        valiter.solve(valiter.read(VAN, gamma=0.9), **settings)


def test_python_is_told_its_own_keywords():
    frame = pd.read_csv(VAN)
    attempts = {
        "as gamma=0.95 ": lambda: valiter.solve(valiter.read(VAN)),
        "columns={'state': 'NAME'}": lambda: valiter.MDP.from_table(frame.drop(columns="state")),
        "reward='NAME'": lambda: valiter.MDP.from_table(frame.assign(reward=1)),
        "select={'farm': 'VALUE'}": lambda: valiter.MDP.from_table(
            pd.concat([frame, frame]).drop(columns="downtime").assign(farm="a")
        ),
        "no state '--start'": lambda: valiter.read(VAN, start="--start"),
    }
    for text, attempt in attempts.items():
        with pytest.raises(ValueError, match=re.escape(text)) as error:
            attempt()
        assert " --" not in str(error.value)
    assert "--gamma 0.95" in shell("solve", VAN).stderr
