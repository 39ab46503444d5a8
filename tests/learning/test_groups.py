"""No split inside a fit divides a group."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import Screened, Tuned
from eegdx.tabular import TabularLearner
from tests.tables import Given, fit, grouped, table_dataset

FAMILIES = np.arange(48) // 2
SEEN = []


class Watchful(LogisticRegression):
    """The first feature names the family. Notes each row that it scores beside whether it trained on a relative."""

    def fit(self, X, y, sample_weight=None):
        self.rows_ = X.copy()
        return super().fit(X, y, sample_weight)

    def decision_function(self, X):
        if len(X) > 1:  # A single row is the learner's check of the fitted estimator.
            SEEN.extend(np.isin(X[:, 0], self.rows_[:, 0]))
        return super().decision_function(X)


WATCHFUL = Component(f"{__name__}.Watchful")
PLAIN = TabularLearner(features=Given(), estimator=WATCHFUL)


def twins(patients=2):
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=24)[FAMILIES], rng.normal(size=(48, 3))]
    return table_dataset(values, (FAMILIES % patients == 0).astype(int))


def wrapping(path, **arguments):
    return Component(path, {"estimator": {"class_path": WATCHFUL.class_path}, **arguments})


@pytest.mark.parametrize(
    ("learner", "patients"),
    [
        (Tuned(learner=PLAIN, grid={"estimator.C": [0.1, 1]}, folds=3), 2),
        (Tuned(learner=PLAIN, grid={"estimator.C": [0.1, 1]}, inner="split"), 2),
        (Screened(families={"only": PLAIN}, folds=3), 2),
        (PLAIN, 3),
        (replace(PLAIN, estimator=wrapping("sklearn.calibration.CalibratedClassifierCV", cv=7, ensemble=False)), 2),
        (replace(PLAIN, steps=(wrapping("sklearn.feature_selection.RFECV", cv=7, min_features_to_select=4),)), 2),
    ],
    ids=["tuning", "one split", "screening", "priors", "calibration", "selection"],
)
def test_inner_models_never_score_a_relative_of_their_training_subjects(learner, patients):
    SEEN.clear()
    fit(learner, twins(patients))
    assert any(SEEN)
    SEEN.clear()
    fit(learner, grouped(twins(patients), group=FAMILIES))
    assert SEEN and not any(SEEN)


def test_a_stable_selector_subsamples_whole_families():
    learner = TabularLearner(features=Given(), steps=(Component("eegdx.tabular.StabilitySelector", {"k": 2}),))
    masks = fit(learner, grouped(twins(), group=FAMILIES)).steps[0].subsamples_
    assert (masks[:, ::2] == masks[:, 1::2]).all() and 0.75 < masks.mean() < 0.85


def test_one_training_site_still_corrects_for_unequal_classes_and_cannot_tune():
    assert fit(PLAIN, grouped(twins(3), group=np.zeros(48, int))).odds
    with pytest.raises(UserError, match="2 groups"):
        Screened(families={"only": PLAIN}).check(grouped(twins(), group=np.arange(48) // 24), {})


def test_a_split_that_an_estimator_makes_out_of_reach_is_refused():
    learner = replace(PLAIN, estimator=Component("sklearn.neural_network.MLPClassifier", {"early_stopping": True}))
    learner.check(twins(), {})
    with pytest.raises(UserError, match="early_stopping = True"):
        learner.check(grouped(twins(), subject=FAMILIES), {})
