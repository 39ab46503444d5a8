"""All that one person's page shows, as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from eegdx.evaluation.weighted import Floats

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, kw_only=True)
class Group:
    """The outputs of a class, or of a lab's controls, at `QUANTILES`."""

    class_name: str | None
    """None for the controls who calibrated the model, and empty for all subjects if a number is predicted."""
    is_healthy: bool
    people: int
    quantiles: Floats
    is_probability: bool


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A person's output among those of groups. With more than two classes it is 1 less the controls' probability."""

    score: float
    groups: Sequence[Group]


@dataclass(frozen=True, kw_only=True)
class Healthy:
    """The people with whom everyone is compared. Their ages are NaN if they are not known."""

    people: int
    class_name: str | None
    """That of the study's controls. None if they are the people who calibrated the model."""
    age_mean: float
    age_spread: float


@dataclass(frozen=True, kw_only=True)
class Spectra:
    """In dB by condition and frequency: the person's, and the range that holds 95% of the healthy, if that is known."""

    frequencies: Floats
    person: Floats
    healthy: tuple[Floats, Floats] | None


@dataclass(frozen=True, kw_only=True)
class Deviations:
    table: pd.DataFrame
    """By measure: `feature, condition, kind, band, region, value, expected, low, high, z, flagged`."""
    limit: float
    """The size of z from which a measure is flagged."""
    error_rate: float
    maps: Floats
    """Z-scores by condition, channel and band."""
    is_age_adjusted: bool


@dataclass(frozen=True, kw_only=True)
class Person:
    """What could not be found is None, or empty."""

    name: str
    row: Mapping[str, Any]
    """The row of `predict`'s table for the model that the page is about."""
    other_rows: Sequence[Mapping[str, Any]]
    age: float = math.nan
    recordings: Sequence[Mapping[str, Any]] = ()
    """What cleaning did to each, with its `condition` and `n_epochs`."""
    is_known: bool = False
    """Whether the study, or a calibration, has this recording."""
    calibration: str = ""
    """What the calibration for their lab promises."""
    healthy: Healthy | None = None
    spectra: Spectra | None = None
    deviations: Deviations | None = None
    standing: Standing | None = None
    movers: Mapping[str, float]
    """By band, and for `all`: how much higher the output is than it would be with the healthy people's power there."""
