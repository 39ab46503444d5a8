import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from eegdx.core.config.components import Component
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.evaluation.metrics import scores
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import Ensemble, FitContext, Learner, Screened, Tuned
from eegdx.learning.folds import fit_fold
from eegdx.tabular import Boosting, Residualisation, TabularLearner
from tests.datasets import make_dataset
from tests.tables import BINARY, SCORE, THREE, Given, fit, out_of_fold, planted, table_dataset

LOGISTIC = Component("sklearn.linear_model.LogisticRegression")
SVM = Component("sklearn.svm.SVC")
LDA = Component("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", {"solver": "lsqr", "shrinkage": "auto"})
FOREST = Component("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 5})
NEIGHBOURS = Component("sklearn.neighbors.KNeighborsClassifier", {"n_neighbors": 15})
VOTING = Component(
    "sklearn.ensemble.VotingClassifier",
    {
        "voting": "soft",
        "estimators": [
            ["forest", vars(FOREST)],
            ["xgb", vars(Component("xgboost.XGBClassifier", {"n_estimators": 5}))],
        ],
    },
)
MARKER = Component("eegdx.tabular.MarkerSelector")
GSTS = Component("eegdx.tabular.GranularitySelector", {"k_global": 2, "k_region": 3, "k_channel": 4})
POWER = TabularLearner(features=FeatureSet(preset="band_power"))
LINEAR = replace(POWER, estimator=LOGISTIC)
LEARNERS = {
    "xgboost": POWER,
    "marker": replace(POWER, estimator=SVM, steps=(MARKER,)),
    "gsts": TabularLearner(features=FeatureSet(preset="gsts"), estimator=VOTING, steps=(GSTS,)),
    "pca": replace(POWER, estimator=LDA, steps=(Component("eegdx.tabular.PrincipalComponents", {"k": 3}),)),
    "sparse": replace(POWER, estimator=NEIGHBOURS, steps=(Component("eegdx.tabular.SparseSelector"),)),
    "k_best": replace(
        POWER,
        estimator=Component("sklearn.calibration.CalibratedClassifierCV", {"estimator": vars(SVM), "cv": 2}),
        steps=(Component("sklearn.feature_selection.SelectKBest"),),
    ),
    "residuals": replace(LINEAR, residualise=Residualisation(confounds=("age", "site"), degree=2)),
    "covariates": replace(LINEAR, with_covariates=("age", "site")),
    "tuned": Tuned(learner=LINEAR, grid={"estimator.C": [0.01, 1]}, folds=2, threshold=True),
    "screened": Screened(families={"linear": LINEAR, "forest": replace(POWER, estimator=FOREST)}, folds=2),
    "ensemble": Ensemble(members=("a", "b"), learners={"a": LINEAR, "b": replace(POWER, estimator=FOREST)}),
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), effect=0.5, n_epochs=12)


def on_table(**settings):
    return TabularLearner(features=Given(), **settings)


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_a_stored_model_predicts_the_same_for_a_subject_alone_and_under_another_id(learner, cohort, tmp_path):
    learner.check(cohort, {})
    model = fit(learner, cohort.select(cohort.subjects[:18]))
    together = model.predict(cohort.blinded())
    model.save(tmp_path)
    loaded = parse(Learner, describe(learner)).load(tmp_path)
    np.testing.assert_array_equal(loaded.predict(cohort.blinded()).outputs, together.outputs)
    one = cohort.select(["s020"]).blinded()
    renamed = {"labels": one.labels.set_axis(["new"]), "covariates": one.covariates.set_axis(["new"])}
    alone = loaded.predict(replace(one, recordings={"new": one.recordings["s020"]}, **renamed))
    np.testing.assert_allclose(alone.outputs[0], together.outputs[20], atol=1e-9)
    assert alone.predicted[0] == together.predicted[20]
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} <= {".json", ".npz", ".skops", ".ubj"}


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_test_subjects_labels_signals_and_covariates_leave_the_model_the_same(learner, cohort, tmp_path):
    fold = make_folds(cohort.labels, BINARY, SplitSettings(), 0)[0]
    other, tested = make_dataset(tmp_path, effect=-3, seed=1, n_epochs=12), cohort.labels.index.isin(fold.test)
    changed = replace(
        cohort,
        labels=cohort.labels.mask(tested, 1 - cohort.labels),
        covariates=cohort.covariates.assign(age=cohort.covariates.age.mask(tested, 500)),
        recordings=cohort.recordings | {subject: other.recordings[subject] for subject in fold.test},
    )
    one, two = (
        fit_fold(learner, data, fold, FitContext(seed=0), getattr(learner, "learners", {}))
        for data in (cohort, changed)
    )
    np.testing.assert_array_equal(one.predict(cohort.blinded()).outputs, two.predict(cohort.blinded()).outputs)


