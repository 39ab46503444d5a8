"""U: the figures for clinical use, beside what the folds' models and thresholds give in the whole population."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.validity import coverage, groups
from benchmarks.validity.cohorts import SCHEMES, XGBOOST, Ridge, RidgeModel, classes, features
from eegdx.analyses.added_value import added_value_table, reference_learner
from eegdx.analyses.nested_scores import held_out_scores
from eegdx.evaluation.clinical.calibration import LEAST_PROBABILITY
from eegdx.evaluation.clinical.subgroups import subgroup_table, subgroups
from eegdx.evaluation.clinical.table import ClinicalSettings, clinical_table, cutoffs
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.sample_size import subjects_needed
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext
from eegdx.learning.folds import fit_fold
from tests.confounded import MemoryStudy
from tests.tables import BINARY, table_dataset

SETTINGS = ClinicalSettings()


class Overconfident(Ridge):
    def fit(self, train, validation, context):
        model = super().fit(train, validation, context)
        return RidgeModel(3 * model.slopes, 3 * model.intercepts)


@dataclass(frozen=True)
class Clinic:
    """Patients are half a standard deviation older."""

    n: int = 60
    effect: float = 1.3
    scheme: str = "five folds"
    kind: str = "two classes"

    def draw(self, rng, n):
        if self.kind in groups.KINDS:
            data = groups.Related(self.kind, self.effect).draw(rng, n)
        else:
            labels = classes(rng, n, 0.25 if self.kind == "25% patients" else 0.5)
            data = table_dataset(features(rng, n, self.effect * labels), labels)
        age, sex = 40 + 10 * rng.normal(data.labels / 2), rng.choice(["f", "m"], n)
        return replace(data, covariates=pd.DataFrame({"age": age, "sex": sex}, data.labels.index))

    @property
    def learner(self):
        return {"XGBoost": XGBOOST, "overconfident": Overconfident()}.get(self.kind, Ridge())

    def study(self, seed):
        data = self.draw(np.random.default_rng(seed), self.n)
        split = replace(SCHEMES[self.scheme], group="group" if "group" in data.grouping else None)
        return MemoryStudy(data, {"model": self.learner}, (), split, FitContext(seed=seed))


def _held_out(study, nested):
    """Without them, the other folds set the thresholds, as they do for a slow model."""
    return held_out_scores(study, "model", nested=True) if nested else ()


def covered(design, seed, nested=False):
    """By figure: whether its interval holds the truth. Subgroups are those of women and of the younger half."""
    study = design.study(seed)
    data, (pooled, population) = study.data, _scored(design, study, design.learner)
    held_out = _held_out(study, nested or design.scheme == "locked")
    chosen = [cutoffs(aim, pooled, data.labels, *held_out) for aim in SETTINGS.aims]
    table = clinical_table(pooled, data.labels, chosen, SETTINGS.prevalence).fillna({"fixed": "own"})
    truths = {"own": _rates(population, 0.5) | _line(population)}
    truths |= {each.aim.fixed: _rates(population, each.by_fold[population.fold]) for each in chosen}
    found = {
        f"{row.metric} ({row.fixed})": _holds(row, truths[row.fixed][row.metric])
        for row in table[table.metric != "threshold"].itertuples()
    }
    columns = subgroups(data)
    cut = float(columns["age"].cat.categories[0].split()[1])
    inside = {"f": population[population.sex == "f"], f"under {cut:g}": population[population.age < cut]}
    for row in (row for row in subgroup_table(pooled, data, columns).itertuples() if row.subgroup in inside):
        own = inside[row.subgroup]
        truth = _auc(own, design) if row.metric == "auc" else _rates(own, 0.5)[row.metric]
        found[f"{row.metric} ({row.variable})"] = _holds(row, truth)
    return found


def optimism(seed, effect):
    """In points of sensitivity plus specificity: what is reported less the truth, by where thresholds are set."""
    study = (design := Clinic(effect=effect)).study(seed)
    labels, (pooled, population), found = study.data.labels, _scored(design, study, design.learner), {}
    for name, nested in (("other folds", False), ("nested", True)):
        chosen = cutoffs(SETTINGS.aims[0], pooled, labels, *_held_out(study, nested))
        rates = clinical_table(pooled, labels, [chosen], 0.1).dropna(subset="fixed").set_index("metric").value
        truth = _rates(population, chosen.by_fold[population.fold])
        found[f"{name}: optimism"] = sum(rates[metric] - truth[metric] for metric in ("sensitivity", "specificity"))
        found[f"{name}: true specificity"] = truth["specificity"]
    return found


def gain(seed, effect):
    """Whether the intervals of the reference's AUC and of the model's gain hold the truth."""
    study = (design := Clinic(effect=effect)).study(seed)
    table = added_value_table(study.data, study.folds, study.predictions, seed).query("metric == 'auc'")
    learners = design.learner, reference_learner(["age", "sex"], regression=False)
    model, reference = (_auc(_scored(design, study, learner)[1], design) for learner in learners)
    first, last = table.iloc[0], table.iloc[-1]
    truth = model - max(reference, 0.5)
    return {"reference": _holds(first, reference), "gain": float(last.gain_low <= truth <= last.gain_high)}


def claimed_gain(seed, matched=False, n=60):
    """The features carry only age, which goes with the diagnosis unless each patient has a control of the same age."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    age, sex = (each.repeat(2) for each in (rng.normal(size=n // 2), rng.choice(["f", "m"], n // 2)))
    age = age if matched else rng.normal(labels)
    data = table_dataset(features(rng, n, 3 * age), labels, age=40 + 10 * age, sex=sex)
    study = MemoryStudy(data, {"model": Ridge()}, (), SCHEMES["five folds"], FitContext(seed=seed))
    return {"passes": added_value_table(data, study.folds, study.predictions, seed).p_holm.iloc[-1] <= 0.05}


