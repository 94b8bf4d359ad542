"""Vector environments as they come, and copies in worker processes."""

import os
import threading
from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from probes import Probe, Troubled, chain, explode
from test_gymnasium import ALL, train
from test_runs import shell

import valiter

MODES = ["NextStep", "SameStep", "Disabled"]
QUIET = dict(progress=False)


class VecEnv:
    """Stable-Baselines3's interface. tests/against_stable_baselines.py tries the real one."""

    def __init__(self, makers):
        self.members, self.num_envs = [make() for make in makers], len(makers)
        self.observation_space = self.members[0].observation_space
        self.action_space = self.members[0].action_space
        self.seeds = [None] * self.num_envs

    def seed(self, seed):
        self.seeds = range(seed, seed + self.num_envs)

    def reset(self):
        firsts = [env.reset(seed=seed) for env, seed in zip(self.members, self.seeds, strict=True)]
        self.seeds, self.reset_infos = [None] * self.num_envs, [info for _, info in firsts]
        return np.array([seen for seen, _ in firsts])

    def step(self, actions):
        rows = []
        for at, (env, action) in enumerate(zip(self.members, actions, strict=True)):
            seen, reward, terminated, truncated, info = env.step(action)
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                info["terminal_observation"] = seen
                seen, self.reset_infos[at] = env.reset()
            rows.append((seen, reward, terminated or truncated, info))
        *columns, infos = zip(*rows, strict=True)
        return *map(np.array, columns), infos

    def close(self):
        pass


def vector(kind, make, copies=2):
    makers = [make] * copies
    return VecEnv(makers) if kind == "VecEnv" else SyncVectorEnv(makers, autoreset_mode=kind)


kinds = pytest.mark.parametrize("kind", [*MODES, "VecEnv"])
learners = pytest.mark.parametrize("algorithm", ["dqn", "actor-critic", "a2c", "ppo"])


@kinds
@learners
def test_a_time_limit_bootstraps_from_the_true_final_observation(algorithm, kind):
    make = lambda: chain(lambda s, a: (1, float(s), False), start=lambda r: r.integers(2), limit=1)  # noqa: E731
    agent = train(algorithm, vector(kind, make), steps=12_000 if kind == "NextStep" else 6000)
    assert agent.value([0, 1]) == pytest.approx([1, 2], abs=0.1)


@kinds
@learners
def test_a_reset_step_is_never_learned_from(algorithm, kind):
    # The final observation is 0 too, and a reset step from there would pay nothing.
    make = lambda: chain(lambda s, a: (1 - s, 4.0 * s, s == 1), limit=2)  # noqa: E731
    agent = train(algorithm, vector(kind, make), steps=9000)
    assert agent.value([0, 1]) == pytest.approx([2, 4], abs=0.1)
    assert agent.metrics["episode_length"][-1] == 2 and agent.metrics["episode_return"][-1] == 4


