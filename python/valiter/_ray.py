"""Carrying a sweep's runs to the workers of a Ray cluster, and their folders back."""

from __future__ import annotations

import logging
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import _native
from ._environments import Refusal, Source, from_object

try:
    import ray
except ImportError as error:
    raise Refusal("Ray is not installed: pip install 'valiter[ray]'") from error

Files = list[tuple[str, bytes]]
#: "working", "ended" or "lost"; the run's folder, if there is anything new; and what went wrong.
News = tuple[str, Files, str | None]
MOMENT = 0.2
PATIENCE = 30


def pack(env: Any, name: str) -> bytes:
    """An environment, or the function that makes it, with its code from `__main__`."""
    try:
        return bytes(ray.cloudpickle.dumps(env))
    except Exception as error:
        raise Refusal(
            f"{name} cannot be sent to the cluster ({error}); give a function that makes it"
        ) from error


def unpack(packed: bytes) -> Source:
    return from_object(pickle.loads(packed))


class Cluster:
    """A connection, or the one that the program has made itself."""

    def __init__(self, address: str, cargo: list[tuple[str, bytes]]) -> None:
        if ray.is_initialized() and address != "auto":
            raise Refusal('this program is connected to Ray already; say ray="auto" to use that')
        with ExitStack() as undo:
            if not ray.is_initialized():
                # Ray prints its warnings where the results go.
                undo.enter_context(redirect_stdout(sys.stderr))
                _connect(address)
                undo.callback(ray.shutdown)
            _check_version()
            self.cargo = [ray.put(one) for one in cargo]
            self.cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
            self.close = undo.pop_all().close
        self.runner: Any = ray.remote(num_cpus=1)(Runner)
        self.heard = time.monotonic()

    def worker(self) -> Worker:
        return Worker(self)


def _connect(address: str) -> None:
    main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGTERM)
    try:
        if address not in ("auto", "local"):
            # Ray itself would keep trying for minutes.
            place = urlsplit(address if "//" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("give HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        modules = _own_modules()
        ray.init(
            address,
            runtime_env={"py_modules": modules} if modules else None,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except Exception as error:
        raise Refusal(f"cannot join the Ray cluster at {address}: {error}") from error
    finally:
        # Ray's handler would end the sweep without saving.
        if main and handler is not None:
            signal.signal(signal.SIGTERM, handler)


def _own_modules() -> list[str]:
    """What has been imported from the working folder or the script's, which no worker can see."""
    script = getattr(sys.modules["__main__"], "__file__", "none")
    folders, found = {Path.cwd(), Path(script).absolute().parent}, []
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and "." not in name and name not in ("__main__", "valiter"):
            path = Path(file).absolute()
            path = path.parent if path.name == "__init__.py" else path
            if path.parent in folders and path.name in (name, f"{name}.py"):
                found.append(str(path))
    return found


def _check_version() -> None:
    def version() -> str | None:
        with suppress(ImportError):
            return str(__import__("valiter").__version__)
        return None

    theirs = ray.get(ray.remote(num_cpus=0)(version).remote())
    if theirs != _native.__version__:
        raise Refusal(
            f"the cluster has {f'valiter {theirs}' if theirs else 'no valiter'}; install valiter "
            f"{_native.__version__} on every node"
        )


class Worker:
    """The sweep's end of one `Runner`, which it replaces if that is lost."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._runner: Any = None
        self._asked: Any = None
        self._placed = False

    def start(self, cargo: int, job: str, files: Files) -> None:
        if self._runner is None:
            self._runner, self._placed = self._cluster.runner.remote(self._cluster.cargo), False
        self._asked = self._runner.start.remote(cargo, job, files)

    def news(self, stop: bool) -> News:
        self._asked = self._asked or self._runner.news.remote(stop)
        try:
            news: News = ray.get(self._asked, timeout=2 * MOMENT)
        except ray.exceptions.GetTimeoutError:
            if stop and not self._placed:
                return "lost", [], None
            if not self._placed and time.monotonic() > self._cluster.heard + PATIENCE:
                self._cluster.heard = time.monotonic()
                print("note: waiting for a free core in the cluster", file=sys.stderr)
            return "working", [], None
        except ray.exceptions.RayError as error:
            self.close()
            return "lost", [], str(error).strip().splitlines()[-1]
        self._asked, self._placed, self._cluster.heard = None, True, time.monotonic()
        return news

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner is not None:
            ray.kill(runner)


class Runner:
    """An actor that works on one run at a time, in a folder on its own machine."""

    def __init__(self, cargo: list[Any]) -> None:
        self._cargo = cargo
        self._unpacked: dict[int, _native.Unpacked] = {}
        self._thread = ThreadPoolExecutor(1)

    def start(self, cargo: int, job: str, files: Files) -> News:
        self._place, self._stop = tempfile.TemporaryDirectory(prefix="valiter-"), threading.Event()
        self._folder = Path(self._place.name)
        for name, contents in files:
            (self._folder / name).write_bytes(contents)
        self._sent = self._checkpoint()
        self._work: Future[str | None] = self._thread.submit(self._finish, cargo, job)
        return self.news(stop=False)

    def news(self, stop: bool) -> News:
        if stop:
            self._stop.set()
        ended = bool(wait([self._work], MOMENT).done)
        files, checkpoint = [], self._checkpoint()
        if ended or checkpoint != self._sent:
            self._sent = checkpoint
            # Until the end, the result stays here: it would pass off older files as the last ones.
            paths = [path for path in self._folder.iterdir() if not path.name.startswith(".")]
            files = [(it.name, it.read_bytes()) for it in paths if ended or it.stem != "result"]
        if not ended:
            return "working", files, None
        self._place.cleanup()
        return "ended", files, self._work.result()

    def _checkpoint(self) -> int | None:
        with suppress(FileNotFoundError):
            return (self._folder / "checkpoint.bin").stat().st_mtime_ns
        return None

    def _finish(self, cargo: int, job: str) -> str | None:
        try:
            if cargo not in self._unpacked:
                self._unpacked[cargo] = _native.Unpacked(*ray.get(self._cargo[cargo]))
        except Exception as error:
            return f"its worker cannot make the environment: {type(error).__name__}: {error}"
        return self._unpacked[cargo].finish(job, self._folder, self._stop.is_set)
