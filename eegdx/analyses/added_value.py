"""What age and sex predict without the EEG, on the study's own folds, and how far each model lies above that."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from eegdx.core.config.components import Component
from eegdx.core.numbers import holm
from eegdx.data.dataset import Dataset
from eegdx.data.variables import age_and_sex
from eegdx.evaluation.inference.comparison import Difference, compare_models
from eegdx.evaluation.metrics import headline_name, intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate
from eegdx.results.tables import REFERENCES
from eegdx.tabular import TabularLearner


def reference_learner(columns: Sequence[str], regression: bool) -> Learner:
    """Squares and products let it find patients who are both the youngest and the oldest.

    Bayesian ridge regression shrinks itself, so that on noise it stays near the mean, and is not too easy to beat.
    """
    estimator = "BayesianRidge" if regression else "LogisticRegression"
    return TabularLearner(
        eeg=False,
        with_covariates=tuple(columns),
        steps=(Component("sklearn.preprocessing.PolynomialFeatures", {"include_bias": False}),),
        estimator=Component(f"sklearn.linear_model.{estimator}", {} if regression else {"C": 0.3, "max_iter": 1000}),
    )


def added_value_table(
    data: Dataset, folds: Sequence[Fold], models: Mapping[str, Sequence[Predictions]], seed: int
) -> pd.DataFrame:
    """`model, metric, value, low, high, chance`: every metric of the reference, and then each model's headline metric.

    The models' rows also have `gain, gain_low, gain_high, p_value, p_holm`. The gain is over the reference or a guess,
    whichever is better: in a matched cohort the reference scores well below chance, and any model would beat it.
    """
    columns_by_role = age_and_sex(data.covariates, data.target)
    labels, target, metric = data.labels, data.target, headline_name(data.target)
    learner = reference_learner(list(columns_by_role.values()), target.is_regression)
    reference = cross_validate(learner, data, folds, FitContext(seed=seed))
    constant = float(labels.mean()) if target.is_regression else 0.5
    guess = [Predictions.from_outputs(p.subjects, p.kind, np.full_like(p.outputs, constant)) for p in reference]
    rivals, rows = [reference, [part.grouped(data.grouping) for part in guess]], []
    for model, parts in models.items():
        score = intervals(Predictions.pooled(parts), labels, target, seed).loc[metric].to_dict()
        gains = _least([compare_models(parts, rival, labels, target, metric, seed) for rival in rivals])
        rows.append({"model": model, "metric": metric, **score, **gains})
    scores = intervals(Predictions.pooled(reference), labels, target, seed).reset_index()
    scores.insert(0, "model", REFERENCES[tuple(columns_by_role)])
    return pd.concat([scores, pd.DataFrame(rows).assign(p_holm=lambda table: holm(table.p_value))], ignore_index=True)


def _least(over: Sequence[Difference]) -> dict[str, float]:
    """A gain must be shown over every rival."""
    return {
        "gain": min(gain.difference for gain in over),
        "gain_low": min(gain.low for gain in over),
        "gain_high": min(gain.high for gain in over),
        "p_value": max(gain.p_value if gain.difference > 0 else 1.0 for gain in over),
    }
