"""Models from arrays, from functions and from the catalogue."""

from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import csgraph

import valiter
from valiter import MDP

RNG = np.random.default_rng(0)
P = RNG.dirichlet([1] * 3, (3, 3))  # actions x states x states, so that shapes cannot tell
R = RNG.normal(size=(3, 3, 3))
MEAN = np.einsum("ast,ast->sa", P, R)


def q(mdp, **options):
    return valiter.solve(mdp, gamma=0.5, tol=1e-10, **options).q


def iterated(P, rewards):
    values = np.zeros(len(rewards))
    for _ in range(60):
        q = rewards + 0.5 * (P @ values).T
        values = q.max(axis=1)
    return q


def matrices(array, kind=sparse.csr_matrix):
    return [kind(matrix) for matrix in array]


@pytest.mark.parametrize(
    "transitions, rewards, layout",
    [
        (P, MEAN, "ass"),
        (P, R, "ass"),
        (P.tolist(), MEAN.tolist(), "ass"),
        (list(P), list(R), "ass"),
        (np.asfortranarray(P), MEAN[::-1].copy()[::-1], "ass"),
        (P.astype(">f8"), MEAN.astype(object), "ass"),
        (P.transpose(1, 0, 2), MEAN, "sas"),
        (P.transpose(1, 0, 2), R.transpose(1, 0, 2), "sas"),
        (P.transpose(1, 2, 0), R.transpose(1, 2, 0), "ssa"),
        (P.transpose(1, 2, 0), list(R), "ssa"),
        (matrices(P), MEAN, None),
        (matrices(P, sparse.csc_array), R, None),
        (matrices(P, sparse.coo_matrix), matrices(R, sparse.lil_matrix), "ass"),
        (np.array(matrices(P)), sparse.csr_matrix(MEAN), None),
        (P, matrices(R), "ass"),
    ],
)
def test_layouts(transitions, rewards, layout):
    assert_allclose(q(MDP.from_arrays(transitions, rewards, layout)), iterated(P, MEAN), atol=1e-9)


@pytest.mark.filterwarnings("ignore::valiter.ModelNote")
@pytest.mark.parametrize("dtype, error", [("f4", 1e-6), ("f2", 1e-2), (np.longdouble, 1e-9)])
def test_dtypes(dtype, error):
    found = q(MDP.from_arrays(P.astype(dtype), [1, 2, 3], "ass"))
    assert_allclose(found, iterated(P, np.c_[[1, 2, 3]]), atol=error)


def test_exact_dtypes():
    for one in (True, np.uint8(1), Fraction(1)):
        assert_allclose(q(MDP.from_arrays([[[one]]], [[1]], "sas")), [[2]])


@pytest.mark.parametrize("minimize", [False, True])
def test_an_infinite_reward_makes_an_action_unavailable(minimize):
    rewards, placeholder = MEAN.copy(), P.copy()
    rewards[:, 2], rewards[0, 0], placeholder[2] = -np.inf, -np.inf, 0
    sign = -1 if minimize else 1
    found = q(MDP.from_arrays(placeholder, sign * rewards, "ass", minimize=minimize))
    expected = np.where(np.isinf(rewards), np.nan, iterated(P, rewards))
    assert_allclose(sign * found, expected, atol=1e-9)


def test_sparse_input_is_never_made_dense():
    eye = sparse.identity(300_000, format="dia")
    assert_allclose(q(MDP.from_arrays([eye, eye], [eye, 2 * eye]))[-1], [3, 4])


