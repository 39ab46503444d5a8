"""Cohorts of given features with a planted truth. `effect` is the true one, in standard deviations of the noise."""

import numpy as np

from benchmarks.validity.cohorts import FEATURES, classes, features
from tests.tables import BINARY, SCORE, THREE, grouped, table_dataset


def labels_for(rng, n, target):
    return rng.normal(0.5, 0.5, n) if target.is_regression else classes(rng, n)


def plain(seed, effect=0.0, target=BINARY, n=60):
    """Age, sex and site are in the table and show in the features, but have nothing to do with the target."""
    return mild_imbalance(seed, effect, target, n, imbalance=0.0, visibility=1.0)


def mild_imbalance(seed, effect=0.0, target=BINARY, n=60, imbalance=1.0, visibility=2.0):
    """V1: patients are half a standard deviation older, and 62% against 38% are women, and at the second site."""
    rng = np.random.default_rng(seed)
    labels = labels_for(rng, n, target)
    leaning = imbalance * (labels - 0.5)
    age = rng.normal(size=n) + 0.5 * leaning
    woman, at_b = rng.random((2, n)) < 0.5 + 0.24 * leaning
    values = features(rng, n, effect * labels, visibility * age, 2 * visibility * woman, 2 * visibility * at_b)
    sex, site = np.where(woman, "F", "M"), np.where(at_b, "B", "A")
    return table_dataset(values, labels, target, age=45 + 11 * age, sex=sex, site=site)


def blank_ages(seed, effect=0.0):
    """`pure_age`, with a third of the ages unknown."""
    data = pure_age(seed, effect)
    data.covariates.loc[np.random.default_rng([seed, 1]).random(len(data)) < 1 / 3, "age"] = np.nan
    return data


def symptom_score(seed, effect=0.0, n=60):
    """V3: the features carry the diagnosis. Patients' scores are higher than controls', and vary more."""
    rng = np.random.default_rng(seed)
    ill = classes(rng, n)
    severity = rng.normal(size=n) * np.where(ill, 1, 0.4)
    values = features(rng, n, 2.5 * ill + effect * severity)
    diagnosis = np.where(ill, "patient", "control")
    return table_dataset(values, 5 + 20 * ill + 6 * severity, SCORE, diagnosis=diagnosis)


def two_illnesses(seed, effect=0.0, n=90):
    """V4: both illnesses differ from the controls in the same way, and by `effect` from each other."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % 3
    return table_dataset(features(rng, n, 2.5 * (labels > 0), effect * (labels == 2)), labels, THREE)


def dose(seed, effect=0.0, n=60):
    """V5: the features carry a drug's dose, which is blank for controls. A fifth of the patients take none."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n)
    doses = labels * rng.gamma(2, 0.5, n) * (rng.random(n) > 0.2)
    values = features(rng, n, effect * labels, 2.5 * doses)
    return table_dataset(values, labels, dose=np.where(labels, 400 * doses, np.nan))


def local_effects(seed, effect=0.0, size=30):
    """V6: two to four sites. At each, patients differ from controls by 2 standard deviations in a way of its own."""
    rng = np.random.default_rng(seed)
    count = 2 + seed % 3
    site, labels = np.arange(count).repeat(size), np.concatenate([classes(rng, size) for _ in range(count)])
    offsets, directions = features(rng, count), features(rng, count)
    local = 0.0 if effect else 2 / np.sqrt(FEATURES)
    values = features(rng, len(site), effect * labels) + offsets[site] + local * labels[:, None] * directions[site]
    return grouped(table_dataset(values, labels), group=site)


def weak_site(seed, effect=2.5, size=40):
    """V16: three sites in the table, at the last of which the effect is a tenth as large."""
    rng = np.random.default_rng(seed)
    site, labels = np.arange(3).repeat(size), np.concatenate([classes(rng, size) for _ in range(3)])
    values = features(rng, len(site), effect * labels * np.where(site == 2, 0.1, 1))
    return table_dataset(values, labels, site=np.array(["A", "B", "C"])[site])


def visits(seed, effect=0.0, people=40, each=3):
    """V10: a score at each visit. The features follow each person's mean, and by `effect` their change."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(each)
    mean, change = rng.normal(size=people), rng.normal(0, 0.6, len(person))
    lasting = features(rng, people, 2.5 * mean)[person]
    values = lasting + 0.5 * features(rng, len(person), 2 * effect * change)
    return grouped(table_dataset(values, mean[person] + change, SCORE), subject=person)


def hidden_machine(seed, effect=0.0, reliability=0.5, n=60):
    """E: the features carry the machine, which most patients were recorded on. `mains_power` is a noisy sign of it."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n)
    machine = rng.random(n) < 0.1 + 0.8 * labels
    sign = machine + rng.normal(0, 0.5 * np.sqrt(1 / reliability - 1), n)
    return table_dataset(features(rng, n, effect * labels, 4 * machine), labels, mains_power=sign)


def recording_days(seed, effect=0.0, purity=1.0, n=60):
    """F: three subjects a day, `purity` of whom are of the day's class. The day gives 20% of the features' variance."""
    rng = np.random.default_rng(seed)
    day = np.arange(n) // 3
    labels = classes(rng, n // 3)[day] ^ (rng.random(n) > purity)
    values = features(rng, n, effect * labels) + 0.5 * features(rng, n // 3)[day]
    return table_dataset(values, labels, recording_date=18000.0 + day)


def two_confounds(seed, effect=0.0, n=60, whole_years=False):
    """G: patients are older and have less schooling, by a standard deviation each, and the features read both."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n)
    age, schooling = rng.normal(size=n) + labels, rng.normal(size=n) - labels
    values, digits = features(rng, n, effect * labels, 1.5 * age, 1.5 * schooling), 0 if whole_years else 6
    years = {"age": (40 + 12 * age).round(digits), "schooling": (13 + 3 * schooling).round(digits)}
    return table_dataset(values, labels, **years)


def pure_age(seed, effect=0.0, target=BINARY, n=60):
    """H: three features are age with a little noise, and patients are 1.5 standard deviations older."""
    rng = np.random.default_rng(seed)
    labels = labels_for(rng, n, target)
    age = rng.normal(size=n) + 1.5 * labels
    values = np.c_[age[:, None] + rng.normal(0, 0.1, (n, 3)), effect * labels + rng.normal(0, 1 if effect else 0.1, n)]
    return table_dataset(values, labels, target, age=age)


def one_site(seed, effect=0.0, target=BINARY, n=60):
    """The features read the site exactly, and three in four patients are at one site."""
    rng = np.random.default_rng(seed)
    labels = labels_for(rng, n, target)
    at_b = rng.random(n) < 0.25 + 0.5 * labels
    values = features(rng, n, effect * labels, 4 * at_b)
    return table_dataset(values, labels, target, site=np.where(at_b, "B", "A"))


def class_of_one_site(seed, effect=0.0, n=90):
    """I: two classes truly differ. The third is all of one site, unless it has an `effect` and sites are mixed."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % 3
    at_b = rng.random(n) < 0.5 if effect else labels == 2
    values = features(rng, n, 2.5 * (labels == 1), effect * (labels == 2), 4 * at_b)
    return table_dataset(values, labels, THREE, site=np.where(at_b, "B", "A"))
