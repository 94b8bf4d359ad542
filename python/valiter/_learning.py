"""Learning a policy from experience, and using it."""

from __future__ import annotations

import inspect
import math
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from . import _environments, _native

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ._models import MDP

    Path = str | os.PathLike[str]
    Callback = Callable[[dict[str, float]], object] | Callable[[dict[str, float], "Agent"], object]

_COUNTS = {"steps", "episodes", "eval_steps", "eval_episodes"}


class Row(dict[str, float]):
    """A row of the log. It holds only the figures that are known, and gives NaN for the others."""

    def __init__(self, figures: dict[str, float]) -> None:
        known = {name: it for name, it in figures.items() if not math.isnan(it)}
        super().__init__({name: int(it) if name in _COUNTS else it for name, it in known.items()})
        self._columns = figures.keys() - known.keys()

    def __missing__(self, name: str) -> float:
        if name in self._columns:
            return math.nan
        raise KeyError(name)


class Agent:
    """A learned policy. Its methods take one observation or a batch.

    An agent from `train` or `resume` also tells of its run; for a loaded one these are empty.

    Attributes:
        settings: Every setting of the run.
        metrics: The log, as columns that a data frame takes. NaN stands for no figure.
        evaluation: How this policy did after the run, on episodes that took no part in its choice.
        steps: The step at which this policy was taken.
    """

    def __init__(self, policy: _native.Policy) -> None:
        self._native = policy
        self._last: Agent | None = None
        self.settings: dict[str, Any] = {}
        self.metrics: dict[str, NDArray[np.float64]] = {}
        self.evaluation: dict[str, float] = {}
        self.steps: int | None = None
        self._stacks = policy.frame_stack > 1
        #: The frames that it keeps for a caller who never passes `state` back.
        self._frames: Any = None
        self._keeps_frames = True

    @property
    def algorithm(self) -> str:
        """The algorithm that learned it."""
        return self._native.algorithm

    @property
    def frame_stack(self) -> int:
        """How many of the last observations it acts on."""
        return self._native.frame_stack

    @property
    def last(self) -> Agent:
        """The policy at the end of the run, which may be another than this, the best."""
        return self._last or self

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """The action to take and the next state, in the form of Stable-Baselines3.

        Args:
            state: With a `frame_stack`, the state that the last call returned; None begins an
                episode. Until you first pass one back, the agent keeps it for you. Any other
                agent has no state, and returns None.
            episode_start: Whether an episode begins here, for all of a batch or for each.
            deterministic: Take the best action, and not a draw from the policy.
            action_masks: Which actions are legal; False allows all. An agent that learned with
                masks needs this, unless its observations hold `action_mask`. An agent of a model
                knows its legal actions itself, and answers -1 at a terminal state.
        """
        if self._takes_variables(observation):
            return self.action(observation, deterministic=deterministic), None
        if not self._stacks:
            return self._native.predict(observation, deterministic, action_masks), None
        self._keeps_frames &= state is None
        stacks = self._stacked(observation, state, episode_start)
        action = self._native.predict(stacks, deterministic, action_masks)
        self._frames = stacks if self._keeps_frames else None
        return action, stacks

    def action(self, state: Any, stage: int | None = None, *, deterministic: bool = True) -> Any:
        """For an agent that learned on rules: its action in `state`, both as dicts by variable. It
        is None where no action is allowed. Under a horizon it needs the `stage`."""
        places = self._ask("best" if deterministic else "drawn", state, stage)
        return None if places is None else self._model.actions.at(places)

    @cached_property
    def _observer(self) -> _native.Observer | None:
        return _native.Observer.of(self._native)

    @cached_property
    def _model(self) -> Any:
        from ._rules import RulesMDP

        return self._observer and RulesMDP(self._observer.rules())

    def __getstate__(self) -> dict[str, Any]:
        return {name: it for name, it in vars(self).items() if name not in ("_observer", "_model")}

    def _takes_variables(self, observation: Any) -> bool:
        return isinstance(observation, dict) and self._observer is not None

    def _ask(self, what: str, state: Any, stage: int | None = None) -> list[float] | None:
        from ._variables import flatten

        if self._observer is None or not isinstance(state, dict):
            raise ValueError("this needs an agent that learned on rules, and a dict of variables")
        if "stage" not in self._model.states.values and "stage" in state:
            stage, state = state["stage"], {it: state[it] for it in state if it != "stage"}
        return self._observer.ask(self._native, what, flatten(state), stage)

    def _figures(self, what: str, state: Any) -> Any:
        import numpy as np

        if (figures := self._ask(what, state)) is None:
            raise ValueError(f"the state {state} allows no action")
        return figures[0] if what == "value" else np.array(figures)

    def _stacked(self, observation: Any, state: Any, starts: ArrayLike | None = None) -> Any:
        """What `observation` comes to on top of the earlier frames, if it stacks them."""
        if not self._stacks:
            return observation
        earlier = self._frames if state is None else state
        return self._native.stack(observation, earlier, starts, state is None)

    def probabilities(
        self, observation: Any, action_masks: ArrayLike | None = None, *, state: Any = None
    ) -> NDArray[np.float64]:
        """The chance of each discrete action in a draw from the policy."""
        if self._takes_variables(observation):
            return self._figures("probabilities", observation)  # type: ignore[no-any-return]
        return self._native.probabilities(self._stacked(observation, state), action_masks)

    def q_values(
        self, observation: Any, action_masks: ArrayLike | None = None, *, state: Any = None
    ) -> NDArray[np.float64]:
        """Each action's value in reward units; NaN where it is not legal."""
        if self._takes_variables(observation):
            return self._figures("q_values", observation)  # type: ignore[no-any-return]
        return self._native.q_values(self._stacked(observation, state), action_masks)

    def value(
        self, observation: Any, action_masks: ArrayLike | None = None, *, state: Any = None
    ) -> Any:
        """The value in reward units: the critic's, or the highest Q of a legal action."""
        if self._takes_variables(observation):
            return self._figures("value", observation)
        return self._native.value(self._stacked(observation, state), action_masks)

    @property
    def weights(self) -> NDArray[np.float64]:
        """A classical learner's table or linear weights: a row for each state or feature and a
        column for each action. A model's table of Q has one entry for each legal pair."""
        return self._native.weights()

    def policy_table(self, mdp: MDP, deterministic: bool = True) -> NDArray[Any]:
        """What it does in each state of `mdp`: an action, or a row of probabilities if it mixes."""
        if self._observer and isinstance(rules := mdp._simulated, _native.Rules):
            if not deterministic:
                raise ValueError("for rules, ask probabilities about each state instead")
            table = _native.tabulate(rules, self._native, {"horizon": self._observer.horizon}, True)
            return table.reshape(-1, mdp.n_states) if self._observer.horizon else table
        return _native.policy_table(self._native, mdp._native, deterministic)

    def seed(self, seed: int) -> None:
        """Restart the stream from which `predict` draws."""
        self._native.seed(seed)

    def save(self, path: Path) -> None:
        """Write the policy, with its spaces and its normalisation, as a safetensors file."""
        self._native.save(path)

    def export(self, path: Path, *, mask: bool | None = None, per_key: bool = False) -> None:
        """Write the best action as an ONNX model, from a batch `obs` to a batch `action`.

        Args:
            mask: Whether it also takes `action_mask`; by default, if `predict` needs a mask.
            per_key: For a Dict or a Tuple, give each key an input or an output of its own, such
                as `obs.speed`. Otherwise it is one flat row, whose order the metadata gives.
        """
        self._native.export(path, mask, per_key)

    def __repr__(self) -> str:
        return f"<Agent: {self.algorithm} on {self._native.environment}>"


