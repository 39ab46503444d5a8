"""The modules, the data module and the callbacks in a Trainer that eegdx did not make."""

import shutil
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score, log_loss, mean_absolute_error, roc_auc_score

import eegdx
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.learning import FitContext
from eegdx.training import (
    AgreementCallback,
    EpochDataModule,
    EpochModule,
    FusionModule,
    History,
    IntegratedGradientsCallback,
)
from tests.datasets import EIGHT, make_dataset, make_signal
from tests.layouts import write_table
from tests.networks import SMALL, LogPower, small_learner

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def fold_of(data, **arguments):
    roles = (data.select(data.subjects[rows]) for rows in (slice(16), slice(16, 20), slice(20, None)))
    return EpochDataModule(*roles, **{"batch_size": 32} | arguments)


def fitted(module, fold, folder, passes=8, **arguments):
    torch.manual_seed(0)
    trainer = Trainer(max_epochs=passes, default_root_dir=folder, **QUIET | arguments)
    trainer.fit(module, fold)
    return trainer


def predicted(module, fold):
    return fold.predictions(Trainer(**QUIET).predict(module, fold))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=29)


@pytest.fixture(scope="module")
def encoder(data, tmp_path_factory):
    module = EpochModule(SMALL.describe(), learning_rate=0.01)
    module.saved = fitted(module, fold_of(data), tmp_path_factory.mktemp("encoder")).checkpoint_callback.best_model_path
    return module


def test_test_scores_subjects_as_scikit_learn_does_and_the_checkpoint_needs_the_network(tmp_path):
    fold = fold_of(make_dataset(tmp_path, n_subjects=29, effect=0.15))
    module = EpochModule(network=LogPower(fold.n_chans, fold.n_outputs), learning_rate=0.02)
    trainer = fitted(module, fold, tmp_path)
    [scores] = trainer.test(module, fold, verbose=False)
    made, labels = fold.predictions(trainer.predict(module, fold)), fold.test.labels
    assert made.subjects == tuple(labels.index) and len(made.epoch_rows) == 9 * 8
    assert scores == pytest.approx(
        {
            "test_auc": roc_auc_score(labels, made.score),
            "test_balanced_accuracy": balanced_accuracy_score(labels, made.predicted),
            "test_loss": log_loss(labels, made.score, sample_weight=fold.test.training_weights()),
        },
        rel=1e-5,
    )
    path = trainer.checkpoint_callback.best_model_path
    loaded = EpochModule.load_from_checkpoint(path, network=LogPower(8, 2), weights_only=True)
    assert np.array_equal(predicted(loaded, fold).outputs, made.outputs)
    with pytest.raises(UserError, match="Pass `network`"):
        EpochModule.load_from_checkpoint(path)


def test_a_checkpoint_of_a_class_path_loads_by_itself_and_keeps_its_own_scaling(tmp_path):
    data = make_dataset(tmp_path, 29, effect=1.5, target=Target("age", "regression"))
    fold = fold_of(data := data.relabelled(1000 + 300 * data.labels))
    module = EpochModule("tests.networks.LogPower", adversary={"confounds": ["site"]})
    trainer = fitted(module, fold, tmp_path, passes=2)
    loaded = EpochModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path, weights_only=True)
    other = EpochDataModule(data.select(data.subjects[:2]), test=fold.test)
    made = predicted(loaded, other)
    assert np.array_equal(made.outputs, predicted(module, fold).outputs)
    [scores] = Trainer(**QUIET).test(loaded, fold.test_dataloader(), verbose=False)
    assert scores["test_mae"] == pytest.approx(mean_absolute_error(fold.test.labels, made.predicted), rel=1e-4)


def test_a_studys_own_checkpoint_loads_by_itself(data, tmp_path):
    fold = fold_of(data)
    context = FitContext(seed=0, folder=tmp_path, trainer={"max_epochs": 2})
    model = small_learner(patience=None).fit(fold.train, fold.validation, context)
    loaded = EpochModule.load_from_checkpoint(tmp_path / "last.ckpt")
    assert np.array_equal(predicted(loaded, fold).outputs, model.predict(fold.test).outputs)


