"""A cold `starter/quick` on three real cohorts, in an older checkout and in this one, side by side.

Run as `python -m benchmarks.quick_start OLD DATA`. DATA holds `mumtaz/` as published, and `moscow/` and `thessaloniki/`
with a `cohort.csv` each. Every command has an empty cache and its default analyses and workers.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import HERE, timed

LEAST_RATIO = 2
COHORTS = {
    "moscow": ("moscow/cohort.csv",),
    "thessaloniki": ("thessaloniki/cohort.csv", "--data.select", "{diagnosis: [control, alzheimers]}"),
    "mumtaz": ("mumtaz",),
    "thessaloniki-three-classes": ("thessaloniki/cohort.csv",),
}


def cold_fit(checkout: Path, cohort: str, data: Path, scratch: Path) -> tuple[float, float]:
    path, *options = COHORTS[cohort]
    scratch.mkdir(parents=True)
    folders = ("--data.path", data / path, "--cache", scratch / "cache", "--out", scratch / "study")
    return timed(checkout, scratch, "fit", "--config", "starter/quick", *folders, *options)


def row(name: str, seconds: np.ndarray) -> str:
    """`seconds` has the old and the new side as rows, and the clock and the processor as columns."""
    clock, processor = (f"{old:.1f} s | {new:.1f} s | {old / new:.2f}×" for old, new in seconds.T)
    return f"| {name} | {clock} | {processor} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the older checkout")
    parser.add_argument("data", type=Path, help="the folder of the cohorts")
    parser.add_argument("--only", nargs="+", choices=COHORTS, default=["moscow", "thessaloniki", "mumtaz"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies and their logs")
    arguments = parser.parse_args()
    checkouts, data = {"old": arguments.old.resolve(), "new": HERE}, arguments.data.resolve()
    if not (arguments.old / "eegdx").is_dir():
        parser.error(f"{arguments.old} has no folder eegdx. Give the root of a checkout.")
    if absent := [COHORTS[name][0] for name in arguments.only if not (data / COHORTS[name][0]).exists()]:
        parser.error(f"{data} lacks {', '.join(absent)}.")
    print("| Cohort | Old | New | Ratio | Old, processor | New, processor | Ratio |\n|---|---|---|---|---|---|---|")
    total = np.zeros((2, 2))
    with tempfile.TemporaryDirectory() as temporary:
        root = (arguments.keep or Path(temporary)).resolve()
        for name in dict.fromkeys(arguments.only):
            seconds = np.array([cold_fit(tree, name, data, root / name / side) for side, tree in checkouts.items()])
            print(row(name, seconds), flush=True)
            total += seconds
    print(f"{row('Together', total)}\nThe aim is {LEAST_RATIO}× on the clock.")


if __name__ == "__main__":
    main()
