"""Simulated episodes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from . import _native
from ._labels import Floats
from ._models import MDP
from ._results import data_frame


class Simulation:
    """Episodes under a policy, from the start.

    `returns` holds each one's discounted sum of rewards, `lengths` its steps and `times` the
    time that those took. `mean` is the mean return, and `standard_error` the error of that.
    """

    def __init__(
        self, mdp: MDP, ahead: _native.Forecast, episodes: int, steps: int | None, seed: int
    ) -> None:
        self.mdp, self._forecast, self._request = mdp, ahead, (episodes, steps, seed)
        each, mean, _ = ahead.simulate(*self._request, False)
        self.returns, self.lengths, self.times = each[0], each[1].astype(np.int64), each[2]
        self.mean, self.standard_error = mean

    def quantile(self, share: Any) -> Any:
        """The least return that this share of the episodes, or each of several, does not exceed."""
        shares = np.asarray(share, float)
        found = _native.Forecast.quantiles(self.returns, shares.ravel().tolist())
        return np.reshape(found, shares.shape) if shares.ndim else found[0]

    def to_dict(self) -> dict[str, Any]:
        """A row for each step: its episode, state, action and next state, and what it paid of
        each measure."""
        (states, actions, following), times, measures = self._steps
        first = np.cumsum(self.lengths) - self.lengths
        episode = np.repeat(np.arange(len(self)), self.lengths)
        columns: dict[str, Any] = {
            "episode": episode,
            "step": np.arange(len(states)) - first[episode],
        }
        columns |= {"time": times} if self.mdp._native.is_timed else {}
        columns |= self.mdp._label_columns("state", states)
        columns |= self.mdp._label_columns("action", actions)
        later = self.mdp._label_columns("state", following)
        columns |= {f"next_{name}": column for name, column in later.items()}
        for name, column in zip(self.mdp.measures, measures, strict=False):
            columns[f"{name}_" if name in columns else name] = column
        return columns

    def to_frame(self, library: str = "pandas") -> Any:
        """That table as a data frame of "pandas", "polars" or "pyarrow"."""
        return data_frame(self.to_dict(), library)

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        mean = f"{self.mean:.6g} with a standard error of {self.standard_error:.2g}"
        return f"<Simulation: {len(self):,} episodes, mean return {mean}>"

    @cached_property
    def _steps(self) -> tuple[list[Any], Floats, list[Floats]]:
        """The same episodes again, as most who ask for returns never look at the steps."""
        steps = self._forecast.simulate(*self._request, True)[2]
        assert steps is not None
        return steps
