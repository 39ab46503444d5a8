"""Faults that cleaning cannot undo: bridged electrodes, labels on the wrong channels, interference and coarse steps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.sparse.csgraph import connected_components

from eegdx.core.numbers import evenly_spaced, median_row
from eegdx.data.cleaning.spectra import near_mains, periodogram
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
_LEAST_GAIN, _MIRROR_MARGIN = 0.1, 0.03
_MOST_MISFIT_LEFT = 0.55
_HERTZ_TO_ORDER = slice(2, 21)

_WINDOW_SECONDS, _MOST_WINDOWS, _MOST_CHANNELS = 4, 12, 16
_FEWEST_WINDOWS = 4
_FLANK = np.arange(3, 6)
"""How many lines of the spectrum from a peak its surroundings lie."""
_SLOWEST_RHYTHM, _ALPHA = 2, (7, 13)
_RHYTHM_DECIBELS, _HARMONIC_DECIBELS = 10, 3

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


def misplaced_channels(seconds: Samples, positions: Samples) -> Places:
    """The channels that must change places for neighbours to be alike, if that fits far better than their labels do.

    The fit is the correlation, over the pairs of channels, between how alike they are and how near they lie.
    """
    labelled = np.arange(len(positions))
    if len(positions) < _FEWEST_TO_ORDER or seconds.shape[2] < 2 * _HERTZ_TO_ORDER.stop:
        return labelled[:0]
    alike = _off_diagonal(_correlation(seconds))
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
    order, far = _improved(labelled, alike, near), _improved(start, alike, near)
    after = max(fit(order), fit(far))
    # A mirror image fits about as well as the true order, and would have the note name every channel.
    if after > fit(order) + _MIRROR_MARGIN:
        order = far
    is_better = after >= max(_LEAST_FIT, before + _LEAST_GAIN) and 1 - after <= _MOST_MISFIT_LEFT * (1 - before)
    return np.flatnonzero(order != labelled) if is_better else labelled[:0]


def steady_rhythm(seconds: Samples, band: tuple[float, float]) -> float | None:
    """The frequency of a sharp peak with a harmonic that is there in most channels and most of the time.

    Alpha can be as sharp, so its range is left out, and so is mains.
    """
    count, sfreq = seconds.shape[1] // _WINDOW_SECONDS, seconds.shape[2]
    if count < _FEWEST_WINDOWS or len(seconds) < 2:
        return None
    windows = seconds[:, : count * _WINDOW_SECONDS].reshape(len(seconds), count, -1)
    windows = windows[np.ix_(evenly_spaced(len(seconds), _MOST_CHANNELS), evenly_spaced(count, _MOST_WINDOWS))]
    frequencies, power = periodogram(windows - windows.mean(axis=0), sfreq, windows.shape[2])
    levels = 10 * np.log10(power + 1e-12).mean(axis=(0, 1))
    lines = np.arange(len(levels))
    flanks = [levels.take(lines[:, None] + side * _FLANK, mode="clip").mean(axis=1) for side in (-1, 1)]
    heights = np.where(near_mains(frequencies), 0, levels - np.maximum(*flanks))
    is_searched = (frequencies >= max(_SLOWEST_RHYTHM, band[0])) & (frequencies <= band[1])
    is_searched &= (frequencies < _ALPHA[0]) | (frequencies > _ALPHA[1])
    peaks = lines[is_searched & (heights >= _RHYTHM_DECIBELS)]
    for peak in peaks[np.argsort(-levels[peaks])]:
        is_harmonic = (np.abs(lines - 2 * peak) <= 1) | (np.abs(lines - 3 * peak) <= 2)
        if (heights[is_harmonic] >= _HARMONIC_DECIBELS).any():
            return float(frequencies[peak])
    return None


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


def _correlation(seconds: Samples) -> Samples:
    """Against the average reference. Every second has the same weight, so that no artefact dominates.

    It is the median over frequencies. Interference can hold most of the power, in a pattern that ignores the scalp.
    """
    some = seconds[:, evenly_spaced(seconds.shape[1], _MOST_SECONDS)]
    lines = fft.rfft(np.multiply(some, np.hanning(some.shape[2]), dtype=np.float32))[:, :, _HERTZ_TO_ORDER]
    lines -= lines.mean(axis=0)
    lines /= np.linalg.norm(lines, axis=0) + 1e-12
    parts = np.hstack([lines.real, lines.imag]).transpose(2, 0, 1)
    parts = np.ascontiguousarray(parts / (np.linalg.norm(parts, axis=2, keepdims=True) + 1e-12))
    return median_row(parts @ parts.swapaxes(1, 2)).astype(float)


def _centred(matrix: Samples) -> Samples:
    matrix = matrix - matrix.mean(axis=0)
    return np.asarray(matrix - matrix.mean(axis=1, keepdims=True))


def _off_diagonal(matrix: Samples) -> Samples:
    """The entries off the diagonal, less their mean."""
    apart = ~np.eye(len(matrix), dtype=bool)
    return np.where(apart, matrix - matrix[apart].mean(), 0)
