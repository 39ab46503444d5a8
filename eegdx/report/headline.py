"""The few figures that stand first, in the terminal and in the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from eegdx.data.target import Target
from eegdx.evaluation.metrics.table import metric_title, metrics_for

SIMULATED_LINE = "SIMULATED DATA: these results say nothing about real people."


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float
    chance: float

    def __str__(self) -> str:
        if pd.isna(self.value) or pd.isna(self.low):
            return "–" if pd.isna(self.value) else f"{self.value:z.2f}"
        digits = next((n for n in range(2, 9) if round(self.low, n) != round(self.high, n)), 2)
        return f"{self.value:z.{digits}f} [{self.low:z.{digits}f}, {self.high:z.{digits}f}]".replace("inf", "∞")


@dataclass(frozen=True)
class Headline:
    model: str
    caveats: Sequence[str]
    estimates: Sequence[Estimate]


def estimate(row: pd.Series) -> Estimate:
    return Estimate(metric_title(row["metric"]), row["value"], row["low"], row["high"], row["chance"])


def with_interval(value: float, low: float, high: float) -> str:
    return str(Estimate("", value, low, high, math.nan))


def headline_rows(metrics: pd.DataFrame, target: Target, caveats: Mapping[str, Sequence[str]]) -> list[Headline]:
    shown = metrics_for("summary", target)
    rows = metrics[metrics.level == "subject"].set_index(["model", "metric"], drop=False)
    return [
        Headline(model, caveats[model], [estimate(rows.loc[model, metric]) for metric in shown])
        for model in metrics.model.unique()
    ]


def aim(target: Target) -> str:
    """What is predicted, for the page's title."""
    if target.is_binary:
        return f"predicting {target.spoken} from EEG (“{target.classes[1]}” against “{target.classes[0]}”)"
    if target.classes:
        return f"predicting {target.spoken} from EEG, in {len(target.classes)} classes"
    return f"predicting {target.spoken} from EEG"


def legend(target: Target) -> str:
    if target.is_regression:
        return (
            "R² is the share of the variance that a model explains: 0 for always guessing the mean, and negative for "
            f"worse. MAE is the mean error, in units of {target.spoken}, and r the correlation."
        )
    return (
        "AUC is how often a model ranks a member of a class above a non-member: 0.5 is a coin toss, and 1 is perfect. "
        "Balanced accuracy is the mean share of each class that it gets right."
    )


def headline_text(rows: Sequence[Headline]) -> str:
    cells = [
        ["Model", *(f"{e.metric} [95% interval]" for e in rows[0].estimates), ""],
        *([row.model, *map(str, row.estimates), "; ".join(row.caveats)] for row in rows),
        ["chance", *(f"{e.chance:.2f}" for e in rows[0].estimates), ""],
    ]
    return aligned(cells)


def aligned(cells: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
