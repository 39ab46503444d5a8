"""`optimizer`, `lr_scheduler` and `loss`, in a learner and in a Trainer of one's own."""

import copy
import math
from functools import partial

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.core.config.records import chosen
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.training import Augmentation, EpochDataModule, EpochModule, FusionLearner, TrainedEncoder
from eegdx.training.losses import NamedLoss
from eegdx.training.recipe import named
from eegdx.training.running.checkpoints import load_tensors
from eegdx.training.scoring import weighted_loss
from tests.datasets import make_dataset
from tests.networks import Kill, Killed, callback, fit, stock
from tests.recipes import PLATEAU, RECIPES, SGD, WARM_THEN_STEPS, MeanLoss, Rates, Tiny, spec, tiny_learner

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}
STEPS = 3
"""In a pass of `fold_of`."""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), effect=0.2)


def fold_of(data, **arguments):
    roles = (data.select(data.subjects[rows]) for rows in (slice(16), slice(16, 20), slice(20, None)))
    return EpochDataModule(*roles, **{"batch_size": 32, "epochs_per_subject": 6} | arguments)


def own_trainer(passes, *callbacks, **arguments):
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    return Trainer(max_epochs=passes, callbacks=list(callbacks), enable_checkpointing=saves, **QUIET | arguments)


def assert_identical(first, second):
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def by_pass(*shares):
    return [share for share in shares for _ in range(STEPS)]


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("eegdx.training.CosineDecay", by_pass(1, (2 + 2**0.5) / 4, 0.5, (2 - 2**0.5) / 4)),
        ("CosineAnnealingLR", by_pass(1, (2 + 2**0.5) / 4, 0.5, (2 - 2**0.5) / 4)),
        (None, by_pass(1, 1, 1, 1)),
        (
            spec("CosineDecay", warmup_steps=4),
            [0.25, 0.5, 0.75, 1, *((1 + math.cos(math.pi * step / 8)) / 2 for step in range(8))],
        ),
        (spec("StepLR", step_size=2, gamma=0.5), by_pass(1, 1, 0.5, 0.5)),
        (spec("ExponentialLR", gamma=0.5) | {"interval": "step"}, [0.5**step for step in range(12)]),
        (WARM_THEN_STEPS, [0.25, 0.5, 0.75, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.25]),
        (PLATEAU, by_pass(1, 1, 1, 0.5)),
        (RECIPES["warm plateau"]["lr_scheduler"], [0.2, 0.4, 0.6, 0.8, 1, 1, *by_pass(1, 0.5)]),
        (
            spec("lightning.pytorch.cli.ReduceLROnPlateau", monitor="train_loss", patience=0, threshold=0.99),
            by_pass(1, 1, 0.1, 0.01),
        ),
    ],
)
def test_each_batch_has_the_rate_of_its_schedule(schedule, shares, data):
    module = EpochModule("tests.recipes.Tiny", optimizer=SGD, lr_scheduler=schedule)
    own_trainer(4, seen := Rates()).fit(module, fold_of(data))
    assert seen.rates == pytest.approx([0.1 * share for share in shares])


@pytest.mark.parametrize("loss", [None, "CrossEntropyLoss", "NLLLoss", "BCEWithLogitsLoss", MeanLoss()])
def test_training_is_that_of_a_plain_loop(loss, data):
    fold = fold_of(data.select(data.subjects[:1] + data.subjects[2:]))
    network = Tiny(fold.n_chans, 2, dropout=0.0)
    plain = copy.deepcopy(network)
    optimizer = torch.optim.SGD(plain.parameters(), 0.1, momentum=0.9, weight_decay=0.05)
    scaling = fold.scaling()
    for batch in fold.train_dataloader():
        assert len(batch.weights.unique()) > 1
        logits = plain(batch.augment(scaling(batch.signals)))
        optimizer.zero_grad()
        (batch.weights * nn.functional.cross_entropy(logits, batch.labels, reduction="none")).mean().backward()
        optimizer.step()
    named_optimizer = partial(torch.optim.SGD, lr=0.1, momentum=0.9)
    own_trainer(1).fit(EpochModule(network, optimizer=named_optimizer, weight_decay=0.05, loss=loss), fold)
    assert_close(network.state_dict(), plain.state_dict())


