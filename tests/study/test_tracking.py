"""Offline runs are read back from their files, which hold all that an online run would upload."""

import json
import socket
import struct
import sys

import pytest

from eegdx.study.tracking import shareable
from tests.running import refusal, succeed

pytestmark = pytest.mark.usefixtures("no_report")


def records(path):
    """A run file is a LevelDB log of protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, position, message = path.read_bytes(), 7, b""
    while position + 7 <= len(content):
        if (left := -position % 32768) in range(1, 7):
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        message += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            yield Record.FromString(message)
            message = b""


def runs(folder):
    found = [list(records(path)) for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"))]
    return [(next(record.run for record in run if record.HasField("run")), run) for run in found]


def logged(run):
    return {i.key or i.nested_key[0]: json.loads(i.value_json) for record in run for i in record.history.item}


def test_runs_survive_a_resume_and_hold_nothing_private(network, cohort, tmp_path):
    options = [*network, "--wandb.project", "trial", "--out", tmp_path]
    succeed("audit", *options)
    succeed("fit", *options, "--fold", 1)
    (tmp_path / "folds/eegnet/1/predictions.npz").unlink()
    succeed("fit", *options)
    found = runs(tmp_path)
    assert sorted(run.display_name for run, _ in found) == [*(f"eegnet-fold-{k}" for k in (0, 1, 1, 2)), "summary"]
    assert len({run.run_id for run, _ in found}) == 4
    assert len({(run.project, run.run_group) for run, _ in found}) == 1
    by_name = {run.display_name: logged(content) for run, content in found}
    assert {"train_loss", "validation_auc", "test/auc"} <= set(by_name["eegnet-fold-0"])
    assert {"eegnet/subject/auc", "figures/roc"} <= set(by_name["summary"])
    sent = "".join(str(record) for _, content in found for record in content)
    for private in (str(tmp_path.parent), "p01", "p17", sys.prefix, "pytest", f'"{socket.gethostname()}"', "output"):
        assert private not in sent
    assert (tmp_path / "private/recordings.html").exists() and "recordings.html" not in sent
    assert {path.suffix for path in tmp_path.glob("wandb/offline-run-*/files/**/*.*")} == {".png"}


def test_redoing_starts_new_runs_and_a_deleted_run_is_replaced(trees, tmp_path, monkeypatch):
    import wandb

    def ids(*more):
        succeed("fit", *trees, "--wandb.project", "trial", "--out", tmp_path, *more)
        return {run.run_id for run, _ in runs(tmp_path)}

    first, again, deleted = ids(), ids(), ids("--redo", "xgboost")
    assert (len(first), again, len(deleted)) == (4, first, 8)

    def init(*, id, start=wandb.init, **settings):
        if id in deleted:
            raise wandb.errors.CommError(f"run {id} was previously created and deleted; try a new run id")
        return start(id=id, **settings)

    monkeypatch.setattr(wandb, "init", init)
    assert [len(ids()), len(ids())] == [9, 9]


def test_many_folds_give_the_summary_alone(trees, tmp_path):
    succeed("fit", *trees, "--split.repeats", 7, "--wandb.project", "trial", "--out", tmp_path)
    assert [run.display_name for run, _ in runs(tmp_path)] == ["summary"]


def test_wrong_project_name_is_a_clear_error(trees, tmp_path):
    assert "wandb.project" in refusal("fit", *trees, "--wandb.project", "a/b", "--out", tmp_path)


def test_without_a_project_nothing_opens_a_connection(trees, network, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail(f"Connected: {arguments}"))
    succeed("fit", *trees, *network, "--trainer.max_epochs", 1, "--out", tmp_path)
    assert not (tmp_path / "wandb").exists()


def test_paths_and_ids_in_settings_are_withheld():
    settings = {"weights": "/home/x/w.pt", "skip": ["p01", "alpha"], "p01": 2, "rate": 0.1}
    assert shareable(settings, {"p01"}) == {"weights": "(withheld)", "skip": ["(withheld)", "alpha"], "rate": 0.1}
