"""What a policy is worth, where that can only be estimated."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray


class Estimate:
    """A policy's start value, as far as it can be told from `returns`: one for each episode.

    Episodes of the same seed meet the same luck, so `one - other` estimates the difference
    between two policies far more closely than either is known."""

    def __init__(self, returns: NDArray[np.float64], criterion: str, level: float) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level is {level}; it must lie between 0 and 1")
        self.returns, self.criterion, self.level = returns, criterion, level
        self.start_value = float(returns.mean())
        self.standard_error = float(returns.std(ddof=1) / np.sqrt(len(returns)))

    @property
    def start_interval(self) -> tuple[float, float]:
        """Holds the truth with about the chance `level`."""
        reach = NormalDist().inv_cdf((1 + self.level) / 2) * self.standard_error
        return self.start_value - reach, self.start_value + reach

    def __sub__(self, other: Estimate) -> Estimate:
        if not isinstance(other, Estimate):
            return NotImplemented
        if (self.criterion, len(self.returns)) != (other.criterion, len(other.returns)):
            raise ValueError("simulate both under the same criterion, for as many episodes")
        return Estimate(self.returns - other.returns, self.criterion, self.level)

    def __repr__(self) -> str:
        low, high = self.start_interval
        episodes = f"{len(self.returns):,} episodes, {self.criterion}"
        return f"<Estimate: {episodes}, {low:.5g} to {high:.5g} at {100 * self.level:g}%>"
