import io
import json
import re
import shutil
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import eegdx
from eegdx.core.io.ledger import LEDGER
from tests.datasets import EIGHT
from tests.fixtures.make import SIGNALS
from tests.layouts import write_table
from tests.running import ROOT, refusal, succeed

pytestmark = pytest.mark.slow

MARKUP = "<b>*ill*</b> [a](http://b.example) | `c` _d_"
BAGGED = {
    "class_path": "sklearn.ensemble.BaggingClassifier",
    "init_args": {"estimator": {"class_path": "sklearn.svm.SVC"}},
}


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    return write_table(folder, subjects=8, seed=7, effect=6.0, channels=EIGHT, conditions=("eyes_closed",))


def contents(folder):
    """Every file's bytes, with archives opened."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield str(path.relative_to(folder)).encode() + path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


@pytest.mark.usefixtures("no_report")
def test_an_export_predicts_the_same_without_its_study_and_names_nobody(trees, own_cohort, strangers, tmp_path):
    table = pd.read_csv(own_cohort).replace({"diagnosis": {"patient": MARKUP}})
    table.assign(subject="Qponm" + table.subject).to_csv(own_cohort, index=False)
    options = ["--data.path", own_cohort, "--data.select.subject", "!=Qponmp01", "--out", tmp_path / "study"]
    forest = {"class_path": "eegdx.tabular.TabularLearner", "estimator": "sklearn.ensemble.RandomForestClassifier"}
    succeed("fit", *trees, *options, "--models.forest", json.dumps(forest), "--models.forest.estimator.n_estimators", 3)
    study, reading = eegdx.load(tmp_path / "study"), {"data.positive": "patient"}
    evaluated = study.evaluate(strangers, reading, workers=1).metrics
    expected, signatures = study.predict(strangers), json.loads((study.path / "signatures.json").read_text())
    training = len(study.table("splits").query("fold == 0 and role != 'test'"))
    succeed("export", study.path, tmp_path / "model")
    shutil.rmtree(study.path)
    shutil.rmtree(own_cohort.parent)
    sent = shutil.copytree(tmp_path / "model", tmp_path / "sent", ignore=shutil.ignore_patterns(LEDGER))

    found = eegdx.load(sent).predict(strangers)
    assert found.drop(columns="seen_in_training").equals(expected.drop(columns="seen_in_training"))
    assert found.seen_in_training.isna().all() and found.score.notna().any()
    again = eegdx.load(sent).evaluate(strangers, reading, workers=1)
    assert again.metrics.equals(evaluated) and not again.path.is_relative_to(sent)

    everything = b" ".join(contents(tmp_path / "model"))
    own = signatures["Qponmp02"][0]
    for secret in ("Qponm", "_eyes_closed.edf", tmp_path.parent.name, own["content"], own["landmarks"][0]):
        assert secret.encode() not in everything
    with zipfile.ZipFile(sent / "folds/forest/0/estimator.skops") as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
    assert (training,) not in {array.shape for array in arrays if array.dtype == float}

    card = MarkdownIt("commonmark").enable("table").render((sent / "MODEL_CARD.md").read_text())
    assert all(f"<h2>{title}" in card for title in ("Conclusion", "Intended", "Metrics", "Cohort", "Prepro", "Limits"))
    assert "external cohort of 8 subjects" in card and "<td>inside the study</td>" in card
    assert f"<td>Class: {MARKUP.replace('<', '&lt;').replace('>', '&gt;')}</td>" in card


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"estimator": "sklearn.svm.SVC"}, "SVC stores the rows"),
        ({"estimator": "sklearn.neighbors.KNeighborsClassifier"}, "KNeighborsClassifier stores the rows"),
        ({"steps": ["sklearn.decomposition.KernelPCA"]}, "KernelPCA stores the rows"),
        ({"estimator": BAGGED}, "SVC stores the rows"),
        ({"residualise": {"confounds": ["age"]}}, "every training subject's value"),
        ({"estimator": "tests.study.plugins.OwnEstimator"}, "OwnEstimator may store"),
    ],
)
@pytest.mark.usefixtures("no_report")
def test_models_that_store_their_rows_are_refused(settings, reason, study, trees, tmp_path):
    model = json.dumps({"class_path": "eegdx.tabular.TabularLearner"} | settings)
    succeed("fit", *trees, "--out", study, "--models.kept", model)
    message = refusal("export", study, tmp_path / "model", "--allow", "tests")
    assert reason in message and "--model: xgboost" in message and not (tmp_path / "model").exists()


@pytest.mark.usefixtures("no_report")
def test_a_networks_folders_stay_behind(network, strangers, tmp_path):
    logger = {"class_path": "lightning.pytorch.loggers.CSVLogger", "init_args": {"save_dir": str(tmp_path / "Zyxwv")}}
    options = [
        "--models.eegnet.trainer.logger",
        json.dumps(logger),
        "--trainer.max_epochs",
        1,
        "--split.scheme",
        "locked",
    ]
    succeed("fit", *network, *options, "--out", tmp_path / "study")
    study = eegdx.load(tmp_path / "study")
    exported = study.export(tmp_path / "model", allow="lightning")
    assert exported.predict(strangers, force=True).score.equals(study.predict(strangers, force=True).score)
    assert b"Zyxwv" not in b" ".join(contents(exported.path)) and not list(exported.path.rglob("*.ckpt"))


def test_leave_one_out_is_exported_only_a_fold_at_a_time(trees, strangers, tmp_path):
    succeed(
        "fit", *trees, "--split.scheme", "loso", "--models.xgboost.boosting.n_estimators", 3, "--out", tmp_path / "s"
    )
    study = eegdx.load(tmp_path / "s")
    assert "--fold 0" in refusal("export", study.path, tmp_path / "model")
    exported = study.export(tmp_path / "model", fold=4)
    assert exported.predict(strangers, force=True).score.equals(study.predict(strangers, fold=4, force=True).score)


def test_an_export_replaces_only_an_export_and_is_not_tested_on_its_own_cohort(finished, cohort, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal("export", finished, tmp_path)
    succeed("export", finished, model := tmp_path / "model")
    notes.rename(model / "folds/notes.txt")
    succeed("export", finished, model, "--fold", 1)
    assert {path.name for path in model.glob("folds/**/*") if path.is_dir()} == {"xgboost", "1"}
    assert (model / "folds/notes.txt").read_text() == "mine"
    assert "same spectra as the training" in refusal("evaluate", model, cohort, "--workers", 1)
    assert "sent on" in refusal("evaluate", model, cohort, "--out", model / "results")


def test_a_study_of_the_first_release_is_evaluated_exported_and_given_a_reference(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    study, new = eegdx.load(tmp_path / "study"), tmp_path / "new/cohort.csv"
    evaluation = study.evaluate(write_table(tmp_path / "other", subjects=8, seed=2, **SIGNALS), workers=1)
    assert evaluation.metrics.query("metric == 'auc'").value.notna().sum() == 5
    assert set(evaluation.predictions.status) == {"unchecked"}
    assert "external cohort of 8" in (study.path / "report.html").read_text()

    assert "logistic cannot be exported" in refusal("export", study.path, tmp_path / "model")
    models = ["xgboost", "eegnet", "fusion", "ensemble"]
    found = study.export(tmp_path / "model", models=models).predict(new, force=True)
    expected = study.predict(new, models=models, force=True)
    assert list(found.score) == list(expected.score) and set(found.status) == {"unchecked"}

    cohort = write_table(tmp_path / "cohort", subjects=12, **SIGNALS)
    succeed("fit", "--config", study.path / "config.yaml", "--data.path", cohort, "--cache", tmp_path / "cache")
    checked = study.predict(new, models=models, force=True)
    assert list(checked.score) == list(expected.score) and "unchecked" not in set(checked.status)
    assert "external cohort of 8" in (study.path / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_another_studys_export_and_a_killed_evaluation_are_not_written_over(finished, trees, strangers, tmp_path):
    succeed("fit", *trees, "--models.xgboost.boosting.n_estimators", 3, "--out", other := tmp_path / "other")
    succeed("export", finished, first := tmp_path / "first")
    assert "export of another study" in refusal("export", other, first)
    succeed("export", other, second := tmp_path / "second")
    succeed("evaluate", first, strangers, "--workers", 1, "--out", out := tmp_path / "out")
    assert "another cohort or model" in refusal("evaluate", second, strangers, "--out", out)
    (out / "evaluation.json").unlink()
    assert "another command" in refusal("export", finished, out)
    shutil.rmtree(first / LEDGER)
    assert "sent on" in refusal("evaluate", first, strangers, "--out", first / "results")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--models.xgboost.residualise", "{confounds: [ward], normalise: false}"], "a ward that fewer than 3"),
        (["--models.xgboost.with_covariates", "[ward]"], "a ward that fewer than 3"),
        (["--models.xgboost.with_covariates", "[family]", "--split.group", "family"], "name of every family"),
        (["--split.repeats", 3], "9 folds for 18 subjects"),
        (["--models.xgboost.residualise", "{confounds: [hand], normalise: false}"], None),
    ],
)
@pytest.mark.usefixtures("no_report")
def test_what_would_single_people_out_is_refused(options, reason, trees, own_cohort, tmp_path):
    columns = {"ward": ["own", *["shared"] * 17], "family": list("abcdef") * 3, "hand": ["left", "right"] * 9}
    pd.read_csv(own_cohort).assign(**columns).to_csv(own_cohort, index=False)
    few = ["--models.xgboost.boosting.n_estimators", 2]
    succeed("fit", *trees, *few, "--data.path", own_cohort, *options, "--out", tmp_path / "study")
    if reason:
        assert reason in refusal("export", tmp_path / "study", tmp_path / "model")
    else:
        succeed("export", tmp_path / "study", tmp_path / "model")


def test_an_export_never_calls_part_of_its_training_cohort_external(finished, own_cohort, tmp_path):
    pd.read_csv(own_cohort)[2:].to_csv(own_cohort, index=False)
    exported = eegdx.load(finished).export(tmp_path / "model")
    evaluation = exported.evaluate(own_cohort, out=tmp_path / "out", workers=1)
    page = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", (evaluation.path / "report.html").read_text())
    record = (evaluation.path / "evaluation.json").read_text()
    for text in (evaluation.summary, page, record):
        assert not re.findall("(?i).{0,30}external.{0,30}", text)
    assert all("not shown to be an independent test" in text for text in (evaluation.summary, page))
    assert json.loads(record)["result"]["may_overlap"]


def visible_files(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in paths if not str(path).startswith(".")}


@pytest.mark.parametrize("command", ["export", "evaluate"])
@pytest.mark.usefixtures("no_report")
def test_a_repeat_that_fails_midway_leaves_the_finished_one(command, study, strangers, tmp_path, monkeypatch):
    out, at_failure = tmp_path / "out", []
    arguments = [out] if command == "export" else [strangers, "--workers", 1, "--out", out]
    succeed(command, study, *arguments)
    finished = visible_files(out)

    def fail(*_, **__):
        at_failure.append(visible_files(out))  # What a kill would leave.
        raise eegdx.UserError("Cut short.")

    with monkeypatch.context() as patch:
        patch.setattr("jinja2.Template.render", fail)  # The model card and the report come after most other files.
        assert "Cut short" in refusal(command, study, *arguments)
    assert at_failure == [finished] and visible_files(out) == finished


def test_what_a_killed_evaluation_had_begun_is_not_sent_on(finished, tmp_path):
    (tmp_path / LEDGER).mkdir()
    (tmp_path / ".partial-0").mkdir()
    (tmp_path / ".partial-0/predictions.csv").write_text("subject\nQponm\n")
    succeed("export", finished, tmp_path)
    assert b"Qponm" not in b" ".join(contents(tmp_path))


@pytest.mark.usefixtures("no_report")
def test_networks_come_as_modules_and_as_onnx_files(trees, network, tmp_path):
    import onnxruntime
    import torch

    mean = json.dumps({"class_path": "eegdx.learning.Ensemble", "members": ["xgboost", "eegnet"]})
    succeed("fit", *trees, *network, "--models.mean", mean, "--trainer.max_epochs", 1, "--out", tmp_path / "study")
    study, out = eegdx.load(tmp_path / "study"), tmp_path / "sent"
    assert "xgboost is not one network" in succeed("export", study.path, out, "--onnx", "--fold", 2).err
    assert [path.name for path in (out / "onnx").iterdir()] == ["eegnet-fold-2.onnx"]
    row = study.predictions.query("model == 'eegnet' and fold == 2").iloc[0]
    microvolts = study.epochs(row.subject).get_data(units="uV").astype(np.float32)
    [logits] = onnxruntime.InferenceSession(out / "onnx/eegnet-fold-2.onnx").run(None, {"microvolts": microvolts})
    for module in (study.module("eegnet", fold=2), eegdx.load(out).module("eegnet")):
        outputs = module(torch.from_numpy(microvolts)).detach()
        assert outputs.softmax(1)[:, 1].mean().item() == pytest.approx(row.score, abs=1e-5)
        np.testing.assert_allclose(logits, outputs, atol=1e-4, rtol=0)
    with pytest.raises(eegdx.UserError, match="members: xgboost, eegnet"):
        study.module("mean")
    succeed("export", study.path, out)
    assert not list(out.rglob("*.onnx"))


def test_onnx_without_a_network_or_its_packages_is_refused(finished, tmp_path, monkeypatch):
    assert "there is none among: xgboost" in refusal("export", finished, tmp_path, "--onnx")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "eegdx[onnx]" in refusal("export", finished, tmp_path, "--onnx")
    assert not list(tmp_path.glob("[!.]*"))