def test_a_module_refuses_subjects_that_it_was_trained_on_and_other_channels(data, encoder, tmp_path):
    leaking = fold_of(data.select(data.subjects[::-1]))
    for module in (encoder, EpochModule.load_from_checkpoint(encoder.saved), FusionModule(encoder, k=0)):
        with pytest.raises(UserError, match="trained on some of these test subjects"):
            Trainer(**QUIET).test(module, leaking)
    with pytest.raises(UserError, match="trained on some of these test subjects"):
        Trainer(**QUIET).predict(encoder, leaking.test_dataloader())
    fitted(EpochModule(network := LogPower(8, 2)), fold_of(data), tmp_path, passes=1)
    with pytest.raises(UserError, match="trained on some of these test subjects"):
        Trainer(**QUIET).test(EpochModule(network), leaking)
    with pytest.raises(UserError, match="trained with ch_names"):
        Trainer(**QUIET).test(encoder, fold_of(replace(data, signal=make_signal(EIGHT[::-1]))))
    with pytest.raises(UserError, match="one role"):
        EpochDataModule(data, test=data.select(data.subjects[:1]))


def test_history_stops_early_and_ends_with_the_best_pass(data, tmp_path):
    fold = fold_of(data.relabelled(data.labels.where(np.arange(29) < 16, 1 - data.labels)))
    module = EpochModule(SMALL, learning_rate=0.01)
    trainer = fitted(module, fold, tmp_path, passes=30, callbacks=[History(tmp_path / "curve.csv", patience=2)])
    curve = pd.read_csv(tmp_path / "curve.csv").validation_loss
    assert len(curve) == curve.idxmin() + 3 < 30
    assert trainer.validate(module, fold, verbose=False)[0]["validation_loss"] == pytest.approx(curve.min(), rel=1e-5)


@pytest.mark.parametrize("k", [0, 8])
def test_fusion_trains_its_head_alone_and_loads_by_itself(k, data, encoder, tmp_path):
    fold, module = fold_of(data), FusionModule(encoder, k=k, widths=(16, 8), learning_rate=0.01)
    trainer = fitted(module, fold, tmp_path)
    torch.testing.assert_close(module.encoder.network.state_dict(), encoder.network.state_dict(), rtol=0, atol=0)
    assert trainer.test(module, fold, verbose=False)[0]["test_auc"] == 1
    path, made = trainer.checkpoint_callback.best_model_path, predicted(module, fold)
    loaded = FusionModule.load_from_checkpoint(path, weights_only=True).eval()
    assert np.array_equal(predicted(loaded, fold).outputs, made.outputs)
    [epochs, _], [biomarkers, _] = loaded.attribution_inputs(fold.test, fold.test.subjects[0], None)
    from_the_signal = loaded(epochs, biomarkers).softmax(1).detach()
    np.testing.assert_allclose(from_the_signal, made.epoch_outputs[made.epoch_rows == 0], atol=1e-5)
    assert predicted(encoder, fold).outputs.shape == (9, 2), "The data module gives epochs again."


def test_the_callbacks_find_the_planted_channels_of_any_module_in_inference_mode(data, encoder, tmp_path):
    fold, fusion = fold_of(data), FusionModule(encoder, k=8, widths=(16, 8), learning_rate=0.01)
    fitted(fusion, fold, tmp_path)
    first = IntegratedGradientsCallback(tmp_path / "first", epochs_per_subject=2)
    second = AgreementCallback({"eegnet": tmp_path / "first"}, epochs_per_subject=2)
    importances = []
    for module, callback in ((encoder, first), (fusion, second)):
        [logged] = Trainer(callbacks=[callback], inference_mode=True, **QUIET).test(module, fold, verbose=False)
        importances.append(importance := pd.Series(callback.record["importance"]))
        assert set(importance.nlargest(2).index) == {"O1", "O2"}
        assert logged["ig/O1"] == pytest.approx(importance["O1"]) and logged["ig/completeness_error"] <= 0.02
    assert logged["cma/eegnet"] == pytest.approx(spearmanr(*importances).statistic)


