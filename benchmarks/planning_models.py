"""The models of the planning benchmark, as a SciPy matrix with one row for each pair."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

import valiter


class Model(NamedTuple):
    P: sparse.csr_matrix
    r: np.ndarray
    states: np.ndarray
    actions: np.ndarray

    @property
    def size(self):
        return self.P.shape[1]

    @property
    def starts(self):
        return np.searchsorted(self.states, np.arange(self.size))

    def ours(self, **settings):
        return valiter.MDP.from_pairs(*self, **settings)


def built_in(name):
    def make(size):
        chain = valiter.Chain(valiter.model(name, states=size), "uniform")
        return Model(chain.pair_matrix, chain.pair_rewards, *chain.pairs.T.copy())

    return make


def packed(successors, probabilities, rewards, legal=True):
    """A model from arrays of states x actions x outcomes."""
    size, choices, outcomes = successors.shape
    states, actions = np.nonzero(np.broadcast_to(legal, (size, choices)))
    entries = np.broadcast_to(probabilities, successors.shape)[states, actions].ravel()
    starts = np.arange(len(states) + 1) * outcomes
    P = sparse.csr_matrix(
        (entries, successors[states, actions].ravel(), starts), (len(states), size)
    )
    P.sum_duplicates()
    P.eliminate_zeros()
    rewards = np.broadcast_to(rewards, (size, choices))[states, actions].astype(float)
    return Model(P, rewards, states.copy(), actions.copy())


def replacement(size):
    """A machine wears by a random amount; it can be kept, partly restored or replaced."""
    wear = np.arange(size)
    after = np.stack([wear, wear // 2, 0 * wear], axis=1)
    jumps = np.arange(8) * max(1, size // 2000)
    chances = 0.6 ** np.arange(8)
    successors = np.minimum(after[:, :, None] + jumps, size - 1)
    return packed(successors, chances / chances.sum(), -4 * (after / size) ** 2 - [0, 1.5, 3])


def savings(size):
    """Wealth and a persistent income; each period wealth moves by up to 7 steps of its grid."""
    levels = size // 5
    wealth, income = np.divmod(np.arange(levels * 5), 5)
    moves = np.arange(-7, 8)
    saved = wealth[:, None] + moves
    spent = (0.5 + 0.25 * income + 0.6 * wealth / levels)[:, None] - 60 * moves / max(levels, 2000)
    later = np.clip(income[:, None] + [-1, 0, 1], 0, 4)
    successors = 5 * np.clip(saved, 0, levels - 1)[:, :, None] + later[:, None]
    return packed(successors, [0.1, 0.8, 0.1], np.log(spent), (saved >= 0) & (saved < levels))


def layered(size):
    """200 layers in a ring; each action leads to four random states of the next layer."""
    rng, width = np.random.default_rng(0), size // 200
    following = (np.arange(200 * width) // width + 1) % 200 * width
    successors = following[:, None, None] + rng.integers(width, size=(200 * width, 4, 4))
    shape = successors.shape[:2]
    return packed(successors, rng.dirichlet(np.ones(4), shape), rng.normal(size=shape))


def wide(size):
    """Few states and a thousand actions in each, as in pricing; size counts hundreds of pairs."""
    rng, states = np.random.default_rng(0), max(size // 50, 20)
    successors = (
        np.arange(states)[:, None, None] + rng.integers(-9, 10, (states, 1000, 5))
    ) % states
    rewards = np.sin(np.arange(states) * 20 / states)[:, None] + rng.normal(0, 0.1, (states, 1000))
    return packed(successors, rng.dirichlet(np.ones(5), (states, 1000)), rewards)


def shuffled(model):
    """The same model with its states numbered at random."""
    place = np.random.default_rng(1).permutation(model.size).astype(model.P.indices.dtype)
    order = np.argsort(place[model.states], kind="stable")
    P = model.P[order]
    P = sparse.csr_matrix((P.data, place[P.indices], P.indptr), P.shape)
    P.sort_indices()
    return Model(P, model.r[order], place[model.states][order].astype(int), model.actions[order])


def following(model, policy):
    """The reward process of a policy that gives each state an action."""
    rows = np.flatnonzero(model.actions == policy[model.states])
    return Model(model.P[rows], model.r[rows], model.states[rows], 0 * rows)


# Each with its large and its small size.
FAMILIES = {
    "garnet": (built_in("garnet"), 100_000, 1000),
    "maze": (built_in("maze"), 250_000, 1024),
    "inventory": (built_in("inventory"), 100_000, 1000),
    "queue": (built_in("queue"), 100_000, 1024),
    "timber": (built_in("timber"), 1_000_000, 1000),
    "dense": (built_in("dense"), 1000, 200),
    "replacement": (replacement, 200_000, 1000),
    "savings": (savings, 100_000, 1000),
    "layered": (layered, 200_000, 1000),
    "wide": (wide, 100_000, 1000),
}
