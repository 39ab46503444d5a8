"""The base classes of feature families. To add features, subclass one of these and name it by `class_path`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from eegdx.core.config.settings import Pluggable
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.layout import BROADBAND, Layout

Granularity = Literal["channel", "region", "global"]
Rows = Literal["epoch", "window", "recording"]


@dataclass(frozen=True)
class Feature:
    """One measure: a column of the features, before a condition and a statistic are added to its name."""

    name: str
    """Its name in tables and configs."""
    label: str
    """Its name for a reader, such as "relative alpha power"."""
    unit: str = ""
    """The unit of its values."""
    granularity: Granularity = "global"
    channel: str = ""
    region: str = ""
    band: str = ""
    """The band that it describes, if any."""
    positive: bool = False
    """Whether it is always above zero, so that its ratio between two conditions means something."""
    absent: str = ""
    """Why it cannot be measured on this signal. Its values are then NaN, whatever the family computes."""

    def at(self, place: "Feature") -> "Feature":
        """This measure, taken at a place on the scalp."""
        return replace(
            self,
            name=f"{self.name}.{place.name}",
            label=f"{self.label} {place.label}",
            granularity=place.granularity,
            channel=place.channel,
            region=place.region,
            absent=self.absent or place.absent,
        )


class Family(Pluggable, ABC):
    """A group of features. A subclass is a frozen dataclass whose fields are its settings."""

    name: ClassVar[str] = "other"
    """Its value in the column `family` of the feature index."""
    view: ClassVar[str] = "other"
    """The broader group that attribution sums over, in the column `view`."""

    @abstractmethod
    def features(self, layout: Layout) -> list[Feature]:
        """What it measures on a signal of this layout, in the order of its values."""

    def rows(self) -> Rows:
        """What one row of its values describes. Epochs and windows are summarised by the set's statistics."""
        return "epoch"


@dataclass(frozen=True, kw_only=True)
class FixedFamily(Family):
    """A family whose values come from one recording alone, and are cached."""

    @abstractmethod
    def compute(self, epochs: Epochs) -> Array:
        """Values of shape (rows, features). Any that is not finite counts as missing."""


@dataclass(frozen=True, kw_only=True)
class LearnedFamily(Family):
    """A family that learns something from a fold's training subjects. What it learns is saved with the model."""

    @abstractmethod
    def fit(self, subjects: Sequence[Sequence[CleanRecording]], layout: Layout, seed: int) -> Array:
        """Learn from the training subjects, each given as their recordings, and return what `apply` needs."""

    @abstractmethod
    def apply(self, learned: Array, recording: CleanRecording, layout: Layout) -> Array:
        """Values of shape (rows, features)."""

    def prepare(self, recording: CleanRecording, layout: Layout) -> None:
        """Cache any intermediate result that depends on this recording alone."""


@dataclass(frozen=True, kw_only=True)
class MixingFamily(LearnedFamily):
    """A family whose features mix the channels, differently in each fold.

    To interpret a pattern over its features, that pattern must be mapped back to channels.
    """

    @abstractmethod
    def located(self, layout: Layout) -> list[Feature]:
        """The channel features for which patterns are reported, in place of `features`."""

    @abstractmethod
    def locate(self, learned: Array, pattern: Array, layout: Layout) -> tuple[Array, Array]:
        """Map a pattern over `features` to its size at each of `located`, and to the signed part of that size."""


@dataclass(frozen=True, kw_only=True)
class ChannelFamily(FixedFamily):
    """Measures of single channels. A region's value, and the whole scalp's, is the mean over its channels."""

    granularity: tuple[Granularity, ...] = ("channel",)
    """Where it is measured: at each channel, or as the mean over each region's channels or over all (`global`)."""

    @abstractmethod
    def measures(self, layout: Layout) -> list[Feature]:
        """The features of any one channel."""

    @abstractmethod
    def measure(self, epochs: Epochs) -> Array:
        """Values of shape (rows, channels), or (rows, channels, ...) with the last axes in the order of `measures`."""

    def features(self, layout: Layout) -> list[Feature]:
        places = places_of(layout, self.granularity)
        return [measure.at(place) for measure in self.measures(layout) for place, _ in places]

    def compute(self, epochs: Epochs) -> Array:
        values = self.measure(epochs)
        values = values.reshape(*values.shape[:2], -1)
        placed = [
            values[:, channels[0]] if len(channels) == 1 else finite_mean(values[:, channels], axis=1)
            for _, channels in places_of(epochs.layout, self.granularity)
        ]
        return np.stack(placed, axis=-1).reshape(len(values), -1)


@dataclass(frozen=True, kw_only=True)
class EvokedFamily(Family):
    """Measures of a subject's average for each event, and of each difference wave. A region's wave is its mean."""

    view: ClassVar[str] = "evoked"

    granularity: tuple[Granularity, ...] = ("region",)
    """Where it is measured: in each channel's wave, or in the mean wave of each region or of all channels (`global`).
    """

    @abstractmethod
    def measures(self, signal: SignalInfo) -> list[Feature]:
        """The features of any one wave at any one place."""

    @abstractmethod
    def measure(self, waves: Array, signal: SignalInfo) -> Array:
        """From microvolts of shape (places, times) to values of shape (places, measures)."""

    def rows(self) -> Rows:
        return "recording"

    def features(self, layout: Layout) -> list[Feature]:
        places = places_of(layout, self.granularity)
        return [measure.at(place) for measure in self.measures(layout.signal) for place, _ in places]

    def compute(self, wave: Array, layout: Layout) -> Array:
        """From one wave of shape (channels, times) to a value for each of `features`."""
        placed = [finite_mean(wave[channels], axis=0) for _, channels in places_of(layout, self.granularity)]
        return self.measure(np.array(placed), layout.signal).T.ravel()


def places_of(layout: Layout, granularities: Sequence[Granularity]) -> list[tuple[Feature, list[int]]]:
    names = layout.signal.ch_names
    places = {
        "channel": [(channel_place(name), [number]) for number, name in enumerate(names)],
        "region": [(region_place(layout, region), layout.channels(region)) for region in layout.regions],
        "global": [(Feature("scalp", "over the whole scalp"), list(range(len(names))))],
    }
    return [place for granularity in granularities for place in places[granularity]]


def channel_place(name: str) -> Feature:
    return Feature(name, f"at {name}", granularity="channel", channel=name)


def region_place(layout: Layout, region: str) -> Feature:
    label = f"over the {spoken(region)} {'hemisphere' if region in ('left', 'right') else 'region'}"
    return Feature(region, label, granularity="region", region=region, absent=layout.region_absence(region))


def in_band(layout: Layout, band: str, name: str, label: str, unit: str = "", positive: bool = True) -> Feature:
    """A measure of one band, whose name takes the place of `{}` in the label."""
    if band == BROADBAND:
        return Feature(name, label.replace("{} ", ""), unit, positive=positive)
    absent = layout.band_absence(band)
    return Feature(f"{name}.{band}", label.format(spoken(band)), unit, band=band, positive=positive, absent=absent)


def spoken(name: str) -> str:
    return name.replace("_", " ")
