"""The work that `auto` does on each kind of model. The bound would hide a slow path."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import valiter

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
MODELS = runpy.run_path(BENCHMARKS / "planning_models.py")
RULES = runpy.run_path(BENCHMARKS / "rules_problems.py")
# A change may cost this much more before a figure below has to be justified anew.
SLACK = 1.3

# Passes over the transitions: on the small model at γ 0.99, then on a quarter of the large one at
# γ 0.9 and 0.999, and shuffled at 0.999.
PASSES = {
    "garnet": (8, 7, 9, 9),
    "maze": (26, 7, 32, 32),
    "inventory": (4, 22, 21, 22),
    "queue": (126, 20, 351, 322),
    "timber": (7, 5, 8, 81),
    "dense": (3, 3, 3, 3),
    "replacement": (10, 41, 81, 82),
    "savings": (21, 3, 8, 33),
    "layered": (7, 4, 6, 45),
    "wide": (7, 9, 25, 31),
    "stations": (36, 15, 68, 37),
    "cube": (177, 44, 262, 340),
    "bandit": (2, 2, 2, 2),
    "reservoir": (6, 7, 10, 33),
    "roads": (30, 21, 80, 80),
    "hubs": (30, 33, 224, 330),
    "household": (19, 11, 22, 22),
    "pendulum": (69, 40, 63, 63),
    "products": (11, 23, 11, 36),
    "epidemic": (31, 34, 106, 168),
    "servers": (30, 18, 41, 40),
    "battery": (5, 19, 33, 33),
    "dice": (72, 90, 90, 108),
    "careers": (152, 53, 164, 209),
    "fishery": (22, 19, 34, 29),
    "courier": (23, 8, 9, 10),
    "radio": (52, 42, 136, 131),
}


def passes(mdp, gamma):
    return int(re.search(r"(\d+) passes", valiter.solve(mdp, gamma, explain=True).notes[-1])[1])


def work_on(name):
    make, large, small = MODELS["FAMILIES"][name]
    model = make(large // 4)
    mdp, shuffled = model.ours(), MODELS["shuffled"](model).ours()
    cases = [(make(small).ours(), 0.99), (mdp, 0.9), (mdp, 0.999), (shuffled, 0.999)]
    return [passes(*case) for case in cases]


@pytest.mark.parametrize("name", MODELS["FAMILIES"])
def test_a_family_takes_no_more_passes_than_it_did(name):
    found = work_on(name)
    assert all(now <= SLACK * then for now, then in zip(found, PASSES[name], strict=True)), found


@pytest.mark.parametrize(
    ("name", "sizes", "question", "sweeps"),
    [
        ("de_moor", (3, 2, False), {}, 136),
        ("hendrix", (2, (7, 3), (14, 6)), {"criterion": "average"}, 17),
        ("lost_sales", (4,), {"criterion": "average"}, 44),
        ("savings", (), {}, 128),
    ],
)
def test_rules_take_no_more_sweeps_than_they_did(name, sizes, question, sweeps):
    found = valiter.solve(RULES[name](*sizes), explain=True, **question)
    assert "backups by structure" in found.notes[0] and found.sweeps <= SLACK * sweeps, found.notes


def test_the_rounding_of_long_rows_is_not_taken_for_slow_mixing():
    found = valiter.evaluate(valiter.model("garnet", states=20_000), "uniform", 0.99, explain=True)
    assert found.method == "modified-policy-iteration", found.notes


def test_explaining_changes_only_the_notes():
    mdp = valiter.model("queue", states=2500)
    plain, explained = valiter.solve(mdp, 0.9999), valiter.solve(mdp, 0.9999, explain=True)
    assert (plain.values == explained.values).all() and plain.notes == []
    assert "krylov" in " ".join(explained.notes)
    words = ["solve", "queue:states=2500", "--gamma", "0.9999", "--explain"]
    done = subprocess.run([sys.executable, "-m", "valiter", *words], capture_output=True, text=True)
    assert done.returncode == 0 and all(note in done.stderr for note in explained.notes)
