"""Drawing that the marker and selection analyses share."""

import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_bars(ax: "Axes", values: pd.Series, label: str, **style: Any) -> Any:
    """Horizontal bars named by the index, with the first on top."""
    bars = ax.barh(range(len(values)), values.to_numpy(), **style)
    ax.set_yticks(range(len(values)), [wrapped(name) for name in values.index], fontsize=8)
    ax.invert_yaxis()
    ax.set_xlabel(label)
    return bars


def wrapped(name: object, width: int = 44) -> str:
    return textwrap.fill(str(name), width)
