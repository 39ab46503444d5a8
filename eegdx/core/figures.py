"""The one figure style. Figures are built without pyplot, so nothing global changes and no window opens."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:  # Matplotlib is slow to import, and a finished study does without it.
    Axes = Figure = Any

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
SEQUENTIAL = "viridis"
CHANCE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1}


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


def draw_scalp(ax: Axes, values: ArrayLike, positions: ArrayLike, label: str) -> None:
    """A scalp map of one value per electrode, at `SignalInfo.positions`."""
    import mne  # Slow to import, and most figures do without it.

    points = np.asarray(positions)
    names = [str(number) for number in range(len(points))]
    info = mne.create_info(names, 1.0, "eeg")
    info.set_montage(mne.channels.make_dig_montage(dict(zip(names, points, strict=True)), coord_frame="head"))
    shown = np.asarray(values, dtype=float)
    limits = (shown.min(), shown.max()) if np.ptp(shown) else (None, None)
    image, _ = mne.viz.plot_topomap(shown, info, axes=ax, cmap=SEQUENTIAL, vlim=limits, contours=0, show=False)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=label)


def draw_bars(ax: Axes, values: pd.Series, label: str, **style: Any) -> Any:
    """Horizontal bars named by the index, with the first on top."""
    bars = ax.barh(range(len(values)), values.to_numpy(), **style)
    ax.set_yticks(range(len(values)), [wrapped(name) for name in values.index], fontsize=8)
    ax.invert_yaxis()
    ax.set_xlabel(label)
    return bars


def wrapped(name: object) -> str:
    return textwrap.fill(str(name), 52)
