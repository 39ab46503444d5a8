"""The settings of a network and its training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from eegdx.core.components import Component
from eegdx.core.errors import require
from eegdx.core.settings import EXECUTION
from eegdx.data.dataset import Dataset
from eegdx.learning.learner import FitContext, FitJob, Learner
from eegdx.training.settings import Adversary, Augmentation, Speed
from eegdx.training.trainer_settings import check_trainer, merged

if TYPE_CHECKING:
    from eegdx.training.model import NeuralModel


@dataclass(frozen=True, kw_only=True)
class NeuralLearner(Learner):
    """Trains a network on epochs and averages its outputs over each subject.

    An epoch is a piece of signal. What Lightning calls an epoch, one round through the training data, is a pass.
    """

    trains_network: ClassVar[bool] = True

    network: Component = Component("eegdx.models.EEGNet")
    batch_size: int = 64
    learning_rate: float = 0.002
    weight_decay: float = 0.01
    class_weighted: bool = True
    focal_gamma: float = 0.0
    """0 gives cross-entropy; focal loss usually takes 2."""
    epochs_per_subject: int | None = 100
    """The most that a subject gives to a pass, and to validation. Testing uses every epoch."""
    redraw_epochs: bool = True
    """Whether each pass draws them anew."""
    augmentation: Augmentation = Augmentation()
    monitor: Literal["loss", "auc", "balanced_accuracy", "mae"] = "loss"
    """The score of the validation subjects that picks the best pass."""
    patience: int | None = 10
    """Passes without a better score before training stops. Null trains to the end and keeps the last weights."""
    adversary: Adversary | None = None
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer for this model. The study's `trainer` section wins over them."""
    speed: Speed = field(default=Speed(), metadata=EXECUTION)

    def __post_init__(self) -> None:
        require("batch_size", self.batch_size, self.batch_size >= 2, "2 or more")
        require("learning_rate", self.learning_rate, self.learning_rate > 0, "a number above 0")
        for name in ("weight_decay", "focal_gamma"):
            require(name, getattr(self, name), getattr(self, name) >= 0, "0 or more")
        for name in ("epochs_per_subject", "patience"):
            value = getattr(self, name)
            require(name, value, value is None or value >= 1, "1 or more, or null")
        check_trainer(self.trainer)

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> "NeuralModel":
        from eegdx.training.fitting import fit

        self._check_target(train)
        return fit(self, FitJob(train, validation, context))

    def fit_many(self, jobs: Sequence[FitJob]) -> Iterator["NeuralModel"]:
        if self.speed.folds_at_once == 1 or any(job.context.ckpt_path for job in jobs):
            return (self.fit(job.train, job.validation, job.context) for job in jobs)
        from eegdx.training.stacked import fit_stacked

        self._check_target(jobs[0].train)
        return iter(fit_stacked(self, jobs))

    def folds_at_once(self) -> int:
        return self.speed.folds_at_once

    def load(self, folder: Path) -> "NeuralModel":
        from eegdx.training.model import NeuralModel

        return NeuralModel.load(self.network, folder)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        self._check_target(data)
        from eegdx.training.fitting import check_can_train

        check_can_train(self, data, merged(self.trainer, trainer))

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        arguments = merged(self.trainer, trainer)
        details = [
            f"AdamW at a learning rate of {self.learning_rate:g} with cosine decay",
            f"weight decay {self.weight_decay:g}",
            f"batches of {self.batch_size}",
            f"up to {arguments['max_epochs']} passes",
        ]
        if self.epochs_per_subject:
            details.append(f"at most {self.epochs_per_subject} epochs per subject and pass")
        if self.focal_gamma:
            details.append(f"focal loss with gamma {self.focal_gamma:g}")
        if changes := [name.replace("_", " ") for name, size in vars(self.augmentation).items() if size]:
            details.append(f"augmentation by {', '.join(changes)}")
        if self.adversary:
            details.append(f"an adversarial head against {' and '.join(self.adversary.confounds)}")
        elif self.patience:
            details.append(f"early stopping on the {self.monitor.replace('_', ' ')} of any inner validation subjects")
        name = self.network.class_path.rpartition(".")[2]
        return f"the network {name}, trained on epochs ({'; '.join(details)}), with its outputs averaged per subject"

    def _check_target(self, data: Dataset) -> None:
        scores = ("loss", "mae") if data.target.is_regression else ("loss", "auc", "balanced_accuracy")
        require("monitor", self.monitor, self.monitor in scores, f"one of {', '.join(scores)} for a {data.target.task}")
        for name in self.adversary.confounds if self.adversary else ():
            data.require_covariate(name, f"adversary.confounds names {name!r}")
