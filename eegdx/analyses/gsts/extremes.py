"""Metrics on all subjects, beside those on the extremes of a scale, which are easier to tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.gsts.grid import Cell, Grid
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.findings import Section, Table, Verdict
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.learning import Learner
from eegdx.tabular import TabularLearner

_MODEL = "all_subjects"
_CLASSES = ("low", "high")


@dataclass(frozen=True, kw_only=True)
class AllSubjects(Analysis):
    """For a study with `data.extremes`: regression on all subjects, beside the classification of the extremes.

    It trains a child study for each cell of the grid.
    """

    grid: Grid = Grid()
    """The conditions and targets to train on."""
    models: tuple[str, ...] = ()
    """The classifiers to set beside it. By default, all."""
    learner: Learner = TabularLearner()
    """The model that predicts the rating of all subjects."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        self.grid.check(data, learners)
        chosen_models(self.models, learners)
        if data.target.classes != _CLASSES:
            raise UserError(f"AllSubjects needs a study of the extremes of {data.target.name}. Set data.extremes.")
        if _MODEL in learners:
            raise UserError(f"AllSubjects calls its own model {_MODEL}. Give the study's model another name.")
        self.learner.check(replace(data, target=Target(data.target.name, "regression")), {})

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        models = dict.fromkeys(study.learners) | {_MODEL: describe(self.learner)}
        overrides = {"data.extremes": None, "data.positive": None, "data.task": "regression", "models": models}
        classifiers, rows = chosen_models(self.models, study.learners), []
        for cell, everyone in zip(self.grid.cells(study), self.grid.variants(study, "all", overrides), strict=True):
            for model in classifiers:
                rows.append(_row(cell, "extremes", model, "AUC", cell.estimate(model, "auc")))
            rows += [
                _row(everyone, "all", _MODEL, "AUC", _halves_auc(everyone.study)),
                _row(everyone, "all", _MODEL, "r", everyone.estimate(_MODEL, "r")),
                _row(everyone, "all", _MODEL, "R²", everyone.estimate(_MODEL, "r2")),
            ]
        table = pd.DataFrame(rows)
        means = table.groupby(["subjects", "metric"])["value"].mean()
        verdict = Verdict(
            f"Between the extremes of the scale, the mean AUC of {listed(classifiers)} is "
            f"{means['extremes', 'AUC']:.2f}. On all subjects, regression gives {means['all', 'AUC']:.2f} between its "
            f"halves, and r = {means['all', 'r']:.2f}."
        )
        caption = (
            "Metrics with 95% intervals. On all subjects, the AUC says how well the predicted values tell the upper "
            "half of the scale from the lower half."
        )
        return Section(
            "The extremes and all subjects",
            "performance",
            [verdict, Table("all_subjects", caption, table, rows=64)],
            f"Each target was also predicted for all subjects by regression: {self.learner.in_words({})}.",
        )


def _row(cell: Cell, subjects: str, model: str, metric: str, estimate: pd.Series) -> dict[str, object]:
    return cell.keys | {"subjects": subjects, "n": len(cell.study.data), "model": model, "metric": metric, **estimate}


def _halves_auc(study: TrainedStudy) -> pd.Series:
    values, predictions = study.data.labels, out_of_fold(study, _MODEL)
    upper = (values.rank() > (len(values) + 1) / 2).astype(int)  # Unlike the median, midranks leave neither half empty.
    scores = Predictions.from_outputs(predictions.subjects, "decision", np.c_[-predictions.score, predictions.score])
    scores = replace(scores, folds=predictions.folds).grouped(study.data.grouping)
    target = Target(study.data.target.name, "classification", _CLASSES)
    return intervals(scores, upper, target, study.context.seed).loc["auc", ["value", "low", "high"]]
