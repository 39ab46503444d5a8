"""A failure is reported as what it is."""

import errno
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.learning import FitContext
from eegdx.tabular import Boosting, PipelineLearner, TabularLearner
from tests.datasets import make_dataset
from tests.tables import BINARY, SCORE, Given, fit, planted, table_dataset

LOGISTIC = Component("sklearn.linear_model.LogisticRegression")
TREES = TabularLearner(features=Given(), boosting=Boosting(n_estimators=5))
LINEAR = TabularLearner(features=Given(), estimator=LOGISTIC)
TANGENT = Component("pyriemann.tangentspace.TangentSpace")
PIPELINE = PipelineLearner(signals="covariances", steps=(TANGENT,), estimator=LOGISTIC)


def unequal(patients, controls):
    labels = np.repeat([1, 0], [patients, controls])
    return table_dataset(np.random.default_rng(0).normal(size=(len(labels), 3)), labels)


@pytest.fixture
def failing_in_inner_folds(monkeypatch):
    usual, sizes = LogisticRegression.fit, []

    def fit_once(self, X, y, sample_weight=None):
        sizes.append(len(X))
        if len(X) < sizes[0]:
            raise ValueError("The solver broke.")
        return usual(self, X, y, sample_weight)

    monkeypatch.setattr(LogisticRegression, "fit", fit_once)


def test_an_error_in_inner_folds_is_not_taken_for_too_few_subjects(failing_in_inner_folds):
    data = unequal(12, 24)
    with pytest.raises(UserError, match="The solver broke"):
        fit(LINEAR, data)
    with pytest.raises(UserError, match="The solver broke"):
        LINEAR.refit(data, data.blinded(), [data.labels], FitContext(seed=0))


def test_a_pipelines_error_is_blamed_on_neither_the_count_nor_the_signals(failing_in_inner_folds, tmp_path):
    data = make_dataset(tmp_path, 20, n_epochs=2)
    data = data.select(data.labels.sort_values().index[:16])
    with pytest.raises(UserError, match=r"The solver broke\.$"):
        fit(PIPELINE, data)


@pytest.mark.parametrize(
    ("estimator", "patients", "controls"),
    [
        (LOGISTIC, 1, 8),
        (Component("sklearn.calibration.CalibratedClassifierCV", {"cv": 4}), 4, 12),
        (Component("sklearn.neighbors.KNeighborsClassifier", {"n_neighbors": 18}), 6, 12),
    ],
)
def test_the_correction_is_skipped_where_the_subjects_are_too_few(estimator, patients, controls):
    learner = replace(LINEAR, estimator=estimator)
    assert fit(learner, unequal(patients, controls)).odds is None
    assert fit(learner, unequal(15, 30)).odds is not None


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("learner", "suffix"), [(TREES, ".ubj"), (LINEAR, ".skops")])
def test_a_full_disk_is_named_while_an_estimator_is_saved(learner, suffix, tmp_path, monkeypatch):
    @contextmanager
    def on_a_full_disk(path):
        assert path.suffix == suffix
        path.symlink_to("/dev/full")
        yield path

    monkeypatch.setattr("eegdx.tabular.storage.replacing", on_a_full_disk)
    with pytest.raises(OSError) as raised:
        fit(learner, planted()).save(tmp_path)
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize("target", [BINARY, SCORE])
def test_stored_trees_are_the_file_that_xgboost_writes(target, tmp_path):
    model = fit(TREES, planted(target=target))
    model.save(tmp_path)
    model.estimator.save_model(tmp_path / "reference.ubj")
    assert (tmp_path / "estimator.ubj").read_bytes() == (tmp_path / "reference.ubj").read_bytes()
