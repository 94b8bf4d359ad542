"""Installs valiter into a new environment, and does its main jobs there, away from the checkout.

Usage: python scripts/check_install.py WHEEL | SDIST | git+URL
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

LARGEST_WHEEL = 10_000_000
COMMANDS = [
    "solve machine.csv --gamma 0.95 --out decisions.csv --report machine.html",
    "train ppo CartPole-v1 --steps 20000 --out run",
    "resume run --steps 30000",
    "play run --gif run.gif",
    "export run",
    "sweep study.toml",
    "report runs",
]
PROGRAM = """
import valiter

machine = valiter.read("machine.csv")
assert abs(valiter.solve(machine, gamma=0.95).values[0] - 15044.10) < 0.01
assert valiter.train("q-learning", "cliff", steps=200_000).evaluation["regret"] < 1e-6
assert valiter.play("run")["mean_return"] > 100
"""

(source,) = sys.argv[1:]
if Path(source).is_file():
    source = str(Path(source).absolute())
    assert not source.endswith(".whl") or os.path.getsize(source) < LARGEST_WHEEL
with tempfile.TemporaryDirectory() as folder:
    shutil.copytree(Path(__file__).parents[1] / "examples", folder, dirs_exist_ok=True)
    venv.create(Path(folder, "venv"), with_pip=True)
    programs = Path(folder, "venv", "Scripts" if os.name == "nt" else "bin")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program: str, *words: str) -> bytes:
        return subprocess.check_output([programs / program, *words], cwd=folder, env=clean)

    run("pip", "install", "--quiet", source)
    installed = {package["name"] for package in json.loads(run("pip", "list", "--format=json"))}
    assert installed - {"pip", "setuptools"} == {"numpy", "valiter"}, installed
    for command in COMMANDS:
        run("valiter", *command.split())
    run("python", "-c", PROGRAM)
print(f"{source} works")
