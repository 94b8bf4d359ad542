"""The models of the planning benchmark, as a SciPy matrix with one row for each pair."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial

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


def lattice(size, dimensions):
    """The side of a grid of about `size` cells, and each cell's coordinates."""
    side = round(size ** (1 / dimensions))
    return side, np.indices([side] * dimensions).reshape(dimensions, -1).T


def cells(side, coordinates):
    """The numbers of the cells at `coordinates`, or of the nearest on the grid."""
    axes = np.moveaxis(coordinates, -1, 0)
    return np.ravel_multi_index(axes, [side] * len(axes), mode="clip")


def stations(size):
    """Three queues in a line. One spare worker helps at any of them, and jobs may be refused."""
    side, jobs = lattice(size, 3)
    after = jobs[:, None] + np.array([[1, 0, 0], [-1, 1, 0], [0, -1, 1], [0, 0, -1], [0, 0, 0]])
    fits = ((after >= 0) & (after < side)).all(axis=2)
    events = np.where(fits, cells(side, after), np.arange(len(jobs))[:, None])
    admits, helped = np.divmod(np.arange(6), 3)
    rates = np.column_stack([0.22 * admits, 0.18 + 0.14 * np.eye(3)[helped]])
    rewards = 10 * rates[:, 0] * fits[:, :1] - (jobs @ [1, 1.5, 2])[:, None] / side
    chances = np.column_stack([rates, 1 - rates.sum(axis=1)])
    return packed(np.repeat(events[:, None], 6, axis=1), chances, rewards)


def cube(size):
    """A grid in three dimensions; each action has a random reward and three random directions."""
    rng, (side, cell) = np.random.default_rng(0), lattice(size, 3)
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    successors = cells(side, cell[:, None, None] + steps[rng.integers(6, size=(len(cell), 3, 3))])
    shape = successors.shape[:2]
    return packed(successors, rng.dirichlet(np.ones(3), shape), rng.normal(size=shape))


def bandit(size):
    """The wins and losses seen on two Bernoulli arms; beliefs freeze after so many pulls."""
    pulls = round((24 * size) ** 0.25 - 2.5)
    side, counts = lattice((pulls + 1) ** 4, 4)
    is_state = counts.sum(axis=1) <= pulls
    counts, numbers = counts[is_state], np.cumsum(is_state) - 1
    learns = (counts.sum(axis=1) < pulls)[:, None, None]
    successors = numbers[cells(side, counts[:, None] + learns * np.eye(4, dtype=int))]
    beliefs = counts.reshape(-1, 2, 2) + 1
    chances = beliefs / beliefs.sum(axis=2, keepdims=True)
    return packed(successors.reshape(-1, 2, 2), chances, chances[:, :, 0])


