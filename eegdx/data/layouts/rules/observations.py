"""What carries a label under `data.label_per`: a subject, or each of a subject's sessions or recordings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.cohort import Recording
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import session_key
from eegdx.data.layouts.rows import column_or_blank
from eegdx.data.layouts.rules.conditions import choose_conditions, with_blocks
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import find_column

_EITHER = " or "
"""Joins the names of several conditions. It is unambiguous, because a condition's own name holds no space."""


def observed(listing: Listing, settings: DataSettings) -> Listing:
    """Give each recording the id of its observation. If the condition is the target, also add it as a column."""
    if settings.label_per == "subject":
        return listing
    listing = with_blocks(listing, settings)
    sessions = listing.sessions
    spelling = {session_key(session): session for session in sorted(sessions)}
    recordings = [
        replace(each, session=spelling[session_key(session)])
        for each, session in zip(listing.recordings, sessions, strict=True)
    ]
    names = _recording_names(recordings) if settings.label_per == "recording" else map(_session_name, recordings)
    recordings = [replace(each, observation=name) for each, name in zip(recordings, names, strict=True)]
    rows = listing.rows
    if settings.target_key == "condition":
        column = find_column(rows, "condition") or "condition"
        cells = zip(column_or_blank(rows, column), recordings, strict=True)
        rows = rows.assign(**{column: [cell or each.condition for cell, each in cells]}).astype(object)
    return replace(listing, recordings=recordings, rows=rows)


def require_sessions(listing: Listing, settings: DataSettings) -> None:
    if settings.label_per == "session" and not any(each.session for each in listing.recordings):
        raise UserError(
            "data.label_per is session, but no recording has one. Sessions come from a column 'session', from BIDS "
            "names, or from {session} in data.pattern. For a label on each file, set data.label_per to recording."
        )


def study_conditions(listing: Listing, settings: DataSettings) -> tuple[str, ...]:
    """The conditions to use. If the condition is the target, all are used unless some are named."""
    found = sorted({each.condition for each in listing.recordings} - {""})
    return choose_conditions(listing, settings.conditions or (found if settings.target_key == "condition" else ()))


def model_conditions(conditions: Sequence[str], settings: DataSettings) -> tuple[str, ...]:
    """The conditions as a model sees them.

    With a label for each recording they are merged into one, so that the model is not told a recording's condition.
    """
    return (_EITHER.join(conditions),) if settings.label_per == "recording" else tuple(conditions)


def recorded_conditions(conditions: Sequence[str]) -> tuple[str, ...]:
    """The inverse of `model_conditions`."""
    return tuple(name for condition in conditions for name in condition.split(_EITHER))


def relations(recordings: Sequence[Recording], settings: DataSettings) -> pd.DataFrame:
    """The columns of `Grouping` that give each observation's subject, session and condition."""
    if settings.label_per == "subject":
        return pd.DataFrame()
    columns = ("subject", "session", "condition") if settings.label_per == "recording" else ("subject", "session")
    rows = {each.observation: [getattr(each, name) for name in columns] for each in recordings}
    return pd.DataFrame(rows.values(), list(rows), columns)


def _session_name(recording: Recording) -> str:
    return f"{recording.subject}/{recording.session}" if recording.session else recording.subject


def _recording_names(recordings: Sequence[Recording]) -> list[str]:
    """Files of the same subject, session and condition are numbered in the order of their paths."""
    stems = ["/".join(filter(None, (_session_name(each), each.condition))) for each in recordings]
    files: dict[str, set[Path]] = defaultdict(set)
    for stem, each in zip(stems, recordings, strict=True):
        files[stem].add(each.path)
    return [
        f"{stem}/{sorted(files[stem]).index(each.path) + 1}" if len(files[stem]) > 1 else stem
        for stem, each in zip(stems, recordings, strict=True)
    ]
