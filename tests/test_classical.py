"""The classical learners against exact answers, and their refusals."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import valiter

MACHINE = Path(__file__).parents[1] / "examples" / "machine.csv"
FIXTURES = Path(__file__).parent / "fixtures" / "classical"
GAMMA = 0.8
# Small steps that end gently leave little noise to hide a bias in.
FINE = dict(gamma=GAMMA, steps=3_000_000, learning_rate=0.005, learning_rate_schedule="cosine")


def train(algorithm, env, **settings):
    return valiter.train(algorithm, env, progress=False, **settings)


def random_model(seed, money="reward"):
    """Six states with their own action sets, random rewards and some terminating transitions."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(6):
        for action in rng.choice(4, rng.integers(2, 5), replace=False):
            for chance in rng.dirichlet([2, 2, 2]):
                ends = rng.random() < 0.15
                rows.append((state, action, rng.integers(6), chance, rng.normal(-1), ends))
    names = ["state", "action", "next_state", "probability", money, "terminated"]
    return valiter.MDP.from_table(dict(zip(names, zip(*rows, strict=True), strict=True)))


def epsilon_soft_q(mdp, epsilon):
    """The action values of the best policy that explores, by policy iteration."""
    q = valiter.solve(mdp, GAMMA).q
    legal = ~np.isnan(q)
    for _ in range(10):
        policy = epsilon * legal / legal.sum(1, keepdims=True)
        policy[range(len(q)), np.nanargmax(q, 1)] += 1 - epsilon
        q = valiter.evaluate(mdp, policy, GAMMA).q
    return q


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("money", ["reward", "cost"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        dict(double=True),
        dict(max_episode_steps=2),
        dict(features=np.eye(6)),
        dict(features=np.arange(6), double=True),
    ],
)
def test_q_learning_finds_the_optimal_action_values(seed, money, settings):
    mdp = random_model(seed, money)
    agent = train("q-learning", mdp, exploration_final_eps=1, seed=seed, **FINE, **settings)
    best = valiter.solve(mdp, GAMMA)
    np.testing.assert_allclose(agent.q_values(range(6)), best.q, atol=0.1)
    np.testing.assert_allclose(agent.value(range(6)), best.values, atol=0.06)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("sarsa", {}),
        ("sarsa", dict(n_steps=3, max_episode_steps=5)),
        ("sarsa", dict(trace_decay=0.7, max_episode_steps=5)),
        ("sarsa", dict(features="aggregation", groups=6, trace_decay=0.5)),
        ("expected-sarsa", {}),
        ("expected-sarsa", dict(n_steps=2)),
        ("expected-sarsa", dict(net_arch=[32], steps=500_000)),
        ("mc-control", {}),
        ("mc-control", dict(first_visit=True, max_episode_steps=3)),
    ],
)
def test_on_policy_control_finds_the_values_of_the_policy_that_explores(seed, algorithm, settings):
    mdp = random_model(seed)
    settings = FINE | dict(exploration_final_eps=0.6) | settings
    agent = train(algorithm, mdp, seed=seed, **settings)
    np.testing.assert_allclose(agent.q_values(range(6)), epsilon_soft_q(mdp, 0.6), atol=0.12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("td", {}),
        ("td", dict(n_steps=3)),
        ("td", dict(trace_decay=0.5, trace="accumulating")),
        ("td", dict(trace_decay=0.5)),
        ("fit", {}),
        ("mc", dict(max_episode_steps=4)),
        ("mc", dict(max_episode_steps=4, sample_average=True)),
        ("mc", dict(max_episode_steps=4, first_visit=True)),
    ],
)
def test_off_policy_prediction_values_the_target_policy(seed, algorithm, settings):
    mdp = random_model(seed, "cost")
    best = valiter.solve(mdp, GAMMA)
    legal = ~np.isnan(best.q)
    policy = 0.5 * legal / legal.sum(1, keepdims=True) + 0.5 * np.eye(4)[best.policy]
    settings = dict(settings, policy=policy, behavior="uniform", seed=seed)
    agent = train(algorithm, mdp, **FINE, **settings)
    exact = valiter.evaluate(mdp, policy, GAMMA).values
    np.testing.assert_allclose(agent.value(range(6)), exact, atol=0.08)
    np.testing.assert_allclose(agent.probabilities(range(6)), policy)


def test_linear_prediction_reaches_its_own_fixed_points():
    mdp, features = valiter.model("forest", states=4, fire=0.3), np.c_[np.ones(4), [0, 1, 0, 2]]
    exact = valiter.evaluate(mdp, [0] * 4, GAMMA)
    P, r, D = exact.chain.matrix.toarray(), exact.chain.rewards, np.diag(exact.chain.stationary())
    projected = np.linalg.solve(features.T @ D @ features, features.T @ D @ exact.values)
    A = features.T @ D @ (np.eye(4) - GAMMA * P) @ features
    fixed_point = np.linalg.solve(A, features.T @ D @ r)
    assert abs(projected - fixed_point).max() > 0.3
    settings = dict(policy=[0] * 4, gamma=GAMMA, features=features)
    for algorithm, wanted in [("fit", projected), ("mc", projected), ("td", fixed_point)]:
        limit = 10_000 if algorithm == "mc" else None
        weights = train(algorithm, mdp, max_episode_steps=limit, **settings).weights[:, 0]
        np.testing.assert_allclose(weights, wanted, atol=0.08)


