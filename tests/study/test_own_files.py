"""eegdx removes only what it wrote, refuses to replace what it did not, and flushes what it marks as finished."""

import os
import shutil
from pathlib import Path

import pytest

from eegdx.core.io import ledger
from eegdx.core.io.files import write_text
from eegdx.core.io.ledger import LEDGER
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.folder import StudyFolder
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow

CHANCE = ["--analyses.chance", "eegdx.analyses.significance.PermutationTest", "--analyses.chance.refit", "never"]
MINE = (
    *("report/manuscript.docx", "report/cohort/mine.csv", "analyses/anova.R", "analyses/chance/notes.txt"),
    *("analyses/mine/table.csv", "folds/xgboost/0/notes.json", "folds/xgboost/best.ckpt", "features.csv"),
)


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def still_there(folder, names):
    return [(folder / name).read_text() for name in names] == list(names)


@pytest.mark.parametrize("has_ledger", [True, False])
def test_they_survive_another_seed_and_redoing(has_ledger, trees, tmp_path):
    options = [*trees, *CHANCE, "--out", tmp_path]
    succeed("audit", *options, "--seed", 3)
    put(tmp_path, MINE)
    for command in (["audit"], ["fit"], ["fit", "--redo", "xgboost,chance"]):
        if not has_ledger:
            shutil.rmtree(tmp_path / LEDGER)
        succeed(*command, *options)
        assert still_there(tmp_path, MINE)
    assert "features.csv was not written by eegdx" in refusal("features", *options)
    assert still_there(tmp_path, MINE) and not list(tmp_path.rglob("*.changed-*"))


@pytest.mark.usefixtures("no_report")
def test_a_note_called_simulated_survives_a_real_cohort(trees, own_cohort, tmp_path):
    for path in own_cohort.parent.glob("*.edf"):
        path.write_bytes(path.read_bytes().replace(b"eegdx-simulated", b"an-amplifier-no"))
    options = ["audit", *trees, "--data.path", own_cohort, "--out", tmp_path / "study"]
    succeed(*options)
    put(tmp_path / "study", ["SIMULATED.txt"])
    succeed(*options, "--seed", 1)
    assert still_there(tmp_path / "study", ["SIMULATED.txt"])


@pytest.mark.parametrize(
    "name", ["metrics.csv", "confounds.csv", "analyses/chance/permutation_test.csv", "folds/xgboost/1/inputs.json"]
)
@pytest.mark.usefixtures("no_report")
def test_one_in_the_place_of_a_result_is_refused(name, trees, tmp_path):
    succeed("audit", *trees, "--out", tmp_path)
    put(tmp_path, [name])
    assert f"{name} was not written by eegdx" in refusal("fit", *trees, *CHANCE, "--out", tmp_path)
    assert still_there(tmp_path, [name])


def test_a_study_without_a_ledger_does_not_take_the_users_table_for_its_own(trees, study):
    shutil.rmtree(study / LEDGER)
    put(study, ["confounds.csv"])
    assert "confounds.csv was not written by eegdx" in refusal("fit", *trees, "--out", study)
    assert still_there(study, ["confounds.csv"])


@pytest.mark.parametrize("has_inventory", [True, False])
@pytest.mark.usefixtures("no_report")
def test_a_copy_without_hidden_files_can_be_redone(has_inventory, small, tmp_path):
    options = ["--config", "starter/quick", *small, "--features.preset", "band_power"]
    succeed("fit", *options, "--out", tmp_path / "study")
    ignored = [".*"] if has_inventory else [".*", "eegdx-files.txt"]
    copy = shutil.copytree(tmp_path / "study", tmp_path / "copy", ignore=shutil.ignore_patterns(*ignored))
    put(copy, ["folds/spectrum/0/mine.npz"])
    before = (copy / "folds/spectrum/0/linear.npz").stat().st_mtime_ns
    succeed("fit", *options, "--out", copy, "--redo", "spectrum", "--models.spectrum.features.bands.alpha", "[9, 12]")
    assert (copy / "folds/spectrum/0/linear.npz").stat().st_mtime_ns != before
    assert still_there(copy, ["folds/spectrum/0/mine.npz"]) and not list(copy.rglob("*.changed-*"))


def test_a_copy_without_hidden_files_knows_every_file_whatever_its_name(study, tmp_path):
    write_text(study / "folds/xgboost/0/of a new model.bin", "ours")
    write_text(study / "folds/xgboost/0/once ours.bin", "ours")
    ledger.remove([study / "folds/xgboost/0/once ours.bin"])
    put(study, ["folds/xgboost/0/once ours.bin", "folds/xgboost/0/tuned.json"])
    (tmp_path / "outside.txt").write_text("mine")
    with (study / "eegdx-files.txt").open("a") as file:
        file.write('+ "../outside.txt"\n+ "cut sho')
    copy = shutil.copytree(study, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    start_ledger(StudyFolder(copy))
    visible = {path.relative_to(study) for path in ledger.our_files(study)}
    assert {path.relative_to(copy) for path in ledger.our_files(copy)} == visible
    assert Path("folds/xgboost/0/of a new model.bin") in visible and not ledger.is_ours(tmp_path / "outside.txt")


def test_an_edited_result_is_kept_beside_the_rebuilt_one(trees, study, finished):
    put(study, ["metrics.csv"])
    assert "metrics.csv is damaged or was edited" in succeed("fit", *trees, "--out", study).err
    assert (study / "metrics.csv").read_text() == (finished / "metrics.csv").read_text()
    assert [path.read_text() for path in study.glob("metrics.csv.changed-*")] == ["metrics.csv"]


def test_every_file_and_its_name_reach_the_disk_before_the_next_is_named(trees, tmp_path, monkeypatch):
    flushed, unflushed_names, fsync, replace = set(), set(), os.fsync, Path.replace

    def flush(descriptor):
        flushed.add(inode := os.fstat(descriptor).st_ino)
        unflushed_names.discard(inode)
        fsync(descriptor)

    def rename(source, destination):
        if destination.is_relative_to(tmp_path):
            assert not unflushed_names
            flushed.remove(source.stat().st_ino)
            unflushed_names.add(destination.parent.stat().st_ino)
        return replace(source, destination)

    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(Path, "replace", rename)
    succeed("fit", *trees, "--out", tmp_path)
    assert flushed and not unflushed_names
