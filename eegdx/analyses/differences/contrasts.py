"""What is compared with what, among whom, and what is held equal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Codes
from eegdx.evaluation.grading.covariates import covariate
from eegdx.evaluation.weighted import Floats

MOST_CLASSES_IN_PAIRS = 5
FEWEST_UNITS = 6
"""With fewer independent observations, no flipping of signs can give p ≤ 0.05."""
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Contrast:
    """A linear model of the spectrum, with one term of interest. The arrays have a row for each of `rows`."""

    name: str
    rows: pd.Index
    outcome: Floats
    """1 for the first-named class and 0 for the other, or the rating."""
    basis: Floats
    """Orthonormal columns that span what is held equal."""
    units: Codes
    """The independent observation, a person or a family, that each row belongs to."""
    is_paired: bool

    def adjusted(self, values: Floats) -> Floats:
        return values - self.basis @ (self.basis.T @ values)

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units))

    @property
    def explained_share(self) -> float:
        """How much of the outcome's variance goes with what is held equal, and so cannot show a difference."""
        return float(1 - self.adjusted(self.outcome).var() / self.outcome.var())

    @property
    def is_testable(self) -> bool:
        has_variance = self.n_units >= FEWEST_UNITS and self.adjusted(self.outcome).var() > _NEGLIGIBLE
        return bool(has_variance and len(self.rows) - self.basis.shape[1] >= FEWEST_UNITS - 1)

    def contributions(self, values: Floats) -> Floats:
        """Each unit's share of the adjusted slope. With no effect, each is as likely to be positive as negative."""
        outcome, residuals = self.adjusted(self.outcome), self.adjusted(values)
        shares = self._by_unit(outcome[:, None] * residuals)
        # Fitting the covariates shrinks the shares, but not their sum. Unless the sum shrinks too, it stands out.
        return np.asarray(shares - (1 - self._shrinkage(residuals)) * shares.mean(axis=0))

    def _shrinkage(self, residuals: Floats) -> float:
        """The expected size of the shares beside that of their sum. Rows that vary more lose more to the fit."""
        outcome, remainder = self.adjusted(self.outcome), self.adjusted(np.eye(len(residuals)))
        variances = np.square(residuals).mean(axis=1) / np.maximum(remainder.diagonal(), _NEGLIGIBLE) + _NEGLIGIBLE
        of_shares = np.square(self._by_unit(outcome[:, None] * remainder)).sum(axis=0) @ variances
        return float(np.sqrt(min(of_shares / (np.square(outcome) @ variances), 1)))

    def slope(self, values: Floats) -> Floats:
        outcome = self.adjusted(self.outcome)
        return np.asarray(outcome @ values / (outcome @ outcome))

    def effect_size(self, values: Floats, is_rating: bool) -> tuple[str, float]:
        """The measure's name and value, for one value in each row."""
        outcome, adjusted = self.adjusted(self.outcome), self.adjusted(values)
        if is_rating:
            return "partial r", float(np.corrcoef(outcome, adjusted)[0, 1])
        errors = adjusted - outcome * self.slope(values)
        spread = np.sqrt(errors @ errors / (len(errors) - self.basis.shape[1] - 1))
        if self.is_paired:
            return "Cohen's dz", float(self.slope(values) / (np.sqrt(2) * spread))
        return "Cohen's d", float(self.slope(values) / spread)

    def _by_unit(self, values: Floats) -> Floats:
        return pd.DataFrame(values).groupby(self.units).sum().to_numpy()


def contrasts(data: Dataset, covariates: Sequence[str]) -> list[Contrast]:
    return [_contrast(data, name, outcome, covariates) for name, outcome in _outcomes(data).items()]


def _outcomes(data: Dataset) -> dict[str, pd.Series]:
    labels, target = data.labels, data.target
    if target.is_regression:
        return {target.spoken: labels}
    names = {number: target.class_name(target.classes[number]) for number in sorted(set(labels.astype(int)))}
    if len(names) > MOST_CLASSES_IN_PAIRS:
        return {f"{name} against the others": labels == number for number, name in names.items()}
    return {
        f"{names[second]} against {names[first]}": labels[labels.isin([first, second])] == second
        for first, second in combinations(names, 2)
    }


def _contrast(data: Dataset, name: str, outcome: pd.Series, names: Sequence[str]) -> Contrast:
    from scipy.linalg import orth

    covariates = [covariate(data, name) for name in names]
    for needed in (each for each in covariates if each.must_be_known):
        outcome = outcome[needed.values[outcome.index].notna()]
    changes = outcome.groupby(data.grouping.people(outcome.index)).transform("nunique") > 1
    is_paired = bool(changes.mean() > 0.5)
    if is_paired:
        outcome = outcome[changes]
    rows = outcome.index
    # People are compared with themselves where they can be, and otherwise with others of their site.
    cells = data.grouping.codes("subject", rows) if is_paired else data.grouping.sites(rows)
    means = np.ones((len(rows), 1)) if cells is None else cells[:, None] == np.unique(cells)
    held_equal = np.column_stack([means, *(each.columns(rows) for each in covariates)]).astype(float)
    units = data.grouping.units(rows)
    return Contrast(
        name=name,
        rows=rows,
        outcome=outcome.to_numpy(dtype=float),
        basis=orth(held_equal) if len(rows) else held_equal,
        units=np.arange(len(rows)) if units is None else units[:, 0],
        is_paired=is_paired,
    )
