"""N: cohorts whose rows are related, as relatives, a person's sessions and the people of a site are."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.validity import coverage
from benchmarks.validity.cohorts import Ridge, classes, features
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.significance import PermutationTest
from eegdx.data.audit import audit
from eegdx.data.grouping import UNGROUPED
from eegdx.evaluation.codes import ALPHA, REFITTED
from eegdx.evaluation.inference.comparison import compare_models
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import strata
from eegdx.evaluation.metrics import headline_name, intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext
from eegdx.learning.folds import fit_fold
from tests.confounded import MemoryStudy
from tests.tables import BINARY, SCORE, grouped, table_dataset

KINDS = ("twins", "two ids", "families", "before and after", "visits")
SITES = 4


@dataclass(frozen=True)
class Related:
    """Nine tenths of the features' variance is that of the family or the person.

    With `confounded`, the features read a number that goes with the label, and that differs between related rows.
    """

    kind: str
    effect: float = 0.0
    n: int = 120
    confounded: bool = False

    @property
    def target(self):
        return SCORE if self.kind == "visits" else BINARY

    def draw(self, rng, n=None):
        owners, labels = self._rows(rng, n or self.n)
        return self.with_features(rng, owners, labels)

    def with_features(self, rng, owners, labels):
        n = len(labels)
        age = (rng.normal(size=n)[owners] + rng.normal(size=n)) / 2**0.5 + labels
        values = 0.9**0.5 * features(rng, n)[owners] + 0.1**0.5 * features(rng, n)
        values += self.signal(self.effect * labels, 1.5 * age * self.confounded)
        data = table_dataset(values, labels, self.target, age=age)
        column = "subject" if self.kind in ("before and after", "visits") else "group"
        return grouped(data, **{column: owners})

    def _rows(self, rng, n):
        if self.kind == "before and after":
            return np.arange(n) // 2, np.arange(n) % 2
        sizes = {"twins": np.full(n, 2), "two ids": 1 + (np.arange(n) < n // 10)}.get(self.kind)
        owners = np.arange(n).repeat(rng.integers(1, 6, n) if sizes is None else sizes)[:n]
        if self.kind in ("twins", "two ids"):
            return owners, classes(rng, owners.max() + 1)[owners]
        liability = 0.7**0.5 * rng.normal(size=n)[owners] + 0.3**0.5 * rng.normal(size=n)
        return owners, 0.5 + liability / 2 if self.kind == "visits" else (liability > 0).astype(int)

    @staticmethod
    def signal(*signals):
        """Along the directions that `features` uses, without its noise."""
        noisy, noise = (features(np.random.default_rng(0), len(signals[0]), *each) for each in (signals, ()))
        return noisy - noise


def _study(data, seed, scheme="kfold", confounds=()):
    group = "group" if "group" in data.grouping else None
    split = SplitSettings(scheme=scheme, group=group, validation_fraction=0)
    return MemoryStudy(data, {"model": Ridge()}, confounds, split, FitContext(seed=seed))


def _tested(study, refit="never"):
    result = PermutationTest(refit=refit, permutations=19).test(study, "model")
    return {"passes": result.p_value <= ALPHA, "score": result.score}


def against_chance(seed, kind="twins", effect=0.0, together=True, scheme="kfold", refit="never", n=120):
    data = Related(kind, effect, n).draw(np.random.default_rng(seed))
    return _tested(_study(data if together else replace(data, grouping=UNGROUPED), seed, scheme), refit)


def beyond_confound(seed, kind="families", effect=0.0, scheme="kfold"):
    data = Related(kind, effect, confounded=True).draw(np.random.default_rng(seed))
    table, _ = ConfoundTest(refit="never").tables(_study(data, seed, scheme, ("age",)))
    return {"passes": table.verdict[0] == "passed"}


def twins_beyond_age(seed):
    """Twins share their age and so their stratum, which lets the test refit. The features read age."""
    rng = np.random.default_rng(seed)
    data = Related("twins", n=80).draw(rng)
    labels, age = data.labels.to_numpy(), rng.normal(size=40).repeat(2) + data.labels.to_numpy()
    values = np.array([*data.recordings.values()]) + Related.signal(1.5 * age)
    data = replace(table_dataset(values, labels, age=age), grouping=data.grouping)
    table, _ = ConfoundTest(refit="always", permutations=19).tables(_study(data, seed, confounds=("age",)))
    return {"passes": table.verdict[0] == "passed", "refitted": table.test[0] == REFITTED}


def audited(seed, together=True):
    """Twins share their label and their age, which has nothing to do with it."""
    rng = np.random.default_rng(seed)
    data = Related("twins").draw(rng)
    ages = pd.DataFrame({"age": rng.normal(size=len(data) // 2).repeat(2)}, data.labels.index)
    return {"passes": audit(ages, data.labels, BINARY, seed, data.grouping if together else UNGROUPED).flagged[0]}


def equal_models(seed, kind="twins", effect=1.3):
    rng, design = np.random.default_rng(seed), Related(kind, effect)
    first = design.draw(rng)
    second = design.with_features(rng, first.grouping.together(first.subjects), first.labels.to_numpy())
    second = replace(second, grouping=first.grouping)
    parts = [_study(data, seed).predictions["model"] for data in (first, second)]
    found = compare_models(*parts, first.labels, design.target, headline_name(design.target), seed)
    return {"differ": found.p_value <= ALPHA}


def covered(seed, kind="twins", effect=0.0, scheme="kfold", confounded=False):
    """By metric: whether its interval holds what the folds' models score on new families or people."""
    design = Related(kind, effect, confounded=confounded)
    data = design.draw(np.random.default_rng(seed))
    models, pooled = _fitted(data, _study(data, seed, scheme).split, seed)
    like = coverage.Design(0, effect, kind="score" if kind == "visits" else "two classes")
    parts = _population(design, len(models))
    truth = coverage.truth(replace(like, confound="age" if confounded else None), models, parts)
    if not confounded:
        return coverage.judged(like, data, pooled, truth, seed)
    [(metric, value)] = truth.items()
    alike = strata(data.covariates, data.labels, data.target, grouping=data.grouping)
    low, high = Within(pooled, data.labels, alike).interval(metric)
    return {metric: low <= value <= high}