def test_a_rate_that_is_changed_in_hparams_is_used(data):
    module = EpochModule("tests.recipes.Tiny")
    module.hparams.learning_rate = 0.3
    own_trainer(1, seen := Rates()).fit(module, fold_of(data))
    assert seen.rates == by_pass(0.3)


def test_a_recipe_for_classes_is_turned_into_one_for_age(tmp_path):
    schedule = spec("ReduceLROnPlateau", monitor="validation_auc", mode="max")
    learner = tiny_learner(lr_scheduler=schedule, loss="CrossEntropyLoss").as_regression()
    fit(learner, make_dataset(tmp_path, target=Target("age", "regression")), folder=tmp_path, trainer={"max_epochs": 1})
    checkpoint = load_tensors(tmp_path / "last.ckpt")
    assert checkpoint["lr_schedulers"][0]["best"] == checkpoint["history"]["rows"][0]["validation_mae"]


def test_a_regression_loss_gets_two_vectors():
    outputs, labels, weights = torch.tensor([[1.0], [4.0]]), torch.tensor([2.0, 0.0]), torch.tensor([0.5, 1.5])
    age = Target("age", "regression")
    assert NamedLoss(named("loss", "L1Loss"), age, True)(outputs, labels, weights) == (0.5 + 6) / 2
    squared = NamedLoss(named("loss", "MSELoss"), age, True)(outputs, labels, weights)
    assert squared == weighted_loss(outputs, labels, weights)
    with pytest.raises(UserError, match="is for classes, but age is a number"):
        NamedLoss(named("loss", "CrossEntropyLoss"), age, True)


