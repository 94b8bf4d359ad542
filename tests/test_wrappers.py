"""An environment is what its wrappers and arguments make it, whatever its id says."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from probes import Probe, chain
from test_runs import HERE, shell

import valiter

BRIEF = dict(steps=8, eval_every=0, progress=False)


class Slowed(gym.Wrapper):
    """Only every third decision reaches the environment."""

    def reset(self, **options):
        self.age, (self.shown, info) = 0, self.env.reset(**options)
        return self.shown, info

    def step(self, action):
        self.age += 1
        if self.age % 3:
            return self.shown, 0.0, False, False, {}
        self.shown, *rest = self.env.step(action)
        return self.shown, *rest


class Endless(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:3], False, {}


def idle():
    return chain(lambda s, a: (0, 1.0, False))


def car(limit=20):
    return gym.make("MountainCar-v0", max_episode_steps=limit)


CAR = "gymnasium.envs.classic_control.mountain_car:MountainCarEnv"
gym.register(
    "ScaledCar-v0",
    CAR,
    max_episode_steps=20,
    additional_wrappers=(wrappers.ClipReward.wrapper_spec(min_reward=-0.5, max_reward=0),),
)


def paying(*prizes):
    return chain(lambda s, a: (0, prizes[a], True))


@pytest.mark.filterwarnings("ignore:.*episodes in flight")
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_resumed_run_returns_the_best_policy_for_its_present_environment(algorithm, tmp_path):
    given = dict(steps=1500, learning_rate=0.01, learning_rate_schedule="constant", n_envs=1)
    own = dict(buffer_size=300) if algorithm == "dqn" else dict(n_steps=64, ent_coef=0.3)
    first = valiter.train(algorithm, paying(0, 2), out=tmp_path, progress=False, **given, **own)
    assert first.evaluation["eval_return"] == 2
    # The old best score is out of reach now.
    with pytest.warns(UserWarning, match="scored 2.0000 and scores -1.0000 now"):
        agent = valiter.resume(tmp_path, paying(1, -1), steps=4000, progress=False)
    assert agent.evaluation["eval_return"] == 1 and valiter.load(tmp_path).predict(0)[0] == 0


@pytest.mark.filterwarnings("ignore:.*episodes in flight")
def test_a_finished_run_chooses_again_and_takes_the_new_bounds(tmp_path, recwarn):
    def pushing(low, high, sign):
        move = lambda s, a: (0, sign * float(a[0]), True)  # noqa: E731
        return Probe(spaces.Discrete(1), spaces.Box(low, high), lambda r: 0, move)

    # Training pays for pushing up and evaluation for pushing down, so the first policy is the best.
    copies = iter([pushing(-1, 1, 1), pushing(-1, 1, -1)])
    given = dict(steps=400, n_envs=1, embedding_std=0, out=tmp_path, progress=False)
    first = valiter.train("a2c", lambda: next(copies), **given)
    assert first.steps < 400
    assert valiter.resume(tmp_path, pushing(-1, 1, -1), progress=False).steps == first.steps
    assert not any("now" in str(warning.message) for warning in recwarn)
    agent = valiter.resume(tmp_path, pushing(5, 6, -1), progress=False)
    assert agent.steps == first.steps and 5 <= valiter.load(tmp_path).predict(0)[0] <= 6
    assert valiter.resume(tmp_path, pushing(5, 6, 1), progress=False).steps == 400


def test_the_command_notices_that_a_module_was_edited(tmp_path):
    module = "import probes\nclass Bandit(probes.Probe):\n    def __init__(self):\n"
    module += "        vars(self).update(vars(probes.chain(lambda s, a: (0, {}, True))))\n"
    shutil.copy(HERE / "probes.py", tmp_path)
    (tmp_path / "bandit.py").write_text(module.format("2 * a"))
    flags = "--steps 1000 --learning-rate 0.01 --ent-coef 0.3 --embedding-std 0 --out run --json"
    words = flags.split()
    assert shell("train", "a2c", "gym:bandit:Bandit", *words, cwd=tmp_path)["eval_return"] == 2
    (tmp_path / "bandit.py").write_text(module.format("1 - 2 * a"))
    words = ["resume", "run", "--env", "gym:bandit:Bandit", "--steps", "6000", "--json"]
    assert shell(*words, cwd=tmp_path)["eval_return"] == 1


def edited(name, **values):
    env = gym.make(name)
    vars(env.unwrapped).update(values)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 100 * reward),
        lambda: Slowed(gym.make("CartPole-v1")),
        lambda: gym.make("Pendulum-v1", g=2.0),
        lambda: edited("CartPole-v1", gravity=30.0),
        lambda: edited("Acrobot-v1", LINK_MASS_1=3.0),
        lambda: edited("CartPole-v1", observation_space=spaces.Box(-9, 9, (4,))),
        lambda: type("catch", (Probe,), {})(spaces.Discrete(1), spaces.Discrete(2), *ONE_STEP),
    ],
)
def test_an_altered_environment_has_not_the_name_of_the_original(make):
    with pytest.raises(ValueError, match="name the environment.*as an object"):
        valiter.play(valiter.train("ppo", make, **BRIEF))


ONE_STEP = (lambda r: 0, lambda s, a: (0, 0.0, True))


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize(
    "env, limit, length",
    [
        (lambda: Slowed(car()), None, 60),
        (lambda: wrappers.TimeLimit(Slowed(car()), 50), None, 50),
        (lambda: Slowed(car()), 70, 70),
        (car, 70, 70),
        (car(), 70, 70),
        ("gym:ScaledCar-v0", None, 20),
        ("gym:ScaledCar-v0", 70, 70),
        ("gym:ScaledCar-v0", 7, 7),
    ],
)
def test_the_time_limit_in_training_evaluation_and_play(env, limit, length, processes):
    given = dict(steps=400, n_envs=2, eval_every=400, eval_episodes=1, progress=False)
    agent = valiter.train("a2c", env, max_episode_steps=limit, processes=processes, **given)
    assert np.nanmax(agent.metrics["episode_length"]) == agent.evaluation["eval_length"] == length
    assert valiter.play(agent, env, episodes=1)["lengths"] == [length]
    assert valiter.play(agent, env, episodes=1, max_episode_steps=90)["lengths"] == [90]


def test_an_instance_gets_its_own_limit_back():
    env = car()
    valiter.train("dqn", env, max_episode_steps=70, **BRIEF)
    env.reset()
    assert [env.step(0)[3] for _ in range(20)] == [False] * 19 + [True]


def test_play_keeps_the_limit_of_training_unless_the_environment_brings_another(tmp_path):
    agent = valiter.train("a2c", "MountainCar-v0", max_episode_steps=7, out=tmp_path, **BRIEF)
    for env, length in [
        ("gym:MountainCar-v0", 7),
        (car(200), 7),
        (car().unwrapped, 7),
        (car(), 20),
    ]:
        assert valiter.play(agent, env, episodes=1)["lengths"] == [length]
    assert shell("play", tmp_path, "--env", "gym:MountainCar-v0", "--json")["mean_length"] == 7


def test_a_long_limit_is_kept_and_one_that_never_arrives_is_not_waited_for():
    agent = valiter.train("sarsa", idle, **BRIEF)
    long = Slowed(wrappers.TimeLimit(idle(), 3400))
    assert valiter.play(agent, long, episodes=1)["lengths"] == [10_200]
    with pytest.warns(UserWarning, match="did not end"):
        valiter.play(agent, Endless(wrappers.TimeLimit(idle(), 5)))


def test_play_keeps_to_the_bounds_and_the_keys_of_the_environment_in_hand():
    def made(keys, high):
        observations = spaces.Dict([(key, spaces.Discrete(1)) for key in keys])
        state = dict.fromkeys(keys, 0)
        move = lambda s, a: (s, float(a[0]), True)  # noqa: E731
        return Probe(observations, spaces.Box(0, high), lambda r: state, move)

    agent = valiter.train("a2c", made("ab", 10), **BRIEF)
    assert valiter.play(agent, made("ab", 1))["mean_return"] == 1
    with pytest.raises(ValueError, match=r"maps Dict\(a: .* has Dict\(b: "):
        valiter.play(agent, made("ba", 10))
