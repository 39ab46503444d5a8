"""A small, readable set of measures of a subject's EEG, by which they are compared with healthy people."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.features.regions import LOBES, Regions
from eegdx.screening import appearance

VERSION = 1
"""Raise it with every change to what is computed here or in `norms`."""

_PEAK_RANGE, _LINE_RANGE = (6, 14), (2, 30)
"""In Hz. The peak is sought from below the alpha band, since dementia slows it that far."""
_LEAST_PEAK = 1.5
"""In dB above the 1/f line."""
_FEWEST_STEPS = 5


class Measure(NamedTuple):
    """`kind` is `power`, `asymmetry`, `level`, `alpha_peak` or `slope`. What does not apply to it is empty."""

    kind: str
    band: str = ""
    region: str = ""

    @property
    def name(self) -> str:
        return "_".join(part for part in (self.region, self.band, self.kind) if part)


class Parts(NamedTuple):
    """Each starts with the axes of subjects and conditions."""

    measures: Floats
    maps: Floats
    """Power by channel and band, in dB above the recording's level."""
    spectrum: Floats
    """In dB of 1 µV²/Hz."""


@dataclass(frozen=True)
class Measures:
    """Those that this montage and band allow.

    Band power is taken relative to the recording's level, which skull and amplifier set. A share of the total power
    would remove the gain too, but an excess in one band would then show as a lack in all others.
    """

    signal: SignalInfo

    @cached_property
    def listed(self) -> list[Measure]:
        measures = [Measure("power", band, region) for band in self.bands for region in self._lobes]
        measures += [Measure("asymmetry", band) for band in self.bands if self._pairs("")]
        if "alpha" in self.bands and self._pairs("frontal"):
            measures.append(Measure("asymmetry", "alpha", "frontal"))
        if self._on_line.sum() >= _FEWEST_STEPS:
            measures += [Measure("alpha_peak"), Measure("slope")]
        return [*measures, Measure("level")]

    @cached_property
    def bands(self) -> dict[str, tuple[float, float]]:
        return appearance.bands(self.signal)

    @cached_property
    def frequencies(self) -> Floats:
        return appearance.frequencies(self.signal)

    def of(self, data: Dataset) -> Floats:
        """By subject and condition, all of `Parts` end to end. The alpha peak is NaN where there is none."""
        spectrum, power = appearance.powers(appearance.by_condition(data), self.signal)
        maps = power - spectrum.mean(axis=-1)[..., None, None]
        measures = np.stack([self._values(measure, maps, spectrum) for measure in self.listed], axis=-1)
        return np.concatenate([measures, maps.reshape(*maps.shape[:2], -1), spectrum], axis=-1)

    def parts(self, values: Floats) -> Parts:
        """Take apart what `of` gives, or anything in its shape."""
        shape = (self.signal.n_chans, len(self.bands))
        measures, maps, spectrum = np.split(values, np.cumsum([len(self.listed), np.prod(shape)]), axis=-1)
        return Parts(measures, maps.reshape(*maps.shape[:-1], *shape), spectrum)

    def _values(self, measure: Measure, maps: Floats, spectrum: Floats) -> Floats:
        if measure.kind == "level":
            return np.asarray(spectrum.mean(axis=-1))
        if measure.kind == "slope":
            return self._line(spectrum)[..., 0]
        if measure.kind == "alpha_peak":
            return np.apply_along_axis(self._peak, -1, spectrum)
        power = maps[..., list(self.bands).index(measure.band)]
        if measure.kind == "power":
            return np.asarray(power[..., self._lobes[measure.region]].mean(axis=-1))
        right, left = np.transpose(self._pairs(measure.region))
        return np.asarray((power[..., right] - power[..., left]).mean(axis=-1))

    def _line(self, spectrum: Floats) -> Floats:
        """The slope in dB per decade and the offset of a line through the spectrum, beside the alpha peak."""
        return np.asarray(spectrum[..., self._on_line] @ np.linalg.pinv(self._design[self._on_line]).T)

    def _peak(self, spectrum: Floats) -> float:
        """The highest local maximum above the 1/f line, placed between the steps by a parabola."""
        excess = spectrum - self._design @ self._line(spectrum)
        before, here, after = excess[:-2], excess[1:-1], excess[2:]
        is_peak = (here > before) & (here >= after) & (here > _LEAST_PEAK) & self._within(_PEAK_RANGE)[1:-1]
        if not is_peak.any():
            return np.nan
        top = np.where(is_peak, here, -np.inf).argmax()
        shift = (before[top] - after[top]) / (before[top] - 2 * here[top] + after[top]) / 2
        return float(np.interp(top + 1 + shift, np.arange(len(excess)), self.frequencies))

    def _pairs(self, region: str) -> list[tuple[int, int]]:
        if self.signal.n_chans == 2 and self.signal.reference == "average":  # The two are mirror images.
            return []
        return [pair for pair in self._regions.pairs if not region or pair[0] in self._regions.regions[region]]

    def _within(self, span: tuple[float, float]) -> np.ndarray:
        return (self.frequencies >= span[0]) & (self.frequencies <= span[1])

    @cached_property
    def _on_line(self) -> np.ndarray:
        return np.asarray(self._within(_LINE_RANGE) & ~self._within(_PEAK_RANGE))

    @cached_property
    def _design(self) -> Floats:
        decades = np.log10(self.frequencies.clip(min=0.1))
        return np.column_stack([decades, np.ones_like(decades)])

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self.signal)

    @cached_property
    def _lobes(self) -> dict[str, list[int]]:
        return {name: channels for name in LOBES if (channels := self._regions.regions[name])}
