"""Any scikit-learn pipeline on epochs or on their covariances, such as MNE's CSP or pyRiemann's MDM."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import fft

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError, require
from eegdx.core.io.files import read_json, write_json
from eegdx.core.numbers import evenly_spaced
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.store import SignalInfo
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.features.families.covariance import principal_axes, shrunk, usable_rank
from eegdx.learning import FitContext, Learner
from eegdx.learning.learner import Ability, Model, clean_channels
from eegdx.tabular.calibration import ODDS_IN_WORDS, Correction, calibration_folds, needs_odds, unless_too_few
from eegdx.tabular.estimators import (
    build,
    check_component,
    check_estimator,
    check_splits_by_group,
    classifier_kind,
    estimator_outputs,
    fit_weighted,
    grouped_cv,
    in_words,
    numbered_labels,
)
from eegdx.tabular.sharing import without_subjects
from eegdx.tabular.storage import load_estimators, packages_of, save_estimators

_ESTIMATORS, _SETTINGS = "pipeline.skops", "pipeline.json"
_EPOCHS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class PipelineModel(Model):
    learner: "PipelineLearner"
    steps: Sequence[Any]
    estimator: Any
    axes: Floats
    """(channels, components)"""
    classes: Sequence[int]
    n_outputs: int
    odds: Sequence[float] | None = None

    @property
    def kind(self) -> Kind:
        return classifier_kind(self.estimator) if self.classes else "value"

    def predict(self, data: Dataset) -> Predictions:
        with self.learner.running("predict from these recordings"):
            outputs = [np.concatenate(list(self._outputs(data, subject))) for subject in data.subjects]
        rows = np.repeat(np.arange(len(data)), list(map(len, outputs)))
        return Predictions.from_epochs(data.subjects, self.kind, np.concatenate(outputs), rows)

    def save(self, folder: Path) -> None:
        save_estimators(folder / _ESTIMATORS, [*self.steps, self.estimator], packages_of(self.learner.parts))
        stored = {"axes": self.axes.tolist(), "classes": self.classes, "n_outputs": self.n_outputs, "odds": self.odds}
        write_json(folder / _SETTINGS, stored)

    def for_export(self) -> Model:
        return replace(self, **without_subjects(self.steps, self.estimator))

    def _outputs(self, data: Dataset, subject: str) -> Iterator[Floats]:
        for epochs in (recording.epochs() for recording in data.recordings[subject]):
            for start in range(0, len(epochs), _EPOCHS_AT_ONCE):
                filtered = self.learner.filtered(epochs[start : start + _EPOCHS_AT_ONCE], data.signal.sfreq)
                values = self.learner.given(filtered, self.axes)
                for step in self.steps:
                    values = step.transform(values)
                outputs = estimator_outputs(self.estimator, values, self.classes, self.n_outputs)
                if np.isnan(outputs).any():
                    raise ValueError("its output is not a number")
                yield Correction(self.odds).applied(outputs)


@dataclass(frozen=True, kw_only=True)
class PipelineLearner(Learner):
    """Runs `steps` and fits `estimator` on epochs. A subject's output is the mean over all of their epochs."""

    estimator: Component
    """A scikit-learn classifier or regressor."""
    steps: tuple[Component, ...] = ()
    """scikit-learn transformers, by `class_path`, which run in turn before the estimator."""
    signals: Literal["epochs", "covariances"] = "epochs"
    """What the first step is given: (epochs, channels, times) in µV, or (epochs, channels, channels)."""
    band: tuple[float, float] | None = None
    """The edges in Hz of a band-pass filter that comes first. Null filters no further."""
    components: int | None = 32
    """Channels are replaced by at most this many principal components of the training subjects. Null keeps them.

    The dimension that the average reference removes is left out.
    """
    shrinkage: float = 0.05
    """The share by which each covariance is drawn towards a multiple of the identity matrix.

    Without it, an interpolated channel or a removed ICA component makes a covariance singular.
    """
    epochs_per_subject: int = 32
    """How many evenly spaced epochs of each subject it trains on. All are held in memory at once."""

    def __post_init__(self) -> None:
        require("components", self.components, self.components is None or self.components > 0, "1 or more, or null")
        require("shrinkage", self.shrinkage, 0 <= self.shrinkage < 1, "a share from 0 to below 1")
        require("epochs_per_subject", self.epochs_per_subject, self.epochs_per_subject >= 1, "1 or more")

    @property
    def parts(self) -> list[Component]:
        return [*self.steps, self.estimator]

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> PipelineModel:
        data = _by_person(train.joined(validation))
        model = self._fitted(data, context.seed)
        if needs_odds(self.estimator, data):
            with unless_too_few(data, self.parts, context.seed):
                held_out = calibration_folds(data, context.seed).predictions(partial(self._fitted, seed=context.seed))
                model = replace(model, odds=Correction.fit(held_out, data).odds)
        return model

    def load(self, folder: Path) -> PipelineModel:
        *steps, estimator = load_estimators(folder / _ESTIMATORS, packages_of(self.parts))
        stored = read_json(folder / _SETTINGS)
        return PipelineModel(self, steps, estimator, np.array(stored.pop("axes")), **stored)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.band:
            (low, high), (start, end) = self.band, data.signal.band
            usable = low < high and low < min(end, data.signal.sfreq / 2) and high > start
            require("band", list(self.band), usable, f"two rising edges within the filter, {start:g} to {end:g} Hz")
        for step in self.steps:
            check_component(step, "transform")
        check_estimator(self.estimator, data)
        for component in self.parts:
            check_splits_by_group(component, _by_person(data))

    def abilities(self) -> set[Ability]:
        return set()

    def gives_probabilities(self) -> bool:
        return classifier_kind(self.estimator.build()) == "probability"

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        return clean_channels(signal)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        before = []
        if self.band:
            before.append("a band-pass filter from {:g} to {:g} Hz".format(*self.band))
        if self.components:
            before.append(f"reduction to at most {self.components} principal components")
        if self.signals == "covariances":
            before.append(f"covariances shrunk by {self.shrinkage:.0%}")
        before += map(in_words, self.steps)
        words = f"{in_words(self.estimator)} on up to {self.epochs_per_subject} epochs of each subject"
        if before:
            words += f", after {listed(before)}"
        return f"{words}, with outputs averaged over a subject's epochs"

    def corrections(self, data: Dataset) -> Sequence[str]:
        return [ODDS_IN_WORDS] if needs_odds(self.estimator, data) else []

    def filtered(self, epochs: np.ndarray, sfreq: float) -> Floats:
        """The cosine transform mirrors an epoch's ends, so this filter adds no step at them."""
        values = np.array(epochs, float)
        if not self.band:
            return values
        freqs = np.arange(values.shape[-1]) * sfreq / (2 * values.shape[-1])
        return np.asarray(fft.idct(fft.dct(values) * ((self.band[0] <= freqs) & (freqs < self.band[1]))))

    def given(self, filtered: Floats, axes: Floats) -> Floats:
        reduced = axes.T @ filtered
        return reduced if self.signals == "epochs" else shrunk(_covariances(reduced), self.shrinkage)

    @contextmanager
    def running(self, action: str) -> Iterator[None]:
        import mne

        try:
            with mne.use_log_level("error"):
                yield
        except ValueError as error:
            names = " then ".join(part.class_path for part in self.parts)
            reason = str(error).partition("\n")[0].rstrip(".")
            raise UserError(f"{names} cannot {action} with signals: {self.signals}: {reason}.{self._hint()}") from error

    def _hint(self) -> str:
        """Empty unless the settings show that the estimator gets the wrong kind of input."""
        takes_matrices = self.estimator.cls.__module__.startswith("pyriemann.")
        if takes_matrices and self.signals == "covariances" and not self.shrinkage:
            return " pyRiemann needs covariances with a shrinkage above 0."
        if self.steps:
            return ""
        if not takes_matrices:
            return " Most estimators need a step before them that gives vectors."
        return " pyRiemann's classifiers take signals: covariances." if self.signals == "epochs" else ""

    def _fitted(self, data: Dataset, seed: int) -> PipelineModel:
        data = data.select(sorted(data.subjects))
        classes, labels = numbered_labels(data)
        axes = self._axes(data)
        parts = [self.given(self._sample(data, subject), axes) for subject in data.subjects]
        counts = np.array(list(map(len, parts)))
        values, owners = np.concatenate(parts), np.repeat(np.arange(len(data)), counts)
        del parts
        *steps, estimator = (build(part, seed) for part in self.parts)
        with self.running(f"be fitted on {len(data)} subjects"):
            for step in steps:
                with grouped_cv(step, data, seed, owners):
                    values = step.fit_transform(values, labels[owners])
            fit_weighted(estimator, values, labels[owners], data, seed, owners)
        return PipelineModel(self, steps, estimator, axes, classes, data.target.n_outputs)

    def _axes(self, data: Dataset) -> Floats:
        if self.components is None:
            return np.eye(data.signal.n_chans)
        covariances = (_covariances(self._sample(data, subject)).mean(axis=0) for subject in data.subjects)
        return np.ascontiguousarray(principal_axes(covariances, usable_rank(data.signal, self.components)))

    def _sample(self, data: Dataset, subject: str) -> Floats:
        epochs = [epoch for recording in data.recordings[subject] for epoch in recording.epochs()]
        chosen = np.array([epochs[number] for number in evenly_spaced(len(epochs), self.epochs_per_subject)])
        return self.filtered(chosen, data.signal.sfreq)


def _covariances(epochs: Floats) -> Floats:
    centred = epochs - epochs.mean(axis=-1, keepdims=True)
    return np.asarray(centred @ centred.mT / epochs.shape[-1])


def _by_person(data: Dataset) -> Dataset:
    """Rows are epochs here, so even subjects who belong to no group must be kept whole by inner folds."""
    if data.grouping.together(data.subjects) is not None:
        return data
    return replace(data, grouping=Grouping(pd.DataFrame({"subject": data.subjects}, data.labels.index)))
