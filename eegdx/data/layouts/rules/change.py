"""A target that is the change in a rating: who has both ratings, and which EEG is from baseline."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import quoted
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import lowest_numbered, session_key
from eegdx.data.layouts.rows import visit_cells
from eegdx.data.layouts.rules.follow_up import (
    AT_BASELINE,
    AT_FOLLOW_UP,
    BASELINE_NAMES,
    ratings_by_person,
    require_visit,
)
from eegdx.data.layouts.rules.visits import UNUSED_VISIT, at_visits, at_visits_for_scoring, visit_names
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column, require_column
from eegdx.data.tables.values import fold, value_text
from eegdx.data.variables import BASELINE

DROPPED_OUT = "The subject has no rating at follow-up."
NO_BASELINE_EEG = "The subject has no recording from baseline."
NO_BASELINE_RATING = "The subject has no rating at baseline."
LATER_EEG = "The recording is from the follow-up, and the model predicts from baseline."


def as_change(listing: Listing, column: str, settings: DataSettings) -> Listing:
    """The recordings from baseline, with the later rating less the earlier one in the target's `column`."""
    if settings.follow_up:
        require_visit(listing, AT_FOLLOW_UP, "follow_up", settings.follow_up)
        if settings.baseline:
            require_visit(listing, AT_BASELINE, "baseline", settings.baseline)
            _refuse_wrong_order(session_key(settings.baseline), settings)
    else:
        require_column(listing.rows, str(settings.baseline), "data.baseline")
    first = _at_baseline(listing, settings)
    after = ratings_by_person(listing.rows[AT_FOLLOW_UP if settings.follow_up else column], listing.subjects)
    before = ratings_by_person(first.rows[_baseline_column(first, settings)], first.subjects)
    if before.empty and settings.follow_up:
        raise UserError(f"Nobody has a {column} at the visit of their EEG. Set data.baseline to the visit that has it.")

    # All of a lost person's recordings get the reason why they are lost, so that the flow counts them under it.
    whole = listing
    recorded = set(map(fold, first.subjects))
    for people, reason in ((after.index, DROPPED_OUT), (recorded, NO_BASELINE_EEG), (before.index, NO_BASELINE_RATING)):
        whole = whole.keep((fold(subject) in people for subject in whole.subjects), reason)
    kept = set(whole.subjects)
    unused = [exclusion for exclusion in first.exclusions[len(listing.exclusions) :] if exclusion.subject in kept]
    first = first.keep((subject in kept for subject in first.subjects), None)
    if not settings.follow_up and column_key(str(settings.baseline)) not in map(column_key, settings.confounds):
        # It goes on under one name, which is the same for every table.
        first = replace(first, rows=first.rows.drop(columns=_baseline_column(first, settings)))
    cells = {column: _cells((after - before).round(9), first), BASELINE: _cells(before, first)}
    return replace(_with_columns(first, cells), exclusions=[*whole.exclusions, *unused])


def at_baseline_for_scoring(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> Listing:
    """New people need no rating, and no visit in common. Their baseline rating is kept in case a model reads it."""
    names = [session_key(name) for name in visit_names(listing)]
    listing = at_visits_for_scoring(listing, conditions, _naming_baseline(names, settings))
    if settings.follow_up:
        follow_up = session_key(settings.follow_up)
        listing = listing.keep((session_key(name) != follow_up for name in visit_names(listing)), LATER_EEG)
    column = _baseline_column(listing, settings)
    return _with_columns(listing, {BASELINE: list(listing.rows[column])} if column else {})


def _at_baseline(listing: Listing, settings: DataSettings) -> Listing:
    """Someone's first recording can be from a later visit, and a file without a session matches every visit's row."""
    conditions = sorted({recording.condition for recording in listing.recordings})
    chosen = _naming_baseline([session_key(name) for name in visit_names(listing)], settings)
    first = at_visits(listing, conditions, chosen)
    first = _at_shared_visit(first, first.sessions, settings)
    if settings.follow_up:
        first = _at_shared_visit(first, visit_cells(first.rows), settings)
    visits = sorted(set(first.sessions) - {""})
    if len(visits) == 1:
        log.info("The change is predicted from the EEG of the visit %r.", visits[0])
    return first


def _naming_baseline(names: Sequence[str], settings: DataSettings) -> DataSettings:
    """Neither dates nor numbers are needed to tell that a visit called `baseline` is the one."""
    usual = sorted(set(names) & set(BASELINE_NAMES))
    if settings.visits in (None, "first") and len(usual) == 1:
        return replace(settings, visits=usual[0])
    return settings


def _at_shared_visit(listing: Listing, names: Sequence[str], settings: DataSettings) -> Listing:
    """Keep the rows of each cohort's baseline, and those that name no visit."""
    cohorts = [recording.dataset for recording in listing.recordings]
    rows = pd.DataFrame({"cohort": cohorts, "subject": listing.subjects, "visit": list(map(session_key, names))})
    is_kept = rows.visit == ""
    for _, named in rows[~is_kept].groupby("cohort"):
        shares = named.groupby("visit").subject.nunique() / named.subject.nunique()
        if shares.max() <= 0.5 and not settings.follow_up:  # Each person's own names, such as dates.
            is_kept[named.index] = True
        else:
            is_kept[named.index] = named.visit == _baseline_visit(named, shares, settings)
    return listing.keep(is_kept, UNUSED_VISIT)


def _baseline_visit(rows: pd.DataFrame, shares: pd.Series, settings: DataSettings) -> str:
    follow_up = session_key(settings.follow_up or "")
    names = [name for name in shares.index if name != follow_up]
    if not names:
        raise UserError(
            f"data.follow_up is {settings.follow_up!r}, which is the visit of the EEG. Set it to a later visit, or "
            "data.visits to an earlier one."
        )
    stated = [session_key(settings.visits or ""), session_key(settings.baseline or ""), *BASELINE_NAMES]
    visit = next((name for name in stated if name in names), None) or lowest_numbered(names)
    if visit is None and rows[rows.visit != follow_up].groupby("subject").visit.nunique().max() == 1:
        visit = str(shares[names].idxmax())
    if visit is None or (shares[visit] <= 0.5 and visit not in stated):
        raise UserError(
            f"The first recordings belong to the visits {quoted(names, 20)}, and it is not clear which of them is the "
            "baseline. Set data.visits to its name."
        )
    _refuse_wrong_order(visit, settings)
    return visit


def _refuse_wrong_order(baseline: str, settings: DataSettings) -> None:
    follow_up = session_key(settings.follow_up or "")
    if follow_up in (baseline, *BASELINE_NAMES) or lowest_numbered([baseline, follow_up]) == follow_up:
        raise UserError(
            f"data.follow_up is {settings.follow_up!r}, which does not come after the baseline, {baseline!r}. Set it "
            "to a later visit."
        )


def _baseline_column(listing: Listing, settings: DataSettings) -> str | None:
    if not settings.follow_up:
        return find_column(listing.rows, str(settings.baseline))
    return find_column(listing.rows, AT_BASELINE if settings.baseline else settings.target)


def _cells(ratings: pd.Series, listing: Listing) -> list[str]:
    return [value_text(float(ratings[fold(subject)])) for subject in listing.subjects]


def _with_columns(listing: Listing, cells: dict[str, list[str]]) -> Listing:
    return replace(listing, rows=listing.rows.assign(**cells).astype(object))
