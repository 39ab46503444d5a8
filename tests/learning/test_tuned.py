from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.evaluation.predictions import Predictions
from eegdx.learning import FitContext, Learner, Model, Tuned
from eegdx.learning.inner_folds import InnerFolds
from eegdx.tabular import TabularLearner
from tests.tables import SCORE, THREE, Given, fit, out_of_fold, planted, table_dataset

SVM = TabularLearner(features=Given(), estimator=Component("sklearn.svm.SVC"))
LOGISTIC = replace(SVM, estimator=Component("sklearn.linear_model.LogisticRegression"))


class Killed(Exception):
    pass


@dataclass(frozen=True)
class ColumnModel(Model):
    column: int
    seen: frozenset

    def predict(self, data):
        Column.scored.append((self.seen, set(data.subjects)))
        positive = 1 / (1 + np.exp(-Given().table(data).iloc[:, self.column].to_numpy()))
        return Predictions.from_outputs(data.subjects, "probability", np.c_[1 - positive, positive])

    def save(self, folder):
        pass


@dataclass(frozen=True, kw_only=True)
class Column(Learner):
    """Scores by one column, and notes whom it was given."""

    column: int = 0
    fits: ClassVar[list] = []
    scored: ClassVar[list] = []
    limit: ClassVar[float] = np.inf

    def fit(self, train, validation, context):
        if len(self.fits) >= self.limit:
            raise Killed
        self.fits.append(context)
        return ColumnModel(self.column, frozenset(train.joined(validation).subjects))

    def load(self, folder):
        return ColumnModel(self.column, frozenset())


class Network(Column):
    trains_network = True


@pytest.fixture(autouse=True)
def blank_notes(monkeypatch):
    monkeypatch.setattr(Column, "fits", [])
    monkeypatch.setattr(Column, "scored", [])


def test_inner_scores_and_choice_equal_scikit_learns_grid_search():
    data, gammas = planted(effect=0.8), [5, 0.3, 0.01]
    model = fit(Tuned(learner=SVM, grid={"estimator.gamma": gammas}, folds=4), data)
    rows = data.labels.index.get_indexer
    splits = [(rows([*fold.train, *fold.validation]), rows(fold.test)) for fold in InnerFolds(data, 4, 0).folds]
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__gamma": gammas}, scoring="roc_auc", cv=splits)
    search.fit(Given().table(data), data.labels)
    assert list(model.scores.values()) == pytest.approx(search.cv_results_["mean_test_score"], abs=0.01)
    assert model.innermost().estimator.gamma == search.best_params_["svc__gamma"]
    np.testing.assert_allclose(model.predict(data).score, search.decision_function(Given().table(data)), atol=0.01)


@pytest.mark.parametrize("inner", ["folds", "split"])
def test_choices_are_scored_on_subjects_that_they_were_not_given(inner):
    data = planted(effect=3, n_planted=1)
    tuned = Tuned(candidates={"noise": Column(column=1), "signal": Column(column=0)}, inner=inner)
    model = tuned.fit(
        data.select(data.subjects[:36]), data.select(data.subjects[36:]), FitContext(seed=0, peers={"a": 1})
    )
    assert model.chosen == "signal" and model.model.seen == set(data.subjects)
    assert Column.scored and not any(seen & scored for seen, scored in Column.scored)
    assert not any(context.peers for context in Column.fits[:-1])


def test_on_one_split_the_winning_network_is_not_trained_again():
    tuned = Tuned(candidates={"noise": Network(column=1), "signal": Network(column=0)}, inner="split")
    assert fit(tuned, planted(effect=3, n_planted=1)).chosen == "signal"
    assert len(Column.fits) == 2


