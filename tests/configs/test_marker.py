"""Every config in configs/marker/, through the real entry point, on simulated signals."""

import json

import pandas as pd
import pytest

from eegdx.learning.protocols import trainers_of
from eegdx.study.config import load_config
from tests.configs import paper_outputs
from tests.layouts import write_headset, write_mumtaz
from tests.running import ROOT, succeed

pytestmark = pytest.mark.slow
CLASSIFIERS = {"rbf_svm", "linear_svm", "ridge_logistic", "shrinkage_lda"}
FIXED = ("--analyses.chance.refit", "never")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("marker")
    write_headset(root / "headset", effect=8, effect_channels=("O1",), seconds=16)
    return root


def fit(config, root, out, *options, path=None):
    layers = ["--config", f"marker/{config}", "--config", ROOT / "tests/configs/overlays/marker.yaml"]
    places = ["--data.path", path or root / "headset/cohort.csv", "--cache", root / "cache", "--out", out]
    succeed("fit", *layers, *places, *options)
    assert paper_outputs.missing("marker", f"marker/{config}", out) == []
    return pd.read_csv(out / "predictions.csv")


def test_every_config_is_run_here():
    assert {path.stem for path in (ROOT / "configs/marker").iterdir()} == {"base", "main", "discovery", "networks"}
    assert paper_outputs.configs("marker") == {"marker/main", "marker/discovery", "marker/networks"}


def test_the_published_marker_on_the_headset(root, tmp_path):
    predictions = fit("main", root, tmp_path, *FIXED)
    assert set(predictions.model) == CLASSIFIERS and predictions.fold.nunique() == 12
    assert set(predictions.model[predictions.p_MDD.isna()]) == {"rbf_svm", "linear_svm"}
    shap = pd.read_csv(tmp_path / "analyses/shap/rbf_svm_shap_dependence.csv").groupby("subject")
    scores = predictions[predictions.model == "rbf_svm"].set_index("subject").score.sort_index()
    assert (shap.shap.sum() + shap.base.first()).tolist() == pytest.approx(scores.tolist())
    assert (shap.size() == 3).all()
    report = (tmp_path / "report.html").read_text()
    assert all(title in report for title in ("Demographics and power", "Kernel SHAP", "Better than chance?"))


def test_mumtaz_is_cut_to_the_eight_channels(root, tmp_path):
    cohort = write_mumtaz(tmp_path / "mumtaz", seconds=12, conditions=("eyes_closed",))
    fit("main", root, tmp_path / "study", *FIXED, "--split.scheme", "kfold", "--split.folds", 2, path=cohort)
    signal = json.loads((tmp_path / "study/study.json").read_text())["signal"]
    assert signal["ch_names"] == ["Fp1", "Fp2", "F7", "F8", "P3", "P4", "O1", "O2"]


def test_discovery_finds_the_planted_channel(root, tmp_path):
    predictions = fit("discovery", root, tmp_path, *FIXED, "--split.scheme", "kfold", "--split.folds", 3)
    assert set(predictions.model) == CLASSIFIERS
    components = pd.read_csv(tmp_path / "analyses/components/marker_components.csv")
    assert components.share_of_folds.sum() == pytest.approx(3)
    assert components.share_of_folds[components.name.str.contains("O1")].sum() >= 1
    summary = pd.read_csv(tmp_path / "analyses/exploration/exploration_by_group.csv")
    assert summary[summary.by == "channel"].set_index("group").candidates.idxmax() == "O1"


def test_the_networks_choose_among_three_configurations_and_predict_from_the_folder(root, tmp_path):
    options = ["--split.scheme", "locked", "--trainer.max_epochs", 1, "--models.eegnet.threshold", "true"]
    predictions = fit("networks", root, tmp_path, *options)
    counts = pd.read_csv(tmp_path / "analyses/tuning/configurations.csv").query("folds == 1").set_index("model")
    for model in ("eegnet", "cnn1d"):
        tuned = json.loads((tmp_path / f"folds/{model}/0/tuned.json").read_text())
        assert list(tuned["scores"]) == ["baseline", "regularised", "larger"]
        assert counts.configuration[model] == tuned["chosen"]
        assert (tmp_path / f"folds/{model}/0/history.csv").exists()
    first = predictions.iloc[0]
    printed = succeed("predict", tmp_path, root / f"headset/{first.subject:03}.bdf", "--force").out.splitlines()
    row = dict(zip(printed[0].split(","), printed[1].split(","), strict=True))
    assert (row["model"], row["predicted"]) == (first.model, first.predicted)
    assert float(row["score"]) == pytest.approx(first.score, abs=1e-5)


def test_early_stopping_may_keep_any_pass_as_in_the_paper():
    config = load_config(["marker/networks"])
    trainers = trainers_of(list(config.learners().values()), config.trainer)
    assert [(each["min_epochs"], each["max_epochs"]) for each in trainers] == [(0, 80)] * 6


def test_the_networks_have_the_papers_sizes():
    def sizes(model, **shape):
        networks = [choice.network for choice in load_config(["marker/networks"]).learners()[model].wrapped()]
        return [
            sum(part.numel() for part in net.build(n_chans=8, n_outputs=1, **shape).parameters()) for net in networks
        ]

    assert sizes("eegnet", n_times=500) == [1473, 1473, 3457]
    assert sizes("cnn1d")[1:] == [4817, 63809]
