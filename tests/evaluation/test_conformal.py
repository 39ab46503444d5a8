import numpy as np
import pytest
from scipy import stats

from eegdx.evaluation.clinical.conformal import Guarantee, fewest_people


@pytest.mark.parametrize(
    ("aim", "people"), [(0.9, 10), (0.9, 12), (0.9, 15), (0.9, 19), (0.9, 40), (0.8, 12), (0.95, 19)]
)
def test_the_promises_hold_in_simulation(aim, people):
    """For uniform scores, a threshold is its own specificity."""
    guarantee = Guarantee(aim, people)
    reached = np.array([guarantee.threshold(row) for row in np.random.default_rng(0).random((4000, people))])
    assert reached.mean() == pytest.approx(aim, abs=0.006)
    assert (reached >= guarantee.lowest).mean() == pytest.approx(0.95, abs=0.015)
    assert guarantee.improved().lowest > guarantee.lowest


@pytest.mark.parametrize("people", [10, 12, 15, 25])
@pytest.mark.parametrize("scores", [stats.norm(), stats.expon(), stats.cauchy(), stats.beta(2, 5)])
def test_the_aim_is_kept_wherever_higher_scores_are_rarer(scores, people):
    guarantee = Guarantee(0.9, people)
    reached = scores.cdf([guarantee.threshold(row) for row in scores.rvs((3000, people), random_state=0)])
    assert 0.897 < reached.mean() < 0.925
    assert (reached >= guarantee.lowest).mean() > 0.94


def test_the_worst_case_is_kept_where_higher_scores_pile_up():
    guarantee, scores = Guarantee(0.9, 15), stats.beta(1, 0.2)
    reached = scores.cdf([guarantee.threshold(row) for row in scores.rvs((3000, 15), random_state=0)])
    assert guarantee.worst == 14 / 16 and guarantee.worst < reached.mean() < 0.9


def test_the_threshold_is_weibulls_quantile():
    scores = np.random.default_rng(0).normal(size=12)
    assert Guarantee(0.9, 12).threshold(scores) == pytest.approx(np.quantile(scores, 0.9, method="weibull"))


def test_the_fewest_people_for_an_aim():
    assert [fewest_people(aim) for aim in (0.8, 0.9, 0.95, 0.99)] == [4, 9, 19, 99]
    assert Guarantee(0.55, 99).rank == 55
