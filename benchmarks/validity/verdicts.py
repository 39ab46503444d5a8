"""What eegdx concludes from one simulated cohort. Each function returns its findings by name."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.validity import designs
from benchmarks.validity.cohorts import XGBOOST, Ridge, classes, features, study
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.models import out_of_fold
from eegdx.analyses.significance import PermutationTest
from eegdx.core.config.components import Component
from eegdx.core.numbers import benjamini_hochberg
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.inference.comparison import among, compare_models
from eegdx.evaluation.metrics import headline, headline_name, intervals
from eegdx.evaluation.predictions import Predictions
from eegdx.tabular import LinearLearner
from tests.tables import BINARY, Given, table_dataset

LOGISTIC = replace(XGBOOST, estimator=Component("sklearn.linear_model.LogisticRegression"))
SVM = replace(XGBOOST, estimator=Component("sklearn.svm.SVC"))
LINEAR = LinearLearner(features=Given())
PERMUTATIONS = {"never": 19, "always": 19}
"""19 are enough to measure a rate. `auto` takes the default number, since its early stops depend on it."""


def _judged(data, seed, scheme="five folds", refit="never", learner=None):
    trained = study(data, seed, scheme, learner, tuple(data.covariates))
    table, _ = ConfoundTest(refit=refit, permutations=PERMUTATIONS[refit]).tables(trained)
    verdicts = {*table.verdict, *table.together_verdict.dropna()}
    return {"passes": verdicts <= {"passed", "passed_as_measured"}, "clears": verdicts == {"passed"}}


def against_chance(seed, effect=0.0, scheme="five folds", target=BINARY, models=1, n=48, refit="never", learner=None):
    """Whether any of `models`, each with features of its own, is said to beat chance."""
    rng = np.random.default_rng(seed)
    labels, p_values = designs.labels_for(rng, n, target), []
    for _ in range(models):
        trained = study(table_dataset(features(rng, n, effect * labels), labels, target), seed, scheme, learner)
        p_values.append(PermutationTest(refit=refit, permutations=PERMUTATIONS[refit]).test(trained, "model").p_value)
    return {"passes": benjamini_hochberg(p_values).min() <= ALPHA}


def hidden_machine(seed, effect=0.0, reliability=0.5):
    return _judged(designs.hidden_machine(seed, effect, reliability), seed)


def recording_days(seed, effect=0.0, purity=1.0, **how):
    return _judged(designs.recording_days(seed, effect, purity), seed, **how)


def two_confounds(seed, effect=0.0, n=60, whole_years=False):
    return _judged(designs.two_confounds(seed, effect, n, whole_years), seed)


def pure_age(seed, effect=0.0, target=BINARY, n=60, **how):
    return _judged(designs.pure_age(seed, effect, target, n), seed, **how)


def one_site(seed, effect=0.0, target=BINARY, n=60, **how):
    return _judged(designs.one_site(seed, effect, target, n), seed, **how)


def class_of_one_site(seed, effect=0.0):
    return _judged(designs.class_of_one_site(seed, effect), seed)


def rare_patients(seed, n=200):
    """J: a logistic model with an AUC of about 0.77, and 15% patients."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n, 0.15)
    data = table_dataset(rng.normal(size=(n, 5)) + 0.53 * labels[:, None], labels)
    table = intervals(out_of_fold(study(data, seed, learner=LOGISTIC), "model"), data.labels, BINARY, seed)
    return {"auc": table.value["auc"], "worse than chance": table.value["brier"] > table.chance["brier"]}


def leaning_probabilities(seed, effect=0.0, n=60):
    """K: default XGBoost on 100 features, with 25% patients."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n, 0.25)
    data = table_dataset(np.c_[features(rng, n, effect * labels), rng.normal(size=(n, 80))], labels)
    found = out_of_fold(study(data, seed, learner=XGBOOST), "model")
    table = intervals(found, data.labels, BINARY, seed).value
    return {"mean probability": found.score.mean(), **table[["auc", "sensitivity", "specificity"]]}


def two_models(seed, effects=(1.85, 0.95), n=60, scheme="five folds", target=BINARY):
    """L: each model has features of its own."""
    rng = np.random.default_rng(seed)
    labels = designs.labels_for(rng, n, target)
    studies = [study(table_dataset(features(rng, n, e * labels), labels, target), seed, scheme) for e in effects]
    parts, metric = [each.predictions["model"] for each in studies], headline_name(target)
    found = compare_models(*parts, studies[0].data.labels, target, metric, seed)
    return {"first": found.first, "second": found.second, "differ": found.p_value <= ALPHA}


def two_studies(seed, effect=1.3, same_features=False, n=60):
    """L: equally good models, in studies that each lack another tenth of the people and have folds of their own."""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n)
    tables = [features(rng, n, effect * labels) for _ in range(2)]
    cohorts = [table_dataset(tables[0 if same_features else number], labels) for number in range(2)]
    kept = [data.select(sorted(rng.permutation(data.subjects)[n // 10 :].tolist())) for data in cohorts]
    shared = set(kept[0].subjects) & set(kept[1].subjects)
    parts = [among(study(data, 2 * seed + number).predictions["model"], shared) for number, data in enumerate(kept)]
    return {"differ": compare_models(*parts, cohorts[0].labels, BINARY, "auc", seed).p_value <= ALPHA}


@dataclass(frozen=True)
class _Offset(Ridge):
    """Each fold's scores are shifted by its own amount, in units of their spread."""

    size: float = 1.0

    def fit(self, train, validation, context):
        model = super().fit(train, validation, context)
        spread = np.std([train.recordings[subject] @ model.slopes[:, 1] for subject in train.subjects])
        shift = self.size * spread * np.random.default_rng([context.seed, 1]).normal()
        return replace(model, intercepts=model.intercepts + np.array([-shift, shift]))


def offset_folds(seed, n=120):
    """M"""
    rng = np.random.default_rng(seed)
    labels = classes(rng, n)
    data = table_dataset(features(rng, n, 2.0 * labels), labels)
    plain, offset = (
        Predictions.pooled(study(data, seed, learner=x).predictions["model"]) for x in (Ridge(), _Offset())
    )
    pooled = roc_auc_score(data.labels[list(offset.subjects)], offset.score)
    aucs = (headline(each, data.labels, BINARY) for each in (plain, offset))
    return dict(zip(("no offset", "offset"), aucs, strict=True)) | {"offset and pooled": pooled}
