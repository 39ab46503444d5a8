"""Score new recordings with finished models, as a table with a row for each model and input."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.assessment.assessment import output_columns
from eegdx.core.config.components import only_from
from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.evaluation.grading.conclusion import FAVOURABLE
from eegdx.report.facts import ModelFacts
from eegdx.study.deploy.admission import Admitted, admit
from eegdx.study.deploy.bundle import ModelBundle, Overrides
from eegdx.study.deploy.destinations import PERSON_PAGES, check_destination
from eegdx.study.deploy.newcomers import Newcomers, read_newcomers
from eegdx.study.deploy.people import People
from eegdx.study.deploy.rescoring import UNCERTAINTY, Uncertainty
from eegdx.study.deploy.sources import Choice, open_bundle, read_export
from eegdx.study.deploy.variants import Variants, in_parts
from eegdx.study.deploy.withholding import FAILED, WITHHELD, check_recordings, with_covariate_faults
from eegdx.study.engine.executors import run_limited
from eegdx.study.engine.scratch import scratch_folder

_COUNTS = ["n_epochs", "channels_interpolated"]
_LAST_COLUMNS = ["percentile", *UNCERTAINTY, "status", "reason", *_COUNTS]
_MOST_NAMED = 10


@dataclass(frozen=True)
class ScoredFiles:
    table: pd.DataFrame
    failures: list[str]
    """Messages for the rows that have failed, and for a request that could not be met."""


class ScoringError(UserError):
    """Some input could not be scored. `table` has every row, with the predictions of the rest."""

    table: pd.DataFrame


def predict(
    source: Path,
    paths: Sequence[Path],
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    explain: bool = False,
    force: bool = False,
    overrides: Overrides = (),
    cache: Path | None = None,
    report: Path | None = None,
    names: Mapping[str, str] | None = None,
) -> ScoredFiles:
    """`names` are shown in place of the paths of temporary files."""
    if explain and read_export(source):
        raise UserError("--explain compares with the study's subjects, whom an export does not hold. Use the study.")
    if explain and fold is None:
        fold = 0  # Evidence explains one model, so the probability must be that model's too.
    bundle = open_bundle(source, Choice(fold, models, allow, overrides, with_analyses=explain))
    if report and bundle.facts.signal.is_evoked:
        raise UserError(
            "--report compares a person's spectrum with that of healthy people, which says nothing of the evoked "
            "responses that this study uses. Leave it out."
        )
    if report:
        check_destination(report, PERSON_PAGES)
    for line in (bundle.facts.stated().text, *bundle.facts.validation(), *bundle.calibration_notes()):
        log.warning("%s", line)
    if bundle.facts.simulated:
        log.warning("This study was trained on simulated data. Its predictions say nothing about real people.")
    with only_from(allow), scratch_folder() as scratch:
        score = partial(_score, bundle, paths, names, explain, force, report, cache or scratch, scratch)
        return run_limited(score, bundle.config.threads or 1)


def _score(
    bundle: ModelBundle,
    paths: Sequence[Path],
    names: Mapping[str, str] | None,
    explain: bool,
    force: bool,
    report: Path | None,
    cache: Path,
    scratch: Path,
) -> ScoredFiles:
    newcomers = read_newcomers(bundle, paths, cache, names)
    admitted = admit(bundle, newcomers.data, newcomers.setups, scratch)
    data = admitted.data
    _warn_of_notes(newcomers)
    subject_columns = _subject_columns(bundle, newcomers)
    recording_checks = check_recordings(admitted, newcomers, force)
    failures = _failure_messages(newcomers.inputs)
    unscored = [FAILED] if force else [FAILED, *WITHHELD]
    judged = recording_checks.index[~recording_checks.status.isin(unscored)]
    stretches = in_parts(data.select(judged), scratch / "stretches")
    tables = []
    for model in bundle.facts.models:
        if not len(data):
            checks = recording_checks
        elif lacking := bundle.lacking(model, data):
            failures.append(f"The model {model} needs {lacking}. Give a table with subject, path and {lacking}.")
            checks = recording_checks.assign(status=FAILED, reason=failures[-1])
        else:
            checks = with_covariate_faults(recording_checks, bundle.covariate_faults(model, data), model, force)
        scored = data.select(checks.index[~checks.status.isin(unscored)])
        parts = [_model_columns(admitted, model, scored, stretches), subject_columns, checks]
        if explain and len(scored):
            parts.append(_explanations(bundle, model, scored))
        tables.append(_row_for_each_input(model, newcomers.inputs, parts))
    table = pd.concat(tables, ignore_index=True).assign(**_grade_columns(bundle.facts))
    if explain and table.score.notna().any() and "text" not in table:
        failures.append("No analysis of this study explains these models. Fit one that does, as emdd/eegnet has.")
    table = table[[*table.columns.drop(_LAST_COLUMNS), *_LAST_COLUMNS]]
    table = table.astype(dict.fromkeys(_COUNTS, "Int64"))
    if report:
        pages = People(admitted, newcomers, stretches, table, scratch).write(report)
        table["page"] = np.tile([str(report / name) for name in pages], len(tables))
    return ScoredFiles(table, failures)


def _grade_columns(facts: ModelFacts) -> dict[str, str]:
    """The study's grade and whose it is. A favourable one does not stand beside secondary models alone."""
    conclusion = facts.conclusion
    if conclusion is None or (conclusion.grade in FAVOURABLE and conclusion.model not in facts.models):
        return {"grade": "ungraded", "graded_model": ""}
    return {"grade": conclusion.grade, "graded_model": conclusion.model}


