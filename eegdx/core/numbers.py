"""Arithmetic that several layers need."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction. A NaN p-value stays NaN, and does not count as a test."""
    ranked = pd.Series(np.asarray(p_values, dtype=float)).sort_values()
    adjusted = (ranked * (ranked.count() - np.arange(len(ranked)))).cummax()
    return np.asarray(adjusted.clip(upper=1).sort_index())


def benjamini_hochberg(p_values: ArrayLike) -> NDArray[np.float64]:
    """Benjamini and Hochberg's q-values.

    SciPy has these, but importing its statistics would take most of the time of rerunning a finished study.
    """
    ranked = pd.Series(np.asarray(p_values, dtype=float)).sort_values(ascending=False)
    return np.asarray((ranked * len(ranked) / np.arange(len(ranked), 0, -1)).cummin().sort_index())


def median_row(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The median of finite values along the first axis. For many short columns, sorting beats `np.median`'s search."""
    ordered, count = np.sort(values, axis=0), len(values)
    return np.asarray((ordered[(count - 1) // 2] + ordered[count // 2]) / 2)


def evenly_spaced(total: int, most: int | None) -> NDArray[np.int64]:
    """Up to `most` evenly spaced indices below `total`. With None, all of them."""
    count = min(total, most or total)
    return np.arange(count) * total // count
