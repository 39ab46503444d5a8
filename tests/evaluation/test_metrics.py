import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import pearsonr
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.utils.class_weight import compute_sample_weight

from eegdx.evaluation.metrics import curves, fold_metrics_table, intervals, scores
from eegdx.evaluation.metrics.scoring import bootstrap_counts
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from tests.tables import BINARY, SCORE, THREE


def guesses(target, seed, n_subjects=30, epochs=False):
    """Coarse outputs, so that scores tie."""
    rng = np.random.default_rng(seed)
    subjects = [f"s{number:02}" for number in range(n_subjects)]
    truth = rng.normal(size=n_subjects) if target.is_regression else np.arange(n_subjects) % target.n_outputs
    rows = np.repeat(np.arange(n_subjects), rng.integers(1, 5, n_subjects) if epochs else 1)
    if target.is_regression:
        kind, outputs = "value", (truth[rows] + rng.normal(size=len(rows)))[:, None]
    else:
        counts = rng.integers(1, 5, (len(rows), target.n_outputs)) + np.eye(target.n_outputs)[truth[rows]]
        kind, outputs = "probability", counts / counts.sum(axis=1, keepdims=True)
    if epochs:
        return Predictions.from_epochs(subjects, kind, outputs, rows), pd.Series(truth, subjects)
    return Predictions.from_outputs(subjects, kind, outputs), pd.Series(truth, subjects)


def expected(target, truth, outputs):
    if target.is_regression:
        return {
            "r2": reference.r2_score(truth, outputs[:, 0]),
            "mae": reference.mean_absolute_error(truth, outputs[:, 0]),
            "r": pearsonr(truth, outputs[:, 0])[0],
        }
    called, score = outputs.argmax(axis=1), outputs[:, 1] if target.is_binary else outputs
    average = "binary" if target.is_binary else "macro"
    precision, recall, f1, _ = reference.precision_recall_fscore_support(truth, called, average=average)
    rests = [np.mean(called[truth != n] != n) for n in ([1] if target.is_binary else range(3))]
    return {
        "auc": reference.roc_auc_score(truth, score, multi_class="ovr"),
        "accuracy": np.mean(truth == called),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, called),
        "precision": precision,
        "sensitivity": recall,
        "specificity": np.mean(rests),
        "f1": f1,
        "macro_f1": reference.f1_score(truth, called, average="macro"),
        "brier": reference.brier_score_loss(truth, score, sample_weight=compute_sample_weight("balanced", truth)),
        f"recall_{target.classes[0]}": np.mean(called[truth == 0] == 0),
    }


@given(st.sampled_from([BINARY, THREE, SCORE]), st.sampled_from(["subject", "epoch"]), st.integers(0, 1000))
def test_metrics_equal_scikit_learn(target, level, seed):
    predictions, labels = guesses(target, seed, epochs=True)
    truth, outputs = labels.to_numpy(), predictions.outputs
    if level == "epoch":
        truth, outputs = truth[predictions.epoch_rows], predictions.epoch_outputs
    ours, theirs = scores(predictions, labels, target, level), expected(target, truth, outputs)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)


@given(st.sampled_from([BINARY, THREE]), st.integers(0, 1000))
def test_auc_and_its_curve_are_means_over_folds_whatever_their_offsets(target, seed):
    whole, labels = guesses(target, seed, n_subjects=36)
    folds, offsets = np.split(np.arange(36), [9, 24]), np.random.default_rng(seed).normal(size=(3, target.n_outputs))
    wanted = np.mean([expected(target, labels.to_numpy()[rows], whole.outputs[rows])["auc"] for rows in folds])
    parts = [
        Predictions.from_outputs(labels.index[rows], "decision", whole.outputs[rows] + offset)
        for rows, offset in zip(folds, offsets, strict=True)
    ]
    assert scores(Predictions.pooled(parts), labels, target)["auc"] == pytest.approx(wanted, abs=2e-3)
    roc = curves.roc(Predictions.pooled(parts), labels, target).groupby("class")
    assert np.mean([np.trapezoid(each.tpr, each.fpr) for _, each in roc]) == pytest.approx(wanted, abs=2e-3)


