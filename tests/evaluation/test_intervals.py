import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from benchmarks.validity import rate
from benchmarks.validity.coverage import Design, auc_covered, covered
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.report.headline import Estimate
from tests.tables import BINARY, SCORE, THREE


def perfect(n):
    labels = pd.Series(np.arange(n) % 2).rename(str)
    return Predictions.from_outputs(labels.index, "probability", np.eye(2)[labels]), labels


def test_two_people_prove_nothing():
    table = intervals(*perfect(2), BINARY, 0)
    assert (table.low[["auc", "balanced_accuracy", "sensitivity", "f1", "macro_f1"]] < 0.5).all()
    assert (table.high[["brier", "calibration_error"]] > 0.5).all()


def test_the_intervals_are_wilsons_and_newcombes(monkeypatch):
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._SMALL_SAMPLES", 1)
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._NEAR_PERFECT", 1)
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._TOWARDS_OBSERVED", 0)
    labels = pd.Series(np.repeat([0, 1], [30, 12])).rename(str)
    score = np.random.default_rng(0).normal(size=42) + labels.to_numpy()
    table = intervals(Predictions.from_outputs(labels.index, "decision", np.c_[-score, score]), labels, BINARY, 0)
    wilson = proportion_confint((score[30:] > 0).sum(), 12, method="wilson")
    assert table.loc["sensitivity", ["low", "high"]].tolist() == pytest.approx(wilson, abs=1e-4)
    bounds = table.loc["auc", ["low", "high"]].to_numpy()
    variance = bounds * (1 - bounds) * (1 + 20 * ((1 - bounds) / (2 - bounds) + bounds / (1 + bounds))) / 360
    assert (table.value["auc"] - bounds) ** 2 == pytest.approx(1.96**2 * variance)


def test_repeats_and_epochs_add_no_certainty():
    once, labels = perfect(20)
    folds = [Predictions.from_outputs(once.subjects[rows], once.kind, once.outputs[rows]) for rows in np.s_[:10, 10:]]
    single, repeated = (intervals(Predictions.pooled(folds * n), labels, BINARY, 0) for n in (1, 4))
    pd.testing.assert_frame_equal(single, repeated, atol=1e-6)
    epochs = Predictions.from_epochs(once.subjects, once.kind, once.outputs.repeat(9, 0), np.arange(20).repeat(9))
    pd.testing.assert_frame_equal(*(intervals(epochs, labels, BINARY, 0, level) for level in ("subject", "epoch")))


@given(st.sampled_from([BINARY, THREE, SCORE]), st.integers(3, 40), st.sampled_from([0, 1, 99]), st.integers(0, 99))
def test_every_interval_has_a_width_and_holds_its_value(target, n, signal, seed):
    rng = np.random.default_rng(seed)
    labels = pd.Series(rng.normal(size=n) if target.is_regression else np.arange(n) % target.n_outputs).rename(str)
    if target.is_regression:
        outputs = np.c_[labels + rng.normal(size=n) / (0.5 + signal)]
    else:
        outputs = rng.random((n, target.n_outputs)) + signal * np.eye(target.n_outputs)[labels]
        outputs /= outputs.sum(axis=1, keepdims=True)
    predictions = Predictions.from_outputs(labels.index, "value" if target.is_regression else "probability", outputs)
    table = intervals(predictions, labels, target, 0).dropna(subset="value")
    assert ((table.low <= table.value) & (table.value <= table.high) & (table.low < table.high)).all()


def test_a_narrow_interval_is_not_printed_as_a_point():
    assert str(Estimate("AUC", 1, 0.9971, 1, 0.5)) == "1.000 [0.997, 1.000]"


@pytest.mark.parametrize(
    "design",
    [
        Design(30, 2.7, "locked"),
        Design(60, 1.3, "locked", "score"),
        Design(30, 1.3, kind="three classes"),
        Design(60, 1.3, confound="site"),
    ],
    ids=str,
)
def test_coverage(design):
    assert rate(partial(covered, design), 100).min() >= 0.91


@pytest.mark.parametrize("design", [Design(60, 2.7), Design(60, 1.8), Design(120, 2.7, "locked")], ids=str)
def test_the_interval_of_a_high_auc_is_narrower_than_newcombes_and_still_holds(design, monkeypatch):
    rates = rate(partial(auc_covered, design), 120)
    assert rates.covered >= 0.91
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._NEAR_PERFECT", 1)
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._TOWARDS_OBSERVED", 0)
    assert rates.width < (0.75 if design.effect > 2 else 0.92) * rate(partial(auc_covered, design), 120).width


@pytest.mark.parametrize(("n", "beats_chance"), [(4, False), (6, False), (8, True)])
def test_a_perfect_auc_of_equal_groups_excludes_chance_only_if_luck_seldom_gives_it(n, beats_chance):
    assert (1 / math.comb(n, n // 2) < 0.025) == beats_chance
    assert (intervals(*perfect(n), BINARY, 0).low["auc"] > 0.5) == beats_chance


def test_coverage_at_chance_needs_the_allowance_for_shared_training_sets(monkeypatch):
    def coverage():
        return rate(partial(covered, Design(60, 0.0)), 150)[["auc", "balanced_accuracy", "brier"]].mean()

    assert coverage() >= 0.93
    monkeypatch.setattr("eegdx.evaluation.inference.intervals._SHARED_TRAINING", 0)
    assert coverage() < 0.93
