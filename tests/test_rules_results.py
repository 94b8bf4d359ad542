"""Answers for rules: their variables, policies, measures and files, and the shell."""

import collections
import copy
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from test_rules import AVERAGE, ROOT, problems, shop, stored

import valiter
from valiter import MDP


def test_stages_can_be_kept_whole_in_part_or_in_a_file(tmp_path):
    model, prices = problems.battery(30, 3), problems.hourly_prices()
    values, flows = np.zeros(30), np.arange(-3, 4)
    for price in prices[:200][::-1]:
        ahead = np.lib.stride_tricks.sliding_window_view(
            np.pad(values, 3, constant_values=-np.inf), 7
        )
        values = (ahead + price * np.where(flows < 0, -0.9 * flows, -flows)).max(1)
    best = valiter.solve(model, horizon=200)
    np.testing.assert_allclose(best.values[0], values, 0, best.bound + 1e-10)

    lean = valiter.solve(model, horizon=200, keep="policy", out=tmp_path / "all.csv")
    assert np.array_equal(lean.policy, best.policy) and lean.policy.itemsize == 1
    assert lean.start_value == best.start_value and lean.values.shape == (1, 30)
    assert lean.action(4, stage=150) == best.action({"charge": 4}, 150)
    written = pd.read_csv(tmp_path / "all.csv")
    pd.testing.assert_frame_equal(
        written.sort_values(["stage", "charge"], ignore_index=True), best.to_frame()
    )
    for policy in (lean, written, tmp_path / "all.csv"):
        assert valiter.evaluate(model, policy, horizon=200).regret < 1e-8
    with pytest.raises(ValueError, match="only the values of stage 0"):
        lean.value(4, stage=1)
    with pytest.raises(ValueError, match="give the horizon"):
        valiter.solve(model, 0.9)
    np.testing.assert_allclose(np.nanmax(best.q, 2), best.values, 0, 1e-8)
    assert best.simulate(2).returns == pytest.approx(best.start_value)
    assert best.trace().shape == (201, 30)
    with pytest.raises(ValueError, match="no one matrix"):
        model.save(tmp_path / "table.csv")


def test_results_speak_in_variables(tmp_path):
    model = shop(lead=2)
    best = valiter.solve(model)
    state = {"stock": 1, "coming": [0, 2]}
    assert model.shape == (7, 4, 4) and model.states[model.index(state)] == state
    assert best.value(state) == best.values.reshape(model.shape)[1, 0, 2]
    assert best.action(state) == {"order": best.policy.reshape(model.shape)[1, 0, 2]}
    for spelling in [
        (1, 0, 2),
        (1, [0, 2]),
        "stock=1,coming=0,2",
        "stock=1 coming[0]=0 coming[1]=2",
    ]:
        assert model.index(spelling) == 18
    assert best.action({"stock": 6, "coming": [3, 3]}) is None
    with pytest.raises(ValueError, match="give a value for 'coming\\[0\\]' too"):
        best.action({"stock": 1})
    with pytest.raises(ValueError, match="'stock' has no value 7; it takes 0 to 6"):
        best.action(state | {"stock": 7})

    frame = best.to_frame()
    assert list(frame) == ["stock", "coming[0]", "coming[1]", "order", "value"]
    assert frame.iloc[18].tolist() == [1, 0, 2, best.action(state)["order"], best.value(state)]
    assert best.to_frame("polars").shape == best.to_frame("pyarrow").shape == frame.shape
    for ending in ("csv", "json", "npz"):
        best.save(tmp_path / f"best.{ending}")
    written = pd.read_csv(tmp_path / "best.csv")
    pd.testing.assert_frame_equal(written, frame.astype({"order": float}))
    assert (
        json.loads((tmp_path / "best.json").read_text())["policy"]["order"][18] == frame.order[18]
    )
    assert np.array_equal(np.load(tmp_path / "best.npz")["policy"], best.policy)
    assert "<th>coming[1]</th>" in best._repr_html_()

    image = best.plot(x="coming[1]", y="stock", at={"coming[0]": 1}).images[0].get_array()
    assert np.array_equal(image.filled(-1), best.policy.reshape(model.shape)[:, 1, :])


