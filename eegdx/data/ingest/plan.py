"""Settles from the headers alone what all epochs of a study share: channels, rate and band."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from eegdx.core.cache import cache_json, cached_json
from eegdx.core.errors import RecordingError, UserError
from eegdx.core.files import digest
from eegdx.core.progress import log, progress
from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Cohort
from eegdx.data.ingest.entries import VERSION, reading_settings
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo
from eegdx.data.reading.source import Channel
from eegdx.data.store import SignalInfo

Setup = tuple[tuple[Channel, ...], tuple[str, ...]]
"""A file's channels, and the labels that the cohort's tables say are not EEG."""

_ODD_SHARE = 0.2
_FEWEST_SHARED = 4
_USABLE_SHARE_OF_RATE = 0.45
_FEWEST_SAMPLES = 8


def plan_signal(cohort: Cohort, reading: Reading, cleaning: Cleaning, cache: Path | None = None) -> SignalInfo:
    """With a `cache`, a second call opens no signal file."""
    setups: dict[str, Counter[Setup]] = defaultdict(Counter)
    reasons = []
    files = {recording.path: recording for recording in cohort.recordings}
    for path, recording in progress(files.items(), "Reading headers", len(files)):
        try:
            setup = FileMemo(path, cache).header().channels, tuple(recording.non_eeg_channels)
            setups[recording.dataset][setup] += 1
        except RecordingError as error:
            reasons.append(str(error))
    if not setups:
        raise nothing_usable(reasons)

    shared = _in_common({name: _known_setup(name, own, reading, cache) for name, own in sorted(setups.items())})
    if shared["left_out"]:
        log.info("Left out, because too many files lack them: %s.", ", ".join(shared["left_out"]))

    sfreq = float(cleaning.sfreq or shared["commonest_sfreq"])
    slowest = min(sfreq, shared["low_sfreq"])
    band = (float(cleaning.band[0]), float(min(cleaning.band[1], _USABLE_SHARE_OF_RATE * slowest)))
    n_times = round(cleaning.epoch_seconds * sfreq)
    if band[0] >= band[1]:
        raise UserError(
            f"cleaning.band starts at {band[0]:g} Hz, which {slowest:g} samples a second cannot hold. Lower it."
        )
    if n_times < _FEWEST_SAMPLES:
        raise UserError(f"cleaning.epoch_seconds is {cleaning.epoch_seconds:g}, only {n_times} samples. Raise it.")
    if len(shared["names"]) == 1 and cleaning.reference == "average":
        raise UserError("The average reference leaves nothing of a single channel. Set cleaning.reference to native.")
    positions = tuple((x, y, z) for x, y, z in shared["positions"])
    return SignalInfo(tuple(shared["names"]), positions, sfreq, n_times, band, cohort.conditions, cleaning.reference)


def nothing_usable(reasons: Iterable[str]) -> UserError:
    commonest = "".join(f"\n  {count} × {reason}" for reason, count in Counter(reasons).most_common(5))
    return UserError(f"No recording of the cohort can be used.{commonest}")


def _known_setup(dataset: str, setups: Counter[Setup], reading: Reading, cache: Path | None) -> dict[str, Any]:
    key = digest([VERSION, sorted(setups.items()), reading_settings(reading), reading.channels])
    note = cache / "montages" / f"{key}.json" if cache else None
    if not (shared := cached_json(note)):
        try:
            shared = _shared_setup(setups, reading)
        except UserError as error:
            raise UserError(f"In the cohort {dataset}: {error}" if dataset else str(error)) from error
        if note:
            cache_json(note, shared)
    return dict(shared)


def _in_common(datasets: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """What every cohort has, however small. Interpolating or resampling one of them up would mark it for any model."""
    first, *_ = each = list(datasets.values())
    places = {
        name: position
        for name, position in zip(first["names"], first["positions"], strict=True)
        if all(name in own["names"] for own in each)
    }
    if len(places) < min(_FEWEST_SHARED, *(len(own["names"]) for own in each)):
        theirs = "; ".join(f"{name} has {', '.join(own['names'][:20])}" for name, own in datasets.items())
        raise UserError(
            f"The cohorts share {len(places)} channel(s), too few for one study: {theirs}. "
            "Give their channels the same names with data.channel_map, or list those to use in data.channels."
        )
    others = dict.fromkeys(name for own in each for name in (*own["left_out"], *own["names"]) if name not in places)
    rates = {name: min(own[name] for own in each) for name in ("commonest_sfreq", "low_sfreq")}
    return {"names": list(places), "positions": list(places.values()), "left_out": list(others), **rates}


def _shared_setup(setups: Counter[Setup], reading: Reading) -> dict[str, Any]:
    from eegdx.data import channels  # Imports MNE, which a rerun does without.

    montages: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    rates: list[float] = []
    for (file_channels, not_eeg), n_files in sorted(setups.items()):
        montage, names = channels.name_channels(file_channels, reading, not_eeg)
        if found := {name: channel.sfreq for name, channel in zip(names, file_channels, strict=True) if name}:
            montages[montage] += n_files
            counts.update(dict.fromkeys(found, n_files))
            rates += [mode(found.values())] * n_files
    montage = max(montages, key=montages.__getitem__, default=reading.montage or channels.TEN_FIVE)

    def electrodes(names: Iterable[str], setting: str) -> list[str]:
        if unknown := [name for name in names if not channels.electrode(name, montage)]:
            raise UserError(
                f"data.{setting} names {', '.join(unknown)}, which the montage {montage} does not have. "
                "Correct the name, or set data.montage."
            )
        return [str(channels.electrode(name, montage)) for name in names]

    electrodes([name for name in reading.channel_map.values() if name != channels.IGNORE], "channel_map")
    if reading.channels:
        chosen, left_out = electrodes(reading.channels, "channels"), []
        if len(set(chosen)) < len(chosen):
            raise UserError(f"data.channels names an electrode twice: {', '.join(reading.channels)}. Remove one.")
        if counts and (absent := [name for name in chosen if not counts[name]]):
            raise UserError(
                f"data.channels names {', '.join(absent)}, which no file has. The files have: {', '.join(counts)}."
            )
    else:
        ears = () if reading.montage and "biosemi" in reading.montage else channels.EARS
        scalp = [name for name in channels.montage_names(montage).values() if counts[name] and name not in ears]
        chosen = _common_channels(scalp, counts, len(rates))
        left_out = [name for name in scalp if name not in chosen]
    if not chosen or not counts:
        labels = ", ".join(ascii(channel.label) for channel in setups.most_common(1)[0][0][0][:40])
        raise UserError(f"{nothing_usable([channels.NO_SCALP_CHANNELS] * setups.total())}\nThe channels are: {labels}.")
    return {
        "names": chosen,
        "left_out": left_out,
        "positions": channels.electrode_positions(tuple(chosen), montage),
        "commonest_sfreq": mode(sorted(rates)),
        "low_sfreq": sorted(rates)[_most_odd(len(rates))],
    }


def _most_odd(n_files: int) -> int:
    """How many files may differ without changing what the study does with everyone else's."""
    return max(int(_ODD_SHARE * n_files), min(2, n_files // 2, max(1, (n_files - 1) // 2)))


def _common_channels(names: Sequence[str], counts: Counter[str], n_files: int) -> list[str]:
    """A channel that a whole group of files lacks is dropped: interpolating it would mark that group for any model."""
    common = [name for name in names if counts[name] >= n_files - _most_odd(n_files)]
    of_majority = [name for name in names if counts[name] >= n_files / 2]
    # Groups with next to nothing in common cannot be one study, and the larger one is kept.
    return common if len(common) >= min(_FEWEST_SHARED, len(of_majority)) else of_majority
