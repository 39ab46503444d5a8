"""`--redo` always redoes, and a change in the user's own code never leaves an old result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import eegdx
from tests.running import ROOT, refusal, succeed

pytestmark = pytest.mark.usefixtures("no_report")

ESTIMATOR = """
from sklearn.linear_model import LogisticRegression
from helper import SIGN

class Own(LogisticRegression):
    def predict_proba(self, values):
        return super().predict_proba(values)[:, ::SIGN]
"""
FAMILY = """
from dataclasses import dataclass
from eegdx.features.family import ChannelFamily, Feature
import helper

@dataclass(frozen=True, kw_only=True)
class Level(ChannelFamily):
    def measures(self, layout):
        return [Feature("level", "level")]

    def measure(self, epochs):
        return helper.SIGN * epochs.data.std(axis=2)
"""


def stamps(folder, pattern="**/predictions.npz"):
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in folder.glob(pattern)}


def redone(folder, *arguments):
    before = stamps(folder)
    succeed("fit", *arguments, "--out", folder)
    return {name.rpartition("/")[0] for name, stamp in stamps(folder).items() if stamp != before.get(name)}


@pytest.fixture
def program(tmp_path):
    """The installed command, in a folder that holds the user's modules."""
    (tmp_path / "mine.py").write_text(ESTIMATOR + FAMILY)
    (tmp_path / "helper.py").write_text("SIGN = -1\n")
    (tmp_path / "statistics.py").write_text("raise SystemExit('A script of the user has hidden a library.')\n")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(*arguments):
        command = [Path(sys.executable).with_name("eegdx"), *map(str, arguments), "--out", "study"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.slow
def test_a_mended_estimator_is_noticed_and_redone(program, trees, tmp_path):
    def auc():
        return eegdx.load(tmp_path / "study").metrics.set_index("metric").value["auc"]

    options = ["fit", *trees, "--models.xgboost.estimator", "mine.Own"]
    assert (done := program(*options, "--workers", 2)).returncode == 0, done.stderr
    wrong = auc()
    (tmp_path / "helper.py").write_text("SIGN = +1\n")
    refused = program(*options)
    assert (refused.returncode, "the code of mine.Own has changed" in refused.stderr) == (2, True)
    assert program(*options, "--redo", "xgboost").returncode == 0
    assert auc() == pytest.approx(1 - wrong) and auc() > 0.7


@pytest.mark.slow
def test_cached_features_follow_the_modules_that_a_family_imports(program, trees, tmp_path):
    def values():
        assert (done := program("features", *trees, "--features.families", "mine.Level")).returncode == 0, done.stderr
        return eegdx.load(tmp_path / "study").table("features").iloc[:, 1].to_numpy()

    before = values()
    (tmp_path / "helper.py").write_text("SIGN = +1\n")
    assert before.size and (values() == -before).all()


def test_redoing_reaches_ensembles_analyses_and_their_children(trees, study, tmp_path):
    options = [*trees, "--models.other", "eegdx.tabular.TabularLearner", "--models.both", "eegdx.learning.Ensemble"]
    options += ["--models.both.members", "xgboost", "--analyses.counts", "tests.study.plugins.Counting"]
    options += ["--analyses.counts.diary", tmp_path / "diary"]

    def folds(parent, *models):
        return {f"{parent}folds/{model}/{index}" for model in models for index in range(3)}

    succeed("fit", *options, "--out", study)
    assert redone(study, *options, "--redo", "xgboost") == folds("", "xgboost", "both") | folds(
        "studies/first/", "xgboost", "both"
    )
    assert (tmp_path / "diary").read_text().split()[3:] == ["xgboost", "both"]
    assert redone(study, *options, "--redo", "counts") == folds("studies/first/", "xgboost", "other", "both")
    assert not redone(study, *options)


def test_folds_that_were_brought_from_a_copy_are_used_and_can_be_redone(trees, finished, tmp_path):
    succeed("audit", *trees, "--out", tmp_path)
    shutil.copytree(finished / "folds", tmp_path / "folds")
    assert not redone(tmp_path, *trees)
    assert len(redone(tmp_path, *trees, "--redo", "xgboost")) == 3


def test_the_jobs_of_an_array_each_redo_their_own_fold(trees, study, finished):
    for index in (0, 2):
        assert redone(study, *trees, "--redo", "xgboost", "--fold", index) == {f"folds/xgboost/{index}"}
    assert not redone(study, *trees)
    assert (study / "predictions.csv").read_text() == (finished / "predictions.csv").read_text()


def test_the_advice_to_redo_names_a_model_as_a_shell_needs_it(trees, tmp_path):
    options = [*trees, "--models.my trees", "eegdx.tabular.TabularLearner", "--out", tmp_path]
    succeed("fit", *options)
    assert "--redo 'my trees'" in refusal("fit", *options, "--models.my trees.boosting.max_depth", 2)
