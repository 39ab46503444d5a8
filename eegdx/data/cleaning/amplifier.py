"""Signal that the amplifier made: clipping, and calibration pulses. Both are found in the samples, in any format."""

from collections.abc import Sequence

import numpy as np

from eegdx.data.cleaning.bad_channels import Mask
from eegdx.data.reading.source import Samples
from eegdx.data.reading.stretches import runs

_FEWEST_AT_LIMIT = 8
_PILE_UP = 4
_FEWEST_CHANNELS = 4
# Electrodes on a scalp differ by more than this, which is an amplifier's own noise.
_MOST_DIFFERENCE_MICROVOLTS = 2.0
_LEAST_PULSE_RATIO = 10


class Limits:
    """Each channel's lowest and highest value, where samples pile up. A header's limits can be far wider, or absent."""

    def __init__(self, parts: Sequence[Samples]) -> None:
        rows = (np.concatenate([part[row] for part in parts]) for row in range(len(parts[0])))
        self._limits = np.array([[-_piled_up(-row), _piled_up(row)] for row in rows])

    def reached(self, samples: Samples) -> Mask:
        return np.asarray((samples == self._limits[:, :1]) | (samples == self._limits[:, 1:]))


def _piled_up(values: Samples) -> float:
    """The highest value, if it is far commoner than the next one, as no peak of a real wave makes it."""
    top = values.max()
    below = values[values < top]
    count = len(values) - len(below)
    is_limit = count >= _FEWEST_AT_LIMIT and len(below) and count >= _PILE_UP * np.sum(below == below.max())
    return float(top) if is_limit else np.nan


def without_calibration(part: Samples, factors: Samples, live: Mask, sfreq: float) -> list[Samples]:
    """Cut out the seconds in which all channels carry one and the same wave, whatever its shape."""
    length = round(sfreq)
    if live.sum() < _FEWEST_CHANNELS or part.shape[1] < length:
        return [part]
    rows = np.flatnonzero(live)[:: -(-live.sum() // 16)]
    seconds = (part[rows, : part.shape[1] // length * length] * factors[rows, None]).reshape(len(rows), -1, length)
    levels = seconds.mean(axis=2, keepdims=True)
    waves, common = seconds - levels, np.median(seconds - levels, axis=0)
    # The inputs' gains differ by a few per cent.
    gains = (waves * common).sum(axis=2) / np.maximum((common**2).sum(axis=1), 1e-12)
    differences = np.median((waves - gains.clip(0.9, 1.1)[..., None] * common).std(axis=2), axis=0)
    common += levels.mean(axis=0)
    usable = np.ones(part.shape[1], bool)
    for first, last in runs(differences < _MOST_DIFFERENCE_MICROVOLTS):
        if last - first > 1 and common[first:last].std() > _LEAST_PULSE_RATIO * differences[first:last].mean():
            # The pulses start and end somewhere in the seconds on either side.
            usable[max(first - 1, 0) * length : (last + 1) * length] = False
    return [part[:, start:stop] for start, stop in runs(usable)]
