"""What happens on GPUs, shown with stand-ins for their properties and with fake CUDA tensors."""

import logging
import os
from unittest.mock import Mock

import pytest
import torch
from lightning.pytorch.accelerators import CUDAAccelerator
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from eegdx.analyses.narration import decoding
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import FitContext
from eegdx.learning.importance import Gradients
from eegdx.training import EpochDataModule, EpochModule, FineTuningLearner, FusionLearner, FusionModule, devices
from eegdx.training.running import ranks
from tests.datasets import make_dataset
from tests.fusion import small_fusion
from tests.gpus import gpus
from tests.networks import SMALL

__all__ = ["gpus"]
CUDA = torch.device("cuda", 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), n_subjects=8)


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


@pytest.mark.parametrize(
    ("architecture", "capability", "expected"),
    [("gfx906:xnack-", 9, "32-true"), ("gfx1030", 10, "32-true"), ("gfx90a:sramecc+", 9, "bf16-mixed")],
)
def test_amds_gpus_get_mixed_precision_by_their_architecture(architecture, capability, expected, gpus):
    gpus(capability=capability, amd=architecture)
    assert devices.placement({}).precision == expected


@pytest.mark.parametrize(
    ("wanted", "taken"), [(1, [0, 1, 2, 3, 0]), (4, [0, 1, 2, 3, 0]), ([1, 3], [1, 3, 1, 3, 1]), ([2], [2] * 5)]
)
def test_each_worker_takes_its_turn_and_opens_a_context_on_no_other_gpu(wanted, taken, gpus, monkeypatch):
    for worker, gpu in enumerate(taken):
        opened = gpus(4)
        monkeypatch.setenv("EEGDX_WORKER", str(worker))
        assert devices.inference_device({"devices": wanted}) == torch.device("cuda", gpu)
        assert opened == [gpu]


def test_one_gpu_of_each_model_is_tried(gpus):
    opened = gpus(4)
    torch.cuda.get_device_name.side_effect = lambda gpu: "Old" if gpu.index > 1 else "New"
    assert len(devices.placement({"devices": 4}).devices) == 4
    assert opened == [0, 2]


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_a_rank_touches_only_its_own_gpu_and_needs_no_nccl(has_nccl, backend, gpus, monkeypatch, tmp_path):
    opened = gpus(4)
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: opened.append(gpu.index))
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(torch.distributed, "init_process_group", meet := Mock())
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: meet.called)
    every = [torch.device("cuda", number) for number in range(4)]
    strategy = ranks.join(2, every, tmp_path / "ranks")
    assert meet.call_args.args[0] == strategy.process_group_backend == backend
    assert devices.placement({"devices": 4}).devices == every
    assert opened == [2]


def test_a_fit_does_not_renumber_the_gpus_of_later_workers(monkeypatch):
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    with devices.contained():
        CUDAAccelerator.set_nvidia_flags(0)
        assert "CUDA_DEVICE_ORDER" in os.environ
    assert "CUDA_DEVICE_ORDER" not in os.environ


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
