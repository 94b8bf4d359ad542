"""Learning a policy from experience, and using it."""

from __future__ import annotations

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from . import _environments, _native

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ._models import MDP

    Path = str | os.PathLike[str]
    Callback = Callable[[dict[str, float]], bool | None]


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

    @property
    def algorithm(self) -> str:
        """The algorithm that learned it."""
        return self._native.algorithm

    @property
    def last(self) -> Agent:
        """The policy at the end of the run, which may be another than this, the best."""
        return self._last or self

    def predict(
        self,
        observation: Any,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, None]:
        """The action to take, and None, in the form of Stable-Baselines3.

        Args:
            state, episode_start: Unused, for no policy here has a memory.
            deterministic: Take the best action, and not a draw from the policy.
            action_masks: Which actions are legal; False allows all. An agent that learned with
                masks needs this, unless its observations hold `action_mask`. An agent of a model
                knows its legal actions itself, and answers -1 at a terminal state.
        """
        return self._native.predict(observation, deterministic, action_masks), None

    def probabilities(
        self, observation: Any, action_masks: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """The chance of each discrete action in a draw from the policy."""
        return self._native.probabilities(observation, action_masks)

    def q_values(
        self, observation: Any, action_masks: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """Each action's value in reward units; NaN where it is not legal."""
        return self._native.q_values(observation, action_masks)

    def value(self, observation: Any, action_masks: ArrayLike | None = None) -> Any:
        """The value in reward units: the critic's, or the highest Q of a legal action."""
        return self._native.value(observation, action_masks)

    @property
    def weights(self) -> NDArray[np.float64]:
        """A classical learner's table or linear weights: a row for each state or feature and a
        column for each action. A model's table of Q has one entry for each legal pair."""
        return self._native.weights()

    def policy_table(self, mdp: MDP, deterministic: bool = True) -> NDArray[Any]:
        """What it does in each state of `mdp`: an action, or a row of probabilities if it mixes."""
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
            Gymnasium environment, or a function that makes one.
        out: A folder to keep the run in. Without one, nothing is written.
        overwrite: Replace an earlier run in that folder.
        progress: Show progress on standard error.
        callback: Gets each row of metrics as a dict, and stops the run by returning False.
        settings: Such as `steps`, `seed`, `gamma` and `learning_rate`; `valiter train --help`
            lists all.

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
    run = _native.Run(algorithm, _problem(env), settings, out, overwrite)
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

    `env` is needed only if the run was given an object, or a name that imports a module.
    """
    run = _native.Run.resume(path, None if env is None else _problem(env), settings)
    return _learn(run, progress, callback, kept=True)


def _problem(env: Any) -> object:
    if isinstance(env, str | os.PathLike):
        return os.fspath(env)
    model = getattr(env, "_native", None)
    return model if isinstance(model, _native.Model) else _environments.from_object(env)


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
            run.learn(progress, callback)
        _tell(run.take_notes())
        return _agent(run)
    except BaseException as error:
        _tell(run.take_notes())
        with suppress(ValueError, AttributeError):
            error.agent = _agent(run)  # type: ignore[attr-defined]
        raise
    finally:
        run.close()


def _tell(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)


def _agent(run: _native.Run) -> Agent:
    agent, last = Agent(run.policy()), run.last()
    agent._last = Agent(last) if last else None
    agent.last.steps, agent.steps = reversed(run.steps())
    agent.settings = agent.last.settings = run.settings()
    agent.metrics = agent.last.metrics = run.metrics()
    agent.evaluation = dict(run.verdict())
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
