"""All that scoring new subjects needs of finished models, whichever kind of folder holds them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold
from eegdx.core.progress import progress
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.ingest import Signature, matching_subjects
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.predictions import Predictions, decide
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Model
from eegdx.report.facts import ModelFacts
from eegdx.report.stated import StatedConclusion, stated
from eegdx.screening.appearance import Views
from eegdx.screening.familiarity import FEWEST_SUBJECTS, unfamiliarity
from eegdx.screening.norms import Norms
from eegdx.study.config import Config
from eegdx.study.deploy.labs import HOME, Lab, lab_folder
from eegdx.study.pretraining.seen import Seen
from eegdx.study.steps.caveats import covariate_faults, unseen_in_new_data, with_numbers
from eegdx.study.steps.norms import GroupScores, load_group_scores, load_norms
from eegdx.study.steps.origin import Origin, load_origin
from eegdx.study.steps.references import load_profile, load_references
from eegdx.study.store.external_results import EvaluationRecord
from eegdx.study.store.folder import StudyFolder

Overrides = Sequence[Mapping[str, Any]]
OnFold = Callable[[Model, Predictions], None]
"""Gets each fold's model with its predictions, so that nobody need load it again."""
CONTROL = "control:"
"""Put before the id of someone who calibrated the models, since the study may use the same id."""


@dataclass(frozen=True)
class KnownSubjects:
    """The subjects whom a bundle can recognise in a new cohort. By default it knows nobody."""

    signatures: Mapping[str, Sequence[Signature]] = field(default_factory=dict)
    grouping: Grouping = field(default_factory=Grouping)
    is_complete: bool = False
    """Whether all who trained the models are among them. If not, no cohort can be shown to be of other people."""
    controls: frozenset[str] = frozenset()
    """Those among them who calibrated the models, and did not train them."""
    earlier: Seen = Seen()
    """The further people whom the models' starting weights had seen."""

    def matching(self, signatures: Iterable[Signature]) -> set[str]:
        """The subjects who have one of these signals."""
        return {subject for signature in signatures for subject in matching_subjects(signature, self.signatures)}

    def people(self, subjects: Iterable[str]) -> set[str]:
        """The people to whom these subjects, sessions or recordings belong."""
        subjects = set(subjects)
        calibrating = {subject.removeprefix(CONTROL) for subject in subjects & self.controls}
        return set(self.grouping.people(subjects - self.controls)) | calibrating

    def everyone(self) -> set[str]:
        return self.people(self.signatures)

    def in_study(self) -> set[str]:
        """Everyone but those who only calibrated the models."""
        return self.people(set(self.signatures) - self.controls)

    def groups(self) -> set[str]:
        """Their values of `split.group`."""
        return set(self.grouping.table.get("group", ()))


