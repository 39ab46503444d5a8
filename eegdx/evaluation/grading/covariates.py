"""The covariates that a grade adjusts for, and the columns by which they enter its tests."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.tables.values import fold
from eegdx.data.variables import ALSO_PHYSIOLOGY, TRIAL_COUNTS, baseline_columns, columns_with_role, role_of
from eegdx.evaluation.inference.strata import is_graded, strata
from eegdx.evaluation.weighted import Floats

SIGNAL_SIGNS = (*ALSO_PHYSIOLOGY, "mains_power", "rejected_share", "interpolated_channels", "blink_rate", "signal_rank")
"""Signs of the set-up that are measured in the signal, where an illness can move them too.

The other signs, such as dates and headers, are facts about the recording, and are adjusted for like any covariate.
"""
_DIAGNOSIS_COLUMNS = ("diagnosis", "diagnoses", "dx", "indication", "disorder", "group")
_NONE_TAKEN = ("none", "no", "n", "false", "0", "unmedicated", "untreated")
_MOST_DIAGNOSES = 20
_SHARE_UNTREATED = 0.1


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    values: pd.Series
    kind: Literal["category", "number", "dose"]
    must_be_known: bool
    """Whether a row without a value is left out. Kept in, it would pass the covariate's effect off as the target's."""
    dose_degree: int = 2
    """A freer curve than a parabola would jump from 0 to the smallest dose, and so take up the diagnosis itself.

    Patients who take none tell the two apart, and so allow a cubic, which fits more closely.
    """

    def columns(self, rows: pd.Index) -> Floats:
        values = self.values.loc[rows]
        if self.kind == "category":
            codes = pd.factorize(values, use_na_sentinel=False)[0]
            return np.asarray(codes[:, None] == np.unique(codes), dtype=float)
        known = values.notna().to_numpy()
        if not known.any():
            return np.empty((len(rows), 0))
        curve = _dose_curve(values[known], self.dose_degree) if self.kind == "dose" else _smooth_curve(values[known])
        columns = np.zeros((len(rows), curve.shape[1]))
        columns[known] = curve
        return np.column_stack([columns, known])

    def strata(self, data: Dataset) -> pd.Series:
        """Numbers the sets of rows with like values."""
        return _strata(data, self.values.map(str, na_action="ignore") if self.kind == "category" else self.values)


def adjusted_names(data: Dataset, declared: Iterable[str], flagged: Iterable[str]) -> list[str]:
    """The declared confounds, the audit's flags, and in any case age, sex, site, a change's baseline and the trials."""
    usual = [name for role in ("age", "sex", "site") for name in columns_with_role(data.covariates, data.target, role)]
    usual += baseline_columns(data.covariates, data.target)
    usual += [name for name in TRIAL_COUNTS if name in data.signs]
    signs = signal_signs(data, flagged)
    names = {*usual, *declared, *(name for name in flagged if name not in signs)}
    # A symptom rating is tested within diagnoses in any case. As a covariate, the diagnosis would seem inseparable.
    names -= {diagnosis_column(data)}
    return sorted(name for name in names if name in data.covariates and data.covariates[name].nunique(dropna=False) > 1)


def signal_signs(data: Dataset, names: Iterable[Hashable]) -> list[str]:
    return sorted(set(map(str, names)) & set(SIGNAL_SIGNS) & set(data.signs))


def covariate(data: Dataset, name: str) -> Covariate:
    values, role = data.covariates[name], role_of(name)
    is_number = pd.api.types.is_numeric_dtype(values)
    if name in data.signs:
        # A blank, such as a header without a date, is itself a mark of the set-up.
        if name == "recording_date":
            return Covariate(name, _strata(data, values), "category", must_be_known=False)
        return Covariate(name, values, "number" if is_number and is_graded(values) else "category", must_be_known=False)
    if name in baseline_columns(data.covariates, data.target):
        return Covariate(name, values, "number", must_be_known=True)
    unexposed = _unexposed(data, values)
    if role is None and unexposed.any():
        if is_number:
            degree = 3 if (values[~unexposed] == 0).mean() >= _SHARE_UNTREATED else 2
            values = values.mask(unexposed, 0.0)
            return Covariate(name, values, "dose", _mostly_known(values), degree)
        values = values.mask(unexposed | _says_none(values), "none")
    is_smooth = is_number and role != "site" and (role == "age" or is_graded(values))
    return Covariate(name, values, "number" if is_smooth else "category", _mostly_known(values))


def diagnosis_column(data: Dataset) -> str | None:
    """For a rating as the target: the column that tells patients from controls, or one illness from another."""
    if not data.target.is_regression:
        return None
    table = data.covariates
    others = sorted(name for name in table if name not in data.signs and role_of(name) is None)
    names = [name for name in others if 1 < table[name].nunique() <= _MOST_DIAGNOSES]
    if baseline_columns(table, data.target):
        # A name with more words, such as `response group` or `diagnosis at week 8`, may be an outcome.
        return next((name for usual in _DIAGNOSIS_COLUMNS for name in names if fold(name) == usual), None)
    by_name = [name for usual in _DIAGNOSIS_COLUMNS for name in names if usual in fold(name).replace("_", " ").split()]
    with_controls = [name for name in names if _names_controls(table[name])]
    both = [name for name in by_name if name in with_controls]
    return next(iter([*both, *by_name, *with_controls]), None)


def sites_of(data: Dataset) -> pd.Series | None:
    """Each row's site, from the groups that the split keeps whole, or else from the table."""
    if data.grouping.by_site:
        return data.grouping.table["group"].loc[data.labels.index]
    columns = columns_with_role(data.covariates, data.target, "site")
    return data.covariates[columns[0]] if columns else None


