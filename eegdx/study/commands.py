"""`fit`, `audit` and `features`, each from a config to a study folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from eegdx.analyses.analysis import Analysis
from eegdx.core.config.trust import trust_scope
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.csv import write_csv
from eegdx.core.io.disk import full_disk, writing_to
from eegdx.core.io.files import digest, locked, read_json, write_json
from eegdx.core.progress import log
from eegdx.evaluation.splits import row_names
from eegdx.report.page import check_renders
from eegdx.report.storage import SECTION, load_section, save_section
from eegdx.study.checks import check_redo
from eegdx.study.config import Config, naming_changes
from eegdx.study.engine.cluster import visible_gpus
from eegdx.study.engine.executors import Executor, run_limited
from eegdx.study.steps.clinical import collect_clinical
from eegdx.study.steps.describing import store_description, write_recording_pages
from eegdx.study.steps.opening import open_on_files
from eegdx.study.steps.references import measure_recordings, store_references
from eegdx.study.steps.reporting import starting_line, track_summary, write_report
from eegdx.study.steps.results import collect_analyses, collect_chance, collect_scores, results_key
from eegdx.study.store.folder import FEATURES, GATHERED, LOGGED, StudyFolder
from eegdx.study.trained import Trained


def fit(config: Config) -> StudyFolder:
    with (
        naming_changes([config.out_path / "config.yaml"]),
        Executor(config.workers, config.threads, config.cluster) as executor,
    ):
        check_redo(config)
        if _workers_will_train_networks(config):
            executor.preload("eegdx.training.modules")
        return _fit(config, executor)


def audit(config: Config) -> StudyFolder:
    with Executor(config.workers, config.threads, config.cluster) as executor:
        opened = open_on_files(config, executor, check_models=False)
        measure_recordings(opened.ingested.data, executor)
    folder = StudyFolder(config.out_path)
    store_description(folder, opened.config, opened.ingested)
    write_recording_pages(folder, opened.config, opened.ingested)
    write_report(folder, config.report.show_ids)
    return folder


def export_features(config: Config) -> StudyFolder:
    features, folder = config.features, StudyFolder(config.out_path)
    with Executor(config.workers, config.threads, config.cluster) as executor:
        data = open_on_files(config, executor, check_models=False).ingested.data
        for name in FEATURES:
            ledger.refuse_foreign(folder.path / name)
        features.check(data.signal)
        recordings = [recording for own in data.recordings.values() for recording in own]
        executor([partial(features.prepare, recording, data.signal) for recording in recordings], "Features")
    index = features.index(data.signal).rename(columns={"learned": "fitted_on_everyone"})
    index["absent"] = index.name.map(features.absences(data.signal).set_index("name").reason)
    table = features.fit(data.blinded(), config.seed).table(data)
    write_csv(folder.path / "features.csv", row_names(table.index, data.grouping).join(table.reset_index(drop=True)))
    write_csv(folder.path / "feature_index.csv", index)
    return folder


def _workers_will_train_networks(config: Config) -> bool:
    """A stored study may have none left, a single fold trains in this process, and a GPU has workers of its own."""
    if StudyFolder(config.out_path).exists or config.fold is not None or config.split.splitter.has_one_fold:
        return False
    return any(learner.uses_trainer() for learner in config.learners().values()) and not visible_gpus()


def _fit(config: Config, executor: Executor) -> StudyFolder:
    children = {name: o for name, o in config.studies.items() if o is not None}
    configs = [config.child(name).overridden(overrides) for name, overrides in children.items()]
    study = Trained(open_on_files(config, executor), executor)
    folder = study.folder
    if not all(folder.is_finished(name, study.folds) for name in study.learners):
        log.info("%s", starting_line(folder))
    store_references(folder, study.manifest, study.data, study.folds, executor)
    study.train()
    if config.fold is not None and len(study.folds) > 1:
        return folder
    collect_scores(folder, study.manifest, study.folds)
    failures: dict[str, str] = {}
    with _surviving("The step for clinical use", failures):
        collect_clinical(study)
    finished = []
    for name, analysis in study.config.active_analyses().items():
        with _surviving(f"The analysis {name}", failures):
            _analyse(study, name, analysis)
            finished.append(name)
    with locked(folder.path):
        collect_analyses(folder, finished)
        collect_chance(folder, study.manifest, study.folds, finished)
    store_description(folder, study.config, study.opened.ingested)
    write_report(folder, config.report.show_ids)
    if study.tracker:
        logged = {k: v for name in finished for k, v in read_json(folder.analysis(name) / LOGGED).items()}
        track_summary(folder, study.tracker, study.tracked_config(list(study.learners)), logged)
    for child in configs:
        log.info("Child study %s", child.name)
        with _surviving(f"The child study {child.name}", failures), trust_scope():
            _fit(child, executor)
    if failures:
        listed = " ".join(f"{what} did not finish. {error}" for what, error in failures.items())
        raise UserError(f"{listed} The other results are in {folder.path}.")
    return folder


@contextmanager
def _surviving(what: str, failures: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if full_disk(error):
            raise
        if isinstance(error, UserError):
            failures[what] = str(error)
            return
        log.warning("%s failed.", what, exc_info=True)
        failures[what] = f"It raised {type(error).__name__}: {str(error).partition(chr(10))[0]}."


def _analyse(study: Trained, name: str, analysis: Analysis) -> None:
    manifest, folder = study.manifest, study.folder.analysis(name)
    own_settings = [manifest.analyses[name], manifest.history(f"analyses/{name}")]
    inputs = digest(
        [own_settings, manifest.subjects, manifest.columns, results_key(study.folder, manifest), manifest.confounds]
    )
    with locked(folder):
        files = [folder / SECTION, folder / LOGGED]
        if study.folder.is_current(f"analysis-{name}", inputs, files) and all(
            map(Path.exists, load_section(folder).files)
        ):
            return
        log.info("Analysis %s", name)
        study.folder.withdraw(name)
        for path in (gathered := [folder / each for each in GATHERED]):
            ledger.refuse_foreign(path)
        own = replace(study, results=folder / "computed", logged={}, variants=[])
        try:
            try:
                with writing_to(folder):
                    section = run_limited(partial(analysis.section, own, folder), study.executor.threads)
            finally:
                ledger.claim(gathered)  # A user's own analysis may write these by any means.
            write_json(folder / LOGGED, own.logged)
            study.folder.mark_current(f"analysis-{name}", None)
            save_section(section, folder, manifest.simulated)
            check_renders(load_section(folder))
        except Exception:
            study.folder.withdraw(name)
            raise
        # A variant reads files that this study does not track, so it must be opened again to see whether they changed.
        study.folder.mark_current(f"analysis-{name}", None if own.variants or section.provisional else inputs)
