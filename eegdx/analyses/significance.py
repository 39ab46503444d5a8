"""Permutation tests of a study's models, with refitting where the budget allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold, tested_subjects
from eegdx.core.errors import UserError, require
from eegdx.core.figures import COLOURS, new_figure
from eegdx.core.files import digest
from eegdx.core.findings import Plot, Section, Table, Text, Verdict
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.progress import log
from eegdx.core.words import listed, metric_name, with_p
from eegdx.data.dataset import Dataset
from eegdx.evaluation.permutation import (
    ALPHA,
    FIXED,
    FLIPPED,
    LEAST_FIXED,
    REFITTED,
    WIDENED,
    Metric,
    Permuted,
    Within,
    shuffled,
)
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.evaluation.strata import Strata
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate

MAX_PERMUTATIONS = 1_000_000
_BLOCK = 10


@dataclass(frozen=True, kw_only=True)
class Permuting(Analysis):
    """The settings that all permutation tests share."""

    models: tuple[str, ...] = ()
    """By default, all."""
    permutations: int = 199
    """The fixed-score test, which costs nothing, takes at least 1,999."""
    refit: Literal["auto", "always", "never"] = "auto"
    """`auto` refits while the projected time fits the budget, and else shuffles labels against fixed scores."""
    budget: float = 3.0
    """Minutes of one core for each model."""

    def __post_init__(self) -> None:
        if self.permutations < 19:
            raise UserError(f"permutations is {self.permutations}, so p could never reach 0.05. Set 19 or more.")
        require(
            "permutations", self.permutations, self.permutations <= MAX_PERMUTATIONS, f"at most {MAX_PERMUTATIONS:,}"
        )
        if not self.budget >= 0:
            raise UserError(f"budget is {self.budget}. Set a number of minutes, 0 or more.")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)

    def permute(
        self, study: TrainedStudy, model: str, strata: Strata, metric: Metric, what: str, spent: float = 0.0
    ) -> Permuted:
        """Shuffle labels within `strata`. `spent` is how much of the model's budget is gone."""
        data, within = study.data, Within(out_of_fold(study, model), study.data.labels, strata)
        scores = within.scores(metric)
        can_shuffle = np.isfinite(scores).any() and not within.divides_units
        minutes = self._refitting_minutes(study, model, spent) if can_shuffle else None
        if minutes is None:
            return within.fixed_score_test(metric, max(self.permutations, LEAST_FIXED), study.context.seed)
        if np.isfinite(minutes):
            log.info("Refitting %s %s: about %.0f s", model, what, max(1, 60 * minutes / study.workers))
        task = partial(_refitted, study.learners, model, data, study.split, study.context, strata, metric)
        numbers, size = range(self.permutations), _BLOCK if np.isfinite(minutes) else 1
        key = f"{what}/{metric}/{digest([strata.codes.to_dict(), strata.graded.to_dict()])}"
        tasks = {f"{key}/{block}": partial(task, block) for block in (numbers[n : n + size] for n in numbers[::size])}
        blocks = study.compute(tasks, f"Permuting {model} {what}", [model])
        return Permuted(metric, scores, np.concatenate(list(blocks.values())), REFITTED, minutes)

    def _refitting_minutes(self, study: TrainedStudy, model: str, spent: float) -> float | None:
        # No label of a single test set has touched the model, so there fixed scores give the exact test.
        if self.refit == "never" or len(study.folds) == 1:
            return None
        subjects = len(study.folds[0].train) + len(study.folds[0].validation)
        fits = self.permutations * len(study.folds)
        minutes = fits * study.learners[model].fit_seconds(subjects, study.data) / 60
        if self.refit == "always" or spent + minutes <= self.budget:
            return minutes
        if np.isfinite(spent + minutes):
            log.info(
                "Refitting %s would overrun its budget of %g core-minutes. Using fixed scores.", model, self.budget
            )
        return None


def describe_tests(table: pd.DataFrame) -> str:
    """For the methods paragraph: which test ran for which model."""
    how = {
        REFITTED: "the whole pipeline was refitted for each",
        FIXED: "the test subjects' scores were held fixed",
        WIDENED: "the out-of-fold scores were held fixed, and the null's variance doubled since folds share subjects",
        FLIPPED: "the scores were held fixed, and the sign of each group's or person's share of the statistic was "
        "drawn anew, since their rows lie in different strata",
    }
    return " ".join(
        f"For {listed(rows.model.unique())}, there were {rows.permutations.iloc[0]} permutations and {how[test]}."
        for test in how
        if len(rows := table[table.test == test])
    )


