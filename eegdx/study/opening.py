"""From a config to a study that is ready to train: checked, read, audited, split and recorded."""

from dataclasses import dataclass, replace

import pandas as pd

from eegdx.core.csv import write_csv
from eegdx.core.errors import UserError
from eegdx.core.files import digest, locked, write_json, write_text
from eegdx.core.tasks import Runner
from eegdx.data.audit import audit
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested, ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.variables import Scope, audited_columns
from eegdx.evaluation.splits import Fold, check_splittable, folds_table, make_folds
from eegdx.study import changes
from eegdx.study.checks import check_before_reading
from eegdx.study.config import Config
from eegdx.study.folder import Manifest, StudyFolder
from eegdx.study.methods import methods_paragraph, software_versions
from eegdx.study.stored import with_default_analyses, with_stored_work

SIMULATED = "Every recording behind this study is simulated. Its results say nothing about real people.\n"


@dataclass(frozen=True)
class Opened:
    """`config` also holds the stored and default parts that the user's config did not name."""

    config: Config
    manifest: Manifest
    ingested: Ingested
    folds: list[Fold]


def open_on_files(config: Config, run: Runner, derived: bool = False, check_models: bool = True) -> Opened:
    """A `derived` study belongs to an analysis, whose own fingerprint guards it, so it is simply replaced."""
    folder = StudyFolder(config.out_path)
    folder.check_usable()
    if config.redo and not check_models:
        raise UserError("redo would discard work that only `fit` can make again. Leave it out, and set another --out.")
    cohort = read_cohort(config.data, config.cache_path)
    check_splittable(cohort.labels, cohort.target, config.split)
    if folder.exists and not derived:
        config = with_stored_work(config, folder)
        changes.refuse_changed_settings(folder, config)
    if check_models:
        check_before_reading(config, cohort, folder)
    ingested = ingest(cohort, config.data, config.cleaning, config.cache_path, run)
    return _record(config, ingested, cohort.simulated, derived)


def open_on_data(config: Config, data: Dataset, parent: Opened) -> Opened:
    everyone, subjects = parent.ingested, data.subjects
    ingested = replace(
        everyone,
        data=data,
        recordings=everyone.recordings[everyone.recordings.subject.isin(subjects)],
        signatures={subject: everyone.signatures[subject] for subject in subjects},
    )
    if data.target != everyone.data.target:
        names = dict(enumerate(data.target.classes))
        labels = data.labels.map(names) if names else data.labels
        ingested = replace(ingested, recordings=ingested.recordings.assign(label=lambda r: r.subject.map(labels)))
    return _record(config, ingested, parent.manifest.simulated, derived=True)


def _record(config: Config, ingested: Ingested, simulated: bool, derived: bool) -> Opened:
    folder, data = StudyFolder(config.out_path), ingested.data
    try:
        folds = make_folds(data.labels, data.target, config.split, config.seed)
    except UserError as error:
        raise UserError(f"{error}{_main_exclusions(ingested.recordings)}") from error
    with locked(folder.path):
        declared = [name for name in config.data.confounds if name != data.target.name]
        inputs = digest([changes.subject_records(ingested), changes.column_records(data), declared, config.seed])
        audited = folder.is_current("audit", inputs, ["audit.csv"])
        columns, scope = audited_columns(data.covariates, declared, data.target)
        variables = data.covariates[columns]
        findings = folder.table("audit") if audited else audit(variables, data.labels, data.target, config.seed)
        confounds = tuple(dict.fromkeys([*declared, *findings.variable[findings.flagged.astype(bool)]]))
        if confounds and not derived:
            config = with_default_analyses(config)
        manifest = changes.reconcile(
            folder, _manifest(config, ingested, simulated, confounds, scope), config, overwrite=derived
        )
        folder.write_manifest(manifest)
        write_text(folder.path / "config.yaml", f"# {SIMULATED}" * simulated + config.for_storing().as_yaml())
        write_csv(folder.path / "recordings.csv", ingested.recordings)
        write_csv(folder.path / "splits.csv", folds_table(folds, sorted(data.subjects)))
        write_csv(folder.path / "audit.csv", findings)
        folder.mark_current("audit", inputs)
        write_json(folder.path / "signatures.json", ingested.signatures)
        if simulated:
            write_text(folder.path / "SIMULATED.txt", SIMULATED)
        else:
            (folder.path / "SIMULATED.txt").unlink(missing_ok=True)
    return Opened(config, manifest, ingested, folds)


def _manifest(
    config: Config, ingested: Ingested, simulated: bool, confounds: tuple[str, ...], scope: Scope
) -> Manifest:
    data = ingested.data
    return Manifest(
        name=config.name,
        simulated=simulated,
        target=data.target,
        signal=data.signal,
        cohort=changes.cohort_record(config),
        subjects=changes.subject_records(ingested),
        columns=changes.column_records(data),
        models=changes.model_records(config),
        analyses=changes.analysis_records(config),
        shown_models={name: tuple(dict.fromkeys(x.caveats())) for name, x in config.learners().items()},
        shown_analyses=tuple(config.active_analyses()),
        confounds=confounds,
        audit=scope,
        methods=methods_paragraph(config, data, simulated),
        versions=software_versions(),
    )


def _main_exclusions(recordings: pd.DataFrame) -> str:
    reasons = recordings.reason[recordings.status == "excluded"].value_counts()
    listed = "; ".join(f"{reason} ({count})" for reason, count in reasons.head(3).items())
    return f" {reasons.sum()} of {len(recordings)} recordings were excluded: {listed}." if len(reasons) else ""
