"""Subjects with 20 correlated features, and a ridge model that fits them in microseconds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings
from eegdx.learning import FitContext, Learner, Model
from eegdx.tabular import TabularLearner
from tests.confounded import MemoryStudy
from tests.tables import Given

FEATURES = 20
SCHEMES = {
    "five folds": SplitSettings(validation_fraction=0),
    "repeated folds": SplitSettings(repeats=3, validation_fraction=0),
    "leave-one-out": SplitSettings(scheme="loso", validation_fraction=0),
    "locked": SplitSettings(scheme="locked", validation_fraction=0),
}
XGBOOST = TabularLearner(features=Given())
_MIXING = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(FEATURES), range(FEATURES)))).T


def features(rng, n, *signals):
    """Each signal is added along a direction of its own, in standard deviations of the noise."""
    white = rng.normal(size=(n, FEATURES))
    for number, signal in enumerate(signals):
        white[:, 4 * number : 4 * number + 4] += np.asarray(signal)[:, None] / 2
    return white @ _MIXING


def classes(rng, n, share=0.5):
    return (rng.permutation(n) < round(share * n)).astype(int)


def study(data, seed, scheme="five folds", learner=None, confounds=()):
    return MemoryStudy(data, {"model": learner or Ridge()}, confounds, SCHEMES[scheme], FitContext(seed=seed))


@dataclass(frozen=True)
class RidgeModel(Model):
    slopes: np.ndarray
    intercepts: np.ndarray

    def predict(self, data):
        rows = [data.recordings[subject] for subject in data.subjects]
        outputs = np.vstack(rows) @ self.slopes + self.intercepts
        kind, outputs = ("value", outputs) if data.target.is_regression else ("probability", softmax(4 * outputs, 1))
        if rows[0].ndim == 1:
            return Predictions.from_outputs(data.subjects, kind, outputs)
        return Predictions.from_epochs(data.subjects, kind, outputs, np.arange(len(rows)).repeat([*map(len, rows)]))

    def save(self, folder):
        raise NotImplementedError


@dataclass(frozen=True)
class Ridge(Learner):
    """With the classes weighted equally. A subject may have a row for each epoch."""

    penalty: float = 30.0

    def fit(self, train, validation, context):
        rows, labels = [train.recordings[subject] for subject in train.subjects], train.labels.to_numpy()
        values = np.array(rows if rows[0].ndim == 1 else [epochs.mean(axis=0) for epochs in rows])
        regression = train.target.is_regression
        outcomes = labels[:, None] if regression else np.eye(train.target.n_outputs)[labels]
        weights = np.ones(len(labels)) if regression else outcomes @ (1 / outcomes.mean(axis=0) / outcomes.shape[1])
        centre, means = (np.average(each, 0, weights) for each in (values, outcomes))
        weighted = (values - centre).T * weights
        slopes = np.linalg.solve(weighted @ (values - centre) + self.penalty * np.eye(len(centre)), weighted @ outcomes)
        return RidgeModel(slopes, means - centre @ slopes)

    def load(self, folder):
        raise NotImplementedError
