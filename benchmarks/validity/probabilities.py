"""W: whether the probabilities of the starters' trees and ensemble can be taken at face value."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.validity.cohorts import FEATURES, classes, features
from eegdx.evaluation.clinical.thresholds import Aim
from eegdx.learning import Ensemble, FitContext
from eegdx.tabular import LinearLearner, TabularLearner
from tests.tables import BINARY, THREE, Given, table_dataset

CONFIDENT = 0.9
MEMBERS = {
    "trees": TabularLearner(features=Given()),
    "standardised": LinearLearner(features=Given()),
    "unscaled": LinearLearner(features=Given(), standardise=False),
}
ENSEMBLE = Ensemble(members=tuple(MEMBERS), learners=MEMBERS)


@dataclass(frozen=True, kw_only=True)
class View(Given):
    number: int

    def table(self, data):
        return super().table(data).iloc[:, self.number * FEATURES : (self.number + 1) * FEATURES]


@dataclass(frozen=True)
class Design:
    """`n` subjects train one fold. With `views`, each member of the ensemble has features with noise of their own."""

    n: int
    effect: float
    kind: str = "two classes"
    views: bool = False

    @property
    def ensemble(self):
        if not self.views:
            return ENSEMBLE
        members = {name: replace(MEMBERS[name], features=View(number=number)) for number, name in enumerate(MEMBERS)}
        return replace(ENSEMBLE, learners=members)

    def draw(self, rng, n):
        if self.kind == "three classes":
            target, labels = THREE, rng.permutation(n) % 3
        else:
            target, labels = BINARY, classes(rng, n, 0.25 if self.kind == "25% patients" else 0.5)
        signals = [self.effect * (labels == number) for number in range(1, target.n_outputs)]
        values = np.hstack([features(rng, n, *signals) for _ in range(len(MEMBERS) if self.views else 1)])
        return table_dataset(values, labels, target)


DESIGNS = [
    *(Design(48, effect) for effect in (0.0, 1.3, 2.7)),
    Design(48, 1.3, views=True),
    Design(24, 0.0),
    Design(48, 0.0, "25% patients"),
    Design(48, 0.0, "three classes"),
    Design(48, 1.3, "three classes", views=True),
]


def judged(design, seed):
    """In a population. None of this uses eegdx's metrics."""
    train, population = design.draw(np.random.default_rng(seed), design.n), _population(replace(design, n=0))
    ensemble = design.ensemble.fit(train, train.select([]), FitContext(seed=seed, calibrate=True))
    labels, findings = population.labels.to_numpy(), {}
    for name, model in {"trees": ensemble.members["trees"], "ensemble": ensemble}.items():
        predictions = model.predict(population.blinded())
        findings |= _findings(f"{name}, before", predictions.uncalibrated, labels)
        findings |= _findings(name, predictions.outputs, labels)
        if train.target.is_binary:
            held_out = model.held_out()
            ill = train.labels[list(held_out.subjects)].to_numpy() == 1
            threshold = Aim("specificity", 0.9).threshold(held_out.score, ill)
            findings[f"{name}: specificity"] = np.mean(predictions.score[labels == 0] <= threshold)
    return findings


def _findings(name, outputs, labels):
    """Overconfidence is the probability of the predicted class, less the share of predictions that are right."""
    n_classes, highest = outputs.shape[1], outputs.max(axis=1)
    weights = 1 / np.bincount(labels)[labels] / n_classes
    errors = np.square(outputs - np.eye(n_classes)[labels]).sum(axis=1)
    return {
        f"{name}: confident": np.mean(highest > CONFIDENT),
        f"{name}: overconfidence": weights @ (highest - (outputs.argmax(axis=1) == labels)),
        f"{name}: brier": weights @ errors / (2 if n_classes == 2 else 1),
    }


@functools.lru_cache(2)
def _population(design):
    return design.draw(np.random.default_rng(2**31), 1200)
