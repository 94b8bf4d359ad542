"""From a file or a data frame to a built model, beside what a user would write with the peers.

Every peer ends with a pairs x states SciPy matrix whose rows were checked to sum to 1, the
expected rewards and the labels. Give words, such as ``shuffled``, to run only some workloads.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

import valiter

LABELS = ("state", "action", "next_state")
# States, actions, successors, and whether the rows are shuffled.
TABLES = {
    "sorted, 1e7 rows, 1e5 states": (100_000, 10, 10, False),
    "shuffled, 1e7 rows, 1e5 states": (100_000, 10, 10, True),
    "tall, 1e7 rows, 1e6 states": (1_000_000, 2, 5, False),
    "small, 1e3 rows": (50, 4, 5, False),
}


def make_table(states: int, actions: int, successors: int, shuffled: bool) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    pairs = np.arange(states * actions).repeat(successors)
    chances = rng.multinomial(10_000 - successors, [1 / successors] * successors, states * actions)
    frame = pl.DataFrame(
        {
            "state": pairs // actions,
            "action": pairs % actions,
            "next_state": rng.integers(states, size=len(pairs)),
            "probability": (chances.ravel() + 1) / 10_000,
            "reward": rng.normal(0, 100, len(pairs)).round(2),
        }
    )
    frame = frame.sample(fraction=1, shuffle=True, seed=0) if shuffled else frame
    words = {"state": "stock_{}", "action": "order_{}", "next_state": "stock_{}"}
    return frame.with_columns(pl.format(word, name).alias(name) for name, word in words.items())


def assemble(labels: Any, state: Any, action: Any, successor: Any, p: Any, reward: Any) -> Any:
    actions = int(action.max()) + 1
    pair = state.astype(np.int32, copy=False) * np.int32(actions) + action.astype(np.int32)
    P = sparse.csr_matrix((p, (pair, successor)), shape=(len(labels) * actions, len(labels)))
    assert np.allclose(P.sum(axis=1), 1)
    return labels, np.arange(P.shape[0]) // actions, P, np.bincount(pair, p * reward)


def from_pandas(frame: pd.DataFrame) -> Any:
    codes, labels = pd.factorize(pd.concat([frame["state"], frame["next_state"]]))
    state, successor = np.split(codes, 2)
    numbers = frame["probability"].to_numpy(), frame["reward"].to_numpy()
    return assemble(labels, state, pd.factorize(frame["action"])[0], successor, *numbers)


def read_pandas(path: Path) -> Any:
    return from_pandas(pd.read_csv(path, engine="pyarrow", dtype_backend="pyarrow"))


def read_arrow(path: Path) -> Any:
    table = pyarrow.csv.read_csv(path)
    both = pa.chunked_array(table["state"].chunks + table["next_state"].chunks)
    coded = both.dictionary_encode().combine_chunks()
    action = table["action"].dictionary_encode().combine_chunks().indices.to_numpy()
    state, successor = np.split(coded.indices.to_numpy(), 2)
    numbers = table["probability"].to_numpy(), table["reward"].to_numpy()
    return assemble(coded.dictionary, state, action, successor, *numbers)


def read_polars(path: Path) -> Any:
    states, actions = pl.Categories.random(), pl.Categories.random()
    kinds = map(pl.Categorical, (states, actions, states))
    frame = pl.read_csv(path, schema_overrides=dict(zip(LABELS, kinds, strict=True)))
    columns = [column.to_physical().to_numpy() for column in frame.get_columns()]
    return assemble(frame["state"].unique().sort(), *columns), frame["state"]


def polars_model(result: Any) -> Any:
    (_, *rest), column = result
    distinct = column.unique()
    return distinct.gather(distinct.to_physical().arg_sort()).cast(pl.String), *rest


def fingerprint(labels: Any, owners: Any, P: Any, rewards: Any) -> float:
    """A sum over the whole model that does not depend on the order of its states."""
    weights = np.sin([int(str(label).removeprefix("stock_")) for label in labels])
    return float(weights[owners] @ (100 * (P @ weights) + rewards))


def our_model(mdp: valiter.MDP, folder: Path) -> Any:
    mdp.save(folder / "check.npz")
    arrays = np.load(folder / "check.npz")
    return mdp.states, arrays["states"], sparse.load_npz(folder / "check.npz"), arrays["rewards"]


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of two runs, or of as many as fit in a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1:
        result = None
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def race(name: str, ours: Callable[[], Any], peers: dict[str, Any], folder: Path) -> None:
    seconds, mdp = best_time(ours)
    expected = fingerprint(*our_model(mdp, folder))
    print(f"{name}: valiter {seconds:.4g} s", flush=True)
    for peer, work in peers.items():
        theirs, result = best_time(work)
        model = polars_model(result) if peer == "Polars" else result
        assert np.isclose(fingerprint(*model), expected, rtol=1e-9), f"{peer} disagrees"
        print(f"    {peer} {theirs:.4g} s, ratio {theirs / seconds:.2f}", flush=True)


def peak_megabytes(path: Path, call: str) -> float:
    """What one read adds to the peak memory of a fresh process. Linux only."""
    code = f"""from reading import *
