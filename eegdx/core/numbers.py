"""Arithmetic that several layers need."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction. Undefined p-values stay so, and count as no test."""
    ranked = pd.Series(np.asarray(p_values, dtype=float)).sort_values()
    adjusted = (ranked * (ranked.count() - np.arange(len(ranked)))).cummax()
    return np.asarray(adjusted.clip(upper=1).sort_index())


def benjamini_hochberg(p_values: ArrayLike) -> NDArray[np.float64]:
    """q-values, without SciPy's statistics, whose import would be most of a finished study's rerun."""
    ranked = pd.Series(np.asarray(p_values, dtype=float)).sort_values(ascending=False)
    return np.asarray((ranked * len(ranked) / np.arange(len(ranked), 0, -1)).cummin().sort_index())


def evenly_spaced(total: int, most: int | None) -> NDArray[np.int64]:
    """Up to `most` places among `total`, or all of them."""
    count = min(total, most or total)
    return np.arange(count) * total // count
