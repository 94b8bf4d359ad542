"""Markov chains and reward processes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _labels, _native
from ._frames import cells, is_frame
from ._labels import Floats, Indices
from ._models import MDP
from ._policies import checked_policy


class Trajectory(NamedTuple):
    """One sampled episode. `states` has one more entry than the other arrays."""

    states: Indices
    actions: Indices
    rewards: Floats
    returns: Floats
    log_probability: float
    terminated: bool


class Chain:
    """A Markov chain: a square transition matrix, or a model under a policy.

    With `rewards`, one for each state of the matrix, it is a reward process, which
    `valiter.evaluate` accepts. Where a method takes `start`, that is a state, a dict or
    Series of probabilities by state, or a distribution; the default is the model's. In a
    distribution, an episode that has ended rests in the state where it ended.

    A matrix whose diagonal is negative is a generator: its other entries are rates in continuous
    time, and `rewards` are per unit of time. A data frame goes by its labels, and a state with a
    column but no row is terminal. `terminal` is as in `MDP`.
    """

    def __init__(
        self,
        source: Any,
        policy: Any = None,
        *,
        rewards: Any = None,
        states: Iterable[object] | None = None,
        terminal: Any = None,
    ) -> None:
        if not isinstance(source, MDP):
            source = _reward_process(source, rewards, states, terminal)
        elif any(given is not None for given in (rewards, states, terminal)):
            raise ValueError("rewards, states and terminal go with a matrix; a model has its own")
        source._warn_if_counted()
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
        """r̃, so that q = pair_rewards + γ pair_matrix v."""
        return self._native.pair_rewards()

    @cached_property
    def policy_matrix(self) -> Any:
        """Π, states x pairs, as a SciPy matrix."""
        return _sparse(*self._native.policy_matrix())

    @cached_property
    def pairs(self) -> Indices:
        """The state and the action of each pair, as two columns."""
        return self._native.pairs().astype(np.int64).reshape(-1, 2)

    @property
    def recurrent_classes(self) -> list[Indices]:
        """The states of each set that the chain never leaves. A terminal state is one."""
        return [states.astype(np.int64) for states, _ in self._classes]

    @property
    def periods(self) -> list[int]:
        """The period of each recurrent class."""
        return [period for _, period in self._classes]

    @property
    def destinations(self) -> list[Indices]:
        """The states that each column of `absorption` stands for: the recurrent classes, and
        then each other state in which a transition ends the episode."""
        return [np.array(states, np.int64) for states in self._absorption[0]]

    def distribution(self, steps: float, start: Any = None) -> Floats:
        """The probability of each state after `steps` steps; with rates, after that time."""
        steps = steps if self.mdp._native.is_timed else count("steps", steps)
        return self._native.distribution(self.mdp._distribution(start), steps)

    def hitting_times(self, target: Any, *, bounds: bool = False) -> Any:
        """The expected steps, or time, from each state to `target`: a state, or several. It is 0
        there, and infinite wherever the chain may never arrive. `bounds=True` gives a pair: the
        times, and how far each may be from the truth."""
        found = self._native.hitting_times(self.mdp._find_states(target, "target"))
        return found if bounds else found[0]

    def absorption(self, *, bounds: bool = False) -> Any:
        """The chance of ending up in each of `destinations`, as states x destinations.
        `bounds=True` gives a pair: the chances, and how far each may be from the truth."""
        found = [column.reshape(self.mdp.n_states, -1).copy() for column in self._absorption[1]]
        return tuple(found) if bounds else found[0]

    def stationary(self, start: Any = None) -> Floats:
        """The long-run share of time in each state. `start` matters only with several classes."""
        return self._native.stationary(self.mdp._distribution(start))

    def occupancy(self, gamma: float, start: Any = None) -> Floats:
        """The discounted visits to each state, Σ_t γ^t Pr(S_t = s), not normalised."""
        return self._native.occupancy(self.mdp._distribution(start), gamma)

    def sample(
        self,
        episodes: int = 1,
        steps: int = 100,
        *,
        start: Any = None,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> list[Trajectory]:
        """Draws episodes of at most `steps` steps. Their returns are discounted by `gamma`,
        or else by the model's discount, if it has one."""
        gamma = next(given for given in (gamma, self.mdp.gamma, 1.0) if given is not None)
        counts = (count("episodes", episodes), count("steps", steps))
        drawn = self._native.sample(
            self.mdp._distribution(start), *counts, gamma, seed_or_any(seed)
        )
        return list(map(Trajectory._make, drawn))

    def log_probability(
        self, states: Iterable[Any], actions: Iterable[Any] | None = None, *, start: Any = None
    ) -> float:
        """The log probability of a trajectory, its start included; -inf if it is impossible.
        An integer array holds indices, and anything else labels."""
        mdp = self.mdp
        visited = _indices(states, mdp._state_axis)
        taken = None if actions is None else _indices(actions, mdp._action_axis)
        return self._native.log_probability(mdp._distribution(start), visited, taken)

    def __getstate__(self) -> tuple[MDP, list[Floats]]:
        return self.mdp, self._policies.weights()

    def __setstate__(self, state: tuple[MDP, list[Floats]]) -> None:
        mdp, weights = state
        Chain.__init__(self, mdp, _native.Policies(mdp._native, weights))

    def __repr__(self) -> str:
        return f"<Chain: {self.mdp.n_states:,} states>"

    @cached_property
    def _absorption(self) -> tuple[list[list[int]], tuple[Floats, Floats]]:
        return self._native.absorption()

    @cached_property
    def _classes(self) -> list[tuple[NDArray[np.uint32], int]]:
        return self._native.classes()


