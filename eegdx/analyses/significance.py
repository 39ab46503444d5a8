"""Permutation tests of a study's models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from eegdx.evaluation.inference.permutation import LEAST_FIXED, Permuted, Within
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import PermutedMetric, metric_name, metrics_for
from eegdx.learning import Learner
from eegdx.report.sections.chance import chance_verdict, describe_tests

MAX_PERMUTATIONS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Permuting(Analysis):
    """The settings that all permutation tests share."""

    models: tuple[str, ...] = ()
    """The models to test. By default, all."""
    permutations: int = 199
    """The number of shuffles. The test with fixed predictions takes no time, so it uses at least 1,999."""
    refit: Literal["auto", "always", "never"] = "auto"
    """Only `always` refits the model for every shuffle. The others shuffle the labels against fixed predictions."""
    budget: float = 3.0
    """It has no effect, and is accepted so that configs which set it still load."""

    def __post_init__(self) -> None:
        if self.permutations < 19:
            raise UserError(f"permutations is {self.permutations}, so p could never reach 0.05. Set 19 or more.")
        require(
            "permutations", self.permutations, self.permutations <= MAX_PERMUTATIONS, f"at most {MAX_PERMUTATIONS:,}"
        )

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)

    def permute(self, study: TrainedStudy, model: str, strata: Strata, metric: str, what: str) -> Permuted:
        """Shuffle labels within `strata`."""
        within = Within(out_of_fold(study, model), study.data.labels, strata)
        scores = within.scores(metric)
        # No label of a single test set has touched the model, so there fixed predictions give the exact test.
        can_refit = len(study.folds) > 1 and np.isfinite(scores).any() and not within.divides_units
        if self.refit != "always" or not can_refit:
            return within.fixed_score_test(metric, max(self.permutations, LEAST_FIXED), study.context.seed)
        log.info("Refitting %s %s, on %d shuffles of the labels", model, what, self.permutations)
        refits = Refits(study, within.cells(by_fold=True), self.permutations, what)
        nulls = []
        for numbers in refits.rounds():
            labels = refits.labels(numbers)[strata.codes.index].to_numpy(dtype=float)
            shuffles = zip(labels, *refits.predictions(model, numbers), strict=True)
            nulls += [within.refitted_scores(metric, *shuffle) for shuffle in shuffles]
        return Permuted(metric, scores, np.vstack(nulls), REFITTED)


TABLE = "permutation_test"


@dataclass(frozen=True, kw_only=True)
class PermutationTest(Permuting):
    """Tests each model against chance, one-sided, and controls the false discovery rate over the models."""

    metric: PermutedMetric | None = None
    """The metric to test. Null is AUC, or R² in regression."""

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
    return Plot("permutation_null", "The metric under shuffled labels (grey) and the model's own (line).", figure, null)
