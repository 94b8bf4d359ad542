"""The gallery's scripts for the classical learners run and draw."""

import subprocess
import sys
from pathlib import Path

import pytest

GALLERY = Path(__file__).parents[1] / "examples" / "gallery"


@pytest.mark.parametrize("name", ["baird", "cliff", "mountain_car", "random_walk"])
def test_each_script_draws_its_figure(name, tmp_path):
    done = subprocess.run(
        [sys.executable, GALLERY / f"{name}.py"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
    assert done.stdout.count(b"deadly triad") == (name == "baird")
