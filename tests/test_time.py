"""Stages, durations and rates, against backward induction in NumPy and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from random_tables import random_table
from scipy.linalg import expm

import valiter


def table(header, rows, **options):
    return valiter.MDP.from_table(pd.DataFrame(rows, columns=header.split()), **options)


def staged(seed):
    """Rows without a stage, and at each of five stages some pairs that differ or are forbidden."""
    random, usual = np.random.default_rng(seed), random_table(seed, ending=0.05)
    frames, stages = [pd.DataFrame(usual.columns).assign(stage=np.nan)], []
    for stage in range(5):
        own, differs = random_table(100 * seed + stage + 1), random.random((6, 3)) < 0.4
        differs[0, 0] = True
        closed = differs & (random.random((6, 3)) < 0.3) & (np.arange(3) > 0)
        frame = pd.DataFrame(own.columns).assign(stage=stage)
        frame.loc[closed[frame.state, frame.action], "cost"] = np.inf
        frames.append(frame[differs[frame.state, frame.action]])
        paid = {
            name: np.where(differs, own.measures[name], it) for name, it in usual.measures.items()
        }
        paid["cost"][closed] = np.inf
        stages.append((np.where(differs[..., None], own.P, usual.P), paid))
    frame = pd.concat(frames).sample(frac=1, random_state=seed)
    return frame, [*stages, (usual.P, usual.measures)]


@pytest.mark.parametrize("seed", range(8))
def test_stages_agree_with_backward_induction(seed, tmp_path):
    frame, stages = staged(seed)
    mdp = valiter.MDP.from_table(frame, start=0)
    mdp.save(tmp_path / "model.npz")
    with pytest.warns(valiter.ModelNote, match="start"):
        mdp.save(tmp_path / "model.csv")
    copies = [valiter.read(tmp_path / name, start=0) for name in ("model.npz", "model.csv")]
    for model, horizon in zip([mdp, *copies], [None, 6, 3], strict=True):
        best = valiter.solve(model, 0.9, horizon=horizon, weights={"risk": 0.5})
        assert model.horizon == 5 and best.horizon == (horizon or 5)
        values = np.zeros(6)
        for stage, (P, paid) in reversed(list(enumerate(stages[: best.horizon]))):
            q = paid["cost"] + 0.5 * paid["risk"] + 0.9 * P @ values
            values = q.min(axis=1)
            np.testing.assert_allclose(best.q[stage], np.where(np.isinf(q), np.nan, q), rtol=1e-12)
            assert (np.abs(best.values[stage] - values) <= best.bounds[stage] + 1e-13).all()
            assert (best.policy[stage] == q.argmin(axis=1)).all()
    best = valiter.solve(mdp)
    for policy in (best, best.policy, best.to_frame()):
        assert valiter.evaluate(mdp, policy).start_value == pytest.approx(best.start_value)
    assert best.totals["cost"] == pytest.approx(best.start_value)
    found = best.simulate(20_000, seed=seed)
    assert abs(found.mean - best.start_value) < 5 * found.standard_error
    assert valiter.evaluate(mdp, "uniform").start_value > best.start_value
    least = valiter.solve(mdp, weights={"cost": -1, "risk": 1}).start_value
    limit = (least + best.totals["risk"]) / 2
    assert valiter.solve(mdp, limits={"risk": limit}).totals["risk"] == pytest.approx(limit)


HEADER = "stage state action next_state probability reward"
HOUSE = [(stage, "own", "keep", "own", 1, 0) for stage in range(3)]
HOUSE += [(stage, "own", "sell", "sold", 1, price) for stage, price in [(0, 5), (1, 8)]]


def test_an_action_is_open_only_at_its_stages():
    house = table(HEADER, HOUSE, terminal="sold")
    best = valiter.solve(house)
    assert [best.action("own", stage) for stage in range(3)] == ["keep", "sell", "keep"]
    assert best.trace().tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert valiter.solve(house, reach="sold", minimize=True).start_value == 0
    with pytest.raises(ValueError, match="stage 2: the policy takes action 'sell'"):
        valiter.evaluate(house, {"own": "sell"})
    for settings, message in [
        ({"horizon": 4}, "has 3 stages"),
        ({"criterion": "average"}, "stages"),
    ]:
        with pytest.raises(ValueError, match=message):
            valiter.solve(house, **settings)
    with pytest.raises(ValueError, match="learning is not available for a model with stages"):
        valiter.train("q-learning", house, steps=10)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(stage + 1, *rest) for stage, *rest in HOUSE], "no row holds at stage 0"),
        ([*HOUSE, (0.5, "own", "let", "own", 1, 1)], "row 6: the stage is 0.5"),
        ([*HOUSE, (1, "own", "let", "own", 0.5, 1)], "row 6: state 'own', action 'let', stage '1'"),
    ],
)
def test_faults_in_stages_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        table(HEADER, rows, terminal="sold")


def test_a_state_without_rows_at_a_stage_ends_there():
    rows = [
        (0, "a", "go", "b", 1, 1),
        (0, "a", "wait", "a", 1, 0),
        (1, "b", "x", "a", 1, 2),
        (1, "b", "y", "b", 1, 3),
    ]
    with pytest.warns(valiter.ModelNote, match="as 'a' at 1"):
        mdp = table(HEADER, rows, start="a")
    best = valiter.solve(mdp)
    assert best.start_value == 4 and best.policy.tolist() == [[0, -1], [-1, 3]]
    assert valiter.evaluate(mdp, best.to_frame()).start_value == 4
    assert set(best.simulate(5).returns) == {4}


def timed(seed, has_rates):
    """The table, each outcome's chance, and its mean time."""
    random, frame = np.random.default_rng(seed), pd.DataFrame(random_table(seed, 4, 2).columns)
    pair, chances = frame.state * 2 + frame.action, frame.probability
    frame["cost_rate"] = random.uniform(0, 3, 8)[pair]
    if not has_rates:
        return frame.assign(duration=(times := random.uniform(0, 4, len(frame)))), chances, times
    times = 10 ** random.uniform(-2, 1, 8)[pair]
    return frame.assign(rate=chances / times).drop(columns="probability"), chances, times


