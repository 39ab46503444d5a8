"""How well each model does on subjects that it has not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eegdx.core.figures import CHANCE, COLOURS, LINES, new_figure, wrapped
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.core.words import listed
from eegdx.data.target import Target
from eegdx.report.headline import estimate
from eegdx.report.sections.chance import chance_block, describe_tests, secondary_chance
from eegdx.report.sections.groups import held_out_blocks
from eegdx.results.sharing import withheld_classes
from eegdx.results.tables import Curves, Results

_OUT_OF_FOLD = (
    "Every prediction is for a subject whom the model saw neither in training nor in early stopping. The intervals are "
    "for these models on new subjects who were recruited and recorded in the same way. They say nothing about another "
    "clinic."
)
_EXTERNAL = (
    "Nothing was fitted, scaled or chosen on this cohort. Another recording of someone in the study cannot be "
    "recognised. The intervals are for new subjects who were recruited and recorded as this cohort was."
)


def performance_section(results: Results, curves: Curves, show_ids: bool = False) -> Section:
    assert results.metrics is not None
    blocks: list[Block] = [Text(_EXTERNAL if results.is_external else _OUT_OF_FOLD)]
    for level, rows in results.metrics.groupby("level", sort=False):
        blocks.append(_scores(str(level), results.grouping.noun, rows))
    blocks += _figures(results, curves)
    blocks += held_out_blocks(results, show_ids)
    chance, methods = results.chance, ""
    if len(chance):
        blocks.append(chance_block(chance))
    if len(chance) and not results.is_external:
        blocks[:0] = secondary_chance(results)
        methods = (  # Only an analysis refits, and its own methods say what it planned.
            "Every model was tested against chance by one-sided permutation of the subjects' labels, with Benjamini "
            f"and Hochberg's correction over models. {describe_tests(chance)}"
        )
    if curves.calibrated:
        methods = f"{_calibration_methods(curves.calibrated)} {methods}".strip()
    return Section("Performance", "performance", blocks, methods)


def _calibration_methods(models: Sequence[str]) -> str:
    return (
        f"The probabilities of {listed(f'“{model}”' for model in models)} were calibrated in each fold on held-out "
        "predictions for its training subjects: by temperature scaling if there were two classes and the "
        "probabilities were too close to 0.5, and by James-Stein shrinkage towards equal odds. Subjects were ranked, "
        "and models were averaged, before that step."
    )


def _figures(results: Results, curves: Curves) -> list[Block]:
    target, noun, confusion = results.target, results.grouping.noun, curves.confusion
    withheld = withheld_classes(results.labels, target, results.grouping)
    blocks: list[Block] = []
    if curves.predicted is not None:
        blocks.append(_scatter(curves.predicted, results.labels, target))
    if withheld and confusion is not None:
        text = f"The curves, and the metrics that rest on {listed(map(target.class_name, withheld))}, are not shown."
        blocks.append(Text(f"{text} {WHY_WITHHELD} metrics.csv has every metric."))
        confusion = confusion.astype({"count": "Int64"})
        confusion.loc[confusion.label.isin(withheld), ["count", "share"]] = None
    elif curves.roc is not None:
        blocks.append(_roc(curves.roc, results, "subject"))
        if curves.calibration is not None and len(curves.calibration):
            blocks.append(_calibration(curves.calibration, target, noun))
        if curves.epoch_roc is not None:
            blocks.append(_roc(curves.epoch_roc, results, "epoch"))
    if confusion is not None and confusion["count"].any():
        blocks.append(_confusion(confusion, target))
    if curves.history is not None:
        blocks.append(_learning(curves.history))
    return blocks


def _scores(level: str, noun: str, metrics: pd.DataFrame) -> Table:
    table: dict[str, dict[str, str]] = {}
    for _, row in metrics.iterrows():
        value = estimate(row)
        table.setdefault(value.metric, {"Metric": value.metric})[row["model"]] = str(value)
    unit = noun if level == "subject" else level
    caption = f"Metrics per {unit}, with 95% intervals. metrics.csv also gives each metric's chance level."
    if "Precision" in table:
        caption += (
            " Precision and F1 depend on the prevalence of each class in this cohort, and would differ elsewhere."
        )
    return Table(f"{level}_scores", caption, pd.DataFrame(table.values()), rows=40, folded=level != "subject")


def _roc(points: pd.DataFrame, results: Results, level: str) -> Plot:
    target, classes = results.target, points.groupby("class", sort=False)
    primary = results.conclusion.model if results.conclusion else points.model.iloc[0]
    has_band = "low" in points and primary in set(points.model)
    figure, axes = new_figure(max(1, classes.ngroups), size=(4.4, 3.8))
    for ax, (name, rows) in zip(axes, classes, strict=False):
        ax.plot([0, 1], [0, 1], **CHANCE)
        for number, (model, curve) in enumerate(rows.groupby("model", sort=False)):
            label = f"{model}: {_auc(curve, results, level)}"
            width = 2.2 if model == primary else 1.2
            [line] = ax.plot(curve.fpr, curve.tpr, LINES[number % len(LINES)], label=label, linewidth=width)
            if has_band and model == primary:
                ax.fill_between(curve.fpr, curve.low, curve.high, color=line.get_color(), alpha=0.15, linewidth=0)
        rest = target.class_name(target.classes[0]) if target.is_binary else "the rest"
        ax.set(xlabel="1 − specificity", ylabel="Sensitivity")
        ax.set_title(wrapped(f"{target.class_name(str(name))} against {rest}", 40))
        ax.legend(title="AUC", title_fontsize="small", frameon=False, loc="lower right", fontsize="small")
    caption = (
        f"ROC curves over {results.grouping.noun if level == 'subject' else level}s. If the AUC is a mean over folds, "
        "the curve is the mean of the folds' curves. The dotted line is chance."
    )
    if has_band:
        caption += f" The band is the 95% interval of the sensitivity of {primary} at each specificity."
    return Plot("roc" if level == "subject" else f"{level}_roc", caption, figure, points)


def _auc(curve: pd.DataFrame, results: Results, level: str) -> str:
    """With two classes it is the study's metric, which has an interval. With more it is one class's area."""
    assert results.metrics is not None
    if not results.target.is_binary:
        return f"{np.trapezoid(curve.tpr, curve.fpr):.2f}"
    metrics = results.metrics.set_index(["model", "level", "metric"], drop=False)
    key = (curve.model.iloc[0], level, "auc")
    return str(estimate(metrics.iloc[metrics.index.get_loc(key)]))


def _calibration(points: pd.DataFrame, target: Target, noun: str) -> Plot:
    figure, [ax] = new_figure()
    ax.plot([0, 1], [0, 1], **CHANCE)
    for number, (model, bins) in enumerate(points.groupby("model", sort=False)):
        areas = 120 * bins["count"] / points["count"].max()
        colour = COLOURS[number % len(COLOURS)]
        ax.scatter(bins.predicted, bins.observed, 8 + areas, color=colour, alpha=0.7, linewidths=0)
        ax.fill([], [], color=colour, label=model)  # A marker in the legend would pass for one more point.
    of = target.class_name(target.classes[1]) if target.is_binary else "the predicted class"
    ax.set(xlabel=wrapped(f"Predicted probability of {of}", 44), ylabel="Observed share", title="Calibration")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small", handlelength=1)
    caption = (
        "On the dotted line, predicted probabilities match the observed frequencies. The predictions are grouped into "
        f"ten bins, with the classes weighted equally as the models assume. Larger points hold more {noun}s."
    )
    return Plot("calibration", caption, figure, points)


def _confusion(counts: pd.DataFrame, target: Target) -> Plot:
    models, size = counts.groupby("model", sort=False), len(target.classes)
    names = [wrapped(name, 13, lines=3) for name in target.classes]
    figure, axes = new_figure(models.ngroups, columns=4 if size < 4 else 3, size=(1.9 + 0.45 * size, 1.7 + 0.4 * size))
    for ax, (model, rows) in zip(axes, models, strict=True):
        ax.imshow(rows.share.to_numpy().reshape(size, size), cmap="Blues", vmin=0, vmax=1)
        for cell, (count, share) in enumerate(zip(rows["count"], rows.share, strict=True)):
            text = "–" if pd.isna(count) else str(count)
            ax.text(cell % size, cell // size, text, ha="center", va="center", color="w" if share > 0.55 else "k")
        ax.set_xticks(range(size), names, rotation=0 if size < 3 and max(map(len, names)) < 9 else 30)
        ax.set_yticks(range(size), names)
        ax.set(xlabel="Predicted class", ylabel="True class", title=model)
    return Plot("confusion", "Predictions by true and predicted class, shaded by share of the row.", figure, counts)


def _scatter(points: pd.DataFrame, labels: pd.Series, target: Target) -> Plot:
    models, span = points.groupby("model", sort=False), [labels.min(), labels.max()]
    figure, axes = new_figure(models.ngroups, columns=4, size=(2.8, 2.9) if models.ngroups > 2 else (3.6, 3.4))
    for ax, (model, rows) in zip(axes, models, strict=True):
        ax.scatter("label", "predicted", data=rows, s=12, alpha=0.7)
        ax.plot(span, span, **CHANCE)
        ax.set(xlabel=f"True {target.spoken}", ylabel=f"Predicted {target.spoken}", title=model)
    return Plot("predicted", "Predicted against true values. On the dotted line they agree.", figure, points)


def _learning(history: pd.DataFrame) -> Plot:
    models = history.groupby("model", sort=False)
    figure, axes = new_figure(models.ngroups)
    for ax, (model, rows) in zip(axes, models, strict=True):
        for role, colour, line in zip(("train", "validation"), COLOURS, LINES, strict=False):
            if f"{role}_loss" in rows:
                for number, (_, fold) in enumerate(rows.groupby("fold")):
                    ax.plot(
                        fold.epoch, fold[f"{role}_loss"], line, color=colour, alpha=0.7, label=None if number else role
                    )
        ax.set(xlabel="Training epoch", ylabel="Loss", title=model)
        ax.locator_params(axis="x", integer=True)
        ax.legend(frameon=False, fontsize="small")
    return Plot("learning_curves", "The loss during training, with a line for each fold.", figure, history)
