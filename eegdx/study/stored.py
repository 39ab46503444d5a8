"""The config that a study has stored, and what a new run takes over from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from eegdx.core.config.components import only_from
from eegdx.core.config.layers import load_yaml, merged
from eegdx.core.config.records import record
from eegdx.core.config.settings import describe, parse
from eegdx.core.config.trust import distrust, texts_in
from eegdx.core.errors import UserError
from eegdx.data.layouts.kinds.datasets import dataset_names
from eegdx.data.layouts.kinds.detect import named_cohorts
from eegdx.data.settings import DataSettings
from eegdx.study.config import DEFAULT_ANALYSIS, Config, naming_changes
from eegdx.study.notebooks.frames import moved_tables
from eegdx.study.store.changes import analysis_records, cohort_record, differences
from eegdx.study.store.folder import CONFIG, LOGGED, Manifest, StudyFolder
from eegdx.study.store.migrations import current_config
from eegdx.study.store.migrations.recordings import first_cohort_names


def stored_config(folder: StudyFolder, allow: Collection[str], overrides: Sequence[Mapping[str, Any]]) -> Config:
    path = folder.path / CONFIG
    if not path.exists():
        raise UserError(f"The study {folder.path} has no config.yaml. Restore it, or run its `fit` command again.")
    with naming_changes([path]), only_from(allow):
        content = current_config(load_yaml(path.read_bytes(), str(path)))
        if not isinstance(content, dict) or not _describes(content, folder.manifest(), overrides):
            raise UserError(f"{path} is damaged, or was edited and no longer describes the study. Restore it.")
        moved = {"data": moved_tables(content.get("data") or {}, folder.path)}
        return parse(Config, merged([content, moved, *overrides]))


def stored_data(folder: StudyFolder) -> DataSettings:
    """The `data` section alone, which names no class and so needs no leave."""
    path = folder.path / CONFIG
    content = current_config(load_yaml(path.read_bytes(), str(path)))
    data = content.get("data") if isinstance(content, dict) else None
    if not isinstance(data, dict):
        raise UserError(f"{path} is damaged. Restore it.")
    return parse(DataSettings, data | moved_tables(data, folder.path), "data")


def with_stored_work(config: Config, folder: StudyFolder) -> Config:
    """Add the study's finished models and analyses to a config, unless the config sets them to null."""
    manifest = folder.manifest()
    models = [name for name in folder.finished_models() if name not in config.models]
    analyses = [
        name
        for name in manifest.shown_analyses
        if name not in config.analyses and (folder.analysis(name) / LOGGED).exists()
        if name != DEFAULT_ANALYSIS or name not in config.redo
    ]
    if not (models or analyses):
        return config
    unwanted = {
        "models": {name: None for name in manifest.shown_models if name not in models},
        "analyses": {name: None for name in manifest.shown_analyses if name not in analyses},
    }
    stored = stored_config(folder, config.packages(), [unwanted])
    kept = {name: stored.with_features(learner) for name in models if (learner := stored.models.get(name))}
    removed = {name for name, learner in config.models.items() if learner is None}
    kept = {name: learner for name, learner in kept.items() if not removed & set(learner.needs())}
    trainer = config.trainer
    if not any(learner.uses_trainer() for learner in config.models.values() if learner is not None):
        trainer = {key: value for name in kept for key, value in manifest.models[name]["trainer"].items()} | trainer
    kept_analyses = {
        name: stored.with_features(analysis) for name in analyses if (analysis := stored.analyses.get(name))
    }
    taken_trainer = [value for key, value in trainer.items() if key not in config.trainer]
    distrust(texts_in(describe([kept, kept_analyses, taken_trainer])), config.packages())
    completed = replace(
        config,
        trainer=trainer,
        models=_in_order(kept | config.models, manifest.shown_models),
        analyses=_in_order(kept_analyses | config.analyses, manifest.shown_analyses),
    )
    completed.check_trusted()
    return completed


def renamed_cohorts(settings: DataSettings, folder: StudyFolder) -> dict[str, str]:
    """For each of several cohorts whose folder was renamed, the name that it keeps in the study, by its new name.

    The name is part of the subjects' ids, groups and columns. Whether the recordings are the same is checked later.
    """
    paths = named_cohorts(settings)
    if not paths or not folder.holds_work():
        return {}
    before = folder.manifest().datasets or first_cohort_names(folder, paths)
    now = dataset_names(paths)
    if len(before) != len(now):
        return {}
    new = [name for name in now if name not in before]
    gone = [name for name in before if name not in now]
    return dict(zip(new, gone, strict=True))


def with_default_analyses(config: Config) -> Config:
    """Add the confound test, for a study that has confounds. Setting `analyses.confounds` to null turns it off."""
    from eegdx.analyses.confounds import ConfoundTest

    tested = DEFAULT_ANALYSIS in config.analyses or any(isinstance(a, ConfoundTest) for a in config.analyses.values())
    if tested or not config.learners():
        return config
    return replace(config, analyses={DEFAULT_ANALYSIS: ConfoundTest(), **config.analyses})


def _describes(content: Mapping[str, Any], manifest: Manifest, overrides: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a config, which may have been edited, matches the study. Paths and the like may change.

    This also catches a truncated file, which would parse with defaults for what it lacks. What the overrides set to
    null is not checked, since it is not used, and its classes may be slow to import or not allowed.
    """
    layers = merged(overrides)
    nulls = {section: _null_names(layers.get(section)) for section in ("models", "analyses")}
    unused = {section: dict.fromkeys(names) for section, names in nulls.items() if names}
    config = parse(Config, merged([content, unused]))
    changed = differences(manifest.cohort, cohort_record(config, manifest))
    learners, analyses = config.learners(), analysis_records(config, manifest)
    for name in set(manifest.shown_models) - nulls["models"]:
        # Only the settings are compared, since the outside files that a model was made from may be gone.
        stored = manifest.models[name]["learner"]
        changed += differences(stored, record(learners[name], stored) if name in learners else None)
    for name in set(manifest.shown_analyses) - nulls["analyses"]:
        changed += differences(manifest.analyses[name], analyses.get(name))
    return not changed


def _null_names(section: Any) -> set[str]:
    return {name for name, value in section.items() if value is None} if isinstance(section, Mapping) else set()


def _in_order(named: Mapping[str, Any], first: Collection[str]) -> dict[str, Any]:
    return {name: named[name] for name in (*first, *named) if name in named}
