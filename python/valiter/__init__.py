"""Solve a Markov decision process exactly when its model is known, and learn it when it is not."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import __version__

# Names load on first use, so that the `valiter` command starts without importing NumPy.
_MODULES = {
    "Agent": "_learning",
    "Chain": "_chains",
    "Estimate": "_estimates",
    "Evaluation": "_solving",
    "MDP": "_models",
    "ModelNote": "_models",
    "NotCertified": "_solving",
    "Real": "_variables",
    "Sensitivity": "_sensitivity",
    "Simulation": "_simulations",
    "Solution": "_solving",
    "Trajectory": "_chains",
    "evaluate": "_solving",
    "load": "_learning",
    "model": "_sources",
    "play": "_playing",
    "read": "_sources",
    "sensitivity": "_sensitivity",
    "solve": "_solving",
    "report": "_studies",
    "resume": "_learning",
    "sweep": "_studies",
    "train": "_learning",
}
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
