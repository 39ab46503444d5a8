"""Turn features and covariates into finite, standardised columns, by what the training subjects show.

This is plain NumPy: scikit-learn's checks cost more than these sums, and permutation tests refit thousands of times.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.evaluation.weighted import Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """Median imputation, then z-scores. A column that is constant or empty in training is zero for everyone."""

    fill: Floats
    mean: Floats
    gain: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        known = np.isfinite(values)
        ordered = np.sort(np.where(known, values, np.nan), axis=0)
        counts = known.sum(axis=0)
        middle = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
        fill = np.nan_to_num(middle.mean(axis=0))
        filled = np.where(known, values, fill)
        mean, spread = filled.mean(axis=0), filled.std(axis=0)
        varies = spread > 1e-12 * np.abs(mean)  # Rounding must not make a constant vary.
        return cls(fill, mean, np.divide(1, spread, out=np.zeros_like(spread), where=varies))

    def filled(self, values: Floats) -> Floats:
        return np.where(np.isfinite(values), values, self.fill)

    def transform(self, values: Floats) -> Floats:
        return (self.filled(values) - self.mean) * self.gain


@dataclass(frozen=True)
class Coding:
    """Covariates as numbers. `levels` is None for a numeric one; a text gets a 0/1 column for each training level."""

    levels: Mapping[str, Sequence[str] | None]

    @classmethod
    def fit(cls, covariates: pd.DataFrame, names: Sequence[str]) -> Self:
        columns = {name: covariate(covariates, name) for name in names}
        return cls({name: None if _is_numeric(c) else sorted(set(c.dropna())) for name, c in columns.items()})

    @property
    def names(self) -> list[str]:
        return [
            column
            for name, levels in self.levels.items()
            for column in ([name] if levels is None else [f"{name}={level}" for level in levels])
        ]

    @property
    def numeric(self) -> list[bool]:
        return [levels is None for levels in self.levels.values() for _ in ([0] if levels is None else levels)]

    def transform(self, covariates: pd.DataFrame) -> Floats:
        """NaN for a missing value, and for a level that no training subject had."""
        blocks = [np.empty((len(covariates), 0))]
        for name, levels in self.levels.items():
            column = covariate(covariates, name)
            if levels is not None:
                # A new table may hold only those of the levels that look like numbers.
                text = column.map("{:g}".format) if _is_numeric(column) else column
                hot = text.to_numpy(dtype=object, na_value=None)[:, None] == np.array(levels, dtype=object)
                blocks.append(np.where(hot.any(axis=1, keepdims=True), hot, np.nan))
            elif _is_numeric(column) or column.isna().all():
                blocks.append(column.to_numpy(dtype=float, na_value=np.nan)[:, None])
            else:
                raise UserError(f"The column {name} holds text, but the model was trained on numbers. Give numbers.")
        return np.hstack(blocks)


def covariate(covariates: pd.DataFrame, name: str) -> pd.Series:
    if name not in covariates:
        raise UserError(
            f"The model needs the column {name}, which the subjects' table lacks. "
            f"It has: {', '.join(covariates.columns) or 'no covariate'}."
        )
    return covariates[name]


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))
