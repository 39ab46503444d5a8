"""Subjects with 20 correlated features, and a ridge model that fits them in microseconds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings
from eegdx.learning import FitContext, Learner, Model
from eegdx.learning.folds import label_matrix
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


def _outputs(scores, target):
    return ("value", scores) if target.is_regression else ("probability", softmax(4 * scores, -1))


@dataclass(frozen=True)
class RidgeModel(Model):
    slopes: np.ndarray
    intercepts: np.ndarray

    def predict(self, data):
        rows = [data.recordings[subject] for subject in data.subjects]
        kind, outputs = _outputs(np.vstack(rows) @ self.slopes + self.intercepts, data.target)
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
        slopes, intercepts = self._solved(train, train.labels.to_numpy()[None])
        return RidgeModel(slopes[0], intercepts[0])

    def refit(self, train, test, labellings, context):
        fits = self._solved(train, label_matrix(labellings, train.subjects))
        rows, subjects = np.array([test.recordings[subject] for subject in test.subjects]), test.subjects
        kind, outputs = _outputs(rows @ fits[0] + fits[1][:, None], test.target)
        return [Predictions.from_outputs(subjects, kind, each) for each in outputs]

    def fit_seconds(self, subjects, data):
        """Short enough that all shuffles of a fold are one task."""
        return 0.02

    def _solved(self, train, labels):
        """Slopes and intercepts for each row of `labels`."""
        rows, regression = [train.recordings[subject] for subject in train.subjects], train.target.is_regression
        values = np.array(rows if rows[0].ndim == 1 else [epochs.mean(axis=0) for epochs in rows])
        outcomes = labels[..., None] if regression else np.eye(train.target.n_outputs)[labels]
        shares = outcomes.mean(axis=1, keepdims=True) * outcomes.shape[2]
        weights = (np.ones(labels.shape) if regression else (outcomes / shares).sum(axis=2))[:, None]
        centre, means = (weights @ each / labels.shape[1] for each in (values, outcomes))
        weighted = (values - centre).swapaxes(1, 2) * weights
        ridge = self.penalty * np.eye(values.shape[1])
        slopes = np.linalg.solve(weighted @ (values - centre) + ridge, weighted @ outcomes)
        return slopes, (means - centre @ slopes)[:, 0]

    def load(self, folder):
        raise NotImplementedError
