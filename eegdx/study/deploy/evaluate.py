"""Score a labelled cohort with a finished study's models. Nothing is fitted on it."""

import itertools
import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from eegdx.assessment.description import description_of
from eegdx.assessment.profile import profile_of
from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe
from eegdx.core.config.trust import distrust, texts_in, trust_scope
from eegdx.core.errors import UserError
from eegdx.core.findings import Verdict
from eegdx.core.io import ledger
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest, locked
from eegdx.core.words import counted, listed
from eegdx.data.audit import audit
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.data.settings import DataSettings
from eegdx.data.variables import audited_columns
from eegdx.evaluation.splits import row_names
from eegdx.report.evaluation import Evaluated, write_evaluation_report
from eegdx.report.sections.cohort import Audited
from eegdx.screening.appearance import appearance
from eegdx.study.deploy.bundle import ModelBundle, Overrides
from eegdx.study.deploy.destinations import check_destination, start_destination
from eegdx.study.deploy.external_cohort import ExternalCohort, external_settings, read_external
from eegdx.study.deploy.external_scores import ExternalScores
from eegdx.study.deploy.sources import Choice, open_bundle
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor, run_limited
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.steps.methods import software_versions
from eegdx.study.steps.references import load_profile
from eegdx.study.steps.results import label_names, output_columns
from eegdx.study.store.changes import subject_records
from eegdx.study.store.external_results import EVALUATION, EvaluationRecord, read_record

_TABLES = ("recordings", "audit", "predictions", "metrics", "chance", "confounds")
_CLINICAL = ("clinical_metrics", "subgroup_metrics")
"""Only for two classes."""
_SETTABLE = ("data", "models", "split.group", "clinical.prevalence")
_COMMON_NAMES = ("cohort", "participants", "subjects", "recordings", "labels", "table", "data")


@dataclass(frozen=True)
class Evaluation:
    """A finished evaluation's folder, and the lines that the command prints."""

    path: Path
    summary: str = field(repr=False)

    @property
    def metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions")

    def table(self, name: str) -> pd.DataFrame:
        """One of its CSV files, without the suffix."""
        if name not in (*_TABLES, *_CLINICAL):
            raise UserError(f"An evaluation has no table {name!r}. Ask for one of: {', '.join(_TABLES + _CLINICAL)}.")
        path, text = (
            self.path / f"{name}.csv",
            ("model", "path", "reason", "variable", "confound", "study_subject", "subgroup"),
        )
        has_classes = "auc" in set(read_csv(self.path / "metrics.csv").metric)
        if name in _CLINICAL and not path.exists():
            raise UserError(f"This evaluation has no table {name!r}, which is written only for two classes.")
        return read_csv(path, text=(*text, *(("label", "predicted") if has_classes else ())))


@trust_scope()
def evaluate(
    source: Path,
    cohort: Sequence[Path],
    out: str | Path | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    overrides: Overrides = (),
    cache: str | Path | None = None,
    workers: int | None = None,
    show_ids: bool = False,
) -> Evaluation:
    """Test the models at `source` on a labelled cohort. `overrides` may set the keys in `_SETTABLE`."""
    layers = merged(overrides)
    split, clinical = (dict(layers.get(key) or {}) for key in ("split", "clinical"))
    group, given = split.get("group"), [*layers, *map("split.{}".format, split), *map("clinical.{}".format, clinical)]
    if unknown := [key for key in given if key not in ("split", "clinical", *_SETTABLE)]:
        raise UserError(f"{unknown[0]} cannot be set here, since the study has fixed it. Set only {listed(_SETTABLE)}.")
    execution = {"models": layers.get("models", {}), "clinical": clinical, "workers": workers}
    bundle = open_bundle(source, Choice(models=models, allow=allow, overrides=[execution]))
    paths, config = [full_path(path) for path in cohort], bundle.config
    distrust(texts_in(config), allow)
    settings = external_settings(bundle, paths, overrides)
    request = _request(bundle, models, settings)
    out = full_path(out) if out else _default_folder(bundle, paths[0], request)
    _check_free(out, request)
    with ExitStack() as stack:
        cache = full_path(cache or stack.enter_context(scratch_folder()))
        with Executor(config.workers, config.threads, ClusterSettings()) as executor:
            external = read_external(bundle, settings, cache, executor, group and str(group))
        with only_from(allow):
            external = _with_usable_covariates(bundle, external)
            found = run_limited(partial(_evaluated, bundle, external), config.threads or 1)
    subjects = subject_records(external.ingested)
    record = bundle.stamped(EvaluationRecord(request=request, cohort=digest(subjects), result=found.result()))
    start_destination(out)
    with locked(out):
        ledger.remove([out / EVALUATION])
        ledger.discard(out / "report")
        for name, table in zip(_TABLES, _tables(found), strict=True):
            write_csv(out / f"{name}.csv", table)
        if found.clinical:
            for name, own in zip(_CLINICAL, (found.clinical.figures, found.clinical.subgroups), strict=True):
                write_csv(out / f"{name}.csv", cast(pd.DataFrame, own))
        write_evaluation_report(found, out, digest(["pseudonyms", subjects]), show_ids)
        record.save(out)
    bundle.take_note(record, out)
    return Evaluation(out, "\n".join(found.lines()))


