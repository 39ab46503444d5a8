from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.validity import rate
from benchmarks.validity.verdicts import pure_age, recording_days, two_confounds
from eegdx.analyses.confounds import ConfoundTest
from eegdx.analyses.models import out_of_fold
from eegdx.analyses.significance import PermutationTest
from eegdx.assessment.confounds import Stratified
from eegdx.core.errors import UserError
from eegdx.evaluation.inference.strata import strata
from eegdx.evaluation.splits import SplitSettings
from tests.confounded import (
    BINARY,
    SCORE,
    THREE,
    Linear,
    MemoryStudy,
    Quick,
    confounded,
    table_of,
    verdicts_of,
)

FIXED = ConfoundTest(refit="never")
QUICK = SplitSettings(folds=3, validation_fraction=0)


def with_columns(data, **columns):
    return replace(data, covariates=data.covariates.assign(**columns))


def p_beyond(test, study, name):
    return test.permute(
        study, "linear", strata(study.data.covariates[[name]], study.data.labels, BINARY), "auc", name
    ).p_value


@pytest.mark.parametrize("target", [BINARY, SCORE])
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
        assert (verdict.tone, row.verdict) == (expected[1], "passed" if row.p_value <= 0.05 else "not_shown")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shift"), [("age", 1.5), ("site", 0.6)])
def test_false_positives_where_a_plain_permutation_is_always_fooled(name, shift):
    studies = [MemoryStudy(confounded(seed, 60, **{name: shift}), split=QUICK) for seed in range(300)]
    for test in (ConfoundTest(permutations=19, refit="always"), FIXED):
        assert np.mean([p_beyond(test, study, name) <= 0.05 for study in studies]) < 0.085
    assert np.mean([PermutationTest(refit="never").test(study, "linear").p_value <= 0.05 for study in studies]) > 0.8


def test_date_batches_are_found_and_cannot_be_told_from_the_diagnosis(tmp_path):
    data, rng = confounded(effect=3), np.random.default_rng(0)
    days = rng.uniform(0, 40, 80) + np.where(data.labels == 1, 500, rng.choice([0, 1000], 80))
    section = ConfoundTest().run(MemoryStudy(with_columns(data, day=days), confounds=("day",)), tmp_path)
    row = table_of(section, "confounds").iloc[0]
    assert row.confound_only > 0.95
    assert (row.p_value, row.mixed_subjects, row.test) == (1, 0, "none possible")
    assert row.verdict == "inseparable"
    assert "cannot show whether a model reads diagnosis or day" in verdicts_of(section)[0].text


def test_a_confound_below_chance_is_not_said_to_predict(tmp_path):
    data = confounded(effect=3)
    rank = (
        data.labels.groupby(data.labels).cumcount() // 2
    )  # Each value is held by as many of one class as of the other.
    section = FIXED.run(MemoryStudy(with_columns(data, bed_no=rank.astype(float)), confounds=("bed_no",)), tmp_path)
    assert table_of(section, "confounds").confound_only[0] < 0.5
    assert verdicts_of(section)[0].text.startswith("Predicting diagnosis from bed no alone does no better than chance.")


def test_subjects_who_lack_the_confound_are_counted_and_give_no_evidence(tmp_path):
    data = confounded(n=200, age=2)
    data = with_columns(data, age=data.covariates.age.where(np.arange(200) < 60), nothing=np.nan)
    section = FIXED.run(MemoryStudy(data, confounds=("age", "nothing")), tmp_path)
    table = table_of(section, "confounds")
    assert table.lacking_confound.tolist() == [140, 200]
    assert table.p_value.min() > 0.05
    assert "leaves out 140 subjects with no value for age" in verdicts_of(section)[0].text
    assert "No tested subject has a value" in verdicts_of(section)[1].text


def test_two_confounds_do_not_vouch_for_each_other(tmp_path):
    section = FIXED.run(MemoryStudy(confounded(n=200, age=1.2, site=0.5), confounds=("age", "site")), tmp_path)
    assert table_of(section, "confounds").p_value.max() < 0.01
    assert table_of(section, "together").p_value[0] > 0.05
    assert "age and site held alike together" in verdicts_of(section)[0].text
    assert set(table_of(section, "confounds").together_verdict) == {"not_shown"}


def test_a_constant_is_no_confound_unless_some_subjects_lack_it(tmp_path):
    data = confounded(effect=3)
    data = with_columns(data, ward="A", device=pd.Series("X", data.labels.index).where(data.labels == 1))
    section = FIXED.run(MemoryStudy(data, confounds=("ward", "age", "device")), tmp_path)
    assert table_of(section, "confounds").verdict.tolist() == ["constant", "passed", "inseparable"]
    table, joint = FIXED.tables(MemoryStudy(data, confounds=("ward", "age")))
    assert joint.empty and table.p_value.isna().tolist() == [True, False]


def test_passing_a_sign_of_the_set_up_rules_nothing_out(tmp_path):
    data = confounded(effect=3)
    section = FIXED.run(
        MemoryStudy(with_columns(data, mains_power=data.covariates.age), confounds=("mains_power",)), tmp_path
    )
    [verdict] = verdicts_of(section)
    assert (table_of(section, "confounds").verdict.item(), verdict.tone) == ("passed_as_measured", "neutral")
    assert "this test alone cannot rule out a confound" in verdict.text


