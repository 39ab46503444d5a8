"""What earlier versions stored, as this one reads it."""

from typing import Any

from eegdx.core.settings import without_keys


def current_config(stored: Any) -> Any:
    """Format 1 holds `speed.folds_at_once`, which changed no result. Grids and child studies may spell it with dots."""
    return without_keys(stored, lambda key: key.rpartition(".")[2] == "folds_at_once")
