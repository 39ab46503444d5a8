"""`starter/erp` on simulated oddball cohorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.analyses.robustness.variants import variants_of
from eegdx.assessment.description import description_of
from eegdx.core.errors import UserError
from eegdx.data.cleaning import Cleaning
from eegdx.data.simulation import Simulation, simulate
from eegdx.study.signals import stored_dataset
from eegdx.study.steps.describing import load_description
from eegdx.study.store.folder import StudyFolder
from tests.analyses.test_differences import run as run_differences

pytestmark = pytest.mark.slow

CHANNELS = ("Fp1", "Fp2", "F7", "F8", "Fz", "Cz", "Pz", "O1", "O2")
ODDBALL = Simulation(subjects=40, conditions=("oddball",), effect=0, seconds=180, sfreq=100, channels=CHANNELS)
LATE = replace(ODDBALL, patient_delay=0.06)


def fit(root, cohort, *more):
    options = {"data.path": str(cohort), "data.events": {"standard": {}, "target": {}}, "workers": 1}
    return eegdx.fit("starter/erp", options | {"out": str(root / "study"), "cache": str(root / "cache")}, *more)


def auc(result):
    return result.metrics.query("model == 'ensemble' and metric == 'auc'").value.item()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("erp")
    return fit(root, simulate(root / "cohort", LATE))


def test_a_response_that_comes_60_ms_later_is_found(study):
    assert auc(study) >= 0.9
    assert study.conclusion.grade == "supported"
    assert "from -203 to 797 ms around each event" in StudyFolder(study.path).manifest().methods


def test_the_report_shows_the_planted_latencies(study):
    waves = load_description(StudyFolder(study.path)).waveforms
    waves = waves.query("place == 'parietal' and wave == 'target minus standard'")
    peaks = [np.average(rows.ms, weights=rows["mean"].clip(lower=0) ** 4) for _, rows in waves.groupby("group")]
    np.testing.assert_allclose(peaks, [350, 410], atol=15)
    assert "Mean evoked responses" in (study.path / "report.html").read_text()


def test_epochs_have_their_times(study):
    epochs = study.epochs("sub-001")
    assert epochs.tmin == -26 / 128 and list(epochs.event_id) == ["standard", "target"]
    channel, latency = epochs["standard"].average().get_peak(tmin=0, tmax=0.3, mode="neg")
    assert channel == "Cz" and latency == pytest.approx(0.1, abs=0.02)


def test_other_cleanings_keep_the_window_and_the_rare_event(study):
    data = stored_dataset(StudyFolder(study.path))
    variants = variants_of(Cleaning(), data, {})
    assert "window" in variants["epoch_length"].obstacle
    assert variants["equal_duration"].settings["min_epochs"] == data.covariates.fewest_trials_kept.min()


def test_the_test_of_spectra_says_that_it_leaves_the_waveforms_untested(study, tmp_path):
    section, _ = run_differences(stored_dataset(StudyFolder(study.path)), tmp_path, permutations=19)
    assert "waveforms are not tested" in section.blocks[2].text


def test_a_small_class_has_no_waveform(study):
    data = stored_dataset(StudyFolder(study.path))
    few = data.select([*data.labels.index[data.labels == 0], *data.labels.index[data.labels == 1][:4]])
    assert set(description_of(few, (), {}).waveforms.group) == {"control"}


def test_new_people_are_scored_and_what_cannot_work_is_refused(study, tmp_path):
    cohort = simulate(tmp_path / "new", replace(LATE, subjects=14, seed=1))
    assert auc(study.evaluate(cohort, workers=1)) >= 0.85
    files = sorted(cohort.glob("sub-00[1-4]/eeg/*.edf"))
    rows = study.predict(*files, models="ensemble", force=True)
    assert rows.score.notna().all() and len(rows) == 4
    exported = study.export(tmp_path / "export", models=["components"])
    expected = study.predict(*files, models="components", force=True)
    pd.testing.assert_series_equal(exported.predict(*files, force=True).score, expected.score)
    with pytest.raises(UserError, match="cut those of standard otherwise"):
        study.predict(files[0], {"data.event_window": [-0.1, 0.9]})
    with pytest.raises(UserError, match="says nothing of the evoked"):
        study.predict(files[0], report=tmp_path / "pages")
    with pytest.raises(UserError, match="delay of their triggers"):
        study.calibrate(cohort, out=tmp_path / "calibrated")


def test_a_difference_only_in_the_number_of_trials_is_flagged(tmp_path, no_report):
    study = fit(tmp_path, simulate(tmp_path / "cohort", replace(ODDBALL, seconds=120, patient_trials=0.4)))
    assert set(study.table("audit").query("flagged").variable) >= {"trials_kept", "fewest_trials_kept"}
    assert study.conclusion.grade in ("not_shown", "confounded")
