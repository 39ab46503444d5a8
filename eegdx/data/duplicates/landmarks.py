"""Reduces a signal to its landmarks: about one peak a second, of which only the spacing and relative height are kept.

A landmark is the highest point within a fixed time on either side, so it depends neither on where the file starts nor
on its scale. The traces are differences between two channels, so it does not depend on the reference either.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from eegdx.data.duplicates.search import BREAK, encode
from eegdx.data.reading.source import Samples

_TRACES = 3
_TICKS_PER_SECOND = 500
_REACH_TICKS = 200
_BAND = signal.butter(4, (6, 24), "bandpass", fs=_TICKS_PER_SECOND, output="sos")


class Landmarks:
    """Collects the landmarks of a recording's unbroken parts. Several traces let a copy lack a channel."""

    def __init__(self, study: Sequence[str], present: Sequence[str], weights: Samples, sfreq: float) -> None:
        """`weights` is the matrix that turns a part's rows into the `present` channels, in microvolts."""
        half = len(study) // 2
        firsts = sorted({trace * half // _TRACES for trace in range(_TRACES)})
        self._weights = np.zeros((len(firsts), weights.shape[1]))
        for row, first in zip(self._weights, firsts, strict=True):
            pair = {study[first]: -1, study[first + half]: 1}
            if set(pair) <= set(present):
                row[:] = np.array([pair.get(name, 0) for name in present]) @ weights
        self._ratio = Fraction(_TICKS_PER_SECOND / sfreq).limit_denominator(1000)
        self._found: list[list[NDArray[np.float64]]] = [[] for _ in firsts]

    def add(self, part: Samples) -> None:
        traces = self._weights @ part
        traces = signal.resample_poly(traces, self._ratio.numerator, self._ratio.denominator, axis=1, padtype="mean")
        for found, heights in zip(self._found, np.abs(signal.sosfiltfilt(_BAND, traces, padlen=0)), strict=True):
            highest = ndimage.maximum_filter1d(heights, 2 * _REACH_TICKS + 1)
            ticks = np.flatnonzero((heights == highest) & (heights > 1e-3))
            gaps = np.diff(ticks, prepend=-BREAK).clip(max=BREAK)
            found.append(np.column_stack([gaps, 100 * np.log(heights[ticks])]))

    def encoded(self) -> list[str]:
        traces = [np.concatenate(found) for found in self._found]
        return [encode(trace - [0, np.median(trace[:, 1]) if len(trace) else 0]) for trace in traces]
