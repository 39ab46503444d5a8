"""The one figure style. Figures are built without pyplot, so nothing global changes and no window opens."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eegdx.core.scalp_map import ScalpMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:  # Matplotlib is slow to import, and a finished study does without it.
    Axes = Figure = Any

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
NO_CLASS = "#808080"
LINES = ("-", "--", "-.")
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
CHANCE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1}


def class_colour(name: object, classes: Sequence[str]) -> str:
    """A class's colour in every figure, whichever others are drawn. What is no class is grey."""
    return COLOURS[classes.index(name) % len(COLOURS)] if name in classes else NO_CLASS


def new_figure(panels: int = 1, columns: int = 3, size: tuple[float, float] = (4.4, 3.4)) -> tuple[Figure, list[Axes]]:
    """A figure with a flat list of panels, each `size` inches."""
    from matplotlib.figure import Figure

    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def blank_figure(width: float, height: float) -> tuple[Figure, Axes]:
    """A blank canvas for a diagram, with coordinates in inches from the top left."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return figure, ax


def draw_scalp(ax: Axes, values: ArrayLike, positions: ArrayLike, label: str) -> None:
    """A scalp map of one value per electrode, at `SignalInfo.positions`."""
    shown = np.asarray(values, dtype=float)
    limits = {"vmin": shown.min(), "vmax": shown.max()} if np.ptp(shown) else {}
    ax.set(xlim=(-1.05, 1.05), ylim=(1.05, -1.2))
    ax.set_axis_off()
    image = ScalpMap(positions).draw(ax, shown, (0, 0), 1, cmap=SEQUENTIAL, **limits)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=label)


def draw_spectrum(ax: Axes, rows: pd.DataFrame, colour: str, line: int, label: str) -> None:
    """Draw the `mean` by `frequency` with a band of one `sd`. `line` picks the line style."""
    ax.plot(rows.frequency, rows["mean"], LINES[line % len(LINES)], color=colour, label=label)
    ax.fill_between(rows.frequency, rows["mean"] - rows.sd, rows["mean"] + rows.sd, color=colour, alpha=0.15, lw=0)
    ax.set(xlabel="Frequency (Hz)", ylabel="Power (dB of 1 µV²/Hz)")


def draw_bars(ax: Axes, values: pd.Series, label: str, **style: Any) -> Any:
    """Horizontal bars named by the index, with the first on top."""
    bars = ax.barh(range(len(values)), values.to_numpy(), **style)
    ax.set_yticks(range(len(values)), [wrapped(name) for name in values.index], fontsize=8)
    ax.invert_yaxis()
    ax.set_xlabel(label)
    return bars


def wrapped(name: object, width: int = 52, lines: int | None = None) -> str:
    return textwrap.fill(str(name), width, max_lines=lines, placeholder="…")