def test_double_q_learning_removes_the_bias_of_the_maximum():
    def outcomes(state, action):
        if state == "start":
            return [(1, "casino" if action == 0 else "end", 0)]
        return [(0.5, "end", 0.9), (0.5, "end", -1.1)]

    actions = {"start": range(2), "casino": range(10), "end": []}
    mdp = valiter.MDP.from_function("start", actions.get, outcomes)
    settings = dict(steps=2000, gamma=1, learning_rate=0.1, exploration_final_eps=1)

    def casino(double):
        agents = (train("q-learning", mdp, double=double, seed=s, **settings) for s in range(50))
        return np.mean([agent.q_values(mdp.index("start"))[0] for agent in agents])

    assert casino(double=False) > 0.15
    assert casino(double=True) == pytest.approx(-0.1, abs=0.06)


@pytest.mark.parametrize("algorithm", ["q-learning", "td"])
def test_a_learner_is_not_left_in_a_trap(algorithm):
    rows = [("a", "risk", "trap", 1, 0), ("a", "work", "a", 1, 1), ("trap", "sit", "trap", 1, -1)]
    names = ["state", "action", "next_state", "probability", "reward"]
    mdp = valiter.MDP.from_table(dict(zip(names, zip(*rows, strict=True), strict=True)))
    assert train(algorithm, mdp, gamma=0.9).evaluation["value_error"] < 0.3


@pytest.mark.parametrize(("algorithm", "gamma"), [("td", 1), ("td", 0.9), ("sarsa", 1)])
def test_no_default_time_limit_keeps_a_learner_from_far_states(algorithm, gamma):
    settings = dict(gamma=gamma, n_steps=30, features="aggregation", groups=202)
    agent = train(algorithm, "random-walk:states=200", **settings)
    assert agent.value(200) == pytest.approx(0.995 if gamma == 1 else 0.696, abs=0.15)


def test_arrays_of_any_kind_serve_as_features_and_policies():
    def weights(**settings):
        return train("td", "forest", steps=1000, learning_rate=0.1, **settings).weights

    table = weights(policy=[0, 0, 1])
    for features in (np.eye(3, dtype=bool), sparse.eye(3).tocsr(), [7, 8, 9]):
        np.testing.assert_allclose(weights(features=features, policy=np.r_[0.0, 0, 1]), table)
    assert weights(features=[0.5, 1, 2]).shape == (1, 1)


def test_blackjacks_tuples_index_a_table():
    hands = list(np.ndindex(32, 11, 2))
    policy = [int(total < 20) for total, _, _ in hands]
    agent = train("mc", gym.make("Blackjack-v1"), policy=policy, gamma=1, steps=40_000)
    mdp = valiter.model("blackjack")
    exact = valiter.evaluate(mdp, [int(s[4:6].isdigit() and int(s[4:6]) < 20) for s in mdp.states])
    for total in (14, 20):
        wanted = exact.values[mdp.index(f"hard{total}-vs-10")]
        assert agent.value((total, 10, 0)) == pytest.approx(wanted, abs=0.1)
    assert [agent.predict((total, 10, 0))[0] for total in (19, 20)] == [1, 0]


class Masked(gym.Env):
    """Action 7 would pay most, but is legal only in the last state."""

    observation_space, action_space = (
        gym.spaces.Discrete(2, start=-1),
        gym.spaces.Discrete(3, start=5),
    )

    def show(self):
        return {"action_mask": np.int8([1, 1, self.state == 0])}

    def reset(self, *, seed=None, options=None):
        self.state = -1
        return self.state, self.show()

    def step(self, action):
        assert self.show()["action_mask"][action - 5]
        ended, self.state = self.state == 0, 0
        return self.state, float(action - 10), ended, False, self.show()


@pytest.mark.parametrize("settings", [{}, dict(features="aggregation"), dict(double=True)])
def test_masks_and_offsets_of_a_gymnasium_environment(settings):
    agent = train("q-learning", Masked, use_action_mask=True, gamma=1, steps=8000, **settings)
    assert agent.q_values(-1)[:2] == pytest.approx([-8, -7], abs=0.01)
    assert agent.predict(-1, action_masks=[1, 1, 0])[0] == 6
    assert train("td", Masked, use_action_mask=True, gamma=1, steps=8000).value(
        -1
    ) == pytest.approx(-8.5, abs=0.3)
    with pytest.raises(ValueError, match="in state 0 the policy picks action 2"):
        train("td", Masked, use_action_mask=True, policy=[7, 7])


