"""Writes that are cut off."""

import os
import signal
import subprocess
import sys
import time

import pytest

import valiter

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


def cut_off(words, folder, pattern, how):
    """Runs the command, and signals it while it is writing the file that `pattern` matches."""
    with subprocess.Popen([sys.executable, "-m", "valiter", *words.split()], cwd=folder) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if writing := list(folder.glob(pattern)):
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
