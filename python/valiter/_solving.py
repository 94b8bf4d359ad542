"""Exact answers for a known model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _labels, _native
from ._chains import Chain, count, seed_or_any
from ._labels import Floats, Indices
from ._logs import Uncertainty, model_and_policy
from ._models import MDP
from ._policies import agent_of, checked_model, checked_policy
from ._results import Exports
from ._rules import RulesMDP
from ._simulations import Simulation


class Sweep(NamedTuple):
    """The values and the policy after one sweep, or after one policy's evaluation."""

    values: Floats
    policy: Indices


class Result(Exports, Uncertainty):
    """Values with a proven bound. Under a horizon, arrays have a leading axis of stages.

    `bound` limits the error of every finite value or, under the average criterion, of every
    gain; it is the largest of `bounds`. `notes` holds what there is to know about the answer.
    """

    _policies: _native.Policies

    def __init__(self, mdp: MDP, native: _native.Answer) -> None:
        self.mdp = mdp
        self._native = native
        self.bound, self.method, self.criterion, self.gamma, *_ = summary = native.summary()
        self.horizon, self.minimize, self.sweeps, self.notes = summary[4:]
        self._shape = (mdp.n_states,) if self.horizon is None else (self.horizon, mdp.n_states)

    @cached_property
    def values(self) -> Floats:
        """The value of each state; under the average criterion, the bias. Read-only under a
        horizon."""
        return self._native.values().reshape(self._shape)

    @cached_property
    def gain(self) -> Floats | None:
        """Under the average criterion, the reward per step from each state."""
        return self._native.gain()

    @cached_property
    def bounds(self) -> Floats:
        """How far each value or, under the average criterion, each gain may be from the truth."""
        return self._native.bounds().reshape(self._shape)

    @cached_property
    def bias_bounds(self) -> Floats | None:
        """Under the average criterion, how far each of `values` may be from the truth."""
        return None if self.gain is None else self._native.value_bounds()

    @cached_property
    def q(self) -> Floats:
        """The value of each action in each state; NaN where it is not available."""
        return self._native.q().reshape(*self._shape, -1)

    @cached_property
    def advantages(self) -> Floats:
        """q less the state's value."""
        return self._native.advantages().reshape(*self._shape, -1)

    @cached_property
    def start_value(self) -> float:
        """The values or, under the average criterion, the gains, averaged over the start."""
        return self._native.start_value(self.mdp.start)

    @cached_property
    def start_bound(self) -> float:
        """How far `start_value` may be from the truth."""
        return self._native.start_bound(self.mdp.start)

    @cached_property
    def history(self) -> list[Sweep]:
        """With `record=True`, each sweep: `history[0]` is after the first."""
        return [Sweep(*sweep) for sweep in self._native.history()]

    @property
    def totals(self) -> dict[str, float]:
        """The policy's total of each measure from the start, under the same criterion."""
        return {name: total for name, total, _ in self._totals}

    @property
    def total_bounds(self) -> dict[str, float]:
        """How far each of `totals` may be from the truth."""
        return {name: bound for name, _, bound in self._totals}

    def trace(self, steps: int | None = None) -> Floats:
        """The distribution over the states at each of the steps 0 to `steps`, from the start;
        with rates, at those times. The default is the horizon."""
        steps = None if steps is None else count("steps", steps)
        self.mdp._warn_if_counted()
        return self._forecast().trace(steps).reshape(-1, self.mdp.n_states)

    def simulate(
        self, episodes: int = 10_000, steps: int | None = None, *, seed: int | None = None
    ) -> Simulation:
        """Draws episodes from the start. Without `steps`, each runs to the horizon, until it
        ends, or until the discount leaves a billionth."""
        steps = None if steps is None else count("steps", steps)
        episodes = count("episodes", episodes)
        self.mdp._warn_if_counted()
        return Simulation(self.mdp, self._forecast(), episodes, steps, seed_or_any(seed))

    def value(self, state: object, stage: int = 0) -> float:
        """The value of the state with this label."""
        return float(np.atleast_2d(self.values)[stage, self._index(state)])

    def plot(
        self,
        ax: Any = None,
        *,
        stage: int = 0,
        sweep: int | None = None,
        x: str | None = None,
        y: str | None = None,
        at: Mapping[str, Any] | None = None,
        show: str | None = None,
    ) -> Any:
        """Draws a grid world's values and arrows, the policy over two of the model's `variables`,
        or else each state's value, with matplotlib. Returns the axes.

        `x` and `y` are by default the first two variables. The others are as `at` says, or
        else as at the start. `show` names an action variable, or is "value". `sweep=1` draws
        the first that was recorded."""
        from ._maps import View, plot_variables
        from ._plots import plot

        is_grid = not isinstance(self.mdp, RulesMDP) and self.mdp._native.map is not None
        if sweep is None and (x or y or at or show or self.mdp.variables and not is_grid):
            return plot_variables(self, ax, View(stage, x, y, at, show))
        return plot(self, ax, stage, sweep)

    def _forecast(self) -> _native.Forecast:
        return _native.Forecast(self._native, self._policies)

    @cached_property
    def _totals(self) -> list[tuple[str, float, float]]:
        return self._forecast().totals()

    def _index(self, state: object) -> int:
        return self.mdp._index(state, or_position=True)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_native": self._native.parts()}
        if "_policies" in state:
            state["_policies"] = state["_policies"].weights()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = state["mdp"]._native
        vars(self).update(state, _native=_native.Answer(model, state["_native"]))
        if "_policies" in state:
            vars(self)["_policies"] = _native.Policies(model, state["_policies"])

    def __repr__(self) -> str:
        name, states = type(self).__name__, self.mdp.n_states
        bound = _native.result_bound(self._native)
        interval = self._uncertainty[1] and f"{self._uncertainty[1]}, "
        return f"<{name}: {states:,} states, {self.criterion}, {interval}bound {bound}>"


