import resource
from dataclasses import replace
from io import FileIO
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from eegdx.training import Augmentation
from eegdx.training.batches.augmentation import Augmenter
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.batches.epochs import EpochReader
from eegdx.training.scoring import SubjectScores, weighted_loss
from tests.datasets import make_dataset, make_signal, store

CPU = torch.device("cpu")
OFF = {"noise": 0.0, "time_shift": 0.0, "channel_dropout": 0.0, "amplitude_scaling": 0.0}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Nine subjects, a third of them patients, with 2 to 26 epochs in two recordings and a flat first channel."""
    folder, rng = tmp_path_factory.mktemp("cache"), np.random.default_rng(0)
    data = make_dataset(folder, 9)

    def record(count):
        epochs = rng.normal(rng.normal(5, 3), np.arange(8)[:, None], (count, 8, 200))
        epochs[:, 0] = rng.normal(0, 1e-9, (count, 200))
        return store(folder, epochs)

    recordings = {subject: (record(1), record(1 + 3 * row)) for row, subject in enumerate(data.subjects)}
    return replace(data, recordings=recordings, labels=pd.Series([0, 0, 1] * 3, data.labels.index))


def epochs_of(data, subject):
    return np.concatenate([recording.epochs() for recording in data.recordings[subject]])


def module_of(data, **settings):
    return EpochDataModule(data.select(data.subjects[:6]), data.select(data.subjects[6:]), **settings)


def in_trainer(module, number=0, rank=0, ranks=1):
    strategy = SimpleNamespace(root_device=torch.device("cpu"))
    module.trainer = SimpleNamespace(current_epoch=number, global_rank=rank, world_size=ranks, strategy=strategy)
    return module


@pytest.mark.parametrize("held", [False, True])
def test_the_reader_finds_every_epoch(data, held):
    reader = EpochReader([data.select(data.subjects[4:]), data])
    if held:
        reader.hold_on(CPU)
    for subject, numbers in zip(data.subjects, reader.numbers(data), strict=True):
        assert np.array_equal(reader.read(numbers[::-1].copy()), epochs_of(data, subject)[::-1])


def test_more_recordings_than_open_files(tmp_path):
    data = make_dataset(tmp_path, 300, n_epochs=1, signal=make_signal(n_times=40))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        assert len(EpochReader([data]).read(np.arange(300)).unique(dim=0)) == 300
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_fold_is_held_in_memory_only_if_it_is_small_and_gives_the_same_batches(data, monkeypatch):
    size = sum(epochs_of(data, subject).nbytes for subject in data.subjects)
    passes = []
    for limit, opens_files in ((size, False), (size - 1, True)):
        monkeypatch.setattr("eegdx.training.batches.datamodules._HELD_BYTES", limit)
        loader = module_of(data).train_dataloader()
        with patch("eegdx.training.batches.epochs.FileIO", wraps=FileIO) as opened:
            passes.append(torch.cat([batch.signals for batch in loader]))
        assert opened.called == opens_files
    assert torch.equal(*passes)


def test_scaling_comes_from_training_subjects_who_count_the_same(data):
    scaling = module_of(data).scaling()
    epochs = [epochs_of(data, subject).astype(float) for subject in data.subjects[:6]]
    mean = np.mean([e.mean((0, 2)) for e in epochs], axis=0)
    std = np.sqrt(np.mean([np.square(e).mean((0, 2)) for e in epochs], axis=0) - mean**2)
    assert np.allclose(scaling.channel_mean[:, 0], mean, atol=1e-5)
    assert np.allclose(scaling.channel_std[1:, 0], std[1:], rtol=1e-5)
    assert scaling(torch.tensor(epochs[0]))[:, 0].abs().max() < 1e-6


@pytest.mark.parametrize("redraw", [False, True])
def test_the_cap_on_epochs_per_subject(data, redraw):
    module = module_of(data, epochs_per_subject=6, redraw_epochs=redraw, batch_size=4)
    passes = [np.concatenate([b.signals[:, 1, 0] for b in in_trainer(module, n).train_dataloader()]) for n in (0, 1, 0)]
    counts = [np.isin(epochs_of(data, subject)[:, 1, 0], passes[0]).sum() for subject in module.train.subjects]
    assert counts == [2, 5, 6, 6, 6, 6]
    assert np.array_equal(passes[0], passes[2]) and not np.array_equal(passes[0], passes[1])
    assert (set(passes[0]) != set(passes[1])) == redraw


@pytest.mark.parametrize(
    ("class_weighted", "weights", "shares"),
    [
        (True, None, [1, 1, 2, 1, 1, 2]),
        (False, None, [1] * 6),
        (True, [3.0, 1, 1, 1, 1, 5, 1, 1, 1], [3, 1, 1, 1, 1, 5]),
        (False, [3.0, 1, 1, 1, 1, 1, 1, 1, 1], [3, 1, 1, 1, 1, 1]),
    ],
)
def test_each_subjects_share_of_a_pass(data, class_weighted, weights, shares):
    weighted = replace(data, weights=weights and pd.Series(weights, data.labels.index))
    module = module_of(weighted, class_weighted=class_weighted, batch_size=3)
    rows, weights = map(
        torch.cat, zip(*((batch.rows, batch.weights) for batch in module.train_dataloader()), strict=True)
    )
    assert np.allclose(np.bincount(rows, weights) / len(rows), np.divide(shares, sum(shares)))


@pytest.mark.parametrize("world_size", [2, 4, 100])
def test_subject_means_are_exact_although_ranks_repeat_epochs(data, world_size):
    module = module_of(data, batch_size=7)

    def scores(world_size):
        collected = SubjectScores()
        loaders = [in_trainer(module, 0, rank, world_size).val_dataloader() for rank in range(world_size)]
        assert len({*map(len, loaders), *(len(list(loader)) for loader in loaders)}) == 1
        for batch in (batch for loader in loaders for batch in loader):
            collected.update(batch.signals[:, 1:3, 0].softmax(1), batch.labels, batch.weights, batch.rows, batch.places)
        return {name: float(value) for name, value in collected.compute().items()}

    assert sum(len(epochs_of(data, subject)) for subject in module.validation.subjects) % world_size
    assert scores(world_size) == pytest.approx(scores(1))


def test_losses_against_their_definitions():
    torch.manual_seed(0)
    logits, labels, weights = torch.randn(9, 3), torch.arange(9) % 3, torch.rand(9)
    entropy = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    assert_close(weighted_loss(logits, labels, weights), (weights * entropy).mean())
    assert_close(weighted_loss(logits, labels, weights, 2), (weights * (1 - (-entropy).exp()) ** 2 * entropy).mean())
    certain = torch.tensor([[200.0, 0]], requires_grad=True)
    weighted_loss(certain, labels[:1], weights[:1], 0.5).backward()
    assert certain.grad.isfinite().all()


def augmented(**settings):
    x = torch.randn(200, 8, 200, generator=torch.Generator().manual_seed(1))
    augmenter = Augmenter(Augmentation(**OFF | settings), make_signal())
    return x, augmenter.apply(x.clone(), augmenter.draw(200, np.random.default_rng(0)))


@pytest.mark.parametrize("settings", [{}, OFF, {"noise": 0.0}, {"time_shift": 0.0}, {"time_shift": 9.0}])
def test_the_cpus_loop_augments_as_torch_does_on_other_devices(settings):
    x = torch.randn(20, 8, 200, generator=torch.Generator().manual_seed(1))
    augmenter = Augmenter(Augmentation(**settings), make_signal())
    changes = augmenter.draw(20, np.random.default_rng(0))
    assert_close(augmenter.apply(x, changes), augmenter.apply_in_torch(x, changes))
    with pytest.raises(RuntimeError):
        augmenter.apply(torch.cat([x, x]), changes)


def test_no_augmentation_changes_nothing():
    assert torch.equal(*augmented())


def test_noise_is_white_and_differs_between_epochs_and_channels():
    x, changed = augmented(noise=0.3)
    noise = changed - x
    assert noise.std() == pytest.approx(0.3, rel=0.02)
    assert (noise.flatten(1).corrcoef() - torch.eye(200)).abs().max() < 0.15
    assert (noise.transpose(0, 1).flatten(1).corrcoef() - torch.eye(8)).abs().max() < 0.05


def test_time_shift_rolls_all_channels_of_an_epoch_together():
    x, changed = augmented(time_shift=0.05)
    shifts = [s for a, b in zip(x, changed, strict=True) for s in range(-8, 9) if torch.equal(a.roll(s, -1), b)]
    assert len(shifts) == 200 and set(shifts) == set(range(-5, 6))


def test_channel_dropout_and_amplitude_scaling():
    x, changed = augmented(channel_dropout=0.25, amplitude_scaling=0.2)
    gains = changed[..., 0] / x[..., 0]
    assert_close(changed, x * gains[..., None])
    assert gains.eq(0).float().mean() == pytest.approx(0.25, abs=0.04)
    assert [gains[gains > 0].min(), gains.max()] == pytest.approx([0.8, 1.2], abs=0.01)
