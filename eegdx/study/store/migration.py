"""How this version reads the configs and records that earlier versions stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from eegdx.core.config.layers import load_yaml
from eegdx.core.config.walk import rebuilt, without_keys
from eegdx.core.errors import UserError
from eegdx.data.layouts.names import RESTING, session_key
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.data.settings import DataSettings
from eegdx.study.store.folder import StudyFolder

# Values that mean what an earlier version recorded, by the end of the setting's dotted name. None is an absent key.
_EARLIER_VALUES = {
    # The two differ only with few channels, and that difference shows in the recordings' marks.
    ("cleaning.reference", "auto"): "average",
    # Setting it keeps a study in float32 that was begun in float32.
    ("trainer.precision", "32-true"): None,
    ("encoder.proj_out", True): None,
}


def current_config(stored: Any) -> Any:
    """Drop `speed.folds_at_once` of format 1, which changed no result. Grids and child studies may use dotted keys."""
    stored = without_keys(stored, lambda key: key.rpartition(".")[2] == "folds_at_once")
    return rebuilt(stored, _with_projection)


def _with_projection(part: Any) -> Any:
    """CBraMod embedded through `proj_out` until that became a setting. An encoder added by hand lacks `device` too."""
    match part:
        case {"class_path": "eegdx.training.PretrainedCBraMod", "init_args": {"device": _} as arguments}:
            return {**part, "init_args": {"proj_out": True, **arguments}}
    return part


def earlier_form(record: Any, key: str = "") -> Any:
    """The settings under the dotted `key` as an earlier version recorded them, wherever they mean the same."""
    if isinstance(record, Mapping):
        return {name: earlier_form(part, f"{key}.{name}") for name, part in record.items()}
    same = (was for (name, now), was in _EARLIER_VALUES.items() if f".{key}".endswith(f".{name}") and record == now)
    return next(same, record)


def stored_visits(folder: StudyFolder) -> str | None:
    """The study's `data.visits`. Before there was such a setting, all of a person's visits were pooled."""
    stored = _stored_data(folder)
    if "visits" in stored or not stored or stored.get("label_per", "subject") != "subject":
        return stored.get("visits")
    try:
        recordings = folder.table("recordings")
    except UserError:
        return "all"
    recordings = recordings[recordings.path.fillna("") != ""]
    # A file that was left out before it was opened has no session there.
    recordings = recordings[(recordings.status == "used") | (recordings.session.fillna("") != "")]
    return "all" if any(_may_hold_visits(rows) for _, rows in recordings.groupby("subject")) else None


def with_stored_visits(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """Unless the config says otherwise, a study that holds work goes on with the visits that it began with."""
    if settings.visits is not None or settings.label_per != "subject" or not _holds_work(folder):
        return settings
    return replace(settings, visits=stored_visits(folder))


def in_stored_condition(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """A study of `rest` stays one, although its files may all state one eye state, which used not to be read."""
    if settings.conditions or not settings.check_conditions or not _holds_work(folder):
        return settings
    conditions = recorded_conditions(folder.manifest().signal.conditions)
    return replace(settings, conditions=conditions) if set(conditions) <= set(RESTING) else settings


def as_stored(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """The stored settings, completed so that they give the very recordings that the study was made from."""
    if "check_conditions" in _stored_data(folder):
        return in_stored_condition(settings, folder)
    return replace(settings, visits="all", check_conditions=False)


def _stored_data(folder: StudyFolder) -> Mapping[str, Any]:
    """The `data` section of the study's config. `fit` can go on without one, and writes it again."""
    path = folder.path / "config.yaml"
    try:
        content = load_yaml(path.read_bytes(), str(path))
    except (OSError, UserError):
        return {}
    section = content.get("data") if isinstance(content, Mapping) else None
    return section if isinstance(section, Mapping) else {}


def _may_hold_visits(recordings: pd.DataFrame) -> bool:
    """Whether one person has several sessions, or several files of a condition, which dates may show to be visits."""
    sessions = {session_key(str(session)) for session in recordings.session.fillna("")}
    return len(sessions) > 1 or (sessions == {""} and bool(recordings.condition.duplicated().any()))


def _holds_work(folder: StudyFolder) -> bool:
    if not folder.exists:
        return False
    manifest = folder.manifest()
    return any(map(folder.has_training, manifest.models)) or any(map(folder.has_analysed, manifest.analyses))
