"""Where an output stands among a group's outputs, from a summary that holds no single person's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.evaluation.weighted import Floats

_FEWEST_GROUPS, _MOST_GROUPS = 3, 20
_SUREST = 1e-6
_TINY = 1e-9


@dataclass(frozen=True, kw_only=True)
class ScoreDistribution:
    """A curve from outputs to the normal scale, which is straight between its points and beyond them.

    Each point is the mean of five or more people who are neighbours in rank, since a quantile is one person's output.
    With too few people for three points, the curve is that of a normal distribution. Probabilities count as logits.
    """

    people: int
    is_probability: bool
    scores: tuple[float, ...]
    normal_scores: tuple[float, ...]

    @classmethod
    def fit(cls, scores: ArrayLike, is_probability: bool) -> Self | None:
        """From one output of each person. None if they are too few."""
        from scipy.special import ndtri

        values = np.sort(_unbounded(scores, is_probability))
        count = len(values)
        if count < FEWEST_PEOPLE:
            return None
        n_groups = min(count // FEWEST_PEOPLE, _MOST_GROUPS)
        if n_groups < _FEWEST_GROUPS:
            places = np.array([-1.0, 1.0])
            means = values.mean() + places * values.std(ddof=1) * np.sqrt(1 + 1 / count)
        else:
            ranks = ndtri(np.arange(1, count + 1) / (count + 1))
            means = np.array([group.mean() for group in np.array_split(values, n_groups)])
            places = np.array([group.mean() for group in np.array_split(ranks, n_groups)])
        means = means + _TINY * places  # The curve must rise where outputs tie, too.
        return cls(
            people=count,
            is_probability=is_probability,
            scores=tuple(means.tolist()),
            normal_scores=tuple(places.tolist()),
        )

    def percentiles(self, scores: ArrayLike) -> Floats:
        from scipy.special import ndtr

        places = _along(_unbounded(scores, self.is_probability), self.scores, self.normal_scores)
        return np.asarray(100 * ndtr(places))

    def quantiles(self, shares: ArrayLike) -> Floats:
        from scipy.special import expit, ndtri

        values = _along(ndtri(shares), self.normal_scores, self.scores)
        return np.asarray(expit(values)) if self.is_probability else values


def _unbounded(scores: ArrayLike, is_probability: bool) -> Floats:
    values = np.asarray(scores, dtype=float)
    if not is_probability:
        return values
    values = values.clip(_SUREST, 1 - _SUREST)
    return np.asarray(np.log(values / (1 - values)))


def _along(values: Floats, xs: tuple[float, ...], ys: tuple[float, ...]) -> Floats:
    """Interpolate. Beyond the ends the slope is that of the whole curve, since its outermost part is mostly noise."""
    beyond = values - values.clip(xs[0], xs[-1])
    return np.asarray(np.interp(values, xs, ys) + beyond * (ys[-1] - ys[0]) / (xs[-1] - xs[0]))
