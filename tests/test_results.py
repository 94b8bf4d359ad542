"""Results as files and frames, policies from files, and `convert`."""

import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import valiter

EXAMPLES = Path(__file__).parents[1] / "examples"
MACHINE = EXAMPLES / "machine.csv"
RISKY = ["=1+1", "@SUM(A1)", "-x", "+1", "007", "1-5", "'=a", 'say "a,b"', "<b>été</b>"]


def command(*arguments, status=0):
    words = [sys.executable, "-m", "valiter", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def answer(*arguments):
    return json.loads(command(*arguments, "--json"))


def choices():
    """In state 0, actions 0 and 1 tie and action 2 costs 3. State 1 is terminal."""
    return valiter.MDP.from_pairs([[0, 1]] * 3, [5, 5, 2], [0, 0, 0], [0, 1, 2])


def risky():
    count = len(RISKY)
    P = np.random.default_rng(0).dirichlet([1] * count, (count, count))
    return valiter.MDP.from_arrays(P, np.eye(count), "ass", state_labels=RISKY, action_labels=RISKY)


def test_every_form_holds_the_same_decisions(tmp_path):
    best = valiter.solve(choices(), gamma=0)
    for ending in ("csv", "json", "npz"):
        best.save(tmp_path / f"best.{ending}")
    lines = [line.rsplit(",", 1) for line in (tmp_path / "best.csv").read_text().splitlines()]
    assert [line[0] for line in lines] == [
        "state,action,value,tied_actions,next_best_action,next_best_cost",
        "0,0,5,0 | 1,2,3",
        "1,,0,,,",
    ]
    stored = json.loads((tmp_path / "best.json").read_text())
    assert (stored["states"], stored["policy"]) == (["0", "1"], ["0", None])
    assert (stored["tied_actions"], stored["next_best_cost"]) == ([["0", "1"], []], [3, None])
    arrays = np.load(tmp_path / "best.npz")
    assert (list(arrays["values"]), list(arrays["policy"])) == ([5, 0], [0, -1])
    assert arrays["tied_actions"].tolist() == [[0, 0], [0, 1]] and arrays["bound"] == best.bound
    bounds = [float(line[1]) for line in lines[1:]]
    assert bounds == stored["bounds"] == list(arrays["bounds"]) and max(bounds) == best.bound
    expected = (
        pd.read_csv(tmp_path / "best.csv").assign(bound=bounds).astype(object).fillna(-1).to_dict()
    )
    for frame in (best.to_frame(), *(best.to_frame(x).to_pandas() for x in ("polars", "pyarrow"))):
        assert frame.astype(object).fillna(-1).to_dict() == expected


@pytest.mark.parametrize(
    "criterion", [("--gamma", 0.95), ("--horizon", 6), ("--criterion", "average")]
)
def test_a_written_policy_earns_its_values(tmp_path, criterion):
    best = answer("solve", MACHINE, *criterion, "--out", tmp_path / "best.csv")
    again = answer("evaluate", MACHINE, *criterion, "--policy", tmp_path / "best.csv")
    key = "gain" if "average" in criterion else "values"
    np.testing.assert_allclose(again[key], best[key], rtol=0, atol=3e-6)


def test_infinite_values_are_spelled_out(tmp_path):
    (tmp_path / "a.csv").write_text("state,next_state,probability,reward\na,a,1,1\nb,b,1,-1")
    assert answer("solve", tmp_path / "a.csv", "--gamma", 1)["values"] == ["inf", "-inf"]


def test_labels_stay_text_and_survive_the_round_trip(tmp_path):
    best = valiter.solve(risky(), gamma=0.5)
    best.save(tmp_path / "best.csv")
    best.mdp.save(tmp_path / "model.csv")
    for name in ("best.csv", "model.csv"):
        with open(tmp_path / name, encoding="utf-8") as file:
            assert not any(cell[:1] in tuple("=@+-") for row in csv.reader(file) for cell in row)
    mdp = valiter.read(tmp_path / "model.csv")
    assert mdp.states == mdp.actions == RISKY
    assert valiter.evaluate(mdp, tmp_path / "best.csv", gamma=0.5).values == pytest.approx(2)
    assert "<b>" not in best._repr_html_() and "&lt;b&gt;été" in best._repr_html_()


def test_a_notebook_shows_only_the_first_rows():
    html = valiter.solve(valiter.model("forest", states=1000), gamma=0.9)._repr_html_()
    assert html.count("<tr>") == 61 and "940 more rows" in html


@pytest.mark.parametrize(
    "text",
    [
        "state,action,probability\n0,0,0.25\n0,2,0.75\n",
        "My plan\r\nState;Action;Probability\r\n0;2;75%\r\n0;0;0,25\r\n1;;\r\n",
        "state,0,1,2\n0,1/4,,3/4\n",
    ],
)
def test_typed_stochastic_policies(tmp_path, text):
    (tmp_path / "policy.csv").write_bytes(text.encode())
    found = valiter.evaluate(choices(), tmp_path / "policy.csv", gamma=1)
    assert found.values == pytest.approx([2.75, 0])


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("worn,service", "worm,service", "line 5: .* did you mean 'worn'"),
        ("worn,service", "worn,overhaul", "line 5: .* not available .* 'run', 'service'"),
        ("worn,service,1\n", "", "no action for these states: 'worn'"),
        ("25%", "15%", "state 'good'.* sum to 0.9"),
        ("probability", "weight", "line 4: line 3 has the state 'good' too"),
        ("action", "choice", "needs the columns"),
    ],
)
def test_faults_in_a_policy(tmp_path, old, new, message):
    (tmp_path / "policy.csv").write_text((EXAMPLES / "cautious.csv").read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        valiter.evaluate(valiter.read(MACHINE), tmp_path / "policy.csv", gamma=0.9)


def test_no_input_is_ever_overwritten(tmp_path):
    model, policy, link = tmp_path / "model.csv", tmp_path / "policy.csv", tmp_path / "link.csv"
    model.write_bytes(MACHINE.read_bytes())
    policy.write_bytes((EXAMPLES / "cautious.csv").read_bytes())
    link.symlink_to(model)
    for arguments in [
        ("solve", model, "--gamma", 0.9, "--out", link),
        ("solve", model, "--gamma", 0.9, "--initial-policy", policy, "--out", policy),
        ("evaluate", model, "--gamma", 0.9, "--policy", policy, "--out", policy),
        ("convert", link, model),
    ]:
        assert "is the input" in command(*arguments, status=2)
    with pytest.raises(ValueError, match="is the input"):
        valiter.solve(valiter.read(model), gamma=0.9).save(model)
    assert model.read_bytes() == MACHINE.read_bytes()
    assert sorted(tmp_path.iterdir()) == [link, model, policy]


@pytest.mark.parametrize(
    "source",
    [
        [MACHINE],
        [EXAMPLES / "pumps.csv"],
        [EXAMPLES / "battery.mdp"],
        [EXAMPLES / "retry.drn", "--terminal", "delivered", "--reward", "energy", "--minimize"],
        ["forest:states=5,fire=0.2"],
    ],
)
def test_convert_keeps_the_answer(tmp_path, source):
    expected = answer("solve", *source, "--gamma", 0.9)
    command("convert", *source, tmp_path / "a.npz", "--gamma", 0.9)
    command("convert", tmp_path / "a.npz", tmp_path / "b.csv")
    for arguments in ([tmp_path / "a.npz"], [tmp_path / "b.csv", "--gamma", 0.9]):
        found = answer("solve", *arguments)
        assert (found["states"], found["policy"]) == (expected["states"], expected["policy"])
        assert found["values"] == pytest.approx(expected["values"])


def test_bad_sources_exit_with_2(tmp_path):
    assert "did you mean 'forest'" in command("solve", "forrest:states=3", status=2)
    assert "absent.csv" in command("solve", tmp_path / "absent.csv", status=2)
    assert "key=value" in command("solve", "forest:3", status=2)
    assert "must end in" in command("convert", "forest", tmp_path / "a.xlsx", status=2)


@pytest.mark.parametrize(
    "question",
    [
        {"method": "vi", "record": True},
        {"horizon": 3, "final_values": np.arange(48.0)},
        {"criterion": "average"},
    ],
)
def test_a_pickled_solution_is_whole_and_keeps_its_map(question):
    best = valiter.solve(valiter.model("cliff"), **question)
    copy = pickle.loads(pickle.dumps(best))
    for name in ["values", "policy", "gain", "q", "next_best_cost", "history", "tied_actions"]:
        np.testing.assert_equal(getattr(copy, name), getattr(best, name))
    assert copy._native.summary() == best._native.summary()
    assert copy.draw() == best.draw()


def test_a_pickled_evaluation_keeps_its_policy_and_its_chain():
    found = valiter.evaluate(valiter.model("forest"), [[0.25, 0.75]] * 3, gamma=0.9)
    unread, regret, gradient = pickle.dumps(found), found.regret, found.gradient
    for copy in map(pickle.loads, [unread, pickle.dumps(found)]):
        assert copy.regret == regret > 0
        np.testing.assert_equal(copy.gradient, gradient)
        np.testing.assert_equal(copy.chain.stationary(), found.chain.stationary())


def test_results_answer_by_label_and_a_function_is_a_policy():
    mdp = valiter.model("student-choices")
    best = valiter.solve(mdp)
    assert [best.value(state) for state in mdp.states] == best.values.tolist()
    assert best.action("Sleep") is None and best.value("Sleep") == 0
    assert valiter.evaluate(mdp, best.action).regret == 0
    staged = valiter.solve(valiter.model("forest"), horizon=3)
    assert [staged.action(1, stage) for stage in (0, 2)] == ["wait", "cut"]
    with pytest.raises(ValueError, match="did you mean 'Sleep'"):
        best.value("sleep")


def test_a_solution_saves_the_page_of_the_command(tmp_path):
    valiter.solve(valiter.model("cliff")).save(tmp_path / "python.html")
    command = [sys.executable, "-m", "valiter", "solve", "cliff", "--report", "shell.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page = (tmp_path / "python.html").read_text().replace('"name":"the model"', '"name":"cliff"')
    assert page == (tmp_path / "shell.html").read_text()


def test_an_evaluation_is_plotted_with_its_policy_and_fits_a_small_panel():
    from matplotlib.figure import Figure

    cliff = valiter.model("cliff")
    ax = valiter.evaluate(cliff, lambda _: "up", gamma=0.9).plot(Figure().subplots(1, 2)[0])
    assert [len(arrows.get_offsets()) > 0 for arrows in ax.collections] == [True] + [False] * 3
    ax.figure.draw_without_rendering()
    left, right = (text.get_window_extent() for text in ax.texts[:2])
    assert left.x1 < right.x0


def test_a_plot_shows_the_values_and_every_tied_arrow():
    from matplotlib.figure import Figure

    best = valiter.solve(valiter.model("corner-grid"), method="vi", record=True)
    ax = best.plot(Figure().subplots())
    np.testing.assert_equal(ax.images[0].get_array().ravel().data, best.values)
    arrows = sum(len(dots.get_offsets()) for dots in ax.collections)
    assert arrows == sum(map(len, best.tied_actions))
    first = best.plot(Figure().subplots(), sweep=1).images[0].get_array()
    assert first.min() == -1

    line = valiter.solve(valiter.model("forest", states=20), gamma=0.9).plot(Figure().subplots())
    assert [text.get_text() for text in line.get_legend().get_texts()] == ["wait", "cut"]
