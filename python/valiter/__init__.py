"""Solve a Markov decision process exactly when its model is known, and learn it when it is not."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__

# Names load on first use, so that the `valiter` command starts without importing NumPy.
_MODULES = {
    "Agent": "_learning",
    "MDP": "_models",
    "ModelNote": "_models",
    "load": "_learning",
    "model": "_models",
    "read": "_models",
    "train": "_learning",
}
__all__ = [
    "MDP",
    "Agent",
    "ModelNote",
    "__version__",
    "load",
    "model",
    "read",
    "train",
]

if TYPE_CHECKING:
    from ._learning import Agent, load, train
    from ._models import MDP, ModelNote, model, read
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'valiter' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
