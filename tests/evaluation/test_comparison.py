import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from statsmodels.stats.multitest import multipletests

from benchmarks import validity
from benchmarks.validity.verdicts import two_models, two_studies
from eegdx.core.numbers import benjamini_hochberg, holm
from eegdx.evaluation.inference.comparison import compare_models, mantel
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, make_folds
from tests.confounded import BINARY, SCORE, confounded

# CONFOUND's Table 2, with the classes in the order HC, MDD, ADHD, SMC, OCD.
AGE_GAPS = squareform([13.4, 8.8, 32.9, 0.7, 22.2, 19.6, 14.0, 41.7, 8.2, 33.6])
CONFORMER = squareform([0.797, 0.772, 0.900, 0.746, 0.794, 0.963, 0.683, 0.975, 0.753, 0.968])


def test_mantel_gives_the_published_answer():
    assert mantel(AGE_GAPS, CONFORMER) == pytest.approx((0.802, 9 / 120), abs=5e-4)
    rho = stats.spearmanr(squareform(AGE_GAPS), squareform(CONFORMER)).statistic
    assert mantel(AGE_GAPS, CONFORMER, "spearman") == pytest.approx((rho, 6 / 120))


def test_mantel_samples_the_orders_of_many_groups_and_is_undefined_for_constant_scores():
    distances = squareform(pdist(np.random.default_rng(0).normal(size=(11, 2))))
    r, p = mantel(distances, distances)
    assert r == pytest.approx(1)
    assert 0 < p < 1e-3
    assert np.isnan(mantel(distances, np.ones((11, 11)))).all()


def test_corrections_match_statsmodels_and_holm_skips_undefined_values():
    p_values = np.random.default_rng(0).random(8) ** 3
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert benjamini_hochberg(p_values) == pytest.approx(multipletests(p_values, method="fdr_bh")[1])
    assert holm([0.01, np.nan, 0.04]) == pytest.approx([0.02, np.nan, 0.04], nan_ok=True)


def centroid_predictions(values, labels, folds):
    parts, y = [], labels.to_numpy()
    for fold in folds:
        train, test = (labels.index.get_indexer(role) for role in (fold.train, fold.test))
        score = values[test] @ (values[train][y[train] == 1].mean(0) - values[train][y[train] == 0].mean(0))
        parts.append(Predictions.from_outputs(fold.test, "decision", np.c_[-score, score]))
    return parts


def rejections(split, sets, advantage=0.0):
    """How often two models differ, whose features are equally good but for `advantage`."""
    labels, found = confounded(n=50).labels, []
    folds = make_folds(labels, BINARY, SplitSettings(validation_fraction=0, **split), 0)
    for seed in range(sets):
        values = np.random.default_rng(seed).normal(size=(2, 50, 10)) + 0.25 * labels.to_numpy()[:, None]
        values[0] += advantage * labels.to_numpy()[:, None]
        parts = [centroid_predictions(each, labels, folds) for each in values]
        found.append(compare_models(*parts, labels, BINARY, "auc", seed))
    return np.mean([each.p_value <= 0.05 for each in found]), {each.test for each in found}


SCHEMES = [
    ({"repeats": 3}, "corrected bootstrap"),
    ({"scheme": "loso"}, "corrected bootstrap"),
    ({"scheme": "locked"}, "paired bootstrap"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("split", "test"), SCHEMES)
def test_equal_models_rarely_differ(split, test):
    rate, tests = rejections(split, 300)
    assert tests == {test}
    assert rate < 0.08


@pytest.mark.parametrize(("split", "test"), SCHEMES)
def test_a_much_better_model_is_found(split, test):
    rate, tests = rejections(split, 10, advantage=1)
    assert tests == {test}
    assert rate >= (0.3 if "locked" in split.values() else 0.6)


def test_folds_that_all_agree_give_no_false_certainty():
    labels = confounded(n=20, target=SCORE).labels
    folds = make_folds(labels, SCORE, SplitSettings(), 0)
    parts = [Predictions.from_outputs(f.test, "value", np.c_[labels[list(f.test)] ** 2]) for f in folds]
    same = compare_models(parts, parts, labels, SCORE, "mae", 0)
    assert (same.difference, same.p_value) == (0, 1)
    assert same.low < 0 < same.high


def test_a_model_that_is_better_by_a_fifth_is_found_in_half_of_large_cohorts():
    assert validity.rate(two_models, 60, n=120)["differ"] > 0.45


def test_equal_models_on_other_folds_and_partly_other_people_seldom_differ():
    assert validity.rate(two_studies, 30)["differ"] <= 0.1


def test_the_interval_of_a_difference_in_auc_stays_within_what_is_possible():
    labels = pd.Series([0, 0, 1], ["a", "b", "c"])
    right, guess = (
        [Predictions.from_outputs(("a", "b", "c"), "probability", np.column_stack([1 - scores, scores]))]
        for scores in (np.array([0.1, 0.2, 0.9]), np.full(3, 0.5))
    )
    found = compare_models(right, guess, labels, BINARY, "auc", 0)
    assert (found.difference, found.high) == (0.5, 1) and -1 <= found.low < 0
