from dataclasses import replace

import numpy as np
import pytest
from mne.decoding import CSP
from pyriemann.classification import MDM
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import eegdx
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.tabular import PipelineLearner, TabularLearner
from tests.datasets import EIGHT, make_dataset, store
from tests.layouts import write_bids
from tests.tables import BINARY, SCORE, THREE, fit, out_of_fold

LDA = Component("sklearn.discriminant_analysis.LinearDiscriminantAnalysis")
SPATIAL_FILTERS = Component("mne.decoding.CSP", {"n_components": 2})
TANGENT = Component("pyriemann.tangentspace.TangentSpace")
WITH_CSP = PipelineLearner(steps=(SPATIAL_FILTERS,), estimator=LDA)
WITH_MDM = PipelineLearner(signals="covariances", band=(8, 13), estimator=Component("pyriemann.classification.MDM"))


def epochs_of(data):
    epochs = np.concatenate([data.recordings[subject][0].epochs() for subject in data.subjects], dtype=float)
    return epochs, np.repeat(data.labels.to_numpy(), len(epochs) // len(data))


def covariances(epochs):
    return np.array([np.cov(epoch, bias=True) for epoch in epochs])


@pytest.mark.parametrize(
    ("learner", "reference", "prepared"),
    [
        (WITH_CSP, make_pipeline(CSP(2), LinearDiscriminantAnalysis()), np.asarray),
        (replace(WITH_MDM, band=None, shrinkage=0), MDM(), covariances),
    ],
)
def test_a_subject_gets_the_mean_of_what_the_plain_pipeline_gives_their_epochs(tmp_path, learner, reference, prepared):
    train, test = make_dataset(tmp_path, 8, effect=0.3), make_dataset(tmp_path, 4, effect=0.3, seed=1)
    (epochs, labels), (new, _) = epochs_of(train), epochs_of(test)
    expected = reference.fit(prepared(epochs), labels).predict_proba(prepared(new))
    found = fit(replace(learner, components=None), train).predict(test.blinded())
    np.testing.assert_allclose(found.epoch_outputs, expected, atol=1e-6)
    np.testing.assert_allclose(found.outputs, expected.reshape(4, 8, 2).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("target", "learner"),
    [
        (BINARY, WITH_CSP),
        (THREE, WITH_MDM),
        (SCORE, replace(WITH_MDM, steps=(TANGENT,), estimator=Component("sklearn.linear_model.Ridge"))),
    ],
)
def test_a_planted_effect_is_found_in_recordings_of_low_rank(tmp_path, target, learner):
    data = make_dataset(tmp_path, 18, target=target, n_epochs=4)

    def lowered(number, epochs):
        epochs = np.array(epochs)
        epochs[:, number % 4] = epochs[:, 4:6].mean(axis=1)
        return epochs - epochs.mean(axis=1, keepdims=True)

    own = {s: (store(tmp_path, lowered(n // 3, data.recordings[s][0].epochs())),) for n, s in enumerate(data.subjects)}
    assert out_of_fold(learner, replace(data, recordings=own), folds=3) > 0.8


def test_the_band_keeps_out_an_effect_beyond_it(tmp_path):
    data = make_dataset(tmp_path, 40, n_epochs=2)
    assert out_of_fold(replace(WITH_MDM, band=(20, 40)), data, folds=2) < 0.75 < out_of_fold(WITH_MDM, data, folds=2)


class Spy(LogisticRegression):
    def __init__(self, cv=3):
        super().__init__()
        self.cv = cv

    def fit(self, values, labels, sample_weight=None):
        self.tests_, self.weights_ = [test for _, test in self.cv], sample_weight
        return super().fit(values, labels, sample_weight)


def test_inner_folds_keep_a_subjects_epochs_together_and_subjects_count_alike(tmp_path):
    data = make_dataset(tmp_path, 12, n_epochs=6)
    short = {"s011": (store(tmp_path / "short", np.array(data.recordings["s011"][0].epochs()[:2])),)}
    learner = replace(WITH_MDM, steps=(TANGENT,), estimator=Component(f"{__name__}.Spy"), epochs_per_subject=4)
    spy = fit(learner, replace(data, recordings=data.recordings | short)).estimator
    owners = np.arange(46) // 4
    assert sorted(owner for test in spy.tests_ for owner in set(owners[test])) == list(range(12))
    np.testing.assert_allclose(np.bincount(owners, spy.weights_), 46 / 12)


def test_probabilities_assume_equally_common_classes(tmp_path):
    data = make_dataset(tmp_path, 40, effect=0, n_epochs=3)
    train = data.select([*data.subjects[::2], *data.subjects[1:12:2]])
    forest = Component("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 20})
    model = fit(replace(WITH_MDM, steps=(TANGENT,), estimator=forest), train)
    new = make_dataset(tmp_path, 30, effect=0, seed=1, n_epochs=3)
    leaning, corrected = (each.predict(new).score.mean() for each in (replace(model, odds=None), model))
    assert abs(corrected - 0.5) < 0.06 < 0.5 - leaning


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (TabularLearner(steps=(SPATIAL_FILTERS,)), "CSP takes epochs or covariances.*PipelineLearner"),
        (TabularLearner(estimator=WITH_MDM.estimator), "MDM takes epochs or covariances.*PipelineLearner"),
        (replace(WITH_MDM, band=(60, 80)), "within the filter, 1 to 45 Hz"),
        (replace(WITH_CSP, estimator=Component("sklearn.svm.SVC", {"probability": True})), "splits its training rows"),
        (replace(WITH_CSP, steps=()), "need a step before them that gives vectors"),
        (replace(WITH_MDM, signals="epochs"), "take signals: covariances"),
    ],
)
def test_a_pipeline_that_cannot_work_says_why(tmp_path, learner, message):
    data = make_dataset(tmp_path, 6, n_epochs=2)
    with pytest.raises(UserError, match=message):
        learner.check(data, {})
        fit(learner, data)


@pytest.mark.parametrize("name", ["KNearestNeighbor", "SVC"])
def test_classifiers_that_keep_covariances_of_epochs_are_not_exported(tmp_path, name):
    learner = replace(WITH_MDM, estimator=Component(f"pyriemann.classification.{name}"))
    with pytest.raises(UserError, match="rows of training subjects"):
        fit(learner, make_dataset(tmp_path, 4, n_epochs=2)).for_export()


def test_a_study_stores_and_exports_them(tmp_path, capsys):
    cohort = write_bids(tmp_path / "cohort", subjects=12, effect=8, channels=EIGHT, conditions=("eyes_closed",))
    models = {"csp": replace(WITH_CSP, band=(4, 8)), "mdm": replace(WITH_MDM, band=(4, 8))}
    options = {"data.path": str(cohort), "cache": str(tmp_path / "cache"), "workers": 1, "split.folds": 2}
    study = eegdx.fit(options, {"models": models, "analyses.confounds": None, "out": str(tmp_path / "study")})
    assert study.metrics.query("metric == 'auc' and level == 'subject'").value.min() > 0.8
    assert "Computing rank" not in capsys.readouterr().out
    allow = ["mne", "pyriemann"]
    exported = study.export(tmp_path / "exported", allow=allow)
    np.testing.assert_allclose(exported.predict(cohort, allow=allow).score, study.predict(cohort, allow=allow).score)
