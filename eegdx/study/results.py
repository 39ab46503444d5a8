"""Gather what the folds and the analyses have written into the study's tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.csv import read_csv, write_csv
from eegdx.core.files import digest, locked, write_text
from eegdx.data.target import Target
from eegdx.evaluation.metrics import fold_metrics_table, metrics_table
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.study.folder import SCORES, Manifest, StudyFolder


def collect_scores(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold]) -> None:
    inputs = digest([(name, manifest.fingerprint(name)) for name in manifest.shown_models])
    with locked(folder.path):
        if not manifest.shown_models or folder.is_current("scores", inputs, SCORES):
            return
        tables = [_model_tables(folder, manifest, folds, model) for model in manifest.shown_models]
        folder.mark_current("scores", None)
        for name, parts in zip(SCORES, zip(*tables, strict=True), strict=True):
            write_csv(folder.path / name, pd.concat(parts))
        folder.mark_current("scores", inputs)


def collect_analyses(folder: StudyFolder, analyses: Sequence[str]) -> None:
    def written(name: str) -> list[Path]:
        (folder.path / name).unlink(missing_ok=True)
        return [path for analysis in analyses if (path := folder.analysis(analysis) / name).exists()]

    if paths := written("confounds.csv"):
        write_csv(folder.path / "confounds.csv", pd.concat(read_csv(p, text=("model", "confound")) for p in paths))
    if paths := written("explanations.jsonl"):
        write_text(folder.path / "explanations.jsonl", "".join(path.read_text(encoding="utf-8") for path in paths))


def output_columns(predictions: Predictions, target: Target) -> pd.DataFrame:
    """`predicted, score, p_<class>...`"""
    columns = {"predicted": label_names(predictions.predicted, target), "score": predictions.score}
    for number, name in enumerate(target.classes):
        columns[f"p_{name}"] = predictions.outputs[:, number] * (1 if predictions.kind == "probability" else np.nan)
    return pd.DataFrame(columns)


def label_names(labels: np.ndarray, target: Target) -> np.ndarray:
    return labels if target.is_regression else np.array(target.classes, dtype=object)[labels.astype(int)]


def _model_tables(
    folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold], model: str
) -> tuple[pd.DataFrame, ...]:
    labels, target, per_fold = manifest.labels, manifest.target, folder.predictions(model, folds)
    pooled = Predictions.pooled(per_fold)
    rows = [(fold.repeat, fold.index, s) for fold, part in zip(folds, per_fold, strict=True) for s in part.subjects]
    predictions = pd.DataFrame(rows, columns=["repeat", "fold", "subject"])
    predictions["label"] = label_names(labels.loc[list(pooled.subjects)].to_numpy(), target)
    metrics = metrics_table(per_fold, folds, labels, target, manifest.cohort["seed"])
    metrics["note"] = "; ".join([*(["simulated"] if manifest.simulated else []), *manifest.shown_models[model]])
    tables = (
        predictions.join(output_columns(pooled, target)),
        metrics,
        fold_metrics_table(per_fold, folds, labels, target),
    )
    for table in tables:
        table.insert(0, "model", model)
    return tables
