"""Every config in configs/gsts/, through the real entry point, on simulated signals."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from eegdx.core.config.settings import describe
from eegdx.study.config import load_config
from tests.configs import paper_outputs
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


def fit(config, root, path, out, **grid):
    succeed(*options(config, root, path, out, **grid))
    assert paper_outputs.missing("gsts", f"gsts/{config}", out) == []


def test_every_config_is_run_here():
    names = {path.stem for path in (ROOT / "configs/gsts").iterdir()}
    assert names == {"base", "main", "screening", "selectors", "ablation", "pearl", "diagnosis"}
    assert paper_outputs.configs("gsts") == {f"gsts/{name}" for name in names - {"base", "diagnosis"}}


def test_the_comparisons_use_the_headline_model_and_one_screening():
    main, screening, selectors, ablation = (
        load_config([f"gsts/{name}"]) for name in ("main", "screening", "selectors", "ablation")
    )
    headline = main.models["gsts"]
    assert selectors.models["gsts"] == headline
    assert all(x.families == headline.families for x in [*selectors.models.values(), *ablation.models.values()])
    grids = [each.grid for config in (main, screening, selectors, ablation) for each in config.analyses.values()]
    assert all(grid.screening == replace(headline, every_family=None) for grid in grids)


def test_the_grid_gives_panels_densities_and_scores_on_all_subjects(root, hbn, tmp_path):
    grid = {"paradigms": ["eyes_closed", "movie"], "targets": ["p_factor", "attention"]}
    fit("main", root, hbn, tmp_path, **grid)
    splits = pd.concat(map(pd.read_csv, tmp_path.glob("studies/*/studies/*/splits.csv")), keys=range(4 * 2))
    tested = pd.concat([splits, pd.read_csv(tmp_path / "splits.csv")]).query("role == 'test'")
    assert tested.groupby("subject").fold.nunique().max() == 1
    tests = pd.read_csv(tmp_path / "analyses/roc/roc_tests.csv").set_index(["paradigm", "target"])
    [path] = tmp_path.glob("studies/movie-attention-shared/studies/models-*/metrics.csv")
    child = pd.read_csv(path).set_index("metric")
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
    fit("screening", root, hbn, tmp_path, paradigms=["surround_suppression"], targets=["p_factor", "attention"])
    ranks = pd.read_csv(tmp_path / "analyses/screening/ranking.csv").set_index("model")
    assert len(ranks) == 6 and ranks["mean"]["dummy"] == 0.5 and not ranks.kept["dummy"]
    nested = pd.read_csv(tmp_path / "analyses/screening/nested.csv")
    shares = pd.read_csv(tmp_path / "analyses/screening/screening_by_fold.csv").groupby("family").kept.mean()
    assert all((nested[f"kept {family}"] == share).all() for family, share in shares.items()) and shares.sum() >= 1
    cells = pd.read_csv(tmp_path / "analyses/screening/cells.csv").query("model != 'dummy'")
    against_dummy = pd.read_csv(tmp_path / "analyses/screening/differences.csv")
    assert against_dummy.difference.tolist() == pytest.approx((cells.value - 0.5).tolist())
    assert against_dummy.q_value.notna().all() and cells.macro_f1.notna().all()


def test_selectors(root, hbn, tmp_path):
    fit("selectors", root, hbn, tmp_path, paradigms=[], targets=[])
    ranks = pd.read_csv(tmp_path / "analyses/selectors/ranking.csv").set_index("model")
    assert ranks.features[["flat", "gsts", "gsts_compact"]].tolist() == [200, 160, 32]
    assert set(ranks.index[ranks.stability.isna()]) == {"full", "pca"}
    assert len(pd.read_csv(tmp_path / "analyses/selectors/differences.csv").dropna(subset="q_value")) == 6


def test_ablation(root, hbn, tmp_path):
    fit("ablation", root, hbn, tmp_path, paradigms=[], targets=[])
    widths = pd.read_csv(tmp_path / "analyses/ablation/ranking.csv").set_index("model").features
    assert (
        len(widths) == 7 and widths["global"] == 3 * 28 and widths["all"] == widths["global"] + widths["region_channel"]
    )


def test_a_wrong_target_in_the_grid_is_refused_before_any_training(root, hbn, tmp_path):
    assert "grid.targets lists atention" in refusal(*options("main", root, hbn, tmp_path, targets=["atention"]))
    assert not (tmp_path / "folds").exists()


def test_pearl(root, tmp_path):
    cohort = write_pearl(root / "pearl", **SIMULATION | {"subjects": 16})
    fit("pearl", root, cohort, tmp_path)
    assert set(pd.read_csv(tmp_path / "analyses/selectors/cells.csv").model) == {"full", "gsts", "dummy"}
    assert pd.read_csv(tmp_path / "analyses/all_subjects/all_subjects.csv").groupby("paradigm").n.nunique().max() == 1
    tests = pd.read_csv(tmp_path / "analyses/roc/roc_tests.csv")
    assert set(zip(tests.paradigm, tests.model, strict=True)) == {
        (paradigm, model) for paradigm in ("eyes_closed", "eyes_open") for model in ("full", "gsts")
    }


def test_diagnosis_finds_the_planted_channel(root, tmp_path):
    simulation = SIMULATION | {"subjects": 16, "effect": 10, "effect_channels": ("O1",), "conditions": ("eyes_closed",)}
    fit("diagnosis", root, write_mumtaz(root / "mumtaz", **simulation), tmp_path)
    scalp = pd.read_csv(tmp_path / "analyses/density/gsts_scalp.csv").set_index("channel")
    assert scalp.density.idxmax() == "O1"
