"""Studies whose optimiser, schedule and loss are named on the command line."""

import json
import shutil
import sys

import pytest

from eegdx.core.io.files import write_json
from eegdx.study.config import load_config
from tests.networks import callback, notes
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow
LOSS = """
from torch import nn

class Smooth(nn.Module):
    def forward(self, logits, labels):
        return nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)
"""


@pytest.fixture(scope="module")
def own_loss(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "own_losses.py").write_text(LOSS)
    return folder


@pytest.fixture(scope="module")
def options(network):
    settings = {
        "network": "tests.recipes.Tiny",
        "optimizer": "SGD",
        "optimizer.init_args.lr": 0.05,
        "optimizer.momentum": 0.9,
        "lr_scheduler": "{class_path: StepLR, init_args: {step_size: 4, gamma: 0.5}, interval: step}",
        "loss": "own_losses.Smooth",
    }
    of_model = [part for key, value in settings.items() for part in (f"--models.eegnet.{key}", value)]
    mean = "{class_path: eegdx.learning.Ensemble, init_args: {members: [eegnet]}}"
    return [*network, *of_model, "--models.mean", mean, "--split.folds", 2, "--trainer.max_epochs", 2]


@pytest.fixture(scope="module")
def short(options, own_loss, tmp_path_factory):
    folder = tmp_path_factory.mktemp("short") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(own_loss)
        succeed("fit", *options, "--out", folder)
    del sys.modules["own_losses"]
    return folder


def test_the_methods_name_what_ran(short):
    methods = json.loads((short / "study.json").read_text())["methods"]
    assert (
        "SGD (momentum 0.9) at a learning rate of 0.05 with the schedule StepLR (step_size 4, gamma 0.5) by step"
        in methods
    )
    assert "the loss Smooth" in methods and "AdamW" not in methods and "cosine" not in methods


def test_a_study_and_its_export_predict_without_the_loss(short, cohort, tmp_path):
    recording = min(cohort.parent.rglob("*.edf"))
    succeed("export", short, tmp_path / "export", "--allow", "tests")
    for model in (short, tmp_path / "export"):
        assert ",ok" in succeed("predict", model, recording, "--allow", "tests").out
    assert "own_losses" not in sys.modules


@pytest.mark.parametrize("key", ["loss", "optimizer", "lr_scheduler", "augmentation.transforms"])
def test_a_stored_config_runs_none_of_these_classes_unasked(key, short, own_loss, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(own_loss)
    path = shutil.copytree(short, tmp_path / "study") / "config.yaml"
    edits = {"models.eegnet.loss": None} | {f"models.eegnet.{key}": "own_losses.Smooth"}
    path.write_text(load_config([path, edits, {"allow": "tests"}]).as_yaml())
    assert "--allow own_losses" in refusal("fit", "--config", path, "--allow", "tests")
    assert "own_losses" not in sys.modules


def test_a_higher_max_epochs_trains_only_the_new_passes(short, options, own_loss, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(own_loss)
    longer, whole = shutil.copytree(short, tmp_path / "longer"), tmp_path / "whole"
    four = [*options, "--trainer.max_epochs", 4]
    assert "cannot go on" not in refusal("fit", *four, "--models.eegnet.batch_size", 8, "--out", longer)
    assert "was 2 and is 1" in refusal("fit", *options, "--trainer.max_epochs", 1, "--out", longer)
    noting = json.dumps(callback("Note", path=str(tmp_path / "notes")))
    write_json(tracked_run := longer / "folds/eegnet/1/wandb-run.json", "id")
    succeed("fit", *four, "--trainer.callbacks", noting, "--ckpt_path", "last", "--out", longer)
    assert tracked_run.exists()
    succeed("fit", *four, "--out", whole)
    assert [note["epoch"] for note in notes(tmp_path / "notes") if "epoch" in note] == [2, 3, 2, 3]
    for name in ("predictions.csv", "metrics.csv", "folds/eegnet/1/history.csv"):
        assert (longer / name).read_text() == (whole / name).read_text() != (short / name).read_text()
    assert "up to 4 passes" in (longer / "study.json").read_text()
    (longer / "folds/eegnet/1/last.ckpt").unlink()
    assert "fold 1 has no last.ckpt" in refusal("fit", *options, "--trainer.max_epochs", 5, "--out", longer)
    del sys.modules["own_losses"]


def test_a_pretraining_takes_a_recipe_and_goes_on_for_longer(small, tmp_path):
    def pretraining(out, passes, *more):
        model = "{network: tests.recipes.Tiny, optimizer: SGD, lr_scheduler: null, batch_size: 16}"
        options = ["--config", "starter/pretrain", *small[:6], "--models.eegnet", model, *more]
        return ["pretrain", *options, "--trainer.max_epochs", passes, "--out", tmp_path / out]

    jitter = ["--models.eegnet.augmentation.transforms", "tests.recipes.Jitter"]
    noting = ["--trainer.callbacks", json.dumps(callback("Note", path=str(tmp_path / "notes")))]
    cosine = ["--models.eegnet.lr_scheduler", "CosineDecay"]
    succeed(*pretraining("longer", 1, *jitter))
    succeed(*pretraining("longer", 3, *jitter, *noting))
    succeed(*pretraining("whole", 3, *jitter))
    succeed(*pretraining("plain", 1, *cosine))
    assert [note["epoch"] for note in notes(tmp_path / "notes")] == [1, 2]
    longer, whole, plain = ((tmp_path / out / "history.csv").read_text() for out in ("longer", "whole", "plain"))
    assert longer == whole and not whole.startswith(plain)
    assert (tmp_path / "longer/network.pt").read_bytes() == (tmp_path / "whole/network.pt").read_bytes()
    assert "it cannot go on, because the learning rates" in refusal(*pretraining("plain", 2, *cosine))
