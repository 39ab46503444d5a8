"""Does a model predict better than chance?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.models import chosen_models, tested_subjects
from eegdx.analyses.significance.permuting import Permuting, describe_tests
from eegdx.core.errors import UserError
from eegdx.core.findings import Plot, Section, Table, Text, Verdict
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.words import metric_name, with_p
from eegdx.data.dataset import Dataset
from eegdx.evaluation.permutation import ALPHA, Metric, Permuted
from eegdx.evaluation.strata import Strata
from eegdx.learning import Learner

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
    from eegdx.core.figures import COLOURS, new_figure

    figure, axes = new_figure(len(results), size=(3.4, 2.4))
    for ax, (model, result) in zip(axes, results.items(), strict=True):
        ax.hist(pd.Series(result.null).dropna().round(9), bins=20, color="0.7")
        ax.axvline(result.score, color=COLOURS[1])
        ax.set(title=model, xlabel=name, ylabel="Permutations")
    null = pd.concat(pd.DataFrame({"model": model, "score": result.null}) for model, result in results.items())
    return Plot("permutation_null", "Scores under shuffled labels (grey) and the model's own (line).", figure, null)
