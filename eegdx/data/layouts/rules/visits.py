"""Which of a person's visits are used, when the label belongs to the person."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import counted, quoted
from eegdx.data.cohort import Recording
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import condition_name, lowest_numbered, lowest_placed, session_key
from eegdx.data.layouts.rows import date_column, filled_cells, visit_column
from eegdx.data.layouts.rules.entities import as_selected_for_scoring, warn_of_pooling
from eegdx.data.layouts.sidecars import Sidecars
from eegdx.data.settings import DataSettings
from eegdx.data.tables.values import as_days, fold

UNUSED_VISIT = "Left out by data.visits, which uses another visit."

_SESSION_IN_PATH = re.compile(r"(?<![^_/])ses-([^\W_]+)")
_VISIT_WORD = re.compile(
    r"(?<![^\W\d_])(?:(?:visit|session|ses)[ _-]?\d+|pre|post|baseline|follow[ _-]?up)(?![^\W\d_])(?![ _-]?process)"
)
_TIME_OF_DAY = re.compile(r"[ t]\d\d?:\d\d.*")
# A longer number is more likely a date such as 310124, whose order is not that of the number.


def at_visits(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    """Apply `data.visits`. A person whose visit lacks a condition or a label does not move on to a later one."""
    if settings.label_per != "subject" or settings.visits == "all":
        return listing
    names = visit_names(listing)
    recordings = [replace(each, session=name) for each, name in zip(listing.recordings, names, strict=True)]
    # A session in which nobody has one of the conditions belongs to another experiment.
    relevant = {session_key(each.session) for each in recordings if each.condition in ("", *conditions)}
    attending = {each.subject for each in recordings if session_key(each.session) in relevant}
    kept = (session_key(each.session) in relevant or each.subject not in attending for each in recordings)
    listing = replace(listing, recordings=recordings).keep(kept, UNUSED_VISIT)
    _refuse_unplaced_files(listing)
    if settings.visits is None or settings.visits == "first":
        return _at_first_visits(listing, relevant, settings)
    return _at_named_visit(listing, settings.visits)


def at_visits_for_scoring(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    """As `at_visits`, except that the study's visit may be unknown to new people who have one visit each.

    A visit that is passed over is no failure if its person is scored.
    """
    listing = _at_visits_for_scoring(as_selected_for_scoring(listing, settings), conditions, settings)
    warn_of_pooling(listing.keep((each.condition in ("", *conditions) for each in listing.recordings), None))
    return listing


def _at_visits_for_scoring(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    visits = {
        (subject, session_key(name)) for subject, name in zip(listing.subjects, visit_names(listing), strict=True)
    }
    has_one_each = len(visits) == len(set(listing.subjects))
    if has_one_each and session_key(settings.visits or "first") not in {name for _, name in visits}:
        return listing
    chosen = at_visits(listing, conditions, settings)
    scored = set(chosen.subjects)
    failures = [each for each in chosen.exclusions if each.reason != UNUSED_VISIT or each.subject not in scored]
    if unused := len(chosen.exclusions) - len(failures):
        log.warning("data.visits leaves out %s from other visits of the same people.", counted(unused, "recording"))
    return replace(chosen, exclusions=failures)


def visit_names(listing: Listing) -> list[str]:
    """Each recording's visit: its session, else a column such as `visit`, else its path, else its date."""
    in_column = filled_cells(listing.rows, visit_column(listing.rows))
    names = []
    for recording, session, cell in zip(listing.recordings, listing.sessions, in_column, strict=True):
        in_path = _SESSION_IN_PATH.findall("/".join(recording.path.parts[-3:]))
        name = session or cell or (in_path[-1] if in_path else "")
        is_condition = condition_name(name) == recording.condition  # As in the sessions `EO` and `EC`.
        names.append("" if is_condition else name)
    names = _with_words_of_paths(listing.recordings, names)

    # Conditions that were recorded on different days are one visit, unless one of them was repeated.
    dates = [_TIME_OF_DAY.sub("", fold(cell)) for cell in _date_cells(listing.rows)]
    days = _days(dates)
    dates_of = defaultdict(set)
    for recording, name, date in zip(listing.recordings, names, dates, strict=True):
        if date and not name:
            dates_of[recording.subject, recording.condition].add(days.get(date, date))
    returning = {subject for (subject, _), distinct in dates_of.items() if len(distinct) > 1}
    return [
        date if subject in returning and not name else name
        for subject, name, date in zip(listing.subjects, names, dates, strict=True)
    ]


