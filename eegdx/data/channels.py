"""From the labels that amplifiers write to electrode names and positions."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, lru_cache

import mne

from eegdx.core.errors import UserError
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import OTHER_UNIT, Channel

TEN_FIVE = "colin27_1005"
EARS = ("A1", "A2", "M1", "M2")
IGNORE = "ignore"
NO_SCALP_CHANNELS = (
    "The file has no scalp channels that are named after one electrode; bipolar pairs and numbered inputs are not. "
    "Name the electrodes in data.channel_map, or the cap in data.montage."
)

_OLD_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_VERTEX = ("vref", "vertex reference", "e129", "e257", "e65")
_REFERENCE = re.compile(r"ref\d?|rf|le|re|ar|av|ave|avg|avr|car|cms|com|lm|gnd|g2|a12|aa|\(?([am][12][+/ ]?){1,2}\)?")
_LABEL = re.compile(r"(?:eeg[\s_:.-]*)?(.+?)[.\s]*(?:[-_:/–]\s*(.+?)[.\s]*)?", re.DOTALL)


def name_channels(
    channels: Sequence[Channel], reading: Reading, not_eeg: Collection[str] = ()
) -> tuple[str, list[str | None]]:
    """A file's montage, and the electrode of each of its channels: None for all that is not one electrode's EEG."""
    mapping = {_plain(label): _plain(name) for label, name in reading.channel_map.items()}
    left_out = {_plain(label) for label in not_eeg}
    labels = [_plain(channel.label) for channel in channels]
    sites = _sites(labels)
    # BioSemi's large caps number their inputs in lettered banks, where C3 and F4 are not the places of those names.
    if not reading.montage and {"a3", "b1"} <= set(sites):
        sites = [""] * len(sites)
    sites = [
        mapping.get(label, mapping.get(site, site if channel.is_eeg and label not in left_out else ""))
        for channel, label, site in zip(channels, labels, sites, strict=True)
    ]
    montage = reading.montage or _montage_of(sites)
    names = [electrode(site, montage) for site in sites]
    # Among electrodes in volts, an input in microsiemens or degrees holds some other sensor.
    if any(name and channel.unit.endswith("V") for name, channel in zip(names, channels, strict=True)):
        names = [None if channel.unit == OTHER_UNIT else name for name, channel in zip(names, channels, strict=True)]
    return montage, names


def electrode(name: str, montage: str) -> str | None:
    """The montage's own spelling of a name."""
    known, name = montage_names(montage), _plain(name)
    if name in _VERTEX and name not in known:
        name = "cz"
    return known.get(_OLD_NAMES.get(name, name)) or known.get(name)


@cache
def montage_names(montage: str) -> dict[str, str]:
    """The montage's electrodes in its own order, by their names in lower case."""
    if montage not in mne.channels.get_builtin_montages():
        raise UserError(
            f"data.montage is {montage!r}, which MNE does not have. "
            f"Choose from: {', '.join(mne.channels.get_builtin_montages())}."
        )
    return {name.casefold(): name for name in mne.channels.make_standard_montage(montage).ch_names}


@lru_cache
def electrode_positions(names: tuple[str, ...], montage: str) -> tuple[tuple[float, float, float], ...]:
    """Metres in MNE's head frame."""
    info = mne.create_info(list(names), 1.0, "eeg").set_montage(montage, verbose="error")
    return tuple(tuple(channel["loc"][:3].round(6).tolist()) for channel in info["chs"])


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())


def _sites(labels: Sequence[str]) -> list[str]:
    """Labels without their prefix and their reference, and empty for bipolar pairs."""
    pairs = [match.groups("") if (match := _LABEL.fullmatch(label)) else ("", "") for label in labels]
    seconds = Counter(second for _, second in pairs if second and not _REFERENCE.fullmatch(second))
    # An electrode that most pairs share is their reference; in a bipolar chain none serves more than a few.
    shared = {second for second, count in seconds.items() if count >= 4 and count > seconds.total() / 2}
    return [
        first if not second or second in shared or (_REFERENCE.fullmatch(second) and first.upper() not in EARS) else ""
        for first, second in pairs
    ]


def _montage_of(sites: Sequence[str]) -> str:
    """EGI numbers the electrodes of all its nets from E1, so the highest number tells the net."""
    numbers = {int(site[1:]) for site in sites if re.fullmatch(r"e[0-9]{1,3}", site)}
    if len(numbers) <= sum(site in montage_names(TEN_FIVE) for site in sites):
        return TEN_FIVE
    if max(numbers) > 129:
        return "GSN-HydroCel-257"
    if max(numbers) in (64, 65) and len(numbers) > 48:
        return "GSN-HydroCel-65_1.0"
    return "GSN-HydroCel-32" if max(numbers) == 32 and len(numbers) > 24 else "GSN-HydroCel-129"
