"""How often an interval from a log holds the truth, the regret beside plain counting's, and speed.

Give ``tuned``, ``checked``, ``unseen``, ``speed`` or a family's name to run only those, and a
number for the logs of each family and length. Each log is of a new true model, which NumPy solves.
"""

import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from logs_models import CHECKED, TUNED, UNSEEN, Truth
from reading import best_time

import valiter

# The steps of a log, for each state and action of its model.
LENGTHS = (5, 20, 200)
DRAWS = 100


def trial(truth: Truth, rng: np.random.Generator, length: int) -> dict[str, Any]:
    log = truth.log(rng, length * truth.behaviour.size)
    fit = valiter.MDP.from_log(log)
    states, actions = (np.array(list(map(int, it))) for it in (fit.states, fit.actions))
    is_average = truth.gamma == 1 and not truth.ends
    question = {"criterion": "average"} if is_average else {"gamma": truth.gamma}
    question |= {"threads": 1, "progress": False}

    def earned(choices: Any) -> float:
        """In a state that the log lacks, a policy behaves as the log would have."""
        policy, acts = truth.behaviour.copy(), choices >= 0
        policy[states[acts]] = np.eye(policy.shape[1])[actions[choices[acts]]]
        return float(fit.start @ truth.values(policy)[states])

    best = valiter.solve(fit, draws=DRAWS, seed=int(rng.integers(2**32)), **question)
    counted = valiter.solve(fit, as_exact=True, **question)
    q, seen = truth.q(), fit.observations
    value, optimum = (
        earned(best.policy),
        fit.start @ truth.values(np.eye(q.shape[1])[q.argmax(1)])[states],
    )

    # A rule that was fixed beforehand: the behaviour, with the odds of its actions moved a little.
    rule = truth.behaviour * rng.uniform(0.5, 2, truth.behaviour.shape)
    rule /= rule.sum(axis=1, keepdims=True)
    shares = rule[np.ix_(states, actions)]
    judged = valiter.evaluate(fit, shares / shares.sum(axis=1, keepdims=True), **question)
    logged, acts = truth.behaviour.copy(), seen.sum(axis=1) > 0
    logged[states[acts]] = 0
    logged[np.ix_(states[acts], actions)] = seen[acts] / seen[acts].sum(axis=1, keepdims=True)

    def holds(interval: Any, figure: float) -> float:
        slack = 1e-6 * abs(figure)
        return np.nan if interval is None else interval[0] - slack <= figure <= interval[1] + slack

    rivals = np.where(seen > 0, q[np.ix_(states, actions)], -np.inf)
    is_best = q[states, actions[best.policy]] >= rivals.max(axis=1) - 1e-9
    has_choice = ((seen > 0).sum(axis=1) > 1) & (np.ptp(q, axis=1)[states] > 1e-9)
    return {
        "best": holds(best.start_interval, value),
        "too high": value < best.start_interval[0],
        "rule": holds(judged.start_interval, fit.start @ truth.values(rule)[states]),
        "gain": holds(best.improvement_interval, value - fit.start @ truth.values(logged)[states]),
        "regret": optimum - value,
        "counting": optimum - earned(counted.policy),
        "chances": np.stack([best.chance_best[has_choice], is_best[has_choice]], axis=1),
    }


def trials(family: Callable[..., Truth], length: int, count: int) -> pd.DataFrame:
    warnings.simplefilter("ignore", valiter.ModelNote)
    rng = np.random.default_rng([zlib.crc32(family.__name__.encode()), length])
    return pd.DataFrame([trial(family(rng), rng, length) for _ in range(count)])


