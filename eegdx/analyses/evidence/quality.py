"""Epoch quality control: robust z-scores against the training epochs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import signal, stats

DRIFT_BELOW_HZ = 2.0
MUSCLE_ABOVE_HZ = 30.0


def measures(epochs: NDArray[np.float32], sfreq: float) -> NDArray[np.float64]:
    """Per epoch, the logarithm of the total power, of its high-frequency share and of its slow share."""
    frequencies, density = signal.periodogram(epochs, sfreq, window="hann")
    power = density.mean(axis=1, dtype=np.float64)
    total = power.sum(axis=1)
    high, slow = power[:, frequencies > MUSCLE_ABOVE_HZ].sum(axis=1), power[:, frequencies < DRIFT_BELOW_HZ].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A share under 0.1% is as good as none, and in a band that the filter has removed it would be mere noise.
        return np.log(np.column_stack([total, high / total + 1e-3, slow / total + 1e-3]))


def usual_ranges(training: Sequence[NDArray[np.float64]], limit: float) -> NDArray[np.float64]:
    """The lower and upper bounds of each measure, as (classes, 2, measures), from each class's training epochs.

    Classes are kept apart so that what is typical of the smaller one is not taken for an artefact.
    """
    ranges = []
    for values in training:
        finite = values[np.isfinite(values).all(axis=1)]
        centre = np.median(finite, axis=0)
        reach = limit * np.maximum(stats.median_abs_deviation(finite, axis=0, scale="normal"), 0.05)
        ranges.append([[centre[0] - reach[0], -np.inf, -np.inf], centre + reach])
    return np.array(ranges)


def passes(
    values: NDArray[np.float64], biomarkers: NDArray[np.floating], ranges: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """An epoch passes if it has every biomarker and is usual for at least one class, so its label is not needed."""
    usual = [((lower <= values) & (values <= upper)).all(axis=1) for lower, upper in ranges]
    passed: NDArray[np.bool_] = np.any(usual, axis=0) & np.isfinite(biomarkers).all(axis=1)
    return passed
