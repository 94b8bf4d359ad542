"""The budget of evaluations, standard errors, the log's figures, and callbacks."""

import json
import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import Probe, chain
from test_runs import HERE, shell

import valiter

train = partial(valiter.train, progress=False)


def counted(length, taken):
    """Episodes of `length` steps that pay at random. Each copy adds its count to `taken`."""
    taken.append(0)
    own, random = len(taken) - 1, np.random.default_rng(len(taken))

    def move(state, action):
        taken[own] += 1
        return 0, random.normal(), False

    return chain(move, limit=length)


@pytest.mark.parametrize("algorithm", ["ppo", "sarsa"])
@pytest.mark.parametrize("length", [1, 30, 200, 600, 2195])
def test_evaluations_take_a_fifth_of_the_steps_and_are_counted(algorithm, length):
    taken, single = [], dict(n_envs=1) if algorithm == "ppo" else {}
    agent = train(algorithm, partial(counted, length, taken), steps=20_000, **single)
    evaluation = agent.evaluation
    assert taken[0] == 20_000 and 3000 < sum(taken[1:]) == evaluation["eval_steps"] < 4600
    assert evaluation["eval_episodes"] >= 2 and not np.isnan(agent.metrics["eval_return"][-1])
    if evaluation["eval_episodes"] > 50:
        truth = np.sqrt(length / evaluation["eval_episodes"])
        assert evaluation["eval_stderr"] == pytest.approx(truth, rel=0.3)


@pytest.mark.parametrize(
    "settings, rankings, final",
    [
        (dict(eval_every=500, eval_episodes=3), 4 * 3, 3),
        (dict(eval_episodes=2, final_episodes=7), 20 * 2, 7),
        (dict(eval_every=1000), 2 * 10, 20),
        (dict(eval_budget=1.0), 100, 100),
    ],
)
def test_what_is_given_is_obeyed(settings, rankings, final):
    taken = []
    evaluation = train("a2c", partial(counted, 10, taken), steps=2000, **settings).evaluation
    assert evaluation["eval_episodes"] == pytest.approx(final, rel=0.05)
    assert taken[-1] == pytest.approx(10 * (rankings + final), rel=0.05)


def test_a_few_lucky_episodes_do_not_keep_an_early_policy():
    # Every policy is worth the same. The highest of the 20 scores is as often early as late.
    runs = [train("a2c", partial(counted, 20, [0] * seed), steps=16_000) for seed in range(12)]
    assert all(np.nanmax(run.metrics["eval_episodes"]) < 10 for run in runs)
    highest = [run.metrics["steps"][np.nanargmax(run.metrics["eval_return"])] for run in runs]
    kept = [run.steps for run in runs]
    assert all(np.array(kept) >= highest) and sum(kept) > sum(highest)


def test_the_final_score_on_blackjack_means_something():
    for seed in np.random.default_rng().integers(2**31, size=3):
        agent = train("q-learning", "gym:Blackjack-v1", steps=20_000, seed=seed)
        truth = valiter.play(agent, episodes=10_000)
        error = np.hypot(agent.evaluation["eval_stderr"], truth["stderr_return"])
        assert error < 0.03
        assert abs(agent.evaluation["eval_return"] - truth["mean_return"]) < 5 * error
        assert truth["stderr_return"] == pytest.approx(np.std(truth["returns"], ddof=1) / 100)


def test_a_resumed_run_spends_its_budget_as_an_unbroken_one(tmp_path):
    whole = train("ppo", "CartPole-v1", steps=30_000, frame_stack=2)
    stop = lambda row: row["steps"] < 17_000  # noqa: E731
    train("ppo", "CartPole-v1", steps=30_000, frame_stack=2, out=tmp_path, callback=stop)
    for _ in range(2):
        resumed = valiter.resume(tmp_path, progress=False)
        assert resumed.evaluation == whole.evaluation
        np.testing.assert_equal(resumed.metrics | {"seconds": 0}, whole.metrics | {"seconds": 0})


def test_a_policy_that_never_serves_does_not_stall_breakout():
    blank = dict(convolutions=[[1, 8, 8]], net_arch=[], learning_starts=99, n_envs=1, steps=8)
    stalled = 0
    for seed in range(4):
        given = dict(eval_deterministic=True, seed=seed, **blank)
        agent = train("dqn", "BreakoutNoFrameskip-v4", **given)
        assert agent.evaluation["eval_steps"] < 3000
        if agent.evaluation["eval_length"] > 250 and agent.evaluation["eval_return"] == 0:
            with pytest.warns(UserWarning, match="stood still in 1 of the episodes"):
                stalled += valiter.play(agent, episodes=1)["mean_length"] < 3000
    assert stalled


@pytest.mark.parametrize("algorithm", ["a2c", "sarsa"])
def test_training_returns_are_over_the_last_hundred_episodes(algorithm):
    def counting():
        numbers = iter(range(10**6))
        return chain(lambda s, a: (0, float(next(numbers)), True))

    given = dict(steps=1000, eval_every=0, **dict(n_envs=1) if algorithm == "a2c" else {})
    for size, expected in [(None, 949.5), (4, 997.5), (0, 994.5)]:
        agent = train(algorithm, counting, stats_window_size=size, **given)
        assert agent.metrics["episode_return"][[0, -1]].tolist() == [
            7.5 if size == 4 else 4.5,
            expected,
        ]


