"""After any change of data or models, a study shows what a fresh one would, or refuses."""

import numpy as np
import pandas as pd
import pytest

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_bids
from tests.running import refusal, succeed

pytestmark = pytest.mark.usefixtures("no_report")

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


def test_verdicts_go_with_the_model_that_they_describe(trees, study):
    options = [*trees, *CONFOUNDS, "--out", study]
    assert "beyond age" in succeed("fit", *options, "--data.confounds", "age").out
    succeed("fit", *options, *ON_AGE, "--data.confounds", "age", "--redo", "xgboost", "--fold", 0)
    assert "beyond age" not in eegdx.load(study).report().read_text()
    succeed("fit", *options, *ON_AGE)
    assert not (study / "confounds.csv").exists()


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
