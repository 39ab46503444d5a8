"""The encoders that a fusion model can have. These settings import without torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import UserError, require
from eegdx.core.files import read_json, write_json
from eegdx.core.settings import EXECUTION, Pluggable
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.learning.learner import FitContext
from eegdx.training.learner import NeuralLearner

if TYPE_CHECKING:
    from eegdx.training.model import NeuralModel

RANDOM_CONTROL = "random-weight control"
Chosen = NDArray[np.int64]


class Embedder(Protocol):
    """An encoder that is ready for use, and no longer changes."""

    def embed(self, recording: CleanRecording, signal: SignalInfo, chosen: Chosen) -> NDArray[np.float32]:
        """A row for each of the chosen epochs."""

    def save(self, folder: Path) -> None: ...


class Encoder(Pluggable, ABC):
    @abstractmethod
    def fit_embedder(self, train: Dataset, validation: Dataset, context: FitContext) -> Embedder: ...

    @abstractmethod
    def load_embedder(self, folder: Path) -> Embedder: ...

    @abstractmethod
    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def in_words(self, trainer: Mapping[str, Any]) -> str: ...

    def caveats(self) -> Sequence[str]:
        return ()

    def inputs(self) -> Mapping[str, str]:
        return {}


@dataclass(frozen=True, kw_only=True)
class TrainedEncoder(NeuralLearner, Encoder):
    """A network that is trained on the fold's training subjects and then frozen. It has `NeuralLearner`'s settings."""

    def fit_embedder(self, train: Dataset, validation: Dataset, context: FitContext) -> Embedder:
        def log(values: Mapping[str, float]) -> None:
            if context.log:
                context.log({f"encoder/{name}": value for name, value in values.items()})

        own = replace(context, folder=context.folder and context.folder / "encoder", log=context.log and log)
        return _NetworkEmbedder(self.fit(train, validation, own))

    def load_embedder(self, folder: Path) -> Embedder:
        return _NetworkEmbedder(self.load(folder / "encoder"))


@dataclass(frozen=True)
class _NetworkEmbedder:
    model: "NeuralModel"

    def embed(self, recording: CleanRecording, signal: SignalInfo, chosen: Chosen) -> NDArray[np.float32]:
        from eegdx.training.fusion_embedding import embed_epochs

        return embed_epochs(self.model.network.embed, recording, chosen)

    def save(self, folder: Path) -> None:
        self.model.save(folder / "encoder")


@dataclass(frozen=True, kw_only=True)
class EEGPTEncoder(Encoder):
    """It learns nothing, so it is its own embedder, and a fold stores only the digest of its weights."""

    device: str = field(default="cpu", metadata=EXECUTION)

    @abstractmethod
    def source(self) -> Path | int:
        """The weights file, or the seed of random weights."""

    def identity(self) -> str:
        from eegdx.training.fusion_embedding import identity

        return identity(self.source())

    def embed(self, recording: CleanRecording, signal: SignalInfo, chosen: Chosen) -> NDArray[np.float32]:
        from eegdx.training.fusion_embedding import eegpt, embed_epochs

        def compute() -> NDArray[np.float32]:
            return embed_epochs(eegpt(self.source(), signal, self.device), recording, chosen, self.device)

        return recording.derived("eegpt", [self.identity(), signal.ch_names, chosen], compute)

    def save(self, folder: Path) -> None:
        write_json(folder / "encoder.json", {"weights": self.identity()})

    def fit_embedder(self, train: Dataset, validation: Dataset, context: FitContext) -> Embedder:
        return self

    def load_embedder(self, folder: Path) -> Embedder:
        if (trained := read_json(folder / "encoder.json")["weights"]) != self.identity():
            raise UserError(
                f"This model was trained on EEGPT with the weights {trained}, and its encoder now has "
                f"{self.identity()}. Set the encoder's `weights` in the study's config.yaml to the original file."
            )
        return self

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        from eegdx.training.fusion_embedding import eegpt

        eegpt(self.source(), data.signal, self.device)


@dataclass(frozen=True, kw_only=True)
class PretrainedEEGPT(EEGPTEncoder):
    weights: Path | None = field(default=None, metadata=EXECUTION)
    """The hub's model.safetensors or the authors' checkpoint. By default the first is downloaded."""

    def source(self) -> Path:
        from eegdx.models.eegpt_weights import find_weights

        return find_weights(self.weights)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return "EEGPT with its pretrained weights"

    def inputs(self) -> Mapping[str, str]:
        return {"EEGPT's weights": self.identity()}


@dataclass(frozen=True, kw_only=True)
class RandomEEGPT(EEGPTEncoder):
    """The control that shows what pretraining adds."""

    seed: int = 0

    def __post_init__(self) -> None:
        require("encoder.seed", self.seed, 0 <= self.seed < 2**32, "a whole number from 0 to below 2**32")

    def source(self) -> int:
        return self.seed

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return f"EEGPT as a {RANDOM_CONTROL}"

    def caveats(self) -> Sequence[str]:
        return (RANDOM_CONTROL,)
