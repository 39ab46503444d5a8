"""Cohorts with a planted confound, a learner that fits in microseconds, and a study that lives in memory."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pandas as pd

from eegdx.assessment.assessment import Assessment
from eegdx.core.findings import Table, Verdict
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext, Learner, Model
from eegdx.learning.folds import cross_validate

BINARY = Target("diagnosis", "classification", ("control", "patient"))
THREE = Target("diagnosis", "classification", ("control", "mdd", "smc"))
SCORE = Target("severity", "regression")
SIGNAL = SignalInfo(("Cz",), ((0.0, 0.0, 0.1),), 100.0, 200, (1.0, 45.0), ("eyes_closed",))
FEATURES = ("x0", "x1", "x2", "x3", "x4", "x5")


def confounded(seed=0, n=80, age=0.0, site=0.0, effect=0.0, target=BINARY):
    """Patients are `age` standard deviations older, and `site` more often at B. x0 reads age, x1 site, x2 the label."""
    rng = np.random.default_rng(seed)
    labels = rng.normal(0.5, 0.5, n) if target.is_regression else rng.permutation(n) % len(target.classes)
    years = rng.normal(size=n) + age * labels
    at_b = rng.random(n) < 0.5 + site * (labels - 0.5)
    features = rng.normal(size=(n, len(FEATURES)))
    features[:, :3] += np.c_[3 * years, 6 * at_b, effect * labels]
    subjects = pd.Index([f"s{number:03}" for number in range(n)], name="subject")
    covariates = pd.DataFrame(features, subjects, FEATURES).assign(age=40 + 10 * years, site=np.where(at_b, "B", "A"))
    return Dataset(pd.Series(labels, subjects), covariates, dict.fromkeys(subjects, ()), target, SIGNAL)


def _design(data):
    return np.column_stack([*(data.covariates[name].to_numpy() for name in FEATURES), np.ones(len(data))])


@dataclass(frozen=True)
class LinearModel(Model):
    slopes: np.ndarray

    def predict(self, data):
        kind = "value" if data.target.is_regression else "decision"
        return Predictions.from_outputs(data.subjects, kind, _design(data) @ self.slopes)

    def save(self, folder):
        np.save(folder / "slopes.npy", self.slopes)


@dataclass(frozen=True)
class Linear(Learner):
    """Weighted least squares on FEATURES."""

    def fit(self, train, validation, context):
        data = train.joined(validation)
        labels = data.labels.to_numpy()
        outcomes = labels[:, None] if data.target.is_regression else np.eye(data.target.n_outputs)[labels]
        roots = np.ones((len(data), 1)) if data.weights is None else data.training_weights().to_numpy()[:, None] ** 0.5
        return LinearModel(np.linalg.lstsq(roots * _design(data), roots * outcomes)[0])

    def load(self, folder):
        return LinearModel(np.load(folder / "slopes.npy"))


@dataclass(frozen=True)
class Network(Linear):
    trains_network = True


@dataclass(frozen=True)
class Quick(Linear):
    """With a projected time."""

    seconds: float = 0.001

    def fit_seconds(self, subjects, data):
        return self.seconds


@dataclass(frozen=True)
class MemoryStudy:
    """A `TrainedStudy` without files. `kept` holds every result of `compute`, and `children` every child."""

    data: Dataset
    learners: dict = field(default_factory=lambda: {"linear": Linear()})
    confounds: tuple = ("age",)
    split: SplitSettings = SplitSettings()
    context: FitContext = FitContext(seed=0)
    workers: int = 1
    kept: dict = field(default_factory=dict)
    children: dict = field(default_factory=dict)
    dropped_out: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def folds(self):
        return split_dataset(self.data, self.split, self.context.seed)

    @cached_property
    def predictions(self):
        return {
            name: cross_validate(learner, self.data, self.folds, self.context, self.learners)
            for name, learner in self.learners.items()
        }

    def stored(self, model):
        return [
            SimpleNamespace(fold=fold, predictions=lambda part=part: part, held_out=lambda: None)
            for fold, part in zip(self.folds, self.predictions[model], strict=True)
        ]

    def metrics(self):
        pooled = {name: Predictions.pooled(parts) for name, parts in self.predictions.items()}
        return Assessment(self.data, pooled, 0).metrics()

    def compute(self, tasks, description, models=()):
        for key, task in tasks.items():
            if (key, *models) not in self.kept:
                self.kept[key, *models] = json.loads(json.dumps(task()))
        return {key: self.kept[key, *models] for key in tasks}

    def child(self, name, data, learners, split=None):
        self.children[name] = replace(
            self, data=data, learners=learners, split=split or self.split, kept={}, children={}
        )
        return self.children[name]

    def log(self, values):
        pass


def table_of(section, name):
    return next(block.data for block in section.blocks if isinstance(block, Table) and block.name == name)


def verdicts_of(section):
    return [block for block in section.blocks if isinstance(block, Verdict)]
