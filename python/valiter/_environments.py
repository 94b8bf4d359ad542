"""Making copies of a Gymnasium environment. Gymnasium is imported only when one is asked for."""

from __future__ import annotations

import copy
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._copies import Copy, Options, Worker

DRAWN = "rgb_array"
INSTALL_ATARI = "pip install 'valiter[atari]'"


class Refusal(ValueError):
    """The environment cannot be had as it was asked for."""


class Source:
    """Hands out `first`, then copies from `make`. Without `make`, they are copies of `first`."""

    def __init__(self, first: Any, make: Callable[[], Any] | None, id: str | None = None) -> None:
        needed = ("reset", "step", "observation_space", "action_space")
        if hasattr(first, "num_envs") or not all(hasattr(first, name) for name in needed):
            raise Refusal(
                "an environment must be a name, a model, one Gymnasium environment or a function "
                f"that makes one, not {type(first).__name__}; n_envs sets the number of copies"
            )
        from . import _wrappers

        spec = getattr(first, "spec", None)
        self.name = spec.id if spec else type(getattr(first, "unwrapped", first)).__name__
        self.id, self._first, self._make, self._opened = id, first, make, False
        self.observation_space = first.observation_space
        self.own_limit, is_direct = _wrappers.time_limit(first)
        #: The limit that the engine enforces, by counting an agent's steps.
        self.limit = self.own_limit if is_direct else None
        self.altered = not (id or _wrappers.is_as_registered(first))
        self.recipe = None if self.altered else _wrappers.recipe(first)
        self.atari = False
        #: Makes a copy with the render mode that it is given, where that can be asked for.
        self.make_drawn: Callable[..., Any] | None = None

    def open(self, options: tuple[bool, ...], in_process: bool) -> Copy | Worker:
        from ._copies import Options, Worker

        if not in_process:
            return self._open_here(Options(*options))
        # Where processes are not forked, what makes the copy is pickled, and `_first` may refuse.
        make = self._make or partial(_duplicate, self._first, self.name)
        return Worker(self.name, partial(_made_bare, make) if self.id else make, Options(*options))

    def open_with_camera(
        self, options: tuple[bool, ...]
    ) -> tuple[Copy, tuple[float | None, Callable[[], Any]] | None]:
        """A copy and, if it can draw itself, its steps a second and what takes its picture."""
        from ._copies import Copy, Options

        if self.make_drawn and DRAWN in self._first.metadata.get("render_modes", ()):
            env = self._bare(self.make_drawn(render_mode=DRAWN))
            opened = Copy(env, Options(*options), ours=True)
        else:
            opened = self._open_here(Options(*options))
            env = opened.env
        if getattr(env, "render_mode", None) != DRAWN:
            return opened, None
        return opened, (getattr(env, "metadata", {}).get("render_fps"), lambda: _picture(env))

    def fingerprint(self) -> str | None:
        from ._fingerprints import fingerprint

        return fingerprint(self._first, self._make)

    def pack(self) -> bytes:
        from ._ray import pack

        return pack(self._make or self._first, self.name)

    def _open_here(self, options: Options) -> Copy:
        from ._copies import Copy

        if self._opened:
            return Copy(self._another(), options, ours=True)
        self._opened = True
        return Copy(self._bare(self._first), options, ours=self._make is not None)

    def _another(self) -> Any:
        env = self._make() if self._make else self._first
        if getattr(env, "unwrapped", env) is not getattr(self._first, "unwrapped", self._first):
            return self._bare(env)
        return _duplicate(env, self.name)

    def _bare(self, env: Any) -> Any:
        return _made_bare(lambda: env) if self.id else env


def _duplicate(env: Any, name: str) -> Any:
    """A deep copy that keeps what was changed after construction, which `EzPickle` would forget."""
    from gymnasium.utils import EzPickle

    memo: dict[int, Any] = {}
    try:
        twin, core = copy.deepcopy(env, memo), getattr(env, "unwrapped", env)
    except Exception as error:
        raise Refusal(
            f"{name} cannot be copied ({error}); give a function that makes a new one, "
            "or do without copies: eval_every=0, and n_envs=1 where it applies"
        ) from error
    for key, value in vars(core).items() if isinstance(core, EzPickle) else ():
        # A simulator that cannot be copied stays as the constructor made it. Unlike copying,
        # pickling finds that out without leaving half-made objects behind.
        with suppress(Exception):
            if not isinstance(value, FunctionType):
                pickle.dumps(value)
            vars(memo[id(core)])[key] = copy.deepcopy(value, memo)
    return twin


