"""Times exact answers beside the fastest accurate peer, and checks them.

    benchmarks/run planning [SECTION ...] [--models garnet,maze] [--gammas 0.99]

Peers run in forked processes, so that a slow one can be cut off; this needs Linux.
"""

import argparse
import ctypes
import multiprocessing
import signal
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import planning_peers as peers
from planning_models import FAMILIES, following, shuffled

import valiter

# Seconds allowed to a peer until one has finished; a later one gets no longer than the best.
FIRST_LIMIT = 20.0


def fastest(call, seconds=0.3):
    """The shortest of the runs that fit in `seconds`, and the result."""
    times, end = [], time.perf_counter() + seconds
    while not times or (time.perf_counter() < end and len(times) < 20):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def time_peer(prepare, limit, pipe):
    runs, end = [], time.perf_counter() + 0.3
    while not runs or (time.perf_counter() < end and len(runs) < 20):
        started = time.perf_counter()
        solve = prepare()
        prepared = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, limit)
        result = solve()
        runs.append((time.perf_counter() - prepared, time.perf_counter() - started))
        signal.setitimer(signal.ITIMER_REAL, 0)
    pipe.send((*np.min(runs, axis=0), np.asarray(result)))


def race(candidates, truth, accuracy):
    """The fastest accurate candidate, its time, and the best time with the building included."""
    best, whole = ("none within", FIRST_LIMIT), float("inf")
    for name, prepare in candidates.items():
        receiver, sender = multiprocessing.Pipe(duplex=False)
        limit = 1.2 * best[1] + 0.05 if whole < float("inf") else FIRST_LIMIT
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=time_peer, args=(prepare, limit, sender))
        child.start()
        sender.close()
        try:
            solving, total, result = receiver.recv()
            if np.abs(result - truth).max() <= accuracy:
                best = min(best, (name, solving), key=lambda entry: entry[1])
                whole = min(whole, total)
        except EOFError:
            pass
        child.join()
    return *best, whole if whole < float("inf") else FIRST_LIMIT


class Result(NamedTuple):
    """Our time, the fastest peer and its time, and the best peer's time with its building."""

    ours: float
    peer: str
    theirs: float
    whole: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def measure(label, ours, candidates, truth, accuracy=1.01e-6):
    seconds, result = fastest(ours)
    assert np.abs(result - truth).max() <= accuracy, f"our answer is wrong for {label}"
    return Result(seconds, *race(candidates, truth, accuracy))


def milliseconds(seconds):
    return f"{float(f'{seconds * 1e3:.3g}'):g}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(label, *task, **options):
    found = measure(label, *task, **options)
    ours, theirs = milliseconds(found.ours), milliseconds(found.theirs)
    row(label, ours, found.peer, theirs, f"**{found.ratio:.1f}**")
    return found.ratio


def optimum(model, mdp, gamma):
    """Our values at a tight tolerance, checked by one backup in NumPy's extended precision."""
    values = valiter.solve(mdp, gamma, tol=1e-9).values
    q = model.r + gamma * (model.P.astype(np.longdouble) @ values.astype(np.longdouble))
    assert np.abs(np.maximum.reduceat(q, model.starts) - values).max() < 1e-8 * (1 - gamma)
    return values


def discounted(models, gammas):
    for name, model in models:
        (building, mdp), results = fastest(model.ours), []
        for gamma in gammas:
            candidates = {
                "QuantEcon mpi": partial(peers.quantecon, model, gamma, "mpi"),
                "QuantEcon mpi-100": partial(peers.quantecon, model, gamma, "mpi", 100),
                "QuantEcon pi": partial(peers.quantecon, model, gamma, "pi"),
                "Storm": partial(peers.storm, model, gamma),
                "Storm topological": partial(peers.storm, model, gamma, "TOPOLOGICAL"),
                "Storm pi": partial(peers.storm, model, gamma, "POLICY_ITERATION"),
            }
            # The last winner goes first, so that the others can be cut off sooner.
            if results and results[-1].peer in candidates:
                candidates = {results[-1].peer: None} | candidates
            ours = partial(lambda mdp, gamma: valiter.solve(mdp, gamma).values, mdp, gamma)
            results.append(measure(name, ours, candidates, optimum(model, mdp, gamma)))
        cells = [f"**{it.ratio:.1f}** ({milliseconds(it.ours)} ms; {it.peer})" for it in results]
        row(name, *cells, f"{min(it.whole / (building + it.ours) for it in results):.1f}")
        yield from (it.ratio for it in results)


