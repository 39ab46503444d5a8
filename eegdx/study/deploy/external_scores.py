"""Metrics and tests of fixed predictions on a cohort that no model has seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.significance import chance_row, chance_table
from eegdx.core.findings import Section
from eegdx.data.dataset import Dataset
from eegdx.evaluation.clinical.subgroups import subgroup_table, subgroups
from eegdx.evaluation.clinical.table import clinical_table, given_cutoffs, of_models
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.inference.permutation import LEAST_FIXED, Within
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import headline_name, intervals, metrics_for
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, SplitSettings
from eegdx.learning import FitContext, Learner
from eegdx.report.sections.clinical import ClinicalUse
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.store.folder import FINISHED

_NUMBERS = ["value", "low", "high", "chance"]


@dataclass(frozen=True)
class ExternalScores:
    """`data` has the study's target, of whose classes it may lack some."""

    data: Dataset
    predictions: Mapping[str, Predictions]
    seed: int

    @property
    def present(self) -> list[int]:
        """The numbers of the classes that the cohort has."""
        return [] if self.data.target.is_regression else sorted(set(self.data.labels))

    @property
    def can_compare(self) -> bool:
        return self.data.labels.nunique() > 1

    def metrics(self) -> pd.DataFrame:
        tables = {(model, "subject"): self._intervals(model) for model in self.predictions}
        return pd.concat(tables, names=["model", "level", "metric"]).reset_index()

    def chance(self) -> pd.DataFrame:
        """Test each model against chance.

        No model has seen these labels, so permuting them against fixed scores is exact.
        """
        among, everyone = self.among_present(), Strata.of_everyone(self.data.subjects)
        metric, rows = headline_name(among.data.target), []
        for model, predictions in among.predictions.items():
            test = Within(predictions, among.data.labels, everyone).fixed_score_test(metric, LEAST_FIXED, self.seed)
            rows.append(chance_row(model, test))
        return chance_table(rows)

    def confound_section(self, confounds: Sequence[str], learners: Mapping[str, Learner]) -> Section:
        among = self.among_present()
        with scratch_folder() as folder:
            chosen = {name: learners[name] for name in self.predictions}
            study = _AsLockedTest(among.data, chosen, confounds, FitContext(seed=self.seed), folder)
            for model, predictions in among.predictions.items():
                predictions.save(study.stored(model)[0].folder / FINISHED)
            return ConfoundTest(refit="never").run(cast(TrainedStudy, study), folder)

    def clinical_use(
        self, thresholds: Sequence[StudyThreshold], prevalence: float, notes: Mapping[str, Sequence[str]]
    ) -> ClinicalUse | None:
        """At the study's thresholds. None unless the study has two classes."""
        data = self.data
        if not data.target.is_binary:
            return None
        columns, figures, by_subgroup = subgroups(data), {}, {}
        for model, predictions in self.predictions.items():
            figures[model] = clinical_table(predictions, data.labels, given_cutoffs(thresholds, model), prevalence)
            by_subgroup[model] = subgroup_table(predictions, data, columns)
        tables = of_models(figures, notes), of_models(by_subgroup, notes)
        return ClinicalUse(*tables, self.predictions, data.labels, data.target, external=True)

    def among_present(self) -> "ExternalScores":
        """The scores as if the study had only this cohort's classes.

        Predicting any other class still counts as a mistake.
        """
        target, present = self.data.target, self.present
        if len(present) == len(target.classes):
            return self
        labels = self.data.labels.map(present.index)
        data = self.data.relabelled(labels, replace(target, classes=tuple(target.classes[n] for n in present)))

        def narrowed(predictions: Predictions) -> Predictions:
            outputs = predictions.outputs[:, present]
            if predictions.kind == "probability":
                outputs = outputs / np.maximum(outputs.sum(axis=1, keepdims=True), 1e-300)
            else:
                outputs = outputs - outputs.mean(axis=1, keepdims=True)
            chosen = pd.Index(present).get_indexer(pd.Index(predictions.predicted))
            wrong = (labels.to_numpy() + 1) % len(present)
            return replace(predictions, outputs=outputs, predicted=np.where(chosen < 0, wrong, chosen))

        return replace(self, data=data, predictions={m: narrowed(each) for m, each in self.predictions.items()})

    def _intervals(self, model: str) -> pd.DataFrame:
        target = self.data.target
        table = intervals(self.predictions[model], self.data.labels, target, self.seed)
        if len(self.present) == len(target.classes):
            return table
        # Every other metric would reward or punish a model for classes that nobody here has.
        defined = ["accuracy", *(f"recall_{target.classes[number]}" for number in self.present)]
        defined += [("specificity", "sensitivity")[self.present[0]]] if target.is_binary else []
        table.loc[~table.index.isin(defined), _NUMBERS] = np.nan
        table["chance"] = np.nan
        if self.can_compare:
            ranked = list(metrics_for("summary", target))
            table.loc[ranked] = self.among_present()._intervals(model).loc[ranked]
        return table


@dataclass(frozen=True)
class _AsLockedTest:
    """The part of `TrainedStudy` that a test with fixed scores asks for. Everyone is in the one test set."""

    data: Dataset
    learners: Mapping[str, Learner]
    confounds: Sequence[str]
    context: FitContext
    root: Path
    split = SplitSettings(scheme="locked")

    @property
    def folds(self) -> list[Fold]:
        return [Fold(0, 0, (), (), tuple(self.data.subjects))]

    def stored(self, model: str) -> list[StoredFold]:
        return [StoredFold(self.learners[model], self.folds[0], self.root / model, self.context)]

    def log(self, values: Mapping[str, float]) -> None:
        """An evaluation is not tracked."""
