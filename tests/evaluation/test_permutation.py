from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from eegdx.evaluation.inference.permutation import Within, p_value, shuffled
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import scores
from eegdx.evaluation.predictions import Predictions
from tests.confounded import BINARY, SCORE, THREE, confounded


def within(predictions, labels, groups):
    return Within(predictions, labels, Strata(groups, pd.DataFrame(index=groups.index)))


def score_within(predictions, labels, groups, metric):
    return within(predictions, labels, groups).score(metric)


def noisy(target, n=60, seed=0):
    labels, rng = confounded(seed, n, target=target).labels, np.random.default_rng(seed + 100)
    truth = labels.to_numpy()[:, None] if target.is_regression else np.eye(target.n_outputs)[labels]
    outputs = (truth + rng.normal(size=truth.shape)).round(1)
    return Predictions.from_outputs(labels.index, "value" if target.is_regression else "decision", outputs), labels


@pytest.mark.parametrize(
    ("target", "metric"),
    [(t, m) for t in (BINARY, THREE) for m in ("auc", "balanced_accuracy", "accuracy")] + [(SCORE, "r"), (SCORE, "r2")],
)
def test_one_stratum_gives_the_ordinary_score_also_over_repeats(target, metric):
    first, labels = noisy(target)
    second = Predictions.from_outputs(first.subjects, first.kind, first.outputs[::-1])
    pooled = Predictions.pooled([first, second])
    expected = scores(pooled, labels, target)[metric]
    assert score_within(pooled, labels, pd.Series(0, labels.index), metric) == pytest.approx(expected)


def test_auc_within_strata_is_the_weighted_mean_of_their_aucs():
    predictions, labels = noisy(BINARY)
    groups = pd.Series(np.repeat([0, 1, 2, 5, 6], [1, 2, 7, 15, 30]), labels.index[:55])
    rows = pd.DataFrame({"y": labels, "s": predictions.score, "g": groups}).dropna()
    mixed = [part for _, part in rows.groupby("g") if part.y.nunique() == 2]
    weights = [part.y.sum() * (1 - part.y).sum() / len(part) for part in mixed]
    expected = np.average([roc_auc_score(part.y, part.s) for part in mixed], weights=weights)
    assert score_within(predictions, labels, groups, "auc") == pytest.approx(expected)


def test_a_score_that_only_reads_the_stratum_is_at_chance():
    labels = confounded(site=0.8).labels
    groups = (confounded(site=0.8).covariates.site == "B").astype(int)
    classes = Predictions.from_outputs(labels.index, "decision", np.c_[-groups, groups] * 0.1)
    assert score_within(classes, labels, groups, "auc") == 0.5
    values = Predictions.from_outputs(labels.index, "value", np.c_[groups] * 0.1 + 0.7)
    assert np.isnan(score_within(values, labels, groups, "r"))


def test_shuffles_stay_within_strata_and_spare_subjects_in_none():
    labels = pd.Series(np.arange(30.0), [f"s{n:02}" for n in range(30)])
    groups = pd.Series(np.arange(24) % 4, labels.index[:24])
    drawn = shuffled(labels, groups, 0, range(3, 5)).loc[3]
    assert (drawn[:24] % 4 == groups).all()
    assert sorted(drawn) == sorted(labels)
    assert drawn[24:].equals(labels[24:])
    assert drawn.equals(shuffled(labels, groups[::-1], 0, range(3, 5)).loc[3])
    assert not drawn.equals(shuffled(labels, groups, 0, range(3, 5)).loc[4])


def test_the_fixed_score_test_agrees_with_the_exact_one():
    predictions, labels = noisy(BINARY, n=12, seed=3)
    everyone, ranks = pd.Series(0, labels.index), stats.rankdata(predictions.score)
    exact = np.mean([sum(chosen) >= ranks[labels == 1].sum() for chosen in combinations(ranks, 6)])
    null = within(predictions, labels, everyone).fixed_score_test("auc", 9999, 0).null
    assert len(null) == 9999
    assert p_value(score_within(predictions, labels, everyone, "auc"), null) == pytest.approx(exact, abs=0.015)


def test_ties_and_undefined_scores_count_against_the_model():
    assert p_value(0.7, [0.1, 0.7, np.nan]) == 3 / 4
    assert p_value(np.nan, [0.1, 0.2]) == 1
    assert p_value(0.9, np.zeros(199)) == 0.005


def test_the_interval_of_one_stratum_is_fishers_a_little_widened():
    predictions, labels = noisy(SCORE, n=300)
    plain = np.arctanh(stats.pearsonr(labels, predictions.score).confidence_interval())
    expected = np.tanh(plain.mean() + np.sqrt(1.25) * (plain - plain.mean()))
    assert within(predictions, labels, pd.Series(0, labels.index)).interval("r") == pytest.approx(expected, abs=1e-4)
