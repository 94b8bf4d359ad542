"""Rules as an environment: what is simulated is what is solved."""

import json
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats
from test_rules import AVERAGE, problems, shop
from test_rules_results import command

import valiter
from valiter import MDP, Real

QUIET = {"progress": False}


def base_stock(level, most):
    return lambda stock, pipeline: np.clip(level - stock - pipeline.sum(), 0, most)


def roof():
    """Labels, flags, a grid, two actions with a condition each, an ending and a drawn start."""

    def step(weather, damp, cover, fans, draw, moves):
        wetter = 0.6 * damp + 0.4 * ((weather == "wet") & ~cover) - 0.1 * fans
        return {
            "weather": draw(moves[weather]),
            "damp": np.maximum(wetter, 0),
            "cost": 3 * damp + 0.5 * cover + 0.1 * fans,
            "allowed": (fans <= 2 + 4 * damp) & (~cover | (weather != "icy")),
            "terminated": draw([1 - damp / 20, damp / 20]),
        }

    return MDP.from_rules(
        step,
        {"weather": ["dry", "wet", "icy"], "damp": np.linspace(0, 1, 6)},
        {"cover": [False, True], "fans": [0, 2, 4]},
        {"moves": [[0.6, 0.3, 0.1], [0.3, 0.7, 0], [0.5, 0, 0.5]]},
        start=lambda draw: {"weather": draw({"dry": 0.25, "wet": 0.75}), "damp": 0.5},
        gamma=0.9,
    )


@pytest.mark.parametrize(
    ("model", "question"),
    [
        (roof, {}),
        (roof, {"horizon": 4}),
        (lambda: problems.lost_sales(2), AVERAGE),
        (lambda: problems.hendrix(2, (2, 1), (3, 2)), {"gamma": 0.8}),
        (lambda: problems.life_cycle(20, 3), {"horizon": 10}),
        (lambda: problems.airline(3), {"horizon": 20}),
    ],
)
def test_simulation_agrees_with_the_exact_value(model, question):
    best = valiter.solve(model := model(), **question)
    found, alone = (
        valiter.evaluate(model, best, method="simulation", threads=threads, **question)
        for threads in (2, 1)
    )
    assert 0 < found.standard_error < 0.02 * abs(best.start_value)
    assert abs(found.start_value - best.start_value) < 4 * found.standard_error
    assert np.array_equal(found.returns, alone.returns)


def test_a_drawn_start_is_listed_for_the_solvers():
    expected = np.zeros((3, 6))
    expected[:2, 2:4] = [[0.125], [0.375]]
    np.testing.assert_allclose(roof().start.reshape(3, 6), expected)


def test_a_formula_is_a_policy_and_two_are_compared_on_the_same_luck():
    model = problems.lost_sales(3)
    exact = [valiter.evaluate(model, base_stock(level, 7), **AVERAGE) for level in (20, 21)]
    plain = lambda state: min(max(20 - state["stock"] - sum(state["pipeline"]), 0), 7)  # noqa: E731
    assert exact[0].start_value == valiter.evaluate(model, plain, **AVERAGE).start_value
    one, other = (
        valiter.evaluate(model, base_stock(level, 7), method="simulation", level=0.9999, **AVERAGE)
        for level in (20, 21)
    )
    low, high = (one - other).start_interval
    assert low < exact[0].start_value - exact[1].start_value < high
    assert (one - other).standard_error < 0.5 * one.standard_error
    assert valiter.Chain(model, base_stock(20, 7)).stationary().sum() == pytest.approx(1)

    rule = lambda weather, damp: {"cover": weather == "wet", "fans": 2 * (damp > 0.3)}  # noqa: E731
    by_state = lambda state: rule(**state)  # noqa: E731
    values = [valiter.evaluate(roof(), it).values for it in (rule, by_state)]
    assert np.array_equal(*values)
    with pytest.raises(ValueError, match="stock=0 .* gives order=20, but it takes 0 to 7"):
        valiter.evaluate(model, base_stock(20, 99), **AVERAGE)
    with pytest.raises(ValueError, match="order=7: that action is not allowed"):
        valiter.evaluate(problems.lost_sales(10), lambda: 7, **AVERAGE)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ppo", {"steps": 100_000}),
        ("dqn", {"steps": 30_000}),
        ("q-learning", {"steps": 300_000}),
        ("sarsa", {"steps": 300_000, "features": "tiles"}),
        ("q-learning", {"steps": 300_000, "horizon": 5}),
        ("ppo", {"steps": 100_000, "horizon": 5}),
    ],
)
def test_every_kind_of_learner_comes_near_the_optimum(algorithm, settings):
    model, horizon = roof(), settings.get("horizon")
    agent = valiter.train(algorithm, model, **settings, **QUIET)
    assert "_native" not in vars(model)
    graded = valiter.evaluate(model, agent, horizon=horizon)
    idle = valiter.evaluate(model, lambda: {"cover": False, "fans": 0}, horizon=horizon)
    assert graded.regret < 0.1 * idle.regret
    assert agent.evaluation["regret"] == pytest.approx(graded.regret, abs=1e-5)
    table, stage = np.atleast_2d(agent.policy_table(model)), horizon and 3
    again = pickle.loads(pickle.dumps(agent))
    for state, action in zip(model.states, table[stage or 0], strict=True):
        assert agent.action(state, stage) == again.action(state, stage) == model.actions[action]


