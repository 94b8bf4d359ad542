"""Worker processes that each step several copies of an environment, behind shared memory.

Two semaphores pass the turn between a run and a worker. The pipe carries only failures.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from . import _native
from ._copies import Copy, Options

#: The seconds that a worker gets to close its environments: when idle, and when the run has failed.
TO_CLOSE, TO_ABANDON = 10.0, 0.5
#: The seconds that either side stays awake for its turn. Being woken takes as long as a quick step.
AWAKE = 0.001
#: The flags that a run and its worker share.
FAILED, CLOSED = 0, 1
_yield_core = getattr(os, "sched_yield", partial(time.sleep, 0))


class Link(NamedTuple):
    """What a run and its worker share."""

    go: Any
    done: Any
    flags: Any
    numbers: Any
    rows: Any

    def arrays(self) -> tuple[Any, Any]:
        return np.frombuffer(self.numbers, np.float64), np.frombuffer(self.rows, np.float32)


def start(
    make: Callable[[], Any], options: Options, sizes: tuple[int, int, list[int]], facts: Any
) -> list[Worker]:
    """Share so many copies among so many workers, and wait until all of them are made."""
    copies, count, widths = sizes
    with ExitStack() as undoing:
        shares = (len(range(number, copies, count)) for number in range(count))
        workers = [
            undoing.enter_context(closing(Worker(make, options, share, widths, facts)))
            for share in shares
        ]
        for worker in workers:
            worker.hand_over(make)
        for worker in workers:
            worker.wait()
        undoing.pop_all()
    return workers


class Worker:
    """Some copies in a process of their own, which ends when this process does."""

    def __init__(
        self, make: Callable[[], Any], options: Options, copies: int, widths: list[int], facts: Any
    ) -> None:
        method = multiprocessing.get_start_method(allow_none=True)
        self._forks = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
        # A fork server's workers would be its children, and could not tell when the run has gone.
        context: Any = multiprocessing.get_context("fork" if self._forks else "spawn")
        sizes = zip("bdf", [2, copies * widths[0], copies * widths[1]], strict=True)
        memory = (context.RawArray(kind, size) for kind, size in sizes)
        self._link = Link(context.Semaphore(0), context.Semaphore(0), *memory)
        self.copies, self.arrays = copies, self._link.arrays()
        self._name, self._is_busy = facts[0], True
        self._pipe, theirs = context.Pipe()
        work = (make if self._forks else None, options, copies, facts)
        arguments = (self._link, theirs, os.getpid(), *work)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with theirs:
            self._process.start()

    def hand_over(self, make: Callable[[], Any]) -> None:
        """Send `make` to a worker that was not forked, once it has started."""
        if self._forks:
            return
        try:
            self.wait()
        except RuntimeError as error:
            raise RuntimeError(
                f"{error}, as it was starting. Here each worker imports your script again, so with "
                'processes=True the call must stand under `if __name__ == "__main__":` in a file'
            ) from None
        self._is_busy = True
        # If it has died, waiting for it says how.
        with suppress(OSError):
            self._pipe.send(CloudpickleWrapper(make))

    def start(self) -> None:
        self._is_busy = True
        self._link.go.release()

    def wait(self) -> None:
        while not _acquire(self._link.done, 0.2):
            if not self._process.is_alive() and not self._link.flags[FAILED]:
                raise RuntimeError(f"a worker process of {self._name} {self._cause()}")
        self._is_busy = False
        if self._link.flags[FAILED]:
            self._link.flags[FAILED] = 0
            error, text = self._pipe.recv()
            raise error from RuntimeError(f"in a worker process of {self._name}\n{text}")

    def close(self) -> None:
        self._link.flags[CLOSED] = 1
        self._link.go.release()
        try:
            self._process.join(TO_ABANDON if self._is_busy else TO_CLOSE)
        finally:
            self._process.kill()
            self._process.join()
            self._pipe.close()

    def _cause(self) -> str:
        status = self._process.exitcode
        if status >= 0:
            return f"exited with status {status}"
        hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
        return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _serve(
    link: Link,
    pipe: Any,
    parent: int,
    make: Callable[[], Any] | None,
    options: Options,
    copies: int,
    facts: Any,
) -> None:
    """A worker's whole life."""
    # The run decides when to stop, and saves first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _native.exit_with_parent(parent)
    with ExitStack() as ending:
        try:
            if make is None:
                link.done.release()
                make = pipe.recv()
            opened = [Copy(make(), options, ours=True) for _ in range(copies)]
            shard = ending.enter_context(closing(_native.Shard(opened, link.arrays(), facts)))
            link.done.release()
            while _acquire(link.go, None) and not link.flags[CLOSED]:
                shard.work()
                link.done.release()
        except Exception as error:
            failure = _failure(error)
            link.flags[FAILED] = 1
            # First, for the run must be reading if the failure is longer than the pipe.
            link.done.release()
            pipe.send(failure)


def _acquire(semaphore: Any, timeout: float | None) -> bool:
    """Wait for a turn: at first awake, offering the core to others, and then asleep."""
    bedtime = time.perf_counter() + AWAKE
    while time.perf_counter() < bedtime:
        if semaphore.acquire(False):
            return True
        _yield_core()
    return bool(semaphore.acquire(True, timeout))


def _failure(error: Exception) -> tuple[Exception, str]:
    """The `error` in a form that reaches the run, and its traceback."""
    text = "".join(traceback.format_exception(error))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    return error, text
