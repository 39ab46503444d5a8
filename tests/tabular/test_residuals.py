from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest
from sklearn.linear_model import LinearRegression

from eegdx.core.config.components import Component
from eegdx.tabular import Residualisation, TabularLearner
from eegdx.tabular.residuals import normal_scores
from tests.tables import BINARY, SCORE, Given, fit, out_of_fold, table_dataset


def residualised(confounds=("age",), estimator=None, **settings):
    residualise = Residualisation(confounds=confounds, **settings)
    return TabularLearner(features=Given(), estimator=estimator, residualise=residualise)


def awkward_features(drive, rng):
    """Skewed and discrete columns that follow `drive`, and nothing else."""
    latent = 0.7 * drive[:, None] + rng.normal(size=(len(drive), 30))
    return np.c_[np.exp(1.5 * latent[:, :15]), np.round(latent[:, 15:]).clip(-1, 1)]


@pytest.mark.parametrize("degree", [1, 2])
def test_plain_residuals_equal_a_regression_on_the_training_subjects(degree):
    rng = np.random.default_rng(0)
    age, site = rng.uniform(18_000, 19_000, 50), rng.choice(["a", "b", "c"], 50)
    values = rng.normal(size=(50, 4)) + ((age - 18_300) / 300)[:, None] ** 2 + (site == "b")[:, None]
    data = table_dataset(values, np.arange(50) % 2, age=age, site=site)
    model = fit(residualised(("age", "site"), degree=degree, normalise=False), data.select(data.subjects[:35]))
    design = np.c_[np.vander((age - 18_500) / 100, degree + 1), pd.get_dummies(site)]
    wanted = values - LinearRegression().fit(design[:35], values[:35]).predict(design)
    np.testing.assert_allclose(model.table(data), wanted / wanted[:35].std(axis=0), atol=1e-6)


def test_trees_read_age_back_from_plain_residuals_and_not_from_normalised_ones():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 70, 400)
    data = table_dataset(awkward_features((age - 44) / 15, rng), age, SCORE, age=age)
    assert out_of_fold(residualised(normalise=False), data, folds=3) > 0.7
    assert out_of_fold(residualised(), data, folds=3) < 0.2


def test_a_site_is_removed_and_a_true_effect_stays():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    at_b = np.where(rng.random(300) < 0.8, labels, 1 - labels)
    values, site = awkward_features(at_b - 0.5, rng), np.array(["a", "b"])[at_b]
    learner, confounded = residualised(("site",)), table_dataset(values, labels, BINARY, site=site)
    assert out_of_fold(replace(learner, residualise=None), confounded, folds=3) > 0.65
    assert out_of_fold(learner, confounded, folds=3) < 0.6
    effect = rng.normal(size=(300, 3)) + 2 * labels[:, None]
    assert out_of_fold(learner, table_dataset(np.c_[values, effect], labels, site=site), folds=3) > 0.8


@pytest.mark.filterwarnings("error")
def test_missing_and_constant_confounds_correct_nothing():
    values = np.random.default_rng(0).normal(size=(20, 2))
    linear = Component("sklearn.linear_model.LogisticRegression")
    data = table_dataset(values, np.arange(20) % 2, age=np.nan, site="a", dose=0.1)
    model = fit(residualised(("age", "site", "dose"), linear, degree=2, normalise=False), data)
    np.testing.assert_allclose(model.table(data), (values - values.mean(axis=0)) / values.std(axis=0))


def test_tied_values_become_normal():
    values = np.random.default_rng(0).poisson(0.7, (2000, 30)).astype(float)
    scores = normal_scores(values[1000:], np.sort(values[:1000], axis=0), seed=0)
    assert kstest(scores.ravel(), "norm").statistic < 0.02


@given(st.integers(0, 1000))
def test_normal_scores_keep_the_order_and_ignore_the_company(seed):
    rng = np.random.default_rng(seed)
    quantiles, values = np.sort(rng.integers(0, 5, (15, 3)), axis=0), rng.integers(-1, 7, (10, 3)).astype(float)
    scores = normal_scores(values, quantiles, seed)
    np.testing.assert_array_equal(normal_scores(values[[7, 2]], quantiles, seed), scores[[7, 2]])
    assert np.isfinite(scores).all() and (scores[:, None] <= scores)[values[:, None] < values].all()
