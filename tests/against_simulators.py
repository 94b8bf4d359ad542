"""EnvPool's vector environments, and MuJoCo in worker processes.

This needs `pip install envpool 'gymnasium[mujoco]'`, so it runs only by name:
pytest tests/against_simulators.py
"""

from functools import partial

import envpool
import numpy as np
import pytest

import valiter

train = partial(valiter.train, progress=False)
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


def test_envpool_is_learned_on_as_a_function_and_as_an_instance():
    make = partial(envpool.make_gymnasium, "CartPole-v1", num_envs=8)
    assert train("ppo", make).evaluation["eval_return"] > 450
    with pytest.warns(UserWarning, match="cannot be copied"):
        assert train("ppo", make()).evaluation["eval_return"] > 200
    with pytest.raises(ValueError, match="batch_size"):
        train("ppo", make(batch_size=4))


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_envpool_bootstraps_through_its_time_limit_and_not_from_its_resets(algorithm):
    # No pole falls in two steps, so every state is worth 1 / (1 - 0.5), and not 1.5 or less.
    env = envpool.make_gymnasium("CartPole-v1", num_envs=4, max_episode_steps=2)
    agent = train(algorithm, env, gamma=0.5, steps=30_000, eval_every=0)
    assert agent.metrics["episode_length"][-1] == agent.metrics["episode_return"][-1] == 2
    assert agent.value(env.reset()[0]) == pytest.approx([2] * 4, abs=0.3)


def test_envpools_breakout_does_not_stall():
    make = partial(envpool.make_gymnasium, "Breakout-v5", num_envs=2, use_fire_reset=False)
    blank = dict(convolutions=[[1, 8, 8]], net_arch=[], learning_starts=99, steps=8)
    assert all(
        train("dqn", make, seed=it, **blank).evaluation["eval_steps"] < 6000 for it in (0, 1)
    )


@pytest.mark.parametrize("env", ["HalfCheetah-v5", "Hopper-v5"])
def test_mujoco_gives_the_same_run_in_workers(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = dict(steps=10_000, info_keys=["x_position"], env_kwargs={"ctrl_cost_weight": 0.01})
    here, apart = (train("ppo", env, processes=flag, **given) for flag in (False, True))
    np.testing.assert_equal(here.metrics | {"seconds": 0}, apart.metrics | {"seconds": 0})
    assert np.isfinite(here.metrics["x_position"][-1])
