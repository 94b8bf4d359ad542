"""Models: from files, arrays, tables, Gymnasium, functions and the built-in catalogue."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _frames, _native

Path = str | PathLike[str]
MAKERS = (
    "valiter.read, valiter.model, or MDP.from_arrays, from_pairs, from_table, from_gymnasium or "
    "from_function"
)


class ModelNote(UserWarning):
    """Something to know about how a model was read, such as a state taken as terminal."""


class MDP:
    """A validated Markov decision process. With one action in each state it is a reward process.

    Make one with :func:`read`, :func:`model` or a ``from_`` method. Most of them take:

    - ``start``: a state, a dict of states and probabilities, or one probability for each state;
    - ``terminal``: a state, or a list of states, at which episodes end;
    - ``gamma``: the discount to use when a solver is given none;
    - ``minimize``: whether the rewards are costs.
    """

    def __init__(self, native: object = None, *_: object) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError(f"make an MDP with {MAKERS}")
        self._native: _native.Model = native

    @classmethod
    def from_pairs(
        cls,
        P: Any,
        r: ArrayLike,
        states: ArrayLike,
        actions: ArrayLike,
        *,
        state_labels: Iterable[object] | None = None,
        action_labels: Iterable[object] | None = None,
        start: Any = None,
        terminal: Any = None,
        gamma: float | None = None,
        minimize: bool = False,
    ) -> MDP:
        """Row ``i`` of ``P``, sparse or dense, and ``r[i]`` belong to ``actions[i]`` in
        ``states[i]``. A state that has no row is terminal."""
        mdp = cls(_arrays.from_pairs(P, r, states, actions))
        mdp._native.set_labels(_texts(state_labels), _texts(action_labels))
        return mdp._finish(start, terminal, gamma, minimize)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        layout: str | None = None,
        *,
        state_labels: Iterable[object] | None = None,
        action_labels: Iterable[object] | None = None,
        start: Any = None,
        terminal: Any = None,
        gamma: float | None = None,
        minimize: bool = False,
    ) -> MDP:
        """``P`` is (A, S, S), (S, A, S) or (S, S, A), for ``layout`` "ass", "sas" or "ssa", or a
        list of one sparse matrix for each action. ``R`` is (S,), (S, A), shaped like ``P``, or a
        list of one matrix for each action. A reward of -inf makes an action unavailable."""
        mdp = cls(_arrays.from_arrays(P, R, layout, minimize))
        mdp._native.set_labels(_texts(state_labels), _texts(action_labels))
        return mdp._finish(start, terminal, gamma, minimize)

    @classmethod
    def from_table(
        cls,
        frame: Any,
        *,
        columns: Mapping[str, object] | None = None,
        select: Mapping[str, object] | None = None,
        reward: str | None = None,
        start: Any = None,
        terminal: Any = None,
        gamma: float | None = None,
        minimize: bool | None = None,
    ) -> MDP:
        """A transition table in pandas, Polars, Arrow or a dict of columns, read as a file is."""
        reading = _reading(terminal, reward, columns, select)
        native = _native.from_columns(*_frames.columns(frame), reading)
        return cls(native)._finish(start, None, gamma, minimize)

    @classmethod
    def from_gymnasium(cls, env: Any, *, gamma: float | None = None) -> MDP:
        """The table ``env.unwrapped.P``, with the start distribution and the time limit. ``env``
        may also be a Gymnasium id, or such a table itself."""
        if isinstance(env, str):
            import gymnasium

            env = gymnasium.make(env.removeprefix("gym:"))
        inner = getattr(env, "unwrapped", env)
        table = env if isinstance(env, dict | list) else getattr(inner, "P", None)
        if table is None:
            raise ValueError(f"{inner} has no transition table P; learn it with valiter.train")
        spaces = (getattr(inner, name, None) for name in ("observation_space", "action_space"))
        n_states, n_actions = (int(getattr(space, "n", 0)) for space in spaces)
        mdp = cls(_native.from_gymnasium(table, (n_states, n_actions)))
        mdp._native.max_episode_steps = getattr(
            getattr(env, "spec", None), "max_episode_steps", None
        )
        return mdp._finish(getattr(inner, "initial_state_distrib", None), None, gamma, None)

    @classmethod
    def from_function(
        cls,
        start: Hashable | Mapping[Any, float] | list[Any],
        actions: Callable[[Any], Iterable[Any] | None] | Iterable[Any],
        outcomes: Callable[[Any, Any], Iterable[Any]],
        *,
        max_states: int = 1_000_000,
        progress: bool = True,
        gamma: float | None = None,
        minimize: bool = False,
    ) -> MDP:
        """Explores the states that can be reached from ``start``: one state, a list of equally
        likely ones, or a dict of states and probabilities. States and actions are any hashable
        objects. ``actions(state)`` gives the legal actions, none in a terminal state.
        ``outcomes(state, action)`` gives tuples ``(probability, next_state, reward)``, with
        ``terminated`` as an optional fourth item, as in Gymnasium's tables."""
        if isinstance(start, list | set):
            start = dict.fromkeys(start, 1 / max(len(set(start)), 1))
        starts = list(start) if isinstance(start, Mapping) else [start]
        fixed = [] if callable(actions) else list(actions)
        actions_of = actions if callable(actions) else lambda _: fixed
        native, states, met = _native.from_function(
            starts, actions_of, outcomes, max_states, progress
        )
        mdp = cls(native)
        mdp.states, mdp.actions = states, met
        shares = np.zeros(len(states))
        shares[: len(starts)] = list(start.values()) if isinstance(start, Mapping) else 1
        return mdp._finish(shares, None, gamma, minimize)

    @cached_property
    def states(self) -> Sequence[Any]:
        """The label of each state: text, a number, or the object given to ``from_function``."""
        return self._native.state_labels() or range(self.n_states)

    @cached_property
    def actions(self) -> Sequence[Any]:
        """The label of each action, in the order that policies index."""
        return self._native.action_labels() or range(self.n_actions)

    @property
    def n_states(self) -> int:
        return self._native.n_states

    @property
    def n_actions(self) -> int:
        return self._native.n_actions

    @property
    def start(self) -> NDArray[np.float64]:
        """The start distribution; if none was given, uniform over the non-terminal states."""
        return self._native.start()

    @property
    def gamma(self) -> float | None:
        """The discount that solvers use when they are given none."""
        return self._native.gamma

    @property
    def minimize(self) -> bool:
        """Whether the rewards are costs."""
        return self._native.minimize

    @property
    def notes(self) -> list[str]:
        """What there is to know about how the model was read. Each was also a warning."""
        return self._native.notes

    def index(self, state: object) -> int:
        """Where the state with this label stands in arrays of values and policies."""
        found = position(self._state_positions, state)
        return self._native.find_states([str(state)])[0] if found is None else found

    def save(self, path: Path) -> None:
        """Writes the model as ``.npz``, ``.csv`` or ``.tsv``."""
        if note := self._native.save(path):
            warnings.warn(note, ModelNote, stacklevel=2)

    def __repr__(self) -> str:
        sizes = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"<MDP: {sizes}, {self._native.n_transitions:,} transitions>"

    @cached_property
    def _state_positions(self) -> dict[Any, int]:
        return _positions(self.states)

    @cached_property
    def _action_positions(self) -> dict[Any, int]:
        return {action: index for index, action in enumerate(self.actions)}

    def _finish(self, start: Any, terminal: Any, gamma: float | None, minimize: bool | None) -> MDP:
        if terminal is not None:
            self._native.end_at(_names(terminal))
        if isinstance(start, Mapping):
            shares = np.zeros(self.n_states)
            shares[self._native.find_states(_names(list(start)))] = list(start.values())
            start = shares
        if start is not None:
            self._native.set_start(np.ravel(start).tolist() if np.ndim(start) else str(start))
        if gamma is not None:
            self._native.gamma = gamma
        if minimize is not None:
            self._native.minimize = bool(minimize)
        for note in self.notes:
            warnings.warn(note, ModelNote, stacklevel=3)
        return self


