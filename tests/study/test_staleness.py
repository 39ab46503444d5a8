"""After any change of data or models, a study shows what a fresh one would, or refuses."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.core.io.files import write_json
from tests.datasets import EIGHT
from tests.layouts import write_bids, write_table
from tests.running import refusal, succeed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]

ON_AGE = ["--models.xgboost.with_covariates", "age", "--models.xgboost.estimator", "sklearn.naive_bayes.GaussianNB"]
CHANCE = ["--analyses.chance", "eegdx.analyses.significance.PermutationTest", "--analyses.chance.permutations", 19]
CONFOUNDS = ["--analyses.confounds", "eegdx.analyses.confounds.ConfoundTest", "--analyses.confounds.refit", "never"]
DEMOGRAPHICS = ["--analyses.people", "eegdx.analyses.markers.Demographics"]
GRID = ["--analyses.grid", "eegdx.analyses.gsts.Comparison", "--analyses.grid.grid.paradigms", "eyes_closed,eyes_open"]


def correct_ages(cohort):
    table = pd.read_csv(cohort)
    table.assign(age=np.random.default_rng(0).uniform(20, 60, len(table)).round(1)).to_csv(cohort, index=False)


@pytest.fixture
def bids(tmp_path):
    return write_bids(tmp_path / "bids", subjects=14, seconds=12, channels=EIGHT)


@pytest.mark.parametrize(
    ("options", "redo", "table"),
    [
        ([*ON_AGE, *CHANCE], "xgboost", "analyses/chance/permutation_test"),
        (DEMOGRAPHICS, "people", "analyses/people/demographics"),
        ([*CONFOUNDS, "--data.confounds", "age"], "confounds", "confounds"),
    ],
)
def test_corrected_column_gives_the_results_of_a_fresh_study(options, redo, table, trees, own_cohort, tmp_path):
    def fit(out, *more):
        succeed("fit", *trees, *options, "--data.path", own_cohort, "--out", tmp_path / out, *more)
        return eegdx.load(tmp_path / out).table(table)

    before = fit("old")
    succeed("audit", *trees, *options, "--data.confounds", "[]", "--data.path", own_cohort, "--out", tmp_path / "old")
    correct_ages(own_cohort)
    after = fit("old", *(["--redo", redo] if redo == "xgboost" else []))
    assert after.equals(fit("fresh"))
    assert not after.equals(before)


@pytest.mark.parametrize("change", ["column", "lost column", "settings"])
def test_an_audit_leaves_no_stale_clinical_table(change, trees, own_cohort, study):
    tables = [study / name for name in ("clinical_metrics.csv", "subgroup_metrics.csv", "added_value.csv")]
    options, scores = [*trees, "--data.path", own_cohort, "--out", study], (study / "metrics.csv").read_text()
    succeed("audit", *options)
    before = [path.read_text() for path in tables]
    if change == "column":
        correct_ages(own_cohort)
    elif change == "lost column":
        pd.read_csv(own_cohort).drop(columns="age").to_csv(own_cohort, index=False)
    else:
        options += ["--clinical.prevalence", 0.02]
    succeed("audit", *options)
    assert not any(path.exists() for path in tables) and (study / "metrics.csv").read_text() == scores
    succeed("fit", *options)
    assert [path.read_text() for path in tables] != before


def test_no_summary_keeps_a_column_that_the_table_has_lost(trees, own_cohort, study):
    options = [*trees, *DEMOGRAPHICS, "--data.path", own_cohort, "--out", study]
    summaries = ("reference/cohort.json", "reference/description.json", "analyses/people/demographics.csv")

    def tell_of_age():
        return [bool(re.search(r"\bage\b", (study / name).read_text(), re.IGNORECASE)) for name in summaries]

    succeed("fit", *options)
    assert all(tell_of_age())
    pd.read_csv(own_cohort).drop(columns="age").to_csv(own_cohort, index=False)
    succeed("fit", *options)
    assert not any(tell_of_age())


def test_a_lost_column_cannot_come_back_with_other_values_unnoticed(trees, own_cohort, tmp_path):
    options, table = [*trees, *ON_AGE, "--data.path", own_cohort, "--out", tmp_path / "study"], pd.read_csv(own_cohort)
    succeed("fit", *options)
    table.drop(columns="age").to_csv(own_cohort, index=False)
    succeed("audit", *options, "--models.xgboost", "null")
    table.assign(age=table.age + 1).to_csv(own_cohort, index=False)
    assert "the column age has other values" in refusal("fit", *options)


def test_results_stay_until_an_added_model_has_finished(trees, study):
    before = {path: path.read_bytes() for path in study.glob("*metrics.csv")}
    succeed("fit", *trees, "--models.other", "eegdx.tabular.TabularLearner", "--fold", 0, "--out", study)
    assert len(before) == 4 and {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("has_names", [True, False])
def test_a_study_of_several_cohorts_goes_on_after_one_is_renamed(has_names, trees, cohort, tmp_path):
    tables = [
        write_table(tmp_path / name, subjects=8, channels=EIGHT, conditions=("eyes_closed",), seed=seed)
        for seed, name in enumerate(("north", "south"), 1)
    ]
    study, design = tmp_path / "study", ["--split.scheme", "by_group", "--split.group", "dataset"]
    options = [*trees, *design, "--data.shared_ids", "different_people", "--out", study]
    succeed("fit", *options, "--data.path", json.dumps([*map(str, tables)]), "--data.datasets.north.layout", "table")
    predictions, trained = eegdx.load(study).predictions, (study / "folds/xgboost/0/predictions.npz").stat().st_mtime_ns
    if not has_names:  # As format 2 stored it.
        manifest = json.loads((study / "study.json").read_text())
        write_json(study / "study.json", {key: value for key, value in manifest.items() if key != "datasets"})
    moved = json.dumps([str(tables[1]), str((tmp_path / "north").rename(tmp_path / "clinic") / tables[0].name)])
    succeed("fit", *options, "--data.path", moved, "--data.datasets.clinic.layout", "table")
    succeed("fit", "--config", study / "config.yaml")
    assert eegdx.load(study).predictions.equals(predictions) and set(predictions.group) == {"north", "south"}
    assert (study / "folds/xgboost/0/predictions.npz").stat().st_mtime_ns == trained
    other = json.dumps([str(tables[1]), str(cohort)])
    assert "another cohort" in refusal("fit", *options, "--data.path", other, "--data.datasets.north.layout", "table")


def test_verdicts_go_with_the_model_that_they_describe(trees, study):
    options = [*trees, *CONFOUNDS, "--out", study]
    assert "beyond age" in succeed("fit", *options, "--data.confounds", "age").out
    succeed("fit", *options, *ON_AGE, "--data.confounds", "age", "--redo", "xgboost", "--fold", 0)
    assert "beyond age" not in eegdx.load(study).report().read_text()
    assert not (study / "confounds.csv").exists()
    succeed("fit", *options, *ON_AGE)
    assert all("age" not in pd.read_csv(path).confound.tolist() for path in study.glob("confounds.csv"))


def test_new_bad_channel_marks_are_refused(trees, bids, tmp_path):
    options = [*trees, "--data.path", bids, "--out", tmp_path / "study"]
    succeed("fit", *options)
    path = min(bids.rglob("*Closed_channels.tsv"))
    channels = pd.read_csv(path, sep="\t")
    channels.assign(status=["bad", *["good"] * (len(channels) - 1)]).to_csv(path, sep="\t", index=False)
    assert "other recordings (sub-" in refusal("fit", *options)


def test_a_grid_follows_the_files_of_its_other_cells_and_can_be_redone(trees, bids, tmp_path):
    options = [*trees, *GRID, "--data.path", bids, "--out", tmp_path / "study"]
    succeed("fit", *options)
    min(bids.rglob("*Open_eeg.edf")).unlink()
    succeed("fit", *options)
    assert [len(child.predictions) for child in eegdx.load(tmp_path / "study").children.values()] == [13]
    succeed("fit", *options, "--analyses.grid.title", "Other", "--redo", "grid")
    assert "Analysis" in succeed("fit", *options, "--redo", "grid").err


def test_an_analysis_never_overwrites_the_users_child_study(trees, study):
    options = [*trees, "--studies.first.seed", 1, "--out", study]
    succeed("fit", *options)
    before = eegdx.load(study).children["first"].predictions
    counting = ["--analyses.counts", "tests.study.plugins.Counting", "--analyses.counts.diary", study / "diary"]
    assert "your child study first" in refusal("fit", *options, *counting)
    assert eegdx.load(study).children["first"].predictions.equals(before)


@pytest.mark.parametrize("command", ["audit", "features"])
def test_only_fit_discards_work(command, trees, study):
    assert "only `fit`" in refusal(command, *trees, "--features.preset", "general", "--redo", "xgboost", "--out", study)
    assert len(eegdx.load(study).predictions) == 18


def test_spelling_out_how_the_table_is_read_changes_nothing(trees, study, finished):
    succeed("fit", *trees, "--data.positive", "patient", "--data.categorical", "age", "--out", study)
    assert eegdx.load(study).predictions.equals(eegdx.load(finished).predictions)
    assert "target.classes" in refusal("fit", *trees, "--data.positive", "control", "--out", study)
