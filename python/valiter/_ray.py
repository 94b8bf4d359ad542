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
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError as error:
    raise Refusal("Ray is not installed: pip install 'valiter[ray]'") from error

Files = list[tuple[str, bytes]]
#: "working", "ended" or "lost"; the run's folder, if there is anything new; and what went wrong.
JobStatus = tuple[str, Files, str | None]
#: The same, with only whether there is anything new.
Status = tuple[str, bool, str | None]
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
    return from_object(pickle.loads(packed), {})


class Cluster:
    """A connection, or the one that the program has made itself."""

    def __init__(self, address: str, packed: list[tuple[str, bytes]]) -> None:
        if ray.is_initialized() and address != "auto":
            raise Refusal('this program is connected to Ray already; say ray="auto" to use that')
        with ExitStack() as undo:
            if not ray.is_initialized():
                # Ray prints its warnings where the results go.
                undo.enter_context(redirect_stdout(sys.stderr))
                _connect(address)
                undo.callback(ray.shutdown)
            _check_versions()
            self.packed = [ray.put(one) for one in packed]
            self.cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
            self.close = undo.pop_all().close
        self.runner: Any = ray.remote(num_cpus=1)(Runner)
        self.heard = time.monotonic()

    def worker(self) -> RayWorker:
        return RayWorker(self)


def _connect(address: str) -> None:
    main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGTERM)
    try:
        if address not in ("auto", "local"):
            # Ray itself would keep trying for minutes.
            place = urlsplit(address if "//" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("give HOST:PORT or auto")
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


def _check_versions() -> None:
    """Asks every node that can take a run. One that joins later is checked by its `Runner`."""

    def version() -> str | None:
        with suppress(ImportError):
            return str(__import__("valiter").__version__)
        return None

    ask = ray.remote(num_cpus=0, max_retries=0)(version)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    answers = [ask.options(scheduling_strategy=place).remote() for place in places]
    for node, answer in zip(nodes, answers, strict=True):
        # A node that has just gone will take no run.
        with suppress(ray.exceptions.RayError):
            if fault := _mismatch(node["NodeManagerAddress"], ray.get(answer), _native.__version__):
                raise Refusal(fault)


def _mismatch(node: str, theirs: str | None, wanted: str) -> str | None:
    if theirs == wanted:
        return None
    found = f"valiter {theirs}" if theirs else "no valiter"
    return f"the node {node} has {found}; install valiter {wanted} on every node"


class RayWorker:
    """The sweep's end of one `Runner`, which it replaces if that is lost."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._runner: Any = None
        self._asked: Any = None
        self._placed = False

    def start(self, number: int, job: str, files: Files) -> None:
        if self._runner is None:
            self._runner = self._cluster.runner.remote(self._cluster.packed, _native.__version__)
            self._placed = False
        self._asked = self._runner.start.remote(number, job, files)

    def poll(self, stop: bool) -> JobStatus:
        self._asked = self._asked or self._runner.status.remote(stop)
        try:
            if not ray.wait([self._asked], timeout=2 * MOMENT)[0]:
                return self._no_answer(stop)
            state, has_files, failure = ray.get(self._asked)
            # With a timeout, Ray would break a large transfer off and begin it again, for ever.
            files = ray.get(self._runner.files.remote()) if has_files else []
        except ray.exceptions.RayError as error:
            self.close()
            return "lost", [], str(error).strip().splitlines()[-1]
        self._asked, self._placed, self._cluster.heard = None, True, time.monotonic()
        return state, files, failure

    def _no_answer(self, stop: bool) -> JobStatus:
        if stop and not self._placed:
            return "lost", [], None
        if not self._placed and time.monotonic() > self._cluster.heard + PATIENCE:
            self._cluster.heard = time.monotonic()
            print("note: waiting for a free core in the cluster", file=sys.stderr)
        return "working", [], None

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner is not None:
            ray.kill(runner)


class Runner:
    """An actor that works on one run at a time, in a folder on its own machine."""

    def __init__(self, packed: list[Any], version: str) -> None:
        self._packed, self._version = packed, version
        self._unpacked: dict[int, _native.Unpacked] = {}
        self._thread = ThreadPoolExecutor(1)

    def start(self, number: int, job: str, files: Files) -> Status:
        if fault := _mismatch(socket.gethostname(), _native.__version__, self._version):
            return "ended", False, fault
        self._place, self._stop = tempfile.TemporaryDirectory(prefix="valiter-"), threading.Event()
        self._folder = Path(self._place.name)
        for name, contents in files:
            (self._folder / name).write_bytes(contents)
        self._sent = self._checkpoint()
        self._work: Future[str | None] = self._thread.submit(self._finish, number, job)
        return self.status(stop=False)

    def status(self, stop: bool) -> Status:
        if stop:
            self._stop.set()
        self._ended = bool(wait([self._work], MOMENT).done)
        if self._ended:
            return "ended", True, self._work.result()
        return "working", self._checkpoint() != self._sent, None

    def files(self) -> Files:
        self._sent = self._checkpoint()
        paths = [path for path in self._folder.iterdir() if not path.name.startswith(".")]
        # Until the end, the result stays here: it would pass off older files as the last ones.
        files = [(it.name, it.read_bytes()) for it in paths if self._ended or it.stem != "result"]
        if self._ended:
            self._place.cleanup()
        return files

    def _checkpoint(self) -> int | None:
        with suppress(FileNotFoundError):
            return (self._folder / "checkpoint.bin").stat().st_mtime_ns
        return None

    def _finish(self, number: int, job: str) -> str | None:
        try:
            if number not in self._unpacked:
                self._unpacked[number] = _native.Unpacked(*ray.get(self._packed[number]))
        except Exception as error:
            return f"its worker cannot make the environment: {type(error).__name__}: {error}"
        return self._unpacked[number].finish(job, self._folder, self._stop.is_set)
