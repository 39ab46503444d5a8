"""Which samples of a file are used: unbroken stretches, which no filter and no epoch may leave."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eegdx.data.cohort import Span
from eegdx.data.reading.source import Annotation, Piece, Samples

_STARTS = re.compile(r"(?<![a-z])(start|begin|on\b)", re.IGNORECASE)
_ENDS = re.compile(r"(?<![a-z])(end|stop|off\b)", re.IGNORECASE)
_DROPOUT_SECONDS = 0.25


def skipped_spans(annotations: Sequence[Annotation], words: Iterable[str]) -> Iterator[Span]:
    """Clinics mark a procedure with instants (`HV start`, `Photic 6 Hz`, `HV end`) as often as with a duration."""
    for word in words:
        pattern = re.compile(rf"(?<![a-z]){re.escape(word)}", re.IGNORECASE)
        marks = sorted(note for note in annotations if pattern.search(note.text))
        yield from ((note.onset, note.onset + note.duration) for note in marks)
        if word.lower() != "bad":
            # BrainVision gives an instant the length of one sample.
            yield from _between_marks(note for note in marks if note.duration < 0.1)


def _between_marks(marks: Iterable[Annotation]) -> Iterator[Span]:
    opened: Span | None = None
    for mark in marks:
        first, last = opened or (mark.onset, mark.onset)
        if _ENDS.search(mark.text):
            yield first, mark.onset
            opened = None
        else:
            opened = first, math.inf if _STARTS.search(mark.text) else max(last, mark.onset)
    if opened:
        yield opened


def sample_ranges(
    pieces: Sequence[Piece], wanted: Sequence[Span] | None, unwanted: Iterable[Span], sfreq: float
) -> list[tuple[int, int]]:
    """The wanted spans less the unwanted, parted at every pause and join, as ranges of the stored samples."""
    spans = _without([(-math.inf, math.inf)] if wanted is None else _disjoint(wanted), unwanted)
    ranges = []
    for onset, start, stop in pieces:
        for begin, end in spans:
            first, last = max(begin - onset + start, start), min(end - onset + start, stop)
            if first < last:
                ranges.append((round(first * sfreq), round(last * sfreq)))
    return ranges


def _disjoint(spans: Iterable[Span]) -> Iterator[Span]:
    reached = -math.inf
    for start, stop in sorted(spans):
        if stop > reached:
            yield max(start, reached), stop
            reached = stop


def _without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    ordered = sorted(holes)
    kept = []
    for start, stop in spans:
        for first, last in ordered:
            if first < stop and last > start:
                kept.append((start, first))
                start = last
        kept.append((start, stop))
    return [(start, stop) for start, stop in kept if start < stop]


def live_parts(samples: Samples, sfreq: float) -> list[Samples]:
    """Cut out padding and dropouts, where every channel stands still, and samples that are not numbers.

    Beside an offset of millivolts, a step to zero would ring through the filters for seconds.
    """
    finite = np.isfinite(samples)
    # A channel that is mostly missing is a bad channel, and no reason to lose the others.
    lost = finite.mean(axis=1) < 0.5
    samples[lost] = 0
    usable = finite[~lost].all(axis=0)
    for start, stop in _runs((samples[:, 1:] == samples[:, :-1]).all(axis=0)):
        at_edge = start == 0 or stop == len(usable) - 1
        if stop - start >= (2 if at_edge else _DROPOUT_SECONDS * sfreq):
            usable[start : stop + 1] = False
    return [samples[:, start:stop] for start, stop in _runs(usable)]


def _runs(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
