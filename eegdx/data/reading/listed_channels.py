"""Whether a file's header and BIDS's channels.tsv name the same electrodes, in the same order."""

from collections.abc import Iterable

from eegdx.core.words import first_few
from eegdx.data.channels import wiring_of
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Channel

_MOST_NAMED = 6
_REMEDY = "The header's names are used. If channels.tsv is right, correct the header."


def disagreement(in_header: Iterable[str], in_list: Iterable[str], reading: Reading) -> str:
    """A note on how they differ, or an empty text. T3 and `EEG T7-REF` are one electrode."""
    listed = _electrodes(in_list, reading)
    header = _electrodes(in_header, reading) if listed else []
    if not header or header == listed:
        return ""
    if set(header) != set(listed):
        only_header = first_few([name for name in header if name not in listed], _MOST_NAMED)
        only_listed = first_few([name for name in listed if name not in header], _MOST_NAMED)
        return (
            f"The header and channels.tsv name different electrodes: {only_header or 'none'} only in the header, and "
            f"{only_listed or 'none'} only in channels.tsv. {_REMEDY}"
        )
    moved = [ours for ours, theirs in zip(header, listed, strict=True) if ours != theirs]
    if len(moved) == 2:
        return f"The header and channels.tsv swap {moved[0]} and {moved[1]}. {_REMEDY}"
    return f"The header and channels.tsv have {first_few(moved, _MOST_NAMED)} in different places. {_REMEDY}"


def _electrodes(labels: Iterable[str], reading: Reading) -> list[str]:
    """Only the labels count, since the two may also differ in whether they state a type or a reference."""
    channels = [Channel(label, "uV", 1.0) for label in labels]
    names = wiring_of(channels, reading).names if channels else []
    return list(dict.fromkeys(name for name in names if name))