def _model_columns(admitted: Admitted, model: str, scored: Dataset, stretches: Variants) -> pd.DataFrame:
    """The columns that one model gives for the subjects whom it scores."""
    bundle = admitted.bundle
    target = bundle.facts.target
    if len(scored):
        uncertainty = Uncertainty(stretches.belonging_to(scored.subjects))
        predictions, caveats = admitted.predict(model, scored, bundle.config.data.label_per, uncertainty.add)
        columns = output_columns(predictions, target).set_axis(scored.labels.index)
        columns["percentile"] = admitted.percentiles(model, columns)
        columns = columns.join(uncertainty.columns(columns.predicted))
        columns["threshold"] = admitted.thresholds(model, predictions.kind)
    else:
        caveats = bundle.facts.models[model]
        probabilities = [f"p_{name}" for name in target.classes]
        names = ["predicted", "score", *probabilities, "percentile", *UNCERTAINTY, "threshold"]
        columns = pd.DataFrame(columns=names, dtype=float)
    if not bundle.labs:
        columns = columns.drop(columns="threshold")
    for caveat in caveats:
        log.warning("%s: %s", model, caveat)
    return columns


def _subject_columns(bundle: ModelBundle, newcomers: Newcomers) -> pd.DataFrame:
    """The columns that are the same for all models, for every subject who could be read."""
    trained_on = {subject for fold in bundle.folds for subject in (*fold.train, *fold.validation)}
    signatures = {subject: [part.signature for part in parts] for subject, parts in newcomers.cleaned.items()}
    seen_earlier = bundle.known.earlier.among(signatures)

    def was_seen(subject: str) -> bool | float:
        if subject in seen_earlier or trained_on & bundle.known.matching(signatures[subject]):
            return True
        return False if bundle.known.is_complete else np.nan

    by_subject = newcomers.cleaned.values()
    columns = {
        "seen_in_training": [was_seen(subject) for subject in signatures],
        "n_epochs": [sum(part.recording.n_epochs for part in parts) for parts in by_subject],
        "channels_interpolated": [max(part.quality["channels_interpolated"] for part in parts) for parts in by_subject],
    }
    return pd.DataFrame(columns, newcomers.data.labels.index)


def _explanations(bundle: ModelBundle, model: str, data: Dataset) -> pd.DataFrame:
    [stored] = bundle.stored(model)
    for name, analysis in bundle.config.active_analyses().items():
        records = analysis.explain(model, stored, data, bundle.folder.analysis(name))
        if records:
            table = pd.DataFrame(records).set_index("subject").reindex(data.subjects)
            table["evidence"] = table.evidence.map(partial(json.dumps, ensure_ascii=False))
            table["fold"] = pd.Series(stored.fold.index, table.index, "Int64")
            return table[["fold", "evidence", "text", "source"]]
    return pd.DataFrame()


def _row_for_each_input(model: str, inputs: pd.DataFrame, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """`parts` are indexed by subject. Their columns are empty for an input that they lack."""
    aligned = [part.reindex(inputs.index).reset_index(drop=True) for part in parts]
    table = pd.concat([inputs.reset_index(drop=True), *aligned], axis=1)
    table.insert(0, "model", model)
    failure = table.pop("failure")
    was_read = failure == ""
    return table.assign(status=table.status.where(was_read, FAILED), reason=table.reason.where(was_read, failure))


def _warn_of_notes(newcomers: Newcomers) -> None:
    notes = {part.quality["notes"] for parts in newcomers.cleaned.values() for part in parts}
    for note in sorted(notes - {""}):
        log.warning("In some of these recordings: %s", note)


def _failure_messages(inputs: pd.DataFrame) -> list[str]:
    messages = []
    for reason, rows in inputs[inputs.failure != ""].groupby("failure", sort=False):
        names = [row.path or row.subject for row in rows.itertuples()]
        named = ", ".join(map(str, names[:_MOST_NAMED]))
        if len(names) > _MOST_NAMED:
            named += f" and {len(names) - _MOST_NAMED} more"
        messages.append(f"{named} cannot be assessed: {reason}")
    return messages