peak = lambda: int(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])
before = peak(); {call}({str(path)!r}); print(peak() - before)"""
    run = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    return int(run) / 1024


def tables(name: str, folder: Path) -> None:
    path = folder / "model.csv"
    make_table(*TABLES[name]).write_csv(path)
    readers = {"pandas": read_pandas, "pyarrow": read_arrow, "Polars": read_polars}
    peers = {peer: lambda read=read: read(path) for peer, read in readers.items()}
    race(f"CSV, {name}", lambda: valiter.read(path), peers, folder)
    if name.startswith("sorted") and sys.platform == "linux":
        ours, theirs = peak_megabytes(path, "valiter.read"), peak_megabytes(path, "read_pandas")
        size = path.stat().st_size / 2**20
        print(f"    peak memory {ours:.0f} MB, pandas {theirs:.0f} MB, for {size:.0f} MB of text")


def frames(folder: Path) -> None:
    frame = make_table(100_000, 10, 10, False).to_pandas()
    peers = {"pandas": lambda: from_pandas(frame)}
    race("from_table, 1e7 rows", lambda: valiter.MDP.from_table(frame), peers, folder)


def arrays(folder: Path) -> None:
    for family in ("garnet", "timber"):
        path = folder / "model.npz"
        valiter.model(family, states=100_000 if family == "garnet" else 1_000_000).save(path)
        P, stored = sparse.load_npz(path), np.load(path)
        rest = [stored[name] for name in ("rewards", "states", "actions")]
        seconds, _ = best_time(lambda P=P, rest=rest: valiter.MDP.from_pairs(P, *rest))
        print(f"from_pairs, {family}, {P.nnz:.1e} non-zeros: {1e9 * seconds / P.nnz:.2f} ns each")

        def load(path: Path = path) -> Any:
            P, stored = sparse.load_npz(path), np.load(path)
            assert np.allclose(P.sum(axis=1), 1) and len(stored["actions"]) == P.shape[0]
            return range(P.shape[1]), stored["states"], P, stored["rewards"]

        race(f"npz, {family}", lambda path=path: valiter.read(path), {"SciPy": load}, folder)


def drn(folder: Path) -> None:
    import stormpy

    path, rng, states = folder / "model.drn", np.random.default_rng(0), 100_000
    with path.open("w") as file:
        file.write(f"@type: MDP\n@parameters\n\n@reward_models\nr\n@nr_states\n{states}\n")
        file.write(f"@nr_choices\n{4 * states}\n@model\n")
        for state in range(states):
            file.write(f"state {state} [0]{' init' * (state == 0)}\n")
            for action, first in enumerate(rng.integers(states - 5, size=4)):
                file.write(f"\taction {action} [{first % 7}]\n")
                file.writelines(f"\t\t{first + step} : 0.2\n" for step in range(5))
    ours, mdp = best_time(lambda: valiter.read(path))
    theirs, model = best_time(lambda: stormpy.build_model_from_drn(path))
    assert (mdp.n_states, our_model(mdp, folder)[2].nnz) == (model.nr_states, model.nr_transitions)
    print(f"DRN, 2e6 transitions: valiter {ours:.4g} s")
    print(f"    Storm {theirs:.4g} s, ratio {theirs / ours:.2f}")


def main() -> None:
    workloads = {name: lambda folder, name=name: tables(name, folder) for name in TABLES}
    workloads |= {"frames": frames, "arrays": arrays, "drn": drn}
    for name, run in workloads.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                run(Path(folder))


if __name__ == "__main__":
    main()
