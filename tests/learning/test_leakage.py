"""With the folds held fixed, nothing about the test subjects reaches a fitted model. Plain learners have their own."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import Balanced, Ensemble, FitContext, Screened, Tuned
from eegdx.learning.folds import fit_fold
from eegdx.tabular import Boosting, LinearLearner, TabularLearner
from tests.datasets import EIGHT, make_dataset
from tests.fusion import small_fusion
from tests.layouts import write_table
from tests.networks import small_learner

TREES = TabularLearner(features=FeatureSet(preset="band_power"), boosting=Boosting(n_estimators=5))
TUNED = Tuned(learner=TREES, grid={"boosting.max_depth": [1, 3]}, folds=2, threshold=True)
LEARNERS = {
    "tuned": TUNED,
    "screened": Screened(families={"tuned": TUNED, "plain": TREES}, folds=2),
    "balanced": Balanced(learner=TREES, confounds=("age",)),
    "ensemble": Ensemble(members=("trees", "network")),
    "fusion": small_fusion(),
    "tangent": LinearLearner(features=FeatureSet(preset="tangent"), standardise=False),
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


def test_a_whole_study_fits_the_same_models_whatever_its_test_subjects_recorded(tmp_path):
    """The classes are unequal, so that the trees' probabilities are corrected too."""
    cohort = {"subjects": 18, "shares": (2, 1), "channels": EIGHT, "conditions": ("eyes_closed",), "seconds": 12}
    table, other = write_table(tmp_path / "a", **cohort), write_table(tmp_path / "b", **cohort, seed=1, effect=8)
    config = {
        "models": {"trees": TREES, "network": small_learner(), "fusion": small_fusion()},
        "data.path": str(table),
        "cache": str(tmp_path / "cache"),
    } | {"workers": 1, "split.folds": 3, "trainer.max_epochs": 2, "analyses.confounds": None, "fold": 0}

    def scores_after_swapping(name, subjects):
        for subject in subjects:
            shutil.copy(other.with_name(f"{subject}_eyes_closed.edf"), table.parent)
        ages = pd.read_csv(table)
        ages.assign(age=ages.age.mask(ages.subject.isin(subjects), 99)).to_csv(table, index=False)
        study = eegdx.fit(config, {"out": str(tmp_path / name)})
        return study.table("splits").query("fold == 0"), study.predict(other, fold=0).pivot(
            index="subject", columns="model"
        ).score

    roles, first = scores_after_swapping("first", [])
    _, second = scores_after_swapping("second", list(roles.subject[roles.role == "test"]))
    _, third = scores_after_swapping("third", list(roles.subject[roles.role == "train"][:3]))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert list(first) == ["fusion", "network", "trees"] and (first != third).any().all()
