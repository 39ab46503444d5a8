"""The condition that a file's name, folders, row and events state, where the layout gave none or another."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import counted, listed
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.kinds.bids import bids_recording
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.data.layouts.kinds.mumtaz import mumtaz_recording
from eegdx.data.layouts.listing import Listing, excluded
from eegdx.data.layouts.names import RESTING, condition_name, eyes_named
from eegdx.data.layouts.rules.conditions import assumed, events_of
from eegdx.data.layouts.rules.events import eyes_marked
from eegdx.data.layouts.sidecars import Sidecars
from eegdx.data.reading.files import GENERIC_SUFFIXES, suffix_of
from eegdx.data.reading.marks import EYES, EYES_CLOSED
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key

_VAGUE = ("", *RESTING)
_EYE_COLUMNS = ("eyes", "eye_state", "eyes_state", "eye_condition", "task", "paradigm", "session")
_BY_EVENTS = "its events"
# A later marker is as likely to end the other state, as when people are told to open their eyes at the end.
_OPENING_SECONDS = 10


class _Statements:
    """What the files of a listing say of their own condition. `roots` are the tables or folders that listed them."""

    def __init__(self, listing: Listing, roots: Sequence[str | Path], settings: DataSettings) -> None:
        self._settings = settings
        self._sidecars = Sidecars(settings.event_encoding)
        self._in_columns = _stated_in_columns(listing, settings)
        self._given = {root if root.is_dir() else root.parent for root in map(full_path, roots)}
        elsewhere = defaultdict(list)
        for path in (full_path(recording.path) for recording in listing.recordings):
            if self._given.isdisjoint(path.parents):
                elsewhere[path.anchor].append(path.parent)
        # Folders further up say where the cohort is kept, and not how it was recorded.
        self._roots = self._given | {Path(os.path.commonpath(folders)) for folders in elsewhere.values()}

    def of(self, recording: Recording, with_events: bool = True) -> dict[str, str]:
        """Each condition that is stated of a whole file, with the words for where it is stated."""
        if recording.spans is not None or not self._settings.check_conditions:
            return {}
        path = full_path(recording.path)
        root = next(folder for folder in path.parents if folder in self._roots)
        ids = [recording.subject.rpartition("/")[2]] if full_path(recording.subject) != path else []
        places = [(state, "its name") for state in eyes_named(path.name, ids)]
        for folder in path.parent.relative_to(root).parts:
            places += [(state, "its folder") for state in eyes_named(folder, ids, is_folder=True)]
        if with_events and recording.condition in (*_VAGUE, *EYES):
            places += [(state, _BY_EVENTS) for state in self._marked(path)]
        if len(in_columns := self._in_columns.get(recording, {})) == 1:  # Several rows may match one file.
            places += in_columns.items()
        if recording.condition in EYES:
            places.append((recording.condition, "the table or layout"))
        if not places:
            places = [(name, "its name") for name in self._last_resort(recording, root)]
        return dict(reversed(places))

    def _marked(self, path: Path) -> list[str]:
        if suffix_of(path.name) in GENERIC_SUFFIXES and not self._sidecars.find(path, "events.tsv"):
            return []  # These have no header, so every run would have to parse all of their samples.
        events = events_of(path, self._sidecars, self._settings)
        if len(eyes_marked(events)) > 1:
            return []
        return eyes_marked([event for event in events if event.onset <= _OPENING_SECONDS])

    def _last_resort(self, recording: Recording, root: Path) -> list[str]:
        """A task in a published form of name, or else the cohort's own folder if it is called `eyes_open`, say."""
        path = recording.path
        named = bids_recording(path) if path.name.startswith("sub-") else mumtaz_recording(path)
        if not recording.condition and named and named.condition not in _VAGUE:
            return [named.condition]
        # A whole cohort may be kept in a folder called `open`.
        is_plain = root not in self._given or "eye" in root.name.casefold()
        state = condition_name(root.name)
        return [state] if state in EYES and is_plain else []


def _stated_in_columns(listing: Listing, settings: DataSettings) -> dict[Recording, dict[str, str]]:
    """The eye states in columns such as `eyes` or `task`. Where a person has several labels, they may be the labels."""
    stated: dict[Recording, dict[str, str]] = defaultdict(dict)
    keys = set(map(column_key, _EYE_COLUMNS)) - {settings.target_key}
    for column in listing.rows if settings.label_per == "subject" else ():
        if column_key(column) not in keys:
            continue
        for recording, cell in zip(listing.recordings, listing.rows[column], strict=True):
            if (state := condition_name(str(cell))) in EYES:
                stated[recording][state] = f"the column {column}"
    return stated


