"""Augmentations by `class_path`."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from eegdx.core.errors import UserError
from eegdx.training import Adversary, Augmentation, EpochDataModule, EpochModule
from eegdx.training.batches.transforms import Transforms
from tests.datasets import EIGHT, make_dataset, make_signal
from tests.recipes import MIXUP, Tiny, spec, tiny_learner

pytestmark = pytest.mark.slow  # Importing Braindecode takes seconds.
SIGNAL = make_signal(EIGHT)
SIGNALS = torch.randn(8, SIGNAL.n_chans, SIGNAL.n_times, generator=torch.Generator().manual_seed(1))
OFF = {"noise": 0, "time_shift": 0, "channel_dropout": 0, "amplitude_scaling": 0}
OF_BRAINDECODE = (
    "AmplitudeScale BandstopFilter ChannelsDropout ChannelsReref ChannelsShuffle ChannelsSymmetry FrequencyShift "
    "FTSurrogate GaussianNoise MaskEncoding SensorsRotation SensorsZRotation SignFlip SmoothTimeMask TimeReverse"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=7)


def transforms_of(*specs):
    return Transforms(Augmentation(transforms=specs).transforms, SIGNAL)


@pytest.mark.parametrize(
    "transform",
    [
        *(spec(name, probability=0.5, random_state=0) for name in OF_BRAINDECODE.split()),
        spec("Compose", transforms=[spec("braindecode.augmentation.SignFlip", probability=0.5, random_state=0)]),
        "tests.recipes.Jitter",
    ],
)
def test_what_a_transform_draws_depends_on_the_batch_alone(transform):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    transforms = transforms_of(transform)
    first, other, again = (transforms(SIGNALS, torch.tensor([seed]))[0] for seed in (1, 2, 1))
    assert torch.equal(first, again) and not torch.equal(first, other) and first.isfinite().all()
    assert torch.equal(before[0], torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()


def test_a_transform_gets_the_standardised_batch(data):
    fold = EpochDataModule(data, augmentation=OFF | {"transforms": [spec("TimeReverse", probability=1.0)]})
    batch = next(iter(fold.train_dataloader()))
    assert torch.equal(batch.augment(batch.signals), batch.signals.flip(-1))


def test_mixup_mixes_the_labels_and_weights_with_the_epochs(data):
    fold = EpochDataModule(data, batch_size=16, augmentation=OFF | {"transforms": [MIXUP]})
    module = EpochModule(network := Tiny(fold.n_chans, 2, dropout=0.0))
    module.adapt(fold)
    loss = module.training_step(batch := next(iter(fold.train_dataloader())))
    first, second, share = batch.augment.mixture
    signals = module.network.scaling(batch.signals)
    logits = network(share[:, None, None] * signals[first] + (1 - share[:, None, None]) * signals[second])
    of_first, of_second = (
        batch.weights[rows] * torch.nn.functional.cross_entropy(logits, batch.labels[rows], reduction="none")
        for rows in (first, second)
    )
    assert (batch.labels[first] != batch.labels[second]).any()
    assert_close(loss, (share * of_first + (1 - share) * of_second).mean())


@pytest.mark.parametrize(
    ("transforms", "more", "message"),
    [
        ([MIXUP, MIXUP], {}, "Keep one Mixup"),
        ([MIXUP], {"adversary": Adversary(confounds=("age",))}, "adversary has no confound"),
        ([spec("SegmentationReconstruction", probability=1.0)], {}, "builds new epochs by their labels"),
        (["SignFlip"], {}, "probability"),
        ([spec("SignFlip", probability=2)], {}, "between 0 and 1"),
        (["torch.nn.Flatten"], {}, "of the shape that it was given"),
    ],
)
def test_a_transform_that_cannot_work_is_refused_before_training(transforms, more, message, data):
    with pytest.raises(UserError, match=message):
        tiny_learner(augmentation=Augmentation(transforms=transforms), **more).check(data, {})
