"""Families that describe the shape of the spectrum."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.family import ChannelFamily, Feature, Rows, in_band
from eegdx.features.layout import BROADBAND, Layout

_FEWEST_BINS_TO_FIT = 5


@dataclass(frozen=True, kw_only=True)
class AperiodicLine(ChannelFamily):
    """The least-squares line log10 PSD = offset - exponent × log10 f through each epoch's spectrum, peaks included.

    It gives the exponent and the offset.
    """

    name: ClassVar[str] = "aperiodic"
    view: ClassVar[str] = "spectral_shape"

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            Feature("line_exponent", "exponent of the 1/f line", "exponent", absent=_too_coarse(layout)),
            Feature("line_offset", "offset of the 1/f line", "log10 µV²/Hz", absent=_too_coarse(layout)),
        ]

    def measure(self, epochs: Epochs) -> Array:
        bins = epochs.layout.bins(BROADBAND)
        design = np.column_stack([-np.log10(epochs.layout.freqs[bins]), np.ones(bins.sum())])
        return np.log10(epochs.psd[..., bins]) @ np.linalg.pinv(design).T


@dataclass(frozen=True, kw_only=True)
class SpectralModel(ChannelFamily):
    """specparam's fit to a recording's mean spectrum: the aperiodic exponent and offset, and the alpha peak.

    The fit has no knee.
    """

    name: ClassVar[str] = "specparam"
    view: ClassVar[str] = "spectral_shape"

    alpha: tuple[float, float] = (7.0, 14.0)
    """The range, in Hz, whose highest peak is the alpha peak. Without a peak there, the value is missing."""
    peak_width_limits: tuple[float, float] = (1.0, 8.0)
    """The narrowest and the widest peak that is fitted, in Hz."""
    max_n_peaks: int = 6
    """The largest number of peaks that are fitted."""
    min_peak_height: float = 0.1
    """How far a peak must rise above the aperiodic fit, in log10 of power."""

    def rows(self) -> Rows:
        return "recording"

    def measures(self, layout: Layout) -> list[Feature]:
        absent = _too_coarse(layout)
        covered = layout.span[0] <= self.alpha[0] and self.alpha[1] <= layout.span[1]
        no_alpha = absent or ("" if covered else "the measured bands do not cover the range of the alpha peak")
        return [
            Feature("aperiodic_exponent", "aperiodic exponent", "exponent", absent=absent),
            Feature("aperiodic_offset", "aperiodic offset", "log10 µV²/Hz", absent=absent),
            Feature("alpha_peak", "alpha peak frequency", "Hz", band="alpha", positive=True, absent=no_alpha),
        ]

    def measure(self, epochs: Epochs) -> Array:
        import specparam

        bins = epochs.layout.bins(BROADBAND)
        model = specparam.SpectralModel(
            peak_width_limits=self.peak_width_limits,
            max_n_peaks=self.max_n_peaks,
            min_peak_height=self.min_peak_height,
            verbose=False,
        )
        spectra = finite_mean(epochs.psd[..., bins], axis=0)
        values = np.full((len(spectra), 3), np.nan)
        for channel in np.flatnonzero((spectra > 0).all(axis=1)):
            model.fit(epochs.layout.freqs[bins], spectra[channel])
            if not model.results.has_model:
                continue
            values[channel, [1, 0]] = model.get_params("aperiodic")
            peaks = np.reshape(model.get_params("periodic"), (-1, 3))
            peaks = peaks[(peaks[:, 0] >= self.alpha[0]) & (peaks[:, 0] <= self.alpha[1])]
            if len(peaks):
                values[channel, 2] = peaks[peaks[:, 1].argmax(), 0]
        return values[None]


@dataclass(frozen=True, kw_only=True)
class MeanFrequency(ChannelFamily):
    """The power-weighted mean frequency of a band. Unlike a peak frequency, it exists in every epoch."""

    name: ClassVar[str] = "mean_frequency"
    view: ClassVar[str] = "spectral_shape"

    bands: tuple[str, ...] = ("alpha",)
    """The bands to measure, by name."""

    def measures(self, layout: Layout) -> list[Feature]:
        return [in_band(layout, band, "mean_frequency", "mean {} frequency", "Hz") for band in self.bands]

    def measure(self, epochs: Epochs) -> Array:
        bins = np.stack([epochs.layout.bins(band) for band in self.bands], axis=-1).astype(float)
        return (epochs.psd * epochs.layout.freqs) @ bins / (epochs.psd @ bins)


@dataclass(frozen=True, kw_only=True)
class SpectralEntropy(ChannelFamily):
    """Shannon's entropy of the spectrum, divided by that of a flat spectrum."""

    name: ClassVar[str] = "spectral_entropy"
    view: ClassVar[str] = "spectral_shape"

    bands: tuple[str, ...] = (BROADBAND,)
    """The bands to measure, by name. `broadband` runs from the lowest measured band to the highest."""

    def measures(self, layout: Layout) -> list[Feature]:
        return [in_band(layout, band, "spectral_entropy", "{} spectral entropy", "fraction") for band in self.bands]

    def measure(self, epochs: Epochs) -> Array:
        from scipy.special import entr

        spectra = (epochs.psd[..., epochs.layout.bins(band)] for band in self.bands)
        entropies = [
            entr(psd / psd.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(psd.shape[-1]) for psd in spectra
        ]
        return np.stack(entropies, axis=-1)


def _too_coarse(layout: Layout) -> str:
    enough = layout.bins(BROADBAND).sum() >= _FEWEST_BINS_TO_FIT
    return "" if enough else f"the spectrum has fewer than {_FEWEST_BINS_TO_FIT} frequencies to fit"
