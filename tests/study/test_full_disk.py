"""A full disk is named as the fault, and leaves no file that is cut short."""

import errno
import os
import resource
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from eegdx.analyses.analysis import Analysis
from eegdx.core.errors import UserError
from eegdx.data.simulation.folder import write_edf
from eegdx.study.deploy.sources import open_bundle
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor
from tests.running import refusal, start

pytestmark = pytest.mark.usefixtures("no_report")


def no_room(*_, code=errno.ENOSPC, **__):
    raise OSError(code, os.strerror(code))


def blame_the_network(folder):
    try:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder / "weights"))
    except OSError as error:
        raise UserError("Check the network.") from error


@dataclass(frozen=True, kw_only=True)
class Saves(Analysis):
    """Fails as a library does whose write found no room."""

    message: str

    def run(self, study, folder):
        raise RuntimeError(self.message)


@contextmanager
def room_for(size):
    """The system cuts a write short at this size, as it does when the disk fills."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_file_that_lacks_its_last_byte_is_not_kept(finished, tmp_path):
    model = open_bundle(finished).stored("xgboost")[0].model()

    def recording(folder):
        write_edf(folder / "a.edf", np.sin(np.arange(2000.0))[None], ["Cz"], 100, datetime(2020, 1, 1))

    for name, write in (("estimator.ubj", model.save), ("a.edf", recording)):
        write(tmp_path / "whole")
        with room_for((tmp_path / "whole" / name).stat().st_size - 1), pytest.raises(OSError, match="too large"):
            write(tmp_path / "short")
        assert not (tmp_path / "short" / name).exists()


def test_an_array_that_lacks_its_last_byte_is_not_cached(tmp_path):
    from eegdx.core.io.cache import cache_array

    with room_for(128 + 8 * 600 - 1), pytest.raises(OSError, match="too large"):
        cache_array(tmp_path / "a.npy", np.ones(600))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_the_full_folder_is_named(code, trees, finished, cohort, tmp_path, monkeypatch):
    def refusal_while_full(folder, *arguments):
        def write_text(path, *rest, write=Path.write_text, **options):
            return no_room(code=code) if path.is_relative_to(folder) else write(path, *rest, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_text", write_text)
            message = refusal(*arguments)
        assert f"disk is full at {folder}" in message
        return message

    study, cache, temporary = tmp_path / "study", tmp_path / "cache", tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    refusal_while_full(study, "fit", *trees, "--out", study)
    refusal_while_full(cache, "fit", *trees, "--out", study, "--cache", cache)
    refusal_while_full(tmp_path / "model", "export", finished, tmp_path / "model", "--fold", 0)
    refusal_while_full(tmp_path / "simulated", "simulate", tmp_path / "simulated")
    assert "TMPDIR" in refusal_while_full(temporary, "predict", finished, cohort)


def test_a_library_that_gives_no_reason(trees, tmp_path, monkeypatch):
    def savez(*_, **__):
        monkeypatch.setattr(os, "fsync", no_room)
        raise OSError("600 requested and 496 written")

    monkeypatch.setattr(np, "savez", savez)
    assert f"disk is full at {tmp_path}" in refusal("fit", *trees, "--out", tmp_path)


def test_an_analysis_is_not_blamed(trees, study):
    options = ["--analyses.saves.class_path", f"{__name__}.Saves", "--analyses.saves.message"]
    message = refusal("fit", *trees, "--out", study, *options, f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)")
    assert message.startswith(f"The disk is full at {study / 'analyses' / 'saves'}.")
    assert "did not finish" in refusal("fit", *trees, "--out", study, *options, "Another fault", "--redo", "saves")


def test_a_worker_reports_the_cause(tmp_path):
    with Executor(2, 1, ClusterSettings()) as run, pytest.raises(OSError, match="No space") as raised:
        run([partial(blame_the_network, tmp_path)] * 2, "Fetching")
    assert raised.value.filename == str(tmp_path / "weights")


def test_tracking_is_not_blamed(trees, study, monkeypatch):
    import wandb

    def init(**_):
        monkeypatch.setattr(os, "fsync", no_room)
        raise wandb.errors.CommError("Run initialization has timed out.")

    monkeypatch.setattr(wandb, "init", init)
    assert f"disk is full at {study}" in refusal("fit", *trees, "--out", study, "--wandb.project", "trial")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no device that is always full")
def test_standard_output():
    with Path("/dev/full").open("w") as full:
        process = start("simulate", "--print_config", stdout=full, stderr=subprocess.PIPE, text=True)
        _, errors = process.communicate()
    assert process.returncode == 2
    [line] = errors.splitlines()
    assert "disk is full where standard output goes" in line
