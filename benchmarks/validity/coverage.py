"""How often an interval holds what the folds' models score in the whole population."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.validity.cohorts import SCHEMES, XGBOOST, Ridge, classes, features
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import strata
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import make_folds
from eegdx.learning import FitContext
from eegdx.learning.folds import fit_fold
from tests.tables import BINARY, SCORE, THREE, table_dataset

POPULATION = 6000
EFFECTS = (0.0, 1.3, 2.7)
"""Between two classes. The fitted models reach an AUC of about 0.5, 0.75 and 0.95."""
BETWEEN = 1.8
"""An AUC of about 0.86, where its interval holds least often."""


@dataclass(frozen=True)
class Design:
    """With a `confound`, which the features read and which goes with the target, the score within strata is judged."""

    n: int
    effect: float
    scheme: str = "five folds"
    kind: str = "two classes"
    confound: str | None = None

    @property
    def target(self):
        return {"three classes": THREE, "score": SCORE, "skewed score": SCORE}.get(self.kind, BINARY)

    def draw(self, rng, n):
        if self.target.is_regression:
            labels = rng.normal(size=n) if self.kind == "score" else rng.gamma(2, 0.5**0.5, n)
            signals = [0.75 * self.effect * labels]
        elif self.target is THREE:
            labels = rng.permutation(n) % 3
            signals = [self.effect * (labels == 1), self.effect * (labels == 2)]
        else:
            labels = classes(rng, n, 0.25 if self.kind == "25% patients" else 0.5)
            signals = [self.effect * labels]
        leaning = (labels - labels.mean()) / labels.std() / 2
        confound = rng.normal(size=n) + leaning if self.confound == "age" else 2.0 * (rng.normal(size=n) + leaning > 0)
        values = features(rng, n, *signals, *([confound] if self.confound else []))
        if self.kind == "epochs":
            values = [row + features(rng, rng.integers(2, 12)) for row in values]
        return table_dataset(values, labels, self.target, confound=confound)


def covered(design, seed):
    """By metric: whether its interval holds the truth. An interval of no width holds nothing."""
    return judged(design, *simulated(design, seed), seed)


def auc_covered(design, seed):
    data, pooled, true = simulated(design, seed)
    low, high = _bounds(design, data, pooled, ["auc"], seed)["auc"]
    return {} if np.isnan(low) else {"covered": float(low <= true["auc"] <= high), "width": high - low}


def simulated(design, seed):
    data, learner = design.draw(np.random.default_rng(seed), design.n), XGBOOST if design.kind == "XGBoost" else Ridge()
    folds = make_folds(data.labels, data.target, SCHEMES[design.scheme], seed)
    models = [fit_fold(learner, data, fold, FitContext(seed=seed)) for fold in folds]
    pooled = Predictions.pooled([m.predict(data.select(fold.test)) for m, fold in zip(models, folds, strict=True)])
    return data, pooled, truth(design, models, _population(replace(design, n=0, scheme=""), len(models)))


def judged(design, data, pooled, truth, seed):
    bounds = _bounds(design, data, pooled, truth, seed)
    return {m: float(low <= truth[m] <= high and low < high) for m, (low, high) in bounds.items() if not np.isnan(low)}


def _bounds(design, data, pooled, metrics, seed):
    if design.confound:
        alike = strata(data.covariates.loc[sorted(set(pooled.subjects))], data.labels, data.target)
        return {metric: Within(pooled, data.labels, alike).interval(metric) for metric in metrics}
    table = intervals(pooled, data.labels, data.target, seed, "epoch" if design.kind == "epochs" else "subject")
    return {metric: (table.low[metric], table.high[metric]) for metric in metrics}


@functools.lru_cache(2)
def _population(design, parts):
    everyone = design.draw(np.random.default_rng(2**31), POPULATION // (3 if design.kind == "epochs" else 1))
    return [everyone.select(everyone.subjects[part::parts]) for part in range(parts)]


def truth(design, models, parts):
    """Each model scores a part of the population. None of this uses eegdx's metrics."""
    made = [model.predict(part) for model, part in zip(models, parts, strict=True)]
    rows = [slice(None) if each.epoch_rows is None else each.epoch_rows for each in made]
    labels = [part.labels.to_numpy()[own] for part, own in zip(parts, rows, strict=True)]
    outputs = [each.outputs if each.epoch_rows is None else each.epoch_outputs for each in made]
    y, p = np.concatenate(labels), np.concatenate(outputs)
    if design.confound:
        return _within(design, y, p[:, -1], np.concatenate([part.covariates.confound for part in parts]))
    if design.target.is_regression:
        errors = p[:, 0] - y
        return {"r2": 1 - np.mean(errors**2) / y.var(), "mae": np.abs(errors).mean(), "r": np.corrcoef(y, p.T)[0, 1]}
    by_fold = [(y, p)] if design.scheme == "leave-one-out" else zip(labels, outputs, strict=True)
    numbers = [1] if design.target.is_binary else range(3)
    aucs = [auc_by_ranks(a == k, b[:, k]) for a, b in by_fold for k in numbers if np.ptp(a)]
    return {"auc": np.mean(aucs)} | _shares(y, p, numbers)


