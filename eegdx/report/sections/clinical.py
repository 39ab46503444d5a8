"""What a two-class model would do in a clinic: thresholds, predictive values, calibration, net benefit, subgroups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.figures import CHANCE, COLOURS, LINES, Axes, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import WHY_WITHHELD, WITHHELD
from eegdx.core.words import listed
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.target import Target
from eegdx.data.variables import variable_name
from eegdx.evaluation.clinical.prevalence import at_prevalence, net_benefit, predictive_values
from eegdx.evaluation.clinical.table import INNER_FOLDS, OTHER_FOLDS, STUDY, VALIDATION
from eegdx.evaluation.inference.intervals import Bounded
from eegdx.evaluation.metrics import metric_title
from eegdx.evaluation.predictions import Predictions
from eegdx.report.headline import with_interval
from eegdx.results.sharing import withheld_classes

_ABBREVIATED = {"ppv": "PPV", "npv": "NPV"}
_CHOSEN_ON = {
    OTHER_FOLDS: "each fold's threshold was set on the out-of-fold scores of the other folds' subjects",
    INNER_FOLDS: "each threshold was set by cross-validation inside the training subjects",
    VALIDATION: "the threshold was set on the validation subjects, who also served early stopping",
    STUDY: "the study's own thresholds were used, and nothing was chosen on this cohort",
}
_PREVALENCES = (0.005, *(np.arange(1, 100) / 100))


@dataclass(frozen=True)
class ClinicalUse:
    """`figures` is `clinical_metrics.csv`. `subgroups` is `subgroup_metrics.csv`, once `fit` has written that."""

    figures: pd.DataFrame
    subgroups: pd.DataFrame | None
    predictions: Mapping[str, Predictions]
    labels: pd.Series
    target: Target
    external: bool = False

    def section(self, grouping: Grouping = UNGROUPED) -> Section:
        if withheld_classes(self.labels, self.target, grouping):
            text = f"These figures are only in clinical_metrics.csv, since a class has too few people. {WHY_WITHHELD}"
            return Section("Clinical use", "clinical", [Text(text)], self._chosen_on())
        opening = Text(
            "These figures ask what the models would do as a clinical test. They are worth no more than the verdict at "
            "the top of this page: if a model reads a confound, so do they."
        )
        both = self.labels.nunique() > 1
        blocks = [opening, *caveat_blocks(self.figures), *self._thresholds()]
        blocks += [*self._predictive_values(), *self._probabilities()] if both else []
        return Section("Clinical use", "clinical", [*blocks, *self._subgroups()], self._methods())

    @property
    def _prevalence(self) -> float:
        return float(self.figures.prevalence.iloc[0])

    @property
    def _with_probabilities(self) -> dict[str, Predictions]:
        return {model: each for model, each in self.predictions.items() if each.kind == "probability"}

    def _thresholds(self) -> list[Block]:
        rows, ill = self.figures, self.target.class_name(self.target.classes[1])
        names = [
            "the model's own" if pd.isna(fixed) else f"aimed at {_percent(aim)} {fixed}"
            for fixed, aim in zip(rows.fixed, rows.aim, strict=True)
        ]
        metrics = ("sensitivity", "specificity", "ppv", "npv")
        table = _wide(rows.assign(Model=rows.model, Threshold=names), ["Model", "Threshold"], metrics)
        text = (
            f"A positive result means that the model says {ill}. The positive predictive value (PPV) is the share of "
            "positive results that are right, and the negative predictive value (NPV) that of negative results. Both "
            f"depend on how common that class is. It is {self.labels.mean():.0%} of this cohort, and the precision in "
            "the table of scores holds only for that share. Here the prevalence is assumed to be "
            f"{_percent(self._prevalence)}. The setting clinical.prevalence changes that."
        )
        caption = (
            f"What each threshold gave on test subjects, with 95% intervals. PPV and NPV are for a prevalence of "
            f"{_percent(self._prevalence)}. A threshold can miss its aim, most of all in a small cohort or another lab."
        )
        blocks: list[Block] = [Text(text), Table("thresholds", caption, table, rows=len(table))]
        if chosen_on := self._chosen_on():
            blocks.append(Text(chosen_on))
        if unset := [model for model, own in rows.groupby("model", sort=False) if own.fixed.nunique() < 2]:
            why = (
                "The study holds none."
                if self.external
                else "That takes held-out scores of both classes among the training subjects, which `fit` gives with "
                "--clinical.nested true."
            )
            blocks.append(Text(f"No threshold could be set for {listed(unset)}. {why}"))
        return blocks

    def _chosen_on(self) -> str:
        by = self.figures.dropna(subset="chosen_on").groupby("chosen_on", sort=False).model.unique()
        if len(by) == 1:
            return f"To aim at a stated sensitivity or specificity, {_CHOSEN_ON[by.index[0]]}."
        return " ".join(f"For {listed(models)}, {_CHOSEN_ON[str(how)]}." for how, models in by.items())

    def _predictive_values(self) -> list[Block]:
        rows, prevalences = [], sorted({*_PREVALENCES, self._prevalence})
        for key, own in self.figures.groupby(["model", "fixed", "aim"], sort=False, dropna=False):
            rates = dict(zip(own.metric, zip(own.value, own.low, own.high, strict=True), strict=True))
            for prevalence in prevalences:
                values = predictive_values(rates["sensitivity"], rates["specificity"], prevalence)
                rows += [(*key, prevalence, name, *each) for name, each in values.items()]
        points = pd.DataFrame(rows, columns=["model", "fixed", "aim", "prevalence", "metric", "value", "low", "high"])
        figure, axes = new_figure(2, size=(3.7, 3.2))
        for ax, metric, name in zip(axes, ("ppv", "npv"), ("Positive", "Negative"), strict=True):
            own = points[points.fixed.isna() & (points.metric == metric)]
            ax.plot([0, 100], [0, 1] if metric == "ppv" else [1, 0], **CHANCE)
            ax.axvline(100 * self._prevalence, color="0.8", linewidth=1)
            _draw_lines(ax, ((m, 100 * line.prevalence, line.value) for m, line in own.groupby("model", sort=False)))
            ax.set(xlabel="Prevalence (%)", ylabel=f"{name} predictive value", xlim=(0, 100), ylim=(0, 1.02))
        axes[1].legend(frameon=False, fontsize="small", loc="lower left")
        caption = (
            "Predictive values at each model's own threshold. The dotted line is a useless test, and the upright one "
            "is the assumed prevalence. The figure's CSV file has intervals, and the other thresholds."
        )
        return [Plot("predictive_values", caption, figure, points)]

    def _probabilities(self) -> list[Block]:
        blocks: list[Block] = []
        if self._with_probabilities:
            example = float(at_prevalence(0.8, self._prevalence))
            text = (
                "The models are trained as if both classes were equally common, so their probabilities are not a "
                "person's risk. At the assumed prevalence, a well calibrated probability of 0.80 is a risk of "
                f"{example:.2g}."
            )
            caption = (
                "Calibration, with the classes weighted equally, and 95% intervals. The slope should be 1: below that "
                "the probabilities are too extreme, and above it too timid. The intercept should be 0: below that they "
                "are too high on the whole, and above it too low."
            )
            metrics = ("calibration_slope", "calibration_intercept")
            table = _wide(self.figures.assign(Model=self.figures.model), ["Model"], metrics)
            blocks += [Text(text), Table("calibration_line", caption, table, rows=len(table)), self._decision_curve()]
        if others := [model for model in self.predictions if model not in self._with_probabilities]:
            blocks.append(
                Text(f"Calibration and net benefit need probabilities, and there are none from {listed(others)}.")
            )
        return blocks

    def _decision_curve(self) -> Plot:
        prevalence = self._prevalence
        risks = np.linspace(0, min(max(5 * prevalence, 0.05), max(0.9, (1 + prevalence) / 2)), 51)[1:].round(9)
        curves = {
            model: net_benefit(each.score, self.labels.loc[list(each.subjects)].to_numpy() == 1, prevalence, risks)
            for model, each in self._with_probabilities.items()
        }
        everyone = pd.Series(prevalence - (1 - prevalence) * risks / (1 - risks), risks)
        figure, [ax] = new_figure(size=(5.6, 3.2))
        _draw_lines(ax, ((model, 100 * risks, 100 * curve) for model, curve in curves.items()))
        ax.plot(100 * risks, 100 * everyone, label="act on everyone", **CHANCE)
        ax.axhline(0, color="0.45", linewidth=1, label="act on nobody")
        ax.set(xlabel="Risk at which you would act (%)", ylabel="Net benefit per 100 people", xlim=(0, 100 * risks[-1]))
        ax.set_ylim(-25 * prevalence, 105 * prevalence)
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        points = pd.concat(curves, names=["model", "risk"]).reset_index(name="net_benefit")
        points = points.assign(act_on_everyone=points.risk.map(everyone), prevalence=prevalence)
        caption = (
            f"The decision curve at a prevalence of {_percent(prevalence)}. Net benefit counts the cases found, less "
            "the false alarms weighted by the odds of the risk at which you would act. A model helps where it lies "
            "above both grey lines. The curves have no intervals, and in a small cohort one false alarm moves them far."
        )
        return Plot("decision_curve", caption, figure, points)

    def _subgroups(self) -> list[Block]:
        if self.subgroups is None:
            return [Text("The study's `fit` command adds the scores by sex, age and site, and trains no model again.")]
        if self.subgroups.empty:
            return [Text("There are no scores by subgroup here, since no column of sex, age or site gives any.")]
        rows, (well, ill) = self.subgroups, map(self.target.class_name, self.target.classes)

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
            "Scores by subgroup at each model's own threshold, with 95% intervals. Small subgroups differ widely by "
            f"chance, and anyone who lacks a value is left out. {WHY_WITHHELD}"
        )
        return [Table("subgroups", caption, table, rows=len(table))]

    def _methods(self) -> str:
        sentences = [
            self._chosen_on(),
            f"Predictive values were computed for an assumed prevalence of {_percent(self._prevalence)}, with MOVER "
            "intervals for the likelihood ratios.",
            "Calibration slope and intercept came from class-weighted logistic regression, with profile-likelihood "
            "intervals, and net benefit from probabilities rescaled to that prevalence."
            * bool(self._with_probabilities),
        ]
        return " ".join(filter(None, sentences[: None if self.labels.nunique() > 1 else 1]))


def caveat_blocks(table: pd.DataFrame) -> list[Block]:
    """What must be said wherever a model's scores are shown. The page itself says if they are simulated."""
    notes = table.drop_duplicates("model").set_index("model").note.fillna("").astype(str)
    notes = notes.str.replace(r"^simulated(; |$)", "", regex=True)
    said = [f"{model}: {note}." for model, note in notes.items() if note]
    return [Text(" ".join(said))] if said else []


def _wide(rows: pd.DataFrame, keys: list[str], metrics: Iterable[str]) -> pd.DataFrame:
    """As text, with a column for each metric."""
    wanted, table = list(metrics), dict[tuple[Any, ...], dict[str, str]]()
    for row in rows[rows.metric.isin(wanted)].to_dict("records"):
        figure: Bounded = (row["value"], row["low"], row["high"])
        cells = table.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
        cells[_ABBREVIATED.get(row["metric"], metric_title(row["metric"]))] = with_interval(*figure)
    return pd.DataFrame(table.values())


def _draw_lines(ax: Axes, lines: Iterable[tuple[Any, Any, Any]]) -> None:
    for number, (name, x, y) in enumerate(lines):
        ax.plot(x, y, LINES[number % len(LINES)], color=COLOURS[number % len(COLOURS)], label=name)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
