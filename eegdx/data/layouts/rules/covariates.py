"""What the table says about each subject, apart from the target."""

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import quoted
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import natural
from eegdx.data.layouts.rows import KEYS
from eegdx.data.layouts.rules.follow_up import ADDED
from eegdx.data.layouts.rules.labels import is_categorical
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import as_text, interpret
from eegdx.data.variables import BASELINE, MEASURED, TRIAL_COUNTS, role_of

# Analyses look for these by name.
_WELL_KNOWN = ("age", "sex", "site")


def check_confounds(rows: pd.DataFrame, settings: DataSettings) -> None:
    columns = _described(rows, settings)
    measured = _measured(settings)
    made = [*measured, BASELINE] if settings.predicts_change else measured
    for name in settings.confounds:
        if find_column(rows, name) not in columns and name not in made:
            raise UserError(
                f"data.confounds names {name!r}, which the cohort does not have. Set columns from "
                f"{quoted(columns, 30) or 'a table (data.table)'}, or variables of the audit: {', '.join(measured)}."
            )


def _measured(settings: DataSettings) -> list[str]:
    return [*MEASURED, *TRIAL_COUNTS] if settings.has_trials else list(MEASURED)


def covariates(listing: Listing, settings: DataSettings) -> pd.DataFrame:
    """A row per subject, or per observation. Where visits differ, the first that has a value gives it."""
    visits = [
        (natural(session), each.condition, each.path.name, place)
        for place, (each, session) in enumerate(zip(listing.recordings, listing.sessions, strict=True))
    ]
    order = [visit[-1] for visit in sorted(visits)]
    rows, subjects = listing.rows.iloc[order], pd.Index(listing.owners, name="subject")[order]
    declared = {column_key(name): name for name in settings.confounds}
    columns = {}
    for column in _described(rows, settings):
        key = column_key(column)
        name = declared.get(key, key if key in _WELL_KNOWN else column)
        if key in map(column_key, _measured(settings)) and key not in declared:
            name = f"{column} (table)"  # The years of an illness's `duration` are not the length of the recording.
        columns[name] = _values(rows[column], key in declared, settings).set_axis(subjects)
    table = pd.DataFrame(columns, subjects)
    first = table.groupby(level="subject").first() if columns else pd.DataFrame(index=subjects.unique().sort_values())
    return first.where(first.notna(), float("nan"))


def unsettled(listing: Listing, settings: DataSettings) -> dict[str, tuple[str, ...]]:
    """For each column's key, the subjects whose rows disagree, so that `covariates` has to choose a value."""
    people, found = dict(zip(listing.owners, listing.subjects, strict=True)), {}
    for column in _described(listing.rows, settings):
        counts = as_text(listing.rows[column]).set_axis(listing.owners).groupby(level=0).nunique()
        found[column_key(column)] = tuple(people[owner] for owner in counts.index[counts > 1])
    return found


def _values(cells: pd.Series, declared: bool, settings: DataSettings) -> pd.Series:
    if is_categorical(str(cells.name), settings):
        return as_text(cells)
    if declared or role_of(str(cells.name)) == "age":
        try:
            return interpret(cells, "If these are categories, list the column in data.categorical.")
        except UserError as error:
            if declared:
                raise
            log.warning("%s Until then it is not used as a number.", error)
    return interpret(cells)


def _described(rows: pd.DataFrame, settings: DataSettings) -> list[str]:
    names = [column for column in rows if column not in (*KEYS, *ADDED)]
    return [column for column in names if column_key(column) != column_key(settings.target)]
