from dataclasses import replace

import numpy as np
import pytest

from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.significance import PermutationTest
from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.evaluation.splits import SplitSettings
from eegdx.evaluation.strata import strata
from eegdx.tabular import TabularLearner
from tests.confounded import BINARY, FEATURES, SCORE, THREE, Linear, MemoryStudy, confounded, table_of, verdicts_of

FIXED = ConfoundTest(refit="never")
QUICK = SplitSettings(folds=3, validation_fraction=0)


def with_columns(data, **columns):
    return replace(data, covariates=data.covariates.assign(**columns))


def p_beyond(test, study, name):
    return test.permute(study, "linear", strata(study.data.covariates[[name]]), "auc", name).p_value


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE])
@pytest.mark.parametrize("effect", [0, 2.5])
def test_only_a_true_effect_predicts_beyond_age(tmp_path, target, effect):
    studies = [MemoryStudy(confounded(seed, 120, age=1.2, effect=effect, target=target)) for seed in range(3)]
    sections = [FIXED.run(study, tmp_path) for study in studies]
    rows = [table_of(section, "confounds").iloc[0] for section in sections]
    assert list(rows[0].index[:3]) == ["model", "confound", "p_value"]
    assert min(row.confound_only for row in rows) > (0.05 if target.is_regression else 0.7)
    assert sum((row.p_value <= 0.05) == bool(effect) for row in rows) >= 2
    for row, [verdict] in zip(rows, map(verdicts_of, sections), strict=True):
        expected = ("predicts beyond age", "good") if row.p_value <= 0.05 else ("is not shown to predict", "warning")
        assert expected[0] in verdict.text
        assert verdict.tone == expected[1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shift"), [("age", 1.5), ("site", 0.6)])
def test_false_positives_where_a_plain_permutation_is_always_fooled(name, shift):
    studies = [MemoryStudy(confounded(seed, 60, **{name: shift}), split=QUICK) for seed in range(100)]
    for test in (ConfoundTest(permutations=19, refit="always"), FIXED):
        assert np.mean([p_beyond(test, study, name) <= 0.05 for study in studies]) < 0.17
    assert np.mean([PermutationTest(refit="never").test(study, "linear").p_value <= 0.05 for study in studies]) > 0.8


def test_date_batches_are_found_and_cannot_be_told_from_the_diagnosis(tmp_path):
    data, rng = confounded(effect=3), np.random.default_rng(0)
    days = rng.uniform(0, 40, 80) + np.where(data.labels == 1, 500, rng.choice([0, 1000], 80))
    section = ConfoundTest().run(MemoryStudy(with_columns(data, day=days), confounds=("day",)), tmp_path)
    row = table_of(section, "confounds").iloc[0]
    assert row.confound_only > 0.95
    assert (row.p_value, row.mixed_subjects, row.test) == (1, 0, "none possible")
    assert "this cohort cannot tell them apart" in verdicts_of(section)[0].text


def test_subjects_who_lack_the_confound_are_counted_and_give_no_evidence(tmp_path):
    data = confounded(n=200, age=2)
    data = with_columns(data, age=data.covariates.age.where(np.arange(200) < 60), nothing=np.nan)
    section = FIXED.run(MemoryStudy(data, confounds=("age", "nothing")), tmp_path)
    table = table_of(section, "confounds")
    assert table.lacking_confound.tolist() == [140, 200]
    assert table.p_value.min() > 0.05
    assert "140 without age were left out" in verdicts_of(section)[0].text
    assert "No tested subject has a value" in verdicts_of(section)[1].text


def test_two_confounds_do_not_vouch_for_each_other(tmp_path):
    section = FIXED.run(MemoryStudy(confounded(n=200, age=1.2, site=0.5), confounds=("age", "site")), tmp_path)
    assert table_of(section, "confounds").p_value.max() < 0.01
    assert table_of(section, "together").p_value[0] > 0.05
    assert "age and site held alike together" in verdicts_of(section)[-1].text


def test_the_budget_goes_to_the_first_confounds(tmp_path):
    learner = TabularLearner(
        estimator=Component("sklearn.linear_model.RidgeClassifier"), eeg=False, with_covariates=FEATURES
    )
    study = MemoryStudy(confounded(), {"ridge": learner}, ("site", "age"), QUICK)
    table = table_of(ConfoundTest(permutations=19, budget=0.015).run(study, tmp_path), "confounds")
    assert table.test.tolist() == ["refitted", "fixed scores, widened"]
    assert table.permutations.tolist() == [19, 1999]


def test_a_locked_test_is_judged_on_its_own_subjects(tmp_path):
    study = MemoryStudy(confounded(n=200, age=1, effect=3), split=SplitSettings(scheme="locked"))
    row = table_of(ConfoundTest().run(study, tmp_path), "confounds").iloc[0]
    assert row.subjects == 60
    assert row.p_value < 0.01


@pytest.mark.parametrize(("name", "message"), [("Age", "cohort lacks"), ("diagnosis", "is the target")])
def test_refusals(name, message):
    with pytest.raises(UserError, match=message):
        ConfoundTest(confounds=(name,)).check(confounded(), {"linear": Linear()}, ())
