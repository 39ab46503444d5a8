"""Subjects whose covariates a model cannot use: missing ones, far ones, and categories that it was not fitted on.

A new category, such as a site, counts as a missing value, for which residualising corrects nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eegdx.core.words import counted
from eegdx.data.dataset import Dataset
from eegdx.data.variables import role_of
from eegdx.evaluation.splits import Fold, unseen_categories
from eegdx.learning import Learner, Model

Categories = Mapping[str, Sequence[str]]
_FAR = 4
"""In standard deviations of the training subjects. Their own extremes are single people's values, and not stored."""


def unseen_in_folds(learner: Learner, data: Dataset, folds: Sequence[Fold]) -> list[str]:
    """Caveats for the study's test subjects whose category their fold's training subjects lack."""
    columns = [name for name in learner.covariates() if name in data.covariates]
    counts = {name: unseen_categories(data.covariates[name], folds) for name in columns}
    return _caveats(counts, f"test {data.grouping.noun}")


def unseen_in_new_data(fitted: Iterable[Categories], data: Dataset, noun: str) -> list[str]:
    """Caveats for new subjects whose category none of the folds' models has `fitted`."""
    counts = {name: int(is_new.sum()) for name, is_new in _new_categories(fitted, data).items()}
    return _caveats(counts, f"new {noun}")


def covariate_faults(columns: Iterable[str], fitted: Sequence[Model], data: Dataset, allow_new: bool) -> pd.Series:
    """For each subject, sentences on the `columns` that the folds' models cannot use, or an empty text.

    With `allow_new`, a category that none of them was fitted on is no fault.
    """
    spreads = [model.spreads() for model in fitted]
    new = {} if allow_new else _new_categories([model.categories() for model in fitted], data)
    faults: dict[str, pd.Series] = {}
    for name in dict.fromkeys(columns):
        values = data.covariates[name]
        faults[f"Its {name} is missing."] = values.isna()
        if per_fold := [spread[name] for spread in spreads if name in spread]:
            mean, deviation = np.mean(per_fold, axis=0)
            numbers = pd.to_numeric(values, errors="coerce")
            faults[f"Its {name} is not a number."] = values.notna() & numbers.isna()
            faults[f"Its {name} is far outside the training subjects' range."] = _is_far(numbers, mean, deviation)
        if name in new:
            faults[f"Its {name} is one that no training subject had."] = new[name]
    sentences = [" ".join(fault for fault, has in faults.items() if has[subject]) for subject in data.subjects]
    return pd.Series(sentences, data.labels.index, dtype=object)


def with_numbers(data: Dataset, model: Model) -> Dataset:
    """Text in a column that the model reads as numbers becomes missing, so that one such cell stops nobody else."""
    columns = {name: pd.to_numeric(data.covariates[name], errors="coerce") for name in model.spreads()}
    return replace(data, covariates=data.covariates.assign(**columns))


def _is_far(numbers: pd.Series, mean: float, deviation: float) -> pd.Series:
    distance = (numbers - mean).abs()
    # The rare answer in a column of 0 and 1 lies many standard deviations out, and the model has still seen it.
    is_next_code = (numbers == numbers.round()) & (distance < 1)
    is_far = (distance > _FAR * deviation) & ~is_next_code
    if role_of(str(numbers.name)) == "age" and mean > deviation:  # Unless ages are centred, -1 and -9 are codes.
        is_far |= numbers < 0
    return is_far


def _new_categories(fitted: Iterable[Categories], data: Dataset) -> dict[str, pd.Series]:
    """For each text column, whether a subject has a value that none of the folds' models was fitted on."""
    known: dict[str, set[str]] = {}
    for categories in fitted:
        for name, values in categories.items():
            known.setdefault(name, set()).update(values)
    new = {}
    for name, levels in known.items():
        column = data.covariates[name]
        texts = column.map(lambda value: f"{value:g}" if isinstance(value, float) else value)
        new[name] = column.notna() & ~texts.isin(levels)
    return new


def _caveats(counts: Mapping[str, int], noun: str) -> list[str]:
    return [f"not adjusted for the {name} of {counted(n, noun)}, which it never saw" for name, n in counts.items() if n]
