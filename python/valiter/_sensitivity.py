"""At what weight of a measure the decisions change."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._labels import Indices
from ._models import MDP, Path
from ._policies import checked_model
from ._results import ROWS_PRINTED, data_frame
from ._solving import native_settings


class Change(NamedTuple):
    """One decision that changes as the weight rises. `stage` is 0 without a horizon."""

    state: Any
    before: Any
    after: Any
    stage: int


class Sensitivity:
    """How the best policy depends on the weight of one measure.

    `breakpoints` are the weights at which a decision changes, each right to its entry of
    `bounds`, and `changes` lists those decisions. Before, between and after them, the best
    policy earns `values` from the start without this weight, and has `totals` of the measure:
    the corners of the trade-off curve. Those have `value_bounds` and `total_bounds`.
    """

    def __init__(self, mdp: MDP, native: _native.Breakpoints, low: float, high: float) -> None:
        self.mdp, self._native, self.low, self.high = mdp, native, low, high
        self.measure, self.horizon, self._first = native.summary()
        weights, values, totals = native.figures()
        (self.breakpoints, self.bounds), (self.values, self.value_bounds) = weights, values
        self.totals, self.total_bounds = totals
        self._changes = native.changes()
        self.changes = [
            [Change(mdp.states[s], mdp.actions[a], mdp.actions[b], stage) for stage, s, a, b in own]
            for own in self._changes
        ]

    def policy(self, weight: float) -> Indices:
        """The index of the best action in each state at this weight."""
        if not self.low <= weight <= self.high:
            raise ValueError(f"the weight {weight} lies outside {self.low} to {self.high}")
        policy = self._first.reshape(-1, self.mdp.n_states).copy()
        for changes in self._changes[: np.searchsorted(self.breakpoints, weight)]:
            for stage, state, _, action in changes:
                policy[stage, state] = action
        return policy[0] if self.horizon is None else policy

    def to_dict(self) -> dict[str, Any]:
        """A row for each change, with its weight and the totals from there on."""
        at = np.repeat(np.arange(len(self.changes)), [len(own) for own in self.changes])
        rows = [change for own in self.changes for change in own]
        columns: dict[str, Any] = {"weight": self.breakpoints[at]}
        columns |= {} if self.horizon is None else {"stage": [row.stage for row in rows]}
        for place, name in enumerate(["state", "from", "to"]):
            columns[name] = [row[place] for row in rows]
        figures = {"value": self.values[at + 1], "total": self.totals[at + 1]}
        return columns | figures | {"bound": self.bounds[at]}

    def to_frame(self, library: str = "pandas") -> Any:
        """That table as a data frame of "pandas", "polars" or "pyarrow"."""
        return data_frame(self.to_dict(), library)

    def save(self, path: Path) -> None:
        """Writes `.csv`, `.tsv` or `.json`, or the `.html` page of `--report`."""
        self._native.save(path)

    def plot(self, ax: Any = None) -> Any:
        """Draws the trade-off curve with matplotlib, and returns the axes."""
        from matplotlib import pyplot

        ax = ax or pyplot.subplots()[1]
        ax.plot(self.totals, self.values, marker="o")
        *_, objective, measure = self._native.texts(0)[0]
        ax.set_xlabel(measure, parse_math=False)
        ax.set_ylabel(objective, parse_math=False)
        return ax

    def __repr__(self) -> str:
        weights = f"{len(self.breakpoints):,} breakpoints between {self.low:g} and {self.high:g}"
        return f"<Sensitivity to {self.measure}: {weights}>"

    def __str__(self) -> str:
        return _native.aligned(self._native.texts(ROWS_PRINTED)) + repr(self)


def sensitivity(
    mdp: MDP,
    measure: str,
    low: float,
    high: float,
    gamma: float | None = None,
    *,
    progress: bool = True,
    **more: Any,
) -> Sensitivity:
    """Every weight of `measure` between `low` and `high` at which the best decision in some
    state changes. The settings are those of `solve`."""
    model, settings = checked_model(mdp), native_settings(mdp, dict(more, gamma=gamma))
    native = _native.Breakpoints(model, measure, (low, high), settings, bool(progress))
    return Sensitivity(mdp, native, low, high)
