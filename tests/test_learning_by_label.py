"""Learners take a model's terminal worths and labels as the solver does."""

import numpy as np
import pandas as pd
import pytest

import valiter

LINE = np.array([[[0, 1, 0], [0, 0, 1], [0, 0, 1]]], float)
QUIET = dict(gamma=0.5, progress=False)


def race(worth=8, **labels):
    terminal = {labels["state_labels"][2] if labels else 2: worth}
    return valiter.MDP.from_arrays(LINE, [0, 0, 0], layout="ass", terminal=terminal, **labels)


@pytest.mark.parametrize("algorithm", ["q-learning", "td", "dqn"])
def test_a_terminal_worth_is_discounted_in_values_and_whole_in_returns(algorithm, tmp_path):
    agent = valiter.train(algorithm, race(), steps=6000, out=tmp_path, **QUIET)
    assert agent.value([0, 1]) == pytest.approx([2, 4], abs=0.05)
    assert valiter.play(agent, race())["mean_return"] == 8
    with pytest.raises(ValueError, match="cannot resume: the environment was"):
        valiter.resume(tmp_path, race(9))


def test_an_agent_of_a_numbered_model_does_not_act_by_position_in_a_labelled_one():
    models = [race(), race(state_labels=["c", "b", "a"])]
    for own, other in [models, models[::-1]]:
        agent = valiter.train("sarsa", own, steps=10, **QUIET)
        for use in [agent.policy_table, lambda mdp, agent=agent: valiter.play(agent, mdp)]:
            with pytest.raises(ValueError, match="other names"):
                use(other)


def test_features_and_policies_with_labels_are_matched_or_refused():
    mdp, frame = (
        race(state_labels=["c", "b", "a"]),
        pd.DataFrame({"x": [0.0, 2, 1]}, ["a", "b", "c"]),
    )
    agent = valiter.train("td", mdp, features=frame, steps=5000, **QUIET)
    assert agent.value([0, 1]) == pytest.approx([2, 4], abs=0.05)
    with pytest.raises(ValueError, match="features can have labels only"):
        valiter.train("td", "forest", features=frame)
    with pytest.raises(ValueError, match="only if the environment is an MDP object"):
        valiter.train("td", "forest", policy=pd.Series([0, 0, 1], index=[2, 1, 0]))
