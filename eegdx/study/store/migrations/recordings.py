"""Lets a study go on with the recordings that it began with, although formats 1 and 2 chose them by other rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.layers import load_yaml
from eegdx.core.errors import UserError
from eegdx.data.layouts.kinds.datasets import dataset_names
from eegdx.data.layouts.names import RESTING, session_key
from eegdx.data.layouts.rules.entities import differing
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.data.settings import DataSettings
from eegdx.study.notebooks.frames import moved_tables
from eegdx.study.store.folder import StudyFolder


def resuming_layer(folder: StudyFolder) -> dict[str, Any]:
    """What is laid over a study's own config when that is run, or its models are used.

    Formats 1 and 2 stored the request for real ids, which `report` may since have removed.
    """
    data = {"visits": _stored_visits(folder), **moved_tables(_stored_data(folder), folder.path)}
    return {"report": {"show_ids": False}, "data": data}


def _stored_visits(folder: StudyFolder) -> str | None:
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
    if settings.visits is not None or settings.label_per != "subject" or not folder.holds_work():
        return settings
    return replace(settings, visits=_stored_visits(folder))


def in_stored_condition(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """A study of `rest` stays one, although its files may all state one eye state, which used not to be read."""
    if settings.conditions or not settings.check_conditions or not folder.holds_work():
        return settings
    conditions = recorded_conditions(folder.manifest().signal.conditions)
    return replace(settings, conditions=conditions) if set(conditions) <= set(RESTING) else settings


def with_stored_positive(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """A study that took 1 for its positive class goes on so, whatever the sidecar says, which used not to be read."""
    if settings.positive is not None or settings.merged or not folder.holds_work():
        return settings
    target = folder.manifest().target
    return replace(settings, positive=1) if (target.name, target.classes) == (settings.target, ("0", "1")) else settings


def as_stored(settings: DataSettings, folder: StudyFolder) -> DataSettings:
    """The stored settings, completed so that they give the very recordings that the study was made from."""
    settings = with_stored_positive(settings, folder)
    if "check_conditions" in _stored_data(folder):
        return in_stored_condition(settings, folder)
    return replace(settings, visits="all", check_conditions=False)


def first_cohort_names(folder: StudyFolder, paths: Sequence[Path]) -> list[str]:
    """Format 2 stored no names of cohorts. Where its recordings lay shows what a renamed folder was called."""
    try:
        recordings = [Path(text) for text in folder.table("recordings").path.dropna()]
    except UserError:
        return dataset_names(paths)
    homes = [path.parent if path.is_file() else path for path in paths]
    moved = [recording for recording in recordings if not any(map(recording.is_relative_to, homes))]
    earlier = []
    for path, home in zip(paths, homes, strict=True):
        is_in_place = homes.count(home) > 1 or any(recording.is_relative_to(home) for recording in recordings)
        old_home = None if is_in_place else _old_home(home, moved)
        earlier.append(old_home or path)
        moved = [recording for recording in moved if not (old_home and recording.is_relative_to(old_home))]
    return dataset_names(earlier)


def _old_home(home: Path, moved: Sequence[Path]) -> Path | None:
    for recording in moved:
        for parent in reversed(recording.parents):
            if (home / recording.relative_to(parent)).exists():
                return parent
    return None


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
    for _, paths in recordings.path.groupby(recordings.condition):
        if differing(map(Path, paths)).keys() - {"run"}:  # Such files are pooled only together with all visits.
            return True
    sessions = {session_key(str(session)) for session in recordings.session.fillna("")}
    if sessions == {""}:
        return bool(recordings.condition.duplicated().any())
    return len(sessions) > 1
