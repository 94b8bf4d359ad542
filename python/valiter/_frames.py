"""Takes the columns out of a data frame: numbers and Arrow's text in place, other text as codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def columns(frame: Any) -> tuple[list[str], list[Any]]:
    """The names and the columns of a pandas, Polars or Arrow table, or of a mapping."""
    library = type(frame).__module__.partition(".")[0]
    if isinstance(frame, Mapping):
        named = list(frame.items())
    elif library == "polars":
        named = [(column.name, column) for column in frame.lazy().collect().get_columns()]
    elif hasattr(frame, "reset_index"):
        has_labels = any(name is not None and name not in frame for name in frame.index.names)
        named = list((frame.reset_index() if has_labels else frame).items())
    elif hasattr(frame, "__arrow_c_stream__") or library == "pyarrow":
        import pyarrow

        table = pyarrow.table(frame)
        named = list(zip(table.column_names, table.columns, strict=True))
    else:
        raise ValueError(
            "from_table takes a pandas, Polars or Arrow table, or a dict of columns, "
            f"not {type(frame).__name__}; valiter.read takes a path"
        )
    return [str(name) for name, _ in named], [_column(column) for _, column in named]


def _column(column: Any) -> Any:
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" and getattr(column.dtype, "storage", None) == "pyarrow":
        return _column(column.array.__arrow_array__())
    if library == "pandas" and column.dtype.kind not in "iuf":
        try:
            return _coded(*column.factorize())
        except TypeError:
            return _coded(*column.astype(str).factorize())
    if library == "polars" and column.dtype.to_python() is str:
        import polars

        names = column.unique().drop_nulls().cast(polars.String)
        codes = column.cast(polars.Enum(names)).to_physical()
        return _coded(codes.cast(polars.Int64).fill_null(-1), names)
    if library == "pyarrow" and "string" in str(column.type) and column.type.num_fields == 0:
        text = column.cast("large_string").fill_null("")
        if hasattr(text, "chunks"):
            text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
        _, offsets, data = text.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
        return np.require(offsets, None, ["A"]), np.frombuffer(data or b"", np.uint8)
    if hasattr(column, "__array__") or all(type(cell) is float for cell in column):
        array = np.asarray(column)
        if array.ndim == 1 and (array.dtype.kind == "f" or np.can_cast(array.dtype, np.int64)):
            return np.require(
                array, np.float64 if array.dtype.kind == "f" else np.int64, ["C", "A"]
            )
        column = array.tolist() if array.ndim == 1 else map(tuple, array.tolist())
    numbers: dict[str, int] = {}
    return _coded([numbers.setdefault(_text(cell), len(numbers)) for cell in column], numbers)


def _coded(codes: Any, names: Any) -> Any:
    names = names.tolist() if hasattr(names, "tolist") else names
    return np.require(np.asarray(codes), np.int64, ["C", "A"]), [_text(name) for name in names]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)
