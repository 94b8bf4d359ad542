"""A result as a data frame, as a file, and as a table in a notebook."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from importlib import import_module
from typing import Any

from . import _native
from ._models import MDP, Path

ROWS_SHOWN = 60
ROWS_PRINTED = 20


def data_frame(columns: dict[str, Any], library: str) -> Any:
    makers = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
    if library not in makers:
        raise ValueError(f"library is {library!r}; it must be one of {', '.join(makers)}")
    if library == "polars":
        is_objects = {name for name, it in columns.items() if getattr(it, "dtype", None) == "O"}
        columns = columns | {name: columns[name].tolist() for name in is_objects}
    return getattr(import_module(library), makers[library])(columns)


class Exports:
    """What every result can be turned into. Its table has one row for each state (and stage) or,
    where the policy may randomise, for each action that it takes there."""

    mdp: MDP
    horizon: int | None
    _native: _native.Answer

    def to_dict(self) -> dict[str, Any]:
        """The columns of the table that `--out` writes."""
        columns, states = _native.result_columns(self._native)
        return columns | self.mdp._fields.columns(states)

    def to_frame(self, library: str = "pandas") -> Any:
        """The table as a data frame of "pandas", "polars" or "pyarrow"."""
        columns = self.to_dict()
        if library == "pandas" and isinstance(self.mdp.actions, range):
            # Or pandas would turn a column of numbers with gaps into floats.
            for name in columns.keys() & {"action", "next_best_action"}:
                columns[name] = import_module(library).array(columns[name], "Int64")
        return data_frame(columns, library)

    def save(self, path: Path) -> None:
        """Writes `.csv`, `.tsv`, `.xlsx`, `.json` or `.npz`, as `--out` does, or for a
        solution the `.html` page of `--report`."""
        _native.save_result(self._native, self.mdp._native, vars(self).get("_policies"), path)

    def draw(self, decimals: int = 1, stage: int = 0) -> str:
        """For a grid world, the values and the arrows on its map, as text."""
        return _native.draw_result(self._native, self.mdp._native, stage, decimals)

    def __str__(self) -> str:
        more = self.mdp.n_states * (self.horizon or 1) - ROWS_PRINTED
        return self._first_rows() + (f"and {more:,} more rows\n" if more > 0 else "") + repr(self)

    def _first_rows(self) -> str:
        return _native.result_table(self._native, ROWS_PRINTED)

    def _repr_html_(self) -> str:
        lines, accuracy = _native.result_texts(self._native, ROWS_SHOWN)
        columns = [cells for cells in zip(*lines, strict=True) if any(cells[1:])]
        header, *rows = zip(*columns, strict=True)
        summary = repr(self).strip("<>").partition(", bound")[0]
        return html_table(header, rows, self.mdp.n_states * (self.horizon or 1), summary, accuracy)


def html_table(header: Iterable[str], rows: list[Any], count: int, *summary: str | None) -> str:
    """The first `rows` of `count`."""

    def line(tag: str, cells: Iterable[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    more = f"{count - len(rows):,} more rows" if count > len(rows) else None
    # The classes keep a notebook from typesetting labels that hold dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", header)}</thead>'
        f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
        f"<p>{escape('; '.join(filter(None, [*summary, more])))}</p>"
    )
