"""Signal that the amplifier made: clipping, and calibration pulses. Both are found in the samples, in any format."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import periodogram

from eegdx.core.numbers import median_row
from eegdx.data.cleaning.bad_channels import Mask
from eegdx.data.reading.source import Samples
from eegdx.data.reading.stretches import Part, runs

_FEWEST_AT_LIMIT = 8
_PILE_UP = 4
# A coarsely quantised signal repeats every value that it takes, which would look like clipping.
_FEWEST_LEVELS = 8
_FEWEST_CHANNELS = 4
# This is the level of an amplifier's own noise. Electrodes on a scalp differ by more.
_MOST_DIFFERENCE_MICROVOLTS = 2.0
_LEAST_PULSE_RATIO = 10
# Drift and mains are common to all channels too, and can dwarf a low-voltage EEG.
_PULSE_BAND = (0.2, 40)
_PIECE_SECONDS = 4


class Limits:
    """The values at which each channel clips.

    They are found in the samples, because the limits in a header can be far wider, or absent.
    """

    def __init__(self, parts: Sequence[Samples]) -> None:
        rows = (np.concatenate([part[row] for part in parts]) for row in range(len(parts[0])))
        self._limits = np.array([[-_piled_up(-row), _piled_up(row)] for row in rows])

    def reached(self, samples: Samples) -> Mask:
        return np.asarray((samples == self._limits[:, :1]) | (samples == self._limits[:, 1:]))


def _piled_up(values: Samples) -> float:
    """The highest value if it is far more frequent than the next one, which shows clipping. Otherwise NaN."""
    top = values.max()
    below = values[values < top]
    count = len(values) - len(below)
    is_limit = count >= _FEWEST_AT_LIMIT and len(below) and count >= _PILE_UP * np.sum(below == below.max())
    return float(top) if is_limit and len(np.unique(values)) >= _FEWEST_LEVELS else np.nan


def without_calibration(part: Part, factors: Samples, live: Mask, sfreq: float) -> list[Part]:
    """Cut out the seconds in which all channels carry one and the same wave, whatever its shape."""
    samples, length = part.samples, round(sfreq)
    if live.sum() < _FEWEST_CHANNELS or samples.shape[1] < length:
        return [part]
    rows = np.flatnonzero(live)[:: -(-live.sum() // 16)]
    seconds = (samples[rows, : samples.shape[1] // length * length] * factors[rows, None]).reshape(
        len(rows), -1, length
    )
    levels = seconds.mean(axis=2, keepdims=True)
    waves = seconds - levels
    common = median_row(waves)
    # The inputs' gains differ by a few per cent.
    gains = (waves * common).sum(axis=2) / np.maximum((common**2).sum(axis=1), 1e-12)
    differences = np.median((waves - gains.clip(0.9, 1.1)[..., None] * common).std(axis=2), axis=0)
    common += levels.mean(axis=0)
    usable = np.ones(samples.shape[1], bool)
    for first, last in runs(differences < _MOST_DIFFERENCE_MICROVOLTS):
        # A low-voltage EEG can follow the pulses in one run, so each piece is judged with its neighbours only.
        for start in range(first, last, _PIECE_SECONDS) if last - first > 1 else ():
            around = slice(max(start - _PIECE_SECONDS, first), min(start + 2 * _PIECE_SECONDS, last))
            if _exceeds(common[around].ravel(), _LEAST_PULSE_RATIO * differences[around].mean(), sfreq):
                # The pulses start and end somewhere in the seconds on either side.
                usable[max(start - 1, 0) * length : (min(start + _PIECE_SECONDS, last) + 1) * length] = False
    return part.where(usable)


def _exceeds(wave: Samples, microvolts: float, sfreq: float) -> bool:
    if wave.std() <= microvolts:
        return False
    frequencies, power = periodogram(wave, sfreq, ("tukey", 0.5), detrend="linear")
    in_band = (frequencies >= _PULSE_BAND[0]) & (frequencies <= _PULSE_BAND[1])
    return bool(power[in_band].sum() * frequencies[1] >= microvolts**2)
