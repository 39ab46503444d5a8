"""Whether the EEG predicts the difference between two arms of a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.analyses.treatment import shared
from eegdx.core.errors import UserError
from eegdx.core.figures import new_figure, wrapped
from eegdx.core.findings import Block, Plot, Section, Table, Text, Verdict
from eegdx.core.io.files import digest
from eegdx.core.small_cells import WHY_WITHHELD, small_groups
from eegdx.core.words import capitalised, counted, listed, p_text, quoted
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.rows import filled_cells
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.settings import Value
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import fold, value_key, value_text
from eegdx.evaluation.grading.covariates import Covariate
from eegdx.evaluation.grading.evidence import ALPHA, Evidence
from eegdx.evaluation.inference.adjusted import Association
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate

_TITLE = "The difference between the arms"
_FEWEST_IN_ARM = 10
_COMPARATORS = ("placebo", "sham", "waitlist", "wait list", "waiting list", "tau", "usual care")
_ASSUMPTION = (
    "The test assumes that the arms were randomised, and that who dropped out does not depend on how they would have "
    "fared. Otherwise a difference may come from who was given, or stayed in, which arm. Predicting who improves in "
    "both arms does not count here, since that does not help to choose a treatment."
)


@dataclass(frozen=True, kw_only=True)
class ArmDifference(Analysis):
    """Tests whether the EEG predicts who does better in which of two randomised arms. The target is a rating or change.

    In each fold, the model is fitted again to the difference between the arms. The marker that results is tested on
    the people whom it has not seen.
    """

    follows_primary: ClassVar[bool] = True

    column: str = "arm"
    """The column that gives each person's arm. People with a blank are left out."""
    arms: tuple[Value, ...] = ()
    """The comparator and then the other arm. Needed only if the column has more than two."""
    model: str | None = None
    """The model whose settings learn the marker. By default the primary one."""

    def named_columns(self) -> Sequence[str] | None:
        return None

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models([self.model] if self.model else [], learners)
        if not data.target.is_regression:
            raise UserError(
                f"The test between arms needs a rating or its change as the target, and {data.target.name} holds "
                "classes. Set data.target to the rating, with data.baseline or data.follow_up."
            )
        self._names(self._arm(data))

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data, model = study.data, shared.tested_model(study, self.model)
        arm = self._arm(data)
        names, covariates = self._names(arm), shared.covariates_beside(study, arm)
        common = Evidence(out_of_fold(study, model), data, covariates)
        numbers = {value_key(name): float(number) for number, name in enumerate(names)}
        in_second = arm.map(value_key).map(numbers)[common.complete].dropna()
        if not _have_both_arms(study, in_second):
            text = (
                f"The difference between the arms is not tested: that needs {_FEWEST_IN_ARM} people with all "
                "covariates in each arm, and both arms in every training set."
            )
            return Section(_TITLE, "performance", [Verdict(text)])
        marker = Evidence(_learned_marker(study, model, in_second, covariates), data, covariates)
        table = marker.contrasts[0].table
        result = _interaction(table, in_second, marker, common)
        if not result.r:
            text = "The difference between the arms is not tested: too few people remain, or the marker is constant."
            return Section(_TITLE, "performance", [Verdict(text)])

        rows = pd.DataFrame({"x": table.score, "y": data.labels.loc[table.index]})
        rows["line"] = in_second.loc[table.index].astype(int)
        adjusted = shared.adjusted_for([covariate.name for covariate in covariates])
        blocks: list[Block] = [_verdict(result, names, data, adjusted), Text(_ASSUMPTION)]
        if left_out := len(data) - len(in_second):
            rows_left = counted(left_out, data.grouping.noun)
            blocks.append(Text(f"The test leaves out {rows_left} in neither arm, or without a covariate."))
        if len(study.dropped_out):
            blocks.append(_drop_outs(study.dropped_out, str(arm.name), names))
        blocks += [_table(result, model, names, rows, data), _plot(rows, names, data)]
        methods = (
            f"To learn who does better with {names[1]} than with {names[0]}, the model “{model}” was fitted in each "
            "training set to a modified outcome: the residual of the target on the arm and covariates, times the "
            "centred arm. Its predictions for the test subjects were standardised, and their interaction with the arm "
            f"was tested one-sidedly by least squares{adjusted}, with each covariate's own interaction with the arm."
        )
        if marker.variance_factor > 1:
            methods += " The variance was doubled, since the folds share their training subjects."
        return Section(_TITLE, "performance", blocks, methods)

    def _arm(self, data: Dataset) -> pd.Series:
        return shared.column_of(data, self.column, f"The test between arms has its column set to {self.column}")

    def _names(self, arm: pd.Series) -> list[str]:
        """The comparator first."""
        present = {value_key(value): value_text(value) for value in sorted(arm.dropna().unique())}
        wanted = list(dict.fromkeys(map(value_key, self.arms))) or list(present)
        if len(wanted) != 2 or not set(wanted) <= set(present):
            held = quoted(present.values()) or "none"
            raise UserError(
                f"The test between arms needs two, and the column {arm.name} holds {held}. "
                "Set the analysis's arms to two of them, or its column to another one."
            )
        names = [present[key] for key in wanted]
        return (
            names if self.arms else sorted(names, key=lambda name: not (is_control(name) or fold(name) in _COMPARATORS))
        )


