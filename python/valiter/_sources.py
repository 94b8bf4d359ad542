"""A model from a file, or from the built-in catalogue."""

from collections.abc import Iterable, Mapping
from os.path import basename
from typing import Any, Literal

from . import _native, _reading
from ._models import MDP, Path
from ._rules import RulesMDP


def read(
    path: Path,
    *,
    start: Any = None,
    terminal: Any = None,
    reward: str | Literal[False] | None = None,
    reward_file: Path | None = None,
    columns: Mapping[str, object] | None = None,
    select: Mapping[str, object] | None = None,
    sheet: str | Iterable[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    underlying_mdp: bool = False,
    format: str | None = None,
    gamma: float | None = None,
    minimize: bool | None = None,
) -> MDP:
    """Reads a transition table, a matrix or a log, as text, a workbook or Parquet; or a DRN, tra,
    Cassandra or npz file. Each keyword is the flag of the same name: `--select idoutcome=0` is
    `select={"idoutcome": 0}`."""
    reading = _reading.options(terminal, reward, columns, select)
    reading.update(reward_file=reward_file, underlying_mdp=underlying_mdp, format=format)
    reading.update(_reading.panel(unit, time, time_step))
    reading["sheet"] = [sheet] if isinstance(sheet, str) else list(map(str, sheet or []))
    if (rules := _native.Rules.read(path)) is not None:
        if given := [name for name, value in reading.items() if value and value != "npz"]:
            raise ValueError(f"{given[0]} does not apply to a model given as rules")
        mdp: MDP = RulesMDP(rules)
    else:
        mdp = MDP(_native.read(path, reading))
    mdp._name = basename(path)
    return mdp._finish(start, gamma, minimize)


def model(
    name: str,
    /,
    *,
    start: Any = None,
    terminal: Any = None,
    gamma: float | None = None,
    **parameters: object,
) -> MDP:
    """A built-in model. `valiter list` shows their names and parameters."""
    given = [
        (key, "\n".join(value) if key == "map" and isinstance(value, list | tuple) else str(value))
        for key, value in parameters.items()
    ]
    mdp = MDP(_native.built_in(name, given))
    if terminal is not None:
        mdp._native.end_at_named(_reading.terminal_flags(terminal))
    written = ",".join(f"{key}={value}" for key, value in given)
    mdp._name = f"{name}:{written}" if 0 < len(written) <= 60 and "\n" not in written else name
    return mdp._finish(start, gamma)
