"""The subjects that a control keeps: a range of a confound, a matched sample, or some of the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eegdx.analyses.confounds.names import chosen_confounds
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.matching import groups_of, match


@dataclass(frozen=True, kw_only=True)
class Range:
    """A window of a numeric confound. With neither `low` nor `high`, it is the range that all classes share."""

    confound: str
    """The column, such as `age`."""
    low: float | None = None
    """The lowest value that is kept, in the column's unit."""
    high: float | None = None
    """The highest value that is kept."""
    classes: tuple[str, ...] = ()
    """The classes to keep. By default, all that have enough subjects in the range."""

    def __post_init__(self) -> None:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise UserError(f"A range of {self.confound} runs from {self.low:g} to {self.high:g}. Set low below high.")
        if len(set(self.classes)) == 1:
            raise UserError(f"A range of {self.confound} keeps only the class {self.classes[0]}. List two or more.")

    def check(self, data: Dataset) -> None:
        column = data.covariates[chosen_confounds([self.confound], (), data)[0]]
        if not pd.api.types.is_numeric_dtype(column):
            raise UserError(f"A range names {self.confound}, which holds categories. Match on it, or use data.select.")
        if unknown := [name for name in self.classes if name not in data.target.classes]:
            known = ", ".join(data.target.classes) or "none, since it is a number"
            raise UserError(f"A range lists the class {unknown[0]}, but {data.target.name}'s classes are: {known}.")

    def of(self, data: Dataset, least: int) -> Dataset:
        data = of_classes(data, self.classes) if self.classes else data
        values = data.covariates[self.confound]
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        if self.low is None and self.high is None:
            by_group = values.groupby(groups_of(data.labels, data.target))
            low, high = by_group.min().max(), by_group.max().min()
        inside = data.select(values.index[values.between(low, high)])
        return inside if self.classes else without_small_classes(inside, least)


def having(data: Dataset, confound: str) -> Dataset:
    return data.select(data.covariates[confound].dropna().index)


def of_classes(data: Dataset, classes: Sequence[str]) -> Dataset:
    """The subjects of these classes. The classes keep their order, in which controls come first."""
    if data.target.is_regression:
        return data
    kept = [number for number, name in enumerate(data.target.classes) if name in classes]
    labels = data.labels[data.labels.isin(kept)].map({old: new for new, old in enumerate(kept)}).astype(int)
    return data.relabelled(labels, replace(data.target, classes=tuple(data.target.classes[n] for n in kept)))


def without_small_classes(data: Dataset, least: int) -> Dataset:
    """Drops the classes with fewer than `least` subjects, unless fewer than two classes would be left."""
    kept = [name for number, name in enumerate(data.target.classes) if (data.labels == number).sum() >= least]
    return of_classes(data, kept) if len(kept) > 1 else data


def is_enough(data: Dataset, least: int) -> bool:
    if data.target.is_regression:
        return len(data) >= 2 * least and data.labels.nunique() > 1
    return all((data.labels == number).sum() >= least for number in range(len(data.target.classes)))


def matched(data: Dataset, confound: str, caliper: float, least: int, seed: int) -> Dataset:
    """A matched sample. Classes are dropped one by one until each of the others keeps `least` subjects."""

    def attempt(pool: Dataset) -> Dataset:
        return pool.select(match(pool.covariates[confound], pool.labels, pool.target, caliper, seed).index)

    subset = attempt(data)
    while not is_enough(subset, least) and len(classes := subset.target.classes) > 2:
        subset = max((attempt(of_classes(data, [n for n in classes if n != dropped])) for dropped in classes), key=len)
    return subset
