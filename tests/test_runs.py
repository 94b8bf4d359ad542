"""Runs: their settings, their folders, their interruptions, and the agents that they leave."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import valiter

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "valiter"]
LONG = ["--steps", "1e12", "--eval-every", "0", "--log-every", "1"]
UPRIGHT = np.array([0, 0, 0.05, 0], np.float32)


def shell(*words, code=0, cwd=HERE):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout) if "--json" in words and code == 0 else done


def under_way(folder, *words, command=COMMAND):
    """A process whose run has logged a row."""
    process = subprocess.Popen(
        [*command, *map(str, words)], stderr=subprocess.PIPE, text=True, cwd=HERE
    )
    log = folder / "metrics.csv"
    while not (log.exists() and log.read_text().count("\n") > 2):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def score(agent, episodes=20):
    env, total = gym.make("CartPole-v1"), 0
    for seed in range(episodes):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, *ends, _ = env.step(agent.predict(observation)[0])
            total, over = total + reward, any(ends)
    return total / episodes


@pytest.mark.parametrize(
    "words",
    [
        "dqn CartPole-v1",
        "dqn gym:CartPole-v1",
        "a2c CartPole-v1",
        "ppo CartPole-v1",
        "reinforce CartPole-v1",
    ],
)
def test_the_command_with_no_flags_solves_cart_pole(words, tmp_path):
    result = shell("train", *words.split(), "--json", cwd=tmp_path)
    folder = tmp_path / result["out"]
    assert (
        result["eval_return"] >= 475 and score(valiter.load(folder / "policy.safetensors")) >= 475
    )
    assert shell("play", folder, "--episodes", 5, "--json")["mean_return"] >= 475


def test_flags_keywords_and_a_config_file_are_one_thing(tmp_path):
    flags = "--steps 3e3 --net-arch 8 4 --activation ReLU"
    flags += " --no-normalize-advantage --gamma .9 --n_envs 2"
    shell("train", "ppo", "Pendulum-v1", *flags.split(), "--out", tmp_path / "a")
    shell("train", "--config", tmp_path / "a/config.toml", "--out", tmp_path / "b")
    settings = dict(
        net_arch=np.array([8, 4]), activation="relu", normalize_advantage=False, gamma=0.9
    )
    valiter.train(
        "ppo", "Pendulum-v1", steps=3e3, n_envs=np.int64(2), out=tmp_path / "c", **settings
    )
    for name in ["config.toml", "policy.safetensors", "last.safetensors"]:
        assert len({(tmp_path / run / name).read_bytes() for run in "abc"}) == 1


@pytest.mark.parametrize(
    "arguments, settings, message",
    [
        ("dqm CartPole-v1", {}, "unknown algorithm 'dqm'; did you mean 'dqn'"),
        ("dqn Cartpole", {}, "did you mean 'CartPole-v1'"),
        ("dqn gym:Acrobat-v1", {}, "Did you mean: `Acrobot`"),
        ("dqn gym:nowhere:Thing-v0", {}, "no module 'nowhere'"),
        ("dqn CartPole-v1", dict(learning_rat=1), "learning.rate"),
        ("dqn CartPole-v1", dict(clip_range=0.1), "not a setting of dqn; it applies to ppo"),
        ("dqn CartPole-v1", dict(gamma=1.5), "gamma must be from 0 to 1, not 1.5"),
        ("dqn CartPole-v1", dict(steps=-5), "steps must be a whole number"),
        ("dqn CartPole-v1", dict(batch_size=0), "batch_size must be from 1"),
        ("ppo CartPole-v1", dict(learning_rate=float("nan")), "learning_rate must be finite"),
        ("ppo CartPole-v1", dict(activation="gelu"), "activation must be `relu` or `tanh`"),
        ("ppo CartPole-v1", dict(net_arch=[64, 0]), "net_arch must be"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(arguments, settings, message, tmp_path):
    with pytest.raises(ValueError, match=message) as caught:
        valiter.train(*arguments.split(), out=tmp_path / "run", **settings)
    flags = [f"--{name}={value}" for name, value in settings.items()]
    done = shell("train", *arguments.split(), *flags, "--out", tmp_path / "run", code=2)
    assert "learning_rat" in settings or str(caught.value) in done.stderr
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error_that_names_the_deadly_triad():
    wild = dict(optimizer="sgd", learning_rate=1e6, max_grad_norm=np.inf, net_arch=[8, 8])
    with pytest.raises(RuntimeError, match="diverged at step.*deadly triad"):
        valiter.train("dqn", "CartPole-v1", **wild)


def test_a_run_is_never_overwritten_unasked(tmp_path):
    words = ["train", "a2c", "CartPole-v1", "--steps", 400]
    first, second = (shell(*words, "--json", cwd=tmp_path)["out"] for _ in range(2))
    assert first != second
    (tmp_path / first / "notes.txt").write_text("mine")
    before = (tmp_path / first / "policy.safetensors").read_bytes()
    assert "exists already" in shell(*words, "--out", first, code=2, cwd=tmp_path).stderr
    shell(*words, "--gamma", 2, "--out", first, "--overwrite", code=2, cwd=tmp_path)
    assert (tmp_path / first / "policy.safetensors").read_bytes() == before
    shell(*words, "--seed", 1, "--out", first, "--overwrite", cwd=tmp_path)
    assert (tmp_path / first / "policy.safetensors").read_bytes() != before
    assert (tmp_path / first / "notes.txt").read_text() == "mine"


def test_a_callback_sees_the_metrics_and_stops_the_run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rows = []

    def watch(row):
        rows.append(row)
        return row["steps"] < 20_000

    agent = valiter.train("a2c", "CartPole-v1", steps=100_000, callback=watch, progress=False)
    assert agent.last.steps == rows[-1]["steps"] == 20_000
    np.testing.assert_equal(agent.metrics["eval_return"], [row["eval_return"] for row in rows])
    best = agent.metrics["eval_return"][agent.metrics["steps"] == agent.steps]
    assert best == np.nanmax(agent.metrics["eval_return"])
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_a_killed_run_resumes_to_the_same_files(tmp_path):
    words = ["train", "dqn", "Acrobot-v1", "--steps", 30_000, "--eval-every", 9000, "--out"]
    shell(*words, tmp_path / "whole")
    process = under_way(tmp_path / "killed", *words, tmp_path / "killed", "--checkpoint-every", 200)
    process.kill()
    process.communicate()
    shell("resume", tmp_path / "killed", "--checkpoint-every", 0)

    def outcome(folder):
        rows = [line.split(",") for line in (folder / "metrics.csv").read_text().splitlines()]
        return [row[:1] + row[2:] for row in rows], (folder / "last.safetensors").read_bytes()

    assert outcome(tmp_path / "killed") == outcome(tmp_path / "whole")
    assert shell("resume", tmp_path / "killed", "--steps", 31_000, "--json")["steps"] == 31_000


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "words", ["dqn Acrobot-v1", "ppo gym:probes:Slow-v0 --n-envs 2 --processes"]
)
def test_a_signal_saves_the_run_and_a_second_writer_is_refused(words, stop, tmp_path):
    process = under_way(tmp_path, "train", *words.split(), *LONG, "--out", tmp_path)
    assert "another run is writing" in shell("resume", tmp_path, code=2).stderr
    process.send_signal(stop)
    assert "valiter resume" in process.communicate(timeout=20)[1] and process.returncode == 130
    assert (tmp_path / "checkpoint.bin").exists() and valiter.load(tmp_path)


@pytest.mark.parametrize("stop, code", [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)])
def test_a_signal_saves_a_run_in_python(stop, code, tmp_path):
    script = "import sys, valiter\n"
    script += "valiter.train('ppo', 'CartPole-v1', steps=1e12, log_every=1000, out=sys.argv[1])"
    process = under_way(tmp_path, "-c", script, tmp_path, command=[sys.executable])
    process.send_signal(stop)
    process.communicate(timeout=20)
    assert process.returncode == code and valiter.load(tmp_path)


def test_other_threads_run_during_native_work():
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        valiter.train("ppo", "CartPole-v1", steps=1e12, n_epochs=10**6, progress=False)
    assert caught.value.agent.predict(UPRIGHT)[0] in (0, 1)


def test_the_command_shows_the_traceback_of_the_users_module(tmp_path):
    done = shell("train", "dqn", "gym:probes:Exploding-v0", "--out", tmp_path, code=1)
    assert "in explode" in done.stderr and "valiter resume" in done.stderr
    assert "--env gym:probes:Exploding-v0" in done.stderr
    assert valiter.load(tmp_path)
    for command in ("play", "resume"):
        assert "imports a module" in shell(command, tmp_path, code=2).stderr
    again = shell("resume", tmp_path, "--env", "gym:probes:Exploding-v0", code=1)
    assert "in explode" in again.stderr


def test_a_damaged_newer_or_mismatched_checkpoint_is_refused(tmp_path):
    valiter.train("a2c", "CartPole-v1", steps=400, out=tmp_path)
    checkpoint, config = tmp_path / "checkpoint.bin", tmp_path / "config.toml"
    sound = checkpoint.read_bytes()
    flipped = sound[:5000] + bytes([sound[5000] ^ 1]) + sound[5001:]
    for content, cause in [
        (flipped, "damaged"),
        (sound[:-9], "damaged"),
        (b"", "damaged"),
        (sound[:20] + b"\x09" + sound[21:], "newer"),
    ]:
        checkpoint.write_bytes(content)
        with pytest.raises(ValueError, match=f"checkpoint.bin: .*{cause}"):
            valiter.resume(tmp_path)
    checkpoint.write_bytes(sound)
    with pytest.raises(ValueError, match="cannot change gamma"):
        valiter.resume(tmp_path, gamma=0.5)
    config.write_text(config.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(ValueError, match="seed was 0 at the checkpoint, and is 1 now"):
        valiter.resume(tmp_path)


def test_a_saved_policy_carries_its_normalisation_and_its_critic(tmp_path):
    agent = valiter.train(
        "ppo", "Pendulum-v1", steps=3000, normalize_observations=True, normalize_rewards=True
    )
    agent.save(tmp_path / "policy")
    batch = np.random.default_rng(0).uniform(-1, 1, (2000, 3)).astype("f4")
    for copy in [valiter.load(tmp_path / "policy"), pickle.loads(pickle.dumps(agent))]:
        assert np.array_equal(copy.predict(batch)[0], agent.predict(batch)[0])
        assert np.array_equal(copy.value(batch), agent.value(batch))
    assert agent.predict(batch)[0].shape == (2000, 1) and agent.predict(batch[0])[0].shape == (1,)
    assert np.array_equal(agent.value(np.asfortranarray(batch)), agent.value(batch.tolist()))
    for observation, message in [([1, 2], "shape"), ([0, np.nan, 0], "NaN"), ("up", "numbers")]:
        with pytest.raises(ValueError, match=message):
            agent.predict(observation)
    with pytest.raises(ValueError, match="no action values"):
        agent.q_values(batch)


def test_a_damaged_foreign_or_newer_policy_is_refused(tmp_path):
    path = tmp_path / "policy.safetensors"
    valiter.train("a2c", "CartPole-v1", steps=40, net_arch=[64, 64]).save(path)
    tensors, sound = load_file(path), path.read_bytes()
    with safe_open(path, "numpy") as file:
        header = file.metadata()["valiter"]
    for old, new, cause in [
        ('"version":1', '"version":2', "newer"),
        ("[64,64]", "[64,640000000000]", "does not fit"),
        ('"count":2', '"count":0', "damaged"),
    ]:
        save_file(tensors, path, {"valiter": header.replace(old, new)})
        with pytest.raises(ValueError, match=cause):
            valiter.load(path)
    save_file(tensors, path)
    assert "valiter did not write it" in shell("play", path, code=2).stderr
    path.write_bytes(sound[:-5])
    with pytest.raises(ValueError, match="policy.safetensors: it is damaged"):
        valiter.load(path)
    save_file(tensors, path, {"valiter": header.replace("CartPole-v1", "gym:this:Zen-v0")})
    assert shell("play", path, code=2).stdout == ""


@pytest.mark.parametrize("name, value", [("dqn", 7.14381), ("ppo", -13.82067)])
def test_runs_in_the_first_format_still_open(name, value, tmp_path):
    folder = shutil.copytree(HERE / "fixtures" / f"run-v1-{name}", tmp_path / "run")
    stored = valiter.load(folder)
    assert stored.value(UPRIGHT) == pytest.approx(value, rel=1e-4)
    assert valiter.resume(folder).value(UPRIGHT) == stored.value(UPRIGHT)
    assert valiter.resume(folder, steps=400).last.steps == 400


def test_tensorboard_reads_a_resumed_run(tmp_path):
    valiter.train("a2c", "CartPole-v1", steps=2000, out=tmp_path, tensorboard=True)
    metrics = valiter.resume(tmp_path, steps=3000).metrics
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("eval_return")
    known = ~np.isnan(metrics["eval_return"])
    assert [event.step for event in events] == metrics["steps"][known].tolist()
    assert [event.value for event in events] == pytest.approx(metrics["eval_return"][known])
