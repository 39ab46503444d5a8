"""The table of metrics."""

_METRICS = {"auc": "AUC", "r2": "R²", "mae": "MAE", "r": "r", "f1": "F1", "macro_f1": "macro-F1"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " ", 1))


def metric_title(metric: str) -> str:
    name = metric_name(metric)
    return name if metric == "r" else name[0].upper() + name[1:]


def score_above_chance(metric: str, value: float) -> str:
    """Empty unless it reads as better than a guess. Cross-validation puts a useless predictor below chance."""
    return f"{metric_name(metric)} {value:.2f}" if round(value, 2) > (0.5 if metric == "auc" else 0) else ""
