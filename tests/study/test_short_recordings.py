"""`predict` and `evaluate` score recordings of a few seconds when `cleaning.min_epochs` lets them."""

import io

import mne
import numpy as np
import pandas as pd
import pytest

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow

TWO = ("--cleaning.min_epochs", 2)


def cut(source, path, seconds):
    raw = mne.io.read_raw(source, verbose="error").crop(0, seconds, include_tmax=False)
    raw.save(path, verbose="error")
    return path


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """Other people of the study's kind, recorded for 5 to 8 s."""
    folder = tmp_path_factory.mktemp("short")
    path = write_table(folder, subjects=24, effect=6.0, channels=EIGHT, conditions=("eyes_closed",), seed=7)
    table = pd.read_csv(path).assign(subject=lambda rows: "new-" + rows.subject)
    for number, row in table.iterrows():
        table.loc[number, "path"] = cut(folder / row.path, folder / f"{number}_raw.fif", 5 + number % 4).name
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def quick(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick") / "study"
    succeed("fit", "--config", "starter/quick", *small, "--out", folder)
    return folder


@pytest.mark.parametrize("is_export", [False, True])
def test_short_recordings_are_scored_and_evaluated(quick, short, tmp_path, is_export):
    model = eegdx.load(quick).export(tmp_path / "export").path if is_export else quick
    table = pd.read_csv(io.StringIO(succeed("predict", model, short, *TWO).out))
    assert set(table.n_epochs) == {2, 3, 4}
    assert table.score.notna().mean() >= 0.75

    evaluation = eegdx.load(model).evaluate(short, {"cleaning.min_epochs": 2}, out=tmp_path / "out", workers=1)
    assert (evaluation.table("recordings").status == "used").all()
    assert evaluation.metrics.query("model == 'ensemble' and metric == 'auc'").value.item() > 0.85
    forced = eegdx.load(model).predict(short, {"cleaning.min_epochs": 2}, force=True)
    assert list(forced.score) == pytest.approx(list(evaluation.predictions.score))


def test_a_refusal_names_the_option_only_where_it_helps(study, short, tmp_path):
    five_seconds = short.with_name("0_raw.fif")
    assert "set --cleaning.min_epochs 2." in refusal("predict", study, five_seconds)
    assert "--cleaning.min_epochs" in refusal("evaluate", study, short, "--workers", 1)
    one_second = cut(five_seconds, tmp_path / "brief_raw.fif", 1)
    assert "Even one epoch needs 2 s" in refusal("predict", study, one_second, "--cleaning.min_epochs", 1)
    succeed("evaluate", study, short, *TWO, "--workers", 1)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_the_rest_of_the_cleaning_is_the_studys(finished, short, command):
    assert "the study has fixed it" in refusal(command, finished, short, "--cleaning.epoch_seconds", 1)
    assert "cleaning.min_epochs is 0" in refusal(command, finished, short, "--cleaning.min_epochs", 0)


def test_short_noise_is_still_withheld(finished, tmp_path):
    volts = 2e-5 * np.random.default_rng(0).normal(size=(8, 5 * 128))
    path = tmp_path / "noise_raw.fif"
    mne.io.RawArray(volts, mne.create_info(list(EIGHT), 128, "eeg"), verbose="error").save(path, verbose="error")
    [row] = eegdx.load(finished).predict(path, {"cleaning.min_epochs": 2}).itertuples()
    assert row.status == "unfamiliar" and "spectrum" in row.reason