def _with_words_of_paths(recordings: Sequence[Recording], names: list[str]) -> list[str]:
    """Words such as `pre` or `visit2` name visits only if they tell someone's files of one condition apart."""
    words = [_visit_word(recording.path) for recording in recordings]
    words_of = defaultdict(set)
    for recording, name, word in zip(recordings, names, words, strict=True):
        if word and not name:
            words_of[recording.subject, recording.condition].add(session_key(word))
    if all(len(distinct) == 1 for distinct in words_of.values()):
        return names
    return [name or word for name, word in zip(names, words, strict=True)]


def _visit_word(path: Path) -> str:
    """The last such word, since the folders further up may be anyone's."""
    words = _VISIT_WORD.findall(fold("/".join(path.parts[-3:])))
    return words[-1] if words else ""


def _at_named_visit(listing: Listing, name: str) -> Listing:
    """One of several cohorts that names no visits is kept whole."""
    sessions = sorted({each.session for each in listing.recordings} - {""})
    if session_key(name) not in map(session_key, sessions):
        raise UserError(
            f"data.visits is {name!r}, but the visits of these recordings are {quoted(sessions, 20) or 'not named'}. "
            "Set it to the name of a visit, to first or to all."
        )
    with_visits = {each.dataset for each in listing.recordings if each.session}
    wanted = session_key(name)
    kept = (session_key(each.session) == wanted or each.dataset not in with_visits for each in listing.recordings)
    return listing.keep(kept, UNUSED_VISIT)


def _at_first_visits(listing: Listing, relevant: Set[str], settings: DataSettings) -> Listing:
    visits: dict[str, dict[str, list[Recording]]] = defaultdict(lambda: defaultdict(list))
    cells = _date_cells(listing.rows)
    table_days = _days(cells) | _days([each.session for each in listing.recordings])
    dates: dict[Recording, str] = {}
    for recording, cell in zip(listing.recordings, cells, strict=True):
        visits[recording.subject][session_key(recording.session)].append(recording)
        dates[recording] = cell or recording.session
    sidecars = Sidecars(settings.event_encoding)

    def day_of(visit: Sequence[Recording]) -> float | None:
        days = [sidecars.date(each.path) for each in visit]
        days += [table_days.get(dates[each]) for each in visit]
        return min((day for day in days if day is not None), default=None)

    first = {}
    for subject, by_name in visits.items():
        # A sheet can have a row for each visit although there is a single file.
        has_one_visit = len({frozenset(each.path for each in visit) for visit in by_name.values()}) == 1
        if has_one_visit or not by_name.keys() & relevant:
            continue
        earliest = lowest_placed({name: day_of(visit) for name, visit in by_name.items()})
        if earliest is None:
            earliest = lowest_numbered(list(by_name))
        if earliest is None:
            names = sorted(visit[0].session or "(not named)" for visit in by_name.values())
            raise UserError(
                f"Subject {subject!r} has the visits {quoted(names, 20)}, and neither dates nor numbers tell which "
                "came first. Set data.visits to the name of the visit to use, or to all to pool each person's visits."
            )
        first[subject] = earliest
    if first and settings.visits is None:
        log.info("Only the first visit is used of %s with several. See data.visits.", counted(len(first), "subject"))
    kept = (
        each.subject not in first or session_key(each.session) == first[each.subject] for each in listing.recordings
    )
    return listing.keep(kept, UNUSED_VISIT)


def _refuse_unplaced_files(listing: Listing) -> None:
    """Refuse files that each match several rows of visits, since they could be one file for each visit."""
    visits_of = defaultdict(set)
    for each in listing.recordings:
        visits_of[each.subject, each.condition, each.path].add(session_key(each.session))
    seen = set()
    for (subject, condition, _), visits in visits_of.items():
        if len(visits) > 1:
            if (subject, condition) in seen:
                raise UserError(
                    f"Subject {subject!r} has several visits and several files, and nothing says which file is from "
                    "which visit. Put {session} in data.pattern, or set data.visits to all to pool them."
                )
            seen.add((subject, condition))


def _days(cells: Sequence[str]) -> dict[str, float]:
    distinct = sorted(set(cells))
    return dict(as_days(pd.Series(distinct, distinct, object)).dropna())


def _date_cells(rows: pd.DataFrame) -> list[str]:
    return filled_cells(rows, date_column(rows))
