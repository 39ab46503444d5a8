"""From events to the seconds that belong to a condition."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from eegdx.data.cohort import Span
from eegdx.data.layouts.names import EYES, condition_name
from eegdx.data.reading.formats import blaming_the_file, open_source
from eegdx.data.reading.source import Annotation
from eegdx.data.reading.stretches import skipped_spans
from eegdx.data.settings import Block
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import as_numbers, fold

_NAME_COLUMNS = ("trial_type", "value", "event_type", "type", "description")


@dataclass(frozen=True)
class Event:
    """Datasets differ in the column that names an event, so it goes by every name that it has."""

    onset: float
    duration: float
    names: tuple[str, ...]

    @property
    def lasts(self) -> bool:
        """Formats that have no durations give each marker the length of one sample."""
        return self.duration > 0.1

    def is_called(self, *patterns: str | int) -> bool:
        return any(_fits(name, str(pattern)) for pattern in patterns for name in self.names)


@functools.lru_cache(4096)
def _fits(name: str, pattern: str) -> bool:
    eyes = condition_name(pattern) in EYES and condition_name(name) == condition_name(pattern)
    return eyes or fnmatchcase(name, fold(pattern).replace("[", "[[]"))


def table_events(sheet: pd.DataFrame) -> list[Event]:
    onsets = as_numbers(sheet[find_column(sheet, "onset")])
    duration = find_column(sheet, "duration")
    durations = as_numbers(sheet[duration]).fillna(0) if duration else [0.0] * len(sheet)
    names = [sheet[column] for name in _NAME_COLUMNS if (column := find_column(sheet, name))]
    return [
        Event(onset, length, tuple(map(fold, called)))
        for onset, length, *called in zip(onsets, durations, *names, strict=True)
        if not math.isnan(onset)
    ]


def file_events(path: Path) -> list[Event]:
    source = open_source(path)
    with blaming_the_file():
        # BrainVision puts a marker's type before its name, as in `Stimulus/S  2`.
        return [
            Event(onset, length, (fold(text), fold(text.split("/")[-1])))
            for onset, length, text in source.annotations()
        ]


def block_spans(events: Sequence[Event], block: Block) -> tuple[Span, ...]:
    """A block that nothing ends runs to infinity, which is the end of the file."""
    stops = block.stop if isinstance(block.stop, tuple) else (block.stop,)
    ends = [event.onset for event in events if not stops or event.is_called(*stops)]
    spans: list[Span] = []
    for event in sorted((event for event in events if event.is_called(block.start)), key=lambda event: event.onset):
        start = event.onset
        end = min((end for end in ends if end > start), default=math.inf)
        if not stops and event.lasts:
            end = start + event.duration
        elif not stops and block.seconds:
            end = math.inf
        end = min(end, start + (block.seconds or math.inf))
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif end > 0:
            spans.append((max(start, 0.0), end))
    return tuple(spans)


def bad_spans(events: Sequence[Event], words: Sequence[str]) -> tuple[Span, ...]:
    return tuple(skipped_spans([Annotation(each.onset, each.duration, " ".join(each.names)) for each in events], words))