def _have_both_arms(study: TrainedStudy, in_second: pd.Series) -> bool:
    sizes = study.data.grouping.people(in_second.index).groupby(in_second).nunique()
    if len(sizes) < 2 or sizes.min() < _FEWEST_IN_ARM:
        return False
    return all(in_second.reindex(fold.train).nunique() == 2 for fold in study.folds)


def _design(in_second: pd.Series, covariates: Sequence[Covariate]) -> list[Floats]:
    """The arm, the covariates, and their products with the arm, so that the EEG gets no credit for reading age."""
    centred = (in_second - in_second.mean()).to_numpy()[:, None]
    columns = [centred]
    for covariate in covariates:
        curve = covariate.columns(in_second.index)
        # A curve for each arm would cost a small trial too many of its people.
        columns += [curve, centred * (curve if covariate.kind == "category" else curve[:, :1])]
    return columns


def _learned_marker(
    study: TrainedStudy, model: str, in_second: pd.Series, covariates: Sequence[Covariate]
) -> Predictions:
    """Out of fold. It is higher for those whose target is expected to be higher in the second arm than in the first."""
    tasks, tested = {}, []
    for whole in study.folds:
        sides = {
            name: tuple(row for row in getattr(whole, name) if row in in_second.index)
            for name in ("train", "validation", "test")
        }
        if sides["test"]:
            fold = replace(whole, train=sides["train"], validation=sides["validation"], test=sides["test"])
            outcome = _modified_outcome(study.data, in_second.loc[[*fold.train, *fold.validation]], covariates)
            key = f"marker/{fold.index}/{digest([outcome.round(9).to_numpy(), fold.test])}"
            tasks[key] = partial(_fitted, study.learners, model, study.data, outcome, fold, study.context)
            tested.append(fold.test)
    outputs = study.compute(tasks, "Learning the difference between the arms", [model]).values()
    parts = zip(tested, outputs, strict=True)
    return Predictions.pooled([Predictions.from_outputs(rows, "value", np.array(values)) for rows, values in parts])


def _modified_outcome(data: Dataset, in_second: pd.Series, covariates: Sequence[Covariate]) -> pd.Series:
    """Its expectation, given the EEG, is how much a person's difference between the arms exceeds the usual one."""
    target = data.labels.loc[in_second.index]
    design = np.column_stack([np.ones(len(target)), *_design(in_second, covariates)])
    residuals = target - design @ np.linalg.lstsq(design, target.to_numpy())[0]
    share = in_second.mean()
    return pd.Series(residuals * (in_second - share) / (share * (1 - share)))


