"""A traced step computes what the same function does on plain numbers, or says what to write."""

import enum
import itertools
import math
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import valiter
from valiter import MDP

XS, YS = range(-3, 4), [1, 2, 5]
PARAMETERS = {
    "k": 2,
    "rate": 0.25,
    "prices": np.array([3.0, 1.5, 4.0, 1.0, 5.5, 9.0, 2.0]),
    "table": np.arange(42.0).reshape(7, 6) ** 1.5,
    "fees": {1: 10, 2: 30, 5: 20},
    "frame": pd.DataFrame({"low": [1, 2, 3], "high": [7, 9, 8]}, index=[5, 1, 2]),
}


def rewards(model):
    return valiter.solve(model, horizon=1).values[0]


def in_place(x, v, **_):
    kept, total = x, v.copy()
    x += 5
    total *= 2
    total[x % 3] = 7
    return kept + 10 * x + total @ [1, 2, 4] + v[0]


FORMULAS = [
    lambda x, y, **_: x // y + 10 * (x % y) + 100 * (x // -y) + 1000 * (x % -y) + x / y,
    lambda x, y, **_: (x / 10) // 0.1 + divmod(x * 1.5, y)[1],
    lambda x, y, **_: x**2 + y**0.5 + 2.0**x + y**-1.0 + abs(x) ** 1.5 - (-x) + (+y),
    lambda x, y, **_: (
        round(x / 2) + 10 * math.floor(x / 2) + 100 * math.ceil(x / y) + np.round(x / 7, 2)
    ),
    lambda x, y, **_: np.trunc(x / 2) + np.sign(x) + np.hypot(x, y) + np.arctan(x) + np.square(x),
    lambda x, y, **_: np.exp(x) + np.log(y) + np.log2(y) + np.log10(y) + np.log1p(y) + np.expm1(x),
    lambda x, y, **_: np.sin(x) + np.cos(x) + np.tan(x) + np.tanh(x) + np.arctan2(x, -y),
    lambda x, y, **_: (x > 0) + (y > 1) + (x == y) - (x != 2) + 3 * (x >= y) + 5 * (x <= -y),
    lambda x, y, **_: 1 * ((x > 0) & (y > 1)) + 2 * ((x > 0) | (y > 1)) + 4 * ((x > 0) ^ (y > 1)),
    lambda x, y, **_: np.where(x > 0, y, -y) + np.clip(x, -1, y) + np.clip(x, None, 0),
    lambda x, y, **_: np.select([x < 0, x < 2], [y, 2 * y], 9) + 10 * np.isin(x, [0, 3]),
    lambda x, y, **_: np.choose(x % 3, [y, 7, x]) + np.interp(x / 2, [-1, 0, 1.2], [4, 1, 2]),
    lambda x, prices, **_: np.searchsorted(np.sort(prices), x + 2) + np.take(prices, x + 3),
    lambda x, y, prices, table, **_: prices[x + 3] + table[x + 3, y] + table[y][2] + prices[-1],
    lambda x, y, table, **_: table[:, y][x + 3] + table[x + 3, 1:3].sum() + table.T[y, 1],
    lambda x, prices, table, **_: (
        np.exp(prices)[x + 3] + (prices / prices.sum())[3 - x] + len(table)
    ),
    lambda y, k, rate, fees, **_: (
        fees[y] * rate + sum(range(k)) + (7 if k > 1 else 0) + math.exp(rate)
    ),
    lambda x, k, rate, **_: np.array([1 - rate, rate]) @ [x, k] + stats.norm.cdf(rate) + k // 3,
    lambda v, **_: v.sum() + 10 * v.max() + 100 * np.min(v) + v.mean() + np.prod(v + 1) + sum(v),
    lambda v, x, **_: v[x % 3] + 10 * np.argmax(v) + 100 * v.argmin() + np.count_nonzero(v),
    lambda v, **_: np.sort(v) @ [1, 3, 9] + np.cumsum(v)[1] + np.diff(v)[0] + np.roll(v, 1)[0],
    lambda v, x, **_: 1 * np.any(v > x) + 2 * (v < x).all() + np.maximum(v - x, 0).sum(),
    lambda v, prices, **_: prices[v].sum() + prices[:3] @ v + np.concatenate([v[1:], [5]])[-2],
    lambda v, x, **_: np.where(np.arange(3) == x, 0, v).sum() + np.minimum.reduce(v),
    lambda v, x, **_: np.array_equal(v, [1, 0, 2]) + np.fmax(x, 1) + 3 * np.fmin(x, v[0]),
    lambda x, y, **_: np.exp(np.array([x, y])).sum() + np.maximum(np.stack([x, y]), 2).sum(),
    lambda x, y, frame, **_: frame.loc[y]["low"] + 10 * frame["high"][y],
    in_place,
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_gives_what_python_gives(formula):
    states = {"x": XS, "y": YS, "v": [range(3), range(2), range(3)]}
    model = MDP.from_rules(lambda **all: {"reward": formula(**all)}, states, {}, PARAMETERS)
    plain = [formula(**dict(state, v=np.array(state["v"])), **PARAMETERS) for state in model.states]
    np.testing.assert_allclose(rewards(model), np.array(plain, float), rtol=1e-13, atol=1e-13)


OUTSIDE = np.arange(9.0)
GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda x, **_: 1 if x > 0 else 0, "np.where"),
        (lambda x, **_: max(x, 0), "np.maximum"),
        (lambda x, y, **_: min([x, y]), "np.minimum"),
        (lambda x, **_: 0 < x < 2, "brackets"),
        (lambda x, **_: not x, "~"),
        (lambda x, **_: x in (1, 2), "np.isin"),
        (lambda x, v, **_: x in v, "np.isin"),
        (lambda x, y, **_: np.max([x, y]), "np.stack"),
        (lambda draw, **_: draw(stats.poisson([1, 2])), "one distribution at a time"),
        (lambda y, **_: OUTSIDE[y], "parameters="),
        (lambda y, v, **_: OUTSIDE[v].sum(), "parameters="),
        (lambda y, **_: OUTSIDE.reshape(3, 3)[0, y], "parameters="),
        (lambda y, **_: [1, 2, 3][y], "parameters="),
        (lambda y, **_: {1: 2}.get(y, 0), "parameters="),
        (lambda y, fees, **_: fees.get(y, 0), "parameters="),
        (lambda y, **_: sum(range(y)), "range"),
        (lambda y, prices, **_: prices[:y].sum(), "slice"),
        (lambda y, v, **_: v[:y].sum(), "slice"),
        (lambda v, **_: v[v > 0].sum(), "np.where"),
        (lambda x, **_: int(x / 2), "np.floor"),
        (lambda x, **_: math.exp(x), "np.exp"),
        (lambda x, y, **_: x > 0 & y, "brackets"),
        (lambda x, **_: ~x, "truth values"),
        (lambda x, v, **_: sum(v[1:] + [x]), r"\[\*vector, x\]"),
        (lambda x, **_: np.sinh(x), "cannot hold NumPy's sinh"),
        (lambda v, **_: np.median(v), "cannot hold NumPy's median"),
        (lambda x, **_: x + np.random.poisson(3), "ask for draw"),
        (lambda x, **_: x + random.random(), "ask for draw"),
        (lambda y, draw, **_: draw(stats.binom(y, 0.5)), "row of chances"),
        (lambda draw, **_: draw(stats.gamma(2)), "discrete"),
        (lambda draw, table, **_: draw(table), "one row"),
        (lambda x, **_: x * (2**53 + 1), "exact"),
        (lambda y, **_: (y * 2**52 + 1) % 7, "2\\^53"),
        (lambda x, prices, **_: prices[x], "'prices' has no index -3"),
        (lambda y, prices, **_: prices[y / 2], "no index 0.5"),
        (lambda y, prices, **_: prices[2 * y] > 0, "no index 10"),
        (lambda x, v, **_: v[x], "cannot be worked out"),
        (lambda x, **_: np.log(x), r"log\(-3\) is NaN"),
        (lambda x, **_: 1 / x**2, "the reward is inf"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(formula, advice):
    states = {"x": XS, "y": YS, "v": [range(2)] * 2}
    with pytest.raises(ValueError, match=advice):
        MDP.from_rules(lambda **all: {"reward": formula(**all)}, states, {}, PARAMETERS)


def test_a_generator_of_ones_own_is_no_draw():
    with pytest.raises(ValueError, match="ask for draw"):
        MDP.from_rules(lambda x: {"reward": x + GENERATOR.random()}, {"x": XS})


@pytest.mark.parametrize(
    ("step", "states", "message"),
    [
        (lambda stok: {}, {"stock": range(2)}, "asks for 'stok'.*did you mean 'stock'"),
        (lambda: {"stok": 0, "cost": 0}, {"stock": range(2)}, "did you mean 'stock'"),
        (lambda: {"next_stock": 0, "cost": 0}, {"stock": range(2)}, "did you mean 'stock'"),
        (lambda: {"done": True, "cost": 0}, {"x": range(2)}, "did you mean 'terminated'"),
        (lambda: {"reward": 1, "cost": 0}, {"x": range(2)}, "either 'reward' or 'cost'"),
        (lambda: (0, 1), {"x": range(2)}, "must return a dict"),
        (lambda v: {"v": v[1:], "cost": 0}, {"v": [range(2)] * 3}, "2 entries, but .* 3 entries"),
        (lambda v: {"cost": v}, {"v": [range(2)] * 3}, "'cost': expected one number"),
        (lambda draw: {"allowed": draw([0.5] * 2), "cost": 0}, {"x": range(2)}, "on a draw"),
        (lambda x: {"cost": x == "wett"}, {"x": ["dry", "wet"]}, "no label 'wett'"),
        (lambda x: {"cost": x == 1}, {"x": ["dry", "wet"]}, "compare a label with a label"),
        (lambda x: {"cost": x + 1}, {"x": ["dry", "wet"]}, "is a label, not a number"),
        (lambda: {"cost": 0}, {"x": range(0)}, "has no values"),
        (lambda: {"cost": 0}, {"x": [1, 1]}, "has a value twice"),
        (lambda: {"cost": 0}, {"x": np.array([1.0, 0.5])}, "do not rise"),
        (lambda: {"cost": 0}, {"x": 5}, "give a range"),
        (lambda: {"cost": 0}, {"x": list(enum.Enum("Kind", "a b"))}, "give a range"),
        (lambda: {"cost": 0}, {"cost": range(2)}, "already taken"),
    ],
)
def test_a_slip_in_the_declaration_is_named(step, states, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_rules(step, states)


def test_labels_compare_index_and_are_matched_by_name():
    def step(weather, yesterday, cover, draw, moves, harm):
        tomorrow = np.where(cover, "dry", draw(moves[weather]))
        cost = harm[weather] + 10 * (weather == yesterday) + 0.5 * cover
        return {"weather": tomorrow, "yesterday": weather, "cost": cost}

    moves = [[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]]
    model = MDP.from_rules(
        step,
        {"weather": ["dry", "wet", "icy"], "yesterday": ["icy", "dry", "wet"]},
        {"cover": [False, True]},
        {"moves": moves, "harm": pd.Series({"icy": 7, "dry": 0, "wet": 2})},
    )
    names = ["dry", "wet", "icy"]

    def outcomes(state, cover):
        cost = [0, 2, 7][names.index(state[0])] + 10 * (state[0] == state[1]) + 0.5 * cover
        chances = [1, 0, 0] if cover else moves[names.index(state[0])]
        return [(p, (name, state[0]), cost) for name, p in zip(names, chances, strict=True)]

    pairs = list(itertools.product(names, names))
    truth = valiter.solve(MDP.from_function(pairs, [False, True], outcomes, minimize=True), 0.9)
    best = valiter.solve(model, 0.9)
    for weather, yesterday in pairs:
        state = {"weather": weather, "yesterday": yesterday}
        assert best.value(state) == pytest.approx(truth.value((weather, yesterday)), abs=2e-6)
        assert best.action(state) == {"cover": truth.action((weather, yesterday))}


@pytest.mark.parametrize(
    "law",
    [
        stats.poisson(5),
        stats.poisson(900),
        stats.randint(1, 7),
        stats.geom(0.2, loc=-1),
        stats.skellam(3, 5),
        stats.binom(9, 0.3),
        stats.rv_discrete(values=([1, 4, 9], [0.2, 0.3, 0.5])),
    ],
)
def test_a_scipy_distribution_gives_its_own_values(law):
    model = MDP.from_rules(lambda draw: {"reward": draw(law) ** 2}, {"x": range(1)})
    assert rewards(model)[0] == pytest.approx(law.var() + law.mean() ** 2, rel=1e-11)


def test_draws_are_independent_and_one_draw_is_one_number():
    def step(x, draw):
        one, other = draw([0.5, 0.5]), draw([0.5, 0.5])
        return {"reward": np.choose(x, [one * other, one * one, draw({2: 0.25, 6: 0.75})])}

    assert rewards(MDP.from_rules(step, {"x": range(3)})).tolist() == [0.25, 0.5, 5]