class Solution(Result):
    """The optimal values, and a policy that earns them within twice the bound."""

    @cached_property
    def policy(self) -> Indices:
        """The index of the best action in each state; -1 where it is terminal."""
        return self._native.policy().reshape(self._shape)

    @cached_property
    def probabilities(self) -> Floats:
        """The probability of each action in each state. Under a temperature or limits the policy
        may randomise, and `policy` is then only the likeliest action."""
        return self._native.probabilities().reshape(*self._shape, -1)

    @property
    def prices(self) -> dict[str, float]:
        """For each limit, what one more unit of its measure would be worth."""
        return {name: price for name, price, _ in self._native.prices()}

    @property
    def price_bounds(self) -> dict[str, float]:
        """How far each of `prices` may be from the truth."""
        return {name: bound for name, _, bound in self._native.prices()}

    def action(self, state: object, stage: int = 0) -> Any:
        """The label of the best action in the state with this label; None if it is terminal."""
        index = np.atleast_2d(self.policy)[stage, self._index(state)]
        return None if index < 0 else self.mdp.actions[index]

    @cached_property
    def tied_actions(self) -> list[Any]:
        """For each state, the actions that the bound cannot tell from the best, that included."""
        tied, states = self._native.tied(), self.mdp.n_states
        stages = [tied[first : first + states] for first in range(0, len(tied), states)]
        return tied if self.horizon is None else stages

    @property
    def next_best_action(self) -> Indices:
        """The best action that is not tied; -1 where there is none."""
        return self._next_best[0].reshape(self._shape)

    @property
    def next_best_cost(self) -> Floats:
        """What taking `next_best_action` once would lose; NaN where there is none."""
        return self._next_best[1].reshape(self._shape)

    @cached_property
    def _next_best(self) -> tuple[Indices, Floats]:
        return self._native.next_best()

    @cached_property
    def _policies(self) -> _native.Policies:  # type: ignore[override]
        return self._native.policies()