def test_every_form_of_a_policy_is_matched_by_its_variables(tmp_path):
    model = shop(lead=2)
    best = valiter.solve(model)
    shuffled = best.to_frame().sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "policy.csv", sep=";", decimal=",", index=False)
    by_state = {state: best.action(state) for state in model.states}
    states = {"coming": [[3, 1, 0, 2]] * 2, "stock": range(9)}
    other = valiter.solve(shop(lead=2, states=states, actions={"order": [2, 0, 3, 1]}))
    forms = [
        best,
        other,
        best.policy.reshape(model.shape),
        best.policy,
        shuffled,
        tmp_path / "policy.csv",
        best.action,
        by_state,
    ]
    for policy in forms:
        np.testing.assert_allclose(valiter.evaluate(model, policy).values, best.values, 0, 3e-6)
    for values in (other, shuffled):
        last = valiter.solve(model, horizon=1, final_values=values)
        np.testing.assert_allclose(last.values[0], best.values, 0, 3e-6)
    with pytest.raises(ValueError, match="another model, in which 'stock' has no value 7"):
        valiter.evaluate(other.mdp, best)
    idle = valiter.evaluate(model, lambda state: 0)
    assert idle.start_value == pytest.approx(4 * 1.2 / 0.1) and idle.regret > 1
    with pytest.raises(ValueError, match="not (allowed|available)"):
        valiter.evaluate(model, lambda state: {"order": 3})
    with pytest.raises(ValueError, match="order=3 in the state .* where it is not allowed"):
        valiter.evaluate(large := shop(14, 6), np.full(large.n_states, 3))


def test_the_other_calls_work_on_the_matrix(tmp_path):
    model = shop()
    best, plain = valiter.solve(model), valiter.solve(stored(model), method="policy-iteration")
    np.testing.assert_allclose(best.q, plain.q, 0, 3e-6)
    assert best.tied_actions == plain.tied_actions
    assert valiter.evaluate(model, "uniform").regret > 0
    assert valiter.Chain(model, best).distribution(
        3, {"stock": 2, "coming": [1]}
    ).sum() == pytest.approx(1)
    agent = valiter.train("q-learning", model, steps=20_000, progress=False)
    assert 0 <= valiter.evaluate(model, agent).regret < valiter.evaluate(model, "uniform").regret
    average = valiter.solve(large := problems.lost_sales(3), **AVERAGE)
    assert (
        average.policy[0] in average.tied_actions[0]
        and len(average.tied_actions[0]) < large.n_actions
    )


@pytest.mark.parametrize("question", [{}, {"horizon": 4}])
def test_measures_are_weighed_and_totalled_with_or_without_the_matrix(question):
    model, dearer = shop(14, 5), shop(14, 5).with_parameters(penalty=9)
    best = valiter.solve(model, weights={"lost": 5}, **question)
    truth = valiter.solve(dearer, **question)
    np.testing.assert_allclose(best.values, truth.values, 0, 2e-6)
    assert model.measures == list(best.totals) == ["cost", "lost"]
    assert best.totals["cost"] + 5 * best.totals["lost"] == pytest.approx(truth.start_value)
    assert "_native" not in vars(model)
    assert valiter.evaluate(stored(model), best.policy, **question).totals == pytest.approx(
        best.totals
    )

    most = (
        0.9 * valiter.solve(small := shop(), **question).totals["lost"]
        + 0.1 * valiter.solve(small, weights={"lost": 99}, **question).totals["lost"]
    )
    assert valiter.solve(small, limits={"lost": most}, **question).totals["lost"] == pytest.approx(
        most
    )
    with pytest.raises(ValueError, match="did you mean 'lost'"):
        valiter.solve(model, weights={"lots": 1})
    with pytest.raises(ValueError, match="'duration', but each step"):
        MDP.from_rules(lambda: {"cost": 1, "duration": 2}, {"x": range(2)})


