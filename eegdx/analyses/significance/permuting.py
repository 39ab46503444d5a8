"""One permutation test of one model, with refitting where the budget allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.core.errors import UserError, require
from eegdx.core.files import digest
from eegdx.core.progress import log
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.permutation import FIXED, LEAST_FIXED, REFITTED, WIDENED, Metric, Permuted, Within, shuffled
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, make_folds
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
        minutes = self._refitting_minutes(study, model, spent) if np.isfinite(scores).any() else None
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
        # No label of a locked test has touched the model, so there fixed scores give the exact test.
        if self.refit == "never" or study.split.scheme == "locked":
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
        labels = shuffled(data.labels, strata.codes, context.seed, number)
        # Folds are stratified by label, so they are part of the pipeline that is repeated.
        folds = make_folds(labels, data.target, split, context.seed)
        predictions = cross_validate(learners[model], data.relabelled(labels), folds, context, learners)
        scores.append(Within(Predictions.pooled(predictions), labels, strata).scores(metric).tolist())
    return scores