def sound_storm(problem, formula):
    def prepare(method):
        check = peers.storm_check(problem, formula, method)
        return lambda: peers.Later(check())

    methods = ["OPTIMISTIC_VALUE_ITERATION", "SOUND_VALUE_ITERATION", "TOPOLOGICAL"]
    methods += ["INTERVAL_ITERATION"]
    return {f"Storm {m.split('_')[0].lower()}": partial(prepare, m) for m in methods}


def total(label, mdp, candidates, **settings):
    truth = valiter.solve(mdp, 1, tol=1e-8, **settings).values
    return compare(label, lambda: valiter.solve(mdp, 1, **settings).values, candidates, truth)


def shortest_paths():
    import stormpy
    import stormpy.examples.files
    import stormpy.io

    for size in (1024, 40_000, 250_000):
        maze = FAMILIES["maze"][0](size)
        maze = maze._replace(r=1 - maze.r)
        problem = peers.storm_model(maze.P, maze.r, maze.starts, size - 1)
        candidates = sound_storm(problem, 'Rmin=? [F "goal"]')
        yield total(f"maze of {size:,}", maze.ours(), candidates, minimize=True)
    for file, constants, reward, goal in STORM_EXAMPLES:
        path = Path(stormpy.examples.files.testfile_dir, "mdp", file)
        program = stormpy.parse_prism_program(str(path))
        if constants:
            program, _ = stormpy.instantiate_constants(program, constants)
        formula = f'R{{"{reward}"}}max=? [F "{goal}"]'
        problem = stormpy.build_model(program, stormpy.parse_properties(formula, program))
        with tempfile.TemporaryDirectory() as folder:
            stormpy.io.export_to_drn(problem, f"{folder}/model.drn")
            mdp = valiter.read(f"{folder}/model.drn", terminal=goal, reward=reward)
        for sense in ("min", "max"):
            candidates = sound_storm(problem, formula.replace("max", sense))
            label = f"{file} of {mdp.n_states:,}, {sense}"
            yield total(label, mdp, candidates, minimize=sense == "min")


STORM_EXAMPLES = [
    ("coin2.nm", "K=16", "steps", "finished"),
    ("csma2-2.nm", "", "time", "all_delivered"),
    ("firewire.nm", "delay=36,fast=0.5", "time", "elected"),
    ("leader4.nm", "", "rounds", "elected"),
]


def average(models):
    for name, model in models:
        mdp = model.ours()
        ours = partial(lambda mdp: valiter.solve(mdp, criterion="average").gain[0], mdp)
        prepare = partial(peers.mdpsolver_average, model)
        candidates = {f"mdpsolver {method}": partial(prepare, method) for method in ("mpi", "vi")}
        yield compare(name, ours, candidates, ours(), accuracy=2e-6)


def horizon(models, stages=100):
    for name, model in models:
        ours = partial(lambda mdp: valiter.solve(mdp, horizon=stages).values[0], model.ours())
        candidates = {"QuantEcon": partial(peers.quantecon_horizon, model, stages)}
        yield compare(name, ours, candidates, ours())


def chains(models, gamma=0.99):
    for name, model in models:
        process = following(model, valiter.solve(model.ours(), gamma).policy)
        chain = valiter.Chain(process.P, rewards=process.r)
        solvers = ("bicgstab", "spsolve", "lgmres")
        prepare = partial(peers.scipy_evaluation, process, gamma)
        candidates = {f"SciPy {method}": partial(prepare, method) for method in solvers}
        ours = partial(lambda *given: valiter.evaluate(*given).values, chain, None, gamma)
        truth = valiter.evaluate(chain, gamma=gamma, tol=1e-9).values
        yield compare(f"{name}, values", ours, candidates, truth)

        # SciPy is told a recurrent state, which for a class of one would be the whole answer.
        if [len(states) > 1 for states in chain.recurrent_classes] == [True]:
            truth = chain.stationary()
            prepare = partial(peers.scipy_stationary, process, anchor=truth.argmax())
            candidates = {f"SciPy {m}": partial(prepare, m) for m in (*solvers, "eigs")}
            yield compare(f"{name}, stationary", chain.stationary, candidates, truth, 1e-9)


