"""Whether outputs follow an outcome beyond some covariates, in closed form: nothing is shuffled or refitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eegdx.data.grouping import Codes
from eegdx.evaluation.weighted import Floats

SHARED_TRAINING = 2.0
"""The factor on a variance in cross-validation.

Two people of different folds each help to train the model that scores the other, so their chance likeness counts twice.
"""
_FEWEST_FREE = 3
_FARTHEST = 3.0
_NEGLIGIBLE = 1e-9
_Z_ONE_SIDED, _Z_POWER = 1.645, 0.842


@dataclass(frozen=True)
class Association:
    """A partial correlation, and its one-sided p-value. `free` is the number of independent observations behind it."""

    r: float = 0.0
    p_value: float = 1.0
    free: int = 0
    too_few: bool = False
    """Whether there was no test, for want of observations."""
    slope: float = 0.0
    """Of the outputs on the outcome."""
    error: float = float("inf")
    """The slope's standard error, as the test takes it."""

    @property
    def interval(self) -> tuple[float, float]:
        """The slope's 95% interval."""
        from scipy.special import stdtrit  # Slow to import.

        half = float(stdtrit(max(self.free, 1), 0.975)) * self.error
        return self.slope - half, self.slope + half

    @property
    def two_sided(self) -> float:
        return 2 * min(self.p_value, 1 - self.p_value) if self.r else 1.0

    @property
    def z(self) -> float:
        return fisher(self.r)

    @property
    def variance(self) -> float:
        """Of `z`, from sampling alone."""
        return 1 / max(self.free - 1, 1)


def normal_scores(values: Floats) -> Floats:
    """The normal quantiles of the ranks. Equal values get equal scores."""
    from scipy.special import ndtri  # Slow to import.

    return np.asarray(ndtri((pd.Series(values).rank().to_numpy() - 0.375) / (len(values) + 0.25)))


def standardised(values: Floats, cells: Codes) -> Floats:
    """Z-scores within each cell, with outliers drawn in. A cell of equal values gets zeros."""
    by_cell = pd.Series(values).groupby(cells)
    spread = by_cell.transform("std").where(by_cell.transform("nunique") > 1, np.inf)
    return np.asarray(((values - by_cell.transform("mean")) / spread).clip(-_FARTHEST, _FARTHEST))


def association(
    scores: Floats, outcome: Floats, covariates: Floats, cells: Codes, owners: Codes, variance_factor: float = 1.0
) -> Association:
    """Test the slope of `scores` on `outcome`, among rows of the same cell and given the columns of `covariates`.

    Rows of one owner, such as a family's, may depend on each other in any way.
    """
    from scipy.special import stdtr  # Slow to import.

    # A cell with a single outcome says nothing of the slope, and would only blur the variance.
    rows = (pd.Series(outcome).groupby(cells).transform("nunique") > 1).to_numpy()
    if not rows.any():
        return Association()
    cells, owners = (np.unique(codes[rows], return_inverse=True)[1] for codes in (cells, owners))
    residuals, rank = _residuals(np.column_stack([scores, outcome])[rows], covariates[rows], cells)
    scores, outcome = residuals.T
    n_rows, n_owners = len(scores), int(owners.max()) + 1
    spare_rows = n_rows - rank - (int(cells.max()) + 1) - 1
    free = min(spare_rows, n_owners - rank - 2)
    if free < _FEWEST_FREE or min(scores @ scores, outcome @ outcome) < _NEGLIGIBLE:
        return Association(free=max(free, 0), too_few=free < _FEWEST_FREE)
    if n_owners == n_rows:
        variance = _independent_variance(scores, outcome, spare_rows)
    else:
        variance = _clustered_variance(scores, outcome, cells, owners, rank)
    spread = np.sqrt(variance_factor * variance + _NEGLIGIBLE**2)
    statistic = scores @ outcome / spread
    r = scores @ outcome / np.sqrt((scores @ scores) * (outcome @ outcome))
    slope, error = float(scores @ outcome / (outcome @ outcome)), float(spread / (outcome @ outcome))
    return Association(float(r), float(stdtr(free, -statistic)), free, slope=slope, error=error)


def explained_share(outcome: Floats, covariates: Floats) -> float:
    """The adjusted R² of the outcome on the covariates."""
    residuals, rank = _residuals(outcome[:, None], covariates, np.zeros(len(outcome), dtype=np.intp))
    spare_rows = max(len(outcome) - rank - 1, 1)
    return float(1 - np.square(residuals).sum() / spare_rows / max(outcome.var(ddof=1), _NEGLIGIBLE))


def mean_above_zero(samples: Sequence[Association], variance_factor: float = 1.0) -> float:
    """The p-value of a one-sided t-test of the samples' correlations, on Fisher's scale.

    A few samples can agree by luck, so their variance is taken to be at least that of sampling alone.
    """
    from scipy.special import stdtr  # Slow to import.

    if len(samples) < 2:
        return 1.0
    values = np.array([sample.z for sample in samples])
    variance = max(variance_factor * values.var(ddof=1), np.mean([sample.variance for sample in samples]))
    return float(stdtr(len(values) - 1, -values.mean() / np.sqrt(variance / len(values))))


def weaker_than(first: Association, second: Association) -> float:
    """The one-sided p-value for a lower correlation in the first of two separate samples."""
    from scipy.special import ndtr  # Slow to import.

    if min(first.free, second.free) < _FEWEST_FREE:
        return 1.0
    return float(ndtr((first.z - second.z) / np.sqrt(first.variance + second.variance)))


def observations_needed(r: float, variance_factor: float) -> int:
    """How many independent observations show a correlation of `r` with 80% power."""
    return int(np.ceil(variance_factor * ((_Z_ONE_SIDED + _Z_POWER) / fisher(r)) ** 2)) + 3


def fisher(r: float) -> float:
    return float(np.arctanh(np.clip(r, -0.999, 0.999)))


def _residuals(columns: Floats, covariates: Floats, cells: Codes) -> tuple[Floats, int]:
    """What the cells' means and the covariates leave of the columns, and the rank of the covariates."""
    table = pd.DataFrame(np.hstack([columns, covariates]))
    centred = (table - table.groupby(cells).transform("mean")).to_numpy()
    columns, covariates = np.hsplit(centred, [columns.shape[1]])
    axes, lengths, _ = np.linalg.svd(covariates, full_matrices=False)
    # An absolute limit, since a covariate that is constant within cells leaves only rounding errors.
    axes = axes[:, lengths > np.sqrt(_NEGLIGIBLE)]
    return columns - axes @ (axes.T @ columns), axes.shape[1]


def _independent_variance(scores: Floats, outcome: Floats, spare_rows: int) -> float:
    """The larger of the classical variance and the sandwich. The first fails for unequal spreads, the second if few."""
    errors = scores - outcome * (scores @ outcome) / (outcome @ outcome)
    classical = (errors @ errors) * (outcome @ outcome)
    sandwich = len(scores) * np.square(errors * outcome).sum()
    return float(max(classical, sandwich) / spare_rows)


def _clustered_variance(scores: Floats, outcome: Floats, cells: Codes, owners: Codes, rank: int) -> float:
    """The sandwich with no slope taken out, which keeps its level with few owners."""
    totals = np.bincount(owners, scores * outcome)
    # Fitting shrinks the residuals. The mean of a cell that has a single owner takes nothing from that owner's total.
    shared_cells = int((pd.Series(owners).groupby(cells).nunique() > 1).sum())
    return float(totals @ totals / (1 - rank / len(totals)) / (1 - shared_cells / len(scores)))
