import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.evaluation.splits import Fold, Folds, SplitSettings, inner_split, make_folds
from tests.tables import BINARY, SCORE, THREE


def labelled(values):
    return pd.Series(values, [f"s{number:03}" for number in range(len(values))])


@st.composite
def cohorts(draw):
    if draw(st.booleans()):
        sizes = draw(st.lists(st.integers(5, 14), min_size=2, max_size=4))
        target = Target("t", "classification", tuple("abcd"[: len(sizes)]))
        return labelled(np.repeat(np.arange(len(sizes)), sizes)), target
    return labelled(np.array([-1, *draw(st.lists(st.integers(0, 30), min_size=5, max_size=30))], dtype=float)), SCORE


schemes = st.one_of(
    st.builds(SplitSettings, folds=st.integers(2, 5), repeats=st.integers(1, 2), validation_fraction=st.floats(0, 0.9)),
    st.builds(SplitSettings, scheme=st.just("loso"), validation_fraction=st.floats(0, 0.9)),
    st.builds(SplitSettings, scheme=st.just("locked"), test_fraction=st.floats(0.01, 0.99)),
)
seeds = st.integers(0, 1000)


@given(cohorts(), schemes, seeds)
def test_roles_are_disjoint_and_everyone_is_tested_once(cohort, settings, seed):
    labels, target = cohort
    folds = make_folds(labels, target, settings, seed)
    assert [fold.index for fold in folds] == list(range(len(folds)))
    for fold in folds:
        roles = [*fold.train, *fold.validation, *fold.test]
        assert len(roles) == len(set(roles)) and fold.train and fold.test
        assert settings.scheme == "loso" or set(roles) == set(labels.index)
        if target.classes:
            assert labels[list(fold.train)].nunique() == len(target.classes)
            assert labels[list(fold.validation)].nunique() in (0, len(target.classes))
    if settings.scheme != "locked":
        for repeat in range(settings.repeats):
            assert sorted(s for fold in folds if fold.repeat == repeat for s in fold.test) == list(labels.index)


@given(cohorts(), schemes, seeds)
def test_folds_ignore_row_order_and_survive_their_table(cohort, settings, seed):
    labels, target = cohort
    folds = make_folds(labels, target, settings, seed)
    assert make_folds(labels.sample(frac=1, random_state=seed), target, settings, seed) == folds
    with tempfile.TemporaryDirectory() as folder:
        folds.save(path := Path(folder, "splits.csv"))
        assert Folds.load(path, labels.index) == folds


def test_awkward_ids_survive_the_table_and_stay_text(tmp_path):
    labels = pd.Series([0, 1] * 3, ["007", "=1+1", "a;=b", 'say "x",\ny', "NA", "'@q"])
    folds = make_folds(labels, BINARY, SplitSettings(folds=2), 0)
    folds.save(tmp_path / "splits.csv")
    assert Folds.load(tmp_path / "splits.csv", labels.index) == folds
    assert ",=" not in (tmp_path / "splits.csv").read_text()


def test_the_leave_one_out_table_is_never_held_in_memory(tmp_path):
    labels = labelled(np.arange(800) % 2)
    tracemalloc.start()
    make_folds(labels, BINARY, SplitSettings(scheme="loso"), 0).save(tmp_path / "splits.csv")
    folds = Folds.load(tmp_path / "splits.csv", labels.index)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(folds) == 800 and peak < (tmp_path / "splits.csv").stat().st_size


@given(cohorts(), st.integers(2, 5), seeds)
def test_k_folds_are_even_in_size_and_in_classes(cohort, k, seed):
    labels, target = cohort
    tests = [labels[list(fold.test)] for fold in make_folds(labels, target, SplitSettings(folds=k), seed)]
    assert np.ptp([len(test) for test in tests]) <= 1
    if target.classes:
        assert np.ptp([np.bincount(test) for test in tests], axis=0).max() <= 1


@given(cohorts(), seeds)
def test_test_sets_do_not_depend_on_the_validation_fraction(cohort, seed):
    one, other = (make_folds(*cohort, SplitSettings(validation_fraction=share), seed) for share in (0, 0.4))
    assert [fold.test for fold in one] == [fold.test for fold in other]


def test_regression_folds_hold_one_subject_of_every_quantile():
    labels = labelled(np.arange(50.0))
    for fold in make_folds(labels, SCORE, SplitSettings(), 0):
        assert sorted(labels[list(fold.test)] // 5) == list(range(10))


def test_seeds_and_repeats_give_other_folds():
    labels = labelled(np.arange(40) % 2)
    firsts = [make_folds(labels, BINARY, SplitSettings(repeats=2), seed)[i].test for seed in (0, 1) for i in (0, 5)]
    assert len(set(firsts)) == 4


def test_leave_one_out_keeps_the_class_counts_of_training():
    labels = labelled(np.repeat([0, 1, 2], [5, 8, 6]))
    for fold in make_folds(labels, THREE, SplitSettings(scheme="loso"), 0):
        assert np.bincount(labels[[*fold.train, *fold.validation]]).tolist() == [4, 7, 5]


def test_leave_one_out_scores_chance_on_noise_where_the_plain_scheme_falls_below():
    def auc(values, labels, folds):
        scores = []
        for fold in folds:
            model = LogisticRegression(C=0.01).fit(values[list(fold.train)], labels[list(fold.train)])
            scores.append(model.decision_function(values[list(fold.test)])[0])
        return roc_auc_score(labels, scores)

    labels = pd.Series(np.repeat([0, 1], [25, 23]))
    plain = [Fold(0, row, tuple(np.delete(labels.index, row)), (), (row,)) for row in labels.index]
    noise = np.random.default_rng(0).normal(size=(20, 48, 3))
    settings = SplitSettings(scheme="loso", validation_fraction=0)
    ours = [auc(values, labels, make_folds(labels, BINARY, settings, seed)) for seed, values in enumerate(noise)]
    assert 0.38 < np.mean(ours) < 0.62
    assert np.mean([auc(values, labels, plain) for values in noise[:5]]) < 0.35


def test_leave_one_out_regression_does_not_tilt_the_training_mean():
    labels = labelled(np.random.default_rng(0).lognormal(size=40))
    folds = make_folds(labels, SCORE, SplitSettings(scheme="loso", validation_fraction=0), 0)
    plain = (labels.sum() - labels) / 39
    assert np.std([labels[list(fold.train)].mean() for fold in folds]) < plain.std() / 5


def test_inner_split_holds_nobody_out_when_a_class_has_one_subject():
    assert inner_split(labelled([0, 0, 0, 1]), BINARY, 0.3, 0)[1] == ()
    assert len(inner_split(labelled([0] * 10 + [1] * 5), BINARY, 0.2, 0)[1]) == 3


@pytest.mark.parametrize(
    ("values", "message"),
    [([1] * 9, r"one class \(patient\)"), ([0, 1, 0, 1], "fewer than the 5 folds"), ([0] * 8 + [1], "patient has 1")],
)
def test_cohorts_that_cannot_be_split_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        make_folds(labelled(values), BINARY, SplitSettings(), 0)
