from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eegdx.core.config.components import Component
from eegdx.evaluation.inference.permutation import rebalanced
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext, Learner, Tuned
from eegdx.learning.folds import cross_validate, refit_fold
from eegdx.tabular import Boosting, TabularLearner, native
from tests.tables import BINARY, SCORE, THREE, Given, planted

CONTEXT = FitContext(seed=3)
PLAIN = TabularLearner(features=Given())
TREES = replace(PLAIN, boosting=Boosting(n_estimators=8))
SELECTOR = (Component("eegdx.tabular.MarkerSelector", {"k": 3}),)


def svm(**arguments):
    return replace(PLAIN, estimator=Component("sklearn.svm.SVC", arguments))


def shuffles(data, count=3):
    return [pd.Series(np.random.default_rng(n).permutation(data.labels), data.labels.index) for n in range(count)]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert (one.subjects, one.kind) == (other.subjects, other.kind)
        assert one.outputs == pytest.approx(other.outputs, abs=1e-6)
        assert one.predicted == pytest.approx(other.predicted, abs=1e-6)


@pytest.mark.parametrize(
    ("learner", "target"),
    [
        *((replace(TREES, shrink=False), target) for target in (BINARY, THREE, SCORE)),
        (svm(), BINARY),
        (svm(kernel="linear", C=0.1), BINARY),
        (svm(kernel="poly", gamma="auto", degree=2, coef0=1), BINARY),
        (svm(class_weight={0: 3}), BINARY),
        (svm(), THREE),
        (replace(svm(gamma=0.1), steps=SELECTOR), BINARY),
        (replace(PLAIN, estimator=Component("sklearn.neighbors.KNeighborsClassifier"), steps=SELECTOR), BINARY),
    ],
)
def test_the_fast_refit_equals_an_ordinary_fit_on_each_labelling(learner, target):
    data = planted(36, target=target, effect=1)
    train, test = data.select(data.subjects[:5:-1]), data.select(data.subjects[:6]).blinded()
    labellings = shuffles(train)
    found = learner.refit(train, test, labellings, CONTEXT)
    assert_same(found, Learner.refit(learner, train, test, labellings, CONTEXT))
    assert not np.allclose(found[0].outputs, found[1].outputs)


def test_svms_are_refitted_without_the_wrapper():
    assert native.native_fit(svm().estimator, False, BINARY, 0, 1) is not None


@pytest.mark.parametrize(
    ("learner", "target"),
    [
        (TREES, BINARY),
        (Tuned(learner=svm(), grid={"estimator.gamma": [5, 0.01, 0.2]}, folds=3, threshold=True), BINARY),
        (Tuned(learner=TREES, grid={"boosting.learning_rate": [0.01, 0.3]}, folds=2), SCORE),
        (Tuned(learner=TREES, grid={"boosting.max_depth": [1, 3]}, folds=2), THREE),
    ],
)
def test_a_refit_on_the_true_labels_gives_the_studys_own_predictions(learner, target):
    data = planted(48, target=target, effect=1)
    if target.is_binary:  # Unequal classes, for which probabilities are corrected on inner folds.
        data = data.select(data.labels.sort_values().index[:36])
    folds = split_dataset(data, SplitSettings(folds=2), 0)
    found = [refit_fold(learner, data, fold, [*shuffles(data, 2), data.labels], CONTEXT)[-1] for fold in folds]
    assert_same(found, cross_validate(learner, data, folds, CONTEXT))


def test_tuning_chooses_anew_for_each_labelling():
    data = planted(40, n_features=2)
    first, second = (np.array([data.recordings[s][n] for s in data.subjects]) for n in range(2))
    data = replace(data, covariates=data.covariates.assign(first=first, second=second))
    choices = {name: replace(svm(), eeg=False, with_covariates=(name,)) for name in ("first", "second")}
    labellings = [pd.Series(1 * (each > np.median(each)), data.labels.index) for each in (first, second)]
    found = Tuned(candidates=choices, folds=3).refit(data, data.blinded(), labellings, CONTEXT)
    expected = [
        c.refit(data, data.blinded(), [own], CONTEXT)[0] for c, own in zip(choices.values(), labellings, strict=True)
    ]
    assert_same(found, expected)


def test_a_refit_never_sees_the_labels_of_its_test_subjects():
    data = planted(30)
    [fold, *_], [labels] = split_dataset(data, SplitSettings(), 0), shuffles(data, 1)
    changed = labels.mask(labels.index.isin(fold.test), 1 - labels)
    first, second = refit_fold(TREES, data, fold, [labels, changed], CONTEXT)
    assert_same([first], [second])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=30))
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
def test_rebalancing_restores_the_class_counts_with_the_fewest_changes(pairs):
    labels, truth = np.array(pairs).T.copy()
    result, (before, wanted) = (
        rebalanced(labels, truth, THREE, 0),
        (np.bincount(x, minlength=3) for x in (labels, truth)),
    )
    assert sorted(result) == sorted(truth)
    assert (result != labels).sum() == np.maximum(before - wanted, 0).sum()
    assert (result == labels)[labels == truth].all()


def test_refitted_scores_are_shrunk_as_those_of_an_ordinary_fit():
    data = planted(36, target=SCORE)
    train, test = data.select(data.subjects[6:]), data.select(data.subjects[:6]).blinded()
    model = TREES.fit(train, train.select([]), CONTEXT)
    assert model.shrinkage[0] < 1
    assert_same(TREES.refit(train, test, [train.labels], CONTEXT), [model.predict(test)])