@kinds
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_masks_hold_in_a_vector(algorithm, kind):
    masks = [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    move = lambda s, a: (s + 1, a if s == 0 else -4.0, s == 1)  # noqa: E731
    env = vector(kind, lambda: chain(move, actions=3, mask=masks.__getitem__))
    agent = train(algorithm, env, use_action_mask=True, steps=9000, eval_every=9000)
    assert agent.value([0, 1], masks[:2]) == pytest.approx([-1, -4], abs=0.15)
    assert agent.evaluation["eval_return"] == -3


@pytest.mark.parametrize("kind", MODES)
def test_masks_from_a_method_and_nested_spaces(kind):
    class Guarded(Probe):
        def action_masks(self):
            return [False, True, True]

    seen = spaces.Dict(a=spaces.Discrete(2, start=3), b=spaces.Box(0, 1, (2,)))
    start = lambda r: {"a": r.integers(3, 5), "b": r.random(2, np.float32)}  # noqa: E731

    def move(state, action):
        assert action > 0
        return state, float(action == state["a"] - 2), False

    env = vector(kind, lambda: Guarded(seen, spaces.Discrete(3), start, move, limit=3))
    agent = train("ppo", env, use_action_mask=True, eval_every=6000)
    assert agent.evaluation["eval_return"] == 3


@kinds
def test_a_stack_of_frames_begins_afresh_with_each_episode(kind):
    # What the first frame shows is paid at the third.
    class Recall(Probe):
        def step(self, action):
            self.first = self.state if self.age == 0 else self.first
            self.move = lambda s, a: (2, float(self.age == 2 and a == self.first), self.age == 2)
            return super().step(action)

    make = lambda: Recall(spaces.Discrete(3), spaces.Discrete(2), lambda r: r.integers(2), None)  # noqa: E731
    agent = train("ppo", vector(kind, make), frame_stack=3, steps=9000, eval_every=9000)
    assert agent.evaluation["eval_return"] == 1
    assert agent.value([[0, 0, 0], [1, 1, 2], [1, 2, 2]]) == pytest.approx([0.25, 0.5, 1], abs=0.1)


@kinds
def test_infos_come_from_the_last_step_of_each_episode(kind):
    class Telling(Probe):
        def info(self):
            return {"is_success": self.age == 2 and self.state == 1, "age": self.age}

    move = lambda s, a: (a, float(a), False)  # noqa: E731
    env = vector(kind, lambda: Telling(*[spaces.Discrete(2)] * 2, lambda r: 0, move, limit=2))
    agent = train("ppo", env, info_keys=["age"], steps=3000, eval_every=3000)
    assert 0.3 < agent.metrics["success_rate"][2] < 0.8 < agent.metrics["success_rate"][-1]
    assert agent.metrics["age"][-1] == agent.evaluation["eval_age"] == 2
    assert agent.evaluation["eval_success_rate"] == valiter.play(agent, env)["success_rate"] == 1


@pytest.mark.parametrize("algorithm", ["reinforce", "q-learning"])
def test_a_learner_of_one_copy_takes_the_copies_in_turn(algorithm):
    env = vector("NextStep", lambda: chain(lambda s, a: (1 - s, 4.0 * s, s == 1)))
    assert train(algorithm, env).value([0, 1]) == pytest.approx([2, 4], abs=0.1)
    with pytest.raises(ValueError, match="steps one copy"):
        train(algorithm, gym.make_vec("CartPole-v1", 2))


def test_numpy_cart_pole_is_learned_scored_and_played():
    env = gym.make_vec("CartPole-v1", 64)
    agent = valiter.train("ppo", env, steps=200_000, **QUIET)
    assert agent.settings["n_envs"] == 64 and not env.closed
    assert agent.evaluation["eval_return"] > 400 and agent.evaluation["eval_steps"] < 50_000
    assert valiter.play(agent)["mean_return"] > 400
    assert len(valiter.play(agent, env, episodes=13)["returns"]) == 13


def test_evaluation_sees_what_was_changed_in_a_vector_and_every_kind_of_copy():
    env = gym.make_vec("CartPole-v1", 4)
    env.x_threshold = 1e-9
    assert valiter.train("a2c", env, steps=400, **QUIET).evaluation["eval_length"] == 1
    makers = [partial(chain, lambda s, a, pay=pay: (0, pay, True)) for pay in (0.0, 1.0)]
    for kind in (SyncVectorEnv, AsyncVectorEnv):
        env = kind(makers)
        agent = valiter.train("a2c", env, steps=200, eval_episodes=10, **QUIET)
        env.close()
        assert agent.evaluation["eval_return"] == 0.5


def test_a_vector_that_cannot_be_copied_is_scored_once_at_the_end(tmp_path):
    env = vector("VecEnv", lambda: chain(lambda s, a: (0, float(a), True)))
    env.lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be copied.*give a function"):
        agent = valiter.train("ppo", env, steps=3000, **QUIET)
    assert agent.evaluation["eval_return"] == 1
    assert np.isnan(agent.metrics["eval_return"][:-1]).all()
    with pytest.raises(ValueError, match="cannot be copied"):
        valiter.sweep({"environment": env, "algorithm": "ppo"}, tmp_path)


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.filterwarnings("ignore:.*cannot be copied")
def test_the_emulators_own_vector(mode):
    env = ale_py.AtariVectorEnv("pong", 2, autoreset_mode=mode, max_num_frames_per_episode=80)
    tiny = dict(convolutions=[[1, 8, 8]], net_arch=[], learning_starts=50)
    agent = valiter.train("dqn", env, steps=200, **tiny, **QUIET)
    assert agent.metrics["episode_length"][-1] == agent.evaluation["eval_length"] == 20
    with pytest.raises(ValueError, match="batch_size"):
        valiter.train("dqn", ale_py.AtariVectorEnv("pong", 2, batch_size=1))


def test_a_vector_in_the_shell_resumes_and_sweeps(tmp_path):
    words = ["gym:gymnasium:make_vec", "--env-kwargs", "id=CartPole-v1", "num_envs=16"]
    assert shell("train", "a2c", *words, "--steps", 1600, "--out", tmp_path, "--json")[
        "eval_return"
    ]
    again = shell("resume", tmp_path, "--env", words[0], "--steps", 3200, "--json")
    assert again["steps"] == 3200 and "n_envs = 16" in (tmp_path / "config.toml").read_text()
    for env in [partial(gym.make_vec, "CartPole-v1", 4), gym.make_vec("CartPole-v1", 4)]:
        study = {"environment": env, "algorithm": "a2c", "steps": 2000, "seeds": 3}
        runs = valiter.sweep(study, tmp_path / "study", **QUIET)
        assert not any(runs["error"]) and len(set(runs["eval_return"])) == 3


@pytest.mark.parametrize(
    "settings, message",
    [
        (dict(n_envs=3), "has 2 copies"),
        (dict(max_episode_steps=5), "keeps its own time limit"),
        (dict(processes=True), "steps its copies itself"),
        (dict(env_kwargs={"a": 1}), "made already"),
    ],
)
def test_what_a_vector_decides_itself_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        valiter.train("ppo", gym.make_vec("CartPole-v1", 2), **settings)


@pytest.mark.parametrize(
    "trouble, kind, message",
    [
        (lambda r: [r[0], np.nan, *r[2:]], ValueError, "in copy 0, the reward is NaN"),
        (lambda r: [r[0] * np.nan, *r[1:]], ValueError, "in copy 0, entry 0 of an observation"),
        (explode, KeyError, "the simulator broke"),
    ],
)
def test_a_fault_in_a_vector_saves_the_run(trouble, kind, message, tmp_path):
    with pytest.raises(kind, match=message):
        train("ppo", vector("SameStep", lambda: Troubled(trouble)), out=tmp_path)
    with pytest.warns(UserWarning, match="episodes in flight"):
        assert valiter.resume(tmp_path, vector("NextStep", Troubled), **QUIET).steps == 6000


def test_wrappers_that_normalise_are_pointed_out():
    env = gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 2))
    with pytest.warns(UserWarning, match="NormalizeObservation keeps statistics"):
        valiter.train("a2c", env, steps=100, **QUIET)


