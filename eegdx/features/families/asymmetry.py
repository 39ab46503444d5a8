"""Asymmetry: band power on the right minus that on the left."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from eegdx.features.epochs import Array, Epochs, finite_mean
from eegdx.features.family import Feature, FixedFamily, in_band, region_place
from eegdx.features.layout import Layout

Sides = tuple[Feature, list[int], list[int]]

_SCALES = {
    "ln": ("asymmetry", "{} asymmetry", "ln ratio"),
    "log": ("log_asymmetry", "{} log-power asymmetry", "log10 ratio"),
    "relative": ("relative_asymmetry", "{} relative-power asymmetry", "fraction"),
}


@dataclass(frozen=True, kw_only=True)
class Asymmetry(FixedFamily):
    """A band's power on the right of the scalp, less that on the left."""

    name: ClassVar[str] = "asymmetry"
    view: ClassVar[str] = "spectral_shape"

    between: tuple[Literal["pairs", "all_pairs", "regions", "hemispheres"], ...] = ("pairs",)
    """What is compared: each mirrored pair of electrodes, all pairs on average, each region's halves, or the
    hemispheres' mean power.
    """
    scales: tuple[Literal["ln", "log", "relative"], ...] = ("ln",)
    """The scale of the power: its natural logarithm, its log10, or its share of the sum of the bands."""
    bands: tuple[str, ...] | None = None
    """The bands to measure, by name. Null takes all of the set's."""
    pairs: tuple[tuple[str, str], ...] | None = None
    """The electrodes for `between: [pairs]`, each pair as `[right, left]`. Null takes all that mirror each other."""

    def features(self, layout: Layout) -> list[Feature]:
        bands = self.bands or layout.bands
        measures = [in_band(layout, band, *_SCALES[scale], positive=False) for scale in self.scales for band in bands]
        places = [
            place if place.absent or (right and left) else replace(place, absent=_one_sided(place))
            for place, right, left in self._sides(layout)
        ]
        if layout.signal.n_chans == 2 and layout.signal.reference == "average":
            mirrored = "the average reference makes two channels mirror images; set cleaning.reference to native"
            places = [replace(place, absent=mirrored) for place in places]
        return [measure.at(place) for place in places for measure in measures]

    def compute(self, epochs: Epochs) -> Array:
        bands = self.bands or list(epochs.layout.bands)
        absolute, relative = epochs.power(bands), epochs.power(bands, "relative")
        power = self._scaled(absolute, relative)
        differences = []
        for place, right, left in self._sides(epochs.layout):
            if place.name == "all_pairs":
                differences.append(finite_mean(power[:, right] - power[:, left], axis=1))
            elif place.name == "hemispheres":
                # Averaging after the logarithm would only repeat `all_pairs` on a symmetric montage.
                means = [[finite_mean(each[:, side], 1) for each in (absolute, relative)] for side in (right, left)]
                differences.append(self._scaled(*means[0]) - self._scaled(*means[1]))
            else:
                differences.append(finite_mean(power[:, right], axis=1) - finite_mean(power[:, left], axis=1))
        return np.hstack(differences)

    def _scaled(self, absolute: Array, relative: Array) -> Array:
        scaled = {"ln": np.log(absolute), "log": np.log10(absolute), "relative": relative}
        return np.concatenate([scaled[scale] for scale in self.scales], axis=-1)

    def _sides(self, layout: Layout) -> list[Sides]:
        scalp = layout.scalp
        right, left = scalp.regions["right"], scalp.regions["left"]
        named = self.pairs or [(scalp.names[r], scalp.names[k]) for r, k in scalp.pairs]
        sides: dict[str, list[Sides]] = {
            "pairs": [_pair(layout, *pair) for pair in named],
            "all_pairs": [
                (
                    Feature("all_pairs", "averaged over mirrored electrodes"),
                    [r for r, _ in scalp.pairs],
                    [k for _, k in scalp.pairs],
                )
            ],
            "regions": [
                (region_place(layout, region), *_halves(layout.channels(region), right, left))
                for region in layout.regions
            ],
            "hemispheres": [(Feature("hemispheres", "between the hemispheres"), right, left)],
        }
        return [side for between in self.between for side in sides[between]]


def _pair(layout: Layout, right: str, left: str) -> Sides:
    name, absent = f"{right}-{left}", layout.electrode_absence(right, left)
    place = Feature(name, f"between {right} and {left}", granularity="channel", channel=name, absent=absent)
    first, second = layout.scalp.find(right), layout.scalp.find(left)
    return (place, [], []) if first is None or second is None else (place, [first], [second])


def _halves(channels: list[int], right: list[int], left: list[int]) -> tuple[list[int], list[int]]:
    return [c for c in channels if c in right], [c for c in channels if c in left]


def _one_sided(place: Feature) -> str:
    return f"the {f'{place.region} region' if place.region else 'montage'} has no electrodes to compare left and right"