@pytest.mark.parametrize("has_rates", [False, True])
@pytest.mark.parametrize("gamma", [0.5, 0.99, 1 - 1e-7, None])
def test_uneven_time_agrees_with_the_best_of_all_policies(has_rates, gamma):
    for seed in range(5):
        frame, chances, times = timed(seed, has_rates)
        rate = -np.log(gamma or 1)
        lost = rate * times / (1 + rate * times) if has_rates else -np.expm1(-rate * times)
        lasting = lost / rate if gamma else times
        paid = frame.cost * (1 - lost * has_rates) + frame.cost_rate * lasting

        def worth(shares, frame=frame, chances=chances, lost=lost, paid=paid, times=times):
            weights, P = shares[frame.state, frame.action] * chances, np.zeros((4, 4))
            np.add.at(P, (frame.state, frame.next_state), weights * (1 - lost))
            r, time = (np.bincount(frame.state, weights * it) for it in (paid, times))
            if gamma:
                return np.linalg.solve(np.eye(4) - P, r)
            jumps = np.linalg.solve((np.eye(4) - P + 1).T, np.ones(4))
            return np.full(4, jumps @ r / (jumps @ time))

        mdp = valiter.MDP.from_table(frame)
        question = {"gamma": gamma} if gamma else {"criterion": "average"}
        best = valiter.solve(mdp, **question)
        truth = np.min([worth(np.eye(2)[it]) for it in random_table(0, 4, 2).policies()], axis=0)
        figures, mixed = ("values" if gamma else "gain"), np.array([[0.3, 0.7]] * 4)
        np.testing.assert_allclose(getattr(best, figures), truth, rtol=1e-7)
        found = valiter.evaluate(pickle.loads(pickle.dumps(mdp)), mixed, **question)
        np.testing.assert_allclose(getattr(found, figures), worth(mixed), rtol=1e-7)
        assert np.abs(best.advantages[range(4), best.policy]).max() < 1e-5
        if gamma == 0.5:
            drawn = found.simulate(20_000, seed=seed)
            assert abs(drawn.mean - found.start_value) < 5 * drawn.standard_error
        least = valiter.solve(mdp, weights={"cost": -1, "risk": 1}, **question).start_value
        limit = (least + best.totals["risk"]) / 2
        assert valiter.solve(mdp, limits={"risk": limit}, **question).totals[
            "risk"
        ] == pytest.approx(limit)


