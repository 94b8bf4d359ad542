"""Every learner meets the awkward corners of Gymnasium's interface."""

import os
import threading
import traceback

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import Probe, Troubled, chain, explode, guessing

import valiter

SMALL = dict(net_arch=[16], learning_rate_schedule="linear")
GRADIENTS = {
    "reinforce": dict(SMALL, learning_rate=0.02, n_episodes=8),
    "actor-critic": dict(SMALL, learning_rate=2e-3, critic_rate=3),
    "a2c": dict(SMALL, learning_rate=5e-3, n_envs=2),
    "ppo": dict(SMALL, learning_rate=5e-3, n_envs=2, n_steps=64),
}
DEEP = {"dqn": dict(SMALL, learning_rate=5e-3, target_update_interval=100), **GRADIENTS}
ALL = {**DEEP, "q-learning": {}, "sarsa": {}, "expected-sarsa": {}}


def train(algorithm, env, **settings):
    common = dict(steps=6000, gamma=0.5, eval_every=0, progress=False)
    return valiter.train(algorithm, env, **{**common, **ALL[algorithm], **settings})


@pytest.mark.parametrize("algorithm", ALL)
def test_a_time_limit_bootstraps_from_the_true_final_observation(algorithm):
    # 0 leads to 1, which pays for ever. Each episode is cut after one step.
    env = chain(lambda s, a: (1, float(s), False), start=lambda r: int(r.integers(2)), limit=1)
    assert train(algorithm, env).value([0, 1]) == pytest.approx([1, 2], abs=0.1)


@pytest.mark.parametrize("algorithm", ALL)
def test_nothing_is_learned_across_a_reset_and_termination_beats_the_limit(algorithm):
    env = chain(lambda s, a: (1 - s, 4.0 * s, s == 1), limit=2)
    assert train(algorithm, env).value([0, 1]) == pytest.approx([2, 4], abs=0.1)


@pytest.mark.parametrize("algorithm", ALL)
def test_discrete_spaces_may_start_anywhere(algorithm):
    observations, actions = spaces.Discrete(2, start=10), spaces.Discrete(3, start=-1)
    move = lambda s, a: (s, float(a == 2 * (s - 10) - 1), True)  # noqa: E731
    agent = train(algorithm, Probe(observations, actions, lambda r: 10 + r.integers(2), move))
    assert agent.predict([10, 11])[0].tolist() == [-1, 1]
    with pytest.raises(ValueError, match=r"outside Discrete\(2, start=10\)"):
        agent.predict(0)


@pytest.mark.parametrize("algorithm", ALL)
def test_masks_hold_in_exploration_targets_and_predictions(algorithm):
    # The one legal action at 1 costs 4, so a maximum over untried ones would be too high.
    masks = [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    env = chain(
        lambda s, a: (s + 1, a if s == 0 else -4.0, s == 1), actions=3, mask=masks.__getitem__
    )
    agent = train(algorithm, env, use_action_mask=True)
    assert agent.value([0, 1], masks[:2]) == pytest.approx([-1, -4], abs=0.15)
    assert agent.predict(0, action_masks=masks[0])[0] == 1
    draws, _ = agent.predict([0] * 500, deterministic=False, action_masks=[1, 0, 1])
    assert 1 not in draws
    assert agent.probabilities(0, [True, False, False]).tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="allows no action"):
        agent.predict(0, action_masks=masks[2])


@pytest.mark.parametrize("algorithm", GRADIENTS)
def test_continuous_actions_stay_in_their_box_and_find_the_best(algorithm):
    actions = spaces.Box(np.array([0.1, 100.0]), np.array([0.3, 300.0]), dtype=np.float64)
    move = lambda s, a: (s, 5 * a[0] - ((a[1] - 250) / 100) ** 2, True)  # noqa: E731
    env, spread = Probe(spaces.Discrete(1), actions, lambda r: 0, move), np.log([0.1, 100]) - 1
    agent = train(algorithm, env, log_std_init=spread)
    assert agent.predict(0)[0] == pytest.approx([0.3, 250], rel=0.12)
    draws, _ = agent.predict([0] * 200, deterministic=False)
    assert all(actions.contains(draw) for draw in draws)


@pytest.mark.parametrize("algorithm", GRADIENTS)
@pytest.mark.parametrize(
    "actions, best",
    [
        (spaces.MultiDiscrete([3, 2], np.int32, start=[5, -1]), [7, -1]),
        (spaces.MultiBinary(2), [0, 1]),
    ],
)
def test_actions_with_several_entries(algorithm, actions, best):
    env = Probe(spaces.Discrete(1), actions, lambda r: 0, lambda s, a: (s, (a == best).sum(), True))
    assert train(algorithm, env, steps=3000).predict(0)[0].tolist() == best


