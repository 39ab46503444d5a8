"""Would more subjects help: a learning curve, and the cohort that a wanted width of interval needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold, subject_scores
from eegdx.core.errors import UserError, require
from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.progress import log
from eegdx.core.words import counted, listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import METRICS, headline_name, intervals, metric_name, metric_title, metrics_for
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.sample_size import check_width, subjects_needed
from eegdx.evaluation.splits import Fold, inner_split
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate

_MOST_DRAWS = 100


@dataclass(frozen=True, kw_only=True)
class LearningCurve(Analysis):
    """Trains each model again on parts of every fold's training subjects, and tests it on that fold's test subjects."""

    models: tuple[str, ...] = ()
    """The models to train again. By default, all."""
    fractions: tuple[float, ...] = (0.25, 0.5, 0.75)
    """The shares of the training subjects to train on. The study's own models give the point for all of them."""
    draws: int = 3
    """How many random parts of each size are averaged."""

    def __post_init__(self) -> None:
        valid = bool(self.fractions) and all(0 < each < 1 for each in self.fractions)
        require("fractions", self.fractions, valid, "one or more shares above 0 and below 1")
        require("draws", self.draws, 1 <= self.draws <= _MOST_DRAWS, f"a number from 1 to {_MOST_DRAWS}")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        metric, models = headline_name(study.data.target), chosen_models(self.models, study.learners)
        parts = {fraction: self._parts(study, fraction) for fraction in sorted(set(self.fractions))}
        rows, failed = [], []
        for model in models:
            points = {fraction: _refitted(study, model, fraction, draws) for fraction, draws in parts.items()}
            for fraction, predictions in (points | {1.0: out_of_fold(study, model)}).items():
                if predictions is None:
                    failed.append(f"{model} at {fraction:.0%}")
                    continue
                folds = [fold for draw in parts.get(fraction, [study.folds]) for fold in draw]
                size = np.mean([study.data.grouping.people(fold.train + fold.validation).nunique() for fold in folds])
                score = intervals(predictions, study.data.labels, study.data.target, study.context.seed).loc[metric]
                rows.append({"model": model, "fraction": fraction, "subjects": size, "metric": metric, **score})
        table = pd.DataFrame(rows)
        blocks: list[Block] = [
            Text(
                "A curve that still rises at its right end suggests that more subjects would give a better model. The "
                "curve says nothing certain about sizes beyond this cohort's."
            ),
            _curves(table, metric),
        ]
        if failed:
            blocks.append(Text(f"These could not be fitted, as happens with too few subjects: {listed(failed)}."))
        methods = (
            f"For the learning curve, models were fitted again on {listed(f'{each:.0%}' for each in parts)} of each "
            f"fold's training subjects, in {counted(self.draws, 'stratified draw')}, and evaluated on the same "
            "test subjects."
        )
        return Section("Would more subjects help?", "clinical", blocks, methods, provisional=bool(failed))

    def _parts(self, study: TrainedStudy, fraction: float) -> list[list[Fold]]:
        seeds = np.random.default_rng(study.context.seed).integers(2**31 - len(study.folds), size=self.draws).tolist()
        return [[_smaller(study, fold, fraction, seed + fold.index) for fold in study.folds] for seed in seeds]


def _smaller(study: TrainedStudy, fold: Fold, fraction: float, seed: int) -> Fold:
    """Stratified, with people and families whole. A part of whole sites would be few sites, so sites are thinned."""
    data, grouping = study.data, study.data.grouping
    drawn = grouping.without_groups() if grouping.has_large_groups else grouping
    _, kept = inner_split(data.labels.loc[[*fold.train, *fold.validation]], data.target, fraction, seed, drawn)
    if not kept:
        return replace(fold, train=(), validation=())
    share = study.split.validation_fraction
    train, validation = inner_split(data.labels.loc[list(kept)], data.target, share, seed, grouping)
    return replace(fold, train=train, validation=validation)


