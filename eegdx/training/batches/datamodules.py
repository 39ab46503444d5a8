"""One fold's subjects as batches: of epochs, or of the vectors that a fusion model makes from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError, require
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Kind, Predictions
from eegdx.models.network import Standardiser
from eegdx.training.batches.augmentation import Augmenter, BatchAugmentation, Changes
from eegdx.training.batches.epochs import EpochReader, Numbers, Vectors, served
from eegdx.training.settings import Augmentation

_TEST_BATCH = 64
_HELD_BYTES = 2**28
"""A fold up to this size is held in memory during a fit, which saves opening a file for every epoch of every pass."""


class Batch(NamedTuple):
    """What a training step gets: `signals` in microvolts, with the `labels` and `weights` of their subjects.

    `rows` is each subject's position in its set.
    """

    signals: Tensor
    labels: Tensor | None
    weights: Tensor
    rows: Tensor
    places: Tensor | None = None
    """Outside training, a number for each epoch, so that one which DDP repeats can be counted once."""
    subject: str | None = None
    """Set in testing and prediction, where each batch belongs to one subject."""
    augment: Callable[[Tensor], Tensor] | None = None
    """Set in training. It applies this batch's augmentation to the epochs, once they are standardised."""


@dataclass(frozen=True)
class Batches:
    length: int
    start: Callable[[], Iterator[Batch]]
    owner: LightningDataModule

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch]:
        trainer = self.owner.trainer
        if trainer and trainer.strategy.root_device.type == "cuda":
            return _prefetched(self.start(), trainer.strategy.root_device)
        return self.start()


def _prefetched(batches: Iterator[Batch], gpu: torch.device) -> Iterator[Batch]:
    """Reads the next batch during this one's step, into pinned memory, from which a GPU copies without a wait."""

    def pinned_batch() -> Batch | None:
        batch = next(batches, None)
        if batch is None:
            return None
        on_cpu = {name: part for name, part in batch._asdict().items() if isinstance(part, Tensor) and part.is_cpu}
        pinned: dict[str, Any] = {name: part.pin_memory() for name, part in on_cpu.items()}
        return batch._replace(**pinned)

    # A new thread would pin through the first GPU, and open a context there.
    with ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(gpu,)) as reader:
        coming = reader.submit(pinned_batch)
        while (batch := coming.result()) is not None:
            coming = reader.submit(pinned_batch)
            yield batch


