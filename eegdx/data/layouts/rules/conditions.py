"""Which conditions a study takes, and the recordings of the subjects who have them all."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.progress import log
from eegdx.core.words import quoted
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.listing import Listing, excluded
from eegdx.data.layouts.names import condition_name
from eegdx.data.layouts.rules.events import Event, bad_spans, block_spans, eyes_marked, file_events, joins, table_events
from eegdx.data.layouts.rules.trials import read_trials, trial_tasks, with_trials_chosen
from eegdx.data.layouts.sidecars import Sidecars
from eegdx.data.reading.marks import EYES, EYES_CLOSED
from eegdx.data.settings import Block, DataSettings

# The spans of a recording that is marked by events, until those events have been read.
_UNCUT = ()
_WHOLE = ((0.0, math.inf),)
_FILES_SEARCHED = 10


def with_blocks(listing: Listing, settings: DataSettings) -> Listing:
    """A file whose events mark conditions becomes a recording for each."""
    if settings.event_window and not settings.has_trials:
        raise UserError(
            "data.event_window is set, but data.events names no event to lock epochs to. Name each kind, as in "
            '--data.events.standard.start "S 1" --data.events.target.start "S 2".'
        )
    blocks = listing.blocks | {condition_name(name): block for name, block in settings.blocks.items()}
    tasks = trial_tasks(listing, blocks)
    named = {*blocks, *(recording.condition for recording in listing.recordings)}
    if sought := set(map(condition_name, settings.conditions)) & set(EYES) - named:
        blocks |= _marked_eyes(listing, sought, settings)

    def split(file: Recording) -> list[Recording]:
        inside = [name for name, block in blocks.items() if _applies(block, file, blocks, tasks)]
        return [replace(file, condition=name, spans=_UNCUT) for name in inside] or [file]

    return replace(listing.mapped(split), blocks=blocks)


def choose_conditions(listing: Listing, wanted: Sequence[str]) -> tuple[str, ...]:
    found = sorted({recording.condition for recording in listing.recordings} - {""})
    chosen = with_trials_chosen(tuple(dict.fromkeys(map(condition_name, wanted))), listing.blocks)
    if not found and len(chosen) < 2:
        return chosen or ("rest",)
    if absent := [name for name in chosen if name not in found]:
        raise UserError(
            f"data.conditions asks for {quoted(absent)}, but the cohort has {quoted(found, 20) or 'none stated'}. "
            "Conditions come from a column 'condition', from file names, or from events that data.events names."
        )
    if chosen or len(found) == 1:
        return chosen or (found[0],)
    if EYES_CLOSED in found:
        return (EYES_CLOSED,)
    raise UserError(f"The cohort has the conditions {quoted(found, 20)}. Set data.conditions to one or more of them.")


def in_conditions(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    """Keep the recordings in these conditions, for the subjects who have all of them, and read their sidecars."""
    listing = _with_assumed_condition(listing, conditions, settings)
    listing = listing.keep((bool(each.condition) for each in listing.recordings), "Its condition is not stated.")
    _refuse_reused_files(listing)
    sidecars, blocks = Sidecars(settings.event_encoding), listing.blocks

    def complete(recording: Recording) -> Iterator[Recording | Exclusion]:
        try:
            wanted = recording.condition in conditions
            yield _completed(recording, blocks, sidecars, settings) if wanted else recording
        except RecordingError as error:
            yield excluded(recording, str(error))

    listing = listing.mapped(complete)
    for condition in () if settings.label_per == "recording" else conditions:
        have = {each.owner for each in listing.recordings if each.condition == condition}
        reason = f"The {settings.label_per} has no {condition} recording."
        listing = listing.keep((owner in have for owner in listing.owners), reason)
    return listing.keep((each.condition in conditions for each in listing.recordings), None)


def relevant_exclusions(listing: Listing, conditions: Sequence[str]) -> tuple[Exclusion, ...]:
    """The exclusions to report.

    Files of other conditions are listed only for subjects who would otherwise be missing from the list.
    """
    # A file that several rows match may be used by one of them, and get its condition only after the others are gone.
    used = {(each.path, condition) for each in listing.recordings for condition in (each.condition, "")}
    wanted = {"", *conditions}
    mentioned = {*listing.subjects, *(each.subject for each in listing.exclusions if each.condition in wanted)}
    unique: dict[object, Exclusion] = {}
    for each in listing.exclusions:
        if each.condition in wanted and (each.path, each.condition) not in used:
            unique.setdefault((each.subject, each.path, each.condition), each)
        elif each.subject not in mentioned:
            unique.setdefault((each.subject, each.path), each)
    return tuple(sorted(unique.values(), key=lambda each: (each.subject, each.condition, str(each.path))))


def eyes_in(path: Path, settings: DataSettings) -> list[str]:
    """The eye conditions that a file's events mark."""
    return eyes_marked(events_of(path, Sidecars(settings.event_encoding), settings))


