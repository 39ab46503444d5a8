"""Predict age from the EEG, and ask whether the groups look older or younger than they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import subject_scores
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, NO_CLASS, Figure, class_colour, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.numbers import holm
from eegdx.core.small_cells import WHY_WITHHELD, withheld_groups
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet
from eegdx.learning import Learner
from eegdx.learning.protocols import HasRegression
from eegdx.tabular import TabularLearner

MIN_SUBJECTS = 10


def with_age_as_target(data: Dataset, column: str) -> Dataset:
    """The subjects who have an age, with that age as their label."""
    if column == data.target.name:
        raise UserError(f"The study's target is {column} already. Remove this analysis, or set another data.target.")
    data.require_covariate(column, f"The analysis's age names the column {column!r}")
    ages = data.covariates[column].dropna()
    if len(ages) and not pd.api.types.is_numeric_dtype(ages):
        raise UserError(f"The column {column} holds text, such as {ages.iloc[0]!r}. Give ages as numbers.")
    if len(ages) < MIN_SUBJECTS or ages.nunique() < 2:
        raise UserError(
            f"{len(ages)} subjects have a value of {column}, with {ages.nunique()} different one(s). Predicting it "
            f"needs {MIN_SUBJECTS} or more subjects of different ages. Fill in the column, or remove this analysis."
        )
    return data.relabelled(ages.astype(float), Target(column, "regression"))


def k_folds(split: SplitSettings, data: Dataset) -> SplitSettings:
    """The split as k folds. A locked test leaves most subjects untested, and leave-one-out models barely differ."""
    return split if split.is_k_fold else split.as_k_fold(data)


@dataclass(frozen=True, kw_only=True)
class BrainAge(Analysis):
    """Predicts age from the EEG, and tests whether the gap between predicted and true age goes with the target.

    The folds are stratified by age, and the gaps are corrected for it.
    """

    independent_tests = "The tests of the brain-age gap"

    age: str = "age"
    """The column that holds the age."""
    models: dict[str, Learner] = field(default_factory=dict)
    """The models that predict age, by name.

    By default they are the study's networks and plain XGBoost models, or if it has none, XGBoost on `features`.
    """
    features: FeatureSet | None = None
    """The features of that XGBoost model. Null takes the study's."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        aged = with_age_as_target(data, self.age)
        for name, learner in self._learners(learners).items():
            if self.age in learner.covariates():
                raise UserError(
                    f"The brain-age model {name} is given {self.age}, which it should predict. Take it out."
                )
            if name not in learners or self.models:
                learner.check(aged, {})

    def named_columns(self) -> Sequence[str]:
        return [self.age, *(name for learner in self.models.values() for name in learner.columns() or ())]

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data, target = study.data, study.data.target
        aged, learners = with_age_as_target(data, self.age), self._learners(study.learners)
        child = study.child(folder.name, aged, learners, k_folds(study.split, aged))
        groups = data.labels if target.is_regression else data.labels.map(dict(enumerate(target.classes)))
        by_model = {name: gaps(_out_of_fold(child, name)).assign(group=groups) for name in learners}
        subjects = _stacked(by_model)
        scores = subject_scores(child).reset_index()
        study.log({f"brain_age/{row.model}/{row.metric}": row.value for row in scores.itertuples()})
        caption = "Out-of-fold predictions of age, and the gap from what is predicted for others of the same age."
        withheld = []
        if not target.is_regression:
            caption += " A point does not show its class, since an age can single a person out. Stars are class means."
            withheld = withheld_groups(data.grouping.people(aged.subjects), groups[aged.subjects])
        if withheld:
            caption += f" {WHY_WITHHELD}"
        blocks = [
            Text(self._coverage(groups, aged, [name for name in study.learners if name not in learners])),
            Table("scores", "How well each model predicts age, with 95% intervals.", scores),
            Plot("subjects", caption, brain_age_figure(subjects, target, withheld), subjects),
            *_tests(by_model, target, withheld),
        ]
        methods = (
            f"Age was predicted in {child.split.folds} age-stratified folds. The brain-age gap was corrected by a "
            "polynomial in age fitted to the other folds' subjects, and "
        ) + (
            f"its rank correlation with {target.name} was tested with age as a covariate."
            if target.is_regression
            else "groups were compared by a Kruskal-Wallis test with age as a covariate"
            + ("." if target.is_binary else ", and in pairs with Holm's correction.")
        )
        return Section("Brain age", "confounds", blocks, methods)

    def _learners(self, study_learners: Mapping[str, Learner]) -> dict[str, Learner]:
        if self.models:
            return self.models
        found: dict[str, Learner] = {}
        for name, learner in study_learners.items():
            regression = learner.as_regression() if isinstance(learner, HasRegression) else None
            if regression and regression not in found.values():
                found[name] = regression
        return found or {"age_xgboost": TabularLearner(features=self.features, shrink=False)}

    def _coverage(self, groups: pd.Series, aged: Dataset, skipped: Sequence[str]) -> str:
        text, lacking = f"{len(aged)} of {len(groups)} subjects have an age.", groups.drop(aged.subjects)
        if len(lacking):
            counts = ", ".join(f"{name} {count}" for name, count in lacking.value_counts().items())
            text += f" Left out without one: {len(lacking)}"
            text += "." if pd.api.types.is_numeric_dtype(groups) else f" ({counts})."
        if skipped and not self.models:
            text += f" Not retrained on age: {', '.join(skipped)}."
        return text


