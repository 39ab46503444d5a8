from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.validity import rate
from benchmarks.validity.probabilities import ENSEMBLE, MEMBERS, Design, judged
from eegdx.core.config.components import Component
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import strata
from eegdx.evaluation.metrics import scores
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.learning import Ensemble, FitContext
from eegdx.learning.calibration import LEAST_SLOPE, Calibration
from eegdx.learning.folds import cross_validate
from eegdx.tabular import TabularLearner
from tests.tables import BINARY, SCORE, THREE, fit, planted, table_dataset


def test_probabilities_twice_too_far_from_even_are_halved_and_backward_ones_keep_their_order():
    rng = np.random.default_rng(0)
    true = rng.uniform(0.25, 0.75, 6000)
    data = table_dataset(true[:, None], (rng.random(6000) < true).astype(int))
    said = np.c_[1.5 - 2 * true, 2 * true - 0.5]
    calibration = Calibration.fit(Predictions.from_outputs(data.subjects, "probability", said), data)
    np.testing.assert_allclose(calibration.held_out.score, true, atol=0.03)
    assert Calibration.fit(Predictions.from_outputs(data.subjects, "probability", 1 - said), data).share == LEAST_SLOPE


def test_odds_that_are_the_root_of_the_true_ones_are_squared():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 6000)
    data = table_dataset(odds[:, None], (rng.random(6000) < expit(odds)).astype(int))
    said = Predictions.from_outputs(data.subjects, "probability", expit(np.c_[-odds, odds] / 2))
    np.testing.assert_allclose(Calibration.fit(said, data).held_out.score, expit(odds), atol=0.03)


def test_on_noise_the_trees_are_no_longer_confident():
    rates = rate(partial(judged, Design(48, 0.0)), 20)
    assert rates["trees, before: confident"] > 0.05 and rates["trees, before: brier"] > 0.29
    assert rates[["trees: confident", "ensemble: confident"]].max() < 0.015
    assert rates[["trees: brier", "ensemble: brier"]].max() < 0.265


@pytest.mark.parametrize(
    ("design", "mended"), [(Design(48, 1.3), "trees"), (Design(48, 1.3, views=True), "ensemble")], ids=str
)
def test_with_an_effect_a_model_is_as_often_right_as_it_says(design, mended):
    rates = rate(partial(judged, design), 20)
    assert abs(rates[f"{mended}, before: overconfidence"]) > 0.07
    for model in ("trees", "ensemble"):
        assert abs(rates[f"{model}: overconfidence"]) < 0.05
        assert rates[f"{model}: specificity"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(("target", "scheme"), [(BINARY, "kfold"), (THREE, "kfold"), (BINARY, "loso")])
def test_calibration_changes_no_ranking_and_no_decision(target, scheme):
    data = planted(24, effect=0.6, target=target)
    folds = make_folds(data.labels, target, SplitSettings(scheme=scheme), 0)
    contexts = [FitContext(seed=0, calibrate=on) for on in (False, True)]
    plain, calibrated = (cross_validate(ENSEMBLE, data, folds, context, MEMBERS) for context in contexts)
    for before, after in zip(plain, calibrated, strict=True):
        np.testing.assert_array_equal(before.outputs.argsort(axis=0), after.outputs.argsort(axis=0))
        np.testing.assert_allclose(after.outputs.sum(axis=1), 1)
    pooled = [Predictions.pooled(parts) for parts in (plain, calibrated)]
    before, after = (pd.Series(scores(predictions, data.labels, target)) for predictions in pooled)
    assert list(before.index[before != after]) == ["brier", "calibration_error"]
    alike = strata(data.covariates, data.labels, target)
    assert len({Within(predictions, data.labels, alike).score("auc") for predictions in pooled}) == 1


def test_held_out_scores_are_at_chance_on_noise_that_the_models_have_learned_by_heart():
    aucs = []
    for seed in range(8):
        data = planted(40, 200, seed=seed)
        ensemble = fit(ENSEMBLE, data, seed, calibrate=True)
        assert roc_auc_score(data.labels, ensemble.predict(data).score) > 0.95
        parts = [model.held_out() for model in (ensemble, *ensemble.members.values())]
        aucs.append([roc_auc_score(data.labels[list(part.subjects)], part.score) for part in parts])
    np.testing.assert_allclose(np.mean(aucs, axis=0), 0.5, atol=0.12)


@pytest.mark.parametrize("patients", [20, 10])
def test_three_inner_fits_serve_the_odds_the_calibration_and_the_ensemble(patients, monkeypatch):
    data = table_dataset(np.random.default_rng(0).normal(size=(40, 5)), (np.arange(40) < patients).astype(int))
    sizes, fitted = [], TabularLearner._fitted

    def counted(self, prepared, seed):
        sizes.append(len(prepared.values))
        return fitted(self, prepared, seed)

    monkeypatch.setattr(TabularLearner, "_fitted", counted)
    assert set(fit(ENSEMBLE, data, calibrate=True).held_out().subjects) == set(data.subjects)
    assert len(sizes) == 4 and sum(sizes) == 3 * 40


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_saved_or_exported_model_predicts_the_same_and_an_export_holds_no_subject(calibrate, tmp_path):
    data = planted(30, effect=0.5)
    model = fit(ENSEMBLE, data, calibrate=calibrate)
    for name, saved in {"study": model, "export": model.for_export()}.items():
        (tmp_path / name).mkdir()
        saved.save(tmp_path / name)
        np.testing.assert_array_equal(ENSEMBLE.load(tmp_path / name).predict(data).outputs, model.predict(data).outputs)
    assert len(list(tmp_path.glob("study/**/held_out.npz"))) == (4 if calibrate else 0)
    assert not list(tmp_path.glob("export/**/held_out.npz"))


def test_other_models_keep_their_outputs():
    trees = MEMBERS["trees"]
    logistic = replace(trees, estimator=Component("sklearn.linear_model.LogisticRegression"))
    mixed = Ensemble(members=("trees", "logistic"), learners={"trees": trees, "logistic": logistic})
    cases = [(learner, planted(30)) for learner in (logistic, mixed, replace(trees, shrink=False))]
    for learner, data in [*cases, (ENSEMBLE, planted(30, target=SCORE)), (ENSEMBLE, planted(2))]:
        before, after = (fit(learner, data, calibrate=on).predict(data) for on in (False, True))
        np.testing.assert_array_equal(before.outputs, after.outputs)
