"""What the package takes from the table of metrics holds for every entry, and for one that is added."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import zero_one_loss

from eegdx.data.target import Target
from eegdx.evaluation.inference.comparison import compare_models
from eegdx.evaluation.inference.intervals import Wilson
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import METRICS, intervals, metric_title, metrics_for, scores
from eegdx.evaluation.metrics.table import Metric
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Sample, Scored

CLASSES, SCORE = Target("ill", "classification", ("no", "yes")), Target("score", "regression")
SUBJECTS = [f"s{number:03}" for number in range(200)]


def predicted(target, noise):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=len(SUBJECTS)) if target.is_regression else np.arange(len(SUBJECTS)) % 2
    values = truth + noise * rng.normal(size=len(SUBJECTS))
    if target.is_regression:
        return Predictions.from_outputs(SUBJECTS, "value", values[:, None]), pd.Series(truth, SUBJECTS)
    positive = values.clip(0.01, 0.99)
    return Predictions.from_outputs(SUBJECTS, "probability", np.c_[1 - positive, positive]), pd.Series(truth, SUBJECTS)


@pytest.mark.parametrize("metric", METRICS.values(), ids=list(METRICS))
def test_an_entry_states_its_direction_and_limits(metric):
    target = SCORE if metric.judges == "values" else CLASSES
    good, poor = (scores(*predicted(target, noise), target)[metric.name] for noise in (0.05, 3))
    assert (good > poor) == metric.higher_is_better
    assert metric.limits[0] <= min(good, poor) and max(good, poor) <= metric.limits[1]


@pytest.mark.parametrize("name", [name for name, metric in METRICS.items() if metric.against_shuffles])
def test_the_formula_for_shuffles_agrees_with_the_plain_one(name):
    predictions, labels = predicted(SCORE if METRICS[name].judges == "values" else CLASSES, 1)
    truths = np.random.default_rng(1).permuted(np.tile(labels.to_numpy(float), (5, 1)), axis=1)
    shuffles = [Scored.alone(predictions.kind, truth, predictions.outputs, predictions.predicted) for truth in truths]
    plain = [METRICS[name].score(Sample(rows)) for rows in shuffles]
    assert METRICS[name].against_shuffles(truths, predictions.predicted) == pytest.approx(plain)


def test_the_confound_controls_get_only_metrics_that_they_can_judge():
    for name in metrics_for("confounds"):
        assert METRICS[name].higher_is_better and "permutation" in METRICS[name].uses


@pytest.mark.parametrize("n_classes", range(2, 9))
def test_chance_among_equal_classes(n_classes):
    assert METRICS["balanced_accuracy"].chance_among(n_classes) == 1 / n_classes
    assert METRICS["auc"].chance_among(n_classes) == 0.5


def test_one_entry_adds_a_metric_to_scores_intervals_tests_and_comparisons(monkeypatch):
    entry = Metric(
        name="errors",
        label="error rate",
        judges="classes",
        formula=lambda sample: 1 - sample.confusion.hits.sum(axis=1) / sample.confusion.total[:, 0],
        interval=Wilson(lambda rows: [np.ones(len(rows.truth), bool)]),
        chance="guessing",
        higher_is_better=False,
        uses=("permutation",),
    )
    monkeypatch.setitem(METRICS, entry.name, entry)
    predictions, labels = predicted(CLASSES, 0.5)
    table = intervals(predictions, labels, CLASSES, 0)
    value, low, high, chance = table.loc["errors"]
    assert value == pytest.approx(zero_one_loss(labels, predictions.predicted))
    assert (low, high) == pytest.approx((1 - table.high["accuracy"], 1 - table.low["accuracy"]), abs=1e-6)
    assert chance == pytest.approx(0.5)
    assert metric_title("errors") == "Error rate"
    assert "errors" in metrics_for("permutation", CLASSES) and "errors" not in metrics_for("permutation", SCORE)

    weak = predicted(CLASSES, 8)[0]
    within = Within(weak, labels, Strata.of_everyone(SUBJECTS))
    by_errors, by_hits = (within.fixed_score_test(name, 199, 0) for name in ("errors", "accuracy"))
    assert by_errors.p_value == by_hits.p_value < 0.5, "Few errors must count as a good score."
    assert compare_models([predictions], [weak], labels, CLASSES, "errors", 0).high < 0
