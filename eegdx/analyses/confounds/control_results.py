"""What remains of each model's metric under each control, gathered into tables, figures and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.confounds.residuals import Leak
from eegdx.analyses.confounds.subsets import having
from eegdx.analyses.models import out_of_fold, subject_scores, tested_subjects
from eegdx.analyses.significance import PermutationTest
from eegdx.assessment.confounds import compares_few, is_inseparable, strata_of, within_metric
from eegdx.core.figures import CHANCE, Axes, new_figure
from eegdx.core.findings import Block, Plot, Standing, Table, Text
from eegdx.core.small_cells import WHY_WITHHELD, are_few
from eegdx.core.words import counted, listed
from eegdx.data.dataset import Dataset
from eegdx.data.variables import is_constant, variable_name
from eegdx.evaluation.inference.matching import imbalance
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import Strata, overlap
from eegdx.evaluation.metrics import METRICS, metric_name, metric_title, metrics_for
from eegdx.report.sections.confounds import control_verdict
from eegdx.results.confounds import ControlFinding, ControlledScores
from eegdx.results.sharing import small_classes

TITLE = "What remains once a confound is controlled"
NONE, WITHIN, MATCHED = "none", "within strata", "matched"
_KEYS = ("confound", "control", "model", "metric", "subjects", "lacking_confound", "classes")
_SCORES = ("score", "low", "high", "chance", "delta_conf", "retained", "p_fixed_scores", "subsamples", "sd")
_SHOWN = ("confound", "control", "model", "subjects", "score", "low", "high", "chance", "delta_conf", "retained")


@dataclass
class Remains:
    """Collects the metrics under each control. `metric` is the one to draw and to judge, if not AUC or r."""

    study: TrainedStudy
    models: Sequence[str]
    confounds: Sequence[str]
    metric: str | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    balance: list[dict[str, Any]] = field(default_factory=list)
    leaks: list[Leak] = field(default_factory=list)
    unseen: dict[str, int] = field(default_factory=dict)
    """By confound: the test subjects whose category no training subject of their fold had."""
    too_few: dict[tuple[str, str], int] = field(default_factory=dict)
    not_run: list[dict[str, str]] = field(default_factory=list)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The first is the one that is also scored within strata."""
        return ("r", "r2") if self.study.data.target.is_regression else metrics_for("confounds")

    @cached_property
    def inseparable(self) -> list[str]:
        """The study's confounds that nearly fix the target. A single one decides the study's conclusion."""
        subjects = tested_subjects(self.study)
        return [name for name in self.study.confounds if is_inseparable(self.study.data, subjects, name)]

    def stay_above_chance(self, confound: str, control: str, models: Sequence[str]) -> bool:
        keys = {(confound, control, model, self.metric or self.metrics[0]) for model in models}
        return all(row["low"] > row["chance"] for row in self.rows if tuple(map(row.get, _KEYS[:4])) in keys)

    def add_not_run(self, confound: str, control: str, models: Sequence[str], reason: str) -> None:
        self.not_run += [{"confound": confound, "control": control, "model": m, "reason": reason} for m in models]

    def add_uncontrolled(self, confound: str) -> None:
        """The study's own metrics, and the same predictions judged within strata, which needs no training."""
        data, metric = self.study.data, within_metric(self.study.data)
        self.add_child(confound, NONE, self.study)
        alike = self._strata(confound)
        mixed = overlap(data.labels, data.target, alike.codes).mixed
        for model in self.models if mixed and not compares_few(data, alike) else ():
            within = Within(out_of_fold(self.study, model), data.labels, alike)
            low, high = within.interval(metric)
            figures = {"score": within.score(metric), "low": low, "high": high, "subjects": mixed}
            if len(data.target.classes) > 2:
                figures["classes"] = int(np.isfinite(within.scores(metric)).sum())
            self._add(confound, WITHIN, model, metric, data, figures)

    def add_child(self, confound: str, control: str, child: TrainedStudy) -> None:
        table = subject_scores(child)
        for model in (model for model in self.models if model in child.learners):
            for metric in self.metrics:
                value, low, high = table.loc[(model, metric), ["value", "low", "high"]]
                p_value = PermutationTest(metric=metric, refit="never").test(child, model).p_value
                figures = {"score": value, "low": low, "high": high, "p_fixed_scores": p_value}
                self._add(confound, control, model, metric, child.data, figures)

    def add_subsamples(self, confound: str, control: str, model: str, like: Dataset, draws: pd.DataFrame) -> None:
        """`draws` has each subsample's `metric, value, low, high`."""
        for metric in self.metrics:
            drawn = draws[draws.metric == metric]
            figures = {"score": drawn.value.mean(), "low": drawn.low.mean(), "high": drawn.high.mean()}
            figures |= {"subsamples": len(drawn), "sd": drawn.value.std()}
            self._add(confound, random_like(control), model, metric, like, figures)

    def add_balance(self, confound: str, control: str, subset: Dataset) -> None:
        """Records the balance of every confound, since controlling one can leave another as it was, or worsen it."""
        for name in self.confounds if len(subset) else ():
            before, after = (_shared_imbalance(data, name) for data in (self.study.data, subset))
            row = {"confound": confound, "control": control, "subjects": len(subset), "variable": name}
            self.balance.append(row | {"before": before, "after": after})

    def add_too_few(self, confound: str, control: str, subjects: int) -> None:
        self.too_few[confound, control] = subjects

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.rows, columns=[*_KEYS, *_SCORES])
        keys = ["confound", "model", "metric"]
        full = table[keys].merge(table[table.control == NONE], how="left", on=keys)
        controlled = table.control != NONE
        # The share is meaningless unless the full metric is clearly above chance.
        retained = ((table.score - table.chance) / (full.score - full.chance)).where(full.low > full.chance)
        return table.assign(
            delta_conf=(full.score - table.score).where(controlled), retained=retained.where(controlled)
        )

    def blocks(self) -> list[Block]:
        table = self.table()
        first, *others = (table[table.metric == metric] for metric in self.metrics)
        self.study.log(
            {f"controls/{r['model']}/{r['confound']}/{r['control']}": r["score"] for r in first.to_dict("records")}
        )
        varying = [name for name in self.confounds if not is_constant(self.study.data.covariates[name])]
        judged = table[table.metric == (self.metric or self.metrics[0])]
        # Metrics within strata exist only as AUC or r, and they stand in where nobody could be matched.
        matched = set(table.confound[table.control == MATCHED])
        stated = pd.concat([judged[judged.confound.isin(matched)], first[~first.confound.isin(matched)]])
        findings = [self._finding(name, stated[stated.confound == name]) for name in varying]
        data = self.study.data
        blocks: list[Block] = [control_verdict(finding, len(data), data.grouping.noun) for finding in findings]
        blocks += [Text(text) for text in _against_chance(judged)]
        caption = (
            "Each model's metric under each control, with its 95% interval and its own chance level. “Delta conf” is "
            "the metric without any control minus this one, and “retained” is the share of the margin above chance "
            "that is left. For random subsamples, which keep the confound, the metric and its bounds are means over "
            "the draws."
        )
        shown = pd.concat([first, *others])
        blocks += [Table("controls", caption, shown, rows=120, columns=("metric", *_SHOWN)), self._plot(judged)]
        blocks += [Text(text) for text in self._notes(first)]
        if self.not_run:
            blocks += _not_run_blocks(pd.DataFrame(self.not_run))
        if self.balance:
            caption = "The largest standardised difference between classes. Up to 0.1 counts as balanced."
            if pd.DataFrame(self.balance).isna().any(axis=None):
                caption += f" {WHY_WITHHELD}"
            blocks.append(Table("balance", caption, pd.DataFrame(self.balance), rows=60))
        if self.leaks:
            caption = "How well trees recover the confound from the features, before and after residualising them."
            blocks.append(Table("leak_check", caption, pd.DataFrame([leak.row() for leak in self.leaks]), rows=60))
            blocks += _correlation_blocks(self.leaks)
        return blocks

    def _add(
        self, confound: str, control: str, model: str, metric: str, data: Dataset, figures: dict[str, Any]
    ) -> None:
        n_classes = len(data.target.classes)
        lacking = int(self.study.data.covariates[confound].isna().sum())
        chance = METRICS[metric].chance_among(n_classes)
        keys = (confound, control, model, metric, len(data), lacking, n_classes or np.nan)
        self.rows.append(dict(zip(_KEYS, keys, strict=True)) | {"chance": chance} | figures)

    def _finding(self, confound: str, rows: pd.DataFrame) -> ControlFinding:
        data, scores = self.study.data, self._controlled(rows)
        too_few, is_sign = self.too_few.get((confound, MATCHED)), confound in data.signs
        standing: Standing = "passed"
        if scores is None:
            standing = "failed"
        elif not scores.is_matched:  # The confound test judges these, and a second opinion could contradict it.
            standing = "undecided" if too_few is None else "failed"
        elif len(scores.above_chance) < len(scores.after):
            standing = "failed"
        elif is_sign or scores.fewer_classes or scores.not_run:
            standing = "undecided"
        return ControlFinding(
            test="control",
            standing=standing,
            names=(confound,),
            too_few_matched=too_few,
            compares_few=compares_few(data, self._strata(confound)),
            is_sign=is_sign,
            scores=scores,
        )

    def _controlled(self, rows: pd.DataFrame) -> ControlledScores | None:
        is_matched = bool((rows.control == MATCHED).any())
        before, after = rows[rows.control == NONE], rows[rows.control == (MATCHED if is_matched else WITHIN)]
        if after.empty:
            return None
        first = after.iloc[0]
        return ControlledScores(
            is_matched=is_matched,
            subjects=int(first.subjects),
            metric=first.metric,
            before=dict(zip(before.model, before.score, strict=True)),
            after=dict(zip(after.model, after.score, strict=True)),
            chance_before=float(before.chance.iloc[0]),
            chance_after=float(first.chance),
            above_chance=tuple(after.model[after.low > after.chance]),
            not_run=tuple(model for model in self.models if model not in set(after.model)),
            fewer_classes=int(first.classes) if first.classes < len(self.study.data.target.classes) else None,
        )

    def _strata(self, confound: str) -> Strata:
        return strata_of(self.study.data, tested_subjects(self.study), [confound])

    def _notes(self, table: pd.DataFrame) -> list[str]:
        everyone = self.study.data
        notes = [
            f"The control '{control}' for {variable_name(confound)} would leave "
            f"{counted(left, everyone.grouping.noun)}, too few to train on."
            for (confound, control), left in self.too_few.items()
            if control != MATCHED
        ]
        notes += [
            f"For {counted(count, f'test {everyone.grouping.noun}')}, the training set lacks their value of "
            f"{variable_name(confound)}. "
            "Residualising corrects their features by the training average, so their predictions may still depend on "
            "it."
            for confound, count in self.unseen.items()
            if count
        ]
        for row in table.drop_duplicates(["confound", "control"]).to_dict("records"):
            if row["control"] == NONE and row["lacking_confound"]:
                notes.append(
                    f"The controls for {variable_name(row['confound'])} leave out "
                    f"{counted(row['lacking_confound'], 'subject')} with no value for it."
                )
            if row["classes"] < len(everyone.target.classes) and pd.isna(row["subsamples"]):
                notes.append(
                    f"The control '{row['control']}' for {variable_name(row['confound'])} keeps {row['classes']} of "
                    f"{len(everyone.target.classes)} classes, so its metric is that of an easier or a harder task."
                )
        notes += [
            f"Trees recover {variable_name(leak.confound)} from {leak.model}'s {leak.control} "
            f"({metric_name(leak.metric)} {leak.after:.2f}), so that result may still depend on it."
            for leak in self.leaks
            if leak.leaks
        ]
        return notes

    def _plot(self, table: pd.DataFrame) -> Plot:
        """For each confound, a panel of the metrics and a panel of what is retained."""
        height = 1.2 + table.groupby("confound").control.nunique().max() * (0.2 + 0.09 * len(self.models))
        figure, axes = new_figure(2 * len(self.confounds), columns=2, size=(4.6, height))
        for left, right, confound in zip(axes[::2], axes[1::2], self.confounds, strict=True):
            self._draw_scores(left, right, table[table.confound == confound])
            left.set(title=variable_name(confound), xlabel=metric_title(table.metric.iloc[0]))
        figure.legend(
            axes[0].lines[: len(self.models)], self.models, loc="outside lower center", ncols=4, frameon=False
        )
        caption = (
            "Left: metrics under each control, with 95% intervals and that control's own chance level (dotted). Right: "
            "how much of the margin above chance is left, for models that are above chance without any control."
        )
        return Plot("controlled_scores", caption, figure, table)

    def _draw_scores(self, left: Axes, right: Axes, rows: pd.DataFrame) -> None:
        chance = rows.groupby("control", sort=False).chance.first()
        ticks, thickness = np.arange(len(chance)), 0.7 / len(self.models)
        for number, model in enumerate(self.models):
            of_model = rows[rows.model == model]
            places = chance.index.get_indexer(pd.Index(of_model.control)) + thickness * (number + 0.5) - 0.35
            [dots] = left.plot(of_model.score, places, "o", markersize=4)
            left.hlines(places, of_model.low, of_model.high, color=dots.get_color(), linewidth=1)
            right.barh(places, 100 * of_model.retained.fillna(0), thickness, color=dots.get_color())
        left.vlines(chance, ticks - 0.5, ticks + 0.5, **CHANCE)
        left.set_yticks(ticks, chance.index)
        right.axvline(100, **CHANCE)
        right.set_yticks(ticks, [""] * len(ticks))
        right.set_xlabel("Margin above chance retained (%)")
        for ax in (left, right):
            ax.set_ylim(len(ticks) - 0.5, -0.5)


