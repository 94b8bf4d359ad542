"""Times limits, reachability and the soft Bellman equation beside their peers, and checks them.

    benchmarks/run questions [limits] [reach] [soft] [--qvbs FOLDER] [--models beb,csma]

`reach` needs a checkout of the Quantitative Verification Benchmark Set
(github.com/ahartmanns/qcomp), which FOLDER names.
"""

import argparse
import json
import re
import statistics
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import planning_peers as peers
from planning import compare, fastest, milliseconds, row, sound_storm
from scipy import optimize, sparse

import valiter

# Of each model, the largest instance in this range of states is taken.
SIZES = (1000, 300_000)


def budget(states, actions=5, successors=10, gamma=0.95):
    """A random model, and a limit halfway between the least use and the unlimited optimum's."""
    import stormpy
    from stormpy import models

    random, pairs = np.random.default_rng(states), states * actions
    columns = random.integers(states, size=pairs * successors)
    chances = random.dirichlet(np.ones(successors), pairs).ravel()
    P = sparse.csr_matrix((chances, columns, np.arange(pairs + 1) * successors), (pairs, states))
    P.sum_duplicates()
    reward, use = random.random((2, pairs))
    mdp = valiter.MDP.from_pairs(
        P, reward, *np.divmod(np.arange(pairs), actions), start=0, gamma=gamma
    )
    mdp = mdp.with_measures(use=use.reshape(states, actions))
    least = -valiter.solve(mdp, weights={"reward": -1, "use": -1}).start_value
    limit = (least + valiter.solve(mdp).totals["use"]) / 2

    def storm():
        leak = sparse.csr_matrix(np.full((pairs, 1), 1 - gamma))
        ending = sparse.bmat([[gamma * P, leak], [None, sparse.eye(1)]], format="csr")
        problem = peers.storm_model(
            ending, np.append(reward, 0), np.arange(states + 1) * actions, states
        )
        problem.add_reward_model("use", models.SparseRewardModel[float](None, [*use, 0]))
        text = f'multi(R{{"r"}}max=? [F "goal"], R{{"use"}}<={limit:.12f} [F "goal"])'
        question = stormpy.parse_properties(text)[0]
        return lambda: stormpy.model_checking(
            problem, question, only_initial_states=True
        ).get_value(0)

    def highs():
        flow = (sparse.kron(sparse.eye(states), np.ones((1, actions))) - gamma * P.T).tocsr()
        return lambda: -optimize.linprog(-reward, [use], [limit], flow, mdp.start).fun

    def ours():
        return valiter.solve(mdp, limits={"use": limit}).start_value

    # Storm's query is right to 1e-4 by default.
    for name, peer in [("Storm", storm), ("HiGHS", highs)]:
        compare(f"{states:,} states", ours, {name: peer}, ours(), accuracy=1e-3)


def instances(folder, names):
    """For each decision process: its name, its file, its constants and its chances of reaching."""
    for index in sorted(Path(folder).glob("benchmarks/mdp/*/index.json")):
        model, fitting = json.loads(index.read_text("utf-8-sig")), []
        chances = [it["name"] for it in model["properties"] if it["type"] == "prob-reach"]
        for file in model["files"] if chances and (not names or model["short"] in names) else []:
            for instance in file.get("open-parameter-values", []):
                sizes = [
                    it["number"] for it in instance.get("states", []) if it.get("note") == "Storm"
                ]
                values = [
                    f"{it['name']}={json.dumps(it['value'])}" for it in instance.get("values", [])
                ]
                if sizes and isinstance(sizes[0], int) and SIZES[0] <= sizes[0] <= SIZES[1]:
                    fitting.append((sizes[0], index.parent / file["file"], ",".join(values)))
        if fitting:
            yield model["short"], *max(fitting)[1:], chances