@pytest.mark.parametrize(
    "recipe", ["warm-up", "plateau", "warm plateau", "one cycle", pytest.param("sequence", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_a_killed_fit_ends_the_same(recipe, data, tmp_path):
    learner, trainer = tiny_learner(**RECIPES[recipe], epochs_per_subject=6, patience=None), {"max_epochs": 6}
    whole, rows = fit(learner, data, trainer=trainer), []
    for number in (1, 3):
        with pytest.raises(Killed):
            fit(learner, data, folder=tmp_path, trainer=trainer | {"callbacks": [callback("Kill", number=number)]})
    assert_identical(fit(learner, data, folder=tmp_path, trainer=trainer, log=rows.append), whole)
    assert [row["epoch"] for row in rows if "epoch" in row] == [3, 4, 5]


@pytest.mark.parametrize("recipe", ["warm-up", "plateau"])
def test_ones_own_trainer_resumes_exactly_from_last(recipe, data, tmp_path):
    def fitted(folder, *callbacks, seed=0, **arguments):
        torch.manual_seed(seed)
        module = EpochModule("tests.recipes.Tiny", **RECIPES[recipe])
        trainer = own_trainer(6, ModelCheckpoint(folder, save_last=True), *callbacks)
        trainer.fit(module, fold_of(data), **arguments)
        return module

    whole = fitted(tmp_path / "whole")
    with pytest.raises(Killed):
        fitted(tmp_path / "killed", Kill(3))
    assert_identical(fitted(tmp_path / "killed", seed=1, ckpt_path="last"), whole)


def test_a_loss_learns_its_own_weights_and_is_not_needed_to_predict(data, tmp_path, monkeypatch):
    module, fold = EpochModule("tests.recipes.Tiny", loss="tests.recipes.Tempered"), fold_of(data)
    (trainer := own_trainer(1)).fit(module, fold)
    trainer.save_checkpoint(tmp_path / "one.ckpt")
    assert module.named_loss.function.scale != 1
    monkeypatch.delattr("tests.recipes.Tempered")
    loaded = EpochModule.load_from_checkpoint(tmp_path / "one.ckpt")
    outputs = [fold.predictions(own_trainer(1).predict(each, fold)).outputs for each in (module, loaded)]
    assert (outputs[0] == outputs[1]).all()


def test_a_fusion_head_and_its_encoder_have_their_own_recipes(data, tmp_path):
    encoder = TrainedEncoder(network=tiny_learner().network, optimizer="Adagrad", epochs_per_subject=6)
    learner = FusionLearner(encoder=encoder, k=0, **RECIPES["warm-up"])
    learner.check(data, {})
    fit(learner, data, folder=tmp_path, trainer={"max_epochs": 1})
    head, encoder = (load_tensors(folder / "last.ckpt") for folder in (tmp_path, tmp_path / "encoder"))
    assert set(head["optimizer_states"][0]["state"][0]) == {"momentum_buffer"}
    assert "sum" in encoder["optimizer_states"][0]["state"][0]
    words = learner.in_words({})
    assert "SGD (momentum 0.9)" in words and "the loss MeanLoss" in words and "Adagrad at" in words


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": SGD, "learning_rate": 0.5}, "learning_rate is 0.5, but the optimizer's lr is 0.1"),
        ({"optimizer": spec("SGD", weight_decay=0), "weight_decay": 0.5}, "weight_decay is 0.5, but"),
        ({"optimizer": spec("SGD", lr="fast")}, "a number above 0"),
        ({"optimizer": spec("SGD", momentm=0.9)}, "no argument 'momentm'"),
        ({"optimizer": "Rprop"}, "has no such argument. Set it to 0"),
        ({"optimizer": "torch.nn.Linear"}, "is not a Optimizer"),
        ({"optimizer": lambda weights: torch.optim.SGD(weights)}, "Give it a class_path"),
        ({"lr_scheduler": "StepLR"}, "step_size"),
        ({"lr_scheduler": spec("CosineDecay", warmup_steps=0.1)}, "a whole number"),
        ({"lr_scheduler": spec("ReduceLROnPlateau", warmup_steps=-1)}, "a whole number"),
        ({"lr_scheduler": spec("CosineDecay", warmup_steps=5, interval="epoch")}, "counts steps"),
        ({"lr_scheduler": spec("CosineDecay", interval="batch")}, "step or epoch"),
        ({"lr_scheduler": spec("CosineDecay", monitor="train_loss")}, "watches no metric"),
        ({"lr_scheduler": spec("ReduceLROnPlateau", monitor="val_loss")}, "one of train_loss, validation_loss"),
        ({"lr_scheduler": spec("ReduceLROnPlateau", monitor="validation_mae")}, "for a classification"),
        ({"lr_scheduler": spec("ReduceLROnPlateau", monitor="validation_auc", mode="min")}, "best at its max"),
        ({"lr_scheduler": spec("ReduceLROnPlateau", interval="step")}, "after each pass"),
        ({"lr_scheduler": spec("OneCycleLR", max_lr=0.1), "learning_rate": 0.5}, "max_lr is 0.1"),
        ({"loss": "CrossEntropyLoss", "focal_gamma": 2.0}, "Set focal_gamma to 0"),
        ({"loss": spec("CrossEntropyLoss", weight=[1, 3])}, "would weight them again"),
        ({"loss": "MSELoss"}, "fails on a trial batch"),
        ({"loss": "mine.Absent"}, "cannot be imported"),
    ],
)
def test_wrong_and_contradicting_settings_are_refused_before_training(settings, message, data):
    with pytest.raises(UserError, match=message):
        tiny_learner(**settings).check(data, {})


@pytest.mark.parametrize(
    ("schedule", "n_validation", "message"),
    [(PLATEAU, 0, "this fit has no validation"), (spec("OneCycleLR", total_steps=2), 4, "ends after 2 steps")],
)
def test_a_schedule_that_does_not_suit_the_fit_is_refused(schedule, n_validation, message, data):
    with pytest.raises(UserError, match=message):
        fit(tiny_learner(lr_scheduler=schedule), data, n_validation=n_validation)


def test_the_defaults_spelt_out_are_the_defaults():
    spelt = tiny_learner(optimizer="AdamW", lr_scheduler="CosineDecay", loss=None)
    assert spelt == tiny_learner() and set(chosen(spelt)["init_args"]) == {"network", "batch_size"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "(AdamW at a learning rate of 0.002 with cosine decay; weight decay 0.01; batches of 32;"),
        (RECIPES["warm-up"], "SGD (momentum 0.9) at a learning rate of 0.1 with a linear warm-up over 5 steps, then"),
        (RECIPES["plateau"], "ReduceLROnPlateau (patience 1, factor 0.5, threshold 0.99) on the validation loss"),
        (RECIPES["sequence"], "[LinearLR (start_factor 0.25, total_iters 3), StepLR (step_size 4, gamma 0.5)]"),
        (RECIPES["sequence"], "amplitude scaling, SmoothTimeMask (probability 0.5, mask_len_samples 20), Jitter"),
        (RECIPES["warm plateau"], "warm-up over 5 steps, then the schedule ReduceLROnPlateau (patience 0, factor"),
        (RECIPES["one cycle"], "OneCycleLR by step"),
        (RECIPES["one cycle"], "the loss CrossEntropyLoss (label_smoothing 0.1)"),
        ({"optimizer": spec("Adam", weight_decay=0), "lr_scheduler": None}, "with no schedule; weight decay 0;"),
        ({"loss": spec("mine.Loss", table="/home/ann/costs.csv")}, "the loss Loss (table from a file);"),
    ],
)
def test_the_methods_say_what_ran(settings, words):
    assert words in tiny_learner(**settings).in_words({})


