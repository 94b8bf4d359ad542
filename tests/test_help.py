"""What tells a user what to do next: help, completions, listings and advice."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import valiter

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(line, folder=None):
    command = [sys.executable, "-m", "valiter", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_command_has_examples_and_they_run(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.toml").write_text('environment = "cliff"\nalgorithm = "sarsa"\nsteps = 100')
    listed = run("--help").stdout.split("Commands:")[1].split("  help ")[0]
    commands = re.findall(r"^  (\w+) ", listed, re.M)
    assert len(commands) >= 12
    for command in commands:
        examples = run(f"{command} --help").stdout.split("Examples:")[1].split("  valiter ")[1:]
        assert examples, command
        for line in examples:
            # These need a cluster or an emulator.
            if "--ray" not in line and "ALE/" not in line:
                done = run(line.split(">")[0], tmp_path)
                assert done.returncode == 0, line + done.stderr


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    "typed, completed",
    [
        ("sol", "solve"),
        ("solve m.csv --gam", "--gamma"),
        ("solve m.csv --method kry", "krylov"),
        ("train q-l", "q-learning"),
        ("train dqn taxi --buffer", "--buffer-size"),
    ],
)
def test_bash_completes(typed, completed):
    words = ["valiter", *typed.split()]
    script = f"""{run("completions bash").stdout}
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
        _valiter valiter {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}" """
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout.split() == [completed]


@pytest.mark.parametrize(
    "line, advice",
    [
        ("solve forest --discount 0.9", "'--gamma'"),
        ("solve forest --epsilon 0.1", "'--tol'"),
        ("solve forest --gamma 0,95", "such as 0.95"),
        ("train sarsa cliff --alpha 0.5", "'--learning-rate'"),
        ("train sarsa cliff --epsilon 0.1", "'--exploration-final-eps'"),
        ("train sarsa cliff --episodes 500", "'--steps'"),
        ("solve CartPole-v1", "valiter train"),
        ("solve gym:FrozenLake-v1", "from_gymnasium"),
        ("solve forest --gamma 0.9 --start 0=0,5;1=0,5", "STATE=0.9,OTHER=0.1"),
        ("solve grid:map.txt", "valiter list grid"),
        ("train cliff sarsa", "unknown algorithm 'cliff'"),
        ("solve .", "is a folder"),
        ("solve cliff --report nowhere/page.html", "no folder nowhere"),
        ("list gamblr", "'gambler'"),
    ],
)
def test_a_wrong_guess_gets_the_right_word(line, advice, tmp_path):
    done = run(line, tmp_path)
    assert done.returncode == 2 and advice in done.stderr, done.stderr


def test_other_libraries_names_get_ours_in_python():
    with pytest.raises(ValueError, match="did you mean 'gamma'"):
        valiter.solve(valiter.model("forest"), beta=0.9)
    with pytest.raises(ValueError, match="did you mean 'steps'"):
        valiter.train("ppo", "CartPole-v1", total_timesteps=1)
    with pytest.raises(ValueError, match="valiter list ppo"):
        valiter.train("ppo", "CartPole-v1", device="cpu")


def test_an_algorithm_lists_exactly_the_settings_of_its_runs():
    listed = json.loads(run("list a2c --json").stdout)["parameters"]
    agent = valiter.train("a2c", "CartPole-v1", steps=40, progress=False)
    assert {setting["name"] for setting in listed} == agent.settings.keys()
    assert re.search(r"observations +Box", run("list cartpole-v1").stdout)


def test_the_command_solves_without_importing_numpy():
    line = ["-X", "importtime", "-m", "valiter", "solve", EXAMPLES / "machine.csv", "--gamma=0.9"]
    done = subprocess.run([sys.executable, *line], capture_output=True, text=True, check=True)
    assert "valiter._native" in done.stderr and "numpy" not in done.stderr


def test_commands_that_only_write_a_file_answer_in_json_too(tmp_path):
    written = json.loads(run("convert cycle cycle.npz --json", tmp_path).stdout)
    assert written == {"out": "cycle.npz", "states": 4, "transitions": 4}
    run("train sarsa cliff --steps 100 --out run", tmp_path)
    assert json.loads(run("export run --json", tmp_path).stdout) == {"out": "policy.onnx"}
