"""Solve a Markov decision process exactly when its model is known, and learn it when it is not."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__

# Names load on first use, so that the `valiter` command starts without importing NumPy.
_MODULES = {
    "Agent": "_learning",
    "load": "_learning",
    "train": "_learning",
}
__all__ = ["Agent", "__version__", "load", "train"]

if TYPE_CHECKING:
    from ._learning import Agent, load, train
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'valiter' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
