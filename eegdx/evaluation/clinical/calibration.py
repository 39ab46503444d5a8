"""Calibration slope and intercept for two classes, which are weighted equally as the models assume."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit

from eegdx.evaluation.inference.intervals import Bounded, effective_subjects, variance_factor
from eegdx.evaluation.weighted import Floats, equal_class_weights

LEAST_PROBABILITY = 1e-4
"""Forests and saturated networks give exactly 0 and 1, which have no log-odds."""
_UNDEFINED = (np.nan, np.nan, np.nan)
_CHI_SQUARED = 1.96**2
_FARTHEST = 1e4


def calibration_line(
    probability: Floats, positive: NDArray[np.bool_], owners: NDArray[np.intp], cross_validated: bool, auc: float
) -> dict[str, Bounded]:
    """The slope of a logistic regression of the class on the log-odds, and its intercept when the slope is held at 1.

    The intervals come from the profile likelihood, which unlike Wald's survives classes that are nearly separated.
    Where they are fully separated, the slope is infinite.
    """
    if positive.all() or not positive.any():
        return {"calibration_slope": _UNDEFINED, "calibration_intercept": _UNDEFINED}
    odds = logit(probability.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    line = _Line(odds, positive, owners, variance_factor(cross_validated, 2 * auc - 1))
    return {"calibration_slope": line.slope(1 + (2 * auc - 1) ** 2), "calibration_intercept": line.intercept()}


class _Line:
    def __init__(self, odds: Floats, positive: NDArray[np.bool_], owners: NDArray[np.intp], factor: float) -> None:
        self.odds, self.positive, self.owners, self.factor = odds, positive, owners, factor
        self.weights = equal_class_weights(positive.astype(int))
        self.subjects = effective_subjects(owners, self.weights)

    def intercept(self) -> Bounded:
        value = self._best_intercept(self.odds)
        least = self._deviance(self.odds + value)
        limit = least + self._allowance(self.odds + value, np.ones_like(self.odds))
        low, high = (_crossing(lambda a: self._deviance(self.odds + a) - limit, value, step) for step in (-1, 1))
        return value, low, high

    def slope(self, downwards: float) -> Bounded:
        """A sample with few mistakes overstates the slope, so the lower end gets `downwards` times the allowance."""
        spread = self.odds.std()
        if spread < 1e-9:
            return _UNDEFINED
        standard = (self.odds - self.odds.mean()) / spread

        def line(slope: float) -> Floats:
            return slope * standard + self._best_intercept(slope * standard)

        def gradient(slope: float) -> float:
            return float(self._residuals(line(slope)) @ standard)

        side = 1 if gradient(0) >= 0 else -1
        if (side * standard)[self.positive].min() >= (side * standard)[~self.positive].max():
            value, start = side * np.inf, side * _FARTHEST
            allowance = _CHI_SQUARED * self.factor / self.subjects
        else:
            value = _crossing(lambda slope: -side * gradient(slope), 0, side)
            start = float(np.clip(value, -_FARTHEST, _FARTHEST))
            centre = np.average(standard, weights=self._information(line(start)))
            allowance = self._allowance(line(start), standard - centre)
        least = self._deviance(line(start))
        low = _crossing(lambda slope: self._deviance(line(slope)) - least - downwards * allowance, start, -1)
        high = _crossing(lambda slope: self._deviance(line(slope)) - least - allowance, start, 1)
        return value / spread, min(low, value) / spread, max(high, value) / spread

    def _best_intercept(self, offset: Floats) -> float:
        return _root(lambda a: self._residuals(offset + a).sum(), -offset.max() - 1, -offset.min() + 1)

    def _allowance(self, line: Floats, direction: Floats) -> float:
        """How far the deviance may rise. Residuals that vary more than the line expects widen it, as in a sandwich."""
        seen = (np.bincount(self.owners, self._residuals(line) * direction) ** 2).sum()
        expected = self._information(line) @ direction**2
        return float(_CHI_SQUARED * self.factor * max(1 / self.subjects, seen / expected))

    def _residuals(self, line: Floats) -> Floats:
        return np.asarray(self.weights * (self.positive - expit(line)))

    def _information(self, line: Floats) -> Floats:
        return np.asarray(self.weights * expit(line) * expit(-line))

    def _deviance(self, line: Floats) -> float:
        return float(-2 * self.weights @ log_expit(np.where(self.positive, line, -line)))


def _crossing(rising: Callable[[float], float], start: float, step: float) -> float:
    """Where a function that is not positive at `start` turns positive, in the direction of `step`."""
    while rising(start + step) <= 0:
        if abs(step) > 2 * _FARTHEST:
            return float(np.sign(step) * np.inf)
        step *= 2
    return _root(rising, start, start + step)


def _root(function: Callable[[float], float], start: float, end: float) -> float:
    """Between separated classes the function is flat, so that the search need not converge, and any point will do."""
    return float(brentq(function, start, end, xtol=1e-9, disp=False))
