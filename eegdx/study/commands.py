"""`fit`, `audit` and `features`, each from a config to a study folder."""

from dataclasses import replace
from functools import partial

from eegdx.analyses.analysis import Analysis
from eegdx.core.csv import write_csv
from eegdx.core.errors import UserError
from eegdx.core.files import digest, locked, read_json, write_json
from eegdx.core.progress import log
from eegdx.report.storage import SECTION, save_section
from eegdx.study.checks import check_redo
from eegdx.study.config import Config
from eegdx.study.executors import Executor, run_limited
from eegdx.study.folder import LOGGED, StudyFolder
from eegdx.study.opening import open_on_files
from eegdx.study.reporting import audit_lines, track_summary, write_report
from eegdx.study.results import collect_analyses, collect_chance, collect_scores
from eegdx.study.trained import Trained


def fit(config: Config) -> StudyFolder:
    check_redo(config)
    with Executor(config.workers, config.threads, config.cluster) as executor:
        return _fit(config, executor)


def audit(config: Config) -> StudyFolder:
    with Executor(config.workers, config.threads, config.cluster) as executor:
        open_on_files(config, executor, check_models=False)
    folder = StudyFolder(config.out_path)
    write_report(folder, config.report.show_ids)
    return folder


def export_features(config: Config) -> StudyFolder:
    features = config.features
    with Executor(config.workers, config.threads, config.cluster) as executor:
        data = open_on_files(config, executor, check_models=False).ingested.data
        features.check(data.signal)
        recordings = [recording for own in data.recordings.values() for recording in own]
        executor([partial(features.prepare, recording, data.signal) for recording in recordings], "Features")
    index = features.index(data.signal).rename(columns={"learned": "fitted_on_everyone"})
    index["absent"] = index.name.map(features.absences(data.signal).set_index("name").reason)
    folder = StudyFolder(config.out_path)
    table = features.fit(data.blinded(), config.seed).table(data)
    write_csv(folder.path / "features.csv", table.rename_axis("subject").reset_index())
    write_csv(folder.path / "feature_index.csv", index)
    return folder


def _fit(config: Config, executor: Executor) -> StudyFolder:
    children = {name: o for name, o in config.studies.items() if o is not None}
    configs = [config.child(name).overridden(overrides) for name, overrides in children.items()]
    study = Trained(open_on_files(config, executor), executor)
    folder = study.folder
    if not all(folder.is_finished(name, study.folds) for name in study.learners):
        log.info("\n".join(audit_lines(folder)))
    study.train()
    if config.fold is not None and len(study.folds) > 1:
        return folder
    collect_scores(folder, study.manifest, study.folds)
    failures, finished = {}, []
    for name, analysis in study.config.active_analyses().items():
        try:
            _analyse(study, name, analysis)
            finished.append(name)
        except UserError as error:
            failures[f"The analysis {name}"] = error
    with locked(folder.path):
        collect_analyses(folder, finished)
        collect_chance(folder, study.manifest, study.folds, finished)
    write_report(folder, config.report.show_ids)
    if study.tracker:
        logged = {k: v for name in finished for k, v in read_json(folder.analysis(name) / LOGGED).items()}
        track_summary(folder, study.tracker, study.tracked_config(list(study.learners)), logged)
    for child in configs:
        log.info("Child study %s", child.name)
        try:
            _fit(child, executor)
        except UserError as error:
            failures[f"The child study {child.name}"] = error
    if failures:
        listed = " ".join(f"{what} did not finish. {error}" for what, error in failures.items())
        raise UserError(f"{listed} The other results are in {folder.path}.")
    return folder


def _analyse(study: Trained, name: str, analysis: Analysis) -> None:
    manifest, folder = study.manifest, study.folder.analysis(name)
    models = [(model, manifest.fingerprint(model)) for model in manifest.shown_models]
    inputs = digest([manifest.analyses[name], manifest.subjects, manifest.columns, models, manifest.confounds])
    with locked(folder):
        current = study.folder.is_current(f"analysis-{name}", inputs, [f"analyses/{name}/{SECTION}"])
        if current and name not in study.config.redo:
            return
        log.info("Analysis %s", name)
        study.folder.withdraw(name)
        own = replace(study, results=folder / "computed", logged={}, variants=[])
        section = run_limited(partial(analysis.run, own, folder), study.executor.threads)
        write_json(folder / LOGGED, own.logged)
        # A variant reads files that this study knows nothing of, so only opening it again shows whether they changed.
        study.folder.mark_current(f"analysis-{name}", None if own.variants else inputs)
        save_section(section, folder, manifest.simulated)
