"""Lightning's weight averaging, against averages that the test keeps itself."""

import copy
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EMAWeightAveraging, StochasticWeightAveraging
from sklearn.metrics import log_loss
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.training import EpochModule, FusionModule, History
from eegdx.training.settings import result_settings
from tests.datasets import make_dataset
from tests.networks import SMALL, Killed, LogPower, callback, fit, small_learner, stock
from tests.training.test_own_trainer import QUIET, fitted, fold_of, predicted

pytestmark = pytest.mark.filterwarnings("ignore")
EMA = stock("EMAWeightAveraging", decay=0.8)
SWA = stock("StochasticWeightAveraging", swa_lrs=0.01, swa_epoch_start=2, annealing_epochs=2)
RECORD = {"class_path": f"{__name__}.Record"}
NO_BATCH_NORM = Component("tests.networks.LogPower")


class Record(Callback):
    """Keeps the network's parameters after each step, and before each pass."""

    steps: ClassVar[list] = []
    passes: ClassVar[list] = []

    def on_train_start(self, trainer, module):
        Record.steps, Record.passes = [], []

    def on_train_epoch_start(self, trainer, module):
        self.passes.append(parameters(module.network))

    def on_train_batch_end(self, trainer, module, *_):
        self.steps.append(parameters(module.network))


class Slow(EMAWeightAveraging):
    pass


def parameters(network):
    return torch.cat([weight.detach().flatten() for weight in network.parameters()])


def moving_average(steps, decay=0.8):
    average = steps[0]
    for step in steps[1:]:
        average = decay * average + (1 - decay) * step
    return average


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=29)


@pytest.fixture(scope="module")
def misleading(data):
    """The validation subjects have the wrong labels, so an early pass is the best."""
    return data.relabelled(data.labels.where(np.arange(29) < 16, 1 - data.labels))


@pytest.mark.parametrize(
    ("averager", "expected"), [(EMA, moving_average), (stock("WeightAveraging"), lambda s: torch.stack(s).mean(0))]
)
@pytest.mark.parametrize("n_validation", [0, 4])
def test_a_fit_without_a_best_pass_stores_the_last_average(averager, expected, n_validation, data, tmp_path):
    learner = small_learner(patience=None if n_validation else 10)
    fit(learner, data, 16, n_validation, trainer={"max_epochs": 2, "callbacks": [RECORD, averager]}).save(tmp_path)
    assert_close(parameters(learner.load(tmp_path).network), expected(Record.steps))


def test_the_average_that_was_validated_best_is_kept(misleading):
    rows, trainer = [], {"max_epochs": 9, "min_epochs": 2, "callbacks": [RECORD, EMA]}
    model = fit(small_learner(patience=2), misleading, trainer=trainer, log=rows.append)
    losses = pd.DataFrame(rows).validation_loss[1:]
    assert losses.idxmin() < len(rows) - 1
    assert_close(parameters(model.network), moving_average(Record.steps[: 4 * (losses.idxmin() + 1)]))
    validation = misleading.select(misleading.subjects[16:20])
    assert log_loss(validation.labels, model.predict(validation).score) == pytest.approx(losses.min(), rel=1e-5)


def test_the_untrained_network_is_never_the_best_while_the_average_has_not_begun(misleading):
    late = stock("EMAWeightAveraging", decay=0.8, update_starting_at_step=12)
    trainer = {"max_epochs": 4, "min_epochs": 0, "callbacks": [RECORD, late]}
    model = fit(small_learner(patience=1), misleading, trainer=trainer)
    assert_close(parameters(model.network), moving_average(Record.steps[12:]))


@pytest.mark.parametrize(("network", "n_validation"), [(SMALL, 4), (SMALL, 0), (NO_BATCH_NORM, 4)])
def test_stochastic_averaging_trains_to_the_end_and_keeps_the_mean_of_its_passes(network, n_validation, misleading):
    rows, learner = [], small_learner(network=network, patience=1)
    trainer = {"max_epochs": 4, "callbacks": [RECORD, SWA]}
    model = fit(learner, misleading, 16, n_validation, trainer=trainer, log=rows.append)
    assert_close(parameters(model.network), torch.stack(Record.passes[1:4]).mean(0))
    assert "early stopping" not in learner.in_words(trainer) and "StochasticWeight" in learner.in_words(trainer)
    if network == SMALL and n_validation:
        validation = misleading.select(misleading.subjects[16:20])
        loss = log_loss(validation.labels, model.predict(validation).score)
        assert rows[-1]["validation_loss"] == pytest.approx(loss, rel=1e-5)


