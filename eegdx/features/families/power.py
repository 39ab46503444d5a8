"""Families of band power."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from eegdx.core.errors import UserError, require
from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.family import ChannelFamily, Feature, Granularity, Rows, in_band, spoken
from eegdx.features.layout import Layout
from eegdx.features.summary import median

Scale = Literal["absolute", "log", "relative"]

_UNITS = {"absolute": "µV²", "log": "log10 µV²", "relative": "fraction"}


@dataclass(frozen=True, kw_only=True)
class BandPower(ChannelFamily):
    """The integral of the spectrum over each of the set's bands."""

    name: ClassVar[str] = "power"
    view: ClassVar[str] = "spectral_power"

    scales: tuple[Scale, ...] = ("log", "relative")
    """`absolute` is in µV², `log` is its log10, and `relative` is its share of the sum of the bands."""

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            in_band(layout, band, f"{scale}_power", f"{scale} {{}} power", _UNITS[scale], positive=scale != "log")
            for scale in self.scales
            for band in layout.bands
        ]

    def measure(self, epochs: Epochs) -> Array:
        return np.stack([epochs.power(list(epochs.layout.bands), scale) for scale in self.scales], axis=2)


@dataclass(frozen=True, kw_only=True)
class PowerDynamics(BandPower):
    """The mean, SD and slope of band power, in windows that slide along the recording and overlap by half."""

    name: ClassVar[str] = "dynamics"

    granularity: tuple[Granularity, ...] = ("region",)
    window: int = 10
    """The number of epochs in a window, 2 or more. Rejected epochs take no time."""

    def __post_init__(self) -> None:
        require("window", self.window, self.window >= 2, "2 or more, since a slope needs two epochs")

    def rows(self) -> Rows:
        return "window"

    def features(self, layout: Layout) -> list[Feature]:
        return [
            replace(
                power,
                name=f"window_{summary.lower()}_{power.name}",
                label=f"sliding-window {summary} of {power.label}",
                unit=power.unit + per,
                positive=False,
            )
            for summary, per in (("mean", ""), ("SD", ""), ("slope", " per s"))
            for power in super(PowerDynamics, self).features(layout)
        ]

    def compute(self, epochs: Epochs) -> Array:
        power = super().compute(epochs)
        windows = np.stack([power[window] for window in epochs.windows(self.window)])
        length, signal = windows.shape[1], epochs.layout.signal
        seconds = (np.arange(length) - (length - 1) / 2) * signal.n_times / signal.sfreq
        spread = np.sqrt(windows.var(axis=1) * length / (length - 1))
        return np.hstack([windows.mean(axis=1), spread, seconds @ windows / (seconds @ seconds)])


@dataclass(frozen=True, kw_only=True)
class LogSpectrum(ChannelFamily):
    """The log spectrum in steps of `step` Hz, from the lowest band's lower edge to the highest one's upper edge.

    A recording's value is the median over its epochs.
    """

    name: ClassVar[str] = "log_spectrum"
    view: ClassVar[str] = "spectral_power"
    EDGES: ClassVar[str] = r"^\w+\.([\d.]+)-([\d.]+)Hz"
    """Matches a step's edges in its feature's name."""

    step: float = 1.0
    """The width of each step of frequency, in Hz, from 0.1 up."""

    def __post_init__(self) -> None:
        require("step", self.step, self.step >= 0.1, "0.1 Hz or more")

    def rows(self) -> Rows:
        return "recording"

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            Feature(
                f"log_spectrum.{low:g}-{high:g}Hz",
                f"log power from {low:g} to {high:g} Hz",
                "log10 µV²/Hz",
                band=next((name for name, edges in layout.bands.items() if edges[0] <= low < edges[1]), ""),
                absent=layout.range_absence(f"the step from {low:g} to {high:g} Hz", low, high),
            )
            for low, high in self._steps(layout)
        ]

    def measure(self, epochs: Epochs) -> Array:
        bins = np.array([epochs.layout.between(*step) for step in self._steps(epochs.layout)]).T
        logs = np.log10(epochs.psd @ (bins / bins.sum(axis=0)))
        return median(logs.reshape(len(epochs), -1)).reshape(1, *logs.shape[1:])

    def _steps(self, layout: Layout) -> list[tuple[float, float]]:
        lows, highs = zip(*layout.bands.values(), strict=True)
        return list(pairwise(np.arange(min(lows), max(highs) + 1e-6, self.step).round(6).tolist()))


@dataclass(frozen=True, kw_only=True)
class SpectrumShape(LogSpectrum):
    """The log spectrum less its mean over all channels and steps, which takes out the amplifier's gain."""

    name: ClassVar[str] = "spectrum_shape"
    view: ClassVar[str] = "spectral_shape"

    def measures(self, layout: Layout) -> list[Feature]:
        return [
            replace(step, name=step.name.replace(LogSpectrum.name, self.name), label=f"relative {step.label}", unit="")
            for step in super().measures(layout)
        ]

    def measure(self, epochs: Epochs) -> Array:
        logs = super().measure(epochs)
        passed = [not step.absent for step in self.measures(epochs.layout)]
        return np.asarray(logs - finite_mean(logs[..., passed].reshape(1, -1), axis=1))


@dataclass(frozen=True, kw_only=True)
class PowerRatio(ChannelFamily):
    """One band's power, or a sum of bands, divided by another's."""

    name: ClassVar[str] = "ratio"
    view: ClassVar[str] = "spectral_shape"

    ratios: tuple[str, ...] = ("theta/beta", "alpha/beta", "theta/alpha")
    """Each is written as `theta/beta`. `delta+theta/alpha+beta` divides one sum of bands by another."""
    log: bool = False
    """Whether to take the log10 of each ratio."""

    def __post_init__(self) -> None:
        if wrong := [ratio for ratio in self.ratios if ratio.count("/") != 1]:
            raise UserError(f"The ratio {wrong[0]!r} needs one slash. Write it as theta/beta or delta+theta/beta.")

    def measures(self, layout: Layout) -> list[Feature]:
        prefix = "log_" if self.log else ""
        features = []
        for ratio in self.ratios:
            above, below = _sides(ratio)
            words = "/".join(f"({' + '.join(side)})" if len(side) > 1 else side[0] for side in (above, below))
            features.append(
                Feature(
                    f"{prefix}ratio.{ratio}",
                    spoken(f"{prefix}{words} power ratio"),
                    "log10 ratio" if self.log else "ratio",
                    band=ratio,
                    positive=not self.log,
                    absent=layout.band_absence(*above, *below),
                )
            )
        return features

    def measure(self, epochs: Epochs) -> Array:
        sums = [[epochs.power(side).sum(axis=-1) for side in _sides(ratio)] for ratio in self.ratios]
        ratios = np.stack([above / below for above, below in sums], axis=-1)
        return np.log10(ratios) if self.log else ratios


def _sides(ratio: str) -> list[list[str]]:
    return [[band.strip() for band in side.split("+")] for side in ratio.split("/")]
