"""Coupling between channels, from cross-spectra averaged over epochs. In a single epoch, coherence is always 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import require
from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.family import Feature, FixedFamily, Rows, in_band, spoken
from eegdx.features.layout import Layout

Coefficients = NDArray[np.complex128]

_LABELS = {
    "coherence": "{} coherence",
    "plv": "{} phase-locking value",
    "dwpli": "{} debiased weighted phase lag index",
}


@dataclass(frozen=True, kw_only=True)
class Connectivity(FixedFamily):
    """The coupling between regions in each band, measured across epochs for every pair of channels that joins them."""

    name: ClassVar[str] = "connectivity"
    view: ClassVar[str] = "connectivity"

    measures: tuple[Literal["coherence", "plv", "dwpli"], ...] = ("dwpli",)
    """Squared coherence, the phase-locking value, or the debiased weighted phase lag index."""
    over_pairs: tuple[Literal["mean", "sd"], ...] = ("mean",)
    """How the pairs of channels that join two regions are summarised."""
    bands: tuple[str, ...] | None = None
    """The bands to measure, by name. Null takes all of the set's."""
    regions: tuple[str, ...] | None = None
    """The regions to pair, by name. Null takes all of the set's."""
    extra_regions: tuple[str, ...] = ()
    """Further regions to pair, beside those."""
    within: bool = False
    """Also pair each region with itself."""
    window: int | None = None
    """Epochs in each sliding window. By default, one value comes from the whole recording."""

    def __post_init__(self) -> None:
        is_valid = self.window is None or self.window >= 2
        require("window", self.window, is_valid, "2 or more, since connectivity needs several epochs")

    def rows(self) -> Rows:
        return "window" if self.window else "recording"

    def features(self, layout: Layout) -> list[Feature]:
        features = []
        for measure in self.measures:
            for band in self.bands or layout.bands:
                for first, second in self._region_pairs(layout):
                    for summary in self.over_pairs:
                        name = measure if summary == "mean" else f"{measure}_spread"
                        label = _LABELS[measure] if summary == "mean" else f"spread of {_LABELS[measure]}"
                        feature = in_band(layout, band, name, label, "index", positive=measure != "dwpli")
                        features.append(_between(layout, feature, first, second, 1 if summary == "mean" else 2))
        return features

    def compute(self, epochs: Epochs) -> Array:
        layout = epochs.layout
        freqs = layout.frequencies(layout.signal.n_times)
        links = [_links(layout, *pair) for pair in self._region_pairs(layout)]
        windows = epochs.windows(self.window)
        columns = []
        for measure in self.measures:
            for band in self.bands or layout.bands:
                # A flat epoch adds nothing to the sums, so a channel's other epochs still count.
                coefficients = np.nan_to_num(epochs.fourier[..., layout.bins(band, freqs)])
                coupling = np.stack([_coupling(measure, coefficients[window]) for window in windows])
                for rows, others in links:
                    columns += [_SUMMARIES[summary](coupling[:, rows, others]) for summary in self.over_pairs]
        return np.column_stack(columns)

    def _region_pairs(self, layout: Layout) -> list[tuple[str, str]]:
        regions = dict.fromkeys((*(self.regions or layout.regions), *self.extra_regions))
        return list(combinations_with_replacement(regions, 2) if self.within else combinations(regions, 2))


def _between(layout: Layout, measure: Feature, first: str, second: str, fewest_pairs: int) -> Feature:
    region = f"{first}-{second}"
    where = f"within the {first} region" if first == second else f"between the {first} and {second} regions"
    too_few = "" if len(_links(layout, first, second)[0]) >= fewest_pairs else f"too few electrodes are paired {where}"
    absent = layout.region_absence(first, second) or too_few
    return measure.at(Feature(region, spoken(where), granularity="region", region=region, absent=absent))


def _links(layout: Layout, first: str, second: str) -> tuple[Sequence[int], Sequence[int]]:
    """The two channels of each distinct pair.

    Bipolar channels that share an electrode are left out, since that alone couples them.
    """
    others, ends = layout.channels(second), [set(name.split("-")) for name in layout.signal.ch_names]
    apart = (lambda a, b: not ends[a] & ends[b]) if layout.signal.is_bipolar else (lambda a, b: a != b)
    pairs = sorted({(min(a, b), max(a, b)) for a in layout.channels(first) for b in others if apart(a, b)})
    return [a for a, _ in pairs], [b for _, b in pairs]


def _coupling(measure: str, coefficients: Coefficients) -> Array:
    """(channels, channels) from (epochs, channels, frequencies): the measure at each frequency, then their mean."""
    n_chans, n_freqs = coefficients.shape[1:]
    live = (coefficients != 0).any(axis=-1).astype(float)
    shared = live.T @ live
    if measure == "dwpli":
        return np.where(shared >= 2, _summed_dwpli(coefficients) / n_freqs, np.nan)
    total = np.zeros((n_chans, n_chans))
    for spectrum in np.ascontiguousarray(coefficients.transpose(2, 0, 1)):
        if measure == "coherence":
            cross = spectrum.T @ spectrum.conj()
            power = (spectrum.real**2 + spectrum.imag**2).T @ live
            total += (cross.real**2 + cross.imag**2) / (power * power.T)
        else:
            phases = np.nan_to_num(spectrum / np.abs(spectrum))
            total += np.abs(phases.T @ phases.conj()) / shared
    return np.where(shared >= 2, total / n_freqs, np.nan)


def _summed_dwpli(coefficients: Coefficients) -> Array:
    """Vinck's estimator of the squared weighted phase lag index, summed over the frequencies."""
    by_channel = coefficients.transpose(1, 2, 0)
    real, imaginary = np.ascontiguousarray(by_channel.real), np.ascontiguousarray(by_channel.imag)
    ones = np.ones(len(coefficients))  # A product sums short rows faster than `sum` does.
    index = np.zeros((len(real), len(real)))
    for channel in range(len(real) - 1):
        lagged = imaginary[channel] * real[channel + 1 :]
        lagged -= real[channel] * imaginary[channel + 1 :]
        squares = np.vecdot(lagged, lagged)
        by_frequency = ((lagged @ ones) ** 2 - squares) / ((np.abs(lagged) @ ones) ** 2 - squares)
        index[channel, channel + 1 :] = by_frequency.sum(axis=1)
    return index + index.T


def _spread(values: Array) -> Array:
    count = np.isfinite(values).sum(axis=1)
    return np.sqrt(finite_mean((values - finite_mean(values, axis=1)[:, None]) ** 2, axis=1) * count / (count - 1))


_SUMMARIES = {"mean": lambda values: finite_mean(values, axis=1), "sd": _spread}
