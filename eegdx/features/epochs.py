"""One recording's epochs, with the spectra that all families share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from eegdx.features.layout import BROADBAND, Layout

Array = NDArray[np.float64]

_FLAT = 1e-3  # µV from peak to peak: far below any amplifier's noise, and above what rounding leaves of a constant.
_SAMPLES_AT_ONCE = 2**17


class Epochs:
    """A recording's epochs, as a family gets them.

    Its arrays have the shape (epochs, channels, ...), and are NaN where a channel is flat in an epoch.
    """

    def __init__(self, data: NDArray[Any], layout: Layout) -> None:
        self.data = data
        self.layout = layout

    def __len__(self) -> int:
        return len(self.data)

    def map(self, function: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
        """Apply a function of (signals, times) in µV, giving (signals, ...), a few epochs at a time to bound memory."""
        step = max(1, _SAMPLES_AT_ONCE // self.data[0].size)
        signals = (np.array(self.data[start : start + step], float) for start in range(0, len(self), step))
        results = np.concatenate([function(chunk.reshape(-1, chunk.shape[-1])) for chunk in signals], axis=0)
        results = results.reshape(*self.data.shape[:2], *results.shape[1:])
        results = results.astype(np.result_type(results, float), copy=False)
        results[self.flat] = np.nan
        return results

    def map_bands(self, function: Callable[[Array], Array], bands: Sequence[str]) -> Array:
        """`map` over each band's part of the signal, giving (epochs, channels, bands, ...)."""

        def in_bands(signals: Array) -> Array:
            cosines = fft.dct(signals, norm="ortho") if set(bands) != {BROADBAND} else signals
            parts = (
                signals if band == BROADBAND else fft.idct(cosines * self.cosine_bins(band), norm="ortho")
                for band in bands
            )
            return np.stack([function(part) for part in parts], axis=1)

        return self.map(in_bands)

    def cosine_bins(self, band: str) -> NDArray[np.bool_]:
        """A band-pass filter on the cosine transform, which mirrors an epoch's ends and so adds no step at them."""
        n_times = self.data.shape[-1]
        return self.layout.bins(band, np.arange(n_times) * self.layout.signal.sfreq / (2 * n_times))

    @cached_property
    def flat(self) -> NDArray[np.bool_]:
        return np.asarray(~(np.ptp(self.data, axis=-1) >= _FLAT))

    @cached_property
    def psd(self) -> Array:
        """Welch's density in µV²/Hz at `layout.freqs`, from mean-centred Hann segments that overlap by half."""
        length, freqs, sfreq = self.layout.n_per_segment, self.layout.freqs, self.layout.signal.sfreq
        taper = np.hanning(length + 1)[:-1]
        scale = np.where((freqs > 0) & (freqs < sfreq / 2), 2, 1) / (sfreq * (taper**2).sum())

        def welch(signals: Array) -> Array:
            segments = sliding_window_view(signals, length, axis=-1)[:, :: length - length // 2]
            spectra = _transform(segments, taper, len(freqs))
            return (spectra.real**2 + spectra.imag**2).mean(axis=1) * scale

        return self.map(welch)

    @cached_property
    def fourier(self) -> NDArray[np.complex128]:
        """Coefficients of whole epochs under a Hann window, at `layout.frequencies(n_times)`."""
        n_times = self.data.shape[-1]
        taper, n_freqs = np.hanning(n_times), len(self.layout.frequencies(n_times))
        return self.map(lambda signals: _transform(signals, taper, n_freqs).copy())

    @cached_property
    def _band_power(self) -> dict[str, Array]:
        layout = self.layout
        present = [band for band in layout.bands if not layout.band_absence(band)]
        return {band: self.psd[..., layout.bins(band)].sum(axis=-1) * layout.resolution for band in present}

    def power(self, bands: Sequence[str], scale: str = "absolute") -> Array:
        """(epochs, channels, bands): `absolute` in µV², its `log` to base 10, or `relative` to all measured bands."""
        absent = np.full(self.data.shape[:2], np.nan)
        power = np.stack([self._band_power.get(band, absent) for band in bands], axis=-1)
        if scale == "relative":
            return power / sum(self._band_power.values(), np.zeros_like(absent))[..., None]
        return np.log10(power) if scale == "log" else power

    def windows(self, length: int | None) -> list[slice]:
        """Runs of `length` epochs that overlap by half. With None, or fewer epochs than that, one run of them all."""
        length = min(length or len(self), len(self))
        return [slice(start, start + length) for start in range(0, len(self) - length + 1, length - length // 2)]


def _transform(segments: Array, taper: Array, n_freqs: int) -> NDArray[np.complex128]:
    tapered = segments - segments.mean(axis=-1, keepdims=True)
    tapered *= taper
    return fft.rfft(tapered)[..., :n_freqs]


def finite_mean(values: Array, axis: int | tuple[int, ...]) -> Array:
    """The mean of the finite values, and NaN where there is none."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=axis) / known.sum(axis=axis)