@pytest.mark.parametrize("algorithm", DEEP)
def test_an_environment_may_reuse_one_array(algorithm):
    def make():
        array = np.zeros(1, np.float32)

        def show(value):
            array[0] = value
            return array

        move = lambda s, a: (show(s[0] + 1), 4.0 * (s[0] == 2), s[0] == 2)  # noqa: E731
        return Probe(spaces.Box(0, 2, (1,)), spaces.Discrete(2), lambda r: show(0), move)

    assert train(algorithm, make).value([[0], [1]]) == pytest.approx([2, 4], abs=0.15)


@pytest.mark.parametrize("algorithm", DEEP)
def test_nested_observations(algorithm):
    inner = spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 1]), spaces.MultiBinary([1, 2])])
    observations = spaces.Dict(far=spaces.Box(1000, 1001, (2, 2), np.float64), inner=inner)
    observations.seed(0)
    answer = lambda s: s["inner"][0][0] - 1  # noqa: E731
    agent = train(
        algorithm, guessing(observations, lambda r: observations.sample(), answer), steps=3000
    )
    samples = [observations.sample() for _ in range(20)]
    room = gym.vector.utils.create_empty_array(observations, 20)
    batch = gym.vector.utils.concatenate(observations, samples, room)
    expected = [answer(sample) for sample in samples]
    assert [agent.predict(sample)[0] for sample in samples] == expected
    assert agent.predict(batch)[0].tolist() == agent.predict(samples)[0].tolist() == expected


@pytest.mark.parametrize(
    "options",
    [
        dict(replay=False),
        dict(target_network=False),
        dict(tau=0.1, target_update_interval=5),
        dict(double=True, dueling=True),
        dict(prioritized=True, buffer_size=300),
        dict(n_envs=3, gradient_steps=-1),
        dict(net_arch=[], learning_rate=0.02),
    ],
)
def test_each_option_of_dqn_finds_the_optimal_action_values(options):
    # Action 1 goes on, and at the end pays 8. Action 0 stops, and pays 1.
    env = chain(lambda s, a: (s + a, 8.0 * (s == 2) if a else 1.0, not a or s == 2), states=4)
    values = train("dqn", env, exploration_final_eps=0.5, **options).q_values([0, 1, 2])
    assert values == pytest.approx(np.array([[1, 2], [1, 4], [1, 8]]), abs=0.2)


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_a_last_minibatch_of_one_sample(algorithm):
    sizes = dict(n_steps=33, batch_size=32) if algorithm == "ppo" else dict(n_steps=1)
    env = guessing(spaces.Discrete(2), lambda r: r.integers(2), lambda s: s)
    agent = train(algorithm, env, steps=3000, n_envs=1, normalize_advantage=True, **sizes)
    assert agent.predict([0, 1])[0].tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", DEEP)
@pytest.mark.parametrize(
    "trouble, message",
    [
        (lambda r: [r[0], np.nan, *r[2:]], "Troubled returned a reward of NaN at step 7"),
        (
            lambda r: [np.array([0, np.nan]), *r[1:]],
            "Troubled.*step: entry 1 of an observation is NaN",
        ),
        (lambda r: [np.zeros(3), *r[1:]], r"Troubled.*shape \[3\]"),
        (lambda r: [r[0], None, *r[2:]], "reward None is not a number"),
        (lambda r: r[:4], "terminated, truncated, info"),
    ],
)
def test_a_bad_result_stops_the_run_and_names_its_source(algorithm, trouble, message):
    with pytest.raises(ValueError, match=message):
        train(algorithm, Troubled(trouble))


@pytest.mark.parametrize("algorithm", DEEP)
def test_an_exception_arrives_with_its_traceback_after_the_run_is_saved(algorithm, tmp_path):
    with pytest.raises(KeyError, match="the simulator broke") as caught:
        train(algorithm, lambda: Troubled(explode), out=tmp_path)
    assert traceback.extract_tb(caught.tb)[-1].name == "explode"
    assert valiter.load(tmp_path).value([0, 0]) == caught.value.agent.value([0, 0])
    with pytest.raises(ValueError, match="Troubled, was an object"):
        valiter.resume(tmp_path)
    with pytest.warns(UserWarning, match="episodes in flight start again"):
        agent = valiter.resume(tmp_path, Troubled, progress=False)
    assert agent.steps == 6000 and agent.predict([0, 0])[0] == 1


