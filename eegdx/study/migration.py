"""How this version reads the configs and records that earlier versions stored."""

from collections.abc import Mapping
from typing import Any

from eegdx.core.walk import without_keys

# Values that mean what an earlier version recorded, by the end of the setting's dotted name. None is an absent key.
_EARLIER_VALUES = {
    # The two differ only with few channels, and that difference shows in the recordings' marks.
    ("cleaning.reference", "auto"): "average",
    # Setting it keeps a study in float32 that was begun in float32.
    ("trainer.precision", "32-true"): None,
}


def current_config(stored: Any) -> Any:
    """Drop `speed.folds_at_once` of format 1, which changed no result. Grids and child studies may use dotted keys."""
    return without_keys(stored, lambda key: key.rpartition(".")[2] == "folds_at_once")


def earlier_form(record: Any, key: str = "") -> Any:
    """The settings under the dotted `key` as an earlier version recorded them, wherever they mean the same."""
    if isinstance(record, Mapping):
        return {name: earlier_form(part, f"{key}.{name}") for name, part in record.items()}
    same = (was for (name, now), was in _EARLIER_VALUES.items() if f".{key}".endswith(f".{name}") and record == now)
    return next(same, record)
