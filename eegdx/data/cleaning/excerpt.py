"""What a person needs to judge one recording: a few seconds of it, the size of every epoch, and what ICA removed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from eegdx.data.store import SignalInfo

SECONDS, RATE = 4, 128
Traces = dict[str, NDArray[Any]]
_PANELS = ("before", "after", "largest")


class Component(NamedTuple):
    """An independent component's class, and its weight at each of the study's channels."""

    kind: str
    weights: NDArray[Any]


@dataclass
class Excerpt:
    """A recording's excerpt. Its times are seconds on the file's clock, which runs on through pauses.

    Cleaning fills it in step by step, so a recording that is refused half-way still has the earlier parts.
    """

    onset: float = 0.0
    before: Traces = field(default_factory=dict)
    after: Traces = field(default_factory=dict)
    """Both begin at `onset`, and hold microvolts by channel, at `RATE` samples a second."""
    largest_onset: float = 0.0
    largest: Traces = field(default_factory=dict)
    """The same of the kept epoch that has the greatest range."""
    bad_channels: Sequence[str] = ()
    epochs: NDArray[Any] = field(default_factory=lambda: np.empty((4, 0)))
    """Four rows: each epoch's start, its end, its greatest range in microvolts, and whether it was kept."""
    components: Sequence[Component] = ()
    spectrum: NDArray[Any] = field(default_factory=lambda: np.empty((2, 0)))
    """Before cleaning: a row of frequencies, and one of decibels."""

    def note_epochs(
        self, onsets: NDArray[Any], epochs: Sequence[NDArray[Any]], keep: NDArray[np.bool_], signal: SignalInfo
    ) -> None:
        length, ranges = signal.n_times / signal.sfreq, np.array([np.ptp(epoch, axis=1).max() for epoch in epochs])
        self.epochs = np.array([onsets, onsets + length, ranges, keep])
        if keep.any():
            place = int(np.argmax(np.where(keep, ranges, -1)))
            peak = np.abs(epochs[place]).max(axis=0).argmax() / signal.sfreq
            start = max(0, min(int(peak - SECONDS / 2), int(length - SECONDS)))
            self.largest_onset = onsets[place] + start
            self.largest = traces(signal.ch_names, epochs[place], signal.sfreq, start)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {}
        for panel in _PANELS:
            arrays[f"{panel}_names"] = list(getattr(self, panel))
            arrays[panel] = np.array(list(getattr(self, panel).values()), np.float32)
        np.savez(
            path,
            onsets=[self.onset, self.largest_onset],
            bad_channels=list(self.bad_channels),
            epochs=self.epochs,
            kinds=[component.kind for component in self.components],
            weights=np.array([component.weights for component in self.components]),
            spectrum=self.spectrum,
            **arrays,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            panels = {name: dict(zip(stored[f"{name}_names"].tolist(), stored[name], strict=True)) for name in _PANELS}
            onset, largest_onset = stored["onsets"].tolist()
            return cls(
                onset=onset,
                before=panels["before"],
                after=panels["after"],
                largest_onset=largest_onset,
                largest=panels["largest"],
                bad_channels=stored["bad_channels"].tolist(),
                epochs=stored["epochs"],
                components=list(map(Component, stored["kinds"].tolist(), stored["weights"])),
                spectrum=stored["spectrum"],
            )


def middle(samples: NDArray[Any], sfreq: float) -> float:
    """The seconds into a stretch at which its excerpt begins."""
    return max(0, (samples.shape[1] / sfreq - SECONDS) // 2)


def traces(
    names: Sequence[str], samples: NDArray[Any], sfreq: float, start: float, weights: NDArray[Any] | None = None
) -> Traces:
    """`SECONDS` from `start` of the rows of `samples`, or of the channels that `weights` makes from them."""
    places = np.round((start + np.arange(SECONDS * RATE) / RATE) * sfreq).astype(int)
    values = samples[:, places[places < samples.shape[1]]]
    if weights is not None:
        values = weights @ values
    return dict(zip(names, values - values.mean(axis=1, keepdims=True), strict=True))