def _out_of_fold(child: TrainedStudy, model: str) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            {"repeat": s.fold.repeat, "fold": s.fold.index, "subject": p.subjects, "predicted_age": p.outputs[:, 0]}
        )
        for s in child.stored(model)
        for p in [s.predictions()]
    ]
    return pd.concat(parts, ignore_index=True).assign(age=lambda rows: rows.subject.map(child.data.labels))


def _tests(by_model: Mapping[str, pd.DataFrame], target: Target, withheld: Sequence[str]) -> list[Block]:
    rows = []
    for model, own in by_model.items():
        design = own.group.rank() if target.is_regression else pd.get_dummies(own.group)
        rows.append((model, *rank_test(own.corrected_gap, design, own.age), rank_test(own.gap, design)[1]))
    tests = pd.DataFrame(rows, columns=["model", "statistic", "p_value", "uncorrected_p"])
    caption = (
        f"Is the corrected gap related to {target.name}? "
        f"{'Rank correlation test' if target.is_regression else 'Kruskal-Wallis test'}, with age as a covariate. The "
        f"uncorrected p tests the raw gap, as many publications do. It tends to be small whenever {target.name} is "
        "related to age."
    )
    blocks: list[Block] = [Table("tests", caption, tests)]
    if target.is_regression:
        return blocks
    by_model = {model: own[~own.group.isin(withheld)] for model, own in by_model.items()}
    summaries = {
        model: own.groupby("group").agg(
            subjects=("age", "size"),
            age=("age", "mean"),
            gap=("gap", "mean"),
            corrected_gap=("corrected_gap", "mean"),
            sd=("corrected_gap", "std"),
        )
        for model, own in by_model.items()
    }
    caption = "Mean age and gaps by group, with the corrected gap's SD."
    blocks.append(Table("groups", f"{caption} {WHY_WITHHELD}" if withheld else caption, _stacked(summaries)))
    if any(len(summary) > 2 for summary in summaries.values()):
        pairs = _stacked({model: pairwise_tests(own).set_index("first") for model, own in by_model.items()})
        blocks.append(Table("pairs", "The same test for every two groups, with Holm's correction.", pairs, rows=30))
    return blocks


def _stacked(by_model: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_model, names=["model"]).reset_index()


_SUBJECTS_PER_TERM = 20
_MAX_DEGREE = 3


def gaps(predictions: pd.DataFrame) -> pd.DataFrame:
    """From out-of-fold rows (`repeat, fold, subject, age, predicted_age`) to a row per subject with both gaps.

    Predictions shrink towards the mean age, so young people seem older and old people younger. The corrected gap is a
    subject's predicted age minus the age that is predicted for the other folds' subjects of the same true age.
    """
    expected = pd.Series(np.nan, predictions.index)
    for (repeat, fold), own in predictions.groupby(["repeat", "fold"]):
        others = predictions[(predictions["repeat"] == repeat) & (predictions.fold != fold)]
        known = others.age.to_numpy()
        curve = np.linalg.lstsq(_age_terms(known, known), others.predicted_age)[0]
        expected[own.index] = _age_terms(own.age.to_numpy(), known) @ curve
    predicted = predictions.predicted_age
    table = predictions.assign(gap=predicted - predictions.age, corrected_gap=predicted - expected)
    return table.groupby("subject")[["age", "predicted_age", "gap", "corrected_gap"]].mean()


