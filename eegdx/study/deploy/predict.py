"""Score new recordings with a finished study or an export, and withhold those that it cannot judge."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.config.components import only_from
from eegdx.core.errors import RecordingError, UserError
from eegdx.core.progress import log, progress
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Cleaned, clean_recording, subject_variables
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.listing import excluded
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.screening.appearance import appearance
from eegdx.screening.familiarity import OWN_SHARE, are_many
from eegdx.study.deploy.external_cohort import could_be_same_condition
from eegdx.study.deploy.predictor import Overrides, Predictor, open_predictor
from eegdx.study.engine.executors import run_limited
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.steps.results import output_columns

_WITHHELD = ("unfamiliar", "other_condition", "unchecked", "bad_covariate")
_FAILED = "failed"
_COUNTS = ["n_epochs", "channels_interpolated"]
_CHECKS = ["status", "reason", *_COUNTS]
_MOST_NAMED = 10


@dataclass(frozen=True)
class ScoredFiles:
    table: pd.DataFrame
    failures: list[str]
    """Messages for the rows that have failed, and for a request that could not be met."""


class ScoringError(UserError):
    """Some input could not be scored. `table` has every row, with the scores of the rest."""

    table: pd.DataFrame


@dataclass(frozen=True)
class _Newcomers:
    data: Dataset
    """The subjects whose recordings could be cleaned."""
    checks: pd.DataFrame
    """The columns that follow the scores, for each subject of `data`."""
    inputs: pd.DataFrame
    """A row for each of those subjects, under their id, and one for each failure, under an empty id.

    It has `path`, after `subject` if a table or folder named the subjects, and `failure`, which gives the reason.
    """


def predict(
    source: Path,
    paths: Sequence[Path],
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    explain: bool = False,
    force: bool = False,
    overrides: Overrides = (),
) -> ScoredFiles:
    # Evidence explains one model, so the probability must be that model's too.
    predictor = open_predictor(source, 0 if explain and fold is None else fold, models, allow, overrides, explain)
    facts = predictor.facts
    if explain and predictor.is_export:
        raise UserError("--explain compares with the study's subjects, whom an export does not hold. Use the study.")
    if facts.simulated:
        log.warning("This study was trained on simulated data. Its scores say nothing about real people.")
    for line in (f"The study's verdict: {facts.verdict}", *facts.validation()):
        log.warning("%s", line)
    with only_from(allow), scratch_folder() as cache:
        work = partial(_score, predictor, paths, explain, force, cache)
        return run_limited(work, predictor.config.threads or 1)


def _score(predictor: Predictor, paths: Sequence[Path], explain: bool, force: bool, cache: Path) -> ScoredFiles:
    new = _read(predictor, paths, cache)
    checks, failures, tables = _with_doubts(new.checks, force), _failure_messages(new.inputs), []
    for model in predictor.facts.models:
        if not len(new.data):
            model_checks = checks
        elif lacking := predictor.lacking(model, new.data):
            failures.append(f"The model {model} needs {lacking}. Give a table with subject, path and {lacking}.")
            model_checks = checks.assign(status=_FAILED, reason=failures[-1])
        else:
            model_checks = _with_faults(checks, predictor.covariate_faults(model, new.data), model, force)
        tables.append(_model_rows(predictor, model, new, model_checks, explain, force))
    table = pd.concat(tables, ignore_index=True)
    if explain and table.score.notna().any() and "text" not in table:
        failures.append("No analysis of this study explains these models. Fit one that does, as emdd/eegnet has.")
    table = table[[*table.columns.drop(_CHECKS), *_CHECKS]]
    return ScoredFiles(table.astype(dict.fromkeys(_COUNTS, "Int64")), failures)


def _model_rows(
    predictor: Predictor, model: str, new: _Newcomers, checks: pd.DataFrame, explain: bool, force: bool
) -> pd.DataFrame:
    """A row for every input, scored or not."""
    unscored = [_FAILED] if force else [_FAILED, *_WITHHELD]
    data, target = new.data.select(checks.index[~checks.status.isin(unscored)]), predictor.facts.target
    outputs = pd.DataFrame(columns=["predicted", "score", *(f"p_{name}" for name in target.classes)], dtype=float)
    caveats = predictor.facts.models[model]
    if len(data):
        predictions, caveats = predictor.predict(model, data, predictor.config.data.label_per)
        outputs = output_columns(predictions, target).set_axis(data.labels.index)
    for caveat in caveats:
        log.warning("%s: %s", model, caveat)
    parts = [outputs, checks]
    if explain and len(data):
        parts.append(_explanations(predictor, model, data))
    by_input = [part.reindex(new.inputs.index).reset_index(drop=True) for part in parts]
    table = pd.concat([new.inputs.reset_index(drop=True), *by_input], axis=1)
    table.insert(0, "model", model)
    failure = table.pop("failure")
    was_read = failure == ""
    return table.assign(status=table.status.where(was_read, _FAILED), reason=table.reason.where(was_read, failure))


def _failure_messages(inputs: pd.DataFrame) -> list[str]:
    messages = []
    for reason, rows in inputs[inputs.failure != ""].groupby("failure", sort=False):
        names = [row.path or row.subject for row in rows.itertuples()]
        named = ", ".join(map(str, names[:_MOST_NAMED]))
        if len(names) > _MOST_NAMED:
            named += f" and {len(names) - _MOST_NAMED} more"
        messages.append(f"{named} cannot be scored: {reason}")
    return messages


def _outcome(force: bool) -> str:
    return "Their scores are forced, and may mean nothing" if force else "They get no score without --force"


def _with_faults(checks: pd.DataFrame, faults: pd.Series, model: str, force: bool) -> pd.DataFrame:
    """Withhold those whose covariates this model cannot use. A recording that is withheld anyway keeps its status."""
    has_fault = faults != ""
    if not has_fault.any():
        return checks
    text = "%s: %d of %d have a covariate that it cannot use; `reason` says which. %s."
    log.warning(text, model, has_fault.sum(), len(checks), _outcome(force))
    status = checks.status.mask(has_fault & (checks.status == "ok"), "bad_covariate")
    return checks.assign(status=status, reason=(faults + " " + checks.reason).str.strip())


def _with_doubts(checks: pd.DataFrame, force: bool) -> pd.DataFrame:
    """Warn of the withheld recordings. If very many are unfamiliar, also mark those that passed as suspect."""
    counts, passed = checks.status.value_counts(), checks.status == "ok"
    if withheld := int(checks.status.isin(_WITHHELD).sum()):
        log.warning("%d of %d cannot be judged; `reason` says why. %s.", withheld, len(checks), _outcome(force))
    if "unchecked" in counts:
        log.warning("%s", checks.reason[checks.status == "unchecked"].iloc[0])
    unfamiliar = int(counts.get("unfamiliar", 0))
    if not (passed.any() and are_many(unfamiliar, checked := unfamiliar + int(passed.sum()))):
        return checks
    doubt = (
        f"{unfamiliar} of the {checked} checked in this call are unfamiliar, where about {OWN_SHARE:.0%} of "
        "recordings like the study's would be. The rest are suspect too, if they come from the same place."
    )
    log.warning("%s", doubt)
    return checks.assign(reason=checks.reason.mask(passed, doubt))


def _read(predictor: Predictor, paths: Sequence[Path], cache: Path) -> _Newcomers:
    signal, target = predictor.facts.signal, predictor.facts.target
    failed: list[Exclusion] = []
    recordings, covariates = read_unlabelled(paths, predictor.config.data, signal.conditions, failed)
    whole = _clean(predictor, recordings, cache, failed)
    inputs = _inputs(paths, recordings, failed)
    if inputs.empty:
        raise UserError("There is no recording to score. Give signal files, a table or a cohort's folder.")
    subjects = pd.Index(inputs.index[inputs.failure == ""], name="subject")
    covariates = covariates.reindex(subjects)
    if whole:
        covariates = covariates.join(subject_variables(whole).drop(columns=covariates.columns, errors="ignore"))
    epochs = {subject: tuple(each.recording for each in whole[subject]) for subject in subjects}
    data = Dataset(pd.Series(np.nan, subjects), covariates, epochs, target, signal)
    if not whole:
        return _Newcomers(data, pd.DataFrame(index=subjects, columns=[*_CHECKS, "seen_in_training"]), inputs)
    checks = _checks(predictor, data, [whole[subject] for subject in subjects])
    for each in recordings:
        stated = each.stated_condition
        known = recorded_conditions([each.condition])
        if stated and each.owner in whole and not any(could_be_same_condition(stated, name) for name in known):
            reason = f"The file is of the condition {stated}, and the study knows only {each.condition}."
            checks.loc[each.owner, ["status", "reason"]] = ["other_condition", reason]
    return _Newcomers(data, checks, inputs)


def _clean(
    predictor: Predictor, recordings: Sequence[Recording], cache: Path, failed: list[Exclusion]
) -> dict[str, list[Cleaned]]:
    """The clean recordings of those who have every condition, in the study's order. `failed` gains all the others."""
    config, signal = predictor.config, predictor.facts.signal
    usable: dict[str, list[tuple[Recording, Cleaned]]] = defaultdict(list)
    for recording in progress(recordings, "Cleaning recordings", len(recordings)):
        try:
            cleaned = clean_recording(recording, config.data, config.cleaning, signal, cache)
        except RecordingError as error:
            failed.append(excluded(recording, str(error)))
        else:
            usable[recording.owner].append((recording, cleaned))
    whole = {}
    for owner, pairs in usable.items():
        conditions = {recording.condition for recording, _ in pairs}
        if lacking := [name for name in signal.conditions if name not in conditions]:
            reason = f"The {config.data.label_per} has no usable {lacking[0]} recording."
            failed += [excluded(recording, reason) for recording, _ in pairs]
        else:
            pairs.sort(key=lambda pair: signal.conditions.index(pair[0].condition))
            whole[owner] = [cleaned for _, cleaned in pairs]
    return whole


