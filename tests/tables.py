"""Subjects whose features are given outright, for tests that plant a truth in the table and need no signal."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.metrics import headline
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import FitContext
from eegdx.learning.folds import cross_validate

BINARY = Target("diagnosis", "classification", ("control", "patient"))
THREE = Target("diagnosis", "classification", ("a", "b", "c"))
SCORE = Target("score", "regression")
_NO_SIGNAL = SignalInfo((), (), 100.0, 0, (1.0, 45.0), ("eyes_closed",))


@dataclass(frozen=True, kw_only=True)
class Given(FeatureSet):
    """Reads each subject's row from where its recordings would be. It is its own fitted form."""

    def check(self, signal):
        pass

    def index(self, signal):
        return pd.DataFrame(columns=["name", "granularity", "learned"])

    def fit(self, data, seed):
        return self

    def load(self, folder):
        return self

    def save(self, folder):
        pass

    def table(self, data):
        rows = np.array([data.recordings[subject] for subject in data.subjects])
        return pd.DataFrame(rows, data.labels.index, [f"f{number}" for number in range(rows.shape[1])])


def table_dataset(values, labels, target=BINARY, **covariates):
    subjects = pd.Index([f"s{number:04}" for number in range(len(labels))], name="subject")
    rows = dict(zip(subjects, values, strict=True))
    return Dataset(pd.Series(labels, subjects), pd.DataFrame(covariates, subjects), rows, target, _NO_SIGNAL)


def grouped(data, **columns):
    """`columns` are those of `Grouping`, such as `group` and `subject`."""
    return replace(data, grouping=Grouping.of(pd.DataFrame(columns, data.labels.index).astype(str), data.labels))


def planted(n_subjects=48, n_features=20, effect=0.0, seed=0, target=BINARY, n_planted=3):
    """Standard normal noise. The first `n_planted` columns rise by `effect` per unit of the label."""
    rng = np.random.default_rng(seed)
    labels = rng.normal(size=n_subjects) if target.is_regression else np.arange(n_subjects) % len(target.classes)
    values = rng.normal(size=(n_subjects, n_features))
    values[:, :n_planted] += effect * labels[:, None]
    return table_dataset(values, labels, target, age=rng.uniform(18, 70, n_subjects))


def fit(learner, data, seed=0, **context):
    return learner.fit(data, data.select([]), FitContext(seed=seed, **context))


def out_of_fold(learner, data, seed=0, **split):
    """Pooled AUC, or R²."""
    folds = make_folds(data.labels, data.target, SplitSettings(**split), seed)
    pooled = Predictions.pooled(cross_validate(learner, data, folds, FitContext(seed=seed)))
    return headline(pooled, data.labels, data.target)
