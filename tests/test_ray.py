"""Sweeps on a Ray cluster of two nodes, which the tests start on 127.0.0.1."""

import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from test_rules import problems
from test_studies import COMMAND, MACHINE, MOODY, command

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Ray has no clusters on Windows")

# It replaces the second node, without warning, for each line that it reads. The new one looks
# for modules first in the folder on that line.
CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster

node = dict(num_cpus=1, node_ip_address="127.0.0.1", resources={"TPU": 0})
alert = dict(initial_delay_ms=0, period_ms=200, timeout_ms=5000, failure_threshold=3)
alert = {f"health_check_{name}": value for name, value in alert.items()}
cluster = Cluster()
cluster.add_node(include_dashboard=False, no_monitor=True, _system_config=alert, **node)
second = cluster.add_node(**node)
print(cluster.address, flush=True)
path = os.environ.get("PYTHONPATH", "")
for line in sys.stdin:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [line.strip(), path]))
    cluster.remove_node(second, allow_graceful=False)
    second = cluster.add_node(**node)
    print("replaced", flush=True)
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def cluster():
    # A short path, for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as home, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        # Without this file Ray asks the clouds' metadata services where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        env = kept | {
            "HOME": home,
            "TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            # Or Ray finds its own address by routing to a public name server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray reports even that its reports are off.
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}/",
        }
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=home, env=env, **pipes) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            closed = f"127.0.0.1:{deaf.getsockname()[1]}"
            yield SimpleNamespace(address=address, closed=closed, env=env, nodes=nodes)


def replace_node(cluster, modules=""):
    print(modules, file=cluster.nodes.stdin, flush=True)
    assert cluster.nodes.stdout.readline() == "replaced\n"


def sweep(cluster, folder, *words):
    words = ["sweep", "study.toml", "--out", "far", "--ray", cluster.address, *words]
    return command(*words, cwd=folder, env=cluster.env, timeout=120)


def results(out):
    """All that the runs left, but for the clock and the share of the cores."""
    found = {}
    for run in out.glob("*/seed-*"):
        texts = "".join((run / name).read_text() for name in ("config.toml", "result.toml"))
        found[run.relative_to(out)] = (
            [line for line in texts.splitlines() if not line.startswith(("seconds", "threads"))],
            pd.read_csv(run / "metrics.csv").drop(columns="seconds").to_csv(),
            (run / "policy.safetensors").read_bytes(),
        )
    return found


def assert_same_as_here(folder, count):
    assert command("sweep", "study.toml", "--out", "near", cwd=folder)[0] == 0
    near = results(folder / "near")
    assert len(near) == count and results(folder / "far") == near


def test_a_cluster_gives_the_results_of_one_machine(cluster, tmp_path):
    shutil.copy(MACHINE, tmp_path)
    (tmp_path / "study.toml").write_text(
        "environments = ['machine.csv', 'frozen-lake', 'gym:Taxi-v4']\n"
        "algorithms = ['q-learning', 'dqn', 'ppo']\nseeds = 2\nsteps = 2000\neval_every = 1000"
    )
    status, result, errors = sweep(cluster, tmp_path)
    assert (status, result["finished"]) == (0, 18), errors
    assert_same_as_here(tmp_path, 18)
    (run,) = tmp_path.glob("far/dqn-machine*/seed-0")
    assert command("resume", run, "--steps", 3000)[1]["steps"] == 3000


def test_rules_travel(cluster, tmp_path):
    problems.lost_sales(10).save(tmp_path / "shop.npz")
    (tmp_path / "study.toml").write_text(
        "environment = 'shop.npz'\nalgorithm = 'ppo'\nseeds = 2\nsteps = 20000\ngamma = 0.9"
    )
    status, result, errors = sweep(cluster, tmp_path)
    assert (status, result["finished"]) == (0, 2), errors
    assert_same_as_here(tmp_path, 2)


def test_keyword_arguments_and_the_policy_to_start_from_travel(cluster, tmp_path):
    words = ["train", "sarsa", "gym:FrozenLake-v1", "--steps", 2000, "--out", "first"]
    assert command(*words, cwd=tmp_path)[0] == 0
    (tmp_path / "study.toml").write_text(
        "environment = 'FrozenLake-v1'\nalgorithm = 'sarsa'\nsteps = 2000\ninit = 'first'\n"
        "eval_env = 'FrozenLake-v1'\n"
        "grid.env_kwargs = [{is_slippery = false}, {success_rate = 0.9}]"
    )
    status, result, errors = sweep(cluster, tmp_path)
    assert (status, result["finished"]) == (0, 2), errors
    assert_same_as_here(tmp_path, 2)


def test_runs_survive_a_lost_node_and_a_stopped_sweep(cluster, tmp_path):
    (tmp_path / "study.toml").write_text(
        "environment = 'taxi'\nalgorithm = 'q-learning'\nseeds = 2\nsteps = 500_000_000\n"
        "checkpoint_every = 20_000_000\neval_every = 0"
    )

    def await_checkpoints():
        since = time.time()
        while sum(it.stat().st_mtime > since for it in tmp_path.glob("far/*/*/checkpoint.bin")) < 2:
            assert process.poll() is None and time.time() < since + 100
            time.sleep(0.01)

    def steps():
        return [pd.read_csv(log).steps.max() for log in sorted(tmp_path.glob("far/*/*/*.csv"))]

    line = [*COMMAND, "sweep", "study.toml", "--out", "far", "--ray", cluster.address]
    with subprocess.Popen(line, cwd=tmp_path, env=cluster.env) as process:
        await_checkpoints()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and not list(tmp_path.glob("far/*/*/result.toml"))
    before = steps()
    with subprocess.Popen(line, cwd=tmp_path, env=cluster.env) as process:
        await_checkpoints()
        assert all(old <= new < 500_000_000 for old, new in zip(before, steps(), strict=True))
        replace_node(cluster)
    assert process.returncode == 0
    assert_same_as_here(tmp_path, 2)


