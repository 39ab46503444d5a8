"""How the number of biomarkers changes a fusion model, judged inside the development set of a locked test."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.evidence.settings import fusion_models, shown_name
from eegdx.core.errors import require
from eegdx.core.figures import new_figure
from eegdx.core.findings import Plot, Section, Table
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import scores
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, split_dataset
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import fit_folds
from eegdx.training import FusionLearner


@dataclass(frozen=True, kw_only=True)
class BiomarkerSweep(Analysis):
    """Cross-validates a fusion model with several numbers of biomarkers. It reports metrics, and changes no model."""

    models: tuple[str, ...] = ()
    """By default, every fusion model that has biomarkers."""
    ks: tuple[int, ...] = (10, 20, 30, 40, 50, 60, 70, 80, 96)
    """The numbers of biomarkers to try, each as the model's `k`."""
    folds: int = 5
    """The number of folds in that cross-validation."""

    def __post_init__(self) -> None:
        require("ks", list(self.ks), min(self.ks, default=-1) >= 0, "one or more numbers, each 0 or more")
        require("folds", self.folds, self.folds >= 2, "2 or more")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        for learner in fusion_models(self.models, learners).values():
            count = len(learner.candidates.epoch_index(data.signal))
            require("ks", list(self.ks), max(self.ks) <= count, f"at most {count}, the number of features of an epoch")

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        outer = study.folds[0]
        data = study.data.select([*outer.train, *outer.validation])
        folds = split_dataset(data, study.split.as_k_fold(data, self.folds), study.context.seed)
        ks, rows = sorted(set(self.ks)), []
        for name, learner in fusion_models(self.models, study.learners).items():
            tasks = {f"{name}/{f.index}": partial(_sweep_fold, learner, data, f, ks, study.context) for f in folds}
            results = study.compute(tasks, f"Sweep over k for {name}", [name]).values()
            for k, fits in zip(ks, zip(*results, strict=True), strict=True):
                pooled = Predictions.pooled([Predictions.from_epochs(*fit["predictions"]) for fit in fits])
                found = _scores(pooled.grouped(data.grouping), data) | stability([fit["selected"] for fit in fits])
                rows.append({"model": shown_name(name, learner), "k": k} | found)
        table = pd.DataFrame(rows)
        caption = (
            f"Out-of-fold metrics in {len(folds)} folds of the development set, by the number of biomarkers. `jaccard` "
            "is the mean overlap of two folds' selections. "
        )
        if len(study.folds) == 1:
            caption += "The locked test takes no part."
        else:
            caption += (
                "That set belongs to the first fold, and holds test subjects of the other folds, so do not choose "
                "their k from this table."
            )
        methods = f"The number of biomarkers was varied in {len(folds)}-fold cross-validation of the development set."
        return Section("Number of biomarkers", "markers", [_plot(table, data), Table("sweep", caption, table)], methods)


def stability(selections: Sequence[Sequence[str]]) -> dict[str, float]:
    sets = [set(selection) for selection in selections]
    overlaps = [len(a & b) / len(a | b) if a | b else np.nan for a, b in itertools.combinations(sets, 2)]
    return {"jaccard": float(np.mean(overlaps)), "in_every_fold": len(set.intersection(*sets))}


def _sweep_fold(
    learner: FusionLearner, data: Dataset, fold: Fold, ks: Sequence[int], context: FitContext
) -> list[dict[str, Any]]:
    fits = []
    for fitted in fit_folds([replace(learner, k=k) for k in ks], data, [fold], context):
        made, selected = fitted.predictions(), sorted(fitted.model.selection().selected)
        fits.append(
            {"selected": selected, "predictions": (made.subjects, made.kind, made.epoch_outputs, made.epoch_rows)}
        )
    return fits


def _scores(pooled: Predictions, data: Dataset) -> dict[str, float]:
    found = {"": scores(pooled, data.labels, data.target), "epoch_": scores(pooled, data.labels, data.target, "epoch")}
    return {f"{level}{metric}": values[metric] for level, values in found.items() for metric in _metrics(data)}


def _metrics(data: Dataset) -> tuple[str, ...]:
    return ("mae", "r2") if data.target.is_regression else ("auc", "accuracy", "f1")


def _plot(table: pd.DataFrame, data: Dataset) -> Plot:
    metric = _metrics(data)[0]
    figure, axes = new_figure(2)
    labels = {metric: f"Subject {metric.upper()}", "jaccard": "Jaccard index between folds"}
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        for model, rows in table.groupby("model", sort=False):
            ax.plot(rows.k, rows[column], marker="o", label=model)
        ax.set(xlabel="Number of biomarkers, k", ylabel=label)
    axes[0].legend()
    caption = "Performance and the stability of the selection, by the number of biomarkers."
    return Plot("sweep_curves", caption, figure, table[["model", "k", *labels]])
