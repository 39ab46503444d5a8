"""Metrics by sex, age and site, less those that would tell of a few people."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from eegdx.core.small_cells import common_values, withheld_cells
from eegdx.data.dataset import Dataset
from eegdx.data.variables import columns_with_role
from eegdx.evaluation.metrics import two_class_scores
from eegdx.evaluation.predictions import Predictions

SUBGROUP_COLUMNS = ["variable", "subgroup", "positives", "negatives", "metric", "value", "low", "high"]
_NEEDS = {"auc": ["positives", "negatives"], "sensitivity": ["positives"], "specificity": ["negatives"]}
_OTHERS = "all others"


def subgroups(data: Dataset, skipped: Collection[str] = ()) -> dict[str, pd.Series]:
    """By column: each row's subgroup, as an ordered category. No label has a say in them."""
    people = data.grouping.people(data.subjects)
    by_column = {}
    for role, most in (("sex", 1), ("age", 1), ("site", None)):
        for name in columns_with_role(data.covariates, data.target, role)[:most]:
            column = data.covariates[name]
            halved = role == "age" and pd.api.types.is_numeric_dtype(column)
            groups = _halves(column, people) if halved else _categories(column, people)
            if name not in skipped and groups.nunique() > 1:
                by_column[name] = groups
    return by_column


def subgroup_table(predictions: Predictions, data: Dataset, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """`SUBGROUP_COLUMNS`, at the model's own threshold. A count is missing where it and its metrics are withheld."""
    tested = list(predictions.subjects)
    people = data.grouping.people(tested).to_numpy()
    positive = data.labels.loc[tested].to_numpy() == 1
    rows = []
    for name, everyone in columns.items():
        groups = pd.Categorical(everyone.loc[tested])
        counts = _shown_counts(people, groups, positive)
        for group in groups.remove_unused_categories().categories:
            sizes = counts.loc[group].to_dict()
            scores = two_class_scores(predictions.select(np.asarray(groups == group)), data.labels)
            for metric, needed in _NEEDS.items():
                figures = scores[metric] if all(sizes[side] > 0 for side in needed) else (np.nan,) * 3
                rows.append((name, group, *sizes.values(), metric, *figures))
    return pd.DataFrame(rows, columns=SUBGROUP_COLUMNS)


def _halves(ages: pd.Series, people: pd.Series) -> pd.Series:
    cut = np.ceil(ages.groupby(people).mean().median())
    return pd.cut(ages, [-np.inf, cut, np.inf], right=False, labels=[f"under {cut:g}", f"{cut:g} or more"])


def _categories(column: pd.Series, people: pd.Series) -> pd.Series:
    """A value that few people have could name one of them."""
    names = column.map(lambda value: f"{value:g}" if isinstance(value, float) else str(value), na_action="ignore")
    common = sorted(set(common_values(people, names)) - {_OTHERS})
    joined = names.astype(object).where(names.isin(common) | names.isna(), _OTHERS)
    return joined.astype(pd.CategoricalDtype([*common, _OTHERS]))


def _shown_counts(people: np.ndarray, groups: pd.Categorical, positive: np.ndarray) -> pd.DataFrame:
    """The people of each class in each subgroup, or NaN where that is withheld."""
    sides = np.where(positive, "positives", "negatives")
    counts = pd.DataFrame(index=groups.categories)
    for side in ("positives", "negatives"):
        members = pd.Series(people[sides == side])
        counts[side] = members.groupby(groups[sides == side], observed=False).nunique().to_numpy(float)
    for group, side in withheld_cells(people, groups, sides):
        counts.loc[group, side] = np.nan
    return counts
