"""How often the cluster test finds a difference where there is none, and a planted one in its place.

Run as `python -m benchmarks.validity.differences [COHORTS]`. The exit status is 1 if a false rate is above 7%.
With `large`, it gives the time and memory of the whole analysis for 500 people and 129 channels.
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.validity.norms import SIGNAL, recorded
from eegdx.analyses.differences import Differences
from eegdx.analyses.differences.clusters import cluster_test, spectra_of
from eegdx.analyses.differences.contrasts import contrasts
from eegdx.analyses.differences.results import LEVEL, Tested
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.features import FeatureSet
from eegdx.learning import FitContext
from tests.datasets import make_dataset, make_signal

MOST_FALSE = 0.07
THREE = Target("diagnosis", "classification", ("a", "b", "c"))
RATING = Target("rating", "regression")
PLANTED_HZ, PLANTED_CHANNELS = (4, 8), ("F3", "Fz", "F4")


class Pool:
    """Simulated people with no effect, whose spectra follow their age. Cohorts are drawn from them."""

    def __init__(self, folder, count):
        self.data = recorded(folder, count, seed=0, seconds=20, site="A")
        [self.spectra] = spectra_of(self.data, FeatureSet(preset="spectrum"))
        self.deviations = self.spectra.decibels - self.spectra.decibels.mean(axis=0)

    def draw(self, rng, n=60, share=0.5, age=0.0, target=None, spread=1.0, related=None, effect=0.0):
        """`age` ties the label to age, and `spread` widens the positive class. `related` pairs the rows."""
        places = rng.choice(len(self.data), 2 * n, replace=False)
        data, values = self.data.select(self.data.labels.index[places[:n]]), self.deviations[places[:n]]
        ages = data.covariates.age.to_numpy()
        tendency = age * (ages - ages.mean()) / ages.std() + rng.normal(size=n)
        if target is RATING:
            labels = tendency
        else:
            labels = np.searchsorted(np.quantile(tendency, [1 / 3, 2 / 3] if target else [1 - share]), tendency)
        if related:
            pairs = np.arange(n) // 2
            values = 0.9 * self.deviations[places[n:]][pairs] + 0.45 * values
            labels = labels[pairs] if related == "families" else np.arange(n) % 2
            table = {"group": pairs} if related == "families" else {"subject": pairs, "session": labels}
            data = replace(data, grouping=Grouping(pd.DataFrame(table, data.labels.index)))
        values = values * np.where(labels == 1, spread, 1.0)[:, None, None]
        values = values + effect * labels[:, None, None] * self.planted() * values.std(axis=0)
        data = data.relabelled(pd.Series(labels, data.labels.index), target)
        return data, self.spectra._replace(rows=data.labels.index, decibels=values)

    def planted(self):
        lows = self.spectra.steps[:, 0]
        return np.outer((PLANTED_HZ[0] <= lows) & (lows < PLANTED_HZ[1]), np.isin(SIGNAL.ch_names, PLANTED_CHANNELS))


def significant(data, spectra, seed, covariates=("age",)):
    """The significant clusters of all contrasts, with the fewest flips that can reach p = 0.01."""
    wanted = contrasts(data, covariates)
    flips, clusters = 100 * len(wanted) - 1, []
    for contrast in wanted:
        result = cluster_test(contrast, spectra, SIGNAL, Differences().threshold, flips, seed, LEVEL / len(wanted))
        clusters += Tested.of(contrast, spectra, result, len(wanted)).clusters
    return [cluster for cluster in clusters if cluster.is_significant]


def is_in_place(cluster, planted):
    """Most of the cluster lies in the planted points, and it holds most of them."""
    shared = (cluster.points & planted).sum()
    return shared > cluster.points.sum() / 2 and shared > planted.sum() / 2


NULLS = {
    "30 + 30 people": {},
    "age differs by 1.3 SD": {"age": 1.5},
    "age differs, 15 + 15 people": {"n": 30, "age": 1.5},
    "15 patients with twice the spread of 45 controls": {"share": 0.25, "spread": 2.0},
    "three classes that differ in age": {"target": THREE, "age": 1.0},
    "a rating that follows age": {"target": RATING, "age": 1.0},
    "30 families of two alike": {"related": "families"},
    "30 people at two visits": {"related": "visits"},
}
EFFECTS = {
    "d = 1.2, 30 + 30 people": {"effect": 1.2},
    "d = 1.6, 30 + 30 people": {"effect": 1.6},
    "d = 1.6, age differs by 1.3 SD": {"effect": 1.6, "age": 1.5},
    "0.8 SD between two visits of 30 people": {"effect": 0.8, "related": "visits"},
}


def measure(folder, cohorts):
    pool, worst = Pool(folder, 1500), 0.0
    for name, design in NULLS.items():
        rng = np.random.default_rng(0)
        rate = np.mean([bool(significant(*pool.draw(rng, **design), seed)) for seed in range(cohorts)])
        worst = max(worst, rate)
        print(f"No effect, {name}: {rate:.1%} false", flush=True)
    rng = np.random.default_rng(0)
    rate = np.mean([bool(significant(*pool.draw(rng, age=1.5), seed, ())) for seed in range(cohorts // 4)])
    print(f"No effect, age differs by 1.3 SD and is not adjusted for: {rate:.1%} false", flush=True)
    for name, design in EFFECTS.items():
        rng = np.random.default_rng(0)
        found = [significant(*pool.draw(rng, **design), seed) for seed in range(cohorts // 4)]
        in_place = np.mean([any(is_in_place(cluster, pool.planted()) for cluster in clusters) for clusters in found])
        stray = np.mean([any(not (each.points & pool.planted()).any() for each in clusters) for clusters in found])
        print(f"{name}: a cluster in its place in {in_place:.0%}, and one elsewhere in {stray:.0%}", flush=True)
    return worst


def time_large(folder):
    channels = (*(f"E{number}" for number in range(1, 129)), "Cz")
    signal = make_signal(channels, montage="GSN-HydroCel-129")
    data = make_dataset(folder, 500, n_epochs=4, signal=signal, planted=("E70", "E75", "E83"))

    def compute(tasks, description):
        return {key: task() for key, task in tasks.items()}

    study = SimpleNamespace(data=data, confounds=(), context=FitContext(seed=0), compute=compute)
    started = time.process_time()
    section = Differences().run(study, folder)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        section.blocks[0].text, f"{time.process_time() - started:.0f} s of CPU time, and a peak of {megabytes:.0f} MB"
    )


if __name__ == "__main__":
    argument = sys.argv[1] if len(sys.argv) > 1 else "400"
    with tempfile.TemporaryDirectory() as work:
        if argument == "large":
            time_large(Path(work))
        else:
            sys.exit(int(measure(Path(work), int(argument)) > MOST_FALSE))
