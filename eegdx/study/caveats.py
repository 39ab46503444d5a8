"""Subjects whose covariates a model cannot use: missing ones, far ones, and categories that it was not fitted on.

A new category, such as a site, counts as a missing value, for which residualising corrects nothing.
"""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from eegdx.core.words import counted
from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold, unseen_categories
from eegdx.learning import Learner, Model

Categories = Mapping[str, Sequence[str]]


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
    new = {} if allow_new else _new_categories([model.categories() for model in fitted], data)
    faults: dict[str, pd.Series] = {}
    for name in dict.fromkeys(columns):
        values = data.covariates[name]
        faults[f"Its {name} is missing."] = values.isna()
        if name in new:
            faults[f"Its {name} is one that no training subject had."] = new[name]
    sentences = [" ".join(fault for fault, has in faults.items() if has[subject]) for subject in data.subjects]
    return pd.Series(sentences, data.labels.index, dtype=object)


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