class Reaching(gym.Wrapper):
    def __init__(self, goal=20):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=40))
        self.goal = goal

    def step(self, action):
        *rest, info = self.env.step(action)
        age = self.env._elapsed_steps
        return *rest, {"is_success": np.bool_(age >= self.goal), "age": age, "loss": 7, "text": "a"}


def reaching():
    return Reaching()


@pytest.mark.parametrize("algorithm, settings", [("ppo", {}), ("dqn", dict(processes=True))])
def test_success_and_other_figures_of_an_info_are_logged(algorithm, settings, tmp_path):
    given = dict(info_keys=["age", "loss"], steps=8000, out=tmp_path, **settings)
    agent = train(algorithm, Reaching, **given)
    log = agent.metrics
    np.testing.assert_equal(log["age"], log["episode_length"])
    assert log["info_loss"][-1] == 7 and 0.2 < log["success_rate"][10] < 0.8
    assert agent.evaluation["eval_age"] == agent.evaluation["eval_length"]
    assert agent.evaluation["eval_success_rate"] > 0.9
    (group,) = valiter.report(tmp_path, out=tmp_path / "report.html")["groups"]
    assert group["figures"]["success_rate"]["iqm"] == log["success_rate"][-1]


def test_info_keys_in_the_shell_and_their_faults(tmp_path):
    words = ["train", "a2c", "gym:test_evaluation:reaching", "--steps", 800, "--info-keys"]
    done = shell(*words, "age", "agee", "--out", tmp_path)
    assert "eval_age " in done.stdout and "had 'agee' in the info" in done.stderr
    assert ",success_rate,age,agee," in (tmp_path / "metrics.csv").read_text()
    with pytest.raises(ValueError, match=r"info\['text'\] is a, not a number"):
        train("a2c", Reaching, info_keys="text")
    with pytest.raises(ValueError, match="info_keys must be"):
        train("a2c", Reaching, info_keys=["=1,2"])
    assert "success_rate" not in train("a2c", "gym:CartPole-v1", steps=400).metrics


def test_explained_variance_clip_fraction_and_spread():
    # The state explains a variance of 1, and noise adds another.
    random = np.random.default_rng(0)
    move = lambda s, a: (s, 2.0 * s + random.normal(), True)  # noqa: E731
    env = Probe(spaces.Discrete(2), spaces.Box(-4, 4), lambda r: r.integers(2), move)
    given = dict(steps=16_384, log_every=4096, eval_every=0, log_std_init=np.log(0.3))
    log = train("ppo", lambda: env, n_envs=1, clip_range=np.inf, **given).metrics
    assert log["explained_variance"][-1] == pytest.approx(0.5, abs=0.06)
    assert not log["clip_fraction"].any()
    # Only the first of ten epochs, of one minibatch each, sees the policy that acted.
    tight = dict(n_envs=1, n_steps=64, clip_range=1e-9, learning_rate=1e-4)
    log = train("ppo", env, **tight, **given).metrics
    assert log["clip_fraction"] == pytest.approx(0.9, abs=0.03)
    assert log["std"][0] == pytest.approx(0.3, rel=0.05)


def test_a_row_is_plain_data_and_a_callback_can_have_the_agent(tmp_path):
    rows, agents = [], []

    def watch(row, agent):
        rows.append(json.loads(json.dumps(row, allow_nan=False)))
        agents.append(agent)
        return not row["eval_return"] > 1e9

    final = train("ppo", "CartPole-v1", steps=20_000, callback=watch)
    assert [agent.steps for agent in agents] == [row["steps"] for row in rows]
    assert type(rows[0]["steps"]) is int and "eval_return" not in rows[0]
    upright = [0, 0, 0.05, 0]
    assert agents[0].value(upright) != agents[-1].value(upright) == final.last.value(upright)
    train("a2c", "CartPole-v1", steps=80, callback=lambda row, step=None: rows.append(step))
    assert rows[-1] is None
    with pytest.raises(KeyError, match="eval_retrun"):
        train("a2c", "CartPole-v1", callback=lambda row: row["eval_retrun"])


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_log_of_the_first_release_keeps_its_columns(name, tmp_path):
    folder = shutil.copytree(HERE / "fixtures" / f"run-v1-{name}", tmp_path / "run")
    before = np.genfromtxt(folder / "metrics.csv", delimiter=",", names=True)
    valiter.resume(folder, steps=400, progress=False)
    log = valiter.resume(folder, steps=600, progress=False).metrics
    for column in before.dtype.names:
        np.testing.assert_equal(log[column][:2], before[column])
    assert np.isnan(log["eval_stderr"][:2]).all() and log["eval_episodes"][-1] == 2


def test_target_kl_stops_a_rollouts_updates():
    def log(**settings):
        given = dict(steps=8192, log_every=1024, learning_rate=3e-3, eval_every=0)
        return train("ppo", "Pendulum-v1", **given, **settings).metrics["approx_kl"]

    free, held = log(), log(target_kl=0.001)
    assert held.max() < 0.002 < free.mean()
    assert log(target_kl=1e9).tolist() == free.tolist()
