"""Vector environments: Gymnasium's, with ALE's and EnvPool's, and Stable-Baselines3's `VecEnv`."""

from __future__ import annotations

import copy
import dataclasses
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper

from . import _wrappers
from ._copies import Copy, Options
from ._environments import Refusal, Source, duplicate

#: The copies of a vector that is made only to evaluate on.
FEW = 10
#: The steps of an Atari game at most, under the standard protocol.
LONGEST_GAME = 27_000
MASK = "action_mask"
_WATCHING = {"DictInfoToList", "RecordEpisodeStatistics", "VecCheckNan", "VecMonitor"}
_NORMALIZING = {"NormalizeObservation", "NormalizeReward", "VecNormalize"}
#: What `gymnasium.make_vec` adds to the arguments of an id.
_VECTOR_ARGUMENTS = {"num_envs", "vectorization_mode", "vector_kwargs", "max_episode_steps"}


def layers(env: Any) -> list[Any]:
    """The wrappers from the outermost, and then the vector environment inside."""
    own = getattr(env, "__dict__", {})
    inner = own.get("venv", own.get("env"))
    return [env, *layers(inner)] if hasattr(inner, "num_envs") else [env]


def _is_from(env: Any, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(env).__mro__)


def _holder(env: Any) -> str:
    """What the names of one copy's spaces begin with. A `VecEnv` has no others."""
    return "single_" if hasattr(env, "single_action_space") else ""


class VectorAdapter:
    """One of Gymnasium's as the engine calls it. `release` ends the loan."""

    def __init__(self, env: Any, options: Options, release: Callable[[], None]) -> None:
        self.env, self.copies, self.close = env, int(env.num_envs), release
        self.observation_space = getattr(env, f"{_holder(env)}observation_space")
        self.action_space = getattr(env, f"{_holder(env)}action_space")
        self._core, self._options = layers(env)[-1], options
        self._infos: Any = {}
        self._masks: Callable[[Any, Any], Any] = lambda observations, infos: None
        self.autoreset = self._autoreset()

    def _autoreset(self) -> str:
        # ALE writes its mode into the metadata that all vector environments inherit.
        metadata = getattr(self._core, "metadata", {})
        stated = None if metadata is VectorEnv.metadata else metadata.get("autoreset_mode")
        mode = getattr(self._core, "autoreset_mode", None) or stated or "NextStep"
        return str(gymnasium.vector.AutoresetMode(mode).value)

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        # EnvPool takes its seed when it is made, and warns of any other.
        seed = None if _is_from(self._core, "envpool") else seed
        observations, infos = self.env.reset(seed=seed)
        return self._first(observations, infos)

    def restart(self, ended: list[int]) -> tuple[Any, Any]:
        mask = np.isin(np.arange(self.copies), ended)
        observations, infos = self.env.reset(options={"reset_mask": mask})
        return observations, self._masks(observations, infos)

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        if not (isinstance(result, tuple) and len(result) == 5):
            return result
        self._infos = result[4]
        return *result[:4], self._masks(result[0], result[4])

    def endings(self, ended: list[int]) -> list[tuple[Any, Any, dict[str, Any]]] | None:
        """The final observation, its mask and the info of each episode that has just ended. The
        first two are None where `step` has returned them."""
        if self.autoreset != "SameStep":
            return [(None, None, self._info(at)) for at in ended] if len(self._infos) else None
        finals = [(self._final(at), self._info(at)) for at in ended]
        return [(final, self._final_mask(final, info), info) for final, info in finals]

    def _final(self, at: int) -> Any:
        return _entry(self._infos, "final_obs", at)

    def _info(self, at: int) -> dict[str, Any]:
        keys, infos = [*self._options.info_keys, MASK], self._infos
        if isinstance(infos, dict):
            infos = infos.get("final_info", infos)
        elif "final_info" in infos[at]:
            return {key: infos[at]["final_info"].get(key) for key in keys}
        return {key: _entry(infos, key, at) for key in keys}

    def _final_mask(self, final: Any, info: dict[str, Any]) -> Any:
        if not self._options.masked:
            return None
        return final.get(MASK) if info[MASK] is None and isinstance(final, dict) else info[MASK]

    def _first(self, observations: Any, infos: Any) -> tuple[Any, Any]:
        """The first observations and their masks, which show where the later ones will be."""
        if self._options.masked and _entry(infos, MASK, 0) is not None:
            self._masks = lambda _, infos: _masks_in(infos)
        elif self._options.masked and isinstance(observations, dict) and MASK in observations:
            self._masks = lambda observations, _: observations[MASK]
        elif self._options.masked and (ask := self._mask_method()):
            self._masks = lambda *_: _rows(ask())
        return observations, self._masks(observations, infos)

    def _mask_method(self) -> Callable[[], Any] | None:
        holders = [it for it in layers(self.env) if hasattr(type(it), "action_masks")]
        if holders:
            return partial(holders[0].action_masks)
        with suppress(AttributeError):
            self._core.call("action_masks")
            return partial(self._core.call, "action_masks")
        return None


