"""A long table's ratings at the visits that `data.follow_up` and `data.baseline` name, as columns of each person."""

import re
from dataclasses import replace

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import lowest_numbered, session_key
from eegdx.data.layouts.rows import visit_cells
from eegdx.data.layouts.rules.labels import refuse_conflicts
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import as_numbers, fold, refuse_unread, value_text

AT_FOLLOW_UP, AT_BASELINE, VISITS = "rating at follow-up", "rating at baseline", "visits with a rating"
ADDED = (AT_FOLLOW_UP, AT_BASELINE, VISITS)
"""They are no covariates, so that no model and no adjustment can name the later rating."""
BASELINE_NAMES = ("baseline", "bl", "pre", "pretreatment", "pre-treatment", "pre_treatment", "before")
_BEFORE_TREATMENT = re.compile(r"screen|enrol|intake|consent|eligib|inclusion|baseline|randomi[sz]|\D*(?<![\d.])0+\D*$")


def with_visit_ratings(listing: Listing, settings: DataSettings) -> Listing:
    """A rating counts whether or not its visit has a recording. `VISITS` serves the message if none is found."""
    column = find_column(listing.rows, settings.target)
    if not settings.follow_up or not column:
        return listing
    unlisted = [exclusion for exclusion in listing.exclusions if exclusion.row]
    places = [f"a row of {exclusion.subject}" for exclusion in unlisted]
    others = pd.DataFrame([exclusion.row for exclusion in unlisted], places, listing.rows.columns, object)
    sheet = pd.concat([listing.rows, others]).fillna("").astype(object)
    people = pd.Series([*listing.subjects, *(exclusion.subject for exclusion in unlisted)])
    visits = pd.Series(visit_cells(sheet))
    columns = {}
    for name, visit in ((AT_FOLLOW_UP, settings.follow_up), (AT_BASELINE, settings.baseline)):
        if visit:
            is_then = (visits.map(session_key) == session_key(visit)).to_numpy()
            ratings = ratings_by_person(sheet[column][is_then], list(people[is_then]))
            cells = ratings.map(value_text).to_dict()
            columns[name] = [cells.get(fold(subject), "") for subject in listing.subjects]
    named = quoted(sorted(set(visits[as_numbers(sheet[column]).notna().to_numpy()]) - {""}), 20)
    return replace(listing, rows=listing.rows.assign(**columns, **{VISITS: named}).astype(object))


def may_be_later(visit: str, baseline: str, follow_up: str, is_rated: bool) -> bool:
    """Where the names do not tell, a visit with ratings counts as later, and one without as a form of enrolment."""
    if visit in ("", baseline, follow_up):
        return visit == follow_up
    if first := lowest_numbered([visit, baseline]):
        return first == baseline
    if visit in BASELINE_NAMES or _BEFORE_TREATMENT.match(visit):
        return False
    return is_rated or lowest_numbered([visit, follow_up]) is not None


def ratings_by_person(cells: pd.Series, subjects: list[str]) -> pd.Series:
    """By each id's `fold`, for those who have one."""
    numbers = as_numbers(cells)
    refuse_unread(cells, numbers, "A change needs a number at both visits.")
    people = list(map(fold, subjects))
    refuse_conflicts(numbers, people, subjects, "A change needs one rating at each of its two visits.")
    return numbers.set_axis(people).dropna().groupby(level=0).first()


def require_visit(listing: Listing, column: str, setting: str, visit: str | None) -> None:
    if column in listing.rows and listing.rows[column].any():
        return
    named = listing.rows[VISITS].iloc[0] if VISITS in listing.rows else ""
    if not named:
        raise UserError(
            f"data.{setting} is {visit!r}, but the table has no ratings by visit. Name the column of visits, as in "
            "--data.columns.session Week. For a table with a row for each person, set only data.baseline."
        )
    raise UserError(
        f"data.{setting} is {visit!r}, but nobody with a recording has a rating at that visit. The visits with ratings "
        f"are {named}."
    )
