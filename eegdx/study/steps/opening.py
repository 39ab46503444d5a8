"""From a config to a study that is ready to train: checked, read, audited, split and recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.csv import write_csv
from eegdx.core.io.files import digest, locked, write_json, write_text
from eegdx.core.tasks import Runner
from eegdx.data.audit import audit
from eegdx.data.cohort import Cohort
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested, ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.layouts.kinds.datasets import dataset_names
from eegdx.data.layouts.kinds.detect import named_cohorts
from eegdx.data.review.record import review_sentences
from eegdx.data.settings import DataSettings
from eegdx.data.split_columns import with_split_columns
from eegdx.data.variables import Scope, audited_columns
from eegdx.evaluation.splits import Fold, Folds, check_split, split_dataset
from eegdx.learning import Learner
from eegdx.study.checks import check_before_reading
from eegdx.study.config import Config
from eegdx.study.pretraining.starts import check_starts, keep_starts, start_caveats, with_located_starts
from eegdx.study.steps.caveats import unseen_in_folds
from eegdx.study.steps.methods import methods_paragraph, software_versions
from eegdx.study.steps.plan import AUDIT, FEATURES, INGEST, SPLIT, runner_of, top_files
from eegdx.study.store import changes
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.folder import CONFIG, SIMULATED, SIMULATED_FILE, Manifest, StudyFolder
from eegdx.study.store.migrations.recordings import in_stored_condition, with_stored_positive, with_stored_visits
from eegdx.study.store.migrations.starters import with_stored_members
from eegdx.study.store.migrations.work import migrate_work, with_lasting_caveats
from eegdx.study.store.primary import chosen_primary
from eegdx.study.store.review_sheets import warn_of_unused_sheets
from eegdx.study.stored import renamed_cohorts, with_default_analyses, with_stored_work


@dataclass(frozen=True)
class Opened:
    """`config` also holds the stored and default parts that the user's config did not name."""

    config: Config
    manifest: Manifest
    ingested: Ingested
    folds: Folds
    renamed: Mapping[str, str]
    """The names that cohorts keep in this study, by the new names of their folders."""
    cohort: Cohort | None = None
    """What was read, unless the study was made from another one's epochs."""


def open_on_files(
    config: Config,
    run: Runner,
    inherited: Mapping[str, int] | None = None,
    check_models: bool = True,
    renamed: Mapping[str, str] | None = None,
) -> Opened:
    """Read, clean, audit and split the cohort, and record the study.

    `inherited` is the parent's `redone`, for a child study that belongs to an analysis. Such a study is replaced when
    it changes. Without `check_models` nothing will be trained, so there may be too few subjects for the folds.
    """
    folder = StudyFolder(config.out_path)
    _check_usable(folder)
    if config.redo and not check_models:
        raise UserError("redo would discard work that only `fit` can make again. Leave it out, and set another --out.")
    warn_of_unused_sheets(folder.path, config.data)
    if renamed is None:
        renamed = renamed_cohorts(config.data, folder)
    config = replace(config, data=with_stored_visits(_by_kept_names(config.data, renamed), folder))
    settings = with_stored_positive(in_stored_condition(config.data, folder), folder)
    cohort = read_cohort(settings, config.cache_path, renamed=renamed)
    cohort = with_split_columns(cohort, config.split.group, config.split.column)
    if check_models:
        check_split(cohort.labels, cohort.target, config.split, config.seed, cohort.grouping)
    config = with_located_starts(config)
    if folder.exists:
        with locked(folder.path):
            _take_over(folder, cohort.simulated)
        if inherited is None:
            config = with_located_starts(with_stored_work(with_stored_members(config, folder), folder))
            changes.refuse_changed_settings(folder, config)
    signal = check_before_reading(config, cohort, folder, run) if check_models else None
    ingested = ingest(cohort, config.data, config.cleaning, config.cache_path, run, signal)
    starts = check_starts(config, ingested)
    opened = _record(config, ingested, cohort.simulated, inherited, renamed, needs_folds=check_models)
    with locked(folder.path):
        return replace(opened, config=keep_starts(opened.config, starts), cohort=cohort)


def open_on_data(config: Config, data: Dataset, parent: Opened, inherited: Mapping[str, int]) -> Opened:
    everyone, subjects = parent.ingested, data.subjects
    key = "observation" if "observation" in everyone.recordings else "subject"
    ingested = replace(
        everyone,
        data=data,
        recordings=everyone.recordings[everyone.recordings[key].isin(subjects)],
        signatures={subject: everyone.signatures[subject] for subject in subjects},
    )
    if data.target != everyone.data.target:
        names = dict(enumerate(data.target.classes))
        labels = data.labels.map(names) if names else data.labels
        ingested = replace(ingested, recordings=ingested.recordings.assign(label=lambda r: r[key].map(labels)))
    return _record(config, ingested, parent.manifest.simulated, inherited, parent.renamed)


