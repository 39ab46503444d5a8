"""A conclusion as data. It holds no sentence, and nothing of a single person."""

from dataclasses import dataclass
from typing import Literal

from eegdx.data.target import Target

Grade = Literal["not_shown", "confounded", "doubtful", "partial", "supported", "replicated", "not_replicated"]
FAVOURABLE: tuple[Grade, ...] = ("supported", "replicated")
Test = Literal[
    "chance", "separable", "covariates", "setup", "pair", "within_diagnoses", "within_people", "across_sites", "site"
]
PARTS: tuple[Test, ...] = ("pair", "within_diagnoses", "within_people", "across_sites", "site")
"""The tests of a part of the claim. One that fails makes a study's grade `partial`."""
Sweep = Literal["apart", "overlapping"]
"""Whether the subjects who rank a sweep's trials are apart from all test subjects, or are tested in other folds."""
Action = Literal[
    "recruit",
    "test_more",
    "rethink",
    "widen",
    "match",
    "record_alike",
    "recruit_unexposed",
    "fill_in",
    "add_sites",
    "inspect_site",
    "test_elsewhere",
    "train_across_labs",
    "calibrate",
    "exclude_overlap",
]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One test's result. A field that does not apply to the test keeps its default."""

    test: Test
    passed: bool
    names: tuple[str, ...] = ()
    """What was tested: covariates, signs of the set-up, two classes, the column of diagnoses, or sites."""
    p_value: float | None = None
    r: float | None = None
    """The partial correlation of the model's outputs with the target."""
    people: int = 0
    """How many the test used. For `separable`, the rows that share their value with a row of another label."""
    too_few: bool = False
    """Whether it failed only because too few people were left to run it."""
    score: float | None = None
    """For a site: the AUC there, or the correlation if the target is a rating."""


@dataclass(frozen=True, kw_only=True)
class Removal:
    """What is taken out of the signals to clear a sign of the set-up: the gain, and all above `top_hz` if it is set."""

    top_hz: float | None = None
    adjusted: tuple[str, ...] = ()
    """The signs whose causes no filter is sure to remove, such as mains. They are also adjusted for as measured."""


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """How the covariates entered the tests."""

    names: tuple[str, ...] = ()
    zero_if_blank: tuple[str, ...] = ()
    """Those, such as a dose, that a whole class lacks. They count as 0 there."""
    mostly_unknown: tuple[str, ...] = ()
    """Those that most rows lack. They are adjusted for only where they are known."""
    incomplete: tuple[str, ...] = ()
    """Those that some rows lack. These rows, `left_out` in all, are in no adjusted test."""
    left_out: int = 0


@dataclass(frozen=True, kw_only=True)
class NextStep:
    action: Action
    people: int | None = None
    """How many more to recruit, how many to test elsewhere, or how many rows to fill in."""
    sites: int | None = None
    names: tuple[str, ...] = ()
    """The covariates, signs or site that it concerns."""
    group: str | None = None
    """For `match`: the class to recruit, with the `category` or the `span` of values that they should have."""
    category: str | None = None
    span: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """A headline metric with its 95% interval. An evaluation has the model's metric in its own study as `home`."""

    metric: str
    value: float | None
    low: float | None
    high: float | None
    home: float | None


@dataclass(frozen=True, kw_only=True)
class Elsewhere:
    """One of a study's evaluations."""

    name: str
    grade: Grade


@dataclass(frozen=True, kw_only=True)
class Primary:
    """The model that a study's conclusion is about."""

    model: str
    planned: tuple[str, ...]
    """What was primary, or named as such, before the study had results."""
    is_first_listed: bool = False
    """Whether it is primary only for being the first of several."""

    @property
    def is_late(self) -> bool:
        return self.model not in self.planned


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    grade: Grade
    model: str
    target: Target
    findings: tuple[Finding, ...]
    deciding: Finding
    """The first test that failed, or the one against the covariates if none did."""
    next_step: NextStep
    adjustment: Adjustment = Adjustment()
    signs: tuple[str, ...] = ()
    """The signs of the set-up, measured in the signals, that go with the target."""
    removal: Removal | None = None
    """Set if the signs were put to the test."""
    transfer: Transfer | None = None
    """Set for an evaluation."""
    absent_classes: tuple[str, ...] = ()
    """The study's classes that an evaluation's cohort lacks."""
    home_grade: Grade | None = None
    """For a study with `evaluations`: its grade without them, to which the findings belong."""
    evaluations: tuple[Elsewhere, ...] = ()
    ungraded_evaluations: int = 0
    """How many more evaluations the model has had, which have no grade."""
    primary: Primary | None = None
    """The study's. In an evaluation, `model` may be another."""
    sweep: Sweep | None = None
    """Set for a study that is one trial of a sweep."""
    score: Transfer | None = None
    """A study's pooled metric."""
    worst_site: Finding | None = None
    caveats: tuple[str, ...] = ()
    simulated: bool = False
    may_overlap: bool = False
    """For an evaluation: whether the people who trained the model could not be looked for, as with an export."""
    is_guessing: bool = False
    """For an evaluation: whether the predicted classes or values are not shown to beat a guess."""

    @property
    def cleared_signs(self) -> tuple[str, ...]:
        is_cleared = any(finding.test == "setup" and finding.passed for finding in self.findings)
        return self.signs if is_cleared else ()
