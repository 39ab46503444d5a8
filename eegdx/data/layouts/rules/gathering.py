"""Long exports, as REDCap's: what is known of a person can stand in other rows than their recording's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from eegdx.core.progress import log
from eegdx.core.words import counted
from eegdx.data.cohort import Exclusion
from eegdx.data.layouts.listing import NO_FILE, Listing
from eegdx.data.layouts.names import session_key
from eegdx.data.layouts.rows import KEYS, column_or_blank, date_column, filled_cells, visit_cells, visit_column
from eegdx.data.layouts.rules.follow_up import may_be_later, with_visit_ratings
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import as_numbers, as_text, fold, value_key
from eegdx.data.variables import role_of

_OF_THE_ROW = ("redcap repeat instrument", "redcap repeat instance", "repeat instrument", "repeat instance")


def gathered(listing: Listing, settings: DataSettings) -> Listing:
    """Fill each recording's empty cells from its person's other rows, which then do not count as missing files."""
    listing = with_visit_ratings(listing, settings)
    spare = [exclusion for exclusion in listing.exclusions if _is_spare(exclusion)]
    export = _Export(listing, spare, settings)
    if not export.is_long:
        return listing
    sheet = export.filled()
    n_listed = len(listing.recordings)
    recorded = set(map(fold, listing.subjects))
    exclusions = [exclusion for exclusion in listing.exclusions if not _is_spare(exclusion)]
    for exclusion, row in zip(spare, sheet.iloc[n_listed:].to_dict("records"), strict=True):
        if fold(exclusion.subject) not in recorded:
            exclusions.append(replace(exclusion, row=row))
    return replace(listing, rows=sheet.iloc[:n_listed].set_axis(listing.rows.index), exclusions=exclusions)


def is_needed(column: str, settings: DataSettings) -> bool:
    """Whether the config names a column, or the audit tests it by default."""
    named = [settings.target, *settings.confounds, *settings.select, *settings.categorical, *settings.columns]
    if settings.baseline and not settings.follow_up:
        named.append(settings.baseline)
    return column_key(column) in map(column_key, named) or role_of(column) is not None


def _is_spare(exclusion: Exclusion) -> bool:
    """A row that names a file or a condition is about a recording, and that recording is missing."""
    return exclusion.reason == NO_FILE and not exclusion.path and not exclusion.condition and bool(exclusion.subject)


class _Export:
    """The rows of the recordings, and below them the `spare` ones, which have none."""

    def __init__(self, listing: Listing, spare: Sequence[Exclusion], settings: DataSettings) -> None:
        self._settings = settings
        spare_rows = pd.DataFrame([exclusion.row for exclusion in spare], columns=listing.rows.columns, dtype=object)
        self._sheet = pd.concat([listing.rows, spare_rows], ignore_index=True).fillna("").astype(object)
        self._people = pd.Series([*listing.subjects, *(exclusion.subject for exclusion in spare)]).map(fold)
        self._is_listed = pd.Series(np.arange(len(self._sheet)) < len(listing.recordings))
        files = [(recording.subject, recording.path) for recording in listing.recordings]
        n_rows = Counter(files)
        self._files = pd.Series([str(file) for file in files] + [""] * len(spare))
        shares_file = pd.Series([n_rows[file] > 1 for file in files] + [False] * len(spare), dtype=bool)
        has_condition = pd.Series(column_or_blank(self._sheet, "condition")) != ""
        # A row that is one file's own can hold what is true only of that file, such as its quality.
        self._is_source = ~self._is_listed | (shares_file & ~has_condition)

    @property
    def is_long(self) -> bool:
        return bool(self._is_source.any()) or self._visits.nunique() > 1

    def filled(self) -> pd.DataFrame:
        fixed = (*KEYS, visit_column(self._sheet))
        columns = {
            column: cells if column in fixed or column_key(column) in _OF_THE_ROW else self._filled(cells)
            for column, cells in self._sheet.items()
        }
        return pd.DataFrame(columns, dtype=object)

    @cached_property
    def _visits(self) -> pd.Series:
        """A row that names no visit has its date, or else an empty text."""
        sheet = self._sheet
        visits = list(map(session_key, visit_cells(sheet)))
        return pd.Series(visits if any(visits) else filled_cells(sheet, date_column(sheet)), dtype=object)

    def _filled(self, cells: pd.Series) -> pd.Series:
        column = str(cells.name)
        values = as_text(cells).map(value_key, na_action="ignore").astype(object)
        is_target = column_key(column) == column_key(self._settings.target)
        if values.notna().all() or values.isna().all():
            return cells
        if is_target and self._settings.label_per == "recording":
            return cells
        offered = values.where(self._is_source)
        at_visit = _agreed(cells, offered.where(self._visits != ""), [self._people, self._visits])
        cells = cells.mask(values.isna() & at_visit.notna(), at_visit)
        is_known = values.notna() | at_visit.notna()
        if is_target and self._settings.label_per != "subject":
            # Only a row of no visit at all speaks for each of them.
            offered = offered.where(self._visits == "") if self._visits.any() else offered
        elif is_needed(column, self._settings) and self._is_asked_once(values):
            offered = values
        if self._settings.follow_up and is_target:
            return cells
        if is_target and not self._chooses_visit:
            # Of the rows that match one file, that with the label is the likeliest to be its visit's.
            is_known |= is_known.groupby(self._files).transform("any") & self._is_listed
        if column == date_column(self._sheet) or not self._is_lasting(cells, values, is_known, is_target):
            return cells
        if self._settings.follow_up and not role_of(column):
            return cells.mask(~is_known, self._known_by_then(cells, offered).fillna(cells))
        of_person = _agreed(cells, offered, [self._people])
        if role_of(column) == "age":
            of_person = of_person.where(of_person.notna(), self._youngest(cells, offered))
        self._warn_of_disputes(column, offered, ~is_known & of_person.isna())
        return cells.mask(~is_known & of_person.notna(), of_person)

    def _known_by_then(self, cells: pd.Series, offered: pd.Series) -> pd.Series:
        """For each row, its person's one value from no later visit. A later one could tell how they fared."""
        of_person = pd.Series(np.nan, cells.index, dtype=object)
        for visit, is_later in self._later_rows.items():
            of_person = of_person.mask(self._visits == visit, _agreed(cells, offered.mask(is_later), [self._people]))
        self._warn_of_disputes(str(cells.name), offered, (cells == "") & of_person.isna())
        return of_person

    @cached_property
    def _later_rows(self) -> dict[str, pd.Series]:
        """By visit."""
        follow_up = session_key(self._settings.follow_up or "")
        ratings = filled_cells(self._sheet, find_column(self._sheet, self._settings.target))
        rated = {visit for visit, rating in zip(self._visits, ratings, strict=True) if rating}
        names = self._visits.unique()
        return {
            visit: self._visits.isin([name for name in names if may_be_later(name, visit, follow_up, name in rated)])
            for visit in names
        }

    @property
    def _chooses_visit(self) -> bool:
        selected = set(map(column_key, self._settings.select))
        is_selected = bool(selected & {"session", column_key(visit_column(self._sheet) or "session")})
        return is_selected or self._settings.visits not in (None, "first", "all")

    def _is_asked_once(self, values: pd.Series) -> bool:
        """Whether one of several visits has the question, as at enrolment, so that its cell is empty at the others."""
        return self._visits.nunique() > 1 and self._visits[values.notna()].nunique() == 1

    def _is_lasting(self, cells: pd.Series, values: pd.Series, is_known: pd.Series, is_target: bool) -> bool:
        """Whether a value from one visit holds at another."""
        if role_of(str(cells.name)) or not is_known[self._is_listed].any():
            return True
        if is_target and self._is_rating(cells):
            return False
        return bool(values.groupby(self._people).nunique().max() == 1)

    def _is_rating(self, cells: pd.Series) -> bool:
        if self._settings.task:
            return self._settings.task == "regression"
        return bool(self._settings.extremes) or as_numbers(cells).nunique() > 2

    def _youngest(self, cells: pd.Series, offered: pd.Series) -> pd.Series:
        """Ages differ between visits, and any of them is closer to the truth than none."""
        ages = as_numbers(cells).where(offered.notna())
        return _agreed(cells, ages.where(ages == ages.groupby(self._people).transform("min")), [self._people])

    def _warn_of_disputes(self, column: str, offered: pd.Series, is_empty: pd.Series) -> None:
        has_several = offered.groupby(self._people).transform("nunique") > 1
        people = self._people[is_empty & has_several & self._is_listed].unique()
        if len(people) and is_needed(column, self._settings):
            log.warning(
                "%r is empty in the row of the recording and differs between the other rows, for %s such as %r. "
                "It counts as missing there. Write the value that applies in the recording's row.",
                column,
                counted(len(people), "subject"),
                min(people),
            )


def _agreed(cells: pd.Series, values: pd.Series, groups: list[pd.Series]) -> pd.Series:
    """For each row, the cell of the one value that its group has, or NaN if that has none or several."""
    first = cells.where(values.notna()).groupby(groups).transform("first")
    return first.where(values.groupby(groups).transform("nunique") == 1)
