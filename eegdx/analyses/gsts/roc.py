"""An ROC panel for every cell of a grid, with its interval and its test against chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.gsts.grid import CELL, Grid
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.analyses.significance import PermutationTest
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Plot, Section, Table, Verdict
from eegdx.core.numbers import benjamini_hochberg
from eegdx.data.dataset import Dataset
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.metrics.curves import roc
from eegdx.learning import Learner
from eegdx.report.sections.chance import describe_tests


@dataclass(frozen=True, kw_only=True)
class RocPanels(PermutationTest):
    """An ROC curve for each cell of a grid, with the AUC's interval and a permutation p-value.

    The false discovery rate is controlled over all cells and models.
    """

    grid: Grid = Grid()
    """The conditions and targets to train on."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        super().check(data, learners, confounds)
        self.grid.check(data, learners)
        _check_binary(data)
        if self.metric not in (None, "auc"):
            raise UserError(f"metric is {self.metric}, but ROC panels test the AUC. Leave metric out.")
        if self.refit == "always" and self.grid.screening:
            raise UserError(
                "refit is always, but a refit in one cell cannot repeat the screening over all cells. "
                "Set refit to auto, or grid.screening to null."
            )

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        rows, curves = [], []
        for cell in self.grid.cells(study):
            data = cell.study.data
            _check_binary(data)
            for model in chosen_models(self.models, study.learners):
                keys, found = cell.keys | {"model": model}, self.test(cell.study, model)
                estimate = cell.estimate(model, "auc").rename({"value": "auc"})
                tested = {"p_value": found.p_value, "test": found.test, "permutations": found.permutations}
                rows.append(keys | {"subjects": len(data), **estimate} | tested)
                curves.append(roc(out_of_fold(cell.study, model), data.labels, data.target).assign(**keys))
        table = pd.DataFrame(rows)
        table.insert(len(table.columns) - 2, "q_value", benjamini_hochberg(table["p_value"]))
        passed = table.assign(passed=table["q_value"] <= ALPHA).groupby("model", sort=False)["passed"]
        counts = "; ".join(f"{model} in {cells.sum()} of {len(cells)}" for model, cells in passed)
        blocks = (
            Verdict(
                f"Pairs of paradigm and target that beat chance, at a false discovery rate of {ALPHA:.0%}: {counts}."
            ),
            _plot(table, pd.concat(curves, ignore_index=True)),
            Table("roc_tests", "AUC with its 95% interval, against shuffled labels.", table, rows=48),
        )
        methods = (
            "In each combination of paradigm and target, AUC was tested against chance by one-sided permutation, with "
            f"Benjamini and Hochberg's correction over all of them. {describe_tests(table)} "
            f"{self.grid.in_words(study)}"
        )
        return Section("Paradigms and targets", "performance", blocks, methods.strip())


def _check_binary(data: Dataset) -> None:
    if not data.target.is_binary:
        raise UserError(f"ROC panels need two classes, which {data.target.name} does not have. Set data.extremes.")


def _plot(table: pd.DataFrame, curves: pd.DataFrame) -> Plot:
    panels, points = table.groupby(CELL, sort=False), curves.groupby([*CELL, "model"])
    figure, axes = new_figure(len(panels), columns=max(table["target"].nunique(), 2), size=(3.2, 3.2))
    for ax, (_, rows) in zip(axes, panels, strict=True):
        for row in rows.itertuples():
            curve = points.get_group((row.paradigm, row.target, row.model))
            label = f"{row.model}\n{row.auc:.2f} ({row.low:.2f} to {row.high:.2f}), q = {row.q_value:.2g}"
            ax.plot(curve["fpr"], curve["tpr"], label=label)
            ax.set_title(f"{row.paradigm}: {row.target}".replace("_", " "), fontsize=10)
        ax.plot([0, 1], [0, 1], **CHANCE)
        ax.set(xlabel="False positive rate", ylabel="True positive rate")
        ax.legend(loc="lower right", fontsize=7)
    return Plot("roc_panels", "Out-of-fold ROC curves, with AUC, its 95% interval and q.", figure, curves)
