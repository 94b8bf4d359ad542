"""Which results a sweep takes over from an earlier one, and which it runs again."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from test_studies import COMMAND, LAKE, command, stamps, sweep

import valiter

FIXTURES = Path(__file__).parent / "fixtures"


class Prize(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, prize=1):
        self.prize = prize
        self.luck = np.random.default_rng()
        self.place = self.luck.integers(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        return 0, float(self.prize), True, False, {}


class Maker:
    def __init__(self, prize):
        self.prizes = np.full(5000, 1.0)
        self.prizes[2500] = prize

    def make(self):
        return Prize(self.prizes.max())


def subclass(prize):
    return type("Prize", (Prize,), {"step": lambda self, action: (0, prize, True, False, {})})


def from_file(prize):
    Path("prize.txt").write_text(str(prize))
    return lambda: Prize(int(Path("prize.txt").read_text()))


class Simulator:
    def __init__(self):
        self.prize, self.luck = int(Path("prize.txt").read_text()), np.random.default_rng()

    def __float__(self):
        return float(self.prize)


def from_simulator(prize):
    from_file(prize)
    return lambda: Prize(Simulator())


def registered(prize):
    gym.registry.pop("Prize-v0", None)
    gym.register("Prize-v0", Prize, kwargs={"prize": prize})
    return "gym:Prize-v0"


def wrapped(prize):
    return lambda: gym.wrappers.TransformReward(Prize(), lambda reward: reward * prize)


def unpicklable(prize):
    lock = threading.Lock()
    return lambda: lock and Prize(prize)


def earned(env, out):
    study = {"environment": env, "algorithm": "sarsa", "steps": 20}
    return sweep(study, out, workers=1).eval_return[0]


@pytest.mark.parametrize(
    "environment",
    [
        lambda prize: partial(Prize, prize),
        lambda prize: lambda: Prize(prize),
        lambda prize: lambda own=prize: Prize(own),
        lambda prize: Maker(prize).make,
        lambda prize: registered(prize) and (lambda: gym.make("Prize-v0")),
        subclass,
        from_file,
        from_simulator,
        registered,
        wrapped,
    ],
)
def test_each_environment_finds_its_own_runs_and_no_others(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "runs"
    assert [earned(environment(prize), out) for prize in (1, 100)] == [1, 100]
    before = stamps(out)
    assert [earned(environment(prize), out) for prize in (1, 100) * 3] == [1, 100] * 3
    assert stamps(out) == before
    groups = valiter.report(out, out=tmp_path / "report.html")["groups"]
    assert len({group["environment"] for group in groups}) == 2


def test_an_environment_object_is_known_by_its_attributes(tmp_path):
    assert [earned(Prize(prize), tmp_path) for prize in (1, 100)] == [1, 100]


def test_what_cannot_be_examined_is_never_reused(tmp_path):
    for prize in (1, 1, 100):
        with pytest.warns(UserWarning, match="cannot be examined"):
            assert earned(unpicklable(prize), tmp_path) == prize
    assert len(list(tmp_path.glob("*/seed-0/result.toml"))) == 3


SCRIPT = """
import dataclasses, enum, functools, json, logging
from random import randint
import gymnasium as gym, numpy as np, valiter
import prices

NAMES, LOG = {"a", "b", "c", "d"}, logging.getLogger("shop")
Mood = enum.Enum("Mood", "calm cross")

@dataclasses.dataclass
class Terms:
    bonus: int = 0

@functools.cache
def fee():
    return 0

