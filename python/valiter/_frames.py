"""Takes the columns out of a data frame: numbers in place, and text joined or as codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_pandas(value: Any) -> bool:
    """Whether it is a Series or a data frame with an index."""
    return hasattr(value, "iloc")


def is_frame(value: Any) -> bool:
    if is_pandas(value):
        return bool(value.ndim == 2)
    return hasattr(value, "collect_schema") or hasattr(value, "column_names")


def named_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Those of a pandas, Polars or Arrow table, or of a mapping. A named index counts as one."""
    if isinstance(frame, Mapping):
        return list(frame.items())
    if library_of(frame) == "polars" and is_frame(frame):
        return [(column.name, column) for column in frame.lazy().collect().get_columns()]
    if is_pandas(frame):
        frame = frame.to_frame() if frame.ndim == 1 else frame
        names = enumerate(frame.index.names)
        levels = [(at, name) for at, name in names if name is not None and name not in frame]
        return [*((name, frame.index.get_level_values(at)) for at, name in levels), *frame.items()]
    if hasattr(frame, "__arrow_c_stream__") or library_of(frame) == "pyarrow":
        import pyarrow

        table = pyarrow.table(frame)
        return list(zip(table.column_names, table.columns, strict=True))
    raise ValueError(
        "from_table takes a pandas, Polars or Arrow table, or a dict of columns, "
        f"not {type(frame).__name__}; valiter.read takes a path"
    )


def columns(named: list[tuple[Any, Any]]) -> tuple[list[str], list[Any]]:
    """The names and the columns, as the native readers take them."""
    return [str(name) for name, _ in named], [_column(column) for _, column in named]


def sheet(frame: Any) -> tuple[list[str], list[Any]]:
    """The same for a frame that may be a matrix, so that an index without a name counts too."""
    named = named_columns(frame)
    if is_pandas(frame) and type(frame.index).__name__ != "RangeIndex":
        unnamed = [at for at, name in enumerate(frame.index.names) if name is None]
        named = [("", frame.index.get_level_values(at)) for at in unnamed] + named
    elif is_pandas(frame) and frame.index.name is None and 0 in getattr(frame, "columns", ()):
        named = [("", frame.index), *named]
    return columns(named)


def read_arrow(path: Any) -> tuple[list[str], list[Any]]:
    """The same for a Parquet or Arrow file. pandas stores its index last, and here it is first."""
    try:
        from pyarrow import feather, parquet
    except ImportError:
        raise ValueError("reading it needs pyarrow: pip install pyarrow") from None
    with open(path, "rb") as file:
        table = parquet.read_table(file) if file.read(4) == b"PAR1" else feather.read_table(file)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    named = sorted(named_columns(table), key=lambda item: item[0] not in index)
    return columns([("" if name.startswith("__index_") else name, it) for name, it in named])


def cells(column: Any) -> list[Any]:
    """Python's own objects, with None for a missing one."""
    if is_pandas(column):
        return list(column.astype(object).where(column.notna(), None))
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column)


def text(label: Any) -> str:
    """How a model spells `label`. NumPy's numbers in a tuple are spelled as Python's are."""
    if type(label) is tuple:
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    return label.decode() if isinstance(label, bytes) else str(label)


def _column(column: Any) -> Any:
    """An integer with gaps in its column goes as text, as NumPy would round it to a float."""
    library = library_of(column)
    if library == "pandas" and getattr(column.dtype, "storage", None) == "pyarrow":
        return _arrow_column(column.array.__arrow_array__())
    is_objects = library == "pandas" and str(column.dtype) in ("object", "str", "string")
    if is_objects and (joined := _native.joined_text(np.asarray(column, object))):
        return joined
    if library == "pandas" and (column.dtype.kind not in "iuf" or _has_integer_gaps(column)):
        try:
            return _coded(*column.factorize())
        except TypeError:
            return _coded(*column.astype(str).factorize())
    if library == "polars":
        return _polars_column(column)
    if library == "pyarrow":
        return _arrow_column(column)
    if np.ma.is_masked(column):
        return _texts(column.tolist())
    return _plain_column(column)


def _has_integer_gaps(column: Any) -> bool:
    return column.dtype.kind in "iu" and bool(column.hasnans)


def _polars_column(column: Any) -> Any:
    import polars

    kind = column.dtype
    if kind.is_integer() and (column.null_count() or "128" in str(kind)):
        column = column.cast(polars.String)
    if column.dtype.to_python() is str:
        names = column.unique().drop_nulls().cast(polars.String)
        codes = column.cast(polars.Enum(names)).to_physical()
        return _coded(codes.cast(polars.Int64).fill_null(-1), names)
    return _texts(column.to_list()) if kind.is_nested() else _plain_column(column)


def _arrow_column(column: Any) -> Any:
    from pyarrow import types

    kind = column.type
    if types.is_dictionary(kind) and "string" in str(kind.value_type):
        codes, names = [np.zeros(0, np.int64)], list[Any]()
        for chunk in getattr(column, "chunks", [column]):
            own = np.asarray(chunk.indices.cast("int64").fill_null(-1))
            codes.append(np.where(own < 0, -1, own + len(names)))
            names += chunk.dictionary.to_pylist()
        return _coded(np.concatenate(codes), names)
    if types.is_dictionary(kind):
        return _arrow_column(column.cast(kind.value_type))
    if (
        "string" in str(kind)
        and not kind.num_fields
        or types.is_integer(kind)
        and column.null_count
    ):
        joined = column.cast("large_string").fill_null("")
        if hasattr(joined, "chunks"):
            joined = joined.chunk(0) if joined.num_chunks == 1 else joined.combine_chunks()
        _, offsets, data = joined.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(joined) + 1, 8 * joined.offset)
        return np.require(offsets, None, ["A"]), np.frombuffer(data or b"", np.uint8)
    return _plain_column(column)


def _plain_column(column: Any) -> Any:
    if hasattr(column, "__array__") or all(type(cell) is float for cell in column):
        array = np.asarray(column)
        if array.ndim == 1 and array.dtype.kind == "M":
            dates, codes = np.unique(array, return_inverse=True)
            return _coded(codes, np.where(np.isnat(dates), "", dates.astype(str)))
        if array.ndim == 1 and (array.dtype.kind == "f" or np.can_cast(array.dtype, np.int64)):
            return np.require(
                array, np.float64 if array.dtype.kind == "f" else np.int64, ["C", "A"]
            )
        column = array.tolist() if array.ndim == 1 else map(tuple, array.tolist())
    return _texts(column)


def _texts(column: Any) -> Any:
    column = np.fromiter(column, object)
    if joined := _native.joined_text(column):
        return joined
    numbers: dict[str, int] = {}
    return _coded([numbers.setdefault(_cell(cell), len(numbers)) for cell in column], numbers)


def _coded(codes: Any, names: Any) -> Any:
    names = names.tolist() if hasattr(names, "tolist") else names
    return np.require(np.asarray(codes), np.int64, ["C", "A"]), [_cell(name) for name in names]


def _cell(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    is_missing = (
        cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType")
    )
    return "" if is_missing else text(cell)
