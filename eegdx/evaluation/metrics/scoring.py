"""Scores of out-of-fold predictions, with their intervals and chance levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.inference.intervals import NO_INTERVAL, Bounded, metric_intervals, two_class_intervals
from eegdx.evaluation.predictions import Predictions, decide
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats, Scored

DRAWS = 2000
Level = Literal["subject", "epoch"]
_ONCE = np.ones((1, 1))


def scores(predictions: Predictions, labels: pd.Series, target: Target, level: Level = "subject") -> dict[str, float]:
    values = weighted.all_metrics(scored(predictions, labels, level), target, _ONCE)
    return {name: float(value[0]) for name, value in values.items()}


def headline_name(target: Target) -> Literal["r2", "auc"]:
    return "r2" if target.is_regression else "auc"


def headline(predictions: Predictions, labels: pd.Series, target: Target) -> float:
    rows = scored(predictions, labels)
    values = weighted.regression_metrics(rows, _ONCE)["r2"] if target.is_regression else weighted.auc(rows, _ONCE)
    return float(values[0])


def intervals(
    predictions: Predictions, labels: pd.Series, target: Target, seed: int, level: Level = "subject"
) -> pd.DataFrame:
    """`value, low, high, chance`, indexed by metric. A unit counts once, with all its rows, repeats and epochs."""
    owners = predictions.owners
    units = owners.max() + 1
    rows = replace(scored(predictions, labels, level), owners=owners[_subject_rows(predictions, level)])
    draws = np.vstack([np.ones(units), bootstrap_counts(units, seed, DRAWS * target.is_regression)])
    values, bounds = scores(predictions, labels, target, level), metric_intervals(rows, target, draws)
    chance = _chance(scored(predictions, labels, level), target)
    table = [(value, *bounds.get(name, NO_INTERVAL), chance.get(name, np.nan)) for name, value in values.items()]
    return pd.DataFrame(table, pd.Index(values, name="metric"), ["value", "low", "high", "chance"])


def two_class_scores(predictions: Predictions, labels: pd.Series) -> dict[str, Bounded]:
    """AUC, sensitivity and specificity as `intervals` gives them, in a fraction of its time."""
    return two_class_intervals(replace(scored(predictions, labels), owners=predictions.owners))


def bootstrap_counts(n_subjects: int, seed: int, draws: int = DRAWS) -> Floats:
    """How often each subject is drawn: (draws, n_subjects)."""
    drawn = np.random.default_rng(seed).integers(n_subjects, size=(draws, n_subjects))
    cells = drawn + n_subjects * np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)


def metrics_table(
    per_fold: Sequence[Predictions], folds: Sequence[Fold], labels: pd.Series, target: Target, seed: int
) -> pd.DataFrame:
    """`level, metric, value, low, high, chance`, over all folds and repeats."""
    _check_out_of_fold(per_fold, folds)
    pooled = Predictions.pooled(per_fold)
    tables = {level: intervals(pooled, labels, target, seed, level) for level in _levels(pooled)}
    return pd.concat(tables, names=["level", "metric"]).reset_index()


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
    groups, tables = grouping.table["group"].loc[list(predictions.subjects)].to_numpy(), []
    for group in sorted(set(groups)):
        own = predictions.select(groups == group).grouped(grouping.without_groups())
        found = set(labels.loc[list(own.subjects)])
        lacking = [name for number, name in enumerate(target.classes) if number not in found]
        table = intervals(own, labels, target, seed).reset_index()
        if lacking:  # These weigh or compare classes, and would look like the whole cohort's while meaning less.
            whole = table.metric.isin(["precision", "f1", "macro_f1", "brier", "calibration_error"])
            table.loc[whole | table.value.isna(), ["value", "low", "high", "chance"]] = np.nan
        table.insert(0, "subjects", own.owners.max() + 1)
        table.insert(0, "group", group)
        tables.append(table.assign(note=f"no subject of the class {' or '.join(lacking)}" * bool(lacking)))
    return pd.concat(tables, ignore_index=True)


def scored(predictions: Predictions, labels: pd.Series, level: Level = "subject") -> Scored:
    """The rows of one level beside their labels, all under a single owner."""
    kind = predictions.kind
    truth = labels.loc[list(predictions.subjects)].to_numpy(dtype=float if kind == "value" else int)
    truth = truth[_subject_rows(predictions, level)]
    outputs, predicted = predictions.outputs, predictions.predicted
    if level == "epoch" and predictions.epoch_outputs is not None:
        outputs, predicted = predictions.epoch_outputs, decide(kind, predictions.epoch_outputs)
    folds = predictions.fold_numbers[_subject_rows(predictions, level)]
    by_site = predictions.sites is not None
    return Scored(kind, truth, outputs, predicted.astype(truth.dtype), np.zeros_like(folds), folds, by_site)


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


def _chance(rows: Scored, target: Target) -> dict[str, float]:
    """What is scored without the EEG: by the best constant answer, or by guessing each class as often as the model."""
    if target.is_regression:
        return {"r2": 0.0, "r": 0.0, "mae": float(np.abs(rows.truth - np.median(rows.truth)).mean())}
    matrix = weighted.confusion(rows, _ONCE)[0] / len(rows.truth)
    shares = matrix.sum(axis=1)
    guessed = weighted.confusion_metrics(np.outer(shares, matrix.sum(axis=0))[None], target)
    brier = 0.25 if target.is_binary else 1 - 1 / len(shares)
    return {name: value[0] for name, value in guessed.items()} | {"auc": 0.5, "accuracy": shares.max(), "brier": brier}