def _reward_process(matrix: Any, rewards: Any, states: Any, terminal: Any) -> MDP:
    if is_frame(matrix):
        matrices = [matrix]
    else:
        matrix = matrix if hasattr(matrix, "tocsr") else _labels.floats(matrix, "the matrix")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"a transition matrix must be square, not of shape {matrix.shape}")
        matrices = [matrix] if hasattr(matrix, "tocsr") else matrix[None]
    if rewards is not None and not (_labels.carries_labels(rewards) or hasattr(rewards, "iloc")):
        rewards = _labels.floats(rewards, "rewards").ravel()
        if not is_frame(matrix) and len(rewards) != matrix.shape[0]:
            raise ValueError(f"there are {len(rewards)} rewards for {matrix.shape[0]} states")
    entries = _labels.grid(matrix).numbers if is_frame(matrix) else matrix
    given = _arrays.Given.of(states, None, terminal, False)
    given = given._replace(has_rates=_is_generator(entries))
    return MDP(_arrays.from_arrays(matrices, rewards, "ass", given))._finish(None, None)


def _is_generator(matrix: Any) -> bool:
    """Whether some entries are negative, and the rows sum to 0 rather than 1."""
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else _labels.floats(matrix, "the matrix")
    if 0 in matrix.shape or not matrix.min() < 0:
        return False
    return bool(abs(matrix.sum()) < 0.1 * abs(matrix).sum())


def count(name: str, given: Any) -> int:
    if not (
        isinstance(given, int | float | np.number) and 0 <= given < 2**64 and given == int(given)
    ):
        raise ValueError(f"{name} is {given!r}; it must be a whole number, 0 or more")
    return int(given)


def seed_or_any(seed: Any) -> int:
    return int(np.random.default_rng().integers(2**63)) if seed is None else count("seed", seed)


def _indices(items: Any, axis: _labels.Axis) -> list[int]:
    is_index = isinstance(items, np.ndarray) and items.dtype.kind in "iu" and (items >= 0).all()
    return list((items if is_index else axis.indices(cells(items), or_position=True)).tolist())


def _sparse(entries: Floats, columns: Any, starts: Any, width: int) -> Any:
    from scipy.sparse import csr_matrix

    matrix = csr_matrix((entries, columns, starts), shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    return matrix
