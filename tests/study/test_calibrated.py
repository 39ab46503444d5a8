import shutil

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.learning import Ensemble
from eegdx.tabular import LinearLearner, TabularLearner
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import succeed

pytestmark = pytest.mark.slow

SAID = "were calibrated in each fold"


def noise(folder, subjects, seed):
    return write_table(folder, subjects=subjects, seed=seed, effect=0.0, channels=EIGHT, conditions=("eyes_closed",))


@pytest.fixture(scope="module")
def options(small, tmp_path_factory):
    table = noise(tmp_path_factory.mktemp("noise"), 48, 1)
    return ["--config", "starter/quick", *small, "--data.path", table, "--features.preset", "band_power"]


@pytest.fixture(scope="module")
def calibrated(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibrated") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eegdx.analyses.nested_scores.cross_validate", None)  # The thresholds need no further fit.
        succeed("fit", *options, "--out", out)
    return eegdx.load(out)


@pytest.fixture(scope="module")
def uncalibrated(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("uncalibrated") / "study"
    with pytest.MonkeyPatch.context() as patch:
        for learner in (Ensemble, LinearLearner, TabularLearner):
            patch.setattr(learner, "calibrates", False)
        succeed("fit", *options, "--out", out)
    return eegdx.load(out)


def sureness(table, model):
    return (table.score[table.model == model] - 0.5).abs().mean()


def test_a_study_calibrates_its_trees_and_ensemble_and_its_aucs_and_tests_stay(calibrated, uncalibrated):
    new, old = (study.table("predictions") for study in (calibrated, uncalibrated))
    assert sureness(new, "xgboost") < 0.6 * sureness(old, "xgboost")
    assert set(new.model[new.score != old.score]) == {"xgboost", "ensemble"}
    pd.testing.assert_frame_equal(*(study.metrics.query("metric == 'auc'") for study in (calibrated, uncalibrated)))
    pd.testing.assert_frame_equal(calibrated.table("chance"), uncalibrated.table("chance"))
    assert set(calibrated.table("clinical_metrics").dropna(subset="aim").chosen_on) == {"inner folds"}
    assert SAID in (calibrated.path / "report.html").read_text()


def test_predictions_from_the_study_and_its_export_are_calibrated(calibrated, uncalibrated, tmp_path):
    strangers = noise(tmp_path / "strangers", 8, 2)
    succeed("export", calibrated.path, tmp_path / "model")
    new, exported, old = (
        model.predict(strangers) for model in (calibrated, eegdx.load(tmp_path / "model"), uncalibrated)
    )
    np.testing.assert_array_equal(new.score, exported.score)
    assert sureness(new, "xgboost") < 0.6 * sureness(old, "xgboost")
    assert not list((tmp_path / "model").rglob("held_out.npz"))


def test_a_study_that_was_stored_uncalibrated_stays_so_and_claims_nothing_else(uncalibrated, options, tmp_path):
    out = shutil.copytree(uncalibrated.path, tmp_path / "study")
    succeed("fit", *options, "--out", out)
    pd.testing.assert_frame_equal(eegdx.load(out).table("predictions"), uncalibrated.table("predictions"))
    assert SAID not in (out / "report.html").read_text()