STORED = {
    "pairs": ("q-learning", "gambler:goal=8", {}),
    "table": ("mc", "forest", dict(policy=[0, 0, 1], gamma=0.9, max_episode_steps=9)),
    "matrix": ("sarsa", "forest", dict(features=[[1, 0], [1, 1], [0, 2]], gamma=0.9)),
    "tiles": ("sarsa", "MountainCar-v0", dict(features="tiles", tilings=3, tiles=2)),
    "fourier": ("td", "CartPole-v1", dict(features="fourier", order=1)),
    "network": ("td", "MountainCar-v0", dict(net_arch=[4])),
}


def observations(name):
    width = {"MountainCar-v0": 2, "CartPole-v1": 4}.get(name)
    return np.arange(3) if width is None else np.linspace(-0.06, 0.06, 3 * width).reshape(3, width)


@pytest.mark.parametrize("kind", STORED)
def test_saved_policies_act_and_value_alike(kind, tmp_path):
    algorithm, name, settings = STORED[kind]
    agent, seen = train(algorithm, name, steps=5000, **settings), observations(name)
    agent.save(tmp_path / "policy.safetensors")
    loaded = valiter.load(tmp_path / "policy.safetensors")
    assert agent.value(seen).any()
    np.testing.assert_array_equal(loaded.value(seen), agent.value(seen))
    np.testing.assert_array_equal(loaded.probabilities(seen), agent.probabilities(seen))
    np.testing.assert_array_equal(loaded.predict(seen)[0], agent.predict(seen)[0])


@pytest.mark.parametrize("kind", STORED)
def test_policies_of_the_first_format_still_open(kind):
    recorded = np.loadtxt(FIXTURES / "values.csv", delimiter=",", dtype=str)
    wanted = recorded[recorded[:, 0] == kind, 1:].astype(float)[0]
    agent = valiter.load(FIXTURES / f"{kind}.safetensors")
    np.testing.assert_allclose(agent.value(observations(STORED[kind][1])), wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "message"),
    [
        ("sarsa", "CartPole-v1", {}, r"table cannot hold .* continuous.*features.*tiles"),
        ("sarsa", "Pendulum-v1", dict(features="tiles"), "needs Discrete actions"),
        ("sarsa", "cliff", dict(features="tile"), "features must be table, tiles"),
        ("sarsa", "cliff", dict(features="tiles", net_arch=[8]), "not both"),
        ("sarsa", "cliff", dict(n_steps=2, trace_decay=0.5), "not both"),
        ("sarsa", "forest", dict(features=np.eye(4)), "given for 4 states, not .*3"),
        ("sarsa", "forest", dict(features=[[1.5], [np.nan], [1]]), "row 1 holds NaN"),
        ("sarsa", "forest", dict(features=np.eye(3), initial_weights=[1]), "1 numbers for 3"),
        ("sarsa", "Acrobot-v1", dict(features="fourier", order=9), "lower `order`"),
        ("sarsa", "CartPole-v1", dict(features="tiles", feature_bounds=[[0, 1]]), "has 1 pairs"),
        ("q-learning", "cliff", dict(n_steps=2), "not a setting of q-learning"),
        ("td", "gambler:goal=4", dict(policy=[0, 1, 0, 0, 0]), "in state '2' .* not available"),
        ("td", "forest", dict(policy=[0, 0]), "lists 2 states, not 3"),
        ("td", "forest", dict(policy=[[0.5, 0.4]] * 3), "state '0' .* sum to 0.9"),
        ("td", "forest", dict(behavior=[0, 0, 0]), "in state '0' it never takes action 'cut'"),
        ("fit", "CartPole-v1", dict(features="tiles"), "needs true values"),
        ("mc", "forest", {}, "never end; give a time limit.* max_episode_steps"),
        ("mc-control", MACHINE, {}, "never end; give a time limit"),
        ("mc", "forest", dict(max_episode_steps=10**9, steps=9000), "gone on for 9000 steps"),
        ("td", "forest", dict(policy=["wait"] * 3), "a number or a row of numbers for each state"),
        ("td", "forest", dict(lambda_=0.5), "did you mean 'trace_decay'"),
        ("mc", "cliff", dict(policy=[0] * 48), "gone on for 1000000 steps; give a time limit"),
    ],
)
def test_bad_input_is_refused_by_its_cause(algorithm, env, settings, message):
    with pytest.raises(ValueError, match=message):
        train(algorithm, env, **settings)


@pytest.mark.parametrize(
    "settings", [{}, dict(features="tiles"), dict(net_arch=[8], trace_decay=0.5)]
)
def test_too_long_a_step_is_reported_as_divergence(settings):
    with pytest.raises(RuntimeError, match="diverged.*learning_rate"):
        train("sarsa", "forest", learning_rate=50, **settings)
