"""NumPy's functions on the stand-ins of a traced step."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ._containers import Table, Vector, as_index, concrete, convert, entries, pick, varies, wrap
from ._symbols import Array, Graph, Known, Label, Symbol, Untraceable, is_flag, position

# The ufuncs that are operations of the graph under their own names.
_NUMBERS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power"}
_NUMBERS |= {"minimum", "maximum", "negative", "absolute", "floor", "ceil", "rint", "trunc", "sqrt"}
_NUMBERS |= {"exp", "expm1", "log", "log2", "log10", "log1p"}
_NUMBERS |= {"sin", "cos", "tan", "tanh", "arctan2"}
_TESTS = {name: name for name in ("less", "less_equal", "equal", "isnan")}
_TESTS |= {f"logical_{name}": name for name in ("and", "or", "not")}
_BITWISE = {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")}
_BITWISE["invert"] = "logical_not"
_DERIVED: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "not_equal": lambda a, b: np.logical_not(a == b),
    "logical_xor": lambda a, b: np.logical_not(a) != np.logical_not(b),
    "positive": lambda a: a + 0,
    "conjugate": lambda a: a,
    "fabs": np.absolute,
    "fmax": lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b))),
    "fmin": lambda a, b: -np.fmax(-a, -b),
    "float_power": np.power,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "exp2": lambda a: 2.0**a,
    "sign": lambda a: (a > 0) - (a < 0),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "arctan": lambda a: np.arctan2(a, 1),
    "isinf": lambda a: ~np.isnan(a) & (abs(a) == math.inf),
    "isfinite": lambda a: ~np.isnan(a) & (abs(a) < math.inf),
    "expit": lambda a: 1 / (1 + np.exp(-a)),
}
# NumPy's own code serves for these, as they only move, add and multiply entries.
_STRUCTURAL = {"append", "atleast_1d", "concatenate", "copy", "delete", "flip", "hstack", "insert"}
_STRUCTURAL |= {"ndim", "ravel", "repeat", "reshape", "roll", "shape", "size", "stack", "tile"}
_STRUCTURAL |= {"cumprod", "cumsum", "diff", "dot", "inner", "mean", "outer", "prod", "sum"}
_STRUCTURAL |= {"transpose"}


def apply_ufunc(graph: Graph, ufunc: Any, method: str, inputs: Any, keywords: Any) -> Any:
    if "out" in keywords:
        (target,) = keywords.pop("out")
        result = apply_ufunc(graph, ufunc, method, inputs, keywords)
        if isinstance(target, Vector):
            target[...] = result
        elif not isinstance(target, Table):
            raise Untraceable("an array of your own cannot take variables in; write x = x + y")
        return target if isinstance(target, Vector) else result
    name = ufunc.__name__
    is_ours = name in _NUMBERS or name in _TESTS or name in _BITWISE or name in _DERIVED
    has_arrays = any(isinstance(it, Array | np.ndarray | list | tuple | range) for it in inputs)
    if not varies(inputs) and (has_arrays or not is_ours):
        return wrap(graph, getattr(ufunc, method)(*concrete(inputs), **keywords))
    if name == "matmul":
        return wrap(graph, np.dot(*map(entries, inputs)))
    if name == "divmod":
        return np.floor_divide(*inputs), np.remainder(*inputs)
    if not is_ours or method == "at" or keywords.keys() - {"axis"}:
        raise Untraceable(_unknown(name if not is_ours else f"{name} with these arguments"))
    if not has_arrays:
        return _scalar(graph, ufunc, *inputs)
    each = np.frompyfunc(partial(_scalar, graph, ufunc), ufunc.nin, 1)
    return wrap(graph, getattr(each, method)(*map(entries, inputs), **keywords))


def _scalar(graph: Graph, ufunc: Any, *operands: Any) -> Any:
    name = ufunc.__name__
    if name in _BITWISE:
        if all(map(is_flag, operands)):
            return _scalar(graph, getattr(np, _BITWISE[name]), *operands)
        if not varies(operands):
            return ufunc(*concrete(operands))
        raise Untraceable(
            "&, |, ^ and ~ take truth values: put brackets around each comparison, as in "
            "(x > 0) & (y == 1)"
        )
    if name == "equal" and any(isinstance(it, Label | str) for it in operands):
        return _same_label(graph, *operands)
    if name in _DERIVED and any(isinstance(it, Symbol) for it in operands):
        return _DERIVED[name](*operands)
    if name == "power" and varies(operands[0]) and type(operands[1]) in (int, float):
        cheaper = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}.get(operands[1])
        if cheaper:
            return cheaper(operands[0])
    if not any(isinstance(it, Symbol) for it in operands):
        return _value(ufunc, operands)
    node = graph.node(_TESTS.get(name, name), *map(graph.of, operands))
    if varies(operands):
        return Symbol(graph, node, name in _TESTS)
    parameters = frozenset[str]().union(*(getattr(it, "parameters", ()) for it in operands))
    return Known(
        graph, node, _value(ufunc, [getattr(it, "value", it) for it in operands]), parameters
    )


def _value(ufunc: Any, numbers: Any) -> Any:
    """As in the graph, True + True is 2, and whole numbers do not wrap around."""
    with np.errstate(all="ignore"):
        value = ufunc(*map(float, numbers)).item()
    stays_whole = (
        not any(isinstance(it, float | np.floating) for it in numbers) and ufunc is not np.divide
    )
    is_rounded = ufunc in (np.floor, np.ceil, np.rint, np.trunc)
    return (
        int(value)
        if type(value) is float and value.is_integer() and (stays_whole or is_rounded)
        else value
    )


def _same_label(graph: Graph, one: Any, other: Any) -> Any:
    if not all(isinstance(it, Label | str) for it in (one, other)):
        raise Untraceable(f"{one!r} and {other!r} cannot be equal; compare a label with a label")
    own = [it for it in (one, other) if isinstance(it, Label)]
    if not own:
        return one == other
    if any(it.is_open for it in own):
        raise Untraceable("a mix of labels and drawn positions can only be a variable's next value")
    labels = list(dict.fromkeys(label for it in own for label in it.labels))
    if not any(it.is_declared for it in own):
        labels += [it for it in (one, other) if isinstance(it, str) and it not in labels]
    return Symbol(
        graph, graph.node("equal", *(position(graph, it, labels) for it in (one, other))), True
    )


def _where_one(graph: Graph, test: Any, yes: Any, no: Any) -> Any:
    if not isinstance(test, Symbol):
        return yes if test else no
    named = [it for it in (yes, no) if isinstance(it, Label | str)]
    if not named:
        node = graph.node("where", *map(graph.of, (test, yes, no)))
        # NaN stands for a choice that is missing, whatever the type of the others.
        flags = [is_flag(it) or isinstance(it, float) and math.isnan(it) for it in (yes, no)]
        return Symbol(graph, node, all(flags))
    declared = [it for it in named if isinstance(it, Label) and it.is_declared]
    labels = [label for it in declared + named for label in getattr(it, "labels", [it])]

    def among(labels: Any) -> int:
        return graph.node(
            "where", graph.of(test), *(position(graph, it, labels) for it in (yes, no))
        )

    chosen = Label(graph, list(dict.fromkeys(labels)), bool(declared), among)
    has_positions = any(
        varies(it) and not isinstance(it, Label) or type(it) is int for it in (yes, no)
    )
    is_open = any(it.is_open for it in named if isinstance(it, Label))
    chosen.is_open = not declared and (has_positions or is_open)
    return chosen


def _where(graph: Graph, test: Any, yes: Any, no: Any) -> Any:
    each = np.frompyfunc(partial(_where_one, graph), 3, 1)
    return wrap(graph, each(*map(entries, (test, yes, no))))


def _reduction(ufunc: Any) -> Callable[..., Any]:
    def reduction(graph: Graph, values: Any, axis: int | None = None) -> Any:
        items = entries(values)
        if ufunc in (np.logical_or, np.logical_and):
            items = entries(np.not_equal(wrap(graph, items), 0))
        return ufunc.reduce(Vector(graph, items.ravel() if axis is None else items), axis=axis or 0)

    return reduction


def _place_of(is_better: Any) -> Callable[..., Any]:
    def place(graph: Graph, values: Any) -> Any:
        (best, *others), found = entries(values).ravel(), 0
        for at, other in enumerate(others, 1):
            wins = is_better(other, best)
            best, found = _where(graph, wins, other, best), _where(graph, wins, at, found)
        return found

    return place


def _clip(_: Graph, value: Any, a_min: Any = None, a_max: Any = None, **ends: Any) -> Any:
    low, high = ends.pop("min", a_min), ends.pop("max", a_max)
    if ends:
        raise Untraceable(_unknown("clip with these arguments"))
    value = value if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def _select(graph: Graph, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(graph, test, choice, default)
    return default


def _sort(graph: Graph, values: Any) -> Any:
    items = list(values)
    for end in reversed(range(len(items))):
        for at in range(end):
            items[at : at + 2] = np.minimum(*items[at : at + 2]), np.maximum(*items[at : at + 2])
    return Vector(graph, entries(items))


def _interp(graph: Graph, x: Any, xp: Any, fp: Any) -> Any:
    points = list(zip(entries(xp), entries(fp), strict=True))
    tests, lines = [x <= points[0][0]], [points[0][1]]
    for (left, low), (right, high) in pairwise(points):
        tests.append(x < right)
        lines.append(np.divide(high - low, right - left) * (x - left) + low)
    return _select(graph, tests, lines, points[-1][1])


def _searchsorted(_: Graph, a: Any, v: Any, side: str = "left") -> Any:
    return sum((v > edge if side == "left" else v >= edge) for edge in entries(a))


def _like(fill: int) -> Callable[..., Any]:
    return lambda graph, like, dtype=None: wrap(graph, np.full(entries(like).shape, fill, object))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "select": _select,
    "clip": _clip,
    "sort": _sort,
    "interp": _interp,
    "searchsorted": _searchsorted,
    "choose": lambda _, a, choices: pick(as_index(a), enumerate(choices)),
    "take": lambda _, a, indices: a[indices],
    "isin": lambda _, x, among: reduce(np.logical_or, (x == it for it in among), False),
    "round": lambda _, a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals,
    "isclose": lambda _, a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * abs(b),
    "array_equal": lambda _, a, b: np.shape(a) == np.shape(b) and np.all(np.equal(a, b)),
    "count_nonzero": lambda _, a: np.sum(a != 0),
    "zeros_like": _like(0),
    "ones_like": _like(1),
    "argmax": _place_of(np.greater),
    "argmin": _place_of(np.less),
    "any": _reduction(np.logical_or),
    "all": _reduction(np.logical_and),
    "max": _reduction(np.maximum),
    "min": _reduction(np.minimum),
}
_FUNCTIONS |= {"amax": _FUNCTIONS["max"], "amin": _FUNCTIONS["min"], "around": _FUNCTIONS["round"]}


def apply_function(graph: Graph, function: Any, arguments: Any, keywords: Any) -> Any:
    name = function.__name__
    if not varies((arguments, keywords)):
        return wrap(graph, function(*concrete(arguments), **concrete(keywords)))
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](graph, *arguments, **keywords)
    if name not in _STRUCTURAL:
        raise Untraceable(_unknown(name))

    def plain(value: Any) -> Any:
        is_traced = isinstance(value, Array | Symbol) and not isinstance(value, Known)
        return entries(value) if is_traced else convert(value, plain)

    return wrap(graph, function(*plain(arguments), **keywords))


def _unknown(name: str) -> str:
    return (
        f"the rules cannot hold NumPy's {name}; write it with arithmetic and np.where, or work it "
        "out beforehand as a table in parameters={...} and index that"
    )
