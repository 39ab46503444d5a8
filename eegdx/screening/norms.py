"""What is usual among healthy people, and how far one more person lies from it.

Norms hold only counts, means, slopes and variances, so that they can leave the lab with a model.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from eegdx.core.io.files import replacing
from eegdx.core.io.ledger import reading
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.data.dataset import Dataset
from eegdx.data.variables import role_of
from eegdx.evaluation.weighted import Floats
from eegdx.screening.measures import Measures

ERROR_RATE = 0.05
"""The share of healthy people who may have any flag."""
FEWEST_FOR_AGE = 20

_FAR, _NEAR = 4, 2
"""In standard deviations of the healthy people's ages: where norms end, and how far their slopes are lent."""
_LEAST_AGE_SPREAD = 0.05
"""As a share of the mean age, so that a cohort of one age still speaks for people a little older."""
_LEAST_SPREAD = 0.5
"""In dB, or in Hz for the peak. A strong rhythm shifts the other measures about this much, through the level, the
reference and the window, so a very uniform sample would have it flagged in every band."""
_UNKNOWN_AGES = (999, 9999)
"""There is no upper limit, since a table may count in months or days."""
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Expectation:
    """For each value of one new healthy person: Student's t with this centre, variance and degrees of freedom."""

    mean: Floats
    variance: Floats
    freedom: Floats

    def z(self, values: Floats) -> Floats:
        """On the normal scale, so that a z of 3 is as rare beside 10 healthy people as beside 1,000."""
        from scipy.special import ndtri, stdtr

        t = (values - self.mean) / np.sqrt(self.variance)
        tail = stdtr(self.freedom, -np.abs(t)).clip(min=np.finfo(float).tiny)
        return np.asarray(-np.sign(t) * ndtri(tail))

    def range(self, share: float = 0.95) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit

        reach = stdtrit(self.freedom, (1 + share) / 2) * np.sqrt(self.variance)
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True, eq=False)
class _Line:
    """Each value as a straight line in age, which passes through `mean` at the age `centre`.

    A value that too few people have is NaN throughout.
    """

    count: Floats
    freedom: Floats
    centre: Floats
    mean: Floats
    variance: Floats
    slope: Floats
    slope_variance: Floats

    @classmethod
    def flat(cls, values: Floats) -> Self:
        zeros = np.zeros(values.shape[1:])
        return cls.with_slope(values, np.zeros(len(values)), zeros, zeros)

    @classmethod
    def by_age(cls, values: Floats, ages: Floats) -> Self:
        offsets = _centred(_beside(values, ages))
        squares = np.nansum(offsets**2, axis=0) + _TINY
        slope = np.nansum(offsets * _centred(values), axis=0) / squares
        line = cls.with_slope(values, ages, slope, np.zeros_like(slope), fitted=2)
        return replace(line, slope_variance=line.variance / squares)

    @classmethod
    def with_slope(cls, values: Floats, ages: Floats, slope: Floats, slope_variance: Floats, fitted: int = 1) -> Self:
        """`fitted` counts the parameters that were estimated from these people."""
        years, count = _beside(values, ages), _count(values)
        residuals = _centred(values) - slope * _centred(years)
        variance = np.nansum(residuals**2, axis=0) / (count - fitted) + _TINY
        return cls(count, count - fitted, _mean(years), _mean(values), variance, slope, slope_variance)

    def at(self, age: float) -> Expectation:
        """The prediction interval of a regression, which allows for the error in the line itself."""
        offset = age - self.centre
        variance = self.variance * (1 + 1 / self.count) + self.slope_variance * offset**2
        return Expectation(self.mean + self.slope * offset, variance, self.freedom)


