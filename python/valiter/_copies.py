"""One copy of a Gymnasium environment as the engine calls it, here or in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from gymnasium.vector.utils import CloudpickleWrapper

from . import _native, _wrappers
from ._atari import Game

#: The seconds that a worker gets to close its environment: when idle, and when the run has failed.
TO_CLOSE, TO_ABANDON = 10.0, 0.5
#: Our ends of the pipes to all workers. A forked worker must close them, or none could ever end.
_PIPES: WeakSet[Any] = WeakSet()


class Options(NamedTuple):
    """What a run's settings ask of a copy."""

    masked: bool
    replaces_limit: bool
    terminal_on_life_loss: bool


class Copy:
    """One environment in this process. It is closed at the end if it is `ours`."""

    def __init__(self, env: Any, options: Options, *, ours: bool) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step, self.announce = env.reset, env.step, None
        if isinstance(env, Game):
            self.announce = env.announce
            env.terminal_on_life_loss = options.terminal_on_life_loss
        if options.masked:
            find = _wrappers.mask_finder(env)
            self.reset = lambda **seed: _with_mask(env.reset(**seed), find)
            self.step = lambda action: _with_mask(env.step(action), find)
        ending = ExitStack()
        if ours and hasattr(env, "close"):
            ending.callback(env.close)
        if options.replaces_limit:
            ending.callback(_wrappers.lift_time_limits(env))
        self.close = ending.close


def _has_info(result: Any) -> bool:
    """Whether this can be what `reset` or `step` returns. The engine says what is wrong if not."""
    return isinstance(result, tuple) and len(result) in (2, 5)


def _with_mask(result: Any, find: Callable[[Any], Any]) -> Any:
    """The `result` of `reset` or `step`, with the mask in its info unless the task is over."""
    if not _has_info(result) or "action_mask" in (result[-1] or ()):
        return result
    mask = None if len(result) == 5 and result[2] else find(result[0])
    return result if mask is None else (*result[:-1], {"action_mask": mask})


class Worker:
    """One environment in a process of its own, which ends when this process does."""

    def __init__(self, name: str, make: Callable[[], Any], options: Options) -> None:
        method = multiprocessing.get_start_method(allow_none=True)
        forks = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
        # A fork server's workers would be its children, and could not tell when the run has gone.
        context: Any = multiprocessing.get_context("fork" if forks else "spawn")
        self._name, self._waiting = name, False
        self._pipe, theirs = context.Pipe()
        _PIPES.add(self._pipe)
        arguments = (theirs, os.getpid(), make if forks else None, options)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with theirs:
            self._process.start()
        try:
            if not forks:
                self._hand_over(make)
            self.observation_space, self.action_space = self._receive()
        except BaseException:
            self.close()
            raise

    def _hand_over(self, make: Callable[[], Any]) -> None:
        try:
            self._receive()
        except RuntimeError as error:
            raise RuntimeError(
                f"{error}, as it was starting. Here each worker imports your script again, so with "
                'processes=True the call must stand under `if __name__ == "__main__":` in a file'
            ) from None
        self._send(CloudpickleWrapper(make))

    def announce(self, action: Any) -> None:
        self._send(("step", action))

    def step(self, action: Any) -> Any:
        if not self._waiting:
            self.announce(action)
        return self._receive()

    def reset(self, seed: int | None = None) -> Any:
        self._send(("reset", seed))
        return self._receive()

    def close(self) -> None:
        self._pipe.close()
        try:
            self._process.join(TO_ABANDON if self._waiting else TO_CLOSE)
        finally:
            self._process.kill()
            self._process.join()

    def _send(self, message: object) -> None:
        self._waiting = True
        # If it has died, waiting for the answer says how.
        with suppress(OSError):
            self._pipe.send(message)

    def _receive(self) -> Any:
        self._waiting = True
        try:
            # Its death need not close the pipe, which its own children may hold too.
            while not self._pipe.poll(0.2):
                if not (self._process.is_alive() or self._pipe.poll()):
                    raise EOFError
            answer, failure = self._pipe.recv()
        except (EOFError, OSError):
            raise RuntimeError(f"a worker process of {self._name} {self._cause()}") from None
        self._waiting = False
        if failure:
            raise answer from RuntimeError(f"in a worker process of {self._name}\n{failure}")
        return answer

    def _cause(self) -> str:
        self._process.join(TO_ABANDON)
        status = self._process.exitcode
        if status is None:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
        return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _serve(pipe: Any, parent: int, make: Callable[[], Any] | None, options: Options) -> None:
    """A worker's whole life. Each answer comes with a traceback if it is an exception."""
    # The run decides when to stop, and saves first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _native.exit_with_parent(parent)
    for inherited in list(_PIPES):
        inherited.close()
    with ExitStack() as ending, suppress(EOFError, OSError):
        if make is None:
            pipe.send((None, None))
            make = partial(_make_pickled, pipe.recv_bytes())
        try:
            copy = Copy(make(), options, ours=True)
            ending.callback(copy.close)
            pipe.send(((copy.observation_space, copy.action_space), None))
        except Exception as error:
            pipe.send(_failure(error))
            return
        while True:
            method, argument = pipe.recv()
            try:
                result = copy.step(argument) if method == "step" else copy.reset(seed=argument)
                answer = pickle.dumps((_needed(result, options), None))
            except Exception as error:
                answer = pickle.dumps(_failure(error))
            pipe.send_bytes(answer)


def _make_pickled(make: bytes) -> Any:
    return pickle.loads(make)()


def _needed(result: Any, options: Options) -> Any:
    """The `result` without the rest of its info, which may be large or refuse to be pickled."""
    if not _has_info(result):
        return result
    has_mask = options.masked and "action_mask" in (result[-1] or ())
    return *result[:-1], {"action_mask": result[-1]["action_mask"]} if has_mask else {}


def _failure(error: Exception) -> tuple[Exception, str]:
    """The `error` in a form that reaches the run, and its traceback."""
    text = "".join(traceback.format_exception(error))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    return error, text
