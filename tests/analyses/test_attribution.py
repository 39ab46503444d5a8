"""Studies of simulated cohorts, in which patients have more theta at P3 and P4."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.attribution import Attribution
from eegdx.analyses.attribution.ensembles import members_of, variance_shares
from eegdx.analyses.attribution.screening import screen_fold
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import Balanced, Ensemble, FitContext, Tuned
from eegdx.learning.folds import fit_fold
from eegdx.learning.importance import Gradients
from eegdx.tabular import Boosting, LinearLearner, TabularLearner
from eegdx.training import NeuralLearner
from tests.datasets import BINARY, EIGHT, NINETEEN, make_dataset
from tests.layouts import write_bids

PLANTED = {"P3", "P4"}
TARGETS = [BINARY, Target("diagnosis", "classification", ("a", "b", "c")), Target("score", "regression")]
TREES = TabularLearner(features=FeatureSet(preset="band_power"), boosting=Boosting(n_estimators=30))
LOGISTIC = TabularLearner(features=TREES.features, estimator=Component("sklearn.linear_model.LogisticRegression"))
EEGNET = NeuralLearner(learning_rate=0.01, batch_size=32)
CONFORMER = replace(EEGNET, network=Component("eegdx.models.CompactConformer", {"F1": 8, "num_layers": 1}))


def options_for(root, **simulation):
    planted = {"effect": 6.0, "effect_channels": tuple(sorted(PLANTED)), "conditions": ("eyes_closed",)}
    cohort = write_bids(root / "cohort", **planted | simulation)
    common = {"workers": 1, "split.folds": 3, "analyses.confounds": None, "cleaning.reference": "native"}
    return common | {"data.path": str(cohort), "cache": str(root / "cache")}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return options_for(tmp_path_factory.mktemp("attribution"), subjects=24, channels=EIGHT)


def table(study, name):
    return study.table(f"analyses/attribution/{name}")


def said(study):
    blocks = read_json(study.path / "analyses/attribution/section.json")["blocks"]
    return " ".join(block["text"] for block in blocks if block["kind"] == "text")


def first_fold(learner, data):
    fold = make_folds(data.labels, data.target, SplitSettings(folds=3), 0)[0]
    return fold, fit_fold(learner, data, fold, FitContext(seed=0))


@pytest.mark.parametrize("target", TARGETS)
def test_shap_values_equal_those_of_the_shap_library_and_forests_add_up(tmp_path, target):
    import shap

    data = make_dataset(tmp_path, target=target)
    _, model = first_fold(TREES, data)
    values = model.table(data).to_numpy()
    expected = np.atleast_3d(shap.TreeExplainer(model.estimator).shap_values(values)).transpose(0, 2, 1)
    np.testing.assert_allclose(model.shap_values(values), expected, atol=1e-5)

    forest = f"sklearn.ensemble.RandomForest{'Regressor' if target.is_regression else 'Classifier'}"
    _, model = first_fold(
        TabularLearner(features=TREES.features, estimator=Component(forest, {"n_estimators": 5})), data
    )
    sums = model.shap_values(values).sum(axis=2)
    np.testing.assert_allclose(np.ptp(model.outputs(values)[:, -sums.shape[1] :] - sums, axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_screening_finds_the_planted_features_without_seeing_a_test_subject(tmp_path, target):
    data = make_dataset(tmp_path, target=target)
    fold, model = first_fold(TREES, data)
    model.save(tmp_path)
    stored = StoredFold(TREES, fold, tmp_path, FitContext(seed=0))
    found = screen_fold(stored, data, [2, 30, 40])
    ranked, planted = [tuple(name.split(".")[1:3]) for name in found["ranking"]], {("alpha", "O1"), ("alpha", "O2")}
    assert ranked[0] in planted <= set(ranked[:5])
    assert list(found["outputs"]) == ["2", "30"]
    for outputs in found["outputs"]["2"].values():
        predicted = outputs[:, 0] if target.is_regression else outputs.argmax(axis=1)
        assert np.corrcoef(predicted, data.labels[list(fold.test)])[0, 1] > 0.85

    kept, *changed = fold.test
    labels, noise = data.labels.copy(), make_dataset(tmp_path, target=target, effect=0, seed=1)
    labels[list(fold.test)] = 0
    other = replace(data, labels=labels, recordings={**data.recordings, **noise.select(changed).recordings})
    again = screen_fold(stored, other, [2, 30, 40])
    assert again["ranking"] == found["ranking"]
    for name, outputs in found["outputs"]["30"].items():
        np.testing.assert_array_equal(again["outputs"]["30"][name][fold.test.index(kept)], outputs[0])


def test_trees_in_any_wrapper_point_to_the_planted_band_and_channels(options, tmp_path):
    models = {
        "xgboost": TREES,
        "wrapped": Balanced(
            learner=Tuned(learner=TREES, grid={"boosting.max_depth": [2]}, folds=2), confounds=("sex",)
        ),
        "logistic": LOGISTIC,
        "both": Ensemble(members=("xgboost", "logistic")),
    }
    analysis = Attribution(screening=(5, 100))
    study = eegdx.fit(options, {"out": str(tmp_path), "models": models, "analyses": {"attribution": analysis}})
    for model in ("xgboost", "wrapped"):
        features = table(study, f"shap_features_{model}")
        assert (set(features.channel[:2]), set(features.band[:2])) == (PLANTED, {"theta"})
        assert set(features.high_values_suggest[:2]) == {"patient"}
        assert (len(features), features.share.sum()) == (40, pytest.approx(1))
        assert table(study, f"shap_views_{model}").importance.sum() == pytest.approx(features.importance.sum())
        assert set(table(study, "channels").query("model == @model").channel[:2]) == PLANTED
        screened = table(study, f"screening_{model}").query("metric == 'auc'")
        assert screened[["estimator", "k"]].to_numpy().tolist() == [["logistic regression", 5], ["XGBoost", 5]]
        assert screened.value.min() > 0.9
    assert "logistic is skipped, because it gives no importances" in said(study)
    both = table(study, "ensemble_both").set_index(["kind", "name"]).share
    assert set(both["member"].index) == {"xgboost", "logistic"} and set(both["channel"].index[:2]) == PLANTED
    assert "TreeSHAP" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_an_ensemble_is_explained_through_its_members(options, tmp_path):
    linear = LinearLearner(features=FeatureSet(preset="spectrum"))
    models = {"trees": TREES, "linear": linear, "other": LOGISTIC, "mean": Ensemble(members=("trees", "linear"))}
    analysis = Attribution(models=("mean",), screening=())
    study = eegdx.fit(options, {"out": str(tmp_path), "models": models, "analyses.attribution": analysis})
    shares = table(study, "ensemble_mean").set_index(["kind", "name"]).share
    assert (shares["band"].index[0], set(shares["channel"].index[:2])) == ("theta", PLANTED)
    assert shares.groupby("kind").sum().tolist() == pytest.approx([1, 1, 1]) and "skipped" not in said(study)
    assert set(table(study, "channels").model) == {"trees", "linear"}


def test_members_count_by_how_much_they_move_the_prediction():
    wide, narrow = np.array([[2.0], [-2], [2], [-2]]), np.array([[1.0], [1], [-1], [-1]])
    shares = variance_shares({"wide": wide + 5, "narrow": narrow, "still": np.ones((4, 1))})
    assert shares.to_dict() == pytest.approx({"wide": 0.8, "narrow": 0.2, "still": 0})
    learners = {"a": TREES, "b": TREES, "inner": Ensemble(members=("a", "b")), "all": Ensemble(members=("inner", "a"))}
    assert members_of("all", learners) == {"a": 0.75, "b": 0.25}


def test_linear_models_show_patterns_at_the_planted_band_and_channels(options, tmp_path):
    layer = {"out": str(tmp_path), "models.xgboost": None, "models.ensemble": None}
    study = eegdx.fit("starter/quick", options, layer, {"analyses.attribution": Attribution()})
    for model in ("spectrum", "tangent"):
        cells = table(study, f"pattern_{model}")
        assert len(cells) == 6 * 8 and (set(cells.channel[:2]), set(cells.band[:2])) == (PLANTED, {"theta"})
        assert table(study, f"pattern_features_{model}").high_values_suggest[0] == "patient"
        assert set(table(study, "channels").query("model == @model").channel[:2]) == PLANTED
    assert "activation patterns (Haufe" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_patterns_and_shap_values_of_different_folds_are_never_averaged(options, tmp_path, monkeypatch):
    winners = iter(["trees"])
    monkeypatch.setattr("eegdx.learning.tuned.best_of", lambda scores: next(winners, "linear"))
    tuned = Tuned(candidates={"trees": TREES, "linear": LinearLearner(features=FeatureSet(preset="spectrum"))}, folds=2)
    study = eegdx.fit(options, {"out": str(tmp_path), "models.tuned": tuned, "analyses.attribution": Attribution()})
    features = table(study, "pattern_features_tuned")
    assert set(features.family[features.importance > 0]) == {"log_spectrum"}
    assert "tuned is skipped in 1 of 3 folds, because tuning chose another kind" in said(study)


@pytest.mark.usefixtures("no_report")
def test_a_model_at_chance_is_said_to_be_so(options, tmp_path):
    layer = {"data.target": "sex", "data.positive": "F", "models.xgboost": TREES, "out": str(tmp_path)}
    study = eegdx.fit(options, layer, {"analyses.attribution": Attribution(screening=(40,))})
    assert "xgboost reaches down to chance" in said(study)
    assert "Screening skips xgboost" in said(study)


@pytest.mark.parametrize(("name", "message"), [("forest", "models are: logistic"), ("logistic", "cannot explain")])
def test_naming_a_model_that_cannot_be_explained_is_refused_before_training(options, tmp_path, name, message):
    layer = {"out": str(tmp_path), "models.logistic": LOGISTIC, "analyses.attribution": Attribution(models=(name,))}
    with pytest.raises(UserError, match=message):
        eegdx.fit(options, layer)
    assert not (tmp_path / "folds").exists()


@pytest.mark.usefixtures("no_report")
def test_an_analysis_added_later_gives_the_callbacks_values_and_new_settings_give_new_ones(options, tmp_path):
    tuned = Tuned(learner=EEGNET, grid={"weight_decay": [0.0]}, inner="split")
    models = {"eegnet": EEGNET, "wrapped": Balanced(learner=tuned, confounds=("sex",))}
    layer = options | {"models": models, "trainer.max_epochs": 1, "split.folds": 2}
    analysis = {"analyses.attribution": Attribution(gradients=Gradients(epochs_per_subject=1))}
    with_callbacks = eegdx.fit(layer, analysis, {"out": str(tmp_path / "first")})
    assert not (with_callbacks.path / "analyses/attribution/computed").exists()

    out = {"out": str(tmp_path / "later")}
    eegdx.fit(layer, out)
    later = eegdx.fit(layer, analysis, out)
    for name in ("channels", "agreement"):
        pd.testing.assert_frame_equal(table(later, name), table(with_callbacks, name), check_exact=True)
    for pattern in ("integrated_gradients-*", "agreement-*"):
        saved = [[read_json(p) for p in sorted(s.path.glob(f"folds/*/*/{pattern}"))] for s in (later, with_callbacks)]
        assert (len(saved[0]), saved[0]) == (4, saved[1])

    changed = eegdx.fit(
        layer, analysis, out, {"analyses.attribution.gradients.epochs_per_subject": 2, "redo": "attribution"}
    )
    assert not set(table(changed, "channels").importance) & set(table(with_callbacks, "channels").importance)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("networks")
    options = options_for(root, subjects=36, seconds=30, channels=NINETEEN[:12])
    models = {"xgboost": TabularLearner(), "eegnet": EEGNET, "conformer": CONFORMER}
    options |= {"models": models, "trainer.max_epochs": 8, "analyses.attribution": Attribution(screening=())}
    return options, eegdx.fit(options, {"out": str(root / "study"), "wandb.project": "trial"})


@pytest.mark.slow
def test_every_model_ranks_the_planted_channels_first_and_the_networks_agree(trained):
    _, study = trained
    for model, rows in table(study, "channels").groupby("model"):
        assert set(rows.channel[:2]) == PLANTED, model
    assert table(study, "shap_bands_xgboost").band[0] == "theta"
    assert table(study, "agreement").spearman[0] > 0.6


@pytest.mark.slow
def test_with_randomised_weights_the_planted_channels_are_no_longer_first(trained, tmp_path):
    import torch

    from eegdx.models.network import Network

    options, study = trained
    copy = shutil.copytree(
        study.path, tmp_path / "study", ignore=shutil.ignore_patterns("analyses", "integrated_*", "wandb")
    )
    for seed, path in enumerate(sorted(copy.glob("folds/*/*/network.pt"))):
        learner = options["models"][path.parents[1].name]
        model = learner.load(path.parent)
        torch.manual_seed(seed)
        model.network.body = Network(learner.network, model.module.signal, model.module.target).body
        model.save(path.parent)
    eegdx.fit(options, {"out": str(copy)})

    def folds_led_by_the_planted(folder):
        records = [pd.Series(read_json(path)["importance"]) for path in folder.glob("folds/*/*/integrated_*")]
        assert len(records) == 6
        return sum(set(record.nlargest(2).index) == PLANTED for record in records)

    assert folds_led_by_the_planted(study.path) >= 5
    assert folds_led_by_the_planted(copy) <= 1


@pytest.mark.slow
def test_attributions_and_agreement_reach_the_tracked_runs(trained):
    from tests.study.test_tracking import logged, runs

    _, study = trained
    by_name = {run.display_name: logged(content) for run, content in runs(study.path)}
    agreement = table(study, "agreement").set_index("fold").spearman
    assert by_name["eegnet-fold-1"]["ig/P3"] > by_name["eegnet-fold-1"]["ig/Fp1"]
    assert by_name["conformer-fold-1"]["cma/eegnet"] == pytest.approx(agreement["1"])
    assert by_name["summary"]["cma/eegnet/conformer/all"] == pytest.approx(agreement["all"])
