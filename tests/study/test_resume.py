"""Real processes are killed, and the same command must end as if nothing had happened."""

import shutil

import pytest

from tests.running import refusal, start, succeed, wait_for

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def uninterrupted(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    succeed("fit", *network, "--out", folder)
    return folder


def kill_when(pattern, folder, *arguments):
    process = start("fit", *arguments)
    try:
        wait_for(lambda: any(folder.glob(pattern)), process)
    finally:
        process.kill()
        process.wait()


def stamps(folder):
    names = ("predictions.npz", "recording.json")
    return {path: path.stat().st_mtime_ns for name in names for path in folder.rglob(name)}


def test_a_study_killed_while_it_caches_ends_like_an_uninterrupted_one(trees, finished, tmp_path):
    options = [*trees, "--cache", tmp_path / "cache", "--out", tmp_path / "study"]
    kill_when("cache/recordings-*/*/recording.json", tmp_path, *options)
    assert not (tmp_path / "study/study.json").exists()
    kept = stamps(tmp_path)

    succeed("fit", *options)
    for name in ("predictions.csv", "metrics.csv"):
        assert (tmp_path / "study" / name).read_text() == (finished / name).read_text()
    assert kept.items() <= stamps(tmp_path).items()


@pytest.mark.slow
def test_a_study_killed_between_folds_and_again_in_training_ends_like_an_uninterrupted_one(
    network, uninterrupted, tmp_path
):
    options, folds, kept = [*network, "--out", tmp_path], tmp_path / "folds/eegnet", {}
    for reached, not_reached in (("0/predictions.npz", "1/last.ckpt"), ("1/last.ckpt", "1/predictions.npz")):
        kill_when(reached, folds, *options)
        assert not (folds / not_reached).exists()
        kept = stamps(tmp_path) | kept

    succeed("fit", *options)
    for name in ("predictions.csv", "metrics.csv", "folds/eegnet/1/history.csv"):
        assert (tmp_path / name).read_text() == (uninterrupted / name).read_text()
    assert kept and kept.items() <= stamps(tmp_path).items()


def test_ckpt_path_resumes_one_fold_elsewhere(network, uninterrupted, tmp_path):
    checkpoint = shutil.copy(uninterrupted / "folds/eegnet/2/last.ckpt", tmp_path)
    options = [*network, "--out", tmp_path / "study", "--fold", 2, "--ckpt_path", checkpoint]
    succeed("fit", *options)
    assert [path.parent.name for path in tmp_path.rglob("predictions.npz")] == ["2"]
    assert "finished" in refusal("fit", *options)
    succeed("fit", *network, "--out", tmp_path / "study")
    assert (tmp_path / "study/predictions.csv").read_text() == (uninterrupted / "predictions.csv").read_text()


def test_changed_trainer_is_refused_and_changed_execution_is_not(network, uninterrupted):
    options = [*network, "--out", uninterrupted]
    message = refusal("fit", *options, "--trainer.max_epochs", 7)
    assert "trainer.max_epochs was 6 and is 7" in message
    assert "cannot go on, because the learning rates of its lr_scheduler, CosineDecay, were laid out" in message
    succeed("fit", *options, "--trainer.accelerator", "cpu", "--workers", 2)
