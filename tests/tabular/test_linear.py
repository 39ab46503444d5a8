from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import Ridge as Reference
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneGroupOut

from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import headline
from eegdx.learning import FitContext
from eegdx.learning.calibration import LEAST_SLOPE, count_independent, trusted_shares
from eegdx.tabular import LinearLearner, Residualisation
from eegdx.tabular.calibration import class_slopes
from eegdx.tabular.ridge import PENALTIES, Ridge
from tests.tables import BINARY, SCORE, THREE, Given, fit, grouped, out_of_fold, planted, table_dataset

LINEAR = LinearLearner(features=Given())
TARGETS = [BINARY, THREE, SCORE]


def problem(n_features, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(30, n_features)) + 5
    return values, values[:, :3].sum(axis=1) + rng.normal(size=30), rng.uniform(0.5, 2, 30)


def unit(values, weights):
    return np.trace(np.cov(values.T, aweights=weights, ddof=0))


@pytest.mark.parametrize("n_features", [5, 200])
def test_the_penalty_and_the_weights_are_those_of_scikit_learn(n_features):
    values, target, weights = problem(n_features)
    weights /= weights.mean()
    ridge = Ridge(values, weights, np.arange(30))
    fits = ridge.regress(target[None], 30)
    expected = RidgeCV(PENALTIES * unit(values, weights)).fit(values, target, weights)
    assert fits.penalties[0] * unit(values, weights) == pytest.approx(expected.alpha_)
    found = (ridge.axes @ fits.coefficients)[0, :, 0]
    share = found[0] / expected.coef_[0]
    assert LEAST_SLOPE - 1e-9 <= share <= 1 + 1e-9
    np.testing.assert_allclose(found, share * expected.coef_, rtol=1e-6)


@pytest.mark.parametrize("n_features", [5, 200])
def test_held_out_scores_equal_those_of_real_refits_without_each_group(n_features):
    values, target, weights = problem(n_features)
    weights /= weights.mean()
    groups = np.unique(np.random.default_rng(1).integers(0, 14, 30), return_inverse=True)[1]
    _, held_out, [penalty] = Ridge(values, weights, groups)._solved(target[None, :, None])
    for train, test in LeaveOneGroupOut().split(values, groups=groups):
        refitted = Reference(penalty * unit(values, weights)).fit(values[train], target[train], weights[train])
        expected = refitted.predict(values[test]) - np.average(target[train], weights=weights[train])
        np.testing.assert_allclose(held_out[0, test, 0], expected, atol=1e-7)


def test_slopes_are_the_most_probable_ones_and_never_reverse_a_ranking():
    rng = np.random.default_rng(0)
    members = np.eye(3, dtype=bool)[rng.integers(0, 3, (3, 40))]
    scores = rng.normal(size=members.shape) + np.array([2, 0.7, -1])[:, None, None] * members
    grid = np.geomspace(LEAST_SLOPE, 20, 4000)[:, None, None, None]
    posterior = (log_softmax(grid * scores, axis=-1) * members).sum(axis=(2, 3)) - grid[..., 0, 0] ** 2 / 8
    found = class_slopes(scores, members, np.ones((3, 40)))
    np.testing.assert_allclose(found, grid.ravel()[posterior.argmax(axis=0)], rtol=2e-3)
    assert found[2] == LEAST_SLOPE


def test_the_trusted_share_is_the_slope_where_the_evidence_is_strong():
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=(4, 2000))
    predicted[3] = 1
    values = np.array([[0.5], [2], [-1], [1]]) * predicted + rng.normal(size=predicted.shape)
    found = trusted_shares(predicted, values, np.ones(2000), 2000)
    np.testing.assert_allclose(found, [0.5, 1, LEAST_SLOPE, LEAST_SLOPE], atol=0.05)


@pytest.mark.parametrize("target", TARGETS)
def test_a_planted_effect_is_found_and_none_gives_chance(target):
    assert out_of_fold(LINEAR, planted(effect=2, target=target)) > 0.8
    none = [out_of_fold(LINEAR, planted(30, 300, seed=seed, target=target), seed) for seed in range(12)]
    assert np.mean(none) == pytest.approx(-0.04 if target.is_regression else 0.5, abs=0.08)


