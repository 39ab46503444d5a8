"""Univariate statistics for every column at once, and for many resamples at once."""

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import rankdata

from eegdx.evaluation.weighted import Floats, ratio

Mask = NDArray[np.bool_]
_COLUMNS_AT_ONCE = 2048
_CELLS_AT_ONCE = 16_000
"""Of bootstrap draws by columns. A block of this size stays in the processor's cache."""


def stratified_subsamples(strata: np.ndarray, count: int, fraction: float, rng: np.random.Generator) -> Mask:
    """(count, subjects): the same share of every stratum, and two of its members where it has two."""
    masks = np.zeros((count, len(strata)), dtype=bool)
    for stratum in np.unique(strata):
        members = strata == stratum
        drawn = np.arange(members.sum()) < max(2, round(fraction * members.sum()))
        masks[:, members] = rng.permuted(np.tile(drawn, (count, 1)), axis=1)
    return masks


def explained_share(values: Floats, labels: np.ndarray, masks: Mask, regression: bool) -> Floats:
    """(subsamples, columns): the share of each column's variance that the classes, or a line in the target, explain.

    ANOVA's F, and the regression F, rise with it. A column that is constant in a subsample gets 0.
    """
    weights = masks.astype(float)
    sizes = weights.sum(axis=1, keepdims=True)
    # Orthogonal contrasts of the target within each subsample: the explained sum of squares is their squared products.
    contrasts: list[Floats] = []
    for term in [labels.astype(float)] if regression else [labels == label for label in np.unique(labels)[1:]]:
        contrast = weights * (term - (weights @ term)[:, None] / sizes)
        for earlier in contrasts:
            contrast -= earlier * (earlier * contrast).sum(axis=1, keepdims=True)
        contrasts.append(np.nan_to_num(ratio(contrast, np.linalg.norm(contrast, axis=1, keepdims=True))))
    shares = np.empty((len(masks), values.shape[1]))
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        block = values[:, columns] - values[:, columns].mean(axis=0)
        squares = weights @ block**2
        total = squares - (weights @ block) ** 2 / sizes
        explained = sum((contrast @ block) ** 2 for contrast in contrasts)
        shares[:, columns] = explained / np.where(total > 1e-12 * squares, total, np.inf)
    return shares


def group_differences(values: Floats, positive: Mask, n_bootstraps: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row per column: `p_value, hedges_g, auc, direction, stability`. Missing values are left out column by column.

    The p-value is Mann-Whitney's, two-sided, by the normal approximation with corrections for ties and continuity.
    `auc` is at least 0.5, and `direction` is 1 where the positive group ranks higher. `stability` is the share of
    bootstrap draws in which the difference of means has its most common sign.
    """
    known = np.isfinite(values)
    n1, n0 = known[positive].sum(axis=0), known[~positive].sum(axis=0)
    n = n1 + n0
    excess, squares = _rank_sums(values, known, positive)
    spread = np.sqrt(ratio(n1 * n0 * squares, n * (n - 1)))
    varies = spread > 0

    zeroed = np.where(known, values, 0)
    mean1, mean0 = ratio(zeroed[positive].sum(axis=0), n1), ratio(zeroed[~positive].sum(axis=0), n0)
    within = np.where(known, values - np.where(positive[:, None], mean1, mean0), 0)
    pooled = np.sqrt(ratio((within**2).sum(axis=0), n - 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        hedges_g = (1 - 3 / (4 * n - 9)) * (mean1 - mean0) / pooled

    return pd.DataFrame(
        {
            "p_value": np.where(varies, np.minimum(2 * ndtr(-ratio(np.abs(excess) - 0.5, spread)), 1), 1),
            "hedges_g": np.where(varies & ~np.isnan(hedges_g), hedges_g, 0),
            "auc": 0.5 + np.nan_to_num(ratio(np.abs(excess), n1 * n0)),
            "direction": np.sign(excess).astype(int),
            "stability": varies * _direction_stability(zeroed, known, positive, n_bootstraps, rng),
        }
    )


def _rank_sums(values: Floats, known: Mask, positive: Mask) -> tuple[Floats, Floats]:
    """For each column's ranks less their mean: their sum over the positive group, and their sum of squares."""
    columns = np.ascontiguousarray(values.T)
    centred = np.arange(len(values)) - (len(values) - 1) / 2
    excess, squares = positive[np.argsort(columns)] @ centred, np.full(len(columns), centred @ centred)
    # Only columns with ties or gaps need SciPy's ranks, which take several times as long.
    ordered = np.sort(columns)
    if (tied := (ordered[:, 1:] == ordered[:, :-1]).any(axis=1) | ~known.all(axis=0)).any():
        present = known[:, tied]
        ranks = rankdata(np.where(present, values[:, tied], np.inf), axis=0) - (present.sum(axis=0) + 1) / 2
        excess[tied], squares[tied] = (ranks * present)[positive].sum(axis=0), (ranks**2 * present).sum(axis=0)
    return excess, squares


def _direction_stability(zeroed: Floats, known: Mask, positive: Mask, draws: int, rng: np.random.Generator) -> Floats:
    """The share of bootstrap draws that give the commoner sign. `zeroed` has 0 where a value is not `known`."""
    first, second = counts = np.zeros((2, draws, len(positive)))
    for own, group in zip(counts, (positive, ~positive), strict=True):
        own[:, group] = rng.multinomial(group.sum(), np.full(group.sum(), 1 / group.sum()), draws)
    # Each group's sum is multiplied by the other's size, which keeps the sign of the difference between their means.
    contrast = first * (~positive).sum() - second * positive.sum()
    width, commoner = max(64, _CELLS_AT_ONCE // draws), []
    for start in range(0, zeroed.shape[1], width):
        block, present = zeroed[:, start : start + width], known[:, start : start + width]
        if present.all():
            gaps = contrast @ block
        else:
            gaps = (first @ block) * (second @ present) - (second @ block) * (first @ present)
        commoner.append(np.maximum(*(np.ones(draws, np.float32) @ signs for signs in (gaps > 0, gaps < 0))))
    return np.concatenate([np.empty(0), *commoner]) / draws


def adjusted_jaccard(selections: Sequence[AbstractSet[str]], n_candidates: int) -> float:
    """Mean overlap of pairs of selections: 0 if they were drawn at random, 1 if equal. NaN if nothing was left out."""
    pairs = [(a, b) for a, b in combinations(selections, 2) if a | b]
    size = np.mean([len(selection) for selection in selections])
    if not pairs or size >= n_candidates:
        return float("nan")
    expected = size / (2 * n_candidates - size)
    return float((np.mean([len(a & b) / len(a | b) for a, b in pairs]) - expected) / (1 - expected))
