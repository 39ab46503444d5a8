"""Brain age as a child study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.brain_age.gap import gaps, pairwise_tests, rank_test
from eegdx.analyses.brain_age.task import k_folds, with_age_as_target
from eegdx.analyses.models import subject_scores
from eegdx.core.errors import UserError
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.features import FeatureSet
from eegdx.learning import Learner
from eegdx.tabular import TabularLearner


@dataclass(frozen=True, kw_only=True)
class BrainAge(Analysis):
    """Trains regressions on age in age-stratified folds, and tests their corrected gaps against the study's target."""

    age: str = "age"
    models: dict[str, Learner] = field(default_factory=dict)
    """By default the study's networks and plain XGBoost models. If it has none, XGBoost on `features`."""
    features: FeatureSet | None = None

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
        from eegdx.analyses.brain_age.figures import brain_age_figure

        data, target = study.data, study.data.target
        aged, learners = with_age_as_target(data, self.age), self._learners(study.learners)
        child = study.child(folder.name, aged, learners, k_folds(study.split))
        groups = data.labels if target.is_regression else data.labels.map(dict(enumerate(target.classes)))
        by_model = {name: gaps(_out_of_fold(child, name)).assign(group=groups) for name in learners}
        subjects = _stacked(by_model)
        scores = subject_scores(child).reset_index()
        study.log({f"brain_age/{row.model}/{row.metric}": row.value for row in scores.itertuples()})
        caption = "Out-of-fold predictions of age, and the gap from what is predicted for others of the same age."
        blocks = [
            Text(self._coverage(groups, aged, [name for name in study.learners if name not in learners])),
            Table("scores", "How well each model predicts age, with 95% intervals.", scores),
            Plot("subjects", caption, brain_age_figure(subjects, target), subjects),
            *_tests(by_model, target),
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
            if (regression := learner.as_regression()) and regression not in found.values():
                found[name] = regression
        return found or {"age_xgboost": TabularLearner(features=self.features)}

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


def _tests(by_model: Mapping[str, pd.DataFrame], target: Target) -> list[Block]:
    rows = []
    for model, own in by_model.items():
        design = own.group.rank() if target.is_regression else pd.get_dummies(own.group)
        rows.append((model, *rank_test(own.corrected_gap, design, own.age), rank_test(own.gap, design)[1]))
    tests = pd.DataFrame(rows, columns=["model", "statistic", "p_value", "uncorrected_p"])
    caption = (
        f"Does the corrected gap go with {target.name}? "
        f"{'Rank correlation test' if target.is_regression else 'Kruskal-Wallis test'}, with age as a covariate. The "
        f"uncorrected p tests the raw gap, as many publications do. It is small whenever {target.name} goes with age."
    )
    blocks: list[Block] = [Table("tests", caption, tests)]
    if target.is_regression:
        return blocks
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
    blocks.append(Table("groups", "Mean age and gaps by group, with the corrected gap's SD.", _stacked(summaries)))
    if any(len(summary) > 2 for summary in summaries.values()):
        pairs = _stacked({model: pairwise_tests(own).set_index("first") for model, own in by_model.items()})
        blocks.append(Table("pairs", "The same test for every two groups, with Holm's correction.", pairs, rows=30))
    return blocks


def _stacked(by_model: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_model, names=["model"]).reset_index()
