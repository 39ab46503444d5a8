import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from scipy import stats

from eegdx.core.config.records import chosen
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext, Learner
from eegdx.training import PretrainedEEGPT, RandomEEGPT
from eegdx.training.fusion import FusionModule, rank_biomarkers
from tests.datasets import BINARY, make_dataset, make_signal
from tests.fusion import small_fusion

THREE, SCORE = Target("diagnosis", "classification", ("a", "b", "c")), Target("score", "regression")


def roles(data):
    return [data.select(data.subjects[rows]) for rows in (slice(12, None), slice(6, 12), slice(6))]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=30)


@pytest.fixture(scope="module")
def fitted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fold")
    model = small_fusion().fit(*roles(data)[:2], FitContext(seed=0, folder=folder))
    model.save(folder)
    return model, folder


def test_it_finds_the_planted_biomarkers_and_predicts_the_same_after_a_move(data, fitted, tmp_path):
    (model, folder), test = fitted, roles(data)[2]
    predictions = model.predict(test.blinded())
    assert headline(predictions, data.labels, data.target) == 1
    assert len(model.module.learned.names) == 8
    assert all("alpha" in name or "relative" in name for name in model.module.learned.names)

    loaded = small_fusion().load(shutil.copytree(folder, tmp_path / "moved"))
    np.testing.assert_array_equal(loaded.predict(test.select(test.subjects[2:3])).outputs, predictions.outputs[2:3])


def test_the_encoder_is_as_its_own_training_left_it(data, fitted):
    fitted[0].ready(data)
    alone = small_fusion().encoder.fit(*roles(data)[:2], FitContext(seed=0)).network
    fused = fitted[0].module.encoder.network
    torch.testing.assert_close(fused.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert not any(module.training for module in fused.modules())


def test_scaling_and_imputation_come_from_the_training_subjects(data, fitted):
    fitted[0].ready(data)
    fusion, train = fitted[0].module.learned, roles(data)[0]
    parts = [fitted[0].module.measured(train.recordings[subject]) for subject in train.subjects]
    inputs = np.concatenate([fusion.inputs(*part) for part in parts])
    np.testing.assert_allclose([inputs.mean(axis=0), inputs.std(axis=0) - 1], 0, atol=1e-3)
    latent, biomarkers = parts[0]
    filled = fusion.joined(latent, np.full_like(biomarkers, np.nan))[0, -8:]
    np.testing.assert_allclose(filled, np.median([np.median(part, axis=0) for _, part in parts], axis=0), rtol=1e-5)


def test_biomarkers_can_be_ranked_on_the_whole_development_set(data):
    train, validation, _ = roles(data)
    learner = small_fusion(k=40, rank_with_validation=True, trainer={"max_epochs": 1})
    features, development = learner.candidates, train.joined(validation)
    rows = [np.median(features.epoch_values(*development.recordings[s], data.signal), 0) for s in development.subjects]
    table = pd.DataFrame(rows, development.subjects, features.epoch_index(data.signal).name)
    names = list(learner.fit(train, validation, FitContext(seed=0)).module.learned.names)
    assert names == list(rank_biomarkers(table, development.labels, data.target).index[:40])
    assert names != list(rank_biomarkers(table, train.labels, data.target).index[:40])
    assert chosen(learner)["init_args"]["rank_with_validation"]
    assert "rank_with_validation" not in chosen(small_fusion())["init_args"]


def test_a_recordings_vectors_are_computed_once_for_a_fit_and_once_for_a_prediction(data, monkeypatch):
    computed, inputs = [], FusionModule._inputs
    monkeypatch.setattr(FusionModule, "_inputs", lambda module, own: computed.append(own) or inputs(module, own))
    train, validation, test = (role.select(role.subjects[:2]) for role in roles(data))
    small_fusion().fit(train, validation, FitContext(seed=0, trainer={"max_epochs": 1})).predict(test)
    assert len(computed) == len(set(computed)) == 6


class Killed(Exception):
    pass


@pytest.mark.parametrize(("score", "checkpoint"), [("encoder/epoch", "encoder/last.ckpt"), ("epoch", "last.ckpt")])
def test_a_fit_stopped_in_either_stage_resumes_to_the_same_model(data, fitted, tmp_path, score, checkpoint):
    def stop(values):
        if values.get(score) == 2:
            raise Killed

    train, validation, test = roles(data)
    with pytest.raises(Killed):
        small_fusion().fit(train, validation, FitContext(seed=0, folder=tmp_path, log=stop))
    logged = []
    context = FitContext(seed=0, folder=tmp_path, log=logged.append, ckpt_path=tmp_path / checkpoint)
    resumed = small_fusion().fit(train, validation, context)
    assert logged[0][score] == 2
    np.testing.assert_array_equal(resumed.predict(test).outputs, fitted[0].predict(test).outputs)


@pytest.mark.parametrize(("target", "k"), [(THREE, 96), (SCORE, 8), (BINARY, 0)])
def test_other_targets_and_no_biomarkers_work(target, k, tmp_path):
    data = make_dataset(tmp_path, n_subjects=30, effect=2, target=target)
    train, validation, test = roles(data)
    learner = small_fusion(k=k)
    learner.fit(train, validation, FitContext(seed=0)).save(tmp_path)
    model = learner.load(tmp_path)
    assert bool(model.selection().selected) == bool(k)
    assert headline(model.predict(test), data.labels, target) > 0.7


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE])
def test_the_ranking_is_scipys_and_skips_what_does_not_vary(target):
    rng = np.random.default_rng(0)
    labels = pd.Series(rng.random(30) if target.is_regression else np.arange(30) % len(target.classes))
    table = pd.DataFrame(rng.normal(size=(30, 5)) + np.outer(labels, range(5))).assign(flat=1.0, absent=np.nan)
    ranked = rank_biomarkers(table, labels, target)
    groups = [table[2][labels == label] for label in range(len(target.classes))]
    test = {BINARY: stats.mannwhitneyu, THREE: stats.kruskal, SCORE: lambda: stats.spearmanr(table[2], labels)}[target]
    assert ranked[2] == pytest.approx(test(*groups).pvalue)
    assert ranked.is_monotonic_increasing
    assert set(ranked.index) == set(range(5))


