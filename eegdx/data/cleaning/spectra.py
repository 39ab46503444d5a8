"""Measures of a recording's spectrum: overall amplitude, line noise, roll-off and the alpha peak."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.signal import find_peaks

from eegdx.core.numbers import median_row
from eegdx.data.cleaning.epochs import Epochs
from eegdx.data.cleaning.settings import MAINS
from eegdx.data.reading.source import Samples
from eegdx.data.store import SignalInfo

_MOST_WINDOWS = 200
_ALPHA = (7, 13)


class RawSpectrum:
    """Each channel's median spectrum over one-second windows, before any filtering."""

    def __init__(self, parts: Sequence[Samples], sfreq: float) -> None:
        length = min(round(sfreq), max(part.shape[1] for part in parts))
        windows = [p[:, i : i + length] for p in parts for i in range(0, p.shape[1] - length + 1, length)]
        chosen = np.stack(windows[:: -(-len(windows) // _MOST_WINDOWS)])
        self.flat = np.median(np.ptp(chosen, axis=2), axis=0) == 0
        self._frequencies, power = periodogram(_without_slope(chosen), sfreq, length)
        self._power = median_row(power)

    def amplitudes(self) -> NDArray[np.float64]:
        """Root mean squares from 2 to 40 Hz, which leaves out offsets, drift and mains."""
        band = (self._frequencies >= 2) & (self._frequencies <= 40)
        return np.where(self.flat, 0, np.sqrt(self._power[:, band].sum(axis=1) * self._frequencies[1]))

    def decibels(self, factors: Samples) -> Samples:
        """A row of frequencies, and one of the channels' mean level in dB of µV²/Hz."""
        levels = 10 * np.log10(self._power[~self.flat] * factors[~self.flat, None] ** 2 + 1e-12)
        return np.array([self._frequencies, levels.mean(axis=0)])

    def densities(self, low: float, high: float, factors: Samples) -> Samples:
        """Each channel's typical power between two frequencies, in µV²/Hz. It is NaN if no frequency lies there."""
        chosen = (self._frequencies >= low) & (self._frequencies <= high) & ~near_mains(self._frequencies)
        # The median of a periodogram of noise is ln 2 of its mean.
        return np.asarray(self._power[:, chosen].mean(axis=1) * factors**2 / np.log(2))

    def mains_power(self, frequency: float) -> float | None:
        """Line noise in dB above the neighbouring frequencies, so that it does not depend on the level of the EEG."""
        distance = np.abs(self._frequencies - frequency)
        neighbours = (distance > 2.5) & (distance < 5.5)
        if frequency + 1 > self._frequencies[-1] or not neighbours.any():
            return None
        power = self._power[~self.flat]
        decibels = 10 * np.log10(np.median(power[:, distance.argmin()] / power[:, neighbours].mean(axis=1)))
        return round(float(decibels), 2) if np.isfinite(decibels) else None

    def overall_amplitude(self, band: tuple[float, float], factors: Samples) -> float | None:
        """The median channel's level in dB of µV²/Hz.

        Every octave has the same weight, so no single rhythm dominates.
        """
        return _median(self._levels(max(band[0], 2), band[1]) + 20 * np.log10(factors[~self.flat]))

    def rolloff(self, lower: tuple[float, float], upper: tuple[float, float]) -> float | None:
        """How many decibels the median channel falls from one range of frequencies to a higher one."""
        return _median(self._levels(*lower) - self._levels(*upper))

    def _levels(self, low: float, high: float) -> Samples:
        frequencies = self._frequencies
        chosen = (frequencies >= low) & (frequencies <= min(high, 0.9 * frequencies[-1]))
        chosen &= ~near_mains(frequencies)
        weights = 1 / frequencies[chosen]
        return np.asarray(10 * np.log10(self._power[~self.flat][:, chosen]) @ weights / weights.sum())


def near_mains(frequencies: Samples) -> NDArray[np.bool_]:
    """Which frequencies lie at either kind of mains, or at a harmonic."""
    distances = [np.abs(frequencies - mains * np.maximum(1, np.round(frequencies / mains))) for mains in MAINS]
    return np.asarray(np.min(distances, axis=0) <= 2.5)


def _without_slope(windows: Samples) -> Samples:
    times = np.linspace(-1, 1, windows.shape[-1])
    slopes: Samples = windows @ times / (times @ times)
    return windows - slopes[..., None] * times


def periodogram(windows: NDArray[np.floating], sfreq: float, n_fft: int) -> tuple[Samples, Samples]:
    """Frequencies and density under a Hann window. SciPy's own takes several times as long on short windows."""
    taper = np.hanning(windows.shape[-1] + 1)[:-1]
    lines = fft.rfft((windows - windows.mean(axis=-1, keepdims=True)) * taper, n_fft)
    power = (lines.real**2 + lines.imag**2) / (sfreq * taper @ taper)
    power[..., 1 : (n_fft + 1) // 2] *= 2  # These lines stand for their negative frequencies too.
    return fft.rfftfreq(n_fft, 1 / sfreq), power


def _median(decibels: Samples) -> float | None:
    return round(median, 2) if np.isfinite(median := float(np.median(decibels))) else None


def alpha_peak(epochs: Epochs, signal: SignalInfo) -> float | None:
    """The most prominent peak from 7 to 13 Hz over the rear third of the electrodes, if there is one."""
    rear = np.argsort([y for _, y, _ in signal.positions])[: -(-signal.n_chans // 3)]
    chosen = epochs[:: -(-len(epochs) // _MOST_WINDOWS), rear]
    frequencies, power = periodogram(chosen, signal.sfreq, max(signal.n_times, round(4 * signal.sfreq)))
    near = (frequencies >= _ALPHA[0] - 2) & (frequencies <= _ALPHA[1] + 2)
    peaks, shape = find_peaks(10 * np.log10(power.mean(axis=(0, 1))[near]), prominence=1.5)
    found = zip(shape["prominences"], frequencies[near][peaks].tolist(), strict=True)
    return max(((height, f) for height, f in found if _ALPHA[0] <= f <= _ALPHA[1]), default=(0, None))[1]