class Evaluation(Result):
    """What one policy is worth."""

    _agent: _native.Policy | None = None
    _question: dict[str, Any]

    @cached_property
    def optimum(self) -> Solution:
        """The solution of the same model under the same criterion."""
        return solve(self.mdp, **self._question)

    @property
    def regret(self) -> float:
        """How much less than the optimum the policy earns from the start."""
        return _native.regret(self._native, self.optimum._native)

    @cached_property
    def value_error(self) -> float:
        """For an agent, the root mean square error of its values over the reachable states: against
        the optimal values or, if it only predicts, its policy's. NaN if it has none."""
        if self._agent is None:
            return np.nan
        return _native.value_error(self._agent, self._native, self.optimum._native)

    @cached_property
    def chain(self) -> Chain:
        """The Markov chain that the policy makes, with its matrices."""
        return Chain(self.mdp, self._policies)

    @property
    def average_value(self) -> float:
        """The values, averaged over the policy's stationary distribution."""
        return self._averages[0]

    @property
    def average_reward(self) -> float:
        """The long-run reward per step."""
        return self._averages[1]

    @cached_property
    def occupancy(self) -> Floats:
        """The discounted visits to each state from the start, not normalised."""
        if self.horizon is not None:
            raise ValueError("under a horizon, ask chain.distribution for each step instead")
        return self.chain.occupancy(self.gamma)

    @cached_property
    def gradient(self) -> Floats:
        """The derivative of `start_value` (or of the gain) by each preference of a softmax table
        that gives this policy: states x actions, NaN where an action is not available."""
        gradient = self.chain._native.gradient(self.mdp.start, self._native)
        return gradient.reshape(self.mdp.n_states, -1)

    @cached_property
    def _averages(self) -> tuple[float, float]:
        return self.chain._native.averages(self.mdp.start, self._native)


class NotCertified(RuntimeError):
    """The accuracy that was asked for could not be proved. `best` is the answer that was
    reached, with the bound that does hold."""

    best: Result


def solve(
    mdp: MDP,
    gamma: float | None = None,
    *,
    criterion: str | None = None,
    horizon: int | None = None,
    minimize: bool | None = None,
    tol: float | None = None,
    method: str | None = None,
    initial_policy: Any = None,
    progress: bool = True,
    **more: Any,
) -> Solution:
    """The best action in every state of `mdp`, and what it is worth.

    `gamma` is the discount, from 0 to 1, where 1 means total reward. `criterion="average"`
    asks for the reward per step, and `horizon` for a finite number of decisions. Without
    `tol`, each state's bound is 1e-6 or the best that rounding allows, and the start value has
    six digits; a `tol` that cannot be met raises `NotCertified`.

    `weights={"downtime": 50}` adds other measures to the reward or cost, and
    `limits={"downtime": 3}` keeps their expected totals at most so high. `reach` asks for the
    greatest chance of reaching some states, or with `minimize` the least, before any to
    `avoid`. A `temperature` solves the soft Bellman equation.

    For a model from a log, `level` sets how often an interval holds the truth, `caution` what
    an action pays for having been seen seldom, and `draws` and `seed` the models that are
    drawn. `as_exact=True` takes the counts to be the truth.

    `method` is "auto", "value-iteration", "in-place", "policy-iteration",
    "modified-policy-iteration", "krylov" or "wavefront". The other settings are `must_end`,
    `initial_values`, `final_values`, `record`, `max_sweeps`, `threads` and `explain`, which puts
    what was tried, and why, in `notes`. For rules under a horizon, `keep="policy"` or `"first"` and
    `out="stages.csv"` save memory.
    """
    if initial_policy is not None:
        more["initial_policy"] = checked_policy(mdp, initial_policy, horizon)
    more.update(gamma=gamma, criterion=criterion, horizon=horizon, minimize=minimize)
    if isinstance(mdp, RulesMDP):
        from . import _rule_solving

        return _rule_solving.solve(mdp, bool(progress), dict(more, tol=tol, method=method))
    return _answer(Solution, mdp, None, progress, tol=tol, method=method, **more)


