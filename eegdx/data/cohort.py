"""A cohort as its tables describe it, before any signal is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.data.grouping import Grouping
from eegdx.data.target import Target

Span = tuple[float, float]


@dataclass(frozen=True)
class Trials:
    """The events that each give an epoch. `onsets` are on the file's clock, and the spans count from an event."""

    onsets: tuple[float, ...]
    window: Span
    baseline: Span | None


@dataclass(frozen=True)
class Recording:
    """One condition in one file. Spans are seconds from the file's start; `spans=None` is the whole file."""

    subject: str
    path: Path
    condition: str
    session: str = ""
    spans: tuple[Span, ...] | None = None
    bad_spans: tuple[Span, ...] = ()
    bad_channels: tuple[str, ...] = ()
    non_eeg_channels: tuple[str, ...] = ()
    line_freq: float | None = None
    recording_date: float | None = None
    """The date, equipment and filters that BIDS sidecars state, in the same form as in the file's `Header`."""
    equipment: str = ""
    prefilter: str = ""
    is_condition_assumed: bool = field(default=False, compare=False)
    """Whether `condition` is only the study's, since nothing in the cohort states one for this file."""
    stated_condition: str = ""
    """For a file to be scored: the condition in its name or events, if that is not the study's."""
    stated_channels: tuple[tuple[str, str], ...] = ()
    """The name and the reference of each channel in BIDS's channels.tsv. The next two are from its events.tsv."""
    joins: tuple[float, ...] = ()
    mixes_eyes: bool = False
    dataset: str = ""
    """The name of its cohort, in a study that joins several."""
    observation: str = ""
    """The id of the session or recording that has the label, if the label is not the subject's."""
    trials: Trials | None = None

    @property
    def owner(self) -> str:
        return self.observation or self.subject


@dataclass(frozen=True)
class Exclusion:
    """A file or a row that is left out. The reason names no path and no subject, because the report shows it."""

    subject: str
    path: Path | None
    reason: str
    condition: str = ""
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Its row in the user's table."""
    label: str = ""
    session: str = ""


@dataclass(frozen=True)
class Cohort:
    """`subjects` and `labels` are indexed by `Recording.owner`. Columns are float, or text with NaN for missing."""

    recordings: tuple[Recording, ...]
    subjects: pd.DataFrame
    labels: pd.Series
    target: Target
    conditions: tuple[str, ...]
    exclusions: tuple[Exclusion, ...] = field(default=())
    simulated: bool = False
    relations: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table of its `Grouping`."""
    unsettled: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each column's key, the subjects whose rows disagree. `subjects` holds the first of their values."""

    @property
    def grouping(self) -> Grouping:
        return Grouping.of(self.relations, self.labels)
