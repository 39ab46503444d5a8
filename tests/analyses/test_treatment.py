"""The grade of a change, the test between arms and the test of the dose, on planted truths."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.validity import treatment
from benchmarks.validity.cohorts import Ridge, study
from benchmarks.validity.treatment import medicated, trial
from eegdx.analyses.models import out_of_fold
from eegdx.analyses.treatment import ArmDifference, DoseResponse
from eegdx.core.errors import UserError
from eegdx.core.findings import Plot, Text
from eegdx.evaluation.grading.covariates import diagnosis_column
from eegdx.evaluation.grading.grades import grade_study
from eegdx.evaluation.inference.adjusted import association
from tests.confounded import table_of, verdicts_of
from tests.tables import THREE

ARMS, DOSE = ArmDifference(model="model"), DoseResponse(model="model")


def section_of(analysis, data, **settings):
    fitted = study(data, 0, **settings)
    analysis.check(data, fitted.learners, ())
    return analysis.run(fitted, Path())


def with_columns(data, **columns):
    return replace(data, covariates=data.covariates.assign(**columns))


def plots_of(section):
    return [block for block in section.blocks if isinstance(block, Plot)]


def grade_of(data):
    return grade_study("model", out_of_fold(study(data, 0), "model"), data, (), (), None)


def test_an_eeg_that_only_tracks_the_baseline_is_confounded():
    data = trial(0, n=300, severity=3, lasting=0)
    conclusion = grade_of(data)
    assert (conclusion.grade, conclusion.adjustment.names) == ("confounded", ("age", "baseline_rating"))
    assert grade_of(replace(data, covariates=data.covariates[["age"]])).grade == "supported"
    assert grade_of(trial(0, n=300, severity=3, lasting=0, prognostic=3)).grade == "supported"


def test_a_group_that_is_an_outcome_is_not_taken_for_the_diagnosis():
    data = trial(0)
    data = with_columns(data, response_group=np.where(data.labels < -12, "good", "poor"))
    assert diagnosis_column(data) is None
    assert diagnosis_column(with_columns(data, Diagnosis=["mdd", "bipolar"] * 60)) == "Diagnosis"


def test_the_slope_and_its_interval_are_those_of_least_squares():
    x = np.linspace(-1, 1, 40)
    y = 2 * x + np.random.default_rng(0).normal(size=40) * (1.2 - np.abs(x))  # The classical variance is the larger.
    result, fit = association(y, x, np.empty((40, 0)), np.zeros(40, int), np.arange(40)), stats.linregress(x, y)
    half = stats.t.ppf(0.975, 38) * fit.stderr
    assert result.interval == pytest.approx((fit.slope - half, fit.slope + half))
    assert result.two_sided == pytest.approx(fit.pvalue)


@pytest.mark.parametrize("share", [0.5, 0.3])
def test_a_pure_crossover_is_found_in_the_ratings_units_where_the_study_shows_nothing(share):
    data = trial(1, n=400, crossing=6, share=share, prognostic=6 * (0.5 - share))
    section = section_of(ARMS, data)
    row = table_of(section, "interaction").iloc[0]
    assert grade_of(data).grade == "not_shown"
    assert (row.comparator, row.arm, row.people) == ("placebo", "drug", 400)
    assert row.p_value < 0.001 and 4 < row.effect < 6.5 and 0 < row.low < row.effect < row.high
    means = plots_of(section)[0].data.pivot_table("mean", "bin", "arm")
    assert (means.drug - means.placebo).iloc[0] < -3 and (means.drug - means.placebo).iloc[-1] > 3


def test_a_prognostic_marker_selects_no_treatment():
    data = trial(1, n=400, prognostic=5, main=-4, share=0.3)
    assert grade_of(data).grade == "supported"
    assert "is not shown to predict" in verdicts_of(section_of(ARMS, data))[0].text


def test_no_test_subjects_rating_reaches_the_marker_that_scores_them():
    data = trial(0, crossing=4)
    first = study(data, 0)
    moved = study(replace(data, labels=data.labels + 50 * data.labels.index.isin(first.folds[0].test)), 0)
    vars(moved)["folds"] = first.folds
    markers = []
    for fitted in (first, moved):
        ARMS.run(fitted, Path())
        markers.append(list(fitted.kept.values()))
    assert markers[0][0] == markers[1][0] and markers[0][1] != markers[1][1]


def test_two_of_several_arms_are_chosen_and_the_others_left_out():
    data = trial(0, n=150, crossing=6)
    data = with_columns(data, arm=data.covariates.arm.mask(np.arange(150) < 20, "other").mask(np.arange(150) < 5))
    with pytest.raises(UserError, match="needs two"):
        section_of(ARMS, data)
    row = table_of(section_of(replace(ARMS, arms=("Drug", "placebo")), data), "interaction").iloc[0]
    assert (row.comparator, row.people) == ("drug", 130) and row.low > 0


@pytest.mark.parametrize(
    ("arms", "said"),
    [
        (["Placebo"] * 5 + ["drug"] * 9, "14 subjects with a recording: 5 with placebo and 9 with drug."),
        (["placebo"] * 4 + ["drug"] * 9, "13 subjects with a recording. They are not counted by arm."),
        (["placebo"] * 5 + ["drug"] * 9 + [""], "15 subjects with a recording. They are not counted by arm."),
    ],
)
def test_drop_outs_are_counted_by_arm_unless_they_are_few(arms, said):
    fitted = replace(study(trial(0), 0), dropped_out=pd.DataFrame({"Arm": arms}))
    assert any(said in block.text for block in ARMS.run(fitted, Path()).blocks if isinstance(block, Text))


def test_a_small_arm_is_not_tested():
    [verdict] = section_of(ARMS, trial(0, share=0.05)).blocks
    assert "not tested" in verdict.text


@pytest.mark.parametrize(
    ("analysis", "data", "message"),
    [
        (ARMS, medicated(0), "needs a rating"),
        (replace(ARMS, column="group"), trial(0), "group, which the cohort lacks"),
        (replace(ARMS, model="trees"), trial(0), "names trees"),
        (replace(DOSE, column="arm"), trial(0), "needs numbers"),
        (DOSE, replace(medicated(0), target=THREE), "against the controls"),
    ],
)
def test_what_cannot_be_tested_is_refused_before_training(analysis, data, message):
    with pytest.raises(UserError, match=message):
        analysis.check(data, {"model": Ridge()}, ())


@pytest.mark.parametrize(("follows", "word"), [(1.0, "rises with"), (-1.0, "falls with"), (0.0, "is not shown")])
def test_the_output_follows_the_dose_either_way(follows, word):
    data = medicated(0, n=200, follows=follows)
    section = section_of(DOSE, with_columns(data, dose=data.covariates.dose.fillna(0)), confounds=("dose",))
    row = table_of(section, "dose").iloc[0]
    assert word in verdicts_of(section)[0].text
    assert row.people == 100 and (row.low < 0 < row.high) == (follows == 0)


def test_each_of_several_illnesses_has_its_own_output():
    data = medicated(0, n=200, follows=1)
    target = replace(THREE, classes=("control", "mdd", "bipolar"))
    row = table_of(section_of(DOSE, data.relabelled(data.labels * (1 + np.arange(200) % 2), target)), "dose").iloc[0]
    assert row.people == 100 and row.low > 0


def test_no_point_of_the_figure_rests_on_a_few_patients():
    data = medicated(0, n=32)
    assert plots_of(section_of(DOSE, data))[0].data.people.tolist() == [5, 5, 6]
    rare = pd.Series(100.0, data.labels.index)
    rare[data.labels.index[data.labels == 1][:3]] = 900.0
    assert not plots_of(section_of(DOSE, with_columns(data, dose=rare)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Change: all end", "Arms: a prognostic", "Arms: the same, 3 to 1", "Dose: the more"])
def test_false_claims_are_rare(name):
    [title] = [title for title in treatment.DESIGNS if title.startswith(name)]
    assert treatment.claims(title, 100) <= 0.1