def assumed(recording: Recording, condition: str, settings: DataSettings) -> Recording | Exclusion:
    """A file that states no condition, in this one unless its events mark only the other eye state."""
    marked = eyes_in(recording.path, settings) if condition in EYES else []
    recording = replace(recording, condition=condition, is_condition_assumed=condition not in marked)
    if not marked or condition in marked:
        return recording
    reason = f"Its events mark only {marked[0]}, so it cannot count as {condition}."
    return excluded(recording, f"{reason} Set data.conditions to {marked[0]}, or state its condition in the table.")


def _with_assumed_condition(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    """A cohort that states no condition counts as the study's only one, except where a file's events contradict it."""
    stating = {each.dataset for each in listing.recordings if each.condition}
    silent = {each.dataset for each in listing.recordings} - stating
    if len(conditions) > 1 or not silent:
        return listing
    [condition] = conditions
    if stating:
        log.warning(
            "No condition is stated in %s, so its recordings count as %s.", ", ".join(sorted(silent)), condition
        )

    return listing.mapped(lambda each: [assumed(each, condition, settings) if each.dataset in silent else each])


def _applies(block: Block, file: Recording, blocks: dict[str, Block], trial_tasks: set[str]) -> bool:
    if block.window and not block.task:
        return file.condition in trial_tasks
    return condition_name(block.task) == file.condition if block.task else file.condition not in (*blocks, *EYES)


def _marked_eyes(listing: Listing, sought: set[str], settings: DataSettings) -> dict[str, Block]:
    """Find the eye states that no file is named for, from the events of each task's first files."""
    sidecars, blocks = Sidecars(settings.event_encoding), {}
    for task in sorted({each.condition for each in listing.recordings} - set(EYES), reverse=True):
        paths = sorted({each.path for each in listing.recordings if each.condition == task})
        events = [event for path in paths[:_FILES_SEARCHED] for event in events_of(path, sidecars, settings)]
        for name in sought:
            if marks := [event for event in events if event.is_called(name)]:
                stop = () if all(mark.lasts for mark in marks) else tuple(other for other in EYES if other != name)
                blocks[name] = Block(start=name, stop=stop, task=task or None)
    return blocks


def events_of(path: Path, sidecars: Sidecars, settings: DataSettings) -> list[Event]:
    try:
        sheet = sidecars.table(path, "events.tsv", "onset")
        return file_events(path, settings) if sheet is None else table_events(sheet)
    except RecordingError:
        return []


def _completed(recording: Recording, blocks: dict[str, Block], sidecars: Sidecars, settings: DataSettings) -> Recording:
    recording = sidecars.described(recording)
    sheet = sidecars.table(recording.path, "events.tsv", "onset")
    events = [] if sheet is None else table_events(sheet)
    recording = replace(recording, bad_spans=bad_spans(events, settings.skip_annotations), joins=joins(events))
    if recording.condition in blocks and blocks[recording.condition].window:
        trials = read_trials(recording.path, blocks[recording.condition], sidecars, settings)
        return replace(recording, spans=_WHOLE, trials=trials)
    if recording.spans is None:
        return replace(recording, mixes_eyes=len(eyes_marked(events)) > 1)
    block = blocks[recording.condition]
    spans = block_spans(file_events(recording.path, settings) if sheet is None else events, block)
    if not spans and sheet is None:
        # Triggers are tried last, because any trigger would end a block that lasts until the next event.
        spans = block_spans(file_events(recording.path, settings, with_triggers=True), block)
    if not spans:
        raise RecordingError(f"No event marks the start of {recording.condition}.")
    return replace(recording, spans=spans)


def _refuse_reused_files(listing: Listing) -> None:
    conditions: dict[tuple[str, Path], dict[str, str]] = defaultdict(dict)
    for place, each in zip(listing.rows.index, listing.recordings, strict=True):
        if each.spans is None:
            seen = conditions[each.subject, each.path]
            seen[each.condition] = place
            if len(seen) > 1:
                raise UserError(
                    f"{each.path.name} is given as both {' and '.join(seen)}, in {' and '.join(seen.values())}. "
                    "Give each condition its own file, or list the file once and mark its conditions in data.events."
                )
