"""The keywords for reading a model, as the native readers take them."""

from collections.abc import Mapping
from typing import Any, Literal

from . import _frames, _labels, _native


def options(
    terminal: Any,
    reward: str | Literal[False] | None,
    columns: Mapping[str, object] | None,
    select: Mapping[str, object] | None,
) -> dict[str, Any]:
    return {
        "terminal": terminal_flags(terminal),
        "reward": None if reward is False else reward,
        "needs_no_reward": reward is False,
        "columns": [(ours, str(theirs)) for ours, theirs in (columns or {}).items()],
        "select": [(column, str(value)) for column, value in (select or {}).items()],
        "reward_file": None,
        "underlying_mdp": False,
        "format": None,
        "sheet": [],
        **panel(None, None, None),
    }


def panel(unit: object, time: object, time_step: object) -> dict[str, str | None]:
    given = {"unit": unit, "time": time, "time_step": time_step}
    return {name: None if value is None else str(value) for name, value in given.items()}


def from_frame(frame: Any, reading: dict[str, Any]) -> _native.Model:
    if isinstance(frame, Mapping) and any(map(_frames.is_frame, frame.values())):
        return _native.from_sheets(
            [(str(n), _frames.sheet(it)) for n, it in frame.items()], reading
        )
    frame = _labels.same_rows(frame) if isinstance(frame, Mapping) else frame
    return _native.from_columns(*_frames.sheet(frame), reading)


def terminal_flags(terminal: Any) -> list[str]:
    """`terminal` as the shell takes it."""
    ends = [(_frames.text(state), worth) for state, worth in _labels.ends(terminal)]
    return [name if worth is None else f"{name}={worth!r}" for name, worth in ends]
