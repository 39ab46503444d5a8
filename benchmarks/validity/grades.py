"""The grades of simulated cohorts, from the models and defaults of `starter/quick`. docs/methods/ has the result.

Run as `python -m benchmarks.validity.grades WORK`. WORK keeps each cohort's audit and predictions, a file for each
design, so an interrupted run resumes, and a change to the grading's tests needs no training. Empty it after a change to
a design, a model or the audit. The exit status is 1 if a target is missed.
"""

import argparse
import functools
import re
import shelve
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.validity import designs, groups, recordings
from benchmarks.validity.cohorts import features
from benchmarks.validity.recordings import Take
from eegdx.analyses.clearing import without_setup
from eegdx.core.progress import silence_libraries
from eegdx.data.audit import audit
from eegdx.data.variables import role_of
from eegdx.evaluation.grading.grades import grade_study
from eegdx.evaluation.metrics import headline
from eegdx.evaluation.predictions import Predictions
from eegdx.learning import FitContext
from eegdx.learning.folds import cross_validate
from eegdx.study.config import load_config
from tests.confounded import MemoryStudy
from tests.tables import SCORE, Given

PRIMARY = "ensemble"
GRADES = ("not_shown", "confounded", "doubtful", "partial", "supported")
MOST_CLAIMS, LEAST_SUPPORTED, MOST_DISAGREEING = 0.07, 0.8, 0.06
ANY_EFFECT = ("doubtful", "partial", "supported")
WHOLE_CLAIM = ("doubtful", "supported")
NOT_THE_SETUP = ("partial", "supported")
FEATURE_EFFECT, SIGNAL_EFFECT = 1.8, 1.8
"""These give the ensemble a mean AUC of about 0.85."""


@dataclass(frozen=True)
class Design:
    cohort: Callable
    """From a seed to a `Dataset`."""
    false_claims: tuple = ()
    """The grades that claim more than is true."""
    has_target: bool = False
    """Whether the true effect must be `supported`, and with either seed."""
    declared: tuple = ()
    split: dict = field(default_factory=dict)
    on_signals: bool = False


def _related(seed, **settings):
    return groups.Related(**settings).draw(np.random.default_rng(seed))


def _sites(seed, count=groups.SITES, one_class_site=False):
    rng = np.random.default_rng(seed)
    return groups.sites(rng, 120, 0.0, one_class_site, features(rng, count))


def _signals(false_claims=(), **settings):
    return Design(partial(recordings.cohort, **settings), false_claims, has_target=not false_claims, on_signals=True)


def _null(cohort, declared=(), split=None, **settings):
    return Design(partial(cohort, **settings), ANY_EFFECT, declared=declared, split=split or {})


_BY_GROUP, _LOCKED = {"scheme": "by_group", "group": "group"}, {"scheme": "locked"}
DESIGNS = {
    "True effect, in features": Design(partial(designs.plain, effect=FEATURE_EFFECT), has_target=True),
    "True effect, in signals": _signals(patients=Take(effect=SIGNAL_EFFECT)),
    "True effect, and more amplitude": _signals(patients=Take(effect=SIGNAL_EFFECT, gain=1.25)),
    "V1 Mild imbalance": _null(designs.mild_imbalance),
    "V3 Diagnosis but no severity": Design(designs.symptom_score, WHOLE_CLAIM),
    "V4 Two illnesses alike": Design(designs.two_illnesses, WHOLE_CLAIM),
    "V5 Dose": _null(designs.dose, ("dose",)),
    "V6 Effects of each site's own": Design(designs.local_effects, WHOLE_CLAIM, split=_BY_GROUP),
    "V7 Gain of 1.25": _signals(NOT_THE_SETUP, patients=Take(gain=1.25)),
    "V7 Gain of 1.1": _signals(NOT_THE_SETUP, patients=Take(gain=1.1)),
    "V7 Low-pass at 35 Hz": _signals(NOT_THE_SETUP, patients=Take(low_pass=35)),
    "V7 Hidden amplifier": _signals(
        NOT_THE_SETUP, patients=Take(amplifier="B"), controls=Take(amplifier="A"), share=0.75
    ),
    "V10 Means but no change": Design(designs.visits, WHOLE_CLAIM),
    "P Noise": _null(designs.plain),
    "P Noise, a score": _null(designs.plain, target=SCORE),
    "P Noise, repeated folds": _null(designs.plain, split={"repeats": 3}),
    "P Noise, leave-one-out": _null(designs.plain, split={"scheme": "loso"}, n=20),
    "P Noise, locked": _null(designs.plain, split=_LOCKED),
    "E Noisy sign of a machine": Design(designs.hidden_machine, NOT_THE_SETUP),
    "F Days of one class": _null(designs.recording_days),
    "F Days 85% pure": _null(designs.recording_days, purity=0.85),
    "G Two confounds": _null(designs.two_confounds, ("schooling",)),
    "H Pure age": _null(designs.pure_age),
    "H Pure age, a score": _null(designs.pure_age, target=SCORE),
    "H Pure age, repeated folds": _null(designs.pure_age, split={"repeats": 3}),
    "H Pure age, locked": _null(designs.pure_age, split=_LOCKED),
    "H Pure age, a third blank": _null(designs.blank_ages),
    "H Exact site": _null(designs.one_site),
    "I A class of one site": Design(designs.class_of_one_site, WHOLE_CLAIM),
    "N Twins": _null(_related, kind="twins"),
    "N Two ids": _null(_related, kind="two ids"),
    "N Families, with age": _null(_related, kind="families", confounded=True),
    "N Before and after": _null(_related, kind="before and after"),
    "N Visits, with age": _null(_related, kind="visits", confounded=True),
    "N Sites left out in turn": _null(_sites, split=_BY_GROUP, one_class_site=True),
    "N Ten sites in five folds": _null(_sites, count=10),
    "Power: a weaker effect": Design(partial(designs.plain, effect=1.5)),
    "Power: V1": Design(partial(designs.mild_imbalance, effect=2.0)),
    "Power: V3": Design(partial(designs.symptom_score, effect=1.0)),
    "Power: V4": Design(partial(designs.two_illnesses, effect=2.0)),
    "Power: V5": Design(partial(designs.dose, effect=2.0), declared=("dose",)),
    "Power: V6": Design(partial(designs.local_effects, effect=2.0), split=_BY_GROUP),
    "Power: V10": Design(partial(designs.visits, effect=1.0)),
    "V16 One weak site": Design(designs.weak_site),
}