def load(path: Path) -> Agent:
    """Open a policy file, or the policy in a run folder. Loading runs no code."""
    return Agent(_native.Policy.load(path))


def train(
    algorithm: str,
    env: Any,
    *,
    out: Path | None = None,
    overwrite: bool = False,
    progress: bool = True,
    callback: Callback | None = None,
    **settings: Any,
) -> Agent:
    """Learn a policy.

    Args:
        algorithm: Such as "q-learning", "dqn" or "ppo".
        env: The name of a built-in environment or model, a model file, "gym:ID", an `MDP`, a
            Gymnasium environment, a vector environment, or a function that makes one.
        out: A folder to keep the run in. Without one, nothing is written.
        overwrite: Replace an earlier run in that folder.
        progress: Show progress on standard error.
        callback: Gets each row of metrics as a dict, and the present agent too if it needs two
            arguments. It stops the run by returning False.
        settings: Such as `steps`, `seed`, `gamma` and `learning_rate`; `valiter train --help`
            lists all. `init` may also be an agent, and `eval_env` anything that `env` may be.

    Raises:
        ValueError: A setting or the environment is at fault.
        RuntimeError: Learning diverged, or the folder could not be written.

    An exception during the run, Ctrl-C included, is raised after the folder is saved, and carries
    the policy so far as its `agent`.
    """
    if not isinstance(settings.get("features", ""), str):
        settings["features"] = _features(settings["features"], env)
    for name in {"policy", "behavior"} & settings.keys():
        settings[name] = _listed(settings[name], env)
    init = settings.pop("init", None)
    if not isinstance(init, Agent):
        settings["init"] = os.fspath(init) if isinstance(init, os.PathLike) else init
    problem, held_out = _problems(env, settings)
    attached = (init._native if isinstance(init, Agent) else None, held_out)
    run = _native.Run(algorithm, problem, settings, attached, out, overwrite)
    return _learn(run, progress, callback, kept=out is not None)