def random_like(control: str) -> str:
    return f"random, size of {control}"


def _not_run_blocks(table: pd.DataFrame) -> list[Block]:
    sentences = [
        f"The control '{control}' for {listed(map(variable_name, rows.confound.unique()))} was not run for "
        f"{listed(rows.model.unique())}, since networks are slow to train. {reason}"
        for (control, reason), rows in table.groupby(["control", "reason"], sort=False)
    ]
    text = " ".join([*sentences, "To run everything, name the models in this analysis's setting 'models'."])
    caption = "The controls that were not run."
    return [Text(text), Table("not_run", caption, table, columns=("confound", "control", "model"))]


def _against_chance(table: pd.DataFrame) -> list[str]:
    """A sentence for each range of a confound, which may keep fewer classes and so have another chance level."""
    sentences = []
    for (confound, control), rows in table.groupby(["confound", "control"], sort=False):
        if str(control).startswith("range "):
            scores = listed(
                f"{row.score:.2f} for {row.model} ({'above' if row.low > row.chance else 'not shown to beat'} chance)"
                for row in rows.itertuples()
            )
            sentences.append(
                f"Under the control '{control}' for {variable_name(confound)}, where chance is "
                f"{rows.chance.iloc[0]:.2f}, {metric_name(rows.metric.iloc[0])} is {scores}. "
                "The classes can still differ inside a range."
            )
    return sentences