def reservoir(size):
    """A dam's level in each of 52 weeks, with seasonal rain and prices, and eight releases."""
    levels = size // 52
    unit = max(1, levels // 100)
    week, level = np.divmod(np.arange(52 * levels), levels)
    season = np.sin(2 * np.pi * week / 52)[:, None]
    rain = (unit * (1 + 0.8 * season) * [0.5, 1.5, 2.5, 4, 7]).astype(int)
    kept = level[:, None] - unit * np.arange(8)
    successors = np.clip(kept[:, :, None] + rain[:, None], 0, levels - 1)
    successors += ((week + 1) % 52 * levels)[:, None, None]
    power = np.sqrt(np.arange(8) * (0.5 + level[:, None] / levels))
    return packed(successors, [0.15, 0.3, 0.3, 0.2, 0.05], (1 - 0.4 * season) * power, kept >= 0)


def roads(size):
    """Certain travel between scattered towns, at a cost of the distance, until a depot."""
    towns = np.random.default_rng(0).random((size, 2)) * np.sqrt(size)
    towns = towns[np.lexsort((towns[:, 0], towns[:, 1] // 2))]
    starts, ends = spatial.Delaunay(towns).vertex_neighbor_vertices
    states = np.repeat(np.arange(size), np.diff(starts))
    ends = np.where(states == size // 3, states, ends)
    P = sparse.csr_matrix((np.ones(len(ends)), ends, np.arange(len(ends) + 1)), (len(ends), size))
    distances = np.linalg.norm(towns[states] - towns[ends], axis=1)
    return Model(P, -distances, states, np.arange(len(ends)) - starts[states])


def hubs(size):
    """Pages in sites of 500. Links favour a site's first pages; a few go to the largest hubs."""
    rng, shape = np.random.default_rng(0), (size, 4, 5)
    local = np.arange(size)[:, None, None] // 500 * 500 + 500 ** rng.random(shape)
    successors = np.where(rng.random(shape) < 0.02, 500 * rng.zipf(1.5, shape) % size, local - 1)
    rewards = rng.random((size, 4)) * rng.random(size // 500).repeat(500)[:, None]
    return packed(successors.astype(int), rng.dirichlet(np.ones(5), shape[:2]), rewards)


def household(size):
    """Seven incomes and a grid of assets; any level that can be afforded may be carried over."""
    levels = size // 7
    assets, income = np.divmod(np.arange(levels * 7), 7)
    spent = (0.4 + 0.2 * income)[:, None] + 20 * (
        1.01 * assets[:, None] - np.arange(levels)
    ) / levels
    chances = np.exp(-((np.arange(7) - 0.6 - 0.8 * income[:, None, None]) ** 2))
    successors = np.arange(levels * 7).reshape(1, levels, 7).repeat(levels * 7, axis=0)
    chances /= chances.sum(axis=2, keepdims=True)
    return packed(successors, chances, np.log(spent.clip(1e-9)), spent > 0)


def pendulum(size):
    """Swinging up with five torques, on a grid of angles and speeds with linear interpolation."""
    side, cell = lattice(size, 2)
    angle, speed = 2 * np.pi * cell[:, :1] / side - np.pi, 16 * cell[:, 1:] / (side - 1) - 8
    torque = np.linspace(-2, 2, 5)
    later = np.clip(speed + 0.75 * np.sin(angle) + 0.15 * torque, -8, 8)
    x, y = (angle + 0.05 * later + np.pi) * side / (2 * np.pi), (later + 8) * (side - 1) / 16
    x, y, right, up = x[..., None], y[..., None], np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    successors = (np.floor(x) + right) % side * side + np.minimum(np.floor(y) + up, side - 1)
    chances = abs(1 - right - x % 1) * abs(1 - up - y % 1)
    rewards = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2) / 10
    return packed(successors.astype(int), chances, rewards)


def products(size):
    """The stocks of two products that share the fixed cost of a delivery."""
    side, stock = lattice(size, 2)
    orders, demands = lattice(9, 2)[1] * (side // 8), lattice(9, 2)[1] * [1, 2]
    held = stock[:, None] + orders
    chances = np.outer([0.3, 0.5, 0.2], [0.4, 0.4, 0.2]).ravel()
    sales = np.minimum(held[:, :, None], demands) @ [1.0, 0.7] @ chances
    rewards = sales - held.sum(axis=2) / side - 3 * orders.any(axis=1) - 0.3 * orders.sum(axis=1)
    successors = cells(side, held[:, :, None] - demands)
    return packed(successors, chances, rewards, (held < side).all(axis=2))


def epidemic(size):
    """The susceptible and the infected, one event at a time, under three levels of restriction."""
    side, people = lattice(size, 2)
    well, ill = people.T[:, :, None] / side
    events = cells(side, people[:, None] + np.array([[-1, 1], [0, -1], [1, 0], [0, 0]]))
    infections = 0.6 * well * (ill + 0.01) * [1, 0.6, 0.3]
    rates = np.stack(np.broadcast_arrays(infections, 0.2 * ill, 0.03 * (1 - well)), axis=2)
    chances = np.concatenate([rates, 1 - rates.sum(axis=2, keepdims=True)], axis=2)
    rewards = -ill - 4 * np.maximum(ill - 0.3, 0) - [0, 0.02, 0.08]
    return packed(np.repeat(events[:, None], 3, axis=1), chances, rewards)


def servers(size):
    """A ring of servers, each up or down. Failures spread, and one server at a time is repaired."""
    count = round(np.log2(size))
    state = np.arange(2**count)
    up = state[:, None] >> np.arange(count) & 1
    fails = up * (0.05 + 0.25 * (1 - np.roll(up, 1, axis=1)))
    flips = (fails[:, None] + 3 * (1 - up[:, None]) * np.eye(count)) / (3 + 0.3 * count)
    chances = np.concatenate([flips, 1 - flips.sum(axis=2, keepdims=True)], axis=2)
    events = state[:, None] ^ np.append(1 << np.arange(count), 0)
    legal = (up == 0) | (np.arange(count) == 0)
    successors = np.repeat(events[:, None], count, axis=1)
    return packed(successors, chances, (up @ np.linspace(1, 2, count))[:, None] / count, legal)


def battery(size):
    """A battery that trades over the 24 hours of a day, at a price that tends to its mean."""
    side = round((size / 24) ** 0.5)
    hour, charge, price = np.indices((24, side, side)).reshape(3, -1, 1)
    bought = np.arange(-3, 4) * max(1, side // 12)
    shocks = np.arange(-2, 3) * max(1, side // 20)
    later = np.clip(np.rint(0.9 * price + 0.05 * side) + shocks, 0, side - 1).astype(int)
    held = np.clip(charge + bought, 0, side - 1)
    successors = (((hour + 1) % 24 * side + held) * side)[:, :, None] + later[:, None]
    cost = (1 + price / side + 0.5 * np.sin(hour * np.pi / 12)) * (bought + 0.05 * abs(bought))
    chances = [0.1, 0.2, 0.4, 0.2, 0.1]
    return packed(successors, chances, -10 * cost / side, held == charge + bought)


def dice(size):
    """Games of Pig in a row: roll for a larger stake, which a one loses, or add it to the score."""
    side, points = lattice(size, 2)
    score, stake = points.T[:, :, None]
    wins = score + stake >= side
    rolled = score * side + np.minimum(stake + np.arange(1, 7), side - 1) * (np.arange(6) > 0)
    banked = np.where(wins, 0, (score + stake) * side).repeat(6, axis=1)
    rewards = np.hstack([0 * stake - 0.01, 10 * wins + stake / side - 0.06])
    return packed(np.stack([rolled, banked], axis=1), 1 / 6, rewards)


def careers(size):
    """A skill that grows at work and fades without, and a wage that may be given up for offers."""
    skill, wage = np.divmod(np.arange(size // 50 * 50)[:, None], 50)
    top, offers = size // 50 - 1, np.arange(50)
    works = np.hstack([np.minimum(skill + 1, top) * 50 + wage, skill * 50 + wage, skill * 50])
    successors = np.stack([works[:, offers % 3], np.maximum(skill - 2, 0) * 50 + offers], axis=1)
    drawn = np.exp(-(((offers - 15) / 10) ** 2))
    chances = np.stack([np.pad([0.2, 0.77, 0.03], (0, 47)), drawn / drawn.sum()])
    return packed(successors, chances, np.hstack([wage / 25 * (1 + skill / top), 0 * wage + 0.4]))


def fishery(size):
    """A stock of fish that regrows by Ricker's curve, with noise, after one of eight harvests."""
    stock, share = np.arange(size)[:, None] / size, np.arange(8) / 10
    left = stock * (1 - share)
    grown = (left * np.exp(0.8 * (1 - 1.4 * left)))[:, :, None] * np.exp(np.linspace(-0.2, 0.2, 5))
    successors = np.minimum(np.ceil(grown * size), size - 1).astype(int)
    return packed(successors, [0.1, 0.2, 0.4, 0.2, 0.1], share * (10 * stock - 1))


def courier(size):
    """A van on a grid with slips drives to one of 12 addresses, and is then given another."""
    side, cell = lattice(size / 12, 2)
    addresses = np.random.default_rng(0).choice(side**2, 12, replace=False)
    target, place = np.divmod(np.arange(12 * side**2)[:, None, None], side**2)
    steps = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[:, None] * np.array([[1], [1], [0]])
    driven = target * side**2 + cells(side, cell[place] + steps)
    arrived = place == addresses[target]
    successors = np.where(arrived, (target + [1, 5, 7]) % 12 * side**2 + place, driven)
    return packed(successors, [0.5, 0.3, 0.2], np.where(arrived[:, 0], side, -1))


def radio(size):
    """A sensor's packets and harvested energy, with a channel of four states and four powers."""
    side = round((size / 4) ** 0.5)
    packets, energy, channel = np.indices((side, side, 4)).reshape(3, -1, 1, 1)
    power, (arrives, harvest, turn) = np.arange(4)[:, None], np.indices((2, 2, 2)).reshape(3, -1)
    waiting = np.clip(packets - power * (1 + channel) // 2 + 3 * arrives, 0, side - 1)
    stored = np.clip(energy - power + 2 * harvest, 0, side - 1)
    successors = (waiting * side + stored) * 4 + (channel + turn) % 4
    rewards = -(packets[:, 0] / side) - 0.01 * power.T
    return packed(successors, np.where(turn, 0.05, 0.2), rewards, energy[:, 0] >= power.T)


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
    "stations": (stations, 64_000, 1000),
    "cube": (cube, 64_000, 1000),
    "bandit": (bandit, 250_000, 1000),
    "reservoir": (reservoir, 52_000, 1040),
    "roads": (roads, 200_000, 1000),
    "hubs": (hubs, 100_000, 1000),
    "household": (household, 3500, 700),
    "pendulum": (pendulum, 90_000, 1024),
    "products": (products, 22_500, 1024),
    "epidemic": (epidemic, 90_000, 1024),
    "servers": (servers, 32_768, 1024),
    "battery": (battery, 60_000, 1176),
    "dice": (dice, 160_000, 1024),
    "careers": (careers, 50_000, 1000),
    "fishery": (fishery, 100_000, 1000),
    "courier": (courier, 120_000, 972),
    "radio": (radio, 90_000, 1024),
}