def sites(rng, n, effect, one_class_site, offsets, target=BINARY):
    """From 15% to 85% patients, or none at the first site. Every site shifts all features in its own way."""
    site = np.arange(n) * len(offsets) // n
    shares = np.r_[0 if one_class_site else 0.15, np.linspace(0.15, 0.85, len(offsets))[1:]]
    if target.is_regression:
        labels = rng.normal(shares[site], 0.4)
    else:
        labels = np.concatenate([classes(rng, n // len(offsets), share) for share in shares])
    return grouped(table_dataset(features(rng, n, effect * labels) + offsets[site], labels, target), group=site)


def across_sites(
    seed, effect=0.0, together=True, scheme="by_group", one_class_site=False, refit="never", count=SITES, target=BINARY
):
    rng = np.random.default_rng(seed)
    data = sites(rng, 120, effect, one_class_site, features(rng, count), target)
    return _tested(_study(data if together else replace(data, grouping=UNGROUPED), seed, scheme), refit)


def covered_at_sites(seed, effect=0.0, one_class_site=False, n=120):
    """The truth is what each fold's model scores on new people of the site that it was tested on."""
    rng = np.random.default_rng(seed)
    offsets = features(rng, SITES)
    data, everyone = (sites(rng, size, effect, one_class_site, offsets) for size in (n, 2400))
    models, pooled = _fitted(data, _study(data, seed, "by_group").split, seed)
    parts = [everyone.select(own) for own in np.array_split(everyone.subjects, SITES)]
    truth = coverage.truth(coverage.Design(0, effect), models, parts)
    table = intervals(pooled, data.labels, BINARY, seed)
    return {metric: table.low[metric] <= value <= table.high[metric] for metric, value in truth.items()}


def _fitted(data, split, seed):
    folds = split_dataset(data, split, seed)
    models = [fit_fold(Ridge(), data, fold, FitContext(seed=seed)) for fold in folds]
    parts = [model.predict(data.select(fold.test)) for model, fold in zip(models, folds, strict=True)]
    return models, Predictions.pooled(parts).grouped(data.grouping)


@functools.lru_cache(2)
def _population(design, count):
    everyone = design.draw(np.random.default_rng(2**31), coverage.POPULATION)
    everyone = replace(everyone, covariates=everyone.covariates.rename(columns={"age": "confound"}))
    return [everyone.select(own) for own in np.array_split(everyone.subjects, count)]
