"""The settings of E-MDD's classifier: a frozen encoder's embedding, joined to the best biomarkers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from eegdx.core.components import Component
from eegdx.core.errors import require
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features import FeatureSet
from eegdx.learning.learner import FitContext, Learner
from eegdx.training.fusion_encoders import Chosen, EEGPTEncoder, Encoder, PretrainedEEGPT
from eegdx.training.learner import NeuralLearner
from eegdx.training.settings import Augmentation

if TYPE_CHECKING:
    from eegdx.training.fusion_model import FusionModel


@dataclass(frozen=True, kw_only=True)
class FusionLearner(Learner):
    """`batch_size` and the settings after it are the head's, and mean what they do in `NeuralLearner`."""

    trains_network: ClassVar[bool] = True

    encoder: Encoder = PretrainedEEGPT()
    features: FeatureSet | None = field(default_factory=lambda: FeatureSet(preset="emdd"))
    """The candidate biomarkers. Null takes the study's features."""
    k: int = 20
    """How many of them join the embedding. 0 is the ablation without biomarkers."""
    epochs_per_recording: int | None = None
    """The most that are embedded, evenly spaced in time, for training and for testing."""
    widths: tuple[int, int] = (256, 64)
    drop_prob: float = 0.3
    batch_size: int = 64
    learning_rate: float = 0.001
    weight_decay: float = 0.01
    patience: int | None = 10
    trainer: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require("k", self.k, self.k >= 0, "0 or more")
        cap = self.epochs_per_recording
        require("epochs_per_recording", cap, cap is None or cap >= 1, "1 or more, or null")
        require("widths", list(self.widths), min(self.widths) >= 1, "two numbers of 1 or more")
        require("drop_prob", self.drop_prob, 0 <= self.drop_prob < 1, "a share from 0 to below 1")
        self.head()

    @property
    def candidates(self) -> FeatureSet:
        return self.features or FeatureSet(preset="emdd")

    def head(self) -> NeuralLearner:
        return NeuralLearner(
            network=Component("eegdx.models.FusionHead", {"widths": list(self.widths), "drop_prob": self.drop_prob}),
            augmentation=Augmentation(noise=0, time_shift=0, channel_dropout=0, amplitude_scaling=0),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            patience=self.patience,
            trainer=self.trainer,
        )

    def chosen(self, recording: CleanRecording) -> Chosen:
        return evenly_spaced(recording.n_epochs, self.epochs_per_recording)

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> "FusionModel":
        from eegdx.training.fusion_fitting import fit_head, is_head_checkpoint

        of_head = isinstance(self.encoder, EEGPTEncoder) or is_head_checkpoint(context.ckpt_path)
        without = replace(context, ckpt_path=None)
        embedder = self.encoder.fit_embedder(train, validation, without if of_head else context)
        return fit_head(self, embedder, train, validation, context if of_head else without)

    def load(self, folder: Path) -> "FusionModel":
        from eegdx.training.fusion_model import FusionModel

        return FusionModel.load(self, folder)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.k:
            count = len(self.candidates.epoch_index(data.signal))
            require("k", self.k, self.k <= count, f"at most {count}, the number of features that an epoch has")
        self.encoder.check(data, trainer)
        self.head().check(replace(data, signal=replace(data.signal, n_times=1)), trainer)

    def prepare(self, recording: CleanRecording, signal: SignalInfo) -> None:
        if self.k:
            self.candidates.prepare(recording, signal)
        if isinstance(self.encoder, EEGPTEncoder):
            self.encoder.embed(recording, signal, self.chosen(recording))

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        biomarkers = f"the {self.k} biomarkers that ranked best in the training subjects" if self.k else "no biomarker"
        cap = f", on at most {self.epochs_per_recording} epochs of a recording" if self.epochs_per_recording else ""
        return (
            f"a perceptron with hidden layers of {self.widths[0]} and {self.widths[1]} units{cap}, which joined "
            f"{biomarkers} to the embedding of a frozen encoder: {self.encoder.in_words(trainer)}"
        )

    def caveats(self) -> Sequence[str]:
        return self.encoder.caveats()

    def inputs(self) -> Mapping[str, str]:
        return self.encoder.inputs()
