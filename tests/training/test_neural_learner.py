import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score, roc_auc_score
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.evaluation.splits import Fold
from eegdx.learning.folds import fit_fold
from eegdx.learning.learner import FitContext, Learner
from eegdx.training import Adversary, Augmentation, NeuralLearner, Speed
from eegdx.training.settings import CHANGE_EXECUTION, CHANGE_RESULTS, RESERVED, check_trainer, result_settings
from tests.datasets import make_dataset, make_signal, store
from tests.networks import callback, fit, notes, small_learner

SHORT = {"max_epochs": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=32)


@pytest.fixture(scope="module")
def unseen(data):
    return data.select(data.subjects[20:])


@pytest.fixture(scope="module")
def model(data):
    return fit(small_learner(), data, trainer={"max_epochs": 8})


def test_finds_a_planted_effect(model, unseen):
    predictions = model.predict(unseen.blinded())
    assert predictions.subjects == tuple(unseen.subjects)
    assert balanced_accuracy_score(unseen.labels, predictions.predicted) == 1
    assert_close(predictions.outputs[3], predictions.epoch_outputs[predictions.epoch_rows == 3].mean(0))


def test_eegnet_finds_weak_theta_beside_strong_alpha(tmp_path):
    """With `band_pass_start` off, two of these three fits miss the effect."""
    signal, rng = make_signal(sfreq=128.0, n_times=128), np.random.default_rng(0)
    data = make_dataset(tmp_path, 48, n_epochs=1, signal=signal)

    def rhythm(hertz):
        return np.sin(2 * np.pi * hertz * np.arange(128) / 128 + rng.uniform(0, 2 * np.pi, (8, 1, 1)))

    def record(label):
        epochs = rng.normal(0, 5, (8, 8, 128)) + (30 + 5 * label + rng.normal(0, 5)) * rhythm(10)
        epochs[:, :2] += 6 * label * rhythm(5)
        return (store(tmp_path, epochs),)

    data = replace(data, recordings={subject: record(label) for subject, label in data.labels.items()})
    unseen = data.select(data.subjects[24:])
    for seed in range(3):
        model = fit(NeuralLearner(batch_size=32), data, 24, 0, seed=seed, trainer={"max_epochs": 10})
        assert roc_auc_score(unseen.labels, model.predict(unseen).score) > 0.9


@pytest.mark.parametrize(
    "network",
    [
        Component("eegdx.models.CompactConformer", {"F1": 8, "kernel_length": 16, "num_layers": 1}),
        Component("eegdx.models.EEGConformer", {"n_filters_time": 8, "num_heads": 2, "num_layers": 1}),
        Component("eegdx.models.CNN1D", {"base_filters": 8}),
        Component("braindecode.models.EEGNet", {"F1": 2, "kernel_length": 16}),
        Component("tests.networks.LogPower"),
    ],
    ids=lambda network: network.class_path,
)
@pytest.mark.slow
def test_every_kind_of_network_learns_and_is_stored(network, data, unseen, tmp_path):
    learner = small_learner(network=network, learning_rate=0.005)
    model = fit(learner, data, trainer={"max_epochs": 10})
    model.save(tmp_path)
    assert roc_auc_score(unseen.labels, model.predict(unseen).score) > 0.9
    assert np.array_equal(learner.load(tmp_path).predict(unseen).outputs, model.predict(unseen).outputs)


def test_three_classes_with_focal_loss(tmp_path):
    data = make_dataset(tmp_path, 30, effect=1.5, target=Target("group", "classification", tuple("abc")))
    model = fit(small_learner(focal_gamma=2.0, monitor="auc"), data, trainer={"max_epochs": 15})
    unseen = data.select(data.subjects[20:])
    assert roc_auc_score(unseen.labels, model.predict(unseen).outputs, multi_class="ovr") > 0.9


def test_regression_answers_in_the_targets_units(tmp_path):
    data = make_dataset(tmp_path, 32, effect=1.5, target=Target("age", "regression"))
    data = data.relabelled(1000 + 300 * data.labels)
    model = fit(small_learner(monitor="mae"), data, trainer={"max_epochs": 20}, folder=tmp_path / "fold")
    unseen, validation = data.select(data.subjects[20:]), data.select(data.subjects[16:20])
    assert r2_score(unseen.labels, model.predict(unseen).predicted) > 0.6
    error = (model.predict(validation).predicted - validation.labels).abs().mean()
    assert pd.read_csv(tmp_path / "fold/history.csv").validation_mae[4:].min() == pytest.approx(error, rel=1e-4)


