"""Models given as rules: published answers, faults, and the structure against the matrix."""

import os
import runpy
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import valiter
from valiter import MDP

ROOT = Path(__file__).parent.parent
problems = SimpleNamespace(**runpy.run_path(ROOT / "benchmarks" / "rules_problems.py"))
AVERAGE = {"criterion": "average"}


def shop(room=6, lead=1, **changes):
    def step(stock, coming, order, draw, demand, penalty):
        wanted = draw(demand)
        left = np.maximum(stock - wanted, 0)
        return {
            "stock": left + coming[0],
            "coming": [*coming[1:], order],
            "cost": left + penalty * np.maximum(wanted - stock, 0),
            "allowed": stock + sum(coming) + order <= room,
            "lost": np.maximum(wanted - stock, 0),
        }

    arguments = {
        "states": {"stock": range(room + 1), "coming": [range(4)] * lead},
        "actions": {"order": range(4)},
        "parameters": {"demand": np.array([0.2, 0.5, 0.2, 0.1]), "penalty": 4},
        "start": {"stock": 0, "coming": [0] * lead},
        "gamma": 0.9,
    }
    return MDP.from_rules(step, **arguments | changes)


def stored(model):
    return MDP(model._native)


# Zipkin, Operations Research 56(5), tables 3 and 4: lead times 1 to 4.
ZIPKIN = {
    4: ([4.04, 4.40, 4.60, 4.73], [9.82, 10.24, 10.47, 10.61]),
    9: ([5.44, 6.09, 6.53, 6.84], [14.51, 15.50, 16.14, 16.58]),
    19: ([6.68, 7.66, 8.36, 8.89], [19.22, 20.89, 22.06, 22.95]),
    39: ([7.84, 9.11, 10.04, 10.79], [23.87, 26.21, 27.96, 29.36]),
}


@pytest.mark.parametrize("penalty", ZIPKIN)
def test_zipkins_optimal_costs(penalty):
    for law, costs in zip([stats.poisson(5), stats.geom(1 / 6, -1)], ZIPKIN[penalty], strict=True):
        models = [problems.lost_sales(lead, penalty, law) for lead in range(1, 5)]
        found = [valiter.solve(model, tol=1e-4, **AVERAGE).start_value for model in models]
        assert found == pytest.approx(costs, abs=0.006)


@pytest.mark.parametrize(
    ("arguments", "published"), [((2, 1, False), 1553), ((2, 1, True), 1457), ((3, 2, False), 1513)]
)
def test_de_moors_returns(arguments, published):
    """Farrington and others simulate 365 discounted days after 100 that do not count."""
    model = problems.de_moor(*arguments)
    best = valiter.solve(model)
    year = valiter.evaluate(model, best, horizon=365)
    both, warming = (
        valiter.evaluate(model, best, 1, horizon=100, final_values=last) for last in (year, None)
    )
    assert both.start_value - warming.start_value == pytest.approx(published, abs=2)


@pytest.mark.parametrize(
    ("model", "question"),
    [
        (lambda: problems.de_moor(2, 2, True), {}),
        (lambda: problems.de_moor(3, 1, False), {"gamma": 0.9999}),
        (lambda: problems.hendrix(2, (2, 1), (3, 2)), AVERAGE),
        (lambda: problems.lost_sales(3), AVERAGE),
        (lambda: problems.savings(40, 20), {}),
        (lambda: problems.machines(6, 4), {}),
        (lambda: problems.machines(6, 4), {"horizon": 7}),
        (lambda: problems.tandem(3, 20), AVERAGE),
        (lambda: shop(14, 6), {}),
    ],
)
def test_the_structure_gives_what_the_matrix_gives_on_any_number_of_threads(model, question):
    model = model()
    best, alone = (valiter.solve(model, threads=threads, **question) for threads in (2, 1))
    assert "_native" not in vars(model)
    assert np.array_equal(best.values, alone.values) and np.array_equal(best.policy, alone.policy)
    truth = valiter.solve(stored(model), **question)
    earned = valiter.evaluate(stored(model), best.policy, **question)
    proven = "gain" if question == AVERAGE else "values"
    for other, reach in [(truth, 1), (earned, 2)]:
        slack = reach * best.bound + other.bound
        np.testing.assert_allclose(getattr(best, proven), getattr(other, proven), 0, slack)
    np.testing.assert_allclose(best.values, earned.values, 0, 1e-3)


