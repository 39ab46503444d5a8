"""Score a labelled cohort with a finished study's models. Nothing is fitted on it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.assessment.assessment import Assessment, by_model
from eegdx.assessment.curves import curves_of
from eegdx.assessment.description import description_of
from eegdx.assessment.profile import profile_of
from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe
from eegdx.core.config.trust import distrust, texts_in, trust_scope
from eegdx.core.errors import UserError
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest
from eegdx.core.words import listed
from eegdx.data.audit import audit
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.data.settings import DataSettings
from eegdx.data.variables import audited_columns
from eegdx.evaluation.clinical.table import given_cutoffs
from eegdx.evaluation.grading.conclusion import Conclusion
from eegdx.evaluation.grading.covariates import SIGNAL_SIGNS
from eegdx.evaluation.grading.grades import with_possible_overlap
from eegdx.evaluation.metrics import headline_name
from eegdx.report.evaluation import Evaluated
from eegdx.report.headline import SIMULATED_LINE
from eegdx.report.notebook import notebook_html
from eegdx.report.stated import StatedConclusion, load_conclusion
from eegdx.report.wording.grades import TITLES
from eegdx.results.tables import Audited, Results
from eegdx.screening.appearance import appearance
from eegdx.study.deploy.admission import Admitted, admit
from eegdx.study.deploy.bundle import ModelBundle, Overrides
from eegdx.study.deploy.destinations import EVALUATING, check_destination, writing
from eegdx.study.deploy.external_cohort import ExternalCohort, external_settings, read_external, with_usable_covariates
from eegdx.study.deploy.sources import Choice, open_bundle
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor, run_limited
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.steps.methods import software_versions
from eegdx.study.steps.references import load_profile
from eegdx.study.store.changes import subject_records
from eegdx.study.store.external_results import EvaluationRecord, read_record

_SETTABLE = ("data", "models", "cleaning.min_epochs", "split.group", "clinical.prevalence")
_TEXT_COLUMNS = ("model", "path", "reason", "variable", "confound", "study_subject", "subgroup")
_NO_CONFOUND_TESTS = pd.DataFrame(columns=["model", "confound", "p_value", "verdict"])
_COMMON_NAMES = ("cohort", "participants", "subjects", "recordings", "labels", "table", "data")


@dataclass(frozen=True)
class Evaluation:
    """A finished test on another cohort. In a notebook it shows its grade, its conclusion and the main metrics."""

    path: Path
    """The folder that holds its results."""
    summary: str = field(repr=False)
    """The lines that `eegdx evaluate` prints."""

    def _repr_html_(self) -> str:
        simulated = SIMULATED_LINE in self.summary
        return notebook_html(f"Evaluation {self.path}", self.conclusion, self.metrics, {}, simulated)

    @property
    def conclusion(self) -> StatedConclusion:
        """The evaluation's `grade`, `model`, `reason` and `text`."""
        return load_conclusion(self.path)

    @property
    def metrics(self) -> pd.DataFrame:
        """`metrics.csv`: each model's metrics in this cohort, with their intervals."""
        return self.table("metrics")

    @property
    def predictions(self) -> pd.DataFrame:
        """`predictions.csv`: each model's prediction for each subject."""
        return self.table("predictions")

    def table(self, name: str) -> pd.DataFrame:
        """One of its CSV files, without the suffix."""
        tables = [output.removesuffix(".csv") for output in EVALUATING.outputs if output.endswith(".csv")]
        if name not in tables:
            raise UserError(f"An evaluation has no table {name!r}. Ask for one of: {', '.join(tables)}.")
        has_classes = "auc" in set(read_csv(self.path / "metrics.csv").metric)
        path = self.path / f"{name}.csv"
        if name.endswith("_metrics") and not path.exists():
            raise UserError(f"This evaluation has no table {name!r}, which is written only for two classes.")
        class_columns = ("label", "predicted") if has_classes else ()
        return read_csv(path, text=(*_TEXT_COLUMNS, *class_columns))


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
    _check_settable(layers)
    group = (layers.get("split") or {}).get("group")
    group = group and str(group)
    execution = {section: layers.get(section) or {} for section in ("models", "cleaning", "clinical")}
    execution["workers"] = workers
    bundle = open_bundle(source, Choice(models=models, allow=allow, overrides=[execution]))
    config = bundle.config
    distrust(texts_in(config), allow)
    paths = [full_path(path) for path in cohort]
    settings = external_settings(bundle, paths, overrides)
    request = _request(bundle, models, settings)
    if out:  # What can be refused now is, before the cohort is cleaned.
        _check_free(full_path(out), lambda earlier: earlier.request == request)
    with scratch_folder() as scratch:
        cache = full_path(cache or scratch)
        with Executor(config.workers, config.threads, ClusterSettings()) as executor:
            external = read_external(bundle, settings, cache, executor, group)
        with only_from(allow):
            external = with_usable_covariates(bundle, external)
            threads = config.threads or 1
            admitted = run_limited(partial(admit, bundle, external.ingested.data, external.setups, scratch), threads)
            evaluated, tables = run_limited(partial(_evaluated, admitted, external, group), threads)
    subjects = subject_records(external.ingested)
    record = EvaluationRecord(request=request, cohort=digest(subjects), files=external.files, result=evaluated.result())
    record = bundle.stamped(replace(record, labs=admitted.labs_with_patients()))
    out = full_path(out) if out else record.folder_in(bundle.evaluations_folder, _cohort_name(paths[0]))
    _check_free(out, record.repeats)
    with writing(out, EVALUATING) as folder:
        for name, table in tables.items():
            write_csv(folder / f"{name}.csv", table)
        evaluated.write_report(folder, digest(["pseudonyms", subjects]), show_ids)
        evaluated.conclusion.save(folder)
        record.save(folder)
    bundle.take_note(record, out)
    return Evaluation(out, "\n".join(evaluated.lines(_on_the_study(bundle))))