def measure_growth(name, size, is_shuffled, method, pipe):
    def megabytes(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    arrays = shuffled(FAMILIES[name][0](size)) if is_shuffled else None
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the model reused would not be counted.
    before = megabytes("VmRSS")
    parameters = {"actions": 2, "branching": 5} if name == "garnet" else {}
    mdp = arrays.ours() if is_shuffled else valiter.model(name, states=size, **parameters)
    stored = megabytes("VmRSS") - before
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    started = time.perf_counter()
    valiter.solve(mdp, 0.99, method=method)
    spent, peak = time.perf_counter() - started, megabytes("VmHWM") - before
    transitions = int(repr(mdp).split()[-2].replace(",", ""))
    pipe.send((mdp.n_states, transitions, spent * 1e3, stored, peak))


def growth():
    print("\n| growth | States | Transitions | ms | Model, MB | Peak, MB |\n" + "|---" * 6 + "|")
    names, sizes = ("garnet", "maze", "queue"), (10**4, 10**5, 10**6, 10**7)
    tasks = [(name, size, False, "auto") for name in names for size in sizes]
    # The paths that take the most memory.
    tasks += [("garnet", 10**7, False, "krylov"), ("queue", 10**6, True, "krylov")]
    for name, size, is_shuffled, method in tasks:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        task = (name, size, is_shuffled, method, sender)
        multiprocessing.get_context("spawn").Process(target=measure_growth, args=task).start()
        sender.close()
        label = name + ", shuffled" * is_shuffled + f", method `{method}`" * (method != "auto")
        row(label, *(f"{figure:,.0f}" for figure in receiver.recv()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help="default: all")
    parser.add_argument("--models", default=",".join(FAMILIES))
    parser.add_argument("--gammas", default="0.9,0.99,0.999")
    arguments = parser.parse_args()
    gammas = [float(gamma) for gamma in arguments.gammas.split(",")]

    def models(size, arrange=lambda model: model, among=FAMILIES):
        for name in (name for name in arguments.models.split(",") if name in among):
            make, large, small = FAMILIES[name]
            yield name, arrange(make(large if size == "large" else small))

    ordered = set(FAMILIES) - {"garnet", "dense"}
    sections = {
        "small": discounted(models("small"), gammas),
        "large": discounted(models("large"), gammas),
        "shuffled": discounted(models("large", shuffled, ordered), gammas),
        "total": shortest_paths(),
        "average": average(models("large", among={"garnet", "queue", "timber", "replacement"})),
        "horizon": horizon(models("large", among={"garnet", "maze", "queue", "timber", "dense"})),
        "chains": chains(models("large", among={"garnet", "maze", "inventory", "queue", "timber"})),
    }
    warnings.simplefilter("ignore")
    # QuantEcon compiles on first use, which should happen once and outside the timings.
    for model in (FAMILIES["garnet"][0](100), FAMILIES["dense"][0](5)):
        for prepared in (partial(peers.quantecon, model, 0.5, m)() for m in ("mpi", "pi")):
            prepared()
        peers.quantecon_horizon(model, 2)()
    for section in arguments.sections or [*sections, "growth"]:
        if section == "growth":
            growth()
            continue
        columns = ["valiter, ms", "Fastest peer", "Its ms", "Ratio"]
        if section in ("small", "large", "shuffled"):
            columns = [*(f"γ {gamma}" for gamma in gammas), "With building, at least"]
        print()
        row(section, *columns)
        print("|---" * (1 + len(columns)) + "|")
        ratios = list(sections[section])
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