def test_eegpt_embeds_only_the_epochs_used_once_and_refuses_other_weights(tmp_path, monkeypatch):
    signal = make_signal(("Fp1", "Fp2", "O1", "O2"), sfreq=256.0, n_times=256)
    data = make_dataset(tmp_path / "cache", n_subjects=4, signal=signal)
    state = RandomEEGPT().frozen(signal).network.state_dict()
    save_file(state, path := tmp_path / "model.safetensors")
    learner = small_fusion(encoder=PretrainedEEGPT(weights=path), epochs_per_recording=2)
    [recording] = data.recordings["s000"]

    learner.check(data, {})
    for [each] in data.recordings.values():
        learner.prepare(each, signal, {})
    assert [np.load(file).shape for file in recording.folder.glob("embeddings-*.npy")] == [(2, 512)]
    with monkeypatch.context() as patch:
        patch.setattr("eegdx.training.batches.epochs.embed_epochs", None)
        learner.fit(data, data.select([]), FitContext(seed=0)).save(tmp_path / "fold")
        assert len(learner.load(tmp_path / "fold").predict(data).epoch_rows) == 8
    assert sum(file.stat().st_size for file in (tmp_path / "fold").iterdir()) < 1e6

    save_file(state | {"target_encoder.norm.bias": torch.ones(512)}, path)
    with pytest.raises(UserError, match="was trained on EEGPT with the weights"):
        learner.load(tmp_path / "fold")
    learner.prepare(recording, signal, {})
    first, second = (np.load(file) for file in recording.folder.glob("embeddings-*.npy"))
    np.testing.assert_allclose(np.abs(first - second), 1, atol=1e-4)
    path.unlink()


def test_settings_that_cannot_work_stop_at_once(data, tmp_path):
    with pytest.raises(UserError, match="not a file"):
        small_fusion(encoder=PretrainedEEGPT(weights=tmp_path / "absent.ckpt")).check(data, {})
    with pytest.raises(UserError, match="at most 96"):
        small_fusion(k=97).check(data, {})
    with pytest.raises(UserError, match="learning_rate"):
        small_fusion(learning_rate=0)


def test_settings_round_trip_and_name_the_control():
    for learner in (small_fusion(), control := replace(small_fusion(), encoder=RandomEEGPT())):
        assert describe(parse(Learner, describe(learner))) == describe(learner)
    assert list(control.caveats()) == ["random-weight control"]
    assert "random-weight control" in control.in_words({})
    assert not small_fusion(encoder=PretrainedEEGPT()).caveats()