def test_an_agent_speaks_in_variables_and_keeps_to_its_own(tmp_path):
    agent = valiter.train("ppo", roof(), steps=5000, **QUIET)
    agent.save(tmp_path / "policy.safetensors")
    state, loaded = {"weather": "icy", "damp": 0.2}, valiter.load(tmp_path / "policy.safetensors")
    assert loaded.predict(state) == (agent.action(state), None)
    assert loaded.value(state) == agent.value(state)
    # One head for each action variable, each with its own mask.
    assert (agent.probabilities(state) > 0).tolist() == [True, False, True, True, False]
    assert len(valiter.play(loaded, roof(), episodes=3)["returns"]) == 3
    with pytest.raises(ValueError, match="'weather' has no value hot"):
        agent.action(state | {"weather": "hot"})
    with pytest.raises(ValueError, match="other variables"):
        valiter.evaluate(shop(), agent)


def test_a_condition_on_two_actions_makes_them_one_choice():
    def step(x, a, b):
        return {"x": (x + 1) % 3, "reward": a + 2 * b, "allowed": a + b <= x}

    model = MDP.from_rules(step, {"x": range(3)}, {"a": range(3), "b": range(3)}, gamma=0.5)
    agent = valiter.train("ppo", model, steps=30_000, **QUIET)
    assert agent.action({"x": 2}) == {"a": 0, "b": 2}


def test_a_model_past_any_solver_is_learned_resumed_and_simulated(tmp_path):
    model = problems.lost_sales(16)
    assert model.n_states > 1e15
    settings = {"steps": 40_000, "learning_rate_schedule": "constant", **AVERAGE, **QUIET}
    whole = valiter.train("ppo", model, **settings)
    valiter.train(
        "ppo", model, out=tmp_path / "run", callback=lambda row: row["steps"] < 15_000, **settings
    )
    resumed = valiter.resume(tmp_path / "run", model, **QUIET)
    one, other = (valiter.evaluate(model, it, episodes=4, **AVERAGE) for it in (whole, resumed))
    assert np.array_equal(one.returns, other.returns) and one.start_value < 20
    with pytest.raises(ValueError, match="the environment was .rules with the checksum"):
        valiter.resume(tmp_path / "run", model.with_parameters(penalty=5), **QUIET)


def test_the_shell_and_sweeps_learn_rules_and_a_run_never_runs_their_file(tmp_path):
    shop().save(tmp_path / "shop.npz")
    problems.lost_sales(12).save(tmp_path / "vast.npz")
    for name, figure in [("shop", "bound"), ("vast", "standard_error")]:
        words = ["ppo", f"{name}.npz", "--steps", "5000", "--out", name]
        assert command(tmp_path, "train", *words).returncode == 0
        words = [f"{name}.npz", "--policy", name, "--gamma", "0.5", "--json"]
        assert figure in json.loads(command(tmp_path, "evaluate", *words).stdout)
    (tmp_path / "shop.py").write_text("import valiter\nmodel = valiter.read('shop.npz')\n")
    words = ["sarsa", "shop.py:model", "--steps", "999", "--out", "own"]
    assert command(tmp_path, "train", *words).returncode == 0
    config = tmp_path / "own" / "config.toml"
    for name in ("shop.py:model", "shop.py:model.csv"):
        config.write_text(config.read_text().replace("shop.py:model", name))
        assert "if you trust it" in command(tmp_path, "play", "own").stderr
    study = {"algorithm": "q-learning", "environment": shop(), "seeds": 2, "steps": 50_000}
    assert len(valiter.sweep(study, out=tmp_path / "sweep", **QUIET)) > 0


