"""Our EEGNet and EEGConformer against Braindecode's."""

import braindecode.models
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import eegdx.models
from eegdx.models import CompactConformer, EEGConformer, EEGNet, cpu_attention, cpu_kernels, paths
from eegdx.models.cpu_layers import LEVELS, Dropout, random_levels

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def twins(ours, theirs, dtype=torch.float64):
    """Weights far from their initial values, so that no 0 or 1 hides a mistake and the max-norm bites."""
    ours, theirs = ours.to(dtype), theirs.to(dtype)
    with torch.no_grad():
        for weight in theirs.parameters():
            weight.add_(0.25 * torch.randn_like(weight))
    ours.load_state_dict(theirs.state_dict())
    for layer in (*ours.modules(), *theirs.modules()):
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    return ours, theirs


def assert_same(ours, theirs, x, tolerance=1e-9):
    for training in (True, True, False):
        results = []
        for network in (ours, theirs):
            signals = x.clone().requires_grad_()
            network.train(training).zero_grad()
            outputs = network(signals)
            outputs.sin().sum().backward()
            gradients = {name: weight.grad for name, weight in network.named_parameters()}
            results.append((outputs, signals.grad, gradients, network.state_dict()))
        assert_close(*results, rtol=tolerance, atol=tolerance)
    with torch.no_grad():
        assert_close(ours(x), theirs(x), rtol=tolerance, atol=tolerance)


@settings(max_examples=15)
@example(n_chans=19, n_times=256, kernel_length=64, depthwise=16, F1=8, D=2)
@example(n_chans=2, n_times=33, kernel_length=125, depthwise=16, F1=2, D=1)
@given(
    n_chans=st.integers(1, 9),
    n_times=st.integers(32, 150),
    kernel_length=st.integers(1, 70),
    depthwise=st.integers(1, 16),
    F1=st.integers(1, 4),
    D=st.integers(1, 3),
)
def test_eegnet_has_braindecodes_outputs_gradients_and_running_statistics(
    n_chans, n_times, kernel_length, depthwise, F1, D
):
    torch.manual_seed(0)
    arguments = {"n_chans": n_chans, "n_outputs": 3, "n_times": n_times, "F1": F1, "D": D, "F2": 5}
    arguments |= {"kernel_length": kernel_length, "depthwise_kernel_length": depthwise, "batch_norm_momentum": 0.3}
    x = torch.randn(4, n_chans, n_times, dtype=torch.float64).cumsum(-1) / 5 + 0.7
    assert_same(*twins(EEGNet(**arguments), braindecode.models.EEGNet(**arguments)), x)


@pytest.mark.parametrize(
    "build",
    [
        lambda: EEGNet(3, 2, 101, kernel_length=13, depthwise_kernel_length=5, pool1_kernel_size=3),
        lambda: CompactConformer(3, 2, 101, F1=4, num_layers=1),
    ],
)
def test_the_cpus_loops_equal_the_torch_layers_that_other_devices_use(build, monkeypatch):
    torch.manual_seed(0)
    with_loops, with_layers = twins(build(), build())
    real = cpu_kernels.can_run
    own = set(with_loops.modules())
    monkeypatch.setattr(cpu_kernels, "can_run", lambda x, norm, *others: norm in own and real(x, norm, *others))
    assert_same(with_loops, with_layers, torch.randn(4, 3, 101, dtype=torch.float64) + 0.7)


PAIRS = {
    "EEGNet": {"n_times": 101, "batch_norm_momentum": 0.1},
    "EEGConformer": {"n_times": 160, "num_layers": 1, "att_drop_prob": 0.0},
}


def ours_and_braindecodes(name):
    torch.manual_seed(0)
    arguments = PAIRS[name] | {"n_chans": 3, "n_outputs": 2}
    pair = twins(*(getattr(package, name)(**arguments) for package in (eegdx.models, braindecode.models)))
    return *pair, torch.randn(4, 3, arguments["n_times"], dtype=torch.float64) + 0.7


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if not function.is_view and function.namespace == "aten":
            self.names.append(str(function))
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("name", PAIRS)
def test_the_plain_path_is_braindecodes(name):
    with paths.using("plain"):
        assert_same(*ours_and_braindecodes(name))


@pytest.mark.parametrize("name", PAIRS)
def test_a_gpu_launches_about_as_few_operations_as_for_braindecode(name):
    def launches(network):
        with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
            signals = torch.empty(x.shape, dtype=x.dtype, device="cuda")
            weights = {key: torch.empty_like(value, device="cuda") for key, value in network.state_dict().items()}
            with Operations() as operations:
                torch.func.functional_call(network, weights, signals)
        return len(operations.names)

    ours, theirs, x = ours_and_braindecodes(name)
    assert launches(ours) <= launches(theirs) + 5
    with paths.using("fast"):
        assert launches(ours) > launches(theirs) + 5


