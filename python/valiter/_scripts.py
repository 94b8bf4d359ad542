"""The model in a Python file that is named on the command line, as in `shop.py:model`."""

from __future__ import annotations

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from difflib import get_close_matches
from pathlib import Path

from . import _native
from ._models import MDP


def model_in(path: Path, name: str) -> _native.Rules | _native.Model:
    """`name` is a model, or a function without arguments that makes one."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if not name:
        raise ValueError(
            f"say which of the file's models to take, as in {path}:model; to learn on an "
            "environment that it defines, name that as gym:MODULE:CLASS"
        )
    sys.path.insert(0, str(path.resolve().parent))
    try:
        # What the file prints must not get into the command's own output.
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name=path.stem)
            model = names[name]() if callable(names.get(name)) else names.get(name)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise ValueError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from None
    if name not in names:
        models = [known for known, value in names.items() if isinstance(value, MDP)]
        hints = [f"; did you mean '{it}'?" for it in models or get_close_matches(name, names, 1)]
        raise ValueError(f"{path} has no '{name}'{''.join(hints[:1])}")
    if not isinstance(model, MDP):
        raise ValueError(f"'{name}' in {path} is a {type(model).__name__}, not an MDP")
    return model._simulated
