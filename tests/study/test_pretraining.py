import json
import shutil
import signal
import sys

import pandas as pd
import pytest
import torch

import eegdx
from eegdx.training.running.checkpoints import load_tensors
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.networks import callback
from tests.running import refusal, start, succeed
from tests.study.test_tracking import logged, runs

pytestmark = pytest.mark.usefixtures("no_report")
BRIEF = ["--trainer.max_epochs", 2, "--models.eegnet.batch_size", 16]
NEW = {"subjects": 10, "seconds": 14, "effect": 6.0, "channels": EIGHT, "conditions": ("eyes_closed",)}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return ["--cache", tmp_path_factory.mktemp("cache"), "--workers", 1, "--threads", 1]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A labelled table with two conditions. Its folder is also a bare folder of recordings."""
    both = {"conditions": ("eyes_closed", "eyes_open")}
    return write_table(tmp_path_factory.mktemp("archive"), **NEW | both, seed=11)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("other"), **NEW, seed=12)


@pytest.fixture(scope="module")
def pretrain(archive, shared):
    return ["pretrain", "--config", "starter/pretrain", "--data.path", archive, *shared, *BRIEF]


@pytest.fixture(scope="module")
def pretrained(pretrain, tmp_path_factory):
    succeed(*pretrain, "--out", folder := tmp_path_factory.mktemp("pretrained") / "weights")
    return folder


@pytest.fixture(scope="module")
def fit(cohort, shared):
    study = ["--data.path", cohort, "--split.folds", 2, "--analyses.confounds", "null"]
    return ["fit", "--config", "starter/eegnet", *study, *shared, *BRIEF, "--models.eegnet.init_from"]


@pytest.fixture(scope="module")
def started(fit, pretrained, tmp_path_factory):
    """A study whose source has since been deleted."""
    root = tmp_path_factory.mktemp("started")
    source = shutil.copytree(pretrained, root / "source")
    succeed(*fit, source, "--out", root / "study", "--models.eegnet.freeze", "[conv_*, bnorm_temporal, bnorm_1]")
    shutil.rmtree(source)
    return root / "study"


def weights(folder):
    return load_tensors(folder / "network.pt")["weights"]


def test_audit_reads_a_bare_folder_and_finds_its_copies(other, shared, tmp_path):
    folder = shutil.copytree(other.parent, tmp_path / "bare", ignore=shutil.ignore_patterns("*.csv"))
    shutil.copy(folder / "p01_eyes_closed.edf", folder / "q_eyes_closed.edf")
    printed = succeed("audit", "--data.path", folder, *shared, "--out", tmp_path / "out").out
    assert "10 people without labels" in printed and "q_eyes_closed = p01_eyes_closed" in printed
    code = pd.read_csv(tmp_path / "out/recordings.csv").set_index("subject").review_code.p02_eyes_closed
    assert all(code in (tmp_path / "out/private" / name).read_text() for name in ("recordings.html", "review.csv"))
    assert "'group'" in refusal("audit", "--data.path", other, "--data.target", "group", "--out", tmp_path / "out")
    succeed("audit", "--data.path", other, *shared, "--out", tmp_path / "out")
    assert set(eegdx.load(tmp_path / "out").table("recordings").label) == {"control", "patient"}


def test_cohorts_are_pooled_on_their_shared_channels(other, shared, tmp_path):
    (bare := tmp_path / "bare").mkdir()
    write_table(bare, **NEW | {"subjects": 4, "channels": EIGHT[2:]}, seed=13).unlink()
    options = {"data.path": [other, bare], "cache": shared[1], "workers": 1, "out": tmp_path / "out"}
    pool = eegdx.pretrain("starter/pretrain", options, {"trainer.max_epochs": 1})
    assert pool.recordings.query("status == 'used'").subject.nunique() == 14
    assert load_tensors(pool.path / "network.pt")["signal"]["ch_names"] == tuple(EIGHT[2:])
    assert {"contrastive_loss", "masked_loss"} < set(pool.history)


def test_labels_change_nothing(pretrain, pretrained, archive, tmp_path):
    table = pd.read_csv(archive)[["subject", "path", "condition"]]
    table.assign(path=[archive.parent / name for name in table.path]).to_csv(tmp_path / "plain.csv", index=False)
    succeed(*pretrain, "--data.path", tmp_path / "plain.csv", "--out", tmp_path / "out")
    assert (tmp_path / "out/network.pt").read_bytes() == (pretrained / "network.pt").read_bytes()


def test_a_second_run_trains_nothing_and_loses_nothing(pretrain, pretrained, other, tmp_path):
    out = shutil.copytree(pretrained, tmp_path / "out")
    succeed(*pretrain, "--out", out, "--trainer.callbacks", json.dumps(callback("Kill", number=0)))
    assert "seed was 0 and is 1" in refusal(*pretrain, "--out", out, "--seed", 1)
    assert "recordings' digest" in refusal(*pretrain, "--out", out, "--data.path", other)
    assert "own folder" in refusal(*pretrain, "--out", out, "--models.eegnet.init_from", out, "--redo", "eegnet")
    assert (out / "network.pt").read_bytes() == (pretrained / "network.pt").read_bytes()
    succeed(*pretrain, "--out", out, "--seed", 1, "--redo", "eegnet")
    assert (out / "network.pt").read_bytes() != (pretrained / "network.pt").read_bytes()


def test_a_pretrainings_own_config_means_its_own_folder(pretrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = shutil.copytree(pretrained, tmp_path / "moved")
    (out / "network.pt").unlink()
    succeed("pretrain", "--config", out / "config.yaml")
    assert (out / "network.pt").read_bytes() == (pretrained / "network.pt").read_bytes()
    assert not (tmp_path / "checkpoints").exists()


def test_each_command_refuses_the_others_config_and_folder(pretrain, fit, pretrained, started, tmp_path):
    assert "Run `pretrain`" in refusal("fit", *pretrain[1:], "--split.folds", 2, "--out", tmp_path)
    assert "PretrainingLearner" in refusal("pretrain", *fit[1:-1], "--out", tmp_path)
    assert "is a study" in refusal(*pretrain, "--out", started)
    assert "is not a study" in refusal(*fit[:-1], "--out", pretrained)


def test_frozen_layers_keep_the_pretrained_weights(started, pretrained):
    before, after = weights(pretrained), weights(started / "folds/eegnet/1")
    for name in before:
        if name.startswith("body.") and "final_layer" not in name:
            assert torch.equal(before[name], after[name]) != name.startswith("body.bnorm_2"), name


def test_the_methods_say_what_ran(started):
    methods = json.loads((started / "study.json").read_text())["methods"]
    assert "started from a pretraining on 10 simulated people of 1 cohort: EEGNet, trained without labels" in methods
    assert "frozen: conv_*, bnorm_temporal and bnorm_1" in methods and str(started.parent) not in methods


def test_a_study_needs_its_source_no_more(started, other, tmp_path):
    moved, file = shutil.copytree(started, tmp_path / "moved"), other.parent / "p01_eyes_closed.edf"
    study = eegdx.load(moved)
    assert study.export(tmp_path / "export").predict(file).score[0] == study.predict(file).score[0]
    assert str(started.parent) not in (tmp_path / "export/model.json").read_text()
    succeed("fit", "--config", moved / "config.yaml", "--redo", "eegnet")
    assert study.predictions.equals(eegdx.load(started).predictions)


def test_other_weights_at_the_same_path_are_a_change(started, fit, pretrain, tmp_path):
    study = shutil.copytree(started, tmp_path / "study")
    succeed(*pretrain, "--seed", 1, "--out", tmp_path / "new")
    options = ["--config", study / "config.yaml", "--models.eegnet.init_from", tmp_path / "new"]
    assert "starting weights" in refusal("fit", *options)


@pytest.mark.parametrize("inside", ["", "network.pt", "last.ckpt"])
def test_weights_that_saw_the_studys_people_are_refused(inside, fit, pretrained, archive, tmp_path):
    message = refusal(*fit, pretrained / inside, "--data.path", archive, "--out", tmp_path)
    assert "have seen 10 subjects" in message and not (tmp_path / "folds").exists()


def test_people_are_recognised_in_another_condition(fit, pretrained, archive, tmp_path):
    options = ["--data.path", archive, "--data.conditions", "eyes_open", "--out", tmp_path]
    assert "have seen 10 subjects" in refusal(*fit, pretrained, *options)


def test_a_study_has_seen_all_the_files_that_its_cohort_lists(fit, archive, tmp_path):
    succeed(*fit[:-1], "--data.path", archive, "--fold", 0, "--out", tmp_path / "closed")
    rows = pd.read_csv(archive).query("condition == 'eyes_open'")
    rows.assign(path=[archive.parent / name for name in rows.path]).to_csv(tmp_path / "open.csv", index=False)
    options = ["--data.path", tmp_path / "open.csv", "--out", tmp_path / "open"]
    assert "have seen 10 subjects" in refusal(*fit, tmp_path / "closed", *options)


def test_other_code_of_ones_own_network_is_a_change(pretrain, tmp_path, monkeypatch):
    source = "from tests.recipes import Tiny\n\nclass Net(Tiny):\n    version = {}\n"
    (file := tmp_path / "pretrained_net.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    command = [*pretrain, "--models.eegnet.network", "pretrained_net.Net", "--out", tmp_path / "out"]
    succeed(*command)
    file.write_text(source.format(22))
    del sys.modules["pretrained_net"]
    assert "the code of pretrained_net.Net has changed" in refusal(*command)


def with_one_of(archive, table, folder):
    """The table with a further person, who has a cropped copy of a recording in the archive."""
    import mne

    raw = mne.io.read_raw(archive.parent / "p03_eyes_closed.edf", preload=True, verbose="error")
    raw.crop(1).save(folder / "copy_raw.fif", verbose="error")
    rows = pd.read_csv(table)
    rows["path"] = [table.parent / name for name in rows.path]
    rows.loc[len(rows)] = rows.iloc[0].to_dict() | {"subject": "renamed", "path": folder / "copy_raw.fif"}
    rows.to_csv(folder / "mixed.csv", index=False)
    return folder / "mixed.csv"


def test_a_cropped_copy_is_recognised_through_a_chain(fit, started, archive, other, tmp_path):
    mixed = with_one_of(archive, other, tmp_path)
    assert "1 subject of this study (renamed)" in refusal(*fit, started, "--data.path", mixed, "--out", tmp_path / "a")
    assert "have seen 18 subjects" in refusal(*fit, started, "--out", tmp_path / "b")
    succeed(*fit, started, "--data.path", other, "--out", tmp_path / "c")
    methods = json.loads((tmp_path / "c/study.json").read_text())["methods"]
    assert "another study, which predicted diagnosis in 18 simulated people, and had started from a pre" in methods


@pytest.mark.slow
def test_those_whom_the_pretraining_saw_are_not_external(started, archive, other, tmp_path):
    study = eegdx.load(shutil.copytree(started, tmp_path / "study"))
    mixed = with_one_of(archive, other, tmp_path)
    evaluation = study.evaluate(mixed, workers=1)
    recordings = pd.read_csv(evaluation.path / "recordings.csv").set_index("subject")
    assert list(recordings.query("status == 'excluded'").index) == ["renamed"]
    assert "starting weights had seen" in recordings.reason["renamed"]
    assert "nothing is left to test on" in refusal("evaluate", study.path, archive, "--workers", 1)
    files = [tmp_path / "copy_raw.fif", other.parent / "p01_eyes_closed.edf"]
    assert list(study.predict(files).seen_in_training) == [True, False]


@pytest.mark.slow
def test_a_bare_checkpoint_needs_trust_and_is_never_cleared(fit, pretrained, archive, other, tmp_path):
    bare, trust = shutil.copy(pretrained / "last.ckpt", tmp_path), ["--models.eegnet.trust_init_from", "true"]
    assert "trust_init_from" in refusal(*fit, bare, "--out", tmp_path / "study")
    assert "have seen 10 subjects" in refusal(*fit, bare, *trust, "--data.path", archive, "--out", tmp_path / "own")
    assert "may have seen these people" in succeed(*fit, bare, *trust, "--out", tmp_path / "study").out
    assert "trust_init_from" in refusal(*fit, tmp_path / "study", "--data.path", other, "--out", tmp_path / "next")
    evaluation = eegdx.load(tmp_path / "study").evaluate(other, workers=1)
    assert "not shown to be an independent test" in evaluation.summary
    assert evaluation.conclusion.grade != "replicated"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data.channels", f"[{', '.join(EIGHT[::-1])}]"], "another order"),
        (["--data.channels", f"[{', '.join(EIGHT[1:])}]"], f'--data.channels "[{", ".join(EIGHT)}]"'),
        (["--cleaning.sfreq", 100], "Set cleaning.sfreq to 128"),
        (["--cleaning.reference", "native"], "Set cleaning.reference to average"),
        (["--models.eegnet.network.init_args.F1", 4], "do not fit EEGNet"),
        (["--models.eegnet.freeze", "first"], "the layers are: conv_temporal, bnorm_temporal"),
        (["--models.eegnet.init_from", "nowhere"], "does not exist"),
        (["--models.eegnet.init_from", "null", "--models.eegnet.freeze", "all"], "without init_from"),
    ],
)
def test_weights_that_do_not_suit_the_study_are_refused(options, message, fit, pretrained, tmp_path):
    assert message in refusal(*fit, pretrained, *options, "--out", tmp_path)


@pytest.mark.slow
def test_a_pretraining_resumes_exactly_after_a_kill(pretrain, pretrained, tmp_path):
    kill = json.dumps(callback("Kill", number=1, by="SIGKILL"))
    assert start(*pretrain, "--out", tmp_path, "--trainer.callbacks", kill).wait() == -signal.SIGKILL
    assert load_tensors(tmp_path / "last.ckpt")["epoch"] == 0 and not (tmp_path / "network.pt").exists()
    succeed(*pretrain, "--out", tmp_path, "--trainer.callbacks", json.dumps(callback("Kill", number=0)))
    assert (tmp_path / "network.pt").read_bytes() == (pretrained / "network.pt").read_bytes()


@pytest.mark.slow
def test_a_tracked_pretraining_gives_no_id_and_no_path(pretrain, pretrained, archive, tmp_path):
    succeed(*pretrain, "--out", tmp_path, "--wandb.project", "trial", "--models.eegnet.init_from", pretrained)
    [(_, run)] = runs(tmp_path)
    assert {"contrastive_loss", "masked_loss"} < set(logged(run))
    uploaded = "".join(map(str, run))
    assert "temperature" in uploaded
    assert not [text for text in ("p01", str(archive.parent), str(pretrained), str(tmp_path)) if text in uploaded]