def planned_width(seed, metric="auc", width=0.2, scheme="five folds", effect=1.3):
    """The width that a cohort of the planned size gives, as a share of the wanted one."""
    n = _planned(metric, width, scheme, effect)
    return {"subjects": n, "width": np.ptp(_interval(seed, n, scheme, effect).loc[metric, ["low", "high"]]) / width}


@functools.cache
def _planned(metric, width, scheme, effect):
    """For the mean score of some pilot cohorts."""
    expected = np.mean([_interval(2**20 + seed, 150, scheme, effect).value[metric] for seed in range(20)])
    return subjects_needed(metric, expected, width, cross_validated=scheme != "locked")


def _interval(seed, n, scheme, effect):
    """A locked test has `n` test subjects."""
    data = Clinic(effect=effect).draw(np.random.default_rng(seed), n * (1 + (scheme == "locked")))
    split = SplitSettings(scheme="locked", test_fraction=0.5, validation_fraction=0)
    folds = split_dataset(data, split if scheme == "locked" else SCHEMES[scheme], seed)
    parts = [fit_fold(Ridge(), data, fold, FitContext(seed=seed)).predict(data.select(fold.test)) for fold in folds]
    return intervals(Predictions.pooled(parts), data.labels, BINARY, seed)


def _scored(design, study, learner):
    """The out-of-fold predictions, and the population, of which each fold's model scores a part."""
    data, (table, parts) = study.data, _population(replace(design, n=0, scheme=""), len(study.folds))
    models = [fit_fold(learner, data, fold, study.context) for fold in study.folds]
    made = [model.predict(data.select(fold.test)) for model, fold in zip(models, study.folds, strict=True)]
    scores = np.concatenate([_scores(model, *part) for model, part in zip(models, parts, strict=True)])
    return Predictions.pooled(made).grouped(data.grouping), table.assign(score=scores)


def _scores(model, part, values):
    """A ridge model would spend its time gathering the rows."""
    if not isinstance(model, RidgeModel):
        return model.predict(part).score
    return expit(4 * np.diff(values @ model.slopes + model.intercepts)[:, 0])


@functools.lru_cache(2)
def _population(design, count):
    everyone = design.draw(np.random.default_rng(2**31), coverage.POPULATION)
    parts = [everyone.select(own) for own in np.array_split(everyone.subjects, count)]
    folds = np.arange(count).repeat([*map(len, parts)])
    parts = [(part, np.array([*part.recordings.values()])) for part in parts]
    return everyone.covariates.assign(ill=everyone.labels == 1, fold=folds), parts


def _holds(row, truth):
    return np.nan if np.isnan(row.low) or np.isnan(truth) else float(row.low <= truth <= row.high)


def _rates(population, threshold):
    """None of the truths uses eegdx's own figures."""
    called, ill, share = (population.score > threshold).to_numpy(), population.ill.to_numpy(), SETTINGS.prevalence
    sensitivity, specificity = called[ill].mean(), 1 - called[~ill].mean()
    positive = share * sensitivity + (1 - share) * (1 - specificity)
    with np.errstate(invalid="ignore"):
        ppv, npv = share * sensitivity / positive, (1 - share) * specificity / (1 - positive)
    return {"sensitivity": sensitivity, "specificity": specificity, "ppv": ppv, "npv": npv}


def _auc(population, design):
    parts = [population] if design.scheme == "leave-one-out" else [own for _, own in population.groupby("fold")]
    return np.mean([coverage.auc_by_ranks(own.ill.to_numpy(), own.score.to_numpy()) for own in parts])


def _line(population):
    """By Newton's method."""
    ill = population.ill.to_numpy()
    odds = logit(population.score.to_numpy().clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    weights = np.where(ill, 1 / ill.mean(), 1 / (1 - ill.mean()))

    def fitted(design, offset):
        slopes = np.zeros(design.shape[1])
        for _ in range(25):
            p = expit(design @ slopes + offset)
            step = np.linalg.solve((design.T * weights * p * (1 - p)) @ design, design.T @ (weights * (ill - p)))
            slopes += step.clip(-1, 1)
            if np.abs(step).max() < 1e-6:
                break
        return slopes[-1]

    ones = np.ones((len(ill), 1))
    return {"calibration_slope": fitted(np.c_[ones, odds], 0), "calibration_intercept": fitted(ones, odds)}


def designs():
    """Plain cohorts at every effect, and each complication at one."""
    none, moderate, strong = coverage.EFFECTS
    plain = [(30, "five folds"), (120, "five folds"), (60, "locked")]
    return [
        *(Clinic(n, effect, scheme) for n, scheme in plain for effect in coverage.EFFECTS),
        Clinic(60, strong, kind="25% patients"),
        Clinic(120, moderate, "locked", "overconfident"),
        Clinic(120, moderate, kind="twins"),
        Clinic(60, moderate, kind="before and after"),
        Clinic(40, strong, "repeated folds"),
        Clinic(30, none, "leave-one-out"),
        Clinic(60, moderate, kind="XGBoost"),
    ]
