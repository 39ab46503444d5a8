"""Microstates, with maps that are learned from training subjects and shared by everyone they are applied to."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import UserError
from eegdx.data.store import CleanRecording
from eegdx.features.epochs import Array
from eegdx.features.family import Feature, LearnedFamily
from eegdx.features.layout import Layout

_MOST_ITERATIONS = 100
_TOLERANCE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Microstates(LearnedFamily):
    """Each state's coverage, occurrence and duration, and the probability of each transition between two samples.

    The states come from polarity-invariant k-means on peaks of the global field power, in each fold's training
    subjects. A sample takes its nearest peak's state.
    """

    name: ClassVar[str] = "microstates"
    view: ClassVar[str] = "microstates"

    n_states: int = 4
    """The number of states, from 2 to 26."""
    n_peaks: int = 10_000
    """How many peaks are clustered, in equal shares from the training subjects."""
    n_starts: int = 10
    """How often k-means starts from random maps. The best fit is kept."""

    def __post_init__(self) -> None:
        if not 2 <= self.n_states <= min(len(ascii_uppercase), self.n_peaks) or self.n_starts < 1:
            raise UserError(
                f"Microstates cannot find {self.n_states} states in {self.n_peaks} peaks from {self.n_starts} starts. "
                "Set n_states from 2 to 26, n_peaks above it and n_starts to 1 or more."
            )

    def features(self, layout: Layout) -> list[Feature]:
        states = ascii_uppercase[: self.n_states]
        few = layout.signal.n_chans <= self.n_states
        absent = f"{self.n_states} microstates need more than {self.n_states} channels" if few else ""
        if layout.signal.is_bipolar:
            absent = "microstates are maps of electrodes, and the channels are bipolar pairs"
        measures = [
            (f"microstate_{name}.{state}", f"{name} of microstate {state}", unit)
            for name, unit in (("coverage", "fraction"), ("occurrence", "per s"), ("duration", "s"))
            for state in states
        ] + [
            (f"microstate_transition.{a}-{b}", f"probability that microstate {b} follows {a}", "probability")
            for a in states
            for b in states
        ]
        return [Feature(*measure, absent=absent) for measure in measures]

    def prepare(self, recording: CleanRecording, layout: Layout) -> None:
        _peaks(recording)

    def fit(self, subjects: Sequence[Sequence[CleanRecording]], layout: Layout, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        shares = []
        for recordings in subjects:
            maps = np.concatenate([_peaks(recording)[:, 2:] for recording in recordings])
            share = maps[rng.permutation(len(maps))[: -(-self.n_peaks // len(subjects))]]
            if len(share):
                # Each subject's maps are scaled, so that those with larger amplitudes do not count for more.
                shares.append(share / np.median(np.linalg.norm(share, axis=1)))
        if sum(map(len, shares)) < self.n_states:
            raise UserError("The training recordings are flat, so they have no microstates. Leave that family out.")
        peaks = np.concatenate(shares)
        _, maps = max((_cluster(peaks, self.n_states, rng) for _ in range(self.n_starts)), key=lambda fit: fit[0])
        return _ordered(maps.astype(float), peaks, layout)

    def apply(self, learned: Array, recording: CleanRecording, layout: Layout) -> Array:
        states = backfit(learned, recording, layout.signal.n_times)
        return sequence_parameters(states, self.n_states, layout.signal.sfreq)


def backfit(maps: Array, recording: CleanRecording, n_times: int) -> NDArray[np.int64]:
    """The state of each sample as (epochs, times); -1 throughout an epoch that has no peak."""
    peaks = _peaks(recording)
    epoch, sample = peaks[:, :2].T.astype(int)
    states = np.full((recording.n_epochs, n_times), -1)
    if len(peaks):
        first = np.diff(epoch, prepend=-1) > 0
        starts = np.where(first, 0, (sample + np.roll(sample, 1)) // 2 + 1)
        ends = np.where(np.roll(first, -1), n_times, np.roll(starts, -1))
        labels = np.abs(peaks[:, 2:] @ maps.T).argmax(axis=1)
        states[epoch[first]] = np.repeat(labels, ends - starts).reshape(-1, n_times)
    return states


def sequence_parameters(states: NDArray[np.int64], n_states: int, sfreq: float) -> Array:
    """Each epoch's coverage, occurrence and duration by state, and its transitions from one sample to the next."""
    n_epochs, n_times = states.shape
    cells = np.arange(n_epochs)[:, None] * n_states + np.maximum(states, 0)
    steps = np.bincount((cells[:, :-1] * n_states + np.maximum(states[:, 1:], 0)).ravel(), None, n_epochs * n_states**2)
    steps = steps.reshape(n_epochs, n_states, n_states)
    samples = steps.sum(axis=1) + (states[:, :1] == np.arange(n_states))
    visits = samples - steps.diagonal(axis1=1, axis2=2)
    transitions = (steps / steps.sum(axis=2, keepdims=True)).reshape(n_epochs, -1)
    values = np.hstack([samples / n_times, visits * sfreq / n_times, samples / visits / sfreq, transitions])
    return np.where(states[:, :1] < 0, np.nan, values)


def _peaks(recording: CleanRecording) -> NDArray[np.float32]:
    """A row for each peak of the global field power: its epoch, its sample, then its map in the average reference."""

    def find() -> NDArray[np.float32]:
        rows = []
        for number, epoch in enumerate(recording.epochs()):
            maps = np.asarray(epoch - epoch.mean(axis=0))
            power = np.einsum("ct,ct->t", maps, maps)
            samples = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
            rows.append(np.column_stack([np.full(len(samples), number), samples, maps.T[samples]]).astype(np.float32))
        return np.concatenate(rows)

    return recording.derived("field-power-peaks", 1, find)


def _cluster(peaks: NDArray[np.float32], n_states: int, rng: np.random.Generator) -> tuple[float, NDArray[np.float32]]:
    """The variance explained and the unit maps, from one random start."""
    maps = peaks[rng.choice(len(peaks), n_states, replace=False)]
    explained = 0.0
    for _ in range(_MOST_ITERATIONS):
        maps /= np.linalg.norm(maps, axis=1, keepdims=True)
        activation = maps @ peaks.T
        strength = np.abs(activation)
        activation *= strength == strength.max(axis=0)
        before, explained = explained, float(np.square(activation).sum(dtype=float))
        if explained - before < _TOLERANCE * explained:
            break
        # One step of power iteration towards each cluster's first principal component, which ignores polarity.
        maps = np.where(activation.any(axis=1, keepdims=True), activation @ peaks, maps)
    return explained, maps / np.linalg.norm(maps, axis=1, keepdims=True)


def _ordered(maps: Array, peaks: NDArray[np.float32], layout: Layout) -> Array:
    """First the best matches to the classic maps A to D, then any others by the variance that they explain."""
    from scipy.optimize import linear_sum_assignment

    # Gradients towards the right front (A), the left front (B), the front (C) and the fronto-central scalp (D).
    classic = np.array([[1, 1, 0], [-1, 1, 0], [0, 1, 0], [0, 0.5, 1]])[: len(maps)] @ layout.scalp.directions.T
    classic -= classic.mean(axis=1, keepdims=True)
    classic /= np.linalg.norm(classic, axis=1, keepdims=True)
    matched = linear_sum_assignment(np.abs(classic @ maps.T), maximize=True)[1].tolist()
    others = [state for state in np.argsort(-np.square(peaks @ maps.T).sum(axis=0)) if state not in matched]
    return maps[matched + others]
