"""Training in which a confound says nothing about the target, so that a model gains nothing by reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.strata import batches
from eegdx.evaluation.weighted import Floats
from eegdx.learning.learner import FitContext, Learner, Model

_TARGET_BINS = 4
_BUMPS = 5
_LEAST_SAMPLED = 2
_MOST_IMBALANCE = 0.5
"""In standard deviations of the whole cohort."""


@dataclass(frozen=True, kw_only=True)
class Balanced(Learner):
    """Fits `learner` on subjects who are weighted, or sampled, so that the classes are alike in `confounds`.

    The model needs no confound to predict, and is tested on everyone.
    """

    learner: Learner
    """The model to fit, by `class_path`."""
    confounds: tuple[str, ...]
    """The columns in which the classes are made alike."""
    method: Literal["weights", "sampling"] = "weights"
    """`weights` trains on everyone.

    `sampling` keeps each subject with a chance in proportion to its weight, and so trains on fewer.
    """

    def __post_init__(self) -> None:
        if not self.confounds:
            raise UserError("Balanced has no confounds. Name one or more columns, or use its learner alone.")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> Model:
        everyone = train.joined(validation)
        weights, groups = balancing_weights(everyone, self.confounds), _groups(everyone)
        rng = np.random.default_rng(context.seed)

        def balanced(part: Dataset) -> Dataset:
            own = weights.loc[part.subjects]
            if self.method == "sampling":
                return part.select(_sampled(own, groups.loc[part.subjects], rng))
            return replace(part, weights=own if part.weights is None else own * part.weights)

        return self.learner.fit(balanced(train), balanced(validation), replace(context, peers={}))

    def load(self, folder: Path) -> Model:
        return self.learner.load(folder)

    def wrapped(self) -> Sequence[Learner]:
        return [self.learner]

    def needs(self) -> Sequence[str]:
        """None: the study's other models were fitted without these weights, so an ensemble fits its members anew."""
        return ()

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        for name in self.confounds:
            if name == data.target.name:
                raise UserError(f"Balanced's confounds lists {name}, which is the target. Take it out.")
            data.require_covariate(name, f"Balanced's confounds names {name}")
        balancing_weights(data, self.confounds)
        super().check(data, trainer)

    def columns(self) -> Sequence[str] | None:
        return None if (inner := super().columns()) is None else [*inner, *self.confounds]


def balancing_weights(data: Dataset, confounds: Sequence[str]) -> pd.Series:
    """Li, Morgan and Zaslavsky's overlap weights, which favour subjects whose confounds are found in every class.

    Inverse probabilities would let one young patient among old ones outweigh the rest; these weights are bounded.
    """
    from sklearn.linear_model import LogisticRegression

    data = data.select(sorted(data.subjects))
    groups = _groups(data).to_numpy()
    columns = {name: _expanded(data.covariates[name]) for name in confounds}
    design = np.hstack([np.hstack(parts) for parts in columns.values()])
    if not design.size or not groups.any():
        return pd.Series(1.0, data.labels.index)
    propensity = LogisticRegression(C=30, class_weight="balanced", max_iter=1000).fit(design, groups)
    inverse = 1 / np.maximum(propensity.predict_proba(design), 1e-12)
    weights = inverse[np.arange(len(groups)), groups] / inverse.sum(axis=1) / np.bincount(groups)[groups]
    for name, (plain, _) in columns.items():
        means = [weights[groups == g] @ plain[groups == g] / weights[groups == g].sum() for g in np.unique(groups)]
        if (np.ptp(means, axis=0) > _MOST_IMBALANCE * plain.std(axis=0)).any():
            raise UserError(
                f"{name} separates {data.target.name} so fully that no weights can balance it. Take it out of "
                "Balanced's confounds, or leave out the subjects who have no counterpart with data.select."
            )
    return pd.Series(weights / weights.mean(), data.labels.index)


def _groups(data: Dataset) -> pd.Series:
    groups = np.ceil(data.labels.rank(pct=True) * _TARGET_BINS) if data.target.is_regression else data.labels
    return groups.rank(method="dense").astype(int) - 1


def _expanded(column: pd.Series) -> tuple[Floats, Floats]:
    """The confound as numbers, and further terms for curves and batches. Lacking it is a category of its own."""
    known = column.notna().to_numpy()
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() < 3:
        plain, curved = pd.get_dummies(column, dummy_na=True).to_numpy(dtype=float), np.empty((len(column), 0))
    else:
        plain = np.c_[((column - column.mean()) / column.std()).fillna(0), ~known]
        distances = column.rank(pct=True).to_numpy()[:, None] - np.linspace(0, 1, _BUMPS)
        batch = pd.Series(batches(column[known].to_numpy()), column.index[known]).reindex(column.index)
        # Scaled down, these terms are penalised more, so they enter only where the data call for them.
        curved = 0.3 * np.c_[np.nan_to_num(np.exp(-((distances * _BUMPS) ** 2))), pd.get_dummies(batch, dtype=float)]
    return plain[:, np.ptp(plain, axis=0) > 0], curved[:, np.ptp(curved, axis=0) > 0]


def _sampled(weights: pd.Series, groups: pd.Series, rng: np.random.Generator) -> list[str]:
    """Systematic sampling along the weights, which keeps the balance better than a coin for each subject."""
    kept: list[str] = []
    for _, own in weights.sort_index().groupby(groups):
        own = own.sort_values(kind="stable")
        drawn = np.diff(np.floor((own / own.max()).cumsum() + rng.random()), prepend=0) > 0
        kept += list(own.index[drawn] if drawn.sum() >= _LEAST_SAMPLED else own.index[-_LEAST_SAMPLED:])
    return sorted(kept)
