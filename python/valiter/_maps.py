"""A policy or its values over two state variables, as a matplotlib figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, pyplot, ticker
from numpy.typing import NDArray

from ._variables import flatten

_MOST_COLOURS = 20
_MOST_CELLS = 100_000_000


class View(NamedTuple):
    """What the caller asked to see."""

    stage: int
    x: str | None
    y: str | None
    at: Mapping[str, Any] | None
    show: str | None


def plot_variables(result: Any, ax: Any, view: View) -> Any:
    mdp, policy = result.mdp, getattr(result, "policy", None)
    actions = getattr(mdp.actions, "values", {"action": mdp.actions}) if policy is not None else {}
    show = view.show or next(iter(actions), "value")
    if show not in (*actions, "value"):
        raise ValueError(f"show is {show!r}; it must be one of {', '.join([*actions, 'value'])}")
    rows = np.atleast_2d(result.policy if show in actions else result.values)
    if not 0 <= view.stage < len(rows):
        raise ValueError(f"the last stage is {len(rows) - 1}")
    variables, held = mdp.variables, mdp._place_near_start(dict(flatten(view.at or {})))
    x, y = _axes(list(variables), view)
    shape = [len(variables[name]) for name in (y, x) if name is not None]
    if math.prod(shape) > _MOST_CELLS:
        raise ValueError(f"a map of {x} by {y} has too many cells; choose other variables")
    states = mdp._states_over(held, y, x).reshape(-1, shape[-1])

    cells, labels = rows[view.stage][states], actions.get(show)
    if labels is not None:
        positions = np.unravel_index(np.maximum(cells, 0), [*map(len, actions.values())])
        cells = np.where(cells < 0, np.nan, positions[list(actions).index(show)])
    else:
        show = "bias" if result.gain is not None else "cost" if result.minimize else "value"
    cells = np.where(np.isfinite(cells) & (states >= 0), cells, np.nan)
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    if y is None:
        ax.plot(cells[0], drawstyle="default" if labels is None else "steps-mid")
        scale = ax.yaxis
    else:
        shades = {}
        if labels is not None:
            colours = colormaps["viridis"].resampled(min(len(labels), _MOST_COLOURS))
            shades = {"cmap": colours, "clim": (-0.5, len(labels) - 0.5)}
        image = ax.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **shades)
        scale = ax.figure.colorbar(image, ax=ax).ax.yaxis
        _name_axis(ax.yaxis, y, variables[y])
    _name_axis(ax.xaxis, x, variables[x])
    _name_axis(scale, show, labels)
    others = [f"{it} = {_text(variables[it][at])}" for it, at in held.items() if it not in (x, y)]
    ax.set_title(", ".join(others), size="medium", parse_math=False)
    return ax


def _axes(names: list[str], view: View) -> tuple[str, str | None]:
    """The variables across and up: as asked, or else the first that are not held."""
    asked = [name for name in (view.x, view.y) if name is not None]
    if len({*asked} & {*names}) < len(asked):
        raise ValueError(f"x and y must be two of {', '.join(names)}")
    free = [name for name in names if name not in (*asked, *dict(flatten(view.at or {})))]
    x = view.x or (free.pop(0) if free else names[0])
    y = view.y or (free[0] if free else None)
    return x, None if y == x else y


def _name_axis(axis: Any, name: str, values: Sequence[Any] | NDArray[Any] | None) -> None:
    """Ticks stand at positions, and show the `values` there."""
    axis.set_label_text(name, parse_math=False)
    if values is None:
        return

    def tick(position: float, _: Any) -> str:
        is_value = position % 1 == 0 and 0 <= position < len(values)
        return _text(values[int(position)]).replace("$", r"\$") if is_value else ""

    axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    axis.set_major_formatter(ticker.FuncFormatter(tick))


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