def _inputs(paths: Sequence[Path], recordings: Sequence[Recording], failed: Sequence[Exclusion]) -> pd.DataFrame:
    """See `_Newcomers.inputs`. Files keep the order in which they were given, and a cohort is in order of subject."""
    broken = {(failure.subject, failure.path, failure.condition) for failure in failed}
    by_owner = defaultdict(list)
    for recording in recordings:
        if (recording.subject, recording.path, recording.condition) not in broken:
            by_owner[recording.owner].append(recording)
    rows = []
    for owner, used in by_owner.items():
        files = "; ".join(dict.fromkeys(str(recording.path) for recording in used))
        rows.append((owner, used[0].subject, used[0].observation, files, ""))
    reasons: dict[tuple[str, str], str] = {}
    for failure in failed:  # A file that holds two conditions fails once.
        reasons.setdefault((failure.subject, str(failure.path or "")), failure.reason)
    rows += [("", subject, "", path, reason) for (subject, path), reason in reasons.items()]
    places = {str(path): place for place, path in enumerate(dict.fromkeys(paths))}
    rows.sort(key=lambda row: (places.get(row[1], len(places)), row[1]))
    table = pd.DataFrame(rows, columns=["id", "subject", "observation", "path", "failure"])
    is_single_file = table.subject.isin(list(places))
    table["path"] = table.path.mask(is_single_file, table.subject)
    if not any(recording.observation for recording in recordings):
        table = table.drop(columns="observation")
    if is_single_file.all():
        table = table.drop(columns="subject")
    return table.set_index("id")


