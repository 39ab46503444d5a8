import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from eegdx.evaluation.inference.adjusted import (
    Association,
    association,
    mean_above_zero,
    observations_needed,
    standardised,
)


def sample(seed, n=60, unequal=False):
    rng = np.random.default_rng(seed)
    covariates, cells = rng.normal(size=(n, 3)), np.arange(n) % 3
    outcome = covariates[:, 0] + rng.normal(size=n)
    noise = rng.normal(size=n) * (np.abs(outcome) if unequal else 1)
    return 0.3 * outcome + covariates[:, 0] + cells + noise, outcome, covariates, cells


@pytest.mark.parametrize("unequal", [False, True])
@pytest.mark.parametrize("factor", [1.0, 2.0])
def test_it_is_least_squares_with_the_larger_of_two_standard_errors(unequal, factor):
    scores, outcome, covariates, cells = sample(0, unequal=unequal)
    model = sm.OLS(scores, np.c_[outcome, covariates, np.eye(3)[cells]])
    classical, robust = model.fit(), model.fit(cov_type="HC1")
    statistic = classical.params[0] / max(classical.bse[0], robust.bse[0]) / np.sqrt(factor)

    result = association(scores, outcome, covariates, cells, np.arange(60), factor)

    assert result.p_value == pytest.approx(stats.t.sf(statistic, classical.df_resid))
    assert result.r == pytest.approx(classical.tvalues[0] / np.hypot(classical.tvalues[0], classical.df_resid**0.5))


def test_a_covariate_given_twice_changes_nothing():
    scores, outcome, covariates, cells = sample(1)
    once, twice = (association(scores, outcome, x, cells, np.arange(60)) for x in (covariates, np.tile(covariates, 2)))
    assert twice.p_value == pytest.approx(once.p_value)


def test_an_outcome_that_the_covariates_determine_shows_nothing():
    scores, outcome, _, cells = sample(2)
    assert association(scores, outcome, outcome[:, None], cells, np.arange(60)).p_value == 1


def test_copies_of_a_person_count_once():
    rng, owners, nothing = np.random.default_rng(0), np.arange(30).repeat(4), np.empty((120, 0))
    draws = rng.normal(size=(300, 2, 30))[..., owners]

    def false_passes(owners):
        return np.mean([association(*draw, nothing, 0 * owners, owners).p_value <= 0.05 for draw in draws])

    assert 0.01 < false_passes(owners) < 0.09
    assert false_passes(np.arange(120)) > 0.13


def test_each_fold_s_offset_and_scale_are_taken_out():
    scores = standardised(np.array([1.0, 2, 3, 500, 100, 900, 7, 7]), np.array([0, 0, 0, 1, 1, 1, 2, 2]))
    assert scores == pytest.approx([-1, 0, 1, 0, -1, 1, 0, 0])


def test_the_test_over_sites_is_student_s():
    values = np.array([0.5, 0.1, 0.4, 0.7])
    assert mean_above_zero([Association(np.tanh(z), free=100) for z in values]) == pytest.approx(
        stats.ttest_1samp(values, 0, alternative="greater").pvalue
    )


def test_two_small_sites_that_agree_by_luck_show_nothing():
    assert mean_above_zero([Association(0.4, free=20)] * 2) > 0.1


def test_the_planned_number_gives_80_percent_power():
    n, rng = observations_needed(0.3, 1.0), np.random.default_rng(0)
    first, noise = rng.normal(size=(2, 2000, n))
    p_values = stats.pearsonr(first, 0.3 * first + 0.91**0.5 * noise, alternative="greater", axis=1).pvalue
    assert np.mean(p_values <= 0.05) == pytest.approx(0.8, abs=0.04)
