"""Measures how well each variable other than the EEG, such as the recording date, predicts the target on its own.

Every variable goes through the same kernel smoother, which finds trends, batches of dates, categories and patterns of
missing values alike. Subjects are first binned into levels, so the cost grows linearly with their number.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from eegdx.core.numbers import holm
from eegdx.data.grouping import UNGROUPED, Codes, Grouping, shuffled_rows
from eegdx.data.target import Target

ALPHA = 0.05

_MOST_LEVELS = 128
_BANDWIDTHS = (0.01, 0.03, 0.1, 0.3, 1.0)
_FOLDS, _REPEATS = 5, 4
Array = NDArray[np.float64]


@dataclass(frozen=True)
class _Levels:
    """Each subject's level of a variable, and how alike the levels are at each bandwidth."""

    codes: NDArray[np.intp]
    kernels: Array

    def members(self) -> sparse.csr_array:
        n = len(self.codes)
        return sparse.csr_array((np.ones(n, np.float32), (self.codes, np.arange(n))), (self.kernels.shape[1], n))


def audit(
    variables: pd.DataFrame, labels: pd.Series, target: Target, seed: int, grouping: Grouping = UNGROUPED
) -> pd.DataFrame:
    """A row per variable: a cross-validated AUC or R², and a permutation p-value with Holm's correction."""
    rng = np.random.default_rng(seed)
    labels = labels.sort_index()
    variables = variables.reindex(labels.index)
    y = labels.to_numpy(float)
    outcomes = y[:, None] if target.is_regression else (y[:, None] == np.unique(y)).astype(float)
    report = pd.DataFrame(
        {
            "variable": list(variables.columns),
            "metric": "r2" if target.is_regression else "auc",
            "value": 0.0 if target.is_regression else 0.5,
            "p_value": 1.0,
        }
    )
    # A variable that is the same for everyone predicts nothing, and does not count as a test.
    varying = [place for place, (_, column) in enumerate(variables.items()) if column.nunique(dropna=False) > 1]
    if varying and len(np.unique(y)) > 1:
        levels = [_levels(variables.iloc[:, place]) for place in varying]
        units = grouping.units(labels.index)
        folds = [_folds(y, units, rng) for _ in range(_REPEATS)]
        report.loc[varying, "value"] = [_score(each, outcomes, folds, target) for each in levels]
        scores = _ranks(outcomes) if target.is_regression else outcomes
        orders = _orders(y, units, max(2000, 100 * len(levels)), rng)
        report.loc[varying, "p_value"] = holm(
            _p_values(levels, scores[:, :1] if scores.shape[1] == 2 else scores, orders)
        )
    return report.assign(flagged=report["p_value"] <= ALPHA)


def _levels(column: pd.Series) -> _Levels:
    """Bin a variable into levels. Missing values form one level, which is similar to no other."""
    present = column.notna().to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        values = np.nan_to_num(column[present].to_numpy(float))
        found = np.unique(values, return_inverse=True)[1]
        ranks = _ranks(values)[:, 0] / len(values)
        if found.max() >= _MOST_LEVELS:
            found = np.unique(np.floor(ranks * _MOST_LEVELS), return_inverse=True)[1]
        # Ranks alone would close the gaps between batches, and values alone would let one outlier squeeze the rest.
        low, high = np.quantile(values, [0.02, 0.98])
        spread = (np.clip(values, low, high) - low) / (high - low or 1)
        places = np.bincount(found, (ranks + spread) / 2) / np.bincount(found)
        alike = np.exp(-0.5 * (np.subtract.outer(places, places) / np.reshape(_BANDWIDTHS, (-1, 1, 1))) ** 2)
    else:
        texts = column[present].astype(str)
        # Categories beyond the commonest are too small to show anything, and are pooled.
        common = texts.value_counts().sort_index().nlargest(4 * _MOST_LEVELS).index
        found = pd.factorize(texts.where(texts.isin(common), ""), sort=True)[0]
        alike = np.eye(found.max() + 1)[None]
    codes = np.full(len(column), alike.shape[1])
    codes[present] = found
    kernels = np.pad(alike, ((0, 0), (0, 1), (0, 1)))
    kernels[:, -1, -1] = 1
    return _Levels(codes, kernels)


