"""The table and the figure of the variants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.models import subject_scores
from eegdx.analyses.robustness.repeats import Repeat
from eegdx.core.figures import CHANCE, COLOURS, Figure, new_figure, wrapped
from eegdx.core.small_cells import are_few, small_groups
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.comparison import among, compare_models
from eegdx.evaluation.metrics import headline_name, intervals, metric_title
from eegdx.evaluation.predictions import Predictions

STUDY = "study"
"""The name of the row of the study's own cleaning."""
_SCORES = ["value", "low", "high", "chance"]
_DIFFERENCE = ["difference", "difference_low", "difference_high"]


def lost_columns(data: Dataset) -> list[str]:
    return [f"lost_{name}" for name in data.target.classes]


def robustness_table(study: TrainedStudy, model: str, repeats: Mapping[str, Repeat]) -> pd.DataFrame:
    """The study's own row, and then the variants in their given order, which no result changes."""
    data, metric = study.data, headline_name(study.data.target)
    first = {"variant": STUDY, "change": "The study's own cleaning", **_counts(data, data.subjects)}
    rows = [first | subject_scores(study).loc[model, metric].to_dict()]
    at_home = [stored.predictions() for stored in study.stored(model)]
    for name, repeat in repeats.items():
        variant = repeat.variant
        row: dict[str, Any] = {"variant": name, "change": variant.change, "settings": variant.as_config}
        if repeat.kept:
            row |= _counts(data, repeat.kept)
        if repeat.predictions:
            row |= _scores(study, repeat, at_home)
        rows.append(row | {"note": repeat.note})
    counts = ["subjects", "lost", *lost_columns(data)]
    columns = ["variant", "change", "model", "metric", *_SCORES, *_DIFFERENCE, *counts, "settings", "note"]
    table = pd.DataFrame(rows, columns=columns).assign(model=model, metric=metric)
    return table.astype(dict.fromkeys(counts, "Int64")).fillna({"settings": "", "note": ""})


def _counts(data: Dataset, kept: Sequence[str]) -> dict[str, int]:
    """The classes of the lost are left out if they, or those who remain, would show the class of a few people."""
    lost = data.labels.drop(list(kept))
    counts = {"subjects": len(kept), "lost": len(lost)}
    sides = (lost, data.labels[list(kept)])
    if len(lost) and any(small_groups(data.grouping.people(side.index), side) for side in sides):
        return counts
    return counts | {column: int((lost == number).sum()) for number, column in enumerate(lost_columns(data))}


def _scores(study: TrainedStudy, repeat: Repeat, at_home: Sequence[Predictions]) -> dict[str, Any]:
    data, seed, metric = study.data, study.context.seed, headline_name(study.data.target)
    scores = intervals(Predictions.pooled(repeat.predictions), data.labels, data.target, seed).loc[metric].to_dict()
    # With the study's metric of everyone, its metric without a few people would give theirs by subtraction.
    if not are_few(data.grouping.people(data.labels.index.difference(repeat.kept))):
        paired = compare_models(repeat.predictions, among(at_home, repeat.kept), data.labels, data.target, metric, seed)
        scores |= dict(zip(_DIFFERENCE, (paired.difference, paired.low, paired.high), strict=True))
    return {str(name): value for name, value in scores.items()}


def robustness_figure(table: pd.DataFrame) -> Figure:
    figure, [ax] = new_figure(size=(6.4, 0.9 + 0.36 * len(table)))
    study = table.iloc[0]
    ax.axvline(study.chance, **CHANCE)
    ax.axvline(study.value, color="black", linewidth=0.6)
    names = []
    for place, row in enumerate(table.itertuples()):
        lost = f" ({row.lost} lost)" if pd.notna(row.lost) and row.lost else ""
        names.append(wrapped(row.change, 42, lines=2) + lost)
        if np.isnan(row.value):
            ax.text(0.02, place, "not run", transform=ax.get_yaxis_transform(), va="center", size=8, color="0.4")
            continue
        colour = COLOURS[0] if place else "black"
        ax.plot([row.low, row.high], [place, place], color=colour, linewidth=1.5)
        ax.plot(row.value, place, "o", color=colour)
    ax.set_yticks(range(len(table)), names, fontsize=8)
    ax.set(xlabel=f"{metric_title(study.metric)} of {study.model}", ylim=(len(table) - 0.5, -0.5))
    return figure
