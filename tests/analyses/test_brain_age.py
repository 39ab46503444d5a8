from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import eegdx
from eegdx.analyses.brain_age import BrainAge, gaps, pairwise_tests, rank_test
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.target import Target
from eegdx.tabular import Boosting, TabularLearner
from tests.datasets import EIGHT, make_dataset
from tests.layouts import write_table


def predicted_ages(seed, means, extra=0.0, curved=False):
    """A model that draws ages towards the mean, and makes the second group look `extra` years older."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(means)), 40)
    age = rng.normal(np.array(means)[group], 9)
    trend = 22 * np.tanh((age - 35) / 25) if curved else 0.6 * (age - 40)
    predicted = 40 + trend + extra * (group == 1) + rng.normal(0, 6, len(age))
    rows = {"repeat": 0, "fold": stats.rankdata(age) % 5, "subject": range(len(age)), "age": age}
    return gaps(pd.DataFrame(rows | {"predicted_age": predicted})).assign(group=group)


def rejection_rates(sets, **settings):
    p_values = []
    for seed in range(sets):
        subjects = predicted_ages(seed, **settings)
        design = pd.get_dummies(subjects.group)
        p_values.append(
            [rank_test(subjects.gap, design)[1], rank_test(subjects.corrected_gap, design, subjects.age)[1]]
        )
    return (np.array(p_values) < 0.05).mean(axis=0)


@pytest.mark.parametrize("settings", [{"means": [25, 50]}, {"means": [23, 32, 46, 65], "curved": True}])
def test_groups_that_differ_only_in_age_differ_in_the_raw_gap_and_not_in_the_corrected_one(settings):
    raw, corrected = rejection_rates(200, **settings)
    print("RATES", raw, corrected)
    assert raw > 0.95
    assert 0.005 < corrected < 0.11


def test_a_true_gap_is_found_and_placed():
    assert rejection_rates(20, means=[35, 45], extra=6)[1] >= 0.75
    pairs = pairwise_tests(predicted_ages(0, means=[35, 45, 40], extra=9)).set_index(["first", "second"])
    assert pairs.p_holm[0, 1] < 0.01 > pairs.p_holm[1, 2]
    assert pairs.difference[0, 1] < 0 < pairs.difference[1, 2]


@given(st.integers(0, 10_000))
def test_without_ages_the_test_is_kruskal_and_wallis(seed):
    rng = np.random.default_rng(seed)
    values, group = rng.integers(0, 8, 30), np.arange(30) % 3
    expected = stats.kruskal(*(values[group == number] for number in range(3)))
    assert rank_test(values, pd.get_dummies(group)) == pytest.approx(tuple(expected), abs=1e-6)


def test_holm_equals_statsmodels():
    from statsmodels.stats.multitest import multipletests

    pairs = pairwise_tests(predicted_ages(0, means=[30, 35, 40, 45], extra=4))
    np.testing.assert_allclose(pairs.p_holm, multipletests(pairs.p_value, method="holm")[1])


def test_a_subject_takes_no_part_in_its_own_correction():
    rows = pd.DataFrame({"repeat": 0, "fold": np.arange(20) % 2, "subject": range(20), "age": np.arange(20.0)})
    rows["predicted_age"] = 5 + rows.age / 2 + 30 * (rows.subject == 10)
    assert gaps(rows).corrected_gap[[8, 10]].tolist() == pytest.approx([0, 30])


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Diagnosis leaves no trace in the EEG but through age. Two subjects have no age."""
    root = tmp_path_factory.mktemp("brain_age")
    settings = {
        "classes": ("control", "ADHD", "SMC"),
        "effect": 0.0,
        "age_confound": 2.5,
        "conditions": ("eyes_closed",),
    }
    path = write_table(root, subjects=36, channels=EIGHT, **settings)
    table = pd.read_csv(path)
    table.loc[table.index[table.diagnosis == "SMC"][:2], "age"] = np.nan
    table.to_csv(path, index=False)
    layer = {"data.path": str(path), "cache": str(root / "cache"), "workers": 1, "split.folds": 3}
    return layer | {"analyses": {"confounds": None, "brain_age": BrainAge()}, "features.preset": "band_power"}


def test_age_is_predicted_in_a_child_study_on_age_stratified_folds(options, tmp_path):
    logistic = TabularLearner(estimator=Component("sklearn.linear_model.LogisticRegression"))
    models = {"xgboost": TabularLearner(boosting=Boosting(n_estimators=30)), "logistic": logistic}
    study = eegdx.fit(options, {"out": str(tmp_path), "models": models})
    predictions = study.children["brain_age"].predictions
    assert (set(predictions.model), len(predictions)) == ({"xgboost"}, 34)
    assert np.ptp(predictions.label.rank().groupby(predictions.fold).mean()) < 3  # About 5 in unstratified folds.

    scores = study.table("analyses/brain_age/scores").set_index("metric").value
    assert scores["mae"] == pytest.approx((predictions.predicted - predictions.label).abs().mean())
    assert scores["r"] > 0.7
    subjects = study.table("analyses/brain_age/subjects")
    assert abs(subjects.corrected_gap.corr(subjects.age)) < 0.3 < -subjects.gap.corr(subjects.age)
    raw = stats.kruskal(*(rows.gap for _, rows in subjects.groupby("group"))).pvalue
    assert study.table("analyses/brain_age/tests").uncorrected_p.item() == pytest.approx(raw)
    assert len(study.table("analyses/brain_age/pairs")) == 3
    report = (tmp_path / "report.html").read_text()
    assert "34 of 36 subjects have an age. Left out without one: 2 (SMC 2). Not retrained on age: logistic." in report


def test_a_symptom_score_and_a_locked_test_still_give_every_subject_a_gap(options, tmp_path):
    study = eegdx.fit(options, {"out": str(tmp_path), "data.target": "score", "split.scheme": "locked"})
    assert study.table("analyses/brain_age/subjects").corrected_gap.notna().sum() == 34
    assert 0 < study.table("analyses/brain_age/tests").p_value.item() <= 1


def test_ages_that_cannot_be_predicted_are_refused(tmp_path):
    data = make_dataset(tmp_path, n_epochs=1)
    told = BrainAge(models={"told": TabularLearner(with_covariates=("age",))})
    for analysis, cohort, message in (
        (BrainAge(age="years"), data, "age names the column .years.*columns are: age, site"),
        (BrainAge(age="site"), data, "holds text"),
        (BrainAge(), replace(data, covariates=data.covariates.assign(age=np.nan)), "0 subjects"),
        (BrainAge(), replace(data, target=Target("age", "regression")), "target is age already"),
        (told, data, "is given age"),
    ):
        with pytest.raises(UserError, match=message):
            analysis.check(cohort, {}, ())
