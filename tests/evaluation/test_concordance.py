import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from eegdx.evaluation.concordance import composites, rank_correlation, shuffled_top_k, stability, top_k


def test_the_published_components_give_the_published_composites():
    expected = {"equal": 0.563, "without CMA": 0.449, "geometric": 0.531, "reliability": 0.614}
    assert composites(0.508, 0.370, 0.468, 0.904) == pytest.approx(expected, abs=5.1e-4)


def test_composites_that_have_no_meaning_are_left_out():
    assert composites(0.6, 0.3, 0.0, None) == pytest.approx({"without CMA": 0.3})
    negative = composites(-0.2, -0.1, 0.4, 0.8)
    assert np.isnan(negative["geometric"])
    assert negative["reliability"] == pytest.approx(0.6)


@given(st.integers(0, 10_000))
def test_ties_get_their_mean_rank_whatever_the_order_of_features(seed):
    rng = np.random.default_rng(seed)
    folds = rng.exponential(size=(3, 40)) * (rng.random((3, 40)) < 0.5)
    reordered = folds[:, rng.permutation(40)]
    assert stability(reordered) == pytest.approx(stats.spearmanr(folds.T).statistic[np.triu_indices(3, 1)].mean())
    assert rank_correlation(*reordered[:2], "kendall") == pytest.approx(stats.kendalltau(*folds[:2]).statistic)
    assert top_k(*reordered[:2], 30) == pytest.approx(top_k(*folds[:2], 30))


def test_unused_features_are_in_no_top_list():
    first, second = np.zeros((2, 100))
    first[:3], second[2:5] = [3, 2, 1], [1, 2, 3]
    assert top_k(first, second, 50)["overlap"] == 1 / 50
    assert rank_correlation(first, np.zeros(100)) == 0


def test_independent_rankings_lie_at_the_null_that_repeats_the_selection():
    sizes, rng = (50, 100, 200), np.random.default_rng(0)
    null = shuffled_top_k(*rng.random((2, 2397)), sizes, seed=0, draws=100)
    for k, expected in zip(sizes, null, strict=True):
        found = [top_k(*rng.random((2, 2397)), k) for _ in range(10)]
        assert expected["union"] < -0.65
        assert np.mean([abs(each["union"] - expected["union"]) for each in found]) < 0.15
        assert expected["overlap"] == pytest.approx(k / 2397, abs=0.01)


def test_related_rankings_lie_above_that_null():
    rng = np.random.default_rng(0)
    first, second = np.exp(rng.normal(size=2397) + 0.3 * rng.normal(size=(2, 2397)))
    [null], found = shuffled_top_k(first, second, [100], seed=0, draws=20), top_k(first, second, 100)
    assert found["overlap"] > null["overlap"] + 0.4
    assert found["union"] > null["union"] + 0.4
