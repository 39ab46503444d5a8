import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.validity import designs, groups
from benchmarks.validity.cohorts import Ridge, classes, features
from eegdx.core.config.settings import describe, parse
from eegdx.evaluation.grading.conclusion import Conclusion, Removal, Transfer
from eegdx.evaluation.grading.grades import grade_evaluation, grade_study, with_evaluations
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext
from eegdx.learning.folds import cross_validate
from eegdx.report.wording import grades as grade_words
from tests.tables import THREE, fit, grouped, table_dataset

BY_GROUP = {"scheme": "by_group", "group": "group"}


def predicted(data, **split):
    folds = split_dataset(data, SplitSettings(validation_fraction=0, **split), 0)
    return Predictions.pooled(cross_validate(Ridge(), data, folds, FitContext(seed=0)))


def never(removal):
    raise AssertionError("Nothing here calls for a refit.")


def checked(conclusion):
    """Every conclusion of these tests must also survive JSON, and have words."""
    assert parse(Conclusion, json.loads(json.dumps(describe(conclusion), allow_nan=False))) == conclusion
    text = grade_words.text(conclusion)
    assert grade_words.reason(conclusion) in text
    assert "None" not in text and "nan" not in text.split()
    return conclusion


def graded(data, declared=(), flagged=(), without_setup=never, **split):
    return checked(grade_study("ridge", predicted(data, **split), data, declared, flagged, without_setup))


def grades(design, declared=(), split=None, cohorts=12, **settings):
    return Counter(graded(design(seed, **settings), declared, **split or {}).grade for seed in range(cohorts))


def with_columns(data, **columns):
    return replace(data, covariates=data.covariates.assign(**columns))


@pytest.mark.parametrize("split", [{}, {"repeats": 3}, {"scheme": "loso"}, {"scheme": "locked"}])
@pytest.mark.slow
def test_an_effect_is_supported_and_noise_is_not_under_each_scheme(split):
    assert graded(designs.plain(0, effect=4), **split).grade == "supported"
    assert grades(designs.plain, split=split, cohorts=6)["not_shown"] >= 4


def test_given_folds_that_each_hold_one_class_are_compared_with_each_other():
    data = designs.plain(0, effect=4)
    data = grouped(data, given=2 * (np.arange(60) % 5) + data.labels)
    assert graded(data, scheme="given", column="fold").grade == "supported"


@pytest.mark.slow
def test_age_sex_and_site_are_adjusted_for_though_nothing_flags_them():
    counts = grades(designs.mild_imbalance, cohorts=30)
    assert counts["confounded"] >= 5
    assert counts["supported"] + counts["partial"] <= 4


@pytest.mark.parametrize("split", [{"repeats": 3}, {"folds": 10}])
def test_stratified_folds_do_not_pass_age_off_as_the_diagnosis(split):
    assert grades(designs.pure_age, split=split, cohorts=20)["supported"] <= 3


def test_the_order_of_confounds_and_of_rows_changes_nothing():
    data = designs.two_confounds(0, effect=2)
    predictions = predicted(data)
    first = grade_study("ridge", predictions, data, ["age", "schooling"], [], never)
    second = grade_study("ridge", predictions, data.select(data.subjects[::-1]), ["schooling"], ["age"], never)
    assert first == second


@pytest.mark.parametrize(
    ("design", "effect", "declared", "split", "wrong", "test"),
    [
        (designs.symptom_score, 2.0, (), {}, "partial", "within_diagnoses"),
        (designs.two_illnesses, 2.5, (), {}, "partial", "pair"),
        (designs.visits, 1.5, (), {}, "partial", "within_people"),
        (designs.dose, 3.5, ("dose",), {}, "confounded", "covariates"),
        (designs.blank_ages, 3.5, (), {}, "confounded", "covariates"),
    ],
)
@pytest.mark.slow
def test_only_what_was_planted_is_claimed(design, effect, declared, split, wrong, test):
    without = [graded(design(seed), declared, **split) for seed in range(10)]
    assert sum(each.grade == "supported" for each in without) <= 2
    assert sum((each.grade, each.deciding.test) == (wrong, test) for each in without) >= 5
    assert grades(design, declared, split, cohorts=5, effect=effect)["supported"] >= 4


@pytest.mark.parametrize(("effect", "grade"), [(0.0, "partial"), (2.0, "supported")])
def test_declaring_the_diagnosis_a_confound_of_a_score_changes_no_grade(effect, grade):
    assert graded(designs.symptom_score(0, effect=effect), ("diagnosis",)).grade == grade


def test_the_column_of_diagnoses_is_found_by_its_controls():
    data = designs.symptom_score(0)
    decoys = {"age group": np.arange(60) % 3, "smoker": np.where(np.arange(60) % 2, "yes", "no")}
    data = replace(data, covariates=data.covariates.rename(columns={"diagnosis": "status"}).assign(**decoys))
    conclusion = graded(data)
    assert (conclusion.grade, conclusion.deciding.names) == ("partial", ("status",))


