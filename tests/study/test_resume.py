"""Real processes are killed, and the same command must end as if nothing had happened."""

import shutil

import pytest

from tests.running import refusal, start, succeed, wait_for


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


@pytest.mark.parametrize(
    ("reached", "not_reached"),
    [
        ("cache/recordings/*/recording.json", "study/study.json"),
        ("study/folds/eegnet/1/last.ckpt", "study/folds/eegnet/1/predictions.npz"),
        ("study/folds/eegnet/0/predictions.npz", "study/folds/eegnet/1/last.ckpt"),
    ],
    ids=["while it caches", "while it trains", "between folds"],
)
def test_killed_study_ends_like_an_uninterrupted_one(reached, not_reached, network, uninterrupted, tmp_path):
    options = [*network, "--cache", tmp_path / "cache", "--out", tmp_path / "study"]
    kill_when(reached, tmp_path, *options)
    assert not (tmp_path / not_reached).exists()
    kept = {
        path: path.stat().st_mtime_ns for name in ("predictions.npz", "recording.json") for path in tmp_path.rglob(name)
    }
    succeed("fit", *options)
    for name in ("predictions.csv", "metrics.csv", "folds/eegnet/1/history.csv"):
        assert (tmp_path / "study" / name).read_text() == (uninterrupted / name).read_text()
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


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
    assert "trainer.max_epochs was 6 and is 7" in refusal("fit", *options, "--trainer.max_epochs", 7)
    succeed("fit", *options, "--trainer.accelerator", "cpu", "--workers", 2)
