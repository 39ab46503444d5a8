import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, ttest_ind
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBClassifier

from eegdx.tabular import GranularitySelector, MarkerSelector, PrincipalComponents, SparseSelector, StabilitySelector
from eegdx.tabular.scores import adjusted_jaccard, explained_share, group_differences, stratified_subsamples

SCALES = np.tile(["global", "region", "channel", "channel", "channel"], 100)
SELECTORS = {
    "marker": MarkerSelector(random_state=0),
    "flat": StabilitySelector(k=10, random_state=0),
    "gsts": GranularitySelector(SCALES, k_global=2, k_region=3, k_channel=5, random_state=0),
    "l1": SparseSelector(C=0.3, random_state=0),
    "elastic_net": SparseSelector(C=0.2, l1_ratio=0.5, random_state=0),
    "pca": PrincipalComponents(k=5, random_state=0),
}
CLASSIFIERS = {
    "logistic": LogisticRegression(),
    "linear_svm": SVC(kernel="linear"),
    "rbf_svm": SVC(),
    "lda": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "forest": RandomForestClassifier(10, random_state=0),
    "xgboost": XGBClassifier(n_estimators=10, tree_method="exact", n_jobs=1),
}


def score(classifier, values):
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(values)
    return classifier.predict_proba(values)[:, 1]


@pytest.mark.parametrize(
    "selector", [type(selector)() for name, selector in SELECTORS.items() if name != "l1"], ids=str
)
def test_scikit_learns_estimator_checks(selector):
    results = check_estimator(selector, on_skip=None)
    assert len(results) > 40


@pytest.mark.slow
@pytest.mark.parametrize("selector", SELECTORS.values(), ids=SELECTORS)
def test_every_selector_with_every_classifier_averages_chance_on_noise(selector):
    labels, aucs = np.arange(48) % 2, {name: [] for name in CLASSIFIERS}
    for values in np.random.default_rng(0).normal(size=(20, 48, 500)):
        scores = {name: np.empty(48) for name in CLASSIFIERS}
        for train, test in StratifiedKFold(3).split(values, labels):
            chosen = clone(selector).fit(values[train], labels[train]).transform(values)
            for name, classifier in CLASSIFIERS.items():
                scores[name][test] = score(clone(classifier).fit(chosen[train], labels[train]), chosen[test])
        for name in CLASSIFIERS:
            aucs[name].append(roc_auc_score(labels, scores[name]))
    assert {name: np.mean(found) for name, found in aucs.items()} == pytest.approx(dict.fromkeys(aucs, 0.5), abs=0.1)


def test_selecting_a_marker_on_the_whole_cohort_scores_high_on_noise():
    labels, aucs = np.arange(48) % 2, []
    for values in np.random.default_rng(0).normal(size=(5, 48, 2494)):
        marker = MarkerSelector(random_state=0).fit_transform(values, labels)
        aucs.append(cross_val_score(SVC(), marker, labels, scoring="roc_auc").mean())
    assert np.mean(aucs) > 0.8


@pytest.mark.parametrize("name", [name for name in SELECTORS if name != "pca"])
@pytest.mark.parametrize("kind", ["two classes", "three classes", "regression"])
def test_planted_features_are_found(name, kind):
    rng = np.random.default_rng(0)
    labels = {"two classes": np.arange(90) % 2, "three classes": np.arange(90) % 3}.get(kind, rng.uniform(0, 2, 90))
    values = rng.normal(size=(90, 500))
    values[:, [5, 11, 17]] += np.array([1.8, -1.8, 1.8]) * labels[:, None]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    assert {5, 11, 17} <= set(clone(SELECTORS[name]).fit(values, labels).get_support(indices=True))


def test_gsts_keeps_a_global_effect_that_flat_selection_loses_among_channels():
    """3,000 channels repeat one strong effect. Five global features carry a weaker one, which adds to it."""
    rng = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    scales = np.repeat(["global", "region", "channel"], [28, 400, 3000])
    values = rng.normal(size=(1200, len(scales)))
    values[:, :5] += 0.6 * labels[:, None]
    values[:, 428:] = 0.2 * values[:, 428:] + (rng.normal(size=1200) + 1.0 * labels)[:, None]
    found, aucs = {}, {}
    for name, selector in {"gsts": GranularitySelector(scales), "flat": StabilitySelector(k=160)}.items():
        model = make_pipeline(selector.set_params(random_state=0), LogisticRegression(C=0.01))
        model.fit(values[:600], labels[:600])
        found[name] = selector.get_support()[:5].sum()
        aucs[name] = roc_auc_score(labels[600:], model.decision_function(values[600:]))
    assert found == {"gsts": 5, "flat": 0}
    assert aucs["gsts"] > aucs["flat"] + 0.05


def test_gsts_follows_the_published_algorithm():
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(60, 500)), np.repeat([0, 1], [40, 20])
    selector = clone(SELECTORS["gsts"]).set_params(n_subsamples=20).fit(values, labels)
    assert {tuple(np.bincount(labels[rows])) for rows in selector.subsamples_} == {(32, 16)}
    for scale, budget in {"global": 2, "region": 3, "channel": 5}.items():
        pool, counts = values[:, scale == SCALES], np.zeros((scale == SCALES).sum())
        for rows in selector.subsamples_:
            counts[np.argsort(-f_classif(pool[rows], labels[rows])[0])[:budget]] += 1
        np.testing.assert_allclose(selector.stability_[scale == SCALES], counts / 20)
        kept = selector.get_support()[scale == SCALES]
        assert kept.sum() == budget and counts[kept].min() >= counts[~kept].max()


