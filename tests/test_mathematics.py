"""The textbook methods follow their equations step for step, and not only to the right limit."""

import numpy as np
import pytest
from probes import chain

import valiter

GAMMA = 0.9
QUIET = dict(progress=False, eval_every=0)


def arrays(seed, states=12, actions=3):
    random = np.random.default_rng(seed)
    return random.dirichlet([0.2] * states, (states, actions)), random.normal(
        size=(states, actions)
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["value-iteration", "in-place"])
def test_each_sweep_is_one_backup_of_every_state(method, seed):
    P, R = arrays(seed)
    mdp, values = valiter.MDP.from_arrays(P, R, "sas"), np.zeros(len(R))
    for sweep in valiter.solve(mdp, GAMMA, method=method, record=True).history[:20]:
        known = values if method == "in-place" else values.copy()
        for state in range(len(R)):
            values[state] = max(R[state] + GAMMA * P[state] @ known)
        np.testing.assert_allclose(sweep.values, values, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_policy_iteration_evaluates_exactly_rises_and_never_cycles_on_ties(seed):
    P, R = (np.concatenate([each, each], axis=1) for each in arrays(seed))
    mdp, states = valiter.MDP.from_arrays(P, R, "sas"), np.arange(len(R))
    history = valiter.solve(
        mdp, GAMMA, method="pi", initial_policy=R.argmin(1), record=True
    ).history
    for values, policy in history:
        direct = np.linalg.solve(np.eye(len(R)) - GAMMA * P[states, policy], R[states, policy])
        np.testing.assert_allclose(values, direct, atol=1e-9)
    assert (np.diff([sweep.values for sweep in history], axis=0) >= -1e-9).all()
    assert 2 <= len(history) == len({tuple(sweep.policy) for sweep in history}) < 10


@pytest.mark.parametrize("method", ["value-iteration", "modified-policy-iteration"])
def test_a_residual_without_span_is_not_taken_for_convergence(method):
    """Each sweep moves the only state alike, whether or not the episode can end."""
    for ending in (0, 0.5):
        table = {0: {0: [(1 - ending, 0, 1.0, False), (ending, 0, 1.0, True)]}}
        best = valiter.solve(valiter.MDP.from_gymnasium(table), GAMMA, method=method)
        assert best.values[0] == pytest.approx(1 / (1 - GAMMA * (1 - ending)), abs=1e-6)


@pytest.mark.parametrize("first_visit, mean", [(True, 2), (False, 1.5)])
def test_monte_carlo_averages_the_first_visit_or_every_one(first_visit, mean):
    """The one state is met twice in an episode, with returns of 2 and 1."""
    env = chain(lambda state, action: (0, 1, env.age == 1), states=1)
    agent = valiter.train("mc", env, gamma=1, steps=20, first_visit=first_visit, **QUIET)
    assert agent.value(0) == pytest.approx(mean)


def test_n_steps_beyond_the_episode_are_monte_carlo():
    same = dict(QUIET, steps=2000, learning_rate=0.1, max_episode_steps=20)
    far = valiter.train("td", "random-walk", n_steps=1000, **same).weights
    np.testing.assert_allclose(far, valiter.train("mc", "random-walk", **same).weights, atol=1e-12)
    assert abs(far - valiter.train("td", "random-walk", **same).weights).max() > 0.01


def test_an_untrained_table_is_all_ties_and_tries_every_action():
    taken = []
    env = chain(lambda state, action: (taken.append(action) or 0, 0, False), states=1, actions=4)
    greedy = dict(exploration_initial_eps=0, exploration_final_eps=0)
    agent = valiter.train("q-learning", env, steps=4000, **greedy, **QUIET)
    assert np.bincount(taken) == pytest.approx([1000] * 4, abs=150)
    assert agent.probabilities(0) == pytest.approx([0.25] * 4)


def test_a_target_network_holds_the_bootstrap_still_until_it_is_refreshed():
    """A state pays 1 for ever. With a copy that is never refreshed, Q gets one backup."""
    mdp = valiter.MDP.from_arrays([[[1.0]]], [[1.0]], "sas", gamma=0.5)
    same = dict(QUIET, steps=4000, net_arch=[], learning_rate=0.02, normalize_rewards=False)
    same.update(target_update_interval=10**6, train_freq=1)
    first = valiter.train("dqn", mdp, **dict(same, steps=1)).value(0)
    assert valiter.train("dqn", mdp, **same).value(0) == pytest.approx(1 + first / 2, abs=0.01)
    assert valiter.train("dqn", mdp, target_network=False, **same).value(0) == pytest.approx(
        2, 0.01
    )


def test_without_replay_dqn_learns_only_from_the_latest_steps():
    """The reward turns from 0 to 1 halfway, and a memory keeps both."""

    def value(replay):
        rewards = iter([0] * 2000 + [1] * 2000)
        env = chain(lambda state, action: (0, next(rewards), True), states=1, actions=1)
        same = dict(QUIET, steps=4000, net_arch=[], learning_rate=0.02, normalize_rewards=False)
        return valiter.train("dqn", env, replay=replay, train_freq=1, **same).value(0)

    assert value(replay=False) == pytest.approx(1, abs=0.01)
    assert value(replay=True) == pytest.approx(0.5, abs=0.1)