def test_a_subjects_prediction_ignores_who_else_is_scored(model, unseen):
    together = model.predict(unseen).outputs
    assert np.array_equal(model.predict(unseen.select(unseen.subjects[::-1])).outputs, together[::-1])
    assert np.array_equal(model.predict(unseen.select(unseen.subjects[5:6])).outputs, together[5:6])


def test_test_subjects_cannot_change_the_fit(data, tmp_path):
    subjects = tuple(data.subjects)
    fold = Fold(0, 0, subjects[:16], subjects[16:20], subjects[20:])
    labels = data.labels.where(~data.labels.index.isin(fold.test), 1 - data.labels)
    noise = (store(tmp_path, np.random.default_rng(0).normal(0, 500, (3, 8, 200))),)
    changed = replace(data, labels=labels, recordings=data.recordings | dict.fromkeys(fold.test, noise))
    first, second = (fit_fold(small_learner(), d, fold, FitContext(seed=0, trainer=SHORT)) for d in (data, changed))
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def test_the_seed_changes_the_fit_and_the_callers_random_numbers_stay(data, unseen):
    state = torch.get_rng_state()
    first, second = (fit(small_learner(), data, seed=seed, trainer=SHORT).predict(unseen).score for seed in (0, 1))
    assert not np.allclose(first, second)
    assert torch.equal(torch.get_rng_state(), state)


def test_early_stopping_keeps_the_best_pass_by_subject_scores(data, tmp_path):
    flipped = data.relabelled(data.labels.where(np.arange(32) < 16, 1 - data.labels))
    rows, trainer = [], {"max_epochs": 30, "min_epochs": 3}
    model = fit(small_learner(patience=2), flipped, trainer=trainer, folder=tmp_path, log=rows.append)
    history = pd.read_csv(tmp_path / "history.csv")
    assert history.to_dict("records") == rows
    best = history.loc[history.validation_loss[2:].idxmin()]
    assert len(history) == best.epoch + 3 < 30
    validation = flipped.select(data.subjects[16:20])
    scores = model.predict(validation).score
    assert best.validation_loss == pytest.approx(log_loss(validation.labels, scores), rel=1e-5)
    assert best.validation_auc == pytest.approx(roc_auc_score(validation.labels, scores))


@pytest.mark.parametrize(
    ("context", "validated"),
    [
        ({"n_validation": 0, "trainer": SHORT}, 0),
        ({"trainer": {"max_epochs": 5, "check_val_every_n_epoch": 2, "num_sanity_val_steps": 1}}, 2),
        ({"trainer": SHORT | {"limit_train_batches": 1, "limit_val_batches": 1, "accumulate_grad_batches": 2}}, 2),
        ({"trainer": {"fast_dev_run": True}}, 1),
        ({"trainer": {"max_steps": 6}}, 1),
    ],
)
def test_trainer_arguments_that_shorten_a_fit(context, validated, data, unseen):
    rows = []
    model = fit(small_learner(), data, log=rows.append, **context)
    assert sum("validation_loss" in row for row in rows) == validated
    assert np.isfinite(model.predict(unseen).outputs).all()


def test_callbacks_and_loggers_are_new_in_each_fit(data, tmp_path):
    trainer = {"max_epochs": 4, "callbacks": [callback("Note", path=str(tmp_path / "notes"))], "logger": True}
    learner = small_learner(trainer={"max_epochs": 9})
    for fold in "ab":
        fit(learner, data, trainer=trainer, folder=tmp_path / fold)
        assert pd.read_csv(next((tmp_path / fold).rglob("metrics.csv"))).validation_auc.count() == 4
    seen = pd.DataFrame(notes(tmp_path / "notes"))
    assert seen.passes.tolist() == [1, 2, 3, 4] * 2
    assert seen.next_rate[:4].tolist() == pytest.approx([0.00854, 0.005, 0.00146, 0], abs=1e-5)


def test_the_test_loop_runs_callbacks_with_gradients(model, unseen, tmp_path):
    note = Component.parse(callback("Note", path=str(tmp_path / "notes")))
    context = FitContext(seed=0, folder=tmp_path, callbacks=[note], trainer={"precision": "bf16-mixed", "devices": 2})
    assert np.array_equal(model.test(unseen.blinded(), context).epoch_outputs, model.predict(unseen).epoch_outputs)
    seen = pd.DataFrame(notes(tmp_path / "notes"))
    assert seen.subject.tolist() == unseen.subjects
    assert (seen.gradient > 0).all() and set(seen.folder) == {str(tmp_path)}