def coverage(title: str, families: list[Any], count: int) -> None:
    print(f"{title}: {count} logs each, of {LENGTHS} steps for each state and action")
    columns = ("best policy, %", "of it too high, %", "a fixed rule, %", "improvement, %")
    print(f"{'':14}" + "".join(f"{name:>20}" for name in (*columns, "regret / counting's")))
    chances, ratios = [], []
    with ProcessPoolExecutor() as pool:
        jobs = [[pool.submit(trials, it, length, count) for length in LENGTHS] for it in families]
        for family, found in zip(families, jobs, strict=True):
            found = [job.result() for job in found]
            shares = ("best", "too high", "rule", "gain")
            cells = [" ".join(f"{100 * it[name].mean():3.0f}" for it in found) for name in shares]
            # Where all actions tie, or both methods are always right, there is nothing to compare.
            regrets = [(it.regret.mean(), it.counting.mean()) for it in found]
            ratios.append([ours / plain if plain > 1e-9 else np.nan for ours, plain in regrets])
            cells.append(" ".join(f"{ratio:4.2f}" for ratio in ratios[-1]))
            print(f"{family.__name__:14}" + "".join(f"{cell:>20}" for cell in cells), flush=True)
            chances += [pair for it in found for pair in it.chances]
    print("regret / counting's, the median:", np.nanmedian(ratios, axis=0).round(2))
    said, right = np.concatenate(chances).T
    table = pd.DataFrame({"said": said, "right": right})
    table = table.groupby(pd.cut(said, [-1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])).mean().round(2)
    print("chance_best, and how often that action was the best:", table.values.tolist(), "\n")


def big_log(states: int, rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    state, action = rng.integers(states, size=rows), rng.integers(4, size=rows)
    frame = pl.DataFrame(
        {
            "unit": rng.permutation(rows),
            "state": state,
            "action": action,
            "next_state": (7 * state + action + rng.integers(10, size=rows)) % states,
            "cost": rng.gamma(2, 50, rows).round(2),
        }
    )
    words = {"state": "wear_{}", "action": "job_{}", "next_state": "wear_{}"}
    return frame.with_columns(
        *(pl.format(word, name).alias(name) for name, word in words.items()),
        unit=pl.col("unit") // 100,
        month=pl.col("unit") % 100,
    )


def grouped(frame: pd.DataFrame) -> pd.DataFrame:
    if "unit" in frame:
        frame = frame.sort_values(["unit", "month"])
        frame["next_state"] = frame.groupby("unit").state.shift(-1)
    return frame.groupby(["state", "action", "next_state"]).cost.agg(["size", "mean", "var"])


def speed(folder: Path) -> None:
    path = folder / "log.csv"
    for states, panel in [(100, {}), (10_000, {}), (100, {"unit": "unit", "time": "month"})]:
        frame = big_log(states, 10_000_000).drop(["next_state"] if panel else ["unit", "month"])
        frame.write_csv(path)
        ours, fit = best_time(lambda panel=panel: valiter.MDP.from_log(path, **panel))
        fast = {"engine": "pyarrow", "dtype_backend": "pyarrow"}
        theirs, counts = best_time(lambda fast=fast: grouped(pd.read_csv(path, **fast)))
        assert fit.observations.sum() == counts["size"].sum()
        name = f"{'a shuffled panel' if panel else 'steps'}, 1e7 rows, {states} states"
        print(f"{name}: valiter {ours:.3g} s, pandas {theirs:.3g} s, ratio {theirs / ours:.2f}")
    rng = np.random.default_rng(0)
    for successors, rows in [(10, 4000), (10, 400_000), (100, 40_000), (100, 400_000)]:
        state, action = rng.integers(100, size=rows), rng.integers(4, size=rows)
        after = (7 * state + action + rng.integers(successors, size=rows)) % 100
        log = {"state": state, "action": action, "next_state": after}
        fit = valiter.MDP.from_log(log | {"reward": rng.normal(np.sin(state + action))})
        seconds, _ = best_time(lambda fit=fit: valiter.solve(fit, 0.95, draws=1000))
        name = f"1,000 draws, 100 states, 4 actions, {successors} successors, {rows} rows"
        print(f"{name}: {seconds:.3g} s")


def main() -> None:
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 200)
    words = [word for word in sys.argv[1:] if not word.isdigit()]
    for title, families in [("tuned", TUNED), ("checked", CHECKED), ("unseen", UNSEEN)]:
        chosen = [it for it in families if not words or {title, it.__name__} & set(words)]
        if chosen:
            coverage(title, chosen, count)
    if not words or "speed" in words:
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder))


if __name__ == "__main__":
    main()
