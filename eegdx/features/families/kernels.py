"""Numba kernels from (signals, times) to a number per signal. Their inner loops are written so as to vectorise."""

import numpy as np
from numba import njit

from eegdx.features.epochs import Array

# Not full fastmath, which assumes that no value is NaN.
_kernel = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def sample_entropy(signals: Array) -> Array:
    n = signals.shape[1]
    entropies = np.full(len(signals), np.nan)
    close = np.empty(n, np.uint8)
    for row in range(len(signals)):
        signal = signals[row]
        tolerance = 0.2 * signal.std()
        pairs = triples = 0
        # One lag at a time, each comparison serves the three templates that hold it.
        for lag in range(1, n - 2):
            later = signal[lag:]
            for i in range(n - lag):
                close[i] = abs(signal[i] - later[i]) < tolerance
            two = three = np.int32(0)
            for i in range(n - lag - 2):
                both = close[i] & close[i + 1]
                two = np.int32(two + both)
                three = np.int32(three + (both & close[i + 2]))
            pairs += int(two)
            triples += int(three)
        if triples:
            entropies[row] = -np.log(triples / pairs)
    return entropies


@njit(cache=True, fastmath=True, inline="always")
def _decay(x: float) -> float:
    """exp(-x) for x ≥ 0 to within 1e-12, as (exp(-x / 64))⁶⁴ by its series: a call to exp would not vectorise."""
    y = min(x, 40.0) * (-1 / 64)
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040)))))))
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@njit(cache=True, fastmath=True)
def _similarities(steps: Array) -> tuple[float, float]:
    """Sum the similarities of all pairs of templates of two and of three samples.

    A template with its mean removed is determined by its steps, so only those are needed.
    """
    n = len(steps) - 1
    two = three = 0.0
    for lag in range(1, n):
        later = steps[lag:]
        for i in range(n - lag):
            a, b = steps[i] - later[i], steps[i + 1] - later[i + 1]
            distance = max(abs(2 * a + b), abs(a - b), abs(a + 2 * b))
            two += _decay(a * a * (1 / 4 / 0.2))
            three += _decay(distance * distance * (1 / 9 / 0.2))
    return two, three


@_kernel
def fuzzy_entropy(signals: Array) -> Array:
    entropies = np.full(len(signals), np.nan)
    for row in range(len(signals)):
        signal = signals[row]
        spread = signal.std()
        if spread > 0:
            two, three = _similarities((signal[1:] - signal[:-1]) / spread)
            entropies[row] = np.log(two / three)
    return entropies


def lempel_ziv(signals: Array) -> Array:
    n = signals.shape[1]
    middle = np.partition(signals, (n - 1) // 2, axis=1)[:, [(n - 1) // 2]]
    # A sample is above the median exactly if it is above the lower of the two middle values.
    return _phrases(signals > middle) * np.log2(n) / n


@_kernel
def _phrases(sequences: np.ndarray) -> Array:
    """Lempel and Ziv's 1976 count. The next 31 symbols of each position are one integer, compared in one step."""
    n = sequences.shape[1]
    counts = np.zeros(len(sequences))
    words = np.zeros(n + 1, np.int32)
    for row in range(len(sequences)):
        symbols = sequences[row]
        for i in range(n - 1, -1, -1):
            words[i] = (words[i + 1] >> 1) | (np.int32(symbols[i]) << 30)
        start, count = 1, 1
        while start < n:
            word, nearest = words[start], np.int32(2**31 - 1)
            for i in range(start):
                nearest = min(nearest, np.int32(words[i] ^ word))
            longest = 0
            while longest < 31 and not nearest >> (30 - longest):
                longest += 1
            if longest == 31:
                for i in range(start):
                    if words[i] == word:
                        length = 31
                        while start + length < n and symbols[i + length] == symbols[start + length]:
                            length += 1
                        longest = max(longest, length)
            start += longest + 1
            count += 1
        counts[row] = count
    return counts


def higuchi(signals: Array) -> Array:
    n, steps = signals.shape[1], np.arange(1, 11)
    weights = np.zeros((len(steps), n))
    for k in steps:
        # Each difference belongs to the curve that starts at its position modulo k, and takes that curve's weight.
        weights[k - 1, : n - k] = (n - 1) / ((n - 1 - np.arange(n - k) % k) // k * k**3)
    return _slopes(-np.log(steps), np.log(_curve_lengths(signals, weights)))


@_kernel
def _curve_lengths(signals: Array, weights: Array) -> Array:
    lengths = np.empty((len(signals), len(weights)))
    for row in range(len(signals)):
        for k in range(len(weights)):
            signal, later, weight, length = signals[row], signals[row, k + 1 :], weights[k], 0.0
            for i in range(len(later)):
                length += abs(later[i] - signal[i]) * weight[i]
            lengths[row, k] = length
    return lengths


def dfa(signals: Array) -> Array:
    n_sizes = int(np.log(signals.shape[1] / 40) / np.log(1.2)) + 1
    sizes = np.unique((4 * 1.2 ** np.arange(n_sizes)).astype(np.int64))
    # With time first, the kernel's inner loops run over signals and are long, however small the box.
    walks = np.ascontiguousarray((signals - signals.mean(axis=1, keepdims=True)).cumsum(axis=1).T)
    return _slopes(np.log(sizes), np.log(_residual_variances(walks, sizes).T) / 2)


@_kernel
def _residual_variances(walks: Array, sizes: np.ndarray) -> Array:
    n, n_signals = walks.shape
    variances = np.zeros((len(sizes), n_signals))
    total, moment = np.empty(n_signals), np.empty(n_signals)
    for which, size in enumerate(sizes):
        residual = variances[which]
        for start in range(0, n - size + 1, size):
            total[:] = 0
            moment[:] = 0
            first = walks[start]
            for i in range(1, size):
                sample, time = walks[start + i], i - (size - 1) / 2
                for s in range(n_signals):
                    value = sample[s] - first[s]
                    total[s] += value
                    moment[s] += time * value
                    residual[s] += value * value
            per_total, per_moment = 1 / size, 12 / (size * (size * size - 1))
            for s in range(n_signals):
                residual[s] -= total[s] ** 2 * per_total + moment[s] ** 2 * per_moment
        for s in range(n_signals):
            residual[s] /= n // size * size
    return variances


def _slopes(x: Array, y: Array) -> Array:
    centred = x - x.mean()
    return y @ centred / (centred @ centred)
