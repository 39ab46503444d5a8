"""The rates that eegdx states, measured on simulated cohorts. docs/methods/ has the result.

Run as `python -m benchmarks.validity`, which takes about an hour on two cores. `--only GH` and `--named refitted`
run some of the cases, and `--share 0.1` a tenth of the cohorts.
The exit status is 1 if a target is missed, which a small share can by chance.
"""

import argparse
import sys
from functools import partial

import loky
import pandas as pd

from benchmarks.validity import agreement, audits, clinical, coverage, groups, probabilities, rate
from benchmarks.validity import verdicts as v
from eegdx.core.progress import silence_libraries
from tests.tables import SCORE

LEAST_COVERAGE, MOST_MEAN_COVERAGE = 0.93, 0.99
FALSE_PASSES = ("passes", 0, 0.07)
NO_TARGET = (None, 0, 1)
EVERY_INTERVAL = (slice(None), LEAST_COVERAGE, 1)


def with_power(letter, title, case, cohorts, effect, least_power=0):
    return [
        (letter, f"{title}: false passes", case, cohorts, FALSE_PASSES),
        (letter, f"{title}: power", partial(case, effect=effect), cohorts // 4, ("passes", least_power, 1)),
    ]


def grouped_cases():
    chance, beyond, sites = groups.against_chance, groups.beyond_confound, groups.across_sites
    tests = {
        **{f"{kind}, chance": partial(chance, kind=kind) for kind in groups.KINDS},
        "twins, each pair left out": partial(chance, scheme="by_group", n=60),
        "families, locked": partial(chance, kind="families", scheme="locked"),
        **{f"{kind}, beyond age": partial(beyond, kind=kind) for kind in ("families", "before and after", "visits")},
        "families, beyond age, locked": partial(beyond, scheme="locked"),
        "sites, by_group": sites,
        "sites, by_group, one of one class": partial(sites, one_class_site=True),
        "sites, by_group, a score": partial(sites, target=SCORE),
        "ten sites in five folds": partial(sites, scheme="kfold", count=10),
    }
    intervals = {
        **{kind: partial(groups.covered, kind=kind) for kind in groups.KINDS if kind != "two ids"},
        "twins, locked": partial(groups.covered, scheme="locked"),
        "families, within strata": partial(groups.covered, kind="families", confounded=True),
        "visits, within strata": partial(groups.covered, kind="visits", confounded=True),
        "sites, one of one class": partial(groups.covered_at_sites, one_class_site=True),
    }
    return [
        *(
            ("N", f"{kind}, ungrouped", partial(chance, kind=kind, together=False), 100, NO_TARGET)
            for kind in groups.KINDS[:2]
        ),
        ("N", "sites, k-fold", partial(sites, together=False, scheme="kfold"), 100, NO_TARGET),
        *(cell for title, case in tests.items() for cell in with_power("N", title, case, 400, 1.5)),
        ("N", "twins, refitted", partial(chance, refit="always", n=60), 200, FALSE_PASSES),
        ("N", "sites, refitted", partial(sites, refit="always"), 200, FALSE_PASSES),
        (
            "N",
            "twins, each pair left out, refitted",
            partial(chance, scheme="by_group", refit="always", n=40),
            200,
            FALSE_PASSES,
        ),
        ("N", "twins, beyond age, refitted", groups.twins_beyond_age, 200, FALSE_PASSES),
        ("N", "twins, audit, ungrouped", partial(groups.audited, together=False), 400, NO_TARGET),
        ("N", "twins, audit", groups.audited, 400, FALSE_PASSES),
        ("N", "twins, equal models", groups.equal_models, 400, ("differ", 0, 0.07)),
        *(
            ("N", f"{title}, d = {effect}: coverage", partial(case, effect=effect), 200, EVERY_INTERVAL)
            for title, case in intervals.items()
            for effect in coverage.EFFECTS
        ),
    ]


def clinical_cases():
    unbiased, effects = ("other folds: optimism", -1, 0.02), coverage.EFFECTS[:2]
    return [
        *(
            ("U", f"{each}: coverage", partial(clinical.covered, each), 200, EVERY_INTERVAL)
            for each in clinical.designs()
        ),
        *(
            ("U", f"{each}, inner folds: coverage", partial(clinical.covered, each, nested=True), 200, EVERY_INTERVAL)
            for each in clinical.designs()
            if each.scheme != "locked"
        ),
        *(("U", f"Thresholds, d = {d}", partial(clinical.optimism, effect=d), 300, unbiased) for d in effects),
        *(("U", f"Gain, d = {d}: coverage", partial(clinical.gain, effect=d), 100, EVERY_INTERVAL) for d in effects),
        ("U", "Gain, only age: false passes", clinical.claimed_gain, 100, FALSE_PASSES),
        ("U", "Gain, matched: false passes", partial(clinical.claimed_gain, matched=True), 100, FALSE_PASSES),
        *(
            ("U", f"Planned {m}, {s}", partial(clinical.planned_width, metric=m, scheme=s), 50, ("width", 0.85, 1.15))
            for m in ("auc", "sensitivity")
            for s in ("five folds", "locked")
        ),
    ]


# The case's letter, its title, the simulation, the number of cohorts, and a finding with its least and its most.
CASES = [
    *(("D", f"Audit: {fault}", partial(audits.audited, fault=fault), 20, NO_TARGET) for fault in audits.FAULTS),
    ("D", "Audit: no fault", audits.audited, 100, ("flagged", 0, 0.1)),
    *(
        ("E", f"Sign of reliability {r}", partial(v.hidden_machine, reliability=r), 200, ("clears", 0, 0))
        for r in (0.5, 0.8)
    ),
    ("F", "Days of one class", v.recording_days, 400, FALSE_PASSES),
    *with_power("F", "Days 85% pure", partial(v.recording_days, purity=0.85), 400, 2),
    *with_power("F", "Days 85% pure, refitted", partial(v.recording_days, purity=0.85, refit="always"), 400, 2),
    *with_power("G", "Two confounds, n = 60", v.two_confounds, 800, 2, 0.65),
    *with_power("G", "Two confounds, n = 120", partial(v.two_confounds, n=120), 400, 2, 0.65),
    *with_power("G", "Two confounds in whole years", partial(v.two_confounds, whole_years=True), 800, 2, 0.65),
    *(
        cell
        for name, case in (("Pure age", v.pure_age), ("Pure age, a score", partial(v.pure_age, target=SCORE)))
        for how, settings, cohorts in (
            ("", {}, 1000),
            (", refitted", {"refit": "always"}, 400),
            (", locked", {"scheme": "locked"}, 1000),
        )
        for cell in with_power("H", name + how, partial(case, **settings), cohorts, 1.5)
    ),
    *with_power("H", "Exact site", v.one_site, 400, 1.5),
    ("H", "Exact site, an SVM, refitted", partial(v.one_site, refit="always", learner=v.SVM), 200, FALSE_PASSES),
    *with_power("H", "Exact site, a score, locked", partial(v.one_site, target=SCORE, scheme="locked"), 1000, 1.5),
    *with_power("I", "A class of one site", v.class_of_one_site, 400, 2.5),
    ("J", "15% patients", v.rare_patients, 200, ("worse than chance", 0, 0.07)),
    ("K", "25% patients, noise", v.leaning_probabilities, 50, ("mean probability", 0.45, 0.55)),
    ("K", "25% patients, an effect", partial(v.leaning_probabilities, effect=2), 50, NO_TARGET),
    *(("L", f"Unequal models, n = {n}", partial(v.two_models, n=n), 500, NO_TARGET) for n in (60, 120)),
    *(
        ("L", f"Equal models, {name}", partial(v.two_models, effects=(1.3, 1.3), **settings), 1000, ("differ", 0, 0.07))
        for name, settings in {
            "five folds": {},
            "leave-one-out": {"scheme": "leave-one-out", "n": 40},
            "locked": {"scheme": "locked"},
            "a score": {"target": SCORE},
        }.items()
    ),
    *(
        (
            "L",
            f"Models at chance, {scheme}",
            partial(v.two_models, effects=(0, 0), scheme=scheme, n=n),
            1000,
            ("differ", 0, 0.07),
        )
        for scheme, n in (("five folds", 120), ("leave-one-out", 40))
    ),
    *(
        ("L", f"Other folds, {name}", partial(v.two_studies, **settings), 500, ("differ", 0, 0.07))
        for name, settings in {
            "equal models": {},
            "models at chance": {"effect": 0},
            "one model twice": {"same_features": True},
        }.items()
    ),
    ("M", "Folds offset by 1 SD", v.offset_folds, 200, NO_TARGET),
    *(
        ("Q", f"High AUC, {design}", partial(coverage.auc_covered, design), 500, ("covered", LEAST_COVERAGE, 1))
        for design in coverage.high_auc_designs()
    ),
    *(
        ("W", f"Probabilities, {each}", partial(probabilities.judged, each), 100, NO_TARGET)
        for each in probabilities.DESIGNS
    ),
    *grouped_cases(),
    *clinical_cases(),
    *(
        cell
        for scheme in coverage.SCHEMES
        for cell in with_power("P", f"Chance, {scheme}", partial(v.against_chance, scheme=scheme), 1000, 1.5)
    ),
    *(
        ("P", f"Chance, {name}, refitted", partial(v.against_chance, refit="always", **settings), 200, FALSE_PASSES)
        for name, settings in {
            "five folds": {},
            "repeated folds": {"scheme": "repeated folds"},
            "leave-one-out, an SVM": {"scheme": "leave-one-out", "n": 20, "learner": v.SVM},
            "leave-one-out, a score": {"scheme": "leave-one-out", "n": 24, "target": SCORE},
        }.items()
    ),
    *with_power("P", "Chance, a score", partial(v.against_chance, target=SCORE), 1000, 1.5),
    *with_power("P", "Chance, any of five models", partial(v.against_chance, models=5), 1000, 1.5),
    *(
        cell
        for letter, name, case in (
            ("H", "Pure age", v.pure_age),
            ("H", "Pure age, a score", partial(v.pure_age, target=SCORE)),
            ("H", "Exact site", v.one_site),
            ("P", "Chance", v.against_chance),
            ("P", "Chance, a score", partial(v.against_chance, target=SCORE)),
        )
        for cell in with_power(letter, f"{name}, LinearLearner", partial(case, learner=v.LINEAR), 400, 1.5)
    ),
    *with_power("T", "Trees and a network", agreement.trees_and_network, 200, 1.5),
    ("T", "Effects at unrelated places", partial(agreement.trees_and_network, effect=1.5, apart=True), 50, NO_TARGET),
]


def measure_coverage(pool, share):
    designs = coverage.designs()
    cohorts = [
        200 if each.kind in ("XGBoost", "epochs") else 1000 if each.scheme == "locked" else 500 for each in designs
    ]
    found = pool.map(rate, [partial(coverage.covered, each) for each in designs], [share * n for n in cohorts])
    cells = pd.DataFrame(
        vars(design) | {"metric": f"{metric} within strata" if design.confound else metric, "coverage": 100 * rate}
        for design, row in zip(designs, found, strict=True)
        for metric, rate in row.items()
    )
    summary = cells.pivot_table("coverage", "metric", "scheme", ["min", "mean"], sort=False)
    print("A, B, C: coverage in percent", summary.round(1).to_string(), sep="\n")
    print(f"{len(cells)} cells, mean {cells.coverage.mean():.1f}. The lowest:", flush=True)
    print(cells.nsmallest(5, "coverage").to_string(index=False), flush=True)
    return cells.coverage.min() >= 100 * LEAST_COVERAGE and cells.coverage.mean() <= 100 * MOST_MEAN_COVERAGE


def measure_verdicts(pool, cases, share):
    met, named = True, []
    results = pool.map(rate, [case[2] for case in cases], [share * case[3] for case in cases])
    for (letter, title, _, cohorts, (finding, least, most)), found in zip(cases, results, strict=True):
        missed = finding is not None and not pd.Series(found[finding]).between(least, most).all()
        figures = ", ".join(f"{name} {value:.3f}" for name, value in found.items())
        print(f"{letter}  {title} ({share * cohorts:.0f} cohorts): {figures}{'  MISSED' * missed}", flush=True)
        met, named = met and not missed, named + list(found.filter(["named"]))
    if named:
        print(f"D  Faults named: {sum(named) / len(named):.3f}")
    return met and sum(named) >= 0.9 * len(named)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="ABCDEFGHIJKLMNPQTUW", help="letters of the cases; P is the test against chance"
    )
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of cohorts")
    parser.add_argument("--named", default="", help="only the cases with this in their title, such as refitted")
    arguments = parser.parse_args()
    with loky.ProcessPoolExecutor(
        initializer=silence_libraries, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    ) as pool:
        met = (
            measure_coverage(pool, arguments.share)
            if set("ABC") & set(arguments.only) and not arguments.named
            else True
        )
        cases = [case for case in CASES if case[0] in arguments.only and arguments.named in case[1]]
        return measure_verdicts(pool, cases, arguments.share) and met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