def test_pairs_in_any_order_with_labels():
    rows = sparse.coo_array([[0, 0, 1], [0, 1, 0], [0, 0, 1.0]])
    labels = dict(state_labels="abc", action_labels=["x", "y"])
    mdp = MDP.from_pairs(rows, [4, 1, 2], [1, 0, 0], [1.0, 1, 0], start="b", gamma=1, **labels)
    best = valiter.solve(mdp)
    assert (list(best.policy), best.start_value) == ([1, 1, -1], pytest.approx(4))
    assert best.values == pytest.approx([5, 4, 0])


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: MDP.from_arrays(P, MEAN), "name its layout"),
        (lambda: MDP.from_arrays(P[:2], MEAN, "sas"), r"'sas' is \(S, A, S\)"),
        (lambda: MDP.from_arrays(P[:2], MEAN.T[:2]), r"must be \(3,\), \(3, 2\)"),
        (lambda: MDP.from_arrays(P, MEAN, "ssa"), "state '0', action '0'.* sum to"),
        (lambda: MDP.from_arrays(P + 0j, MEAN, "ass"), "complex"),
        (lambda: MDP.from_arrays(P, MEAN * np.nan, "ass"), "finite"),
        (lambda: MDP.from_arrays(matrices(P), MEAN, "sas"), "one for each action"),
        (lambda: MDP.from_arrays(list(P), list(R), "sas"), r"np.array\(R\)"),
        (lambda: MDP.from_arrays(P, np.ma.masked_less(MEAN, 0), "ass"), "R has masked"),
        (lambda: MDP.from_arrays(list(np.ma.masked_less(P, 0.2)), MEAN, "ass"), "P has masked"),
        (lambda: MDP.from_arrays([], []), "layout"),
        (lambda: MDP.from_pairs(P[0], [1, 2], [0, 1, 2], [0, 0, 0]), "2 rewards"),
        (lambda: MDP.from_pairs(P[0], [1, 2, 3], [0, 1, 1], [0, 0, 0]), "both for state 1"),
        (lambda: MDP.from_pairs(P[0], [1, 2, 3], [0, 1, 1.5], [0, 0, 0]), "whole number"),
        (lambda: MDP.from_gymnasium("CartPole-v1"), "no transition table"),
        (lambda: MDP.from_gymnasium({0: {0: [(1, 0)]}}), r"P\[0\]\[0\]"),
        (lambda: MDP.from_function(0, [0], lambda s, a: [(1, [s], 0)]), "hashable"),
        (lambda: MDP.from_function(0, [0], lambda s, a: []), "nothing that can happen"),
        (lambda: MDP.from_function(0, [0], lambda s, a: [(1, s + 1, 0)], max_states=9), "than 9"),
        (lambda: valiter.model("forrest"), "did you mean 'forest'"),
        (lambda: valiter.model("forest", state=3), "did you mean 'states'"),
        (lambda: valiter.model("forest", fire=2), "fire is '2'"),
        (lambda: valiter.model("dense", states=10**6), "too large"),
        (lambda: valiter.model("grid", map=["S.", "G"]), "line 2 of the map has 1"),
        (lambda: valiter.model("grid", map="S?G"), r"'\?'"),
        (lambda: valiter.model("grid", map="A.G"), "exactly one a"),
    ],
)
def test_faults(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_function_is_explored():
    def stakes(state):
        return range(1, min(state[1], 100 - state[1]) + 1)

    def flip(state, stake):
        yield 0.4, ("capital", state[1] + stake), state[1] + stake == 100
        yield 0.6, ("capital", state[1] - stake), 0

    mdp = MDP.from_function(("capital", 25), stakes, flip)
    best = valiter.solve(mdp, gamma=1)
    assert (mdp.n_states, best.start_value) == (101, pytest.approx(0.16))
    assert mdp.actions[best.policy[mdp.index(("capital", 50))]] == 50


def test_exploring_stops_where_an_episode_ends_and_passes_errors_on():
    mdp = MDP.from_function({0: 0.5, 1: 0.5}, "a", lambda s, a: [(1, s + 1, 1, s == 2)])
    assert valiter.solve(mdp, gamma=1).start_value == pytest.approx(2.5)
    with pytest.raises(ZeroDivisionError):
        MDP.from_function(0, "a", lambda s, a: [(1 / s, s, 0)])


@pytest.mark.parametrize("name", ["garnet", "maze", "inventory", "queue", "timber", "dense"])
def test_families_come_in_any_size_and_follow_their_seed(name):
    for states in (1, 4, 49):
        assert valiter.model(name, states=states).n_states == states
    one, same, other = (q(valiter.model(name, states=49, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(one, same, equal_nan=True)
    assert not np.array_equal(one, other, equal_nan=True)


def test_the_goal_of_a_maze_can_be_reached_from_everywhere():
    moves = valiter.Chain(valiter.model("maze", states=900, walls=1), "uniform").matrix
    assert len(csgraph.breadth_first_order(moves.T, 899)[0]) == 900


def test_a_users_map_is_drawn(tmp_path):
    (tmp_path / "map.txt").write_bytes(b"S . #\r\n. . G\r\n\r\n")
    best = valiter.solve(valiter.model("grid", file=tmp_path / "map.txt"), gamma=1)
    assert best.draw(decimals=0) == "-3  -2   #\n-2  -1   0\n\n→↓   ↓   #\n →   →   G\n"


@pytest.mark.parametrize(
    "text",
    [
        "S . #\n. . G",
        "S,.,#,\n.,.,G,\n,,,",
        "S\t.\t#\r\n.\t.\tG",
        '"S";".";"#"\n".";".";"G"',
        "\n\t  S.#\n\n\t  ..G\n  ",
    ],
)
def test_a_map_may_have_gaps_between_its_cells(text):
    assert valiter.model("grid", map=text)._native.map == ["S.#", "..G"]


@pytest.mark.parametrize(
    "text",
    [
        "S,,#\n#,,G",
        "S,.,.\n,,\n.,.,G",
        "\tS\t.\n\t.\tG",
        "S\t\t\n\t\tG",
        "#S ##\n## G#",
        "S   #\n#   G",
    ],
)
def test_a_blank_that_may_be_a_cell_is_never_dropped(text):
    with pytest.raises(ValueError, match="line [12] of the map has a blank cell"):
        valiter.model("grid", map=text)


class Bonus(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class Counted(FrozenLakeEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(action)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), "TransformReward"),
        (lambda: wrappers.TimeLimit(wrappers.StickyAction(FrozenLakeEnv(), 0.5), 9), "Sticky"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: Bonus(map_name="8x8", is_slippery=False), "state 63 with reward 10"),
    ],
)
def test_an_environment_that_is_not_its_table_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_gymnasium(make())


def test_an_environment_that_only_watches_its_table_is_read_and_left_alone():
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Counted(), 7))
    mdp = MDP.from_gymnasium(env)
    assert_allclose(q(mdp), q(MDP.from_gymnasium(env.unwrapped.P, start=0)))
    assert (mdp._native.max_episode_steps, env.unwrapped.steps) == (7, 0)
