"""What a report says of runs that failed, are missing, repeat a seed or look alike."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import pytest
from test_studies import COMMAND, LAKE, command, page_data, sweep

import valiter

DIVERGING = LAKE | {"environment": "forest", "algorithms": "sarsa", "seeds": 2}
DIVERGING["grid"] = {"learning_rate": [0.1, 50]}
STANDINGS = ["planned", "finished", "unfinished", "not_started"]


def report(folder):
    return valiter.report(folder, out=folder / "report.html")


def terminal(folder):
    done = subprocess.run([*COMMAND, "report", "."], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0
    return done.stdout + done.stderr


def standing(facts):
    return [*(facts[name] for name in STANDINGS), len(facts["failed"])]


def test_every_planned_run_is_accounted_for(tmp_path):
    with pytest.warns(UserWarning, match="diverged"):
        runs = sweep(DIVERGING | {"seeds": 4, "grid": {"learning_rate": [0.1, 0.2, 50]}}, tmp_path)
    good = list(runs.folder[runs.learning_rate == 0.1])
    Path(good[0], "result.toml").unlink()
    for folder in [good[1], *runs.folder[runs.learning_rate == 0.2]]:
        shutil.rmtree(folder)

    facts = report(tmp_path)
    assert standing(facts) == [12, 2, 1, 5, 4]
    assert {it["label"]: (it["seeds"], standing(it)) for it in facts["groups"]} == {
        "sarsa learning_rate=0.1": (2, [4, 2, 1, 1, 0]),
        "sarsa learning_rate=0.2": (0, [4, 0, 0, 4, 0]),
        "sarsa learning_rate=50.0": (0, [4, 0, 0, 0, 4]),
    }
    assert [bool(group["figures"]) for group in facts["groups"]] == [True, False, False]
    assert [it["error"] for it in facts["failed"]] == list(runs.error.dropna())
    assert command("report", tmp_path, cwd=tmp_path)[1] == facts | {"out": "report.html"}
    text = terminal(tmp_path)
    assert "12 planned, 2 finished, 4 failed, 1 unfinished, 5 not started" in text
    assert text.count("diverged") == 4
    assert standing(report(Path(good[0]).parent)) == [4, 2, 1, 1, 0]


def test_sweeps_of_other_seeds_into_one_folder_add_up(tmp_path):
    for seeds in ([0, 1], [1, 2]):
        shutil.rmtree(sweep(LAKE | {"algorithms": "sarsa", "seeds": seeds}, tmp_path).folder[0])
    assert standing(report(tmp_path)) == [3, 1, 0, 2, 0]


class FailsLast(gym.Env):
    """Its last evaluation fails while the file `marker` exists."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, marker):
        self.marker = marker

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        # The policy is saved between the last step of learning and the last evaluation.
        if self.marker.exists() and any(self.marker.parent.rglob("policy.safetensors")):
            raise OSError("the licence has expired")
        return 0, 1.0, True, False, {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("swept", [True, False])
def test_a_crash_in_the_last_evaluation_is_a_failure_until_it_is_mended(swept, tmp_path):
    marker = tmp_path / "expired"
    marker.touch()
    make = lambda: FailsLast(marker)  # noqa: E731
    study = {"environment": make, "algorithm": "sarsa", "steps": 5}
    with suppress(OSError):
        sweep(study, tmp_path) if swept else valiter.train(
            "sarsa", make, steps=5, out=tmp_path / "a"
        )
    facts = report(tmp_path)
    assert standing(facts) == [1, 0, 0, 0, 1]
    assert facts["failed"][0]["error"] == "OSError: the licence has expired"
    marker.unlink()
    sweep(study, tmp_path) if swept else valiter.resume(tmp_path / "a", make)
    assert standing(report(tmp_path)) == [1, 1, 0, 0, 0]
    assert not list(tmp_path.rglob("failure.txt"))


def test_ctrl_c_is_no_failure(tmp_path):
    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        valiter.train("sarsa", "forest", out=tmp_path, callback=interrupt, progress=False)
    assert standing(report(tmp_path)) == [1, 0, 1, 0, 0]
    assert "figures so far" in terminal(tmp_path)


@pytest.mark.parametrize("name", ["config.toml", "metrics.csv"])
def test_a_damaged_file_fails_only_its_own_run(name, tmp_path):
    runs = sweep(LAKE | {"algorithms": "sarsa", "seeds": 3}, tmp_path)
    Path(runs.folder[0], name).write_text("steps,seconds\nnot,numbers\n")
    (group,) = report(tmp_path)["groups"]
    assert standing(group) == [3, 2, 0, 0, 1] and name in group["failed"][0]["error"]


def test_a_seed_counts_once_and_few_seeds_are_pointed_out(tmp_path):
    def train(name, seed):
        valiter.train("sarsa", "forest", steps=500, seed=seed, out=tmp_path / name, progress=False)

    for name in "abc":
        train(name, 0)
    (group,) = report(tmp_path)["groups"]
    assert (group["seeds"], group["repeats"], group["too_few_seeds"]) == (1, 2, True)
    assert group["figures"]["value_error"]["low"] is None
    assert "2 with a repeated seed left out, too few seeds" in terminal(tmp_path)
    for seed in range(1, 6):
        assert report(tmp_path)["notes"]
        train(str(seed), seed)
    facts = report(tmp_path)
    assert (facts["groups"][0]["seeds"], facts["notes"]) == (6, [])


def test_no_two_groups_share_a_label(tmp_path):
    study = LAKE | {"algorithms": "sarsa"}

    def labels(folder):
        return sorted(group["label"] for group in report(tmp_path / folder)["groups"])

    sweep(study | {"grid": {"eval_every": [100, 500]}}, tmp_path / "a")
    assert labels("a") == ["sarsa eval_every=100", "sarsa eval_every=500"]
    sweep(study | {"grid": {"steps": [100, 500]}}, tmp_path / "b")
    assert labels("b") == ["sarsa steps=100", "sarsa steps=500"]
    sweep(study | {"grid": {"checkpoint_every": [1000, 2000]}}, tmp_path / "c")
    valiter.train("sarsa", "frozen-lake", steps=5000, out=tmp_path / "d", progress=False)
    assert len(set(labels("."))) == 7


def test_a_model_object_is_reported_under_its_name(tmp_path):
    unnamed = valiter.MDP.from_pairs([[1.0]], [1], [0], [0], gamma=0.5)
    runs = sweep(LAKE | {"environment": [valiter.model("cliff"), unnamed]}, tmp_path)
    report(tmp_path)
    titles = [it["environment"] for it in page_data(tmp_path / "report.html")["sections"]]
    assert titles == list(runs.environment.unique()) == ["cliff", "model 2"]


def test_a_short_study_of_a_small_model_has_curves(tmp_path):
    sweep({"environment": "cliff", "algorithm": "q-learning", "steps": 50_000}, tmp_path)
    report(tmp_path)
    (section,) = page_data(tmp_path / "report.html")["sections"]
    assert not any(figure["once"] for figure in section["figures"])
