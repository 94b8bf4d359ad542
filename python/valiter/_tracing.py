"""Calls a step function once, on stand-ins, and makes rules of what it returns."""

from __future__ import annotations

import inspect
import json
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from . import _native
from ._containers import Table, Vector, concrete, entries, parameter, varies
from ._symbols import INDEXING, Graph, Label, Symbol, Untraceable, is_flag, is_number, position

_OUTPUTS = ("reward", "cost", "allowed", "terminated")
# A distribution without an end is cut where the rest has less chance than this.
_TAIL = 1e-17
_MOST_OUTCOMES = 1_000_000


def trace(
    step: Callable[..., Any],
    states: Mapping[str, Any],
    actions: Mapping[str, Any],
    parameters: Mapping[str, Any],
) -> _native.Rules:
    graph = Graph()
    definition: dict[str, Any] = {"states": [], "actions": []}
    offered: dict[str, Any] = {"draw": partial(_draw, graph)}
    for kind, given in {"states": states, "actions": actions, "parameters": parameters}.items():
        if not isinstance(given, Mapping):
            raise ValueError(f"{kind} must be a dict by name, such as {{'stock': range(10)}}")
        for name, value in given.items():
            if not (isinstance(name, str) and name.isidentifier()):
                raise ValueError(f"{name!r} cannot be the name of an argument of step")
            if name in offered or kind == "states" and name in _OUTPUTS:
                raise ValueError(f"the name '{name}' in {kind} is already taken; choose another")
            if kind == "parameters":
                offered[name] = parameter(graph, name, value)
            else:
                offered[name] = _declare(graph, name, value, definition[kind])
    offered.setdefault("stage", Symbol(graph, graph.node("stage")))
    # Taken now, as step may change a vector in place.
    present = {name: entries(offered[name]).copy() for name in states}

    returned = _call(step, offered)
    if not isinstance(returned, Mapping):
        raise ValueError(
            f"step returned {type(returned).__name__}; it must return a dict with the next value "
            "of each state variable, and 'reward' or 'cost'"
        )
    definition.update(_outputs(graph, dict(returned), present), nodes=graph.nodes)
    definition["tables"] = [{"name": name, "shape": it.shape} for name, it in graph.tables]
    definition["fixed"] = sorted(graph.fixed)
    return _native.Rules(json.dumps(definition), [array.ravel() for _, array in graph.tables])


def _declare(graph: Graph, name: str, values: Any, declared: list[dict[str, Any]]) -> Any:
    """The stand-in for a variable, or for a list of them, which are added to ``declared``."""
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if is_list and all(isinstance(it, range | list | np.ndarray) for it in values):
        parts = [_declare(graph, f"{name}[{at}]", it, declared) for at, it in enumerate(values)]
        return Vector(graph, entries(parts))
    if isinstance(values, list) and not values:
        return Vector(graph, entries([]))
    domain, node = _domain(name, values), graph.new("variable")
    declared.append({"name": name, "domain": domain, "node": node})
    if "labels" in domain:
        return Label.variable(graph, node, domain["labels"])
    return Symbol(graph, node, "flags" in domain)


def _domain(name: str, values: Any) -> dict[str, Any]:
    if isinstance(values, range):
        if max(abs(values.start), abs(values.stop), abs(values.step)) >= 2**53:
            raise ValueError(f"the variable '{name}' has values beyond 2**53")
        return {"range": {"first": values.start, "step": values.step, "len": len(values)}}
    is_array = isinstance(values, np.ndarray) and values.ndim == 1
    if is_array or isinstance(values, list | tuple):
        items = values.tolist() if is_array else list(values)
        if all(isinstance(item, str) for item in items):
            return {"labels": items}
        if all(map(is_flag, items)):
            return {"flags": list(map(bool, items))}
        if all(map(is_number, items)):
            if not np.isfinite(np.array(items, float)).all():
                raise ValueError(f"the variable '{name}' has a value that is not finite")
            is_grid = is_array and values.dtype.kind == "f"
            return {"grid" if is_grid else "numbers": list(map(float, items))}
    raise ValueError(
        f"the variable '{name}' is given as {values!r:.60}; give a range, a list of names or of "
        "numbers, a NumPy grid of floats, or a list of those for a vector"
    )


def _call(step: Callable[..., Any], offered: dict[str, Any]) -> Any:
    if not callable(step):
        raise ValueError(f"step must be a function, not {type(step).__name__}")
    asked: dict[str, Any] = {}
    for name, argument in inspect.signature(step).parameters.items():
        if argument.kind is argument.VAR_KEYWORD:
            asked |= offered
        elif name in offered:
            asked[name] = offered[name]
        elif argument.default is argument.empty and argument.kind is not argument.VAR_POSITIONAL:
            raise ValueError(
                f"step asks for '{name}', which is no variable or parameter{_hint(name, offered)}"
            )
    luck = list(_generator_states(step))
    try:
        returned = step(**asked)
    except IndexError as error:
        # NumPy words its refusal of an index itself.
        if "valid indices" in str(error) or "must be of integer" in str(error):
            raise Untraceable(INDEXING) from error
        raise
    names = getattr(getattr(step, "__code__", None), "co_names", ())
    if luck != list(_generator_states(step)) or "default_rng" in names:
        raise Untraceable(
            "step took a random number of its own, which would be the same in every state; ask for "
            "draw, and give it the chances"
        )
    return returned