def _request(bundle: ModelBundle, models: Sequence[str], settings: DataSettings) -> str:
    """A digest of which models, people and labels were asked for.

    A run that only changes how the files are read has the same digest, and replaces the earlier one.
    """
    tables = [
        (each.table and str(full_path(each.table)), each.sheet)
        for each in (settings, *settings.datasets.values())
        if each
    ]
    chosen = [describe(settings.select), settings.conditions, settings.target, settings.label_per, settings.extremes]
    if settings.visits is not None:
        chosen.append(settings.visits)
    return digest([bundle.identity, sorted(models), settings.paths, tables, chosen])


def _with_usable_covariates(bundle: ModelBundle, external: ExternalCohort) -> ExternalCohort:
    """Leave out those whose covariate is missing or far out. If they are mostly of one class, it would give them away.

    They are left out for all models, which are compared on the same people. A new category stays, with its caveat:
    every subject of another lab has a new site.
    """
    data, recordings = external.ingested.data, external.ingested.recordings.copy()
    reasons: dict[str, str] = {}
    for model in bundle.facts.models:
        if lacking := bundle.lacking(model, data):
            raise UserError(
                f"The model {model} needs the column {lacking}, which the cohort lacks. Add it, map it with "
                "data.columns, or choose other models with --model."
            )
        for subject, fault in bundle.covariate_faults(model, data, allow_new=True).to_dict().items():
            if fault:
                reasons.setdefault(str(subject), f"{fault} The model {model} needs it.")
    if not reasons:
        return external
    remedy = "Correct the table, or choose other models with --model."
    if len(reasons) == len(data):
        raise UserError(f"No {data.grouping.noun} can be scored. {' '.join(sorted(set(reasons.values())))} {remedy}")
    owners = recordings.get("observation", recordings.subject)
    rows = owners.isin(list(reasons)) & (recordings.status == "used")
    recordings.loc[rows, "reason"] = owners[rows].map(reasons)
    recordings.loc[rows, ["status", "n_epochs"]] = ["excluded", 0]
    kept = [subject for subject in data.subjects if subject not in reasons]
    signatures = {subject: external.ingested.signatures[subject] for subject in kept}
    ingested = replace(external.ingested, data=data.select(kept), recordings=recordings, signatures=signatures)
    text = f"These scores leave out {counted(len(reasons), data.grouping.noun)} whose covariates a model cannot use."
    return replace(external, ingested=ingested, notes=[*external.notes, Verdict(f"{text} {remedy}", "warning")])