def _made_bare(make: Any) -> Any:
    """The engine keeps the time limit and the order of calls itself."""
    from gymnasium.wrappers import OrderEnforcing, TimeLimit

    env = make()
    while type(env) in (TimeLimit, OrderEnforcing):
        env = env.env
    return env


def _picture(env: Any) -> tuple[int, bytes]:
    """The width of what `env` draws, and its pixels."""
    import gymnasium
    import numpy as np

    try:
        picture = np.asarray(env.render())
    except gymnasium.error.DependencyNotInstalled as error:
        raise Refusal(str(error)) from error
    if picture.ndim != 3 or picture.shape[2] not in (3, 4):
        raise Refusal(f"render() gave the shape {picture.shape}, and not (height, width, 3)")
    # As for Matplotlib, real numbers go from 0 to 1, unless they plainly do not.
    if picture.dtype.kind == "f" and picture.max(initial=0) <= 1:
        picture = picture * 255
    return picture.shape[1], picture[..., :3].astype(np.uint8).tobytes()


def from_object(env: Any) -> Source:
    """The source for an environment, or for a function or class that makes one."""
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return Source(env(), env)
    return Source(env, None)


def from_id(id: str, here: bool) -> Source:
    """The source for `ID`, `module:ID` or `module:Class`. With `here`, the module may be in the
    working folder."""
    try:
        import gymnasium
    except ImportError as error:
        install = INSTALL_ATARI if _is_atari(id) else "pip install 'valiter[gym]'"
        raise Refusal(f"Gymnasium is not installed: {install}") from error
    from . import _atari

    module, _, name = id.rpartition(":")
    if module and here:
        sys.path.append(os.getcwd())

    try:
        if not module and id not in gymnasium.registry:
            _register(id)
        own = getattr(import_module(module), name, None) if module else None
        unregistered = None
        if isinstance(own, type) and name not in gymnasium.registry:
            if not issubclass(own, gymnasium.Env):
                raise Refusal(f"cannot make '{id}': {name} is not a subclass of gymnasium.Env")
            unregistered = gymnasium.envs.registration.EnvSpec(name, id)
        first = gymnasium.make(unregistered or id, disable_env_checker=True)
    except gymnasium.error.Error as error:
        raise Refusal(f"Gymnasium cannot make '{id}': {error}") from error
    except ModuleNotFoundError as error:
        missing = getattr(error.__cause__, "name", None) or error.name
        if not f"{module}.".startswith(f"{missing}."):
            raise
        advice = "; leave out .py" if module.endswith(".py") else ""
        raise Refusal(f"cannot make '{id}': there is no module '{module}'{advice}") from error
    spec = unregistered or gymnasium.spec(getattr(first.unwrapped.spec, "id", id))
    make: Callable[..., Any] = partial(gymnasium.make, spec, disable_env_checker=True)
    if atari := _atari.is_plain_game(spec):
        make = partial(_atari.Game, spec)
        first = make()
    source = Source(first, make, id)
    source.atari, source.make_drawn = atari, make
    return source


def _register(id: str) -> None:
    """Load the package of games that `id` may belong to, for Gymnasium does not."""
    if id.startswith("MinAtar/"):
        try:
            from minatar.gym import register_envs
        except ImportError as error:
            raise Refusal(f"'{id}' needs MinAtar: pip install minatar") from error
        register_envs()
        return
    try:
        import ale_py
    except ImportError as error:
        if _is_atari(id):
            raise Refusal(f"'{id}' needs the Atari emulator: {INSTALL_ATARI}") from error
    else:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def _is_atari(id: str) -> bool:
    return id.startswith("ALE/") or "NoFrameskip-" in id
