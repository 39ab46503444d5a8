"""Measures of evoked responses. Peaks are left out, since noise makes a peak larger the fewer trials there are."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from eegdx.core.errors import UserError, require
from eegdx.data.store import SignalInfo
from eegdx.features.epochs import Array
from eegdx.features.family import EvokedFamily, Feature

Polarity = Literal["positive", "negative"]
Window = tuple[float, float]

_KNOWN: dict[str, tuple[Window, Polarity]] = {
    "n100": ((0.07, 0.15), "negative"),
    "mmn": ((0.1, 0.25), "negative"),
    "p300": ((0.25, 0.6), "positive"),
}


@dataclass(frozen=True, kw_only=True)
class EvokedComponent(EvokedFamily):
    """A component's mean amplitude in its window, and the time by which a share of its area has passed.

    Args:
        component: Its name. Any but n100, mmn and p300 needs a window and a polarity.
        window: Seconds after the event. By default 0.07 to 0.15 (n100), 0.1 to 0.25 (mmn) or 0.25 to 0.6 (p300).
        polarity: The side of the baseline on which its area lies. By default positive only for p300.
        fraction: The share of the area that gives the latency.
    """

    name: ClassVar[str] = "evoked_component"

    component: str = "p300"
    window: Window | None = None
    polarity: Polarity | None = None
    fraction: float = 0.5

    def __post_init__(self) -> None:
        if self.component.casefold() not in _KNOWN and not (self.window and self.polarity):
            raise UserError(
                f"The component {self.component!r} needs a window and a polarity, as it is not a known one."
            )
        start, stop = self._window
        require("A component's window", [start, stop], start < stop, "two rising times in seconds, as in [0.25, 0.6]")
        require("A component's fraction", self.fraction, 0 < self.fraction < 1, "a share between 0 and 1")

    def measures(self, signal: SignalInfo) -> list[Feature]:
        name, absent = self.component.casefold(), _absence(self._window, signal)
        return [
            Feature(f"{name}_amplitude", f"{name.upper()} mean amplitude", "µV", absent=absent),
            Feature(f"{name}_latency", f"{name.upper()} latency", "ms", absent=absent),
        ]

    def measure(self, waves: Array, signal: SignalInfo) -> Array:
        if _absence(self._window, signal):
            return np.full((len(waves), 2), np.nan)
        inside = signal.between(*self._window)
        polarity = self.polarity or _KNOWN[self.component.casefold()][1]
        heights = waves[:, inside] if polarity == "positive" else -waves[:, inside]
        latencies = [_area_latency(row.clip(min=0), signal.times[inside], self.fraction) for row in heights]
        return np.column_stack([waves[:, inside].mean(axis=1), 1000 * np.array(latencies)])

    @property
    def _window(self) -> Window:
        return self.window or _KNOWN[self.component.casefold()][0]


@dataclass(frozen=True, kw_only=True)
class EvokedAmplitudes(EvokedFamily):
    """The mean amplitude in each step of time from the event on, for a response whose components are not known.

    Args:
        step: The length of a step in seconds.
    """

    name: ClassVar[str] = "evoked_amplitude"

    step: float = 0.05

    def __post_init__(self) -> None:
        require("step", self.step, self.step >= 0.001, "0.001 seconds or more")

    def measures(self, signal: SignalInfo) -> list[Feature]:
        measures = []
        for window in self._steps(signal):
            start, stop = (round(1000 * time) for time in window)
            label = f"mean amplitude from {start} to {stop} ms"
            measures.append(Feature(f"amplitude.{start}ms", label, "µV", absent=_absence(window, signal)))
        return measures

    def measure(self, waves: Array, signal: SignalInfo) -> Array:
        inside = np.array([signal.between(*window) for window in self._steps(signal)]).reshape(-1, signal.n_times)
        return np.asarray(waves @ inside.T / inside.sum(axis=1).clip(min=1))

    def _steps(self, signal: SignalInfo) -> list[Window]:
        start, stop = max(signal.times[0], 0), signal.times[-1] + 0.5 / signal.sfreq
        return list(pairwise(start + self.step * np.arange(math.floor((stop - start) / self.step + 1e-9) + 1)))


def _absence(window: Window, signal: SignalInfo) -> str:
    (start, stop), (first, last), slack = window, signal.times[[0, -1]], 0.501 / signal.sfreq
    named = f"the window from {start:g} to {stop:g} s"
    if start < first - slack or stop > last + slack:
        return f"{named} reaches outside the epochs ({first:.3g} to {last:.3g} s)"
    return "" if signal.between(start, stop).sum() > 1 else f"{named} holds fewer than two samples"


def _area_latency(heights: Array, times: Array, fraction: float) -> float:
    """Found between the samples, so that it is finer than they are. A wave with no area has none."""
    areas = np.concatenate([[0], np.cumsum(heights[1:] + heights[:-1])])
    return float(np.interp(fraction * areas[-1], areas, times)) if areas[-1] > 0 else math.nan
