"""The brain-age gap, and tests of it that allow for groups of different ages."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eegdx.core.numbers import holm
from eegdx.evaluation.weighted import Floats

_SUBJECTS_PER_TERM = 20
_MAX_DEGREE = 3


def gaps(predictions: pd.DataFrame) -> pd.DataFrame:
    """From out-of-fold rows (`repeat, fold, subject, age, predicted_age`) to a row per subject with both gaps.

    Every model draws its predictions towards the mean, so the young seem old and the old young. The corrected gap is
    measured from what the other folds' subjects of that age were given.
    """
    expected = pd.Series(np.nan, predictions.index)
    for (repeat, fold), own in predictions.groupby(["repeat", "fold"]):
        others = predictions[(predictions["repeat"] == repeat) & (predictions.fold != fold)]
        known = others.age.to_numpy()
        curve = np.linalg.lstsq(_age_terms(known, known), others.predicted_age)[0]
        expected[own.index] = _age_terms(own.age.to_numpy(), known) @ curve
    predicted = predictions.predicted_age
    table = predictions.assign(gap=predicted - predictions.age, corrected_gap=predicted - expected)
    return table.groupby("subject")[["age", "predicted_age", "gap", "corrected_gap"]].mean()


def rank_test(values: ArrayLike, design: ArrayLike, ages: ArrayLike | None = None) -> tuple[float, float]:
    """H and p for the ranks of `values` against the columns of `design`. With groups and no ages, it is Kruskal-Wallis.

    With ages, it tests only the part of the design that age does not foretell. The plain test on corrected gaps would
    be far too cautious, because the correction has also taken out some of the groups' chance differences.
    """
    from scipy import stats

    ranks = stats.rankdata(values)
    base = np.ones((len(ranks), 1)) if ages is None else _age_terms(np.asarray(ages), np.asarray(ages))
    (before, used), (after, needed) = (_residual(ranks, x) for x in (base, np.c_[base, np.asarray(design, float)]))
    if needed == used or before < 1e-9:
        return np.nan, np.nan
    statistic = max(0.0, (len(ranks) - used) * (1 - after / before))
    return statistic, float(stats.chi2.sf(statistic, needed - used))


def pairwise_tests(subjects: pd.DataFrame) -> pd.DataFrame:
    """For every two values of `group`: the rank test of `corrected_gap`, and its p after Holm's correction."""
    rows = []
    for first, second in combinations(sorted(subjects.group.unique()), 2):
        pair = subjects[subjects.group.isin([first, second])]
        means = pair.groupby("group").corrected_gap.mean()
        test = rank_test(pair.corrected_gap, pair.group == first, pair.age)
        rows.append((first, second, means[first] - means[second], *test))
    table = pd.DataFrame(rows, columns=["first", "second", "difference", "statistic", "p_value"])
    return table.assign(p_holm=holm(table.p_value))


def _age_terms(ages: Floats, known: Floats) -> Floats:
    """A polynomial, since the EEG changes fastest in childhood. Beyond the `known` ages it stays level."""
    low, high = known.min(), known.max()
    scaled = 2 * (np.clip(ages, low, high) - low) / ((high - low) or 1) - 1
    return np.polynomial.legendre.legvander(scaled, np.clip(len(known) // _SUBJECTS_PER_TERM, 1, _MAX_DEGREE))


def _residual(values: Floats, design: Floats) -> tuple[float, int]:
    """The sum of squares that the design leaves, and its rank."""
    weights, _, rank, _ = np.linalg.lstsq(design, values)
    return float(np.square(values - design @ weights).sum()), int(rank)
