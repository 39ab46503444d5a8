"""A cohort to train on."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Cohort, Exclusion, Recording
from eegdx.data.layouts.kinds.datasets import refuse_lost_datasets
from eegdx.data.layouts.kinds.detect import list_cohort
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import natural
from eegdx.data.layouts.rules import labels
from eegdx.data.layouts.rules.change import as_change
from eegdx.data.layouts.rules.codes import with_class_names
from eegdx.data.layouts.rules.conditions import in_conditions, relevant_exclusions, with_blocks
from eegdx.data.layouts.rules.covariates import check_confounds, covariates, unsettled
from eegdx.data.layouts.rules.entities import check_pooling, with_entities
from eegdx.data.layouts.rules.observations import (
    model_conditions,
    observed,
    relations,
    require_sessions,
    study_conditions,
)
from eegdx.data.layouts.rules.selection import selected
from eegdx.data.layouts.rules.stated import with_stated_conditions
from eegdx.data.layouts.rules.trials import refuse_unknown_events
from eegdx.data.layouts.rules.visits import at_visits
from eegdx.data.settings import DataSettings
from eegdx.data.simulation import is_simulated, simulate_once
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import as_text
from eegdx.data.target import Target
from eegdx.data.variables import CHANGE_IN

_REMEDIES = {
    "subject": "Correct the table, choose one visit, as in --data.visits first, or set data.label_per to session.",
    "session": "Correct the table, or set data.label_per to recording.",
    "recording": "Correct the table.",
}
_LETTERS = "subject_letters"
_IN_NAMES = f"For a label in the ids, as in sub-hc1 and sub-pd3, set data.target to {_LETTERS}; or to session."


def read_cohort(
    settings: DataSettings,
    cache: Path,
    encode: Callable[[pd.Series, DataSettings], tuple[Target, pd.Series]] = labels.encode,
    renamed: Mapping[str, str] | None = None,
    classes: Sequence[str] = (),
) -> Cohort:
    """Reads tables, names and sidecars, and no signal. The order of a table's rows does not change the result.

    `classes` are those of the study that the cohort is to test, if any.
    """
    if not settings.paths:
        if not settings.simulate:
            raise UserError("data.path is not set. Set it to a table or a folder of recordings.")
        settings = replace(settings, path=str(simulate_once(cache, settings.simulate)), layout=None)
    everything = list_cohort(settings, renamed)
    if settings.label_per != "subject":  # The ids of observations hold the condition, which may also be the target.
        everything = with_stated_conditions(with_blocks(everything, settings), settings)
    everything = _with_names_as_columns(observed(everything, settings), settings)
    if set(everything.rows) <= {"subject", "dataset"}:
        raise UserError(
            f"The cohort has no participants.tsv with labels. Set data.table to a table of them. {_IN_NAMES}"
        )
    column = find_column(everything.rows, settings.target)
    if not column:
        raise UserError(
            f"data.target names the column {settings.target!r}, which the cohort does not have. "
            f"Set it to one of {quoted(everything.rows.columns, 30)}. {_IN_NAMES}"
        )
    check_confounds(everything.rows, settings)
    chosen = require_someone(selected(require_someone(everything), settings))
    require_sessions(chosen, settings)
    if settings.predicts_change:
        everything = require_someone(as_change(chosen, column, settings))
        refuse_lost_datasets(chosen, everything)
        chosen = everything
        settings = settings if settings.extremes else replace(settings, task="regression")
    chosen, everything = with_class_names(chosen, everything, column, settings, classes)
    listing = _with_values(chosen, everything, column, settings)
    no_label = f"The table gives no {settings.target}."
    labelled = set(compress(listing.owners, listing.rows[column].notna()))
    listing = require_someone(listing.keep((owner in labelled for owner in listing.owners), no_label))
    listing = with_blocks(listing, settings)
    if settings.label_per == "subject":
        listing = require_someone(with_stated_conditions(listing, settings))
    conditions = study_conditions(listing.keep(listing.rows[column].notna(), None), settings)
    listing = at_visits(listing, conditions, settings)
    _refuse_two_labels(listing, column, settings)
    listing = listing.keep(listing.rows[column].notna(), no_label)
    complete = in_conditions(listing, conditions, settings)
    if {recording.condition for recording in complete.recordings} != set(conditions):
        refuse_unknown_events(listing, conditions, settings)
    listing = require_someone(complete)
    refuse_lost_datasets(chosen, listing)
    check_pooling(listing, settings)

    values = listing.rows[column].set_axis(pd.Index(listing.owners, name="subject")).groupby(level=0).first()
    cuts = None
    if settings.extremes:
        cuts = labels.cut_offs(values, settings.extremes)
        values = labels.extremes(values, cuts).dropna()
        reason = f"The {settings.label_per}'s {settings.target} lies between the extremes."
        listing = listing.keep((owner in values.index for owner in listing.owners), reason)
    named = replace(settings, target=f"{CHANGE_IN}{settings.target}") if settings.predicts_change else settings
    target, encoded = encode(values, named)
    recordings = in_order(listing)
    return Cohort(
        recordings=recordings,
        subjects=covariates(listing, settings),
        labels=encoded,
        target=target,
        conditions=model_conditions(conditions, settings),
        exclusions=_with_labels(relevant_exclusions(listing, conditions), target, cuts, settings),
        simulated=any(is_simulated(recording.path) for recording in recordings),
        relations=relations(listing.recordings, settings),
        unsettled=unsettled(listing, settings),
    )


def _with_names_as_columns(listing: Listing, settings: DataSettings) -> Listing:
    """Add `subject_letters`, `session` or a BIDS entity as a column, for cohorts that state the group only in names."""
    rows, target = with_entities(listing, [settings.target]).rows, column_key(settings.target)
    if column_key(_LETTERS) in {target, *map(column_key, settings.select)} and not find_column(rows, _LETTERS):
        ids = (subject.rpartition("/")[2].removeprefix("sub-") for subject in listing.subjects)
        rows = rows.assign(**{_LETTERS: ["".join(filter(str.isalpha, each)) for each in ids]})
    if target == "session" and any(each.session for each in listing.recordings):
        rows = rows.drop(columns="Session", errors="ignore").assign(session=[r.session for r in listing.recordings])
    return replace(listing, rows=rows)


def in_order(listing: Listing) -> tuple[Recording, ...]:
    """Each file once for each condition, however many rows name it."""
    ordered = sorted(listing.recordings, key=lambda r: (r.subject, natural(r.session), r.condition, r.path))
    unique: dict[object, Recording] = {}
    for recording in ordered:
        unique.setdefault((recording.subject, recording.condition, recording.path), recording)
    return tuple(unique.values())


def require_someone(listing: Listing) -> Listing:
    if listing.recordings:
        return listing
    reasons = Counter(exclusion.reason for exclusion in listing.exclusions)
    summary = " ".join(f"{reason.removesuffix('.')} ({count})." for reason, count in reasons.most_common())
    raise UserError(f"No recording is left to use. {summary or 'None was found.'} Check the settings under data.")


def _with_labels(
    exclusions: Sequence[Exclusion], target: Target, cuts: tuple[float, float] | None, settings: DataSettings
) -> tuple[Exclusion, ...]:
    """Give each exclusion its class, so that the report can show whether one class lost more recordings."""
    if target.is_regression or settings.predicts_change:
        return tuple(exclusions)
    key = column_key(settings.target)
    cells = [next((cell for name, cell in each.row.items() if column_key(name) == key), "") for each in exclusions]
    names = labels.class_names(pd.Series([str(cell) for cell in cells], dtype=object), target, cuts, settings)
    return tuple(replace(each, label=name) for each, name in zip(exclusions, names, strict=True))


def _refuse_two_labels(listing: Listing, column: str, settings: DataSettings) -> None:
    remedy = f"A {settings.label_per} can have only one. {_REMEDIES[settings.label_per]}"
    labels.refuse_conflicts(listing.rows[column], listing.owners, listing.subjects, remedy)


def _with_values(listing: Listing, everything: Listing, column: str, settings: DataSettings) -> Listing:
    """The listing with the target's column turned from cells into values."""
    values = labels.merged(labels.target_values(listing.rows[column], settings), everything.rows[column], settings)
    rows = listing.rows.assign(**{column: pd.Series(values.to_numpy(), listing.rows.index, values.dtype)})
    listing = replace(listing, rows=rows)
    if settings.visits is None:
        _refuse_two_labels(listing, column, settings)

    # If one file matches rows with different labels, `select` and `visits` must not choose between them: either could
    # be the right one.
    chosen = {(each.subject, each.path) for each in listing.recordings}
    rivals = everything.keep(((each.subject, each.path) in chosen for each in everything.recordings), None)
    if len(rivals.recordings) > len(listing.recordings) or settings.label_per != "subject" or settings.visits:
        remedy = "Both rows match the same file: give each file one row, or put {session} in data.pattern."
        files = [(each.subject, each.path, each.observation and each.condition) for each in rivals.recordings]
        labels.refuse_conflicts(as_text(rivals.rows[column]), files, rivals.subjects, remedy)
    return listing
