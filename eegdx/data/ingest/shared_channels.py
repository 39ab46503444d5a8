"""Chooses the study's channels from the headers of all its files."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

from eegdx.core.errors import UserError
from eegdx.data.channels import IGNORE, Wiring, wiring_of
from eegdx.data.montages import TEN_FIVE, ears_of, electrode_positions, montage_names, study_channel
from eegdx.data.reading import Reading
from eegdx.data.reading.references import derive_pairs
from eegdx.data.reading.source import Channel

Setup = tuple[tuple[Channel, ...], tuple[str, ...], tuple[tuple[str, str], ...]]
"""A file's channels, the labels that the cohort's tables say are not EEG, and the names that they state."""

_ODD_SHARE = 0.2
_FEWEST_SHARED = 4


def shared_channels(setups: Counter[Setup], reading: Reading, is_native: bool) -> dict[str, Any]:
    """Plain data: the channels with their positions, those left out, and the rates. `setups` counts files."""
    wirings = {setup: wiring_of(setup[0], reading, *setup[1:]) for setup in sorted(setups)}
    named = {setup: wiring for setup, wiring in wirings.items() if any(wiring.names)}
    montages = Counter(wiring.montage for setup, wiring in named.items() for _ in range(setups[setup]))
    montage = max(montages, key=montages.__getitem__, default=reading.montage or TEN_FIVE)
    if not named and not reading.channel_map:
        raise _no_channels(setups, wirings)
    _check_map(named, reading, montage)

    asked = _spelt(reading.channels or (), montage, "channels")
    if len({"-" in name for name in asked}) > 1:
        raise UserError(f"data.channels mixes electrodes and bipolar pairs: {', '.join(asked)}. List only one kind.")
    n_bipolar = sum(setups[setup] for setup, wiring in named.items() if wiring.is_bipolar)
    if "-" in asked[0] if asked else 2 * n_bipolar > montages.total():
        candidates = asked or _pairs(wiring for wiring in named.values() if wiring.is_bipolar)
        found = {setup: set(derive_pairs(wiring, candidates).own) for setup, wiring in named.items()}
    else:
        found = {setup: set(filter(None, wiring.names)) for setup, wiring in named.items() if not wiring.is_bipolar}
        stored = {name for names in found.values() for name in names}
        candidates = asked or [n for n in montage_names(montage).values() if n in stored and n not in ears_of(montage)]
        for setup, names in found.items():
            names.update(filter(None, [] if is_native else [named[setup].unstored_reference]))
    counts = Counter(name for setup, names in found.items() for name in names for _ in range(setups[setup]))
    rates = sorted(_rate(setup[0], named[setup]) for setup in found for _ in range(setups[setup]))

    if len(set(asked)) < len(asked):
        raise UserError(f"data.channels names an electrode twice: {', '.join(reading.channels or ())}. Remove one.")
    if named and (absent := [name for name in asked if not counts[name]]):
        present = dict.fromkeys(name for wiring in named.values() for name in wiring.names if name)
        raise UserError(
            f"data.channels names {', '.join(absent)}, which no file has. The files have: {', '.join(present)}."
        )
    chosen = asked or _common_channels(candidates, counts, len(rates))
    if not chosen or not counts:
        raise _no_channels(setups, wirings)
    return {
        "names": chosen,
        "left_out": [name for name in candidates if name not in chosen],
        "positions": electrode_positions(tuple(chosen), montage),
        "commonest_sfreq": mode(rates),
        "low_sfreq": rates[_most_odd(len(rates))],
    }


def _no_channels(setups: Counter[Setup], wirings: Mapping[Setup, Wiring]) -> UserError:
    commonest = setups.most_common(1)[0][0]
    labels = ", ".join(ascii(channel.label) for channel in commonest[0][:40])
    return UserError(
        f"No recording of the cohort can be used.\n  {setups.total()} × {wirings[commonest].problem}\n"
        f"The channels are: {labels}."
    )


def _check_map(named: Mapping[Setup, Wiring], reading: Reading, montage: str) -> None:
    # What follows an electrode's dash can be any reference.
    _spelt([name.split("-")[0] for name in reading.channel_map.values() if name != IGNORE], montage, "channel_map")
    for (channels, not_eeg, stated), wiring in named.items() if reading.channel_map else ():
        plain = wiring_of(channels, replace(reading, channel_map={}), not_eeg, stated)
        if not plain.is_bipolar or len({lead.reference for lead in plain.leads if lead}) < 2:
            continue
        for channel, pair, lead, mapped in zip(channels, plain.names, plain.leads, wiring.leads, strict=True):
            if pair and lead and mapped and mapped.reference not in (lead.reference, lead.site):
                raise UserError(
                    f"data.channel_map takes {channel.label} for {mapped.site}, but it is the difference of two "
                    "electrodes. Remove the entry: a study can use the bipolar pairs as they are."
                )


def _spelt(names: Sequence[str], montage: str, setting: str) -> list[str]:
    if unknown := [name for name in names if not study_channel(name, montage)]:
        raise UserError(
            f"data.{setting} names {', '.join(unknown)}, which the montage {montage} does not have. "
            "Correct the name, or set data.montage."
        )
    return [str(study_channel(name, montage)) for name in names]


def _pairs(wirings: Iterable[Wiring]) -> list[str]:
    """Each pair once, whichever way round it comes again, in an order that does not depend on the files'."""
    pairs: dict[frozenset[str], str] = {}
    for name in (name for wiring in wirings for name in wiring.names if name):
        pairs.setdefault(frozenset(name.split("-")), name)
    return sorted(pairs.values())


def _rate(channels: Sequence[Channel], wiring: Wiring) -> float:
    return mode(channel.sfreq for channel, name in zip(channels, wiring.names, strict=True) if name)


def _most_odd(n_files: int) -> int:
    """How many files may lack a channel, or have a lower rate, without changing the study's channels or band."""
    return max(int(_ODD_SHARE * n_files), min(2, n_files // 2, max(1, (n_files - 1) // 2)))


def _common_channels(names: Sequence[str], counts: Counter[str], n_files: int) -> list[str]:
    """The channels that nearly all files have.

    Interpolating one that a whole group lacks would let any model recognise that group.
    """
    common = [name for name in names if counts[name] >= n_files - _most_odd(n_files)]
    of_majority = [name for name in names if counts[name] >= n_files / 2]
    # Groups with next to nothing in common cannot be one study, and the larger one is kept.
    return common if len(common) >= min(_FEWEST_SHARED, len(of_majority)) else of_majority