def test_a_duration_sets_the_cost_per_unit_of_time():
    rows = [("up", "run", "down", 1, 0, 9), ("down", "repair", "up", 1, 100, 1)]
    mdp = table("state action next_state probability cost duration", rows)
    found = valiter.evaluate(mdp, criterion="average")
    assert found.start_value == pytest.approx(10) and found.chain.stationary() == pytest.approx(
        [0.9, 0.1]
    )
    assert found.chain.hitting_times("down").tolist() == [9, 0]
    with pytest.raises(ValueError, match="durations or rates cannot be combined with a horizon"):
        valiter.solve(mdp, horizon=3)


@pytest.mark.parametrize(("arrivals", "prize"), [(0.8, 10), (1.5, 20), (0.3, 4.5)])
def test_naors_queue(arrivals, prize, tmp_path):
    """Whoever joins pays the prize, and costs 1 a unit of time. Service has rate 1."""
    rows = []
    for n in range(30):
        for action in ["admit", "refuse"][n == 29 :]:
            rows += [(n, action, n + 1, arrivals, prize, -n, n)] * (action == "admit")
            rows += [(n, action, max(n - 1, 0), float(n > 0), 0, -n, n)]
    mdp = table("state action next_state rate reward reward_rate queue_rate", rows)

    def gain(threshold):
        shares = arrivals ** np.arange(threshold + 1.0)
        shares /= shares.sum()
        return arrivals * prize * (1 - shares[-1]) - (
            waiting := shares @ np.arange(threshold + 1)
        ), waiting

    threshold = max(range(30), key=gain)
    mdp.save(tmp_path / "queue.csv")
    for model in (mdp, valiter.read(tmp_path / "queue.csv")):
        best = valiter.solve(model, criterion="average")
        assert (best.start_value, best.totals["queue_rate"]) == pytest.approx(gain(threshold))
        assert [best.action(n) for n in range(threshold + 1)] == ["admit"] * threshold + ["refuse"]


def test_a_generator_matrix():
    random = np.random.default_rng(0)
    Q = random.exponential(size=(5, 5)) * 10 ** random.uniform(-1, 2, (5, 1))
    Q -= np.diag(Q.sum(axis=1))
    chain = valiter.Chain(Q, rewards=np.arange(5))
    np.testing.assert_allclose(chain.stationary(), expm(1e3 * Q)[0], rtol=1e-8)
    for time in (0, 0.013, 25):
        np.testing.assert_allclose(chain.distribution(time, start=2), expm(time * Q)[2], rtol=1e-9)
    np.testing.assert_allclose(chain.hitting_times(4)[:4], np.linalg.solve(-Q[:4, :4], np.ones(4)))
    found = valiter.evaluate(chain, gamma=0.9)
    np.testing.assert_allclose(
        found.values, np.linalg.solve(-np.log(0.9) * np.eye(5) - Q, range(5))
    )
    np.testing.assert_allclose(found.trace(2)[2], expm(2 * Q).mean(axis=0))

    frame = pd.DataFrame([[1, -3, 2], [0, 0, 0], [0, 0, 0]], list("abc"), list("bac"))
    assert valiter.Chain(frame).absorption()[0] == pytest.approx([1 / 3, 2 / 3])
    with pytest.raises(ValueError, match="minus the sum of the others"):
        valiter.Chain([[-1, 1.05], [2, -2]])
