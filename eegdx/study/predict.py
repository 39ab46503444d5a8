"""Score new recordings with a finished study or an export, and withhold those that it cannot judge."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.components import only_from
from eegdx.core.errors import RecordingError, UserError
from eegdx.core.progress import log, progress
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Cleaned, clean_recording, subject_variables
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.observations import recorded_conditions
from eegdx.evaluation.appearance import appearance
from eegdx.evaluation.familiarity import OWN_SHARE, are_many
from eegdx.study.executors import run_limited
from eegdx.study.external_cohort import could_be_same_condition
from eegdx.study.predictor import Overrides, Predictor, open_predictor
from eegdx.study.results import output_columns

_WITHHELD = ("unfamiliar", "other_condition")


@dataclass(frozen=True)
class ScoredFiles:
    table: pd.DataFrame
    failures: list[str]
    """A message for each file and model that is missing from the table."""


@dataclass(frozen=True)
class _Newcomers:
    """Both tables have a row for each subject of `data`."""

    data: Dataset
    names: pd.DataFrame
    """`path`, after `subject` if a table or folder named the subjects."""
    checks: pd.DataFrame
    """The columns that follow the scores."""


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
    with only_from(allow), tempfile.TemporaryDirectory(prefix="eegdx-") as cache:
        work = partial(_score, predictor, paths, explain, force, Path(cache))
        return run_limited(work, predictor.config.threads or 1)


def _score(predictor: Predictor, paths: Sequence[Path], explain: bool, force: bool, cache: Path) -> ScoredFiles:
    failures: list[str] = []
    new, target, tables = _read(predictor, paths, cache, failures), predictor.facts.target, []
    checks = _with_doubts(new.checks, force)
    data = new.data.select(checks.index[force | ~checks.status.isin(_WITHHELD)])
    noun = predictor.config.data.label_per
    for name, caveats in predictor.facts.models.items():
        if lacking := predictor.lacking(name, data):
            failures.append(f"The model {name} needs {lacking}. Give a table with subject, path and {lacking}.")
            continue
        outputs = pd.DataFrame(columns=["predicted", "score", *(f"p_{each}" for each in target.classes)], dtype=float)
        if len(data):
            predictions, caveats = predictor.predict(name, data, noun)
            outputs = output_columns(predictions, target).set_axis(data.labels.index)
        for caveat in caveats:
            log.warning("%s: %s", name, caveat)
        table = new.names.join(outputs).join(checks.seen_in_training)
        table.insert(0, "model", name)
        tables.append(table.join(_explanations(predictor, name, data)) if explain and len(data) else table)
    if explain and len(data) and tables and not any("text" in table for table in tables):
        failures.append("No analysis of this study explains these models. Fit one that does, as emdd/eegnet has.")
    if not tables:
        return ScoredFiles(pd.DataFrame(), failures)
    table = pd.concat(tables)
    last = checks.drop(columns="seen_in_training").loc[table.index]
    return ScoredFiles(pd.concat([part.reset_index(drop=True) for part in (table, last)], axis=1), failures)


def _with_doubts(checks: pd.DataFrame, force: bool) -> pd.DataFrame:
    """Warn of the withheld recordings. If very many are unfamiliar, also mark those that passed as suspect."""
    counts, passed = checks.status.value_counts(), checks.status == "ok"
    if withheld := int(checks.status.isin(_WITHHELD).sum()):
        outcome = "Their scores are forced, and may mean nothing" if force else "They get no score without --force"
        log.warning("%d of %d cannot be judged; `reason` says why. %s.", withheld, len(checks), outcome)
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


def _read(predictor: Predictor, paths: Sequence[Path], cache: Path, failures: list[str]) -> _Newcomers:
    config, signal = predictor.config, predictor.facts.signal
    recordings, covariates = read_unlabelled(paths, config.data, signal.conditions, failures)
    cleaned: dict[str, list[Cleaned]] = defaultdict(list)
    files = defaultdict(list)
    for recording in progress(recordings, "Cleaning recordings", len(recordings)):
        try:
            cleaned[recording.owner] += [clean_recording(recording, config.data, config.cleaning, signal, cache)]
            files[recording.owner].append(str(recording.path))
        except RecordingError as error:
            failures.append(f"{recording.path} cannot be scored: {error}")
    whole = {
        subject: sorted(own, key=lambda each: signal.conditions.index(each.recording.condition))
        for subject, own in cleaned.items()
        if {each.recording.condition for each in own} == set(signal.conditions)
    }
    if not whole:
        raise UserError(" ".join(failures))
    given = list(map(str, paths))
    subjects = pd.Index([s for s in dict.fromkeys([*given, *whole]) if s in whole], name="subject")
    covariates = covariates.reindex(subjects)
    covariates = covariates.join(subject_variables(whole).drop(columns=covariates.columns, errors="ignore"))
    epochs = {subject: tuple(each.recording for each in whole[subject]) for subject in subjects}
    data = Dataset(pd.Series(np.nan, subjects), covariates, epochs, predictor.facts.target, signal)
    names = pd.DataFrame({"path": [s if s in given else "; ".join(dict.fromkeys(files[s])) for s in subjects]})
    if not set(subjects) <= set(given):
        people = {each.owner: each.subject for each in recordings}
        names.insert(0, "subject", [people[owner] for owner in subjects])
        if any(each.observation for each in recordings):
            names.insert(1, "observation", subjects)
    checks = _checks(predictor, data, [whole[subject] for subject in subjects])
    for each in recordings:
        stated = each.stated_condition
        known = recorded_conditions([each.condition])
        if stated and each.owner in whole and not any(could_be_same_condition(stated, name) for name in known):
            reason = f"The file is of the condition {stated}, and the study knows only {each.condition}."
            checks.loc[each.owner, ["status", "reason"]] = ["other_condition", reason]
    return _Newcomers(data, names.set_axis(subjects).rename_axis(None), checks)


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
