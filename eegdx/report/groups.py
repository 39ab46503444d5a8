"""Each site's own score. Smaller groups are left to `group_metrics.csv`, since a family's name can identify people."""

import pandas as pd

from eegdx.core.findings import Table, Verdict
from eegdx.core.words import listed, metric_name
from eegdx.data.grouping import LARGE_GROUP
from eegdx.data.target import Target
from eegdx.evaluation.metrics import headline_name

_MOST_NAMED = 12


def group_blocks(scores: pd.DataFrame, column: str, target: Target) -> list[Verdict | Table]:
    """`scores` is `group_metrics.csv`, and `column` is `split.group`."""
    headline, large = headline_name(target), scores[scores.subjects >= LARGE_GROUP]
    if large.empty:
        return []
    shown = [headline, "mae", "r", "balanced_accuracy", *(f"recall_{name}" for name in target.classes)]
    table = large[large.metric.isin(shown)].dropna(subset="value").drop(columns="chance").fillna({"note": ""})
    caption = f"Scores for each {column}, from models that trained on nobody of it, with 95% intervals."
    defined = large[large.metric == headline].dropna(subset="value")
    verdicts = [
        Verdict(f"{metric_name(headline)} of {model} by {column}: {_each(own)}.")
        for model, own in defined.groupby("model", sort=False)
    ]
    lacking = large.dropna(subset="note").drop_duplicates("group")
    if len(lacking):
        which = listed(f"{row.group} has {row.note}" for row in lacking.itertuples())
        treatment = (
            "A site has no AUC for a class that it lacks. Its subjects still train the other folds' models, and count "
            "in the scores that are pooled, such as sensitivity and specificity."
            if len(defined) or not target.is_binary
            else f"No {column} holds both classes, so every score compares one {column} with another."
        )
        verdicts.append(Verdict(f"By {column}, {which}. {treatment}", "warning"))
    return [*verdicts, Table("group_scores", caption, table, rows=120)]


def _each(rows: pd.DataFrame) -> str:
    if len(rows) > _MOST_NAMED:
        return f"from {rows.value.min():.2f} to {rows.value.max():.2f}"
    return ", ".join(f"{row.group} {row.value:.2f} [{row.low:.2f}, {row.high:.2f}]" for row in rows.itertuples())
