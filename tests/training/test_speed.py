"""Every path that is meant for GPUs trains, on the CPU, the model that the plain path trains."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch.testing import assert_close

from eegdx.core.config.components import Component
from eegdx.training import EpochDataModule, Speed
from tests.datasets import make_dataset
from tests.networks import SMALL, callback, fit, notes, small_learner

# In float32, Adam blows up the rounding errors in gradients that should be zero.
EXACT = {"max_epochs": 3, "precision": "64-true"}
CONFORMER = Component("eegdx.models.CompactConformer", {"F1": 4, "num_layers": 1, "patch_length": 25})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"))


def assert_equivalent(first, second, data, tolerance=1e-5):
    assert_close(first.predict(data).epoch_outputs, second.predict(data).epoch_outputs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("speed", [Speed(data_on_device=True), Speed(fused_optimizer=False)])
def test_data_on_the_device_and_the_fused_optimiser(speed, data, monkeypatch):
    monkeypatch.setattr("eegdx.training.batches.datamodules._HELD_BYTES", 0)
    plain, fast = (fit(small_learner(speed=choice), data, trainer=EXACT) for choice in (Speed(), speed))
    assert_equivalent(plain, fast, data)


@pytest.mark.parametrize("loader", ["train_dataloader", "val_dataloader", "test_dataloader"])
def test_a_gpu_gets_the_same_batches_pinned_and_one_ahead(loader, data, monkeypatch):
    gpu, pinned, chosen, second_is_ready = torch.device("cuda", 1), [], [], threading.Event()

    def pin(tensor):
        assert chosen == [(threading.current_thread(), gpu)]
        pinned.append(tensor.clone())
        if sum(part.ndim == 3 for part in pinned) == 2:
            second_is_ready.set()
        return pinned[-1]

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: chosen.append((threading.current_thread(), device)))
    fold = EpochDataModule(*(data.select(data.subjects[start : start + 4]) for start in (0, 4, 8)), batch_size=8)
    expected = list(getattr(fold, loader)())
    assert not pinned

    fold.trainer = Mock(current_epoch=0, global_rank=0, world_size=1, **{"strategy.root_device": gpu})
    batches = iter(getattr(fold, loader)())
    first = next(batches)
    assert second_is_ready.wait(10)
    for batch, plain in zip([first, *batches], expected, strict=True):
        assert_close(batch[:5], plain[:5], rtol=0, atol=0)
        assert {id(part) for part in batch if torch.is_tensor(part)} <= set(map(id, pinned))
    assert not chosen[0][0].is_alive()


@pytest.mark.parametrize("network", [SMALL, CONFORMER])
def test_bf16_learns_what_float32_learns(network, data):
    trainers = [{"max_epochs": 5, "precision": precision} for precision in ("auto", "bf16-mixed")]
    full, half = (fit(small_learner(network=network), data, trainer=own).predict(data).score for own in trainers)
    assert np.abs(full - half).max() < 0.05
    assert np.array_equal(full, half) == (network == SMALL), "on a CPU, only EEGNet stays in float32"
    assert roc_auc_score(data.labels, half) == 1


@pytest.mark.slow
def test_a_compiled_step_is_the_plain_one(data):
    """This backend traces forward and backward as the default one does, and needs no C++ compiler."""
    network = Component(SMALL.class_path, SMALL.init_args | {"drop_prob": 0.0})
    speed = Speed(compile={"backend": "aot_eager", "fullgraph": True})
    assert_equivalent(
        *(fit(small_learner(network=network, speed=s), data, trainer=EXACT) for s in (Speed(), speed)), data
    )


@pytest.mark.slow
def test_two_ranks_take_the_steps_of_one_process_and_resume(tmp_path):
    """The network has no batch norm or dropout, which are per rank. The odd number of epochs makes ranks repeat one."""
    data = make_dataset(tmp_path, n_epochs=7)
    learner, rows = small_learner(network=Component("tests.networks.LogPower"), patience=None), []
    single = fit(learner, data, n_validation=5, trainer=EXACT)
    context = {"n_validation": 5, "folder": tmp_path / "fold", "log": rows.append}
    ddp = EXACT | {"accelerator": "cpu", "devices": 2}
    with pytest.raises(RuntimeError, match="DDP rank"):
        fit(learner, data, trainer=ddp | {"callbacks": callback("Kill", number=1, by="SIGKILL")}, **context)
    model = fit(learner, data, trainer=ddp | {"callbacks": callback("Note", path=str(tmp_path / "notes"))}, **context)

    assert sorted((note["rank"], note["epoch"]) for note in notes(tmp_path / "notes")) == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    assert [row["epoch"] for row in rows] == [0, 1, 2]
    assert sorted(path.name for path in (tmp_path / "fold").iterdir()) == ["history.csv", "last.ckpt"]
    assert_equivalent(model, single, data)
    validation = data.select(data.subjects[16:21])
    expected = log_loss(validation.labels, model.predict(validation).score, sample_weight=validation.training_weights())
    assert rows[-1]["validation_loss"] == pytest.approx(expected, rel=1e-5)
