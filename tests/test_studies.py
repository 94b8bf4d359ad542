"""Sweeps, and the reports on them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import valiter

COMMAND = [sys.executable, "-m", "valiter"]
MACHINE = Path(__file__).parents[1] / "examples" / "machine.csv"
LAKE = {"environment": "frozen-lake", "algorithms": ["sarsa", "q-learning"], "steps": 5000}
MOODY = """
import os
import gymnasium as gym

class Moody(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, mood):
        self.mood = mood

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        print("chatter", end="", flush=True)
        if self.mood == "cross":
            raise KeyError("no such step")
        if self.mood == "fatal":
            os._exit(7)
        return 1, float(action), True, False, {}

for mood in ("calm", "cross", "fatal"):
    gym.register(f"{mood}-v0", Moody, kwargs={"mood": mood})
"""


def sweep(study, out, **options):
    return pd.DataFrame(valiter.sweep(study, out, progress=False, **options))


def command(*words, **options):
    done = subprocess.run([*COMMAND, *map(str, words), "--json"], capture_output=True, **options)
    return done.returncode, json.loads(done.stdout or "null"), done.stderr.decode()


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_each_run_is_the_one_that_train_gives(tmp_path):
    study = LAKE | {
        "seeds": [3, 8],
        "grid": {"gamma": [0.9, 0.99], "learning_rate": [0.1, 0.2]},
        "sarsa": {"learning_rate": 0.5, "grid": {"n_steps": [1, 2, 3]}},
    }
    runs = sweep(study, tmp_path)
    assert runs.algorithm.value_counts().to_dict() == {"sarsa": 12, "q-learning": 8}
    for run in runs.itertuples():
        own = dict(learning_rate=0.5, n_steps=run.n_steps)
        own = own if run.algorithm == "sarsa" else dict(learning_rate=run.learning_rate)
        settings = dict(own, steps=5000, seed=run.seed, gamma=run.gamma, progress=False)
        alone = valiter.train(run.algorithm, "frozen-lake", **settings)
        np.testing.assert_array_equal(valiter.load(run.folder).weights, alone.weights)
        assert run.regret == alone.evaluation["regret"]


def test_sweeping_again_does_only_what_is_missing(tmp_path):
    first = sweep(LAKE | {"seeds": 3}, tmp_path)
    shutil.rmtree(first.folder[0])
    before = stamps(tmp_path)
    second = sweep(LAKE | {"seeds": range(4), "steps": 5e3, "threads": 1}, tmp_path, workers=1)
    assert before.items() <= stamps(tmp_path).items()
    assert list(second.folder[:6]) == list(first.folder)
    assert list(second.regret[:6]) == list(first.regret)
    assert not set(sweep(LAKE | {"gamma": 0.5}, tmp_path).folder) & set(second.folder)


def test_a_changed_model_is_never_taken_for_the_old_one(tmp_path):
    study = {"environment": tmp_path / "m.csv", "algorithm": "sarsa", "steps": 1000}
    for reward in (1, 2):
        study["environment"].write_text(f"state,next_state,probability,reward\na,b,1,{reward}\n")
        assert sweep(study, tmp_path / "runs").exact_value[0] == reward


def test_a_failed_run_does_not_stop_the_others(tmp_path):
    study = LAKE | {"environment": "forest", "grid": {"learning_rate": [0.1, 50]}}
    with pytest.warns(UserWarning, match="2 of 4 runs failed.*diverged"):
        runs = sweep(study, tmp_path)
    assert list(runs.error.notna()) == list(runs.regret.isna()) == list(runs.learning_rate == 50)


def test_worker_processes_survive_chatter_exceptions_and_crashes(tmp_path):
    (tmp_path / "moody.py").write_text(MOODY)
    names = [f"gym:moody:{mood}-v0" for mood in ("fatal", "cross", "calm")]
    text = f"environments = {names}\nalgorithm = 'sarsa'\nseeds = 2\nsteps = 200"
    (tmp_path / "study.toml").write_text(text)
    status, result, errors = command("sweep", "study.toml", "--workers", 2, cwd=tmp_path)
    assert (status, result["finished"]) == (1, 2)
    assert result["groups"][0]["figures"]["eval_return"]["iqm"] == 1
    causes = sorted(failure["error"] for failure in result["failed"])
    assert all("no such step" in cause for cause in causes[:2])
    assert all(re.search("worker process failed.*7", cause) for cause in causes[2:])
    assert "4 of 6 runs failed" in errors and "Traceback" in errors
    assert sorted(it.read_text().strip() for it in tmp_path.rglob("failure.txt")) == causes


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize(
    ("environment", "steps", "how"),
    [
        ("taxi", 40_000_000, "SIGKILL"),
        ("taxi", 40_000_000, "SIGINT"),
        ("gym:Taxi-v4", 60_000, "SIGINT"),
    ],
)
def test_a_stopped_sweep_is_finished_by_the_same_command(environment, steps, how, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"environment = '{environment}'\nalgorithm = 'q-learning'\nseeds = 3\nsteps = {steps}\n"
        f"checkpoint_every = {steps // 10}\neval_every = 0"
    )
    words, out = ["sweep", "study.toml", "--workers", "2"], tmp_path / "runs" / "study"
    with subprocess.Popen([*COMMAND, *words], cwd=tmp_path) as process:
        while not list(out.glob("*/seed-0/checkpoint.bin")) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(getattr(signal, how))
    assert process.returncode == (130 if how == "SIGINT" else -9)
    assert len(list(out.glob("*/*/result.toml"))) < 3
    status, result, _ = command(*words, cwd=tmp_path)
    assert (status, result["finished"]) == (0, 3)
    if environment == "taxi":
        whole = valiter.train("q-learning", "taxi", steps=steps, progress=False)
        np.testing.assert_array_equal(valiter.load(*out.glob("*/seed-0")).weights, whole.weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"algorithms": ["sarsa", "q-lerning"]}, "did you mean 'q-learning'"),
        ({"grid": {"gamma": [0.9, 2]}}, "sarsa on frozen-lake: gamma must be from 0 to 1"),
        ({"grid": {"gamma": 0.9}}, "gamma must be a list"),
        ({"grid": {"seed": [1, 2]}}, "as seeds"),
        ({"n_steps": 2}, "n_steps is not a setting of q-learning"),
        ({"sarza": {"n_steps": 2}}, r"\[sarza\] .* did you mean 'sarsa'"),
        ({"environment": ["cliff", "CartPole-v1"]}, "table cannot hold"),
        ({"environment": []}, "needs an algorithm and an environment"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": 10**12}, "seeds must be a count"),
        ({"seeds": 10**6}, "at most 1000000 runs"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        sweep(LAKE | change, tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def page_data(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def test_the_report_has_the_interquartile_mean_and_its_bootstrap_over_seeds(tmp_path):
    runs = sweep(LAKE | {"seeds": 23, "eval_every": 500}, tmp_path)
    status, result, _ = command("report", tmp_path, "--out", tmp_path / "report.html")
    assert status == 0
    (section,) = page_data(tmp_path / "report.html")["sections"]
    (chart, _), *_ = (it["charts"] for it in section["figures"] if it["title"] == "value error")

    def iqm(values, axis=0):
        return stats.trim_mean(values, 0.25, axis)

    for group, (curve, _, _) in zip(result["groups"], chart["curves"], strict=True):
        own = runs[runs.algorithm == group["label"]]
        found = group["figures"]["value_error"]
        assert (group["seeds"], found["iqm"]) == (23, pytest.approx(iqm(own.value_error)))
        sample = (own.value_error.to_numpy(),)
        low, high = stats.bootstrap(sample, iqm, method="percentile", rng=0).confidence_interval
        assert [found["low"], found["high"]] == pytest.approx([low, high], abs=0.1 * (high - low))
        logs = [pd.read_csv(Path(folder) / "metrics.csv", index_col=0) for folder in own.folder]
        for steps in (500, 2500, 5000):
            wanted = iqm([log.value_error[steps] for log in logs])
            assert curve[chart["grid"].index(steps)] == pytest.approx(wanted)


def test_plain_and_unfinished_runs_are_grouped_by_their_settings(tmp_path):
    for name, seed, rate in [("a", 0, 0.1), ("b", 1, 0.1), ("c", 0, 0.2), ("d", 2, 0.1)]:
        go_on = lambda row: name != "d" or row["steps"] < 300  # noqa: B023, E731
        settings = dict(seed=seed, learning_rate=rate, steps=1000, callback=go_on, progress=False)
        valiter.train("sarsa", MACHINE, out=tmp_path / name, **settings)
    with open(tmp_path / "d" / "metrics.csv", "a") as log:
        log.write("310,0.0")
    _, result, _ = command("report", tmp_path, tmp_path / "a", cwd=tmp_path)
    found = [(group["label"], group["seeds"], group["unfinished"]) for group in result["groups"]]
    assert found == [("sarsa learning_rate=0.1", 2, 1), ("sarsa learning_rate=0.2", 1, 0)]
    (tmp_path / "empty").mkdir()
    assert command("report", tmp_path / "empty")[::2] == (
        2,
        f"error: {tmp_path / 'empty'} holds no run\n",
    )
    with pytest.raises(ValueError, match="must end in .html"):
        valiter.report(tmp_path, out=tmp_path / "a" / "metrics.csv")


@pytest.mark.parametrize("grade", [True, False])
@pytest.mark.parametrize("kind", ["reward", "cost"])
def test_exporting_a_study_takes_the_best_seed_of_the_best_settings(kind, grade, tmp_path):
    rows = [f"{at},{go},{at + 1},1,{(at * go) % 7}\n" for at in range(30) for go in range(1, 6)]
    (tmp_path / "m.csv").write_text(f"state,action,next_state,probability,{kind}\n" + "".join(rows))
    study = {"environment": tmp_path / "m.csv", "algorithm": "sarsa", "seeds": 5, "grade": grade}
    runs = sweep(study | {"grid": {"steps": [40, 700, 100]}, "gamma": 0.5}, tmp_path / "runs")
    if grade:
        runs["loss"] = runs.regret
    else:
        runs["loss"] = runs.eval_return if kind == "cost" else -runs.eval_return
    steps = runs.groupby("steps").loss.agg(lambda it: stats.trim_mean(it, 0.25)).idxmin()
    valiter.load(runs.folder[runs[runs.steps == steps].loss.idxmin()]).export(tmp_path / "a.onnx")
    subprocess.run([*COMMAND, "export", "runs", "--out", "b.onnx"], cwd=tmp_path, check=True)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    sweep(LAKE, tmp_path / "runs")
    refused = subprocess.run([*COMMAND, "export", "runs"], cwd=tmp_path, capture_output=True)
    assert refused.returncode == 2 and b"several environments" in refused.stderr


def test_a_result_of_the_first_format_still_counts(tmp_path):
    (folder,) = sweep(LAKE | {"algorithms": "sarsa"}, tmp_path).folder
    shutil.copy(Path(__file__).parent / "fixtures" / "result-1.toml", Path(folder) / "result.toml")
    assert sweep(LAKE | {"algorithms": "sarsa"}, tmp_path).regret[0] == 0.25


def test_a_solved_models_report_replays_value_iteration(tmp_path):
    page, mdp = tmp_path / "lake.html", valiter.model("frozen-lake")
    assert command("solve", "frozen-lake", "--gamma", 0.9, "--report", page)[0] == 0
    data, best = page_data(page), valiter.solve(mdp, 0.9)
    sweeps = valiter.solve(mdp, 0.9, method="value-iteration", record=True).history
    errors, bounds = (np.array(data["progress"][name]) for name in ("errors", "bounds"))
    wanted = [abs(sweep.values - best.values).max() for sweep in sweeps[:30]]
    np.testing.assert_allclose(errors[:30], wanted, atol=1e-6)
    assert (errors <= bounds + best.bound).all() and bounds[-1] < 1e-5
    frames = data["map"]["frames"]
    np.testing.assert_allclose(frames[4]["values"], sweeps[4].values, rtol=1e-3)
    tied = [[a for a in range(5) if ord(cell) >> a & 1] for cell in frames[-1]["arrows"]]
    assert tied == best.tied_actions and max(map(len, tied)) == 2
    assert data["decisions"]["policy"] == list(best.policy)


def test_functions_that_make_one_id_are_all_run_and_told_apart(tmp_path):
    lakes = [partial(gymnasium.make, "FrozenLake-v1", map_name=name) for name in ["4x4", "8x8"]]
    runs = valiter.sweep(dict(environments=lakes, algorithm="sarsa", steps=100), tmp_path)
    assert [it.split(" #")[0] for it in runs["variant"]] == [
        "'FrozenLake-v1', map_name='4x4'",
        "'FrozenLake-v1', map_name='8x8'",
    ]
    assert valiter.load(runs["folder"][1]).value(63) == 0
    status, _, errors = command("export", tmp_path, "--out", tmp_path / "best.onnx")
    assert status == 2 and "several environments" in errors


@pytest.mark.parametrize(
    "change", [("0,no", "0,yes"), ("reward", "cost"), ("s,b,", "s,c,"), (",1,2,", ",1,3,")]
)
def test_any_change_to_a_model_starts_new_runs_that_are_not_ranked_with_the_old(change, tmp_path):
    text = "state,action,next_state,probability,reward,terminated\ns,a,s,1,0,no\ns,b,s,1,2,no\n"
    study = dict(environment=str(tmp_path / "m.csv"), algorithm="sarsa", steps=100)
    for version in [text, text.replace(*change)]:
        (tmp_path / "m.csv").write_text(version)
        valiter.sweep(study, tmp_path / "runs")
    assert len(list(tmp_path.glob("runs/*/seed-0"))) == 2
    status, _, errors = command("export", tmp_path / "runs", "--out", tmp_path / "best.onnx")
    assert status == 2 and "several environments" in errors
