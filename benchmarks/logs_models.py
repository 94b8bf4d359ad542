"""Families of true models, each with the behaviour that its logs record.

The method was made on ``TUNED``, and one constant was moved on seeing ``CHECKED``. Nothing was
set on ``UNSEEN``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

Array = Any


class Truth(NamedTuple):
    """Arrays go by state, action and next state. With ``ends``, the last state is the end."""

    P: Array
    R: Array
    behaviour: Array
    gamma: float
    noise: Array = 0.0
    ends: bool = False
    is_skewed: bool = False

    def rewards(self) -> Array:
        return (self.P * self.R).sum(axis=2)

    def values(self, policy: Array) -> Array:
        """``policy`` holds the chance of each action. With ``gamma`` 1 and no end, the gains."""
        P, r = np.einsum("sa,sat->st", policy, self.P), (policy * self.rewards()).sum(axis=1)
        if self.gamma == 1 and not self.ends:
            return np.linalg.matrix_power((P + np.eye(len(P))) / 2, 2**20) @ r
        P[:, -1] *= not self.ends
        return np.linalg.solve(np.eye(len(P)) - self.gamma * (1 - 1e-9) * P, r)

    def q(self) -> Array:
        """By policy iteration. For the gain, a discount near 1 ranks the actions alike."""
        near = self if self.gamma < 1 or self.ends else self._replace(gamma=1 - 1e-5)
        states, actions = self.behaviour.shape
        policy = self.behaviour
        for _ in range(100):
            values = near.values(policy)
            q = self.rewards() + near.gamma * self.P @ values
            if (q.max(axis=1) <= values + 1e-7 * np.abs(q).max() * (1.01 - near.gamma)).all():
                break
            policy = np.eye(actions)[q.argmax(axis=1)]
        return q

    def log(self, rng: Generator, steps: int) -> dict[str, Array]:
        """Units start anywhere, and are followed for ten steps or to their end."""
        states, actions = self.behaviour.shape
        state, rows = rng.integers(states - self.ends, size=max(steps // 10, 1)), []

        def draw(chances: Array) -> Array:
            found = (rng.random((len(chances), 1)) > chances.cumsum(axis=1)).sum(axis=1)
            return np.minimum(found, chances.shape[1] - 1)

        for _ in range(10):
            action = draw(self.behaviour[state])
            after = draw(self.P[state, action])
            noise = rng.normal(size=len(state))
            noise = (np.exp(noise) - np.exp(0.5)) / 2.16 if self.is_skewed else noise
            noise *= np.broadcast_to(self.noise, (states, actions))[state, action]
            reward = np.broadcast_to(self.R, self.P.shape)[state, action, after] + noise
            ended = (after == states - 1) & self.ends
            rows.append((state, action, after, reward, ended))
            state = np.where(ended, rng.integers(states - self.ends, size=len(state)), after)
        names = ("state", "action", "next_state", "reward", "terminated")
        return dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


def uniform(states: int, actions: int) -> Array:
    return np.full((states, actions), 1 / actions)


def mostly(policy: Array, actions: int, otherwise: float) -> Array:
    return np.eye(actions)[policy] * (1 - otherwise) + otherwise / actions


def from_moves(states: int, actions: int, moves: Callable[[int, int], Any]) -> Array:
    """``moves`` gives pairs of a next state, which is clipped, and its chance."""
    P = np.zeros((states, actions, states))
    for state, action in np.ndindex(states, actions):
        for after, chance in moves(state, action):
            P[state, action, min(max(after, 0), states - 1)] += chance
    return P


def dense(rng: Generator) -> Truth:
    return Truth(rng.dirichlet(np.ones(8), (8, 3)), rng.random((8, 3, 1)), uniform(8, 3), 0.9)


def lopsided(rng: Generator) -> Truth:
    """The behaviour favours one action at random."""
    P, R = rng.dirichlet(np.full(6, 0.3), (6, 3)), rng.normal(size=(6, 3, 1))
    return Truth(P, R, mostly(rng.integers(3, size=6), 3, 0.15), 0.9)


def garnet(rng: Generator, states: int = 20, actions: int = 4, noise: float = 0.5) -> Truth:
    def moves(*_: int) -> Any:
        return zip(rng.choice(states, 3, replace=False), rng.dirichlet(np.ones(3)), strict=True)

    P, R = from_moves(states, actions, moves), rng.random((states, actions, 1))
    return Truth(P, R, rng.dirichlet(np.ones(actions), states), 0.95, noise)


def large_garnet(rng: Generator) -> Truth:
    return garnet(rng, 50, 3, 0.3)


def expert(rng: Generator) -> Truth:
    """A garnet whose behaviour is right in most states."""
    truth = garnet(rng, 10, 3, 0.3)
    habit = np.where(rng.random(10) < 0.3, rng.integers(3, size=10), truth.q().argmax(axis=1))
    return truth._replace(behaviour=mostly(habit, 3, 0.2))


def noisy(rng: Generator) -> Truth:
    P, R = rng.dirichlet(np.full(5, 0.5), (5, 2)), rng.normal(size=(5, 2, 1))
    return Truth(P, R, uniform(5, 2), 0.9, 1.0)


def ties(rng: Generator) -> Truth:
    """All actions are the same, so whatever choosing gains is optimism."""
    P, R = rng.dirichlet(np.ones(10), (10, 1)).repeat(5, axis=1), rng.normal(size=(10, 1, 1))
    return Truth(P, R, uniform(10, 5), 0.9, 1.0)


def bandit(rng: Generator) -> Truth:
    R = rng.normal(size=(1, 10, 1)) * rng.choice([0, 0.2])
    return Truth(np.ones((1, 10, 1)), R, uniform(1, 10), 0.9, 1.0)


def servicing(rng: Generator) -> Truth:
    """Keep, service or replace a machine. The service is seldom tried, and often best."""
    wear, cure, risks = rng.uniform(0.15, 0.35), rng.uniform(0.4, 0.9), rng.uniform(0.005, 0.03, 6)

    def moves(s: int, action: int) -> Any:
        keep = [(s + 1, wear), (5, risks[s] * s), (s, 1 - wear - risks[s] * s)]
        service = [(s - 2, cure), (s, 0.7 * (1 - cure)), (s + 1, 0.3 * (1 - cure))]
        return [keep, service, [(0, 1)]][action]

    s, broken = np.arange(6), np.arange(6) == 5
    service = rng.uniform(300, 700, 6) + 60 * s + 1000 * broken
    costs = np.stack([50 * s + 1500 * broken, service, 2000 + 600 * broken], axis=1)
    habit = mostly(np.array([0, 0, 0, 0, rng.integers(2), 2]), 3, 0.1)
    return Truth(
        from_moves(6, 3, moves), -costs[..., None], habit, 0.95, costs * rng.choice([0, 0.2])
    )


def overhauling(rng: Generator) -> Truth:
    """Keep, overhaul or replace. The overhaul is seldom tried, and can break the machine."""
    wear, cure, risks = rng.uniform(0.15, 0.35), rng.uniform(0.3, 0.7), rng.uniform(0.01, 0.05, 4)

    def moves(s: int, action: int) -> Any:
        keep = [(s + 1, wear), (3, risks[s] * s), (s, 1 - wear - risks[s] * s)]
        overhaul = [(0, cure), (s, 0.6 * (1 - cure)), (3, 0.4 * (1 - cure))]
        return [keep, overhaul, [(0, 1)]][action]

    s, broken = np.arange(4), np.arange(4) == 3
    overhaul = rng.uniform(800, 1600, 4) + 1000 * broken
    costs = np.stack([100 * s * s + 1500 * broken, overhaul, 2500 + 800 * broken], axis=1)
    habit = np.array([[97, 2, 1], [93, 4, 3], [60, 5, 35], [2, 5, 93]]) / 100
    return Truth(
        from_moves(4, 3, moves), -costs[..., None], habit, 0.95, costs * rng.choice([0, 0.25])
    )


def river(rng: Generator) -> Truth:
    """A small reward downstream, and a large one that is hard to reach."""
    up, R = rng.uniform(0.25, 0.5), np.zeros((6, 2, 6))
    P = from_moves(
        6, 2, lambda s, a: [(s + 1, up), (s - 1, 0.1), (s, 0.9 - up)] if a else [(s - 1, 1)]
    )
    R[0, 0, 0], R[5, 1, 5] = rng.uniform(0.05, 0.4), 1
    return Truth(P, R, np.tile([0.35, 0.65], (6, 1)), 0.95)


def inventory(rng: Generator) -> Truth:
    demand = stats.poisson.pmf(np.arange(15), rng.uniform(1.5, 3.5))
    demand /= demand.sum()
    P = from_moves(12, 4, lambda s, a: [(min(s + 2 * a, 11) - k, p) for k, p in enumerate(demand)])
    s, a, left = np.ogrid[:12, :4, :12]
    stock = np.minimum(s + 2 * a, 11)
    R = 5 * (stock - left) - 2 * (stock - s) - 2 * (a > 0) - 0.3 * left
    return Truth(P, R, mostly(np.clip((7 - np.arange(12)) // 2, 0, 3), 4, 0.3), 0.95)


def crashes(rng: Generator) -> Truth:
    """Every action has a small chance of a long and dear crash."""
    risk, R = rng.uniform(0, 0.1, (8, 3, 1)), rng.random((8, 3, 1))
    P = np.concatenate([(1 - risk) * rng.dirichlet(np.full(7, 0.5), (8, 3)), risk], axis=2)
    P[7], R[7] = [0.3, 0, 0, 0, 0, 0, 0, 0.7], -3
    return Truth(P, R, rng.dirichlet(np.full(3, 2), 8), 0.95, 0.2)


def on_grid(side: int, slip: float, exits: set[int]) -> Array:
    def moves(s: int, a: int) -> Any:
        if s in exits or s == side * side:
            return [(side * side, 1)]
        steps = [[(0, 1), (1, 0), (0, -1), (-1, 0)][(a + turn) % 4] for turn in (0, 1, 3)]
        cells = np.clip(np.add(divmod(s, side), steps), 0, side - 1) @ [side, 1]
        return zip(cells, [1 - 2 * slip, slip, slip], strict=True)

    return from_moves(side * side + 1, 4, moves)


def lake(rng: Generator) -> Truth:
    P = on_grid(4, rng.choice([0.1, 1 / 3]), {15, *rng.choice(np.arange(1, 15), 3, replace=False)})
    return Truth(P, (np.arange(17) == 15)[:, None, None] * 1.0, uniform(17, 4), 0.99, ends=True)


def admission(rng: Generator) -> Truth:
    """A queue may turn arrivals away. It is judged by its reward per step."""
    come, go = rng.uniform(0.3, 0.5), rng.uniform(0.3, 0.5)
    P = from_moves(8, 2, lambda s, a: [(s + a, come), (s - 1, go), (s, 1 - come - go)])
    s, _, after = np.ogrid[:8, :2, :8]
    R = rng.uniform(3, 8) * (after > s) - 0.5 * s
    return Truth(P, R, np.tile([0.3, 0.7], (8, 1)), 1.0)


def customers(rng: Generator) -> Truth:
    """Three offers to five grades of customer, whose spending is log-normal."""
    lift = rng.uniform(0, 0.12, (5, 3)) * [0, 1, 2]
    P = from_moves(
        5, 3, lambda s, a: [(s + 1, 0.15 + lift[s, a]), (s - 1, 0.3), (s, 0.55 - lift[s, a])]
    )
    spent = 10 * np.arange(1, 6)[:, None] * rng.uniform(0.9, 1.2, (5, 3))
    return Truth(
        P,
        (spent - [0, 3, 8])[..., None],
        np.tile([0.7, 0.2, 0.1], (5, 1)),
        0.9,
        spent / 2,
        is_skewed=True,
    )


def clinic(rng: Generator) -> Truth:
    """Three treatments for five grades of illness, until death."""
    better, toll = rng.uniform(0.05, 0.35, (6, 3)), rng.uniform(0, 0.03, (6, 3))

    def moves(s: int, a: int) -> Any:
        dies = 1 if s == 5 else 0.01 * s * s + toll[s, a]
        lives = [(s - 1, better[s, a]), (min(s + 1, 4), 0.25), (s, 0.75 - better[s, a])]
        return [(5, dies), *((after, (1 - dies) * chance) for after, chance in lives)]

    R = (1 - np.arange(6)[:, None] / 5) * rng.uniform(0.85, 1, (6, 3))
    habit = mostly(np.array([0, 0, 1, 1, 2, 2]), 3, 0.45)
    return Truth(from_moves(6, 3, moves), R[..., None], habit, 0.97, 0.1, ends=True)


def forest(rng: Generator) -> Truth:
    fire = rng.uniform(0.03, 0.2)
    P = from_moves(10, 2, lambda s, cut: [(0, 1)] if cut else [(0, fire), (s + 1, 1 - fire)])
    worth = np.arange(10) ** 1.5 * rng.uniform(0.7, 1.3, 10)
    R = np.stack([np.arange(10) == 9, worth], axis=1)
    return Truth(P, R[..., None], np.tile([0.85, 0.15], (10, 1)), 0.9, R * 0.3)


def buses(rng: Generator) -> Truth:
    """Replace an engine, more likely the further it has run."""
    miles = list(enumerate(rng.dirichlet([7, 12, 1])))
    P = from_moves(30, 2, lambda s, new: [((0 if new else s) + k, p) for k, p in miles])
    costs = np.stack([rng.uniform(0.05, 0.2) * np.arange(30), np.full(30, 10.0)], axis=1)
    replaced = 0.03 + 0.3 * np.arange(30) / 30
    return Truth(P, -costs[..., None], np.stack([1 - replaced, replaced], axis=1), 0.95, 1.0)


def errands(rng: Generator) -> Truth:
    """The way across a grid whose cells take uncertain times, without a discount."""
    times = np.append(rng.uniform(1, 4, 16), 0)[:, None]
    habit = np.tile([0.35, 0.35, 0.15, 0.15], (17, 1))
    return Truth(on_grid(4, 0.1, {15}), -times[..., None], habit, 1.0, times * 0.3, ends=True)


def wide(rng: Generator) -> Truth:
    """Sixty states that can all follow each other, with rewards for the state that is entered."""
    P, R = rng.dirichlet(np.full(60, 0.2), (60, 2)), rng.normal(size=(1, 1, 60))
    return Truth(P, R + rng.normal(0, 0.2, (60, 2, 1)), rng.dirichlet([3, 3], 60), 0.9, 0.5)


def reservoir(rng: Generator) -> Truth:
    """Release up to two units of water, which pay less and less."""
    rain = list(enumerate(rng.dirichlet([4, 3, 2, 1])))
    P = from_moves(9, 3, lambda s, a: [(max(s - a, 0) + k, p) for k, p in rain])
    s, a = np.ogrid[:9, :3]
    R = np.sqrt(np.minimum(a, s)) - rng.uniform(0.5, 2) * (s == 8)
    return Truth(P, R[..., None], mostly(np.arange(9) // 3, 3, 0.5), 0.95, 0.2)


def tutoring(rng: Generator) -> Truth:
    """Four lessons, of which one suits each level best, until the pupil passes."""
    pace = rng.beta(2, 6, (7, 4))
    P = from_moves(7, 4, lambda s, a: [(s + 1, pace[s, a]), (s, 1 - pace[s, a])])
    hours = rng.uniform(0.8, 1.2, (7, 4, 1)) * (np.arange(7) < 6)[:, None, None]
    return Truth(P, -hours, rng.dirichlet(np.full(4, 2), 7), 0.98, 0.3, ends=True)


def sticky(rng: Generator) -> Truth:
    """Twelve states that mostly stay as they are, judged by the reward per step."""
    P = 0.6 * np.eye(12)[:, None] + 0.4 * rng.dirichlet(np.full(12, 0.4), (12, 3))
    return Truth(P, rng.exponential(size=(12, 3, 1)), rng.dirichlet(np.ones(3), 12), 1.0, 0.5)


def collections(rng: Generator) -> Truth:
    """Wait, write or call about a debt that ages, until it is paid or written off."""
    paid = rng.uniform(0.7, 1.3, (7, 3)) * [0.12, 0.18, 0.25] * 0.85 ** np.arange(7)[:, None]
    P = from_moves(7, 3, lambda s, a: [(6, paid[s, a]), (s + 1, 0.5), (s, 0.5 - paid[s, a])])
    R = np.zeros((7, 3, 7))
    R[:5, :, 6] = 100
    R[:6] -= np.array([0, 2, 7])[:, None]
    return Truth(P, R, np.tile([0.6, 0.3, 0.1], (7, 1)), 0.99, ends=True)


def ring(rng: Generator) -> Truth:
    """Twenty-five states in a circle, and a walk that can lean either way."""
    lean = rng.uniform(0.55, 0.8)
    P = from_moves(
        25, 2, lambda s, a: [((s + 2 * a - 1) % 25, lean), ((s + 1 - 2 * a) % 25, 1 - lean)]
    )
    R = np.sin(np.arange(25) * 2 * np.pi / 25)[:, None, None] + rng.normal(0, 0.3, (25, 2, 1))
    return Truth(P, R, rng.dirichlet([2, 2], 25), 0.9, 0.5)


TUNED = [dense, lopsided, garnet, large_garnet, expert, noisy, ties, bandit]
TUNED += [servicing, overhauling, river, inventory, crashes, lake]
CHECKED = [admission, customers, clinic, forest, buses, errands, wide]
UNSEEN = [reservoir, tutoring, sticky, collections, ring]
