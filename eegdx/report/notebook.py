"""A study or an evaluation as a notebook shows it: its grade, and each model's main metrics."""

from collections.abc import Mapping, Sequence

import pandas as pd

from eegdx.evaluation.metrics.table import metrics_for
from eegdx.report.headline import SIMULATED_LINE, Headline, estimate
from eegdx.report.page import template
from eegdx.report.stated import StatedConclusion


def notebook_html(
    title: str,
    conclusion: StatedConclusion,
    metrics: pd.DataFrame | None,
    caveats: Mapping[str, Sequence[str]],
    simulated: bool,
) -> str:
    """`metrics` is as in `metrics.csv`, or None if there are none yet."""
    return template("notebook.html", autoescape=True).render(
        title=title,
        warning=SIMULATED_LINE if simulated else "",
        conclusion=conclusion,
        rows=[] if metrics is None or metrics.empty else _rows(metrics, caveats),
    )


def _rows(metrics: pd.DataFrame, caveats: Mapping[str, Sequence[str]]) -> list[Headline]:
    if "level" in metrics:
        metrics = metrics[metrics.level == "subject"]
    names = [name for name in metrics_for("summary") if name in set(metrics.metric)]
    rows = metrics.set_index(["model", "metric"], drop=False)
    return [
        Headline(model, caveats.get(model, ()), [estimate(rows.loc[model, name]) for name in names])
        for model in metrics.model.unique()
    ]
