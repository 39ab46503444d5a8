"""Matches recordings by runs of landmarks. Sorting brings equal runs together, without a loop over pairs."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

BREAK = 2**15 - 1
"""The gap before the first landmark of an unbroken part."""

_RUN = 9
_KEY_GAPS = 6
_KEY_TICKS = 16
_NEIGHBOURS = 4
_GAP_TOLERANCE = 2
_HEIGHT_TOLERANCE = 3.0
_LEAST_SHARE = 0.1


class Signature(TypedDict):
    """`content` is a digest of the file and the part of it that was used; `landmarks` holds a text for each trace."""

    content: str
    landmarks: list[str]


def encode(landmarks: NDArray[np.float64]) -> str:
    """Encode landmarks as text.

    Each row holds the ticks since the previous landmark, and 100 times the log of its height.
    """
    return base64.b64encode(landmarks.round().astype("<i2").tobytes()).decode()


def matching_pairs(signatures: Sequence[Signature]) -> set[tuple[int, int]]:
    """Index pairs of the recordings with the same signal.

    Not every pair is listed, but enough to connect all copies.
    """
    by_content = defaultdict(list)
    for position, signature in enumerate(signatures):
        by_content[signature["content"]].append(position)
    pairs = {pair for positions in by_content.values() for pair in pairwise(positions)}
    for traces in zip(*(signature["landmarks"] for signature in signatures), strict=True):
        pairs |= _matching_traces([np.frombuffer(base64.b64decode(t), "<i2").reshape(-1, 2) for t in traces])
    return pairs


def matching_subjects(signature: Signature, signatures: Mapping[str, Sequence[Signature]]) -> list[str]:
    """The subjects of a study who have this signal among their recordings."""
    owners = [subject for subject, own in signatures.items() for _ in own]
    pairs = matching_pairs([signature, *(known for own in signatures.values() for known in own)])
    return sorted({owners[second - 1] for first, second in pairs if first == 0})


def shared_signals(signatures: Mapping[str, Sequence[Signature]], others: Sequence[Signature]) -> list[str]:
    """The subjects who have any of the other signals. A signature without landmarks matches by its content alone."""
    from scipy.cluster.hierarchy import DisjointSet

    owners = [subject for subject, parts in signatures.items() for _ in parts]
    everything = [*(part for parts in signatures.values() for part in parts), *others]
    if not owners or not others:
        return []
    n_traces = max(len(part["landmarks"]) for part in everything)
    padded = [
        Signature(content=part["content"], landmarks=[*part["landmarks"], *[""] * n_traces][:n_traces])
        for part in everything
    ]
    copies = DisjointSet(range(len(everything)))
    for pair in matching_pairs(padded):
        copies.merge(*pair)
    of_others = {copies[position] for position in range(len(owners), len(everything))}
    return sorted({owner for position, owner in enumerate(owners) if copies[position] in of_others})


def _matching_traces(traces: Sequence[NDArray[np.int16]]) -> set[tuple[int, int]]:
    landmarks = np.concatenate(traces)
    if len(landmarks) < _RUN:
        return set()
    lengths = np.array([len(trace) for trace in traces])
    owners = np.repeat(np.arange(len(traces), dtype=np.int32), lengths)
    gaps, heights = np.lib.stride_tricks.sliding_window_view(landmarks, _RUN, axis=0).swapaxes(0, 1)
    starts = np.flatnonzero(gaps.max(axis=1) < BREAK)
    keys = np.zeros(len(starts), np.int64)
    for column in range(_KEY_GAPS):
        keys = keys * 1021 + gaps[starts, column] // _KEY_TICKS
    order = np.argsort(keys, kind="stable")
    starts, keys = starts[order], keys[order]

    matches = []
    for distance in range(1, _NEIGHBOURS + 1):
        equal = np.flatnonzero(keys[distance:] == keys[:-distance])
        first, second = starts[equal], starts[equal + distance]
        same = (owners[first] != owners[second]) & _same_run(gaps[first], gaps[second], heights[first], heights[second])
        matches.append(np.column_stack([owners[first[same]], owners[second[same]]]))
    pairs, counts = np.unique(np.concatenate(matches), axis=0, return_counts=True)
    # A few shared seconds in two long recordings, such as an amplifier's test signal, do not make them one person's.
    runs = np.bincount(owners[starts], minlength=len(traces))
    return {(first, second) for first, second in pairs[counts >= _LEAST_SHARE * runs[pairs].min(axis=1)].tolist()}


def _same_run(
    gaps: NDArray[np.int16], other_gaps: NDArray[np.int16], heights: NDArray[np.int16], other_heights: NDArray[np.int16]
) -> NDArray[np.bool_]:
    on_time = np.abs(gaps - other_gaps).max(axis=1) <= _GAP_TOLERANCE
    in_proportion = (heights - other_heights).std(axis=1) <= np.minimum(_HEIGHT_TOLERANCE, heights.std(axis=1) / 4)
    # Calibration pulses and stimulators are periodic and the same for everyone, so only irregular runs count.
    irregular = (np.diff(np.sort(gaps, axis=1)) > 2 * _GAP_TOLERANCE).sum(axis=1) >= _RUN // 2 + 1
    return np.asarray(on_time & in_proportion & irregular)
