"""Each site's own metric."""

import pandas as pd

from eegdx.core.findings import Table, Verdict
from eegdx.core.small_cells import FEWEST_PEOPLE, WHY_WITHHELD
from eegdx.core.words import first_few, listed
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.data.variables import role_of
from eegdx.evaluation.metrics.table import headline_name, metric_name, metrics_for
from eegdx.results.sharing import shared_group_scores
from eegdx.results.tables import Results

_MOST_NAMED = 12


def held_out_blocks(results: Results, show_ids: bool) -> list[Verdict | Table]:
    column = results.held_out_column
    scores = results.table("group_metrics") if column else None
    if column is None or scores is None:
        return []
    return group_blocks(scores, column, results.labels, results.target, results.grouping, show_ids)


def group_blocks(
    scores: pd.DataFrame, column: str, labels: pd.Series, target: Target, grouping: Grouping, show_ids: bool
) -> list[Verdict | Table]:
    """`scores` is `group_metrics.csv`, and `column` is `split.group`."""
    scores = shared_group_scores(scores, labels, target, grouping)
    if not show_ids and role_of(column) != "site":  # Another kind of group could be a family, and its name a person's.
        scores = scores.assign(group=[f"{column} {number + 1}" for number in pd.factorize(scores.group)[0]])
    headline, large = headline_name(target), scores[scores.is_named]
    shown = [*metrics_for("summary", target), *(f"recall_{name}" for name in target.classes)]
    table = (
        large[large.metric.isin(shown)]
        .dropna(subset="value")
        .drop(columns=["chance", "is_named", "is_withheld"])
        .fillna({"note": ""})
    )
    caption = f"Metrics for each {column}, from models that were trained without it, with 95% intervals."
    if len(large) < len(scores):
        caption += f" Those with fewer than {FEWEST_PEOPLE} people are only in group_metrics.csv."
    if large.is_withheld.any():
        caption += f" {WHY_WITHHELD}"
    defined = large[large.metric == headline].dropna(subset="value")
    verdicts = [
        Verdict(f"{metric_name(headline)} of {model} by {column}: {_each(rows)}.")
        for model, rows in defined.groupby("model", sort=False)
    ]
    withheld = large.group[large.is_withheld & (large.metric == headline)].unique()
    if len(withheld):
        text = f"The {metric_name(headline)} of {first_few(withheld, _MOST_NAMED)} is only in group_metrics.csv."
        verdicts.append(Verdict(f"{text} {WHY_WITHHELD}"))
    lacking = large.dropna(subset="note").drop_duplicates("group")
    if len(lacking):
        which = listed(f"{row.group} has {row.note}" for row in lacking.itertuples())
        treatment = (
            "A site has no AUC for a class that it lacks. Its subjects still train the other folds' models, and count "
            "in the pooled metrics, such as sensitivity and specificity."
            if len(defined) or len(withheld) or not target.is_binary
            else f"No {column} holds both classes, so every metric compares one {column} with another."
        )
        verdicts.append(Verdict(f"In the column {column}, {which}. {treatment}", "warning"))
    return [*verdicts, Table("group_scores", caption, table, rows=120)]


def _each(rows: pd.DataFrame) -> str:
    if len(rows) > _MOST_NAMED:
        return f"from {rows.value.min():.2f} to {rows.value.max():.2f}"
    return ", ".join(f"{row.group} {row.value:.2f} [{row.low:.2f}, {row.high:.2f}]" for row in rows.itertuples())
