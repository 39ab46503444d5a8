"""95% intervals for metrics, which hold their level in small samples and near a perfect value.

Resampling fails there: a sample without a mistake has none in any draw. These intervals take the variance that a metric
would have at each candidate value, from the number of subjects. `python -m benchmarks.validity` measures them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eegdx.evaluation import weighted
from eegdx.evaluation.weighted import Floats, Sample, Scored

Interval = tuple[float, float]
Bounded = tuple[float, float, float]
"""A value, and the ends of its interval."""
Cells = tuple[Floats, Floats, Floats]
"""For each group in which subjects are compared: its weight, and its numbers of positives and negatives."""

NO_INTERVAL = (np.nan, np.nan)
_Z = 1.96
_SMALL_SAMPLES = 1.25
"""A factor on the variance. Without it, the few values that a small sample can give leave gaps in the coverage."""
_SHARED_TRAINING = 1.1
"""Added to that in cross-validation, where subjects train each other's models. It fades as the signal grows."""
_TOWARDS_OBSERVED = 0.35
"""An AUC's variance is taken this far from the candidate to the observed value. A high AUC errs far more easily
downwards than upwards, and with the candidate's own variance its interval would reach too low and not high enough."""
_NEAR_PERFECT = 0.6
"""A factor on the variance of a perfect AUC, near which Newcombe's formula overstates it. It is 1 at chance."""


# The kinds of interval that the table of metrics names. Each takes a sample whose first draw counts everyone once, and
# the metric's value under each draw. Only a regression has further draws.


def newcombe(sample: Sample, values: Floats) -> Interval:
    rows = sample.rows
    cells = [_fold_cells(rows, number) for number in weighted.scored_classes(rows.n_classes)]
    return auc_interval(float(values[0]), cells, rows.cross_validated)


@dataclass(frozen=True)
class Wilson:
    """For a share, or the mean of several. `denominators` gives the rows that each is a share of."""

    denominators: Callable[[Scored], Sequence[NDArray[np.bool_]]]

    def __call__(self, sample: Sample, values: Floats) -> Interval:
        rows = sample.rows
        subjects = [effective_subjects(rows.owners[inside]) for inside in self.denominators(rows)]
        return share_interval(float(values[0]), subjects, rows.cross_validated)


wilson_by_class = Wilson(lambda rows: [rows.truth == number for number in range(rows.n_classes)])


def wilson_for_f1(sample: Sample, values: Floats) -> Interval:
    """With two classes F1 rises with a plain share: the hits among those who are positive or were called so."""
    if sample.rows.n_classes > 2:
        return wilson_by_class(sample, values)
    of_hits = Wilson(lambda rows: [(rows.truth == 1) | (rows.predicted == 1)])
    low, high = of_hits(sample, values / (2 - values))
    return 2 * low / (1 + low), 2 * high / (1 + high)


def wilson_for_brier(sample: Sample, values: Floats) -> Interval:
    rows = sample.rows
    weights = weighted.equal_class_weights(rows.truth)
    subjects = effective_subjects(rows.owners, weights)
    worst = 1 if rows.n_classes == 2 else 2
    brier = values[0] / worst
    losses = weighted.squared_errors(rows) / worst
    # The share of a coin's variance that these losses have. Two imagined coins stand for mistakes that were not met.
    spread = weights @ (losses - brier) ** 2 / max(brier * (1 - brier), 1e-12)
    low, high = share_interval(brier, subjects * (subjects + 2) / (subjects * spread + 2), rows.cross_validated)
    return worst * low, worst * high


def wilson_for_calibration(sample: Sample, values: Floats) -> Interval:
    rows = sample.rows
    weights = weighted.equal_class_weights(rows.truth)
    subjects = effective_subjects(rows.owners, weights)
    probability, outcome, bins = weighted.confidence(rows)
    variances = np.bincount(bins, (weights * (probability - outcome)) ** 2) / (weights**2).sum() / subjects
    # Noise widens the gap in every bin. Perfect probabilities would show a sum of half-normal gaps, of up to this size.
    noise = np.sqrt(2 / np.pi * variances).sum() + _Z * np.sqrt((1 - 2 / np.pi) * variances.sum())
    low, high = share_interval(values[0], subjects, rows.cross_validated)
    return max(min(low, values[0] - noise), 0), high


