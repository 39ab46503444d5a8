"""The starter models on real cohorts: the mean score over seeds, and over shuffles of the labels.

Run as `python -m benchmarks.starters CACHE COHORT [COHORT ...]`. A cohort is a path, or PATH:COLUMN to predict a score.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import eegdx
from eegdx.study.store.folder import StudyFolder

NO_ANALYSES = {f"analyses.{name}": None for name in ("confounds", "chance", "controls", "attribution")}


def headline_scores(config: str, options: dict) -> pd.Series:
    with tempfile.TemporaryDirectory() as out:
        metrics = eegdx.fit(config, NO_ANALYSES, options, {"out": out}).metrics
    return metrics.query("level == 'subject' and metric in ('auc', 'r2')").set_index("model").value


def shuffled_tables(options: dict, seeds: range, scratch: Path) -> list[dict]:
    study = eegdx.audit("starter/quick", options, {"out": str(scratch / "audit")})
    used = study.table("recordings").query("status == 'used'")[["subject", "path", "label"]]
    if "data.target" in options:  # recordings.csv names classes, and gives no scores.
        used["label"] = used.subject.map(StudyFolder(study.path).manifest().labels)
    for seed in seeds:
        labels = np.random.default_rng(seed).permutation(used.label)
        used.drop(columns="label").assign(shuffled=labels).to_csv(scratch / f"{seed}.csv", index=False)
    positive = {} if "data.target" in options else {"data.positive": str(used.label.max())}
    return [options | positive | {"data.path": str(scratch / f"{s}.csv"), "data.target": "shuffled"} for s in seeds]


def show(title: str, scores: list[pd.Series]) -> None:
    print(f"{title}\n{pd.DataFrame(scores).agg(['mean', 'min', 'max']).round(3)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache")
    parser.add_argument("cohorts", nargs="+")
    parser.add_argument("--config", default="starter/quick")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shuffles", type=int, default=20)
    given = parser.parse_args()
    logging.getLogger("eegdx").setLevel(logging.WARNING)
    for cohort in given.cohorts:
        path, _, target = cohort.partition(":")
        options = {"data.path": path, "cache": given.cache} | ({"data.target": target} if target else {})
        show(cohort, [headline_scores(given.config, options | {"seed": seed}) for seed in range(given.seeds)])
        if given.shuffles:
            with tempfile.TemporaryDirectory() as scratch:
                tables = shuffled_tables(options, range(given.shuffles), Path(scratch))
                show(f"{cohort}, shuffled", [headline_scores(given.config, table) for table in tables])


if __name__ == "__main__":
    main()