def test_every_vector_level_gives_the_same_bits():
    code = (
        "import valiter, rules_problems as problems;"
        "best = valiter.solve(problems.de_moor(3, 2, True));"
        "print(hash((*best.values.tolist(), *best.policy.tolist())))"
    )
    path = os.pathsep.join([str(ROOT / "benchmarks"), *sys.path])
    runs = [dict(os.environ, VALITER_SIMD=level, PYTHONPATH=path) for level in ("", "avx2", "none")]
    assert (
        len({subprocess.check_output([sys.executable, "-B", "-c", code], env=it) for it in runs})
        == 1
    )


@pytest.mark.parametrize("room", [5, 100_000])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            lambda x, a, luck, **_: {"x": x + a - luck},
            "in the state x=0, under the action a=0, on drawing 1 from 'chances': the next 'x' is "
            "-1, but it takes 0 to",
        ),
        (lambda x, a, **_: {"x": (x + a) / 2}, "x=0, .* a=1.*'x' is 0.5, .*round it"),
        (lambda x, luck, **_: {"reward": np.sqrt(x - luck)}, r"drawing 1 .*sqrt\(-1\) is NaN"),
        (lambda x, a, draw, **_: {"x": draw([0.5, 0.5 - (x == 3) * a / 4])}, "x=3.*sum to 0.75"),
        (lambda x, a, draw, rows, **_: {"x": draw(rows[a])}, r"in 'rows' at \[1\] sum to 1.1"),
        (lambda x, draw, **_: {"x": draw([x / 2, 1 - x / 2])}, "x=3.*include -0.5"),
        (lambda x, chances, **_: {"allowed": chances[x] > 0}, "'allowed' cannot .* no index 2"),
    ],
)
def test_a_fault_names_the_variable_a_state_the_action_and_the_draws(rule, message, room):
    def step(x, a, draw, chances, rows):
        return {"reward": x} | rule(
            x=x, a=a, luck=draw(chances), draw=draw, chances=chances, rows=rows
        )

    parameters = {"chances": [0.5, 0.5], "rows": [[1, 0], [0.5, 0.6]]}
    with pytest.raises(ValueError, match=message):
        valiter.solve(MDP.from_rules(step, {"x": range(room)}, {"a": range(4)}, parameters), 0.5)


@pytest.mark.parametrize("points", [40, 400])
@pytest.mark.parametrize("form", ["allowed", "log", "floor"])
def test_ruin_is_avoided_and_spoils_no_other_state(form, points):
    def step(wealth, income, saved, draw):
        eaten = 1.02 * wealth + 0.1 * income - saved
        ruled = {
            "allowed": {"reward": np.log(eaten), "allowed": eaten > 0},
            "log": {"reward": np.log(np.maximum(eaten, 0))},
            "floor": {"reward": np.where(eaten > 0, np.log(eaten), -1e20)},
        }
        return {"wealth": saved, "income": draw([0.3, 0.4, 0.3])} | ruled[form]

    grid = np.linspace(0, 4, points)
    best = valiter.solve(
        MDP.from_rules(step, {"wealth": grid, "income": range(3)}, {"saved": grid}), 0.9
    )
    eaten = 1.02 * grid[1:, None, None] + 0.1 * np.arange(3)[:, None] - grid[1:]
    utility, values = (
        np.log(eaten, np.full(eaten.shape, -np.inf), where=eaten > 0),
        0 * eaten[..., 0],
    )
    for _ in range(300):
        values = (utility + 0.9 * values @ [0.3, 0.4, 0.3]).max(2)
    np.testing.assert_allclose(best.values.reshape(-1, 3)[1:], values, 0, 2e-6)
    assert best.values[0] <= -1e20
    assert best.bounds[3:].max() <= 1e-6
    staged = valiter.solve(best.mdp, 0.9, horizon=300)
    np.testing.assert_allclose(staged.values[0, 3:], values.ravel(), 0, 2e-6)
    assert staged.bounds[0, 3:].max() <= 1e-6


