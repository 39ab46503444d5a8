"""Photic stimulation that only a channel marks, with a pulse for each flash or a level for each train."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from eegdx.data.cohort import Span
from eegdx.data.reading.source import Annotation, Samples, Source
from eegdx.data.reading.stretches import runs

_LABEL = re.compile(
    r"(?<![a-z])((ph|f)ot(ic|iq|isch|o[ _-]?e?st[iy]m)|((ph|f)oto?|flash(es)?|strobe?|ips|sli|eli|blitz)(?![a-z])"
    r"(?![ _-]?(diode|cell|sensor|pleth))|фото|фс\b)",
    re.IGNORECASE,
)
_NOISE_MULTIPLE = 8
_FEWEST_FLASHES = 6
_JITTER = 0.05
_SLOWEST_FLASH_SECONDS = 2.5
_FASTEST_HEARTBEAT_SECONDS = 0.4
_SHORTEST_LEVEL_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 30
_AFTERMATH_SECONDS = 1


def photic_spans(source: Source, labels: Sequence[str]) -> list[Span]:
    """From the first flash to the last, on the file's clock. The short pauses between trains are included."""
    spans: list[Span] = []
    for index, label in enumerate(labels):
        if _LABEL.search(label):
            sfreq = source.sfreq([index])
            samples = np.nan_to_num(source.read([index], 0, round(source.header.duration * sfreq))[0])
            trains = [Annotation(start, stop - start, "") for start, stop in _trains(samples, sfreq)]
            spans += [(train.onset, train.onset + train.duration) for train in source.on_the_clock(trains)]
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start - joined[-1][1] <= _LONGEST_PAUSE_SECONDS:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return [(start, stop + _AFTERMATH_SECONDS) for start, stop in joined]


def _trains(samples: Samples, sfreq: float) -> list[Span]:
    """An input that nothing is connected to holds noise, drift or mains, and gives no train."""
    length = max(round(sfreq), 2)
    if len(samples) < 2 * length:
        return []
    seconds = samples[: len(samples) // length * length].reshape(-1, length)
    noise = np.quantile(np.abs(seconds - np.median(seconds, axis=1, keepdims=True)).mean(axis=1), 0.1)
    sizes = np.abs(samples - np.median(samples))
    # A few spikes may be far larger than the flashes.
    height = np.sort(sizes[: seconds.size].reshape(seconds.shape).max(axis=1))[-min(3, len(seconds))]
    threshold = max(_NOISE_MULTIPLE * noise, height / 4)
    pulses = runs(sizes > threshold)
    flashes = list(_regular(pulses[:, 0], sfreq))
    if all(period > _FASTEST_HEARTBEAT_SECONDS * sfreq for _, _, period in flashes):
        flashes = []
    spans = [(first / sfreq, (last + period) / sfreq) for first, last, period in flashes]

    levels = pulses[pulses[:, 1] - pulses[:, 0] >= _SHORTEST_LEVEL_SECONDS * sfreq]
    if len(levels):
        # A level may code the rate, and fill most of the recording. Either way, the channel rests near 0.
        sizes = np.abs(samples - min(np.median(seconds, axis=1), key=abs))
        threshold = max(_NOISE_MULTIPLE * noise, height / 100)
        for start, stop in runs(sizes > threshold):
            if stop - start < _SHORTEST_LEVEL_SECONDS * sfreq or start < 2:
                continue
            rise = sizes[start : start + 3].max() - sizes[start - 2]
            if rise > np.median(sizes[start : start + length]) / 2:
                spans.append((start / sfreq, stop / sfreq))
    return spans


def _regular(onsets: np.ndarray, sfreq: float) -> Iterator[tuple[int, int, float]]:
    """The first and last onset, and the period, of each run of evenly spaced pulses. All are in samples."""
    periods = np.diff(onsets)
    is_even = np.abs(np.diff(periods)) <= 1 + _JITTER * periods[1:]
    for first, last in runs(is_even & (periods[1:] <= _SLOWEST_FLASH_SECONDS * sfreq)):
        if last - first + 2 >= _FEWEST_FLASHES:
            yield onsets[first], onsets[last + 1], float(periods[first:last].mean())
