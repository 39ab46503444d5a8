"""Reads the columns that `split.group` and `split.column` name."""

from dataclasses import replace

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Cohort
from eegdx.data.grouping import Grouping
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import fold, value_text

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_EVALUATION = ("eval", "evaluation")


def with_split_columns(cohort: Cohort, group: str | None, column: str | None) -> Cohort:
    """Add `group` and `given` to the cohort's relations, and check that neither divides a person or a group."""
    table = cohort.relations.reindex(cohort.labels.index)
    people = Grouping(table).people(table.index)
    if group:
        table["group"] = people if column_key(group) == "subject" else _values(cohort, people, group, "split.group")
    if column:
        table["given"] = _parts(_values(cohort, people, column, "split.column"), column)
    if group and column and (divided := _divided(table["given"], table["group"])):
        raise UserError(
            f"split.column is {column}, which puts the {group} {quoted(divided, 3)} on both sides of a split, and "
            "split.group forbids that. Correct the column, or leave split.group out."
        )
    return replace(cohort, relations=table) if group or column else cohort


def _values(cohort: Cohort, people: pd.Series, name: str, setting: str) -> pd.Series:
    if column_key(name) == column_key(cohort.target.name):
        raise UserError(f"{setting} is {name}, which is the target, so no model would see what it is tested on.")
    if not (column := find_column(cohort.subjects, name)):
        columns = quoted(cohort.subjects.columns, 30) or "none"
        raise UserError(f"{setting} names the column {name!r}, which the cohort does not have. It has: {columns}.")
    values = cohort.subjects[column].loc[people.index]
    if len(lacking := people[values.isna()].unique()):
        raise UserError(
            f"{setting} is {name}, for which {len(lacking)} subject(s) have no value, such as {quoted(lacking, 3)}. "
            "Give everyone a value (a unique one for someone without relatives), or leave those subjects out with "
            "data.select."
        )
    if divided := [*cohort.unsettled.get(column_key(name), ()), *_divided(values, people)]:
        raise UserError(
            f"{setting} is {name}, in which the recordings of {quoted(sorted(set(divided)), 3)} differ, but a person "
            "stays on one side of every split. Give each person one value, or choose their visits with data.select."
        )
    return values.map(value_text)


def _parts(values: pd.Series, column: str) -> pd.Series:
    """Roles in one spelling, or fold numbers."""
    roles = values.map(lambda value: _ROLES.get(fold(value)))
    # Cohorts call their test set `eval`, unless they have a `test` too.
    roles = roles.mask(values.map(fold).isin(_EVALUATION), "validation" if "test" in set(roles) else "test")
    if roles.notna().all() and {"train", "test"} <= set(roles):
        return roles
    if values.str.fullmatch("[0-9]+").all() and values.astype(float).nunique() > 1:
        return values.map(lambda value: str(int(value)))
    raise UserError(
        f"split.column is {column}, which holds {quoted(sorted(set(values)))}. It must hold train and test, with "
        "validation if you choose those subjects too, or two or more fold numbers from 0 up."
    )


def _divided(values: pd.Series, owners: pd.Series) -> list[str]:
    counts = values.groupby(owners).nunique()
    return list(counts.index[counts > 1])
