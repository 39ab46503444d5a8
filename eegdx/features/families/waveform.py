"""Families that describe how regular or complex the waveform is."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, Literal

import numpy as np
from scipy import fft

from eegdx.features.epochs import Array, Epochs
from eegdx.features.family import ChannelFamily, Feature, in_band
from eegdx.features.layout import BROADBAND, Layout

_HJORTH_UNITS = {"activity": "µV²", "mobility": "per sample", "complexity": "ratio"}


@dataclass(frozen=True, kw_only=True)
class Hjorth(ChannelFamily):
    """Hjorth's parameters of each epoch."""

    name: ClassVar[str] = "hjorth"
    view: ClassVar[str] = "nonlinear"

    parameters: tuple[Literal["activity", "mobility", "complexity"], ...] = ("activity", "mobility", "complexity")
    """Activity is the variance, and mobility is per sample.

    Complexity is the mobility of the derivative over that of the signal.
    """
    bands: tuple[str, ...] = (BROADBAND,)
    """The bands, by name, to which the signal is filtered first. `broadband` stands for the whole signal."""

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            in_band(layout, band, f"hjorth_{parameter}", f"{{}} Hjorth {parameter}", _HJORTH_UNITS[parameter])
            for band in self.bands
            for parameter in self.parameters
        ]

    def measure(self, epochs: Epochs) -> Array:
        return epochs.map_bands(self._parameters, self.bands)

    def _parameters(self, signals: Array) -> Array:
        slopes = np.diff(signals)
        activity, first, second = signals.var(axis=-1), slopes.var(axis=-1), np.diff(slopes).var(axis=-1)
        mobility = np.sqrt(first / activity)
        values = {"activity": activity, "mobility": mobility, "complexity": np.sqrt(second / first) / mobility}
        return np.column_stack([values[parameter] for parameter in self.parameters])


@dataclass(frozen=True, kw_only=True)
class DifferentialEntropy(ChannelFamily):
    """½ ln(2πe σ²) of the band-passed signal."""

    name: ClassVar[str] = "differential_entropy"
    view: ClassVar[str] = "spectral_power"

    bands: tuple[str, ...] | None = None
    """The bands to measure, by name. Null takes all of the set's."""

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            in_band(layout, band, "differential_entropy", "{} differential entropy", "nats", positive=False)
            for band in self.bands or layout.bands
        ]

    def measure(self, epochs: Epochs) -> Array:
        bins = np.column_stack([epochs.cosine_bins(band) for band in self.bands or epochs.layout.bands])
        weights = bins / len(bins)
        # By Parseval's theorem the variance needs no transform back to time.
        variance = epochs.map(lambda signals: fft.dct(signals, norm="ortho") ** 2 @ weights)
        return np.log(2 * np.pi * np.e * variance) / 2


@dataclass(frozen=True, kw_only=True)
class _OneNumber(ChannelFamily):
    """One measure of a stretch of signal, in each of `bands`."""

    view: ClassVar[str] = "nonlinear"
    label: ClassVar[str]
    unit: ClassVar[str]
    fewest_samples: ClassVar[int] = 20

    bands: tuple[str, ...] = (BROADBAND,)
    """The bands, by name, to which the signal is filtered first. `broadband` stands for the whole signal."""

    def measures(self, layout: Layout) -> list[Feature]:
        short = layout.signal.n_times < self.fewest_samples
        absent = f"{self.label} needs epochs of at least {self.fewest_samples} samples" if short else ""
        measures = (in_band(layout, band, self.name, f"{{}} {self.label}", self.unit) for band in self.bands)
        return [replace(measure, absent=measure.absent or absent) for measure in measures]

    def measure(self, epochs: Epochs) -> Array:
        return epochs.map_bands(self.of_signals, self.bands)

    def of_signals(self, signals: Array) -> Array:
        # Numba takes a second to import, which sets without these families are spared.
        from eegdx.features.families import kernels

        return getattr(kernels, self.name)(signals)


@dataclass(frozen=True, kw_only=True)
class SampleEntropy(_OneNumber):
    """Sample entropy, with templates of m = 2 samples and a tolerance of r = 0.2 SD."""

    name: ClassVar[str] = "sample_entropy"
    label: ClassVar[str] = "sample entropy"
    unit: ClassVar[str] = "nats"


@dataclass(frozen=True, kw_only=True)
class FuzzyEntropy(_OneNumber):
    """Fuzzy entropy of the standardised signal: m = 2, mean-centred templates, and the similarity exp(-d² / 0.2)."""

    name: ClassVar[str] = "fuzzy_entropy"
    label: ClassVar[str] = "fuzzy entropy"
    unit: ClassVar[str] = "nats"


@dataclass(frozen=True, kw_only=True)
class LempelZiv(_OneNumber):
    """Lempel-Ziv complexity of the signal binarised at its median, divided by the n / log2 n of a random sequence."""

    name: ClassVar[str] = "lempel_ziv"
    label: ClassVar[str] = "Lempel-Ziv complexity"
    unit: ClassVar[str] = "ratio"


@dataclass(frozen=True, kw_only=True)
class Higuchi(_OneNumber):
    """Higuchi's fractal dimension, with steps of 1 to 10 samples."""

    name: ClassVar[str] = "higuchi"
    label: ClassVar[str] = "Higuchi fractal dimension"
    unit: ClassVar[str] = "dimension"


@dataclass(frozen=True, kw_only=True)
class DetrendedFluctuation(_OneNumber):
    """The exponent of detrended fluctuation analysis, with boxes from 4 samples to a tenth of the epoch."""

    name: ClassVar[str] = "dfa"
    label: ClassVar[str] = "detrended fluctuation exponent"
    unit: ClassVar[str] = "exponent"
    fewest_samples: ClassVar[int] = 80


@dataclass(frozen=True, kw_only=True)
class PermutationEntropy(_OneNumber):
    """The entropy of the orders of three neighbouring samples, as a share of its maximum."""

    name: ClassVar[str] = "permutation_entropy"
    label: ClassVar[str] = "permutation entropy"
    unit: ClassVar[str] = "fraction"

    def of_signals(self, signals: Array) -> Array:
        from scipy.special import entr

        neighbours = (signals[:, :-2], signals[:, 1:-1], signals[:, 2:])
        patterns = 8 * np.arange(len(signals))[:, None]
        for bit, (earlier, later) in enumerate(combinations(neighbours, 2)):
            patterns = patterns + (earlier > later) * 2**bit
        counts = np.bincount(patterns.ravel(), minlength=8 * len(signals)).reshape(-1, 8)
        return entr(counts / patterns.shape[1]).sum(axis=1) / np.log(6)
