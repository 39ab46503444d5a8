import io
import shutil

import mne
import numpy as np
import pandas as pd
import pytest

import eegdx
from tests.layouts import write_table
from tests.running import refusal, run, succeed

pytestmark = pytest.mark.usefixtures("no_report")


def predict(*arguments):
    return pd.read_csv(io.StringIO(succeed("predict", *arguments).out))


def test_moved_study_gives_the_out_of_fold_values_of_trees_and_networks(trees, network, own_cohort, tmp_path):
    ensemble = ["--models.both", "eegdx.learning.Ensemble", "--models.both.members", "xgboost,eegnet"]
    here = ["--data.path", own_cohort, "--cache", tmp_path / "cache", "--out", tmp_path / "study"]
    succeed("fit", *trees, *network, *ensemble, *here)
    study = (tmp_path / "study").rename(tmp_path / "moved")
    expected = eegdx.load(study).predictions.query("fold == 1").groupby("model", sort=False).first()
    file = shutil.copy(own_cohort.with_name(f"{expected.subject.iloc[0]}_eyes_closed.edf"), tmp_path / "new.edf")
    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(own_cohort.parent)

    scored = predict(study, file, "--fold", 1, "--force")
    assert list(scored)[:7] == ["model", "path", "predicted", "score", "p_control", "p_patient", "seen_in_training"]
    assert list(scored)[7:12] == ["grade", "graded_model", "percentile", "score_sd_folds", "score_se_epochs"]
    assert list(scored)[12:] == ["status", "reason", "n_epochs", "channels_interpolated"]
    assert list(scored.model) == ["xgboost", "eegnet", "both"]
    assert list(scored.score) == pytest.approx(list(expected.score), abs=1e-9)
    before_calibration = np.load(study / "folds/xgboost/1/predictions.npz")["uncalibrated"][0, 1]
    assert scored.score[2] == pytest.approx((before_calibration + scored.score[1]) / 2)
    assert not scored.seen_in_training.any()

    averaged = predict(study, file, "--force")
    assert list(averaged.score) == pytest.approx(
        list(sum(predict(study, file, "--fold", k, "--force").score for k in range(3)) / 3)
    )
    assert averaged.seen_in_training.all()


def test_converted_copy_is_recognised_and_a_stranger_is_not(finished, cohort, tmp_path):
    raw = mne.io.read_raw(cohort.with_name("p01_eyes_closed.edf"), verbose="error")
    raw.crop(1).save(tmp_path / "copy_raw.fif", verbose="error")
    strangers = write_table(tmp_path, subjects=2, seed=9, conditions=("eyes_closed",))
    scored = predict(finished, tmp_path / "copy_raw.fif", tmp_path / "p01_eyes_closed.edf")
    assert list(scored.seen_in_training) == [True, False]
    assert list(predict(finished, strangers).subject) == ["p01", "p02"]


def test_file_without_the_channels_is_refused_and_the_others_are_scored(finished, cohort, tmp_path):
    good = cohort.with_name("p01_eyes_closed.edf")
    mne.io.read_raw(good, verbose="error").pick(["Fp1", "Fp2", "O1"]).save(tmp_path / "few_raw.fif", verbose="error")
    outcome = run("predict", finished, tmp_path / "few_raw.fif", good)
    assert outcome.status == 2
    assert "few_raw.fif cannot be assessed" in outcome.err
    table = pd.read_csv(io.StringIO(outcome.out))
    assert list(table.path) == [str(tmp_path / "few_raw.fif"), str(good)]
    assert list(table.status) == ["failed", "ok"] and list(table.score.notna()) == [False, True]


def failing(*arguments):
    outcome = run("predict", *arguments)
    assert outcome.status == 2 and outcome.out, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_every_file_gets_a_row_in_the_order_given(finished, cohort, tmp_path):
    good = cohort.with_name("p01_eyes_closed.edf")
    (tmp_path / "broken.edf").write_text("no signal")
    mne.io.read_raw(good, verbose="error").crop(0, 1).save(tmp_path / "short_raw.fif", verbose="error")
    files = [tmp_path / "missing.edf", good, tmp_path / "short_raw.fif", tmp_path / "broken.edf"]
    table = failing(finished, *files, "--force")
    assert list(table.path) == [str(file) for file in files]
    assert list(table.status) == ["failed", "ok", "failed", "failed"] and "not exist" in table.reason[0]
    assert table.score.dropna().tolist() == predict(finished, good).score.tolist()
    for file in (files[0], files[3]):
        alone = failing(finished, file)
        assert list(alone) == list(table) and list(alone.status) == ["failed"]


