"""A trained network, as a model of subjects."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Predictions
from eegdx.learning.learner import FitContext, Model
from eegdx.models.network import Network
from eegdx.training.checkpoints import load_tensors, save_tensors
from eegdx.training.epochs import SubjectBatch, subject_batches
from eegdx.training.trainer import contained, running_trainer

WEIGHTS = "network.pt"
TEST_ARGUMENTS = ("accelerator", "devices", "callbacks", "deterministic", "benchmark")


@dataclass(frozen=True, eq=False)
class NeuralModel(Model):
    """`network` is in eval mode, on the CPU, and takes microvolts."""

    network: Network
    signal: SignalInfo
    target: Target

    @classmethod
    def from_weights(
        cls, architecture: Component, signal: SignalInfo, target: Target, weights: Mapping[str, Tensor]
    ) -> Self:
        with contained():
            network = Network(architecture, signal, target)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The stored weights do not fit {architecture.class_path}, which has changed since training: {error}"
            ) from error
        return cls(network.eval(), signal, target)

    @classmethod
    def load(cls, architecture: Component, folder: Path) -> Self:
        stored = load_tensors(folder / WEIGHTS)
        signal, target = SignalInfo(**stored["signal"]), Target(**stored["target"])
        return cls.from_weights(architecture, signal, target, stored["weights"])

    def for_export(self) -> Model:
        return self

    def save(self, folder: Path) -> None:
        stored = {"signal": asdict(self.signal), "target": asdict(self.target), "weights": self.network.state_dict()}
        save_tensors(stored, folder / WEIGHTS)

    @torch.no_grad()
    def predict(self, data: Dataset) -> Predictions:
        self._check_signal(data.signal)
        return self._pooled(data, [(self.network(signals), row) for signals, row in subject_batches(data)])

    def test(self, data: Dataset, context: FitContext) -> Predictions:
        """`predict` through Lightning's test loop, in this process, on one device and in full precision."""
        self._check_signal(data.signal)
        arguments = {
            key: value for key, value in context.trainer.items() if key in TEST_ARGUMENTS and value is not None
        }
        module = TestingModule(self, data, context)
        with running_trainer(arguments, context.folder, [c.build() for c in context.callbacks]) as trainer:
            trainer.test(module, subject_batches(data), verbose=False)
        return self._pooled(data, module.outputs)

    def _pooled(self, data: Dataset, batches: Sequence[tuple[Tensor, int]]) -> Predictions:
        outputs = torch.cat([outputs for outputs, _ in batches]).double()
        rows = np.concatenate([np.full(len(outputs), row) for outputs, row in batches])
        if self.target.is_regression:
            return Predictions.from_epochs(data.subjects, "value", outputs.numpy(), rows)
        return Predictions.from_epochs(data.subjects, "probability", outputs.softmax(1).numpy(), rows)

    def _check_signal(self, signal: SignalInfo) -> None:
        for name in ("ch_names", "sfreq", "n_times"):
            if getattr(signal, name) != getattr(self.signal, name):
                raise UserError(
                    f"The network was trained with {name} {getattr(self.signal, name)}, and cannot score epochs with "
                    f"{getattr(signal, name)}. Clean the recordings with the study's own settings."
                )


class TestingModule(LightningModule):
    """What callbacks get in the test loop, with each `SubjectBatch` and its outputs.

    `network` is a copy, so nothing that a callback does reaches the saved model. Gradients work inside
    `torch.enable_grad()`.
    """

    def __init__(self, model: NeuralModel, data: Dataset, context: FitContext) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.network)
        self.data, self.context = data, context
        self.outputs: list[tuple[Tensor, int]] = []
        self.eval()

    def forward(self, microvolts: Tensor) -> Tensor:
        return self.network(microvolts)

    def test_step(self, batch: SubjectBatch) -> Tensor:
        outputs = self.network(batch.signals)
        self.outputs.append((outputs.to("cpu", copy=True), batch.row))
        return outputs
