"""Every config in configs/gsts/, through the real entry point, on simulated signals."""

import json

import pandas as pd
import pytest

from eegdx.core.settings import describe
from eegdx.study.config import load_config
from tests.layouts import EGI, write_hbn, write_mumtaz, write_pearl
from tests.running import ROOT, refusal, succeed

pytestmark = pytest.mark.slow
SMALLER = {"n_estimators": 5, "folds": 2, "cv": 2}
SIMULATION = {"subjects": 28, "seconds": 16, "effect": 6}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("gsts")


@pytest.fixture(scope="module")
def hbn(root):
    return write_hbn(root / "hbn", channels=EGI[:-1:11], **SIMULATION)


def shrunk(settings):
    if isinstance(settings, dict):
        if settings.get("class_path") == "xgboost.XGBClassifier":
            return settings | {"init_args": settings["init_args"] | {"n_estimators": 5}}
        if settings.get("estimator") and "boosting" in settings:
            settings = {key: value for key, value in settings.items() if key != "boosting"}
        return {key: SMALLER.get(key) or shrunk(value) for key, value in settings.items()}
    return [shrunk(item) for item in settings] if isinstance(settings, list) else settings


def options(config, root, path, out, **grid):
    """The config as shipped, with fewer trees, folds and cells."""
    shipped = load_config([f"gsts/{config}"])
    smaller = shrunk({key: describe(getattr(shipped, key)) for key in ("models", "analyses")})
    for analysis in smaller["analyses"].values():
        analysis["init_args"]["grid"] |= grid
        analysis["init_args"] |= {"refit": "never"} if "refit" in analysis["init_args"] else {}
    (root / "smaller.yaml").write_text(json.dumps(smaller))
    layers = [f"gsts/{config}", ROOT / "tests/configs/overlays/gsts.yaml", root / "smaller.yaml"]
    places = ["--data.path", path, "--cache", root / "cache", "--out", out]
    return ["fit", *(part for layer in layers for part in ("--config", layer)), *places]


def test_every_config_is_run_here():
    names = {path.stem for path in (ROOT / "configs/gsts").iterdir()}
    assert names == {"base", "main", "screening", "selectors", "ablation", "pearl", "diagnosis"}


def test_the_grid_gives_panels_densities_and_scores_on_all_subjects(root, hbn, tmp_path):
    grid = {"paradigms": ["eyes_closed", "movie"], "targets": ["p_factor", "attention"]}
    succeed(*options("main", root, hbn, tmp_path, **grid))
    assert len(list(tmp_path.glob("studies/*/study.json"))) == 3 + 4
    tests = pd.read_csv(tmp_path / "analyses/roc/roc_tests.csv").set_index(["paradigm", "target"])
    child = pd.read_csv(tmp_path / "studies/movie-attention/metrics.csv").set_index("metric")
    assert tests.auc["movie", "attention"] == child.value["auc"]
    assert len(tests) == 4 and (tests.q_value >= tests.p_value).all() and tests.auc.mean() > 0.7
    both = pd.read_csv(tmp_path / "analyses/all_subjects/all_subjects.csv")
    assert both.groupby("subjects").n.max().to_dict() == {"extremes": 18, "all": 28}
    assert both.value[both.metric == "r"].mean() > 0.3
    kept = pd.read_csv(tmp_path / "analyses/density/gsts_selected.csv")
    budgets = kept.groupby("granularity").density.sum() / 4
    assert budgets.to_dict() == pytest.approx({"global": 10, "region": 50, "channel": 100})
    assert len(list(tmp_path.glob("analyses/density/*.svg"))) == 3


def test_screening(root, hbn, tmp_path):
    succeed(*options("screening", root, hbn, tmp_path, paradigms=["surround_suppression"], targets=["p_factor"]))
    ranks = pd.read_csv(tmp_path / "analyses/screening/ranking.csv").set_index("model")
    assert len(ranks) == 6 and ranks["mean"]["dummy"] == 0.5 and not ranks.kept["dummy"]
    nested = pd.read_csv(tmp_path / "analyses/screening/nested.csv")
    assert nested.filter(like="kept ").sum(axis=1).min() >= 1


def test_selectors(root, hbn, tmp_path):
    succeed(*options("selectors", root, hbn, tmp_path, paradigms=[], targets=[]))
    ranks = pd.read_csv(tmp_path / "analyses/selectors/ranking.csv").set_index("model")
    assert ranks.features[["flat", "gsts", "gsts_compact"]].tolist() == [200, 160, 32]
    assert set(ranks.index[ranks.stability.isna()]) == {"full", "pca"}
    assert len(pd.read_csv(tmp_path / "analyses/selectors/differences.csv").dropna(subset="q_value")) == 6


def test_ablation(root, hbn, tmp_path):
    succeed(*options("ablation", root, hbn, tmp_path, paradigms=[], targets=[]))
    widths = pd.read_csv(tmp_path / "analyses/ablation/ranking.csv").set_index("model").features
    assert (
        len(widths) == 7 and widths["global"] == 3 * 28 and widths["all"] == widths["global"] + widths["region_channel"]
    )


def test_a_wrong_target_in_the_grid_is_refused_before_any_training(root, hbn, tmp_path):
    assert "grid.targets lists atention" in refusal(*options("main", root, hbn, tmp_path, targets=["atention"]))
    assert not (tmp_path / "folds").exists()


def test_pearl(root, tmp_path):
    cohort = write_pearl(root / "pearl", **SIMULATION | {"subjects": 16})
    succeed(*options("pearl", root, cohort, tmp_path))
    tests = pd.read_csv(tmp_path / "analyses/roc/roc_tests.csv")
    assert set(zip(tests.paradigm, tests.model, strict=True)) == {
        (paradigm, model) for paradigm in ("eyes_closed", "eyes_open") for model in ("full", "gsts")
    }


def test_diagnosis_finds_the_planted_channel(root, tmp_path):
    simulation = SIMULATION | {"subjects": 16, "effect": 10, "effect_channels": ("O1",), "conditions": ("eyes_closed",)}
    succeed(*options("diagnosis", root, write_mumtaz(root / "mumtaz", **simulation), tmp_path))
    scalp = pd.read_csv(tmp_path / "analyses/density/gsts_scalp.csv").set_index("channel")
    assert scalp.density.idxmax() == "O1"