def _refitted(study: TrainedStudy, model: str, fraction: float, draws: Sequence[Sequence[Fold]]) -> Predictions | None:
    """The draws count as repeats. None if the model cannot be fitted on some part."""
    fit = partial(_fit_and_test, study.learners, model, study.data, study.context)
    tasks = {f"{fraction}/{n}/{fold.index}": partial(fit, fold) for n, draw in enumerate(draws) for fold in draw}
    if not all(fold.train for draw in draws for fold in draw):
        return None
    try:
        results = study.compute(tasks, f"{model} on {fraction:.0%} of the subjects", [model]).values()
    except UserError as error:
        log.warning("%s cannot be fitted on %.0f%% of the training subjects. %s", model, 100 * fraction, error)
        return None
    parts = [
        Predictions(tuple(each["subjects"]), each["kind"], np.array(each["outputs"]), np.array(each["predicted"]))
        for each in results
    ]
    return Predictions.pooled(parts).grouped(study.data.grouping)


def _fit_and_test(
    learners: Mapping[str, Learner], model: str, data: Dataset, context: FitContext, fold: Fold
) -> dict[str, Any]:
    [made] = cross_validate(learners[model], data, [fold], context, learners)
    arrays = {"outputs": made.outputs.tolist(), "predicted": made.predicted.tolist()}
    return {"subjects": list(made.subjects), "kind": made.kind, **arrays}


def _curves(table: pd.DataFrame, metric: str) -> Plot:
    models = table.groupby("model", sort=False)
    figure, axes = new_figure(models.ngroups, columns=4, size=(3.0, 2.7))
    for ax, (model, rows) in zip(axes, models, strict=True):
        ax.axhline(rows.chance.iloc[0], **CHANCE)
        ax.errorbar(rows.subjects, rows.value, [rows.value - rows.low, rows.high - rows.value], marker="o", capsize=2)
        ax.set(xlabel="Training subjects", ylabel=metric_title(metric), title=model, xlim=(0, None))
        if ax is not axes[0]:
            ax.sharey(axes[0])
    axes[0].set_ylim(min(table.low.min(), table.chance.min()) - 0.03, 1.03)
    caption = f"{metric_title(metric)} by the number of training subjects, with 95% intervals. Dotted is chance."
    return Plot("learning_curve", caption, figure, table)


@dataclass(frozen=True, kw_only=True)
class SampleSize(Analysis):
    """How many subjects a next study needs, for 95% intervals of the wanted width around metrics like this study's."""

    models: tuple[str, ...] = ()
    """The models to plan for. By default, all."""
    width: float = 0.1
    """The wanted width of the interval, from its lower end to its upper end, in the metric's unit."""

    def __post_init__(self) -> None:
        check_width(self.width)

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        target, scores, rows = study.data.target, subject_scores(study), []
        # With two classes the rates of each say more than their mean, and with more they are means themselves.
        needless = ("balanced_accuracy",) if target.is_binary else ("sensitivity", "specificity")
        metrics = [name for name in metrics_for("planning", target) if name not in needless]
        shares = (0.5, 0.5) if target.is_regression else study.data.labels.value_counts(normalize=True).sort_index()
        for model in chosen_models(self.models, study.learners):
            for metric in metrics:
                value, low, high = scores.loc[(model, metric), ["value", "low", "high"]]
                if np.isnan(value):
                    continue
                # Intervals are widest in the middle of a metric's range.
                hardest = float(np.clip(np.mean(METRICS[metric].limits), low, high))
                for assumed, expected in (("as found", value), ("cautious", hardest)):
                    needed = partial(subjects_needed, metric, expected, self.width, list(shares))
                    rows.append((model, metric_name(metric), assumed, round(expected, 3), needed(True), needed(False)))
        columns = ["model", "metric", "assumed", "expected_score", "cross_validated_study", "new_test_cohort"]
        text = (
            f"The table gives the number of subjects in all whose 95% interval is {self.width:g} wide, for a study in "
            "five folds and for testing a finished model on a new cohort. It assumes unrelated subjects with one label "
            f"each{'' if target.is_regression else ', and classes in the same shares as here'}. The metric's true "
            "value is not known, so the cautious rows assume the value within this study's interval that needs the "
            "most subjects."
        )
        table = Table("sample_size", "Subjects needed.", pd.DataFrame(rows, columns=columns), rows=120)
        return Section("How many subjects are needed?", "clinical", [Text(text), table])