def test_a_limit_holds_on_rules_that_change_with_the_stage():
    def step(cake, eaten, stage):
        allowed = (eaten <= cake) & (cake + stage > 0)
        return {"cake": cake - eaten, "reward": stage * eaten, "bites": eaten, "allowed": allowed}

    model = MDP.from_rules(step, {"cake": range(5)}, {"eaten": range(3)}, start={"cake": 4})
    best = valiter.solve(model, horizon=3, limits={"bites": 3})
    assert best.start_value == pytest.approx(5) and best.value(0) == -np.inf


def test_parameters_change_with_or_without_the_function(tmp_path):
    model, demand = shop(), np.array([0.1, 0.2, 0.3, 0.2, 0.2])
    truth = valiter.solve(shop(parameters={"demand": demand, "penalty": 9.5}))
    model.save(tmp_path / "shop.npz")
    for same in (model, valiter.read(tmp_path / "shop.npz"), copy.deepcopy(model)):
        changed = same.with_parameters(penalty=9.5, demand=demand)
        assert np.array_equal(valiter.solve(changed).values, truth.values)
        with pytest.raises(ValueError, match="did you mean 'penalty'"):
            same.with_parameters(penalti=1)

    def step(x, draw, mean, count):
        return {"reward": sum(draw(stats.poisson(mean)) for _ in range(count))}

    shaped = MDP.from_rules(step, {"x": range(1)}, parameters={"mean": 1, "count": 1})
    more = shaped.with_parameters(count=2).with_parameters(mean=1.5)
    assert valiter.solve(more, horizon=1).start_value == pytest.approx(3)
    with pytest.raises(ValueError, match="'mean' shaped the rules"):
        pickle.loads(pickle.dumps(shaped)).with_parameters(mean=2)


def test_a_warm_start_saves_sweeps():
    model = problems.savings(60, 30)
    best, nearby = (
        valiter.solve(model),
        model.with_parameters(wage=1.0001 * np.exp(problems.autoregression(30, 0.9, 0.1)[0])),
    )
    cold, warm = valiter.solve(nearby), valiter.solve(nearby, initial_values=best)
    assert warm.sweeps < 0.7 * cold.sweeps
    np.testing.assert_allclose(warm.values, cold.values, 0, 2e-6)


def test_results_pickle():
    model = shop()
    for result in (
        best := valiter.solve(model),
        valiter.evaluate(model, best),
        valiter.evaluate(model, "uniform"),
    ):
        again = pickle.loads(pickle.dumps(result))
        assert again.to_frame().equals(result.to_frame())
        np.testing.assert_array_equal(again.q, result.q)


def test_the_first_saved_format_still_opens():
    model = valiter.read(ROOT / "tests" / "fixtures" / "rules-v1.npz")
    assert np.array_equal(valiter.solve(model).values, valiter.solve(shop()).values)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda it: it.update(version=2), "version 2"),
        (lambda it: it["definition"]["nodes"].append(["add", [0, 999]]), "wrong operands"),
        (lambda it: it["definition"]["nodes"].append([{"lookup": 9}, []]), "wrong operands"),
        (lambda it: it["definition"]["nodes"].append([{"position": 0}, [0]]), "damaged"),
        (lambda it: it["definition"]["next"].pop(), "is missing"),
        (lambda it: it["definition"]["states"][0].update(node=1), "do not match"),
        (lambda it: it["definition"]["tables"][0].update(shape=[2**40, 2**40]), "has the shape"),
        (lambda it: it["definition"].update(start=[[[99, 0], 1]]), "outside the model"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    shop().save(path := tmp_path / "shop.npz")
    arrays = dict(np.load(path))
    damage(contents := json.loads(str(arrays["rules"])))
    np.savez_compressed(path, **arrays | {"rules": json.dumps(contents)})
    with pytest.raises(ValueError, match=message):
        valiter.read(path)


def test_ctrl_c_stops_a_solve():
    model = problems.tandem(4, 25)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        valiter.solve(model, horizon=10**7, keep="first")


def command(folder, *words):
    arguments = [sys.executable, "-m", "valiter", *words]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True)


