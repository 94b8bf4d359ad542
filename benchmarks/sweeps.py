"""How a sweep scales from one worker to all cores, and what a tiny run costs."""

import os
import tempfile
import time
from typing import Any

import valiter

CORES = os.cpu_count() or 1
STUDIES: dict[str, dict[str, Any]] = {
    "q-learning, taxi": {"algorithm": "q-learning", "environment": "taxi", "steps": 50_000_000},
    "ppo, CartPole-v1": {"algorithm": "ppo", "environment": "CartPole-v1", "threads": 1},
    "sarsa, gym:Taxi-v4": {"algorithm": "sarsa", "environment": "gym:Taxi-v4", "steps": 400_000},
}


def timed(study: dict[str, Any], workers: int) -> tuple[float, list[Any]]:
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        runs = valiter.sweep(study, out, workers=workers, progress=False)
        seconds = time.perf_counter() - began
    assert not any(runs["error"])
    return seconds, runs.get("regret") or runs["eval_return"]


print(f"{2 * CORES} seeds, seconds    1 worker {CORES:3} workers  share of linear")
for name, study in STUDIES.items():
    study["seeds"] = 2 * CORES
    (alone, scores), (together, same) = timed(study, 1), timed(study, CORES)
    assert scores == same
    print(f"{name:20}{alone:9.2f} {together:11.2f} {alone / together / CORES:16.0%}")
tiny = {"algorithm": "q-learning", "environment": "frozen-lake", "steps": 10_000, "seeds": 1000}
print(f"1,000 runs of 10,000 steps: {timed(tiny, CORES)[0]:.2f} seconds")
