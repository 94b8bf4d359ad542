"""Solve a Markov decision process exactly when its model is known, and learn it when it is not."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__

# Names load on first use, so that the `valiter` command starts without importing NumPy.
_NAMES = {
    "_chains": ["Chain", "Trajectory"],
    "_estimates": ["Estimate"],
    "_learning": ["Agent", "load", "resume", "train"],
    "_models": ["MDP", "ModelNote"],
    "_playing": ["play"],
    "_sensitivity": ["Sensitivity", "sensitivity"],
    "_simulations": ["Simulation"],
    "_solving": ["Evaluation", "NotCertified", "Solution", "evaluate", "solve"],
    "_sources": ["model", "read"],
    "_studies": ["report", "sweep"],
    "_variables": ["Real"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [
    "Agent",
    "Chain",
    "Estimate",
    "Evaluation",
    "MDP",
    "ModelNote",
    "NotCertified",
    "Real",
    "Sensitivity",
    "Simulation",
    "Solution",
    "Trajectory",
    "__version__",
    "evaluate",
    "load",
    "model",
    "play",
    "read",
    "report",
    "resume",
    "sensitivity",
    "solve",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from ._chains import Chain, Trajectory
    from ._estimates import Estimate
    from ._learning import Agent, load, resume, train
    from ._models import MDP, ModelNote
    from ._playing import play
    from ._sensitivity import Sensitivity, sensitivity
    from ._simulations import Simulation
    from ._solving import Evaluation, NotCertified, Solution, evaluate, solve
    from ._sources import model, read
    from ._studies import report, sweep
    from ._variables import Real
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'valiter' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