def rank_test(values: ArrayLike, design: ArrayLike, ages: ArrayLike | None = None) -> tuple[float, float]:
    """The statistic H and the p-value of a regression of the ranks of `values` on the columns of `design`.

    For groups, and without `ages`, this is the Kruskal-Wallis test. With `ages`, age is a covariate. The plain test
    on corrected gaps would be far too conservative, because the correction also removes some of the groups' chance
    differences.
    """
    from scipy import stats

    ranks = stats.rankdata(values)
    base = np.ones((len(ranks), 1)) if ages is None else _age_terms(np.asarray(ages), np.asarray(ages))
    (before, used), (after, needed) = (_residual(ranks, x) for x in (base, np.c_[base, np.asarray(design, float)]))
    if needed == used or before < 1e-9:
        return np.nan, np.nan
    statistic = max(0.0, (len(ranks) - used) * (1 - after / before))
    return statistic, float(stats.chi2.sf(statistic, needed - used))


def pairwise_tests(subjects: pd.DataFrame) -> pd.DataFrame:
    """For every two values of `group`: the rank test of `corrected_gap`, and its p after Holm's correction."""
    rows = []
    for first, second in combinations(sorted(subjects.group.unique()), 2):
        pair = subjects[subjects.group.isin([first, second])]
        means = pair.groupby("group").corrected_gap.mean()
        test = rank_test(pair.corrected_gap, pair.group == first, pair.age)
        rows.append((first, second, means[first] - means[second], *test))
    table = pd.DataFrame(rows, columns=["first", "second", "difference", "statistic", "p_value"])
    return table.assign(p_holm=holm(table.p_value))


def _age_terms(ages: Floats, known: Floats) -> Floats:
    """Polynomial terms of age, since the EEG changes fastest in childhood. They are flat beyond the `known` ages."""
    low, high = known.min(), known.max()
    scaled = 2 * (np.clip(ages, low, high) - low) / ((high - low) or 1) - 1
    return np.polynomial.legendre.legvander(scaled, np.clip(len(known) // _SUBJECTS_PER_TERM, 1, _MAX_DEGREE))


def _residual(values: Floats, design: Floats) -> tuple[float, int]:
    """The residual sum of squares, and the rank of the design."""
    weights, _, rank, _ = np.linalg.lstsq(design, values)
    return float(np.square(values - design @ weights).sum()), int(rank)


def brain_age_figure(subjects: pd.DataFrame, target: Target, withheld: Sequence[str]) -> Figure:
    """For each model, predicted against true age, and the corrected gap by `group`, which holds the target."""
    figure, axes = new_figure(2 * subjects.model.nunique(), columns=2)
    for (model, rows), left, right in zip(subjects.groupby("model", sort=False), axes[::2], axes[1::2], strict=True):
        left.axline((rows.age.mean(),) * 2, slope=1, **CHANCE)
        left.set(title=str(model), xlabel="Age", ylabel="Predicted age")
        right.axhline(0, **CHANCE)
        right.set(title=str(model), xlabel=target.name, ylabel="Corrected gap")
        left.scatter(rows.age, rows.predicted_age, s=10, color=NO_CLASS, alpha=0.6)
        if target.is_regression:
            right.scatter(rows.group, rows.corrected_gap, s=10, color=NO_CLASS)
            continue
        names = [name for name in target.classes if name in set(rows.group) and name not in withheld]
        for place, name in enumerate(names):
            group, colour = rows[rows.group == name], class_colour(name, target.classes)
            left.scatter(group.age.mean(), group.predicted_age.mean(), s=160, marker="*", color=colour, label=name)
            style: dict[str, Any] = {"boxprops": {"facecolor": colour}, "medianprops": {"color": "black"}}
            right.boxplot(
                group.corrected_gap, positions=[place], widths=0.5, showfliers=False, patch_artist=True, **style
            )
        right.set_xticks(range(len(names)), names)
        if names:
            left.legend(frameon=False, fontsize=8)
    return figure