def _fitted(
    learners: Mapping[str, Learner], model: str, data: Dataset, outcome: pd.Series, fold: Fold, context: FitContext
) -> list[list[float]]:
    relabelled = data.relabelled(outcome.reindex([*outcome.index, *fold.test]))
    [predictions] = cross_validate(learners[model], relabelled, [fold], context, learners)
    return list(predictions.outputs.tolist())


def _interaction(table: pd.DataFrame, in_second: pd.Series, marker: Evidence, common: Evidence) -> Association:
    """The slope of the target on the marker in the second arm, less that in the first."""
    arm, scores, data = in_second.loc[table.index], table.score.to_numpy(), marker.data
    # What the study's own model predicts for both arms is noise here, and taking it out sharpens the test.
    improves = common.contrasts[0].by_row.score.loc[table.index].to_numpy()
    columns = [*_design(arm, marker.covariates), scores, improves]
    product = (arm - arm.mean()).to_numpy() * scores
    target = data.labels.loc[table.index].to_numpy()
    return shared.slope_in_folds(target, product, columns, table, data, marker.variance_factor)


def _verdict(result: Association, names: Sequence[str], data: Dataset, adjusted: str) -> Verdict:
    low, high = result.interval
    claim = "predicts" if result.p_value <= ALPHA else "is not shown to predict"
    return Verdict(
        f"The EEG {claim} the difference between the arms (one-sided {p_text(result.p_value)}), if they were "
        f"randomised. For each standard deviation of the marker, the difference in {data.target.spoken} ({names[1]} "
        f"minus {names[0]}) changes by {result.slope:+.3g} (95% interval {low:.3g} to {high:.3g}){adjusted}."
    )


def _drop_outs(rows: pd.DataFrame, column: str, names: Sequence[str]) -> Text:
    """The flow gives their total, so those in neither arm count as a group too."""
    spellings = {value_key(name): name for name in names}
    arms = [spellings.get(value_key(cell), "") for cell in filled_cells(rows, find_column(rows, column))]
    text = f"There is no rating at follow-up for {counted(len(rows), 'subject')} with a recording"
    if small_groups(rows.index, arms):
        return Text(f"{text}. They are not counted by arm. {WHY_WITHHELD}")
    return Text(f"{text}: {listed(f'{arms.count(name)} with {name}' for name in names)}.")


def _table(result: Association, model: str, names: Sequence[str], rows: pd.DataFrame, data: Dataset) -> Table:
    low, high = result.interval
    row = {
        "model": model,
        "comparator": names[0],
        "arm": names[1],
        "people": data.grouping.people(rows.index).nunique(),
    }
    row |= {"effect": result.slope, "low": low, "high": high, "p_value": result.p_value}
    caption = (
        f"How much the difference in {data.target.spoken} (arm minus comparator) grows with each standard deviation of "
        "the marker, with its 95% interval and one-sided p-value."
    )
    return Table("interaction", caption, pd.DataFrame([row]))


def _plot(rows: pd.DataFrame, names: Sequence[str], data: Dataset) -> Block:
    means = shared.binned_means(rows, data, most_bins=3)
    if means is None:
        return Text(f"The plot of the arms against the marker is not shown. {WHY_WITHHELD}")
    figure, [ax] = new_figure()
    for number, style in enumerate(("o--", "s-")):
        shared.draw_means(ax, means[means.line == number], style, wrapped(names[number], 28))
    ax.set(xlabel="Marker, out of fold (standard deviations)", ylabel=wrapped(capitalised(data.target.spoken), 36))
    ax.legend(frameon=False, fontsize=8)
    caption = (
        f"The mean {data.target.spoken} in each arm, for people from low to high on the marker, with 95% intervals and "
        "before any adjustment. The marker is higher where the model expects a higher value with "
        f"{names[1]} than with {names[0]}. If the marker helps to choose a treatment, the lines cross or diverge."
    )
    numbers = means.assign(line=[names[number] for number in means.line])
    return Plot("arms", caption, figure, numbers.rename(columns={"line": "arm", "x": "marker", "y": "mean"}))
