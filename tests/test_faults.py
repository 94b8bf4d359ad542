"""Environments that hang, die or misbehave, in this process and in workers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from probes import Troubled
from test_runs import COMMAND, HERE, shell

import valiter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and reads /proc")
BRIEF = dict(steps=3000, n_envs=2, eval_every=0, progress=False)


@pytest.mark.filterwarnings("ignore:.*episodes in flight")
@pytest.mark.parametrize(
    "algorithm, settings",
    [
        ("dqn", {}),
        ("ppo", {}),
        ("ppo", dict(processes=True)),
        ("sarsa", dict(n_envs=None, features="tiles")),
    ],
)
@pytest.mark.parametrize(
    "bad", [np.zeros(3), np.zeros((2, 2)), np.zeros((0, 2)), "up", [0, np.nan]]
)
def test_a_bad_observation_is_named_and_the_run_is_saved(algorithm, settings, bad, tmp_path):
    env = lambda: Troubled(lambda result: [bad, *result[1:]])  # noqa: E731
    with pytest.raises(ValueError, match="Troubled returned a bad result from step") as caught:
        valiter.train(algorithm, env, out=tmp_path, **{**BRIEF, **settings})
    assert caught.value.agent.steps >= 699
    agent = valiter.resume(tmp_path, Troubled, progress=False, callback=lambda row: False)
    assert caught.value.agent.steps < agent.steps < caught.value.agent.steps + 50


class Misshapen(Troubled):
    def __init__(self):
        super().__init__(lambda result: [np.zeros((2, 2)), *result[1:]])


class Dying(Troubled):
    def __init__(self):
        super().__init__(lambda _: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.parametrize(
    "name, code, cause", [("Misshapen", 2, "has 4 numbers"), ("Dying", 1, "when memory runs out")]
)
def test_the_command_says_what_happened_and_how_to_go_on(name, code, cause, tmp_path):
    words = ["train", "a2c", f"gym:test_faults:{name}", "--n-envs", 2, "--processes"]
    said = shell(*words, "--eval-every", 0, "--out", tmp_path, code=code).stderr
    assert cause in said and "saved at step 1398; go on with: valiter resume" in said


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def throw(error):
    raise error


def leave_a_child_behind(_):
    if os.fork() == 0:
        time.sleep(3)
    os._exit(3)


@pytest.mark.parametrize(
    "trouble, kind, message",
    [
        (lambda _: os._exit(3), RuntimeError, "a worker process of Troubled exited with status 3"),
        (leave_a_child_behind, RuntimeError, "exited with status 3"),
        (lambda _: os.kill(os.getpid(), signal.SIGTERM), RuntimeError, "ended by signal 15"),
        (lambda _: throw(Awkward("this", "that")), RuntimeError, "Awkward: this and that"),
        (lambda _: throw(BrokenPipeError("the simulator's")), BrokenPipeError, "the simulator's"),
    ],
)
def test_what_ends_a_worker_gets_a_sentence(trouble, kind, message, tmp_path):
    with pytest.raises(kind, match=message) as caught:
        valiter.train("a2c", Troubled(trouble, at=50), processes=True, out=tmp_path, **BRIEF)
    assert caught.value.agent.steps == 98 and valiter.load(tmp_path)
    assert kind is RuntimeError or "in throw" in str(caught.value.__cause__)


def test_workers_close_their_environments_and_keep_their_info_to_themselves(tmp_path):
    class Tidy(Troubled):
        def step(self, action):
            return *super().step(action)[:4], {"handle": (_ for _ in ())}

        def close(self):
            (tmp_path / str(os.getpid())).touch()

    valiter.train("a2c", Tidy, processes=True, **{**BRIEF, "steps": 20})
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) == 2


HANGING = """
import ctypes, os, pathlib
from probes import Troubled

class Hanging(Troubled):
    def step(self, action):
        if self.count == 50:
            pathlib.Path("hanging").touch()
            # Native code that holds Python's lock, and that no signal wakes.
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.PyDLL(None).pthread_mutex_lock(mutex)
        return super().step(action)
"""
ON_PATH = {**os.environ, "PYTHONPATH": os.pathsep.join([str(HERE), *sys.path])}


def running():
    """The parent of each process that has not ended."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent, *_ = path.read_text().rpartition(") ")[2].split()
            parents |= {} if state == "Z" else {int(path.parent.name): int(parent)}
    return parents


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize("caller", ["shell", "python"])
def test_a_second_sigterm_ends_a_hanging_run_and_its_workers(caller, processes, tmp_path):
    (tmp_path / "hanging.py").write_text(HANGING)
    words = f"train a2c gym:hanging:Hanging --n-envs 2 --eval-every 0 --processes {processes}"
    script = "import hanging, valiter\nvaliter.train('a2c', hanging.Hanging, n_envs=2, "
    script += f"eval_every=0, processes={processes}, out='run')"
    command = [*COMMAND, *words.split()] if caller == "shell" else [sys.executable, "-c", script]
    process = subprocess.Popen(command, cwd=tmp_path, env=ON_PATH)
    try:
        until((tmp_path / "hanging").exists)
        workers = {pid for pid, parent in running().items() if parent == process.pid}
        assert len(workers) == 2 * processes
        process.terminate()
        time.sleep(0.3)
        process.terminate()
        assert process.wait(30) in (128 + signal.SIGTERM, -signal.SIGTERM)
        until(lambda: workers.isdisjoint(running()))
    finally:
        process.kill()


GUARDED = """
import multiprocessing, valiter
from probes import Troubled
multiprocessing.set_start_method("{method}", force=True)
if {condition}:
    settings = dict(steps=200, n_envs=1, eval_every=0, progress=False)
    here = valiter.train("a2c", Troubled, **settings)
    apart = valiter.train("a2c", lambda: Troubled(), processes=True, **settings)
    print(here.value([0, 0]) == apart.value([0, 0]))
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_script_without_a_main_guard_is_told_so(method, tmp_path):
    def run(condition):
        (tmp_path / "script.py").write_text(GUARDED.format(method=method, condition=condition))
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.run(command, env=ON_PATH, capture_output=True, text=True, timeout=60)

    assert run("__name__ == '__main__'").stdout == "True\n"
    assert 'under `if __name__ == "__main__":`' in run(True).stderr.splitlines()[-1]