def test_a_killed_search_over_networks_resumes_without_repeating_trials(tmp_path, monkeypatch):
    data, tuned = planted(effect=1), Tuned(candidates={"a": Network(column=5), "b": Network()}, folds=3)
    with monkeypatch.context() as killing, pytest.raises(Killed):
        killing.setattr(Column, "limit", 4)
        fit(tuned, data, folder=tmp_path)
    resumed = fit(tuned, data, folder=tmp_path)
    assert len({context.folder for context in Column.fits}) == len(Column.fits) == 7
    assert resumed == fit(tuned, data)


def test_the_inner_threshold_mends_shifted_scores_and_is_stored(tmp_path):
    labels = np.arange(40) % 2
    data = table_dataset(2.0 + labels[:, None] + np.linspace(0, 0.5, 40)[:, None], labels)
    tuned = Tuned(candidates={"a": Column()}, threshold=True)
    assert fit(replace(tuned, threshold=False), data).predict(data).predicted.all()
    fit(tuned, data).save(tmp_path)
    np.testing.assert_array_equal(tuned.load(tmp_path).predict(data).predicted, labels)
    with pytest.raises(UserError, match="two classes"):
        tuned.check(planted(target=THREE), {})


def test_choices_with_and_without_probabilities_all_give_decision_scores():
    data = planted(effect=2, n_planted=1)
    useless = replace(SVM, estimator=Component("sklearn.svm.SVC", {"gamma": 1e3}))
    model = fit(Tuned(candidates={"svm": useless, "logistic": LOGISTIC}, folds=2), data)
    predictions = model.predict(data)
    assert model.chosen == "logistic" and predictions.kind == "decision"
    np.testing.assert_allclose(1 / (1 + np.exp(-2 * predictions.score)), model.model.predict(data).score)


def test_regression_is_tuned_and_tuning_nests(tmp_path):
    data, ridge = planted(effect=1, target=SCORE), replace(SVM, estimator=Component("sklearn.linear_model.Ridge"))
    tuned = Tuned(candidates={"ridge": Tuned(learner=ridge, grid={"estimator.alpha": [1e6, 10]}, folds=2)}, folds=2)
    fit(tuned, data).save(tmp_path)
    assert tuned.load(tmp_path).innermost().estimator.alpha == 10


def test_variants_cross_the_grid_and_keys_may_be_nested():
    learner = replace(SVM, steps=(Component("eegdx.tabular.MarkerSelector"),))
    variants = {"line": {"estimator": {"kernel": "linear"}}, "curve": {"estimator.init_args.kernel": "rbf"}}
    choices = Tuned(learner=learner, variants=variants, grid={"steps": {"0": {"k": [1, 2]}}}).choices
    found = [(choice.estimator.init_args["kernel"], choice.steps[0].init_args["k"]) for choice in choices.values()]
    assert found == [("linear", 1), ("linear", 2), ("rbf", 1), ("rbf", 2)]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"estimator.C": 1}, "Give a list"),
        ({"estimater.C": [1]}, "Did you mean learner.estimator"),
        ({"estimator.c": [1]}, "no argument 'c'"),
        ({"steps.0.k": [1]}, "cannot set"),
    ],
)
def test_a_wrong_grid_is_refused_before_training(grid, message):
    with pytest.raises(UserError, match=message):
        Tuned(learner=SVM, grid=grid).check(planted(), {})


def test_small_classes_get_fewer_inner_folds_or_a_message():
    assert len(InnerFolds(planted(6), 5, 0).folds) == 3
    with pytest.raises(UserError, match="too few"):
        InnerFolds(planted(3), 5, 0)


@pytest.mark.slow
def test_a_marker_that_is_selected_and_tuned_in_fold_scores_chance_on_noise():
    marker = (Component("eegdx.tabular.MarkerSelector"),)
    candidates = {"svm": replace(SVM, steps=marker), "logistic": replace(LOGISTIC, steps=marker)}
    aucs = [out_of_fold(Tuned(candidates=candidates, folds=2), planted(48, 500, seed=n), folds=4) for n in range(20)]
    assert 0.38 < np.mean(aucs) < 0.62
