"""What the tests and controls for confounds find."""

from dataclasses import dataclass

import pandas as pd

from eegdx.core.findings import Finding
from eegdx.data.target import Target

PASSED = ("passed", "passed_as_measured")


@dataclass(frozen=True, kw_only=True)
class ConfoundFinding(Finding):
    """Its numbers are the confound's rows of `confounds.csv`."""

    survives_correction: bool
    """Whether any model still passes, allowing for the number of models."""


@dataclass(frozen=True, kw_only=True)
class ConfoundTests:
    """`table` is `confounds.csv`. `together` has a row for each model that is also tested against all at once."""

    target: Target
    noun: str
    neighbours: int
    table: pd.DataFrame
    together: pd.DataFrame
    findings: tuple[Finding, ...]
    """One for each confound, and one more if a model fails against all together."""


@dataclass(frozen=True, kw_only=True)
class ControlledScores:
    """By model: the metric before and after matching, or within strata where nobody could be matched."""

    is_matched: bool
    subjects: int
    metric: str
    before: dict[str, float]
    after: dict[str, float]
    chance_before: float
    chance_after: float
    above_chance: tuple[str, ...]
    not_run: tuple[str, ...]
    fewer_classes: int | None
    """How many classes were left, if not all."""


@dataclass(frozen=True, kw_only=True)
class ControlFinding(Finding):
    too_few_matched: int | None
    """How many subjects matching left, if they were too few to train on."""
    compares_few: bool
    is_sign: bool
    scores: ControlledScores | None


@dataclass(frozen=True, kw_only=True)
class GapFinding(Finding):
    """By model: the correlation of the pairs' metrics with their gaps in the confound, and its p-value."""

    correlations: dict[str, tuple[float, float]]