def _shares(y, p, numbers):
    called, weights = p.argmax(axis=1), 1 / np.bincount(y)[y] / p.shape[1]
    judged = np.ones_like(y) if p.shape[1] == 2 else called
    confidence = p[np.arange(len(y)), judged]
    gaps = np.bincount((10 * confidence).astype(int).clip(max=9), weights * (confidence - (y == judged)))
    f1 = np.array([2 * np.sum(y[called == k] == k) / (np.sum(y == k) + np.sum(called == k)) for k in range(p.shape[1])])
    return {
        "balanced_accuracy": weights @ (called == y),
        "accuracy": np.mean(called == y),
        "sensitivity": np.mean([np.mean(called[y == k] == k) for k in numbers]),
        "specificity": np.mean([np.mean(called[y != k] != k) for k in numbers]),
        "precision": np.mean([np.mean(y[called == k] == k) for k in numbers]),
        "f1": f1[list(numbers)].mean(),
        "macro_f1": f1.mean(),
        "brier": sum(weights @ (p[:, k] - (y == k)) ** 2 for k in numbers),
        "calibration_error": np.abs(gaps).sum(),
    }


def _within(design, y, score, confound):
    """In a population, strata can be so narrow that the confound is the same inside them."""
    table = pd.DataFrame({"y": y, "score": score})
    narrow = confound if design.confound == "site" else rankdata(confound) // 60
    if design.target.is_regression:
        centred = table - table.groupby(narrow).transform("mean")
        return {"r": centred.y.corr(centred.score)}
    sides = [(y[narrow == each] == 1, score[narrow == each]) for each in np.unique(narrow)]
    found = [(auc_by_ranks(side, own), side.var() * len(side)) for side, own in sides if side.var()]
    return {"auc": np.average(np.array(found)[:, 0], weights=np.array(found)[:, 1])}


def auc_by_ranks(positive, score):
    return (rankdata(score)[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum()


def designs():
    sizes = {"five folds": (30, 60, 120), "locked": (30, 60, 120), "repeated folds": (40,), "leave-one-out": (40,)}
    kinds = [(kind, scheme, n, None) for kind in ("two classes", "score") for scheme in sizes for n in sizes[scheme]]
    for scheme in ("five folds", "locked"):
        kinds += [(kind, scheme, 60, None) for kind in ("25% patients", "three classes", "epochs", "skewed score")]
        kinds += [(kind, scheme, 60, name) for kind in ("two classes", "score") for name in ("age", "site")]
    kinds += [(kind, "leave-one-out", 40, "age") for kind in ("two classes", "score")]
    found = [Design(n, effect, scheme, kind, name) for kind, scheme, n, name in kinds for effect in EFFECTS]
    return [*found, *(Design(60, effect, kind="XGBoost") for effect in EFFECTS)]


def high_auc_designs():
    strong = [design for design in designs() if design.effect == EFFECTS[-1] and not design.target.is_regression]
    return [*strong, *(replace(design, effect=BETWEEN) for design in strong)]
