"""The cache of everything that comes from one recording alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eegdx.core.io.cache import cache_array, is_cached
from eegdx.core.io.files import digest
from eegdx.data.cohort import Trials


@dataclass(frozen=True)
class SignalInfo:
    """What all epochs of a study share. Positions are metres in MNE's head frame; `band` is what the filters pass."""

    ch_names: tuple[str, ...]
    positions: tuple[tuple[float, float, float], ...]
    sfreq: float
    n_times: int
    band: tuple[float, float]
    conditions: tuple[str, ...]
    reference: str = "average"
    """`average`, `native`, or `bipolar` if the channels are pairs such as Fp1-F7."""
    tmin: float | None = None
    """For epochs that are locked to events: the time of the first sample, in seconds from the event."""
    baseline: tuple[float, float] | None = None
    """For such epochs: the seconds whose mean was subtracted."""

    @property
    def is_evoked(self) -> bool:
        return self.tmin is not None

    @property
    def times(self) -> NDArray[np.float64]:
        return (self.tmin or 0.0) + np.arange(self.n_times, dtype=float) / self.sfreq

    def locked_to(self, trials: Trials) -> Self:
        """As in MNE, a window runs from the sample nearest its start to that nearest its stop, both included."""
        first, last = (round(time * self.sfreq) for time in trials.window)
        tmin, baseline = first / self.sfreq, trials.baseline
        if baseline and baseline[0] == trials.window[0]:
            baseline = (tmin, baseline[1])
        return replace(self, n_times=last - first + 1, tmin=tmin, baseline=baseline)

    def trial_limits(self, sfreq: float) -> tuple[int, int]:
        """A trial's first and last sample, counted from its event, in a file of this rate."""
        return round(self.times[0] * sfreq), round(self.times[-1] * sfreq)

    def between(self, start: float, stop: float) -> NDArray[np.bool_]:
        """Which samples of an epoch lie from one time to another, both included."""
        return (self.times >= start - 1e-9) & (self.times <= stop + 1e-9)

    @property
    def is_bipolar(self) -> bool:
        return self.reference == "bipolar"

    @property
    def n_chans(self) -> int:
        return len(self.ch_names)


@dataclass(frozen=True)
class CleanRecording:
    """A cache entry. Its folder is named by the file's content and the cleaning settings."""

    folder: Path
    condition: str
    n_epochs: int
    marks: str = ""
    """A digest of the channels and stretches that files beside the signal mark as bad.

    It also covers the corrections that reading made, such as a rebuilt reference. A study that was stored
    before a correction existed is thus out of date for exactly the files that need it.
    """

    def epochs(self) -> NDArray[np.float32]:
        """A read-only memory map of shape (n_epochs, n_chans, n_times), in microvolts and in order of time."""
        epochs: NDArray[np.float32] = np.load(self.folder / "epochs.npy", mmap_mode="r")
        return epochs

    def derived_path(self, name: str, settings: Any) -> Path:
        return self.folder / f"{name}-{digest(settings)}.npy"

    def derived(self, name: str, settings: Any, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """An array computed from this recording alone, once for each value of `settings` (plain data)."""
        if not is_cached(path := self.derived_path(name, settings)):
            cache_array(path, compute())
        array: NDArray[Any] = np.load(path)
        return array