def _on_the_study(bundle: ModelBundle) -> list[str]:
    """What this evaluation has made of the study's grade."""
    now = bundle.conclusion()
    if now.data is None or not (bundle.notes_evaluations and now.data.evaluations):
        return []
    return [f"With its evaluations, the study's grade for {now.model} is “{TITLES[now.data.grade].lower()}”."]


def _check_settable(layers: Mapping[str, Any]) -> None:
    sections = ("cleaning", "split", "clinical")
    keys = [key for key in layers if key not in sections]
    for section in sections:
        keys += [f"{section}.{key}" for key in layers.get(section) or {}]
    for key in keys:
        if key not in _SETTABLE:
            raise UserError(f"{key} cannot be set here, since the study has fixed it. Set only {listed(_SETTABLE)}.")


def _request(bundle: ModelBundle, models: Sequence[str], settings: DataSettings) -> str:
    """A digest of which models, cohort and labels were asked for. How the files are read is no part of it."""
    sections = [section for section in (settings, *settings.datasets.values()) if section]
    tables = [(section.table and str(full_path(section.table)), section.sheet) for section in sections]
    chosen = [describe(settings.select), settings.conditions, settings.target, settings.label_per, settings.extremes]
    if settings.visits is not None:
        chosen.append(settings.visits)
    if settings.predicts_change:
        chosen += [settings.baseline, settings.follow_up]
    return digest([bundle.identity, sorted(models), settings.paths, tables, chosen])


def _evaluated(
    admitted: Admitted, external: ExternalCohort, group: str | None
) -> tuple[Evaluated, dict[str, pd.DataFrame]]:
    """What was found, and the tables to store."""
    bundle = admitted.bundle
    facts, data, config = bundle.facts, external.ingested.data, bundle.config
    views = appearance(data)
    profiles = load_profile(bundle.folder.path), profile_of(data, views)
    if profiles[0] and profiles[0].spectra and profiles[0] == profiles[1]:
        raise UserError("This cohort has the same spectra as the training cohort. Give a cohort of other people.")
    assessment = _assessment(admitted, external)
    audited, confounds = _audited(assessment, external.confounds, facts.confounds)
    tests = assessment.confound_tests(confounds) if confounds else None
    statuses = admitted.checks.reset_index(drop=True)
    tables = {
        "recordings": external.ingested.recordings,
        "audit": audited.table,
        "predictions": by_model({model: assessment.rows(model).join(statuses) for model in facts.models}),
        "metrics": assessment.metrics(),
        "chance": assessment.chance(),
        "confounds": tests.table if tests else _NO_CONFOUND_TESTS,
    }
    if data.target.is_binary:
        cutoffs = {model: given_cutoffs(bundle.thresholds, model) for model in facts.models}
        tables["clinical_metrics"] = assessment.clinical(cutoffs, config.clinical.prevalence)
        tables["subgroup_metrics"] = assessment.subgroups()
    conclusions = _conclusions(bundle, assessment, tables["metrics"], external.confounds, audited, group)
    leading = facts.primary_model if facts.primary_model in conclusions else next(iter(conclusions))
    results = Results(
        table=tables.get,
        labels=data.labels,
        audit=audited,
        models=assessment.caveats,
        confounds=confounds,
        conclusion=conclusions[leading],
        simulated=external.simulated,
        is_external=True,
    )
    evaluated = Evaluated(
        facts=facts,
        results=results,
        conclusions=conclusions,
        curves=curves_of(assessment, tables.get("clinical_metrics")),
        confound_tests=tests,
        recordings=external.ingested.recordings,
        left_out=external.left_out,
        maybe_known=external.maybe_known,
        may_overlap=not bundle.known.is_complete,
        notes=external.notes,
        profiles=profiles,
        description=description_of(data, confounds, {model: config.learners()[model] for model in facts.models}),
        statuses=statuses,
        unfamiliar=admitted.unfamiliar,
        provenance={"Seed": str(config.seed), "Data fingerprint": digest(subject_records(external.ingested))},
        versions=software_versions(),
    )
    return evaluated, tables