@given(st.integers(0, 1000), st.sampled_from([0, 2, 3, 4]))
def test_explained_share_is_scikit_learns_f(seed, n_classes):
    rng = np.random.default_rng(seed)
    values = 1e3 + rng.lognormal(size=(30, 6))
    labels = rng.permutation(np.arange(30) % n_classes) if n_classes else rng.normal(size=30)
    masks = stratified_subsamples(labels if n_classes else np.zeros(30), 2, 0.7, rng)
    for rows, share in zip(masks, explained_share(values, labels, masks, not n_classes), strict=True):
        terms = max(n_classes - 1, 1)
        wanted = (f_classif if n_classes else f_regression)(values[rows] - 1e3, labels[rows])[0]
        np.testing.assert_allclose(share / terms / (1 - share) * (rows.sum() - terms - 1), wanted, rtol=1e-6)


@given(st.integers(0, 1000))
def test_group_differences_equal_scipy_with_ties_and_gaps(seed):
    rng = np.random.default_rng(seed)
    values, positive = np.c_[rng.integers(0, 9, (30, 2)), rng.normal(size=(30, 2))], np.arange(30) < 12
    values[rng.integers(30, size=3), 1::2] = np.nan
    for column, found in zip(values.T, group_differences(values, positive, 10, rng).itertuples(), strict=True):
        one, other = (column[group & ~np.isnan(column)] for group in (positive, ~positive))
        test, n = mannwhitneyu(one, other, method="asymptotic"), len(one) + len(other)
        auc = test.statistic / len(one) / len(other)
        d = ttest_ind(one, other).statistic * np.sqrt(1 / len(one) + 1 / len(other))
        wanted = (test.pvalue, d * (1 - 3 / (4 * n - 9)), max(auc, 1 - auc), np.sign(auc - 0.5))
        assert (found.p_value, found.hedges_g, found.auc, found.direction) == pytest.approx(wanted)


def test_direction_stability_is_the_bootstrap_share_of_the_commoner_sign():
    noise = np.tile([-1.0, 1.0], 100)
    positive = np.arange(200) < 100
    shifts = np.array([0, 1, -1, 5]) * np.sqrt(2 / 100)  # In standard errors of the difference.
    found = group_differences(noise[:, None] + shifts * positive[:, None], positive, 4000, np.random.default_rng(0))
    assert found.stability.tolist() == pytest.approx([0.5, 0.841, 0.841, 1], abs=0.04)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("selector", [MarkerSelector(k=2), StabilitySelector(k=2)], ids=str)
def test_constant_columns_lose_and_a_perfect_one_wins(selector):
    labels = np.arange(20) % 2
    values = np.c_[np.full(20, 0.1), np.zeros(20), labels, np.random.default_rng(0).normal(size=20)]
    assert selector.fit(values, labels).get_support().tolist() == [False, False, True, True]


def test_a_marker_does_not_spend_its_components_on_copies():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    strong, weak = (rng.normal(size=(80, 1)) + effect * labels[:, None] for effect in (3, 1.2))
    values = np.c_[strong + 0.05 * rng.normal(size=(80, 3)), weak, rng.normal(size=(80, 10))]
    assert 3 in MarkerSelector(k=2).fit(values, labels).get_support(indices=True)
    assert 3 not in MarkerSelector(k=2, max_correlation=1).fit(values, labels).get_support(indices=True)


def test_selectors_never_leave_nothing_or_ask_too_much():
    values, labels = np.random.default_rng(0).normal(size=(12, 40)), np.arange(12) % 2
    assert SparseSelector(C=1e-6).fit_transform(values, labels).shape == (12, 1)
    assert PrincipalComponents(k=200).fit_transform(values).shape == (12, 11)
    assert StabilitySelector(k=200).fit_transform(values, labels).shape == (12, 40)


def test_wrong_granularities_are_refused():
    values, labels = np.eye(4)[:, :2], [0, 1, 0, 1]
    with pytest.raises(ValueError, match="1 entries for 2 columns"):
        GranularitySelector(["global"]).fit(values, labels)
    with pytest.raises(ValueError, match="'regional'"):
        GranularitySelector(["global", "regional"]).fit(values, labels)


def test_adjusted_jaccard_is_zero_by_chance_and_one_for_equal_selections():
    rng = np.random.default_rng(0)
    random = [set(rng.choice(1000, 400, replace=False)) for _ in range(10)]
    assert adjusted_jaccard(random, 1000) == pytest.approx(0, abs=0.02)
    assert adjusted_jaccard([random[0]] * 3, 1000) == 1
    assert adjusted_jaccard([{1, 2}, {2, 3}], 10) == pytest.approx((1 / 3 - 1 / 9) / (1 - 1 / 9))
    assert np.isnan(adjusted_jaccard([{1, 2}, {1, 2}], 2))


@given(st.integers(0, 1000), st.booleans())
def test_direction_stability_equals_a_plain_bootstrap_on_the_same_draws(seed, gaps):
    rng, positive = np.random.default_rng(seed), np.arange(14) % 3 == 0
    values = np.c_[rng.normal(size=(14, 100)), rng.integers(0, 3, (14, 40))]
    values[rng.integers(14, size=20 * gaps), rng.integers(70, 140, size=20 * gaps)] = np.nan
    draws, means = np.random.default_rng(seed), []
    for group in (values[positive], values[~positive]):
        counts = draws.multinomial(len(group), np.full(len(group), 1 / len(group)), 300)
        with np.errstate(invalid="ignore"):
            means.append(counts @ np.nan_to_num(group) / (counts @ np.isfinite(group)))
    wanted = np.maximum((means[0] > means[1]).mean(axis=0), (means[0] < means[1]).mean(axis=0))
    np.testing.assert_allclose(group_differences(values, positive, 300, np.random.default_rng(seed)).stability, wanted)
