"""How often the ROC curve's band holds the sensitivity that the folds' models have in the whole population.

Run as `python -m benchmarks.validity.roc_band [COHORTS]`.
"""

import sys

import numpy as np

from benchmarks.validity.cohorts import SCHEMES, Ridge
from benchmarks.validity.coverage import EFFECTS, Design
from eegdx.evaluation.metrics.curves import roc_with_band
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import make_folds
from eegdx.learning import FitContext
from eegdx.learning.folds import fit_fold

RATES = np.array([0.05, 0.1, 0.2, 0.5, 0.8]) + 1e-6
"""False positive rates, each just off the corners of the curve."""


def coverage(design, cohorts):
    """The share of cohorts whose band holds the truth, at each of `RATES`."""
    everyone = design.draw(np.random.default_rng(2**31), 2000)
    is_ill, held = everyone.labels.to_numpy() == 1, []
    for seed in range(cohorts):
        data = design.draw(np.random.default_rng(seed), design.n)
        folds = make_folds(data.labels, data.target, SCHEMES[design.scheme], seed)
        models = [fit_fold(Ridge(), data, fold, FitContext(seed=seed)) for fold in folds]
        parts = [model.predict(data.select(fold.test)) for model, fold in zip(models, folds, strict=True)]
        band = roc_with_band(Predictions.pooled(parts), data.labels, data.target)
        outputs = [model.predict(everyone).score for model in models]
        truth = np.mean([(p[is_ill, None] > np.quantile(p[~is_ill], 1 - RATES)).mean(axis=0) for p in outputs], axis=0)
        low, high = (np.interp(RATES, band.fpr, band[side]) for side in ("low", "high"))
        held.append((low <= truth) & (truth <= high + 1e-9))
    return np.mean(held, axis=0)


if __name__ == "__main__":
    for n, scheme in ((60, "five folds"), (200, "five folds"), (60, "locked")):
        for effect in EFFECTS:
            shares = coverage(Design(n, effect, scheme), int(sys.argv[1]) if len(sys.argv) > 1 else 200)
            print(f"{n} people, {scheme}, effect {effect}: {shares.round(3)}", flush=True)
