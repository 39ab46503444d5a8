"""Loose electrodes planted in real recordings, as eegdx and pyprep find them.

Usage: python -m benchmarks.faults FOLDER..., after `pip install pyprep`. Five EDF files of each folder are used.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import mne
import numpy as np
from pyprep import NoisyChannels

from eegdx.data.cleaning import BadChannels, Cleaning
from eegdx.data.cleaning.bad_channels import in_seconds, loose_electrodes
from eegdx.data.cleaning.filters import filtered
from eegdx.data.ingest import plan_signal
from eegdx.data.reading import Reading
from eegdx.data.reading.scalp import Scalp
from tests.recordings import cohort_of

SIZES = (0, 3, 4, 10)
"""Of the noise on C3, in multiples of the median channel's amplitude. With 0, the recording is left as it is."""


def recordings(folder):
    paths = sorted(path for path in Path(folder).rglob("*.edf") if "TASK" not in path.name)
    cohort = cohort_of(paths[:: len(paths) // 5][:5])
    signal = plan_signal(cohort, Reading(), Cleaning())
    for recording in cohort.recordings:
        scalp = Scalp(recording, Reading(), signal)
        samples = scalp.weights @ max((part.samples for part in scalp.read(scalp.blocks[0])), key=np.size)
        yield filtered(samples, scalp.sfreq, signal.band, (), "fir"), scalp.sfreq, scalp.names


def pink_noise(rng, length, sfreq):
    gains = np.maximum(np.fft.rfftfreq(length, 1 / sfreq), 1) ** -0.5
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * gains, length)
    return noise / noise.std()


def by_eegdx(samples, sfreq, names):
    return set(np.array(names)[loose_electrodes(in_seconds([samples], sfreq), sfreq, BadChannels())])


def by_pyprep(samples, sfreq, names):
    """One pass without RANSAC, against the median, which is where its robust reference starts."""
    raw = mne.io.RawArray(1e-6 * (samples - np.median(samples, axis=0)), mne.create_info(names, sfreq, "eeg"))
    channels = NoisyChannels(raw, random_state=0, ransac=False)
    channels.find_all_bads()
    return set(channels.get_bads())


def main(folders):
    mne.set_log_level("error")
    rng, counts, seconds = np.random.default_rng(0), Counter(), Counter()
    sample = [recording for folder in folders for recording in recordings(folder)]
    for samples, sfreq, names in sample:
        usual = np.median((samples - samples.mean(axis=0)).std(axis=1))
        for size in SIZES:
            spoilt = samples + (4 * usual * pink_noise(rng, samples.shape[1], sfreq) if size else 0)
            spoilt[names.index("C3")] += size * usual * pink_noise(rng, samples.shape[1], sfreq)
            for method in (by_eegdx, by_pyprep):
                start = time.process_time()
                bad = method(spoilt, sfreq, names)
                seconds[method] += time.process_time() - start
                counts[method, size] += "C3" in bad if size else bool(bad)
    for method, total in seconds.items():
        cells = ", ".join(f"size {size}: {counts[method, size]}" for size in SIZES)
        print(f"{method.__name__}, of {len(sample)}: {cells}; {1000 * total / len(sample) / len(SIZES):.0f} ms each")


if __name__ == "__main__":
    main(sys.argv[1:])
