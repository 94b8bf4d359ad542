"""What a step function is called with while it is traced: stand-ins that record what is done to
them. Whatever cannot be recorded is an error that says what to write instead."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

BRANCHING = (
    "step is traced once for all states, so Python's if, while, and, or, not, in, min, max and "
    "sorted cannot look at a variable. Write np.where(test, yes, no); &, | and ~ with brackets "
    "around each comparison; np.isin(x, values); np.minimum(x, y) and np.maximum(x, y). NumPy "
    "and SciPy cannot see variables inside a plain list or np.array: join them with np.stack"
)
INDEXING = (
    "a variable cannot index a list, a dict or an array of your own, nor set a range or a slice. "
    "Pass the table in parameters={...} and ask for it by name, or write np.choose(i, [x, y, ...])"
)
CONVERTING = (
    "a variable has no one value to give to int(), float() or the math module; use NumPy's "
    "functions, such as np.floor and np.exp"
)
_METHODS = "all any argmax argmin clip cumsum dot max mean min prod round sum"
# NumPy calls these on each entry of a plain array of symbols.
_METHODS += " cos exp expm1 log log10 log1p log2 rint sin sqrt tan tanh"


class Untraceable(TypeError, ValueError):
    """A step function did something with a variable that cannot be recorded."""


class Graph:
    """The nodes and tables of the rules so far, in the form that the native module reads."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Any, tuple[int, ...]]] = []
        self.tables: list[tuple[str | None, NDArray[np.float64]]] = []
        # The parameters whose values were looked at, and so may have shaped the graph.
        self.fixed: set[str] = set()
        self._known: dict[Any, int] = {}

    def new(self, op: Any, *operands: int) -> int:
        self.nodes.append((op, operands))
        return len(self.nodes) - 1

    def node(self, op: Any, *operands: int) -> int:
        """One node serves for equal expressions, which is how shared quantities are found."""
        key = (*op.items(), operands) if isinstance(op, dict) else (op, operands)
        if key not in self._known:
            self._known[key] = self.new(op, *operands)
        return self._known[key]

    def table(self, array: Any, name: str | None = None) -> int:
        numbers = np.array(array, np.float64, order="C")
        key = (name, numbers.shape, numbers.tobytes())
        if key not in self._known:
            self._known[key] = len(self.tables)
            self.tables.append((name, numbers))
        return self._known[key]

    def of(self, value: Any) -> int:
        """The node of a number, or of a symbol that stands for one."""
        if isinstance(value, Label | str):
            raise Untraceable(
                f"{value!r} is a label, not a number; compare it with ==, or index a table by it"
            )
        if isinstance(value, Symbol):
            if value.graph is not self:
                raise Untraceable("step used a variable that it kept from an earlier call")
            return value.node
        if not is_number(value):
            raise Untraceable(f"expected one number, not {value!r}")
        if isinstance(value, int | np.integer) and float(value) != int(value):
            raise Untraceable(f"{value} is beyond 2**53, where whole numbers are no longer exact")
        if math.isfinite(value):
            return self.node({"constant": float(value)})
        return self.node("divide", self.of(0 if math.isnan(value) else np.sign(value)), self.of(0))


class Traced(NDArrayOperatorsMixin):
    """Operators and NumPy's functions on any stand-in."""

    graph: Graph

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        from ._functions import apply_ufunc

        return apply_ufunc(self.graph, ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        from ._functions import apply_function

        return apply_function(self.graph, function, arguments, keywords)

    def __bool__(self) -> bool:
        raise Untraceable(BRANCHING)

    def __hash__(self) -> int:
        raise Untraceable(INDEXING)

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def copy(self) -> Any:
        return self

    def astype(self, kind: Any) -> Any:
        letter = np.dtype(kind).kind
        return self != 0 if letter == "b" else self + 0 if letter == "f" else np.trunc(self)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *given, **keywords: getattr(np, name)(self, *given, **keywords)


for _name in _METHODS.split():
    setattr(Traced, _name, _forward(_name))


class Symbol(Traced):
    """One number. It `is_flag` if that is a truth value."""

    def __init__(self, graph: Graph, node: int, is_flag: bool = False) -> None:
        self.graph, self.node, self.is_flag = graph, node, is_flag

    def __index__(self) -> int:
        raise Untraceable(INDEXING)

    def __int__(self) -> int:
        raise Untraceable(CONVERTING)

    def __float__(self) -> float:
        raise Untraceable(CONVERTING)

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self, digits or 0)  # type: ignore[call-overload]

    def __floor__(self) -> Any:
        return np.floor(self)

    def __ceil__(self) -> Any:
        return np.ceil(self)

    def __trunc__(self) -> Any:
        return np.trunc(self)

    def __repr__(self) -> str:
        return "<a variable>"


