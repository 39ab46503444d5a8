"""What happens on GPUs, shown with stand-ins for their properties and with fake CUDA tensors."""

import logging
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from eegdx.analyses.narration import decoding
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import FitContext
from eegdx.learning.importance import Gradients
from eegdx.training import EpochDataModule, EpochModule, FineTuningLearner, FusionLearner, FusionModule, devices
from tests.datasets import make_dataset
from tests.fusion import small_fusion
from tests.networks import SMALL

CUDA = torch.device("cuda", 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=8)


@pytest.fixture
def gpus(monkeypatch):
    def install(count=1, capability=9, gigabytes=24, error=None):
        properties = SimpleNamespace(total_memory=gigabytes * 2**30)
        answers = {"is_available": True, "device_count": count, "get_device_capability": (capability, 0)}
        for name, value in (answers | {"get_device_name": "Card", "get_device_properties": properties}).items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
        monkeypatch.setattr(
            torch, "ones", lambda _, device: Mock(side_effect=error if device.type == "cuda" else None)()
        )
        forget()

    def forget():
        devices.fault_of.cache_clear()
        devices._cuda_by_default.cache_clear()

    yield install
    forget()


@pytest.mark.parametrize(
    ("capability", "arguments", "expected"),
    [
        (8, {}, "Card (cuda:0), at precision bf16-mixed"),
        (7, {}, "Card (cuda:0), at precision 32-true"),
        (9, {"precision": 32, "devices": [1]}, "Card (cuda:1), at precision 32-true"),
        (9, {"accelerator": "cpu"}, "the CPU, at precision 32-true"),
    ],
)
def test_mixed_precision_is_the_default_where_a_gpu_computes_in_bf16(capability, arguments, expected, gpus):
    gpus(2, capability)
    assert devices.in_words(arguments) == expected


def test_pretrained_encoders_keep_float32_unless_the_precision_is_named(gpus):
    gpus()
    for learner in (FusionLearner(), FineTuningLearner()):
        found = [devices.placement(learner.trainers(given)[0]).precision for given in ({}, {"precision": "auto"})]
        assert found == ["32-true", "bf16-mixed"]


def test_a_gpu_without_kernels_is_passed_over_or_refused(gpus, caplog):
    gpus(error=RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore."))
    assert devices.placement({}) == ([devices.CPU], "32-true")
    assert "no kernel image" in caplog.text
    with pytest.raises(UserError, match=r"no kernel image.*accelerator to cpu"):
        devices.placement({"accelerator": "cuda"})


@pytest.mark.parametrize(("count", "gigabytes", "workers"), [(1, 8, 1), (1, 24, 2), (2, 80, 16)])
def test_workers_share_a_gpu_as_its_memory_allows(count, gigabytes, workers, gpus):
    gpus(count, gigabytes=gigabytes)
    assert (devices.most_workers({}), devices.most_workers({"accelerator": "cpu"})) == (workers, None)


@pytest.mark.parametrize("when", ["loading", "writing"])
def test_a_language_model_that_does_not_fit_runs_on_the_cpu(when, gpus, monkeypatch, caplog):
    def step(stage, device):
        if stage == when and device == CUDA:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return device

    gpus()
    monkeypatch.setattr(decoding, "_TOO_LARGE", set())
    monkeypatch.setattr(decoding, "load", load := Mock(side_effect=lambda *given: step("loading", given[2])))
    with caplog.at_level(logging.WARNING):
        assert [decoding.with_decoder("m", None, {}, lambda d: step("writing", d).type) for _ in "ab"] == ["cpu"] * 2
    assert [call.args[2].type for call in load.call_args_list] == ["cuda", "cpu", "cpu"]
    assert caplog.text.count("does not fit on Card") == 1


def on_fake_cuda(module):
    for layer in module.modules():
        for held in (layer._parameters, layer._buffers):
            held.update({k: torch.empty(v.shape, dtype=v.dtype, device=CUDA) for k, v in held.items() if v is not None})
    return module


def to_fake_cuda(batch):
    fakes = {
        k: torch.empty(v.shape, dtype=v.dtype, device=CUDA) for k, v in batch._asdict().items() if torch.is_tensor(v)
    }
    return batch._replace(**fakes)


@pytest.mark.parametrize("name", ["EEGNet", "EEGConformer", "CompactConformer", "CNN1D", "fusion"])
def test_every_step_keeps_its_tensors_on_the_gpu(name, data):
    fold = EpochDataModule(data.select(data.subjects[:6]), test=data.select(data.subjects[6:]), batch_size=4)
    module = EpochModule(
        SMALL if name == "fusion" else Component(f"eegdx.models.{name}"), adversary={"confounds": ["age"]}
    )
    module.adapt(fold)
    if name == "fusion":
        (module := FusionModule(module, k=4)).learn(fold, "32-true")
        module.adapt(fold)
    training, testing = next(iter(fold.train_dataloader())), next(iter(fold.test_dataloader()))
    inputs = [part for part, _ in module.attribution_inputs(fold.test, fold.test.subjects[0], 2)]
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        assert on_fake_cuda(module).training_step(to_fake_cuda(training)).device == CUDA
        assert module.eval().test_step(to_fake_cuda(testing))["outputs"].device == devices.CPU
        fakes = [torch.empty(part.shape, device=CUDA) for part in inputs]
        assert module(*fakes).device == module.by_channel(fakes).device == CUDA
        with pytest.raises(RuntimeError, match="device"):
            module.test_step(testing)


class NoDoubles(TorchDispatchMode):
    """Apple's GPUs have no float64. Plain numbers may start as such, if they are converted before they are used."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        assert getattr(result, "dtype", None) != torch.float64 or "lift_fresh" in str(function), function
        return result


def test_attribution_asks_for_no_float64(data):
    model = small_fusion().fit(data, data.select([]), FitContext(seed=0, trainer={"max_epochs": 1}))
    with NoDoubles():
        found = model.channel_importance(data.select(data.subjects[:1]), Gradients(epochs_per_subject=1, tolerance=0.5))
        with pytest.raises(AssertionError):
            torch.ones(1).double()
    assert len(found.values) == 8