def test_a_score_says_among_whom_it_was_tested():
    data = designs.symptom_score(0, effect=2.0)
    in_groups = replace(data, covariates=data.covariates.rename(columns={"diagnosis": "therapy_group"}))
    text = grade_words.text(graded(in_groups))
    assert "That holds among people of the same therapy group." in text and "no column of diagnoses" not in text
    undivided = graded(replace(data, covariates=data.covariates.drop(columns="diagnosis")))
    assert "no column of diagnoses" in grade_words.text(undivided)
    of_age = replace(undivided, target=replace(data.target, name="age"))
    assert "no column of diagnoses" not in grade_words.text(of_age)


def strong_effect_in(people):
    data = designs.plain(0, effect=5)
    return data.select(list(data.labels.groupby(data.labels).head(people // 2).index))


@pytest.mark.parametrize(("people", "grade"), [(12, "not_shown"), (20, "confounded")])
def test_a_test_set_too_small_to_test_is_not_blamed_on_the_effect_or_a_covariate(people, grade):
    conclusion = graded(strong_effect_in(people), scheme="locked")
    assert (conclusion.grade, conclusion.next_step.action) == (grade, "test_more")
    assert "too few people" in grade_words.reason(conclusion) and "p = 1" not in grade_words.reason(conclusion)


def test_an_imbalance_of_the_test_set_alone_calls_for_no_matching():
    data = designs.plain(0, effect=5)
    predictions = predicted(data, scheme="locked")
    is_tested = data.labels.index.isin(predictions.subjects)
    data = with_columns(data, sex=np.where(is_tested, data.labels, np.arange(60) // 2 % 2).astype(str))
    conclusion = grade_study("ridge", predictions, data, (), (), never)
    assert conclusion.deciding.test == "covariates" and conclusion.next_step.action != "match"


def test_the_pair_that_fails_is_named():
    conclusion = graded(designs.two_illnesses(0))
    assert conclusion.deciding.names == ("b", "c")
    assert "holds for b against a and for c against a" in grade_words.reason(conclusion)


def test_a_dose_keeps_the_controls_whether_it_is_blank_or_zero_for_them():
    data = designs.dose(0, effect=3)
    blank, zero = graded(data, ["dose"]), graded(with_columns(data, dose=data.covariates.dose.fillna(0)), ["dose"])
    assert blank == zero
    assert (blank.deciding.people, blank.adjustment.zero_if_blank) == (60, ("dose",))


def test_a_drug_s_name_is_none_for_controls():
    data = designs.dose(0, effect=4)
    drug = pd.Series(np.where(np.arange(60) % 2, "lithium", "None"), data.labels.index).where(data.labels == 1)
    assert graded(with_columns(data, drug=drug), ["drug"]).grade == "supported"


def test_an_age_that_only_patients_have_is_asked_for():
    data = designs.plain(0, effect=3)
    conclusion = graded(with_columns(data, age=data.covariates.age.where(data.labels == 1)))
    assert (conclusion.grade, conclusion.next_step.action, conclusion.next_step.people) == ("confounded", "fill_in", 30)


@pytest.mark.parametrize("sign", ["recording_date", "channel_labels", "header_equipment"])
def test_a_fact_of_the_recording_that_parts_the_classes_is_damning(sign):
    data = designs.plain(0, effect=4)
    values = {
        "recording_date": 18000.0 + np.arange(60) + 400 * data.labels,
        "channel_labels": data.labels.map({0: "one", 1: "another"}),
        "header_equipment": data.labels.map({1: "an amplifier"}),
    }
    conclusion = graded(
        with_columns(data, **{sign: values[sign]}, mains_power=data.labels * 1.0), (), [sign, "mains_power"]
    )
    assert (conclusion.grade, conclusion.deciding.test, conclusion.deciding.names) == (
        "confounded",
        "separable",
        (sign,),
    )


def test_the_controls_to_recruit_are_like_the_patients():
    rng = np.random.default_rng(0)
    labels = classes(rng, 60)
    age = rng.uniform(20, 40, 60) + 30 * labels
    step = graded(table_dataset(features(rng, 60, age / 10), labels, age=age)).next_step
    assert (step.action, step.group, step.people, step.names) == ("match", "control", 30, ("age",))
    assert 50 <= step.span[0] < step.span[1] <= 70


def test_a_weak_effect_asks_for_more_people():
    conclusions = [graded(designs.plain(seed, effect=0.8)) for seed in range(10)]
    steps = [(each.deciding.r, each.next_step.people) for each in conclusions if each.next_step.action == "recruit"]
    people = [count for _, count in sorted(steps)]
    assert len(set(people)) > 1 and people == sorted(people, reverse=True) and min(people) >= 60


def test_a_weak_site_is_named_and_its_score_shown():
    conclusion = graded(designs.weak_site(0, effect=3))
    assert (conclusion.grade, conclusion.deciding.names) == ("partial", ("C",))
    assert conclusion.deciding.score < 0.7
    assert f"The worst site is C, with an AUC of {conclusion.deciding.score:.2f}" in grade_words.text(conclusion)


def test_held_out_sites_each_count_once():
    assert grades(designs.local_effects, split=BY_GROUP, cohorts=20)["supported"] <= 3
    conclusion = graded(designs.local_effects(2, effect=3), **BY_GROUP)
    [across] = [finding for finding in conclusion.findings if finding.test == "across_sites"]
    assert (conclusion.grade, len(across.names)) == ("supported", 4)


@pytest.mark.parametrize("kind", groups.KINDS)
def test_related_rows_are_no_extra_evidence(kind):
    def cohort(seed, effect=0.0):
        return groups.Related(kind, effect).draw(np.random.default_rng(seed))

    assert grades(cohort, cohorts=8)["not_shown"] >= 6
    assert graded(cohort(0, effect=4)).grade == "supported"


def test_a_sign_in_the_signals_is_cleared_only_if_the_effect_survives():
    data = designs.plain(0, effect=3)
    data = with_columns(data, overall_amplitude=data.labels + np.linspace(0, 0.5, 60))
    noise = replace(designs.plain(1), labels=data.labels)
    outcomes = {"supported": predicted(data), "doubtful": predicted(noise)}
    for grade, predictions in (*outcomes.items(), ("doubtful", None)):
        conclusion = graded(data, (), ["overall_amplitude"], lambda _, predictions=predictions: predictions)
        assert (conclusion.grade, conclusion.removal) == (grade, Removal())


def test_a_sign_that_the_audit_missed_is_tested_if_the_model_rests_on_it():
    rng = np.random.default_rng(0)
    labels = classes(rng, 60)
    amplitude = rng.normal(size=60) + 2 * labels
    data = table_dataset(features(rng, 60, 8 * amplitude), labels, overall_amplitude=amplitude)
    assert graded(data, without_setup=lambda _: None).grade == "doubtful"


def test_mains_that_parts_the_classes_is_not_cleared_by_a_filter():
    data = designs.plain(0, effect=3)
    data = with_columns(data, mains_power=10.0 * data.labels)
    conclusion = graded(data, (), ["mains_power"], lambda _: predicted(data))
    assert (conclusion.grade, conclusion.removal) == ("doubtful", Removal(top_hz=20.0, adjusted=("mains_power",)))


def evaluated(cohort, high=0.95, flagged=(), home=None):
    predictions = fit(Ridge(), home or designs.plain(0, effect=3)).predict(cohort)
    transfer = Transfer(metric="auc", value=high - 0.15, low=high - 0.3, high=high, home=0.9)
    return checked(grade_evaluation("ridge", predictions, cohort, (), flagged, transfer))


def test_an_evaluation_s_grades():
    same, nothing = designs.plain(1, effect=3), designs.plain(1)
    assert evaluated(same).grade == "replicated"
    assert evaluated(nothing, high=0.7).grade == "not_replicated"
    assert evaluated(nothing, high=0.95).grade == "not_shown"
    assert evaluated(with_columns(same, site=same.labels.map({0: "A", 1: "B"}))).grade == "confounded"


def test_a_sign_in_another_lab_is_mentioned_and_lowers_no_grade():
    cohort = designs.plain(1, effect=3)
    conclusion = evaluated(with_columns(cohort, mains_power=cohort.labels * 1.0), flagged=["mains_power"])
    assert conclusion.grade == "replicated"
    assert "mains interference" in grade_words.text(conclusion)


def test_a_cohort_of_one_class_decides_nothing():
    cohort = designs.plain(1, effect=3)
    conclusion = evaluated(cohort.select(cohort.labels.index[cohort.labels == 0]), high=0.5)
    assert (conclusion.grade, conclusion.next_step.action) == ("not_shown", "widen")


def test_a_study_takes_in_its_evaluations():
    study, confounded = graded(designs.plain(0, effect=3)), graded(designs.pure_age(0))
    holds, fails = evaluated(designs.plain(1, effect=3)), evaluated(designs.plain(1), high=0.7)
    undecided = evaluated(designs.plain(1))

    def grade(home, *evaluations):
        return checked(with_evaluations(home, {f"lab {n}": each for n, each in enumerate(evaluations)})).grade

    assert grade(study) == grade(study, undecided) == grade(study, replace(holds, model="another")) == "supported"
    assert grade(study, holds) == grade(study, holds, undecided) == "replicated"
    assert grade(study, fails) == "not_replicated"
    assert grade(study, holds, fails) == "partial"
    assert grade(confounded, holds) == "confounded"


def test_two_of_three_classes_do_not_replicate_the_whole_study():
    home, cohort = designs.two_illnesses(0, effect=3), designs.two_illnesses(1, effect=3)
    evaluation = evaluated(cohort.select(cohort.labels.index[cohort.labels < 2]), home=home)
    assert (evaluation.grade, evaluation.absent_classes) == ("replicated", THREE.classes[2:])
    assert with_evaluations(graded(home), {"lab": evaluation}).grade == "supported"