# A number is never changed in place: `x += 1` must leave whatever else names the old x alone.
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Symbol, f"__i{_name}__", getattr(Traced, f"__{_name}__"))


class Known(Symbol):
    """A number that follows from the parameters alone. It stays in the graph, so that they can be
    replaced, unless Python asks for its value."""

    def __init__(self, graph: Graph, node: int, value: Any, parameters: frozenset[str]) -> None:
        super().__init__(graph, node, isinstance(value, bool | np.bool_))
        self.value, self.parameters = value, parameters

    def fix(self) -> Any:
        self.graph.fixed |= self.parameters
        return self.value

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.array(self.fix(), dtype)

    def __bool__(self) -> bool:
        return bool(self.fix())

    def __hash__(self) -> int:
        return hash(self.fix())

    def __index__(self) -> int:
        return range(self.fix()).stop

    def __int__(self) -> int:
        return int(self.fix())

    def __float__(self) -> float:
        return float(self.fix())

    def __format__(self, spec: str) -> str:
        return format(self.fix(), spec)

    def __repr__(self) -> str:
        return repr(self.fix())


class Label(Symbol):
    """One of some `labels`. Its node is the position among them; if it `is_declared`, they
    start with those of a variable, so that it can index a table."""

    # Whether it may also be a bare position, which only the variable that it goes to can name.
    is_open = False

    def __init__(
        self,
        graph: Graph,
        labels: Sequence[str],
        is_declared: bool,
        among: Callable[[Sequence[str]], int],
    ) -> None:
        super().__init__(graph, among(labels))
        self.labels, self.is_declared, self.among = labels, is_declared, among

    @classmethod
    def variable(cls, graph: Graph, node: int, own: Sequence[str]) -> Label:
        def among(labels: Sequence[str]) -> int:
            if list(labels[: len(own)]) == list(own):
                return node
            positions = [labels.index(it) if it in labels else math.nan for it in own]
            return graph.node({"lookup": graph.table(positions)}, node)

        return cls(graph, own, True, among)

    def __repr__(self) -> str:
        return f"<one of {', '.join(self.labels[:8])}>"


def position(graph: Graph, value: Any, labels: Sequence[str]) -> int:
    """The node of where `value` stands among `labels`. A number is that position itself."""
    if isinstance(value, Label):
        return value.among(labels)
    if isinstance(value, str) and value not in labels:
        raise Untraceable(f"there is no label {value!r} among {', '.join(labels[:20])}")
    return graph.of(labels.index(value) if isinstance(value, str) else value)


class Array(Traced):
    """Several numbers, which act as a NumPy array does."""

    shape: tuple[int, ...]

    def entries(self) -> NDArray[np.object_]:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def __contains__(self, _: object) -> NoReturn:
        raise Untraceable(BRANCHING)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def tolist(self) -> Any:
        return self.entries().tolist()

    def __add__(self, other: Any) -> Any:
        return super().__add__(_not_a_list(other))

    def __radd__(self, other: Any) -> Any:
        return super().__radd__(_not_a_list(other))

    def __iadd__(self, other: Any) -> Any:
        return super().__iadd__(_not_a_list(other))


def _not_a_list(other: Any) -> Any:
    if isinstance(other, list | tuple):
        raise Untraceable(
            "+ between a vector and a list is not clear; write [*vector, x] to join them, or "
            "vector + np.array([...]) to add them"
        )
    return other


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def is_flag(value: Any) -> bool:
    return value.is_flag if isinstance(value, Symbol) else isinstance(value, bool | np.bool_)
