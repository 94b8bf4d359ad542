"""A result as a matplotlib figure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, colors, pyplot

from . import _native
from ._chains import Chain

if TYPE_CHECKING:
    from ._labels import Floats
from ._solving import Result

# Up, right, down and left, as steps in columns and rows.
_MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]
_MOST_WRITTEN, _MOST_ARROWS, _MOST_NAMED, _MOST_COLOURS = 400, 10_000, 30, 10


def plot(result: Result, ax: Any, stage: int, sweep: int | None) -> Any:
    rows, tied = result.mdp._native.map, getattr(result, "tied_actions", [])
    if not 0 <= stage < (result.horizon or 1):
        raise ValueError(f"the last stage is {(result.horizon or 1) - 1}")
    values = np.atleast_2d(result.values)[stage]
    actions = (tied[stage] if result.horizon else tied) if tied else _likeliest(result, stage)
    if sweep is not None:
        if not 1 <= sweep <= len(result.history):
            raise ValueError(f"{len(result.history)} sweeps were recorded; record=True keeps them")
        values, chosen = result.history[sweep - 1]
        actions = [[action] * (action >= 0) for action in chosen.tolist()] if tied else actions
    if ax is None:
        size = None if rows is None else _size(len(rows), len(rows[0]))
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    if rows is None:
        _by_state(ax, result, values, actions)
    else:
        places = 2 if np.abs(values[np.isfinite(values)]).max(initial=0) < 10 else 1
        iterate = None if sweep is None else values.tolist()
        texts = _native.result_cells(result._native, stage, places, iterate)
        _on_map(ax, np.array([list(row) for row in rows]), values, texts, actions)
    return ax


def _likeliest(evaluation: Any, stage: int) -> list[list[int]]:
    """The actions to which the policy that was evaluated gives the most probability."""
    stages, mdp = evaluation._policies.weights(), evaluation.mdp
    weights, pairs = stages[min(stage, len(stages) - 1)], Chain(mdp, "uniform").pairs
    most = np.zeros(mdp.n_states)
    np.maximum.at(most, pairs[:, 0], weights)
    actions: list[list[int]] = [[] for _ in most]
    for state, action in pairs[weights == most[pairs[:, 0]]].tolist():
        actions[state].append(action)
    return actions


def _size(rows: int, columns: int) -> tuple[float, float]:
    cell = min(0.8, 12 / max(rows, columns))
    return max(columns * cell, 2), max(rows * cell, 2)


def _on_map(
    ax: Any, letters: Any, values: Floats, texts: list[str], actions: list[list[int]]
) -> None:
    closed = np.isin(letters, ["#", "C"])
    shades = np.where(closed, np.nan, values.reshape(letters.shape))
    pale = colors.ListedColormap(colormaps["YlGn"](np.linspace(0, 0.6, 256)))
    ax.imshow(shades, cmap=pale.with_extremes(bad="0.55"))
    ax.set(xticks=[], yticks=[])
    # In a small panel, text and arrows shrink with the cells.
    box, (height, width) = ax.get_position(original=True), letters.shape
    inches = ax.figure.bbox.size / ax.figure.dpi * box.size
    scale = min(1, inches[0] / width / 0.55, inches[1] / height / 0.4)
    for (row, column), letter in np.ndenumerate(letters) if letters.size <= _MOST_WRITTEN else ():
        if not closed[row, column]:
            text = texts[row * width + column]
            ax.text(column, row, text, ha="center", va="center", size=8.5 * scale)
        if letter not in ".F#":
            ax.text(column - 0.45, row - 0.43, letter, va="top", size=7 * scale, weight="bold")
    area = 14 * max(scale, 0.25) ** 2
    for action, (right, down) in enumerate(_MOVES if letters.size <= _MOST_ARROWS else []):
        cells = [cell for cell, best in enumerate(actions) if action in best]
        rows, columns = np.divmod(np.array(cells, int), letters.shape[1])
        ax.scatter(columns + 0.38 * right, rows + 0.34 * down, area, "0.15", marker="^>v<"[action])


def _by_state(ax: Any, result: Result, values: Floats, actions: list[list[int]]) -> None:
    mdp, states = result.mdp, np.arange(len(values))
    ax.plot(states, values, color="0.7", zorder=1)
    chosen = np.array([best[0] if best else -1 for best in actions], int)
    taken = np.unique(chosen[chosen >= 0])
    if 1 < len(taken) <= _MOST_COLOURS:
        dots = [ax.scatter(states[chosen == it], values[chosen == it], 16) for it in taken]
        for text in ax.legend(dots, [str(mdp.actions[it]) for it in taken]).get_texts():
            text.set_parse_math(False)
    if len(values) <= _MOST_NAMED:
        ax.set_xticks(states, list(map(str, mdp.states)), rotation=30, parse_math=False)
    worth = "bias" if result.gain is not None else "cost" if result.minimize else "value"
    ax.set(xlabel="state", ylabel=worth)
