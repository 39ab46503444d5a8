"""Compares a config with the stored study. Work can be added, but finished work is never silently replaced."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eegdx.core.config.records import record
from eegdx.core.config.settings import class_paths, describe
from eegdx.core.config.sources import is_plugged_in, source_digest
from eegdx.core.config.walk import without_keys
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.core.words import first_few
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested
from eegdx.learning import Learner
from eegdx.learning.protocols import inputs_of
from eegdx.study.config import Config
from eegdx.study.steps.plan import runner_of
from eegdx.study.store import lengthening
from eegdx.study.store.folder import HOME_GRADE, Manifest, StudyFolder
from eegdx.study.store.review_sheets import edited_sheets
from eegdx.training.settings import result_settings

_SHOWN = 6


def cohort_record(config: Config, stored: Manifest | None) -> dict[str, Any]:
    before = stored.cohort if stored else {}
    sections = {key: record(getattr(config, key), before.get(key)) for key in ("seed", "data", "cleaning", "split")}
    # A confound adds an analysis and changes no model. The others show in the labels, columns or recordings.
    for key in ("confounds", "columns", "categorical", "missing", "positive", "task", "visits"):
        sections["data"].pop(key, None)
    # The two differ only with few channels, and that difference shows in the recordings' marks.
    if config.cleaning.reference == "auto":
        sections["cleaning"]["reference"] = "average"
    return sections


def model_records(config: Config, stored: Manifest | None) -> dict[str, Any]:
    before = {name: model["learner"] for name, model in stored.models.items()} if stored else {}
    trainer = describe(result_settings(config.trainer_arguments))
    return {
        name: {
            "learner": record(learner, before.get(name)),
            "trainer": trainer if learner.uses_trainer() else {},
            "inputs": inputs_of(learner),
        }
        for name, learner in config.learners().items()
    }


def analysis_records(config: Config, stored: Manifest | None) -> dict[str, Any]:
    before = stored.analyses if stored else {}
    return {name: record(analysis, before.get(name)) for name, analysis in config.active_analyses().items()}


def subject_records(ingested: Ingested) -> dict[str, Any]:
    data = ingested.data
    labels = data.labels.astype(float if data.target.is_regression else int).to_dict()
    weights = {} if data.weights is None else data.weights.to_dict()

    def signal(subject: str) -> str:
        contents = [signature["content"] for signature in ingested.signatures[subject]]
        recordings = [(clean.condition, clean.n_epochs, clean.marks) for clean in data.recordings[subject]]
        return digest([contents, recordings, weights.get(subject)])

    relations = {subject: {"relations": row} for subject, row in data.grouping.table.to_dict("index").items()}
    return {
        subject: {"label": labels[subject], "signal": signal(subject), **relations.get(subject, {})}
        for subject in sorted(data.subjects)
    }


def column_records(data: Dataset) -> dict[str, str]:
    return {str(name): digest(column.sort_index().tolist()) for name, column in data.covariates.items()}


def use_records(config: Config) -> dict[str, tuple[str, ...]]:
    named = {f"models/{name}": learner.columns() for name, learner in config.learners().items()}
    named |= {f"analyses/{name}": analysis.named_columns() for name, analysis in config.active_analyses().items()}
    return {key: tuple(sorted(set(columns))) for key, columns in named.items() if columns is not None}


def source_records(config: Config) -> dict[str, dict[str, str]]:
    records = {key: sources_of(settings) for key, settings in _parts(config).items()}
    return {key: sources for key, sources in records.items() if sources}


def sources_of(settings: Any) -> dict[str, str]:
    """Digests of the code of the user's classes.

    The trainer's callbacks and loggers are left out, since they may change at any time.
    """
    described = without_keys(describe(settings), lambda name: name == "trainer")
    digests = {path: source_digest(path) for path in sorted(class_paths(described)) if is_plugged_in(path)}
    return {path: code for path, code in digests.items() if code}


def changed_code(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [f"the code of {path} has changed" for path, code in before.items() if now.get(path, code) != code]


def refuse_changed_settings(folder: StudyFolder, config: Config) -> None:
    """The part of `reconcile` that needs no recording, for a refusal before any long work."""
    stored = folder.manifest()
    _refuse_cohort(folder, differences(stored.cohort, cohort_record(config, stored)))
    new = replace(
        stored,
        models=model_records(config, stored),
        analyses=analysis_records(config, stored),
        sources=source_records(config),
    )
    changes = _changes(stored, new, ())
    _refuse(folder, config, changes, _raised(stored, new, config, changes))


def reconcile(folder: StudyFolder, new: Manifest, config: Config, overwrite: bool) -> Manifest:
    """Discard the work that `redo` or `overwrite` replaces, refuse any other change, and return the merged manifest."""
    if not folder.exists:
        return new
    stored = folder.manifest()
    redone = stored.redone | {key: count for key, count in new.redone.items() if count > stored.redone.get(key, 0)}
    runner = runner_of(folder, stored)
    if changed := differences(stored.cohort, new.cohort) or _data_differences(stored, new):
        if not overwrite:
            _refuse_cohort(folder, changed)
        runner.withdraw(runner.facts)
        for name in ("folds", "analyses"):
            folder.discard(folder.path / name)
        return replace(new, id=stored.id, redone=redone)
    columns = [name for name, key in new.columns.items() if stored.known_columns.get(name, key) != key]
    changes = _changes(stored, new, columns)
    raised = _raised(stored, new, config, changes)
    if not overwrite:
        _refuse(folder, config, changes, raised)
    asked = _asked_to_redo(config)
    if config.fold is None:
        redone |= dict.fromkeys(asked, 1 + max(stored.redone.values(), default=0))
    anew = {key for key, count in redone.items() if count > stored.redone.get(key, 0)}
    whole = {*changes, *anew}
    continued = {key for key in raised - anew if not _obstacle(folder, config, key)}
    # The jobs of an array each redo their own fold, and leave the others' alone.
    one_fold = {key for key in asked - (whole - continued) if key.startswith("models/")}
    runner.withdraw(_changed_inputs(folder, stored, new, whole | one_fold, columns))
    if one_fold:
        for name in stored.analyses:
            folder.discard(folder.analysis(name) / "computed")
    for key in one_fold:
        folder.discard(_folder_of(folder, key) / str(config.fold))
    for key in continued:
        lengthening.reopen(folder, key.removeprefix("models/"))
    for key in whole - continued:
        folder.discard(_folder_of(folder, key))
    current = _parts(config)
    return replace(
        new,
        id=stored.id,
        lost_columns={name: key for name, key in stored.known_columns.items() if name not in new.columns},
        models=stored.models | new.models,
        analyses=stored.analyses | new.analyses,
        sources={key: code for key, code in stored.sources.items() if key not in whole} | new.sources,
        redone=redone,
        uses={key: used for key, used in stored.uses.items() if key not in current} | new.uses,
        versions=stored.versions if any(map(folder.has_training, stored.models)) else new.versions,
    )


def _changed_inputs(
    folder: StudyFolder, stored: Manifest, new: Manifest, replaced: Collection[str], columns: Collection[str]
) -> set[str]:
    """The facts and steps that the new manifest changes. To add a model, an analysis or a column changes none."""
    names = {key for key in replaced if key.startswith("analyses/")}
    if any(key.startswith("models/") and _holds_work(folder, key) for key in replaced):
        names.add("models")
    dropped_models = set(stored.shown_models) - set(new.shown_models)
    if dropped_models and dropped_models & set(folder.finished_models()):
        names.add("models")
    if any(map(folder.has_analysed, set(stored.shown_analyses) - set(new.shown_analyses))):
        names.add("analyses")
    if columns or stored.columns.keys() - new.columns.keys():
        names.add("columns")
    if stored.clinical not in (None, new.clinical):
        names.add("clinical settings")
    is_other_claim = stored.primary != new.primary or set(stored.confounds) != set(new.confounds)
    if is_other_claim and (folder.path / HOME_GRADE).exists():
        names.add("claim")
    return names


def differences(stored: Any, new: Any, *, key: str = "") -> list[str]:
    if isinstance(stored, Mapping) and isinstance(new, Mapping) and stored.get("class_path") == new.get("class_path"):
        return [
            difference
            for name in {**stored, **new}
            for difference in differences(
                stored.get(name), new.get(name), key=key if name in ("init_args", "learner") else f"{key}.{name}"
            )
        ]
    if key.endswith("trainer.precision") and {str(stored), str(new)} == {"None", "32-true"}:
        return []  # Setting it keeps a study in float32 that was begun in float32.
    before, now = (digest(_as_numbers(value)) for value in (stored, new))
    return [] if before == now else [f"{key.lstrip('.')} was {_brief(stored)} and is {_brief(new)}"]


def is_only_longer(before: Mapping[str, Any], now: Mapping[str, Any], learner: Learner, config: Config) -> bool:
    """Whether two records of a learner and its trainer differ in nothing but a higher `max_epochs`."""
    rest = (without_keys(settings, lambda name: name == "max_epochs") for settings in (before, now))
    return not differences(*rest) and lengthening.is_raised(before, learner, config)


def _changes(stored: Manifest, new: Manifest, columns: Collection[str]) -> dict[str, list[str]]:
    """The differences from the stored study, under the keys `models/<name>` and `analyses/<name>`."""
    changes = {}
    for section in ("models", "analyses"):
        now = getattr(new, section)
        for name, before in getattr(stored, section).items():
            key = f"{section}/{name}"
            latest = new if name in now else stored
            used = set(latest.used_columns(key))
            if section == "analyses":
                used.update(stored.confounds)
            reasons = differences(before, now.get(name, before))
            reasons += [f"the column {column} has other values" for column in columns if column in used]
            reasons += changed_code(stored.sources.get(key, {}), new.sources.get(key, {}))
            if reasons:
                changes[key] = reasons
    return changes


def _raised(stored: Manifest, new: Manifest, config: Config, changes: Mapping[str, list[str]]) -> set[str]:
    """The keys of the models in which nothing has changed but a higher `max_epochs`."""
    keys = set()
    for name, learner in config.learners().items():
        key = f"models/{name}"
        if key not in changes:
            continue
        before, now = stored.models[name], new.models[name]
        if changes[key] == differences(before, now) and is_only_longer(before, now, learner, config):
            keys.add(key)
    return keys


def _obstacle(folder: StudyFolder, config: Config, key: str) -> str | None:
    return lengthening.obstacle(folder, key.removeprefix("models/"), config)


def _asked_to_redo(config: Config) -> set[str]:
    """The names in `redo`, and the ensembles that are made from them."""
    learners, names = config.learners(), set(config.redo)
    while more := {name for name, learner in learners.items() if names & set(learner.needs())} - names:
        names |= more
    return {key for key in _parts(config) if key.split("/")[1] in names}


def _parts(config: Config) -> dict[str, Any]:
    sections: dict[str, Mapping[str, Any]] = {"models": config.learners(), "analyses": config.active_analyses()}
    return {f"{section}/{name}": part for section, named in sections.items() for name, part in named.items()}


def _refuse(folder: StudyFolder, config: Config, changes: Mapping[str, list[str]], raised: Collection[str]) -> None:
    asked = {*_asked_to_redo(config), *(key for key in changes if key.split("/")[1] in config.redo)}
    refused = [key for key in changes if key not in asked and _holds_work(folder, key)]
    obstacles = {key: _obstacle(folder, config, key) for key in refused if key in raised}
    refused = [key for key in refused if key not in obstacles or obstacles[key]]
    if refused:
        sentences = []
        for key in refused:
            sentences.append(f"In {key.replace('/', '.')}, {first_few(changes[key], _SHOWN, '; ')}.")
            if key in obstacles:
                sentences.append(f"Its fits cannot go on, because {obstacles[key]}.")
        listed = " ".join(sentences)
        names = shlex.quote(",".join(dict.fromkeys(key.split("/")[1] for key in refused)))
        raise UserError(
            f"The study {folder.path} holds work with other settings or code. {listed} "
            f"Run `fit` with --redo {names} to replace that work, or use a new name or another --out to keep both."
        )


def _refuse_cohort(folder: StudyFolder, changed: list[str]) -> None:
    if not (changed and folder.holds_work()):
        return
    remedy = "Set --out to a new folder, or delete that one to start again."
    if sheets := edited_sheets(folder.path):
        remedy = f"Set --out to a new folder. Do not delete that one, since it holds the review {sheets[0]}."
    raise UserError(
        f"The study {folder.path} holds work on another cohort or other folds: {first_few(changed, _SHOWN, '; ')}. "
        + remedy
    )


def _holds_work(folder: StudyFolder, key: str) -> bool:
    section, name = key.split("/")
    return folder.has_training(name) if section == "models" else folder.has_analysed(name)


def _folder_of(folder: StudyFolder, key: str) -> Path:
    section, name = key.split("/")
    return folder.model(name) if section == "models" else folder.analysis(name)


def _data_differences(stored: Manifest, new: Manifest) -> list[str]:
    before, now = stored.subjects, new.subjects
    both = [subject for subject in now if subject in before]
    groups = {
        "new subjects": [subject for subject in now if subject not in before],
        "subjects that are gone": [subject for subject in before if subject not in now],
        "other labels": [subject for subject in both if before[subject]["label"] != now[subject]["label"]],
        "other groups or folds": [s for s in both if before[s].get("relations") != now[s].get("relations")],
        "other recordings": [subject for subject in both if before[subject]["signal"] != now[subject]["signal"]],
    }
    in_subjects = [f"{what} ({first_few(subjects, _SHOWN)})" for what, subjects in groups.items() if subjects]
    return differences(_shared_by_subjects(stored), _shared_by_subjects(new)) + in_subjects


def _shared_by_subjects(manifest: Manifest) -> dict[str, Any]:
    signal = manifest.signal
    return {
        "target": describe(manifest.target),
        "channels": signal.ch_names,
        "band": signal.band,
        "sfreq": signal.sfreq,
    }


def _as_numbers(value: Any) -> Any:
    """Read numeric text as numbers, since an option such as `--data.select.session 01` may be stored as either."""
    if isinstance(value, list | tuple):
        return [*map(_as_numbers, value)]
    return float(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]+)?", value) else value


def _brief(value: Any) -> str:
    if isinstance(value, Mapping) and "class_path" in value:
        return str(value["class_path"])
    if value is None:
        return "not set"
    text = str(value)
    return text if len(text) < 80 else f"{text[:76]} ..."
