"""Classify each pair of classes, and ask whether the pairs that differ most in a confound are the easiest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.confounds.names import child_name, chosen_confounds
from eegdx.analyses.confounds.subsets import of_classes
from eegdx.analyses.models import chosen_models, subject_scores
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import FEWEST_PEOPLE, WHY_WITHHELD
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.variables import variable_name
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.metrics import METRICS, PairwiseMetric, metric_name, metric_title
from eegdx.learning import Learner
from eegdx.report.sections.confounds import gap_verdict
from eegdx.results.confounds import GapFinding
from eegdx.results.sharing import shared_scores, small_classes

_TITLE = "Pairs of classes"
_REPORTED = ("balanced_accuracy", "auc", "f1")


@dataclass(frozen=True, kw_only=True)
class PairwiseProblems(Analysis):
    """Trains the models on every two classes, and sets their metrics against the pairs' gaps in each confound."""

    models: tuple[str, ...] = ()
    """By default, all."""
    confounds: tuple[str, ...] = ()
    """By default `data.confounds` and the variables that the audit flagged."""
    metric: PairwiseMetric = "balanced_accuracy"
    """The metric that is drawn, and that is set against the gaps."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)
        chosen_confounds(self.confounds, confounds, data)
        if len(data.target.classes) < 3:
            raise UserError(
                f"Pairwise problems need three or more classes, and {data.target.name} has "
                f"{len(data.target.classes) or 'none'}. Set that analysis to null."
            )

    def named_columns(self) -> Sequence[str]:
        return self.confounds

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        confounds = chosen_confounds(self.confounds, study.confounds, study.data)
        small = small_classes(study.data)
        classes = [name for name in study.data.target.classes if name not in small]
        notes: list[Block] = [Text(f"No pair has the class {listed(small, 'or')}. {WHY_WITHHELD}")] if small else []
        if len(classes) < 2:
            return Section(_TITLE, "confounds", notes)
        table = pd.DataFrame(
            [row for pair in combinations(classes, 2) for row in self._rows(study, folder, pair, confounds)]
        )
        name = metric_name(self.metric)
        caption = (
            f"Each pair of classes, trained anew. Low and high bound the {name}. A gap is the difference between the "
            "classes' means, or for categories the share of one class that would have to move to match the other."
        )
        blocks: list[Block] = [*notes, Table("pairs", caption, table, rows=90), self._bars(table, study)]
        but_small = f" of {FEWEST_PEOPLE} or more people" if small else ""
        methods = f"The models were trained anew on every pair of classes{but_small}."
        if confounds and len(classes) > 2:
            tests = self._mantel(table, confounds, study)
            caption = f"The correlation over pairs between gap and {name}, with Mantel's one-sided test."
            verdicts = map(gap_verdict, self._findings(tests))
            blocks = [*verdicts, *blocks, Table("mantel", caption, tests), self._plot(table, confounds)]
            if len(classes) == 3:
                blocks.append(
                    Text("Three classes can be ordered in only six ways, so Mantel's p cannot fall below 0.17.")
                )
            methods += f" Their {name} was set against the pairs' gaps in {listed(confounds)} by Mantel's test."
        return Section(_TITLE, "confounds", blocks, methods)

    def _rows(
        self, study: TrainedStudy, folder: Path, pair: tuple[str, str], confounds: Sequence[str]
    ) -> list[dict[str, Any]]:
        data = of_classes(study.data, pair)
        learners = {model: study.learners[model] for model in chosen_models(self.models, study.learners)}
        child = study.child(child_name(folder, pair[1], "vs", pair[0]), data, learners)
        scores = subject_scores(child)
        return [
            {"positive": pair[1], "negative": pair[0], "subjects": len(data), "model": model}
            | {metric: scores.value[model, metric] for metric in (*_REPORTED, self.metric)}
            | {bound: scores[bound][model, self.metric] for bound in ("low", "high")}
            | {f"gap_{name}": gap(data.covariates[name], data.labels) for name in confounds}
            for model in learners
        ]

    def _mantel(self, table: pd.DataFrame, confounds: Sequence[str], study: TrainedStudy) -> pd.DataFrame:
        from scipy.spatial.distance import squareform

        from eegdx.evaluation.inference.comparison import mantel

        rows = []
        for name in confounds:
            for model, of_model in table.groupby("model", sort=False):
                gaps, scores = (squareform(of_model[column].to_numpy()) for column in (f"gap_{name}", self.metric))
                seed = study.context.seed
                rows.append(
                    (model, name, *mantel(gaps, scores, "pearson", seed), *mantel(gaps, scores, "spearman", seed))
                )
        return pd.DataFrame(rows, columns=["model", "confound", "pearson", "p_pearson", "spearman", "p_spearman"])

    def _findings(self, tests: pd.DataFrame) -> list[GapFinding]:
        findings = []
        for name, rows in tests[tests.p_pearson <= ALPHA].groupby("confound", sort=False):
            correlations = {row["model"]: (row["pearson"], row["p_pearson"]) for row in rows.to_dict("records")}
            findings.append(GapFinding(test="gaps", standing="failed", names=(str(name),), correlations=correlations))
        return findings

    def _bars(self, pairs: pd.DataFrame, study: TrainedStudy) -> Plot:
        """Each pair's metrics, followed by the study's own on all classes at once."""
        models, data = list(pairs.model.unique()), study.data
        shared = shared_scores(subject_scores(study).reset_index(), data.labels, data.target, data.grouping)
        scores = shared[shared.metric == self.metric].set_index("model")
        names, chance = pairs.positive + " vs " + pairs.negative, METRICS[self.metric].chance_among(2)
        binary = pairs.assign(problem=names, value=pairs[self.metric], chance=chance)
        whole = scores.loc[models].reset_index().assign(problem=f"all {len(data.target.classes)} classes")
        table = pd.concat([binary, whole], ignore_index=True)[["problem", "model", "value", "low", "high", "chance"]]
        problems = table.iloc[:: len(models)]
        ticks, thickness = np.arange(len(problems)), 0.8 / len(models)
        figure, [ax] = new_figure(size=(7, 1.2 + len(problems) * (0.15 + 0.1 * len(models))))
        for number, (model, of_model) in enumerate(table.groupby("model", sort=False)):
            places = ticks + thickness * (number + 0.5) - 0.4
            ax.barh(places, of_model.value, thickness, label=model)
            ax.hlines(places, of_model.low, of_model.high, color="black", linewidth=0.8)
        ax.vlines(problems.chance, ticks - 0.5, ticks + 0.5, color="black", linestyle=":", linewidth=1)
        ax.set_yticks(ticks, problems.problem)
        ax.set(xlabel=metric_title(self.metric), xlim=(0, 1), ylim=(len(ticks) - 0.5, -0.5))
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        caption = "Each pair of classes, and all classes at once, with 95% intervals and chance (dotted)."
        return Plot("pair_scores", caption, figure, table)

    def _plot(self, table: pd.DataFrame, confounds: Sequence[str]) -> Plot:
        figure, axes = new_figure(len(confounds))
        for ax, name in zip(axes, confounds, strict=True):
            dots = [
                ax.plot(of_model[f"gap_{name}"], of_model[self.metric], "o")[0]
                for _, of_model in table.groupby("model", sort=False)
            ]
            ax.axhline(METRICS[self.metric].chance_among(2), **CHANCE)
            ax.set(xlabel=f"Gap in {variable_name(name)}", ylabel=metric_title(self.metric))
        figure.legend(dots, list(table.model.unique()), loc="outside lower center", ncols=3, frameon=False)
        return Plot("gaps", "A point for each pair of classes and model.", figure, table)


def gap(confound: pd.Series, labels: pd.Series) -> float:
    """How far classes 0 and 1 differ: in their means, or for categories by the total variation distance."""
    first, second = (confound[labels == number].dropna() for number in (0, 1))
    if first.empty or second.empty:
        return np.nan
    if pd.api.types.is_numeric_dtype(confound):
        return float(abs(first.mean() - second.mean()))
    return float(
        first.value_counts(normalize=True).sub(second.value_counts(normalize=True), fill_value=0).abs().sum() / 2
    )