def _generator_states(step: Callable[..., Any]) -> Iterator[Any]:
    """The state of each random number generator that ``step`` can be seen to reach."""
    yield random.getstate()
    if "numpy.random" in sys.modules:
        _, key, *rest = np.random.get_state()
        yield np.asarray(key).tobytes(), rest
    seen = inspect.getclosurevars(step) if inspect.isfunction(step) else None
    for value in [*seen.nonlocals.values(), *seen.globals.values()] if seen else []:
        if isinstance(value, random.Random):
            yield value.getstate()
        elif type(value).__module__.startswith("numpy.random"):
            yield repr(
                value.bit_generator.state
                if hasattr(value, "bit_generator")
                else value.__getstate__()
            )


def _outputs(graph: Graph, returned: dict[Any, Any], present: dict[str, Any]) -> dict[str, Any]:
    has_reward = "reward" in returned or "cost" in returned
    unset = [name for name in (*present, *_OUTPUTS[2 * has_reward :]) if name not in returned]
    for name in returned.keys() - {*present, *_OUTPUTS}:
        meant = {"done": "terminated", "terminal": "terminated", "legal": "allowed"}.get(name)
        hint = (
            f"; did you mean '{meant}'?" if meant else _hint(str(name).removeprefix("next_"), unset)
        )
        if hint or not isinstance(name, str):
            raise ValueError(f"step returns {name!r}, which is no state variable{hint}")
    if ("reward" in returned) == ("cost" in returned):
        raise ValueError("step must return either 'reward' or 'cost'")

    def node(name: str, value: Any, labels: Any = None) -> int:
        try:
            value = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
            return graph.of(value) if labels is None else position(graph, value, labels)
        except Untraceable as error:
            raise Untraceable(f"step's '{name}': {error}") from None

    outputs: dict[str, Any] = {"next": [], "minimize": "cost" in returned}
    for name, own in present.items():
        values = entries(returned.pop(name, own))
        if values.shape != own.shape:
            raise ValueError(
                f"step's '{name}' has {_size(values)}, but the variable has {_size(own)}"
            )
        for variable, value in zip(own.flat, values.flat, strict=True):
            outputs["next"].append(node(name, value, getattr(variable, "labels", None)))
    for name in _OUTPUTS:
        if name in returned:
            outputs["reward" if name == "cost" else name] = node(name, returned.pop(name))
    return outputs | {"measures": [(name, node(name, value)) for name, value in returned.items()]}


def _size(values: Any) -> str:
    return " x ".join(map(str, values.shape)) + " entries" if values.ndim else "one value"


def _hint(name: str, known: Any) -> str:
    close = get_close_matches(name.lower(), list(known), 1, 0.7)
    return f"; did you mean '{close[0]}'?" if close else ""


def _draw(graph: Graph, chances: Any) -> Any:
    """A random index into ``chances``, or a random value of a SciPy distribution."""
    if hasattr(chances, "pmf") or hasattr(chances, "pdf"):
        values, chances = _distribution(chances)
        index = _draw(graph, chances)
        return Table(graph, values, None)[index]
    if hasattr(chances, "iloc") and chances.ndim == 1:
        chances = chances.to_dict()
    if isinstance(chances, Mapping):
        return np.choose(_draw(graph, list(chances.values())), list(chances))
    if isinstance(chances, np.ndarray) and chances.dtype.kind in "iuf" and chances.ndim:
        chances = Table(graph, chances, None)
    if isinstance(chances, Table) and chances.ndim == 1:
        return Symbol(graph, chances.node("draw"))
    items = entries(chances)
    if items.ndim > 1 and varies(items):
        return Vector(graph, entries([_draw(graph, row) for row in items]))
    if items.ndim != 1 or not items.size:
        raise Untraceable(
            "draw takes one row of chances, such as demand, moves[income] or [1 - risk, risk]"
        )
    if not any(isinstance(item, Symbol) for item in items):
        return _draw(graph, items.astype(float))
    return Symbol(graph, graph.new("draw_among", *map(graph.of, items)))


def _distribution(law: Any) -> tuple[Any, Any]:
    """The values of a discrete SciPy distribution, and their chances."""
    if hasattr(law, "xk"):
        return law.xk, law.pk
    if hasattr(law, "dist"):
        if varies((law.args, law.kwds)):
            raise Untraceable(
                "a SciPy distribution cannot depend on a variable; give a row of chances for each "
                "of its values as a parameter, such as binom.pmf(k, n[:, None], p), and draw from "
                "that row"
            )
        law = law.dist(*concrete(law.args), **concrete(law.kwds))
    if np.ndim(median := law.median()):
        raise Untraceable("draw takes one distribution at a time; call it once for each")
    if not hasattr(law, "pmf") or not float(median).is_integer():
        raise Untraceable("draw takes only discrete distributions; give chances for a few values")
    (low, high), reach = law.support(), 16
    above = getattr(law, "sf", None) or law.ccdf
    while above(median + reach) > _TAIL or law.cdf(median - reach - 1) > _TAIL:
        if (reach := 2 * reach) > _MOST_OUTCOMES:
            raise Untraceable("the distribution's tail is too long; give its chances up to a cap")
    values = np.arange(max(low, median - reach), min(high, median + reach) + 1)
    values = values[(above(values - 1) > _TAIL) & (law.cdf(values) > _TAIL)]
    chances = law.pmf(values)
    chances[0] += law.cdf(values[0] - 1)
    chances[-1] += above(values[-1])
    return values, chances
