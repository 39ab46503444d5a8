"""Unlabelled people's epochs as batches of pairs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.pool import COHORT
from eegdx.training.batches.augmentation import Augmenter, BatchAugmentation, Changes
from eegdx.training.batches.datamodules import Batch, Batches, EpochDataModule
from eegdx.training.batches.epochs import Numbers


class PairDataModule(EpochDataModule):
    """Serves two epochs of each of several people. The arguments after `train` are those of `EpochDataModule`.

    A batch's `labels` number the people's cohorts. Their real labels, if they have any, are never read.
    """

    def __init__(self, train: Dataset, **arguments: Any) -> None:
        super().__init__(train.blinded(), **arguments)
        names = train.covariates[COHORT] if COHORT in train.covariates else pd.Series("", train.labels.index)
        self.cohorts = torch.from_numpy(pd.factorize(names, sort=True)[0])

    @cached_property
    def gains(self) -> Tensor:
        """For each cohort and channel, the factor that gives it the spread of the whole pool.

        A study standardises its own cohort, so the network should meet every cohort at that scale here too.
        """
        count = int(self.cohorts.max()) + 1
        if count == 1:
            return torch.ones(1, self.n_chans, 1)
        spreads = []
        for cohort in range(count):
            members = self.train.select(self.train.labels.index[(self.cohorts == cohort).numpy()])
            spreads.append(EpochDataModule(members).scaling().channel_std)
        return self.scaling().channel_std / torch.stack(spreads)

    def train_dataloader(self) -> Batches:
        """As in a study, the batches depend only on the seed and the pass. DDP divides a batch between its pairs."""
        seed, (rank, ranks) = self.hparams["seed"], self._ranks()
        size = self.hparams["batch_size"] // 2
        self.hold_epochs()
        everyone = self.reader.numbers(self.train)
        counts = np.array([max(1, len(numbers) // 2) for numbers in self._spread(self.train)])
        rows = np.repeat(np.arange(len(counts)), counts)
        length = -(-len(rows) // size)
        augmenter, gains = Augmenter(self.augmentation, self.signal), self.gains
        if augmenter.transforms.mixes:
            raise UserError(
                "Mixup blends the epochs of several people, so pretraining cannot pair them by person. Take out Mixup."
            )

        def start() -> Iterator[Batch]:
            number = self.trainer.current_epoch if self.trainer else 0
            chooser = np.random.default_rng([seed, 0, number if self.hparams["redraw_epochs"] else 0])
            pairs = np.concatenate([_pairs(numbers, n, chooser) for numbers, n in zip(everyone, counts, strict=True)])
            rng = np.random.default_rng([seed, 1, number])
            for batch in np.resize(rng.permutation(len(rows)), (length, size))[:, rank::ranks]:
                drawn = augmenter.draw(2 * size, rng)
                changes = Changes(*(part.unflatten(0, (size, 2))[rank::ranks].flatten(0, 1) for part in drawn))
                people = torch.from_numpy(np.repeat(rows[batch], 2))
                signals, cohorts = self.reader.read(pairs[batch].ravel()), self.cohorts[people]
                signals *= gains[cohorts].to(signals.device)
                augment = BatchAugmentation(augmenter, changes)
                yield Batch(signals, cohorts, torch.ones(len(people)), people, augment=augment)

        return Batches(length, start, self)


def _pairs(numbers: Numbers, count: int, rng: np.random.Generator) -> Numbers:
    """Someone who has a single epoch is paired with another augmentation of it."""
    return np.resize(rng.permutation(numbers), (count, 2))