def _record(
    config: Config,
    ingested: Ingested,
    simulated: bool,
    inherited: Mapping[str, int] | None,
    renamed: Mapping[str, str],
    needs_folds: bool = True,
) -> Opened:
    folder, data, derived = StudyFolder(config.out_path), ingested.data, inherited is not None
    try:
        folds = split_dataset(data, config.split, config.seed)
    except UserError as error:
        if needs_folds:
            raise UserError(f"{error}{_main_exclusions(ingested.recordings)}") from error
        folds = Folds([])
    with locked(folder.path):
        _take_over(folder, simulated)
        declared = [name for name in config.data.confounds if name != data.target.name]
        columns, scope = audited_columns(data.covariates, declared, data.target)
        audit_settings = [changes.subject_records(ingested), changes.column_records(data), declared, config.seed]
        if folder.exists and runner_of(folder).is_current(AUDIT, audit_settings):
            findings = folder.table("audit")
        else:
            findings = audit(data.covariates[columns], data.labels, data.target, config.seed, data.grouping)
        confounds = tuple(dict.fromkeys([*declared, *findings.variable[findings.flagged.astype(bool)]]))
        if confounds and not derived:
            config = with_default_analyses(config)
        new = _manifest(config, ingested, simulated, confounds, scope, folds)
        cohorts = named_cohorts(config.data)
        new = replace(new, redone=dict(inherited or {}), datasets=tuple(dataset_names(cohorts, renamed)))
        manifest = changes.reconcile(folder, new, config, overwrite=derived)
        manifest = with_lasting_caveats(manifest, folder, config.learners(), data)
        folder.write_manifest(manifest)
        heading = f"# {SIMULATED}" if simulated else ""
        write_text(folder.path / CONFIG, heading + config.for_storing().as_yaml())
        runner = runner_of(folder, manifest)
        runner.run(INGEST, partial(_write_ingested, ingested, simulated), force=True)
        runner.run(AUDIT, lambda out: write_csv(out / "audit.csv", findings), audit_settings)
        runner.run(SPLIT, partial(_write_folds, folds, data), force=True)
    return Opened(config, manifest, ingested, folds, renamed)


def _by_kept_names(settings: DataSettings, renamed: Mapping[str, str]) -> DataSettings:
    """`data.datasets` may call a renamed cohort by either name."""
    datasets = {name: chosen for name, chosen in settings.datasets.items() if name not in renamed}
    for new_name, kept_name in renamed.items():
        if settings.datasets.get(new_name):
            datasets[kept_name] = settings.datasets[new_name]
    return replace(settings, datasets=datasets)


def _write_ingested(ingested: Ingested, simulated: bool, out: Path) -> None:
    write_csv(out / "recordings.csv", ingested.recordings)
    write_json(out / "signatures.json", ingested.signatures)
    if simulated:
        write_text(out / SIMULATED_FILE, SIMULATED)


def _write_folds(folds: Folds, data: Dataset, out: Path) -> None:
    if folds:
        folds.save(out / "splits.csv", data.grouping)


def _check_usable(folder: StudyFolder) -> None:
    if folder.path.is_file():
        raise UserError(f"out is {folder.path}, which is a file. Set --out to a folder.")
    names = [*_always_needed(), *FEATURES.outputs, "folds", "analyses", "report", "studies"]
    if ledger.is_ours(folder.path / "recordings.csv"):  # As from an audit that had no labels.
        names.remove("recordings.csv")
    taken = [name for name in names if (folder.path / name).exists()]
    if taken and not folder.exists:
        raise UserError(
            f"{folder.path} is not a study, and its {taken[0]} would be overwritten. Set --out to a new folder."
        )


def _take_over(folder: StudyFolder, simulated: bool) -> None:
    """Start the ledger, and refuse a user's file under a name that eegdx needs, before any work is lost or done."""
    start_ledger(folder)
    migrate_work(folder)
    for name in _always_needed():
        ledger.refuse_foreign(folder.path / name)
    if simulated:
        ledger.refuse_foreign(folder.path / SIMULATED_FILE)


def _always_needed() -> list[str]:
    """Few studies need the others, so a user's file of such a name is refused only when it is in the way."""
    seldom = (SIMULATED_FILE, "group_metrics.csv", *FEATURES.outputs)
    return [CONFIG, *(name for name in top_files() if name not in seldom)]


def _manifest(
    config: Config, ingested: Ingested, simulated: bool, confounds: tuple[str, ...], scope: Scope, folds: Sequence[Fold]
) -> Manifest:
    data, folder = ingested.data, StudyFolder(config.out_path)
    stored = folder.manifest() if folder.exists else None
    models = changes.model_records(config, stored)
    learners = {name: record["learner"] for name, record in models.items()}
    settled = stored.primary if stored and folder.has_results() else None
    return Manifest(
        name=config.name,
        simulated=simulated,
        target=data.target,
        signal=data.signal,
        cohort=changes.cohort_record(config, stored),
        subjects=changes.subject_records(ingested),
        columns=changes.column_records(data),
        models=models,
        analyses=changes.analysis_records(config, stored),
        shown_models={name: _caveats(learner, data, folds) for name, learner in config.learners().items()},
        shown_analyses=tuple(config.active_analyses()),
        confounds=confounds,
        primary=chosen_primary(config.primary, learners, settled),
        sources=changes.source_records(config),
        uses=changes.use_records(config),
        clinical=digest(describe(config.clinical)),
        audit=scope,
        methods=methods_paragraph(
            config, data, simulated, folds, ingested.sources, review_sentences(ingested.recordings)
        ),
        versions=software_versions(),
    )


def _caveats(learner: Learner, data: Dataset, folds: Sequence[Fold]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*learner.caveats(), *start_caveats(learner), *unseen_in_folds(learner, data, folds)]))


def _main_exclusions(recordings: pd.DataFrame) -> str:
    reasons = recordings.reason[recordings.status == "excluded"].value_counts()
    listed = "; ".join(f"{reason} ({count})" for reason, count in reasons.head(3).items())
    return f" {reasons.sum()} of {len(recordings)} recordings were excluded: {listed}." if len(reasons) else ""
