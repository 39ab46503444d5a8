"""Rank models over a grid: families, selectors or granularities."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.gsts.grid import CELL, Cell, Grid
from eegdx.analyses.markers.selections import selections
from eegdx.analyses.models import chosen_models
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.words import counted, listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import METRICS, headline_name, metric_name
from eegdx.evaluation.ranking import kept_by_rule, ranking
from eegdx.learning import Learner
from eegdx.learning.protocols import ScreensFamilies


@dataclass(frozen=True, kw_only=True)
class Comparison(Analysis):
    """Compares the models over the cells of a grid.

    It gives each model's AUC or R² in every cell, their mean and median, its mean rank, how often it came first or in
    the top two, its number of features and how stable their choice is.
    """

    title: str = "Comparison of models"
    """The heading of its section in the report."""
    grid: Grid = Grid()
    """The conditions and targets to train on."""
    models: tuple[str, ...] = ()
    """The models to compare. By default, all."""
    reference: str | None = None
    """A model that each other is tested against, in every cell. Null makes no such test."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        self.grid.check(data, learners)
        models = self._compared(learners)
        if self.reference is not None and (self.reference not in models or len(models) < 2):
            raise UserError(f"reference is {self.reference}. Name one of two or more models: {', '.join(models)}.")

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        cells, models = self.grid.cells(study), self._compared(study.learners)
        metric = headline_name(study.data.target)
        if other := [cell.target for cell in cells if headline_name(cell.study.data.target) != metric]:
            raise UserError(f"The grid's target {other[0]} is another kind of task than the study's. Set data.task.")
        name = metric_name(metric)
        scores = pd.DataFrame([_row(cell, model, metric) for cell in cells for model in models])
        summary = ranking(scores.pivot(index=CELL, columns="model", values="value")[models])
        summary = summary.join(scores.groupby("model")[["features", "stability"]].mean().dropna(axis=1, how="all"))
        shown = scores.dropna(axis=1, how="all")
        blocks = [
            *self._summary(summary, cells, name),
            _plot(scores, metric),
            Table("cells", f"Out-of-fold metrics in each cell. `value` is the {name}, with its 95% interval.", shown),
            *_screening_over_grid(cells[0].screening),
        ]
        methods = (
            f"{listed(models)} were ranked by {name} in {counted(len(cells), 'combination')} of paradigm and target."
        )
        if self.reference is not None:
            blocks.append(_differences(cells, models, self.reference, metric))
            methods += (
                f" Differences from {self.reference} were tested by a paired bootstrap of subjects, corrected for "
                "overlapping training sets, with Benjamini and Hochberg's correction over cells and models."
            )
        return Section(self.title, "markers", blocks, f"The models {methods} {self.grid.in_words(study)}".strip())

    def _compared(self, learners: Mapping[str, Learner]) -> list[str]:
        return chosen_models(self.models, learners)

    def _summary(self, summary: pd.DataFrame, cells: Sequence[Cell], name: str) -> list[Block]:
        caption = f"{name} over {counted(len(cells), 'cell')} of paradigm and target. Rank 1 is the best."
        if "stability" in summary:
            caption += " Stability is the Jaccard overlap of the folds' selections, adjusted for chance."
        return [Table("ranking", caption, summary.rename_axis("model").reset_index())]


