"""Small random tables with several measures, and their arrays, for checks by other methods."""

import itertools
from typing import NamedTuple

import numpy as np

import valiter


class Table(NamedTuple):
    P: np.ndarray  # states x actions x states; a row's shortfall is its chance of ending
    measures: dict
    start: np.ndarray
    columns: dict

    def model(self, **options):
        return valiter.MDP.from_table(self.columns, start=self.start, **options)

    def policies(self):
        states, actions, _ = self.P.shape
        return map(np.array, itertools.product(range(actions), repeat=states))


def random_table(seed, states=6, actions=3, ending=0.0, reward="cost", successors=3):
    """Every state can follow every other at least rarely, unless the rows have few successors."""
    random = np.random.default_rng(seed)
    P = np.zeros((states, actions, states))
    measures = {name: np.zeros((states, actions)) for name in (reward, "downtime", "risk")}
    rows = []
    for state, action in np.ndindex(states, actions):
        following = [*random.choice(states, successors - 1), (state + 1) % states]
        chances = random.dirichlet(np.ones(successors)) * (1 - ending)
        outcomes = [(to, p, False) for to, p in zip(following, chances, strict=True)]
        for to, chance, ends in outcomes + [(state, ending, True)] * (ending > 0):
            paid = random.uniform(0, 10, 3)
            P[state, action, to] += 0 if ends else chance
            for name, amount in zip(measures, paid, strict=True):
                measures[name][state, action] += chance * amount
            rows.append((state, action, to, chance, ends, *paid))
    names = ["state", "action", "next_state", "probability", "terminated", *measures]
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    return Table(P, measures, random.dirichlet(np.ones(states)), columns)


def total(table, shares, paid, gamma=None, horizon=None, criterion=None):
    """What the policy with these probabilities, or one for each stage, earns from the start."""
    if horizon:
        values = np.zeros(len(table.P))
        for stage in np.broadcast_to(shares, (horizon, *paid.shape))[::-1]:
            values = (stage * (paid + (gamma or 1) * table.P @ values)).sum(axis=1)
        return table.start @ values
    P, r = np.einsum("sa,sat->st", shares, table.P), (shares * paid).sum(axis=1)
    if criterion == "average":
        return np.linalg.solve((np.eye(len(P)) - P + 1).T, np.ones(len(P))) @ r
    return table.start @ np.linalg.solve(np.eye(len(P)) - gamma * P, r)


QUESTIONS = [
    {"gamma": 0.9},
    {"gamma": 0.999},
    {"gamma": 1},
    {"criterion": "average"},
    {"horizon": 4, "gamma": 0.8},
]


def cases(count, **sizes):
    for seed, question in itertools.product(range(count), QUESTIONS):
        ending = 0.1 if question == {"gamma": 1} else 0
        reward = ["cost", "reward"][seed % 2]
        yield random_table(seed, ending=ending, reward=reward, **sizes), reward, question
