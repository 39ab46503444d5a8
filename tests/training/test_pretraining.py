from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from scipy.signal import periodogram
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import FitContext
from eegdx.training import EpochDataModule, Objectives, PairDataModule, PretrainingLearner, PretrainingModule
from eegdx.training.pretraining.module import band_means, contrastive_loss, relative_spectra, visible
from eegdx.training.pretraining.starting import started
from tests.datasets import make_dataset, store
from tests.networks import SMALL, Killed, callback, fit, notes, small_learner

TRAINER = {"max_epochs": 3}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("pool"), n_subjects=12, seed=1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("study"))


def pretrain(people, folder=None, trainer=TRAINER, log=None, **settings):
    learner = PretrainingLearner(**{"network": SMALL, "batch_size": 32} | settings)
    return learner.fit(people, people.select([]), FitContext(seed=0, folder=folder, trainer=trainer, log=log))


@pytest.fixture(scope="module")
def source(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    pretrain(people, folder).save(folder)
    return folder


def assert_identical(first, second):
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def killing(number, by=None):
    return TRAINER | {"callbacks": [callback("Kill", number=number, by=by)]}


def test_the_contrastive_loss_is_infonce_within_each_cohort():
    projections = torch.randn(10, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    people, cohorts = [0, 0, 1, 1, 0, 0, 2, 2, 3, 3], [0] * 6 + [1] * 4
    directions = (projections / projections.norm(dim=1, keepdim=True)).numpy()
    losses = []
    for anchor in range(10):
        odds = {k: np.exp(directions[anchor] @ directions[k] / 0.3) for k in range(10) if k != anchor}
        total = sum(odds[k] for k in odds if cohorts[k] == cohorts[anchor])
        losses.append(np.mean([-np.log(odds[k] / total) for k in odds if people[k] == people[anchor]]))
    loss = contrastive_loss(projections, torch.tensor(people), torch.tensor(cohorts), 0.3)
    assert loss.item() == pytest.approx(np.mean(losses))


def test_the_masked_objective_hides_a_stretch_and_asks_for_band_power(people):
    signal = people.signal
    epochs = torch.from_numpy(np.array(people.recordings["s001"][0].epochs()))
    hidden = ~visible(epochs, 0.25)[:, 0]
    assert hidden.sum(1).eq(signal.n_times // 4).all() and hidden.int().diff().ne(0).sum(1).le(2).all()
    spectra = relative_spectra(epochs, band_means(signal)).view(len(epochs), signal.n_chans, -1)
    frequencies, power = periodogram(epochs.numpy(), signal.sfreq, "hann", detrend=False)
    theta, alpha = (
        power[..., (frequencies >= low) & (frequencies < high)].mean(-1) for low, high in ((4, 6), (10, 13))
    )
    ratio = np.log(alpha / theta)
    assert_close((spectra[..., 4] - spectra[..., 1]).numpy(), ratio - ratio.mean(0), atol=1e-3, rtol=0)


def test_pairs_are_two_epochs_of_one_person_at_one_scale(people, tmp_path):
    louder = {s: (store(tmp_path, 10 * people.recordings[s][0].epochs(), "eyes_closed"),) for s in people.subjects[6:]}
    cohorts = pd.DataFrame({"dataset": ["a"] * 6 + ["b"] * 6}, people.labels.index)
    pooled = replace(people, recordings={**people.recordings, **louder}, covariates=cohorts)
    [batch] = PairDataModule(pooled, batch_size=96).train_dataloader()
    assert torch.equal(batch.rows[::2], batch.rows[1::2]) and torch.equal(batch.labels, (batch.rows >= 6).long())
    assert len(batch.signals.flatten(1).unique(dim=0)) == 96
    assert_close(batch.signals[batch.labels == 1].std(), batch.signals[batch.labels == 0].std(), rtol=0.01, atol=0)


@pytest.mark.parametrize(("objective", "other"), [("contrastive", "masked"), ("masked", "contrastive")])
def test_each_objective_alone_learns_the_planted_rhythm(objective, other, people, data):
    rows = []
    model = pretrain(people, trainer={"max_epochs": 15}, log=rows.append, objectives=Objectives(**{other: 0}))
    assert f"{other}_loss" not in rows[0] and rows[-1][f"{objective}_loss"] < 0.9 * rows[0][f"{objective}_loss"]
    with torch.no_grad():
        outputs = [model.module(torch.tensor(data.recordings[s][0].epochs())).mean(0) for s in data.subjects]
    outputs = torch.stack(outputs)[:, :32] if objective == "contrastive" else torch.stack(outputs)[:, 32:]
    nearest = torch.cdist(outputs, outputs).fill_diagonal_(torch.inf).argmin(1)
    assert list(data.labels.iloc[nearest.numpy()]) == list(data.labels)


@pytest.mark.parametrize(
    "network",
    [
        "eegdx.models.CNN1D",
        "tests.networks.LogPower",
        pytest.param("eegdx.models.CompactConformer", marks=pytest.mark.slow),
        pytest.param("eegdx.models.EEGConformer", marks=pytest.mark.slow),
    ],
)
def test_any_network_is_pretrained_and_frozen_up_to_its_last_layer(network, people, data, tmp_path):
    once = {"max_epochs": 1}
    (before := pretrain(people, trainer=once, network=Component(network))).save(tmp_path)
    learner = small_learner(network=Component(network), init_from=str(tmp_path), freeze=("all",))
    after = fit(learner, data, trainer=once).network.body.state_dict()
    changed = {name for name, old in before.network.body.state_dict().items() if not torch.equal(old, after[name])}
    assert {name.split(".")[0] for name in changed} == {"head" if "LogPower" in network else "final_layer"}


def test_frozen_batch_norms_ignore_training_mode(source, data):
    batches = EpochDataModule(data)
    module = started(small_learner().module, batches, str(source), ["bnorm_t*", "bnorm_2"]).train()
    body = module.network.body
    before = {name: buffer.clone() for name, buffer in body.named_buffers()}
    module.training_step(next(iter(batches.train_dataloader())))
    changed = {name.split(".")[0] for name, buffer in body.named_buffers() if not torch.equal(buffer, before[name])}
    assert changed == {"bnorm_1"}


def test_a_start_keeps_the_last_layer_only_for_the_same_target(data, people, tmp_path):
    (earlier := fit(small_learner(), people, n_train=8, trainer={"max_epochs": 1})).save(tmp_path)
    same = started(small_learner().module, batches := EpochDataModule(data), str(tmp_path), ())
    assert_close(same.network.body.state_dict(), earlier.network.body.state_dict(), rtol=0, atol=0)
    assert_close(same.network.scaling.state_dict(), batches.scaling().state_dict())
    renamed = data.relabelled(data.labels, replace(data.target, name="sex"))
    body = started(small_learner().module, EpochDataModule(renamed), str(tmp_path), ()).network.body
    assert torch.equal(body.conv_temporal.weight, earlier.network.body.conv_temporal.weight)
    assert not body.final_layer.conv_classifier.bias.any()


def test_a_plain_state_dict_must_state_its_channels_and_rate(data, tmp_path):
    module = small_learner().module()
    module.build(data.signal, data.target)
    state, path = module.network.body.state_dict(), tmp_path / "weights.pt"
    torch.save(state, path)
    with pytest.raises(UserError, match="does not state the channels and rate"):
        small_learner(init_from=str(path)).check(data, {})
    torch.save({"state_dict": state, "ch_names": list(data.signal.ch_names), "sfreq": data.signal.sfreq}, path)
    body = started(small_learner().module, EpochDataModule(data), str(path), ()).network.body
    assert torch.equal(body.conv_temporal.weight, state["conv_temporal.weight"])


def test_a_killed_pretraining_ends_the_same(people, source, tmp_path):
    for number in (1, 2):
        with pytest.raises(Killed):
            pretrain(people, tmp_path, killing(number))
    pretrain(people, tmp_path, log=(rows := []).append).save(tmp_path)
    assert [row["epoch"] for row in rows] == [2]
    for name in ("network.pt", "history.csv"):
        assert (tmp_path / name).read_bytes() == (source / name).read_bytes()


def test_a_killed_fit_from_stored_weights_ends_the_same(source, data, tmp_path):
    learner = small_learner(init_from=str(source), freeze=("conv_temporal", "bnorm_temporal"))
    with pytest.raises(Killed):
        fit(learner, data, folder=tmp_path, trainer=killing(2))
    resumed = fit(learner, data, folder=tmp_path, trainer=TRAINER, log=(rows := []).append)
    assert len(rows) == 1
    assert_identical(resumed, fit(learner, data, trainer=TRAINER))


def test_mixed_precision_follows_full_precision(people):
    losses = {}
    for precision in ("32-true", "bf16-mixed"):
        trainer, network = TRAINER | {"precision": precision}, Component("tests.networks.LogPower")
        pretrain(people, trainer=trainer, log=(rows := []).append, network=network)
        losses[precision] = rows[-1]["train_loss"]
    assert losses["bf16-mixed"] != losses["32-true"] == pytest.approx(losses["bf16-mixed"], rel=0.05)


def test_the_module_works_in_ones_own_trainer(people, data, tmp_path):
    module = PretrainingModule("eegdx.models.CNN1D", objectives={"width": 8})
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(max_epochs=1, limit_val_batches=0, accelerator="cpu", **quiet)
    trainer.fit(module, PairDataModule(people, batch_size=32))
    trainer.save_checkpoint(path := tmp_path / "own.ckpt")
    assert_identical(PretrainingModule.load_from_checkpoint(path), module)
    small_learner(network=Component("eegdx.models.CNN1D"), init_from=str(path)).check(data, {})


@pytest.mark.parametrize(
    ("settings", "message"), [({"patience": 3}, "needs labels"), ({"batch_size": 33}, "even, and 4 or more")]
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        PretrainingLearner(**settings)


def test_a_plateau_must_be_that_of_the_training_loss(people):
    with pytest.raises(UserError, match=r"Set lr_scheduler\.monitor to train_loss"):
        PretrainingLearner(lr_scheduler="ReduceLROnPlateau").check_pool(people, {})
    schedule = Component("ReduceLROnPlateau", {"monitor": "train_loss"})
    PretrainingLearner(lr_scheduler=schedule).check_pool(people, {})


@pytest.mark.slow
def test_two_processes_pretrain_and_then_train_from_that(people, data, source, tmp_path):
    two = TRAINER | {"devices": 2, "accelerator": "cpu"}
    noted = two | {"callbacks": [callback("Note", path=str(tmp_path / "notes"))]}
    (before := pretrain(people, tmp_path, noted)).save(tmp_path)
    assert {note["rank"] for note in notes(tmp_path / "notes")} == {0, 1}
    shared, alone = (pd.read_csv(folder / "history.csv").masked_loss for folder in (tmp_path, source))
    assert list(shared) == pytest.approx(list(alone), rel=0.15)
    learner = small_learner(init_from=str(tmp_path), freeze=("conv_temporal", "bnorm_temporal"))
    after = fit(learner, data, trainer=two).network.body
    assert_close(after.bnorm_temporal.state_dict(), before.network.body.bnorm_temporal.state_dict(), rtol=0, atol=0)
    assert not torch.equal(after.bnorm_1.weight, before.network.body.bnorm_1.weight)
