"""How often the grade of a change, the test between arms and the test of the dose claim an effect.

Run as `python -m benchmarks.validity.treatment`. docs/methods/treatment.md has the result. The exit status is 1 if a
design with no effect has more than 7% of claims.
"""

import argparse
import re
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.validity.cohorts import classes, features, study
from eegdx.analyses.models import out_of_fold
from eegdx.analyses.treatment import ArmDifference, DoseResponse, arms, dose
from eegdx.core.findings import Text
from eegdx.data.target import Target
from eegdx.evaluation.grading.grades import grade_study
from tests.confounded import table_of
from tests.tables import BINARY, SCORE, grouped, table_dataset

CHANGE = Target("change_in_hamd", "regression")
MOST_CLAIMS = 0.07


def trial(
    seed,
    n=120,
    share=0.5,
    main=0.0,
    prognostic=0.0,
    crossing=0.0,
    severity=0.0,
    lasting=0.5,
    age=0.0,
    noisier=1.0,
    size=1,
):
    """The EEG carries a trait, and may carry the true severity and age. Effects are in points of the rating.

    `lasting` is the share of the true severity that remains at follow-up, and both ratings have errors of their own.
    The trait changes the later rating by `prognostic` in both arms, and their difference by `crossing`. `age` makes
    the second arm older, and acts in both arms and between them. Clusters of `size` share their arm and much else.
    """
    rng = np.random.default_rng(seed)
    cluster = np.arange(n) // size

    def normal():
        return (rng.normal(size=n) + rng.normal(size=n // size)[cluster]) / np.sqrt(2)

    arm = classes(rng, n // size, share)[cluster]
    trait, true, years = normal(), normal(), normal() + age * arm
    before = 24 + 4 * true + 2 * rng.normal(size=n)
    after = 12 + 4 * lasting * true + 4 * normal() * np.where(arm, noisier, 1)
    after += main * arm + (prognostic + crossing * (arm - 0.5)) * trait + age * years * (2 + 4 * arm)
    values = features(rng, n, 3 * trait, severity * true, 3 * age * years)
    columns = {"baseline_rating": before, "age": 40 + 10 * years, "arm": np.where(arm, "drug", "placebo")}
    data = table_dataset(values, after - before, CHANGE, **columns)
    return grouped(data, group=cluster) if size > 1 else data


def medicated(seed, n=120, follows=0.0, age=0.0, target=BINARY):
    """The EEG carries the illness and age, and the dose by `follows`. The dose rises with `age`, and with a rating."""
    rng = np.random.default_rng(seed)
    labels = rng.normal(size=n) if target.is_regression else classes(rng, n)
    years = rng.normal(size=n) + age * labels
    amount = rng.normal(size=n) + age * years + (labels if target.is_regression else 0)
    doses = np.where(target.is_regression | (labels == 1), 300 * np.exp(0.4 * amount), np.nan)
    values = features(rng, n, 2 * labels + follows * amount * ~np.isnan(doses), 3 * age * years)
    return table_dataset(values, labels, target, age=40 + 10 * years, dose=doses)


def studied(data, seed, scheme="five folds"):
    fitted = study(data, seed, scheme)
    return replace(fitted, split=replace(fitted.split, group="group")) if "group" in data.grouping else fitted


def is_supported(fitted):
    return grade_study("model", out_of_fold(fitted, "model"), fitted.data, (), (), None).grade == "supported"


def is_found(analysis, table, fitted):
    return table_of(analysis.run(fitted, Path()), table).p_value.item() <= 0.05


between_arms = partial(is_found, ArmDifference(model="model"), "interaction")
follows_dose = partial(is_found, DoseResponse(model="model"), "dose")
EVERYTHING = {"main": -4, "prognostic": 4, "severity": 3, "age": 0.7}
# The test, the cohort and the scheme. Those whose title says "Power" have an effect.
DESIGNS = {
    "Change: regression to the mean, by errors alone": (is_supported, partial(trial, severity=3, lasting=1)),
    "Change: the more ill improve more": (is_supported, partial(trial, severity=3, lasting=0.5)),
    "Change: all end alike": (is_supported, partial(trial, severity=3, lasting=0)),
    "Power of change: 3 points": (is_supported, partial(trial, severity=3, prognostic=3)),
    "Arms: no effect": (between_arms, trial),
    "Arms: a prognostic marker, a main effect, age and regression": (between_arms, partial(trial, **EVERYTHING)),
    "Arms: the same, 3 to 1, the small arm noisier": (
        between_arms,
        partial(trial, **EVERYTHING, share=0.25, noisier=2),
    ),
    "Arms: the same, in clusters of 3": (between_arms, partial(trial, **EVERYTHING, size=3)),
    "Arms: the same, 60 people": (between_arms, partial(trial, **EVERYTHING, n=60)),
    "Arms: the same, repeated folds": (between_arms, partial(trial, **EVERYTHING), "repeated folds"),
    "Arms: the same, locked": (between_arms, partial(trial, **EVERYTHING), "locked"),
    "Arms: leave-one-out, 40 people": (between_arms, partial(trial, **EVERYTHING, n=40), "leave-one-out"),
    "Power of arms: 4 points": (between_arms, partial(trial, crossing=4)),
    "Power of arms: 6 points": (between_arms, partial(trial, crossing=6)),
    "Power of arms: 4 points, 300 people": (between_arms, partial(trial, crossing=4, n=300)),
    "Dose: no link": (follows_dose, medicated),
    "Dose: the older get more": (follows_dose, partial(medicated, age=0.7)),
    "Dose: the more ill get more, a rating": (follows_dose, partial(medicated, target=SCORE)),
    "Power of dose: half a standard deviation": (follows_dose, partial(medicated, follows=0.5)),
}


def claims(name, cohorts):
    test, cohort, *scheme = DESIGNS[name]
    no_figure = {"return_value": Text("")}  # Drawing would take most of the time.
    with patch.object(arms, "_plot", **no_figure), patch.object(dose, "_plot", **no_figure):
        return np.mean([test(studied(cohort(seed), seed, *scheme)) for seed in range(cohorts)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cohorts", type=int, default=400, help="for each design with no effect, and a quarter as many for power"
    )
    parser.add_argument("--named", default="", help="only the designs whose title matches this pattern")
    arguments = parser.parse_args()
    met = True
    for name in filter(re.compile(arguments.named).search, DESIGNS):
        start, has_effect = time.process_time(), name.startswith("Power")
        cohorts = arguments.cohorts // 4 if has_effect else arguments.cohorts
        share = claims(name, cohorts)
        met = met and (has_effect or share <= MOST_CLAIMS)
        print(f"{name} ({cohorts} cohorts, {time.process_time() - start:.0f} s): {share:.1%}", flush=True)
    return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
