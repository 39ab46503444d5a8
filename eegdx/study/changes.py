"""A study can grow, but what it has trained is never silently replaced."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from eegdx.core.errors import UserError
from eegdx.core.files import digest, discard
from eegdx.core.settings import describe, texts_in
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested
from eegdx.study.config import Config
from eegdx.study.folder import CHANCE, GATHERED, SCORES, Manifest, StudyFolder
from eegdx.training.trainer_settings import result_settings

_SHOWN = 6
_RESULTS = (*SCORES, CHANCE, *GATHERED, "report.html")


def cohort_record(config: Config) -> dict[str, Any]:
    sections = {key: describe(getattr(config, key), results_only=True) for key in ("seed", "data", "cleaning", "split")}
    # A confound adds an analysis and changes no model. What the others change shows in the labels and the columns.
    for key in ("confounds", "columns", "categorical", "missing", "positive", "task"):
        del sections["data"][key]
    return sections


def model_records(config: Config) -> dict[str, Any]:
    trainer = describe(result_settings(config.trainer_arguments))
    return {
        name: {
            "learner": describe(learner, results_only=True),
            "trainer": trainer if learner.uses_trainer() else {},
            "inputs": dict(learner.inputs()),
        }
        for name, learner in config.learners().items()
    }


def analysis_records(config: Config) -> dict[str, Any]:
    return {name: describe(analysis, results_only=True) for name, analysis in config.active_analyses().items()}


def subject_records(ingested: Ingested) -> dict[str, Any]:
    data = ingested.data
    labels = data.labels.astype(float if data.target.is_regression else int).to_dict()
    weights = {} if data.weights is None else data.weights.to_dict()

    def signal(subject: str) -> str:
        contents = [signature["content"] for signature in ingested.signatures[subject]]
        recordings = [(each.condition, each.n_epochs, each.marks) for each in data.recordings[subject]]
        return digest([contents, recordings, weights.get(subject)])

    return {subject: {"label": labels[subject], "signal": signal(subject)} for subject in sorted(data.subjects)}


def column_records(data: Dataset) -> dict[str, str]:
    return {str(name): digest(column.sort_index().tolist()) for name, column in data.covariates.items()}


def refuse_changed_settings(folder: StudyFolder, config: Config) -> None:
    """The part of `reconcile` that needs no recording, for a refusal before any long work."""
    stored = folder.manifest()
    _refuse_cohort(folder, stored, differences(stored.cohort, cohort_record(config)))
    _refuse(folder, config, _changes(stored, model_records(config), analysis_records(config), ()))


def reconcile(folder: StudyFolder, new: Manifest, config: Config, overwrite: bool) -> Manifest:
    """Discard what `redo` or `overwrite` lets go, refuse other changes, and return the joint manifest."""
    if not folder.exists:
        return new
    stored = folder.manifest()
    if changed := differences(stored.cohort, new.cohort) or _data_differences(stored, new):
        if not overwrite:
            _refuse_cohort(folder, stored, changed)
        _discard_results(folder)
        for name in ("folds", "analyses"):
            discard(folder.path / name)
        for name in ("features.csv", "feature_index.csv"):
            (folder.path / name).unlink(missing_ok=True)
        return replace(new, id=stored.id)
    columns = [name for name, key in new.columns.items() if stored.columns.get(name, key) != key]
    changes = _changes(stored, new.models, new.analyses, columns)
    if stored.format == 1 and "recording_date" in columns:
        # It held no dates from scans.tsv. Its analyses run again in any case, so only a model can have rested on that.
        others = _changes(stored, new.models, new.analyses, set(columns) - {"recording_date"})
        changes = {key: found for key, found in changes.items() if key[0] == "models" or key in others}
    if not overwrite:
        _refuse(folder, config, changes)
    if columns or any(section == "models" for section, _ in changes):
        for name in stored.analyses:
            folder.withdraw(name)
        for name in GATHERED:
            (folder.path / name).unlink(missing_ok=True)
    if changes:
        _discard_results(folder)
    for section, name in changes:
        discard(folder.model(name) if section == "models" else folder.analysis(name))
    return replace(
        new,
        id=stored.id,
        columns=stored.columns | new.columns,
        models=stored.models | new.models,
        analyses=stored.analyses | new.analyses,
        versions=stored.versions if any(map(folder.has_training, stored.models)) else new.versions,
    )


def differences(stored: Any, new: Any, *, key: str = "") -> list[str]:
    if isinstance(stored, Mapping) and isinstance(new, Mapping) and stored.get("class_path") == new.get("class_path"):
        return [
            difference
            for name in {**stored, **new}
            for difference in differences(
                stored.get(name), new.get(name), key=key if name in ("init_args", "learner") else f"{key}.{name}"
            )
        ]
    return [] if digest(stored) == digest(new) else [f"{key.lstrip('.')} was {_brief(stored)} and is {_brief(new)}"]


def _changes(
    stored: Manifest, models: Mapping[str, Any], analyses: Mapping[str, Any], columns: Collection[str]
) -> dict[tuple[str, str], list[str]]:
    changes = {}
    for section, records in (("models", models), ("analyses", analyses)):
        for name, before in getattr(stored, section).items():
            used = {*texts_in(before), *(stored.confounds if section == "analyses" else ())}
            found = differences(before, records.get(name, before))
            if found := found + [f"the column {column} has other values" for column in columns if column in used]:
                changes[section, name] = found
    return changes


def _refuse(folder: StudyFolder, config: Config, changes: Mapping[tuple[str, str], list[str]]) -> None:
    learners = config.learners()
    refused = {
        (section, name): found
        for (section, name), found in changes.items()
        if (folder.has_training(name) if section == "models" else any(folder.analysis(name).glob("[!.]*")))
        and name not in config.redo
        and not (section == "models" and name in learners and set(learners[name].needs()) & set(config.redo))
    }
    if refused:
        listed = " ".join(f"In {section}.{name}, {_listed(found)}." for (section, name), found in refused.items())
        names = ",".join(dict.fromkeys(name for _, name in refused))
        raise UserError(
            f"The study {folder.path} holds work with other settings. {listed} "
            f"Run `fit` with --redo {names} to replace that work, or use a new name or another --out to keep both."
        )


def _refuse_cohort(folder: StudyFolder, stored: Manifest, changed: list[str]) -> None:
    if changed and (any(map(folder.has_training, stored.models)) or any(folder.path.glob("analyses/*/[!.]*"))):
        raise UserError(
            f"The study {folder.path} holds work on another cohort or other folds: {_listed(changed)}. "
            "Set --out to a new folder, or delete that one to start again."
        )


def _data_differences(stored: Manifest, new: Manifest) -> list[str]:
    before, now = stored.subjects, new.subjects
    both = [subject for subject in now if subject in before]
    groups = {
        "new subjects": [subject for subject in now if subject not in before],
        "subjects that are gone": [subject for subject in before if subject not in now],
        "other labels": [subject for subject in both if before[subject]["label"] != now[subject]["label"]],
        "other recordings": [subject for subject in both if before[subject]["signal"] != now[subject]["signal"]],
    }
    found = [f"{what} ({_listed(subjects, ', ')})" for what, subjects in groups.items() if subjects]
    shared = [
        {
            "target": describe(each.target),
            "channels": each.signal.ch_names,
            "band": each.signal.band,
            "sfreq": each.signal.sfreq,
        }
        for each in (stored, new)
    ]
    return differences(*shared) + found


def _discard_results(folder: StudyFolder) -> None:
    for name in _RESULTS:
        (folder.path / name).unlink(missing_ok=True)
    discard(folder.path / "report")


def _brief(value: Any) -> str:
    if isinstance(value, Mapping) and "class_path" in value:
        return str(value["class_path"])
    return "not set" if value is None else text if len(text := str(value)) < 80 else f"{text[:76]} ..."


def _listed(items: list[str], separator: str = "; ") -> str:
    return separator.join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else "")
