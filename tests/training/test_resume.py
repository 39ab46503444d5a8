import errno
import shutil
import signal
from pathlib import Path

import pytest
from torch.testing import assert_close

from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.training import Adversary
from eegdx.training.running.checkpoints import load_tensors, save_tensors
from eegdx.training.settings import result_settings
from tests.datasets import make_dataset
from tests.networks import Killed, callback, fit, small_learner

TRAINER = {"max_epochs": 4}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), effect=0.2)


@pytest.fixture(scope="module")
def uninterrupted(data):
    return fit(small_learner(), data, trainer=TRAINER)


def assert_identical(first, second):
    assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


def killed_fit(learner, data, folder, number, trainer=TRAINER):
    with pytest.raises(Killed):
        fit(learner, data, folder=folder, trainer=trainer | {"callbacks": [callback("Kill", number=number)]})


@pytest.mark.parametrize(
    ("settings", "trainer"),
    [
        ({}, TRAINER),
        ({"adversary": Adversary(confounds=("age", "site"))}, TRAINER),
        ({"patience": None}, {"max_epochs": 5, "check_val_every_n_epoch": 2, "accumulate_grad_batches": 3}),
        ({"patience": None}, {"max_steps": 18}),
        ({"patience": None}, {"max_steps": 18, "max_epochs": 5}),
    ],
)
def test_a_fit_killed_again_and_again_ends_the_same(settings, trainer, data, tmp_path):
    learner, rows = small_learner(**settings), []
    whole = fit(learner, data, folder=tmp_path / "whole", trainer=trainer)
    for number in (0, 1, 3):
        killed_fit(learner, data, tmp_path / "killed", number, trainer)
    moved = shutil.move(tmp_path / "killed", tmp_path / "moved")
    assert_identical(fit(learner, data, folder=moved, trainer=trainer, log=rows.append), whole)
    assert rows[0]["epoch"] == 3
    assert (moved / "history.csv").read_text() == (tmp_path / "whole/history.csv").read_text()


@pytest.mark.parametrize("trainer", [TRAINER, {"max_epochs": 50, "min_epochs": 0}, {"max_steps": 6}])
def test_a_finished_fit_trains_no_further(trainer, data, tmp_path):
    learner, rows = small_learner(patience=1), []
    first = fit(learner, data, folder=tmp_path, trainer=trainer)
    assert_identical(fit(learner, data, folder=tmp_path, trainer=trainer, log=rows.append), first)
    assert not rows


def test_ckpt_path_resumes_only_its_own_fit(data, uninterrupted, tmp_path):
    killed_fit(small_learner(), data, tmp_path, 2)
    context, rows = {"ckpt_path": tmp_path / "last.ckpt", "trainer": TRAINER}, []
    assert_identical(fit(small_learner(), data, log=rows.append, **context), uninterrupted)
    assert len(rows) == 2
    with pytest.raises(UserError, match="differs in its subjects"):
        fit(small_learner(), data, n_train=14, **context)
    with pytest.raises(UserError, match="differs in its settings"):
        fit(small_learner(weight_decay=0.5), data, **context)
    with pytest.raises(UserError, match="missing, damaged"):
        fit(small_learner(), data, ckpt_path=tmp_path / "history.csv")


def test_a_checkpoint_of_format_2_resumes_only_its_own_model(data, uninterrupted, tmp_path):
    killed_fit(small_learner(), data, tmp_path, 2)
    checkpoint = load_tensors(path := tmp_path / "last.ckpt")
    settings = describe(small_learner(), results_only=True)["init_args"]
    first = "network batch_size learning_rate weight_decay class_weighted focal_gamma epochs_per_subject redraw_epochs"
    settings = {name: settings[name] for name in f"{first} augmentation monitor patience adversary trainer".split()}
    del settings["augmentation"]["transforms"]
    trainer = {"precision": "32-true"} | result_settings(small_learner().trainers(TRAINER)[0])
    del checkpoint["identity"]["learner"], trainer["max_epochs"], trainer["min_epochs"]
    checkpoint["identity"]["settings"] = digest(settings | {"trainer": trainer})
    save_tensors(checkpoint, path)
    with pytest.raises(UserError, match="differs in its settings"):
        fit(small_learner(weight_decay=0.5), data, ckpt_path=path, trainer=TRAINER)
    assert_identical(fit(small_learner(), data, ckpt_path=path, trainer=TRAINER), uninterrupted)


@pytest.mark.parametrize("options", [{}, {"save_on_train_epoch_end": False}, {"every_n_train_steps": 2}])
def test_a_users_own_checkpoints_resume_exactly_or_are_refused(options, data, uninterrupted, tmp_path):
    saver = {"class_path": "lightning.pytorch.callbacks.ModelCheckpoint", "init_args": {"save_top_k": -1} | options}
    fit(small_learner(), data, folder=tmp_path, trainer=TRAINER | {"callbacks": saver})
    path = min(tmp_path.glob("checkpoints/epoch=1-*.ckpt"))
    if options:
        with pytest.raises(UserError, match="before the end of a pass"):
            fit(small_learner(), data, ckpt_path=path, trainer=TRAINER)
    else:
        assert_identical(fit(small_learner(), data, ckpt_path=path, trainer=TRAINER), uninterrupted)


def test_a_foreign_or_torn_checkpoint_in_the_folder_is_not_used(data, uninterrupted, tmp_path):
    fit(small_learner(), data, n_train=20, folder=tmp_path, trainer=TRAINER)
    assert_identical(fit(small_learner(), data, folder=tmp_path, trainer=TRAINER), uninterrupted)
    (tmp_path / "last.ckpt").write_bytes((tmp_path / "last.ckpt").read_bytes()[:1000])
    assert_identical(fit(small_learner(), data, folder=tmp_path, trainer=TRAINER), uninterrupted)


def test_a_full_disk_keeps_the_last_checkpoint(data, uninterrupted, tmp_path, monkeypatch):
    killed_fit(small_learner(), data, tmp_path, 2)
    write, rows = Path.write_bytes, []

    def write_half(path, content):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_half)
        fit(small_learner(), data, folder=tmp_path, trainer=TRAINER)
    assert_identical(fit(small_learner(), data, folder=tmp_path, trainer=TRAINER, log=rows.append), uninterrupted)
    assert len(rows) == 2


def test_signals_end_a_fit_as_they_end_any_program(data):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(small_learner(), data, trainer={"callbacks": callback("Kill", number=0, by="SIGINT")})
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(SystemExit, match="143"):
        fit(small_learner(), data, trainer={"callbacks": callback("Kill", number=0, by="SIGTERM")})