def test_alpha_planted_in_the_signal_is_found(cohort):
    assert out_of_fold(POWER, cohort, folds=3) > 0.9
    assert all(
        "alpha" in name
        for name in fit(replace(LINEAR, steps=(Component(MARKER.class_path, {"k": 1}),)), cohort).selected
    )


def test_gsts_is_given_each_columns_granularity_and_keeps_covariates(cohort):
    learner = replace(LEARNERS["gsts"], estimator=LOGISTIC, with_covariates=("age",))
    model = fit(learner, cohort)
    scales = learner.feature_set.index(cohort.signal).set_index("name").granularity
    assert model.selected[-1] == "age" and list(model.table(cohort).columns) == model.selected
    assert scales[model.selected[:-1]].value_counts().to_dict() == {"global": 2, "region": 3, "channel": 4}


@pytest.mark.parametrize(("target", "floor"), [(BINARY, 0.85), (THREE, 0.85), (SCORE, 0.5)])
def test_the_default_learns_every_kind_of_target(target, floor, tmp_path):
    data, learner = planted(90, effect=1.5, target=target), on_table()
    assert out_of_fold(learner, data, folds=3) > floor
    model = fit(learner, data)
    model.save(tmp_path)
    np.testing.assert_array_equal(learner.load(tmp_path).predict(data).outputs, model.predict(data).outputs)


@pytest.mark.parametrize("shares", [(3, 1), (6, 2, 1)])
@pytest.mark.parametrize("steps", [(), (Component("eegdx.tabular.StabilitySelector", {"k": 5, "n_subsamples": 5}),)])
def test_on_noise_strangers_get_the_same_mean_probability_for_every_class(shares, steps, tmp_path):
    learner, means = on_table(steps=steps), []
    target, labels = (BINARY, THREE)[len(shares) - 2], np.arange(len(shares)).repeat(np.multiply(shares, 10))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        model = fit(learner, table_dataset(rng.normal(size=(len(labels), 40)), labels, target))
        model.save(tmp_path)
        strangers = table_dataset(rng.normal(size=(300, 40)), np.zeros(300, int), target)
        means.append(
            [
                each.predict(strangers).outputs.mean(axis=0)[-1]
                for each in (learner.load(tmp_path), replace(model, odds=None))
            ]
        )
    corrected, plain = np.mean(means, axis=0) * len(shares)
    assert plain < 0.75 < corrected < 1.3


def test_an_estimators_own_class_weights_are_left_as_set():
    data = table_dataset(np.random.default_rng(0).normal(size=(40, 5)), (np.arange(40) < 10).astype(int))
    assert fit(on_table(estimator=Component(LOGISTIC.class_path, {"class_weight": {0: 1, 1: 9}})), data).odds is None


def test_it_equals_a_scikit_learn_pipeline_on_training_and_validation_subjects():
    rng = np.random.default_rng(0)
    values, labels = rng.lognormal(size=(60, 5)), (np.arange(60) % 11 < 5).astype(int) ^ (np.arange(60) == 0)
    values[rng.random(values.shape) < 0.2] = np.nan
    reference = make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression(class_weight="balanced")
    )
    wanted = reference.fit(values[:40], labels[:40]).predict_proba(values)
    empty_or_constant = np.c_[np.full(60, np.inf), np.r_[np.full(40, 0.1), np.arange(20)]]
    data = table_dataset(np.c_[values, empty_or_constant], labels)
    parts = data.select(data.subjects[10:40]), data.select(data.subjects[:10])
    model = on_table(estimator=LOGISTIC).fit(*parts, FitContext(seed=0))
    np.testing.assert_allclose(model.predict(data).outputs, wanted, atol=1e-6)


@pytest.mark.parametrize(
    "estimator", [None, SVM, LDA, NEIGHBOURS, Component(SVM.class_path, {"class_weight": "balanced"})], ids=str
)
def test_a_rare_class_counts_as_much_as_a_common_one(estimator):
    def cohort_of(seed):
        labels = (np.arange(1000) < 100).astype(int)
        return table_dataset(np.random.default_rng(seed).normal(size=(1000, 1)) + 1.5 * labels[:, None], labels)

    test = cohort_of(1)
    found = scores(fit(on_table(estimator=estimator), cohort_of(0)).predict(test), test.labels, BINARY)
    assert found["sensitivity"] > 0.5 and found["specificity"] > 0.6  # Unweighted, sensitivity is near 0.25.


