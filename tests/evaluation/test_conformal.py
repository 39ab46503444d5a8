import numpy as np
import pytest

from eegdx.evaluation.clinical.conformal import Guarantee, fewest_people


@pytest.mark.parametrize(("aim", "people"), [(0.9, 10), (0.9, 19), (0.9, 40), (0.8, 12), (0.95, 19)])
def test_the_promises_hold_in_simulation(aim, people):
    """For uniform scores, a threshold is its own specificity."""
    guarantee = Guarantee(aim, people)
    reached = np.array([guarantee.threshold(row) for row in np.random.default_rng(0).random((4000, people))])
    assert guarantee.expected >= aim and reached.mean() == pytest.approx(guarantee.expected, abs=0.006)
    assert (reached >= guarantee.lowest).mean() == pytest.approx(0.95, abs=0.015)
    assert guarantee.improved().lowest > guarantee.lowest


def test_the_fewest_people_for_an_aim():
    assert [fewest_people(aim) for aim in (0.8, 0.9, 0.95, 0.99)] == [4, 9, 19, 99]
    assert Guarantee(0.55, 99).rank == 55
