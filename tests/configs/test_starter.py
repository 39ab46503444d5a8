"""The demo, the starter configs and the cleaning recipes, through the real entry point."""

import os
import subprocess
import sys

import pytest

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_bids
from tests.running import ROOT, screen_rows, succeed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    root = tmp_path_factory.mktemp("starter")
    cohort = write_bids(root / "cohort", subjects=20, seconds=70, effect=8, channels=EIGHT, conditions=("eyes_closed",))
    return ["--data.path", cohort, "--cache", root / "cache", "--workers", 1, "--split.folds", 2]


def test_every_folder_of_configs_has_its_tests():
    names = {path.name for path in (ROOT / "configs").iterdir()}
    assert names == {"demo.yaml", "starter", "cleaning", "confound", "marker", "gsts", "emdd"}
    assert {path.stem for path in (ROOT / "configs/starter").iterdir()} == {
        "quick",
        "trees",
        "eegnet",
        "erp",
        "pretrain",
        "paper",
        "treatment",
        "all",
    }


@pytest.mark.parametrize(("classes", "target"), [("abc", "diagnosis"), ("ab", "score")])
def test_quick_serves_any_target_without_torch(classes, target, tmp_path):
    planted = {"subjects": 30, "effect": 8, "channels": EIGHT, "conditions": ("eyes_closed",)}
    cohort = write_bids(tmp_path / "cohort", classes=tuple(classes), **planted)
    options = {"data.path": str(cohort), "data.target": target, "cache": str(tmp_path / "cache"), "workers": 1}
    options["out"] = "study"
    code = f"import sys, eegdx; eegdx.fit('starter/quick', {options!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    scores = eegdx.load(tmp_path / "study").metrics.query("metric in ('auc', 'r2')").set_index("model").value
    assert list(scores.index) == ["xgboost", "spectrum", "tangent", "shape", "ensemble"]
    assert scores.min() > (0.3 if target == "score" else 0.75)


def test_paper_finds_the_planted_band_in_the_groups_and_in_the_ensemble_under_every_cleaning(tmp_path):
    cohort = write_bids(tmp_path / "cohort", subjects=20, effect=8, channels=EIGHT, conditions=("eyes_closed",))
    options = ["--data.path", cohort, "--cache", tmp_path / "cache", "--workers", 1, "--split.folds", 2]
    printed = succeed("fit", "--config", "starter/paper", *options, "--out", tmp_path / "study").out
    study = eegdx.load(tmp_path / "study")
    summary = printed.partition("Report: ")[0]
    assert screen_rows(summary) < 24 and summary.startswith(study.conclusion.text) and "other cleanings" in summary
    cluster = study.table("analyses/differences/clusters").iloc[0]
    assert cluster.direction == "higher" and cluster.low_hz < 6 < cluster.high_hz
    assert study.table("analyses/attribution/ensemble_ensemble").query("kind == 'band'").name.iloc[0] == "theta"
    repeated = study.table("analyses/robustness/robustness").dropna(subset="value")
    assert len(repeated) >= 6 and set(repeated.model) == {"ensemble"} and repeated.value.min() > 0.8


def test_all_with_a_confound(options, tmp_path):
    smaller = ["--trainer.max_epochs", 1, "--analyses.chance.permutations", 19, "--data.confounds", "age"]
    smaller += ["--analyses.confounds", "eegdx.analyses.confounds.ConfoundTest", "--analyses.confounds.refit", "never"]
    succeed("fit", "--config", "starter/all", *options, *smaller, "--out", tmp_path)
    study = eegdx.load(tmp_path)
    for name in ("metrics", "confounds", "analyses/chance/permutation_test", "analyses/controls/controls"):
        assert set(study.table(name).model) == {"xgboost", "spectrum", "tangent", "eegnet", "conformer", "ensemble"}
    assert len(study.table("analyses/attribution/agreement")) == 3


@pytest.mark.parametrize("recipe", sorted(path.stem for path in (ROOT / "configs/cleaning").iterdir()))
def test_each_cleaning_keeps_a_planted_effect(recipe, options, tmp_path):
    layers = ["--config", "starter/trees", "--config", f"cleaning/{recipe}", "--analyses.confounds", "null"]
    succeed("fit", *layers, *options, "--out", tmp_path)
    assert eegdx.load(tmp_path).metrics.set_index("metric").value["auc"] > 0.7


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "installed", *tmp_path.glob("*.whl"))
    assert python("-c", "from eegdx.core.config.layers import SHIPPED; print(SHIPPED)").startswith(str(tmp_path))
    printed = python("-m", "eegdx", "fit", "--config", "demo")
    assert "SIMULATED" in printed and "beyond age" in printed
    assert "predict beyond age" in (tmp_path / "checkpoints/demo/report.html").read_text()
    assert eegdx.load(tmp_path / "checkpoints/demo").metrics.query("metric == 'auc'").value.min() > 0.7