def test_a_models_own_trainer_section_holds_in_testing_and_after_loading(data, unseen, tmp_path):
    learner = small_learner(trainer=SHORT | {"callbacks": callback("Note", path=str(tmp_path / "notes"))})
    fit(learner, data).save(tmp_path)
    learner.load(tmp_path).test(unseen.blinded(), FitContext(seed=0))
    assert [note["subject"] for note in notes(tmp_path / "notes") if "subject" in note] == unseen.subjects
    elsewhere = replace(learner, trainer={"accelerator": "mps"}).load(tmp_path)
    assert np.array_equal(elsewhere.predict(unseen).outputs, learner.load(tmp_path).predict(unseen).outputs)


def test_a_fit_under_slurm_is_silent_and_leaves_nothing(data, unseen, tmp_path, monkeypatch, capfd, caplog, recwarn):
    expected = fit(small_learner(), data, trainer=SHORT).predict(unseen).outputs
    monkeypatch.chdir(tmp_path)
    for name, value in {"NTASKS": "4", "PROCID": "3", "LOCALID": "3", "JOB_NAME": "study", "JOB_ID": "7"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    model = fit(small_learner(), data, trainer=SHORT)
    assert np.array_equal(model.test(unseen, FitContext(seed=0)).outputs, expected)
    assert not list(tmp_path.iterdir())
    assert (tuple(capfd.readouterr()), caplog.text, recwarn.list) == (("", ""), "", [])


def test_divergence_is_an_error(data):
    with pytest.raises(UserError, match="Lower learning_rate"):
        fit(small_learner(learning_rate=1e30), data, trainer=SHORT)


def test_other_channels_are_refused(model, unseen):
    with pytest.raises(UserError, match="trained with ch_names"):
        model.predict(replace(unseen, signal=make_signal(unseen.signal.ch_names[::-1])))


def test_stored_weights_run_no_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weights": Planted()}, tmp_path / "network.pt")
    with pytest.raises(UserError, match="more than tensors"):
        NeuralLearner().load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_settings_round_trip_and_speed_is_no_result():
    learner = NeuralLearner(adversary=Adversary(confounds=("age",)), patience=None, trainer={"max_epochs": 3})
    fast = replace(learner, speed=Speed(compile={"mode": "reduce-overhead"}))
    assert describe(parse(Learner, describe(fast))) == describe(fast)
    assert describe(fast, results_only=True) == describe(learner, results_only=True)
    assert result_settings({"max_epochs": 3, "devices": 2, "logger": True, "precision": None}) == {"max_epochs": 3}


def test_settings_need_no_torch():
    code = (
        "import sys, eegdx.analyses.evidence, eegdx.models, eegdx.training as t;"
        "t.NeuralLearner(trainer={'max_epochs': 1}); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers"} & set(modules)


def test_every_argument_of_the_trainer_is_classified():
    from inspect import signature

    from lightning.pytorch import Trainer

    assert sorted([*CHANGE_RESULTS, *CHANGE_EXECUTION, *RESERVED]) == sorted(signature(Trainer).parameters)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: check_trainer({"max_epoch": 3}), "Did you mean max_epochs"),
        (lambda _: check_trainer({"max_epochs": "many"}), "a whole number"),
        (lambda _: check_trainer({"limit_test_batches": 1}), "every epoch of a test subject"),
        (lambda _: check_trainer({"callbacks": [{"path": "x"}]}), "class_path"),
        (lambda _: NeuralLearner(batch_size=1), "batch_size is 1"),
        (lambda _: Augmentation(channel_dropout=1.0), "channel_dropout is 1.0"),
        (lambda data: NeuralLearner(monitor="mae").check(data, {}), "for a classification"),
        (lambda data: NeuralLearner(adversary=Adversary(confounds=("sex",))).check(data, {}), "cohort lacks"),
        (lambda data: NeuralLearner().check(data, {"callbacks": ["torch.nn.ReLU"]}), "not a Callback"),
        (lambda data: NeuralLearner().check(data, {"accelerator": "cpu", "devices": [1]}), "trainer.devices"),
    ],
)
def test_mistakes_are_refused_before_training(mistake, message, data):
    with pytest.raises(UserError, match=message):
        mistake(replace(data, recordings={}))
