"""The other cleanings that a study is repeated under. Each changes one choice of the study's own."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe, parse
from eegdx.core.words import counted, listed
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.settings import FEWEST_TO_AVERAGE
from eegdx.data.dataset import Dataset

_STRICT = {"peak_to_peak": 200.0, "robust_z": 3.0}
_TIGHTENING = 0.75
"""What is left of a limit that is already about as strict as `_STRICT`."""
_LIMITS = {
    "amplitude": "an amplitude of {:g} µV",
    "peak_to_peak": "a range of {:g} µV",
    "variance_z": "a variance z of {:g}",
    "robust_z": "a robust z of {:g}",
}
_NARROW_TOP = (20, 30)
"""The range of a lowered top, in Hz. Higher frequencies hold much muscle, and a lower top would lose most of beta."""
_LONGEST_DOUBLED = 4.0
_FEWEST_FOR_ICA = 12


@dataclass(frozen=True)
class Variant:
    """`settings` are laid over the study's `cleaning` section. With an `obstacle`, the variant cannot apply."""

    change: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    obstacle: str = ""

    def over(self, cleaning: Cleaning) -> Cleaning:
        return parse(Cleaning, merged([describe(cleaning), self.settings]), "cleaning")

    @property
    def as_config(self) -> str:
        """What `--cleaning` takes."""
        return json.dumps(merged([self.settings])) if self.settings else ""


def variants_of(cleaning: Cleaning, data: Dataset, given: Mapping[str, Mapping[str, Any] | None]) -> dict[str, Variant]:
    """The standard variants, and then the user's, which may replace them or with None leave them out."""
    variants = {name: make(cleaning, data) for name, make in _STANDARD.items()}
    for name, settings in given.items():
        if settings is None:
            variants.pop(name, None)
        else:
            variants[name] = Variant(name, settings)
    return variants


def _reference(cleaning: Cleaning, data: Dataset) -> Variant:
    signal, name = data.signal, "Another reference"
    if signal.is_bipolar:
        return Variant(name, obstacle="Bipolar pairs have no common reference.")
    if cleaning.ica:
        return Variant(name, obstacle="The study's ICA needs the average reference.")
    if signal.reference == "average":
        return Variant("The recorded reference", {"reference": "native"})
    if signal.n_chans < FEWEST_TO_AVERAGE:
        return Variant(name, obstacle=f"The average of {counted(signal.n_chans, 'channel')} would cancel the signal.")
    return Variant("The average reference", {"reference": "average"})


def _strict_rejection(cleaning: Cleaning, data: Dataset) -> Variant:
    limits = {name: _TIGHTENING * limit for name, limit in asdict(cleaning.rejection).items() if limit}
    for name, strict in _STRICT.items():
        limits[name] = min(strict, limits.get(name, strict))
    in_words = listed(text.format(limits[name]) for name, text in _LIMITS.items() if name in limits)
    return Variant(f"Stricter rejection, at {in_words}", {"rejection": limits})


def _no_rejection(cleaning: Cleaning, data: Dataset) -> Variant:
    limits, name = asdict(cleaning.rejection), "No rejection by size"
    if not any(limits.values()):
        return Variant(name, obstacle="The study rejects no epoch by its size.")
    return Variant(name, {"rejection": dict.fromkeys(limits)})


def _band_bottom(cleaning: Cleaning, data: Dataset) -> Variant:
    """Less of the eyes and of sweat."""
    low, high = data.signal.band
    bottom = round(min(2 * low, low + (high - low) / 10), 3)
    return Variant(f"A band from {bottom:g} Hz", _with_band(cleaning, bottom, cleaning.band[1]))


def _band_top(cleaning: Cleaning, data: Dataset) -> Variant:
    """Less muscle."""
    low, high = data.signal.band
    top = float(np.clip(round(2 / 3 * high), *_NARROW_TOP))
    if not 2 * low < top < high:
        return Variant("A band with a lower top", obstacle=f"The band is only {low:g} to {high:g} Hz.")
    return Variant(f"A band up to {top:g} Hz", _with_band(cleaning, low, top))


def _with_band(cleaning: Cleaning, low: float, high: float) -> dict[str, Any]:
    """Without a filter, the band only states what the files hold."""
    return {"band": [low, high]} if cleaning.filter else {"band": [low, high], "filter": "fir"}


def _epoch_length(cleaning: Cleaning, data: Dataset) -> Variant:
    """The limits on the number of epochs go on asking for the same seconds."""
    if data.signal.is_evoked:
        return Variant("Another length of epoch", obstacle="The events' window sets the length.")
    factor = 2 if cleaning.epoch_seconds <= _LONGEST_DOUBLED else 0.5
    seconds = factor * cleaning.epoch_seconds
    settings = {"epoch_seconds": seconds, "min_epochs": math.ceil(cleaning.min_epochs / factor)}
    if cleaning.step_seconds:
        settings["step_seconds"] = factor * cleaning.step_seconds
    if cleaning.max_epochs:
        settings["max_epochs"] = math.ceil(cleaning.max_epochs / factor)
    return Variant(f"Epochs of {seconds:g} s", settings)


def _ica(cleaning: Cleaning, data: Dataset) -> Variant:
    signal, name = data.signal, "ICA with ICLabel"
    if signal.is_bipolar:
        return Variant(name, obstacle="ICLabel cannot judge the components of bipolar pairs.")
    if cleaning.ica:
        return Variant("No ICA", {"ica": None, "reference": "average"})
    if signal.n_chans < _FEWEST_FOR_ICA:
        return Variant(name, obstacle=f"With under {_FEWEST_FOR_ICA} channels, ICA cannot isolate the artefacts.")
    if signal.reference != "average":
        return Variant(f"{name}, on the average reference", {"ica": {}, "reference": "average"})
    return Variant(name, {"ica": {}})


def _equal_duration(cleaning: Cleaning, data: Dataset) -> Variant:
    """A recording under half the median is left out, since one very short one would cut all the others to scraps."""
    counts = np.array([recording.n_epochs for recordings in data.recordings.values() for recording in recordings])
    if counts.min() == counts.max():
        return Variant("Equal duration", obstacle="All recordings already have the same number of clean epochs.")
    if data.signal.is_evoked:  # Rare events have few trials by design, and they set the number.
        counts = np.array([min(run.n_epochs for run in runs) for runs in data.recordings.values()])
    epochs = int(counts[counts >= np.median(counts) / 2].min())
    return Variant(f"Equal duration, {counted(epochs, 'epoch')} each", {"min_epochs": epochs, "max_epochs": epochs})


_STANDARD: Mapping[str, Callable[[Cleaning, Dataset], Variant]] = {
    "reference": _reference,
    "strict_rejection": _strict_rejection,
    "no_rejection": _no_rejection,
    "band_bottom": _band_bottom,
    "band_top": _band_top,
    "epoch_length": _epoch_length,
    "ica": _ica,
    "equal_duration": _equal_duration,
}