def _evaluated(bundle: ModelBundle, external: ExternalCohort) -> Evaluated:
    facts, data, seed = bundle.facts, external.ingested.data, bundle.config.seed
    views = appearance(data)
    profiles = load_profile(bundle.folder.path), profile_of(data, views)
    if profiles[0] and profiles[0].spectra and profiles[0] == profiles[1]:
        raise UserError("This cohort has the same spectra as the training cohort. Give a cohort of other people.")
    predicted = {model: bundle.predict(model, data, data.grouping.noun) for model in facts.models}
    facts = replace(facts, models={model: caveats for model, (_, caveats) in predicted.items()})
    scores = ExternalScores(data, {model: predictions for model, (predictions, _) in predicted.items()}, seed)
    for model, predictions in scores.predictions.items():
        if not np.isfinite(predictions.outputs).all():
            raise UserError(f"The model {model} gives no finite prediction for some subjects. Check data.units.")
    declared = [name for name in external.confounds if name != data.target.name]
    columns, scope = audited_columns(data.covariates, declared, data.target)
    tested = data.covariates[columns if scores.can_compare else []]
    audited = Audited(audit(tested, data.labels, data.target, seed, data.grouping), scope, data.target, data.grouping)
    # A confound of the training cohort may drive the predictions here too.
    inherited = [name for name in facts.confounds if name in data.covariates and data.covariates[name].notna().any()]
    confounds = list(dict.fromkeys([*declared, *audited.flagged.variable, *inherited])) if scores.can_compare else []
    simulated = ["simulated"] * (facts.simulated or external.simulated)
    metrics, remarks = scores.metrics(), {model: [*simulated, *own] for model, own in facts.models.items()}
    return Evaluated(
        facts=facts,
        simulated=external.simulated,
        labels=data.labels,
        recordings=external.ingested.recordings,
        left_out=external.left_out,
        maybe_known=external.maybe_known,
        may_overlap=not bundle.known.is_complete,
        notes=external.notes,
        profiles=profiles,
        description=description_of(data, confounds, {m: bundle.config.learners()[m] for m in facts.models}),
        statuses=pd.DataFrame(bundle.statuses(views), columns=["status", "reason"]),
        predictions=scores.predictions,
        metrics=metrics.assign(note=metrics.model.map(lambda model: "; ".join(remarks[model]))),
        audited=audited,
        chance=scores.chance() if scores.can_compare else pd.DataFrame(columns=["model", "p_value", "q_value"]),
        confounds=confounds,
        confound_section=scores.confound_section(confounds, bundle.config.learners()) if confounds else None,
        clinical=scores.clinical_use(bundle.thresholds, bundle.config.clinical.prevalence, remarks),
        provenance={"Seed": str(seed), "Data fingerprint": digest(subject_records(external.ingested))},
        versions=software_versions(),
    )


def _tables(found: Evaluated) -> list[pd.DataFrame]:
    """In the order of `_TABLES`."""
    target = found.facts.target
    rows = row_names(found.labels.index, found.audited.grouping).assign(
        label=label_names(found.labels.to_numpy(), target)
    )
    parts = {m: rows.join(output_columns(each, target)).join(found.statuses) for m, each in found.predictions.items()}
    predictions = pd.concat(parts, names=["model"]).reset_index(0)
    return [found.recordings, found.audited.table, predictions, found.metrics, found.chance, found.confound_tests]


def _default_folder(bundle: ModelBundle, cohort: Path, request: str) -> Path:
    """A folder named after the cohort."""
    root = bundle.evaluations_folder
    name = cohort.name if cohort.is_dir() else cohort.parent.name if cohort.stem in _COMMON_NAMES else cohort.stem
    name = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "cohort"
    folders = (root / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists() or _is_earlier_run(folder, request))


def _is_earlier_run(folder: Path, request: str) -> bool:
    """Whether the folder holds an earlier run of this request, or an interrupted one, which has no record yet."""
    record = read_record(folder)
    return (folder / ledger.LEDGER).is_dir() and (record is None or record.request == request)


def _check_free(out: Path, request: str) -> None:
    check_destination(out, EVALUATION)
    if (record := read_record(out)) and record.request != request:
        raise UserError(
            f"{out} holds an evaluation of another cohort or model, which would be lost. Set another --out."
        )
    for name in (*(f"{table}.csv" for table in _TABLES + _CLINICAL), "report.html", EVALUATION):
        ledger.refuse_foreign(out / name)