def test_every_row_of_a_table_gets_a_row(finished, cohort, tmp_path):
    first, second = (
        cohort.with_name("p01_eyes_closed.edf"),
        shutil.copy(min(cohort.parent.glob("*.edf")), tmp_path / "c.edf"),
    )
    rows = f"a,gone.edf,EC\nb,{first},EC\nb,lost.edf,EC\nc,{second},EO\nd,,EC\n"
    (tmp_path / "new.csv").write_text(f"subject,path,condition\n{rows}")
    table = failing(finished, tmp_path / "new.csv")
    assert list(table.subject) == ["a", "b", "b", "c", "d"]
    assert list(table.score.notna()) == [False, True, False, False, False]
    assert list(table.status[[0, 1, 2, 4]]) == ["failed", "ok", "failed", "failed"]
    assert table.path[0] == str(tmp_path / "gone.edf") and "no file" in table.reason[0]
    with pytest.raises(eegdx.UserError, match=r"gone\.edf") as raised:
        eegdx.load(finished).predict(tmp_path / "new.csv")
    assert list(raised.value.table.status) == list(table.status)


@pytest.mark.parametrize("as_sheet", [False, True])
def test_a_table_none_of_whose_files_exists_gets_its_rows(as_sheet, finished, cohort, tmp_path):
    (table := tmp_path / "new.csv").write_text("subject,path\na,gone.edf\nb,lost.edf\nc,\n")
    rows = failing(finished, *([tmp_path, "--data.table", table] if as_sheet else [table]))
    assert list(rows.subject) == ["a", "b", "c"] and set(rows.status) == {"failed"}
    assert list(rows) == list(predict(finished, cohort)) and all("no file" in reason for reason in rows.reason)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--fold", 3], "0 to 2"), (["--model", "net"], "no finished model net"), (["--explain"], "No analysis")],
)
def test_wrong_request(options, message, finished, cohort):
    assert message in refusal("predict", finished, cohort.with_name("p01_eyes_closed.edf"), *options)


def test_users_own_class_needs_their_leave(trees, cohort, tmp_path):
    succeed("fit", *trees, "--models.xgboost.estimator", "tests.study.plugins.OwnEstimator", "--out", tmp_path)
    assert "--allow tests" in refusal("predict", tmp_path, cohort)
    assert len(predict(tmp_path, cohort, "--allow", "tests")) == 18
    succeed("report", tmp_path)


@pytest.mark.parametrize("class_path", ["planted.Thing", "eegdx.study.store.folder.Path"])
def test_stored_config_imports_nothing_from_elsewhere(class_path, study, cohort, monkeypatch):
    (study / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(study)
    config = study / "config.yaml"
    config.write_text(config.read_text().replace("eegdx.tabular.TabularLearner", class_path))
    assert "--allow" in refusal("predict", study, cohort)


def test_folder_that_is_no_study_or_too_new(study, cohort):
    assert "not a study" in refusal("predict", cohort.parent, cohort)
    manifest = study / "study.json"
    manifest.write_text(manifest.read_text().replace('"format": ', '"format": 9'))
    assert "Upgrade eegdx" in refusal("report", study)


def test_a_list_of_files_a_folder_and_a_models_name_are_understood(study, cohort):
    files = sorted(cohort.parent.glob("*.edf"))
    scored = eegdx.load(study).predict(files[:2], models="xgboost")
    assert list(scored.score) == pytest.approx(list(predict(study, cohort.parent).score[:2]))


def test_a_model_that_is_null_or_incomplete_gets_a_message(study, cohort):
    file = min(cohort.parent.glob("*.edf"))
    assert "--model" in refusal("predict", study, file, "--models.xgboost", "null")
    (study / "folds/xgboost/1/estimator.ubj").unlink()
    assert "estimator.ubj" in refusal("predict", study, file)
