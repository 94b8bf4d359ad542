"""Whatever carries labels is matched by them, or refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import valiter
from valiter import MDP, Chain, evaluate, solve

pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")
STATES, ACTIONS, GAMMA = 5, 3, 0.7
LABELS = {
    "text": lambda count: [f"n{at}" for at in range(count)],
    "from 0": lambda count: list(range(count)),
    "from 1": lambda count: list(range(1, count + 1)),
    "large": lambda count: [2**60 + at for at in range(count)],
    "tuples": lambda count: [(at // 2, "ab"[at % 2]) for at in range(count)],
}


class Case:
    """A random model, and the same model with its states and actions in two other orders."""

    def __init__(self, kind, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.P = rng.dirichlet([1] * STATES, (ACTIONS, STATES))
        self.R = rng.normal(size=(STATES, ACTIONS))
        self.states, self.actions = LABELS[kind](STATES), LABELS[kind](ACTIONS)
        self.mdp = self.model(np.arange(STATES), np.arange(ACTIONS))
        self.other = self.model(rng.permutation(STATES), rng.permutation(ACTIONS))

    def model(self, states, actions, **options):
        return MDP.from_arrays(
            self.P[np.ix_(actions, states, states)],
            self.R[np.ix_(states, actions)],
            "ass",
            state_labels=[self.states[at] for at in states],
            action_labels=[self.actions[at] for at in actions],
            gamma=GAMMA,
            **options,
        )

    def series(self, values):
        """By state, in an order of its own."""
        return pd.Series(values, pd.Index(self.states)).iloc[self.rng.permutation(STATES)]

    def frame(self, values, columns):
        frame = pd.DataFrame(values, pd.Index(self.states), pd.Index(columns))
        return frame.iloc[self.rng.permutation(STATES), self.rng.permutation(len(columns))]

    def worth(self, shares):
        moves = np.einsum("sa,ast->st", shares, self.P)
        return np.linalg.solve(np.eye(STATES) - GAMMA * moves, (shares * self.R).sum(axis=1))


@pytest.fixture(params=[(kind, seed) for kind in LABELS for seed in range(4)], ids=str)
def case(request):
    return Case(*request.param)


def test_every_form_of_a_policy(case, tmp_path):
    best = solve(case.other)
    chosen = solve(case.mdp).policy
    named = [case.actions[at] for at in chosen]
    best.save(tmp_path / "best.csv")
    forms = [
        best,
        pickle.loads(pickle.dumps(best)),
        evaluate(case.other, best),
        Chain(case.other, best),
        best.to_dict(),
        *(best.to_frame(library) for library in ("pandas", "polars", "pyarrow")),
        best.to_frame("polars").lazy(),
        best.to_frame().set_index("state"),
        best.to_frame().set_index("state").action,
        best.to_frame().set_index("state").rename_axis(None),
        tmp_path / "best.csv",
        case.series(named),
        case.series(named).to_dict(),
    ]
    for form in forms:
        assert_allclose(evaluate(case.mdp, form).values, case.worth(np.eye(3)[chosen]), atol=1e-5)
        warm = solve(case.mdp, initial_policy=form, method="pi", record=True)
        assert list(warm.history[0].policy) == list(chosen)


def test_every_form_of_a_mixed_policy(case):
    shares = case.rng.dirichlet([1] * ACTIONS, STATES)
    wide = case.frame(shares, case.actions)
    long = pd.DataFrame(
        [
            (s, a, shares[i, j])
            for i, s in enumerate(case.states)
            for j, a in enumerate(case.actions)
        ],
        columns=["state", "action", "probability"],
    ).sample(frac=1, random_state=0)
    texts = {"state": list(map(str, wide.index))} | {str(a): wide[a].to_numpy() for a in wide}
    forms = [
        wide,
        wide.to_dict("index"),
        dict(wide.iterrows()),
        long,
        long.set_index(["state", "action"]).probability,
        pl.DataFrame(texts),
        pa.table(texts),
        evaluate(case.other, wide),
        Chain(case.other, wide),
    ]
    for form in forms:
        assert_allclose(evaluate(case.mdp, form).values, case.worth(shares), atol=1e-5)


def test_a_policy_with_stages(case):
    final = case.rng.normal(size=STATES) * 9
    best = solve(case.other, horizon=4, final_values=case.series(final))
    expected = final
    for _ in range(4):
        expected = (case.R + GAMMA * (case.P @ expected).T).max(axis=1)
    frame = best.to_frame().sample(frac=1, random_state=0)
    forms = [best, best.to_dict(), frame, frame.set_index(["stage", "state"]).action]
    for form in [*forms, best.to_frame("polars"), evaluate(case.other, best, horizon=4)]:
        found = evaluate(case.mdp, form, horizon=4, final_values=final)
        assert_allclose(found.values[0], expected)


def test_every_form_of_values(case):
    best, values = solve(case.other, tol=1e-12), solve(case.mdp, tol=1e-12).values
    tables = [best.to_frame(library) for library in ("pandas", "polars", "pyarrow")]
    series = case.series(values)
    for form in [best, best.to_dict(), *tables, series, series.to_dict(), series.to_frame("v")]:
        assert_allclose(solve(case.mdp, horizon=1, final_values=form).values[0], values)
        warm = solve(case.mdp, initial_values=form, method="vi", record=True)
        assert_allclose(warm.history[0].values, values)


def test_every_form_of_a_start(case):
    start, order = case.rng.dirichlet([1] * STATES), (np.arange(STATES), np.arange(ACTIONS))
    series, chain = case.series(start), Chain(case.mdp, "uniform")
    table = pl.DataFrame({"state": list(map(str, series.index)), "share": series.to_numpy()})
    for form in [series, series.to_dict(), series.to_frame(), table]:
        assert_allclose(case.model(*order, start=form).start, start)
        assert_allclose(chain.distribution(0, form), start)
        assert_allclose(chain.occupancy(0.5, form), chain.occupancy(0.5, start))
        assert chain.log_probability(case.states[1:2], start=form) == approx(np.log(start[1]))
    assert list(case.model(*order, start=case.states[1]).start) == [0, 1, 0, 0, 0]


def test_every_form_of_terminal_states(case):
    order, last = (np.arange(STATES), np.arange(ACTIONS)), case.states[-1]
    mask = np.arange(STATES) == STATES - 1
    for form in [last, [last], {last: 0}, mask, case.series(mask)]:
        assert list(solve(case.model(*order, terminal=form)).policy < 0) == [0, 0, 0, 0, 1]
    assert case.model(*order, terminal={last: 3}).terminal_values in ({last: 3}, {str(last): 3})


def test_every_form_of_a_model(case):
    expected = solve(case.mdp).q
    labels = dict(state_labels=case.states, action_labels=case.actions)
    matrices = [case.frame(matrix, case.states) for matrix in case.P]
    by_action = {case.actions[at]: matrices[at] for at in case.rng.permutation(ACTIONS)}
    R = case.frame(case.R, case.actions)
    each = {
        a: case.frame(np.tile(case.R[:, [at]], STATES), case.states)
        for at, a in enumerate(case.actions)
    }
    for P, rewards in [(matrices, R), (by_action, R), (case.P, R), (by_action, each)]:
        mdp = MDP.from_arrays(P, rewards, "ass", **labels)
        assert_allclose(solve(mdp, GAMMA).q, expected, atol=1e-5)
    best = solve(MDP.from_arrays(by_action, R), GAMMA)
    assert_allclose([best.value(state) for state in case.states], expected.max(axis=1), atol=1e-5)

    rows = pd.DataFrame(case.P.reshape(-1, STATES), columns=pd.Index(case.states)).iloc[:, ::-1]
    actions, states = np.divmod(np.arange(len(rows)), STATES)
    parts = [rows, *map(pd.Series, (case.R[states, actions], states, actions))]
    shuffled = [part.iloc[case.rng.permutation(len(rows))] for part in parts]
    assert_allclose(solve(MDP.from_pairs(*shuffled, **labels), GAMMA).q, expected, atol=1e-5)

    for matrix, names in [
        (matrices[0], None),
        (matrices[0], case.states),
        (case.P[0], case.states),
    ]:
        found = evaluate(
            Chain(matrix, rewards=case.series(case.R[:, 0]), states=names), None, GAMMA
        )
        values = [found.value(state) for state in case.states]
        assert_allclose(values, case.worth(np.eye(3)[[0] * STATES]), atol=1e-5)


def test_states_that_are_objects():
    def model(start):
        return MDP.from_function(
            start, [1, 2], lambda s, a: [(1, ((s[0] + a) % 3, "x"), s[0] * a)], gamma=0.5
        )

    one, other = model((0, "x")), model(pd.Series({(2, "x"): 0.25, (1, "x"): 0.75}))
    assert list(other.start) == [0.25, 0.75, 0]
    best = solve(other)
    for form in (best, best.to_frame(), pd.Series({s: best.action(s) for s in other.states})):
        assert_allclose(evaluate(one, form).values, solve(one).values, atol=1e-5)


def test_a_state_that_is_only_entered_is_terminal():
    moves = pd.crosstab(pd.Series(list("aabbbb")), pd.Series(list("bcbbcz")), normalize="index")
    with pytest.warns(valiter.ModelNote, match="terminal: 'c', 'z'"):
        chain = Chain(moves, rewards={"b": 1, "a": 0}, terminal={})
    assert chain.mdp.states == ["a", "b", "c", "z"]
    assert chain.stationary("a") == approx([0, 0, 0.75, 0.25])
    with pytest.raises(ValueError, match=r"terminal=\{'z': 8\}"):
        Chain(moves, rewards={"b": 1, "a": 0, "z": 8})


def test_an_index_that_only_counts_goes_by_position_beside_arrays():
    P = [[0.9, 0.1], [0.5, 0.5]]
    chain = Chain(pd.DataFrame(P), rewards=pd.Series([1, 0]), states=["sun", "rain"])
    assert list(chain.rewards) == [1, 0]
    for frame in (
        pd.DataFrame(P, columns=["sun", "rain"]),
        pl.DataFrame(P, ["sun", "rain"], orient="row"),
    ):
        assert Chain(frame).mdp.states == ["sun", "rain"]
        assert Chain(frame).stationary() == approx([5 / 6, 1 / 6])
    swapped = Chain(P, states=[1, 0])
    assert list(swapped.distribution(0, pd.Series([0.2, 0.8]))) == [0.8, 0.2]


def test_an_action_may_be_called_as_a_column_is(tmp_path):
    mdp = MDP.from_arrays([[[1], [1]]], [[1, 3]], "sas", action_labels=["next", "done"], gamma=0)
    (tmp_path / "policy.csv").write_text("state,done,next\n# 0,1,0\n0,0.25,0.75")
    assert evaluate(mdp, tmp_path / "policy.csv").values == approx([1.5])


SQUARE = pd.DataFrame([[0.9, 0.1], [0.5, 0.5]], ["a", "b"], ["a", "b"])
TEXT = MDP.from_arrays([SQUARE, SQUARE], np.eye(2), action_labels=["x", "y"], gamma=0.5)
NUMBERED = MDP.from_arrays([SQUARE.to_numpy()] * 2, np.eye(2), "ass", gamma=0.5)
FROM_ONE = MDP.from_arrays(
    [np.eye(2)] * 2, np.eye(2), "ass", state_labels=[1, 2], action_labels=[1, 2], gamma=0.5
)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: evaluate(NUMBERED, solve(TEXT)), "no state 'a'"),
        (lambda: evaluate(TEXT, solve(NUMBERED)), "no state '0'"),
        (lambda: evaluate(TEXT, solve(NUMBERED).to_frame()), "row 1: .*no state '0'"),
        (lambda: solve(TEXT, initial_values=solve(NUMBERED)), "no state '0'"),
        (lambda: evaluate(TEXT, solve(TEXT).to_frame().action), "Index it by state"),
        (lambda: solve(TEXT, initial_values=solve(TEXT).to_frame().value), "Index it by state"),
        (lambda: evaluate(FROM_ONE, pd.Series([1, 2])), "no state '0'.*to_numpy"),
        (lambda: evaluate(FROM_ONE, {1: 0, 2: 1}), "no action '0'"),
        (lambda: solve(FROM_ONE).value(0), "no state '0'"),
        (lambda: evaluate(TEXT, pd.Series(["x", "y"], [1, 0])), "no state '1'"),
        (lambda: evaluate(TEXT, pd.Series(list("xyx"), list("aba"))), "'a' more than once"),
        (lambda: evaluate(TEXT, [pd.Series({"y": 1, "x": 0})] * 2), "holds labels"),
        (lambda: evaluate(TEXT, pd.DataFrame({"action": ["x", "y"]})), "'state'"),
        (lambda: Chain(SQUARE, rewards=pd.Series({"a": 1})), "nothing for state 'b'"),
        (lambda: Chain(SQUARE.to_numpy(), rewards=SQUARE.a), "state_labels"),
        (lambda: Chain(SQUARE, states=["c", "d"]), "no state 'a'"),
        (lambda: Chain(SQUARE, states={"a", "b"}), "order"),
        (lambda: Chain(SQUARE.add_prefix("to_")), "no state alike"),
        (lambda: Chain(SQUARE.rename(columns={"b": "B"})), "only in case"),
        (lambda: Chain(pd.DataFrame(np.eye(2), columns=[1, 2])), "not clear"),
        (lambda: MDP.from_arrays([SQUARE] * 2, SQUARE), "action_labels"),
        (lambda: MDP.from_arrays([SQUARE] * 2, [0, 0], "sas"), "holds labels"),
        (lambda: MDP.from_arrays([SQUARE, np.eye(2)], [0, 0]), "only some"),
        (lambda: MDP.from_pairs(np.eye(2), SQUARE.a, [1, 0], [0, 0]), "none to match"),
        (lambda: MDP.from_pairs(SQUARE, SQUARE.a[::-1], [0, 1], [0, 0]), "different indexes"),
        (lambda: valiter.model("forest", terminal=pd.Series([2, 1])), "to_dict"),
    ],
)
def test_what_cannot_be_matched_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