def evaluate(
    mdp: MDP | Chain,
    policy: Any = None,
    gamma: float | None = None,
    *,
    criterion: str | None = None,
    horizon: int | None = None,
    tol: float | None = None,
    method: str | None = None,
    progress: bool = True,
    **more: Any,
) -> Any:
    """What `policy` is worth in `mdp`. The settings are those of `solve`.

    `policy` is one action (index or label) for each state; a table of states x actions with
    probabilities; a dict, a Series or a function from each state to an action, or to a dict of
    actions and probabilities; under a horizon, a row of actions for each stage; a solution, an
    evaluation, a chain or an agent; a table such as `to_frame()` gives, or the path of one; or
    "uniform", or "logged" for what a log shows was done. Whatever has labels is matched by them. A
    reward process or a `Chain` needs none.

    For rules, a function that asks for the variables by name is traced like their step. Where they
    cannot be solved, or with `method="simulation"`, the answer is an `Estimate`, which
    takes `episodes`, `seed` and `level`.
    """
    if isinstance(mdp, Chain):
        policy = mdp._policies if policy is None else policy
        mdp = mdp.mdp
    more.update(gamma=gamma, criterion=criterion, horizon=horizon)
    if isinstance(mdp, RulesMDP):
        from . import _rule_solving

        return _rule_solving.evaluate(
            mdp, policy, bool(progress), dict(more, tol=tol, method=method)
        )
    mdp, policies = model_and_policy(mdp, policy, horizon)
    result = _answer(Evaluation, mdp, policies, progress, tol=tol, method=method, **more)
    question = dict(more, tol=tol, progress=progress, record=None, max_sweeps=None)
    result._agent, result._question = agent_of(policy), question
    return result


Kind = TypeVar("Kind", bound=Result)


def _answer(
    kind: type[Kind], mdp: MDP, policies: _native.Policies | None, progress: bool, **settings: Any
) -> Kind:
    model, settings = checked_model(mdp), native_settings(mdp, settings)
    native, shortfall = _native.answer(model, policies, settings, bool(progress))
    result = kind(mdp, native)
    if isinstance(result, Evaluation) and policies is not None:
        result._policies = policies
    return certified(result, shortfall)


def certified(result: Kind, shortfall: str | None) -> Kind:
    if shortfall:
        error = NotCertified(shortfall)
        error.best = result
        raise error
    return result


def native_settings(mdp: MDP, settings: dict[str, Any]) -> dict[str, Any]:
    """With arrays and indices in place of whatever has labels."""
    settings = dict(settings)
    for name in ("initial_values", "final_values"):
        if settings.get(name) is not None:
            settings[name] = _values(mdp, settings[name], name)
    goal, avoid = settings.get("reach"), settings.pop("avoid", None)
    if goal is not None:
        avoided = [] if avoid is None else mdp._find_states(avoid, "avoid")
        settings["reach"] = (mdp._find_states(goal, "reach"), avoided)
    elif avoid is not None:
        raise ValueError("avoid goes with reach; for the chance of staying away, minimize that")
    return settings


def _values(mdp: MDP, given: Any, name: str) -> Floats:
    """From an array, or by label from a result's first stage, a dict, a Series or a table."""
    if isinstance(given, list | np.ndarray):
        return _labels.floats(given, name).ravel()
    if not isinstance(given, Result):
        return _labels.vector(mdp._state_axis, given, name, "value")
    values = np.ascontiguousarray(np.atleast_2d(given.values)[0])
    if given.mdp is mdp or given.mdp.states == mdp.states:
        return values
    entries = _labels.Keyed(given.mdp.states, values)
    return _labels.vector(mdp._state_axis, entries, name, "value", ~mdp._native.is_terminal())
