"""ONNX files are run by ONNX Runtime on clean epochs, and compared with what the trained model predicts."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy.special import softmax
from torch import nn

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.training import EpochModule
from eegdx.training.encoders import RandomEEGPT
from eegdx.training.onnx import as_onnx
from tests.datasets import BINARY, make_dataset, make_signal
from tests.fusion import small_fusion
from tests.networks import fit, small_learner
from tests.running import ROOT

pytestmark = pytest.mark.slow
BRIEFLY = {"max_epochs": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("epochs"))


def epochs_of(data):
    return np.array(data.recordings[data.subjects[-1]][0].epochs(), np.float32)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("EEGNet", {}), ("EEGConformer", {"num_layers": 1}), ("CompactConformer", {"num_layers": 1}), ("CNN1D", {})],
)
def test_every_network_runs_as_in_torch_on_any_batch_and_names_no_path(data, name, arguments):
    model = fit(small_learner(network=Component(f"eegdx.models.{name}", arguments)), data, trainer=BRIEFLY)
    module, epochs = model.lightning_module(data.signal), epochs_of(data)
    content = as_onnx(module, {})
    session = onnxruntime.InferenceSession(content)
    for count in (1, 3, 8):
        [logits] = session.run(["outputs"], {"microvolts": epochs[:count]})
        np.testing.assert_allclose(logits, module(torch.from_numpy(epochs[:count])).detach(), atol=1e-4, rtol=0)
    predicted = model.predict(data.select(data.subjects[-1:])).outputs[0]
    np.testing.assert_allclose(softmax(logits, 1).mean(0), predicted, atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["channels"]) == list(data.signal.ch_names)
    for private in (str(ROOT), sys.prefix, "site-packages"):
        assert private.encode() not in content
    # Three given bytes turn up by chance among a hundred thousand weights.
    without_weights = onnx.load_from_string(content)
    for tensor in without_weights.graph.initializer:
        tensor.ClearField("raw_data")
    assert b".py" not in without_weights.SerializeToString()


def test_a_value_comes_in_the_targets_units(tmp_path):
    data = make_dataset(tmp_path, target=Target("age", "regression", ()))
    data.labels[:] = 40 + 10 * data.labels
    model = fit(small_learner(network=Component("eegdx.models.CNN1D")), data, trainer=BRIEFLY)
    session = onnxruntime.InferenceSession(as_onnx(model.lightning_module(data.signal), {}))
    [values] = session.run(None, {"microvolts": epochs_of(data)})
    assert values.mean() == pytest.approx(model.predict(data.select(data.subjects[-1:])).predicted[0], abs=1e-4)
    assert 30 < values.mean() < 70


@pytest.mark.parametrize("k", [0, 3])
def test_a_stored_fusion_model_holds_its_encoder(data, tmp_path, k):
    learner = small_fusion(k=k)
    fit(learner, data, trainer=BRIEFLY).save(tmp_path)
    model = learner.load(tmp_path)
    module = model.lightning_module(data.signal)
    session = onnxruntime.InferenceSession(as_onnx(module, {}))
    inputs = {"microvolts": epochs_of(data)}
    if k:
        inputs["biomarkers"] = module.measured(data.recordings[data.subjects[-1]])[1].astype(np.float32)
    [logits] = session.run(None, inputs)
    predicted = model.predict(data.select(data.subjects[-1:])).outputs[0]
    np.testing.assert_allclose(softmax(logits, 1).mean(0), predicted, atol=1e-4)
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["biomarkers"])) == k


def test_a_pretrained_encoder_is_exported_with_its_own_scaling():
    module = EpochModule("eegdx.models.FusionHead", encoder=RandomEEGPT())
    module.build(make_signal(sfreq=256.0, n_times=256), BINARY)
    session = onnxruntime.InferenceSession(as_onnx(module.eval(), {}))
    microvolts = 30 * torch.randn(3, 8, 256, generator=torch.Generator().manual_seed(0))
    [logits] = session.run(None, {"microvolts": microvolts.numpy()})
    np.testing.assert_allclose(logits, module(microvolts).detach(), atol=1e-4, rtol=0)


class Branching(nn.Module):
    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.head = nn.Linear(n_chans, n_outputs)

    def forward(self, x):
        return self.head(x.mean(-1) if x.max() > 100 else x.std(-1))


class Unfaithful(Branching):
    def forward(self, x):
        return self.head(x.std(-1)) + (0.01 if torch.compiler.is_exporting() else 0.0)


@pytest.mark.parametrize(("network", "cause"), [(Branching, "cannot translate"), (Unfaithful, "differs from torch")])
def test_a_network_that_would_be_exported_wrongly_is_refused(data, network, cause, capfd):
    module = EpochModule(network(data.signal.n_chans, 2))
    module.build(data.signal, data.target)
    with pytest.raises(UserError, match=cause):
        as_onnx(module.eval(), {})
    assert capfd.readouterr() == ("", "")
