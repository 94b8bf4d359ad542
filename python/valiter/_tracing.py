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
from ._containers import Table, Vector, concrete, entries, parameter, varies, wrap
from ._symbols import INDEXING, Graph, Label, Symbol, Untraceable, is_flag, is_number, position
from ._variables import Real

_OUTPUTS = ("reward", "cost", "allowed", "terminated")
# A distribution without an end is cut where the rest has less chance than this.
_TAIL = 1e-17
_MOST_OUTCOMES = 1_000_000
_CONTINUOUS = {"norm": "normal", "uniform": "uniform"}


def trace(
    step: Callable[..., Any],
    states: Mapping[str, Any],
    actions: Mapping[str, Any],
    parameters: Mapping[str, Any],
    start: Callable[..., Any] | None = None,
) -> _native.Rules:
    graph = Graph()
    definition, offered = _offer(graph, states, actions, parameters)
    # Taken now, as step may change a vector in place.
    present = {name: entries(offered[name]).copy() for name in states}
    returned = _call(step, offered)
    if not isinstance(returned, Mapping):
        raise ValueError(
            f"step returned {type(returned).__name__}; it must return a dict with the next value "
            "of each state variable, and 'reward' or 'cost'"
        )
    definition.update(_outputs(graph, dict(returned), present))
    if start is not None:
        first = _call(start, {name: offered[name] for name in ("draw", *parameters)}, "start")
        definition["first"] = _assigned(graph, _complete(first, present, "start"), present, "start")
    return _rules(graph, definition)


def trace_policy(
    policy: Callable[..., Any],
    states: Mapping[str, Any],
    actions: Mapping[str, Any],
    parameters: Mapping[str, Any],
) -> _native.Rules:
    """Rules over the `states` that have the policy's action variables as their measures."""
    graph = Graph()
    definition, offered = _offer(graph, states, {}, parameters)
    # The actions lend their shapes and labels, from a graph of their own.
    declared, shapes = _offer(Graph(), states, actions, {})
    present = {name: entries(shapes[name]) for name in actions}
    returned = _call(policy, offered, "the policy")
    if not isinstance(returned, Mapping) and len(actions) == 1:
        returned = dict.fromkeys(actions, returned)
    chosen = _assigned(graph, _complete(returned, present, "the policy"), present, "the policy")
    names = [variable["name"] for variable in declared["actions"]]
    definition["measures"] = list(zip(names, chosen, strict=True))
    definition["next"] = [variable["node"] for variable in definition["states"]]
    return _rules(graph, definition | {"reward": graph.of(0)})


def has_real(variables: Any) -> bool:
    parts = variables.values() if isinstance(variables, Mapping) else variables
    is_nested = isinstance(variables, Mapping | list | tuple)
    return any(map(has_real, parts)) if is_nested else isinstance(variables, Real)


def _offer(
    graph: Graph, states: Any, actions: Any, parameters: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The declared variables, and the stand-in for each name that a function may ask for."""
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
    return definition, offered


def _rules(graph: Graph, definition: dict[str, Any]) -> _native.Rules:
    tables = [{"name": name, "shape": it.shape} for name, it in graph.tables]
    definition |= {"nodes": graph.nodes, "tables": tables, "fixed": sorted(graph.fixed)}
    return _native.Rules(json.dumps(definition), [array.ravel() for _, array in graph.tables])


def _declare(graph: Graph, name: str, values: Any, declared: list[dict[str, Any]]) -> Any:
    """The stand-in for a variable, or for a list of them, which are added to `declared`."""
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if is_list and all(isinstance(it, range | list | np.ndarray | Real) for it in values):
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
    if isinstance(values, Real):
        ends = np.array([values.low, values.high], float)
        if not ends[0] < ends[1]:
            raise ValueError(f"the variable '{name}' needs a low end below its high end")
        return {"real": dict(zip(("low", "high"), np.nan_to_num(ends).tolist(), strict=True))}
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
        "numbers, a NumPy grid of floats, a valiter.Real, or a list of those for a vector"
    )


def _call(step: Callable[..., Any], offered: dict[str, Any], who: str = "step") -> Any:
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
                f"{who} asks for '{name}', which is no variable or parameter{_hint(name, offered)}"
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
            f"{who} took a random number of its own, which would be the same in every state; ask "
            "for draw, and give it the chances"
        )
    return returned


def _generator_states(step: Callable[..., Any]) -> Iterator[Any]:
    """The state of each random number generator that `step` can be seen to reach."""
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
    for name in (returned.keys() - present.keys()) & {"duration", "reward_rate", "cost_rate"}:
        raise ValueError(
            f"step returns '{name}', but each step of rules takes one unit of time; give such a "
            "model as a table"
        )
    if ("reward" in returned) == ("cost" in returned):
        raise ValueError("step must return either 'reward' or 'cost'")

    outputs: dict[str, Any] = {"minimize": "cost" in returned}
    following = {name: returned.pop(name, own) for name, own in present.items()}
    outputs["next"] = _assigned(graph, following, present, "step")
    for name in _OUTPUTS:
        if name in returned:
            outputs["reward" if name == "cost" else name] = _node(graph, name, returned.pop(name))
    return outputs | {"measures": [(it, _node(graph, it, value)) for it, value in returned.items()]}


def _complete(returned: Any, variables: Mapping[str, Any], who: str) -> Mapping[str, Any]:
    if not isinstance(returned, Mapping) or returned.keys() != variables.keys():
        raise ValueError(f"{who} must give a dict with just {', '.join(map(repr, variables))}")
    return returned


def _assigned(
    graph: Graph, given: Mapping[str, Any], variables: Mapping[str, Any], who: str
) -> list[int]:
    """The node of the value that is `given` to each of the `variables`' entries."""
    nodes = []
    for name, own in variables.items():
        values = entries(given[name])
        if values.shape != own.shape:
            raise ValueError(
                f"{who}'s '{name}' has {_size(values)}, but the variable has {_size(own)}"
            )
        for variable, value in zip(own.flat, values.flat, strict=True):
            nodes.append(_node(graph, name, value, getattr(variable, "labels", None), who))
    return nodes


def _node(graph: Graph, name: str, value: Any, labels: Any = None, who: str = "step") -> int:
    try:
        value = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
        return graph.of(value) if labels is None else position(graph, value, labels)
    except Untraceable as error:
        raise Untraceable(f"{who}'s '{name}': {error}") from None


def _size(values: Any) -> str:
    return " x ".join(map(str, values.shape)) + " entries" if values.ndim else "one value"


def _hint(name: str, known: Any) -> str:
    close = get_close_matches(name.lower(), list(known), 1, 0.7)
    return f"; did you mean '{close[0]}'?" if close else ""


def _draw(graph: Graph, chances: Any) -> Any:
    """A random index into `chances`, or a random value of a SciPy distribution."""
    if (family := getattr(getattr(chances, "dist", None), "name", None)) in _CONTINUOUS:
        given = dict(zip(("loc", "scale"), chances.args, strict=False)) | chances.kwds
        shape = np.broadcast_shapes(*(entries(it).shape for it in given.values()))
        luck = [Symbol(graph, graph.new(_CONTINUOUS[family])) for _ in np.ndindex(shape)]
        standard = wrap(graph, entries(luck).reshape(shape))
        return np.add(given.get("loc", 0), np.multiply(given.get("scale", 1), standard))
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
        raise Untraceable(
            "draw takes discrete distributions, norm and uniform; transform one of those"
        )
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
