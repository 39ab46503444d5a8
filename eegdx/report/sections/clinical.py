"""What a two-class model would do in a clinic: thresholds, predictive values, calibration, net benefit, subgroups."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.figures import CHANCE, COLOURS, LINES, Axes, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import WHY_WITHHELD, WITHHELD
from eegdx.core.words import listed
from eegdx.data.variables import variable_name
from eegdx.evaluation.codes import INNER_FOLDS, OTHER_FOLDS, STUDY, VALIDATION
from eegdx.evaluation.metrics.table import metric_title
from eegdx.report.headline import with_interval
from eegdx.results.sharing import withheld_classes
from eegdx.results.tables import Curves, Results

_ABBREVIATED = {"ppv": "PPV", "npv": "NPV"}
_CHOSEN_ON = {
    OTHER_FOLDS: "each fold's threshold was set on the out-of-fold predictions of the other folds' subjects",
    INNER_FOLDS: "each threshold was set by cross-validation inside the training subjects",
    VALIDATION: "the threshold was set on the validation subjects, who also served early stopping",
    STUDY: "the study's own thresholds were used, and nothing was chosen on this cohort",
}


@dataclass(frozen=True)
class ClinicalUse:
    """`figures` is `clinical_metrics.csv`."""

    figures: pd.DataFrame
    results: Results
    curves: Curves

    def section(self) -> Section:
        results = self.results
        if withheld_classes(results.labels, results.target, results.grouping):
            text = f"These figures are only in clinical_metrics.csv, since a class has too few people. {WHY_WITHHELD}"
            return Section("Clinical use", "clinical", [Text(text)], self._chosen_on())
        opening = Text(
            "These figures ask what the models would do as a clinical test. They are no more reliable than the "
            "conclusion at the top of this page: if a model relies on a confound, these figures reflect that confound "
            "too."
        )
        blocks = [opening, *caveat_blocks(results.models), *self._thresholds()]
        if self.curves.predictive_values is not None:
            blocks += [self._predictive_values(self.curves.predictive_values), *self._probabilities()]
        return Section("Clinical use", "clinical", [*blocks, *self._subgroups()], self._methods())

    @property
    def _prevalence(self) -> float:
        return float(self.figures.prevalence.iloc[0])

    def _thresholds(self) -> list[Block]:
        rows, ill = self.figures, self.results.target.class_name(self.results.target.classes[1])
        names = [
            "the model's own" if pd.isna(fixed) else f"aimed at {_percent(aim)} {fixed}"
            for fixed, aim in zip(rows.fixed, rows.aim, strict=True)
        ]
        share = self.results.labels.mean()
        metrics = ("sensitivity", "specificity", "ppv", "npv")
        table = _wide(rows.assign(Model=rows.model, Threshold=names), ["Model", "Threshold"], metrics)
        text = (
            f"A positive result means that the model says {ill}. The positive predictive value (PPV) is the share of "
            "positive results that are right, and the negative predictive value (NPV) that of negative results. Both "
            f"depend on how common that class is. It is {share:.0%} of this cohort, and the precision in "
            "the table of metrics holds only for that share. Here the prevalence is assumed to be "
            f"{_percent(self._prevalence)}. The setting clinical.prevalence changes that."
        )
        caption = (
            f"What each threshold gave on test subjects, with 95% intervals. PPV and NPV are for a prevalence of "
            f"{_percent(self._prevalence)}. A threshold can miss its aim, most of all in a small cohort or another lab."
        )
        blocks: list[Block] = [Text(text), Table("thresholds", caption, table, rows=len(table))]
        if chosen_on := self._chosen_on():
            blocks.append(Text(chosen_on))
        if unset := [model for model, figures in rows.groupby("model", sort=False) if figures.fixed.nunique() < 2]:
            why = (
                "The study holds none."
                if self.results.is_external
                else "That needs held-out predictions for both classes among the training subjects, which `fit` gives "
                "with --clinical.nested true."
            )
            blocks.append(Text(f"No threshold could be set for {listed(unset)}. {why}"))
        return blocks

    def _chosen_on(self) -> str:
        by = self.figures.dropna(subset="chosen_on").groupby("chosen_on", sort=False).model.unique()
        if len(by) == 1:
            return f"To aim at a stated sensitivity or specificity, {_CHOSEN_ON[by.index[0]]}."
        return " ".join(f"For {listed(models)}, {_CHOSEN_ON[str(how)]}." for how, models in by.items())

    def _predictive_values(self, points: pd.DataFrame) -> Plot:
        figure, axes = new_figure(2, size=(3.7, 3.2))
        for ax, metric, name in zip(axes, ("ppv", "npv"), ("Positive", "Negative"), strict=True):
            rows = points[points.fixed.isna() & (points.metric == metric)]
            ax.plot([0, 100], [0, 1] if metric == "ppv" else [1, 0], **CHANCE)
            ax.axvline(100 * self._prevalence, color="0.8", linewidth=1)
            _draw_lines(ax, ((m, 100 * line.prevalence, line.value) for m, line in rows.groupby("model", sort=False)))
            ax.set(xlabel="Prevalence (%)", ylabel=f"{name} predictive value", xlim=(0, 100), ylim=(0, 1.02))
        axes[1].legend(frameon=False, fontsize="small", loc="lower left")
        caption = (
            "Predictive values at each model's own threshold. The dotted line is a useless test, and the upright one "
            "is the assumed prevalence. The figure's CSV file has intervals, and the other thresholds."
        )
        return Plot("predictive_values", caption, figure, points)

    def _probabilities(self) -> list[Block]:
        blocks: list[Block] = []
        benefits = self.curves.net_benefit
        if benefits is not None and self.curves.example_risk:
            probability, risk = self.curves.example_risk
            text = (
                "The models are trained as if both classes were equally common, so their probabilities are not a "
                f"person's risk. At the assumed prevalence, a well calibrated probability of {probability:.2f} is a "
                f"risk of {risk:.2g}."
            )
            caption = (
                "Calibration, with the classes weighted equally, and 95% intervals. The slope should be 1: below that "
                "the probabilities are too extreme, and above it too close to 0.5. The intercept should be 0: below "
                "that they are too high on the whole, and above it too low."
            )
            metrics = ("calibration_slope", "calibration_intercept")
            table = _wide(self.figures.assign(Model=self.figures.model), ["Model"], metrics)
            blocks += [Text(text), Table("calibration_line", caption, table, rows=len(table))]
            blocks.append(self._decision_curve(benefits))
        drawn = set() if benefits is None else set(benefits.model)
        if others := [model for model in self.results.models if model not in drawn]:
            blocks.append(
                Text(f"Calibration and net benefit need probabilities, and there are none from {listed(others)}.")
            )
        return blocks

    def _decision_curve(self, points: pd.DataFrame) -> Plot:
        prevalence, everyone = self._prevalence, points.drop_duplicates("risk")
        risks, models = everyone.risk.to_numpy(), points.groupby("model", sort=False)
        figure, [ax] = new_figure(size=(5.6, 3.2))
        _draw_lines(ax, ((model, 100 * risks, 100 * rows.net_benefit) for model, rows in models))
        ax.plot(100 * risks, 100 * everyone.act_on_everyone, label="act on everyone", **CHANCE)
        ax.axhline(0, color="0.45", linewidth=1, label="act on nobody")
        ax.set(xlabel="Risk at which you would act (%)", ylabel="Net benefit per 100 people", xlim=(0, 100 * risks[-1]))
        ax.set_ylim(-25 * prevalence, 105 * prevalence)
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        caption = (
            f"The decision curve at a prevalence of {_percent(prevalence)}. Net benefit counts the cases found, less "
            "the false alarms weighted by the odds of the risk at which you would act. A model helps where it lies "
            "above both grey lines. The curves have no intervals, and in a small cohort one false alarm moves them far."
        )
        return Plot("decision_curve", caption, figure, points)

    def _subgroups(self) -> list[Block]:
        rows = self.results.table("subgroup_metrics")
        if rows is None:
            return [Text("The study's `fit` command adds the metrics by sex, age and site, and trains no model again.")]
        if rows.empty:
            return [Text("There are no metrics by subgroup here, since no column of sex, age or site gives any.")]
        well, ill = map(self.results.target.class_name, self.results.target.classes)

        def people(count: float) -> str:
            return WITHHELD if np.isnan(count) else f"{count:.0f}"

        keys = {
            "Subgroup": [
                f"{variable_name(name)}: {group}" for name, group in zip(rows.variable, rows.subgroup, strict=True)
            ],
            f"People: {ill}": rows.positives.map(people),
            f"People: {well}": rows.negatives.map(people),
            "Model": rows.model,
        }
        rows = rows.assign(**keys)
        rows = rows.iloc[np.argsort(pd.factorize(rows["Subgroup"])[0], kind="stable")]
        table = _wide(rows, list(keys), ("auc", "sensitivity", "specificity"))
        caption = (
            "Metrics by subgroup at each model's own threshold, with 95% intervals. Small subgroups differ widely by "
            f"chance, and anyone who lacks a value is left out. {WHY_WITHHELD}"
        )
        return [Table("subgroups", caption, table, rows=len(table))]

    def _methods(self) -> str:
        sentences = [self._chosen_on()]
        if self.curves.predictive_values is not None:
            sentences.append(
                f"Predictive values were computed for an assumed prevalence of {_percent(self._prevalence)}, with "
                "MOVER intervals for the likelihood ratios."
            )
        if self.curves.net_benefit is not None:
            sentences.append(
                "Calibration slope and intercept came from class-weighted logistic regression, with "
                "profile-likelihood intervals, and net benefit from probabilities rescaled to that prevalence."
            )
        return " ".join(filter(None, sentences))


def caveat_blocks(caveats: Mapping[str, Sequence[str]]) -> list[Block]:
    """What must be said wherever these models' metrics are shown."""
    sentences = [f"{model}: {'; '.join(remarks)}." for model, remarks in caveats.items() if remarks]
    return [Text(" ".join(sentences))] if sentences else []


def _wide(rows: pd.DataFrame, keys: list[str], metrics: Iterable[str]) -> pd.DataFrame:
    """As text, with a column for each metric."""
    wanted, table = list(metrics), dict[tuple[Any, ...], dict[str, str]]()
    for row in rows[rows.metric.isin(wanted)].to_dict("records"):
        figure = (row["value"], row["low"], row["high"])
        cells = table.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
        cells[_ABBREVIATED.get(row["metric"], metric_title(row["metric"]))] = with_interval(*figure)
    return pd.DataFrame(table.values())


def _draw_lines(ax: Axes, lines: Iterable[tuple[Any, Any, Any]]) -> None:
    for number, (name, x, y) in enumerate(lines):
        ax.plot(x, y, LINES[number % len(LINES)], color=COLOURS[number % len(COLOURS)], label=name)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
