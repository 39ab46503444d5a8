"""Whether, among patients, a model's output follows the dose of a drug."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.analyses.treatment import shared
from eegdx.core.errors import UserError
from eegdx.core.figures import new_figure, wrapped
from eegdx.core.findings import Block, Plot, Section, Table, Text, Verdict
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.core.words import capitalised, counted, p_text
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.rules.labels import control_class, is_control
from eegdx.data.tables.values import value_text
from eegdx.data.variables import variable_name
from eegdx.evaluation.grading.covariates import Covariate, diagnosis_column
from eegdx.evaluation.grading.evidence import ALPHA, Evidence
from eegdx.evaluation.inference.adjusted import Association, standardised
from eegdx.learning import Learner

_TITLE = "The output and the dose"
_FEWEST_PATIENTS = 10
_CAUTION = (
    "A link can mean that the model detects the drug, or that those who are more ill are given more. The lack of a "
    "link does not rule out the drug, whose effect on the EEG may be much the same at every dose."
)


@dataclass(frozen=True, kw_only=True)
class DoseResponse(Analysis):
    """Tests whether a model's out-of-fold output rises or falls with the dose, among patients whose dose is known.

    It adjusts for the grade's covariates, and compares patients of the same diagnosis, or with the same rating.
    """

    follows_primary: ClassVar[bool] = True

    column: str = "dose"
    """The column of doses, in one unit for everyone. A 0 is a dose, and a patient with a blank is left out."""
    model: str | None = None
    """By default the primary one."""

    def named_columns(self) -> Sequence[str] | None:
        return None

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models([self.model] if self.model else [], learners)
        if not pd.api.types.is_numeric_dtype(self._dose(data)):
            raise UserError(f"The test of the dose needs numbers, and {self.column} holds text. Set another column.")
        if len(data.target.classes) > 2 and control_class(data.target) is None:
            raise UserError(
                "With several classes, the test of the dose uses the output against the controls, and no class is "
                "known to hold them. Name one control with data.merge, or choose two classes with data.select."
            )

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data, model = study.data, shared.tested_model(study, self.model)
        dose = self._dose(data)
        covariates = shared.covariates_beside(study, dose)
        evidence = Evidence(out_of_fold(study, model), data, covariates)
        table = _patients(evidence)
        table = table[(dose.notna() & evidence.complete).loc[table.index].to_numpy()]
        people, name = data.grouping.people(table.index).nunique(), variable_name(str(dose.name))
        covariates = [*covariates, *_illness(data)]
        result = _slope(table, dose, covariates, data) if people >= _FEWEST_PATIENTS else Association()
        if not result.r:
            text = f"The output is not tested against {name}: too few patients have known doses that differ."
            return Section(_TITLE, "confounds", [Verdict(text)])

        adjusted = shared.adjusted_for([each.name for each in covariates if each.values[table.index].nunique() > 1])
        low, high = result.interval
        row = {"model": model, "dose": dose.name, "people": people, "slope": result.slope, "low": low, "high": high}
        caption = (
            "The change in the output for each standard deviation of the dose, in the output's standard deviations, "
            "with its 95% interval, the partial correlation and the two-sided p-value."
        )
        blocks: list[Block] = [
            _verdict(result, f"Among {counted(people, 'patient')}, the output of {model}", name, adjusted),
            Text(_CAUTION),
            Table("dose", caption, pd.DataFrame([row | {"r": result.r, "p_value": result.two_sided}])),
            _plot(table, dose, name, data),
        ]
        methods = (
            f"Among patients, the standardised out-of-fold output of “{model}” was regressed on {name}{adjusted}, and "
            "the slope was tested two-sidedly."
        )
        return Section(_TITLE, "confounds", blocks, methods)

    def _dose(self, data: Dataset) -> pd.Series:
        return shared.column_of(data, self.column, f"The test of the dose has its column set to {self.column}")


def _patients(evidence: Evidence) -> pd.DataFrame:
    """The `score` and `fold` of everyone but the controls. With several illnesses, each has its own output."""
    data = evidence.data
    control = control_class(data.target)
    if control is None:
        table, diagnosis = evidence.contrasts[0].table, diagnosis_column(data)
        if diagnosis is None:
            return table
        is_healthy = data.covariates[diagnosis].map(value_text).map(is_control)
        return table[~is_healthy.loc[table.index].to_numpy(dtype=bool)]
    is_patient = data.labels != data.target.classes.index(control)
    return pd.concat([each.among(is_patient).table for each in evidence.contrasts if control in each.classes])


def _illness(data: Dataset) -> list[Covariate]:
    """The model is fitted to follow the target, and so would follow any dose that does."""
    kind: Literal["category", "number"] = "number" if data.target.is_regression else "category"
    covariates = [Covariate(data.target.name, data.labels, kind, must_be_known=True)]
    if diagnosis := diagnosis_column(data):
        covariates.append(Covariate(diagnosis, data.covariates[diagnosis], "category", must_be_known=False))
    return covariates


def _slope(table: pd.DataFrame, dose: pd.Series, covariates: Sequence[Covariate], data: Dataset) -> Association:
    doses = standardised(dose.loc[table.index].to_numpy(), np.zeros(len(table), dtype=np.intp))
    columns = [covariate.columns(table.index) for covariate in covariates]
    # No model is fitted to the dose, so shared training sets do not add to the variance.
    return shared.slope_in_folds(table.score.to_numpy(), doses, columns, table, data, factor=1.0)


def _verdict(result: Association, subject: str, name: str, adjusted: str) -> Verdict:
    low, high = result.interval
    is_shown = result.two_sided <= ALPHA
    claim = "is not shown to follow"
    if is_shown:
        claim = "rises with" if result.slope > 0 else "falls with"
    return Verdict(
        f"{subject} {claim} {name} ({p_text(result.two_sided)}): {result.slope:+.2f} SD of the output for each SD "
        f"of the dose (95% interval {low:.2f} to {high:.2f}){adjusted}.",
        "warning" if is_shown else "neutral",
    )


def _plot(table: pd.DataFrame, dose: pd.Series, name: str, data: Dataset) -> Block:
    rows = pd.DataFrame({"x": dose.loc[table.index], "y": table.score, "line": 0})
    means = shared.binned_means(rows, data, most_bins=4)
    if means is None:
        return Text(f"The plot of the output against the dose is not shown. {WHY_WITHHELD}")
    figure, [ax] = new_figure()
    shared.draw_means(ax, means, "o-")
    ax.set(xlabel=wrapped(capitalised(name), 44), ylabel="Output, out of fold (standard deviations)")
    caption = "The mean output of patients from low to high doses, with 95% intervals and before any adjustment."
    return Plot("doses", caption, figure, means.drop(columns="line").rename(columns={"x": "dose", "y": "mean"}))
