"""A few seconds of a recording before and after cleaning, which the researcher can look at."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

SECONDS, RATE = 4, 128
_MOST_CHANNELS = 8
Traces = dict[str, NDArray[Any]]


@dataclass
class Excerpt:
    """A recording's excerpt.

    Cleaning fills it in step by step, so a recording that is refused half-way still has the earlier parts.
    """

    start: float = 0.0
    """Seconds into the unbroken stretch of signal that it is cut from."""
    before: Traces = field(default_factory=dict)
    after: Traces = field(default_factory=dict)
    """Both hold microvolts by channel, at `RATE` samples a second."""
    bad_channels: Sequence[str] = ()
    rejected: Sequence[tuple[float, float]] = ()
    """The rejected epochs, in seconds from the excerpt's start."""
    spectrum: NDArray[Any] = field(default_factory=lambda: np.empty((2, 0)))
    """Before cleaning: a row of frequencies, and one of decibels."""

    def traces(self, names: Sequence[str], weights: NDArray[Any], samples: NDArray[Any], sfreq: float) -> Traces:
        """The excerpt's seconds of the channels that `weights` makes from `samples`."""
        times = self.start + np.arange(SECONDS * RATE) / RATE
        places = np.round(times * sfreq).astype(int)
        values = weights @ samples[:, places[places < samples.shape[1]]]
        return dict(zip(names, values - values.mean(axis=1, keepdims=True), strict=True))

    def save(self, path: Path) -> None:
        """Only a few channels are kept: some of the bad ones, and others from across the montage."""
        names = list(self.before)
        bad = [name for name in names if name in self.bad_channels][: _MOST_CHANNELS // 2]
        others = [name for name in names if name not in bad]
        places = np.linspace(0, len(others) - 1, min(len(others), _MOST_CHANNELS - len(bad))).round().astype(int)
        chosen = {*bad, *(others[place] for place in places)}
        names = [name for name in names if name in chosen]
        np.savez(
            path,
            names=names,
            before=np.array([self.before[name] for name in names], np.float32),
            after=np.array([self.after[name] for name in names if self.after], np.float32),
            bad_channels=list(self.bad_channels),
            rejected=np.reshape(self.rejected, (-1, 2)),
            spectrum=self.spectrum,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            names = stored["names"].tolist()
            return cls(
                before=dict(zip(names, stored["before"], strict=True)),
                after=dict(zip(names, stored["after"], strict=False)),
                bad_channels=stored["bad_channels"].tolist(),
                rejected=stored["rejected"].tolist(),
                spectrum=stored["spectrum"],
            )
