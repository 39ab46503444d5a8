from dataclasses import replace

import numpy as np
import pytest

from benchmarks.validity.cohorts import study
from eegdx.analyses.nested_scores import held_out_scores
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import Balanced, Ensemble, Screened, Tuned
from eegdx.tabular import Boosting, LinearLearner, TabularLearner
from tests.tables import SCORE, Given, fit, out_of_fold, planted


def member(class_path, **arguments):
    return TabularLearner(features=Given(), estimator=Component(f"sklearn.{class_path}", arguments))


LINEAR, BAYES = member("linear_model.LogisticRegression"), member("naive_bayes.GaussianNB")
DUMMY = member("dummy.DummyClassifier", strategy="uniform")


@pytest.mark.parametrize(
    ("learners", "data"),
    [
        ({"a": LINEAR, "b": BAYES}, planted(effect=1)),
        ({"a": member("linear_model.Ridge"), "b": member("svm.SVR")}, planted(effect=1, target=SCORE)),
    ],
)
def test_an_ensemble_is_the_mean_of_its_members(learners, data):
    ensemble = Ensemble(members=("a", "b"), learners=learners)
    ensemble.check(data, {})
    wanted = np.mean([fit(learner, data).predict(data).outputs for learner in learners.values()], axis=0)
    np.testing.assert_allclose(fit(ensemble, data).predict(data).outputs, wanted)


def test_an_ensemble_takes_the_folds_models_in_place_of_training_again():
    peer = fit(LINEAR, planted(seed=1))
    assert fit(Ensemble(members=("a",), learners={"a": LINEAR}), planted(), peers={"a": peer}).members["a"] is peer


def test_decision_scores_are_not_averaged():
    learners = {"a": LINEAR, "svm": member("svm.SVC")}
    for learner in (Ensemble(members=("a", "svm"), learners=learners), Screened(families=learners)):
        with pytest.raises(UserError, match="svm gives decision values"):
            learner.check(planted(), {})


def test_screening_keeps_the_families_that_learn_with_their_best_settings():
    tuned = Tuned(
        learner=member("linear_model.LogisticRegression", solver="liblinear", l1_ratio=1),
        grid={"estimator.C": [1e-6, 1]},
    )
    data = planted(80, effect=1.5)
    model = fit(Screened(families={"dummy": DUMMY, "sparse": tuned, "bayes": BAYES}, folds=3, max_mean_rank=2.5), data)
    assert model.kept == {"sparse": "estimator.C=1", "bayes": "as set"}
    wanted = np.mean([fit(one, data).predict(data).outputs for one in (tuned.choices["estimator.C=1"], BAYES)], axis=0)
    np.testing.assert_allclose(model.predict(data).outputs, wanted)


@pytest.mark.slow
def test_nested_screening_averages_chance_on_noise():
    families = {"linear": LINEAR, "bayes": BAYES, "near": member("neighbors.KNeighborsClassifier")}
    screened = Screened(families=families, folds=2, max_mean_rank=1)
    assert 0.42 < np.mean([out_of_fold(screened, planted(seed=seed), folds=3) for seed in range(20)]) < 0.58


def test_an_ensembles_inner_scores_come_from_its_members_without_another_fit(monkeypatch):
    members = {
        "trees": TabularLearner(features=Given(), boosting=Boosting(n_estimators=3)),
        "linear": LinearLearner(features=Given()),
    }
    mean = Ensemble(members=tuple(members), learners=members)
    data = planted(30, effect=1)
    data = replace(data, covariates=data.covariates.assign(age=40.0))
    # Balancing for a constant changes no weight, but makes the ensemble fit its members anew.
    on_its_own = replace(
        study(data, 0), learners={**members, "mean": Balanced(learner=mean, confounds=("age",))}, kept={}
    )
    expected = held_out_scores(on_its_own, "mean", nested=True)
    together = replace(on_its_own, learners={**members, "mean": mean}, kept={})
    for name in members:
        held_out_scores(together, name, nested=True)
    for learner in (TabularLearner, LinearLearner):
        monkeypatch.setattr(learner, "fit", None)
    assert held_out_scores(together, "mean", nested=True) == expected
    assert len(expected[0][0]["scores"]) == 24
