"""A threshold from a few healthy people, and what can be promised of it.

A new healthy person lies above the k-th lowest of n with a chance of at most 1 - k / (n + 1), whatever the outputs'
distribution. The specificity that one such threshold has follows Beta(k, n + 1 - k).

The k for an aim is seldom whole. Rounding it up would make the highest output the threshold for up to 18 people, and
one who looks ill would then hide many patients. So the threshold is interpolated between the two neighbours. Where
the outputs' density does not rise between those, their distribution function is concave, and by Jensen's inequality the
specificity is on average at least the aim. In any case it is at least that of the lower neighbour.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from eegdx.evaluation.weighted import Floats

CONFIDENCE = 0.95
_MOST_PEOPLE = 100_000


@dataclass(frozen=True)
class Guarantee:
    """Of a threshold for the specificity `aim`, from this number of healthy `people`."""

    aim: float
    people: int

    @property
    def rank(self) -> Fraction:
        """Where the threshold lies among the sorted outputs, counted from 1."""
        return _exact(self.aim) * (self.people + 1)

    @property
    def worst(self) -> float:
        """The least specificity on average over samples of this size, whatever the outputs' distribution."""
        return math.floor(self.rank) / (self.people + 1)

    @property
    def lowest(self) -> float:
        """The specificity that the threshold exceeds with `CONFIDENCE`, if higher outputs are no more common."""
        from scipy.special import betaincinv

        return float(betaincinv(float(self.rank), float(self.people + 1 - self.rank), 1 - CONFIDENCE))

    def threshold(self, scores: Floats) -> float:
        """Only an output above it is a positive result, so ties count as healthy."""
        ranks = np.arange(1, self.people + 1)
        return float(np.interp(float(self.rank), ranks, np.sort(scores)))

    def improved(self) -> Self:
        """With the fewest people who bring `lowest` a third of the way to the aim."""
        wanted = self.lowest + (self.aim - self.lowest) / 3
        larger = (type(self)(self.aim, people) for people in range(self.people + 1, _MOST_PEOPLE))
        return next((guarantee for guarantee in larger if guarantee.lowest >= wanted), self)


def fewest_people(aim: float) -> int:
    """With fewer, even the highest output is too low a threshold."""
    return math.ceil(_exact(aim) / (1 - _exact(aim)))


def _exact(share: float) -> Fraction:
    """In floating point, 0.55 times 100 is above 55."""
    return Fraction(str(share))