def test_the_shell_takes_a_saved_model_or_one_in_a_python_file(tmp_path):
    (tmp_path / "shop.py").write_text(
        "import valiter\nprint('noise')\nmodel = valiter.read('shop.npz')\n"
        "forest = lambda: valiter.model('forest')\ndef broken():\n    return 1 / 0\n"
    )
    (model := shop()).save(tmp_path / "shop.npz")
    best = valiter.solve(model)
    for name in ("shop.npz", "shop.py:model"):
        answer = json.loads(command(tmp_path, "solve", name, "--json", "--out", "best.csv").stdout)
        assert answer["start_value"] == best.start_value
    shown = command(tmp_path, "solve", "shop.npz", "--start", "stock=2,coming=1").stdout
    assert shown.split()[:4] == ["stock", "coming[0]", "order", "cost"]
    assert "advantage" in command(tmp_path, "solve", "shop.npz", "--q").stdout
    assert f"start value: {best.value((2, 1)):.3f}"[:-1] in shown
    for policy, is_best in [("best.csv", True), ("uniform", False)]:
        graded = command(tmp_path, "evaluate", "shop.npz", "--policy", policy, "--json").stdout
        assert (json.loads(graded)["start_value"] == pytest.approx(best.start_value)) == is_best
    assert command(tmp_path, "convert", "shop.py:model", "again.npz").returncode == 0
    assert valiter.read(tmp_path / "again.npz").shape == model.shape
    assert command(tmp_path, "solve", "shop.py:forest", "--gamma", "0.9").returncode == 0
    for name, message in [
        ("shop.py:modl", "did you mean 'model'"),
        ("shop.py", "as in shop.py:model"),
        ("shop.py:broken", "line 6: ZeroDivisionError"),
    ]:
        failed = command(tmp_path, "solve", name)
        assert failed.returncode == 2 and message in failed.stderr


def test_tuples_and_built_in_labels_are_variables_too(tmp_path):
    place = collections.namedtuple("Place", "row weather")

    def outcomes(state, move):
        if state[0] == 3:
            return [(1, "over", 0)]
        return [
            (0.5, place(state[0] + move, it), move * (it == state[1])) for it in ("dry", "a, b")
        ]

    actions = lambda state: [] if state == "over" else [0, 1]  # noqa: E731
    best = valiter.solve(MDP.from_function(place(-1, "dry"), actions, outcomes), 0.9)
    assert best.mdp.variables == {"row": [-1, 0, 1, 2, 3], "weather": ["dry", "a, b"]}
    assert best.value({"row": 2, "weather": "a, b"}) == best.value(place(2, "a, b"))
    best.save(tmp_path / "best.csv")
    for frame in (best.to_frame(), pd.read_csv(tmp_path / "best.csv")):
        row = frame.iloc[best.mdp.index(place(2, "a, b"))]
        assert (row["state.row"], row["state.weather"]) == (2, "a, b")
    for policy in (best.to_frame(), tmp_path / "best.csv"):
        assert valiter.evaluate(best.mdp, policy, 0.9).regret < 1e-5

    cars = valiter.solve(valiter.model("car-rental"), 0.9)
    assert cars.action({"a": 20, "b": 0}) == cars.action("a20b0")
    assert np.array_equal(cars.plot().images[0].get_array().T.ravel(), cars.policy)
    cards = valiter.solve(valiter.model("blackjack"), 1)
    image = cards.plot(x="vs", y="state[1]", at={"state[0]": "soft"}).images[0].get_array()
    assert image[6, 8] == cards.policy[cards.mdp.index("soft18-vs-9")]
    assert valiter.model("forest").variables == {}
