"""A study that any release has stored opens whole, and predicts as it did then."""

import io
import shutil

import pandas as pd
import pytest

import eegdx
from eegdx.study.folder import FORMAT
from tests.running import ROOT, succeed


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/fixtures/format-{request.param}.zip", tmp_path)
    return tmp_path


def test_its_tables_and_report_open(stored):
    study = eegdx.load(stored / "study")
    models = {"xgboost", "logistic", "eegnet", "fusion", "ensemble"}
    assert set(study.metrics.model) == set(study.table("confounds").model) == models
    assert (len(study.predictions), len(study.explanations)) == (60, 12)
    assert len(eegdx.compare(study)) == 20
    (study.path / "report.html").unlink()
    assert study.report().read_text().count("This is research output and no diagnosis.") == 12


def test_it_predicts_and_explains_as_it_did(stored):
    printed = succeed("predict", stored / "study", stored / "new/cohort.csv", "--explain").out
    found, expected = pd.read_csv(io.StringIO(printed)), pd.read_csv(stored / "expected.csv")
    columns = ["model", "subject", "predicted", "score", "seen_in_training", "source"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], atol=1e-4)
