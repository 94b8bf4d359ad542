"""Absurd settings, broken files and hard surroundings: each works or gets a quick, clear error."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

import valiter

EXAMPLES = Path(__file__).parent.parent / "examples"
VALITER = [sys.executable, "-m", "valiter"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")


def capped(command, folder, **streams):
    """Runs `command` with 2 GB of address space."""
    command = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh", *command]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    return subprocess.run(command, cwd=folder, env=environment, text=True, timeout=60, **streams)


@pytest.mark.parametrize(
    "line, named",
    [
        ("train dqn CartPole-v1 --batch-size 0", "batch_size"),
        ("train dqn CartPole-v1 --net-arch 1000000000", "net_arch"),
        ("train dqn CartPole-v1 --net-arch 16000,16000", "net_arch"),
        ("train dqn CartPole-v1 --gamma 2", "gamma"),
        ("train dqn CartPole-v1 --buffer-size 4e9 --steps 4e9", "buffer_size"),
        ("train dqn CartPole-v1 --buffer-size 1e8 --steps 1e8", "buffer_size"),
        ("train dqn CartPole-v1 --learning-rate inf", "learning_rate"),
        ("train dqn CartPole-v1 --steps -1", "steps"),
        ("train ppo Pendulum-v1 --n-steps 1e6 --n-envs 1000", "n_envs"),
        ("train sarsa CartPole-v1 --features tiles --tilings 1e9", "tilings"),
        ("train sarsa CartPole-v1 --features fourier --order 1000", "order"),
        ("train sarsa CartPole-v1 --net-arch 60000,60000", "net_arch"),
        ("solve forest --gamma 2", "between 0 and 1"),
        ("solve forest --gamma nan", "between 0 and 1"),
        ("solve forest --gamma 0.9 --tol 0", "tol"),
        ("solve forest --horizon 1000000000", "horizon"),
        ("solve forest --horizon 150000000", "memory"),
        ("solve garnet:states=1e9", "limit"),
        ("solve garnet:states=3000000", "memory"),
        ("solve car-rental:cars=1000", "limit"),
        ("chain cycle --episodes 1 --steps 100000000000", "an episode"),
    ],
)
def test_an_absurd_setting_is_refused_by_name_and_leaves_nothing(line, named, tmp_path):
    done = capped([*VALITER, *line.split()], tmp_path)
    assert done.returncode == 2 and done.stderr.startswith("error: "), done.stderr
    assert named in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "call",
    [
        "valiter.model('garnet', states=3_000_000)",
        "valiter.Chain([[1.0]]).sample(10**11)",
        "valiter.Chain([[1.0]]).sample(100_000, steps=10_000)",
        "valiter.train('dqn', 'CartPole-v1', buffer_size=10**9, steps=10**9)",
    ],
)
def test_python_gets_an_exception_for_what_cannot_fit(call, tmp_path):
    done = capped([sys.executable, "-c", f"import valiter; {call}"], tmp_path)
    assert "ValueError" in done.stderr.splitlines()[-1] and " GB" in done.stderr, done.stderr


# Its first picture is blank, which makes the estimate before the run fall short.
OUTGROWING = """
import resource, sys, gymnasium, numpy as np, valiter

class Noise(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (16, 40, 40), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros((16, 40, 40), np.uint8), {}

    def step(self, action):
        return self.np_random.integers(256, size=(16, 40, 40), dtype=np.uint8), 0, False, False, {}

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300_000_000, 2_000_000 * 1024))
own = dict(learning_starts=30_000) if sys.argv[1] == "dqn" else dict(max_episode_steps=30_000)
small = dict(net_arch=[], threads=1, eval_every=0, progress=False)
valiter.train(sys.argv[1], Noise, steps=30_000, out="run", **own, **small)
"""


@pytest.mark.parametrize("algorithm, named", [("dqn", "buffer_size"), ("reinforce", "n_episodes")])
def test_a_run_that_outgrows_memory_stops_and_keeps_its_policy(algorithm, named, tmp_path):
    done = capped([sys.executable, "-c", OUTGROWING, algorithm], tmp_path)
    last = done.stderr.splitlines()[-1]
    assert "ValueError" in last and "has grown to" in last and named in last, done.stderr
    assert valiter.load(tmp_path / "run").algorithm == algorithm
    assert (tmp_path / "run" / "checkpoint.bin").stat().st_size > 50_000_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One file of every kind that valiter reads."""
    folder = tmp_path_factory.mktemp("whole") / "files"
    shutil.copytree(EXAMPLES, folder)
    valiter.model("student-choices").save(folder / "model.npz")
    small = {"steps": 200, "progress": False, "eval_episodes": 1}
    valiter.train("dqn", "CartPole-v1", net_arch=[4], out=folder / "run", **small)
    study = 'environment = "cliff"\nalgorithm = "sarsa"\nsteps = 100\n'
    (folder / "small.toml").write_text(study)
    valiter.sweep(folder / "small.toml", folder / "study", progress=False)
    return folder


