"""The exports and evaluations that any release has stored open whole, and give what they gave then."""

import io
import json
import re
import shutil

import pandas as pd
import pytest

import eegdx
from tests.fixtures.make import DEPLOYED, SIGNALS
from tests.layouts import write_table
from tests.running import ROOT, succeed

pytestmark = pytest.mark.slow

ARCHIVES = sorted((ROOT / "tests/fixtures").glob("format-*-deployed.zip"))
MODELS = {"xgboost", "spectrum", "tangent", "ensemble", "residualised", "eegnet"}
SCORED = ["model", "subject", "predicted", "score"]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "stored")
    return tmp_path / "stored"


@pytest.fixture
def models(request):
    """The stored study's. In format 2, starter/quick had no `shape`."""
    return MODELS if request.node.callspec.params["stored"].stem == "format-2-deployed" else MODELS | {"shape"}


def states(folder, pattern="*"):
    return {path: path.stat().st_mtime_ns for path in folder.rglob(pattern)}


def evaluated_sizes(report):
    return sorted(map(int, re.findall(r"On a simulated external cohort of (\d+) subjects", report.read_text())))


def assert_same_scores(scores, expected):
    pd.testing.assert_frame_equal(scores[SCORED], expected[SCORED], atol=1e-4)


@pytest.mark.parametrize(("source", "expected"), [("study", "expected.csv"), ("export", "expected-export.csv")])
def test_it_predicts_as_it_did_and_is_left_as_it_is(stored, models, source, expected):
    before = states(stored)
    printed = succeed("predict", stored / source, stored / "new/cohort.csv", "--force").out
    scores, expected = pd.read_csv(io.StringIO(printed)), pd.read_csv(stored / expected)
    assert set(scores.model) == models
    assert_same_scores(scores, expected)
    assert list(scores.status) == list(expected.status)
    assert states(stored) == before


def test_loading_comparing_and_exporting_leave_the_study_as_it_is(stored, models, tmp_path):
    before, study = states(stored), eegdx.load(stored / "study")
    pairs = eegdx.compare(study)
    assert set(study.metrics.model) == {*pairs.model_a, *pairs.model_b} == models
    export = study.export(tmp_path / "export")
    assert states(stored) == before
    assert_same_scores(export.predict(stored / "new/cohort.csv", force=True), pd.read_csv(stored / "expected.csv"))


@pytest.mark.parametrize(
    ("source", "evaluation"), [("study", "study/external/second"), ("export", "export-evaluation")]
)
def test_it_evaluates_as_it_did(stored, tmp_path, source, evaluation):
    cohort = write_table(tmp_path / "second", subjects=12, seed=2, **SIGNALS)
    expected = pd.read_csv(stored / evaluation / "predictions.csv")
    expected_aucs = pd.read_csv(stored / evaluation / "metrics.csv").query("metric == 'auc'").value
    again = eegdx.load(stored / source).evaluate(cohort, out=tmp_path / "again", workers=1)
    assert_same_scores(again.predictions, expected)
    assert list(again.metrics.query("metric == 'auc'").value) == pytest.approx(list(expected_aucs))


def test_fit_trains_nothing_and_the_report_keeps_both_evaluations(stored, tmp_path):
    study, cohort = eegdx.load(stored / "study"), write_table(tmp_path / "cohort", subjects=16, **SIGNALS)
    evaluations = (study.path / "external/second", stored / "evaluation")
    sizes = sorted(pd.read_csv(folder / "predictions.csv").subject.nunique() for folder in evaluations)
    assert evaluated_sizes(study.path / "report.html") == sizes
    (study.path / "report.html").unlink()
    assert evaluated_sizes(study.report()) == sizes
    predictions, models = study.predictions, states(study.path / "folds", "[!.]*.*")
    computed = states(study.path, "computed/*.json")
    stored_format = json.loads((study.path / "study.json").read_text())["format"]
    assert computed or stored_format > 2, "Format 2 kept inner scores there, which now lie in the folds."
    succeed("fit", "--config", study.path / "config.yaml", "--data.path", cohort, "--cache", tmp_path / "cache")
    assert states(study.path / "folds", "[!.]*.*") == models
    assert states(study.path, "computed/*.json") == computed
    assert study.predictions.equals(predictions)
    assert evaluated_sizes(study.path / "report.html") == sizes


def test_the_first_command_keeps_the_ensemble_of_three_until_it_is_redone(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2-deployed.zip", tmp_path)
    study, cohort = eegdx.load(tmp_path / "study"), write_table(tmp_path / "cohort", subjects=16, **SIGNALS)
    places = {"data.path": str(cohort), "cache": str(tmp_path / "cache"), "out": str(study.path)}
    predictions, models = study.predictions, states(study.path / "folds", "[!.]*.*")
    evaluated = evaluated_sizes(study.path / "report.html")
    for _ in range(2):  # The first run brings the study to the present format.
        eegdx.fit("starter/quick", DEPLOYED, places)
        assert states(study.path / "folds", "[!.]*.*") == models
        assert study.predictions.equals(predictions)
        assert evaluated_sizes(study.path / "report.html") == evaluated

    members = states(study.path / "folds/tangent", "[!.]*.*")
    eegdx.fit("starter/quick", DEPLOYED, places, {"redo": ["ensemble"]})
    assert set(study.predictions.model) == MODELS | {"shape"}
    assert (study.path / "folds/ensemble/0/members/3").is_dir()
    assert states(study.path / "folds/tangent", "[!.]*.*") == members
