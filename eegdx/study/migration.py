"""How this version reads the configs and records that earlier versions stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from eegdx.core.walk import without_keys


class _LaterSetting(NamedTuple):
    """A setting, or a value of one, that was added after the first release."""

    value: Any
    """The value that gives the earlier behaviour."""
    recorded_as: Any = None
    """What an earlier record holds in its place. None means that the record lacks the key."""


# A key is the end of a dotted name, without `init_args`, so it can also name a setting of a model or an analysis.
_LATER_SETTINGS = {
    "split.group": _LaterSetting(None),
    "split.column": _LaterSetting(None),
    "data.label_per": _LaterSetting("subject"),
    "data.datasets": _LaterSetting({}),
    # The two differ only with few channels, and that difference shows in the recordings' marks.
    "cleaning.reference": _LaterSetting("auto", recorded_as="average"),
    # Setting it keeps a study in float32 that was begun in float32.
    "trainer.precision": _LaterSetting("32-true"),
}


def current_config(stored: Any) -> Any:
    """Drop `speed.folds_at_once` of format 1, which changed no result. Grids and child studies may use dotted keys."""
    return without_keys(stored, lambda key: key.rpartition(".")[2] == "folds_at_once")


def earlier_form(record: Any, key: str = "") -> Any:
    """The settings under the dotted `key` as an earlier version recorded them, wherever they mean the same.

    Records are compared in this form, so a setting that an older study lacks does not count as a change.
    """
    if (later := _later_setting(key)) and record == later.value:
        return later.recorded_as
    if not isinstance(record, Mapping):
        return record
    parts = {name: earlier_form(part, f"{key}.{name}") for name, part in record.items()}
    return {name: part for name, part in parts.items() if part is not None or not _later_setting(f"{key}.{name}")}


def _later_setting(key: str) -> _LaterSetting | None:
    return next((later for name, later in _LATER_SETTINGS.items() if f".{key}".endswith(f".{name}")), None)
