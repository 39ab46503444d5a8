"""How often a healthy person is flagged, and a planted deviation found, beside the norms of a few simulated controls.

Run as `python -m benchmarks.validity.norms`. The exit status is 1 if more than 10% of the healthy are flagged.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.simulation import Simulation
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record
from eegdx.screening.deviations import Comparison
from eegdx.screening.measures import Measures
from eegdx.screening.norms import Norms, epoch_counts
from eegdx.study.deploy.variants import in_parts
from tests.datasets import BINARY, NINETEEN, make_signal, store

SIGNAL = make_signal(NINETEEN)
MEASURES = Measures(SIGNAL)
MOST_FLAGGED = 0.1
PLANTED = {
    "frontal_theta_power": {"effect_channels": ("F3", "Fz", "F4", "F7", "F8"), "effect_band": (4.0, 8.0)},
    "occipital_beta_power": {"effect_channels": ("O1", "O2"), "effect_band": (13.0, 30.0)},
    "temporal_delta_power": {"effect_channels": ("T7", "T8", "P7", "P8"), "effect_band": (1.0, 4.0)},
}


def recorded(folder, count, seed, seconds=60, site=None, effect=0.0, **settings):
    """People whose EEG changes with age. They all have the `effect`, and are of two sites unless one is named."""
    simulation = Simulation(
        subjects=count, channels=NINETEEN, seconds=seconds, sfreq=100, seed=seed, effect=effect, **settings
    )
    people = {f"s{p.number:04}": replace(p, severity=1.0, site=site or p.site) for p in draw_people(simulation)}
    recordings = {}
    for subject, person in people.items():
        eeg = record(person, "eyes_closed", simulation)
        recordings[subject] = (store(folder, np.array(np.split(eeg - eeg.mean(axis=0), seconds // 2, axis=1))),)
    ages = pd.DataFrame({"age": [person.age for person in people.values()]}, pd.Index(people, name="subject"))
    return Dataset(pd.Series(0, ages.index), ages, recordings, BINARY, SIGNAL)


class Pool:
    """People who are measured once, and then drawn many times as controls or as newcomers."""

    def __init__(self, folder, count, seed, with_noise=False, **settings):
        data = recorded(folder, count, seed, **settings)
        self.values, self.ages, self.epochs = MEASURES.of(data), data.covariates.age.to_numpy(), epoch_counts(data)
        self.noise = np.zeros(count)
        if with_noise:
            parts = in_parts(data, folder / f"parts-{seed}")
            noise = parts.variances_of_mean(MEASURES.of(parts.data))
            self.noise = [noise[subject] for subject in data.subjects]

    def norms(self, rows, earlier=None):
        return Norms.fit(self.values[rows], self.ages[rows], self.epochs[rows], earlier)

    def sizes(self, norms, rows, with_age=True):
        """By person and measure, the size of z as a multiple of the limit. Above 1, it is flagged."""
        sizes = []
        for row in rows:
            expectation = norms.expected(self.ages[row] if with_age else np.nan, self.epochs[row], self.noise[row])
            comparison = Comparison(MEASURES, self.values[row], expectation)
            sizes.append(np.abs(comparison.z.measures[0]) / comparison.limit)
        return pd.DataFrame(sizes, columns=[measure.name for measure in MEASURES.listed])


def sizes(pool, controls, draws, newcomers=None, home=None, with_age=True):
    """Those of ten new people for each draw of controls. With `home`, the norms of 30 from there are moved."""
    rng, tables = np.random.default_rng(controls), []
    for _ in range(draws):
        order = rng.permutation(len(pool.ages))
        earlier = home and home.norms(rng.permutation(len(home.ages))[:30])
        norms = pool.norms(order[:controls], earlier)
        rows = order[-10:] if newcomers is None else rng.permutation(len(newcomers.ages))[:10]
        tables.append((newcomers or pool).sizes(norms, rows, with_age))
    return pd.concat(tables)


def any_flag(table):
    return (table > 1).any(axis=1).mean()


def found(table, feature):
    """The shares in whom this measure is flagged, in whom it is the furthest out, and with a flag in another band."""
    band = feature.split("_")[1]
    other_bands = [name for name in table if name.endswith("power") and band not in name]
    return {
        "flagged": (table[feature] > 1).mean(),
        "strongest": (table.idxmax(axis=1) == feature).mean(),
        "another band": any_flag(table[other_bands]),
    }


def main(draws=200):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mixed, home = Pool(folder, 600, 0), Pool(folder, 200, 1, site="A")
        away, short = Pool(folder, 200, 2, site="B"), Pool(folder, 200, 3, seconds=12, site="A", with_noise=True)
        healthy = {f"{count} controls": sizes(mixed, count, draws) for count in (5, 10, 15, 20, 30, 40, 200)}
        healthy["30 controls, no age given"] = sizes(mixed, 30, draws, with_age=False)
        healthy["30 controls of 60 s, and newcomers of 12 s"] = sizes(home, 30, draws, newcomers=short)
        healthy["Another lab, not moved"] = sizes(home, 30, draws, newcomers=away)
        healthy |= {f"Another lab, moved by {count}": sizes(away, count, draws, home=home) for count in (10, 15)}
        rates = pd.Series({title: any_flag(table) for title, table in healthy.items()})
        print("Healthy people with any flag", rates.round(3).to_string(), sep="\n")
        for feature, settings in PLANTED.items():
            planted = Pool(folder, 50, 4, site="A", effect=6.0, **settings)
            usual = Pool(folder, 100, 5, site="A", **settings)
            for count in (10, 15, 30):
                shares = found(sizes(usual, count, draws // 4, newcomers=planted), feature)
                figures = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
                print(f"{feature} raised by 10 dB, {count} controls: {figures}")
    return rates.drop("Another lab, not moved").max() <= MOST_FLAGGED


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
