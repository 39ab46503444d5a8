"""Score new recordings with a finished study. It needs the study's folder and nothing else."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold
from eegdx.core.components import only_from
from eegdx.core.errors import RecordingError, UserError
from eegdx.core.files import read_json
from eegdx.core.progress import log, progress
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Cleaned, clean_recording, matching_subjects, subject_variables
from eegdx.data.layouts import read_unlabelled
from eegdx.evaluation.predictions import Predictions, decide
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext
from eegdx.study.config import Config
from eegdx.study.executors import run_limited
from eegdx.study.folder import Manifest, StudyFolder
from eegdx.study.results import output_columns
from eegdx.study.stored import stored_config


@dataclass(frozen=True)
class Scored:
    table: pd.DataFrame
    failures: list[str]
    """A message for each file and model that is missing from the table."""


@dataclass(frozen=True)
class _Newcomers:
    data: Dataset
    rows: pd.DataFrame
    """`path`, after `subject` if a table or folder named the subjects."""
    known_as: Sequence[set[str]]
    """For each, the study's subjects who have the same signal."""


def predict(
    folder: StudyFolder,
    paths: Sequence[Path],
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    explain: bool = False,
    overrides: Sequence[Mapping[str, Any]] = (),
) -> Scored:
    manifest = folder.manifest()
    folds: Sequence[Fold] = folder.folds()
    if fold is not None and not 0 <= fold < len(folds):
        raise UserError(f"--fold is {fold}, but the study's folds are 0 to {len(folds) - 1}.")
    if fold is not None or explain:
        folds = [folds[fold or 0]]  # Evidence explains one model, so the probability must be that model's too.
    finished = [name for name in manifest.shown_models if folder.is_finished(name, folds)]
    if not finished:
        raise UserError(f"The study {folder.path} has no finished model. Run its `fit` command to the end.")
    if missing := [name for name in models or manifest.shown_models if name not in finished]:
        raise UserError(f"The study has no finished model {missing[0]}. Choose with --model: {', '.join(finished)}.")
    if manifest.simulated:
        log.warning("This study was trained on simulated data. Its scores say nothing about real people.")
    own_cohort = {"data": dict.fromkeys(("table", "layout", "sheet"))}
    config = stored_config(
        folder, allow, [own_cohort, *overrides, {} if explain else {"analyses": dict.fromkeys(manifest.analyses)}]
    )
    if nulled := [name for name in models or finished if config.models.get(name) is None]:
        raise UserError(f"models.{nulled[0]} is null. To score with only some of the models, name them with --model.")
    with only_from(allow), tempfile.TemporaryDirectory(prefix="eegdx-") as cache:
        work = partial(_score, folder, manifest, config, paths, models or finished, folds, explain, Path(cache))
        return run_limited(work, config.threads or 1)


def _score(
    folder: StudyFolder,
    manifest: Manifest,
    config: Config,
    paths: Sequence[Path],
    models: Sequence[str],
    folds: Sequence[Fold],
    explain: bool,
    cache: Path,
) -> Scored:
    failures: list[str] = []
    new = _read(folder, manifest, config, paths, cache, failures)
    trained_on = {subject for fold in folds for subject in (*fold.train, *fold.validation)}
    learners, tables = config.learners(), []
    for name in models:
        learner = learners[name]
        if lacking := [column for column in learner.covariates() if column not in new.data.covariates]:
            failures.append(f"The model {name} needs {lacking[0]}. Give a table with subject, path and {lacking[0]}.")
            continue
        for caveat in manifest.shown_models[name]:
            log.warning("%s: %s", name, caveat)
        context = FitContext(seed=config.seed)
        stored = [StoredFold(learner, fold, folder.fold(name, fold.index), context) for fold in folds]
        predictions = _averaged([each.model().predict(new.data) for each in progress(stored, name, len(stored))])
        table = new.rows.join(output_columns(predictions, manifest.target))
        table.insert(0, "model", name)
        table["seen_in_training"] = [bool(subjects & trained_on) for subjects in new.known_as]
        tables.append(table.join(_explanations(folder, config, name, stored[0], new.data)) if explain else table)
    if explain and tables and not any("text" in table for table in tables):
        failures.append("No analysis of this study explains these models. Fit one that does, as emdd/eegnet has.")
    return Scored(pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(), failures)


def _read(
    folder: StudyFolder, manifest: Manifest, config: Config, paths: Sequence[Path], cache: Path, failures: list[str]
) -> _Newcomers:
    signal = manifest.signal
    recordings, covariates = read_unlabelled(paths, config.data, signal.conditions, failures)
    cleaned: dict[str, list[Cleaned]] = defaultdict(list)
    files = defaultdict(list)
    for recording in progress(recordings, "Cleaning recordings", len(recordings)):
        try:
            cleaned[recording.subject] += [clean_recording(recording, config.data, config.cleaning, signal, cache)]
            files[recording.subject].append(str(recording.path))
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
    data = Dataset(pd.Series(np.nan, subjects), covariates, epochs, manifest.target, signal)
    rows = pd.DataFrame({"path": [s if s in given else "; ".join(dict.fromkeys(files[s])) for s in subjects]})
    if not set(subjects) <= set(given):
        rows.insert(0, "subject", subjects)
    signatures = read_json(folder.path / "signatures.json")
    known_as = [{s for each in whole[new] for s in matching_subjects(each.signature, signatures)} for new in subjects]
    return _Newcomers(data, rows, known_as)


def _averaged(parts: Sequence[Predictions]) -> Predictions:
    mean = Predictions.from_outputs(parts[0].subjects, parts[0].kind, np.mean([p.outputs for p in parts], axis=0))
    # Where a fold's own threshold has changed its decision, the mean has no threshold to go by, so the folds vote.
    thresholded = np.any([part.predicted != decide(part.kind, part.outputs) for part in parts], axis=0)
    if mean.kind == "value" or not thresholded.any():
        return mean
    votes = np.sum([np.eye(mean.outputs.shape[1])[part.predicted.astype(int)] for part in parts], axis=0)
    return replace(mean, predicted=np.where(thresholded, votes.argmax(axis=1), mean.predicted))


def _explanations(folder: StudyFolder, config: Config, model: str, stored: StoredFold, data: Dataset) -> pd.DataFrame:
    for name, analysis in config.active_analyses().items():
        if records := analysis.explain(model, stored, data, folder.analysis(name)):
            table = pd.DataFrame(records).set_index("subject").reindex(data.subjects).reset_index()
            evidence = table.evidence.map(partial(json.dumps, ensure_ascii=False))
            return table.assign(fold=stored.fold.index, evidence=evidence)[["fold", "evidence", "text", "source"]]
    return pd.DataFrame()