def resume(path):
    return valiter.resume(path.parent, progress=False)


def sweep(path):
    folder = next(folder for folder in path.parents if folder.name == "files")
    return valiter.sweep(folder / "small.toml", folder / "study", progress=False)


def report(path):
    return valiter.report(path.parent, out=path.parent / "page.html")


READERS = {
    "machine.csv": valiter.read,
    "retry.drn": lambda path: valiter.read(path, reward="energy"),
    "battery.mdp": valiter.read,
    "model.npz": valiter.read,
    "warehouse.txt": lambda path: valiter.model("grid", file=path),
    "cautious.csv": lambda path: valiter.evaluate(
        valiter.read(EXAMPLES / "machine.csv"), path, 0.9
    ),
    "run/policy.safetensors": valiter.load,
    "run/checkpoint.bin": resume,
    "run/config.toml": report,
    "run/metrics.csv": report,
    "small.toml": lambda path: valiter.sweep(
        path, path.parent / "other", workers=1, progress=False
    ),
    "study/*/*/result.toml": sweep,
}


@pytest.mark.parametrize("name", READERS)
def test_a_truncated_file_is_read_or_refused(name, files, tmp_path):
    [path] = shutil.copytree(files, tmp_path / "files").glob(name)
    whole, refused = path.read_bytes(), 0
    lengths = range(0, len(whole), len(whole) // 40 + 1)
    # A study that loses its last line would take the default number of steps.
    lengths = lengths[:18] if name == "small.toml" else lengths
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for length in lengths:
            path.write_bytes(whole[:length])
            try:
                READERS[name](path)
            except ValueError as error:
                assert str(error) and path.read_bytes() == whole[:length]
                refused += 1
        path.write_bytes(whole)
        READERS[name](path)
    # Text can be whole at an earlier line too; these formats never are.
    assert refused == len(lengths) or path.suffix not in (".npz", ".safetensors", ".bin")


@contextlib.contextmanager
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    "line, status",
    [
        ("solve garnet --all", 0),
        ("solve garnet --json", 0),
        ("solve cycle --gamma 1", 0),
        ("solve forest", 2),
        ("solve --help", 0),
        ("chain student --episodes 100000000000", 0),
        ("convert cliff cliff.csv", 0),
        ("list", 0),
        ("completions bash", 0),
        ("train sarsa cliff --steps 1000", 0),
    ],
)
def test_closed_pipes_change_no_exit_status(line, status, tmp_path):
    with closed_pipe() as pipe:
        done = capped([*VALITER, *line.split()], tmp_path, stdout=pipe, stderr=pipe)
    assert done.returncode == status


def test_a_full_disk_under_standard_output_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        done = capped([*VALITER, "solve", "cliff"], tmp_path, stdout=full)
    assert done.returncode == 1 and "No space left" in done.stderr


# Root may write anywhere, so the command gives that up once it is loaded.
UNPRIVILEGED = (
    "import os, valiter; os.getuid() or os.setuid(65534); raise SystemExit(valiter._native.main())"
)


@pytest.mark.parametrize(
    "line",
    [
        "solve cliff --out kept.csv",
        "solve cliff --out new.csv",
        "solve cliff --report new.html",
        "convert cliff new.npz",
        "train sarsa cliff --steps 1e12",
        "resume run --steps 1e12",
        "export run",
        "report run",
        "sweep small.toml",
    ],
)
def test_a_read_only_folder_is_named_and_keeps_its_files(line, files):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    with tempfile.TemporaryDirectory() as name:
        folder = shutil.copytree(files, Path(name), dirs_exist_ok=True)
        (folder / "kept.csv").write_text("precious")
        subprocess.run(["chmod", "-R", "a=rX", folder], check=True)
        before = contents()
        done = capped([sys.executable, "-c", UNPRIVILEGED, *line.split()], folder)
        assert done.returncode == 2 and "Permission denied" in done.stderr, done.stderr
        assert contents() == before


FORKING = """
import multiprocessing, valiter

def work(_):
    best = valiter.solve(valiter.read("model.npz"), threads=2)
    agent = valiter.train("ppo", "CartPole-v1", steps=2048, threads=2, progress=False)
    return best.start_value, float(agent.value([0, 0, 0, 0]))

valiter.model("garnet", states=20_000, actions=4).save("model.npz")
first = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, range(2)) == [first, first]
"""


def test_a_process_may_fork_after_solving_and_training(tmp_path):
    done = capped([sys.executable, "-c", FORKING], tmp_path)
    assert done.returncode == 0, done.stderr
