"""A person's evoked responses: the average of each kind of event, and the differences between those."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from eegdx.core.errors import UserError
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.epochs import Array

EVOKED_REGIONS = ("frontal", "central", "parietal")
"""Where the usual components are largest."""
_STANDARDS = ("standard", "standards", "std", "frequent", "nontarget", "non_target", "nontargets", "go")


class Wave(NamedTuple):
    """One event's average, less that of the event `minus` if there is one."""

    event: str
    minus: str = ""

    @property
    def name(self) -> str:
        return f"{self.event}-{self.minus}" if self.minus else self.event

    @property
    def spoken(self) -> str:
        return self.name.replace("-", " minus ").replace("_", " ")

    def of(self, recordings: Collection[CleanRecording]) -> Array:
        """Microvolts, as (channels, times)."""
        response = _average(recordings, self.event)
        return response - _average(recordings, self.minus) if self.minus else response


def waves_of(signal: SignalInfo, contrast: Sequence[str] = ()) -> list[Wave]:
    """Each event, then each less the standard. Without a name that tells, the first event is the standard."""
    events = signal.conditions
    if unknown := [name for name in contrast if name not in events]:
        raise UserError(f"features.contrast names {unknown[0]!r}, but the study's events are: {', '.join(events)}.")
    standard = next((name for name in events if name in _STANDARDS), events[0])
    differences = [Wave(*contrast)] if contrast else [Wave(name, standard) for name in events if name != standard]
    return [*map(Wave, events), *differences]


def _average(recordings: Collection[CleanRecording], event: str) -> Array:
    """Every trial counts the same, whichever run it is from."""
    runs = [recording for recording in recordings if recording.condition == event]
    return np.asarray(np.average([run_average(run) for run in runs], axis=0, weights=[run.n_epochs for run in runs]))


def run_average(recording: CleanRecording) -> Array:
    return recording.derived("average", 1, lambda: recording.epochs().mean(axis=0, dtype=float))