def test_pendulum_as_rules_is_gymnasiums():
    ours, theirs = problems.pendulum().to_gymnasium(), gymnasium.make("Pendulum-v1").unwrapped
    state, _ = ours.reset(seed=1)
    theirs.reset()
    for torque in np.random.default_rng(0).uniform(-2, 2, (300, 1)).astype(np.float32):
        theirs.state = state.astype(float)
        (state, reward, *_), (seen, paid, *_) = ours.step(torque), theirs.step(torque)
        assert [np.cos(state[0]), np.sin(state[0]), state[1]] == pytest.approx(seen, abs=1e-5)
        assert reward == pytest.approx(paid, abs=1e-5)
    starts = np.array([ours.reset()[0] for _ in range(2000)])
    assert stats.kstest(starts[:, 0], stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3


def test_a_real_model_has_the_closed_form_and_cannot_be_solved():
    def step(x, push, draw):
        return {"x": draw(stats.norm(x + push, 2)), "cost": x**2}

    model = MDP.from_rules(step, {"x": Real()}, {"push": Real()}, start={"x": 3.0})
    found = valiter.evaluate(model, lambda x: -x / 2, **AVERAGE)
    assert abs(found.start_value - 4 / (1 - 0.25)) < 4 * found.standard_error < 0.05
    assert valiter.evaluate(model, lambda x: -x, horizon=1).start_value == 9
    assert "real states" in repr(pickle.loads(pickle.dumps(model)))
    agent = valiter.train("ppo", model, steps=3000, max_episode_steps=20, **QUIET)
    assert isinstance(agent.action({"x": 0.37})["push"], float)
    with pytest.raises(ValueError, match="learned and simulated but not solved"):
        valiter.solve(model, 0.9)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda x, luck: {"x": x + luck}, r"x=9 .* drawing 1 .*'x' is 10, but it takes 0 to 9"),
        (lambda x, luck: {"reward": np.log(x)}, "x=0 .*-inf; .*'allowed'"),
        (lambda x, luck: {"allowed": x < 3}, "x=3 y=0, which allows no action"),
        (lambda x, luck: {"allowed": np.sqrt(2 - x) >= 0}, r"x=3 .*sqrt\(-1\) is NaN"),
    ],
)
def test_a_fault_that_is_met_in_learning_is_named(rule, message):
    def step(x, y, draw):
        luck = draw([0.5, 0.5])
        return {"x": np.minimum(x + luck, 9), "reward": y} | rule(x, luck)

    states = {"x": range(10), "y": range(10**12)}
    model = MDP.from_rules(step, states, {"a": range(2)}, start={"x": 0, "y": 0})
    with pytest.raises(ValueError, match=message):
        valiter.train("ppo", model, steps=5000, **QUIET)


@pytest.mark.filterwarnings("ignore")
def test_any_model_is_a_gymnasium_environment():
    for model in (valiter.model("forest"), problems.pendulum(), problems.de_moor(2, 2, True)):
        check_env(model.to_gymnasium(max_episode_steps=9), skip_render_check=True)
    env = roof().to_gymnasium(horizon=1)
    seen, info = env.reset(seed=0)
    assert seen in env.observation_space and seen[:3].sum() == 1 and seen[-1] == 0
    assert info["action_mask"].tolist() == env.action_masks().tolist() == [1] * 4 + [seen[3] > 0.5]
    _, reward, ended, *_ = env.step([1, 1])
    assert ended and reward == pytest.approx(-(3 * seen[3] + 0.7))


def test_a_run_on_costs_returns_the_policy_with_the_least_regret():
    agent = valiter.train("ppo", problems.lost_sales(2), steps=200_000, **AVERAGE, **QUIET)
    regrets = agent.metrics["regret"]
    regrets = regrets[~np.isnan(regrets)]
    assert regrets.min() < regrets[0]
    assert agent.evaluation["regret"] == pytest.approx(regrets.min(), abs=1e-5)