class Shop(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    @property
    def pay(self):
        return prices.BASE + Terms().bonus - fee() + randint(0, 0) + np.zeros(1)[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        LOG.debug(NAMES, Mood.calm, seed in {"x", "y", "z"})
        return 0, {}

    def step(self, action):
        return 0, 1 * self.pay, True, False, {}

runs = valiter.sweep(dict(environment=Shop, algorithm="sarsa", steps=20), "runs")
print(json.dumps([runs["eval_return"][0], runs["folder"][0]]))
"""


def test_a_script_finds_its_runs_again_until_its_code_changes(tmp_path):
    def run(script, base=1):
        (tmp_path / "prices.py").write_text(f"BASE = {base}")
        (tmp_path / "shop.py").write_text(script)
        line = [sys.executable, "-B", "-W", "error::UserWarning", "shop.py"]
        return json.loads(subprocess.check_output(line, cwd=tmp_path))

    assert run(SCRIPT) == run(SCRIPT.replace("class Shop", "# A comment.\nclass Shop"))
    assert run(SCRIPT, base=2)[0] == 2
    assert run(SCRIPT.replace("1 * self", "3 * self"))[0] == 3
    assert run(SCRIPT.replace("bonus: int = 0", "bonus: int = 3"))[0] == 4
    assert run(SCRIPT.replace("    return 0\n", "    return -4\n"))[0] == 5


def test_changed_code_behind_an_id_gets_new_runs(tmp_path):
    (tmp_path / "study.toml").write_text("environment='gym:shop:Shop'\nalgorithm='sarsa'\nsteps=20")
    (tmp_path / "shop.py").write_text(SCRIPT.partition("runs = ")[0])
    for base in (1, 20):
        (tmp_path / "prices.py").write_text(f"BASE = {base}")
        (group,) = command("sweep", "study.toml", cwd=tmp_path)[1]["groups"]
        assert group["figures"]["eval_return"]["iqm"] == base


def test_a_damaged_result_stops_no_report_and_is_written_again(tmp_path):
    study = LAKE | {"algorithms": "sarsa", "seeds": 5}
    first = sweep(study, tmp_path)
    damages = [
        lambda text: b"",
        lambda text: b"\xff\0" * 20,
        lambda text: text[:-4],
        lambda text: text[: text.index(b"regret")],
    ]
    for folder, damage in zip(first.folder, damages, strict=False):
        result = Path(folder, "result.toml")
        result.write_bytes(damage(result.read_bytes()))
    report = valiter.report(tmp_path, out=tmp_path / "report.html")
    assert report["finished"] == 1
    assert ["result.toml is damaged" in it["error"] for it in report["failed"]] == [True] * 4
    assert list(sweep(study, tmp_path).value_error) == list(first.value_error)
    assert valiter.report(tmp_path, out=tmp_path / "report.html")["finished"] == 5


def test_a_result_from_a_newer_release_is_left_alone(tmp_path):
    study = LAKE | {"algorithms": "sarsa"}
    result = Path(sweep(study, tmp_path).folder[0], "result.toml")
    result.write_text("version = 2")
    with pytest.warns(UserWarning, match="from a newer valiter"):
        sweep(study, tmp_path)
    assert result.read_text() == "version = 2"


def test_a_sweep_without_plans_opens_and_its_runs_are_reused(tmp_path):
    out = shutil.copytree(FIXTURES / "sweep-v1", tmp_path / "runs")
    report = valiter.report(out, out=tmp_path / "report.html")
    assert (report["planned"], report["finished"]) == (3, 3)
    before = stamps(out)
    names = [valiter.model("forest"), "frozen-lake", "gym:FrozenLake-v1"]
    runs = sweep({"environments": names, "algorithm": "sarsa", "steps": 3}, out)
    assert before.items() <= stamps(out).items()
    assert {Path(folder) for folder in runs.folder} == {path.parent for path in before}


def test_runs_under_other_defaults_are_kept_but_not_reused(tmp_path):
    out = shutil.copytree(FIXTURES / "sweep-v1", tmp_path / "runs")
    (config,) = out.glob("sarsa-frozen-lake-*/seed-0/config.toml")
    config.write_text(config.read_text().replace("n_steps = 1", "n_steps = 2"))
    study = {"environment": "frozen-lake", "algorithm": "sarsa", "steps": 3}
    (folder,) = sweep(study, out).folder
    assert Path(folder) != config.parent and list(sweep(study, out).folder) == [folder]
    groups = valiter.report(out, out=tmp_path / "report.html")["groups"]
    assert {"sarsa n_steps=1", "sarsa n_steps=2"} < {group["label"] for group in groups}


HANGS = """
import os, time, gymnasium as gym

class Hangs(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        open(f"{os.getpid()}.pid", "w").close()
        time.sleep(60)
"""


@pytest.mark.skipif(os.name != "posix", reason="it kills a process")
def test_workers_whose_environment_hangs_do_not_outlive_their_sweep(tmp_path):
    (tmp_path / "hangs.py").write_text(HANGS)
    (tmp_path / "study.toml").write_text(
        "environment='gym:hangs:Hangs'\nalgorithm='sarsa'\nseeds=2"
    )
    line = [*COMMAND, "sweep", "study.toml", "--workers", "2"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while len(list(tmp_path.glob("*.pid"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        # The workers share this pipe, so it ends when the last of them does.
        process.communicate(timeout=30)
    assert len(list(tmp_path.glob("*.pid"))) == 2
