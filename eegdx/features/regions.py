"""Regions and left-right pairs of any montage, from electrode positions."""

import re
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eegdx.data.store import SignalInfo

LOBES = ("frontal", "central", "temporal", "parietal", "occipital")
REGIONS = (*LOBES, "posterior", "mastoid", "left", "right")

# The first pattern that fits a 10-10 site gives its region. P7 and P8 are the 10-20 system's T5 and T6.
_SITES = {
    "mastoid": r"[AM][12]|TP?(9|10)",
    "temporal": r"(FT|T|TP)\d+|P([789]|10)",
    "frontal": r"(Fp|AF|F)(z|\d+)",
    "central": r"(FC|C|CP)(z|\d+)",
    "parietal": r"P(z|\d+)",
    "occipital": r"(PO|O|I)(z|\d+)",
}
_HEAD_CENTRE = np.array([0.0, 0.015, 0.04])
# Distances on the unit sphere around that centre, where neighbours of the 10-10 system are about 0.3 apart.
_MIDLINE = 0.06
_MIRRORED = 0.12
_STAND_IN = 0.2
_MISNAMED = 0.8


class Regions:
    """`regions` and `pairs` hold indices of channels; a pair is (right, left)."""

    def __init__(self, signal: SignalInfo) -> None:
        self.names, self._is_bipolar = signal.ch_names, signal.is_bipolar
        directions, sites = _directions(signal.positions), _standard_sites()
        named = {channel: sites[name] for channel, name in enumerate(self.names) if name in sites}
        if any(np.linalg.norm(directions[channel] - site) > _MISNAMED for channel, site in named.items()):
            named = {}  # BioSemi's dense caps count their electrodes as A1, C3, F7 and so on.
        self.directions = _tilted(directions, named)
        nearest = np.array(list(sites))[_distances(self.directions, np.array(list(sites.values()))).argmin(axis=1)]
        lobes = np.array([_region_of(name if i in named else nearest[i]) for i, name in enumerate(self.names)])
        sideways = self.directions[:, 0]
        members = {name: lobes == name for name in _SITES} | {
            "posterior": np.isin(lobes, ["parietal", "occipital"]),
            "left": sideways < -_MIDLINE,
            "right": sideways > _MIDLINE,
        }
        self.regions: dict[str, list[int]] = {name: np.flatnonzero(members[name]).tolist() for name in REGIONS}
        apart = _distances(self.directions * [-1, 1, 1], self.directions)
        twins = apart.argmin(axis=1).tolist()
        self.pairs = [
            (right, twins[right])
            for right in self.regions["right"]
            if twins[twins[right]] == right and members["left"][twins[right]] and apart[right].min() < _MIRRORED
        ]

    def find(self, name: str) -> int | None:
        """The channel of that name; for a 10-10 site that the montage lacks, an electrode within about 2 cm of it."""
        if name in self.names:
            return self.names.index(name)
        if self._is_bipolar or name not in _standard_sites():
            return None
        apart = np.linalg.norm(self.directions - _standard_sites()[name], axis=1)
        return int(apart.argmin()) if apart.min() < _STAND_IN else None


@cache
def _standard_sites() -> dict[str, NDArray[np.float64]]:
    import mne

    montage = mne.channels.make_standard_montage("colin27_1020")
    positions = (
        mne.create_info(montage.ch_names, 1.0, "eeg").set_montage(montage).get_montage().get_positions()["ch_pos"]
    )
    return dict(zip(positions, _directions(list(positions.values())), strict=True))


def _tilted(directions: NDArray[np.float64], sites: dict[int, NDArray[np.float64]]) -> NDArray[np.float64]:
    """Rotate the electrodes until the named ones meet their standard sites.

    Montages differ in how far they tilt the head forward.
    """
    sagittal = directions[:, 1] + 1j * directions[:, 2]
    sagittal *= np.exp(1j * np.angle(sum(complex(*site[1:]) * sagittal[i].conjugate() for i, site in sites.items())))
    return np.column_stack([directions[:, 0], sagittal.real, sagittal.imag])


def _region_of(site: str) -> str:
    return next(region for region, pattern in _SITES.items() if re.fullmatch(pattern, site))


def _directions(positions: ArrayLike) -> NDArray[np.float64]:
    centred = np.asarray(positions, float) - _HEAD_CENTRE
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _distances(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.linalg.norm(first[:, None] - second, axis=-1)
