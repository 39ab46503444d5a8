"""A cohort as its tables describe it, before any signal is read."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from eegdx.data.target import Target

Span = tuple[float, float]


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


@dataclass(frozen=True)
class Exclusion:
    """A file or a row that is left out. The reason names no path and no subject, because the report shows it."""

    subject: str
    path: Path | None
    reason: str
    condition: str = ""


@dataclass(frozen=True)
class Cohort:
    """`subjects` and `labels` are indexed by subject id (text). Columns are float, or text with NaN for missing."""

    recordings: tuple[Recording, ...]
    subjects: pd.DataFrame
    labels: pd.Series
    target: Target
    conditions: tuple[str, ...]
    exclusions: tuple[Exclusion, ...] = field(default=())
    simulated: bool = False
