"""Metrics, tests and clinical figures of predictions on people whom the models have not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from eegdx.assessment.confounds import Permute, Stratified
from eegdx.core.numbers import benjamini_hochberg
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.clinical.subgroups import subgroup_table, subgroups
from eegdx.evaluation.clinical.table import Cutoffs, clinical_table
from eegdx.evaluation.grading.conclusion import Conclusion, Primary, Transfer
from eegdx.evaluation.grading.covariates import sites_of
from eegdx.evaluation.grading.grades import WithoutSetup, grade_evaluation, grade_study
from eegdx.evaluation.inference.permutation import LEAST_FIXED, Permuted, Within
from eegdx.evaluation.inference.strata import NEIGHBOURS, Strata
from eegdx.evaluation.metrics import group_metrics_table, headline_name, intervals, metrics_for
from eegdx.evaluation.metrics.scoring import Level
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import row_names
from eegdx.results.confounds import ConfoundTests
from eegdx.results.shared_conclusion import shared_conclusion

Row = Mapping[Any, Any]


@dataclass(frozen=True)
class Assessment:
    """`predictions` are pooled over a study's folds, or are those for another lab's cohort.

    Of `data` it reads the labels, the covariates and the grouping. Another lab may lack some of the target's classes.
    """

    data: Dataset
    predictions: Mapping[str, Predictions]
    seed: int
    caveats: Mapping[str, Sequence[str]] = field(default_factory=dict)
    simulated: bool = False

    @property
    def can_compare(self) -> bool:
        return self.data.labels.nunique() > 1

    def note(self, model: str) -> str:
        """The column `note` of its rows."""
        remarks = ["simulated"] if self.simulated else []
        return "; ".join([*remarks, *self.caveats.get(model, ())])

    def rows(self, model: str) -> pd.DataFrame:
        """The ids, labels and outputs of `predictions.csv`."""
        predictions, target = self.predictions[model], self.data.target
        labels = self.data.labels.loc[list(predictions.subjects)].to_numpy()
        rows = row_names(predictions.subjects, self.data.grouping).assign(label=label_names(labels, target))
        return rows.join(output_columns(predictions, target))

    def metrics(self) -> pd.DataFrame:
        return self._noted({model: self._metrics(model) for model in self.predictions})

    def group_metrics(self) -> pd.DataFrame:
        data = self.data
        tables = {
            model: group_metrics_table(predictions, data.labels, data.target, data.grouping, self.seed)
            for model, predictions in self.predictions.items()
        }
        return by_model(tables)

    def chance(self, tested: Mapping[str, Row] | None = None) -> pd.DataFrame:
        """Each model against shuffled labels, with its outputs fixed unless an analysis has `tested` it already."""
        if not self.can_compare:
            return pd.DataFrame(columns=["model", "p_value", "q_value"])
        among, rows = self._among_present(), dict(tested or {})
        for model, predictions in among.predictions.items():
            if model not in rows:
                within = Within(predictions, among.data.labels, Strata.of_everyone(predictions.subjects))
                result = within.fixed_score_test(headline_name(among.data.target), LEAST_FIXED, self.seed)
                rows[model] = chance_row(model, result)
        return chance_table([rows[model] for model in self.predictions])

    def confound_tests(
        self, confounds: Sequence[str], neighbours: int = NEIGHBOURS, permute: Permute | None = None
    ) -> ConfoundTests:
        """By default the outputs are held fixed. A study's `permute` can refit the models instead."""
        among = self._among_present()
        return Stratified(among.data, among.predictions, self.seed, neighbours, permute).tests(confounds)

    def conclusion(
        self,
        primary: Primary,
        metrics: pd.DataFrame,
        declared: Sequence[str],
        flagged: Sequence[str],
        without_setup: WithoutSetup,
        group: str | None,
    ) -> Conclusion:
        """The grade in a study's own cohort. `metrics` is what `metrics()` gave, and `group` is `split.group`."""
        model = primary.model
        conclusion = grade_study(model, self._ranked(model), self.data, declared, flagged, without_setup)
        return self._completed(replace(conclusion, score=self._headline(model, metrics)), primary, group)

    def conclusion_elsewhere(
        self,
        model: str,
        primary: Primary | None,
        metrics: pd.DataFrame,
        declared: Sequence[str],
        flagged: Sequence[str],
        home: float | None,
        group: str | None,
    ) -> Conclusion:
        """The grade in another lab's cohort. `home` is the model's headline metric in its own study."""
        transfer = replace(self._headline(model, metrics), home=_known(home))
        conclusion = grade_evaluation(model, self._ranked(model), self.data, declared, flagged, transfer)
        return self._completed(replace(conclusion, is_guessing=self._is_guessing(model, metrics)), primary, group)

    def clinical(self, cutoffs: Mapping[str, Sequence[Cutoffs]], prevalence: float) -> pd.DataFrame:
        tables = {
            model: clinical_table(predictions, self.data.labels, cutoffs[model], prevalence)
            for model, predictions in self.predictions.items()
        }
        return self._noted(tables)

    def subgroups(self, skipped: Collection[str] = ()) -> pd.DataFrame:
        columns = subgroups(self.data, skipped)
        tables = {
            model: subgroup_table(predictions, self.data, columns) for model, predictions in self.predictions.items()
        }
        return self._noted(tables)

    def _ranked(self, model: str) -> Predictions:
        """Each fold has a calibration of its own, which must not change how subjects are ranked."""
        predictions = self.predictions[model]
        return replace(predictions, outputs=predictions.ranking)

    def _completed(self, conclusion: Conclusion, primary: Primary | None, group: str | None) -> Conclusion:
        caveats = tuple(self.caveats.get(conclusion.model, ()))
        conclusion = replace(conclusion, primary=primary, caveats=caveats, simulated=self.simulated)
        return shared_conclusion(conclusion, self.data, sites_of(self.data), group)

    def _headline(self, model: str, metrics: pd.DataFrame) -> Transfer:
        name = headline_name(self.data.target)
        row = _score_row(metrics, model, name)
        return Transfer(metric=name, value=_known(row.value), low=_known(row.low), high=_known(row.high), home=None)

    def _is_guessing(self, model: str, metrics: pd.DataFrame) -> bool:
        """A shift between labs can keep subjects in the right order, and still put them all on one side of the line."""
        if not self.can_compare:
            return not self.data.target.is_regression and bool(_score_row(metrics, model, "accuracy").value < 0.5)
        row = _score_row(metrics, model, "r2" if self.data.target.is_regression else "balanced_accuracy")
        return not row.low > row.chance

    def _noted(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        table = by_model(tables)
        return table.assign(note=[self.note(model) for model in table.model])

    @property
    def _present(self) -> list[int]:
        """The numbers of the classes that the cohort has."""
        return [] if self.data.target.is_regression else sorted(set(self.data.labels))

    def _metrics(self, model: str) -> pd.DataFrame:
        levels: list[Level] = ["subject"] if self.predictions[model].epoch_rows is None else ["subject", "epoch"]
        tables = {level: self._intervals(model, level) for level in levels}
        return pd.concat(tables, names=["level", "metric"]).reset_index()

    def _intervals(self, model: str, level: Level) -> pd.DataFrame:
        target, present = self.data.target, self._present
        table = intervals(self.predictions[model], self.data.labels, target, self.seed, level)
        if len(present) == len(target.classes):
            return table
        # Every other metric would reward or punish a model for classes that nobody here has.
        defined = ["accuracy", *(f"recall_{target.classes[number]}" for number in present)]
        if target.is_binary:
            defined.append("sensitivity" if present == [1] else "specificity")
        table.loc[~table.index.isin(defined), ["value", "low", "high"]] = np.nan
        table["chance"] = np.nan
        if self.can_compare:
            ranked = list(metrics_for("summary", target))
            table.loc[ranked] = self._among_present()._intervals(model, level).loc[ranked]
        return table

    def _among_present(self) -> "Assessment":
        """As if the study had only this cohort's classes. Predicting any other class still counts as a mistake."""
        target, present = self.data.target, self._present
        if len(present) == len(target.classes):
            return self
        labels = self.data.labels.map(present.index)
        data = self.data.relabelled(labels, replace(target, classes=tuple(target.classes[n] for n in present)))
        narrowed = {model: _narrowed(predictions, present, labels) for model, predictions in self.predictions.items()}
        return replace(self, data=data, predictions=narrowed)


def by_model(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, which starts with the column `model`."""
    return pd.concat(tables, names=["model"]).reset_index(0).reset_index(drop=True)


def chance_row(model: str, result: Permuted) -> Row:
    return {
        "model": model,
        "metric": result.metric,
        "score": result.score,
        "null_mean": result.null.mean(),
        "p_value": result.p_value,
        "test": result.test,
        "permutations": result.permutations,
    }


def chance_table(rows: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows).drop(columns="q_value", errors="ignore")
    table.insert(5, "q_value", benjamini_hochberg(table.p_value))
    return table


def output_columns(predictions: Predictions, target: Target) -> pd.DataFrame:
    """`predicted, score, p_<class>...`"""
    columns = {"predicted": label_names(predictions.predicted, target), "score": predictions.score}
    for number, name in enumerate(target.classes):
        columns[f"p_{name}"] = predictions.outputs[:, number] * (1 if predictions.kind == "probability" else np.nan)
    return pd.DataFrame(columns)


def label_names(labels: np.ndarray, target: Target) -> np.ndarray:
    return labels if target.is_regression else np.array(target.classes, dtype=object)[labels.astype(int)]


def _score_row(metrics: pd.DataFrame, model: str, metric: str) -> pd.Series:
    return metrics[(metrics.model == model) & (metrics.level == "subject") & (metrics.metric == metric)].iloc[0]


def _known(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None


def _narrowed(predictions: Predictions, present: list[int], labels: pd.Series) -> Predictions:
    outputs = predictions.outputs[:, present]
    if predictions.kind == "probability":
        outputs = outputs / np.maximum(outputs.sum(axis=1, keepdims=True), 1e-300)
    else:
        outputs = outputs - outputs.mean(axis=1, keepdims=True)
    chosen = pd.Index(present).get_indexer(pd.Index(predictions.predicted))
    wrong = (labels.loc[list(predictions.subjects)].to_numpy() + 1) % len(present)
    return replace(predictions, outputs=outputs, predicted=np.where(chosen < 0, wrong, chosen))