@pytest.mark.parametrize(
    "observations, actions, algorithm, message",
    [
        (spaces.Text(5), spaces.Discrete(2), "ppo", "observation space Text is not supported"),
        (spaces.Dict(a=spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2), "ppo", "Sequence"),
        (spaces.Discrete(2), spaces.Box(-1, 1), "dqn", "dqn needs Discrete actions"),
        (spaces.Discrete(2), spaces.Box(0, 9, dtype=int), "ppo", "use MultiDiscrete"),
        (
            spaces.Discrete(2),
            spaces.Tuple([spaces.Box(-1, 1), spaces.Discrete(2)]),
            "ppo",
            "all discrete",
        ),
    ],
)
def test_other_spaces_are_refused_by_name(observations, actions, algorithm, message):
    with pytest.raises(ValueError, match=message):
        train(algorithm, Probe(observations, actions, None, None))


def test_a_missing_or_empty_mask_is_refused():
    with pytest.raises(ValueError, match="action_mask.*is missing"):
        train("ppo", Troubled, use_action_mask=True)
    with pytest.raises(ValueError, match="allows no action"):
        train("dqn", chain(None, mask=lambda s: [0, 0]), use_action_mask=True)


def test_an_environment_that_cannot_be_copied_says_what_to_do():
    env = Troubled()
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be copied.*give a function"):
        train("ppo", env)
    train("ppo", env, n_envs=1, steps=100)
    assert env.count == 100


def test_an_id_an_instance_a_factory_and_worker_processes_give_one_result():
    def outcome(env, **settings):
        agent = valiter.train(
            "ppo", env, steps=2000, n_envs=2, eval_every=1000, eval_episodes=2, **settings
        )
        return agent.last.value([0, 0, 0.1, 0]), agent.evaluation

    expected = outcome("gym:CartPole-v1")
    assert outcome(gym.make("CartPole-v1")) == expected
    assert outcome(lambda: gym.make("CartPole-v1")) == expected
    assert outcome("gym:CartPole-v1", processes=True) == expected
    assert outcome("gym:CartPole-v1", seed=1) != expected


def test_a_class_needs_no_id():
    by_name, by_class = (train("a2c", env, steps=80) for env in ["gym:probes:Troubled", Troubled])
    assert by_name.value([0, 0]) == by_class.value([0, 0])
    with pytest.raises(ValueError, match="gym:MODULE:CLASS"):
        train("a2c", __file__)
    with pytest.raises(ValueError, match=r"leave out \.py"):
        train("a2c", "gym:probes.py:Troubled")
    with pytest.raises(ValueError, match="learning_rate_schedule"):
        train("a2c", Troubled, learning_rate=lambda left: left / 1000)


def test_a_class_that_is_no_environment_is_never_made():
    with pytest.raises(ValueError, match=r"Counter is not a subclass of gymnasium\.Env"):
        train("a2c", "gym:collections:Counter")


@pytest.mark.filterwarnings("ignore:.*ERROR")
def test_an_exception_in_a_worker_process_reaches_the_user():
    with pytest.raises(KeyError, match="the simulator broke") as caught:
        train("a2c", "gym:Exploding-v0", processes=True)
    assert f"process {os.getpid()}'" not in str(caught.value)


def test_each_copy_has_its_own_seed_and_evaluation_leaves_training_alone():
    firsts = []

    def make():
        return chain(lambda s, a: (s, a, True), start=lambda r: firsts.append(r.random()) or 0)

    train("a2c", make, steps=4, n_envs=4, eval_every=4, eval_episodes=1)
    assert len(set(firsts)) == len(firsts) == 4 * 2 + 2
    quiet, watched = (train("dqn", "CartPole-v1", steps=1500, eval_every=n) for n in (0, 300))
    assert quiet.value([0, 0, 0, 0]) == watched.last.value([0, 0, 0, 0])


class Rebuilt(gym.Env, gym.utils.EzPickle):
    """Like the Box2D and MuJoCo tasks, it is copied by calling its constructor again."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.prize, self.simulator = 1.0, (step for step in ())

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prize, True, False, {}


def test_copies_of_an_instance_keep_what_was_changed_after_construction():
    env = Rebuilt()
    env.prize = 5.0
    agent = valiter.train("a2c", gym.Wrapper(env), steps=400, progress=False)
    assert agent.evaluation["eval_return"] == agent.metrics["episode_return"][-1] == 5
