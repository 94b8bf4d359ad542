"""What an answer from data says of itself, and policies that go beyond those data."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _labels, _native
from ._frames import is_pandas
from ._models import MDP
from ._policies import checked_policy


class Uncertainty:
    """The figures of a result whose model came from a log or from counts. For any other, each is
    None."""

    mdp: MDP
    _native: _native.Answer
    _shape: tuple[int, ...]

    @property
    def observations(self) -> NDArray[np.int64] | None:
        """How often the policy's action was seen in each state; if it draws, its rarest."""
        return self._by_state("observations")

    @property
    def chance_best(self) -> NDArray[np.float64] | None:
        """The chance that a solution's action is the best of those that were seen in its state."""
        return self._by_state("chance_best")

    @property
    def start_estimate(self) -> float | None:
        """What the policy really earns from the start. Unlike `start_value`, which is as counted,
        it does not flatter a policy that was chosen from the same data."""
        return self._estimate("start")[0]

    @property
    def start_interval(self) -> tuple[float, float] | None:
        """An interval around that, which holds the truth as often as `level` says."""
        return self._estimate("start")[1]

    @property
    def improvement(self) -> float | None:
        """How much more the policy earns, or less it costs, than the logged behaviour."""
        return self._estimate("improvement")[0]

    @property
    def improvement_interval(self) -> tuple[float, float] | None:
        """An interval around that."""
        return self._estimate("improvement")[1]

    @property
    def level(self) -> float | None:
        """How often each interval is to hold the truth."""
        return self._uncertainty[0].get("level")

    @property
    def unjudged(self) -> list[Any] | None:
        """The states in which the policy takes an action that the data never show there."""
        states = self._uncertainty[0].get("unjudged")
        return None if states is None else [self.mdp.states[state] for state in states]

    @cached_property
    def _uncertainty(self) -> tuple[dict[str, Any], str]:
        is_stored = isinstance(self._native, _native.Answer)
        return (_native.uncertainty(self._native) if is_stored else None) or ({}, "")

    def _by_state(self, name: str) -> NDArray[Any] | None:
        figures = self._uncertainty[0].get(name, ())
        return np.reshape(figures, self._shape) if len(figures) else None

    def _estimate(self, name: str) -> tuple[float | None, tuple[float, float] | None]:
        figures = self._uncertainty[0].get(name)
        return (figures[0], figures[1:]) if figures else (None, None)


def model_and_policy(mdp: MDP, policy: Any, horizon: object) -> tuple[MDP, _native.Policies]:
    """A policy for a model from data may take actions where those never show them, and the model
    then gains them. One that names every state may also name others."""
    try:
        return mdp, checked_policy(mdp, policy, horizon)
    except ValueError:
        wider = _native.with_every_action(mdp._native) if type(mdp) is MDP else None
        if wider is None:
            raise
    is_keyed = isinstance(policy, Mapping) and _labels.state_table(policy) is None
    if is_keyed or is_pandas(policy) and policy.ndim == 1 and policy.index.nlevels == 1:
        found = {state: mdp._state_axis.find(state) for state, _ in policy.items()}
        if set(np.flatnonzero(~mdp._native.is_terminal())) <= set(found.values()):
            policy = {state: it for state, it in policy.items() if found[state] is not None}
    model = MDP(wider)
    return model, checked_policy(model, policy, horizon)