def resume(
    path: Path,
    env: Any = None,
    *,
    progress: bool = True,
    callback: Callback | None = None,
    **settings: Any,
) -> Agent:
    """Take up the run in a folder at its last checkpoint. A larger `steps` extends it.

    `env` and `eval_env` are needed only if the run was given an object, or a name that imports a
    module. So are keyword arguments that hold objects.
    """
    problem, held_out = _problems(env, settings)
    run = _native.Run.resume(path, problem, held_out, settings)
    return _learn(run, progress, callback, kept=True)


def _problem(env: Any) -> Any:
    if isinstance(env, str | os.PathLike):
        return os.fspath(env)
    model = getattr(env, "_simulated", None)
    return model if isinstance(model, _native.Model | _native.Rules) else env


def _problems(env: Any, settings: dict[str, Any]) -> tuple[Any, Any]:
    """The environment, and `eval_env` if that is an object. What is left in `settings` is plain."""
    held_out, kwargs = settings.pop("eval_env", None), settings.get("env_kwargs") or {}
    if held_out is env and not (isinstance(env, str | os.PathLike) or callable(env)):
        held_out = None
    if held_out is not None and getattr(held_out, "unwrapped", 0) is getattr(env, "unwrapped", 1):
        raise ValueError("eval_env wraps the very environment that the run learns on; make another")
    overlaid = settings.get("eval_env_kwargs")
    if held_out is None and overlaid and not (_is_plain(kwargs) and _is_plain(overlaid)):
        held_out, settings["eval_env_kwargs"] = env, {**kwargs, **overlaid}
    env, held_out = (
        _with_kwargs(env, settings, "env_kwargs"),
        _with_kwargs(held_out, settings, "eval_env_kwargs"),
    )
    if isinstance(held_out, str):
        settings["eval_env"], held_out = held_out, None
    return env, held_out


def _is_plain(kwargs: Any) -> bool:
    from ._kwargs import encoded

    return encoded(kwargs) is not None