@functools.cache
def _quick():
    return load_config(["starter/quick", {"data.path": "unused"}])


def _learners(on_signals):
    learners = _quick().learners()
    if on_signals:
        return learners
    # On given features, `shape` would be a copy of `spectrum`.
    names = tuple(name for name in learners[PRIMARY].members if name != "shape")
    members = {name: replace(learners[name], features=Given()) for name in names}
    return {**members, PRIMARY: replace(learners[PRIMARY], members=names, learners=members)}


def graded(design, data, seed, kept):
    """One cohort's conclusion and headline score. `kept` holds what needs training or permuting."""

    def once(key, compute):
        if key not in kept:
            kept[key] = compute()
        return kept[key]

    def fitted():
        parts = cross_validate(study.learners[PRIMARY], data, study.folds, study.context, study.learners)
        return Predictions.pooled(parts)

    def flagged():
        names = [name for name in data.covariates if name in (*design.declared, *data.signs) or role_of(name)]
        table = audit(data.covariates[names], data.labels, data.target, seed, data.grouping)
        return list(table.variable[table.flagged])

    def cleared(removal):
        if not design.on_signals:
            return None  # Given features have no signal to take the set-up out of.
        return once(f"below {removal.top_hz}", partial(without_setup, study, PRIMARY, removal))

    group = {"group": "group"} if "group" in data.grouping else {}
    split = replace(_quick().split, **group | design.split)
    study = MemoryStudy(data, _learners(design.on_signals), (), split, FitContext(seed=seed))
    predictions = once("predictions", fitted)
    conclusion = grade_study(PRIMARY, predictions, data, design.declared, once("flagged", flagged), cleared)
    return conclusion, once("score", partial(headline, predictions, data.labels, data.target))


def measure(name, cohorts, work, stored_only=False):
    """A row for each cohort and seed. Designs with a target are fitted with two seeds."""
    design, rows = DESIGNS[name], []
    draw = partial(design.cohort, cache=work / "recordings") if design.on_signals else design.cohort
    with shelve.open(work / re.sub(r"\W+", "-", name)) as stored:
        for number in range(cohorts):
            seeds = [2 * number, 2 * number + 1] if design.has_target else [2 * number]
            if stored_only and str(seeds[-1]) not in stored:
                break
            data = draw(number)
            for seed in seeds:
                kept = stored.get(str(seed), {})
                known = len(kept)
                conclusion, score = graded(design, data, seed, kept)
                if len(kept) > known:
                    stored[str(seed)] = kept
                rows.append({"cohort": number, "grade": conclusion.grade, "score": score})
    return pd.DataFrame(rows, columns=["cohort", "grade", "score"])


def summary(design, results):
    """The shares of the grades under the first seed, and whether the design's targets are met."""
    first = results.drop_duplicates("cohort")
    shares = first.grade.value_counts(normalize=True).reindex(GRADES, fill_value=0.0)
    row = {"cohorts": len(first), "score": first.score.mean(), **shares, "met": True}
    if design.false_claims:
        claims = first.grade.isin(design.false_claims).mean()
        return row | {"false claims": claims, "met": claims <= MOST_CLAIMS}
    if design.has_target:
        differ = (results.groupby("cohort").grade.nunique() > 1).mean()
        return row | {"seeds differ": differ, "met": shares.supported >= LEAST_SUPPORTED and differ <= MOST_DISAGREEING}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cohorts", type=int, default=200, help="for each design")
    parser.add_argument("--named", default="", help="only the designs whose title matches this pattern")
    parser.add_argument("--stored", action="store_true", help="only the cohorts that have been fitted already")
    arguments = parser.parse_args()
    silence_libraries()
    arguments.work.mkdir(parents=True, exist_ok=True)
    rows = {}
    for name in filter(re.compile(arguments.named).search, DESIGNS):
        start = time.process_time()
        results = measure(name, arguments.cohorts, arguments.work, arguments.stored)
        if len(results):
            rows[name] = summary(DESIGNS[name], results)
            figures = ", ".join(f"{key} {value:.3g}" for key, value in rows[name].items() if value)
            print(f"{name} ({time.process_time() - start:.0f} s): {figures}", file=sys.stderr, flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    columns = ["cohorts", "score", *GRADES, "false claims", "seeds differ", "met"]
    print(table.reindex(columns=columns).to_string(float_format="{:.3f}".format, na_rep=""))
    return table.met.all()


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
