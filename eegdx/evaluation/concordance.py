"""How far rankings of features, or of channels, agree. A ranking is given as importances, which are 0 or more."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from eegdx.evaluation.inference.permutation import p_value
from eegdx.evaluation.weighted import Floats

Correlation = Literal["spearman", "kendall"]
CORRELATIONS: tuple[Correlation, ...] = get_args(Correlation)


def rank_correlation(first: ArrayLike, second: ArrayLike, method: Correlation = "spearman") -> float:
    """Ties share their mean rank, and Kendall's is tau-b. If either side is constant, the result is 0."""
    from scipy import stats

    if not (np.size(first) and np.ptp(first) and np.ptp(second)):
        return 0.0
    if method == "kendall":
        return float(stats.kendalltau(first, second, method="asymptotic").statistic)
    return float(np.corrcoef(stats.rankdata(first), stats.rankdata(second))[0, 1])


def stability(by_fold: Floats, method: Correlation = "spearman") -> float:
    """Within-task stability: the mean correlation of every two rows."""
    return float(np.mean([rank_correlation(a, b, method) for a, b in combinations(by_fold, 2)]))


def composites(wts_target: float, wts_age: float, ctc: float, cma: float | None) -> dict[str, float]:
    """CTEC under each weighting that the components allow. The geometric mean is NaN if one of them is negative."""
    without = {"without CMA": (wts_target + wts_age + ctc) / 3}
    if cma is None:
        return without
    parts = np.array([wts_target, wts_age, ctc, cma])
    return {
        "equal": float(parts.mean()),
        **without,
        "reliability": float(np.average(parts, weights=[max(wts_target, 0), max(wts_age, 0), 1, 1])),
        "geometric": float(parts.prod() ** 0.25) if parts.min() >= 0 else np.nan,
    }


def against_null(value: float, nulls: Sequence[Floats]) -> dict[str, float]:
    """The mean and the 95% range of the first null, and the largest p-value of all. Empty without a null or a value."""
    if not nulls or np.isnan(value):
        return {}
    nulls = [np.nan_to_num(draws) for draws in nulls]  # A geometric mean falls to 0 before it has no value.
    low, high = np.quantile(nulls[0], [0.025, 0.975], method="weibull")  # Holds a further draw at that rate.
    p = max(p_value(value, draws) for draws in nulls)
    return {"null_mean": nulls[0].mean(), "null_low": low, "null_high": high, "p_value": p}


def top_k(first: Floats, second: Floats, k: int) -> dict[str, float]:
    """The share of k that both top lists hold, and Spearman's correlation over their union.

    The second is far below 0 for unrelated rankings, since a feature enters the union by being high in one of them.
    """
    a, b = _top(first, k), _top(second, k)
    return {"overlap": float((a & b).sum() / k), "union": rank_correlation(first[a | b], second[a | b])}


def shuffled_top_k(first: Floats, second: Floats, sizes: Sequence[int], seed: int, draws: int = 200) -> list[dict]:
    """For each size, the mean of `top_k` when one ranking is shuffled before the lists are chosen."""
    shuffles = np.random.default_rng(seed).permuted(np.tile(second, (draws, 1)), axis=1)
    results = [[top_k(first, shuffle, k) for shuffle in shuffles] for k in sizes]
    return [{name: float(np.mean([row[name] for row in rows])) for name in rows[0]} for rows in results]


def _top(importances: Floats, k: int) -> np.ndarray:
    """Ties at the cut stay out. Trees leave most features at 0, and column order would pick the same ones twice."""
    return importances > np.sort(importances)[-k - 1] if k < len(importances) else importances > 0