def log_unexplained(sample: Sample, values: Floats) -> Interval:
    """For R², on the scale of log(1 - R²)."""
    subjects = effective_subjects(sample.rows.owners)
    # Its variance under normal errors. A model also misses the mean by about 1/n.
    floor = 4 * max(values[0], 0) / subjects + (2 / subjects) ** 2
    factor = variance_factor(True, weighted.correlation(sample)[0]) if sample.rows.cross_validated else 1
    low, high = _log_interval(1 - values, subjects, floor, factor)
    return 1 - high, 1 - low


def log_error(sample: Sample, values: Floats) -> Interval:
    """For a mean error, on the scale of its logarithm."""
    subjects = effective_subjects(sample.rows.owners)
    floor = (np.pi / 2 - 1) / subjects  # The variance of log MAE under normal errors.
    return _log_interval(values, subjects, floor, 1.7 if sample.rows.cross_validated else 1)


def fisher(sample: Sample, values: Floats) -> Interval:
    subjects = effective_subjects(sample.rows.owners)
    return correlation_interval(values[0], subjects, sample.rows.cross_validated, _variance(_fisher(values)))


def auc_interval(value: float, classes: Sequence[Cells], cross_validated: bool) -> Interval:
    """A score interval with Newcombe's variance (2006, method 5), for a weighted mean over cells, and then classes."""

    def variance(candidate: float) -> float:
        auc = candidate + _TOWARDS_OBSERVED * (value - candidate)
        signal = 2 * auc - 1
        factor = variance_factor(cross_validated, signal) * (_NEAR_PERFECT + (1 - _NEAR_PERFECT) * unexplained(signal))
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        by_class = [np.sum(weights**2 * (1 + ((m + k) / 2 - 1) * shape) / (m * k)) for weights, m, k in classes]
        # A pair of subjects in the wrong order lowers the AUC of two classes.
        return factor * auc * (1 - auc) * float(np.mean(by_class)) * min(1, 2 / len(classes))

    return _score_interval(value, variance)


def correlation_interval(value: float, subjects: float, cross_validated: bool, variance: float = 0.0) -> Interval:
    """Fisher's interval. `variance` is an estimate on his scale, which counts where it exceeds the normal theory's."""
    if np.isnan(value):
        return NO_INTERVAL
    if subjects <= 3:
        return -1.0, 1.0
    margin = _Z * np.sqrt(variance_factor(cross_validated, value) * np.fmax(variance, 1 / (subjects - 3)))
    low, high = np.tanh(_fisher(value) + np.array([-margin, margin]))
    return float(min(low, value)), float(max(high, value))


def unexplained(signal: float) -> float:
    """How much of a model rests on the noise in its training set. `signal` is 0 at chance and 1 for a perfect model."""
    return 1 - signal**2 if signal > 0 else 1.0


def effective_subjects(owners: NDArray[np.intp], weights: Floats | None = None) -> float:
    """Kish's count. The rows of one owner, such as epochs, repeats or relatives, are taken to agree."""
    totals = np.bincount(owners, weights)
    return float(totals.sum() ** 2 / (totals**2).sum()) if len(owners) else 0.0


def class_sizes(owners: NDArray[np.intp], positive: NDArray[np.bool_], cells: NDArray[Any]) -> tuple[Floats, Floats]:
    """The subjects of each class, in each of the cells that hold both."""
    sizes = np.empty((0, 2))
    for cell in np.unique(cells):
        pair = [effective_subjects(owners[side & (cells == cell)]) for side in (positive, ~positive)]
        if all(pair):
            sizes = np.vstack([sizes, pair])
    return sizes[:, 0], sizes[:, 1]


def variance_factor(cross_validated: bool, signal: float) -> float:
    if not cross_validated:
        return _SMALL_SAMPLES
    return _SMALL_SAMPLES + _SHARED_TRAINING * unexplained(signal)


