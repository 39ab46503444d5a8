"""The table of metrics, and the scores of predictions by it."""

from eegdx.evaluation.metrics.scoring import (
    bootstrap_counts,
    fold_metrics_table,
    group_metrics_table,
    headline,
    headline_name,
    intervals,
    metrics_table,
    scores,
    two_class_scores,
)
from eegdx.evaluation.metrics.table import metric_name, metric_title, score_above_chance

__all__ = [
    "bootstrap_counts",
    "fold_metrics_table",
    "group_metrics_table",
    "headline",
    "headline_name",
    "intervals",
    "metric_name",
    "metric_title",
    "metrics_table",
    "score_above_chance",
    "scores",
    "two_class_scores",
]
