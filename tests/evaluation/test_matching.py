import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.evaluation.inference.matching import equal_size_sample, imbalance, match
from tests.confounded import BINARY, SCORE, THREE, confounded


def cohens_d(values, labels):
    first, second = values[labels == 0], values[labels == 1]
    return abs(first.mean() - second.mean()) / np.sqrt((first.var(ddof=0) + second.var(ddof=0)) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_matching_balances_age_and_a_window_does_not(seed):
    data = confounded(seed, n=400, age=1.8)
    age, labels = data.covariates.age, data.labels
    kept = match(age, labels, BINARY, 0.2, seed).index
    assert len(kept) > 100
    assert cohens_d(age[kept], labels[kept]) <= 0.1
    window = age.between(35, 65)
    assert cohens_d(age[window], labels[window]) > 0.8
    assert imbalance(age, labels[window], BINARY) == pytest.approx(cohens_d(age[window], labels[window]))


@given(st.integers(0, 10**6), st.floats(0, 3), st.integers(6, 60), st.sampled_from([BINARY, THREE]))
def test_sets_hold_one_of_each_class_within_the_caliper(seed, shift, n, target):
    data = confounded(seed, n, age=shift, target=target)
    age, labels = data.covariates.age.round(), data.labels
    sets = match(age, labels, target, 0.5, seed)
    assert sets.index.is_unique
    assert sets.equals(match(age[::-1], labels[::-1], target, 0.5, seed))
    for _, members in sets.groupby(sets):
        assert sorted(labels[members.index]) == list(range(len(target.classes)))
        assert np.ptp(age[members.index]) <= 0.5 * age.std()
    assert sets.empty or imbalance(age, labels[sets.index], target) <= 0.1 + 1e-9


def test_categories_match_exactly_and_keep_all_that_can_be_kept():
    data = confounded(site=0.6)
    site = data.covariates.site.mask(np.arange(80) < 6)
    kept = match(site, data.labels, BINARY, 0.2, 0).index
    most = pd.crosstab(site, data.labels).min(axis=1)
    assert pd.crosstab(site[kept], data.labels[kept]).eq(most, axis=0).all().all()
    assert imbalance(site, data.labels[kept], BINARY) == 0


def test_nobody_matches_across_batches_or_without_the_confound():
    labels = pd.Series([0] * 10 + [1] * 10)
    days = pd.Series([*range(9), 2000, *range(100, 110)], dtype=float)
    assert match(days, labels, BINARY, 0.5, 0).empty
    assert match(days.where(labels == 0), labels, BINARY, 0.5, 0).empty
    assert imbalance(labels.map({0: "A", 1: "B"}), labels, BINARY) == np.inf


@pytest.mark.parametrize("name", ["age", "site"])
def test_matching_removes_the_correlation_with_a_numeric_target(name):
    data = confounded(n=300, age=1.5, site=0.5, target=SCORE)
    values = data.covariates.age if name == "age" else (data.covariates.site == "B").astype(float)
    kept = match(data.covariates[name], data.labels, SCORE, 0.2, 0).index
    assert data.labels.corr(values) > 0.35
    assert len(kept) > 80
    assert abs(data.labels[kept].corr(values)) < 0.05


def test_a_subsample_has_the_class_counts_and_keeps_the_confound():
    data = confounded(n=400, age=1.8)
    like = match(data.covariates.age, data.labels, BINARY, 0.2, 0).index
    first, second = (equal_size_sample(data.labels, like, 0, number) for number in (0, 1))
    assert first != second
    assert np.bincount(data.labels[sorted(set(first))]).tolist() == np.bincount(data.labels[like]).tolist()
    assert imbalance(data.covariates.age, data.labels[first], BINARY) > 1.3
