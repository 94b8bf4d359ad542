"""Timing in a process of its own, because thread pools are sized when a library is imported."""

import json
import os
import subprocess
import sys
from typing import Any

CORES = sorted(os.sched_getaffinity(0))
# Otherwise a peer's large arrays go back to the system, and are faulted in again at each update.
KEEP_MEMORY = f"glibc.malloc.mmap_threshold={1 << 30}:glibc.malloc.trim_threshold={1 << 31}"


def apart(cores: int, function: str, *arguments: Any, **variables: str) -> Any:
    """Calls a function of the running script in a new process that has so many cores."""
    pools = {f"{name}_NUM_THREADS": str(cores) for name in ["OMP", "MKL", "OPENBLAS"]}
    variables = dict(pools, JAX_PLATFORMS="cpu", GLIBC_TUNABLES=KEEP_MEMORY, **variables)
    done = subprocess.run(
        [sys.executable, sys.argv[0], "--call", function, json.dumps(arguments)],
        env={**os.environ, **variables},
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{function}{arguments} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def serve(functions: dict[str, Any]) -> None:
    """In a process that `apart` started, makes its call and exits."""
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(functions[sys.argv[2]](*json.loads(sys.argv[3]))))
        sys.exit()
