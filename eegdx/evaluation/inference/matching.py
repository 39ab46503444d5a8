"""Subsets of a cohort in which a confound says nothing about the target, and the check that it does not."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eegdx.data.grouping import Codes
from eegdx.data.target import Target
from eegdx.evaluation.inference.strata import batches
from eegdx.evaluation.weighted import Floats

BALANCED = 0.1
"""The usual limit for a standardised difference."""


def groups_of(labels: pd.Series, target: Target) -> pd.Series:
    """The classes, or in regression the lower and the upper half."""
    if not target.is_regression:
        return labels.astype(int)
    upper = labels > labels.median()
    return (upper if upper.any() else labels == labels.max()).astype(int)


def match(confound: pd.Series, labels: pd.Series, target: Target, caliper: float, seed: int) -> pd.Series:
    """The number of each matched subject's set. A set holds one subject of each group, and nobody is used twice.

    Its members share their category, or lie within `caliper` pooled within-group standard deviations. The closest sets
    are made first. Small differences that all point one way still add up, so the worst sets are then given up until
    the groups are balanced.
    """
    n_groups = groups_of(labels, target).nunique()
    order = np.random.default_rng(seed).permutation(confound.loc[labels.index].dropna().index.sort_values())
    confound, groups = confound.loc[order], groups_of(labels, target).loc[order]
    if groups.nunique() < max(2, n_groups):
        return pd.Series([], dtype=int)
    if pd.api.types.is_numeric_dtype(confound):
        values = confound.to_numpy(dtype=float)
        width = caliper * float(np.sqrt(confound.groupby(groups).var(ddof=0).mean()))
        places = values + batches(values) * (width + 1)
    else:
        places, width = pd.factorize(confound, sort=True)[0].astype(float), 0.0
    sets = _closest_sets(places, groups.to_numpy(), width)
    columns, outcomes = _columns(confound), labels.loc[order].to_numpy(dtype=float)
    while len(sets):
        difference, blame = _worst(columns[sets.ravel()], outcomes[sets.ravel()], target)
        if difference <= BALANCED:
            break
        sets = np.delete(sets, blame.reshape(sets.shape).sum(axis=1).argmax(), axis=0)
    return pd.Series(np.arange(len(sets)).repeat(n_groups), order[sets.ravel()]).sort_index()


def imbalance(confound: pd.Series, labels: pd.Series, target: Target) -> float:
    """The largest standardised difference between two classes, in the confound or in any of its categories.

    In regression it is the correlation r with the target on the same scale, 2r / sqrt(1 - r²).
    """
    known = confound.loc[labels.index].dropna()
    outcomes = labels.loc[known.index]
    return _worst(_columns(known), outcomes.to_numpy(dtype=float), target)[0] if outcomes.nunique() > 1 else np.nan


def equal_size_sample(groups: pd.Series, like: Sequence[str], seed: int, number: int) -> list[str]:
    """The `number`th random sample with as many subjects of each group as `like` has."""
    groups = groups.sort_index()
    rng = np.random.default_rng([seed, number])
    sample: list[str] = []
    for group, count in groups.loc[list(like)].value_counts().sort_index().items():
        sample.extend(rng.choice(groups.index[groups == group], count, replace=False))
    return sorted(sample)


def _closest_sets(places: Floats, groups: Codes, width: float) -> Codes:
    order = np.argsort(places, kind="stable")
    free = [order[groups[order] == group] for group in np.unique(groups)]
    sets = []
    while all(map(len, free)):
        # Try each free subject as the lowest of a set, with the next free member of every group above it.
        starts = places[np.concatenate(free)]
        nexts = [places[members].searchsorted(starts) for members in free]
        ends = [np.r_[places[members], np.inf][at] for members, at in zip(free, nexts, strict=True)]
        spans = np.max(ends, axis=0) - starts
        best = spans.argmin()
        if spans[best] > width:
            break
        sets.append([members[at[best]] for members, at in zip(free, nexts, strict=True)])
        free = [np.delete(members, at[best]) for members, at in zip(free, nexts, strict=True)]
    return np.array(sets, dtype=np.intp).reshape(-1, len(free))


def _columns(confound: pd.Series) -> Floats:
    numeric = pd.api.types.is_numeric_dtype(confound)
    return np.asarray(confound.to_frame() if numeric else pd.get_dummies(confound), dtype=float)


def _worst(columns: Floats, outcomes: Floats, target: Target) -> tuple[float, Floats]:
    """The largest standardised difference, and how much each subject adds to it."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if not columns.size or not np.ptp(outcomes):
        return 0.0, np.zeros(len(outcomes))
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    if target.is_regression:
        products = columns * ((outcomes - outcomes.mean()) / outcomes.std())[:, None]
        worst = products[:, np.abs(products.mean(axis=0)).argmax()]
        r = worst.mean()
        return float(2 * abs(r) / np.sqrt(max(1 - r**2, 1e-12))), worst * np.sign(r)
    members = [outcomes == value for value in np.unique(outcomes)]
    means = np.array([columns[inside].mean(axis=0) for inside in members])
    spread = np.sqrt(np.mean([columns[inside].var(axis=0) for inside in members], axis=0))
    differences = np.divide(np.ptp(means, axis=0), spread, out=np.full(len(spread), np.inf), where=spread > 1e-9)
    column = differences.argmax()
    contrast = 1.0 * members[means[:, column].argmax()] - members[means[:, column].argmin()]
    return float(differences[column]), contrast * columns[:, column]
