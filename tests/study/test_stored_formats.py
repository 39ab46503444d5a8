"""A study that any release has stored opens whole, and predicts as it did then."""

import io
import json
import shutil

import pandas as pd
import pytest

import eegdx
from eegdx.core.io.ledger import LEDGER
from eegdx.study.store.migrations import FORMAT
from tests.fixtures.make import SIGNALS
from tests.layouts import write_table
from tests.running import ROOT, succeed

FIXTURES = ROOT / "tests/fixtures"
STORED_FORMATS = [number for number in range(1, FORMAT + 1) if (FIXTURES / f"format-{number}.zip").exists()]
# For the present format, these repeat what other tests check on new studies.
present_format_is_slow = pytest.mark.parametrize(
    "stored",
    [pytest.param(number, marks=pytest.mark.slow if number == FORMAT else ()) for number in STORED_FORMATS],
    indirect=True,
)
FIRST_MODELS = {"xgboost", "logistic", "eegnet", "fusion", "ensemble"}


@pytest.fixture(params=STORED_FORMATS)
def stored(request, tmp_path):
    shutil.unpack_archive(FIXTURES / f"format-{request.param}.zip", tmp_path)
    return tmp_path


def stored_format(stored):
    return json.loads((stored / "study/study.json").read_text())["format"]


def stored_models(stored):
    return FIRST_MODELS if stored_format(stored) == 1 else FIRST_MODELS | {"tangent"}


def test_every_format_has_a_fixture():
    assert list(range(1, FORMAT + 1)) == STORED_FORMATS, "Run `python -m tests.fixtures.make`."
    assert (FIXTURES / f"format-{FORMAT}-deployed.zip").exists()


def test_its_tables_and_report_open(stored):
    study, models = eegdx.load(stored / "study"), stored_models(stored)
    assert set(study.metrics.model) == set(study.table("confounds").model) == models
    assert (len(study.predictions), len(study.explanations)) == (12 * len(models), 12)
    assert len(eegdx.compare(study)) == len(models) * (len(models) - 1)
    (study.path / "report.html").unlink()
    assert study.report().read_text().count("This is research output and no diagnosis.") == 12


def test_reading_it_changes_nothing(stored, tmp_path_factory):
    before = {path: path.stat().st_mtime_ns for path in stored.rglob("*")}
    study = eegdx.load(stored / "study")
    study.predict(stored / "new/cohort.csv", force=True)
    eegdx.compare(study)
    study.export(tmp_path_factory.mktemp("export"), models="xgboost")
    assert {path: path.stat().st_mtime_ns for path in stored.rglob("*")} == before


def test_it_predicts_and_explains_as_it_did(stored):
    printed = succeed("predict", stored / "study", stored / "new/cohort.csv", "--explain", "--force").out
    found, expected = pd.read_csv(io.StringIO(printed)), pd.read_csv(stored / "expected.csv")
    columns = ["model", "subject", "predicted", "score", "seen_in_training", "source"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], atol=1e-4)


@present_format_is_slow
def test_fit_brings_its_results_up_to_date_and_trains_nothing(stored):
    study, cohort = eegdx.load(stored / "study"), write_table(stored / "cohort", subjects=12, **SIGNALS)
    outdated, names = not (study.path / "chance.csv").exists(), stored_models(stored)
    assert ("Do not rely on these intervals" in study.report().read_text()) == outdated
    models = {path: path.stat().st_mtime_ns for path in (study.path / "folds").rglob("[!.]*.*")}
    predictions, texts = study.predictions, study.explanations.text
    options = ["--data.path", cohort, "--cache", stored / "cache"]
    printed = succeed("fit", "--config", study.path / "config.yaml", *options).out
    assert models == {path: path.stat().st_mtime_ns for path in (study.path / "folds").rglob("[!.]*.*")}
    assert stored_format(stored) == FORMAT
    assert study.predictions.equals(predictions) and study.explanations.text.equals(texts)
    aucs = study.metrics.query("metric == 'auc'")
    assert (aucs.high - aucs.low).min() > 0.3
    assert {"sex", "overall_amplitude"} <= set(study.table("audit").variable)
    assert study.table("confounds").verdict.notna().all() and set(study.table("chance").model) == names
    assert (study.conclusion.model, printed.splitlines()[0]) == ("ensemble", study.conclusion.text)
    assert study.conclusion.grade is not None and "Do not rely" not in (study.path / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
@present_format_is_slow
def test_unfinished_folds_resume_from_their_checkpoints(stored, monkeypatch):
    study, cohort = eegdx.load(stored / "study"), write_table(stored / "cohort", subjects=12, **SIGNALS)
    before, folds = study.predictions, study.path / "folds"
    monkeypatch.setattr("lightning.pytorch.Trainer.fit", lambda *_, **__: pytest.fail("A network was trained."))
    for model in ("eegnet", "fusion"):
        (folds / model / "1/predictions.npz").unlink()
    succeed("fit", "--config", study.path / "config.yaml", "--data.path", cohort, "--cache", stored / "cache")
    pd.testing.assert_frame_equal(study.predictions, before, atol=1e-4)
    assert "folds_at_once" not in (study.path / "config.yaml").read_text()


@present_format_is_slow
def test_redoing_removes_all_of_its_own_files_and_none_of_the_users(stored):
    study, cohort = stored / "study", write_table(stored / "cohort", subjects=12, **SIGNALS)
    mine = [study / name for name in ("features.csv", "report/cohort/notes.csv", "folds/xgboost/0/mine.json")]
    for path in mine:
        path.write_text("mine")
    old = {path: path.stat().st_mtime_ns for path in (study / "folds/xgboost").rglob("[!.]*.*") if path not in mine}
    succeed(
        "fit",
        "--config",
        study / "config.yaml",
        "--data.path",
        cohort,
        "--cache",
        stored / "cache",
        "--redo",
        "xgboost",
    )
    assert all(path.stat().st_mtime_ns != stamp for path, stamp in old.items())
    assert [path.read_text() for path in mine] == ["mine"] * 3 and not list(study.rglob("*.changed-*"))


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("target", "key", "caveat"),
    [
        (["sex", "--data.positive", "M"], "odds", "lean to the commonest class"),
        (["age"], "shrinkage", "are not shrunk"),
    ],
)
def test_trees_of_format_1_say_what_they_lack_until_they_are_redone(trees, tmp_path, target, key, caveat):
    options = [*trees, "--data.select.subject", "[!=p01, !=p02, !=p03]", "--data.target", *target, "--out", tmp_path]
    succeed("fit", *options)
    shutil.rmtree(tmp_path / LEDGER)
    (tmp_path / "chance.csv").unlink()
    stored = json.loads((tmp_path / "study.json").read_text())
    (tmp_path / "study.json").write_text(json.dumps(stored | {"format": 1, "versions": {"eegdx": "0.1.0"}}))
    model = json.loads((path := tmp_path / "folds/xgboost/1/tabular.json").read_text())
    assert model.pop(key)
    path.write_text(json.dumps(model))
    assert caveat in succeed("fit", *options).out
    assert caveat not in succeed("fit", *options, "--redo", "xgboost").out
