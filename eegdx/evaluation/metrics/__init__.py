"""The table of metrics, and their values for predictions."""

from eegdx.evaluation.metrics.scoring import (
    fold_metrics_table,
    group_metrics_table,
    headline,
    intervals,
    scores,
    two_class_scores,
)
from eegdx.evaluation.metrics.table import (
    METRICS,
    ControlledMetric,
    Monitor,
    PairwiseMetric,
    PermutedMetric,
    headline_name,
    metric_name,
    metric_title,
    metrics_for,
    score_above_chance,
)

__all__ = [
    "METRICS",
    "ControlledMetric",
    "Monitor",
    "PairwiseMetric",
    "PermutedMetric",
    "fold_metrics_table",
    "group_metrics_table",
    "headline",
    "headline_name",
    "intervals",
    "metric_name",
    "metric_title",
    "metrics_for",
    "score_above_chance",
    "scores",
    "two_class_scores",
]
