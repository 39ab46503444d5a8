"""The ways to divide a cohort in which groups of rows stay whole. `groups` numbers each row's group from 0."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.data.grouping import Codes
from eegdx.data.target import Target

_QUANTILES = 4
_CANDIDATES = 200


def dealt_groups(values: NDArray[Any], target: Target, groups: Codes, folds: int, rng: np.random.Generator) -> Codes:
    """Each row's fold, with the classes or the quantiles spread as evenly as whole groups allow."""
    from sklearn.model_selection import StratifiedGroupKFold  # Slow to import, and ungrouped studies do without it.

    if groups.max() + 1 == folds:
        return groups
    kinds = _kinds(values, target, len(values) // folds)
    # scikit-learn warns of a kind with fewer rows than folds, so those are dealt with the commonest.
    counts = np.bincount(kinds)
    kinds = np.where(counts[kinds] < folds, counts.argmax(), kinds)
    names = rng.permutation(groups.max() + 1)[groups]
    dealt = np.empty_like(groups)
    for fold, (_, test) in enumerate(StratifiedGroupKFold(folds).split(values, kinds, names)):
        dealt[test] = fold
    return dealt


def held_groups(
    values: NDArray[Any], target: Target, groups: Codes, fraction: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Of many random sets of groups, the one that is nearest to `fraction` of every class or quantile.

    Both sides hold every class, or in regression two rows. Where no set does that, nobody is held out.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    if not (fraction and groups.any()):
        return np.zeros(len(values), dtype=bool)
    counts = pd.crosstab(groups, _kinds(values, target, _QUANTILES)).to_numpy()
    # Groups of a single class need one of each, and mixed ones may need fewer.
    usual = round(fraction * len(counts))
    sizes = rng.integers(max(usual - 1, 1), max(usual + 1, counts.shape[1]) + 1, (_CANDIDATES, 1))
    candidates = rng.permuted(np.tile(np.arange(len(counts)), (_CANDIDATES, 1)), axis=1) < sizes
    held, totals = candidates @ counts, counts.sum(axis=0)
    smaller = np.minimum(held.sum(axis=1), len(values) - held.sum(axis=1))
    possible = smaller >= 2 if target.is_regression else ((held > 0) & (held < totals)).all(axis=1)
    misses = np.where(possible, ((held / totals - fraction) ** 2).sum(axis=1), np.inf)
    return np.asarray(candidates[misses.argmin()][groups] & possible.any())


def opposite_groups(values: NDArray[Any], groups: Codes, rng: np.random.Generator) -> Iterator[list[int]]:
    """For each group that is of one class: a random group of each other class, if that class can spare one."""
    classes = pd.Series(values).groupby(groups).agg(["min", "max"])
    pure = classes["min"].where(classes["min"] == classes["max"])
    spare = {value: members.index.to_numpy() for value, members in pure.groupby(pure) if len(members) > 1}
    for value in pure:
        yield [rng.choice(members) for other, members in spare.items() if pd.notna(value) and other != value]


def _kinds(values: NDArray[Any], target: Target, most_quantiles: int) -> Codes:
    if not target.is_regression:
        return values.astype(np.intp)
    ranks = pd.Series(values).rank(method="min").to_numpy(dtype=np.intp) - 1
    return ranks * min(_QUANTILES, most_quantiles) // len(values)
