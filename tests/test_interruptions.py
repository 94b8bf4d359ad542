"""Writes that are cut off."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from test_runs import LONG, under_way

import valiter

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


def cut_off(words, folder, pattern, how, meanwhile=lambda: None):
    """Runs the command, and signals it while it is writing the file that `pattern` matches."""
    with subprocess.Popen([sys.executable, "-m", "valiter", *words.split()], cwd=folder) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if writing := list(folder.glob(pattern)):
                meanwhile()
                process.send_signal(how)
            process.send_signal(signal.SIGCONT)
            if writing:
                break
            time.sleep(0.002)
    return process.returncode


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_keeps_the_old_file_and_leaves_no_other(how, tmp_path):
    (tmp_path / "model.csv").write_text("old")
    words = "convert forest:states=2000000 model.csv"
    assert cut_off(words, tmp_path, ".valiter*", how) == 128 + how
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.csv": "old"}


def test_resuming_clears_away_the_checkpoint_that_a_kill_cut_off(tmp_path):
    words = "train q-learning taxi --steps 50000 --checkpoint-every 1000 --out run --quiet"
    assert cut_off(words, tmp_path, "run/.valiter-checkpoint*", signal.SIGKILL) == -9
    assert list(tmp_path.glob("run/.valiter*"))
    valiter.resume(tmp_path / "run", checkpoint_every=0, progress=False)
    assert not list(tmp_path.glob("run/.valiter*"))


def test_the_next_write_in_a_folder_clears_away_only_what_a_kill_left(tmp_path):
    agent = valiter.train("sarsa", "cliff", steps=10, progress=False)
    mine = [".valiter-notes", ".valiter-model.csv-backup", "model-abc123.partial"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    words = "convert forest:states=1000000 model.csv"
    assert cut_off(words, tmp_path, ".valiter*.partial", signal.SIGKILL) == -9
    assert list(tmp_path.glob(".valiter*.partial"))
    agent.save(tmp_path / "policy")
    assert {path.name for path in tmp_path.iterdir()} == {*mine, "policy"}

    # A write that is under way is left alone, and ends well.
    saved = lambda: agent.save(tmp_path / "policy")  # noqa: E731
    assert cut_off(words, tmp_path, ".valiter*.partial", signal.SIGCONT, meanwhile=saved) == 0
    assert {path.name for path in tmp_path.iterdir()} == {*mine, "policy", "model.csv"}


def test_a_run_clears_away_the_first_releases_leftovers_too(tmp_path):
    for name in [".valiter-checkpoint.bin-a1B2c3", ".valiter-checkpoint.bin-of-monday"]:
        (tmp_path / name).touch()
    valiter.train("sarsa", "cliff", steps=10, out=tmp_path, progress=False)
    assert [path.name for path in tmp_path.glob(".valiter*")] == [name]


@pytest.mark.parametrize("caller", ["shell", "python"])
def test_one_request_that_arrives_twice_still_saves(caller, tmp_path):
    words = ["train", "ppo", "gym:probes:Slow-v0", "--n-envs", 2, "--processes", *LONG, "--out"]
    script = "import sys, valiter\nvaliter.train('ppo', 'gym:probes:Slow-v0', n_envs=2, "
    script += "processes=True, log_every=1, out=sys.argv[1])"
    # It signals the process, and then the whole group.
    command = ["timeout", "60", sys.executable]
    words = ["-m", "valiter", *words] if caller == "shell" else ["-c", script]
    if not shutil.which("timeout"):
        pytest.skip("it needs the command timeout")
    process = under_way(tmp_path, *words, tmp_path, command=command)
    process.terminate()
    process.communicate(timeout=20)
    assert valiter.load(tmp_path) and not (tmp_path / "failure.txt").exists()
