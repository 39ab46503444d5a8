"""The frequency bands and scalp regions of a feature set, as they apply to one study's signal."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from eegdx.data.store import SignalInfo
from eegdx.features.regions import REGIONS, Regions

BROADBAND = "broadband"


class Layout:
    """`bands` maps names to edges in Hz, from low to high. `regions` names those that regional features describe."""

    def __init__(
        self,
        signal: SignalInfo,
        bands: Mapping[str, tuple[float, float]],
        regions: Mapping[str, Sequence[str]],
        segment: float,
    ) -> None:
        self.signal = signal
        self.scalp = Regions(signal)
        # Both are put in a fixed order, because a mapping's own order does not survive every config file.
        self.bands = dict(sorted(bands.items(), key=lambda band: (tuple(band[1]), band[0])))
        self.regions = (*(name for name in REGIONS if name in regions), *sorted(set(regions) - set(REGIONS)))
        self._listed = {name: electrodes for name, electrodes in regions.items() if electrodes}
        self.n_per_segment = max(2, min(round(segment * signal.sfreq), signal.n_times))
        self.resolution = signal.sfreq / self.n_per_segment
        self.passband = (signal.band[0], min(signal.band[1], signal.sfreq / 2))
        self.freqs = self.frequencies(self.n_per_segment)
        present = [edges for name, edges in self.bands.items() if not self.band_absence(name)] or [self.passband]
        self.span = (min(low for low, _ in present), max(high for _, high in present))

    def frequencies(self, n_samples: int) -> NDArray[np.float64]:
        """The bins of a Fourier transform, up to the end of the passband."""
        freqs = np.arange(n_samples // 2 + 1) * self.signal.sfreq / n_samples
        return freqs[freqs <= self.passband[1]]

    def bins(self, band: str, freqs: NDArray[np.float64] | None = None) -> NDArray[np.bool_]:
        return self.between(*(self.span if band == BROADBAND else self.bands.get(band, (0.0, 0.0))), freqs)

    def between(self, low: float, high: float, freqs: NDArray[np.float64] | None = None) -> NDArray[np.bool_]:
        """Which frequencies lie in a range. The lower edge is included, and the upper edge and 0 Hz are not."""
        freqs = self.freqs if freqs is None else freqs
        return (freqs >= low) & (freqs < high) & (freqs > 0)

    def band_absence(self, *bands: str) -> str:
        """The reason why one of these bands cannot be measured, or an empty string if all can."""
        for band in bands:
            if band == BROADBAND:
                continue
            if band not in self.bands:
                return f"features.bands has no band named {band}"
            low, high = self.bands[band]
            if reason := self.range_absence(f"the {band} band ({low:g} to {high:g} Hz)", low, high):
                return reason
        return ""

    def range_absence(self, named: str, low: float, high: float) -> str:
        if high > self.signal.sfreq / 2:
            return f"{named} reaches above the Nyquist frequency ({self.signal.sfreq / 2:g} Hz)"
        if low < self.passband[0] or high > self.passband[1]:
            return f"{named} reaches outside the filter ({self.passband[0]:g} to {self.passband[1]:g} Hz)"
        if not self.between(low, high).any():
            return f"{named} holds no frequency of a spectrum in steps of {self.resolution:g} Hz"
        return ""

    def channels(self, region: str) -> list[int]:
        """The indices of a region's channels; none if an electrode that it lists is missing."""
        if region not in self._listed:
            return self.scalp.regions.get(region, [])
        found = [self.scalp.find(name) for name in self._listed[region]]
        return [] if None in found else sorted({channel for channel in found if channel is not None})

    def region_absence(self, *regions: str) -> str:
        for region in regions:
            if not self.channels(region):
                return self.electrode_absence(*self._listed.get(region, ())) or f"the {region} region has no electrode"
        return ""

    def electrode_absence(self, *names: str) -> str:
        missing = [name for name in names if self.scalp.find(name) is None]
        if missing and self.signal.is_bipolar:
            return f"the channels are bipolar pairs, and none is {', '.join(missing)}"
        return f"the montage has no electrode at {', '.join(missing)}" if missing else ""
