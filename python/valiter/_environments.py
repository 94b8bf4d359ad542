"""Making copies of a Gymnasium environment. Gymnasium is imported only when one is asked for."""

from __future__ import annotations

import copy
import dataclasses
import inspect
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
    from ._copies import Copy, Options
    from ._workers import Worker

DRAWN = "rgb_array"
INSTALL_ATARI = "pip install 'valiter[atari]'"


class Refusal(ValueError):
    """The environment cannot be had as it was asked for."""


class Source:
    """Hands out `first`, then copies from `make`. Without `make`, they are copies of `first`."""

    def __init__(self, first: Any, make: Callable[[], Any] | None, id: str | None = None) -> None:
        needed = ("reset", "step", "single_observation_space", "single_action_space")
        if not all(
            hasattr(first, it) or hasattr(first, it.removeprefix("single_")) for it in needed
        ):
            raise Refusal(
                "an environment must be a name, a model, a Gymnasium environment, a vector "
                f"environment or a function that makes one, not {type(first).__name__}"
            )
        self.id, self._first, self._make, self._opened = id, first, make, False
        self.copies: int | None = None
        #: The limit that the engine enforces, by counting an agent's steps.
        self.limit: int | None = None
        self.notes: list[str] = []
        self.atari, self.can_reopen = False, True
        #: Makes a copy with the render mode that it is given, where that can be asked for.
        self.make_drawn: Callable[..., Any] | None = None
        #: Gives the source for other keyword arguments.
        self.remake: Callable[[dict[str, Any]], Source] = partial(from_object, first)
        self._examine()

    def _examine(self) -> None:
        from . import _wrappers

        first, spec = self._first, getattr(self._first, "spec", None)
        self.name = spec.id if spec else type(getattr(first, "unwrapped", first)).__name__
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.own_limit, is_direct = _wrappers.time_limit(first)
        self.limit = self.own_limit if is_direct else None
        self.altered = not (self.id or _wrappers.is_as_registered(first))
        self.arcade = _wrappers.is_arcade(first)

    def open(self, options: tuple[Any, ...]) -> Copy:
        from ._copies import Options

        return self._open_here(Options(*options))

    def open_to_play(self, options: tuple[Any, ...]) -> Any:
        return self.open(options)

    def start_workers(self, options: tuple[Any, ...], sizes: Any, facts: Any) -> list[Worker]:
        from . import _workers
        from ._copies import Options

        # Where processes are not forked, what makes the copy is pickled, and `_first` may refuse.
        make = partial(_another, self._make, None if self._make else self._first, self.name, [])
        bare = partial(_made_bare, make) if self.make_drawn else make
        return _workers.start(bare, Options(*options), sizes, facts)

    def open_with_renderer(
        self, options: tuple[Any, ...]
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
        return duplicate(env, self.name)

    def _bare(self, env: Any) -> Any:
        return _made_bare(lambda: env) if self.make_drawn else env


def _another(make: Callable[[], Any] | None, first: Any, name: str, made: list[Any]) -> Any:
    """A worker's next copy. A function may well return the same environment each time."""
    env = make() if make else first
    if make is None or any(getattr(env, "unwrapped", env) is core for core in made):
        return duplicate(env, name)
    made.append(getattr(env, "unwrapped", env))
    return env


def duplicate(env: Any, name: str) -> Any:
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


def from_object(env: Any, kwargs: dict[str, Any]) -> Source:
    """The source for an environment, or for a function or class that makes one from `kwargs`."""
    make = None
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        make = partial(env, **_decoded(kwargs)) if kwargs else env
    elif kwargs:
        raise Refusal(
            f"{type(env).__name__} is made already, so it takes no keyword arguments; give its id, "
            "or the class or function that makes it"
        )
    first, kind = _made(make, kwargs) if make else env, Source
    if hasattr(first, "num_envs"):
        from ._vectors import VectorSource

        kind = VectorSource
    source = kind(first, make)
    source.remake = partial(from_object, env)
    source.altered |= bool(kwargs)
    return source


def from_id(id: str, kwargs: dict[str, Any], here: bool) -> Source:
    """The source for `ID`, `module:ID`, `module:Class` or `module:function`. With `here`, the
    module may be in the working folder."""
    if ":" in id and here:
        sys.path.append(os.getcwd())
    found = _find(id)
    if callable(found):
        source = from_object(found, kwargs)
        source.id = id
    else:
        make, atari = _maker(found, _decoded(kwargs))
        source = Source(_made(make, kwargs), make, id)
        source.atari, source.make_drawn = atari, make
    source.remake = partial(from_id, id, here=False)
    return source


def make_by_name(name: str, /, **kwargs: Any) -> Any:
    """The environment that a name stands for in Gymnasium, made from any objects."""
    found = _find(name.removeprefix("gym:"))
    return found(**kwargs) if callable(found) else _maker(found, kwargs)[0]()


def _decoded(kwargs: dict[str, Any]) -> dict[str, Any]:
    from ._kwargs import decoded

    try:
        return decoded(kwargs)
    except (ValueError, SyntaxError) as error:
        raise Refusal(f"the keyword arguments {kwargs} hold what is no Python literal") from error


def _made(make: Callable[[], Any], kwargs: dict[str, Any]) -> Any:
    import gymnasium

    try:
        return make()
    except gymnasium.error.Error as error:
        raise Refusal(f"Gymnasium cannot make the environment: {error}") from error
    except TypeError as error:
        if "unexpected keyword argument" in str(error) and kwargs:
            raise Refusal(f"the keyword arguments do not fit: {error}") from error
        raise


def _maker(spec: Any, kwargs: dict[str, Any]) -> tuple[Callable[..., Any], bool]:
    """What makes the environment `spec`, and whether that is an Atari game as DQN sees it."""
    import gymnasium

    from . import _atari

    if not _atari.is_plain_game(spec):
        return partial(gymnasium.make, spec, **{"disable_env_checker": True, **kwargs}), False
    if others := kwargs.keys() - _atari.RULES:
        raise Refusal(
            f"{spec.id} takes {', '.join(sorted(_atari.RULES))}, but not {min(others)}; for other "
            "arguments give a function that makes the game"
        )
    return partial(_atari.Game, dataclasses.replace(spec, kwargs=spec.kwargs | kwargs)), True


def _find(id: str) -> Any:
    """The `EnvSpec` that `id` names, or the user's function."""
    try:
        import gymnasium
    except ImportError as error:
        install = INSTALL_ATARI if _is_atari(id) else "pip install 'valiter[gym]'"
        raise Refusal(f"Gymnasium is not installed: {install}") from error
    from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

    module, _, name = id.rpartition(":")
    try:
        if not module and id not in gymnasium.registry:
            _register(id)
        own: Any = getattr(import_module(module), name, None) if module else None
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        advice = "; leave out .py" if module.endswith(".py") else ""
        raise Refusal(f"cannot make '{id}': there is no module '{module}'{advice}") from error
    if isinstance(own, type) and name not in gymnasium.registry:
        if issubclass(own, gymnasium.vector.VectorEnv):
            return own
        if not issubclass(own, gymnasium.Env):
            raise Refusal(f"cannot make '{id}': {name} is not a subclass of gymnasium.Env")
        return EnvSpec(name, id)
    if (inspect.isfunction(own) or isinstance(own, partial)) and name not in gymnasium.registry:
        return own
    try:
        space, stem, version = parse_env_id(name)
        latest = find_highest_version(space, stem) if version is None else None
        return gymnasium.spec(name if latest is None else f"{name}-v{latest}")
    except gymnasium.error.Error as error:
        raise Refusal(f"Gymnasium cannot make '{id}': {error}") from error


def _register(id: str) -> None:
    """Load the package of games that `id` may belong to, for Gymnasium does not."""
    if id.startswith("MinAtar/"):
        try:
            from minatar.gym import register_envs
        except ImportError as error:
            raise Refusal(f"'{id}' needs MinAtar: pip install minatar") from error
        register_envs()
        return
    if id.startswith(("MiniGrid-", "BabyAI-")):
        try:
            import_module("minigrid")
        except ImportError as error:
            raise Refusal(f"'{id}' needs MiniGrid: pip install minigrid") from error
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
