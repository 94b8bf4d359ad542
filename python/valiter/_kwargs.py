"""An environment's keyword arguments as settings, which TOML must be able to hold."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

#: A table with only this key stands for a literal that TOML lacks, such as None or a tuple.
PYTHON = "python"


def encoded(kwargs: Any) -> Any:
    """`kwargs` as a setting, or None if some of them are objects that no text gives back."""
    if not isinstance(kwargs, Mapping):
        return kwargs
    with suppress(ValueError, SyntaxError, RecursionError):
        return {name: _encoded(value) for name, value in kwargs.items()}
    return None


def decoded(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments that a setting holds. Reading a literal runs no code."""
    return {
        name: ast.literal_eval(value[PYTHON]) if _is_literal(value) else value
        for name, value in kwargs.items()
    }


def _is_literal(value: Any) -> bool:
    return type(value) is dict and value.keys() == {PYTHON}


def _encoded(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if _is_plain(value) and not _is_literal(value):
        return value
    if type(value) not in (type(None), tuple, list, dict, set, int, bytes):
        raise ValueError("an object")
    if ast.literal_eval(text := repr(value)) != value:
        raise ValueError("an object within")
    return {PYTHON: text}


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Whether it comes back from a TOML file as it was. A table there loses its order."""
    if type(value) is dict:
        is_named = all(type(key) is str for key in value) and list(value) == sorted(value)
        return is_named and _is_plain(list(value.values()), depth)
    if type(value) is list:
        return depth < 3 and all(_is_plain(item, depth + 1) for item in value)
    return type(value) in (bool, float, str) or (type(value) is int and abs(value) < 2**63)
