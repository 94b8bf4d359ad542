"""Logs: how they are counted, and how sure their answers say that they are."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from test_results import command

import valiter
from valiter import MDP

pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")


def random_model(rng, states=5, actions=2):
    P = rng.dirichlet(np.full(states, 0.7), (states, actions))
    return P, rng.normal(size=(states, actions))


def steps(rng, model, count, noise=1.0):
    P, R = model
    state, action = rng.integers(R.shape[0], size=count), rng.integers(R.shape[1], size=count)
    after = (rng.random((count, 1)) > P[state, action].cumsum(axis=1)[:, :-1]).sum(axis=1)
    reward = R[state, action] + noise * rng.normal(size=count)
    return pd.DataFrame({"state": state, "action": action, "next_state": after, "reward": reward})


def truth(model):
    return MDP.from_arrays(*model, "sas")


def counted(*rows):
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "cost", "count"])


def test_every_form_of_a_log_gives_pandas_counts(tmp_path):
    rng = np.random.default_rng(0)
    log = steps(rng, random_model(rng), 60_000)
    counts = pd.crosstab(log.state, log.action).to_numpy()
    shares = log.groupby(["state", "action"]).next_state.value_counts(normalize=True).sort_index()
    means = log.groupby(["state", "action"]).reward.mean()
    log.set_axis(["s", "a", "sp", "r"], axis=1).to_csv(tmp_path / "log.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    tallied = log.groupby(["state", "action", "next_state"]).reward.agg(count="size", reward="mean")
    fits = [
        MDP.from_log(log),
        MDP.from_log(pl.from_pandas(log.sample(frac=1, random_state=0))),
        MDP.from_log(tmp_path / "log.parquet"),
        valiter.read(tmp_path / "log.csv", format="log"),
        MDP.from_table(tallied),
    ]
    for fit in fits:
        chain = valiter.Chain(fit, "logged")
        assert (fit.observations == counts).all()
        assert chain.pair_matrix.toarray().ravel() == pytest.approx(shares.to_numpy())
        assert chain.pair_rewards == pytest.approx(means.to_numpy())
        assert chain.policy_matrix.data == pytest.approx((counts / counts.sum(1)[:, None]).ravel())
    # Neither the order of the rows nor that of the threads changes a bit.
    assert len({valiter.solve(fit, 0.9, draws=50).start_interval for fit in fits[:4]}) == 1


def test_a_seed_repeats_on_any_number_of_threads_and_through_files(tmp_path):
    rng = np.random.default_rng(1)
    fit = MDP.from_log(steps(rng, random_model(rng), 80))
    best = valiter.solve(fit, 0.9)
    fit.save(tmp_path / "fit.npz")
    for again in (
        valiter.solve(fit, 0.9, threads=1, seed=0),
        valiter.solve(valiter.read(tmp_path / "fit.npz"), 0.9),
        pickle.loads(pickle.dumps(best)),
    ):
        assert again.start_interval == best.start_interval
        assert (again.chance_best == best.chance_best).all()
    assert valiter.solve(fit, 0.9, seed=1).start_interval != best.start_interval
    low, high = valiter.solve(fit, 0.9, level=0.5).start_interval
    ratio = stats.norm.ppf(0.75) / stats.norm.ppf(0.95)
    assert high - low == pytest.approx(ratio * np.diff(best.start_interval)[0])
    with pytest.warns(valiter.ModelNote, match="cannot hold the counts"):
        fit.save(tmp_path / "fit.csv")


TIMES = {
    "numbers": lambda k: 10 + k / 4,
    "packed months": lambda k: (pd.Period("2023-10", "M") + k).strftime("%Y%m"),
    "months": lambda k: pd.Period("2023-10", "M") + k,
    "month names": lambda k: (pd.Period("2023-10", "M") + k).strftime("%b-%y"),
    "month ends": lambda k: (pd.Period("2023-10", "M") + k).end_time.date(),
    "any day of a month": lambda k: (
        (pd.Period("2023-10", "M") + k).start_time + pd.Timedelta(days=k * 11 % 27)
    ),
    "quarters": lambda k: pd.Period("2023Q3") + k,
    "weeks": lambda k: pd.Period("2023-12-11", "W") + k,
    "iso weeks": lambda k: (pd.Timestamp("2023-12-11") + pd.Timedelta(weeks=k)).strftime("%G-W%V"),
    "days first": lambda k: (pd.Timestamp("2024-02-26") + pd.Timedelta(days=k)).strftime(
        "%d/%m/%Y"
    ),
    "months first": lambda k: (pd.Timestamp("2024-02-26") + pd.Timedelta(days=k)).strftime(
        "%m/%d/%Y"
    ),
    "days, with points": lambda k: (pd.Timestamp("2024-02-26") + pd.Timedelta(days=k)).strftime(
        "%d.%m.%Y"
    ),
    "days in summer time": lambda k: (
        pd.Timestamp("2024-03-29", tz="Europe/Paris") + pd.DateOffset(days=k)
    ),
    "hours in summer time": lambda k: (
        pd.Timestamp("2024-10-27", tz="Europe/Paris") + pd.Timedelta(hours=k)
    ),
}


def panel(time):
    """Unit a has a gap after its third row. The steps are x→y twice, y→x, y→y and x→z."""
    rows = [("a", 0, "x"), ("a", 1, "y"), ("a", 2, "x"), ("a", 5, "x"), ("a", 6, "y")]
    rows += [("b", 2, "y"), ("b", 3, "y"), ("c", 4, "x"), ("c", 5, "z")]
    rows = [(unit, time(k), state) for unit, k, state in rows]
    return pd.DataFrame(rows, columns=["pump", "when", "state"]).sample(frac=1, random_state=3)


@pytest.mark.parametrize("name", TIMES)
def test_a_panel_makes_no_step_across_a_gap_or_between_units(name, tmp_path):
    frame = panel(TIMES[name])
    frame.to_csv(tmp_path / "log.csv")
    for source in (frame, tmp_path / "log.csv"):
        fit = MDP.from_log(source, unit="pump", time="when")
        order = [fit.index(state) for state in "xyz"]
        counts = valiter.Chain(fit).matrix.toarray() * fit.observations
        assert counts[np.ix_(order, order)] == pytest.approx(
            np.array([[0, 2, 1], [1, 1, 0], [0] * 3])
        )
        assert "gaps in time, which are no steps: 1" in fit.notes[0]


def test_a_panel_is_not_guessed_at():
    def refused(cause, frame, **names):
        with pytest.raises(ValueError, match=cause):
            MDP.from_log(frame, **names)

    names, frame = {"unit": "pump", "time": "when"}, panel(int).sort_index()
    refused("unit=", frame)
    refused("(?s)row 6: row 3 has this when too.*unit=", frame, time="when")
    refused("row 10: row 1 has this pump and when too", pd.concat([frame, frame[:1]]), **names)
    firsts = panel(lambda k: f"01/0{k + 1}/2024")
    refused("day or the month first", firsts, **names)
    assert "5 steps of 1 month" in MDP.from_log(firsts, time_step="month", **names).notes[0]
    serials = (pd.date_range("2023-01-01", periods=9, freq="MS") - pd.Timestamp("1899-12-30")).days
    refused("time_step=", pd.DataFrame({"pump": 1, "when": serials, "state": "x"}), **names)
    refused(
        "row 2: when 'soon'", frame.astype({"when": object}).replace({"when": {1: "soon"}}), **names
    )
    refused("row 1: action is empty", frame.assign(action=[None, *"abababab"], cost=1), **names)
    uneven = pd.DataFrame({"pump": 1, "when": [0, *range(1, 60, 3)], "state": "x"})
    refused("time_step=", uneven, **names)
    assert MDP.from_log(uneven, time_step=3, **names).observations.sum() == 19
    # The last row of a unit needs no action and no cost.
    last = frame.pump != frame.pump.shift(-1)
    blank = frame.assign(action=np.where(last, None, "run"), cost=np.where(last, np.nan, 1))
    assert MDP.from_log(blank, **names).observations.sum() == 5
    assert MDP.from_log(frame, unit="pump").observations.sum() == 6


def test_a_state_that_is_never_left_is_no_free_exit():
    log = counted(("ok", "keep", "ok", 10, 200), ("ok", "sell", "gone", 30, 40))
    fit = MDP.from_log(log)
    best = valiter.solve(fit, 0.9)
    assert "unknown: 'gone'" in fit.notes[0]
    assert best.action("ok") == "keep" and best.value("gone") == pytest.approx(100)
    assert best.observations.tolist() == [200, 0] and best.unjudged == ["gone"]
    ended = MDP.from_log(log.assign(terminated=[False, True]))
    for fit in (MDP.from_log(log, terminal="gone"), ended):
        assert not fit.notes and valiter.solve(fit, 0.9).action("ok") == "sell"


def test_an_action_that_was_hardly_seen_is_not_bet_on():
    def overhauled(times):
        return MDP.from_log(
            counted(
                ("good", "run", "good", 100, 400),
                ("good", "run", "worn", 100, 100),
                ("worn", "repair", "good", 900, 70),
                ("worn", "repair", "worn", 900, 30),
                ("worn", "overhaul", "good", 800, times),
            )
        )

    fit = overhauled(2)
    best = valiter.solve(fit, 0.95)
    assert valiter.solve(fit, 0.95, as_exact=True).action("worn") == "overhaul"
    assert (best.action("worn"), best.observations[1]) == ("repair", 100)
    assert best.next_best_cost[1] < 0 and "favours 'overhaul' in 'worn', but 2" in best.notes[0]
    assert best.chance_best[1] < 0.5 and valiter.solve(fit, 0.95, caution=0).chance_best[1] < 0.97
    sure = valiter.solve(overhauled(200), 0.95)
    assert sure.action("worn") == "overhaul" and sure.chance_best[1] > 0.99


def test_two_arms_have_the_textbook_chance_and_interval():
    rng = np.random.default_rng(2)
    noise = stats.zscore(rng.normal(size=(2, 400)), axis=1, ddof=1)
    rewards = noise + [[0], [1 / np.sqrt(200)]]
    arms = {"state": [0] * 1200, "action": np.arange(3).repeat(400), "next_state": [0] * 1200}
    fit = MDP.from_log(arms | {"reward": np.append(rewards, noise[0] - 9)})
    assert valiter.solve(fit, 0, draws=4000).chance_best[0] == pytest.approx(
        stats.norm.cdf(1), abs=0.02
    )
    low, high = valiter.evaluate(fit, [0], 0.5).start_interval
    assert (low, high) == pytest.approx(np.array([-1, 1]) * 1.1 * 1.645 * 2 / 20, rel=0.02)


QUESTIONS = [{"gamma": 0.9}, {"horizon": 6}, {"criterion": "average"}, {"reach": 4, "horizon": 3}]


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_intervals_hold_the_truth_about_as_often_as_they_say(question):
    rng, held = np.random.default_rng(3), []
    for _ in range(150):
        model = random_model(rng)
        fit, true = MDP.from_log(steps(rng, model, 250)), truth(model)
        best = valiter.solve(fit, draws=40, **question)
        value = valiter.evaluate(true, best, **question).start_value
        today = valiter.evaluate(true, valiter.Chain(fit, "logged"), **question).start_value
        rule = [valiter.evaluate(it, "uniform", **question) for it in (fit, true)]
        checks = [
            (best.start_interval, value),
            (best.improvement_interval, value - today),
            (rule[0].start_interval, rule[1].start_value),
        ]
        held.append([low <= figure <= high for (low, high), figure in checks])
    assert np.mean(held, axis=0) == pytest.approx([0.91] * 3, abs=0.08)


def test_the_optimism_of_choosing_is_taken_out():
    rng, found = np.random.default_rng(4), []
    for _ in range(100):
        model = rng.dirichlet(np.ones(8), (8, 6)), np.zeros((8, 6))
        fit = MDP.from_log(steps(rng, model, 1000))
        best = valiter.solve(fit, 0.9, draws=40)
        low, high = best.start_interval
        found.append((low <= 0 <= high, best.start_estimate, best.start_value))
    held, estimate, as_counted = np.mean(found, axis=0)
    assert held > 0.8 and abs(estimate) < 0.3 * as_counted
    again = valiter.evaluate(fit, best.to_frame(), 0.9, draws=40)
    assert again.start_interval == best.start_interval


def test_regret_is_below_countings_on_short_logs_and_gone_on_long_ones():
    rng = np.random.default_rng(5)

    def regrets(count):
        model = random_model(rng, 8, 3)
        log = steps(rng, model, count, noise=0.3)
        fit = MDP.from_log(log)
        both = valiter.solve(fit, 0.95, draws=10), valiter.solve(fit, 0.95, as_exact=True)
        return [valiter.evaluate(truth(model), it, 0.95).regret for it in both]

    cautious, counting = np.mean([regrets(90) for _ in range(300)], axis=0)
    assert cautious < counting
    assert np.mean([regrets(20_000) for _ in range(10)], axis=0) == pytest.approx(
        [0, 0], abs=0.05 * counting
    )


def test_episodes_without_a_discount():
    """Each try costs 1 and ends the job with a chance of 0.25, or for 3 with one of 0.9."""
    rows = [("on", "cheap", "on", 1, 300), ("on", "cheap", "done", 1, 100)]
    rows += [("on", "dear", "on", 3, 40), ("on", "dear", "done", 3, 360)]
    ended = MDP.from_log(counted(*rows), terminal="done")
    absorbed = MDP.from_log(counted(*rows, ("done", "cheap", "done", 0, 50)), start="on")
    for fit in (ended, absorbed):
        best = valiter.solve(fit, 1)
        low, high = best.start_interval
        assert best.action("on") == "dear" and 3.1 < low < 10 / 3 < high < 3.6


def test_a_rule_is_told_where_the_log_cannot_judge_it(tmp_path):
    rows = [("a", "go", "b", 1, 90), ("a", "go", "a", 1, 30), ("a", "wait", "a", 4, 50)]
    log = counted(*rows, ("b", "go", "a", 2, 80))
    fit = MDP.from_log(log)
    rule = {"a": "go", "b": "wait", "never logged": "go"}
    pd.Series(rule).rename_axis("state").rename("action").to_csv(tmp_path / "rule.csv")
    seen = valiter.evaluate(fit, {"a": "go", "b": "go"}, 0.9)
    assert seen.unjudged == [] and seen.improvement_interval[0] > 0
    for policy in (rule, pd.Series(rule), tmp_path / "rule.csv", rule.get):
        found = valiter.evaluate(fit, policy, 0.9)
        assert found.unjudged == ["b"] and "cannot judge" in found.notes[0]
        assert np.diff(found.start_interval) > 5 * np.diff(seen.start_interval)
    (tmp_path / "slip.csv").write_text("state,action\na,go\nB,wait\n")
    for slip in ({"a": "go", "B": "wait"}, tmp_path / "slip.csv"):
        with pytest.raises(ValueError, match="no state 'B'"):
            valiter.evaluate(fit, slip, 0.9)
    log.to_csv(tmp_path / "counts.csv")
    asked = ["evaluate", tmp_path / "counts.csv", "--gamma", 0.9, "--json", "--policy"]
    assert json.loads(command(*asked, tmp_path / "rule.csv"))["unjudged"] == ["b"]
    assert json.loads(command(*asked, "logged"))["improvement_interval"] == [0, 0]


def test_matrices_of_counts_go_the_way_of_a_log():
    rng = np.random.default_rng(6)
    log = steps(rng, model := random_model(rng), 300, noise=0).astype({"action": str})
    tables = {action: pd.crosstab(it.state, it.next_state) for action, it in log.groupby("action")}
    rewards = pd.DataFrame(model[1], columns=["0", "1"]).rename_axis("state")
    expected = valiter.solve(MDP.from_log(log), 0.9)
    for fit in (MDP.from_arrays(tables, rewards), MDP.from_table(tables | {"rewards": rewards})):
        assert valiter.solve(fit, 0.9).start_interval == pytest.approx(expected.start_interval)


def test_the_uncertainty_stands_before_the_bound_everywhere(tmp_path):
    rng = np.random.default_rng(7)
    log = steps(rng, random_model(rng), 300)
    log.to_excel(str(path := tmp_path / "log.xlsx"), index=False)
    best = valiter.solve(MDP.from_log(log), 0.9)
    asked = ["solve", path, "--format", "log", "--gamma", 0.9]
    printed = command(*asked, "--out", tmp_path / "a.csv", "--report", tmp_path / "a.html")
    for text in (printed, best._repr_html_(), repr(best)):
        assert 0 < text.index("90% interval") < max(text.find("within"), text.find("bound"))
    assert "of the truth" not in printed and "90% interval" in (tmp_path / "a.html").read_text()
    found = json.loads(command(*asked, "--json"))
    best.save(tmp_path / "a.npz")
    for saved in (found, np.load(tmp_path / "a.npz")):
        assert saved["start_interval"] == pytest.approx(best.start_interval)
    for table in (found, pd.read_csv(tmp_path / "a.csv"), best.to_frame()):
        assert list(table["observations"]) == best.observations.tolist()
        assert list(table["chance_best"]) == pytest.approx(best.chance_best)
    assert "knew more than the state says" in found["notes"][-1]


def test_settings_that_do_not_apply_are_refused():
    fit = MDP.from_log(counted(("a", "go", "a", 1, 9)))
    for mdp, settings, cause in [
        (valiter.model("forest"), {"level": 0.8}, "only to a model from a log"),
        (fit, {"level": 90}, "between 0 and 1"),
        (fit, {"temperature": 1}, "as_exact=True"),
    ]:
        with pytest.raises(ValueError, match=cause):
            valiter.solve(mdp, 0.9, **settings)
    with pytest.raises(ValueError, match="equally long"):
        MDP.from_log(counted(("a", "go", "a", 1, 9)).assign(duration=2))
    for forecast in (lambda: valiter.Chain(fit), lambda: valiter.solve(fit, 0.9).trace(3)):
        with pytest.warns(valiter.ModelNote, match="among 9 counted steps to be the true"):
            forecast()
    assert valiter.solve(valiter.model("forest"), 0.9).start_interval is None
    for rows, cause in [
        ("a,go,a,1,2.5", "row 1: the count is 2.5"),
        ("a,go,a,,2", "row 1: cost is empty"),
        ("a,go,a,inf,2", "row 1: cost .* finite"),
        ("a,go,A,1,2", "'A' .* only in case"),
    ]:
        with pytest.raises(ValueError, match=cause):
            MDP.from_log(pd.read_csv(io.StringIO("state,action,next_state,cost,count\n" + rows)))
