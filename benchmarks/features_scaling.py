"""Time and peak memory of the GSTS table for 8 and for 80 recordings, each from an empty cache, on one thread.

Run as `python -m benchmarks.features_scaling`. The recordings are noise: 129 channels, 30 s at 250 Hz. Time is CPU
time. Memory is the peak that Python and NumPy allocate (tracemalloc), in a second pass because tracing slows the work.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.data.target import Target
from eegdx.features import FeatureSet

FEATURES = FeatureSet(preset="gsts")


@contextmanager
def cohort(n_recordings: int) -> Iterator[Dataset]:
    montage = mne.channels.make_standard_montage("GSN-HydroCel-129")
    channels = mne.create_info(montage.ch_names, 250, "eeg").set_montage(montage)["chs"]
    positions = tuple(tuple(channel["loc"][:3].tolist()) for channel in channels)
    signal = SignalInfo(tuple(montage.ch_names), positions, 250.0, 500, (1.0, 45.0), ("eyes_closed",))
    rng, recordings = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as cache:
        for number in range(n_recordings):
            folder = Path(cache, f"{number:03}")
            folder.mkdir()
            np.save(folder / "epochs.npy", rng.standard_normal((15, 129, 500), np.float32).cumsum(axis=-1))
            recordings[folder.name] = (CleanRecording(folder, "eyes_closed", 15),)
        labels = pd.Series(0.0, index=list(recordings))
        yield Dataset(labels, pd.DataFrame(index=labels.index), recordings, Target("none", "regression", ()), signal)


def measure(n_recordings: int) -> tuple[float, float, float, float]:
    """Seconds to fit the maps, seconds for the rest, peak MB, and the table's MB."""
    with cohort(n_recordings) as data:
        start = time.process_time()
        for (recording,) in data.recordings.values():
            FEATURES.prepare(recording, data.signal)
        prepared = time.process_time()
        fitted = FEATURES.fit(data, 0)
        fitting = time.process_time() - prepared
        fitted.table(data)
        rest = time.process_time() - start - fitting
    with cohort(n_recordings) as data:
        tracemalloc.start()
        table = FEATURES.fit(data, 0).table(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return fitting, rest, peak / 1e6, table.to_numpy().nbytes / 1e6


def main() -> None:
    measure(1)  # Imports and the index are paid for once.
    results = {n_recordings: measure(n_recordings) for n_recordings in (8, 80)}
    for n_recordings, (fitting, rest, peak, table) in results.items():
        print(
            f"{n_recordings} recordings: {rest:.2f} s, and {fitting:.2f} s for the microstate maps; "
            f"peak {peak:.1f} MB, of which the table is {table:.1f} MB"
        )
    few, many = results.values()
    print(f"Ten times as many: {many[1] / few[1]:.1f}× the time ({sum(many[:2]) / sum(few[:2]):.1f}× with the maps)")
    print(f"Peak memory grows by {many[2] - few[2]:.1f} MB, and the table by {many[3] - few[3]:.1f} MB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