def read(
    path: Path,
    *,
    start: Any = None,
    terminal: Any = None,
    reward: str | None = None,
    reward_file: Path | None = None,
    columns: Mapping[str, object] | None = None,
    select: Mapping[str, object] | None = None,
    underlying_mdp: bool = False,
    format: str | None = None,
    gamma: float | None = None,
    minimize: bool | None = None,
) -> MDP:
    """Reads a transition table, or a DRN, Cassandra or npz file. Each keyword is the flag of the
    same name: ``--select idoutcome=0`` is ``select={"idoutcome": 0}``."""
    reading = _reading(terminal, reward, columns, select)
    reading.update(reward_file=reward_file, underlying_mdp=underlying_mdp, format=format)
    return MDP(_native.read(path, reading))._finish(start, None, gamma, minimize)


def model(
    name: str,
    /,
    *,
    start: Any = None,
    terminal: Any = None,
    gamma: float | None = None,
    **parameters: object,
) -> MDP:
    """A built-in model. ``valiter list`` shows their names and parameters."""
    given = [
        (key, "\n".join(value) if key == "map" and isinstance(value, list | tuple) else str(value))
        for key, value in parameters.items()
    ]
    return MDP(_native.built_in(name, given))._finish(start, terminal, gamma, None)


def position(positions: dict[Any, int], label: object) -> int | None:
    """Where ``label``, or else its text, stands."""
    found = positions.get(label)
    return positions.get(str(label)) if found is None else found


def _positions(labels: Sequence[Any]) -> dict[Any, int]:
    """Nothing for plain numbers, which need no table."""
    return {} if isinstance(labels, range) else {label: at for at, label in enumerate(labels)}


def _reading(
    terminal: Any,
    reward: str | None,
    columns: Mapping[str, object] | None,
    select: Mapping[str, object] | None,
) -> dict[str, Any]:
    return {
        "terminal": _names(terminal),
        "reward": reward,
        "columns": [(ours, str(theirs)) for ours, theirs in (columns or {}).items()],
        "select": [(column, str(value)) for column, value in (select or {}).items()],
        "reward_file": None,
        "underlying_mdp": False,
        "format": None,
    }


def _texts(labels: Iterable[object] | None) -> list[str] | None:
    return None if labels is None else [str(label) for label in labels]


def _names(states: Any) -> list[str]:
    """The labels of no state, of one, or of several."""
    if isinstance(states, str) or not isinstance(states, Iterable):
        return [] if states is None else [str(states)]
    return [str(state) for state in states]