@dataclass(frozen=True, kw_only=True)
class Screening(Comparison):
    """The model families that GSTS's rule keeps on the test subjects' ranks.

    Beside them stand those that the study's `Screened` models kept without seeing the test subjects.
    """

    title: str = "Screening of model families"
    max_mean_rank: float = 3.0
    """A family is kept if its mean rank is at most this, and it is among the best two at least once."""

    def _compared(self, learners: Mapping[str, Learner]) -> list[str]:
        families = [name for name, learner in learners.items() if not isinstance(learner, ScreensFamilies)]
        return chosen_models(self.models or families, learners)

    def _summary(self, summary: pd.DataFrame, cells: Sequence[Cell], name: str) -> list[Block]:
        kept = kept_by_rule(summary, self.max_mean_rank)
        blocks: list[Block] = [
            Text(
                f"The published rule (a mean rank of at most {self.max_mean_rank:g}, and once in the top two) keeps "
                f"{listed(kept)}. It has seen the test subjects, so an ensemble chosen this way would look too good on "
                "this cohort, and none is reported. Only screening inside the folds gives a fair estimate."
            ),
            *super()._summary(summary.assign(kept=summary.index.isin(kept)), cells, name),
        ]
        rows = []
        for cell in cells:
            for model, learner in cell.study.learners.items():
                if isinstance(learner, ScreensFamilies):
                    screened = learner.screened_families()
                    members = selections(cell.study, model).members
                    counts = Counter(family for families in members for family in families)
                    shares = {f"kept {family}": counts[family] / len(members) for family in screened}
                    estimate = cell.estimate(model, headline_name(cell.study.data.target))
                    rows.append(cell.keys | {"model": model, **estimate, **shares})
        caption = f"Screening inside the folds: the ensemble's {name}, and the share of folds that kept each family."
        return [*blocks, Table("nested", caption, pd.DataFrame(rows))] if rows else blocks


def _row(cell: Cell, model: str, metric: str) -> dict[str, object]:
    found = selections(cell.study, model)
    row = cell.keys | {"model": model, **cell.estimate(model, metric)}
    if not cell.study.data.target.is_regression:
        row |= {name: cell.estimate(model, name)["value"] for name in ("balanced_accuracy", "accuracy", "macro_f1")}
    return row | {"features": found.mean_width(), "stability": found.stability()}


def _screening_over_grid(ranks: pd.DataFrame | None) -> list[Table]:
    caption = "The families' ranks over all cells, from the training subjects of each fold, and those that were kept."
    return [] if ranks is None else [Table("screening_by_fold", caption, ranks, rows=25)]


def _differences(cells: Sequence[Cell], models: Sequence[str], reference: str, metric: str) -> Table:
    from eegdx.evaluation.inference.comparison import compare_models

    rows = []
    for cell in cells:
        study = cell.study
        per_fold = {model: [stored.predictions() for stored in study.stored(model)] for model in models}
        rest = study.data.labels, study.data.target, metric, study.context.seed
        rows += [
            cell.keys | {"model": model} | vars(compare_models(per_fold[model], per_fold[reference], *rest))
            for model in models
            if model != reference
        ]
    table = pd.DataFrame(rows).drop(columns=["first", "second"])
    table.insert(len(table.columns) - 1, "q_value", benjamini_hochberg(table["p_value"].fillna(1)))
    caption = f"Each model's {metric_name(metric)} minus that of {reference}. q controls the false discovery rate."
    return Table("differences", caption, table)


def _plot(scores: pd.DataFrame, metric: str) -> Plot:
    name = metric_name(metric)
    n_models, paradigms = scores["model"].nunique(), scores.groupby("paradigm", sort=False)
    figure, axes = new_figure(len(paradigms), columns=2, size=(5.5, 3.6))
    for ax, (paradigm, rows) in zip(axes, paradigms, strict=True):
        for number, (model, own) in enumerate(rows.groupby("model", sort=False)):
            places = pd.RangeIndex(len(own)) + 0.8 * ((number + 0.5) / n_models - 0.5)
            [dots] = ax.plot(places, own["value"], "o" if number < 7 else "s", markersize=4, label=model)
            ax.vlines(places, own["low"], own["high"], color=dots.get_color(), linewidth=1)
        ax.axhline(METRICS[metric].chance_among(), **CHANCE)
        ax.set_xticks(range(rows["target"].nunique()), rows["target"].unique())
        ax.set(title=str(paradigm).replace("_", " "), ylabel=name)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return Plot("scores", f"{name} with 95% intervals. The dotted line is chance.", figure, scores)
