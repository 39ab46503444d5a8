"""Finds each row's recording, and checks the row against that file.

Bad channels and stretches join those that the cohort's own files mark. So they enter the cache's keys and the study's
record of its subjects, and nothing that was made without them can pass for current.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.tasks import Runner
from eegdx.core.words import counted, first_few
from eegdx.data.cohort import Cohort, Recording, Span
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from eegdx.data.reading.memo import FileMemo
from eegdx.data.review.codes import review_code
from eegdx.data.review.record import CHANNELS, EXCLUDED, NOTHING, SECONDS
from eegdx.data.review.sheet import Entry, read_entries
from eegdx.data.store import SignalInfo

_SLACK_SECONDS = 1


@dataclass(frozen=True)
class Marks:
    """What the review says of one recording."""

    is_listed: bool = False
    exclude: bool = False
    bad_channels: tuple[str, ...] = ()
    bad_spans: tuple[Span, ...] = ()

    def applied_to(self, recording: Recording) -> Recording:
        channels = [name for name in self.bad_channels if name not in recording.bad_channels]
        spans = [span for span in self.bad_spans if span not in recording.bad_spans]
        return replace(
            recording, bad_channels=(*recording.bad_channels, *channels), bad_spans=(*recording.bad_spans, *spans)
        )

    def in_words(self) -> str:
        """For the column `review` of `recordings.csv`. It is empty if the recording has no row."""
        sentences = [EXCLUDED] if self.exclude else []
        if self.bad_channels:
            sentences.append(f"{CHANNELS} {', '.join(self.bad_channels)}.")
        if self.bad_spans:
            stretches = "; ".join(f"{start:g} to {stop:g}" for start, stop in self.bad_spans)
            sentences.append(f"{SECONDS} {stretches.replace('inf', 'end')}.")
        if self.is_listed and not sentences:
            return NOTHING
        return " ".join(sentences)


def review_marks(cohort: Cohort, reading: Reading, signal: SignalInfo, cache: Path, run: Runner) -> list[Marks]:
    """The marks of each of the cohort's recordings, from the sheets in `data.review`."""
    if not reading.review_paths:
        return [Marks()] * len(cohort.recordings)
    entries = [entry for path in reading.review_paths for entry in read_entries(path, reading.encoding)]
    unread = [item for item in cohort.recordings if not FileMemo(item.path, reading, cache).known_content]
    if unread:  # The workers digest the files, and the cache remembers the digests.
        run([partial(review_code, recording, reading, cache) for recording in unread], "Finding reviewed recordings")
    codes = [review_code(recording, reading, cache) for recording in cohort.recordings]
    _check_matches(entries, set(codes) - {""}, cohort, reading, cache)
    by_code = defaultdict(list)
    for entry in entries:
        by_code[entry.code].append(entry)
    pairs = zip(codes, cohort.recordings, strict=True)
    return [_marks(by_code[code], recording, reading, signal, cache) for code, recording in pairs]


def _check_matches(
    entries: Sequence[Entry], codes: Collection[str], cohort: Cohort, reading: Reading, cache: Path
) -> None:
    """A study may use a part of what was reviewed, or more. With both at once, a reviewed file may have changed."""
    unlisted = set(codes) - {entry.code for entry in entries}
    if not unlisted:
        return
    strays = [entry for entry in entries if entry.is_marked and entry.code not in codes]
    if strays:
        left_out = (Recording("", exclusion.path, "") for exclusion in cohort.exclusions if exclusion.path)
        known = {review_code(recording, reading, cache) for recording in left_out}
        strays = [entry for entry in strays if entry.code not in known]
    if strays:
        raise UserError(
            f"No recording of the cohort has the code {strays[0].code}, which is marked in {strays[0].place} "
            f"({counted(len(strays), 'such row')} in all). A code changes with the file's content and with "
            "data.events. Correct the code, or delete the row if that recording is no part of this study. If the file "
            "has changed, run `audit` with --data.review null and review it again."
        )
    if len(unlisted) == len(codes) and not any(entry.is_marked for entry in entries):
        raise UserError("data.review lists no recording of this cohort. Give this cohort's sheet, or set it to null.")
    log.info("The review has no row for %s, which stay as they are.", counted(len(unlisted), "recording"))


def _marks(entries: Sequence[Entry], recording: Recording, reading: Reading, signal: SignalInfo, cache: Path) -> Marks:
    decisions = {entry.exclude: entry for entry in entries}
    if True in decisions and False in decisions:
        raise UserError(
            f"The recording {entries[0].code} is excluded in {decisions[True].place}, and kept in "
            f"{decisions[False].place}. Make the two agree."
        )
    channels, spans = set(), set()
    for entry in entries:
        channels |= {_study_channel(name, entry, recording, reading, signal, cache) for name in entry.bad_channels}
        _check_spans(entry, recording, reading, cache)
        spans |= set(entry.bad_spans)
    in_order = tuple(name for name in signal.ch_names if name in channels)
    return Marks(bool(entries), True in decisions, in_order, tuple(sorted(spans)))


def _study_channel(
    name: str, entry: Entry, recording: Recording, reading: Reading, signal: SignalInfo, cache: Path
) -> str | None:
    """The study's name for a channel, or None for one of the file that this study does not use."""
    by_spelling: dict[str, str | None] = {channel.casefold(): channel for channel in signal.ch_names}
    if name.casefold() in by_spelling:
        return by_spelling[name.casefold()]
    from eegdx.data.channels import wiring_of  # These import MNE, which a rerun does without.
    from eegdx.data.montages import study_channel

    channels = FileMemo(recording.path, reading, cache).header().channels
    wiring = wiring_of(channels, reading, recording.non_eeg_channels, recording.stated_channels)
    by_label = {channel.label.casefold(): site for channel, site in zip(channels, wiring.names, strict=True)}
    site = by_label.get(name.casefold()) or study_channel(name, wiring.montage)
    if site in signal.ch_names:
        return site
    if site and signal.is_bipolar and any(site in pair.split("-") for pair in signal.ch_names):
        raise UserError(f"'bad_channels' holds {name!r} in {entry.place}, but the channels are pairs. Name the pair.")
    if name.casefold() in by_label or (site and site in wiring.names):
        return None
    raise UserError(
        f"'bad_channels' holds {name[:60]!r} in {entry.place}, which is no channel of that recording. "
        f"The study's channels are {first_few(signal.ch_names, 32)}."
    )


def _check_spans(entry: Entry, recording: Recording, reading: Reading, cache: Path) -> None:
    if not entry.bad_spans:
        return
    end = FileMemo(recording.path, reading, cache).header().duration
    times = [time for span in entry.bad_spans for time in span if math.isfinite(time)]
    if max(times) > end:  # The file's clock runs on through pauses.
        last = open_source(recording.path, reading).pieces()[-1]
        end = last.onset + last.stop - last.start
    if max(times) > end + _SLACK_SECONDS or max(start for start, _ in entry.bad_spans) >= end:
        raise UserError(
            f"'bad_seconds' reaches {max(times):g} in {entry.place}, but that file ends at {end:g} s. "
            "Write seconds from the file's start, or 'end' for its end."
        )
