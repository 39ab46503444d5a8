"""With the folds held fixed, nothing about the test subjects reaches a fitted model. Plain learners have their own."""

from dataclasses import replace

import numpy as np
import pytest

from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import Balanced, Ensemble, FitContext, Screened, Tuned
from eegdx.learning.refit import fit_fold
from eegdx.tabular import Boosting, TabularLearner
from tests.datasets import make_dataset
from tests.fusion import small_fusion
from tests.networks import small_learner

TREES = TabularLearner(features=FeatureSet(preset="band_power"), boosting=Boosting(n_estimators=5))
TUNED = Tuned(learner=TREES, grid={"boosting.max_depth": [1, 3]}, folds=2, threshold=True)
LEARNERS = {
    "tuned": TUNED,
    "screened": Screened(families={"tuned": TUNED, "plain": TREES}, folds=2),
    "balanced": Balanced(learner=TREES, confounds=("age",)),
    "ensemble": Ensemble(members=("trees", "network")),
    "fusion": small_fusion(),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_other_test_subjects_give_the_same_model(name, tmp_path):
    data, other = make_dataset(tmp_path, effect=0.3), make_dataset(tmp_path, effect=3, seed=1)
    fold = make_folds(data.labels, data.target, SplitSettings(folds=3), 0)[0]
    strangers = other.select(fold.test)
    changed = data.select([*fold.train, *fold.validation]).joined(replace(strangers, labels=1 - strangers.labels))
    context, members = FitContext(seed=0, trainer={"max_epochs": 2}), {"trees": TREES, "network": small_learner()}
    first, second = (fit_fold(LEARNERS[name], each, fold, context, members).predict(data) for each in (data, changed))
    assert np.ptp(first.score) > 0
    np.testing.assert_array_equal(first.outputs, second.outputs)
    np.testing.assert_array_equal(first.predicted, second.predicted)
