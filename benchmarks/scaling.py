"""Whole studies of 12 and of 120 subjects with 129 channels, from raw files, under a memory limit. Linux only.

Run as `python -m benchmarks.scaling`, or with options of `fit` such as `--config starter/quick`. The cohorts are
simulated, and by default the larger one's epochs exceed the limit, which is RLIMIT_DATA for each process. Memory is the
highest anonymous resident size of any process. It needs 4 GB of disk.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from eegdx.data.simulation import Simulation, simulate

LIMIT = 2 * 10**9
CHANNELS = (*(f"E{number}" for number in range(1, 129)), "Cz")
TREES_AND_NETWORK = ["--config", "starter/trees", "--config", "starter/eegnet", "--analyses.confounds", "null"]
TREES_AND_NETWORK += ["--cleaning.sfreq", "250", "--trainer.max_epochs", "2"]
OPTIONS = sys.argv[1:] or TREES_AND_NETWORK


def private_bytes(parent: psutil.Process) -> int:
    sizes = [0]
    with suppress(psutil.Error, OSError):
        for process in (parent, *parent.children(recursive=True)):
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes += [1024 * int(size) for size in re.findall(r"RssAnon:\s+(\d+)", status)]
    return max(sizes)


def measure(subjects: int, root: Path) -> tuple[float, int]:
    simulate(
        root / "cohort", Simulation(subjects=subjects, seconds=150, channels=CHANNELS, conditions=("eyes_closed",))
    )
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "eegdx", "fit", *OPTIONS, "--data.path", "cohort", "--cache", "cache", "--out", "study"],
        cwd=root,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT)),
    )
    while process.poll() is None:
        peak = max(peak, private_bytes(process))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit("The study did not finish.")
    seconds = time.perf_counter() - start
    epochs, cache, study = (
        sum(path.stat().st_size for path in root.glob(pattern)) / 1e9
        for pattern in ("cache/**/epochs.npy", "cache/**/*", "study/**/*")
    )
    print(
        f"{subjects} subjects: {seconds:.0f} s, peak {peak / 1e9:.2f} GB; "
        f"epochs {epochs:.2f} GB, whole cache {cache:.2f} GB, study {1000 * study:.0f} MB"
    )
    return seconds / subjects, peak


def main() -> None:
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        (few_seconds, few_peak), (many_seconds, many_peak) = measure(12, Path(few)), measure(120, Path(many))
    print(
        f"Ten times the subjects, under {LIMIT / 1e9:g} GB: {many_seconds / few_seconds:.2f}× the time per subject, "
        f"and {many_peak / few_peak:.2f}× the memory"
    )


if __name__ == "__main__":
    main()