def test_the_fast_batch_norms_take_the_plain_mean_without_a_momentum():
    from braindecode.models import EEGNet as Reference

    from eegdx.models import EEGNet

    ours, reference = (kind(n_chans=3, n_outputs=2, n_times=128, drop_prob=0.0) for kind in (EEGNet, Reference))
    ours.load_state_dict(reference.state_dict())
    batches = [size * torch.randn(4, 3, 128) for size in (1, 2, 5)]
    for network in (ours, reference):
        torch.optim.swa_utils.update_bn(batches, network)
    assert_close(ours.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "averager", "more", "deaths"),
    [
        ({}, EMA, {}, (1, 3)),
        (
            {"patience": None},
            stock("EMAWeightAveraging", decay=0.8, update_starting_at_epoch=0),
            {"max_steps": 14},
            (2,),
        ),
        ({}, SWA, {}, (1, 2, 3, 4)),
        ({}, SWA, {"limit_val_batches": 0}, (2, 4)),
        ({"network": NO_BATCH_NORM}, SWA, {"precision": "64-true"}, (3,)),
    ],
)
def test_averaging_resumes_exactly(settings, averager, more, deaths, data, tmp_path):
    learner, rows = small_learner(**settings), []
    trainer = {"max_epochs": 4, "callbacks": [averager]} | more
    whole = fit(learner, data, trainer=trainer)
    for number in deaths:
        deadly = trainer | {"callbacks": [averager, callback("Kill", number=number)]}
        with pytest.raises(Killed):
            fit(learner, data, folder=tmp_path, trainer=deadly)
    for _ in ("resumed", "finished"):
        model = fit(learner, data, folder=tmp_path, trainer=trainer, log=rows.append)
        assert_close(model.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)
    assert rows[0]["epoch"] == deaths[-1] and len({row["epoch"] for row in rows}) == len(rows)


def test_averaging_is_a_setting_of_the_result(data, tmp_path):
    own = {"class_path": f"{__name__}.Slow", "init_args": {}}
    for averager in (EMA, SWA, own):
        assert result_settings({"callbacks": [stock("LearningRateMonitor"), averager]}) == {"callbacks": [averager]}
    fit(small_learner(patience=None), data, folder=tmp_path, trainer={"max_epochs": 1})
    model = fit(
        small_learner(patience=None), data, folder=tmp_path, trainer={"max_epochs": 1, "callbacks": [RECORD, EMA]}
    )
    assert_close(parameters(model.network), moving_average(Record.steps))


@pytest.mark.parametrize(
    "averager",
    [
        stock("EMAWeightAveraging", update_starting_at_step=100),
        stock("StochasticWeightAveraging", swa_lrs=0.01, swa_epoch_start=9),
    ],
)
def test_an_average_that_would_never_begin_is_refused_before_the_first_pass(averager, data):
    rows = []
    with pytest.raises(UserError, match="Start the averaging earlier"):
        fit(small_learner(), data, trainer={"max_epochs": 2, "callbacks": averager}, log=rows.append)
    assert not rows


def test_ones_own_trainer_validates_tests_and_saves_the_best_average(misleading, tmp_path):
    fold, history = fold_of(misleading), History(patience=2)
    module = EpochModule(SMALL, learning_rate=0.01, adversary={"confounds": ["age"]})
    trainer = fitted(module, fold, tmp_path, callbacks=[history, Record(), EMAWeightAveraging(decay=0.8)])
    best = history.course.best_pass
    assert best < len(history.course.rows) - 1
    trainer.save_checkpoint(tmp_path / "saved.ckpt")
    loaded = EpochModule.load_from_checkpoint(tmp_path / "saved.ckpt")
    for each in (module, loaded):
        assert_close(parameters(each.network), moving_average(Record.steps[: 4 * (best + 1)]))
    assert len(loaded.trained_on) == 20
    [scores] = trainer.validate(module, fold, verbose=False)
    assert scores["validation_loss"] == pytest.approx(history.course.rows[best]["validation_loss"], rel=1e-5)
    trainer.test(module, fold, ckpt_path="best", verbose=False)
    assert_close(parameters(module.network), moving_average(Record.steps))


def test_ones_own_trainer_averages_a_network_object(data, tmp_path):
    module = EpochModule(LogPower(8, 2), learning_rate=0.01)
    averager = StochasticWeightAveraging(0.01, swa_epoch_start=2)
    fitted(module, fold_of(data), tmp_path, passes=4, callbacks=[History(), Record(), averager])
    assert_close(parameters(module.network), torch.stack(Record.passes[1:]).mean(0))


@pytest.mark.parametrize("averager", [EMA, SWA])
def test_averaging_a_fusion_head_leaves_its_encoder_as_it_was(averager, data, tmp_path):
    fold, encoder = fold_of(data), EpochModule(SMALL, learning_rate=0.01)
    fitted(encoder, fold, tmp_path, passes=1)
    before, module = copy.deepcopy(encoder.network.state_dict()), FusionModule(encoder, k=0, widths=(8, 4))
    callbacks = [Record(), Component.parse(averager).build()]
    trainer = fitted(module, fold, tmp_path, passes=3, callbacks=callbacks)
    expected = moving_average(Record.steps) if averager == EMA else torch.stack(Record.passes[1:3]).mean(0)
    assert_close(parameters(module.network), expected)
    weights = {name: value for name, value in before.items() if value.is_floating_point()}
    assert_close({name: module.encoder.network.state_dict()[name] for name in weights}, weights)
    trainer.save_checkpoint(tmp_path / "saved.ckpt")
    loaded = FusionModule.load_from_checkpoint(tmp_path / "saved.ckpt")
    assert_close(predicted(loaded, fold).outputs, fold.predictions(Trainer(**QUIET).predict(module, fold)).outputs)


@pytest.mark.slow
@pytest.mark.parametrize("averager", [EMA, SWA])
def test_two_ranks_keep_the_average_that_they_validated(averager, data):
    rows, trainer = [], {"max_epochs": 3, "accelerator": "cpu", "devices": 2, "strategy": "ddp", "callbacks": averager}
    model = fit(small_learner(patience=None), data, trainer=trainer, log=rows.append)
    validation = data.select(data.subjects[16:20])
    loss = log_loss(validation.labels, model.predict(validation).score)
    assert rows[-1]["validation_loss"] == pytest.approx(loss, rel=1e-5)
