"""A model, and how one is made from arrays, tables, Gymnasium and functions."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _frames, _gymnasium, _labels, _native, _reading
from ._fields import Fields
from ._labels import Axis, Indices

if TYPE_CHECKING:
    from ._rules import RulesMDP

Path = str | PathLike[str]
MAKERS = (
    "valiter.read, valiter.model, or MDP.from_arrays, from_pairs, from_table, from_log, "
    "from_gymnasium, from_function or from_rules"
)


class ModelNote(UserWarning):
    """Something to know about how a model was read, such as a state taken as terminal."""


class MDP:
    """A validated Markov decision process. With one action in each state it is a reward process.

    Make one with `read`, `model` or a `from_` method. Most of them take:

    - `start`: a state, a dict or Series of probabilities by state, or one for each state;
    - `terminal`: a state or a list of states at which episodes end, or a dict of their worths;
    - `gamma`: the discount to use when a solver is given none;
    - `minimize`: whether the rewards are costs.

    Whatever has labels, such as a Series or a data frame, is matched by them.
    """

    _name: str | None = None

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
        """Row `i` of `P`, sparse or dense, and `r[i]` belong to `actions[i]` in
        `states[i]`. A state that has no row is terminal, and a reward of -inf forbids its
        pair."""
        given = _arrays.Given.of(state_labels, action_labels, terminal, minimize)
        return cls(_arrays.from_pairs(P, r, states, actions, given))._finish(start, gamma)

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
        """`P` is (A, S, S), (S, A, S) or (S, S, A), for `layout` "ass", "sas" or "ssa", or a
        list or dict of one sparse matrix or data frame for each action. `R` is (S,), (S, A),
        shaped like `P`, or a list of one matrix for each action. A reward of -inf forbids an
        action, and a state whose every action is forbidden is worth -inf."""
        given = _arrays.Given.of(state_labels, action_labels, terminal, minimize)
        return cls(_arrays.from_arrays(P, R, layout, given))._finish(start, gamma)

    @classmethod
    def from_table(
        cls,
        frame: Any,
        *,
        columns: Mapping[str, object] | None = None,
        select: Mapping[str, object] | None = None,
        reward: str | Literal[False] | None = None,
        start: Any = None,
        terminal: Any = None,
        gamma: float | None = None,
        minimize: bool | None = None,
    ) -> MDP:
        """A transition table or a matrix in pandas, Polars, Arrow or a dict of columns, read as a
        file is. A dict of data frames is read as the sheets of a workbook are."""
        reading = _reading.options(terminal, reward, columns, select)
        return cls(_reading.from_frame(frame, reading))._finish(start, gamma, minimize)

    @classmethod
    def from_log(
        cls,
        frame: Any,
        *,
        unit: str | None = None,
        time: str | None = None,
        time_step: float | str | None = None,
        columns: Mapping[str, object] | None = None,
        select: Mapping[str, object] | None = None,
        reward: str | None = None,
        start: Any = None,
        terminal: Any = None,
        gamma: float | None = None,
        minimize: bool | None = None,
    ) -> MDP:
        """A model counted from observed steps, whose answers say how sure they are.

        `frame` is as in `from_table`, or a path. Its columns are `state`, `action`,
        `next_state` and `reward` or `cost`, and if it likes `terminated` and `count`. In
        a panel, `unit` and `time` name two columns, and the unit's next row holds the next
        state if it lies one `time_step` later: a number, or a word such as "month"."""
        reading = _reading.options(terminal, reward, columns, select) | _reading.panel(
            unit, time, time_step
        )
        reading["format"] = "log"
        is_path = isinstance(frame, str | PathLike)
        native = _native.read(frame, reading) if is_path else _reading.from_frame(frame, reading)
        return cls(native)._finish(start, gamma, minimize)

    @classmethod
    def from_gymnasium(cls, env: Any, *, start: Any = None, gamma: float | None = None) -> MDP:
        """The table `env.unwrapped.P`, with the start distribution and the time limit. `env`
        may also be a Gymnasium id, or such a table itself. An environment that does something
        else than its table says, as under a reward wrapper, is refused."""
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
        if table is not env:
            _gymnasium.check_is_its_table(env, table)
        mdp._native.max_episode_steps = _gymnasium.time_limit(env)
        start = getattr(inner, "initial_state_distrib", None) if start is None else start
        return mdp._finish(start, gamma)

    @classmethod
    def from_function(
        cls,
        start: Hashable | Mapping[Any, float] | list[Any],
        actions: Callable[[Any], Iterable[Any] | None] | Iterable[Any],
        outcomes: Callable[[Any, Any], Iterable[Any]],
        *,
        terminal: Any = None,
        max_states: int = 1_000_000,
        progress: bool = True,
        gamma: float | None = None,
        minimize: bool = False,
    ) -> MDP:
        """Explores the states that can be reached from `start`: one state, a list of equally
        likely ones, or a dict of states and probabilities. States and actions are any hashable
        objects. `actions(state)` gives the legal actions, none in a terminal state.
        `outcomes(state, action)` gives tuples `(probability, next_state, reward)`, with
        `terminated` as an optional fourth item, as in Gymnasium's tables."""
        if _frames.is_pandas(start):
            start = _probabilities(start)
        if isinstance(start, list | set):
            start = dict.fromkeys(start, 1 / max(len(set(start)), 1))
        starts = list(start) if isinstance(start, Mapping) else [start]
        fixed = [] if callable(actions) else list(actions)
        actions_of = actions if callable(actions) else lambda _: fixed
        ends = _labels.ends([terminal] if isinstance(terminal, tuple) else terminal)
        ending = {state for state, _ in ends}
        native, states, met = _native.from_function(
            starts,
            (lambda state: None if state in ending else actions_of(state)) if ends else actions_of,
            outcomes,
            max_states,
            progress,
            bool(minimize),
        )
        mdp = cls(native)
        mdp.states, mdp.actions = states, met
        native.end_at([(mdp.index(state), worth) for state, worth in ends], False)
        shares = np.zeros(len(states))
        shares[: len(starts)] = list(start.values()) if isinstance(start, Mapping) else 1
        return mdp._finish(shares, gamma)

    @staticmethod
    def from_rules(
        step: Callable[..., Mapping[str, Any]],
        states: Mapping[str, Any],
        actions: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        *,
        start: Any = None,
        gamma: float | None = None,
        minimize: bool | None = None,
    ) -> RulesMDP:
        """A model from one function, which is traced once and solved without its matrix.

        `step` asks by name for any variable or parameter, for `draw` and, under a horizon, for
        `stage`. It computes with NumPy's functions, and returns a dict: the next value of each
        state variable that changes, `reward` or `cost`, and if it likes `allowed` and
        `terminated`. `draw(chances)` is a random index into them.

        A variable is a range, a list of labels or of numbers, a NumPy grid of floats, which
        interpolates, or a `Real`; a list of those is a vector. `start` is a dict of the
        variables' values, or a function that may ask for `draw` and returns one."""
        from ._rules import RulesMDP

        model, start = RulesMDP.traced(step, (states, actions or {}), parameters or {}, start)
        return model._finish(start, gamma, minimize)

    @cached_property
    def states(self) -> Sequence[Any]:
        """The label of each state: text, a number, or the object given to `from_function`."""
        return self._native.state_labels() or range(self.n_states)

    @cached_property
    def actions(self) -> Sequence[Any]:
        """The label of each action, in the order that policies index."""
        return self._native.action_labels() or range(self.n_actions)

    @property
    def variables(self) -> dict[str, Sequence[Any]]:
        """The values of each variable that the states' labels are made of, such as the parts of a
        tuple. Empty if they are just names."""
        return dict(self._fields.values)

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
    def terminal_values(self) -> dict[Any, float]:
        """The worth of each terminal state that is not worth 0."""
        return {self.states[state]: worth for state, worth in self._native.terminal_values()}

    @property
    def measures(self) -> list[str]:
        """The name of the reward or cost, and then of each further measure."""
        return self._native.measures

    @property
    def horizon(self) -> int | None:
        """The number of stages, if the model changes with them."""
        return self._native.horizon

    @property
    def state_sets(self) -> dict[str, list[Any]]:
        """The states that have each label of a DRN file."""
        return {name: [self.states[at] for at in own] for name, own in self._native.state_sets()}

    @property
    def gamma(self) -> float | None:
        """The discount that solvers use when they are given none."""
        return self._native.gamma

    @property
    def minimize(self) -> bool:
        """Whether the rewards are costs."""
        return self._native.minimize

    @property
    def observations(self) -> NDArray[np.int64] | None:
        """For a model from a log or from counts, how often each action was seen in each state."""
        counts = _native.observations(self._native) if type(self) is MDP else None
        return None if counts is None else counts.astype(np.int64).reshape(self.n_states, -1)

    @property
    def notes(self) -> list[str]:
        """What there is to know about how the model was read. Each was also a warning."""
        return self._native.notes

    def index(self, state: object) -> int:
        """Where the state with this label stands in arrays of values and policies."""
        return self._index(state)

    def with_measures(self, **measures: Any) -> MDP:
        """The same model with further measures, each a number for every state or a table of
        states x actions."""
        mdp = copy.copy(self)
        states, actions = self._state_axis, self._action_axis
        for name, given in measures.items():
            if _frames.is_frame(given) and len(_labels.grid(given).columns) > 1:
                table = _labels.matrix(states, actions, given, name)
            elif np.ndim(given) == 2 and not _frames.is_frame(given):
                table = _labels.floats(given, name)
            else:
                table = _labels.vector(states, given, name, name)[:, None].repeat(len(actions), 1)
            if table.shape != (len(states), len(actions)):
                raise ValueError(
                    f"{name} must have shape ({len(states)},) or {len(states), len(actions)}"
                )
            mdp._native = mdp._native.with_measure(name, table)
        return mdp

    def save(self, path: Path) -> None:
        """Writes the model as `.npz`, `.csv` or `.tsv`."""
        if note := self._native.save(path):
            warnings.warn(note, ModelNote, stacklevel=2)

    def to_gymnasium(self, horizon: int | None = None, max_episode_steps: int | None = None) -> Any:
        """The model as a Gymnasium environment, in which costs are negative rewards. Where not all
        actions are allowed, `info["action_mask"]` and `action_masks()` say which are."""
        from gymnasium.wrappers import TimeLimit

        from ._as_gymnasium import ModelEnv

        env = ModelEnv(self._simulated, horizon)
        limit = max_episode_steps or (None if horizon else env.limit)
        return env if limit is None else TimeLimit(env, limit)

    @property
    def _simulated(self) -> _native.Model | _native.Rules:
        return self._native

    def __repr__(self) -> str:
        sizes = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"<MDP: {sizes}, {self._native.n_transitions:,} transitions>"

    def _warn_if_counted(self) -> None:
        """Before figures that have no interval."""
        if caveat := type(self) is MDP and _native.caveat(self._native):
            warnings.warn(caveat, ModelNote, stacklevel=3)

    def _index(self, state: object, or_position: bool = False) -> int:
        if isinstance(state, dict) and self._state_axis.find(state) is None and self._fields.values:
            return self._fields.index(state)
        return self._state_axis.index(state, or_position=or_position)

    def _find_states(self, given: Any, name: str) -> list[int]:
        """From a state, a DRN label or a dict of some variables; a list of those; an array of
        truth values; or a function that says whether a state is meant."""
        if callable(given):
            return [at for at, state in enumerate(self.states) if given(state)]
        if getattr(getattr(given, "dtype", None), "kind", None) == "b":
            marks = _labels.vector(self._state_axis, given, name, name)
            if len(marks) != self.n_states:
                raise ValueError(f"{name} has {len(marks)} truth values for {self.n_states} states")
            return list(np.flatnonzero(marks).tolist())
        is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
        is_one = is_one or isinstance(given, tuple) and self._state_axis.find(given) is not None
        found = []
        try:
            for item in [given] if is_one else _frames.cells(given):
                if isinstance(item, Mapping):
                    found += self._states_having(item).tolist()
                elif isinstance(item, str):
                    found += self._native.find_states([item])
                else:
                    found.append(self._index(item, or_position=True))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return found

    def _states_having(self, values: Mapping[str, Any]) -> Indices:
        return self._fields.states_having(values)

    def _label_columns(self, kind: str, indices: NDArray[Any]) -> dict[str, Any]:
        """The labels of these states or actions, for a table."""
        labels = self.states if kind == "state" else self.actions
        if isinstance(labels, range):
            return {kind: indices.astype(np.int64)}
        return {kind: np.fromiter(labels, object, len(labels))[indices]}

    def _place_near_start(self, at: Mapping[str, Any]) -> dict[str, int]:
        """The position of each variable: as `at` says, or else as at the start."""
        return self._fields.place_near(at, self.start)

    def _states_over(self, held: Mapping[str, int], *free: str | None) -> Indices:
        return self._fields.states_over(held, *filter(None, free))

    @cached_property
    def _fields(self) -> Fields:
        return Fields(self._native)

    @cached_property
    def _state_axis(self) -> Axis:
        return Axis("state", self.states)

    @cached_property
    def _action_axis(self) -> Axis:
        return Axis("action", self.actions)

    def _distribution(self, start: Any) -> NDArray[np.float64]:
        """The model's start, one state, or probabilities by label or by position."""
        if start is None:
            return self.start
        if isinstance(start, np.ndarray | list) and np.ndim(start):
            return _labels.floats(start, "start").ravel()
        if isinstance(start, str) and (
            "states" not in vars(self) or self._state_axis.find(start) is None
        ):
            return self._native.parse_start(start)
        states = self._state_axis
        if isinstance(start, Hashable) and states.find(start) is not None:
            is_state = True
        elif isinstance(start, tuple):
            is_state = len(start) != len(states)
        else:
            is_state = not (_labels.carries_labels(start) or np.ndim(start))
        if not is_state:
            return _labels.vector(states, start, "start", "probability")
        state = start.item() if isinstance(start, np.ndarray) else start
        return np.eye(1, len(states), states.index(state, or_position=True)).ravel()

    def _finish(self, start: Any, gamma: float | None, minimize: bool | None = None) -> MDP:
        if start is not None:
            self._native.set_start(self._distribution(start))
        if gamma is not None:
            self._native.gamma = gamma
        if minimize is not None:
            self._native.minimize = bool(minimize)
        self._native.check_terminal_values()
        for note in self.notes:
            warnings.warn(note, ModelNote, stacklevel=3)
        return self


def _probabilities(series: Any) -> dict[Any, float]:
    if series.ndim != 1 or not series.index.is_unique or _labels.only_counts(series.index):
        raise ValueError("give start as a list of states, or a dict of states and probabilities")
    return dict(series.items())
