"""Whole `eegdx fit` commands from an empty cache, in an older checkout and in this one, side by side.

Run as `python -m benchmarks.commands OLD --mumtaz FOLDER`, where OLD holds the older `eegdx/` and `configs/`.
`--only trees marker` selects cases. Each command is a new process with its default analyses and workers, and is timed
from its start to its end. Processor time, which includes the workers, is the steadier figure on a busy machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).resolve().parents[1]
SIMULATION = ("--subjects", "60", "--age_confound", "0.8", "--conditions", "[eyes_closed]")


class Case(NamedTuple):
    old: str
    new: str
    on_mumtaz: bool
    least_ratio: float
    options: tuple[str, ...] = ()


CASES = {
    "trees": Case("starter/trees", "starter/trees", False, 2, ("--data.confounds", "[age]")),
    "quick": Case("starter/trees", "starter/quick", True, 1),
    "all": Case("starter/all", "starter/all", True, 2),
    "marker": Case("marker/main", "marker/main", True, 4),
}


def timed(checkout: Path, scratch: Path, *arguments: object) -> tuple[float, float]:
    """Seconds on the clock, and of the processor. Workers are killed and not waited for, so they are sampled."""
    command, used = [sys.executable, "-m", "eegdx", *map(str, arguments)], {}
    environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": str(scratch / "numba")}
    with (scratch / "log").open("w") as log:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=checkout, env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                used |= {each.pid: sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True))}
            with suppress(psutil.TimeoutExpired):
                process.wait(0.2)
    if process.returncode:
        raise SystemExit((scratch / "log").read_text())
    return time.perf_counter() - start, sum(used.values())


def compare(name: str, old: Path, cohort: Path, root: Path) -> None:
    case, seconds = CASES[name], []
    for side, checkout, config in (("old", old, case.old), ("new", HERE, case.new)):
        (scratch := root / name / side).mkdir(parents=True)
        folders = ("--data.path", cohort, "--cache", scratch / "cache", "--out", scratch / "study")
        seconds.append(timed(checkout, scratch, "fit", "--config", config, *folders, *case.options))
        print(f"{name}: {side} {config} takes {seconds[-1][0]:.0f} s ({seconds[-1][1]:.0f} s of processor)", flush=True)
    clock, processor = (before / after for before, after in zip(*seconds, strict=True))
    print(f"{name}: {clock:.1f}× as fast ({processor:.1f}× by processor); the aim is {case.least_ratio:g}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the older checkout")
    parser.add_argument("--mumtaz", type=Path, help="the published Mumtaz folder, which every case but trees needs")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies and their logs")
    arguments = parser.parse_args()
    if not (arguments.old / "eegdx").is_dir():
        parser.error(f"{arguments.old} has no folder eegdx. Give the root of a checkout.")
    if not arguments.mumtaz and any(CASES[name].on_mumtaz for name in arguments.only):
        parser.error("Give --mumtaz, or --only trees.")
    with tempfile.TemporaryDirectory() as temporary:
        root = (arguments.keep or Path(temporary)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        for name in dict.fromkeys(arguments.only):
            if not CASES[name].on_mumtaz:
                timed(HERE, root, "simulate", root / "simulated", *SIMULATION)
            cohort = arguments.mumtaz.resolve() if CASES[name].on_mumtaz else root / "simulated"
            compare(name, arguments.old.resolve(), cohort, root)


if __name__ == "__main__":
    main()
