"""The digits that exact answers print, against closed forms."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from test_results import MACHINE, answer, command

import valiter

HEADER = "state,action,next_state,probability,reward\n"


def table(folder, rows):
    (folder / "m.csv").write_text(HEADER + "".join(",".join(map(str, it)) + "\n" for it in rows))
    return folder / "m.csv"


def cells(output):
    return [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]


def assert_proved(text, truth):
    """The truth is within one unit of the last digit, or else within the stated distance."""
    shown, _, radius = text.partition(" ± ")
    unit = Fraction(10) ** Decimal(shown).as_tuple().exponent
    assert abs(Fraction(shown) - truth) <= (Fraction(radius) if radius else unit), (text, truth)


@pytest.mark.parametrize("seed", range(3))
def test_states_of_every_size_keep_their_own_digits(seed, tmp_path):
    random = np.random.default_rng(seed)
    rewards = [f"{random.uniform(-9, 9):.4f}e{power}" for power in range(-20, 21, 2)]
    rows = [(f"s{at}", "a", f"s{at}", 1, reward) for at, reward in enumerate(rewards)]
    rows += [(f"s{at}", "b", f"s{at}", 1, -2 * abs(float(it))) for at, it in enumerate(rewards)]
    output = command("solve", table(tmp_path, rows), "--gamma", 0.875, "--start", "s0")
    for (_, _, value, _, margin), reward in zip(cells(output)[1:], rewards, strict=False):
        assert_proved(value, 8 * Fraction(reward))
        assert_proved(margin, Fraction(reward) + 2 * abs(Fraction(reward)))
        assert [float(value) / 8, float(margin) > 0] == [
            pytest.approx(float(reward), 0.05, 0),
            True,
        ]
    assert float(re.search("start value: (.*)", output)[1]) == pytest.approx(
        8 * float(rewards[0]), 1e-5, 0
    )


@pytest.mark.parametrize("tol", [30, 1, 1e-3])
def test_a_loose_answer_prints_few_digits(tol, tmp_path):
    rows = [("a", "go", "b", 1, 100), ("b", "go", "a", 1, -37), ("b", "wait", "b", 1, -90)]
    words = [table(tmp_path, rows), "--gamma", 0.96875, "--tol", tol, "--method", "vi"]
    gamma, output = Fraction(31, 32), command("solve", *words, "--q")
    a = (100 - 37 * gamma) / (1 - gamma**2)
    b = -37 + gamma * a
    wait, lines = -90 + gamma * b, cells(output)
    for text, truth in [(lines[1][2], a), (lines[2][2], b), (lines[2][4], b - wait)]:
        assert_proved(text, truth)
    for line, q, value in zip(lines[5:8], [a, b, wait], [a, b, b], strict=True):
        assert_proved(line[2], q)
        assert_proved(line[3], q - value)
    assert_proved(re.search(r"start value: (.*) \(the", output)[1], (a + b) / 2)
    bound = answer("solve", *words)["bound"]
    assert bound <= float(re.search(r"within (\S+)", output)[1]) <= 1.1 * bound


def test_the_start_value_of_the_average_criterion_is_the_gain(tmp_path):
    model = table(tmp_path, [("a", "go", "b", 1, 10), ("b", "go", "a", 1, -4)])
    words = ["solve", model, "--criterion", "average", "--start", "a"]
    assert float(re.search("start value: (.*)", command(*words))[1]) == 3
    facts = answer(*words)
    assert abs(facts["start_value"] - 3) <= facts["start_bound"] <= 1e-6


def test_a_rare_share_of_a_chain_is_not_printed_as_zero(tmp_path):
    rows = [("up", "a", "up", 1 - 2**-40, 0), ("up", "a", "down", 2**-40, 0)]
    output = command("chain", table(tmp_path, [*rows, ("down", "a", "up", 1, 0)]))
    assert [line[3] for line in cells(output)[1:]] == ["1.00000", "9.0949e-13"]


def test_a_map_a_plot_and_a_notebook_show_small_values_too():
    from matplotlib.figure import Figure

    best = valiter.solve(valiter.model("frozen-lake"), horizon=6, gamma=0.1)
    # Three of the 243 ways to slip five times lead to the cell beside the goal.
    assert best.values[0, 0] == pytest.approx(0.1**5 * 3 / 3**6)
    assert best.draw().split()[0] == best.plot(Figure().subplots()).texts[0].get_text() == "4.1e-8"
    assert "<td>4.11523e-8</td>" in best._repr_html_()


def test_a_notebook_has_the_table_of_the_terminal():
    html = valiter.solve(valiter.read(MACHINE), gamma=0.95)._repr_html_()
    rows = [re.findall("<t[dh]>([^<]+)", row) for row in html.split("<tr>")[1:]]
    lines = cells(command("solve", MACHINE, "--gamma", 0.95))
    assert rows == lines[:7] and lines[-1][0] in html


def test_a_horizon_has_a_bound_for_each_stage_and_state(tmp_path):
    facts = answer("solve", MACHINE, "--horizon", 4, "--out", tmp_path / "best.npz")
    frame = valiter.solve(valiter.read(MACHINE), horizon=4).to_frame()
    assert np.shape(facts["bounds"]) == (4, 6) and np.max(facts["bounds"]) == facts["bound"]
    assert np.load(tmp_path / "best.npz")["bounds"].tolist() == facts["bounds"]
    assert frame.columns[-1] == "bound" and list(frame.bound) == list(np.ravel(facts["bounds"]))
