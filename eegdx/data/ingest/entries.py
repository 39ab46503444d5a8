"""One recording's entry in the cache: its epochs, an excerpt, and last `recording.json`, which marks it as whole."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from eegdx.core.config.settings import describe
from eegdx.core.errors import RecordingError, UserError
from eegdx.core.io.cache import cache_array, cache_json, cached_json, caching, is_cached
from eegdx.core.io.files import digest
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.excerpt import Excerpt
from eegdx.data.cohort import Recording
from eegdx.data.duplicates import Signature
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo
from eegdx.data.store import CleanRecording, SignalInfo

VERSION = 8
"""Increase this whenever reading or cleaning gives different results, so that older cache entries are not used."""
_NAMING = 5
"""Never change this. Stored checkpoints know the recordings that trained them by the names of their entries."""
_EXCERPT = "excerpt.npz"


@dataclass(frozen=True)
class Cleaned:
    """A cleaned recording. `variables` holds the values that the audit tests."""

    recording: CleanRecording
    quality: dict[str, Any]
    variables: dict[str, Any]
    signature: Signature

    def under(self, condition: str) -> Self:
        return replace(self, recording=replace(self.recording, condition=condition))


def clean_recording(
    recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo, cache: Path
) -> Cleaned:
    """A recording's clean epochs, made now unless the cache has them. Raises RecordingError if it cannot be used."""
    content = FileMemo(recording.path, reading, cache).content()
    folder = _folder(content, recording, reading, cleaning, signal, cache)
    if found := _load(folder, content, recording):
        return found
    from eegdx.data.cleaning.pipeline import clean  # Imports MNE and SciPy, which a rerun does without.

    excerpt = Excerpt()
    try:
        outcome = clean(recording, reading, cleaning, signal, excerpt)
    except RecordingError as error:
        # A fault in the signal is cached, since it would recur. An error from a library or the system may not.
        if error.__cause__ is None and FileMemo(recording.path, reading, cache).content() == content:
            _keep(excerpt, folder)
            cache_json(folder / "recording.json", {"refused": str(error)})
        raise
    if FileMemo(recording.path, reading, cache).content() != content:
        raise RecordingError("The file changed while it was being read.")
    cache_array(folder / "epochs.npy", outcome.epochs)
    _keep(excerpt, folder)
    entry = {name: value for name, value in vars(outcome).items() if name != "epochs"}
    entry["n_epochs"] = len(outcome.epochs)
    cache_json(folder / "recording.json", entry)
    return _cleaned(entry, folder, content, recording)


def cached_recording(
    recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo, cache: Path
) -> Cleaned | None:
    """What `clean_recording` would give or raise, if that is known without opening the file."""
    if content := FileMemo(recording.path, reading, cache).known_content:
        return _load(_folder(content, recording, reading, cleaning, signal, cache), content, recording)
    return None


def cached_excerpt(
    recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo, cache: Path
) -> Excerpt | None:
    """The cached excerpt, or None if the recording was refused before its signal was read."""
    with suppress(RecordingError):
        if content := FileMemo(recording.path, reading, cache).known_content:
            path = _folder(content, recording, reading, cleaning, signal, cache) / _EXCERPT
            return Excerpt.load(path) if is_cached(path) else None
    return None


def reading_settings(reading: Reading) -> list[Any]:
    """The settings that affect how one file is read. The rest of the config's `data` section does not."""
    return [
        reading.channel_map,
        reading.montage,
        reading.units,
        reading.skip_annotations,
        reading.sfreq,
        reading.encoding,
    ]


def cleaning_settings(cleaning: Cleaning) -> dict[str, Any]:
    """The settings as they enter a key. An unset `max_epochs` is left out, so that entries keep their names."""
    settings: dict[str, Any] = describe(cleaning)
    if cleaning.max_epochs is None:
        del settings["max_epochs"]
    return settings


def _folder(
    content: str, recording: Recording, reading: Reading, cleaning: Cleaning, signal: SignalInfo, cache: Path
) -> Path:
    marks: list[Any] = [recording.spans, recording.bad_spans, recording.bad_channels, recording.non_eeg_channels]
    if recording.trials or signal.is_evoked:
        _check_timing(recording, signal)
        marks.append(describe(recording.trials))
    stated = [recording.stated_channels, recording.joins, recording.mixes_eyes]
    shape = [signal.ch_names, signal.positions, signal.sfreq, signal.n_times, signal.band, signal.reference]
    key = [_NAMING, content, marks, stated, reading_settings(reading), cleaning_settings(cleaning), shape]
    return cache / f"recordings-{VERSION}" / digest(key)


def _check_timing(recording: Recording, signal: SignalInfo) -> None:
    """New recordings must be cut as the study's were."""
    if not recording.trials or signal.locked_to(recording.trials) != signal:
        first, last = signal.times[[0, -1]]
        cut = (
            f"run from {first:.3g} to {last:.3g} s around an event" if signal.is_evoked else "are not locked to events"
        )
        raise UserError(
            f"The study's epochs {cut}, but data.events would cut those of {recording.condition} otherwise. "
            "Give the events the study's names, window and baseline, and change only their start and task."
        )


def _keep(excerpt: Excerpt, folder: Path) -> None:
    if excerpt.before:
        with caching(folder / _EXCERPT) as partial:
            excerpt.save(partial)


def _load(folder: Path, content: str, recording: Recording) -> Cleaned | None:
    if not (entry := cached_json(folder / "recording.json")):
        return None
    if "refused" in entry:
        raise RecordingError(entry["refused"])
    is_whole = is_cached(folder / "epochs.npy") and is_cached(folder / _EXCERPT)
    return _cleaned(entry, folder, content, recording) if is_whole else None


def _cleaned(entry: dict[str, Any], folder: Path, content: str, recording: Recording) -> Cleaned:
    powers = {float(frequency): power for frequency, power in entry["mains_power"].items() if power is not None}
    mains_power = powers.get(recording.line_freq or 0, max(powers.values(), default=None))
    marks: list[Any] = [recording.bad_spans, sorted(recording.bad_channels), sorted(recording.non_eeg_channels)]
    marks += entry["corrections"]
    if recording.trials:
        marks.append(recording.trials.onsets)
    variables = entry["variables"] | {"mains_power": mains_power}
    variables["header_equipment"] += f" {recording.equipment}"
    variables["header_prefilter"] += f" {recording.prefilter}"
    if recording.recording_date is not None:  # Converting and anonymising overwrite the date in the header.
        variables["recording_date"] = recording.recording_date
    return Cleaned(
        CleanRecording(folder, recording.condition, entry["n_epochs"], digest(marks)),
        entry["quality"],
        variables,
        Signature(content=digest([content, recording.spans]), landmarks=entry["landmarks"]),
    )
