"""The built-in models give the textbooks' figures."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import valiter


def table(text):
    return np.array(text.replace("/", " ").split(), float)


def printed(values, text):
    """As printed to one decimal place, whichever way a half was rounded."""
    assert_allclose(values, table(text), rtol=0, atol=0.05 + 1e-6)


def exact(values, expected, places=6):
    assert_allclose(values, expected, rtol=0, atol=0.6 * 10.0**-places)


def solve(name, gamma=None, **parameters):
    return valiter.solve(valiter.model(name, **parameters), gamma=gamma, tol=1e-9)


def test_cycle():
    found = valiter.evaluate(valiter.model("cycle"), tol=1e-9)
    exact(found.values, [23.687118, 25.207909, 25.786566, 25.318407])
    exact(found.chain.stationary(), [0.25] * 4)
    exact([found.average_reward, found.average_value], [2.5, 25])


def test_zhao_grid():
    printed(
        solve("zhao-grid").values,
        "5.8 5.6 6.2 6.5 5.8 / 6.5 7.2 8 7.2 6.5 / 7.2 8 10 8 7.2 / 8 10 10 10 8 / 7.2 9 10 9 8.1",
    )
    printed(
        solve("zhao-grid", forbidden=-10).values,
        "3.5 3.9 4.3 4.8 5.3 / 3.1 3.5 4.8 5.3 5.9 / 2.8 2.5 10 5.9 6.6 / 2.5 10 10 10 7.3 / "
        "2.3 9 10 9 8.1",
    )
    printed(
        solve("zhao-grid", 0.5).values,
        "0 0 0 0 0 / 0 0 0 0 0.1 / 0 0 2 0.1 0.1 / 0 2 2 2 0.2 / 0 1 2 1 0.5",
    )
    exact(solve("zhao-grid", 0).values, np.isin(range(25), [12, 16, 17, 18, 22]))


def test_jump_grid():
    printed(
        valiter.evaluate(valiter.model("jump-grid"), "uniform").values,
        "3.3 8.8 4.4 5.3 1.5 / 1.5 3 2.3 1.9 0.5 / 0.1 0.7 0.7 0.4 -0.4 / "
        "-1 -0.4 -0.4 -0.6 -1.2 / -1.9 -1.3 -1.2 -1.4 -2",
    )
    printed(
        solve("jump-grid").values,
        "22 24.4 22 19.4 17.5 / 19.8 22 19.8 17.8 16 / 17.8 19.8 17.8 16 14.4 / "
        "16 17.8 16 14.4 13 / 14.4 16 14.4 13 11.7",
    )


def test_corner_grid():
    found = valiter.evaluate(valiter.model("corner-grid"), "uniform", tol=1e-9)
    exact(found.values, -table("0 14 20 22 / 14 18 20 20 / 20 20 18 14 / 22 20 14 0"))


def test_car_rental():
    mdp = valiter.model("car-rental")
    best = valiter.solve(
        mdp, method="policy-iteration", initial_policy=["0"] * 441, record=True, tol=1e-7
    )
    states = [mdp.index(state) for state in ("a0b0", "a10b10", "a20b20")]
    exact(best.values[states], [421.414063, 574.948324, 636.989607])
    policies = {tuple(sweep.policy) for sweep in best.history}
    assert len(policies | {(mdp.actions.index("0"),) * 441}) == 1 + 4


def test_gambler():
    best = solve("gambler")
    exact(best.values[[1, 25, 50, 75]], [0.002066, 0.16, 0.4, 0.64])
    assert (best.tied_actions[51], best.tied_actions[64]) == ([1, 49], [11, 14, 36])
    idle = solve("gambler", zero_stake=True)
    exact(idle.values, best.values)
    assert all(0 in tied for tied in idle.tied_actions[1:100])
    assert 0 not in idle.policy


def test_blackjack():
    mdp = valiter.model("blackjack")
    sticks = ("hard20", "hard21", "soft20", "soft21", "natural")
    policy = ["stick" if state.startswith(sticks) else "hit" for state in mdp.states]
    found = valiter.evaluate(mdp, policy, tol=1e-10)
    exact(found.values[mdp.index("soft13-vs-2")], -0.27720419, places=8)


def test_random_walk():
    exact(valiter.evaluate(valiter.model("random-walk"), tol=1e-9).values[1:6], np.r_[1:6] / 6)


def test_windy_grid_and_cliff():
    exact([solve("windy-grid").start_value, solve("cliff").start_value], [-15, -13])


@pytest.mark.parametrize("same_step, gain", [(True, 2.747642), (False, 2.673192)])
def test_access_control(same_step, gain):
    mdp = valiter.model("access-control", same_step=same_step)
    exact(valiter.solve(mdp, criterion="average", tol=1e-9).gain, gain)


def test_baird():
    mdp = valiter.model("baird")
    visits = valiter.Chain(mdp, np.tile([6 / 7, 1 / 7], (7, 1))).stationary()
    target = valiter.Chain(mdp, ["down"] * 7).matrix
    features = np.c_[np.diag([2] * 6 + [1]), [1] * 6 + [2]]
    weights = table("1 1 1 1 1 1 10 1")
    for _ in range(1000):
        values = features @ weights
        weights += 0.01 * features.T @ (visits * (mdp.gamma * target @ values - values))
    exact(weights, [114.433716] * 6 + [6.850030, 335.001209])


def test_short_corridor():
    def worth(right):
        policy = np.tile([1 - right, right], (4, 1))
        return valiter.evaluate(valiter.model("short-corridor"), policy, tol=1e-9).start_value

    best = 2 - 2**0.5
    exact(worth(best), -11.656854)
    assert max(worth(best - 1e-3), worth(best + 1e-3)) < worth(best)


def test_student():
    exact(solve("student", 0.9).values, [-5.012729, 0.942655, 4.087021, 10, 1.908392, -7.637608, 0])
    exact(solve("student").values, [-12.543210, 1.456790, 4.320988, 10, 0.802469, -22.543210, 0])
    best = solve("student-choices")
    exact(best.q[best.mdp.index("C3"), best.mdp.actions.index("Pub")], 9.4)


def test_forest():
    exact(solve("forest", 0.9).values, [26.244, 29.484, 33.484])
    mdp = valiter.model("forest")
    exact(valiter.solve(mdp, gamma=0.9, horizon=3).values[0], [2.6973, 5.9373, 9.9373])
    exact(valiter.solve(mdp, criterion="average", tol=1e-9).gain, 3.24)


@pytest.mark.parametrize(
    "id, name, value",
    [
        ("FrozenLake-v1", "frozen-lake", 0.542026),
        ("CliffWalking-v1", "cliff", -12.247898),
        ("Taxi-v4", "taxi", 6.327464),
    ],
)
def test_gymnasium_tables(id, name, value):
    theirs = valiter.solve(valiter.MDP.from_gymnasium(gymnasium.make(id)), gamma=0.99, tol=1e-9)
    ours = solve(name, 0.99)
    exact([theirs.start_value, ours.start_value], value)
    acting = ours.policy >= 0
    exact(np.sort(ours.q[acting]), np.sort(theirs.q[acting]))


def test_frozen_lake_without_a_discount():
    for mdp in (valiter.model("frozen-lake"), valiter.MDP.from_gymnasium("FrozenLake-v1")):
        exact(valiter.solve(mdp, gamma=1, tol=1e-9).start_value, 0.823529)
        exact(valiter.solve(mdp, gamma=1, horizon=100).start_value, 0.744190)


def test_taxi_if_its_endings_are_ignored():
    env = gymnasium.make("Taxi-v4").unwrapped
    endless = [
        [[outcome[:3] for outcome in row] for row in rows.values()] for rows in env.P.values()
    ]
    values = valiter.solve(valiter.MDP.from_gymnasium(endless), gamma=0.99).values
    exact(values @ env.initial_state_distrib, 835.04, places=2)
