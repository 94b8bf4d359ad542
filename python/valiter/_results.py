"""A result as a data frame, as a file, and as a table in a notebook."""

from __future__ import annotations

from html import escape
from importlib import import_module
from typing import Any

from . import _native
from ._models import MDP, Path

_ROWS_SHOWN = 60


class Exports:
    """What every result can be turned into. Its table has one row for each state (and stage)."""

    mdp: MDP
    horizon: int | None
    _native: _native.Answer

    def to_dict(self) -> dict[str, Any]:
        """The columns of the table that ``--out`` writes."""
        return _native.result_columns(self._native, None)

    def to_frame(self, library: str = "pandas") -> Any:
        """The table as a data frame of "pandas", "polars" or "pyarrow"."""
        makers = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
        if library not in makers:
            raise ValueError(f"library is {library!r}; it must be one of {', '.join(makers)}")
        module, columns = import_module(library), self.to_dict()
        if library == "pandas" and isinstance(self.mdp.actions, range):
            # Or pandas would turn a column of numbers with gaps into floats.
            for name in columns.keys() & {"action", "next_best_action"}:
                columns[name] = module.array(columns[name], "Int64")
        return getattr(module, makers[library])(columns)

    def save(self, path: Path) -> None:
        """Writes ``.csv``, ``.tsv``, ``.json`` or ``.npz``, as ``--out`` does, or for a solution
        the ``.html`` page of ``--report``."""
        _native.save_result(self._native, self.mdp._native, path)

    def draw(self, decimals: int = 1, stage: int = 0) -> str:
        """For a grid world, the values and the arrows on its map, as text."""
        return _native.draw_result(self._native, self.mdp._native, stage, decimals)

    def _repr_html_(self) -> str:
        columns = _native.result_columns(self._native, _ROWS_SHOWN)
        texts = {name: [_cell(cell) for cell in cells] for name, cells in columns.items()}
        texts = {name: cells for name, cells in texts.items() if any(cells)}
        head = "".join(f"<th>{name}</th>" for name in texts)
        rows = ["</td><td>".join(row) for row in zip(*texts.values(), strict=True)]
        body = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        more = self.mdp.n_states * (self.horizon or 1) - len(rows)
        summary = escape(repr(self).strip("<>")) + (f"; {more:,} more rows" if more else "")
        # The classes keep a notebook from typesetting labels that hold dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table><p>{summary}</p>"
        )


def _cell(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    return f"{cell:.7g}" if isinstance(cell, float) else escape(str(cell))
