"""Train and score the models again with a confound removed, in each of several ways."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.confounds.control_results import MATCHED, TITLE, Remains, random_like
from eegdx.analyses.confounds.names import NO_CONFOUNDS, child_name, chosen_confounds
from eegdx.analyses.confounds.residuals import has_only_features, leak_check, residualised
from eegdx.analyses.confounds.subsets import Range, having, is_enough, matched, of_classes, without_small_classes
from eegdx.analyses.models import chosen_models, subject_scores
from eegdx.core.errors import UserError, require
from eegdx.core.findings import Section
from eegdx.core.io.files import digest
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.variables import variable_name
from eegdx.evaluation.inference.matching import equal_size_sample, groups_of
from eegdx.evaluation.metrics import ControlledMetric, intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, can_split, split_dataset, unseen_categories
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate
from eegdx.tabular import Residualisation

_DEGREES = {1: "linear", 2: "quadratic"}


@dataclass(frozen=True, kw_only=True)
class ConfoundControls(Analysis):
    """Trains the models again with a confound regressed out, narrowed to a range, or matched between the classes.

    A control that drops subjects stands beside random subsamples of the same size.
    """

    models: tuple[str, ...] = ()
    """By default all, but networks only where the result can change the study's conclusion. Named ones always train."""
    confounds: tuple[str, ...] = ()
    """By default `data.confounds` and the variables that the audit flagged."""
    residualise: tuple[int, ...] = (1, 2)
    """The degrees to regress out of the features: 1 is linear and 2 quadratic."""
    raw_residuals: bool = False
    """Also residualise without the normal transform, as is usual in papers. It can leak the confound to trees."""
    ranges: dict[str, Range | None] = field(default_factory=dict)
    """Windows of a numeric confound to train inside, by name, as in `adults: {confound: age, low: 18, high: 70}`."""
    match: bool = True
    """Whether to train on sets of subjects, one of each class, who are matched in the confound."""
    caliper: float = 0.2
    """How far matched subjects may lie apart, in within-class standard deviations."""
    min_per_class: int = 10
    """A class with fewer subjects in a range or a matched sample is left out of it."""
    subsamples: int = 20
    """How many random subsamples of the same size are trained on, for models without a network."""
    network_subsamples: int = 1
    """How many such subsamples networks are trained on. 0 trains them on none."""
    metric: ControlledMetric | None = None
    """The metric in the figure and the verdict. Null is AUC, or r in regression. The table always has both."""

    def __post_init__(self) -> None:
        if not set(self.residualise) <= set(_DEGREES):
            raise UserError(f"residualise is {list(self.residualise)}. List 1 (linear), 2 (quadratic), both or none.")
        for name, least in (("caliper", 0), ("min_per_class", 2), ("subsamples", 0), ("network_subsamples", 0)):
            if not getattr(self, name) >= least:
                raise UserError(f"{name} is {getattr(self, name)}. Set {least} or more.")
        for name in ("subsamples", "network_subsamples"):
            require(name, getattr(self, name), getattr(self, name) <= 10_000, "at most 10,000")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)
        chosen_confounds(self.confounds, confounds, data)
        if self.metric and data.target.is_regression:
            raise UserError(f"metric is {self.metric}, but {data.target.name} has no classes. Leave it out.")
        for window in filter(None, self.ranges.values()):
            window.check(data)

    def named_columns(self) -> Sequence[str]:
        return self.confounds

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        confounds = chosen_confounds(self.confounds, study.confounds, study.data)
        windows = {name: window for name, window in self.ranges.items() if window}
        if not (named := list(dict.fromkeys([*confounds, *(window.confound for window in windows.values())]))):
            return Section(TITLE, "confounds", [NO_CONFOUNDS])
        remains = Remains(study, chosen_models(self.models, study.learners), named, self.metric)
        least, seed = self._least(study), study.context.seed
        for confound in named:
            known = having(study.data, confound)
            remains.add_uncontrolled(confound)
            if confound in confounds:
                self._residualise(remains, folder, confound, without_small_classes(known, _splittable(study)))
            for name, window in windows.items():
                if window.confound == confound:
                    self._retrain(remains, folder, confound, f"range {name}", window.of(known, least))
            if self.match and confound in confounds:
                self._retrain(remains, folder, confound, MATCHED, matched(known, confound, self.caliper, least, seed))
        return Section(TITLE, "confounds", remains.blocks(), self._methods(remains))

    def _least(self, study: TrainedStudy) -> int:
        return max(self.min_per_class, _splittable(study))

    def _residualise(self, remains: Remains, folder: Path, confound: str, data: Dataset) -> None:
        study, values = remains.study, data.covariates[confound]
        models = [model for model in remains.models if has_only_features(study.learners[model])]
        if not (models and self.residualise and values.nunique() > 1):
            return
        if not _can_train(study, data, _splittable(study)):
            remains.add_too_few(confound, "residuals", len(data))
            return
        curved = pd.api.types.is_numeric_dtype(values) and values.nunique() > 2
        variants = {
            f"{'' if normalise else 'raw '}{_DEGREES[degree]} residuals": Residualisation(
                confounds=(confound,), degree=degree, normalise=normalise
            )
            for normalise in (True, False)[: 1 + self.raw_residuals]
            for degree in (sorted(set(self.residualise)) if curved else [1])
        }
        for control, how in variants.items():
            learners = {model: residualised(study.learners[model], how) for model in models}
            child = study.child(child_name(folder, confound, *control.split()), data, learners)
            remains.add_child(confound, control, child)
            remains.unseen[confound] = unseen_categories(values, child.folds)
        remains.leaks += [row for model in models for row in leak_check(study, model, data, confound, variants)]

    def _retrain(self, remains: Remains, folder: Path, confound: str, control: str, subset: Dataset) -> None:
        study = remains.study
        remains.add_balance(confound, control, subset)
        if not _can_train(study, subset, self._least(study)):
            remains.add_too_few(confound, control, len(subset))
            return
        learners = {model: study.learners[model] for model in remains.models}
        # What the user has asked for by name, a model or a range, is always trained.
        optional = [
            m for m, learner in learners.items() if learner.uses_trainer() and control == MATCHED and not self.models
        ]
        if optional and (inseparable := remains.inseparable):
            names, target = listed(map(variable_name, inseparable), "or"), study.data.target.spoken
            why = f"This cohort cannot separate {names} from {target}, so no result could change the conclusion."
            remains.add_not_run(confound, control, optional, why)
            learners, optional = {model: learner for model, learner in learners.items() if model not in optional}, []
        if not learners:
            return
        child = study.child(child_name(folder, confound, *control.split(" ", 1)), subset, learners)
        remains.add_child(confound, control, child)
        pool = of_classes(having(study.data, confound), subset.target.classes)
        if len(subset) == len(pool):
            return
        spared = optional if self.network_subsamples and remains.stay_above_chance(confound, control, optional) else []
        if spared:
            why = "They stay above chance after matching, so there is no failure for the smaller sample to explain."
            remains.add_not_run(confound, random_like(control), spared, why)
        self._subsample(remains, folder, confound, control, subset, pool, [m for m in learners if m not in spared])

    def _subsample(
        self,
        remains: Remains,
        folder: Path,
        confound: str,
        control: str,
        subset: Dataset,
        pool: Dataset,
        models: Sequence[str],
    ) -> None:
        """Random draws from `pool` with the size and class counts of `subset`. They keep the confound."""
        study, words = remains.study, (confound, *control.split(" ", 1))
        learners = {model: study.learners[model] for model in models}

        def sample(number: int) -> Dataset:
            groups = groups_of(pool.labels, pool.target)
            return pool.select(equal_size_sample(groups, subset.subjects, study.context.seed, number))

        def samples(count: int) -> dict[int, Dataset]:
            """A draw can leave a class with too few groups for the study's split."""
            drawn = {number: sample(number) for number in range(count)}
            return {
                n: subsample for n, subsample in drawn.items() if can_split(subsample, study.split, study.context.seed)
            }

        # As child studies, networks' folds spread over the workers and resume, and ensembles reuse their members.
        count = self.network_subsamples if any(learner.uses_trainer() for learner in learners.values()) else 0
        children = [
            study.child(child_name(folder, *words, "random", str(n)), subsample, learners)
            for n, subsample in samples(count).items()
        ]
        for model, learner in learners.items():
            if learner.uses_trainer():
                draws = [subject_scores(child).loc[model].reset_index() for child in children]
            else:
                task = partial(_cross_validated, learner, study.learners, study.split, study.context)
                key = f"subsample with intervals/{digest([pool.subjects, subset.subjects])}"
                tasks = {
                    f"{key}/{number}": partial(task, subsample)
                    for number, subsample in samples(self.subsamples).items()
                }
                computed = study.compute(tasks, f"Subsamples of {len(subset)} for {model}", [model])
                draws = list(map(pd.DataFrame, computed.values()))
            if draws:
                remains.add_subsamples(confound, control, model, subset, pd.concat(draws))

    def _methods(self, remains: Remains) -> str:
        controls = " ".join(row["control"] for row in remains.rows)
        steps = {
            "within": "evaluating the models within strata",
            "residuals": "regressing each confound out of the features inside each fold",
            "range": "retraining on a restricted range",
            MATCHED: f"retraining on subjects matched by category or within {self.caliper:g} standard deviations",
            "size": "retraining on random subsamples of the same size",
        }
        done = [text for word, text in steps.items() if word in controls]
        confounds = listed(map(variable_name, remains.confounds))
        return f"The analysis controlled for {confounds} by {listed(done)}." if done else ""


def _splittable(study: TrainedStudy) -> int:
    """The fewest subjects of a class that the study's scheme can split."""
    return max(4, study.split.least_per_class)


def _can_train(study: TrainedStudy, data: Dataset, least: int) -> bool:
    return is_enough(data, least) and can_split(data, study.split, study.context.seed)


def _cross_validated(
    learner: Learner, others: Mapping[str, Learner], split: SplitSettings, context: FitContext, data: Dataset
) -> dict[Hashable, Any]:
    folds = split_dataset(data, split, context.seed)
    predictions = Predictions.pooled(cross_validate(learner, data, folds, context, others))
    return intervals(predictions, data.labels, data.target, context.seed).reset_index().to_dict("list")