def reach(name, file, constants, chances):
    """Both sides get the model that Storm builds, and give the chance from every state."""
    import stormpy
    import stormpy.io

    jani, questions = stormpy.parse_jani_model(str(file))
    if constants:
        jani, questions = stormpy.instantiate_constants(jani, constants, questions)
    formulas = [it.get_raw_formula() for it in questions if it.get_name() in chances]
    for formula in (it for it in formulas if re.match(r"P(min|max)=\?", str(it))):
        # Storm builds no further than the goal, which may be the start.
        problem, path = stormpy.build_model(jani, [formula]), formula.subformula
        if problem.nr_states >= SIZES[0]:
            break
    else:
        return None
    is_until = hasattr(path, "left_subformula")
    sides = [path.left_subformula, path.right_subformula] if is_until else [None, path.subformula]
    for label, side in zip(["safe", "target"], sides, strict=True):
        states = stormpy.model_checking(problem, side or stormpy.parse_properties("true")[0])
        problem.labeling.add_label(label)
        problem.labeling.set_states(label, states.get_truth_values_vector())
    problem.labeling.add_label("unsafe")
    problem.labeling.set_states("unsafe", ~problem.labeling.get_states("safe"))
    with tempfile.TemporaryDirectory() as folder:
        stormpy.io.export_to_drn(problem, f"{folder}/model.drn")
        mdp = valiter.read(f"{folder}/model.drn")
    sense = "min" if "Pmin" in str(formula) else "max"
    avoid = "unsafe" if "unsafe" in mdp.state_sets else None
    ours = partial(valiter.solve, mdp, reach="target", avoid=avoid, minimize=sense == "min")
    candidates = sound_storm(problem, f'P{sense}=? ["safe" U "target"]')
    label = f"{name} of {mdp.n_states:,}, {sense}"
    return compare(label, lambda: ours().values, candidates, ours(tol=1e-9).values)


def bus_engines(miles=90, gamma=0.9999, solves=300):
    """Rust's (1987) model along a path of parameters, as an estimator would ask for it."""
    keep = np.zeros((miles, miles))
    for jump, chance in enumerate([0.39, 0.595, 0.015]):
        np.add.at(keep, (range(miles), np.minimum(np.arange(miles) + jump, miles - 1)), chance)
    P, wear = np.stack([keep, np.tile(keep[0], (miles, 1))]), 0.001 * np.arange(miles)
    path = np.linspace([8, 2], [12, 3], solves) + np.random.default_rng(0).normal(
        0, 0.05, (solves, 2)
    )

    def newton():
        values, eye = np.zeros(miles), np.eye(miles)
        for price, rate in path:
            r = np.stack([-rate * wear, np.full(miles, -price)])
            while True:
                q = r + gamma * (P @ values)
                later = np.logaddexp(*q)
                if np.abs(later - values).max() < 1e-10:
                    break
                shares = np.exp(q - later)
                values = values + np.linalg.solve(
                    eye - gamma * np.einsum("as,ast->st", shares, P), later - values
                )
        return values

    def ours():
        bus = valiter.MDP.from_arrays(P, np.zeros(miles), "ass", gamma=gamma)
        bus = bus.with_measures(engines=np.tile([0, 1], (miles, 1)), wear=np.c_[wear, 0 * wear])
        values = None
        for price, rate in path:
            weights = {"engines": -price, "wear": -rate}
            values = valiter.solve(
                bus, temperature=1, weights=weights, initial_values=values
            ).values
        return values

    (seconds, found), (theirs, truth) = fastest(ours, 1), fastest(newton, 1)
    assert np.abs(found - truth).max() < 2e-6
    row(
        f"{miles} states",
        milliseconds(seconds),
        "NumPy",
        milliseconds(theirs),
        f"**{theirs / seconds:.1f}**",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=["limits", "reach", "soft"])
    parser.add_argument("--qvbs")
    parser.add_argument("--models", type=lambda names: names.split(","))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", valiter.ModelNote)
    if "limits" in arguments.sections:
        for states in (100, 1000):
            budget(states)
    if "reach" in arguments.sections and arguments.qvbs:
        ratios = [reach(*it) for it in instances(arguments.qvbs, arguments.models)]
        ratios = [ratio for ratio in ratios if ratio]
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")
    if "soft" in arguments.sections:
        for miles in (90, 175):
            bus_engines(miles)


if __name__ == "__main__":
    main()