def _with_kwargs(env: Any, settings: dict[str, Any], name: str) -> Any:
    """Turn the keyword arguments under `name` into a setting. If no file could hold them, they go
    into a function that makes the environment."""
    env, kwargs = _problem(env), settings.get(name)
    if kwargs is None:
        return env
    from ._kwargs import encoded

    settings[name] = encoded(kwargs)
    if settings[name] is not None:
        return env
    if isinstance(env, str):
        return partial(_environments.make_by_name, env, **kwargs)
    if not callable(env):
        raise ValueError(f"{name} needs the environment's id, or a function that makes it")
    return partial(env, **kwargs)


def _features(features: Any, env: Any) -> object:
    """Features in the order of the states. A data frame's rows are matched by label."""
    from . import _labels

    if isinstance(getattr(env, "_native", None), _native.Model):
        features = _labels.rows_in_order(env._state_axis, features, "features")
    if _labels.carries_labels(features):
        raise ValueError(
            "features can have labels only as a data frame, and if the environment is an MDP "
            "object; otherwise give a plain array in the order of the states"
        )
    return features.toarray() if hasattr(features, "toarray") else features


def _listed(policy: Any, env: Any) -> object:
    """A policy in any form that `evaluate` takes, as a setting."""
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    model = getattr(env, "_native", None)
    if policy is None or not isinstance(model, _native.Model):
        from ._labels import carries_labels

        if isinstance(policy, Agent) or carries_labels(policy):
            raise ValueError(
                "a policy can be an agent, a result, a dict or a table only if the environment is "
                "an MDP object; otherwise give an action, or a row of probabilities, for each state"
            )
        return getattr(policy, "policy", policy)
    from ._policies import checked_policy

    return _native.listed(checked_policy(env, policy), model)


def _learn(run: _native.Run, progress: bool, callback: Callback | None, *, kept: bool) -> Agent:
    try:
        _tell(run.take_notes())
        with _exit_on_sigterm(kept):
            wanted = callback is not None and _needs_agent(callback)
            run.learn(progress, callback and partial(_call_back, callback), wanted)
        _tell(run.take_notes())
        return _agent(run)
    except BaseException as error:
        _tell(run.take_notes())
        with suppress(ValueError, AttributeError):
            error.agent = _agent(run)  # type: ignore[attr-defined]
        raise
    finally:
        run.close()


def _needs_agent(callback: Callback) -> bool:
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(callback).parameters.values()
        positional = [it for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
        return sum(it.default is it.empty for it in positional) > 1
    return False


def _call_back(callback: Any, figures: dict[str, float], policy: _native.Policy | None) -> object:
    row = Row(figures)
    if policy is None:
        return callback(row)
    agent = Agent(policy)
    agent.steps = int(row["steps"])
    return callback(row, agent)


def _tell(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)


def _agent(run: _native.Run) -> Agent:
    agent, last = Agent(run.policy()), run.last()
    agent._last = Agent(last) if last else None
    agent.last.steps, agent.steps = reversed(run.steps())
    settings, metrics = run.settings(), run.metrics()
    for name in ("env_kwargs", "eval_env_kwargs"):
        if settings[name]:
            from ._kwargs import decoded

            settings[name] = decoded(settings[name])
    for name in ("success_rate", "eval_success_rate"):
        if all(map(math.isnan, metrics.get(name, ()))):
            metrics.pop(name, None)
    agent.settings = agent.last.settings = settings
    agent.metrics = agent.last.metrics = metrics
    # One and the same NaN lets two equal evaluations compare as equal.
    agent.evaluation = {name: math.nan if math.isnan(it) else it for name, it in run.verdict()}
    return agent


@contextmanager
def _exit_on_sigterm(wanted: bool) -> Iterator[None]:
    """Turn SIGTERM into an exception, so that the run saves, unless the program handles it.

    A second SIGTERM ends the process, even if native code keeps Python from answering the first.
    """
    main = threading.current_thread() is threading.main_thread()
    if not (wanted and main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL):
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _native.exit_on_second_sigterm()
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