@pytest.mark.parametrize(
    ("own_site", "effect", "verdict", "words"),
    [
        (True, 3, "inseparable", "For the class smc, none"),
        (False, 0, "not_shown", "weakest class, smc"),
        (False, 4, "passed", "beyond"),
    ],
)
def test_the_weakest_of_three_classes_decides(own_site, effect, verdict, words, tmp_path):
    """Within sites, smc stands out only by `effect`: it lies midway between the other two."""
    data = confounded(n=150, target=THREE)
    own = {
        "x2": data.covariates.x2 + 3 * data.labels.map({0: -1, 1: 1, 2: 0}),
        "x3": data.covariates.x3 + effect * (data.labels == 2),
    }
    data = with_columns(data, **own, site=np.where(data.labels == 2, "C", "A") if own_site else data.covariates.site)
    section = FIXED.run(MemoryStudy(data, confounds=("site",)), tmp_path)
    row = table_of(section, "confounds").iloc[0]
    assert row.verdict == verdict and words in verdicts_of(section)[0].text
    assert verdict == "passed" or row.weakest_class == "smc"


def test_days_of_one_class_pass_only_if_they_are_merged_into_blocks(monkeypatch):
    assert rate(recording_days, 60)["passes"] == 0
    monkeypatch.setattr("eegdx.evaluation.inference.strata._CLUSTERED_P", 0)
    assert rate(recording_days, 60)["passes"] > 0.1


def test_a_true_effect_survives_two_numeric_confounds_together():
    assert rate(two_confounds, 40, effect=2)["passes"] >= 0.6
    assert rate(two_confounds, 40)["passes"] <= 0.075


@pytest.mark.slow
def test_nearly_pure_age_passes_only_if_its_slope_within_strata_is_left_in(monkeypatch):
    assert rate(pure_age, 150, scheme="locked", target=SCORE)["passes"] < 0.1
    monkeypatch.setattr("eegdx.evaluation.inference.permutation._less_slopes", lambda outputs, *_: outputs)
    assert rate(pure_age, 150, scheme="locked", target=SCORE)["passes"] > 0.1


@pytest.mark.parametrize("seconds", [0.001, 500])
def test_neither_a_models_speed_nor_the_order_of_confounds_picks_the_test(seconds):
    def table(*confounds):
        study = MemoryStudy(confounded(effect=0.5), {"model": Quick(seconds)}, confounds, QUICK)
        tests = ConfoundTest(permutations=39).tables(study)[0]
        assert not study.kept
        return tests.set_index("confound").sort_index()[["test", "permutations", "p_value", "verdict"]]

    assert table("site", "age").equals(table("age", "site"))
    assert set(table("site", "age").test) == {"fixed scores, widened"}


def test_confounds_with_the_same_strata_share_one_test():
    data = confounded(effect=0.5)
    data = with_columns(data, machine=data.covariates.site.map({"A": "z", "B": "y"}))
    study = MemoryStudy(data, {"model": Quick(0.5)}, ("site", "machine"), QUICK)
    table = ConfoundTest(permutations=39, refit="always").tables(study)[0]
    assert table.test.tolist() == ["refitted"] * 2 and table.p_value.nunique() == 1
    assert len(study.kept) == len(study.folds)


def test_an_inseparable_confound_is_never_refitted():
    data = confounded(effect=0.5)
    data = with_columns(data, ward=np.where(np.arange(80) < 6, "a", data.labels.map({0: "a", 1: "b"})))
    study = MemoryStudy(data, {"quick": Quick(), "slow": Quick(0.5)}, ("site", "ward"), QUICK)
    table = ConfoundTest(permutations=19, refit="always").tables(study)[0]
    assert table.test.tolist() == [*["refitted"] * 2, *["fixed scores, widened"] * 2]
    assert table.verdict.tolist()[2:] == ["inseparable"] * 2


def test_a_locked_test_is_judged_on_its_own_subjects(tmp_path):
    study = MemoryStudy(confounded(n=200, age=1, effect=3), split=SplitSettings(scheme="locked"))
    row = table_of(ConfoundTest().run(study, tmp_path), "confounds").iloc[0]
    assert row.subjects == 60
    assert row.p_value < 0.01


@pytest.mark.parametrize(("name", "message"), [("Age", "cohort lacks"), ("diagnosis", "is the target")])
def test_refusals(name, message):
    with pytest.raises(UserError, match=message):
        ConfoundTest(confounds=(name,)).check(confounded(), {"linear": Linear()}, ())


def test_a_class_of_four_has_no_score_within_strata():
    data = confounded(n=90, effect=3, target=THREE)
    study = MemoryStudy(data.select(data.labels.index.difference(data.labels.index[data.labels == 1][4:])))
    study = replace(study, confounds=("site",), split=SplitSettings(folds=2))
    table = Stratified(study.data, {"linear": out_of_fold(study, "linear")}, 0, 5, None).tests(["site"]).table
    [row] = table.itertuples()
    assert row.weakest_class == "mdd" and row.mixed_subjects > 5
    assert np.isnan([row.within_strata, row.within_low, row.within_high]).all()
