"""A trained fusion model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.core.files import replacing
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.learning.learner import Model
from eegdx.training.fusion import FusionLearner
from eegdx.training.fusion_encoders import Embedder
from eegdx.training.model import NeuralModel

Rows = NDArray[np.float32]
_FILE = "fusion.npz"


@dataclass(frozen=True, eq=False)
class Fusion:
    """What lies between a subject's recordings and the head. `names` are the chosen biomarkers, best first."""

    learner: FusionLearner
    embedder: Embedder
    names: tuple[str, ...]
    medians: NDArray[np.float64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    def index(self, signal: SignalInfo) -> pd.DataFrame:
        """The feature index of the chosen biomarkers, with their `column` among the candidates."""
        index = self.learner.candidates.epoch_index(signal)
        index = index.assign(column=np.arange(len(index))).set_index("name")
        if absent := [name for name in self.names if name not in index.index]:
            raise UserError(f"The model needs the biomarker {absent[0]}. Use the features that it was trained with.")
        return index.loc[list(self.names)]

    def measured(self, recordings: Sequence[CleanRecording], signal: SignalInfo) -> tuple[Rows, Rows]:
        """The embedding and the biomarkers of each epoch that is used, with NaN for a missing biomarker."""
        latent = np.concatenate([self.embedder.embed(r, signal, self.learner.chosen(r)) for r in recordings])
        if not self.names:
            return latent, np.empty((len(latent), 0), np.float32)
        return latent, candidate_values(self.learner, recordings, signal)[:, self.index(signal).column]

    def joined(self, latent: Rows, biomarkers: Rows) -> Rows:
        return np.hstack([latent, np.where(np.isnan(biomarkers), self.medians, biomarkers)], dtype=np.float32)

    def standardised(self, joined: Rows) -> Rows:
        return ((joined - self.mean) / self.scale).astype(np.float32)[:, :, None]

    def inputs(self, latent: Rows, biomarkers: Rows) -> Rows:
        """What the head takes, of shape (epochs, features, 1)."""
        return self.standardised(self.joined(latent, biomarkers))


@dataclass(frozen=True, eq=False)
class FusionModel(Model):
    fusion: Fusion
    head: NeuralModel

    def predict(self, data: Dataset) -> Predictions:
        outputs = [self.outputs(*self.fusion.measured(data.recordings[s], data.signal)) for s in data.subjects]
        rows = np.repeat(np.arange(len(outputs)), [len(part) for part in outputs])
        kind: Kind = "value" if self.head.target.is_regression else "probability"
        return Predictions.from_epochs(data.subjects, kind, np.concatenate(outputs), rows)

    @torch.no_grad()
    def outputs(self, latent: Rows, biomarkers: Rows) -> NDArray[np.float64]:
        """The probabilities, or the value, of each epoch."""
        outputs = self.head.network(torch.from_numpy(self.fusion.inputs(latent, biomarkers))).double()
        return (outputs if self.head.target.is_regression else outputs.softmax(1)).numpy()

    def for_export(self) -> Model:
        return self

    def save(self, folder: Path) -> None:
        fusion = self.fusion
        fusion.embedder.save(folder)
        self.head.save(folder)
        with replacing(folder / _FILE) as partial:
            np.savez(
                partial, names=np.array(fusion.names, str), medians=fusion.medians, mean=fusion.mean, scale=fusion.scale
            )

    @classmethod
    def load(cls, learner: FusionLearner, folder: Path) -> Self:
        embedder = learner.encoder.load_embedder(folder)
        with np.load(folder / _FILE) as stored:
            fusion = Fusion(learner, embedder, **{**stored, "names": tuple(stored["names"].tolist())})
        return cls(fusion, learner.head().load(folder))


def candidate_values(learner: FusionLearner, recordings: Sequence[CleanRecording], signal: SignalInfo) -> Rows:
    return np.concatenate([learner.candidates.epoch_values(r, signal)[learner.chosen(r)] for r in recordings])
