"""Trained networks as `Model`s, which predict for subjects and can be saved and loaded."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from eegdx.core.errors import UserError
from eegdx.core.io.files import replacing
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Predictions
from eegdx.learning.importance import Gradients, Importance
from eegdx.learning.learner import FitContext, Model, Selection
from eegdx.models.network import Network
from eegdx.training.attribution import channel_importance
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.devices import contained, inference_device, visiting
from eegdx.training.fusion import Fusion, FusionModule
from eegdx.training.modules import SubjectModule
from eegdx.training.running import runner
from eegdx.training.running.checkpoints import load_tensors, save_tensors
from eegdx.training.settings import WEIGHTS, merged

_FUSION = "fusion.npz"


@dataclass(frozen=True, eq=False)
class NeuralModel(Model):
    """`module` is kept on the CPU in eval mode. To predict, it moves to `trainer`'s device, in full precision."""

    module: SubjectModule
    trainer: Mapping[str, Any]

    @classmethod
    def of(
        cls, module: SubjectModule, trainer: Mapping[str, Any], signal: SignalInfo, target: Target, weights: Any
    ) -> Self:
        with contained():
            module.build(signal, target)
        return cls(_with_weights(module, weights), trainer)

    @classmethod
    def load(cls, module: SubjectModule, trainer: Mapping[str, Any], folder: Path) -> Self:
        stored = load_tensors(folder / WEIGHTS)
        return cls.of(module, trainer, SignalInfo(**stored["signal"]), Target(**stored["target"]), stored["weights"])

    @property
    def network(self) -> Network:
        return self.module.network

    def lightning_module(self, signal: SignalInfo) -> SubjectModule:
        assert self.module.target
        if self.module.signal is None:
            with contained():
                self.module.build(signal, self.module.target)
        return self.module.eval()

    def for_export(self) -> Model:
        return self

    def save(self, folder: Path) -> None:
        assert self.module.signal and self.module.target
        stored = {"signal": asdict(self.module.signal), "target": asdict(self.module.target)}
        save_tensors(stored | {"weights": self.network.state_dict()}, folder / WEIGHTS)

    def placed(self, trainer: Mapping[str, Any]) -> Self:
        return replace(self, trainer=merged(self.trainer, trainer))

    def ready(self, data: Dataset) -> EpochDataModule:
        """Get the module ready for these subjects, and give their batches."""
        with contained():
            self.module.adapt(batches := EpochDataModule(test=data))
        return batches

    def predict(self, data: Dataset) -> Predictions:
        batches, device = self.ready(data), inference_device(self.trainer)
        with visiting(self.network, device):
            loader = batches.predict_dataloader()
            return batches.predictions([self.module.predict_step(move_data_to_device(b, device)) for b in loader])

    def test(self, data: Dataset, context: FitContext) -> Predictions:
        batches = self.ready(data)
        return batches.predictions(runner.test(self.module, batches, merged(self.trainer, context.trainer), context))

    def channel_importance(self, data: Dataset, gradients: Gradients) -> Importance:
        self.ready(data)
        with visiting(self.module, self._attribution_device()):
            return channel_importance(self.module, data, gradients)

    def _attribution_device(self) -> torch.device:
        return inference_device(self.trainer)


@dataclass(frozen=True, eq=False)
class FusionModel(NeuralModel):
    module: FusionModule
    save_encoder: Callable[[Path], None]

    @classmethod
    def with_head(cls, module: FusionModule, fusion: Fusion, target: Target, weights: Any, **rest: Any) -> Self:
        with contained():
            module.build_head(fusion, target)
        return cls(_with_weights(module, weights), **rest)

    @classmethod
    def load_head(cls, module: FusionModule, folder: Path, **rest: Any) -> Self:
        """The encoder is built only when the model first gets data, since the signal's shape is not stored."""
        stored = load_tensors(folder / WEIGHTS)
        with np.load(folder / _FUSION) as arrays:
            return cls.with_head(module, Fusion(**arrays), Target(**stored["target"]), stored["weights"], **rest)

    def save(self, folder: Path) -> None:
        assert self.module.target
        self.save_encoder(folder)
        save_tensors({"target": asdict(self.module.target), "weights": self.network.state_dict()}, folder / WEIGHTS)
        with replacing(folder / _FUSION) as partial:
            np.savez(partial, **self.module.learned._asdict())

    def selection(self) -> Selection:
        return Selection(frozenset(self.module.learned.names.tolist()))

    def ready(self, data: Dataset) -> EpochDataModule:
        self.module.embedding_device = inference_device(self.trainer)
        return super().ready(data)

    def _attribution_device(self) -> torch.device:
        """Nearly all of the work is the encoder's, so the head joins it."""
        device, encoder = super()._attribution_device(), self.module.pretrained
        return encoder.frozen_device(device) if encoder else device


def _with_weights(module: Any, weights: Mapping[str, Tensor]) -> Any:
    try:
        module.network.load_state_dict(weights)
    except RuntimeError as error:
        name = type(module.network.body).__name__
        raise UserError(f"The stored weights do not fit {name}, which has changed since training: {error}") from error
    return module.eval()