def test_probabilities_that_are_right_for_equal_classes_are_calibrated_when_patients_are_rare():
    labels = pd.Series((np.arange(20000) < 3000).astype(int)).rename(str)
    probability = expit(np.random.default_rng(0).normal(size=20000) + labels.to_numpy() - 0.5)
    predictions = Predictions.from_outputs(labels.index, "probability", np.c_[1 - probability, probability])
    table = intervals(predictions, labels, BINARY, 0)
    assert table.high["brier"] < table.chance["brier"]
    assert table.low["calibration_error"] == 0 and table.value["calibration_error"] < 0.02
    bins = curves.calibration(predictions, labels, BINARY).query("count > 500")
    np.testing.assert_allclose(bins.observed, bins.predicted, atol=0.04)


def test_bootstrap_draws_as_many_subjects_as_there_are():
    counts = bootstrap_counts(20, 0)
    assert counts.shape == (2000, 20) and (counts.sum(axis=1) == 20).all()
    assert np.mean(counts == 0) == pytest.approx(0.95**20, abs=0.01)


def test_the_marker_papers_confusion_matrix():
    labels = pd.Series(np.repeat([1, 1, 0, 0], [19, 4, 22, 3])).rename(str)
    score = np.repeat([1, -1, -1, 1], [19, 4, 22, 3])
    predictions = Predictions.from_outputs(labels.index, "decision", np.c_[-score, score])
    found = scores(predictions, labels, BINARY)
    wanted = {"accuracy": 0.8542, "sensitivity": 0.8261, "specificity": 0.88, "f1": 0.8444}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=5e-5)
    assert np.isnan(found["brier"]) and curves.calibration(predictions, labels, BINARY).empty
    assert curves.confusion(predictions, labels, BINARY)["count"].tolist() == [22, 3, 4, 19]


def test_chance_follows_the_class_shares():
    labels = pd.Series(np.repeat([0, 1], [30, 10])).rename(str)
    predictions = Predictions.from_outputs(labels.index, "probability", np.tile([[0.4, 0.6], [0.6, 0.4]], (20, 1)))
    chance = intervals(predictions, labels, BINARY, 0).chance
    assert chance[["auc", "accuracy", "balanced_accuracy", "precision", "brier"]].tolist() == [
        0.5,
        0.75,
        0.5,
        0.25,
        0.25,
    ]


def test_curves_equal_scikit_learn():
    predictions, labels = guesses(BINARY, 0, n_subjects=80)
    roc = curves.roc(predictions, labels, BINARY)
    assert set(roc["class"]) == {"patient"}
    assert np.trapezoid(roc.tpr, roc.fpr) == pytest.approx(reference.roc_auc_score(labels, predictions.score))
    observed, predicted = calibration_curve(labels, predictions.score, n_bins=10)
    bins = curves.calibration(predictions, labels, BINARY)
    np.testing.assert_allclose(bins[["observed", "predicted"]].T, [observed, predicted])
    error = np.average(np.abs(observed - predicted), weights=bins["count"])
    assert scores(predictions, labels, BINARY)["calibration_error"] == pytest.approx(error)


def test_tables_cover_both_levels_and_refuse_other_subjects():
    predictions, labels = guesses(BINARY, 0, epochs=True)
    fold = Fold(0, 0, (), (), predictions.subjects)
    assert set(fold_metrics_table([predictions], [fold], labels, BINARY).level) == {"subject", "epoch"}
    with pytest.raises(ValueError, match="not those of its test subjects"):
        fold_metrics_table([predictions], [Fold(0, 0, (), (), fold.test[1:])], labels, BINARY)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("target", "metric"), [(BINARY, "auc"), (SCORE, "r2")])
def test_a_fold_of_one_subject_has_no_headline_score(target, metric):
    predictions, labels = guesses(target, 0, n_subjects=1)
    table = fold_metrics_table([predictions], [Fold(0, 0, (), (), predictions.subjects)], labels, target)
    assert np.isnan(table.set_index("metric").value[metric])


@pytest.mark.parametrize(("epochs_each", "tolerance"), [(3, 1e-6), (400, 1e-3)])
def test_the_area_under_the_curve_of_epochs_is_their_auc(epochs_each, tolerance):
    labels = pd.Series(np.arange(20) % 2).rename(str)
    rows = np.arange(20).repeat(epochs_each)
    score = expit(np.random.default_rng(0).normal(size=len(rows)) + rows % 2)
    curve = curves.roc(
        Predictions.from_epochs(labels.index, "probability", np.c_[1 - score, score], rows), labels, BINARY, "epoch"
    )
    assert len(curve) <= 2002
    assert reference.auc(curve.fpr, curve.tpr) == pytest.approx(reference.roc_auc_score(rows % 2, score), abs=tolerance)
