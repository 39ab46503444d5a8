"""Chooses the channels, sampling rate and frequency band of a study's epochs, from the files' headers alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.io.cache import cache_json, cached_json
from eegdx.core.io.files import digest
from eegdx.core.progress import log, progress
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.settings import FEWEST_TO_AVERAGE
from eegdx.data.cohort import Cohort
from eegdx.data.ingest.entries import VERSION, reading_settings
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo
from eegdx.data.store import SignalInfo

_USABLE_SHARE_OF_RATE = 0.45
_FEWEST_SAMPLES = 8
_FEWEST_IN_COMMON = 4


def plan_signal(cohort: Cohort, reading: Reading, cleaning: Cleaning, cache: Path | None = None) -> SignalInfo:
    """Choose the study's channels, rate and band. With a `cache`, a second call opens no signal file."""
    setups: dict[str, Counter[Any]] = defaultdict(Counter)
    reasons = []
    files = {recording.path: recording for recording in cohort.recordings}
    for path, recording in progress(files.items(), "Reading headers", len(files)):
        try:
            channels = FileMemo(path, reading, cache).header().channels
            setups[recording.dataset][
                channels, tuple(recording.non_eeg_channels), tuple(recording.stated_channels)
            ] += 1
        except RecordingError as error:
            reasons.append(str(error))
    if not setups:
        raise nothing_usable(reasons)

    is_native = cleaning.reference == "native"
    shared = _in_common({name: _channels_of(name, setups[name], reading, is_native, cache) for name in sorted(setups)})
    if shared["left_out"]:
        log.info("These channels are left out, because too many files lack them: %s.", ", ".join(shared["left_out"]))

    sfreq = float(cleaning.sfreq or shared["commonest_sfreq"])
    slowest = min(sfreq, shared["low_sfreq"])
    band = (float(cleaning.band[0]), float(min(cleaning.band[1], _USABLE_SHARE_OF_RATE * slowest)))
    trials = cohort.recordings[0].trials
    n_times = round(cleaning.epoch_seconds * sfreq)
    if band[0] >= band[1]:
        raise UserError(
            f"cleaning.band starts at {band[0]:g} Hz, which {slowest:g} samples a second cannot hold. Lower it."
        )
    if n_times < _FEWEST_SAMPLES and not trials:
        raise UserError(f"cleaning.epoch_seconds is {cleaning.epoch_seconds:g}, only {n_times} samples. Raise it.")
    reference = _reference(shared["names"], cleaning)
    positions = tuple((x, y, z) for x, y, z in shared["positions"])
    signal = SignalInfo(tuple(shared["names"]), positions, sfreq, n_times, band, cohort.conditions, reference)
    if not trials:
        return signal
    signal = signal.locked_to(trials)
    if signal.n_times < _FEWEST_SAMPLES:
        raise UserError(f"The events' window is {list(trials.window)}, only {signal.n_times} samples. Widen it.")
    if signal.baseline and not signal.between(*signal.baseline).any():
        raise UserError(f"The events' baseline holds no sample at {sfreq:g} Hz. Widen it.")
    return signal


def nothing_usable(reasons: Iterable[str]) -> UserError:
    commonest = "".join(f"\n  {count} × {reason}" for reason, count in Counter(reasons).most_common(5))
    return UserError(f"No recording of the cohort can be used.{commonest}")


def _channels_of(
    dataset: str, setups: Counter[Any], reading: Reading, is_native: bool, cache: Path | None
) -> dict[str, Any]:
    key = digest([VERSION, sorted(setups.items()), reading_settings(reading), reading.channels, is_native])
    note = cache / "montages" / f"{key}.json" if cache else None
    if not (shared := cached_json(note)):
        from eegdx.data.ingest.shared_channels import shared_channels  # Imports MNE, which a rerun does without.

        try:
            shared = shared_channels(setups, reading, is_native)
        except UserError as error:
            raise UserError(f"In the cohort {dataset}: {error}" if dataset else str(error)) from error
        if note:
            cache_json(note, shared)
    return dict(shared)


def _in_common(datasets: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The channels that every cohort has, however small it is, and the lowest rate.

    Interpolating or upsampling one cohort would let any model recognise it.
    """
    first, *_ = each = list(datasets.values())
    places = {
        name: position
        for name, position in zip(first["names"], first["positions"], strict=True)
        if all(name in own["names"] for own in each)
    }
    if len(places) < min(_FEWEST_IN_COMMON, *(len(own["names"]) for own in each)):
        theirs = "; ".join(f"{name} has {', '.join(own['names'][:20])}" for name, own in datasets.items())
        raise UserError(
            f"The cohorts share {len(places)} channel(s), too few for one study: {theirs}. "
            "Give their channels the same names with data.channel_map, or list those to use in data.channels."
        )
    others = dict.fromkeys(name for own in each for name in (*own["left_out"], *own["names"]) if name not in places)
    rates = {name: min(own[name] for own in each) for name in ("commonest_sfreq", "low_sfreq")}
    return {"names": list(places), "positions": list(places.values()), "left_out": list(others), **rates}


def _reference(names: Sequence[str], cleaning: Cleaning) -> str:
    if "-" in names[0]:
        log.warning(
            "The channels are bipolar pairs. Steps that need single electrodes are left out: the average reference, "
            "interpolation, ICA, microstates, and features at named electrodes."
        )
        return "bipolar"
    if cleaning.reference == "native":
        return "native"
    if cleaning.reference == "auto" and len(names) < FEWEST_TO_AVERAGE and not cleaning.ica:
        log.info("With only %d channel(s), the files' own reference is kept.", len(names))
        return "native"
    if len(names) == 1:
        raise UserError(
            "With a single channel, the average reference would cancel the signal. Set cleaning.reference to native."
        )
    return "average"
