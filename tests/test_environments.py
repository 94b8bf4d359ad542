"""The built-in environments against Gymnasium's, step by step."""

import gymnasium as gym
import numpy as np
import pytest

from valiter._native import Physics

IDS = ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "Pendulum-v1"]


def pushing(name, state):
    """An action that adds energy, and so reaches the goals and the limits."""
    if name == "Pendulum-v1":
        return np.float32([3 * np.sign(state[1])])
    spin = state[3] if name == "Acrobot-v1" else state[1]
    return 2 * int(spin > 0) if name != "CartPole-v1" else int(state[2] + state[3] > -0.02)


@pytest.mark.parametrize("name", IDS)
def test_spaces_and_time_limit(name):
    theirs = gym.make(name)
    bounds, actions, limit = Physics(name).spec()
    space = theirs.observation_space
    np.testing.assert_array_equal(np.float32(bounds).T, [space.low, space.high])
    assert actions == ("Box([1])" if name == "Pendulum-v1" else str(theirs.action_space))
    assert limit == theirs.spec.max_episode_steps


@pytest.mark.parametrize("name", IDS)
def test_every_step_matches(name):
    ours, theirs, rng = Physics(name), gym.make(name).unwrapped, np.random.default_rng(0)
    theirs.action_space.seed(0)
    endings = 0
    for episode in range(12):
        ours.reset(episode)
        theirs.reset(seed=episode)
        for _ in range(400):
            theirs.state = np.array(ours.state())
            explores = rng.random() < episode / 12
            action = theirs.action_space.sample() if explores else pushing(name, theirs.state)
            observation, reward, ended = ours.step(np.ravel(action)[0])
            wanted = theirs.step(action)
            # Gymnasium does part of the pendulum's arithmetic in float32.
            tolerance = 1e-6 if name == "Pendulum-v1" else 1e-11
            np.testing.assert_allclose(ours.state(), theirs.state, rtol=0, atol=tolerance)
            np.testing.assert_allclose(observation, wanted[0], rtol=1e-6, atol=1e-6)
            assert (reward, ended) == (pytest.approx(wanted[1], abs=1e-6), wanted[2])
            if ended:
                endings += 1
                break
    assert endings >= 4 or name == "Pendulum-v1"


@pytest.mark.parametrize("name", IDS)
def test_starts_have_the_same_distribution(name):
    ours, theirs = Physics(name), gym.make(name).unwrapped
    starts = [[], []]
    for seed in range(3000):
        ours.reset(seed)
        theirs.reset(seed=seed)
        starts[0].append(ours.state())
        starts[1].append(theirs.state)
    found, wanted = (np.quantile(each, np.linspace(0, 1, 5), axis=0) for each in starts)
    assert (abs(found - wanted) <= 0.06 * np.ptp(wanted, axis=0)).all()
