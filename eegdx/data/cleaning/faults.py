"""Faults that cleaning cannot undo: bridged electrodes, labels on the wrong channels, and coarse quantisation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from eegdx.core.numbers import evenly_spaced, median_row
from eegdx.data.reading.source import Samples

Places = NDArray[np.intp]

_MOST_SECONDS = 40

_FEWEST_TO_BRIDGE = 4
_BRIDGE_SHARE, _EDGE_SHARE = 0.08, 0.04
_BRIDGE_SQUARE_MICROVOLTS = 3.0

_FEWEST_TO_ORDER = 8
_NEIGHBOURHOOD_METRES = 0.08
_LEAST_SPREAD_OF_CORRELATIONS = 0.15
_LEAST_FIT, _SOUND_FIT = 0.6, 0.78
_LEAST_GAIN = 0.1
_MOST_MISFIT_LEFT = 0.62

_SAMPLES_FOR_STEPS = 1024
_LEAST_REPEATED_SHARE = 0.25
_FINE_STEP_MICROVOLTS = 1.1
_LEAST_NOISE_SHARE = 0.05


def covariances(seconds: Samples) -> Samples:
    """Seconds by channels by channels, for a selection of seconds from all over the recording."""
    some = seconds[:, evenly_spaced(seconds.shape[1], _MOST_SECONDS)].swapaxes(0, 1)
    return np.asarray(some @ some.swapaxes(1, 2) / some.shape[2])


def bridged_groups(covariance: Samples) -> list[Places]:
    """The groups of electrodes that carry one signal.

    The measure is the electrical distance, the variance of two channels' difference, which no reference changes.
    """
    if covariance.shape[1] < _FEWEST_TO_BRIDGE:
        return []
    variances = np.einsum("scc->sc", covariance)
    distances = median_row(variances[:, :, None] + variances[:, None, :] - 2 * covariance)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    # The upper quartile is that of sound neighbours even if most electrodes are bridged.
    usual = np.sort(nearest)[3 * len(nearest) // 4]
    joined = distances < min(_BRIDGE_SHARE * usual, _BRIDGE_SQUARE_MICROVOLTS)
    if not joined.any():
        return []
    labels = connected_components(joined, directed=False)[1]
    groups = []
    for label in np.unique(labels[joined.any(axis=1)]):
        inside = labels == label
        # On a dense cap, or after ICA, a whole region can be alike. A bridge ends sharply at its edge.
        if nearest[inside].max() < _EDGE_SHARE * distances[np.ix_(inside, ~inside)].min(initial=np.inf):
            groups.append(np.flatnonzero(inside))
    return groups


def misplaced_channels(covariance: Samples, positions: Samples) -> Places:
    """The channels that must change places for neighbours to be alike, if that fits far better than their labels do.

    The fit is the correlation, over the pairs of channels, between how alike they are and how near they lie.
    """
    labelled = np.arange(len(positions))
    if len(positions) < _FEWEST_TO_ORDER:
        return labelled[:0]
    alike = _off_diagonal(_correlation(covariance))
    if not alike.std() >= _LEAST_SPREAD_OF_CORRELATIONS:
        return labelled[:0]
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    near = _off_diagonal(_centred(np.exp(-distances / _NEIGHBOURHOOD_METRES)))
    alike, near = alike / np.linalg.norm(alike), near / np.linalg.norm(near)

    def fit(order: Places) -> float:
        return float(np.vdot(alike[order][:, order], near))

    if (before := fit(labelled)) >= _SOUND_FIT:
        return labelled[:0]
    # Single swaps seldom find their way back from a list that is shifted or reversed.
    start = max((labelled, np.roll(labelled, 1), np.roll(labelled, -1), labelled[::-1]), key=fit)
    order = max((_improved(labelled, alike, near), _improved(start, alike, near)), key=fit)
    after = fit(order)
    is_better = after >= max(_LEAST_FIT, before + _LEAST_GAIN) and 1 - after <= _MOST_MISFIT_LEFT * (1 - before)
    return np.flatnonzero(order != labelled) if is_better else labelled[:0]


def coarse_steps(parts: Sequence[Samples], factors: Samples, densities: Samples, sfreq: float) -> Samples:
    """The step between each row's values in µV, or 0 where it is too fine to matter.

    `densities` are the rows' power at the top of the band, in µV²/Hz, to which rounding adds a known amount of noise.
    """
    part = max(parts, key=lambda samples: samples.shape[1])
    start = max(part.shape[1] - _SAMPLES_FOR_STEPS, 0) // 2
    gaps = np.diff(np.sort(part[:, start : start + _SAMPLES_FOR_STEPS]))
    is_stepped = (gaps == 0).mean(axis=1) >= _LEAST_REPEATED_SHARE
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf) * factors
    noise = steps**2 / 12 / (sfreq / 2)
    matters = np.isfinite(steps) & (steps > _FINE_STEP_MICROVOLTS) & (noise >= _LEAST_NOISE_SHARE * densities)
    return np.where(is_stepped & matters, steps, 0.0)


def _improved(order: Places, alike: Samples, near: Samples) -> Places:
    """Swap the two channels that raise the fit most, for as long as that raises it."""
    order = order.copy()
    for _ in range(2 * len(order)):
        placed = alike[order][:, order]
        fits = placed @ near
        gains = 2 * (fits + fits.T - np.add.outer(fits.diagonal(), fits.diagonal()) + 2 * placed * near)
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, second] < _LEAST_GAIN / len(order):
            break
        order[[first, second]] = order[[second, first]]
    return order


def _correlation(covariance: Samples) -> Samples:
    """Against the average reference. Every second has the same weight, so that no artefact dominates."""
    powers = np.einsum("scc->s", covariance) - covariance.sum(axis=(1, 2)) / covariance.shape[1]
    total = _centred(np.tensordot(1 / np.maximum(powers, 1e-12), covariance, 1))
    sizes = np.sqrt(total.diagonal())
    return np.asarray(total / np.outer(sizes, sizes))


def _centred(matrix: Samples) -> Samples:
    matrix = matrix - matrix.mean(axis=0)
    return np.asarray(matrix - matrix.mean(axis=1, keepdims=True))


def _off_diagonal(matrix: Samples) -> Samples:
    """The entries off the diagonal, less their mean."""
    apart = ~np.eye(len(matrix), dtype=bool)
    return np.where(apart, matrix - matrix[apart].mean(), 0)
