"""Markov chains and reward processes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._models import MDP
from ._policies import action_index, checked_policy, distribution, state_index

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Trajectory(NamedTuple):
    """One sampled episode. ``states`` has one more entry than the other arrays."""

    states: Integers
    actions: Integers
    rewards: Floats
    returns: Floats
    log_probability: float
    terminated: bool


class Chain:
    """A Markov chain: a square transition matrix, or a model under a policy.

    With ``rewards``, one for each state of the matrix, it is a reward process, which
    :func:`valiter.evaluate` accepts. Where a method takes ``start``, that is a state, a dict of
    states and probabilities, or a distribution; the default is the model's. In a distribution, an
    episode that has ended rests in the state where it ended.
    """

    def __init__(
        self,
        source: Any,
        policy: Any = None,
        *,
        rewards: Any = None,
        states: Iterable[object] | None = None,
    ) -> None:
        if not isinstance(source, MDP):
            shape = np.shape(source)
            if len(shape) != 2 or shape[0] != shape[1]:
                raise ValueError(f"a transition matrix must be square, not of shape {shape}")
            if hasattr(source, "iloc") and set(source.index) == set(source.columns):
                states = source.index if states is None else states
                rewards = rewards.loc[source.index] if hasattr(rewards, "iloc") else rewards
                source = source[source.index]
            if rewards is not None and np.size(rewards) != shape[0]:
                raise ValueError(f"there are {np.size(rewards)} rewards for {shape[0]} states")
            rows, zeros = np.arange(shape[0]), np.zeros(shape[0], np.int64)
            rewards = zeros if rewards is None else rewards
            source = MDP.from_pairs(source, rewards, rows, zeros, state_labels=states)
        elif rewards is not None or states is not None:
            raise ValueError("rewards and states go with a matrix; a model has its own")
        self.mdp: MDP = source
        self._policies = checked_policy(source, policy)
        self._native = _native.Process(source._native, self._policies)

    @cached_property
    def matrix(self) -> Any:
        """P_π, states x states, as a SciPy matrix. Rows leave out the chance of ending."""
        return _sparse(*self._native.matrix())

    @cached_property
    def rewards(self) -> Floats:
        """r_π, so that v = rewards + γ matrix v."""
        return self._native.rewards()

    @cached_property
    def pair_matrix(self) -> Any:
        """P, pairs x states, as a SciPy matrix."""
        return _sparse(*self._native.pair_matrix())

    @cached_property
    def pair_rewards(self) -> Floats:
        """r̃, so that q = pair_rewards + γ pair_matrix policy_matrix q."""
        return self._native.pair_rewards()

    @cached_property
    def policy_matrix(self) -> Any:
        """Π, states x pairs, as a SciPy matrix."""
        return _sparse(*self._native.policy_matrix())

    @cached_property
    def pairs(self) -> Integers:
        """The state and the action of each pair, as two columns."""
        return self._native.pairs().astype(np.int64).reshape(-1, 2)

    @property
    def recurrent_classes(self) -> list[Integers]:
        """The states of each set that the chain never leaves. A terminal state is one."""
        return [states.astype(np.int64) for states, _ in self._classes]

    @property
    def periods(self) -> list[int]:
        """The period of each recurrent class."""
        return [period for _, period in self._classes]

    def distribution(self, steps: int, start: Any = None) -> Floats:
        """The probability of each state after ``steps`` steps."""
        return self._native.distribution(distribution(self.mdp, start), _count("steps", steps))

    def stationary(self, start: Any = None) -> Floats:
        """The long-run share of time in each state. ``start`` matters only with several classes."""
        return self._native.stationary(distribution(self.mdp, start))

    def occupancy(self, gamma: float, start: Any = None) -> Floats:
        """The discounted visits to each state, Σ_t γ^t Pr(S_t = s), not normalised."""
        return self._native.occupancy(distribution(self.mdp, start), gamma)

    def sample(
        self,
        episodes: int = 1,
        steps: int = 100,
        *,
        start: Any = None,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> list[Trajectory]:
        """Draws episodes of at most ``steps`` steps. Their returns are discounted by ``gamma``,
        or else by the model's discount, if it has one."""
        gamma = next(given for given in (gamma, self.mdp.gamma, 1.0) if given is not None)
        counts = (_count("episodes", episodes), _count("steps", steps))
        seed = (
            int(np.random.default_rng().integers(2**63)) if seed is None else _count("seed", seed)
        )
        drawn = self._native.sample(distribution(self.mdp, start), *counts, gamma, seed)
        return list(map(Trajectory._make, drawn))

    def log_probability(
        self, states: Iterable[Any], actions: Iterable[Any] | None = None, *, start: Any = None
    ) -> float:
        """The log probability of a trajectory, its start included; -inf if it is impossible.
        An integer array holds indices, and anything else labels."""
        mdp = self.mdp
        visited = _indices(states) or [state_index(mdp, state) for state in states]
        taken = None
        if actions is not None:
            taken = _indices(actions) or [action_index(mdp, action) for action in actions]
        return self._native.log_probability(distribution(mdp, start), visited, taken)

    def __getstate__(self) -> tuple[MDP, list[Floats]]:
        return self.mdp, self._policies.weights()

    def __setstate__(self, state: tuple[MDP, list[Floats]]) -> None:
        mdp, weights = state
        Chain.__init__(self, mdp, _native.Policies(mdp._native, weights))

    def __repr__(self) -> str:
        return f"<Chain: {self.mdp.n_states:,} states>"

    @cached_property
    def _classes(self) -> list[tuple[NDArray[np.uint32], int]]:
        return self._native.classes()


def _count(name: str, count: Any) -> int:
    if not (
        isinstance(count, int | float | np.number) and 0 <= count < 2**64 and count == int(count)
    ):
        raise ValueError(f"{name} is {count!r}; it must be a whole number, 0 or more")
    return int(count)


def _indices(items: Any) -> list[int]:
    is_index = isinstance(items, np.ndarray) and items.dtype.kind in "iu" and (items >= 0).all()
    return list(items.tolist()) if is_index else []


def _sparse(entries: Floats, columns: Any, starts: Any, width: int) -> Any:
    from scipy.sparse import csr_matrix

    matrix = csr_matrix((entries, columns, starts), shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    return matrix
