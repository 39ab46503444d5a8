"""`fit`, `audit` and `features`, each from a config to a study folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any

from eegdx.core.config.agent import Trial
from eegdx.core.config.settings import describe
from eegdx.core.config.trust import trust_scope
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.disk import full_disk
from eegdx.core.io.files import locked
from eegdx.core.progress import log
from eegdx.study.checks import check_redo
from eegdx.study.config import Config, naming_changes
from eegdx.study.engine.executors import Executor
from eegdx.study.engine.gpus import may_have_gpu
from eegdx.study.steps.analysing import analyse
from eegdx.study.steps.clinical import collect_clinical
from eegdx.study.steps.describing import store_description, write_recording_pages
from eegdx.study.steps.feature_tables import write_features
from eegdx.study.steps.grading import grade
from eegdx.study.steps.opening import open_on_files
from eegdx.study.steps.plan import FEATURES, runner_of
from eegdx.study.steps.references import measure_recordings, store_references
from eegdx.study.steps.reporting import starting_line, write_report
from eegdx.study.steps.results import collect_analyses, collect_chance, collect_scores
from eegdx.study.store.folder import CONFIG, FINISHED, StudyFolder
from eegdx.study.summary_run import log_export, log_summary
from eegdx.study.sweeps import as_trial, trial_config, validation_metrics
from eegdx.study.trained import Trained


def fit(config: Config) -> StudyFolder:
    if trial := Trial.of_agent():
        config = trial_config(config, trial)
    with (
        naming_changes([config.out_path / CONFIG]),
        Executor(config.workers, config.threads, config.cluster) as executor,
    ):
        check_redo(config)
        if _workers_will_train_networks(config):
            executor.fork_after(partial(_load_for_training, config))
            executor.preload("eegdx.training.modules")
        elif not StudyFolder(config.out_path).exists:  # A stored study may have no work left.
            executor.preload("eegdx.data.cleaning.pipeline")
        return _fit(config, executor, trial)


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
        for name in FEATURES.outputs:
            ledger.refuse_foreign(folder.path / name)
        features.check(data.signal)
        recordings = chain.from_iterable(data.recordings.values())
        executor([partial(features.prepare, recording, data.signal) for recording in recordings], "Features")
    runner_of(folder).run(FEATURES, partial(write_features, features, data, config.seed), force=True)
    return folder


def _workers_will_train_networks(config: Config) -> bool:
    """A single fold trains in this process, and a GPU has workers of its own."""
    if config.fold is not None or config.split.splitter.has_one_fold:
        return False
    folder = StudyFolder(config.out_path)
    networks = [name for name, learner in config.learners().items() if learner.uses_trainer()]
    untrained = [name for name in networks if name in config.redo or not (folder.fold(name, 0) / FINISHED).exists()]
    return bool(untrained) and not may_have_gpu()


def _load_for_training(config: Config) -> None:
    import eegdx.training.trained  # noqa: F401
    from eegdx.models.cpu_kernels import start_numba

    describe(config.learners())  # This imports eegdx's networks, to read their defaults.
    start_numba()


def _fit(config: Config, executor: Executor, trial: Trial | None = None) -> StudyFolder:
    children = _child_configs(config)
    failures: dict[str, str] = {}
    study = Trained(open_on_files(config, executor), executor)  # Ingests, audits and splits.
    with as_trial(study, trial) if trial else nullcontext() as trial_run:
        _train(study)
        if trial_run:
            trial_run.log(validation_metrics(study))
        if config.fold is not None and len(study.folds) > 1:
            return study.folder
        _assess(study, failures)
        analyses = _analyse(study, failures)
        _report(study)
        _track(study, analyses, trial_run, failures)
    for child in children:
        log.info("Child study %s", child.name)
        with _surviving(f"The child study {child.name}", failures), trust_scope():
            _fit(child, executor)
    if failures:
        listed = " ".join(f"{what} did not finish. {error}" for what, error in failures.items())
        raise UserError(f"{listed} The other results are in {study.folder.path}.")
    return study.folder


def _train(study: Trained) -> None:
    if not all(study.folder.is_finished(name, study.folds) for name in study.learners):
        log.info("%s", starting_line(study.folder))
    store_references(study.folder, study.manifest, study.config, study.opened.ingested, study.folds, study.executor)
    study.train()


def _assess(study: Trained, failures: dict[str, str]) -> None:
    collect_scores(study.folder, study.manifest, study.folds)
    with _surviving("The step for clinical use", failures):
        collect_clinical(study)
    with _surviving("The grading", failures):
        grade(study)


def _analyse(study: Trained, failures: dict[str, str]) -> list[str]:
    """Returns the names of the analyses that have finished."""
    finished = []
    for name, analysis in study.config.active_analyses().items():
        with _surviving(f"The analysis {name}", failures):
            analyse(study, name, analysis)
            finished.append(name)
    with locked(study.folder.path):
        collect_analyses(study.folder, finished)
        collect_chance(study.folder, study.manifest, study.folds, finished)
    return finished


def _report(study: Trained) -> None:
    folder = study.folder
    store_description(folder, study.config, study.opened.ingested)
    write_report(folder, study.config.report.show_ids)


def _track(study: Trained, analyses: Sequence[str], trial_run: Any, failures: dict[str, str]) -> None:
    if study.tracker is None:
        return
    config, work = study.tracked_config(list(study.learners)), study.folder.path / "report"
    with nullcontext(trial_run) if trial_run else study.tracker.run("summary", "summary", work, config) as run:
        log_summary(run, study, analyses, is_trial=bool(trial_run))
        if study.config.wandb.artifact:
            with _surviving("The export for wandb.artifact", failures):
                log_export(run, study)


def _child_configs(config: Config) -> list[Config]:
    named = config.studies.items()
    return [config.child(name).overridden(overrides) for name, overrides in named if overrides is not None]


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
