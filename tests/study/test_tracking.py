"""Offline runs are read back from their files, which hold all that an online run would upload."""

import json
import socket
import struct
import sys

import numpy as np
import pandas as pd
import pytest

from eegdx.core.config.layers import dump_yaml, load_yaml
from eegdx.evaluation.splits import Fold
from eegdx.results.sharing import shared_fold_metrics
from eegdx.study.config import load_config
from eegdx.study.tracking import WandbSettings, shareable
from tests.datasets import make_dataset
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
    assert {path.suffix for path in tmp_path.glob("wandb/offline-run-*/files/**/*.*")} == {".png", ".json"}


def configured(run):
    items = [item for record in run for item in (*record.run.config.update, *record.config.update)]
    return {item.key: json.loads(item.value_json) for item in items}


def tracked_table(folder, name):
    [path] = folder.glob(f"wandb/offline-run-*/files/media/table/tables/{name}_*.table.json")
    content = json.loads(path.read_text())
    return pd.DataFrame(content["data"], columns=content["columns"])


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_a_callback_logs_through_the_trainers_wandb_logger(network, tmp_path, devices):
    callbacks = "[tests.study.tracked_callback.LogsToWandb, lightning.pytorch.callbacks.ModelCheckpoint]"
    trainer = ["--trainer.callbacks", callbacks, "--trainer.max_epochs", 2, "--trainer.devices", devices]
    succeed("fit", *network, *trainer, "--wandb.project", "trial", "--fold", 1, "--out", tmp_path)
    [(_, run)] = runs(tmp_path)
    assert (logged(run)["mine/ranks"], logged(run)["mine/tested"]) == (devices, 1)
    losses = [logged([record])["train_loss"] for record in run if "train_loss" in logged([record])]
    assert losses == pytest.approx(list(pd.read_csv(tmp_path / "folds/eegnet/1/history.csv").train_loss))
    config = configured(run)
    assert [config[key] for key in ("kept_in", "worst", "width", "seed")] == ["(withheld)", "(withheld)", 3, 0]
    assert str(tmp_path) not in str(run)
    assert list(tmp_path.glob("folds/eegnet/1/checkpoints/*.ckpt"))


@pytest.mark.slow
def test_tables_hold_the_stored_metrics_and_the_export_goes_only_when_asked(trees, study):
    def artifacts():
        return [record.artifact for _, run in runs(study) for record in run if record.HasField("artifact")]

    succeed("fit", *trees, "--wandb.project", "trial", "--out", study)
    for name, file in (("metrics", "metrics.csv"), ("folds", "fold_metrics.csv")):
        columns = ["model", "metric", "value"]
        pd.testing.assert_frame_equal(tracked_table(study, name)[columns], pd.read_csv(study / file)[columns])
    assert not artifacts()
    succeed("fit", *trees, "--wandb.project", "trial", "--wandb.artifact", "true", "--out", study)
    [artifact] = artifacts()
    names = {entry.path for entry in artifact.manifest.contents}
    assert {"model.json", "MODEL_CARD.md"} < names and not {"predictions.csv", "config.yaml"} & names


@pytest.mark.parametrize(("sizes", "shown"), [((8, 6, 5), [0, 1, 2]), ((8, 6, 4), [0]), ((1, 1, 1), [])])
def test_a_fold_of_a_few_people_is_withheld_with_one_that_would_give_it_away(tmp_path, sizes, shown):
    data = make_dataset(tmp_path, n_epochs=1)
    ends = np.cumsum(sizes)
    folds = [Fold(0, n, (), (), tuple(data.subjects[end - sizes[n] : end])) for n, end in enumerate(ends)]
    assert [index for index, names in shared_fold_metrics(folds, data).items() if "auc" in names] == shown


def test_a_stored_config_tracks_nothing_unasked(study):
    stored = study / "config.yaml"
    content = load_yaml(stored.read_text(), "config")
    elsewhere = {"project": "theirs", "entity": "strangers", "artifact": True}
    stored.write_text(dump_yaml(content | {"wandb": elsewhere, "studies": {"child": {"wandb": elsewhere}}}))
    config = load_config([stored, {"wandb.project": "mine"}])
    child = config.child("child").overridden(config.studies["child"])
    assert config.wandb == child.wandb == WandbSettings(project="mine")
    assert "--wandb.project NAME" in succeed("fit", "--config", stored, "--studies.child", "null").err
    assert not (study / "wandb").exists()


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
