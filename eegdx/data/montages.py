"""Caps and nets: their electrodes' names and positions."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import mne
import numpy as np

from eegdx.core.errors import UserError
from eegdx.data.store import SignalInfo

TEN_FIVE = "colin27_1005"
EARS = ("A1", "A2", "M1", "M2")
EGI_NETS = {32: "GSN-HydroCel-32", 64: "GSN-HydroCel-65_1.0", 128: "GSN-HydroCel-129", 256: "GSN-HydroCel-257"}

_OLD_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_VERTEX = ("vref", "vertex reference", "vertex")
_BANK = re.compile(r"([a-h])0?(\d\d?)")
_NUMBERED = re.compile(r"(?:e|ch|chan|channel)?[ _.#-]*(\d{1,3})")
_FEWEST_TO_TELL = {32: 25, 64: 48, 128: 8, 256: 1}
"""The fewest channels that identify each net.

Part of a small net could belong to a larger one, but a file from the largest net is unlikely to stop at E129.
"""


def electrode(name: str, montage: str) -> str | None:
    """The montage's own spelling of a name."""
    known, name = montage_names(montage), " ".join(name.casefold().split())
    if name not in known and (name in _VERTEX or ("e1" in known and name == f"e{len(known)}")):
        name = "cz"
    return known.get(_OLD_NAMES.get(name, name)) or known.get(name)


def study_channel(name: str, montage: str) -> str | None:
    """The montage's spelling of an electrode, or of a pair such as `Fp1-F7`."""
    ends = [electrode(end, montage) for end in name.split("-")]
    return "-".join(map(str, ends)) if all(ends) and len(set(ends)) == len(ends) <= 2 else None


@cache
def montage_names(montage: str) -> dict[str, str]:
    """The montage's electrodes in its own order, by their names in lower case."""
    if montage not in mne.channels.get_builtin_montages():
        raise UserError(
            f"data.montage is {montage!r}, which MNE does not have. "
            f"Choose from: {', '.join(mne.channels.get_builtin_montages())}."
        )
    return {name.casefold(): name for name in mne.channels.make_standard_montage(montage).ch_names}


def ears_of(montage: str) -> tuple[str, ...]:
    """The montage's ear and mastoid electrodes.

    BioSemi's caps have none: their A1 and A2 lie at the top of the head.
    """
    return () if "biosemi" in montage else EARS


@lru_cache
def electrode_positions(names: tuple[str, ...], montage: str) -> tuple[tuple[float, float, float], ...]:
    """Metres in MNE's head frame. A bipolar pair lies half-way between its electrodes."""
    ends = [name.split("-") for name in names]
    info = mne.create_info(list(dict.fromkeys(end for pair in ends for end in pair)), 1.0, "eeg")
    places = {channel["ch_name"]: channel["loc"][:3] for channel in info.set_montage(montage, verbose="error")["chs"]}
    return tuple(tuple(np.mean([places[end] for end in pair], axis=0).round(6).tolist()) for pair in ends)


def egi_net(numbers: Iterable[int]) -> str | None:
    """The EGI net that these channel numbers identify, if any.

    Every net starts at E1, so there must be enough numbers, and they must reach nearly to the net's last.
    """
    present = set(numbers)
    for size, net in EGI_NETS.items():
        if max(present) <= size + 1:
            reaches_end = max(present) >= 0.85 * size or size == max(EGI_NETS)
            return net if reaches_end and len(present) >= _FEWEST_TO_TELL[size] else None
    return None


def bank_number(label: str) -> int | None:
    """BioSemi numbers its inputs in lettered banks of 32: B1 is input 33. Some setups count on to A64."""
    match = _BANK.fullmatch(label)
    if not match or not 1 <= int(match[2]) <= (64 if match[1] == "a" else 32):
        return None
    return 32 * (ord(match[1]) - ord("a")) + int(match[2])


def input_number(label: str) -> int | None:
    return int(match[1]) if (match := _NUMBERED.fullmatch(label)) else None


def mne_info(signal: SignalInfo, sfreq: float) -> mne.Info:
    positions = dict(zip(signal.ch_names, np.array(signal.positions), strict=True))
    montage = mne.channels.make_dig_montage(positions, coord_frame="head")
    return mne.create_info(list(signal.ch_names), sfreq, "eeg").set_montage(montage)