@dataclass(frozen=True, eq=False)
class Norms:
    """For all that `Measures.of` gives. `plain` serves whoever has no age, and everyone if there is no `by_age`."""

    people: int
    epochs: float
    """The number of epochs that they typically had."""
    age_mean: float
    age_spread: float
    """This and `age_mean` are NaN where the ages are not known."""
    plain: _Line
    by_age: _Line | None

    @classmethod
    def of(cls, healthy: Dataset, earlier: "Norms | None" = None) -> Self | None:
        """The norms of these people, or None if they are too few. `earlier` are another lab's, to move to this one."""
        data = healthy.select(one_row_each(healthy.grouping.people(healthy.subjects)))
        if len(data) < FEWEST_PEOPLE:
            return None
        return cls.fit(Measures(data.signal).of(data), ages_of(data).to_numpy(), epoch_counts(data), earlier)

    @classmethod
    def fit(cls, values: Floats, ages: Floats, epochs: Floats, earlier: "Norms | None" = None) -> Self:
        """Of `earlier` only the slopes in age are kept: spreads differ too much between labs to be borrowed."""
        has_age = np.isfinite(ages)
        age_mean = age_spread = np.nan
        by_age = None
        if has_age.sum() >= FEWEST_PEOPLE and has_age.mean() > 0.5:
            age_mean, age_spread = float(ages[has_age].mean()), float(ages[has_age].std(ddof=1))
            if has_age.sum() >= FEWEST_FOR_AGE and age_spread > _LEAST_AGE_SPREAD * abs(age_mean):
                by_age = _Line.by_age(values[has_age], ages[has_age])
            elif earlier and earlier.by_age and earlier._age_distance(age_mean) <= _NEAR:
                lent = earlier.by_age
                by_age = _Line.with_slope(values[has_age], ages[has_age], lent.slope, lent.slope_variance)
        if by_age:  # Two means, of which one lacked a person, would give that person's values away.
            values, epochs = values[has_age], epochs[has_age]
        typical_epochs = float(1 / np.mean(1 / epochs))
        return cls(len(values), typical_epochs, age_mean, age_spread, _Line.flat(values), by_age)

    def covers(self, age: float) -> bool:
        """Whether someone of this age can be compared with these people. An unknown age is taken to be like theirs."""
        return not self._age_distance(age) > _FAR

    def adjusts(self, age: float) -> bool:
        return self.by_age is not None and bool(np.isfinite(age))

    def expected(self, age: float, epochs: float = np.inf, noise: Floats | None = None) -> Expectation:
        """`noise` is the variance of the person's own values that comes from having only so many `epochs`.

        The norms include the noise of recordings as long as the healthy people's, and a shorter one has more. If
        its noise is not known, all of the norms' variance may be noise.
        """
        usual = self.by_age.at(age) if self.by_age and self.adjusts(age) else self.plain.at(0)
        extra_share = max(0.0, 1 - epochs / self.epochs)
        variance = np.maximum(usual.variance, _LEAST_SPREAD**2)
        if noise is None:
            noise = variance * self.epochs / epochs
        return replace(usual, variance=variance + extra_share * np.nan_to_num(noise))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"sample": [self.people, self.epochs, self.age_mean, self.age_spread]}
        for name, line in (("plain", self.plain), ("by_age", self.by_age)):
            if line:
                arrays |= {f"{name}_{part}": values for part, values in vars(line).items()}
        with replacing(path) as partial:
            np.savez(partial, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path), np.load(path) as stored:

            def line(name: str) -> _Line:
                return _Line(*(stored[f"{name}_{part.name}"] for part in fields(_Line)))

            people, epochs, age_mean, age_spread = stored["sample"].tolist()
            by_age = line("by_age") if "by_age_mean" in stored else None
            return cls(int(people), epochs, age_mean, age_spread, line("plain"), by_age)

    def _age_distance(self, age: float) -> float:
        spread = max(self.age_spread, _LEAST_AGE_SPREAD * abs(self.age_mean), _TINY)
        return abs(age - self.age_mean) / spread


def flag_limit(z: Floats) -> float:
    """The size of z beyond which one of a person's measures is flagged, by Bonferroni's correction over them all."""
    from scipy.special import ndtri

    return float(-ndtri(ERROR_RATE / 2 / max(1, np.isfinite(z).sum())))


def ages_of(data: Dataset) -> pd.Series:
    """From the first column of ages that has any. NaN where the table gives none, text, or a code such as -1 or 999."""
    table = data.covariates
    if data.target.is_regression and data.target.name not in table:
        table = table.assign(**{data.target.name: data.labels})
    for name in sorted((str(name) for name in table if role_of(str(name)) == "age"), key="age".__ne__):
        numbers = pd.to_numeric(table[name], errors="coerce").astype(float)
        ages = numbers.where(np.isfinite(numbers) & (numbers >= 0) & ~numbers.isin(_UNKNOWN_AGES))
        if ages.notna().any():
            return ages
    return pd.Series(np.nan, data.labels.index)


def epoch_counts(data: Dataset) -> Floats:
    return np.array([sum(part.n_epochs for part in data.recordings[subject]) for subject in data.subjects], float)


def one_row_each(people: pd.Series) -> list[str]:
    """One of each person's rows, by the index of `people`. Their mean would vary less than a new recording does.

    The people take their first, second and later rows in turn, so that no one visit or condition makes the norm.
    """
    rows_by_person = people.groupby(people.to_numpy()).groups.values()
    return [sorted(rows)[number % len(rows)] for number, rows in enumerate(rows_by_person)]


def _beside(values: Floats, ages: Floats) -> Floats:
    """Each person's age in the place of every value that they have."""
    return np.where(np.isfinite(values), np.expand_dims(ages, tuple(range(1, values.ndim))), np.nan)


def _count(values: Floats) -> Floats:
    count = np.isfinite(values).sum(axis=0)
    return np.where(count >= FEWEST_PEOPLE, count, np.nan)


def _mean(values: Floats) -> Floats:
    return np.asarray(np.nansum(values, axis=0) / _count(values))


def _centred(values: Floats) -> Floats:
    return np.asarray(values - _mean(values))
