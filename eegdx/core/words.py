"""Numbers and names as they stand in a sentence."""

from collections.abc import Iterable
from itertools import repeat

_METRICS = {"auc": "AUC", "r2": "R²", "mae": "MAE", "r": "r", "f1": "F1", "macro_f1": "macro-F1"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " ", 1))


def metric_title(metric: str) -> str:
    name = metric_name(metric)
    return name if metric == "r" else name[0].upper() + name[1:]


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def with_p(models: Iterable[str], p_values: Iterable[float], remarks: Iterable[str] | None = None) -> str:
    rows = zip(models, p_values, repeat("") if remarks is None else remarks, strict=False)
    return listed(f"{model} ({p_text(p)}{remark})" for model, p, remark in rows)


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