def _conclusions(
    bundle: ModelBundle,
    assessment: Assessment,
    metrics: pd.DataFrame,
    declared: Sequence[str],
    audited: Audited,
    group: str | None,
) -> dict[str, Conclusion]:
    """The study's confounds are adjusted for here too. Its signs in the signals were its own equipment's."""
    facts, data = bundle.facts, assessment.data
    inherited = [name for name in _known_here(facts.confounds, data) if name not in SIGNAL_SIGNS]
    declared = [name for name in (*declared, *inherited) if name != data.target.name]
    flagged, group = list(audited.flagged.variable), group or bundle.config.split.group
    at_home = {row["model"]: row["value"] for row in facts.scores if row["metric"] == headline_name(data.target)}
    conclusions = {}
    for model in facts.models:
        home = at_home.get(model)
        conclusion = assessment.conclusion_elsewhere(model, facts.primary, metrics, declared, flagged, home, group)
        conclusions[model] = conclusion if bundle.known.is_complete else with_possible_overlap(conclusion)
    return conclusions


def _known_here(names: Sequence[str], data: Dataset) -> list[str]:
    return [name for name in names if name in data.covariates and data.covariates[name].notna().any()]


def _assessment(admitted: Admitted, external: ExternalCohort) -> Assessment:
    bundle = admitted.bundle
    data, predictions, caveats = external.ingested.data, {}, {}
    for model in bundle.facts.models:
        predictions[model], caveats[model] = admitted.predict(model, admitted.data, data.grouping.noun)
        if not np.isfinite(predictions[model].outputs).all():
            raise UserError(f"The model {model} gives no finite prediction for some subjects. Check data.units.")
    return Assessment(data, predictions, bundle.config.seed, caveats, bundle.facts.simulated or external.simulated)


def _audited(assessment: Assessment, declared: Sequence[str], at_home: Sequence[str]) -> tuple[Audited, list[str]]:
    """The audit, and the confounds to test. One of the training cohort may drive the predictions here too."""
    data = assessment.data
    declared = [name for name in declared if name != data.target.name]
    columns, scope = audited_columns(data.covariates, declared, data.target)
    variables = data.covariates[columns if assessment.can_compare else []]
    table = audit(variables, data.labels, data.target, assessment.seed, data.grouping)
    audited = Audited(table, scope, data.target, data.grouping)
    if not assessment.can_compare:
        return audited, []
    return audited, list(dict.fromkeys([*declared, *audited.flagged.variable, *_known_here(at_home, data)]))


def _cohort_name(cohort: Path) -> str:
    if cohort.is_dir():
        name = cohort.name
    elif cohort.stem in _COMMON_NAMES:
        name = cohort.parent.name
    else:
        name = cohort.stem
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "cohort"


def _check_free(out: Path, may_replace: Callable[[EvaluationRecord], bool]) -> None:
    check_destination(out, EVALUATING)
    earlier = read_record(out)
    if earlier and not may_replace(earlier):
        raise UserError(
            f"{out} holds an evaluation of another cohort or model, which would be lost. Set another --out."
        )
