"""Clinical use and the reference of age and sex, through the commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import ROOT, refusal, succeed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    return write_table(folder, subjects=8, seed=7, effect=6.0, channels=EIGHT, conditions=("eyes_closed",))


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*.*")}


def test_the_figures_follow_from_the_predictions_and_stand_in_the_report(finished):
    study = eegdx.load(finished)
    rows, figures = study.predictions, study.table("clinical_metrics")
    ill, own = rows.label == "patient", figures[figures.fixed == "specificity"].set_index("metric").value
    assert own["threshold"] == pytest.approx(np.quantile(rows.score[~ill], 0.9, method="weibull"))
    assert set(figures.chosen_on.dropna()) == {"inner folds"}
    assert set(study.table("subgroup_metrics").variable) >= {"age", "sex"}
    html = (finished / "report.html").read_text()
    assert all(words in html for words in ("Clinical use", "What EEG adds", "aimed at 90% specificity"))


def test_a_network_takes_each_folds_threshold_from_the_other_folds(network, tmp_path):
    succeed("fit", *network, "--trainer.max_epochs", 1, "--out", tmp_path)
    rows, figures = eegdx.load(tmp_path).predictions, eegdx.load(tmp_path).table("clinical_metrics")
    ill, own = rows.label == "patient", figures[figures.fixed == "specificity"].set_index("metric").value
    called = rows.score > [rows.score[~ill & (rows.fold != fold)].max() for fold in rows.fold]
    assert [own["specificity"], own["sensitivity"]] == pytest.approx(recall_score(ill, called, average=None))
    assert set(figures.chosen_on.dropna()) == {"other folds"}


def test_the_reference_stands_beside_the_models_and_is_none_of_them(study, trees):
    before = stamps(study)
    assert "age and sex alone (no EEG)" in succeed("fit", *trees, "--out", study).out
    assert all(stamp == before[path] for path, stamp in stamps(study).items() if "metrics" in path.name)
    assert set(eegdx.load(study).metrics.model) == {path.name for path in (study / "folds").iterdir()} == {"xgboost"}


def test_other_settings_change_the_figures_and_no_model(study, trees):
    before = stamps(study / "folds")
    options = ["--clinical.prevalence", 0.25, "--clinical.specificity", 0.8, "--clinical.nested", "true"]
    succeed("fit", *trees, "--out", study, *options)
    figures = eegdx.load(study).table("clinical_metrics").dropna(subset="fixed")
    assert (set(figures.prevalence), set(figures.aim), set(figures.chosen_on)) == ({0.25}, {0.8, 0.9}, {"inner folds"})
    assert stamps(study / "folds") == before and "prevalence of 25%" in eegdx.load(study).report().read_text()
    assert "such as 0.25 for 25%" in refusal("fit", *trees, "--out", study, "--clinical.prevalence", 25)


def test_another_cohort_gets_the_studys_thresholds_also_from_an_export(study, strangers, tmp_path):
    own = eegdx.load(study)
    thresholds = own.table("clinical_metrics").query("metric == 'threshold'").set_index("fixed").value
    evaluation = own.evaluate(strangers, {"clinical.prevalence": 0.3}, workers=1)
    rows, figures = evaluation.predictions, evaluation.table("clinical_metrics")
    for fixed, threshold in thresholds.items():
        found = figures[figures.fixed == fixed].set_index("metric").value
        expected = recall_score(rows.label == "patient", rows.score > threshold, average=None)
        assert found[["specificity", "sensitivity", "threshold"]].tolist() == pytest.approx([*expected, threshold])
    assert len(thresholds) == 2 and set(figures.prevalence) == {0.3}
    assert "the study&#39;s own thresholds were used" in (evaluation.path / "report.html").read_text()
    exported = own.export(tmp_path / "model")
    succeed(
        "evaluate", exported.path, strangers, "--clinical.prevalence", 0.3, "--out", tmp_path / "out", "--workers", 1
    )
    assert (tmp_path / "out/clinical_metrics.csv").read_text() == (evaluation.path / "clinical_metrics.csv").read_text()
    assert "the study has fixed it" in refusal("evaluate", study, strangers, "--clinical.specificity", 0.5)


def test_a_locked_test_takes_thresholds_from_its_training_subjects(trees, network, tmp_path):
    svm = json.dumps({"class_path": "eegdx.tabular.TabularLearner", "init_args": {"estimator": "sklearn.svm.SVC"}})
    mean = json.dumps({"class_path": "eegdx.learning.Ensemble", "init_args": {"members": ["xgboost", "eegnet"]}})
    options = ["--models.svm", svm, "--models.mean", mean, "--trainer.max_epochs", 1, "--split.scheme", "locked"]
    succeed("fit", *trees, *network, *options, "--out", tmp_path)
    figures = eegdx.load(tmp_path).table("clinical_metrics")
    chosen_on = figures.dropna(subset="chosen_on").groupby("model").chosen_on.first().to_dict()
    assert chosen_on == {"xgboost": "inner folds", "svm": "inner folds", "eegnet": "validation subjects"}
    assert set(figures.model[figures.metric == "calibration_slope"]) == {"xgboost", "eegnet", "mean"}
    html = (tmp_path / "report.html").read_text()
    assert "No threshold could be set for mean" in html and "there are none from svm" in html


def test_a_score_gets_a_reference_without_its_own_target_and_a_learning_curve(trees, tmp_path):
    analyses = {name: {"class_path": f"eegdx.analyses.planning.{name}"} for name in ("LearningCurve", "SampleSize")}
    options = [word for name, own in analyses.items() for word in (f"--analyses.{name}", json.dumps(own))]
    succeed("fit", *trees, "--data.target", "age", *options, "--analyses.LearningCurve.draws", 1, "--out", tmp_path)
    study = eegdx.load(tmp_path)
    assert set(study.table("added_value").model) == {"sex alone (no EEG)", "xgboost"}
    assert study.table("analyses/LearningCurve/learning_curve").subjects.tolist() == [3, 6, 9, 12]
    assert set(study.table("analyses/SampleSize/sample_size").metric) == {"r"}
    assert not (tmp_path / "clinical_metrics.csv").exists()


def test_the_figures_follow_a_table_that_loses_its_columns(study, trees, own_cohort):
    pd.read_csv(own_cohort)[["subject", "path", "diagnosis", "condition"]].to_csv(own_cohort, index=False)
    assert "no EEG" not in succeed("fit", *trees, "--data.path", own_cohort, "--out", study).out
    assert not (study / "added_value.csv").exists() and eegdx.load(study).table("subgroup_metrics").empty
    assert "There are no metrics by subgroup" in (study / "report.html").read_text()


def test_a_study_of_the_first_release_gets_the_section_from_its_predictions(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    html = eegdx.load(tmp_path / "study").report().read_text()
    assert "aimed at 90% sensitivity" in html and "adds the metrics by sex, age and site" in html