@pytest.mark.parametrize("name", PAIRS)
def test_an_export_takes_any_batch_size_and_needs_no_fft(name):
    ours, _, x = ours_and_braindecodes(name)
    program = torch.export.export(ours.eval(), (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert "fft" not in str(program.graph)
    assert_close(program.module()(x[:3]), ours(x[:3]))


def test_every_batch_norm_of_eegnet_is_synchronised(monkeypatch):
    """Torch synchronises only on GPUs. Here each norm is joined by a second rank, whose batch is larger in scale."""

    def with_second_rank(norm, x):
        return torch.nn.BatchNorm2d.forward(norm, torch.cat([x, 3 * x + 1]))[: len(x)]

    monkeypatch.setattr(torch.nn.SyncBatchNorm, "forward", with_second_rank)
    *pair, x = ours_and_braindecodes("EEGNet")
    assert_same(*map(torch.nn.SyncBatchNorm.convert_sync_batchnorm, pair), x)


def test_a_kernel_runs_where_nothing_can_be_cached():
    exec("def double(x): x *= 2", defined := {})  # Like a read-only installation, it gives Numba no folder.
    cpu_kernels.kernel(defined["double"])(*cpu_kernels.arrays(x := torch.ones(1)))
    assert x.item() == 2


def test_eegnet_agrees_in_float32():
    torch.manual_seed(0)
    arguments = {"n_chans": 19, "n_outputs": 2, "n_times": 256, "batch_norm_momentum": 0.1}
    pair = twins(EEGNet(**arguments), braindecode.models.EEGNet(**arguments), torch.float32)
    assert_same(*pair, torch.randn(8, 19, 256), tolerance=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n_times": 99, "num_heads": 1},
        {"n_times": 163, "filter_time_length": 8, "pool_time_length": 10, "pool_time_stride": 4, "num_heads": 8},
        {"n_times": 131, "n_filters_time": 6, "pool_time_length": 5, "pool_time_stride": 7, "num_heads": 2},
    ],
)
def test_conformer_has_braindecodes_outputs_gradients_and_running_statistics(changes):
    torch.manual_seed(0)
    arguments = {"n_chans": 5, "n_outputs": 3, "n_times": 160, "num_layers": 2, "att_drop_prob": 0.0} | changes
    pair = twins(EEGConformer(**arguments), braindecode.models.EEGConformer(**arguments))
    assert_same(*pair, torch.randn(4, 5, arguments["n_times"], dtype=torch.float64))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 2e-4)])
@pytest.mark.parametrize(("n_tokens", "width", "spread"), [(61, 4, 1), (131, 5, 1), (7, 1, 8)])
def test_attention_with_dropout_is_torchs_under_the_same_mask(n_tokens, width, spread, dtype, tolerance, monkeypatch):
    """With a spread of 8, the scores' exponentials would overflow in float32."""
    torch.manual_seed(0)
    drawn = []

    def remember(shape):
        drawn.append(random_levels(shape))
        return drawn[0]

    monkeypatch.setattr(cpu_attention, "random_levels", remember)
    projected = (spread * torch.randn(2, n_tokens, 3, 3, width, dtype=dtype)).requires_grad_()
    ours = cpu_attention.attend(projected, LEVELS // 4)

    kept = torch.from_numpy(drawn[0] >= LEVELS // 4).mT.flatten(2, 3)[:, :, :n_tokens]
    queries, keys, values = projected.double().permute(2, 0, 3, 1, 4)
    weights = (queries @ keys.mT / width**0.5).softmax(-1) * kept / 0.75
    expected = (weights @ values).transpose(1, 2).to(dtype)
    given = torch.randn_like(ours)
    results = [(mixed, torch.autograd.grad(mixed, projected, given)) for mixed in (ours, expected)]
    assert_close(*results, rtol=tolerance, atol=tolerance * spread)
    assert kept.double().mean() == pytest.approx(0.75, abs=0.06)


def test_attention_in_prediction_takes_a_few_epochs_at_a_time(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(cpu_attention, "_WEIGHTS_AT_ONCE", 2 * 3 * 9 * 9)
    projected = torch.randn(5, 9, 3, 3, 4)
    expected = torch.nn.functional.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4)).transpose(1, 2)
    with torch.no_grad():
        assert_close(cpu_attention.attend(projected, 0), expected)


@pytest.mark.parametrize("name", ["EEGNet", "EEGConformer"])
def test_a_nan_reaches_the_outputs(name):
    ours, _, x = ours_and_braindecodes(name)
    x[0, 0, 50] = torch.nan
    with torch.no_grad():
        assert ours.eval()(x).isnan().any(1).tolist() == [True, False, False, False]
    assert ours.train()(x).isnan().all()


def test_a_watched_layer_runs_in_prediction():
    ours, theirs, x = ours_and_braindecodes("EEGNet")
    seen = []
    for network in (ours, theirs):
        for layer in (network.elu_1, network.conv_separable_depth):
            layer.register_forward_hook(lambda _, __, outputs: seen.append(outputs))
        with torch.no_grad():
            network.eval()(x)
    assert_close(seen[:2], seen[2:])


@pytest.mark.parametrize("ours", [EEGNet, EEGConformer])
def test_trained_weights_move_to_braindecode(ours):
    torch.manual_seed(0)
    shape = {"n_chans": 4, "n_outputs": 2, "n_times": 128}
    trained, theirs = ours(**shape), getattr(braindecode.models, ours.__name__)(**shape)
    x = torch.randn(8, 4, 128)
    trained(x).square().sum().backward()
    torch.optim.Adam(trained.parameters(), 0.01).step()
    theirs.load_state_dict(trained.state_dict())
    assert_close(theirs.eval()(x), trained.eval()(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("share", [0.1, 0.25, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    layer, x = Dropout(share), torch.ones(101, 7, 1, 301)
    kept = layer(x)
    assert kept.mean() == pytest.approx(1, abs=0.03)
    assert kept.eq(0).float().mean((0, 2, 3)).tolist() == pytest.approx([share] * 7, abs=0.01)
    assert (kept[..., 1:] + kept[..., :-1]).eq(0).float().mean() == pytest.approx(share**2, abs=0.01)
    assert torch.equal(layer.eval()(x), x)
