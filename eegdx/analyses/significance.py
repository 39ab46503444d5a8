"""Permutation tests of a study's models, with refitting where the budget allows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models, out_of_fold, tested_subjects
from eegdx.analyses.refits import Refits
from eegdx.assessment.assessment import chance_row, chance_table
from eegdx.core.errors import UserError, require
from eegdx.core.figures import COLOURS, new_figure
from eegdx.core.findings import Plot, Section, Table, Text
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.evaluation.codes import REFITTED
from eegdx.evaluation.inference.permutation import LEAST_FIXED, Permuted, Within, cannot_pass
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import METRICS, PermutedMetric, metric_name, metrics_for
from eegdx.learning import Learner
from eegdx.report.sections.chance import chance_verdict, describe_tests

MAX_PERMUTATIONS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Permuting(Analysis):
    """The settings that all permutation tests share."""

    models: tuple[str, ...] = ()
    """By default, all."""
    permutations: int = 199
    """The number of shuffles. The test with fixed scores takes no time, so it uses at least 1,999."""
    refit: Literal["auto", "always", "never"] = "auto"
    """`auto` refits if the projected time fits the budget, and stops once the test cannot pass. Otherwise it shuffles
    the labels against fixed scores. `always` refits for every permutation, whatever that costs."""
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
        self,
        study: TrainedStudy,
        model: str,
        strata: Strata,
        metric: str,
        what: str,
        spent: float = 0.0,
        suffices: Callable[[Permuted], bool] | None = None,
    ) -> Permuted:
        """Shuffle labels within `strata`. `spent` is how much of the model's budget is gone.

        Under `refit: auto`, a slow model is not refitted if `suffices` accepts the test with fixed scores.
        """
        within = Within(out_of_fold(study, model), study.data.labels, strata)
        scores = within.scores(metric)
        fixed = cache(partial(within.fixed_score_test, metric, max(self.permutations, LEAST_FIXED), study.context.seed))
        if not np.isfinite(scores).any() or within.divides_units or self.refit == "never":
            return fixed()
        # No label of a single test set has touched the model, so there fixed scores give the exact test.
        if len(study.folds) == 1:
            return fixed()
        refits = Refits(study, within.cells(by_fold=True), self.permutations, self.refit == "auto", what)
        minutes = refits.minutes(model)
        if self.refit == "auto":
            if not np.isfinite(minutes) or (suffices and not refits.is_quick(model) and suffices(fixed())):
                return fixed()
            if spent + minutes > self.budget:
                log.info(
                    "Refitting %s would overrun its budget of %g core-minutes. Using fixed scores.", model, self.budget
                )
                return fixed()
        if not refits.is_quick(model):
            log.info("Refitting %s %s, on up to %d shuffles of the labels", model, what, self.permutations)
        nulls = np.empty((0, len(scores)))
        for numbers in refits.stages(model):
            labels = refits.labels(numbers)[strata.codes.index].to_numpy(dtype=float)
            shuffles = zip(labels, *refits.predictions(model, numbers), strict=True)
            nulls = np.vstack([nulls, *(within.refitted_scores(metric, *shuffle) for shuffle in shuffles)])
            result = Permuted(metric, scores, nulls, REFITTED, minutes * len(nulls) / self.permutations)
            if refits.may_stop and self._has_failed(result):
                break
        return result

    def _has_failed(self, result: Permuted) -> bool:
        sign = METRICS[result.metric].sign
        return cannot_pass(sign * result.score, sign * result.null, self.permutations)


TABLE = "permutation_test"


@dataclass(frozen=True, kw_only=True)
class PermutationTest(Permuting):
    """Tests each model against chance, one-sided, and controls the false discovery rate over the models."""

    metric: PermutedMetric | None = None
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
            f"Benjamini and Hochberg's correction over models. {describe_tests(table, self.permutations)}",
        )

    def _metric(self, data: Dataset) -> str:
        possible = metrics_for("permutation", data.target)
        if self.metric and self.metric not in possible:
            raise UserError(
                f"metric is {self.metric}, but the task is {data.target.task}. Set {' or '.join(possible)}."
            )
        return self.metric or possible[0]


def _plot(results: Mapping[str, Permuted], name: str) -> Plot:
    figure, axes = new_figure(len(results), size=(3.4, 2.4))
    for ax, (model, result) in zip(axes, results.items(), strict=True):
        ax.hist(pd.Series(result.null).dropna().round(9), bins=20, color="0.7")
        ax.axvline(result.score, color=COLOURS[1])
        ax.set(title=model, xlabel=name, ylabel="Permutations")
    null = pd.concat(pd.DataFrame({"model": model, "score": result.null}) for model, result in results.items())
    return Plot("permutation_null", "Scores under shuffled labels (grey) and the model's own (line).", figure, null)
