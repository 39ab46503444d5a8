"""The rule for small cells, applied to metrics: those that rest on a few people are not shared."""

from collections.abc import Collection, Sequence
from itertools import chain, groupby
from operator import attrgetter

import pandas as pd

from eegdx.core.small_cells import common_values, small_groups, withheld_cells, withheld_groups
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.evaluation.metrics.table import metrics_for, metrics_of
from eegdx.evaluation.splits.folds import Fold
from eegdx.results.cohort import label_groups


def small_classes(data: Dataset) -> list[str]:
    """The classes of a few people, with which no other class may be compared."""
    if data.target.is_regression:
        return []
    numbers = small_groups(data.grouping.people(data.subjects), data.labels)
    return [data.target.classes[int(number)] for number in sorted(numbers)]


def withheld_classes(labels: pd.Series, target: Target, grouping: Grouping) -> list[str]:
    """The classes whose own metrics are withheld. A cohort of one class has only the whole cohort's."""
    if target.is_regression or labels.nunique() < 2:
        return []
    return [target.classes[int(number)] for number in withheld_groups(grouping.people(labels.index), labels)]


def shared_scores(metrics: pd.DataFrame, labels: pd.Series, target: Target, grouping: Grouping) -> pd.DataFrame:
    """`metrics.csv` as it is shown. Metrics that weigh the classes differently would give away a withheld recall."""
    if not (withheld := withheld_classes(labels, target, grouping)):
        return metrics
    recalls = [f"recall_{name}" for name in target.classes if name not in withheld]
    is_shown = metrics.metric.isin([*metrics_for("summary", target), *recalls])
    return metrics.assign(**{name: metrics[name].where(is_shown) for name in ("value", "low", "high", "chance")})


def may_track_scores(tested: Sequence[str], data: Dataset) -> bool:
    """Whether a fold's own metrics may be shared. Where folds are made of sites, they are those sites' metrics."""
    if not data.grouping.has_large_groups:
        return True
    people, groups = data.grouping.people(data.subjects), data.grouping.table["group"].loc[data.subjects]
    if data.target.is_regression:
        withheld = withheld_groups(people, groups)
    else:
        withheld = [group for group, _ in withheld_cells(people, groups, data.labels)]
    return not groups.loc[list(tested)].isin(withheld).any()


def shared_fold_metrics(folds: Sequence[Fold], data: Dataset) -> dict[int, Collection[str]]:
    """By each fold's index, the metrics of its test subjects that may be shared. A repeat's folds make up a whole."""
    names: Collection[str] = metrics_of(data.target)
    if withheld_classes(data.labels, data.target, data.grouping):
        names = metrics_for("summary", data.target)
    shared: dict[int, Collection[str]] = {}
    for _, of_repeat in groupby(folds, attrgetter("repeat")):
        tested = {fold.index: fold.test for fold in of_repeat}
        people = data.grouping.people(chain.from_iterable(tested.values()))
        withheld = set(withheld_groups(people, [index for index in tested for _ in tested[index]]))
        for index, subjects in tested.items():
            shared[index] = names if index not in withheld and may_track_scores(subjects, data) else ()
    return shared


def shared_group_scores(scores: pd.DataFrame, labels: pd.Series, target: Target, grouping: Grouping) -> pd.DataFrame:
    """Blanks what is withheld, and adds whether a row's group `is_named` and whether its metric `is_withheld`."""
    people, groups = grouping.people(labels.index), grouping.table["group"].loc[labels.index].astype(str)
    names = scores.group.astype(str)
    cells = withheld_cells(people, groups, label_groups(labels, target)[1])
    has_withheld_cell = names.isin([group for group, _ in cells])
    is_withheld = names.isin(withheld_groups(people, groups)) if target.is_regression else has_withheld_cell.copy()
    for number, name in enumerate(target.classes):  # A recall rests on one class alone.
        is_recall = scores.metric == f"recall_{name}"
        is_withheld[is_recall] = names[is_recall].isin([group for group, label in cells if label == number])
    is_withheld &= scores.value.notna()
    return scores.assign(
        **{name: scores[name].mask(is_withheld) for name in ("value", "low", "high")},
        subjects=scores.subjects.astype("Int64").mask(has_withheld_cell),
        is_named=names.isin(common_values(people, groups)),
        is_withheld=is_withheld,
    )