class VecEnv(VectorAdapter):
    """One of Stable-Baselines3's, which resets in the same step."""

    def _autoreset(self) -> str:
        return "SameStep"

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        if seed is not None:
            self.env.seed(seed)
        observations = self.env.reset()
        return self._first(observations, getattr(self._core, "reset_infos", {}))

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, self._infos = self.env.step(actions)
        truncated, present = np.zeros(self.copies, bool), list(self._infos)
        for at in np.flatnonzero(dones):
            truncated[at] = self._infos[at].get("TimeLimit.truncated", False)
            present[at] = self._core.reset_infos[at] if self._options.masked else {}
        terminated = np.asarray(dones, bool) & ~truncated
        return observations, rewards, terminated, truncated, self._masks(observations, present)

    def _final(self, at: int) -> Any:
        return self._infos[at].get("terminal_observation")

    def _mask_method(self) -> Callable[[], Any] | None:
        has_method = self.env.has_attr("action_masks")
        return partial(self.env.env_method, "action_masks") if has_method else None


def _entry(infos: Any, key: str, at: int) -> Any:
    """What copy `at` has under `key`, in a list of infos or in a dict of columns."""
    if not isinstance(infos, dict):
        return infos[at].get(key)
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][at]):
        return None
    return infos[key][at]


def _masks_in(infos: Any) -> Any:
    masks = infos.get(MASK) if isinstance(infos, dict) else [info.get(MASK) for info in infos]
    return None if masks is None else _rows(masks)


def _rows(masks: Any) -> Any:
    """A mask for each copy as one array. A copy that has none gets zeros."""
    if isinstance(masks, np.ndarray) and masks.dtype != object:
        return masks
    rows = [np.hstack(mask) if isinstance(mask, tuple) else mask for mask in masks]
    known = [row for row in rows if row is not None]
    return [np.zeros_like(known[0]) if row is None else row for row in rows] if known else None


class InTurn(gymnasium.Env[Any, Any]):
    """Plays each episode in the next of a vector's copies, which may differ."""

    def __init__(self, makers: list[Callable[[], Any]]) -> None:
        self._makers, self._made = makers, {0: makers[0]()}
        self._present = self._made[0]
        self.observation_space = self._present.observation_space
        self.action_space = self._present.action_space
        self._turns: Iterator[int] = iter(())

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        turn = next(self._turns, None) if seed is None else None
        if turn is None:
            turn, *later = self.np_random.permutation(len(self._makers)).tolist()
            self._turns = iter(later)
        if turn not in self._made:
            self._made[turn] = self._makers[turn]()
        self._present = self._made[turn]
        return self._present.reset(seed=int(self.np_random.integers(2**31)))

    def step(self, action: Any) -> Any:
        return self._present.step(action)

    def action_masks(self) -> Any:
        return _wrappers.mask_finder(self._present)(None)

    def close(self) -> None:
        for env in self._made.values():
            env.close()


