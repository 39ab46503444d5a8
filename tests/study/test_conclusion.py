"""One conclusion, about one model, wherever a result is stated."""

import html
import io
import json
import re
import shutil

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import eegdx
from eegdx.evaluation.grading.conclusion import Primary
from eegdx.study.config import load_config
from eegdx.study.store.primary import chosen_primary
from tests.datasets import EIGHT
from tests.fixtures.make import SIGNALS
from tests.layouts import write_table
from tests.running import ROOT, refusal, succeed
from tests.study.test_tracking import logged, runs

LIKE_THE_STUDY = {"channels": EIGHT, "conditions": ("eyes_closed",)}
GUESS = ["--models.guess", "{class_path: eegdx.tabular.TabularLearner, estimator: sklearn.dummy.DummyClassifier}"]
LATE = "after results were seen"


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    """Two other labs, of which one has the study's effect."""
    return {
        name: write_table(tmp_path_factory.mktemp(name), subjects=size, seed=seed, effect=effect, **LIKE_THE_STUDY)
        for name, size, seed, effect in (("like", 20, 3, 6.0), ("null", 16, 4, 0))
    }


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return ["--cache", tmp_path_factory.mktemp("cache"), "--workers", 1]


@pytest.fixture
def recording(cohort):
    return cohort.with_name("p01_eyes_closed.edf")


def stored(folder):
    return json.loads((folder / "conclusion.json").read_text())


def plain(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup))


def on_page(folder):
    return plain(re.search(r'<div id="conclusion".*?</div>', (folder / "report.html").read_text(), re.DOTALL)[0])


def on_card(export):
    card = MarkdownIt().render((export / "MODEL_CARD.md").read_text())
    title, text = re.search(r"<h2>(.*?)</h2>\s*<p>(.*?)</p>", card, re.DOTALL).groups()
    assert title == "Conclusion"
    return plain(text)


def predicted(source, *arguments):
    printed = succeed("predict", source, *arguments)
    return pd.read_csv(io.StringIO(printed.out)), printed.err.splitlines()[0]


@pytest.mark.slow
def test_every_place_leads_with_the_same_conclusion_before_and_after_an_evaluation(
    trees, labs, quick, recording, tmp_path
):
    study, export = tmp_path / "study", tmp_path / "export"

    def check(grade, next_step):
        conclusion = stored(study)
        text = conclusion["text"]
        assert (conclusion["grade"], conclusion["model"]) == (grade, "xgboost")
        assert conclusion["reason"] in text and f"Next step: {next_step}" in text
        succeed("export", study, export)
        assert on_page(study) == on_card(export) == text
        for source in (study, export):
            table, said = predicted(source, recording, recording.with_name("p02_eyes_closed.edf"))
            assert said.endswith(text) and list(table.grade) == [grade] * 4
            opened = eegdx.load(source).conclusion
            assert (opened.grade, opened.model, opened.text) == (grade, "xgboost", text)

    def fit():
        first_line = succeed("fit", *trees, *GUESS, "--wandb.project", "trial", "--out", study).out.splitlines()[0]
        summary = [logged(content) for run, content in runs(study) if run.display_name == "summary"][-1]
        assert first_line == summary["conclusion/text"] == stored(study)["text"]
        assert summary["conclusion/grade"] == stored(study)["grade"]

    fit()
    check("supported", "Test the model with eegdx evaluate")  # The model that guesses lowers no grade.
    assert "xgboost is the primary model because it is listed first" in stored(study)["text"]

    first_line = succeed("evaluate", study, labs["null"], *quick, "--out", tmp_path / "null").out.splitlines()[0]
    evaluation = stored(tmp_path / "null")
    assert evaluation["grade"] == "not_replicated" and first_line == on_page(tmp_path / "null") == evaluation["text"]
    check("not_replicated", "Compare the labs")
    fit()

    assert eegdx.load(study).evaluate(labs["like"], workers=1).conclusion.grade == "replicated"
    assert stored(study)["grade"] == "partial"


@pytest.mark.usefixtures("no_report")
def test_a_secondary_model_neither_borrows_the_grade_nor_loses_a_negative_one(
    study, trees, labs, quick, recording, tmp_path
):
    succeed("fit", *trees, *GUESS, "--out", study)
    export, whose = tmp_path / "export", "is about xgboost, and not about guess"

    def check(grade):
        succeed("export", study, export, "--model", "guess")
        assert whose in on_card(export) and whose in eegdx.load(export).conclusion.text
        for source in (study, export):
            table, said = predicted(source, recording, "--model", "guess")
            assert whose in said and list(table.grade) == [grade]

    check("ungraded")
    alone = eegdx.load(study).evaluate(labs["like"], models="guess", workers=1).conclusion
    assert (alone.grade, alone.model) == ("not_shown", "guess") and "guess is a secondary model" in alone.text
    assert eegdx.load(study).conclusion.grade == "supported"
    succeed("evaluate", study, labs["null"], *quick)
    check("not_replicated")