def test_a_module_travels_with_the_study_and_its_failures_stop_no_other_run(cluster, tmp_path):
    # Here the workers can see the original too, so the module looks for its copy.
    sent = f"any(os.path.exists(f'{{it}}/moody.py') for it in set(sys.path) - {{'{tmp_path}'}})"
    (tmp_path / "moody.py").write_text(f"{MOODY}import sys\nassert 'sweep' in sys.argv or {sent}")
    names = [f"gym:moody:{mood}-v0" for mood in ("fatal", "cross", "calm")]
    (tmp_path / "study.toml").write_text(
        f"environments = {names}\nalgorithm = 'sarsa'\nsteps = 200"
    )
    status, result, errors = sweep(cluster, tmp_path)
    assert (status, result["finished"]) == (1, 1), errors
    fatal, cross = (failure["error"] for failure in result["failed"])
    assert "lost 3 workers in a row" in fatal and "no such step" in cross
    assert {it.read_text().strip() for it in tmp_path.rglob("failure.txt")} == {fatal, cross}


WIDE = """
import gymnasium as gym, numpy as np

class Wide(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (4000,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.random(4000, np.float32), 0.0, False, False, {}
"""


def test_a_large_checkpoint_arrives_whole(cluster, tmp_path):
    (tmp_path / "wide.py").write_text(WIDE)
    (tmp_path / "study.toml").write_text(
        "environment = 'gym:wide:Wide'\nalgorithm = 'dqn'\nsteps = 6000\nlearning_starts = 5990\n"
        "eval_every = 0"
    )
    status, _, errors = sweep(cluster, tmp_path)
    assert status == 0, errors
    (checkpoint,) = tmp_path.glob("far/*/*/checkpoint.bin")
    assert checkpoint.stat().st_size > 90e6
    again = ["resume", checkpoint.parent, "--env", "gym:wide:Wide"]
    assert command(*again, cwd=tmp_path)[1]["steps"] == 6000


def test_one_node_with_another_version_is_refused(cluster, tmp_path):
    (tmp_path / "study.toml").write_text("environment = 'taxi'\nalgorithm = 'sarsa'")
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "valiter.py").write_text("__version__ = '0.0.0'")
    replace_node(cluster, tmp_path / "old")
    status, _, errors = sweep(cluster, tmp_path)
    replace_node(cluster)
    assert status == 2 and "the node 127.0.0.1 has valiter 0.0.0" in errors
    assert not (tmp_path / "far").exists()


def test_every_kind_of_model_arrives_unchanged(cluster, tmp_path):
    listed = command("list")[1]["models"]
    draw = random.Random(0)
    rows = [
        f"s{state},s{draw.randrange(50)},{share:.4f},{draw.random()},{draw.random() < 0.1}\n"
        for state in range(50)
        for share in (1 / 3, 1 / 3, 1 / 7, 4 / 21)
    ]
    header = "state,next_state,probability,cost,terminated\n"
    (tmp_path / "rounded.csv").write_text(header + "".join(rows))
    names = [model["name"] for model in listed] + [
        "rounded.csv",
        str(MACHINE.parent / "battery.mdp"),
    ]
    (tmp_path / "study.toml").write_text(
        f"environments = {names}\nalgorithm = 'sarsa'\nsteps = 500"
    )
    status, _, errors = sweep(cluster, tmp_path)
    assert status == 0, errors
    assert_same_as_here(tmp_path, len(names))


PROGRAM = """
import json, sys
import gymnasium, valiter

limit = 7
make = lambda: gymnasium.make("Taxi-v4", max_episode_steps=limit)
study = dict(environments=[make, valiter.model("cliff")], algorithm="sarsa", seeds=2, steps=3000)
runs = [valiter.sweep(study, "far", ray=sys.argv[1]), valiter.sweep(study, "near")]
print(json.dumps([[it["error"], it["eval_length"], it["regret"]] for it in runs]))
"""


def test_functions_and_models_travel_from_python(cluster, tmp_path):
    line = [sys.executable, "-c", PROGRAM, cluster.address]
    output = subprocess.check_output(line, cwd=tmp_path, env=cluster.env, timeout=120)
    far, near = json.loads(output)
    assert far == near and far[0] == [None] * 4 and 7 in far[1]
    assert results(tmp_path / "far") == results(tmp_path / "near")


def test_a_wrong_address_and_a_missing_extra_are_refused_at_once(cluster, tmp_path):
    (tmp_path / "study.toml").write_text("environment = 'taxi'\nalgorithm = 'sarsa'")

    def refusal(address):
        status, _, errors = command("sweep", "study.toml", "--ray", address, **here)
        assert status == 2 and not (tmp_path / "runs").exists()
        return errors

    here = dict(cwd=tmp_path, env=cluster.env, timeout=30)
    assert f"cannot join the Ray cluster at {cluster.closed}" in refusal(cluster.closed)
    assert "give HOST:PORT" in refusal("127.0.0.1")
    (tmp_path / "ray.py").write_text("raise ImportError")
    assert "pip install 'valiter[ray]'" in refusal(cluster.address)
