import errno
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import eegdx
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow

LOGISTIC = ["--models.logistic", "eegdx.tabular.TabularLearner"]
LOGISTIC += ["--models.logistic.estimator", "sklearn.linear_model.LogisticRegression"]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("folds/*/*/[!.]*")}


def counting(tmp_path):
    return ["--analyses.counts", "tests.study.plugins.Counting", "--analyses.counts.diary", tmp_path / "diary"]


def test_tables_agree_with_each_other_and_with_scikit_learn(finished, cohort):
    study = eegdx.load(finished)
    predictions, splits = study.predictions, study.table("splits")
    assert list(predictions) == [
        "model",
        "repeat",
        "fold",
        "subject",
        "label",
        "predicted",
        "score",
        "p_control",
        "p_patient",
    ]
    assert dict(zip(predictions.subject, predictions.label, strict=True)) == dict(
        pd.read_csv(cohort)[["subject", "diagnosis"]].values
    )
    assert set(map(tuple, splits[splits.role == "test"][["fold", "subject"]].values)) == set(
        map(tuple, predictions[["fold", "subject"]].values)
    )
    metrics = study.metrics.set_index("metric").value
    by_fold = [roc_auc_score(rows.label == "patient", rows.p_patient) for _, rows in predictions.groupby("fold")]
    assert metrics["auc"] == pytest.approx(sum(by_fold) / 3)
    assert metrics["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(predictions.label, predictions.predicted)
    )
    assert metrics["auc"] > 0.8
    assert study.simulated
    assert set(study.metrics.note) == {"simulated"}


def test_regression_and_three_classes(trees, own_cohort, tmp_path):
    regression = succeed("fit", *trees, "--data.target", "score", "--out", tmp_path / "score")
    assert "R²" in regression.out
    assert eegdx.load(tmp_path / "score").predictions.label.dtype == float
    table = pd.read_csv(own_cohort)
    table.assign(diagnosis=["$a^{", "=1+1", "007x"] * 6).to_csv(own_cohort, index=False)
    succeed("fit", *trees, "--data.path", own_cohort, "--out", tmp_path / "three")
    assert set(eegdx.load(tmp_path / "three").predictions.label) == {"$a^{", "=1+1", "007x"}
    assert ",=1+1" not in (tmp_path / "three" / "predictions.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data.pth", "x"], "data.pth"),
        (["--data.path", "missing.csv"], "missing.csv"),
        (["--data.target", "outcome"], "outcome"),
        (["--data.select.diagnosis", "patient"], "patient"),
        (["--split.folds", "19"], "19 folds"),
        (["--data.confounds", "agee"], "agee"),
        (["--trainer.max_epoch", "3"], "max_epochs"),
        (["--models.xgboost.estimator", "sklearn.svm.SVC", "--models.xgboost.estimator.c", "1"], "'c'"),
        (["--models.xgboost", "null"], "no models"),
        (["--models.both", "eegdx.learning.Ensemble", "--models.both.members", "xgboost,nett"], "nett"),
        (["--ckpt_path", "last.ckpt"], "one model and one fold"),
        (["--seed"], "no value"),
    ],
)
def test_mistake_is_refused_before_any_recording_is_cleaned(options, message, trees, tmp_path):
    assert message in refusal("fit", *trees, "--out", tmp_path / "study", "--cache", tmp_path / "cache", *options)
    assert not list(tmp_path.rglob("*.npy"))
    assert not (tmp_path / "study").exists()


def test_an_estimator_that_needs_more_subjects_gets_a_message(trees, tmp_path):
    neighbours = "{class_path: sklearn.neighbors.KNeighborsClassifier, n_neighbors: 30}"
    assert "n_neighbors" in refusal("fit", *trees, "--models.xgboost.estimator", neighbours, "--out", tmp_path)


def test_users_own_files_are_not_overwritten(trees, tmp_path):
    (tmp_path / "recordings.csv").write_text("mine")
    assert "recordings.csv" in refusal("fit", *trees, "--out", tmp_path)
    assert (tmp_path / "recordings.csv").read_text() == "mine"


def test_moved_study_resumes_from_its_own_config_without_heavy_imports(study):
    before = stamps(study)
    program = (
        "import sys, eegdx; eegdx.fit(sys.argv[1]); sys.exit(str({'torch', 'wandb', 'xgboost'} & set(sys.modules)))"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, study / "config.yaml"], capture_output=True, text=True, cwd=study.parent
    )
    assert result.stderr.splitlines()[-1] == "set()"
    assert stamps(study) == before
    assert [path.name for path in study.parent.iterdir()] == ["study"]


@pytest.mark.usefixtures("no_report")
def test_added_model_and_analysis_compute_only_what_is_new(trees, small, study, tmp_path):
    before = stamps(study)
    assert "Counted." in succeed("fit", *trees, *counting(tmp_path), "--out", study).out
    succeed("fit", *small, *LOGISTIC, "--allow", "tests", "--out", study)  # Names neither the trees nor the analysis.
    assert stamps(study).items() >= before.items()
    assert (tmp_path / "diary").read_text().split() == ["xgboost", "logistic"]
    opened = eegdx.load(study)
    assert list(opened.table("confounds").model) == list(opened.metrics.model.unique()) == ["xgboost", "logistic"]
    assert opened.children["first"].predictions.subject.nunique() == 12


@pytest.mark.usefixtures("no_report")
def test_changed_model_is_refused_until_it_is_redone(trees, study):
    before, other = stamps(study), [*trees, "--features.preset", "general", "--out", study]
    message = refusal("fit", *other)
    assert "features.preset was band_power and is general" in message
    assert "--redo xgboost" in message
    assert stamps(study) == before
    succeed("fit", *other, "--redo", "xgboost")
    redone = stamps(study)
    assert not redone.items() & before.items()
    succeed("fit", *other)
    assert stamps(study) == redone


