"""Terminal states with a worth, and actions that are forbidden."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

import valiter
from valiter import MDP, Chain, solve

pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")
LINE = np.array([[[0, 1, 0], [0, 0, 1], [0, 0, 1.0]]])
HEADER = "state,action,next_state,probability,cost\n"
RUIN = HEADER + "rich,keep,rich,1,2\nrich,spend,poor,1,0\npoor,beg,poor,1,inf\n"


def table(tmp_path, text, **options):
    (tmp_path / "model.csv").write_text(text)
    return valiter.read(tmp_path / "model.csv", **options)


def ruinous_models(tmp_path):
    """Keeping costs 2 a step. Spending is free, and leads to where every action is forbidden."""
    P = np.array([[[1, 0], [0, 0]], [[0, 1], [0, 0.0]]])
    costs = np.array([[2, 0], [np.inf, np.inf]])
    yield MDP.from_arrays(P, costs, "ass", minimize=True)
    yield MDP.from_arrays(P, np.tile(costs.T[:, :, None], 2), "ass", minimize=True)
    yield MDP.from_arrays([sparse.csr_array(p) for p in P], costs, minimize=True)
    yield MDP.from_pairs(
        P.reshape(4, 2), costs.T.ravel(), [0, 1, 0, 1], [0, 0, 1, 1], minimize=True
    )
    yield table(tmp_path, RUIN)
    yield MDP.from_table(pd.read_csv(tmp_path / "model.csv"))
    yield MDP.from_function(0, [0, 1], lambda s, a: [(1, max(s, a), costs[s, a])], minimize=True)


def test_a_state_whose_every_action_is_forbidden_is_avoided(tmp_path):
    for mdp in ruinous_models(tmp_path):
        copies = [mdp, pickle.loads(pickle.dumps(mdp))]
        for name in ("saved.npz", "saved.csv"):
            mdp.save(tmp_path / name)
            copies.append(valiter.read(tmp_path / name))
        for copy in copies:
            assert list(copy.terminal_values.values()) == [np.inf] and not copy.notes
            assert solve(copy, 0.5).values == approx([4, np.inf])


def test_forbidden_pairs_leave_the_others_as_they_were():
    rng = np.random.default_rng(0)
    for zeros in (0, 0.5):
        P = rng.random((40, 4, 40)) * (rng.random((40, 4, 40)) >= zeros)
        P, R = P / P.sum(axis=2, keepdims=True), rng.normal(size=(40, 4, 40))
        closed = rng.random((40, 4)) < [0.7, 0.7, 0, 0.7]
        R[closed] = -np.inf
        for rewards in (R, R[:, :, 0]):
            chain = Chain(MDP.from_arrays(P, rewards, "sas"), "uniform")
            assert chain.pairs.tolist() == np.argwhere(~closed).tolist()
            assert chain.pair_matrix.toarray() == approx(P[~closed])
            each = np.broadcast_to(rewards.reshape(40, 4, -1), P.shape)[~closed]
            assert chain.pair_rewards == approx((P[~closed] * each).sum(axis=1))


def test_a_named_terminal_state_is_worth_what_it_is_given(tmp_path):
    assert solve(table(tmp_path, RUIN, terminal="poor"), 0.5).values == approx([0, 0])
    assert solve(table(tmp_path, RUIN, terminal={"poor": 6}), 0.5).values == approx([3, 6])


def prized_models(tmp_path):
    yield MDP.from_arrays(LINE, [0, 0, 120], "ass", terminal={2: 120})
    yield MDP.from_arrays(LINE * [[1], [1], [0]], [0, 0, 0], "ass", terminal={2: 120})
    yield MDP.from_pairs(LINE[0, :2], [0, 0], [0, 1], [0, 0], terminal={2: 120})
    yield MDP.from_function(0, "a", lambda s, a: [(1, s + 1, 0)], terminal={2: 120})
    yield Chain(LINE[0], terminal={2: 120}).mdp
    rows = "state,next_state,probability,reward,terminated\na,b,1,0,no\nb,x=1,1,0,yes\n"
    yield table(tmp_path, rows, terminal={"x=1": 120})
    states = [
        f"state {at} {name}\naction a\n{min(at + 1, 2)} : 1\n" for at, name in enumerate("xyz")
    ]
    (tmp_path / "model.drn").write_text("@type: DTMC\n@model\n" + "".join(states))
    yield valiter.read(tmp_path / "model.drn", terminal={"z": 120})


def test_a_worth_is_discounted_as_a_value_is(tmp_path):
    for mdp in prized_models(tmp_path):
        mdp.save(tmp_path / "saved.npz")
        for copy in (mdp, pickle.loads(pickle.dumps(mdp)), valiter.read(tmp_path / "saved.npz")):
            assert solve(copy, 0.8).values == approx([76.8, 96, 120])
        assert Chain(mdp).sample(start=[1, 0, 0], gamma=0.8)[0].returns == approx([76.8, 96])
        with pytest.raises(ValueError, match="a table cannot hold"):
            mdp.save(tmp_path / "saved.csv")
        assert not (tmp_path / "saved.csv").exists()


def test_the_shell_takes_a_worth():
    machine = Path(__file__).parents[1] / "examples" / "retry.drn"
    command = [sys.executable, "-m", "valiter", "solve", machine, "--gamma", "1", "--json"]
    flags = ["--reward", "time", "--terminal", "delivered=-50"]
    answer = json.loads(subprocess.run([*command, *flags], capture_output=True, check=True).stdout)
    assert answer["start_value"] == approx(1.5 / 0.75 - 50)


@pytest.mark.parametrize("algorithm, steps", [("q-learning", 5000), ("dqn", 4000)])
def test_a_learner_meets_the_worth(algorithm, steps):
    """Waiting for the prize is worth 0.5 × 10; it would beat 7 if it were not discounted."""
    mdp = MDP.from_pairs(np.eye(3)[1:], [0, 7], [0, 0], [0, 1], terminal={1: 10, 2: 0})
    agent = valiter.train(algorithm, mdp, gamma=0.5, steps=steps, progress=False).last
    assert agent.q_values(0) == approx([5, 7], abs=0.5)


def test_a_learner_is_not_given_an_infinite_loss(tmp_path):
    with pytest.raises(ValueError, match="state 'poor'.*terminal={'poor': 'WORTH'}"):
        valiter.train("q-learning", table(tmp_path, RUIN), gamma=0.5, progress=False)


def test_a_state_without_rows_is_named_in_a_note():
    with pytest.warns(valiter.ModelNote, match="no rows of their own are terminal: 'c'$"):
        MDP.from_pairs([[0, 0.5, 0.5]], [1], [0], [0], state_labels="abc", terminal="b")


def test_a_cost_of_every_step_may_stand_in_terminal_states_too():
    mdp = MDP.from_arrays(LINE, [-1, -1, -1], "ass", terminal=2)
    assert solve(mdp, 1).values == approx([-2, -1, 0])


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda _: MDP.from_arrays(LINE, [0, 0, 120], "ass", terminal=2), r"\{'2': 120\}"),
        (lambda _: MDP.from_arrays(LINE, [[-1], [-1], [5]], "ass", terminal=2), r"\{'2': 5\}"),
        (lambda _: MDP.from_pairs(LINE[0], [0, 0, 9], [0, 1, 2], [0] * 3, terminal=2), "never"),
        (lambda at: table(at, HEADER + "a,x,b,1,0\nb,x,b,1,7", terminal="b"), "terminal={'b': 7}"),
        (lambda _: MDP.from_arrays(LINE * [[1], [0], [1]], [1, 1, 1], "ass"), "To close an action"),
        (lambda _: MDP.from_arrays(LINE, [-np.inf] * 3, "ass"), "every action"),
        (lambda _: MDP.from_arrays(LINE, [np.inf, 0, 0], "ass"), "finite"),
        (lambda _: MDP.from_arrays(LINE, [1] * 3, "ass", terminal={2: np.nan}), "not a number"),
        (lambda _: MDP.from_arrays(LINE, [1] * 3, "ass", terminal={2: np.inf}), "endless gain"),
        (lambda at: table(at, RUIN, minimize=False), "endless gain"),
        (lambda at: table(at, RUIN, terminal=["poor=1", "poor=2"]), "two worths"),
        (lambda at: table(at, RUIN, terminal="poor=lots"), "the worth is 'lots'"),
        (lambda at: table(at, RUIN, terminal="pour=1"), "did you mean 'poor'"),
    ],
)
def test_faults(tmp_path, make, message):
    with pytest.raises(ValueError, match=message):
        make(tmp_path)