class EpochDataModule(LightningDataModule):
    """Serves a fold's epochs from the cache. Its arguments mean what they do in `NeuralLearner`.

    The batches of a pass depend only on the seed and on the pass's number, so a resumed fit continues exactly. Under
    DDP each batch is divided among the devices, so a fit takes the same steps on any number of them.

    Its attributes `train`, `validation` and `test` hold the subjects, and `Trainer.predict` goes over the test
    subjects. `n_chans`, `n_times` and `n_outputs` give a network's shape.
    """

    def __init__(
        self,
        train: Dataset | None = None,
        validation: Dataset | None = None,
        test: Dataset | None = None,
        *,
        batch_size: int = 64,
        epochs_per_subject: int | None = 100,
        redraw_epochs: bool = True,
        class_weighted: bool = True,
        augmentation: Augmentation | Mapping[str, float] | None = None,
        data_on_device: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["train", "validation", "test"])
        self.hparams.update(describe(dict(self.hparams)))
        require("batch_size", batch_size, batch_size >= 2, "2 or more")
        if not (given := [role for role in (train, validation, test) if role is not None]):
            raise UserError("The data module has no subjects. Take it from a study, with study.datamodule(fold).")
        if len({subject for role in given for subject in role.subjects}) < sum(map(len, given)):
            raise UserError("A subject is in two of train, validation and test. Give each subject one role.")
        self.train, self.validation, self.test = (role or given[0].select([]) for role in (train, validation, test))
        self.signal, self.target = given[0].signal, given[0].target
        self.n_chans, self.n_times, self.n_outputs = self.signal.n_chans, self.signal.n_times, self.target.n_outputs
        self.augmentation = parse(Augmentation, augmentation, "augmentation")
        self._vectors: Vectors | None = None

    def read_with(self, vectors: Vectors | None) -> None:
        """Serve a fusion module's vectors, without augmentation, in place of the epochs. None serves epochs again."""
        if vectors is not self._vectors:
            vars(self).pop("reader", None)
        self._vectors = vectors

    def setup(self, stage: str) -> None:
        """Lightning sets up callbacks before the module, and those that copy, freeze or prune it need its network."""
        if self.trainer and (get_ready := getattr(self.trainer.lightning_module, "get_ready", None)):
            get_ready(stage)

    def teardown(self, stage: str) -> None:
        self._vectors = None
        vars(self).pop("reader", None)

    @cached_property
    def reader(self) -> EpochReader:
        return EpochReader([self.train, self.validation], self._vectors)

    def scaling(self) -> Standardiser:
        """The means and standard deviations of the training subjects, with equal weight for each subject."""
        moments = torch.stack([_moments(self.reader.read(numbers)) for numbers in self._spread(self.train)])
        means, variances = moments.cpu().double().unbind(1)
        std = (variances.mean(0) + means.var(0, correction=0)).sqrt()
        scaling = Standardiser(len(std))
        scaling.channel_mean[:, 0] = means.mean(0)
        # A flat channel, such as the reference, holds rounding errors that must not be blown up.
        scaling.channel_std[:, 0] = torch.where(std > 1e-4 * std.max(), std, std.max().clamp(min=1e-12))
        if self.target.is_regression:
            scaling.target_mean.fill_(self.train.labels.mean())
            scaling.target_std.fill_(self.train.labels.std(ddof=0) or 1.0)
        return scaling

    def hold_epochs(self) -> None:
        """Keep the epochs on the device if that is asked for, and else in memory if they are few enough."""
        if self.hparams["data_on_device"] and self.trainer:
            self.reader.hold_on(self.trainer.strategy.root_device)
        elif self.reader.n_bytes() <= _HELD_BYTES:
            self.reader.hold_on(torch.device("cpu"))

    def train_dataloader(self) -> Batches:
        """The last batch is filled up with epochs from the first, so that all batches have the same shape."""
        size, seed, (rank, ranks) = self.hparams["batch_size"], self.hparams["seed"], self._ranks()
        self.hold_epochs()
        everyone, counts = self.reader.numbers(self.train), np.array([*map(len, self._spread(self.train))])
        rows, length = np.repeat(np.arange(len(counts)), counts), -(-int(counts.sum()) // size)
        labels, weights = self._labels_and_weights(self.train)
        # Subjects are what is scored, so one with few epochs counts as much as one with many.
        weights = weights * torch.tensor(counts.mean() / counts, dtype=torch.float32)
        augmenter = Augmenter(self.augmentation, self.signal)

        def start() -> Iterator[Batch]:
            number = self.trainer.current_epoch if self.trainer else 0
            chooser = np.random.default_rng([seed, 0, number if self.hparams["redraw_epochs"] else 0])
            chosen = np.concatenate([chooser.permutation(own)[:n] for own, n in zip(everyone, counts, strict=True)])
            rng = np.random.default_rng([seed, 1, number])
            for batch in np.resize(rng.permutation(len(rows)), (length, size))[:, rank::ranks]:
                changes = Changes(*(part[rank::ranks] for part in augmenter.draw(size, rng)))
                augment = None if self._vectors else BatchAugmentation(augmenter, changes)
                yield _batch(self.reader.read(chosen[batch]), rows[batch], labels, weights, augment=augment)

        return Batches(length, start, self)

    def val_dataloader(self) -> Batches:
        """Under DDP every device must take the same number of steps, so some epochs may be served twice."""
        size, (rank, ranks) = self.hparams["batch_size"], self._ranks()
        # The subjects take turns, so that `limit_val_batches` leaves none of them out.
        spread = self._spread(self.validation)
        turns = sorted((turn, row, number) for row, own in enumerate(spread) for turn, number in enumerate(own))
        _, rows, numbers = np.array(turns, dtype=np.int64).reshape(-1, 3).T
        mine = np.resize(np.arange(len(rows)), -(-len(rows) // ranks) * ranks)[rank::ranks]
        truth = self._labels_and_weights(self.validation)

        def start() -> Iterator[Batch]:
            for places in (mine[first : first + size] for first in range(0, len(mine), size)):
                yield _batch(self.reader.read(numbers[places]), rows[places], *truth, places=torch.tensor(places))

        return Batches(-(-len(mine) // size), start, self)

    def test_dataloader(self) -> Batches:
        """Every epoch, on every device. No batch mixes subjects, so not even rounding depends on who else is scored."""
        truth = self._labels_and_weights(self.test)
        recordings = [(row, s, each) for row, s in enumerate(self.test.subjects) for each in self.test.recordings[s]]
        vectors = {each: self._vectors(each) for *_, each in recordings} if self._vectors else {}
        chosen = {}
        for subject in self.test.subjects:
            counts = {r: len(vectors[r]) if vectors else r.n_epochs for r in self.test.recordings[subject]}
            chosen[subject] = served(counts, self.signal)
        sizes = [len(chosen[subject][recording]) for _, subject, recording in recordings]

        def start() -> Iterator[Batch]:
            count = 0
            for row, subject, recording in recordings:
                epochs = vectors[recording] if vectors else recording.epochs()
                numbers = chosen[subject][recording]
                for part in np.split(numbers, range(_TEST_BATCH, len(numbers), _TEST_BATCH)):
                    signals = torch.from_numpy(np.array(epochs[part], order="C"))
                    places = count + torch.arange(len(part))
                    count += len(part)
                    yield _batch(signals, np.full(len(part), row), *truth, places=places, subject=subject)

        return Batches(sum(-(-size // _TEST_BATCH) for size in sizes), start, self)

    def predict_dataloader(self) -> Batches:
        return self.test_dataloader()

    def predictions(self, batches: Sequence[Mapping[str, Any]]) -> Predictions:
        """What `Trainer.predict` returned, averaged over each subject."""
        rows = {subject: row for row, subject in enumerate(dict.fromkeys(batch["subject"] for batch in batches))}
        owners = np.concatenate([np.full(len(batch["outputs"]), rows[batch["subject"]]) for batch in batches])
        kind: Kind = "value" if self.target.is_regression else "probability"
        return Predictions.from_epochs(list(rows), kind, np.concatenate([b["outputs"] for b in batches]), owners)

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _spread(self, data: Dataset) -> list[Numbers]:
        return [own[evenly_spaced(len(own), self.hparams["epochs_per_subject"])] for own in self.reader.numbers(data)]

    def _labels_and_weights(self, data: Dataset) -> tuple[Tensor | None, Tensor]:
        """A label and a weight for each subject. The weights have mean 1. The labels are None for blinded subjects."""
        if data.labels.isna().all():
            return None, torch.ones(len(data))
        labels = torch.tensor(data.labels.tolist(), dtype=torch.float32 if data.target.is_regression else torch.int64)
        weights = data.training_weights() if self.hparams["class_weighted"] else data.weights
        return labels, torch.tensor([1.0] * len(data) if weights is None else [*weights / weights.mean()]).float()


def _batch(signals: Tensor, rows: Numbers, labels: Tensor | None, weights: Tensor, **rest: Any) -> Batch:
    index = torch.from_numpy(rows)
    return Batch(signals, None if labels is None else labels[index], weights[index], index, **rest)


def _moments(epochs: Tensor) -> Tensor:
    mean = epochs.mean((0, 2))
    return torch.stack([mean, epochs.sub_(mean[:, None]).square_().mean((0, 2))])