class VectorSource(Source):
    """Lends `first`, and while that is in use others from `make`, or copies of it."""

    def _examine(self) -> None:
        env = self._first
        *wrappers, core = layers(env)
        self.copies, self._is_lent = int(env.num_envs), False
        if not hasattr(env, f"{_holder(env)}action_space"):
            raise Refusal(f"the vector environment {type(env).__name__} has no spaces")
        at_once = core.batch_size if _is_from(core, "ale_py") else self.copies
        if getattr(core, "is_async", False) or at_once != self.copies:
            raise Refusal("a vector environment must step all its copies; leave out batch_size")
        self.observation_space = getattr(env, f"{_holder(env)}observation_space")
        self.action_space = getattr(env, f"{_holder(env)}action_space")
        kinds = {type(wrapper).__name__ for wrapper in wrappers}
        self.notes = [
            f"{kind} keeps statistics that the saved policy and its evaluations do not get; leave "
            "it out, for normalize_observations and normalize_rewards do the same and are saved"
            for kind in sorted(kinds & _NORMALIZING)
        ]
        inner = next(iter(getattr(core, "envs", ())), None)
        spec = getattr(core, "spec", None) or getattr(inner, "spec", None)
        spec = spec if isinstance(spec, gymnasium.envs.registration.EnvSpec) else None
        self.name = spec.id if spec else type(getattr(inner, "unwrapped", core)).__name__
        self.arcade = _wrappers.is_arcade(core if inner is None else inner)
        stated = spec.kwargs.get("max_episode_steps", spec.max_episode_steps) if spec else None
        self.own_limit = stated or (LONGEST_GAME if self.arcade else None)

        # An evaluation plays whole episodes in every copy, so it wants few.
        is_bare = kinds <= _WATCHING
        self._makers = _makers(core, self.name) if is_bare else None
        self._make_few = _smaller(core, spec) if is_bare and not self._makers else None
        self._make_like = self._make or _copier(env)
        self.can_reopen = bool(self._makers or self._make_few or self._make_like)
        self.altered = self.arcade or not (
            _is_as_registered(spec, self.own_limit)
            if self._make_few
            else is_bare and inner is not None and all(map(_wrappers.is_as_registered, core.envs))
        )

    def open_vector(self, options: tuple[Any, ...]) -> VectorAdapter:
        if not self._is_lent:
            self._is_lent = True
            return _adapted(self._first, options, self._give_back)
        if not self._make_like:
            raise Refusal(f"{self.name} cannot be copied; give a function that makes it")
        return _adapted(self._make_like(), options)

    def open_to_play(self, options: tuple[Any, ...]) -> Copy | VectorAdapter:
        if self._makers:
            return self.open(options)
        if self._make_few:
            return _adapted(self._make_few(), options)
        if self.can_reopen:
            return self.open_vector(options)
        # A run waits with this until it has stopped learning.
        return _adapted(self._first, options, lambda: None)

    def open_with_renderer(self, options: tuple[Any, ...]) -> Any:
        raise Refusal(f"{self.name} is a vector environment; an animation needs a single one")

    def open(self, options: tuple[Any, ...]) -> Copy:
        if not self._makers:
            raise Refusal(
                f"{self.name} is a vector environment, and this algorithm steps one copy; give a "
                "single environment, or learn with dqn, a2c, ppo or sac"
            )
        return Copy(InTurn(self._makers), Options(*options), ours=True)

    def _give_back(self) -> None:
        if self._make:
            self._first.close()
        else:
            self._is_lent = False


def _adapted(
    env: Any, options: tuple[Any, ...], end: Callable[[], None] | None = None
) -> VectorAdapter:
    kind = VectorAdapter if _holder(env) else VecEnv
    return kind(env, Options(*options), end or env.close)


def _makers(core: Any, name: str) -> list[Callable[[], Any]] | None:
    """What makes each of the single environments that `core` steps, if that can be had."""
    if isinstance(core, AsyncVectorEnv):
        return list(core.env_fns)
    if type(core).__name__ in ("SyncVectorEnv", "DummyVecEnv"):
        with suppress(Refusal):
            duplicate(core.envs[0], name)
            return [partial(duplicate, env, name) for env in core.envs]
    return None


def _smaller(core: Any, spec: Any) -> Callable[[], Any] | None:
    """What makes `core` again with few copies, if `gymnasium.make_vec` made it as it stands."""
    is_own = getattr(core, "spec", None) is spec
    if not (spec and spec.vector_entry_point and is_own):
        return None
    fewer = {**spec.kwargs, "num_envs": min(core.num_envs, FEW)}
    make = partial(gymnasium.make_vec, dataclasses.replace(spec, kwargs=fewer))
    fresh = make()
    fresh.close()
    constants = vars(fresh).keys() - {"num_envs", "batch_size"}
    constants = {it for it in constants if isinstance(vars(fresh)[it], int | float | str)}
    return make if all(vars(fresh)[it] == vars(core).get(it) for it in constants) else None


def _is_as_registered(spec: Any, limit: int | None) -> bool:
    registered = gymnasium.registry.get(spec.id)
    own = {name: value for name, value in spec.kwargs.items() if name not in _VECTOR_ARGUMENTS}
    return registered is not None and (own, limit) == (
        registered.kwargs,
        registered.max_episode_steps,
    )


def _copier(env: Any) -> Callable[[], Any] | None:
    """What copies `env`, if anything can. Pickling finds that out without leaving half-made copies
    behind, which would close the pipes of the original."""
    # One that chooses what to keep may leave out the very environment, as `VecNormalize` does.
    usual = getattr(object, "__getstate__", None)
    if any(getattr(type(layer), "__getstate__", None) is not usual for layer in layers(env)):
        return None
    try:
        pickle.dumps(CloudpickleWrapper(env))
    except Exception:
        return None
    return partial(copy.deepcopy, env)
