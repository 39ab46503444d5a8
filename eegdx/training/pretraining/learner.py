"""The settings of a network that is trained without labels. They import without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from eegdx.core.errors import UserError, require
from eegdx.data.dataset import Dataset
from eegdx.learning.learner import FitContext
from eegdx.training.learners import NeuralLearner
from eegdx.training.pretraining.objectives import Objectives

if TYPE_CHECKING:
    from eegdx.training.pretraining.module import PretrainingModule
    from eegdx.training.trained import NeuralModel

_FOR_LABELS = ("loss", "class_weighted", "focal_gamma", "monitor", "patience", "adversary")
_BATCHING = ("batch_size", "epochs_per_subject", "redraw_epochs", "augmentation")


@dataclass(frozen=True, kw_only=True)
class PretrainingLearner(NeuralLearner):
    """Trains a network without labels, in `pretrain`. A study then starts from it with `init_from`.

    It has `NeuralLearner`'s settings, and refuses a change to those that concern labels: `loss`, `class_weighted`,
    `focal_gamma`, `monitor`, `patience` and `adversary`. It trains to the end, and keeps the last weights.
    """

    objectives: Objectives = Objectives()
    """What the network learns in place of labels."""
    batch_size: int = 128
    """The number of epochs in one training step. It is even and at least 4, since a batch holds pairs."""
    learning_rate: float = 0.01
    patience: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require("batch_size", self.batch_size, self.batch_size >= 4 and self.batch_size % 2 == 0, "even, and 4 or more")
        for field in fields(self):
            if field.name in _FOR_LABELS and getattr(self, field.name) != field.default:
                raise UserError(f"{field.name} needs labels, and pretraining uses none. Take it out.")

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        raise UserError(
            "A PretrainingLearner predicts nothing. Run `pretrain` with this config, and then `fit` with a "
            "NeuralLearner whose init_from is that folder."
        )

    def check_pool(self, people: Dataset, trainer: Mapping[str, Any]) -> None:
        """As `check`, for `pretrain`."""
        from eegdx.training.devices import placement
        from eegdx.training.schedules import is_on_plateau

        schedule = self.lr_scheduler
        if schedule and is_on_plateau(schedule) and schedule.init_args.get("monitor") != "train_loss":
            raise UserError("A pretraining has no validation subjects. Set lr_scheduler.monitor to train_loss.")
        super().check(people, trainer)
        least = 4 * len(placement(self.trainers(trainer)[0]).devices)
        require("batch_size", self.batch_size, self.batch_size >= least, f"{least} or more: two pairs for each device")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> "NeuralModel":
        """Train on both sets of people, without their labels."""
        from eegdx.training.pretraining.pairs import PairDataModule

        people = train.joined(validation)
        if self.objectives.contrastive and len(people) < 2:
            raise UserError("The contrastive objective needs two or more people. Set objectives.contrastive to 0.")
        batching = {name: getattr(self, name) for name in _BATCHING}
        data = PairDataModule(people, data_on_device=self.speed.data_on_device, seed=context.seed, **batching)
        return self.fit_on(data, context)

    def module(self, **more: Any) -> "PretrainingModule":
        from eegdx.training.pretraining.module import PretrainingModule

        return PretrainingModule(objectives=self.objectives, **self.module_arguments(), **more)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        name, details = self.network.class_path.rpartition(".")[2], "; ".join(self.training_details(trainer))
        return f"{name}, trained without labels by {self.objectives.in_words()} ({details})"
