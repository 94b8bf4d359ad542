"""Many runs at once, and reports on them."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Mapping
from typing import Any

from . import _native
from ._kwargs import encoded
from ._learning import Agent, _exit_on_sigterm, _problems
from ._models import MDP, Path

_KWARGS = ("env_kwargs", "eval_env_kwargs")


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
            `MDP`, or a function that makes a Gymnasium environment; so may `eval_env`, outside a
            grid; and `init` may be an agent.
        workers: How many runs go on at once; by default, one for each core.
        ray: The address of a Ray cluster to run on. "auto" finds one, or takes the program's own.

    Returns:
        Columns for a data frame, with a row for each run: its environment, algorithm, seed, the
        settings from grids, its evaluation, seconds, folder, and the `error` if it failed. Where
        environments share a name, `variant` tells them apart.
    """
    objects: list[tuple[object, str | None]] = []
    held_out = None
    if isinstance(study, Mapping):
        study = dict(study)
        shared = {key: study.pop(key) for key in ("eval_env", *_KWARGS) if key in study}
        study, plain = _plain(study, out), {}
        for key in {"environment", "environments"} & study.keys():
            given = study[key] if isinstance(study[key], list | tuple) else [study[key]]
            problems: list[Any] = []
            for env in given:
                plain = dict(shared)
                problem, own = _problems(env, plain)
                if held_out is not None and "eval_env" not in shared:
                    raise ValueError("with several environments, give eval_env or plain arguments")
                problems, held_out = [*problems, problem], own
            study[key] = [problem for problem in problems if isinstance(problem, str)]
            objects += [
                (problem, env._name if isinstance(env, MDP) else None)
                for env, problem in zip(given, problems, strict=True)
                if not isinstance(problem, str)
            ]
        study |= plain
    with _exit_on_sigterm(True):
        rows = _native.sweep(study, objects, held_out, out, workers or 0, ray, progress)
    if failed := [row for row in rows if row["error"]]:
        first = f"{failed[0]['folder']}: {failed[0]['error']}"
        warnings.warn(f"{len(failed)} of {len(rows)} runs failed; the first, {first}", stacklevel=2)
    names = dict.fromkeys(name for row in rows for name in row)
    variants = {(row["environment"], row["variant"]) for row in rows}
    if len(variants) == len(dict(variants)):
        names.pop("variant", None)
    return {name: [row.get(name) for row in rows] for name in names}


def _plain(section: Mapping[str, Any], out: Path, *, is_grid: bool = False) -> dict[str, Any]:
    """A study's `section` with paths for its agents, and with keyword arguments as settings."""

    def setting(name: str, value: Any) -> Any:
        if name == "init" and isinstance(value, Agent):
            return _stored(value, out)
        if name in ("init", "eval_env") and isinstance(value, os.PathLike):
            return os.fspath(value)
        if name in _KWARGS and (value := encoded(value)) is None:
            raise ValueError(f"{name} can hold objects only at the top of a study")
        return value

    def entry(name: str, value: Any) -> Any:
        if is_grid and isinstance(value, list | tuple):
            return [setting(name, one) for one in value]
        if isinstance(value, Mapping) and name not in _KWARGS:
            return _plain(value, out, is_grid=name == "grid")
        return setting(name, value)

    return {name: entry(name, value) for name, value in section.items()}


def _stored(agent: Agent, out: Path) -> str:
    """A file in the study's folder that holds `agent`, and is named after it."""
    (contents,) = agent._native.__getnewargs__()
    path = os.path.join(out, f"init-{hashlib.sha256(contents).hexdigest()[:12]}.safetensors")
    os.makedirs(out, exist_ok=True)
    agent.save(path)
    return path


def report(*runs: Path, out: Path = "report.html") -> dict[str, Any]:
    """Write one HTML page that compares the runs in these folders, or below them, over seeds.

    Returns:
        What `valiter report --json` prints: how many runs are `planned`, `finished`, `unfinished`
        and `not_started`, the `failed` ones with their causes, and the figures of the `groups`.
    """
    facts: dict[str, Any] = json.loads(_native.report(runs, out))
    return facts
