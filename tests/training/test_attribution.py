from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from torch import nn

from eegdx.core.config.components import Component
from eegdx.core.io.files import read_json
from eegdx.data.target import Target
from eegdx.learning import FitContext
from eegdx.learning.importance import Gradients
from eegdx.training import EpochModule
from eegdx.training.trained import NeuralModel
from tests.datasets import BINARY, make_dataset
from tests.networks import SMALL

THREE = Target("diagnosis", "classification", ("a", "b", "c"))
SCORE = Target("score", "regression")


class Linear(nn.Module):
    def __init__(self, n_chans, n_times, n_outputs, flaw=None):
        super().__init__()
        self.flaw, self.dropout, self.layer = flaw, nn.Dropout(0.5), nn.Linear(n_chans * n_times, n_outputs)

    def forward(self, x):
        if self.flaw == "detached":
            x = x.detach()
        if self.flaw == "steps":
            x = x.round()
        if self.flaw == "steep":
            x = (30 * x).tanh()
        return self.layer(self.dropout(x.flatten(1)))


def model_for(data, architecture=None, seed=0, **arguments):
    torch.manual_seed(seed)
    module = EpochModule(architecture or Linear(8, 200, data.target.n_outputs, **arguments))
    module.build(data.signal, data.target)
    module.network.scaling.channel_mean.fill_(1.0)
    module.network.scaling.channel_std.fill_(10.0)
    return NeuralModel(module.eval(), {})


def callback(folder, **settings):
    return Component("eegdx.training.IntegratedGradientsCallback", {"folder": folder, **settings})


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE])
def test_a_linear_network_gets_weight_times_input_even_if_left_in_train_mode(tmp_path, target):
    data = make_dataset(tmp_path, n_subjects=3, target=target, n_epochs=6)
    model, unit = model_for(data), 7.0 if target.is_regression else 1.0
    network = model.module.train().network
    network.scaling.target_std.fill_(unit)
    weights = network.body.layer.weight.detach().numpy().reshape(-1, 8, 200)
    weights = {1: weights, 2: weights[1:] - weights[:1], 3: weights - weights.mean(0)}[len(weights)]
    epochs = np.array([own[0].epochs() for own in data.recordings.values()])

    for cap, chosen in ((None, slice(None)), (2, [0, 3])):
        found = model.channel_importance(data, Gradients(epochs_per_subject=cap))
        expected = unit * np.abs((epochs[:, chosen, None] - 1) / 10 * weights).mean((0, 1, 2, 4))
        assert list(found.values) == list(data.signal.ch_names)
        np.testing.assert_allclose(list(found.values.values()), expected, rtol=1e-4)
        assert found.error < 1e-4


def test_steps_are_doubled_until_the_attributions_are_complete(tmp_path):
    data = make_dataset(tmp_path, n_subjects=2)
    model = model_for(data, flaw="steep")
    rough = model.channel_importance(data, Gradients(steps=2, tolerance=0.99))
    fine = model.channel_importance(data, Gradients(steps=2, tolerance=0.01))
    assert fine.error < 0.01 < 0.1 < rough.error


@pytest.mark.parametrize(("flaw", "reason"), [("detached", "gradient"), ("steps", "miss the change")])
def test_wrong_attributions_are_withheld_and_the_fold_keeps_its_predictions(tmp_path, flaw, reason):
    data = make_dataset(tmp_path, n_subjects=2)
    model, logged = model_for(data, flaw=flaw), {}
    tested = model.test(
        data.blinded(), FitContext(seed=0, folder=tmp_path, callbacks=[callback(tmp_path)], log=logged.update)
    )
    record = Gradients().load(tmp_path)
    np.testing.assert_array_equal(tested.outputs, model.predict(data).outputs)
    assert reason in record["failure"]
    assert not record["importance"]
    assert not logged


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("CUDNN_STATUS_ALLOC_FAILED")]
)
def test_a_passing_failure_is_never_stored(error, tmp_path, monkeypatch):
    data = make_dataset(tmp_path, n_subjects=2)
    model = model_for(data)
    monkeypatch.setattr("eegdx.training.attribution._integrated", Mock(side_effect=error))
    assert len(model.test(data, FitContext(seed=0, folder=tmp_path, callbacks=[callback(tmp_path)])).subjects) == 2
    assert Gradients().load(tmp_path) is None
    with pytest.raises(type(error)):
        model.channel_importance(data, Gradients())


def test_the_later_of_two_networks_logs_their_agreement_in_that_fold(tmp_path):
    data, settings = make_dataset(tmp_path, n_subjects=2), Gradients(epochs_per_subject=2)

    def logged_by(name, partner, fold, seed):
        logged, model = {}, model_for(data, SMALL, seed)
        places = {"folder": tmp_path / name / fold, "partners": {partner: tmp_path / partner / fold}}
        callbacks = [Component("eegdx.training.AgreementCallback", asdict(settings) | places)]
        model.test(data, FitContext(seed=0, folder=tmp_path / name / fold, callbacks=callbacks, log=logged.update))
        return logged

    first, second, elsewhere = logged_by("a", "b", "0", 0), logged_by("b", "a", "0", 1), logged_by("b", "a", "1", 1)
    channels = [[each[f"ig/{name}"] for name in data.signal.ch_names] for each in (first, second)]
    assert "cma/b" not in first
    assert "cma/a" not in elsewhere
    assert second["cma/a"] == pytest.approx(spearmanr(*channels).statistic)
    [saved] = tmp_path.glob("*/*/agreement-*.json")
    assert read_json(saved)["a"]["spearman"] == pytest.approx(second["cma/a"])
    assert Gradients().load(tmp_path / "a" / "0") is None