def _refitted(
    learners: Mapping[str, Learner],
    model: str,
    data: Dataset,
    split: SplitSettings,
    context: FitContext,
    strata: Strata,
    metric: Metric,
    numbers: range,
) -> list[list[float]]:
    scores = []
    for number in numbers:
        labels = shuffled(data.labels, strata.codes, context.seed, number, data.grouping)
        # Folds are stratified by label, so they are part of the pipeline that is repeated.
        relabelled = data.relabelled(labels)
        folds = split_dataset(relabelled, split, context.seed)
        predictions = cross_validate(learners[model], relabelled, folds, context, learners)
        scores.append(Within(Predictions.pooled(predictions), labels, strata).scores(metric).tolist())
    return scores


TABLE = "permutation_test"


@dataclass(frozen=True, kw_only=True)
class PermutationTest(Permuting):
    """Tests each model against chance, one-sided, and controls the false discovery rate over the models."""

    metric: Metric | None = None
    """By default AUC, or R² in regression."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        super().check(data, learners, confounds)
        self._metric(data)

    def test(self, study: TrainedStudy, model: str) -> Permuted:
        everyone = Strata.of_everyone(tested_subjects(study))
        return self.permute(study, model, everyone, self._metric(study.data), "against chance")

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        results = {model: self.test(study, model) for model in chosen_models(self.models, study.learners)}
        table = chance_table([chance_row(model, result) for model, result in results.items()])
        study.log({f"permutation/{model}/p_value": result.p_value for model, result in results.items()})
        name = metric_name(self._metric(study.data))
        caption = f"Each model's {name} against shuffled labels. q controls the false discovery rate over the models."
        return Section(
            "Better than chance?",
            "performance",
            [Text(chance_verdict(table).text), Table(TABLE, caption, table), _plot(results, name)],
            f"Each model's {name} was tested against chance by one-sided permutation of the subjects' labels, with "
            f"Benjamini and Hochberg's correction over models. {describe_tests(table)}",
        )

    def _metric(self, data: Dataset) -> Metric:
        possible: Sequence[Metric] = (
            ("r2", "r") if data.target.is_regression else ("auc", "balanced_accuracy", "accuracy")
        )
        if self.metric and self.metric not in possible:
            raise UserError(
                f"metric is {self.metric}, but the task is {data.target.task}. Set {' or '.join(possible)}."
            )
        return self.metric or possible[0]


def chance_row(model: str, result: Permuted) -> dict[str, Any]:
    found = {"model": model, "metric": result.metric, "score": result.score, "null_mean": result.null.mean()}
    return found | {"p_value": result.p_value, "test": result.test, "permutations": result.permutations}


def chance_table(rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).drop(columns="q_value", errors="ignore")
    table.insert(5, "q_value", benjamini_hochberg(table.p_value))
    return table


def chance_verdict(table: pd.DataFrame) -> Verdict:
    """Never a good one, since a model that reads a confound beats chance too."""
    passed = table.q_value <= ALPHA
    parts = [
        f"{claim}: {with_p(rows.model, rows.p_value)}."
        for claim, rows in (("Better than chance", table[passed]), ("Not shown to beat chance", table[~passed]))
        if len(rows)
    ]
    if len(table) > 1:
        parts.append(f"This allows for having tested {len(table)} models.")
    return Verdict(" ".join(parts), "neutral" if passed.any() else "warning")


def _plot(results: Mapping[str, Permuted], name: str) -> Plot:
    figure, axes = new_figure(len(results), size=(3.4, 2.4))
    for ax, (model, result) in zip(axes, results.items(), strict=True):
        ax.hist(pd.Series(result.null).dropna().round(9), bins=20, color="0.7")
        ax.axvline(result.score, color=COLOURS[1])
        ax.set(title=model, xlabel=name, ylabel="Permutations")
    null = pd.concat(pd.DataFrame({"model": model, "score": result.null}) for model, result in results.items())
    return Plot("permutation_null", "Scores under shuffled labels (grey) and the model's own (line).", figure, null)
