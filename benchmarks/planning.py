"""Times exact answers beside the fastest accurate peer, and checks them.

    benchmarks/run planning [SECTION ...] [--models garnet,maze] [--gammas 0.99]

Peers run in forked processes, so that a slow one can be cut off; this needs Linux.
"""

import argparse
import multiprocessing
import signal
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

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


def compare(label, ours, candidates, truth, accuracy=1.01e-6, building=None):
    seconds, result = fastest(ours)
    assert np.abs(result - truth).max() <= accuracy, f"our answer is wrong for {label}"
    name, theirs, whole = race(candidates, truth, accuracy)
    cells = [label, f"{seconds * 1e3:.3g}", name, f"{theirs * 1e3:.3g}", f"{theirs / seconds:.1f}"]
    cells += [] if building is None else [f"{whole / (building + seconds):.1f}"]
    print("|", " | ".join(f"{float(c):g}" if "e+" in c else c for c in cells), "|", flush=True)
    return theirs / seconds


def optimum(model, mdp, gamma):
    """Our values at a tight tolerance, checked by one backup in NumPy's extended precision."""
    values = valiter.solve(mdp, gamma, tol=1e-9).values
    q = model.r + gamma * (model.P.astype(np.longdouble) @ values.astype(np.longdouble))
    assert np.abs(np.maximum.reduceat(q, model.starts) - values).max() < 1e-8 * (1 - gamma)
    return values


def discounted(models, gammas):
    for name, model in models:
        building, mdp = fastest(model.ours)
        for gamma in gammas:
            candidates = {
                "QuantEcon mpi": partial(peers.quantecon, model, gamma, "mpi"),
                "QuantEcon mpi-100": partial(peers.quantecon, model, gamma, "mpi", 100),
                "QuantEcon pi": partial(peers.quantecon, model, gamma, "pi"),
                "Storm": partial(peers.storm, model, gamma),
                "Storm topological": partial(peers.storm, model, gamma, "TOPOLOGICAL"),
                "Storm pi": partial(peers.storm, model, gamma, "POLICY_ITERATION"),
            }
            ours = partial(lambda mdp, gamma: valiter.solve(mdp, gamma).values, mdp, gamma)
            truth = optimum(model, mdp, gamma)
            yield compare(f"{name}, γ {gamma}", ours, candidates, truth, building=building)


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


def measure_growth(name, size, parameters, pipe):
    def megabytes(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    before = megabytes("VmRSS")
    mdp = valiter.model(name, states=size, **parameters)
    stored = megabytes("VmRSS") - before
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    seconds, _ = fastest(lambda: valiter.solve(mdp, 0.99).bound)
    pipe.send((repr(mdp)[6:-1], seconds * 1e3, stored, megabytes("VmHWM") - before))


def growth():
    print("\n| growth, γ 0.99 | valiter, ms | Model, MB | Peak, MB |\n|---|---|---|---|")
    families = {"garnet": {"actions": 2, "branching": 5}, "maze": {}, "queue": {}}
    for name, parameters in families.items():
        for size in (10**4, 10**5, 10**6, 10**7):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            task = (name, size, parameters, sender)
            multiprocessing.get_context("spawn").Process(target=measure_growth, args=task).start()
            sender.close()
            sizes, *figures = receiver.recv()
            print(
                f"| {name}: {sizes} |", " | ".join(f"{it:,.0f}" for it in figures), "|", flush=True
            )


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
        builds = " With building |" if section in ("small", "large", "shuffled") else ""
        print(f"\n| {section} | valiter, ms | Fastest peer | Its ms | Ratio |{builds}")
        print("|---" * (5 + bool(builds)) + "|")
        ratios = list(sections[section])
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