def _checks(predictor: Predictor, data: Dataset, cleaned: Sequence[Sequence[Cleaned]]) -> pd.DataFrame:
    trained_on = {subject for fold in predictor.folds for subject in (*fold.train, *fold.validation)}
    seen = [bool(predictor.known_as(each.signature for each in own) & trained_on) for own in cleaned]
    for note in sorted({each.quality["notes"] for own in cleaned for each in own} - {""}):
        log.warning("In some of these recordings: %s", note)
    return pd.DataFrame(predictor.statuses(appearance(data)), data.labels.index, ["status", "reason"]).assign(
        n_epochs=[sum(each.recording.n_epochs for each in own) for own in cleaned],
        channels_interpolated=[max(each.quality["channels_interpolated"] for each in own) for own in cleaned],
        seen_in_training=np.nan if predictor.is_export else seen,
    )


def _explanations(predictor: Predictor, model: str, data: Dataset) -> pd.DataFrame:
    [stored] = predictor.stored(model)
    for name, analysis in predictor.config.active_analyses().items():
        if records := analysis.explain(model, stored, data, predictor.folder.analysis(name)):
            table = pd.DataFrame(records).set_index("subject").reindex(data.subjects)
            evidence = table.evidence.map(partial(json.dumps, ensure_ascii=False))
            fold = pd.Series(stored.fold.index, table.index, "Int64")
            return table.assign(fold=fold, evidence=evidence)[["fold", "evidence", "text", "source"]]
    return pd.DataFrame()
