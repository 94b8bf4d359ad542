"""What each command and function costs, on a small model, a large one and one ten times larger.

It has no peers: the yardsticks are the solver's own time, and the growth from one size to the next.
"""

import argparse
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import valiter

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "target" / "release" / "valiter"
GAMMA = 0.95
Job = tuple[str, Callable[[], object]]


def seconds(work: Callable[[], object]) -> float:
    """The best of as many repeats as fit in half a second."""
    times: list[float] = []
    while sum(times) < 0.5 and len(times) < 20:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def costs(states: int) -> valiter.MDP:
    """Three actions with three random successors each, under text labels."""
    random, rows = np.random.default_rng(0), np.arange(9 * states)
    names = np.char.add("site ", np.arange(states).astype(str))
    table = {
        "state": names[rows // 9],
        "action": np.array(["wait", "service", "replace"])[rows // 3 % 3],
        "next_state": names[random.integers(states, size=len(rows))],
        "probability": np.array([0.25, 0.125, 0.625])[rows % 3],
        "cost": random.integers(10_000, size=len(rows)) / 100,
    }
    return valiter.MDP.from_table(table, gamma=GAMMA)


def command(line: str, program: tuple[object, ...] = (COMMAND,)) -> Callable[[], object]:
    words, quiet = [*map(str, program), *line.split()], subprocess.DEVNULL
    return lambda: subprocess.run(words, stdout=quiet, stderr=quiet, check=True)


def shell(mdp: valiter.MDP) -> Iterator[Job]:
    steps = 10 * mdp.n_states
    learn = f"--steps {steps} --eval-every 0 --quiet"
    for line in [
        f"solve m.csv --gamma {GAMMA}",
        "solve m.npz",
        "solve m.npz --all",
        "solve m.npz --all --q",
        "solve m.npz --json",
        "solve m.npz --out d.csv",
        "solve m.npz --out d.npz",
        "solve m.npz --report d.html",
        "evaluate m.npz --policy d.csv",
        "evaluate m.npz --policy d.csv --objectives",
        "chain m.npz --policy d.csv --all",
        "chain m.npz --policy d.csv --episodes STATES --steps 10",
        "chain m.npz --policy d.csv --episodes STATES --steps 10 --json",
        "convert m.csv n.npz",
        "convert m.npz n.csv",
        "train q-learning m.npz --out run --overwrite",
        "resume run",
        "evaluate m.npz --policy run",
        "play run --episodes STATES --max-episode-steps 10",
        "export run",
        "report run",
    ]:
        whole = f"{line} {learn}" if line.startswith("train") else line
        yield line, command(whole.replace("STATES", str(mdp.n_states)))


def python(mdp: valiter.MDP) -> Iterator[Job]:
    best = valiter.solve(mdp)
    by_label = dict(zip(mdp.states, [mdp.actions[action] for action in best.policy], strict=True))
    chain, states = valiter.Chain(mdp, best), np.arange(mdp.n_states)
    matrix, rewards, pairs = chain.pair_matrix, chain.pair_rewards, chain.pairs
    learn = {"steps": 10 * mdp.n_states, "eval_every": 0, "progress": False}
    agent = valiter.train("q-learning", mdp, **learn)
    agent.save("agent.safetensors")

    frame, by_action = pd.read_csv("m.csv"), [matrix[action::3] for action in range(3)]

    def around(state: int, step: int) -> list[tuple[float, int, float]]:
        return [(0.5, (state + step) % len(states), 1.0), (0.5, state, 0.0)]

    def unread(name: str) -> Callable[[], object]:
        return lambda: getattr(type(best)(mdp, best._native), name)

    yield from {
        "read, CSV": lambda: valiter.read("m.csv"),
        "read, npz": lambda: valiter.read("m.npz"),
        "from_table, pandas": lambda: valiter.MDP.from_table(frame),
        "from_arrays, sparse": lambda: valiter.MDP.from_arrays(by_action, rewards.reshape(-1, 3)),
        "from_function, 2 actions": lambda: valiter.MDP.from_function(0, [1, 2], around),
        "from_pairs": lambda: valiter.MDP.from_pairs(matrix, rewards, *pairs.T),
        "from_pairs, with labels": lambda: valiter.MDP.from_pairs(
            matrix, rewards, *pairs.T, state_labels=mdp.states
        ),
        "mdp.save, CSV": lambda: mdp.save("n.csv"),
        "mdp.save, npz": lambda: mdp.save("n.npz"),
        "solve": lambda: valiter.solve(mdp),
        "best.q": unread("q"),
        "best.next_best_cost": unread("next_best_cost"),
        "best.tied_actions": unread("tied_actions"),
        "best.to_frame": best.to_frame,
        "best.save, CSV": lambda: best.save("d.csv"),
        "best in a notebook": best._repr_html_,
        "pickle and unpickle the solution": lambda: pickle.loads(pickle.dumps(best)),
        "evaluate, an array": lambda: valiter.evaluate(mdp, best.policy),
        "evaluate, a list of labels": lambda: valiter.evaluate(mdp, list(by_label.values())),
        "evaluate, a dict": lambda: valiter.evaluate(mdp, by_label),
        "evaluate, an agent, and its regret": lambda: valiter.evaluate(mdp, agent).regret,
        "chain.matrix": lambda: valiter.Chain(mdp, best).matrix,
        "chain.stationary": chain.stationary,
        "chain.sample, an episode a state": lambda: chain.sample(mdp.n_states, 10, seed=0),
        "train": lambda: valiter.train("q-learning", mdp, **learn),
        "agent.predict, every state": lambda: agent.predict(states),
        "agent.save": lambda: agent.save("agent.safetensors"),
        "load": lambda: valiter.load("agent.safetensors"),
    }.items()


def rust() -> dict[str, float]:
    """The library's own calls, timed by crates/valiter/examples/timing.rs."""
    timing = COMMAND.parent / "examples" / "timing"
    lines = subprocess.check_output([timing, "m.csv", "m.npz"], text=True).splitlines()
    return {name: float(took) for name, took in (line.split("\t") for line in lines)}


def measure(states: int, only: str) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        mdp = costs(states)
        mdp.save("m.npz")
        command("convert m.npz m.csv")()
        found = {
            "Shell": lambda: {name: seconds(work) for name, work in shell(mdp)},
            "Python": lambda: {name: seconds(work) for name, work in python(mdp)},
            "Rust": rust,
        }
        return {name: work() for name, work in found.items() if only in ("all", name.lower())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument("--only", choices=["shell", "python", "rust"], default="all")
    parser.add_argument("--no-build", action="store_true", help="use target/release as it is")
    given = parser.parse_args()
    warnings.simplefilter("ignore", valiter.ModelNote)
    if not given.no_build:
        build = ["cargo", "build", "--release", "--workspace", "--bins", "--examples"]
        subprocess.run(build, cwd=ROOT, check=True)

    small = f"solve {ROOT / 'examples' / 'machine.csv'} --gamma {GAMMA}"
    print(f"A small file, on {os.cpu_count()} cores:")
    for name, program in [("cargo", (COMMAND,)), ("pip", (sys.executable, "-m", "valiter"))]:
        print(f"  the {name} command takes {1000 * seconds(command(small, program)):.1f} ms")
    tables = [measure(states, given.only) for states in given.sizes]
    for interface, jobs in tables[0].items():
        print(f"\n| {interface}, ms |", " | ".join(f"{size:,}" for size in given.sizes), "|")
        print("|---" * (len(tables) + 1) + "|")
        for job in jobs:
            times = [1000 * table[interface][job] for table in tables]
            print(f"| {job} |", " | ".join(f"{float(f'{ms:.2g}'):g}" for ms in times), "|")


if __name__ == "__main__":
    main()