def test_the_last_step_may_lead_where_no_action_is_allowed():
    def step(cake, eaten):
        return {"cake": cake - eaten, "reward": np.log(eaten), "allowed": eaten <= cake}

    best = valiter.solve(MDP.from_rules(step, {"cake": range(7)}, {"eaten": range(7)}), horizon=3)
    assert best.value(6) == pytest.approx(3 * np.log(2)) and best.value(2) == -np.inf


def test_amounts_that_hardly_repeat_give_what_numpy_gives():
    best = valiter.solve(problems.life_cycle(120, 6), horizon=3)
    (logs, moves), grid = problems.autoregression(6, 0.95, 0.12), 40 * np.linspace(0, 1, 120) ** 2
    shares, values = np.linspace(0, 0.98, 50), np.zeros((120, 6))
    for age in (2, 1, 0):
        cash = (grid[:, None] + (1 + age * (55 - age) / 900) * np.exp(logs))[..., None]
        q, ahead = np.log((1 - shares) * cash) + 3, values @ moves.T
        for income, (chance, rate) in product(range(6), [(0.25, 0.9), (0.5, 1.04), (0.25, 1.18)]):
            later = np.interp(shares * cash[:, income] * rate, grid, ahead[:, income])
            q[:, income] += 0.97 * (1 - 0.0005 * np.exp(age / 11)) * chance * later
        values = q.max(2)
    np.testing.assert_allclose(best.values[0], values.ravel(), 0, 1e-9)


def test_the_unit_of_reward_changes_no_decision():
    def model(unit):
        def step(x, y, a, draw):
            moved = np.clip(x + a - draw([0.1] * 10), 0, 99)
            return {"x": moved, "y": (y + 1) % 50, "reward": unit * (np.sin(x / 7 + y) - a / 9.1)}

        return MDP.from_rules(step, {"x": range(100), "y": range(50)}, {"a": range(9)}, gamma=0.95)

    usual = valiter.solve(model(1))
    for unit in (1e-30, 1e30):
        best = valiter.solve(model(unit))
        assert np.array_equal(best.policy, usual.policy)
        np.testing.assert_allclose(best.values / unit, usual.values, 0, 2e-6)


def test_a_grid_interpolates_and_an_episode_ends():
    def step(cake, draw):
        return {"cake": 0.75 * cake, "reward": cake, "terminated": draw([0.9, 0.1])}

    grid = np.linspace(0, 2, 7) ** 2
    # Interpolation is exact for values that are linear.
    model = MDP.from_rules(step, {"cake": grid})
    np.testing.assert_allclose(valiter.solve(model, 1).values, grid / (1 - 0.9 * 0.75), 0, 1e-6)
    with pytest.raises(ValueError, match="no point of the grid of 'cake'; the nearest is 1"):
        model.index({"cake": 1.1})


def test_several_gains_go_to_the_matrix():
    def step(kind, x, draw):
        return {"x": (x + draw([0.01] * 100)) % 2000, "reward": kind + (x % 2)}

    best = valiter.solve(MDP.from_rules(step, {"kind": range(2), "x": range(2000)}), **AVERAGE)
    np.testing.assert_allclose(best.gain, np.repeat([0.5, 1.5], 2000), 0, 1e-6)


def test_what_is_too_large_says_so_before_any_work():
    def model(count):
        step = lambda x, draw: {"x": [draw([0.1] * 10) for _ in x], "cost": x[0]}  # noqa: E731
        return MDP.from_rules(step, {"x": [range(10)] * count})

    assert model(15).n_states == 10**15
    with pytest.raises(ValueError, match="1.000e15 states"):
        valiter.solve(model(15), 0.9)
    best = valiter.solve(wide := model(5), 0.9)
    assert best.value([9, 0, 0, 0, 0]) == pytest.approx(9 + 4.5 * 9)
    with pytest.raises(ValueError, match="total reward without a horizon needs the stored matrix"):
        valiter.solve(wide, 1)
    with pytest.raises(ValueError, match="transitions is too large"):
        best.q  # noqa: B018
    with pytest.raises(ValueError, match="keep only the policy"):
        valiter.solve(wide, horizon=10**9)
