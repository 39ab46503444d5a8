"""CONFOUND's cleaning of simulated recordings, with Picard and with MNE's extended Infomax. Nothing else differs.

Run as `python -m benchmarks.cleaning`.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from eegdx.data.cleaning.pipeline import clean
from eegdx.data.ingest import plan_signal
from eegdx.data.reading import Reading
from eegdx.study.config import load_config
from tests.datasets import NINETEEN
from tests.recordings import blinks, brain, cohort_of, write_edf

CHANNELS = (*NINETEEN, "FC3", "FCz", "FC4", "CP3", "CPz", "CP4", "Oz")
SECONDS, SFREQ, RECORDINGS = 120, 500, 2


def main() -> None:
    torch.set_num_threads(1)
    picard = load_config(["cleaning/confound"]).cleaning
    recipes = {"Picard": picard, "Infomax": replace(picard, ica=replace(picard.ica, method="infomax"))}
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for seed in range(RECORDINGS):
            data = brain(seed, SECONDS, SFREQ, CHANNELS, bursts=True) + blinks(seed, SECONDS, SFREQ, CHANNELS)
            paths.append(write_edf(Path(folder) / f"{seed}.edf", data, CHANNELS, SFREQ))
        cohort = cohort_of(paths)
        signal = plan_signal(cohort, Reading(), picard)
        clean(cohort.recordings[0], Reading(), picard, signal)  # Imports are not timed.

        seconds = dict.fromkeys(recipes, 0.0)
        for recording in cohort.recordings:
            outcomes = {}
            for name, recipe in recipes.items():
                start = time.process_time()
                outcomes[name] = clean(recording, Reading(), recipe, signal)
                seconds[name] += (time.process_time() - start) / RECORDINGS
            removed = "; ".join(
                f"{name} removes {o.quality['components'] or 'nothing'}" for name, o in outcomes.items()
            )
            first, second = (outcome.epochs.ravel() for outcome in outcomes.values())
            print(
                removed
                + (f"; epochs correlate {np.corrcoef(first, second)[0, 1]:.3f}" if len(first) == len(second) else "")
            )

    print(f"{len(CHANNELS)} channels, {SECONDS} s at {SFREQ} Hz, one thread; CPU seconds per recording:")
    print(", ".join(f"{name} {value:.2f}" for name, value in seconds.items()))
    print(f"Picard is {seconds['Infomax'] / seconds['Picard']:.1f} times as fast")


if __name__ == "__main__":
    main()
