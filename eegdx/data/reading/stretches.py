"""Finds the unbroken stretches of a file that are used. No filter or epoch crosses the end of one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eegdx.data.cohort import Span
from eegdx.data.reading.source import Piece, Samples

_DROPOUT_SECONDS = 0.25
_FILLED_SECONDS = 0.02
_GAP_COST_SECONDS = 2
_MOST_LOST_SHARE = 0.05


class Part(NamedTuple):
    """Unbroken signal, with the number in the file of its first sample."""

    start: int
    samples: Samples

    def where(self, usable: NDArray[np.bool_]) -> list["Part"]:
        return [Part(self.start + first, self.samples[:, first:last]) for first, last in runs(usable).tolist()]


def sample_ranges(
    pieces: Sequence[Piece], wanted: Sequence[Span] | None, unwanted: Iterable[Span], sfreq: float
) -> list[tuple[int, int]]:
    """The sample ranges of the wanted spans minus the unwanted ones, split at every pause and join."""
    spans = _without([(-math.inf, math.inf)] if wanted is None else _disjoint(wanted), unwanted)
    ranges = []
    for onset, start, stop in pieces:
        for begin, end in spans:
            first, last = max(begin - onset + start, start), min(end - onset + start, stop)
            if first < last:
                ranges.append((round(first * sfreq), round(last * sfreq)))
    return ranges


def event_samples(pieces: Sequence[Piece], onsets: Sequence[float], sfreq: float) -> list[int]:
    """The stored sample nearest to each onset on the file's clock. An onset in a pause has none."""
    times, samples = np.array(onsets, float), []
    for onset, start, stop in pieces:
        stored = times - onset + start
        samples += np.round(stored[(stored >= start) & (stored < stop)] * sfreq).astype(int).tolist()
    return samples


def unseen_joins(pieces: Sequence[Piece], onsets: Iterable[float], sfreq: float) -> list[Span]:
    """Empty spans at the marked joins that lie inside a piece. A mark can lie half-way between two samples."""
    joins = sorted({math.ceil(onset * sfreq - 0.01) / sfreq for onset in onsets})
    margin = 1.5 / sfreq
    return [(t, t) for t in joins if any(p.onset + margin < t < p.onset + p.stop - p.start - margin for p in pieces)]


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


def gappy_rows(blocks: Sequence[Samples], sfreq: float, spared: NDArray[np.bool_], most: int) -> NDArray[np.bool_]:
    """The rows to give up, because cutting out their missing samples would cost too much of all the others.

    A row that is mostly missing is always given up. Other rows are if there are at most `most`, and none is `spared`.
    """
    n_missing, costs, total = np.zeros(len(spared)), np.zeros(len(spared)), 0
    for block in blocks:
        total += block.shape[1]
        if (missing := ~np.isfinite(block)).any():
            # Samples that all rows lack are a dropout, and the fault of none.
            missing[:, missing.all(axis=0)] = False
            n_missing += missing.sum(axis=1)
            costs += np.array([len(runs(row)) for row in missing]) * _GAP_COST_SECONDS * sfreq
    lost = n_missing > total / 2
    costly = lost | ((n_missing + costs > max(_MOST_LOST_SHARE * total, 2 * _GAP_COST_SECONDS * sfreq)) & ~spared)
    return costly if costly.sum() <= most else lost


def fill_short_gaps(samples: Samples, sfreq: float) -> bool:
    """Draw a line across each gap of a few samples in a single row, in place. Returns whether there was one."""
    missing = ~np.isfinite(samples)
    if not missing.any():
        return False
    longest, dropout, is_filled = max(_FILLED_SECONDS * sfreq, 1), np.asarray(missing.all(axis=0)), False
    for row, gaps in zip(samples, missing, strict=True):
        for start, stop in runs(gaps):
            if stop - start <= longest and start > 0 and stop < len(row) and not dropout[start:stop].any():
                row[start - 1 : stop + 1] = np.linspace(row[start - 1], row[stop], stop - start + 2)
                is_filled = True
    return is_filled


def live_parts(part: Part, sfreq: float) -> list[Part]:
    """Cut out padding and dropouts, where every channel stands still, and samples that are not numbers.

    Beside an offset of millivolts, a step to zero would ring through the filters for seconds.
    """
    samples = part.samples
    usable = np.asarray(np.isfinite(samples).all(axis=0))
    for start, stop in runs((samples[:, 1:] == samples[:, :-1]).all(axis=0)):
        at_edge = start == 0 or stop == len(usable) - 1
        if stop - start >= (2 if at_edge else _DROPOUT_SECONDS * sfreq):
            usable[start : stop + 1] = False
    return part.where(usable)


def runs(mask: np.ndarray) -> np.ndarray:
    """The start and the stop of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
