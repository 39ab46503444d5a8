"""Finished models that are ready to score new subjects, from a study or from an export of one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold
from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import parse
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json
from eegdx.core.progress import progress
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.ingest import Signature, matching_subjects
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.predictions import Predictions, decide
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext
from eegdx.report.facts import ModelFacts
from eegdx.screening.appearance import Views
from eegdx.screening.familiarity import FEWEST_SUBJECTS, unfamiliarity
from eegdx.study.config import Config
from eegdx.study.steps.caveats import covariate_faults, unseen_in_new_data, with_numbers
from eegdx.study.steps.clinical_results import stored_thresholds
from eegdx.study.steps.references import load_profile, load_references
from eegdx.study.steps.reporting import model_facts
from eegdx.study.store.folder import FORMAT, StudyFolder, check_names
from eegdx.study.store.migration import current_config
from eegdx.study.stored import stored_config

EXPORT = "model.json"
"""An export's last file. It holds the format, the facts and the config."""
Overrides = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Predictor:
    """`facts` names the models and folds that were chosen. An export has no `signatures`, and its folds no subjects."""

    folder: StudyFolder
    facts: ModelFacts
    config: Config
    folds: Sequence[Fold]
    signatures: Mapping[str, Sequence[Signature]] | None

    @property
    def is_export(self) -> bool:
        return self.signatures is None

    def stored(self, model: str) -> list[StoredFold]:
        learner = self.config.learners()[model]
        context = FitContext(seed=self.config.seed, trainer=self.config.trainer_arguments)
        return [StoredFold(learner, fold, self.folder.fold(model, fold.index), context) for fold in self.folds]

    def lacking(self, model: str, data: Dataset) -> str | None:
        """A column that the model needs and these subjects do not have."""
        return next((name for name in self.config.learners()[model].covariates() if name not in data.covariates), None)

    def covariate_faults(self, model: str, data: Dataset, allow_new: bool = False) -> pd.Series:
        """For each subject, why the model cannot use their covariates, or an empty text."""
        columns = self.config.learners()[model].covariates()
        fitted = [stored.model() for stored in self.stored(model)] if columns else []
        return covariate_faults(columns, fitted, data, allow_new)

    def thresholds(self) -> tuple[StudyThreshold, ...]:
        return self.facts.thresholds if self.is_export else stored_thresholds(self.folder, self.facts.models)

    def groups(self) -> set[str]:
        """The study's values of `split.group`. An export has none."""
        return set() if self.is_export else set(self._grouping.table.get("group", ()))

    def people(self, rows: Iterable[str]) -> set[str]:
        """The people to whom these rows of the study belong."""
        return set(self._grouping.people(rows))

    @cached_property
    def _grouping(self) -> Grouping:
        return self.folder.manifest().grouping

    def predict(self, model: str, data: Dataset, noun: str) -> tuple[Predictions, tuple[str, ...]]:
        """The mean prediction of the folds' models, and its caveats. No model is given the labels."""
        parts, categories = [], []
        for stored in progress(self.stored(model), model, len(self.folds)):
            fitted = stored.model()
            parts.append(fitted.predict(with_numbers(data, fitted).blinded()))
            categories.append(fitted.categories())
        caveats = (*self.facts.models[model], *unseen_in_new_data(categories, data, noun))
        return _averaged(parts).grouped(data.grouping), caveats

    def statuses(self, views: Views) -> list[tuple[str, str]]:
        """Each subject's `status` and `reason`."""
        if references := load_references(self.folder.path, self.facts.folds):
            return [("unfamiliar" if reason else "ok", reason) for reason in unfamiliarity(references, views)]
        remedy = "Running the study's `fit` command again stores one, and trains nothing."
        if load_profile(self.folder.path):  # It is stored together with the references.
            remedy = f"A fold trained on fewer than {FEWEST_SUBJECTS} subjects or families, too few to make one."
        return [("unchecked", f"The study holds no summary of its recordings. {remedy}")] * len(views["level"])

    def known_as(self, signatures: Iterable[Signature]) -> set[str]:
        """The study's subjects who have one of these signals."""
        return {subject for each in signatures for subject in matching_subjects(each, self.signatures or {})}


def open_predictor(
    path: Path,
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    overrides: Overrides = (),
    with_analyses: bool = False,
) -> Predictor:
    """Open a study or an export.

    `overrides` apply to its config, from which the settings that locate its own cohort are removed.
    """
    folder, export = StudyFolder(path), read_export(path)
    facts = export[0] if export else model_facts(folder)
    if fold is not None and fold not in facts.folds:
        first, last = facts.folds[0], facts.folds[-1]
        known = f"folds are {first} to {last}" if first < last else f"only fold is {first}"
        raise UserError(f"--fold is {fold}, but the study's {known}.")
    numbers = facts.folds if fold is None else (fold,)
    layers = [{"data": dict.fromkeys(("table", "layout", "sheet"))}, *overrides]
    if export:
        folds, signatures = [Fold(0, index, (), (), ()) for index in numbers], None
        chosen = _chosen(models, facts.models, list(facts.models))
        with only_from(allow):
            config = parse(Config, merged([current_config(export[1]), *layers]))
    else:
        folds = list(map(folder.folds().__getitem__, numbers))
        if not (finished := [name for name in facts.models if folder.is_finished(name, folds)]):
            raise UserError(f"The study {path} has no finished model. Run its `fit` command to the end.")
        chosen = _chosen(models, facts.models, finished)
        unused = {} if with_analyses else {"analyses": dict.fromkeys(folder.manifest().analyses)}
        config, signatures = stored_config(folder, allow, [*layers, unused]), read_json(path / "signatures.json")
    if nulled := [name for name in chosen if config.models.get(name) is None]:
        raise UserError(f"models.{nulled[0]} is null. To score with only some of the models, name them with --model.")
    facts = replace(facts, models={name: facts.models[name] for name in chosen}, folds=numbers)
    return Predictor(folder, facts, config, folds, signatures)


def read_export(path: Path) -> tuple[ModelFacts, dict[str, Any]] | None:
    """An export's facts and config, or None for any other folder."""
    if StudyFolder(path).exists or not (path / EXPORT).is_file():
        return None
    content = read_json(path / EXPORT, "Ask for a new copy of the exported model.")
    if not isinstance(content, dict) or not {"format", "facts", "config"} <= set(content):
        return None
    if content["format"] > FORMAT:
        raise UserError(f"{path} has format {content['format']}, and this eegdx reads up to {FORMAT}. Upgrade eegdx.")
    facts = parse(ModelFacts, content["facts"])
    check_names("models", facts.models)
    return facts, content["config"]


def _chosen(asked: Sequence[str], shown: Collection[str], finished: Sequence[str]) -> list[str]:
    if missing := [name for name in asked or shown if name not in finished]:
        raise UserError(f"The study has no finished model {missing[0]}. Choose with --model: {', '.join(finished)}.")
    return list(dict.fromkeys(asked or finished))


def _averaged(parts: Sequence[Predictions]) -> Predictions:
    mean = Predictions.from_outputs(parts[0].subjects, parts[0].kind, np.mean([p.outputs for p in parts], axis=0))
    # If a fold's tuned threshold changed its decision, no threshold applies to the mean score, so the folds vote.
    thresholded = np.any([part.predicted != decide(part.kind, part.outputs) for part in parts], axis=0)
    if mean.kind == "value" or not thresholded.any():
        return mean
    votes = np.sum([np.eye(mean.outputs.shape[1])[part.predicted.astype(int)] for part in parts], axis=0)
    return replace(mean, predicted=np.where(thresholded, votes.argmax(axis=1), mean.predicted))