def with_stated_conditions(listing: Listing, settings: DataSettings) -> Listing:
    """Give each whole file the condition that it states, and exclude one whose statements disagree."""
    statements = _Statements(listing, settings.paths, settings)
    stated = {recording: statements.of(recording) for recording in listing.recordings}
    if disputed := [recording for recording, places in stated.items() if len(places) > 1]:
        example = disputed[0]
        count = counted(len(disputed), "file")
        log.warning("%s is left out (%s in all). %s", example.path, count, _contradiction(stated[example]))
    listing = listing.mapped(lambda r: [excluded(r, _contradiction(stated[r])) if len(stated[r]) > 1 else r])

    groups = defaultdict(list)
    for recording in listing.recordings:
        if recording.spans is None and recording.condition not in EYES:
            groups[recording.condition].append(recording)
    # An empty cell among filled ones is no reason to assume a condition.
    stating = {each.dataset for each in listing.recordings if each.condition}
    changes: dict[Recording, Recording | Exclusion] = {}
    for condition, files in groups.items():
        states = {file: _state(stated[file], settings) for file in files}
        renamed = _renamed(condition, states, settings)
        changes |= renamed
        silent = [file for file in files if file not in renamed and (condition or file.dataset not in stating)]
        if renamed and silent and condition in _VAGUE and settings.target_key != "condition":
            changes |= _assumed_beside(silent, list(renamed.values()), settings)
    return listing.mapped(lambda recording: [changes.get(recording, recording)])


def _state(places: dict[str, str], settings: DataSettings) -> str:
    """A file's one statement. Events against the eye state that was asked for are left to `assumed`, which says so."""
    state, place = next(iter(places.items()), ("", ""))
    asked = set(map(condition_name, settings.conditions))
    return "" if place == _BY_EVENTS and asked == set(EYES) - {state} else state


def _contradiction(places: dict[str, str]) -> str:
    claims = listed(f"{condition} by {place}" for condition, place in sorted(places.items()))
    return f"Its condition is contradictory: {claims}. Correct that, or set data.check_conditions to false."


def _renamed(condition: str, states: dict[Recording, str], settings: DataSettings) -> dict[Recording, Recording]:
    """Of the files that the layout gave one condition, those that their own statement moves to another."""
    counts = Counter(state for state in states.values() if state)
    is_one_kind = len(counts) <= 1 and (set(counts) <= set(EYES) or all(states.values()))
    is_asked_for = (condition or "rest") in map(condition_name, settings.conditions)
    if is_one_kind and (is_asked_for or condition not in _VAGUE):
        return {}
    if len(counts) > 1:
        kinds = listed(f"{state} ({count})" for state, count in sorted(counts.items()))
        log.warning("The names, folders, rows or events of the files state several conditions: %s.", kinds)
    prefix = "" if condition in _VAGUE else f"{condition}_"
    return {file: replace(file, condition=prefix + state) for file, state in states.items() if state}


def _assumed_beside(
    silent: Sequence[Recording], stating: Sequence[Recording], settings: DataSettings
) -> dict[Recording, Recording | Exclusion]:
    """Files that state nothing count as the study's only condition, unless their visit has a file that states it."""
    stated = sorted({file.condition for file in stating})
    if not settings.conditions and EYES_CLOSED not in stated:
        raise UserError(
            f"The condition is {' or '.join(stated)} in {counted(len(stating), 'file')}, such as "
            f"{stating[0].path.name}, and is not stated in {len(silent)}, such as {silent[0].path.name}. Give each "
            "file's in a column 'condition', or set data.conditions to the one that the unstated files are in."
        )
    wanted = set(map(condition_name, settings.conditions)) or {EYES_CLOSED}
    if len(wanted) > 1:
        return {}
    [condition] = wanted
    served = {(file.subject, file.session) for file in stating if file.condition == condition}
    needed = [file for file in silent if (file.subject, file.session) not in served]
    if needed:
        log.warning("No condition is stated for %s, which count as %s.", counted(len(needed), "file"), condition)
    return {file: assumed(file, condition, settings) for file in needed}


def as_stated_for_scoring(
    listing: Listing, roots: Sequence[str | Path], known: Sequence[str], settings: DataSettings
) -> Listing:
    """Give each file the condition that it states, for a study of the `known` conditions.

    A file that is listed under one of them and states the other eye state keeps that in `stated_condition`.
    """
    statements = _Statements(listing, roots, settings)
    knows_eyes = any(condition in EYES for condition in known)

    def restated(file: Recording) -> Recording:
        # A file that states nothing else is cut by its events afterwards.
        places = statements.of(file, with_events=bool(file.condition or statements.of(file, with_events=False)))
        states = [state for state in places if knows_eyes or state not in EYES]
        if len(states) > 1 and file.condition in (*_VAGUE, *EYES):
            condition = file.condition if file.condition in EYES else next(s for s in states if s in known)
            return replace(file, condition=condition, stated_condition=next(s for s in states if s != condition))
        if states and file.condition in _VAGUE and file.condition not in known:
            return replace(file, condition=states[0])
        return file

    return listing.mapped(lambda file: [restated(file)])
