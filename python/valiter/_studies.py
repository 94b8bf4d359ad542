"""Many runs at once, and reports on them."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any

from . import _native
from ._learning import _exit_on_sigterm, _problem
from ._models import MDP

Path = str | os.PathLike[str]


def sweep(
    study: Path | Mapping[str, Any],
    out: Path,
    *,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> dict[str, list[Any]]:
    """Run environments x algorithms x settings x seeds on all cores, each in a folder under `out`.

    Calling it again finishes only what is missing. A run that fails does not stop the others.
    An environment whose code, arguments or data have changed gets new runs.

    Args:
        study: A TOML file, or a dict with the same keys. In a dict, an environment may also be an
            `MDP`, or a function that makes a Gymnasium environment.
        workers: How many runs go on at once; by default, one for each core.
        ray: The address of a Ray cluster to run on. "auto" finds one, or takes the program's own.

    Returns:
        Columns for a data frame, with a row for each run: its environment, algorithm, seed, the
        settings from grids, its evaluation, seconds, folder, and the `error` if it failed. Where
        environments share a name, `variant` tells them apart.
    """
    objects: list[tuple[object, str | None]] = []
    if isinstance(study, Mapping):
        study = dict(study)
        for key in {"environment", "environments"} & study.keys():
            given = study[key] if isinstance(study[key], list | tuple) else [study[key]]
            problems = [_problem(env) for env in given]
            study[key] = [problem for problem in problems if isinstance(problem, str)]
            objects += [
                (problem, env._name if isinstance(env, MDP) else None)
                for env, problem in zip(given, problems, strict=True)
                if not isinstance(problem, str)
            ]
    with _exit_on_sigterm(True):
        rows = _native.sweep(study, objects, out, workers or 0, ray, progress)
    if failed := [row for row in rows if row["error"]]:
        first = f"{failed[0]['folder']}: {failed[0]['error']}"
        warnings.warn(f"{len(failed)} of {len(rows)} runs failed; the first, {first}", stacklevel=2)
    names = dict.fromkeys(name for row in rows for name in row)
    variants = {(row["environment"], row["variant"]) for row in rows}
    if len(variants) == len(dict(variants)):
        names.pop("variant", None)
    return {name: [row.get(name) for row in rows] for name in names}


def report(*runs: Path, out: Path = "report.html") -> dict[str, Any]:
    """Write one HTML page that compares the runs in these folders, or below them, over seeds.

    Returns:
        What `valiter report --json` prints: how many runs are `planned`, `finished`, `unfinished`
        and `not_started`, the `failed` ones with their causes, and the figures of the `groups`.
    """
    facts: dict[str, Any] = json.loads(_native.report(runs, out))
    return facts