@dataclass(frozen=True)
class ModelBundle(ABC):
    """`facts` and `folds` cover only the models and folds that were chosen. Each kind of folder is a subclass."""

    folder: StudyFolder
    facts: ModelFacts
    config: Config
    folds: Sequence[Fold]

    @property
    @abstractmethod
    def identity(self) -> str:
        """What tells this folder's models from those of any other."""

    @property
    @abstractmethod
    def known(self) -> KnownSubjects: ...

    @property
    @abstractmethod
    def thresholds(self) -> tuple[StudyThreshold, ...]: ...

    @property
    @abstractmethod
    def evaluations_folder(self) -> Path:
        """Where evaluations go by default."""

    @abstractmethod
    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        """The record, with all that this folder needs to tell later whether it still counts."""

    @abstractmethod
    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        """Learn of an evaluation that has been written to `out`."""

    @property
    def notes_evaluations(self) -> bool:
        """Whether `take_note` keeps anything, so that an evaluation counts towards the grade."""
        return True

    def conclusion(self) -> StatedConclusion:
        """The study's, as this folder knows it now."""
        return stated(self.facts.conclusion, self.facts.stored_verdict)

    @property
    def labs(self) -> tuple[Lab, ...]:
        """The labs that the models were calibrated for, from the first to the latest."""
        return ()

    def calibration_notes(self) -> list[str]:
        """A paragraph for each of those labs."""
        return []

    def norms(self, lab: int = HOME) -> Norms | None:
        return load_norms(lab_folder(self.folder.path, lab))

    def group_scores(self, lab: int = HOME) -> GroupScores:
        """Those of a calibrated lab are of its controls alone."""
        stored = load_group_scores(lab_folder(self.folder.path, lab))
        return replace(stored, models={name: stored.models.get(name, {}) for name in self.facts.models})

    def stored(self, model: str) -> list[StoredFold]:
        learner = self.config.learners()[model]
        context = FitContext(seed=self.config.seed, trainer=self.config.trainer_arguments)
        return [StoredFold(learner, fold, self.folder.fold(model, fold.index), context) for fold in self.folds]

    def covariates(self, model: str) -> Sequence[str]:
        return self.config.learners()[model].covariates()

    def lacking(self, model: str, data: Dataset) -> str | None:
        """A column that the model needs and these subjects do not have."""
        for column in self.covariates(model):
            if column not in data.covariates:
                return column
        return None

    def covariate_faults(self, model: str, data: Dataset, allow_new: bool = False) -> pd.Series:
        """For each subject, why the model cannot use their covariates, or an empty text."""
        columns = self.covariates(model)
        fitted = [stored.model() for stored in self.stored(model)] if columns else []
        return covariate_faults(columns, fitted, data, allow_new)

    def predict(
        self, model: str, data: Dataset, noun: str, on_fold: OnFold | None = None
    ) -> tuple[Predictions, tuple[str, ...]]:
        """The mean prediction of the folds' models, and its caveats. No model is given the labels."""
        by_fold, categories = [], []
        for stored in progress(self.stored(model), model, len(self.folds)):
            fitted = stored.model()
            by_fold.append(fitted.predict(with_numbers(data, fitted).blinded()))
            categories.append(fitted.categories())
            if on_fold:
                on_fold(fitted, by_fold[-1])
        caveats = (*self.facts.models[model], *unseen_in_new_data(categories, data, noun))
        return _averaged(by_fold).grouped(data.grouping), caveats

    @cached_property
    def origin(self) -> Origin:
        return load_origin(self.folder.path, self.facts.folds, load_profile(self.folder.path))

    def statuses(self, views: Views, lab: int = HOME) -> list[tuple[str, str]]:
        """Each subject's `status` and `reason`, from their signal alone."""
        references = load_references(lab_folder(self.folder.path, lab), self.facts.folds)
        if references:
            known = "training recordings" if lab == HOME else "recordings that calibrated the model"
            return [("unfamiliar" if reason else "ok", reason) for reason in unfamiliarity(references, views, known)]
        if load_profile(self.folder.path):  # It is stored together with the references.
            remedy = f"A fold trained on fewer than {FEWEST_SUBJECTS} subjects or families, too few to make one."
        else:
            remedy = "Running the study's `fit` command again stores one, and trains nothing."
        return [("unchecked", f"The study holds no summary of its recordings. {remedy}")] * len(views["level"])


def _averaged(by_fold: Sequence[Predictions]) -> Predictions:
    outputs = np.mean([part.outputs for part in by_fold], axis=0)
    mean = Predictions.from_outputs(by_fold[0].subjects, by_fold[0].kind, outputs)
    # If a fold's tuned threshold changed its decision, no threshold applies to the mean output, so the folds vote.
    is_thresholded = np.any([part.predicted != decide(part.kind, part.outputs) for part in by_fold], axis=0)
    if mean.kind == "value" or not is_thresholded.any():
        return mean
    one_hot = np.eye(mean.outputs.shape[1])
    votes = np.sum([one_hot[part.predicted.astype(int)] for part in by_fold], axis=0)
    return replace(mean, predicted=np.where(is_thresholded, votes.argmax(axis=1), mean.predicted))
