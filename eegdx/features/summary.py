"""From the rows of a subject's recordings to one value each."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from eegdx.features.epochs import Array

Statistic = Literal["mean", "median", "sd", "iqr"]


def summarise(rows: Array, statistics: Sequence[str]) -> Array:
    """(features, statistics) from (rows, features), leaving out what is missing. A spread needs two values."""
    known = np.isfinite(rows).sum(axis=0)
    summary = np.full((rows.shape[1], len(statistics)), np.nan)
    # NumPy's NaN-aware quantiles loop over columns in Python, so columns with the same count are taken together.
    ordered = np.sort(rows, axis=0)
    for count in np.unique(known[known > 0]):
        values = ordered[:count, known == count]
        summary[known == count] = np.column_stack([_statistic(values, statistic) for statistic in statistics])
    return summary


def median(rows: NDArray[np.floating]) -> Array:
    """Of each column, leaving out what is missing."""
    return summarise(rows.astype(float), ["median"])[:, 0]


def _statistic(ordered: Array, statistic: str) -> Array:
    if statistic == "mean":
        return ordered.mean(axis=0)
    if statistic == "median":
        return np.median(ordered, axis=0)
    if len(ordered) < 2:
        return np.full(ordered.shape[1], np.nan)
    return ordered.std(axis=0, ddof=1) if statistic == "sd" else np.subtract(*np.percentile(ordered, [75, 25], axis=0))
