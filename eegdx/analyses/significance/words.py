"""Numbers and names as they stand in a verdict."""

from collections.abc import Iterable

METRIC_NAMES = {"auc": "AUC", "balanced_accuracy": "balanced accuracy", "accuracy": "accuracy", "r2": "R²", "r": "r"}


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def with_p(models: Iterable[str], p_values: Iterable[float]) -> str:
    return listed(f"{model} ({p_text(p)})" for model, p in zip(models, p_values, strict=True))


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
