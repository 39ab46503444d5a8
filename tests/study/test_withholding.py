"""`predict` gives no answer for what it cannot judge."""

import io
import shutil

import mne
import numpy as np
import pandas as pd
import pytest

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import ROOT, refusal, succeed

ANSWERS = ["predicted", "score", "p_control", "p_patient"]


def predict(*arguments):
    outcome = succeed("predict", *arguments)
    return pd.read_csv(io.StringIO(outcome.out)), outcome.err


def save(path, volts, channels=EIGHT):
    mne.io.RawArray(volts, mne.create_info(list(channels), 128, "eeg"), verbose="error").save(path, verbose="error")
    return path


@pytest.fixture(scope="module")
def files(cohort, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("odd"), np.random.default_rng(0)
    good = cohort.with_name("p01_eyes_closed.edf")
    volts = mne.io.read_raw(good, verbose="error").get_data()
    signals = {
        "noise": 2e-5 * rng.normal(size=volts.shape),
        "sine": 2e-5 * np.sin(2 * np.pi * (10 * np.arange(volts.shape[1]) / 128 + rng.random((8, 1)))),
        "shuffled": volts[[0, 6, 4, 2, 1, 5, 3, 7]],
        "faint": volts / 5,
    }
    return {"good": good} | {name: save(folder / f"{name}_raw.fif", each) for name, each in signals.items()}


def test_nonsense_gets_a_reason_and_no_answer_unless_forced(finished, files):
    table, said = predict(finished, *files.values())
    table.index = list(files)
    assert list(table.status) == ["ok", *["unfamiliar"] * 4]
    assert table.loc["good", ANSWERS].notna().all() and table[ANSWERS][1:].isna().all(axis=None)
    assert "spectrum" in table.reason["noise"] and "labels" in table.reason["shuffled"]
    assert table.reason["faint"] == "It is unlike the training recordings in its overall amplitude."
    assert "suspect too" in said and "suspect too" in table.reason["good"]

    forced = eegdx.load(finished).predict(files.values(), force=True)
    assert forced[ANSWERS].notna().all(axis=None) and list(forced.status) == list(table.status)
    assert forced.score[0] == pytest.approx(table.score["good"])


def test_one_odd_file_casts_no_doubt_and_every_call_repeats_the_verdict(finished, files, trees):
    table, said = predict(finished, files["good"], files["noise"])
    assert pd.isna(table.reason[0]) and "suspect" not in said
    assert table.n_epochs[0] == eegdx.load(finished).table("recordings").n_epochs[0]
    alone, said = predict(finished, files["noise"])
    assert list(alone) == list(table) and alone.score.isna().all()
    assert eegdx.load(finished).conclusion.text in said.splitlines()[0]
    assert list(alone.grade) == ["supported"]
    assert "never been evaluated on another cohort" in said


def test_a_file_of_another_condition_is_withheld(finished, files, tmp_path):
    opened = shutil.copy(files["good"], tmp_path / "sub-1_task-restEO_eeg.edf")
    resting = shutil.copy(files["good"], tmp_path / "sub-1_task-rest_eeg.edf")
    table, _ = predict(finished, opened, resting)
    assert list(table.status) == ["other_condition", "ok"] and "eyes_open" in table.reason[0]
    assert pd.isna(table.score[0]) and predict(finished, opened, "--force")[0].score[0] == table.score[1]


def test_interpolated_channels_are_counted(finished, files, tmp_path):
    volts = mne.io.read_raw(files["good"], verbose="error").get_data()
    table, _ = predict(finished, files["good"], save(tmp_path / "seven_raw.fif", volts[1:], EIGHT[1:]))
    assert list(table.channels_interpolated) == [0, 1]


def test_a_folds_reference_does_not_change_with_its_test_subjects(finished, trees, own_cohort, tmp_path):
    tested = eegdx.load(finished).table("splits").query("fold == 0 and role == 'test'").subject
    write_table(tmp_path / "other", subjects=18, seed=5, channels=EIGHT, conditions=("eyes_closed",))
    for name in tested + "_eyes_closed.edf":
        shutil.copy(tmp_path / "other" / name, own_cohort.with_name(name))
    succeed("fit", *trees, "--data.path", own_cohort, "--out", tmp_path / "study", "--fold", 0)
    paths = [[folder / f"reference/{fold}.npz" for folder in (finished, tmp_path / "study")] for fold in range(3)]
    assert [first.read_bytes() == second.read_bytes() for first, second in paths] == [True, False, False]


def test_a_lost_reference_is_refused_until_fit_restores_it(study, trees, files):
    before = (path := study / "reference/1.npz").read_bytes()
    path.unlink()
    assert "1.npz is missing" in refusal("predict", study, files["noise"])
    succeed("fit", *trees, "--out", study)
    assert path.read_bytes() == before


def test_a_study_of_sites_that_each_hold_one_class_withholds_noise(trees, own_cohort, files, tmp_path):
    table = pd.read_csv(own_cohort)
    table["site"] = table.diagnosis + (table.groupby("diagnosis").cumcount() % 2).astype(str)
    table.to_csv(own_cohort, index=False)
    split = ["--split.scheme", "by_group", "--split.group", "site"]
    succeed("fit", *trees, "--data.path", own_cohort, *split, "--out", tmp_path / "study")
    assert list(predict(tmp_path / "study", files["noise"])[0].status) == ["unfamiliar"]


def test_what_cannot_be_checked_is_withheld_unless_forced(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    arguments = [tmp_path / "study", tmp_path / "new/cohort.csv", "--model", "xgboost"]
    (table, said), (forced, _) = predict(*arguments), predict(*arguments, "--force")
    assert set(table.status) == set(forced.status) == {"unchecked"} and "`fit` command again" in said
    assert table[ANSWERS].isna().all(axis=None) and forced[ANSWERS].notna().all(axis=None)
