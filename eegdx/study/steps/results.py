"""The steps that assess the folds' predictions, and that gather what the analyses have written."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eegdx.analyses.significance import TABLE
from eegdx.assessment.assessment import by_model
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import write_text
from eegdx.core.io.ledger import is_intact
from eegdx.evaluation.codes import REFITTED
from eegdx.evaluation.metrics import fold_metrics_table
from eegdx.evaluation.splits import Fold
from eegdx.study.steps.plan import CHANCE, GATHER, SCORES, runner_of
from eegdx.study.store.folder import Manifest, StudyFolder
from eegdx.study.store.results import assessment_of, fold_predictions


def collect_scores(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold]) -> None:
    def write_scores(out: Path) -> None:
        per_fold = fold_predictions(folder, manifest.shown_models, folds)
        assessment = assessment_of(manifest, per_fold)
        rows, fold_metrics = {}, {}
        for model, parts in per_fold.items():
            fold_metrics[model] = fold_metrics_table(parts, folds, manifest.labels, manifest.target)
            places = [(fold.repeat, fold.index) for fold in folds for _ in fold.test]
            rows[model] = pd.DataFrame(places, columns=["repeat", "fold"]).join(assessment.rows(model))
        write_csv(out / "predictions.csv", by_model(rows))
        write_csv(out / "metrics.csv", assessment.metrics())
        write_csv(out / "fold_metrics.csv", by_model(fold_metrics))
        if "group" in manifest.grouping and (manifest.split.leaves_one_out or manifest.grouping.has_large_groups):
            write_csv(out / "group_metrics.csv", assessment.group_metrics())

    if manifest.shown_models:
        runner_of(folder, manifest).run(SCORES, write_scores, manifest.simulated)


def collect_chance(folder: StudyFolder, manifest: Manifest, folds: Sequence[Fold], analyses: Sequence[str]) -> None:
    """Every model against chance: by an analysis's test, a refitted one first, or else by fixed predictions."""

    def write_chance(out: Path) -> None:
        paths = _written(folder, analyses, f"{TABLE}.csv")
        rows = [row for path in paths for row in read_csv(path, text=("model",)).to_dict("records")]
        tested = {row["model"]: row for row in sorted(rows, key=lambda row: row["test"] == REFITTED)}
        assessment = assessment_of(manifest, fold_predictions(folder, manifest.shown_models, folds))
        write_csv(out / "chance.csv", assessment.chance(tested))

    if manifest.shown_models:
        runner_of(folder, manifest).run(CHANCE, write_chance, analyses)


def collect_analyses(folder: StudyFolder, analyses: Sequence[str]) -> None:
    def gather(out: Path) -> None:
        if paths := _written(folder, analyses, "confounds.csv"):
            tables = [read_csv(path, text=("model", "confound", "weakest_class")) for path in paths]
            write_csv(out / "confounds.csv", pd.concat(tables))
        if paths := _written(folder, analyses, "explanations.jsonl"):
            write_text(out / "explanations.jsonl", "".join(path.read_text(encoding="utf-8") for path in paths))

    runner_of(folder).run(GATHER, gather, analyses)


def _written(folder: StudyFolder, analyses: Sequence[str], name: str) -> list[Path]:
    paths = [folder.analysis(analysis) / name for analysis in analyses]
    return [path for path in paths if is_intact(path)]
