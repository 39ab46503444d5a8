"""Every config in configs/confound/, through the real entry point, on a simulated cohort in TDBRAIN's layout."""

import pytest

import eegdx
from tests.configs import paper_outputs
from tests.layouts import TDBRAIN_CLASSES, write_tdbrain
from tests.running import ROOT, succeed

pytestmark = pytest.mark.slow
SMALLER = {
    "main": {},
    "ablations": {},
    "pairs": {"pairs.models": "[xgboost, eegnet]"},
    "controls": {"controls.subsamples": 2, "controls.min_per_class": 2},
    "brain_age": {},
    "ctec": {"ctec.permutations": 19, "ctec.network_permutations": 2, "ctec.gradients.epochs_per_subject": 1},
    "significance": {"chance_refitted.permutations": 19},
}
SMALLER["all"] = {key: value for settings in SMALLER.values() for key, value in settings.items()}


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """The configs add to one study, as they do for users."""
    root = tmp_path_factory.mktemp("confound")
    cohort = write_tdbrain(root / "tdbrain", subjects=50, seconds=12, classes=TDBRAIN_CLASSES, age_confound=2, effect=8)

    def fit(config):
        layers = ["--config", f"confound/{config}", "--config", ROOT / "tests/configs/overlays/confound.yaml"]
        smaller = [f"--analyses.{key}={value}" for key, value in SMALLER[config].items()]
        succeed("fit", *layers, *smaller, "--data.path", cohort, "--cache", root / "cache", "--out", root / "study")
        assert paper_outputs.missing("confound", f"confound/{config}", root / "study") == []
        return eegdx.load(root / "study")

    return fit


def test_every_config_is_run_here():
    assert {path.stem for path in (ROOT / "configs/confound").iterdir()} == set(SMALLER)
    assert paper_outputs.configs("confound") == {f"confound/{name}" for name in SMALLER if name != "all"}


def test_table_1(fit):
    study = fit("main")
    predictions = study.predictions
    assert set(predictions.model) >= {"xgboost", "eegnet", "conformer", "ensemble"}
    assert (predictions.subject.nunique(), set(predictions.label)) == (50, set(TDBRAIN_CLASSES))
    assert set(study.children["eyes_open"].predictions.model) == {"eegnet"}
    assert set(study.table("confounds").query("confound == 'age'").lacking_confound) == {1}
    assert set(study.table("analyses/attribution/screening_xgboost").k) == {10}


def test_ablations(fit):
    assert {"eegnet_plain", "conformer_focal"} < set(fit("ablations").metrics.model)


def test_table_2(fit):
    study = fit("pairs")
    assert study.table("analyses/pairs/pairs").groupby("model").size().to_dict() == {"eegnet": 10, "xgboost": 10}
    orders = 120 * study.table("analyses/pairs/mantel").p_pearson.dropna()
    assert len(orders) and orders.tolist() == pytest.approx(orders.round().tolist())


def test_table_3(fit):
    study = fit("controls")
    controls = set(study.table("analyses/controls/controls").control)
    assert controls >= {"none", "linear residuals", "raw quadratic residuals", "range adults", "matched"}
    assert "random, size of matched" in controls
    drawn = study.table("analyses/controls/controlled_scores")
    assert set(drawn.metric) == {"balanced_accuracy"}
    assert drawn.chance.tolist() == pytest.approx((1 / drawn.classes).tolist())


def test_brain_age(fit):
    study = fit("brain_age")
    assert study.children["brain_age"].predictions.subject.nunique() == 49
    assert set(study.table("analyses/brain_age/scores").model) >= {"xgboost", "eegnet", "conformer"}


def test_ctec(fit):
    study = fit("ctec")
    with_trees = study.table("analyses/ctec/trees_and_networks")
    assert set(with_trees.network) == {"eegnet", "conformer"} and with_trees.p_value.notna().all()
    table = study.table("analyses/ctec/ctec").query("correlation == 'spearman'").set_index("measure")
    assert table.value["CTEC, equal"] == pytest.approx(table.value[["WTS target", "WTS age", "CTC", "CMA"]].mean())


def test_significance(fit):
    table = fit("significance").table("analyses/chance_refitted/permutation_test")
    assert table[["model", "test", "permutations"]].to_numpy().tolist() == [["xgboost", "refitted", 19]]


def test_all_has_a_section_for_each(fit):
    report = fit("all").report().read_text()
    titles = ("Pairs of classes", "What remains", "Brain age", "Do the explanations agree?", "What the models used")
    assert all(title in report for title in titles)