def _orders(y: Array, units: Codes | None, draws: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Orders of the rows: the true one first, and then permutations.

    Labels are also shuffled between sites, because the audit must be able to flag the site itself.
    """
    if units is None:
        orders = rng.permuted(np.tile(np.arange(len(y), dtype=np.int32), (draws, 1)), axis=1)
    else:
        orders = shuffled_rows(y, np.zeros(len(y), dtype=np.intp), units, draws, rng).astype(np.int32)
    orders[0] = np.arange(len(y))
    return orders


def _p_values(variables: list[_Levels], scores: Array, orders: NDArray[np.int32]) -> Array:
    """Permutation p-values. The statistic is HSIC at its best bandwidth, which is chosen anew for each permutation."""
    draws, orders = len(orders), np.ascontiguousarray(orders.T)
    # Where units of unequal sizes swap, some labels are drawn more often than others, which moves the mean.
    uneven = orders.sum(axis=0) != orders[:, 0].sum()
    dependence = [np.zeros((len(each.kernels), draws)) for each in variables]
    for score in ((scores - scores.mean(0)) / scores.std(0)).T.astype(np.float32):
        shuffled = score[orders]
        shuffled -= shuffled.mean(axis=0) * uneven
        for total, each in zip(dependence, variables, strict=True):
            sums = each.members() @ shuffled
            total += ((each.kernels.astype(np.float32) @ sums) * sums).sum(axis=1)
    p_values = []
    for total in dependence:
        # The cube root makes these chi-square-like sums near normal, so that the bandwidths compete on equal terms.
        roots = np.cbrt(total)
        best = ((roots - roots.mean(1, keepdims=True)) / (roots.std(1, keepdims=True) + 1e-2)).max(0)
        p_values.append(np.mean(best >= best[0] - 1e-3))
    return np.array(p_values)


def _folds(y: Array, units: Codes | None, rng: np.random.Generator) -> NDArray[np.intp]:
    """Stratified folds: subjects with neighbouring labels go to different folds, and related rows to the same one."""
    if units is not None and np.ptp(units[:, 0]):
        owners = np.unique(units[:, 0], return_inverse=True)[1]
        return _folds(np.bincount(owners, y) / np.bincount(owners), None, rng)[owners]
    dealt = rng.permuted(np.tile(np.arange(_FOLDS), (len(y) // _FOLDS + 1, 1)), axis=1).ravel()
    return dealt[np.argsort(np.lexsort((rng.random(len(y)), y)))]


def _score(levels: _Levels, outcomes: Array, repeats: list[NDArray[np.intp]], target: Target) -> float:
    results, members = [], levels.members()
    for folds in repeats:
        shifts, means = np.zeros_like(outcomes), np.zeros_like(outcomes)
        for fold in np.unique(folds):
            test = folds == fold
            means[test] = mean = outcomes[~test].mean(0)
            centred = (outcomes - mean) * ~test[:, None]
            sums = (levels.kernels @ (members @ centred))[:, levels.codes]
            counts = (levels.kernels @ (members @ (1.0 - test)))[:, levels.codes, None]
            # A pseudo-count of one subject at the mean shrinks small levels. Leave-one-out error picks the bandwidth.
            errors = ((sums - centred)[:, ~test] / counts[:, ~test] - centred[~test]) ** 2
            best = errors.sum(axis=(1, 2)).argmin()
            shifts[test] = sums[best, test] / (counts[best, test] + 1)
        results.append(_r2(outcomes, means + shifts) if target.is_regression else _auc(outcomes, shifts))
    return float(np.mean(results))


def _ranks(columns: Array) -> Array:
    ranks: Array = pd.DataFrame(columns).rank().to_numpy()
    return ranks


def _r2(truth: Array, predicted: Array) -> float:
    return float(1 - np.mean((truth - predicted) ** 2) / truth.var())


def _auc(members: Array, scores: Array) -> float:
    """The mean AUC over the classes, each against the rest."""
    inside, outside = members.sum(0), (1 - members).sum(0)
    ranks = (_ranks(scores.round(12)) * members).sum(0)
    return float(np.mean((ranks - inside * (inside + 1) / 2) / (inside * outside)))
