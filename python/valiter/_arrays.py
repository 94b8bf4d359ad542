"""Rearranges other libraries' arrays into one row for each state-action pair."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_SHAPES = {"ass": "(A, S, S)", "sas": "(S, A, S)", "ssa": "(S, S, A)"}


def from_pairs(P: Any, r: Any, states: Any, actions: Any, n_actions: int = 0) -> _native.Model:
    """``r`` is a vector with a reward for each row of ``P``, or a matrix shaped like ``P``."""
    P = P.tocsr() if _is_sparse(P) else _floats("P", P)
    if P.ndim != 2:
        raise ValueError(f"P has shape {P.shape}; it must be pairs x states (see from_arrays)")
    pattern = None
    if _is_sparse(P):
        index = np.result_type(P.indptr, P.indices)
        pattern = (np.ascontiguousarray(P.indptr, index), np.ascontiguousarray(P.indices, index))
    r = r if _is_sparse(r) else _floats("r", r)
    each_entry = r.shape == P.shape
    if each_entry and _is_sparse(P):
        rows = np.repeat(np.arange(P.shape[0]), np.diff(P.indptr))
        r = (r.tocsr() if _is_sparse(r) else r)[rows, P.indices]
    elif not each_entry and r.shape[1:] not in [(), (1,)]:
        raise ValueError(f"r has shape {r.shape}; it must be {P.shape[:1]} or {P.shape}")
    return _native.from_pairs(
        (P.shape[1], n_actions),
        (_indices("states", states), _indices("actions", actions)),
        pattern,
        _floats("P", P.data if _is_sparse(P) else P).ravel(),
        _floats("r", r).ravel(),
        each_entry,
    )


def from_arrays(P: Any, R: Any, layout: str | None, minimize: bool) -> _native.Model:
    """Leaves out the pairs whose reward is -inf, or whose cost is +inf."""
    if layout not in (None, *_SHAPES):
        raise ValueError(f"layout is {layout!r}; it must be 'ass', 'sas' or 'ssa'")
    if _holds_sparse(P):
        layout = "ass"
    else:
        P = _floats("P", P)
        layout = _only_layout(P.shape) if layout is None else layout
    rows = _rows("P", P, layout)
    n_states = rows.shape[1]
    n_actions = rows.shape[0] // max(n_states, 1)
    pairs = np.arange(rows.shape[0])
    if layout == "ass":
        actions, states = np.divmod(pairs, n_states)
    else:
        states, actions = np.divmod(pairs, n_actions)

    forbidding = np.inf if minimize else -np.inf
    is_list = isinstance(R, list | tuple) and all(getattr(each, "ndim", 0) == 2 for each in R)
    R = R if _holds_sparse(R) else _floats("R", R)
    if _holds_sparse(R) or R.ndim == 3:
        # A list holds one matrix for each action, whatever the layout of P.
        own = "ass" if is_list or _holds_sparse(R) else layout
        r = _rows("R", R, own)
        if r.shape != rows.shape:
            raise ValueError("R has a reward for each transition, but not the shape of P")
        r = r if own == layout else r[actions * n_states + states]
        legal = np.asarray((r == forbidding).sum(axis=1)).ravel() < n_states
    elif R.shape in [(n_states,), (n_states, n_actions)]:
        r = R[states] if R.ndim == 1 else R[states, actions]
        legal = r != forbidding
    else:
        raise ValueError(
            f"R has shape {R.shape}; for {n_states} states and {n_actions} actions it must be "
            f"({n_states},), ({n_states}, {n_actions}) or the shape of P"
        )
    if not legal.all():
        rows, r, states, actions = (each[pairs[legal]] for each in (rows, r, states, actions))
    return from_pairs(rows, r, states, actions, n_actions)


def _only_layout(shape: tuple[int, ...]) -> str:
    fitting = [layout for layout in _SHAPES if _fits(shape, layout)]
    if len(fitting) != 1:
        choices = ", ".join(f"{name!r} for {form}" for name, form in _SHAPES.items())
        raise ValueError(f"P has shape {shape}; name its layout: {choices}")
    return fitting[0]


def _fits(shape: tuple[int, ...], layout: str) -> bool:
    return len(shape) == 3 and shape[layout.index("s")] == shape[layout.rindex("s")]


def _rows(name: str, array: Any, layout: str) -> Any:
    """A pairs x states matrix: by action, then state, for "ass", and otherwise the reverse."""
    if _holds_sparse(array):
        from scipy import sparse

        matrices = [sparse.csr_matrix(matrix) for matrix in array]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) != 1 or len(set(*shapes)) != 1:
            raise ValueError(f"{name} must hold square matrices of one size, not {sorted(shapes)}")
        return sparse.vstack(matrices, format="csr")
    if not _fits(array.shape, layout):
        raise ValueError(f"{name} has shape {array.shape}, but {layout!r} is {_SHAPES[layout]}")
    array = array.transpose(0, 2, 1) if layout == "ssa" else array
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2])


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def _is_ragged(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1


def _holds_sparse(value: Any) -> bool:
    return (isinstance(value, list | tuple) or _is_ragged(value)) and any(map(_is_sparse, value))


def _floats(name: str, value: Any) -> Floats:
    if _is_sparse(value):
        if name == "P":
            raise ValueError("P is one sparse matrix; give one for each action, or use from_pairs")
        value = value.toarray()
    try:
        array = np.asarray(list(value) if _is_ragged(value) else value)
        if np.iscomplexobj(array):
            raise TypeError("it is complex")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def _indices(name: str, value: Any) -> Indices:
    array = np.asarray(value)
    whole = array.dtype.kind in "iub" or array.dtype.kind == "f" and (array % 1 == 0).all()
    if array.ndim != 1 or not whole:
        raise ValueError(f"{name} must hold one whole number for each pair")
    return np.require(array, np.int64, ["C", "A"])