@pytest.mark.parametrize("n_sites", [2, 4])
def test_a_score_is_predicted_as_well_from_a_few_sites_as_from_unrelated_people(n_sites):
    data, new = planted(160, effect=0.5, target=SCORE), planted(1000, effect=0.5, target=SCORE, seed=99)
    sites = grouped(data, group=np.arange(160) % n_sites)
    plain, by_site = (headline(fit(LINEAR, each).predict(new), new.labels, SCORE) for each in (data, sites))
    assert by_site == pytest.approx(plain, abs=0.05) and plain > 0.3
    assert (count_independent(sites), count_independent(grouped(data, group=np.arange(160) // 2))) == (160, 80)


def test_probabilities_are_calibrated_for_equally_common_classes():
    def cohort(sizes, seed):
        labels = np.repeat([0, 1], sizes)
        return table_dataset(np.random.default_rng(seed).normal(size=(len(labels), 60)) + 0.3 * labels[:, None], labels)

    new = cohort((500, 500), 99)
    scores = np.array([fit(LINEAR, cohort((90, 20), seed)).predict(new).score for seed in range(8)])
    assert scores.mean() == pytest.approx(0.5, abs=0.04)
    ill = np.broadcast_to(new.labels, scores.shape)
    for low in (0, 0.25, 0.5, 0.75):
        inside = (low <= scores) & (scores < low + 0.25)
        assert ill[inside].mean() == pytest.approx(scores[inside].mean(), abs=0.08)


def test_copies_of_a_person_do_not_make_it_confident():
    """Left out one row at a time, each row would be recognised from its twin."""
    once = planted(24, 200)
    values, labels = np.repeat([once.recordings[s] for s in once.subjects], 2, axis=0), np.repeat(once.labels.values, 2)
    twice, new = table_dataset(values, labels), planted(200, 200, seed=1)
    fooled, careful = (fit(LINEAR, each).predict(new) for each in (twice, grouped(twice, subject=np.arange(48) // 2)))
    assert careful.score.std() < 0.05 and fooled.score.std() > 0.15


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("standardise", [True, False])
def test_refitting_all_labellings_at_once_equals_fitting_each(target, standardise):
    learner = replace(LINEAR, standardise=standardise, residualise=Residualisation(confounds=("age",)))
    data, rng = planted(41, effect=1, target=target), np.random.default_rng(0)
    train, test = data.select(data.subjects[:31]), data.select(data.subjects[31:]).blinded()
    train = replace(train, weights=pd.Series(rng.uniform(0.5, 2, 31), train.subjects))
    labellings = [train.labels, *(pd.Series(rng.permutation(train.labels), train.subjects) for _ in range(3))]
    for labels, found in zip(labellings, learner.refit(train, test, labellings, FitContext(seed=0)), strict=True):
        np.testing.assert_allclose(found.outputs, fit(learner, train.relabelled(labels)).predict(test).outputs, 1e-6)


def test_the_pattern_lies_on_the_signal_and_not_on_the_feature_that_cancels_its_noise():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    noise = rng.normal(size=400)
    model = fit(LINEAR, table_dataset(np.c_[2 * labels + noise, noise + rng.normal(0, 0.1, 400)], labels))
    assert model.weights[1, 1] < -0.5 * model.weights[0, 1] < 0
    assert model.patterns[0, 1] > 0.6 and abs(model.patterns[1, 1]) < 0.15


@pytest.mark.parametrize("target", TARGETS)
def test_a_saved_model_predicts_the_same_for_anyone_alone(target, tmp_path):
    data = planted(effect=1, target=target)
    fit(LINEAR, data).for_export().save(tmp_path)
    alone = LINEAR.load(tmp_path).predict(data.select(data.subjects[:1]).blinded())
    np.testing.assert_allclose(alone.outputs, fit(LINEAR, data).predict(data).outputs[:1])


def test_awkward_training_sets():
    data = planted(effect=3, target=THREE)
    lacking = fit(LINEAR, data.select(data.labels.index[data.labels != 1])).predict(data)
    assert not lacking.outputs[:, 1].any() and (lacking.predicted == data.labels)[data.labels != 1].all()

    flat = table_dataset(np.full((8, 3), np.nan), np.arange(8) % 2)
    np.testing.assert_allclose(fit(LINEAR, flat).predict(flat).outputs, 0.5)

    one_site = grouped(data, group=["a"] * len(data))
    assert headline(fit(LINEAR, one_site).predict(data), data.labels, THREE) > 0.9

    with pytest.raises(UserError, match="all of one class"):
        fit(LINEAR, data.select(data.labels.index[data.labels == 0]))
    with pytest.raises(UserError, match="keeps every training subject's value"):
        fit(replace(LINEAR, residualise=Residualisation(confounds=("age",), normalise=True)), data).for_export()