@pytest.mark.parametrize("estimator", [None, LOGISTIC, LDA], ids=str)
def test_subject_weights_decide_between_two_groups_that_disagree(estimator):
    labels, first = np.arange(80) % 2, np.arange(80) < 40
    values = np.random.default_rng(0).normal(0, 0.3, (80, 1)) + np.where(first, labels, 1 - labels)[:, None]
    data = table_dataset(values, labels)
    for favoured in (first, ~first):
        weighted = replace(data, weights=pd.Series(np.where(favoured, 1, 0.05), data.labels.index))
        called = fit(on_table(estimator=estimator), weighted).predict(data).predicted
        assert np.mean((called == labels)[favoured]) > 0.85


def test_decision_scores_stay_scores():
    data, learner = planted(effect=2), on_table(estimator=SVM)
    model = fit(learner, data)
    predictions = model.predict(data)
    assert predictions.kind == "decision" and not learner.gives_probabilities()
    np.testing.assert_array_equal(predictions.score, model.estimator.decision_function(model.table(data).to_numpy()))
    np.testing.assert_array_equal(predictions.predicted, predictions.score > 0)


@pytest.mark.parametrize("estimator", [None, SVM], ids=str)
def test_a_class_that_training_lacks_is_never_called(estimator):
    data = planted(effect=3, target=THREE)
    known = data.select(data.labels.index[data.labels != 1])
    model = fit(on_table(estimator=estimator), known)
    assert set(model.predict(data).predicted) == {0, 2}
    np.testing.assert_array_equal(model.predict(known).predicted, known.labels)


def test_results_follow_the_seed_and_not_the_threads():
    data = planted(n_features=200, effect=0.5)
    one, two, other = (
        fit(on_table(threads=n), data, seed).predict(data).outputs for n, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert np.array_equal(one, two) and not np.array_equal(one, other)


def test_covariates_alone_predict_with_gaps_and_unseen_levels():
    labels = np.arange(40) % 2
    data = table_dataset(np.empty((40, 0)), labels, site=np.where(labels, "1", "east"), age=np.nan)
    learner = TabularLearner(eeg=False, with_covariates=("site", "age"))
    model = fit(learner, data)
    assert model.names == ["site=1", "site=east", "age"] and learner.covariates() == ["site", "age"]
    np.testing.assert_array_equal(model.predict(data).predicted, labels)
    unseen, missing, numeric = (
        model.predict(table_dataset([()], [0], site=[site], age=30.0)).score[0] for site in ("west", np.nan, 1.0)
    )
    assert unseen == missing and numeric > 0.9


@pytest.mark.parametrize("function", [os.system, eval])
def test_a_stored_model_that_holds_code_is_refused(function, tmp_path):
    learner = on_table(estimator=LOGISTIC)
    fit(learner, planted()).save(tmp_path)
    skops.io.dump([FunctionTransformer(function)], tmp_path / "estimator.skops")
    with pytest.raises(UserError, match=f"{function.__name__}, and loading that could run code"):
        learner.load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": Component("sklearn.linear_model.Ridge")}, "is no classifier"),
        ({"estimator": Component(SVM.class_path, {"C": -1})}, "'C' parameter"),
        ({"estimator": Component(SVM.class_path, {"c": 1})}, "no argument 'c'"),
        ({"estimator": SVM, "boosting": Boosting(max_depth=1)}, "boosting sets the default estimator"),
        ({"steps": (Component(MARKER.class_path, {"k": 0}),)}, "MarkerSelector's k == 0, must be >= 1"),
        ({"steps": (Component(MARKER.class_path, {"k": 1.5}),)}, "MarkerSelector's k must be an instance of int"),
        ({"steps": (Component(MARKER.class_path, {"task": "rank"}),)}, "task is 'rank'"),
        ({"steps": (SVM,)}, "no method transform"),
        ({"with_covariates": ("sex",)}, "needs the column sex"),
        ({"eeg": False}, "nothing to train on"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(settings, message):
    with pytest.raises(UserError, match=message):
        on_table(**settings).check(planted(), {})


def test_settings_import_no_estimator_library():
    code = "import sys, eegdx.analyses.gsts; print({'sklearn', 'xgboost', 'torch', 'shap'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_default_trees_predict_a_score_near_the_mean_without_signal_and_lose_little_with_it():
    trees = TabularLearner(features=Given(), boosting=Boosting(n_estimators=30, learning_rate=0.3))

    def mean_r2(learner, effect):
        new = planted(300, effect=effect, target=SCORE, seed=99)
        models = [fit(learner, planted(30, effect=effect, target=SCORE, seed=seed)) for seed in range(8)]
        return np.mean([scores(model.predict(new), new.labels, SCORE)["r2"] for model in models])

    plain = replace(trees, shrink=False)
    assert mean_r2(plain, 0) < -0.2 and mean_r2(trees, 0) > -0.08
    assert mean_r2(trees, 2) > mean_r2(plain, 2) - 0.05 > 0.5