def test_a_subclass_has_its_own_step_and_weights_and_a_fit_goes_on_beyond_its_first_length(data, tmp_path):
    class Tempered(EpochModule):
        def __init__(self, network):
            super().__init__(network)
            self.temperature = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch, batch_idx):
            return torch.nn.functional.cross_entropy(self(batch.signals) * self.temperature, batch.labels)

    module, history = Tempered(LogPower(8, 2)), History(patience=None)
    fitted(module, fold_of(data), tmp_path, passes=2, callbacks=[history]).save_checkpoint(tmp_path / "two.ckpt")
    before = module.temperature.item()
    Trainer(max_epochs=3, callbacks=[history], default_root_dir=tmp_path, **QUIET).fit(
        module, fold_of(data), ckpt_path=tmp_path / "two.ckpt"
    )
    assert len({1, before, module.temperature.item()}) == len(history.course.rows) == 3


@pytest.mark.slow
@pytest.mark.parametrize("fused", [False, True])
def test_spawned_ranks_hand_back_the_trained_module(fused, data, encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    module = (
        FusionModule(EpochModule.load_from_checkpoint(encoder.saved), k=4, learning_rate=0.01)
        if fused
        else EpochModule(SMALL, learning_rate=0.01)
    )
    fitted(module, fold_of(data), tmp_path, strategy="ddp_spawn", devices=2)
    assert Trainer(**QUIET).test(module, fold_of(data), verbose=False)[0]["test_auc"] == 1
    assert len(module.trained_on) == 20


def test_a_callback_refuses_a_foreign_module(data):
    class Foreign(LightningModule):
        def test_step(self, batch): ...

    with pytest.raises(UserError, match="needs an EpochModule"):
        Trainer(callbacks=[IntegratedGradientsCallback()], **QUIET).test(Foreign(), fold_of(data))


@pytest.mark.parametrize("arguments", [{"precision": "bf16-mixed"}, {"precision": "64-true"}, {"max_steps": 24}])
def test_other_precisions_and_lengths_learn(arguments, data, tmp_path):
    fold, module = fold_of(data), EpochModule(SMALL, learning_rate=0.01)
    trainer = fitted(module, fold, tmp_path, passes=-1 if "max_steps" in arguments else 6, **arguments)
    assert trainer.test(module, fold, verbose=False)[0]["test_auc"] == 1


def test_a_study_gives_its_folds_and_its_epochs_even_without_its_cache(tmp_path):
    cohort = write_table(tmp_path / "cohort", subjects=10, seconds=24, channels=EIGHT)
    study = eegdx.audit(
        "starter/eegnet",
        {"data.path": str(cohort), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache"), "workers": 1},
    )
    shutil.rmtree(tmp_path / "cache")
    fold, splits = study.datamodule(fold=1, batch_size=4), study.table("splits").query("fold == 1")
    for role in ("train", "validation", "test"):
        assert set(getattr(fold, role).subjects) == set(splits.subject[splits.role == role])
    assert next(iter(fold.train_dataloader())).signals.shape == (4, fold.n_chans, fold.n_times)
    batch, epochs = next(iter(fold.test_dataloader())), study.epochs(fold.test.subjects[0])
    assert (
        isinstance(epochs, mne.BaseEpochs) and epochs.get_montage() and tuple(epochs.ch_names) == fold.signal.ch_names
    )
    np.testing.assert_allclose(epochs[fold.signal.conditions[0]].get_data(units="uV"), batch.signals, rtol=1e-6)
    for mistake, message in ((lambda: study.datamodule(5), "0 to 4"), (lambda: study.epochs("nobody"), "no subject")):
        with pytest.raises(UserError, match=message):
            mistake()
    first, second = sorted(cohort.parent.glob("*.edf"))[:2]
    first.write_bytes(second.read_bytes())
    with pytest.raises(UserError, match="no longer those"):
        eegdx.load(study.path).datamodule()