@pytest.mark.parametrize(
    "algorithm, env, settings",
    [
        ("ppo", "gym:Pendulum-v1", dict(max_episode_steps=30, frame_stack=2)),
        ("dqn", "gym:Taxi-v4", dict(use_action_mask=True, info_keys=["prob"])),
        ("actor-critic", lambda: Troubled(), dict(gamma=0.1)),
        ("a2c", "gym:CartPole-v1", {}),
    ],
)
def test_any_number_of_workers_gives_the_same_run(algorithm, env, settings, tmp_path):
    def outcome(processes):
        given = dict(ALL[algorithm], steps=1500, n_envs=5, eval_every=0, processes=processes)
        agent = valiter.train(algorithm, env, **given, **settings, **QUIET)
        agent.save(tmp_path / "policy")
        del agent.metrics["seconds"]
        return (tmp_path / "policy").read_bytes(), np.array([*agent.metrics.values()]).tobytes()

    assert outcome(False) == outcome(True) == outcome(1) == outcome(3)


def test_workers_share_the_copies(tmp_path):
    class Signing(Troubled):
        def reset(self, **options):
            (tmp_path / f"{os.getpid()}-{id(self)}").touch()
            return super().reset(**options)

    valiter.train("a2c", Signing(), steps=20, n_envs=5, processes=2, eval_every=0, **QUIET)
    owners = [path.name.split("-")[0] for path in tmp_path.iterdir()]
    assert sorted(map(owners.count, set(owners))) == [2, 3] and str(os.getpid()) not in owners
