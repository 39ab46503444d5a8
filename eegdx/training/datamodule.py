"""One fold's training and validation epochs, streamed as standardised batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch import Tensor

from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.models.network import Scaling
from eegdx.training.augmentation import Augmenter, Changes
from eegdx.training.epochs import EpochReader, Numbers
from eegdx.training.learner import NeuralLearner


class TrainingBatch(NamedTuple):
    """`rows` says which training subject each epoch is from. In regression the labels are standardised."""

    signals: Tensor
    labels: Tensor
    weights: Tensor
    rows: Tensor


class ValidationBatch(NamedTuple):
    """`places` index the data module's `validation_rows`."""

    signals: Tensor
    places: Tensor


class Step(NamedTuple):
    """All that is random about one training batch."""

    numbers: Numbers
    rows: Tensor
    changes: Changes


@dataclass(frozen=True)
class Batches:
    length: int
    start: Callable[[], Iterator[Any]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return self.start()


class EpochDataModule(LightningDataModule):
    """A pass depends on the seed and its own number alone, which is what makes resuming exact.

    Under DDP the ranks share each batch, so a fit takes the same steps on any number of devices.
    """

    trainer: Trainer

    def __init__(
        self, learner: NeuralLearner, train: Dataset, validation: Dataset, seed: int, reader: EpochReader | None = None
    ) -> None:
        super().__init__()
        self.learner, self.train, self.validation, self.seed = learner, train, validation, seed
        self.reader = reader or EpochReader([train, validation], train.signal)
        self.augmenter = Augmenter(learner.augmentation, train.signal)
        self._numbers = self.reader.numbers(train)
        spread = [self._spread(numbers) for numbers in self._numbers]
        self.scaling = _fit_scaling(train, (self.reader.read(numbers) for numbers in spread))
        self._counts = np.array([len(numbers) for numbers in spread])
        self.n_steps = -(-int(self._counts.sum()) // learner.batch_size)
        self.labels = self.labels_of(train)
        # Subjects are what is scored, so one with few epochs counts as much as one with many.
        self.weights = self.weights_of(train) * torch.tensor(self._counts.mean() / self._counts, dtype=torch.float32)
        held_out = [self._spread(numbers) for numbers in self.reader.numbers(validation)]
        # The subjects take turns, so that `limit_val_batches` leaves none of them out.
        turns = sorted((turn, row, n) for row, numbers in enumerate(held_out) for turn, n in enumerate(numbers))
        _, self.validation_rows, self._validation_numbers = np.array(turns, dtype=np.int64).reshape(-1, 3).T

    def labels_of(self, data: Dataset) -> Tensor:
        labels = torch.tensor(data.labels.to_numpy(dtype=float))
        if not data.target.is_regression:
            return labels.long()
        return ((labels - float(self.scaling.target_mean)) / float(self.scaling.target_std)).float()

    def weights_of(self, data: Dataset) -> Tensor:
        """A weight per subject, with mean 1."""
        weights = data.training_weights() if self.learner.class_weighted else data.weights
        if weights is None:
            return torch.ones(len(data))
        return torch.tensor((weights / weights.mean()).to_numpy(), dtype=torch.float32)

    def steps(self, number: int) -> Iterator[Step]:
        """The steps of a pass. The last batch is filled up from the first, so that all have one shape."""
        chooser = np.random.default_rng([self.seed, 0, number if self.learner.redraw_epochs else 0])
        chosen = [chooser.permutation(numbers)[:n] for numbers, n in zip(self._numbers, self._counts, strict=True)]
        numbers, rows = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), self._counts)
        rng = np.random.default_rng([self.seed, 1, number])
        for batch in np.resize(rng.permutation(len(rows)), (self.n_steps, self.learner.batch_size)):
            yield Step(numbers[batch], torch.from_numpy(rows[batch]), self.augmenter.draw(len(batch), rng))

    def validation_batches(self, device: torch.device, rank: int = 0, world_size: int = 1) -> Batches:
        """Ranks must take the same number of steps, so some epochs may come twice. `places` tells which."""
        total, size = len(self.validation_rows), self.learner.batch_size
        mine = np.resize(np.arange(total), -(-total // world_size) * world_size)[rank::world_size]

        def start() -> Iterator[ValidationBatch]:
            for places in np.split(mine, range(size, len(mine), size)):
                signals = self._standardised(self._validation_numbers[places], device)
                yield ValidationBatch(signals, torch.tensor(places, device=device))

        return Batches(-(-len(mine) // size), start)

    def setup(self, stage: str) -> None:
        if self.learner.speed.data_on_device:
            self.reader.hold_on(self.trainer.strategy.root_device)

    def train_dataloader(self) -> Batches:
        def start() -> Iterator[TrainingBatch]:
            mine = slice(self.trainer.global_rank, None, self.trainer.world_size)
            for numbers, rows, changes in self.steps(self.trainer.current_epoch):
                signals = self._standardised(numbers[mine], self.trainer.strategy.root_device)
                signals = self.augmenter.apply(signals, Changes(*(part[mine] for part in changes)))
                yield TrainingBatch(signals, self.labels[rows[mine]], self.weights[rows[mine]], rows[mine])

        return Batches(self.n_steps, start)

    def val_dataloader(self) -> Batches:
        trainer = self.trainer
        return self.validation_batches(trainer.strategy.root_device, trainer.global_rank, trainer.world_size)

    def _standardised(self, numbers: Numbers, device: torch.device) -> Tensor:
        if self.scaling.channel_mean.device != device:
            self.scaling.to(device)
        return self.scaling(self.reader.read(numbers).to(device))

    def _spread(self, numbers: Numbers) -> Numbers:
        return numbers[evenly_spaced(len(numbers), self.learner.epochs_per_subject)]


def _fit_scaling(train: Dataset, subjects: Iterator[Tensor]) -> Scaling:
    moments = torch.stack([torch.stack(_moments(epochs)) for epochs in subjects]).cpu().double()
    means, variances = moments.unbind(1)
    std = (variances.mean(0) + means.var(0, correction=0)).sqrt()
    scaling = Scaling(train.signal.n_chans)
    scaling.channel_mean[:, 0] = means.mean(0)
    # A flat channel, such as the reference, holds rounding errors that must not be blown up.
    scaling.channel_std[:, 0] = torch.where(std > 1e-4 * std.max(), std, std.max().clamp(min=1e-12))
    if train.target.is_regression:
        scaling.target_mean.fill_(train.labels.mean())
        scaling.target_std.fill_(train.labels.std(ddof=0) or 1.0)
    return scaling


def _moments(epochs: Tensor) -> tuple[Tensor, Tensor]:
    mean = epochs.mean((0, 2))
    return mean, epochs.sub_(mean[:, None]).square_().mean((0, 2))