def _shared_imbalance(data: Dataset, confound: str) -> float:
    """With the other classes' means, it would give that of a class in which few people have a value."""
    known = having(data, confound)
    if small_classes(known) or are_few(known.grouping.people(known.subjects)):
        return np.nan
    return imbalance(data.covariates[confound], data.labels, data.target)


def _correlation_blocks(leaks: Sequence[Leak]) -> list[Block]:
    keys, columns = ["model", "confound", "control"], {}
    for leak in leaks:
        columns[leak.model, leak.confound, NONE] = leak.correlations["before"]
        columns[leak.model, leak.confound, leak.control] = leak.correlations["after"]
    table = pd.concat(columns, names=[*keys, "feature"]).rename("abs_r").reset_index()
    if table.empty:
        return []
    summary = table.groupby(keys, sort=False).abs_r.agg(
        features="size",
        mean_abs_r="mean",
        sd="std",
        **{f"share_above_{limit}": lambda r, limit=limit: (r > limit).mean() for limit in (0.3, 0.5)},
    )
    panels = table.groupby(["model", "confound"], sort=False)
    figure, axes = new_figure(panels.ngroups)
    for ax, ((model, confound), rows) in zip(axes, panels, strict=True):
        for control, of_control in rows.groupby("control", sort=False):
            ax.hist(of_control.abs_r, bins=40, range=(0, 1), histtype="step", label=control)
        ax.set(title=model, xlabel=f"Absolute correlation with {variable_name(confound)}", ylabel="Features")
        ax.legend(frameon=False, fontsize=8)
    caption = (
        "The features' absolute correlation with the confound in held-out subjects, before and after residualising. "
        "A correlation near 0 does not rule out other links, which the leak check looks for."
    )
    return [
        Table("feature_correlation_summary", caption, summary.reset_index(), rows=60),
        Plot("feature_correlations", "The distribution of those correlations over the features.", figure, table),
    ]
