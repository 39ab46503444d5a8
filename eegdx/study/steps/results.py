"""Gather what the folds and the analyses have written into the study's tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.significance import TABLE, chance_row, chance_table
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, locked, write_text
from eegdx.core.io.ledger import is_intact
from eegdx.data.target import Target
from eegdx.evaluation.inference.permutation import LEAST_FIXED, REFITTED, Within
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import fold_metrics_table, group_metrics_table, headline_name, metrics_table
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, row_names
from eegdx.study.store.folder import CHANCE, FINISHED, GROUP_SCORES, SCORES, Manifest, StudyFolder


def collect_scores(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold]) -> None:
    inputs = results_key(folder, manifest)
    names = [*SCORES, *[GROUP_SCORES] * _scores_each_group(manifest)]
    with locked(folder.path):
        if not manifest.shown_models or folder.is_current("scores", inputs, names):
            return
        tables = [_model_tables(folder, manifest, folds, model) for model in manifest.shown_models]
        folder.mark_current("scores", None)
        for name, parts in zip(names, zip(*tables, strict=True), strict=True):
            write_csv(folder.path / name, pd.concat(parts))
        folder.mark_current("scores", inputs)


def collect_chance(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold], analyses: Sequence[str]) -> None:
    """Every model against chance: by an analysis's test, a refitted one first, or else by fixed scores."""
    paths = [path for name in analyses if is_intact(path := folder.analysis(name) / f"{TABLE}.csv")]
    inputs = digest([results_key(folder, manifest), [*map(file_digest, paths)]])
    if not manifest.shown_models or folder.is_current("chance", inputs, [CHANCE]):
        return
    rows = [row for path in paths for row in read_csv(path, text=("model",)).to_dict("records")]
    tested = {row["model"]: row for row in sorted(rows, key=lambda row: row["test"] == REFITTED)}

    def fixed(model: str) -> dict[str, Any]:
        predictions = Predictions.pooled(folder.predictions(model, folds))
        within = Within(predictions, manifest.labels, Strata.of_everyone(predictions.subjects))
        metric = headline_name(manifest.target)
        return chance_row(model, within.fixed_score_test(metric, LEAST_FIXED, manifest.cohort["seed"]))

    write_csv(folder.path / CHANCE, chance_table([tested.get(m) or fixed(m) for m in manifest.shown_models]))
    folder.mark_current("chance", inputs)


def collect_analyses(folder: StudyFolder, analyses: Sequence[str]) -> None:
    def written(name: str) -> list[Path]:
        paths = [path for analysis in analyses if is_intact(path := folder.analysis(analysis) / name)]
        if not paths:
            folder.remove(name)
        return paths

    if paths := written("confounds.csv"):
        write_csv(
            folder.path / "confounds.csv",
            pd.concat(read_csv(p, text=("model", "confound", "weakest_class")) for p in paths),
        )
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


def results_key(folder: StudyFolder, manifest: Manifest) -> str:
    """A fold that is trained again need not give the same predictions, as on a GPU."""
    files = [folder.fold(name, index) / FINISHED for name in manifest.shown_models for index in range(manifest.n_folds)]
    return digest(
        [[(*each, manifest.fingerprint(each[0])) for each in manifest.shown_models.items()], [*map(file_digest, files)]]
    )


def _scores_each_group(manifest: Manifest) -> bool:
    return "group" in manifest.grouping and (manifest.split.leaves_one_out or manifest.grouping.has_large_groups)


def _model_tables(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold], model: str) -> list[pd.DataFrame]:
    labels, target, per_fold = manifest.labels, manifest.target, folder.predictions(model, folds)
    pooled = Predictions.pooled(per_fold)
    rows = [(fold.repeat, fold.index) for fold, part in zip(folds, per_fold, strict=True) for _ in part.subjects]
    predictions = pd.DataFrame(rows, columns=["repeat", "fold"]).join(row_names(pooled.subjects, manifest.grouping))
    predictions["label"] = label_names(labels.loc[list(pooled.subjects)].to_numpy(), target)
    metrics = metrics_table(per_fold, folds, labels, target, manifest.cohort["seed"])
    metrics["note"] = "; ".join([*(["simulated"] if manifest.simulated else []), *manifest.shown_models[model]])
    tables = [
        predictions.join(output_columns(pooled, target)),
        metrics,
        fold_metrics_table(per_fold, folds, labels, target),
    ]
    if _scores_each_group(manifest):
        tables.append(group_metrics_table(pooled, labels, target, manifest.grouping, manifest.cohort["seed"]))
    for table in tables:
        table.insert(0, "model", model)
    return tables
