"""A setting of the `trainer` section takes effect, in its own fit alone, or is refused before any training."""

import os
from dataclasses import replace

import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback

from eegdx.core.errors import UserError
from eegdx.learning import FitContext
from tests.datasets import make_dataset
from tests.networks import fit, small_learner, stock

SWA = stock("StochasticWeightAveraging", swa_lrs=0.01)


def torch_flags():
    deterministic, workspace = torch.are_deterministic_algorithms_enabled(), os.environ.get("CUBLAS_WORKSPACE_CONFIG")
    return deterministic, torch.backends.cudnn.benchmark, workspace


class Flags(Callback):
    def on_train_batch_end(self, *_):
        Flags.seen = torch_flags()


class LogsAsToWandb(Callback):
    def on_train_end(self, trainer, module):
        trainer.logger.log_metrics({"mine": 1})
        trainer.logger.log_image("picture", [torch.zeros(2, 2)])
        trainer.logger.experiment.log({"mine": 2})
        trainer.logger.experiment.summary["best"] = 3
        trainer.logger.experiment.config.update({"width": 4})
        LogsAsToWandb.folders.append(trainer.log_dir)

    on_test_end = on_train_end


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"))


def test_monitors_get_a_logger_in_the_folds_folder(data, tmp_path):
    trainer = {"max_epochs": 4, "callbacks": [stock("LearningRateMonitor"), stock("DeviceStatsMonitor")]}
    small_learner().check(data, trainer)
    model = fit(small_learner(), data, folder=tmp_path, trainer=trainer)
    model.test(data.select(data.subjects[20:]).blinded(), FitContext(seed=0, folder=tmp_path, trainer=trainer))
    [logged] = map(pd.read_csv, tmp_path.rglob("metrics.csv"))
    assert logged["lr-AdamW"].dropna().tolist() == pytest.approx([0.01, 0.00854, 0.005, 0.00146], abs=1e-5)
    assert logged.filter(like="on_train_batch_end/cpu_percent").count().item() == 16


@pytest.mark.parametrize("others", [[], [stock("LearningRateMonitor")]])
def test_a_callback_that_logs_also_runs_where_nothing_is_tracked(others, data, tmp_path):
    LogsAsToWandb.folders = []
    trainer = {"max_epochs": 1, "callbacks": [f"{__name__}.LogsAsToWandb", *others]}
    model = fit(small_learner(), data, folder=tmp_path, trainer=trainer)
    model.test(data.select(data.subjects[20:]).blinded(), FitContext(seed=0, folder=tmp_path, trainer=trainer))
    assert LogsAsToWandb.folders == [str(tmp_path)] * 2
    assert len(list(tmp_path.rglob("metrics.csv"))) == len(others)


@pytest.mark.parametrize(
    ("setting", "during"), [({"deterministic": True}, (True, False)), ({"benchmark": True}, (False, True))]
)
def test_process_wide_settings_end_with_their_fit(setting, during, data):
    before, trainer = torch_flags(), {"max_epochs": 1, "callbacks": f"{__name__}.Flags"} | setting
    small_learner().check(data, trainer)
    model = fit(small_learner(), data, trainer=trainer)
    model.test(data.select(data.subjects[20:]).blinded(), FitContext(seed=0))
    assert Flags.seen[:2] == during
    assert torch_flags() == before


@pytest.mark.parametrize("profiler", ["simple", {"class_path": "lightning.pytorch.profilers.SimpleProfiler"}])
def test_a_profiler_reports_into_the_folds_folder(profiler, data, tmp_path):
    fit(small_learner(), data, folder=tmp_path, trainer={"max_epochs": 1, "profiler": profiler})
    assert "training_step" in (tmp_path / "fit-profile.txt").read_text()


def test_a_summary_is_shown(data, caplog, monkeypatch):
    monkeypatch.setattr("lightning.pytorch._logger.propagate", True)
    fit(small_learner(), data, trainer={"max_epochs": 1, "callbacks": stock("ModelSummary")})
    assert "Trainable params" in caplog.text


def test_max_time_does_not_wait_for_min_epochs(data):
    rows = []
    fit(small_learner(), data, trainer={"max_time": {"microseconds": 1}}, log=rows.append)
    assert len(rows) == 1


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        ({"strategy": "ddp"}, "with one device"),
        ({"strategy": "ddp_spawn", "devices": 2}, "Set it to ddp"),
        ({"precision": 16}, "Set it to bf16-mixed"),
        ({"sync_batchnorm": True, "devices": 2}, "only on GPUs"),
        ({"max_time": 60}, "trainer.max_time is 60"),
        ({"profiler": {"class_path": "torch.nn.ReLU"}}, "not a Profiler"),
        ({"logger": "torch.nn.ReLU"}, "not a Logger"),
        ({"callbacks": stock("LearningRateMonitor"), "logger": False}, "trainer.logger is false"),
        ({"callbacks": stock("ModelCheckpoint"), "enable_checkpointing": False}, "enable_checkpointing is false"),
        ({"callbacks": stock("LearningRateFinder")}, "records learning_rate"),
        ({"callbacks": stock("StochasticWeightAveraging", swa_lrs="fast")}, "swa_lrs"),
        ({"callbacks": SWA, "max_steps": 5}, "only after the last"),
        ({"callbacks": [SWA, stock("EarlyStopping", monitor="validation_loss")]}, "only after the last"),
        ({"callbacks": [SWA, stock("EMAWeightAveraging")]}, "Keep one"),
    ],
)
def test_what_cannot_take_effect_is_refused_before_any_recording_is_read(trainer, message, data):
    with pytest.raises(UserError, match=message):
        small_learner().check(replace(data, recordings={}), {"accelerator": "cpu"} | trainer)