@pytest.mark.usefixtures("no_report")
def test_changed_analysis_is_refused_until_it_is_redone(trees, study, tmp_path):
    options = [*trees, *counting(tmp_path), "--out", study]
    succeed("fit", *options)
    assert "subjects was 12 and is 14" in refusal("fit", *options, "--analyses.counts.subjects", 14)
    succeed("fit", *options, "--analyses.counts.subjects", 14, "--redo", "counts")
    assert list(eegdx.load(study).table("confounds").p_value) == [14]
    assert eegdx.load(study).children["first"].predictions.subject.nunique() == 14


def test_failed_analysis_leaves_the_other_results(trees, tmp_path):
    options = [*trees, *counting(tmp_path), "--out", tmp_path / "study"]
    assert "counts did not finish" in refusal("fit", *options, "--analyses.counts.subjects", -1)
    assert "xgboost" in (tmp_path / "study" / "report.html").read_text()
    succeed("fit", *options)


@pytest.mark.parametrize("fault", ["bug", "memory", "nothing", "table"])
def test_any_failure_of_an_analysis_leaves_the_report_of_the_rest(fault, trees, study, tmp_path):
    faulty = ["--analyses.faulty", "tests.study.plugins.Faulty", "--analyses.faulty.fault", fault]
    assert "faulty did not finish" in refusal("fit", *trees, *faulty, *counting(tmp_path), "--out", study)
    assert "Counted." in (study / "report.html").read_text() and "Counted." in eegdx.load(study).report().read_text()


@pytest.mark.usefixtures("no_report")
def test_a_provisional_analysis_runs_again(trees, study):
    options = [*trees, "--analyses.faulty", "tests.study.plugins.Faulty", "--analyses.faulty.fault", "provisional"]
    assert all("Analysis faulty" in succeed("fit", *options, "--out", study).err for _ in range(2))


@pytest.mark.usefixtures("no_report")
def test_changed_cohort_is_refused_with_the_difference(trees, study, own_cohort):
    options = [*trees, "--data.path", own_cohort, "--out", study]
    files = {path: path.read_bytes() for path in study.glob("*.csv")}
    assert "seed was 0 and is 1" in refusal("fit", *options, "--seed", 1)
    table = pd.read_csv(own_cohort)
    table.assign(
        diagnosis=table.diagnosis.mask(table.index == 0, {"control": "patient"}.get(table.diagnosis[0], "control"))
    ).to_csv(own_cohort, index=False)
    assert "other labels (p01)" in refusal("fit", *options)
    table.assign(path=[table.path[1], table.path[0], *table.path[2:]]).to_csv(own_cohort, index=False)
    assert "other recordings (p01, p02)" in refusal("audit", *options)
    assert files == {path: path.read_bytes() for path in files}
    table[::-1].assign(notes="moved and sorted").to_csv(own_cohort, index=False)
    succeed("fit", *options)


@pytest.mark.usefixtures("no_report")
def test_settings_may_change_after_an_audit(trees, finished, tmp_path):
    assert "recording_date" in succeed("audit", *trees, "--seed", 5, "--out", tmp_path).out
    assert not (tmp_path / "folds").exists()
    succeed("fit", *trees, "--out", tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == (finished / "predictions.csv").read_text()


@pytest.mark.usefixtures("no_report")
def test_child_study_from_the_config(trees, study):
    assert "Child study scores" in succeed("fit", *trees, "--studies.scores.data.target", "score", "--out", study).out
    assert "r2" in set(eegdx.load(study).children["scores"].metrics.metric)


def test_features_command(trees, cohort, tmp_path):
    succeed("features", *trees, "--features.extra_families", "eegdx.features.Microstates", "--out", tmp_path)
    table, index = (eegdx.load(tmp_path).table(name) for name in ("features", "feature_index"))
    assert list(table)[: len(index) + 6] == ["subject", *index.name, "label", "score", "age", "sex", "site"]
    given = pd.read_csv(cohort).rename(columns={"diagnosis": "label"})
    for column in ("subject", "label", "age", "sex"):
        assert list(table[column]) == list(given[column])
    assert all(re.fullmatch(r"[A-Za-z][\w.]*", name, re.ASCII) for name in table)
    assert list(index)[:3] == ["name", "family", "granularity"]
    assert (len(table), (~index.fitted_on_everyone).sum()) == (18, 8 * 5)
    assert index.fitted_on_everyone.any()


@pytest.mark.parametrize("command", ["features", "audit"])
def test_commands_that_use_no_folds_take_any_number_of_subjects(command, trees, tmp_path):
    succeed(command, *trees, "--split.folds", 30, "--out", tmp_path)
    assert (tmp_path / ("features.csv" if command == "features" else "report.html")).exists()
    succeed("fit", *trees, "--out", tmp_path)


@pytest.mark.parametrize("failing", ["epochs.npy", "study.json", "predictions.npz", "metrics.csv", "report.html"])
def test_full_disk_gives_a_message_and_a_study_that_resumes(failing, trees, finished, tmp_path, monkeypatch, request):
    if failing != "report.html":
        request.getfixturevalue("no_report")

    def replace(source, destination):
        if destination.name == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return os.rename(source, destination)  # noqa: PTH104

    options = [*trees, "--out", tmp_path / "study", *(["--cache", tmp_path / "cache"] * (failing == "epochs.npy"))]
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "replace", replace)
        assert "disk is full" in refusal("fit", *options)
    assert not list(tmp_path.rglob(".partial*"))
    succeed("fit", *options)
    assert (tmp_path / "study" / "predictions.csv").read_text() == (finished / "predictions.csv").read_text()
