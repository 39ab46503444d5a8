"""From events to the seconds that belong to a condition."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.data.cohort import Span
from eegdx.data.layouts.names import condition_name
from eegdx.data.reading.formats import blaming_the_file, open_source
from eegdx.data.reading.marks import EYES, eye_state, is_join, skipped_spans
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Annotation
from eegdx.data.settings import Block
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import as_numbers, fold, value_key

_NAME_COLUMNS = ("trial_type", "value", "event_type", "type", "description")
_FEWEST_TICKS = 10
_SLOWEST_TICK_SECONDS = 5


@dataclass(frozen=True)
class Event:
    """An event with all of its names, since datasets differ in which column holds the name."""

    onset: float
    duration: float
    names: tuple[str, ...]

    @property
    def lasts(self) -> bool:
        """Whether it has a real duration. Formats without durations give each marker the length of one sample."""
        return self.duration > 0.1

    def is_called(self, *patterns: str | int) -> bool:
        return any(_fits(name, str(pattern)) for pattern in patterns for name in self.names)


@functools.lru_cache(4096)
def _fits(name: str, pattern: str) -> bool:
    eyes = condition_name(pattern) in EYES and condition_name(pattern) in (condition_name(name), eye_state(name))
    is_code = isinstance(value_key(name), float) and value_key(name) == value_key(pattern)
    return eyes or is_code or fnmatchcase(name, fold(pattern).replace("[", "[[]"))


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


def file_events(path: Path, reading: Reading, with_triggers: bool = False, as_instants: bool = False) -> list[Event]:
    """In a file of trials, an event starts with its trial, or with `as_instants` at that trial's time zero."""
    source = open_source(path, reading)
    delay = source.event_delay if as_instants else 0.0
    with blaming_the_file():
        # BrainVision puts a marker's type before its name, as in `Stimulus/S  2`.
        return [
            Event(onset + delay, length, (fold(text), fold(text.split("/")[-1])))
            for onset, length, text in (*source.annotations(), *(source.triggers() if with_triggers else ()))
        ]


def block_spans(events: Sequence[Event], block: Block) -> tuple[Span, ...]:
    """The spans of a block, in seconds. If nothing ends one, its end is infinity, which means the end of the file."""
    starts, stops = block.starts, block.stop if isinstance(block.stop, tuple) else (block.stop,)
    marks = sorted((event for event in events if event.is_called(*starts)), key=lambda event: event.onset)
    ends = [event.onset for event in events if not stops or event.is_called(*stops)]
    spans: list[Span] = []
    for event in marks:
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
    if block.seconds or any(mark.lasts for mark in marks) or not set(stops) <= set(EYES):
        return tuple(spans)
    onsets = np.unique([mark.onset for mark in marks])
    return tuple(
        each
        for start, end in spans
        for each in _while_ticking(onsets[(onsets >= start) & (onsets < end)], (start, end))
    )


def _while_ticking(onsets: NDArray[np.float64], span: Span) -> list[Span]:
    """Cut a span to the time in which its marker repeats.

    Some datasets repeat the marker of a state about every second, and never mark its end.
    """
    if len(onsets) < _FEWEST_TICKS or (tick := float(np.quantile(np.diff(onsets), 0.75))) > _SLOWEST_TICK_SECONDS:
        return [span]
    bouts = np.split(onsets, np.flatnonzero(np.diff(onsets) > 4 * tick) + 1)
    return [(float(bout[0]), min(float(bout[-1]) + tick, span[1])) for bout in bouts]


def joins(events: Sequence[Event]) -> tuple[float, ...]:
    return tuple(event.onset for event in events if any(map(is_join, event.names)))


def eyes_marked(events: Sequence[Event]) -> list[str]:
    return [name for name in EYES if any(event.is_called(name) for event in events)]


def bad_spans(events: Sequence[Event], words: Sequence[str]) -> tuple[Span, ...]:
    return tuple(skipped_spans([Annotation(each.onset, each.duration, " ".join(each.names)) for each in events], words))
