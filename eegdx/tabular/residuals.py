"""Regress confounds out of features, inside a fold."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from eegdx.core.errors import UserError
from eegdx.evaluation.weighted import Floats

MAX_QUANTILES = 500


@dataclass(frozen=True, kw_only=True)
class Residualisation:
    """Regresses confounds out of every feature, with a fit on each fold's training subjects."""

    confounds: tuple[str, ...]
    """The columns to regress out, numeric or categorical."""
    degree: int = 1
    """1 removes their linear effect, and 2 also that of the squares of numeric confounds."""
    normalise: bool = True
    """Whether each feature is first mapped to a normal distribution by its quantiles.

    Without that, trees read the confound back from the residuals of skewed or discrete features.
    """

    def __post_init__(self) -> None:
        if not self.confounds:
            raise UserError("residualise.confounds is empty. Name a column, or leave residualise out.")
        if self.degree not in (1, 2):
            raise UserError(f"residualise.degree is {self.degree}. Set 1 (linear) or 2 (quadratic).")


@dataclass(frozen=True, eq=False)
class Residuals:
    """A fitted residualisation. `quantiles` has no rows if the features are not normalised first."""

    quantiles: Floats
    squared: np.ndarray
    centre: Floats
    spread: Floats
    means: Floats
    slopes: Floats
    seed: int

    @classmethod
    def fit(cls, settings: Residualisation, values: Floats, confounds: Floats, numeric: list[bool], seed: int) -> Self:
        """`values` is finite. `confounds` is coded as numbers, with NaN where a subject lacks one."""
        n_quantiles = min(len(values), MAX_QUANTILES) if settings.normalise else 0
        kept = np.linspace(0, len(values) - 1, n_quantiles).round()
        quantiles = np.sort(values, axis=0)[kept.astype(int)]
        squared = np.array(numeric, dtype=bool) & (settings.degree == 2)
        known = np.ma.masked_invalid(confounds)
        centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        spread = np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)
        terms = _terms(confounds, centre, spread, squared)
        means = np.ma.masked_invalid(terms).mean(axis=0).filled(0)
        slopes = np.linalg.pinv(np.nan_to_num(terms - means), rtol=1e-9) @ normal_scores(values, quantiles, seed)
        return cls(quantiles, squared, centre, spread, means, slopes, seed)

    def transform(self, values: Floats, confounds: Floats) -> Floats:
        """A subject's features are not corrected for a confound whose value is missing."""
        design = np.nan_to_num(_terms(confounds, self.centre, self.spread, self.squared) - self.means)
        return normal_scores(values, self.quantiles, int(self.seed)) - design @ self.slopes


def normal_scores(values: Floats, quantiles: Floats, seed: int) -> Floats:
    """Each value's place among the sorted training values, as a normal quantile. Ties are broken at random."""
    from scipy.special import ndtri

    if not len(quantiles):
        return values
    columns = list(zip(quantiles.T, values.T, strict=True))
    below = np.array([known.searchsorted(column) for known, column in columns]).T
    equal = np.array([known.searchsorted(column, "right") for known, column in columns]).T - below
    # Seeded by the row's values, so that the result depends on neither the subject's id nor the other subjects.
    draws = [np.random.default_rng([seed, zlib.crc32(row.astype("<f4").tobytes())]).random(len(row)) for row in values]
    ranks = below + np.where(equal, 1 + np.array(draws) * (equal - 1), 0.5)
    return np.where(quantiles[0] < quantiles[-1], ndtri(ranks / (len(quantiles) + 1)), 0.0)


def _terms(confounds: Floats, centre: Floats, spread: Floats, squared: np.ndarray) -> Floats:
    standard = (confounds - centre) / spread
    return np.hstack([standard, standard[:, squared] ** 2])
