"""Metrics of out-of-fold predictions, with their intervals and chance levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.evaluation.inference.intervals import Bounded
from eegdx.evaluation.metrics.table import METRICS, headline_name, metrics_of
from eegdx.evaluation.predictions import Predictions, decide
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats, Sample, Scored

DRAWS = 2000
Level = Literal["subject", "epoch"]
_NUMBERS = ["value", "low", "high", "chance"]


def scores(predictions: Predictions, labels: pd.Series, target: Target, level: Level = "subject") -> dict[str, float]:
    sample = Sample(scored(predictions, labels, level))
    return {name: metric.score(sample) for name, metric in metrics_of(target).items()}


def headline(predictions: Predictions, labels: pd.Series, target: Target) -> float:
    return METRICS[headline_name(target)].score(Sample(scored(predictions, labels)))


def intervals(
    predictions: Predictions, labels: pd.Series, target: Target, seed: int, level: Level = "subject"
) -> pd.DataFrame:
    """`value, low, high, chance`, indexed by metric. A unit counts once, with all its rows, repeats and epochs."""
    whole = Sample(scored(predictions, labels, level))
    drawn = resampled(predictions, labels, seed, DRAWS if target.is_regression else 0, level)
    metrics = metrics_of(target)
    rows = [(metric.score(whole), *metric.bounds(drawn), metric.chance_in(whole)) for metric in metrics.values()]
    return pd.DataFrame(rows, pd.Index(metrics, name="metric"), _NUMBERS)


def two_class_scores(predictions: Predictions, labels: pd.Series) -> dict[str, Bounded]:
    """Only AUC, sensitivity and specificity, for callers that need them for many thresholds or subgroups."""
    rows = scored(predictions, labels)
    specificity, sensitivity = Sample(rows).confusion.recall[0].tolist()
    values = {"auc": METRICS["auc"].score(Sample(rows)), "sensitivity": sensitivity, "specificity": specificity}
    by_unit = Sample(replace(rows, owners=predictions.owners))
    return {name: (value, *METRICS[name].bounds(by_unit, np.array([value]))) for name, value in values.items()}


def resampled(
    predictions: Predictions, labels: pd.Series, seed: int, draws: int = DRAWS, level: Level = "subject"
) -> Sample:
    """A first draw that takes every independent unit once, and then the bootstrap's."""
    owners = predictions.owners
    units = owners.max() + 1
    rows = replace(scored(predictions, labels, level), owners=owners[_subject_rows(predictions, level)])
    return Sample(rows, np.vstack([np.ones(units), bootstrap_counts(units, seed, draws)]))


def bootstrap_counts(n_subjects: int, seed: int, draws: int = DRAWS) -> Floats:
    """How often each subject is drawn: (draws, n_subjects)."""
    drawn = np.random.default_rng(seed).integers(n_subjects, size=(draws, n_subjects))
    cells = drawn + n_subjects * np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)


def fold_metrics_table(
    per_fold: Sequence[Predictions], folds: Sequence[Fold], labels: pd.Series, target: Target
) -> pd.DataFrame:
    _check_out_of_fold(per_fold, folds)
    rows = [
        (fold.repeat, fold.index, level, metric, value)
        for fold, predictions in zip(folds, per_fold, strict=True)
        for level in _levels(predictions)
        for metric, value in scores(predictions, labels, target, level).items()
    ]
    return pd.DataFrame(rows, columns=["repeat", "fold", "level", "metric", "value"])


def group_metrics_table(
    predictions: Predictions, labels: pd.Series, target: Target, grouping: Grouping, seed: int
) -> pd.DataFrame:
    """`group, subjects, metric, value, low, high, chance, note`: each tested group by itself, with people as units."""
    groups = grouping.table["group"].loc[list(predictions.subjects)].to_numpy()
    weighing = [name for name, metric in metrics_of(target).items() if metric.weighs_classes]
    tables = []
    for group in sorted(set(groups)):
        inside = predictions.select(groups == group).grouped(grouping.without_groups())
        present = set(labels.loc[list(inside.subjects)])
        lacking = [name for number, name in enumerate(target.classes) if number not in present]
        table = intervals(inside, labels, target, seed).reset_index().assign(note="")
        if lacking:
            table.loc[table.metric.isin(weighing) | table.value.isna(), _NUMBERS] = np.nan
            table["note"] = f"no subject of the class {' or '.join(lacking)}"
        table.insert(0, "subjects", inside.owners.max() + 1)
        table.insert(0, "group", group)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def scored(predictions: Predictions, labels: pd.Series, level: Level = "subject") -> Scored:
    """The rows of one level beside their labels, all under a single owner."""
    kind, rows = predictions.kind, _subject_rows(predictions, level)
    truth = labels.loc[list(predictions.subjects)].to_numpy()[rows]
    outputs, predicted, uncalibrated = predictions.outputs, predictions.predicted, predictions.uncalibrated
    if level == "epoch" and predictions.epoch_outputs is not None:
        outputs, predicted, uncalibrated = predictions.epoch_outputs, decide(kind, predictions.epoch_outputs), None
    alone = replace(Scored.alone(kind, truth, outputs, predicted), uncalibrated=uncalibrated)
    return replace(alone, folds=predictions.fold_numbers[rows], by_site=predictions.sites is not None)


def _subject_rows(predictions: Predictions, level: Level) -> np.ndarray:
    if level == "subject":
        return np.arange(len(predictions.subjects))
    if predictions.epoch_rows is None:
        raise ValueError("These predictions have no epoch level.")
    return predictions.epoch_rows


def _levels(predictions: Predictions) -> tuple[Level, ...]:
    return ("subject",) if predictions.epoch_rows is None else ("subject", "epoch")


def _check_out_of_fold(per_fold: Sequence[Predictions], folds: Sequence[Fold]) -> None:
    for fold, predictions in zip(folds, per_fold, strict=True):
        if set(predictions.subjects) != set(fold.test):
            raise ValueError(f"The predictions of fold {fold.index} are not those of its test subjects.")