def _score_interval(value: float, variance: Callable[[float], float]) -> Interval:
    """All values from 0 to 1 from which `value` lies within 1.96 of their own standard errors."""
    if np.isnan(value):
        return NO_INTERVAL

    def holds(candidate: float) -> bool:
        return (value - candidate) ** 2 <= _Z**2 * variance(candidate)

    def bound(outside: float) -> float:
        if holds(outside):
            return outside
        inside = value
        for _ in range(30):
            middle = (inside + outside) / 2
            if holds(middle):
                inside = middle
            else:
                outside = middle
        return inside

    return bound(0.0), bound(1.0)


def share_interval(value: float, subjects: ArrayLike, cross_validated: bool) -> Interval:
    """Wilson's interval for a share of `subjects`, or for the mean of several shares."""
    sizes = np.atleast_1d(subjects)
    if not sizes.all():
        return NO_INTERVAL
    scale = float(np.sum(1 / sizes)) / len(sizes) ** 2

    def variance(share: float) -> float:
        return variance_factor(cross_validated, 2 * share - 1) * (share * (1 - share) * scale)

    return _score_interval(value, variance)


def roc_band(fpr: Floats, tpr: Floats, rows: Scored, positive: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The interval of the sensitivity at each false positive rate. It holds point by point, and not for all at once.

    The sensitivity is uncertain itself, and so is the threshold that has that rate. Their margins add as squares.
    """
    factor = variance_factor(rows.cross_validated, 2 * float(np.trapezoid(tpr, fpr)) - 1)
    positives, negatives = (effective_subjects(rows.owners[side]) / factor for side in (positive, ~positive))
    # The highest of a fold's k controls is exceeded by one in k + 1 new ones, though its curve says by none.
    per_fold = np.mean([np.sum(~positive[inside]) for inside in weighted.comparisons(rows, positive)])
    cautious = np.append(0, (fpr[1:] * per_fold + 1) / (per_fold + 1)), tpr
    bounds = []
    for side, curve in ((-1, cautious), (1, (fpr, tpr))):
        height = np.interp(fpr, *curve)
        direct = _wilson_bound(height, positives, side) - height
        by_threshold = np.interp(_wilson_bound(fpr, negatives, side), *curve) - height
        bounds.append(np.clip(height + side * np.hypot(direct, by_threshold), 0, 1))
    return np.minimum(bounds[0], tpr), bounds[1]


def _wilson_bound(shares: Floats, subjects: float, side: int) -> Floats:
    spread = _Z**2 / subjects
    margin = np.sqrt(spread * shares * (1 - shares) + spread**2 / 4)
    return np.asarray((shares + spread / 2 + side * margin) / (1 + spread))


def _fold_cells(rows: Scored, number: int) -> Cells:
    folds = weighted.compared_within(rows.folds, rows.truth == number, rows.by_site)
    m, k = class_sizes(rows.owners, rows.truth == number, folds)
    repeats = len(np.unique(rows.owners * (folds.max() + 1) + folds)) / len(np.unique(rows.owners))
    return np.full(len(m), np.sqrt(repeats) / max(len(m), 1)), m, k


def _log_interval(errors: Floats, subjects: float, floor: float, factor: float) -> Interval:
    """Around the first of `errors`, with the larger of the bootstrap's variance and a theoretical `floor`."""
    from scipy.special import stdtrit  # Slow to import, and classes do without it.

    if not errors[0] > 0:
        return NO_INTERVAL
    variance = max(_variance(np.log(errors[errors > 0])), floor)
    margin = stdtrit(max(subjects - 1, 1), 0.975) * np.sqrt(factor * variance)
    return float(errors[0] * np.exp(-margin)), float(errors[0] * np.exp(margin))


def _fisher(r: Any) -> Any:
    return np.arctanh(np.clip(r, -0.9999, 0.9999))


def _variance(draws: Floats) -> float:
    finite = draws[np.isfinite(draws)]
    return float(finite.var()) if len(finite) else 0.0
