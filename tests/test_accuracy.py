"""Ordinary models with vast, tiny or slow figures, against closed forms and plain NumPy."""

import json
import pickle
import subprocess
import sys
from decimal import Decimal, localcontext

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import valiter

COLUMNS = ["state", "action", "next_state", "probability", "cost"]
PUMP = [
    ("sound", "run", "sound", 0.8, 0),
    ("sound", "run", "leaky", 0.2, 0),
    ("leaky", "run", "leaky", 1, 30),
    ("leaky", "seal", "sound", 1, 48),
]


def table(rows, **options):
    columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
    return valiter.MDP.from_table(columns, **options)


def test_a_ruinous_option_costs_the_other_states_no_digit():
    rows = [*PUMP, ("leaky", "gamble", "flood", 1, 0), ("flood", "bail", "flood", 1, 1e25)]
    best = valiter.solve(table(rows), 0.5)
    assert best.values[:2] == pytest.approx([96 / 11, 576 / 11], rel=1e-12)
    assert best.bounds[:2].max() < 1e-9 < best.bounds[2] == best.bound
    assert best.tied_actions[1] == [best.policy[1]] and best.action("leaky") == "seal"
    assert list(pickle.loads(pickle.dumps(best)).bounds) == list(best.bounds)


@pytest.mark.parametrize("floor", [1e-10, 1e-50, 1e-140, 0])
def test_savings_with_a_floor_under_consumption_or_none(floor):
    wealth, wage, jobs = np.linspace(0, 8, 40), np.array([0, 1.5]), [[0.7, 0.3], [0.05, 0.95]]
    spent = (1.03 * wealth[:, None, None] + wage[:, None] - wealth).reshape(80, 40)
    with np.errstate(divide="ignore"):
        R = np.where(spent >= 0, -1 / np.maximum(spent, floor) ** 2, -np.inf)
    P = np.einsum("w,kn,jm->wjknm", np.ones(40), np.eye(40), jobs).reshape(80, 40, 80)
    values = np.zeros(80)
    for _ in range(700):
        later = np.where(P > 0, values, 0)
        values = (R + 0.95 * (P * later).sum(axis=2)).max(axis=1)
    best = valiter.solve(valiter.MDP.from_arrays(P, R, layout="sas"), 0.95)
    assert values.min() < -1e19 and values.max() > -100
    np.testing.assert_allclose(best.values, values, rtol=1e-12, atol=1e-6)


def test_a_tiny_risk_has_six_digits_in_the_shell(tmp_path):
    rows = [
        f"{n},{to},{p},{int(to == 14)}" for n in range(14) for to, p in [(n + 1, 0.1), (15, 0.9)]
    ]
    file = tmp_path / "risk.csv"
    file.write_text("\n".join(["state,next_state,probability,cost", *rows]))
    for gamma in (1, 0.9):
        line = [sys.executable, "-m", "valiter", "solve", file, f"--gamma={gamma}", "--start=0"]
        found = json.loads(subprocess.check_output([*line, "--json"]))
        assert found["start_value"] == pytest.approx(1e-14 * gamma**13, rel=1e-6, abs=0)
        assert found["start_bound"] <= 1e-6 * found["start_value"]


@pytest.mark.parametrize("digits", [9, 15, 22])
def test_a_rare_exit_counts_as_it_was_typed(digits):
    rows = [
        ("up", "run", "up", float("0." + "9" * digits), 1),
        ("up", "run", "down", 10.0**-digits, 1),
    ]
    best = valiter.solve(table(rows, terminal="down"), 1)
    assert best.values[0] == pytest.approx(10.0**digits, rel=1e-15)


@pytest.mark.parametrize("failing", [1e-3, 1e-9])
def test_the_mean_time_to_failure_of_spare_units(failing):
    spares, rows, time, total = 6, [], 0, 0
    for down in range(spares):
        for crew, repair in [("slow", 0.05), ("fast", 0.2)]:
            moves = [(down + 1, failing), (max(down - 1, 0), repair), (down, 1 - failing - repair)]
            rows += [(down, crew, to, chance, -1) for to, chance in moves]
        time = (1 + 0.2 * time) / failing
        total += time
    best = valiter.solve(table(rows, terminal=spares), 1)
    assert -best.value(0) == pytest.approx(total, rel=1e-12) and best.bound < 1e-12 * total


def worth_of(lake, policy):
    """By Gaussian elimination in 120 digits, with rows that sum to exactly 1."""
    size, rows = len(policy), []
    for state, action in enumerate(policy):
        row, outcomes = {state: Decimal(1)}, lake.P[state][max(action, 0)]
        for _, to, reward, ends in outcomes:
            row[size] = row.get(size, 0) + Decimal(reward) / len(outcomes)
            row[to] = row.get(to, 0) - Decimal(not ends) / len(outcomes)
        rows.append(row)
    for state in range(size - 1, 0, -1):
        # A pivot of 0 belongs to a free loop, which earns nothing.
        pivot = rows[state].pop(state)
        for row in rows[:state]:
            if (factor := row.pop(state, 0)) and abs(pivot) > Decimal("1e-100"):
                for column, entry in rows[state].items():
                    row[column] = row.get(column, 0) - factor * entry / pivot
    return float(rows[0][size] / rows[0][0])


@pytest.mark.parametrize("seed", range(100, 108))
def test_a_lake_with_few_holes_is_solved_without_a_discount(seed):
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(22, 0.9, seed))
    mdp = valiter.MDP.from_gymnasium(lake)
    best = valiter.solve(mdp, 1)
    with localcontext() as context:
        context.prec = 120
        assert (
            abs(worth_of(lake.unwrapped, best.policy) - best.start_value) <= 2 * best.bound + 1e-15
        )
    assert best.bound <= 1e-6
    assert (best.values >= valiter.solve(mdp, 1 - 1e-9).values - 2e-6).all()


def test_under_the_average_criterion_the_start_value_is_the_gain():
    best = valiter.solve(table(PUMP, start="sound"), criterion="average")
    assert best.start_value == pytest.approx(8) and best.start_bound < 1e-9
    assert (np.abs(best.values - [-20 / 3, 100 / 3]) <= best.bias_bounds + 1e-14).all()
    assert best.bias_bounds.max() < 1e-9


def test_a_rare_and_dear_outage_has_its_gain():
    up, down, size = 1e-8, 0.1, 300
    P = np.eye(size, k=1) * up + np.eye(size, k=-1) * down
    P += np.diag(1 - P.sum(axis=1))
    chain = valiter.Chain(P, rewards=1e9 * (np.arange(size) >= 3))
    assert valiter.evaluate(chain, criterion="average").start_value == pytest.approx(
        1e-12, rel=1e-6, abs=0
    )
    assert chain.stationary()[:30] == pytest.approx(1e-7 ** np.arange(30), rel=1e-6, abs=0)