@pytest.mark.parametrize(
    ("settings", "trainer", "trained"),
    [
        ({"lr_scheduler": PLATEAU, "patience": None}, {}, [2, 3, 4]),
        ({"lr_scheduler": WARM_THEN_STEPS}, {}, [2, 3, 4]),
        ({"lr_scheduler": None}, {"callbacks": [stock("EMAWeightAveraging", decay=0.5)]}, [2, 3, 4]),
        ({"lr_scheduler": None}, {"min_epochs": 4}, [2, 3, 4]),
        ({}, {}, [0, 1, 2, 3, 4]),
    ],
)
def test_a_longer_fit_goes_on_if_its_schedule_allows(settings, trainer, trained, data, tmp_path):
    learner, rows = tiny_learner(**settings, epochs_per_subject=6), []
    fit(learner, data, folder=tmp_path / "longer", trainer=trainer | {"max_epochs": 2})
    longer = fit(learner, data, folder=tmp_path / "longer", trainer=trainer | {"max_epochs": 5}, log=rows.append)
    assert [row["epoch"] for row in rows if "epoch" in row] == trained
    assert_identical(longer, fit(learner, data, folder=tmp_path / "whole", trainer=trainer | {"max_epochs": 5}))
    assert (tmp_path / "longer/history.csv").read_text() == (tmp_path / "whole/history.csv").read_text()


@pytest.mark.parametrize(("least", "trained"), [(1, []), (2, [0, 1, 2, 3])])
def test_a_longer_fit_keeps_an_early_stop_only_if_it_would_stop_there_again(least, trained, data, tmp_path):
    # It climbs the loss, so that each pass is worse than the one before.
    learner = tiny_learner(optimizer=spec("SGD", lr=0.5, maximize=True), lr_scheduler=None, patience=2)
    fit(learner, data, folder=tmp_path, trainer={"max_epochs": 4, "min_epochs": 1})
    trainer, rows = {"max_epochs": 8, "min_epochs": least}, []
    longer = fit(learner, data, folder=tmp_path, trainer=trainer, log=rows.append)
    assert [row["epoch"] for row in rows if "epoch" in row] == trained
    assert_identical(longer, fit(learner, data, trainer=trainer))


@pytest.mark.slow
def test_two_ranks_resume_exactly(data, tmp_path):
    augmentation = Augmentation(transforms=["tests.recipes.Jitter"])
    learner = tiny_learner(**RECIPES["plateau"] | {"optimizer": SGD}, augmentation=augmentation, patience=None)
    trainer, rows = {"max_epochs": 5, "accelerator": "cpu", "devices": 2}, []
    whole = fit(learner, data, trainer=trainer)
    killer = callback("Kill", number=3, by="SIGKILL")
    with pytest.raises(RuntimeError, match="rank"):
        fit(learner, data, folder=tmp_path, trainer=trainer | {"callbacks": [killer]})
    assert_identical(fit(learner, data, folder=tmp_path, trainer=trainer, log=rows.append), whole)
    assert [row["epoch"] for row in rows if "epoch" in row] == [3, 4]
    assert load_tensors(tmp_path / "last.ckpt")["optimizer_states"][0]["param_groups"][0]["lr"] == 0.025


@pytest.mark.slow
def test_two_ranks_take_the_steps_of_one(data):
    network = Component("tests.recipes.Tiny", {"dropout": 0.0})
    learner = tiny_learner(**RECIPES["warm-up"], network=network, patience=None)
    one, two = (fit(learner, data, trainer={"max_epochs": 2, "accelerator": "cpu", "devices": n}) for n in (1, 2))
    assert_close(one.network.state_dict(), two.network.state_dict())
