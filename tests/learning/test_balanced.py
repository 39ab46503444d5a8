from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import headline
from eegdx.learning import Balanced, Ensemble, FitContext, Learner
from eegdx.learning.balanced import balancing_weights
from eegdx.tabular import TabularLearner
from tests.confounded import BINARY, FEATURES, SCORE, THREE, Linear, confounded

CONTEXT = FitContext(seed=0)
TREES = TabularLearner(eeg=False, with_covariates=FEATURES)


@dataclass(frozen=True)
class Echo(Linear):
    def fit(self, train, validation, context):
        return train, validation


def class_gap(values, labels, weights):
    return np.ptp((values * weights).groupby(labels).sum() / weights.groupby(labels).sum()) / values.std()


@pytest.mark.parametrize("target", [BINARY, THREE])
def test_weights_balance_several_confounds_at_once(target):
    data = confounded(n=300, age=0.8, site=0.3, target=target)
    weights = balancing_weights(data, ["age", "site"])
    for values in (data.covariates.age, 1.0 * (data.covariates.site == "B")):
        assert class_gap(values, data.labels, weights * 0 + 1) > 0.4
        assert class_gap(values, data.labels, weights) < (0.02 if target.is_binary else 0.2)


def test_weights_balance_batches_whose_means_agree():
    rng, data = np.random.default_rng(0), confounded(n=300)
    middle = pd.Series(rng.random(300) < 0.2 + 0.6 * data.labels, data.labels.index)
    days = rng.uniform(0, 30, 300) + np.where(middle, 300, rng.choice([0, 600], 300))
    weights = balancing_weights(replace(data, covariates=data.covariates.assign(day=days)), ["day"])
    assert class_gap(1.0 * middle, data.labels, weights) < 0.1


def test_weights_weaken_the_correlation_with_a_numeric_target():
    data = confounded(n=400, age=1, target=SCORE)
    covariance = np.cov(data.labels, data.covariates.age, aweights=balancing_weights(data, ["age"]))
    assert data.labels.corr(data.covariates.age) > 0.35
    assert abs(covariance[0, 1]) / np.sqrt(covariance.diagonal().prod()) < 0.15


@pytest.mark.parametrize(("learner", "method"), [(Linear(), "weights"), (Linear(), "sampling"), (TREES, "weights")])
def test_a_balanced_model_holds_up_where_the_confound_is_gone(learner, method):
    gains = []
    for seed in range(5):
        train, fresh = confounded(seed, 200, site=0.7, effect=1), confounded(seed + 50, 600, effect=1)
        balanced = Balanced(learner=learner, confounds=("site",), method=method)
        models = [each.fit(train, train.select([]), CONTEXT) for each in (learner, balanced)]
        plain, resistant = (headline(model.predict(fresh.blinded()), fresh.labels, BINARY) for model in models)
        gains.append(resistant - plain)
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize("method", ["weights", "sampling"])
def test_roles_are_kept_and_nothing_depends_on_the_order_of_rows(method):
    data, learner = confounded(age=1.5), Balanced(learner=Echo(), confounds=("age",), method=method)
    train, validation = data.select(data.subjects[:64]), data.select(data.subjects[64:])
    seen = learner.fit(train, validation, CONTEXT)
    again = learner.fit(train.select(train.subjects[::-1]), validation, CONTEXT)
    for given, part, other in zip((train, validation), seen, again, strict=True):
        assert set(part.subjects) <= set(given.subjects)
        assert part.labels.nunique() == 2
        assert part.training_weights().to_dict() == pytest.approx(other.training_weights().to_dict())
    assert (len(seen[0]) < 64) == (method == "sampling")


def test_an_ensemble_inside_refits_its_members_with_the_weights():
    data = confounded(age=1.5)
    learner = Balanced(learner=Ensemble(members=("a",), learners={"a": Echo()}), confounds=("age",))
    model = learner.fit(data, data.select([]), replace(CONTEXT, peers={"a": "fitted without weights"}))
    assert model.members["a"][0].weights is not None
    assert not learner.needs()


def test_it_round_trips_and_predicts_without_the_confound(tmp_path):
    data, learner = confounded(age=1), Balanced(learner=TREES, confounds=("age",))
    data.covariates.loc[data.subjects[:5], "age"] = np.nan
    model = learner.fit(data, data.select([]), CONTEXT)
    model.save(tmp_path)
    loaded = parse(Learner, describe(learner)).load(tmp_path)
    without = replace(data, covariates=data.covariates.drop(columns="age"))
    assert loaded.predict(without).outputs == pytest.approx(model.predict(data).outputs)


@pytest.mark.parametrize(
    ("name", "message"), [("Age", "cohort lacks"), ("diagnosis", "is the target"), ("site", "no weights can balance")]
)
def test_refusals(name, message):
    with pytest.raises(UserError, match=message):
        Balanced(learner=Linear(), confounds=(name,)).check(confounded(site=1), {})
