"""What every network must do, whoever wrote it."""

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from scipy.signal import freqz
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.models import CNN1D, EEGNet
from eegdx.models.network import Embedding, Network
from tests.datasets import BINARY, make_signal

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

NETWORKS = [
    *(f"eegdx.models.{name}" for name in ("EEGNet", "EEGConformer", "CompactConformer", "CNN1D")),
    *(f"braindecode.models.{name}" for name in ("EEGNet", "ShallowFBCSPNet")),
    *(f"tests.networks.{name}" for name in ("LogPower", "Subclass")),
]
SIGNAL = make_signal(n_times=131)


def build(name, target=BINARY, signal=SIGNAL, **arguments):
    torch.manual_seed(0)
    return Network(Component(name, arguments), signal, target)


@pytest.mark.parametrize("target", [Target("age", "regression"), Target("group", "classification", tuple("abc"))])
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.slow
def test_contract(name, target):
    network, x = build(name, target), torch.randn(5, 8, 131)
    network(x).square().sum().backward()
    trained = [weight for key, weight in network.named_parameters() if "unused" not in key]
    assert all(weight.grad.isfinite().all() for weight in trained)

    outputs = network.eval()(x)
    assert outputs.shape == (5, target.n_outputs)
    assert_close(network(x[3:4]), outputs[3:4], rtol=1e-4, atol=1e-5)

    twin = Network(Component(name), SIGNAL, target).eval()
    twin.load_state_dict(network.state_dict())
    assert torch.equal(twin(x), outputs)

    # The outputs are the last layer's linear function of the embedding.
    last = getattr(network.body, "final_layer", None) or network.body.head
    weight, bias = sorted(last.parameters(), key=lambda parameter: -parameter.ndim)
    assert_close(Embedding(network)(x) @ weight.flatten(1).T + bias, outputs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS[:4])
def test_integrated_gradients_are_complete(name):
    network, x = build(name).eval(), 3 * torch.randn(1, 8, 131)
    difference = (network(x) - network(0 * x))[0, 1].item()
    assert IntegratedGradients(network).attribute(x, target=1).sum().item() == pytest.approx(difference, rel=0.02)


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (lambda: EEGNet(8, 1, 500), 1473),
        (lambda: EEGNet(8, 1, 500, F1=16, F2=32), 3457),
        (lambda: CNN1D(8, 1, base_filters=8), 4817),
        (lambda: CNN1D(8, 1, base_filters=32), 63809),
    ],
)
def test_published_numbers_of_parameters(network, count):
    assert sum(weight.numel() for weight in network().parameters()) == count


@pytest.mark.parametrize("sfreq", [64.0, 128.0, 256.0])
def test_eegnets_first_filters_cover_the_eeg_bands_at_the_signals_rate(sfreq):
    network = build("eegdx.models.EEGNet", signal=make_signal(sfreq=sfreq), kernel_length=int(sfreq / 2))
    hertz = np.arange(2, min(45, 0.45 * sfreq))
    filters = network.body.conv_temporal.weight.detach().flatten(1).numpy()
    gains = np.abs([freqz(taps, worN=[*hertz, 0.49 * sfreq], fs=sfreq)[1] for taps in filters])
    gains /= gains.max(axis=1, keepdims=True)
    assert gains[:, :-1].max(axis=0).min() > 0.5
    assert gains[:, -1].max() < 0.1
    assert gains[:4, :-1][:, hertz > 18].max() < 0.1, "Half of the filters are for the slow rhythms."


@pytest.mark.parametrize(("kernel_length", "is_random"), [(49, True), (50, False)])
def test_filters_under_half_a_second_start_at_random(kernel_length, is_random):
    default, random = (
        build("eegdx.models.EEGNet", kernel_length=kernel_length, **arguments).body.conv_temporal.weight
        for arguments in ({}, {"band_pass_start": False})
    )
    assert torch.equal(default, random) == is_random


def test_a_stored_config_of_eegnet_starts_at_the_signals_own_rate():
    stored, signal = Component("eegdx.models.EEGNet", {"kernel_length": 128}).describe(), make_signal(sfreq=256.0)
    first, again = (
        build("eegdx.models.EEGNet", signal=signal, **arguments).body.conv_temporal.weight
        for arguments in ({"kernel_length": 128}, stored["init_args"])
    )
    assert torch.equal(first, again)


@pytest.mark.parametrize("name", [*NETWORKS[:4], "braindecode.models.ShallowFBCSPNet"])
def test_epochs_that_are_too_short_are_refused(name):
    with pytest.raises(UserError, match=name):
        build(name, signal=make_signal(n_times=4))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("torch.nn.Identity", {}, r"returns \(2, 8, 131\)"),
        ("eegdx.models.EEGNet", {"F3": 1}, "no argument 'F3'"),
        ("eegdx.models.EEGNet", {"n_chans": 3}, "fails on a batch"),
        ("pathlib.Path", {}, "not a Module"),
    ],
)
def test_wrong_networks_are_refused(name, arguments, message):
    with pytest.raises(UserError, match=message):
        build(name, **arguments)