def _strata(data: Dataset, values: pd.Series) -> pd.Series:
    """The rows without a value form a stratum of their own."""
    codes = strata(values.to_frame(), data.labels, data.target, grouping=data.grouping).codes
    return codes.reindex(values.index, fill_value=-1)


def _unexposed(data: Dataset, values: pd.Series) -> pd.Series:
    """The rows of each class, or diagnosis, in which everyone has a blank or 0."""
    diagnosis = diagnosis_column(data)
    if data.target.is_regression and diagnosis is None:
        return pd.Series(False, values.index)
    groups = data.labels if diagnosis is None else data.covariates[diagnosis]
    lacks = values.isna() | (values == 0)
    unexposed = lacks.groupby(groups, dropna=False).transform("all")
    return unexposed & (not unexposed.all())


def _names_controls(values: pd.Series) -> bool:
    """A bare no, as in a column of smokers, does not count."""
    texts = {fold(str(value)) for value in values.dropna().unique()}
    return any(map(is_control, texts - {*_NONE_TAKEN, "negative"}))


def _says_none(values: pd.Series) -> pd.Series:
    return values.map(lambda value: fold(str(value)) in _NONE_TAKEN).astype(bool) & values.notna()


def _mostly_known(values: pd.Series) -> bool:
    return bool(values.notna().mean() > 0.5)


def _smooth_curve(values: pd.Series) -> Floats:
    """The value, and a polynomial in its rank, which bends where people are and not where outliers are.

    A larger cohort would show a smaller misfit as an effect, so it gets a higher degree.
    """
    degree = max(2, round(values.index.nunique() ** (1 / 3)) - 1)
    ranks = 2 * values.rank().to_numpy() / (len(values) + 1) - 1
    numbers = values.to_numpy(dtype=float)
    standardised = (numbers - numbers.mean()) / (numbers.std() or 1)
    return np.column_stack([standardised, np.polynomial.legendre.legvander(ranks, degree)[:, 1:]])


def _dose_curve(values: pd.Series, degree: int) -> Floats:
    doses = values.to_numpy(dtype=float)
    doses = doses / (np.abs(doses).max() or 1)
    return np.asarray(doses[:, None] ** np.arange(1, degree + 1))