@pytest.mark.usefixtures("no_report")
def test_an_exports_evaluation_can_fail_and_is_never_a_replication(finished, labs, tmp_path):
    export = eegdx.load(finished).export(tmp_path / "export")
    passed = export.evaluate(labs["like"], workers=1).conclusion
    assert passed.grade == "not_shown" and "a replication only if nobody here trained the model" in passed.reason
    assert export.evaluate(labs["null"], workers=1).conclusion.grade == "not_replicated"
    assert export.conclusion.grade == "supported"


def test_a_primary_model_that_is_chosen_after_the_results_says_so(trees, tmp_path):
    def conclusion(*options):
        succeed("fit", *trees, *GUESS, "--out", tmp_path, *options)
        assert on_page(tmp_path) == stored(tmp_path)["text"]
        return stored(tmp_path)["model"], stored(tmp_path)["grade"], LATE in stored(tmp_path)["text"]

    assert "the models are: xgboost, guess" in refusal("fit", *trees, *GUESS, "--out", tmp_path, "--primary", "gues")
    succeed("audit", *trees, *GUESS, "--out", tmp_path, "--primary", "xgboost")
    assert conclusion("--primary", "guess") == ("guess", "not_shown", False)
    assert conclusion() == ("guess", "not_shown", False)
    assert conclusion("--primary", "xgboost") == ("xgboost", "supported", True)
    assert conclusion() == ("xgboost", "supported", True)


def test_a_grade_is_withdrawn_with_its_model_or_its_confounds_and_children_have_their_own(study, trees):
    succeed("audit", *trees, "--out", study, "--data.confounds", "score")
    assert eegdx.load(study).conclusion.grade is None and not (study / "conclusion.json").exists()
    printed = succeed("fit", *trees, "--out", study, "--studies.again.seed", 1).out.splitlines()
    assert printed[printed.index("Child study again") + 1] == stored(study / "studies/again")["text"]
    succeed("fit", *trees, "--out", study, "--redo", "xgboost", "--fold", 0)
    assert eegdx.load(study).conclusion.grade is None and not (study / "conclusion.json").exists()


TREES, MEAN = {"class_path": "eegdx.tabular.TabularLearner"}, {"class_path": "eegdx.learning.Ensemble"}
ON_A = Primary(model="a", planned=("a",))


@pytest.mark.parametrize(
    ("named", "learners", "settled", "expected"),
    [
        (None, {"a": TREES}, None, ("a", False, False)),
        (None, {"a": TREES, "b": MEAN}, None, ("b", False, False)),
        (None, {"a": TREES, "b": MEAN, "c": MEAN}, None, ("a", True, False)),
        (None, {"a": TREES, "b": MEAN}, ON_A, ("a", False, False)),
        (None, {"b": TREES}, ON_A, ("b", False, True)),
        ("nulled", {"a": TREES}, None, ("a", False, False)),
    ],
)
def test_the_primary_model_follows_from_the_config_and_from_what_was_planned(named, learners, settled, expected):
    primary = chosen_primary(named, learners, settled)
    assert (primary.model, primary.is_first_listed, primary.is_late) == expected


@pytest.mark.parametrize(
    ("name", "model"),
    [("confound/all", "ensemble"), ("emdd/kfold", "eegpt"), ("gsts/pearl", "gsts"), ("marker/discovery", "rbf_svm")],
)
def test_a_papers_config_names_its_main_model(name, model):
    config = load_config([name])
    assert config.primary == model and model in config.learners()


def test_a_stored_study_keeps_its_verdict_until_fit_grades_it(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2-deployed.zip", tmp_path / "stored")
    study, export = tmp_path / "stored/study", tmp_path / "stored/export"
    verdict = json.loads((export / "model.json").read_text())["facts"]["verdict"]
    succeed("report", study)
    succeed("report", study)
    assert on_page(study).startswith("There is no grade yet.") and on_page(study).endswith(verdict)
    for source in (study, export):
        table, said = predicted(source, tmp_path / "stored/new/cohort.csv", "--model", "xgboost", "--force")
        assert set(table.grade) == {"ungraded"} and said.endswith(on_page(study))
        assert eegdx.load(source).conclusion.grade is None

    cohort = write_table(tmp_path / "cohort", subjects=16, **SIGNALS)
    options = ["--config", study / "config.yaml", "--data.path", cohort, "--cache", tmp_path / "cache", "--workers", 1]
    printed = succeed("fit", *options).out
    conclusion = stored(study)
    assert conclusion["model"] == "ensemble" and LATE not in conclusion["text"] and verdict not in on_page(study)
    assert "without a grade" in conclusion["text"]
    evaluation = json.loads((study / "external/second/evaluation.json").read_text())
    assert evaluation["result"]["conclusion"] in printed
