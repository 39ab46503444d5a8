"""The figures for clinical use, against scikit-learn, statsmodels and examples that can be worked by hand."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import chi2
from sklearn.metrics import confusion_matrix, precision_score, recall_score, roc_auc_score
from statsmodels.stats._inference_tools import _mover_confint
from statsmodels.stats.proportion import proportion_confint

from benchmarks.validity import clinical, rate
from eegdx.core.errors import UserError
from eegdx.evaluation.clinical.calibration import calibration_line
from eegdx.evaluation.clinical.prevalence import at_prevalence, net_benefit, predictive_values
from eegdx.evaluation.clinical.subgroups import subgroup_table, subgroups
from eegdx.evaluation.clinical.table import ClinicalSettings, clinical_table, cutoffs
from eegdx.evaluation.clinical.thresholds import Aim
from eegdx.evaluation.metrics import intervals, two_class_scores
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.sample_size import subjects_needed
from tests.tables import BINARY, grouped, table_dataset

SPECIFIC, SENSITIVE = ClinicalSettings().aims


def cohort(n=100, seed=0, share=0.3, folds=1, **covariates):
    """With probabilities that are right for equally common classes."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(n) < share * n).astype(int)
    data, p = table_dataset(np.zeros((n, 1)), labels, **covariates), expit(1.5 * rng.normal(1.5 * labels - 0.75))
    parts = [
        Predictions.from_outputs(data.subjects[k::folds], "probability", np.c_[1 - p, p][k::folds])
        for k in range(folds)
    ]
    return data, Predictions.pooled(parts)


def truth_of(data, pooled):
    return data.labels[list(pooled.subjects)].to_numpy() == 1


def line_of(p, positive, owners=None):
    return calibration_line(p, positive, np.arange(len(p)) if owners is None else owners, False, 0.8)


def test_a_threshold_is_the_score_that_a_new_subject_stays_below_as_often_as_aimed():
    scores, positive = np.r_[1:20, 101:120].astype(float), np.arange(38) >= 19
    assert SPECIFIC.threshold(scores, positive) == pytest.approx(18)
    assert SENSITIVE.threshold(scores, positive) == pytest.approx(102)
    rng = np.random.default_rng(0)
    reached = [SPECIFIC.threshold(rng.random(14), np.zeros(14, bool)) for _ in range(3000)]
    assert np.mean(reached) == pytest.approx(0.9, abs=0.005)
    assert np.isnan(SENSITIVE.threshold(scores, np.zeros(38, bool)))


def test_tied_scores_count_towards_the_aim():
    scores, positive = np.ones(40), np.arange(40) < 20
    assert not (scores > SPECIFIC.threshold(scores, positive)).any()
    assert (scores > SENSITIVE.threshold(scores, positive)).all()


def test_a_folds_threshold_takes_no_score_or_label_of_its_subjects_from_any_repeat():
    (data, first), (_, second) = cohort(folds=5), cohort(seed=1, folds=4)
    pooled = replace(Predictions.pooled([first, second]), folds=np.r_[first.folds, second.folds + 5])
    own, positive = np.isin(pooled.subjects, first.subjects[:20]), truth_of(data, pooled)
    changed = replace(pooled, outputs=np.where(own[:, None], [0.0, 1.0], pooled.outputs))
    before, after = SPECIFIC.from_other_folds(pooled, positive), SPECIFIC.from_other_folds(changed, positive & ~own)
    assert before[0] == after[0] and (before[1:] != after[1:]).all()


def test_the_table_equals_scikit_learn_at_each_folds_threshold():
    data, pooled = cohort(folds=5)
    y, called = truth_of(data, pooled), np.empty(100, bool)
    for fold in range(5):
        others = np.sort(pooled.score[(pooled.folds != fold) & ~y])
        threshold = np.interp(0.9 * (len(others) + 1), np.arange(1, len(others) + 1), others)
        called[pooled.folds == fold] = pooled.score[pooled.folds == fold] > threshold
    table = clinical_table(pooled, data.labels, [cutoffs(SPECIFIC, pooled, data.labels)], 0.05)
    weights = np.where(y, 0.05 / y.sum(), 0.95 / (~y).sum())
    for rows, said in ((table.fixed.isna(), pooled.score > 0.5), (table.fixed == "specificity", called)):
        found = table[rows].set_index("metric").value
        assert found[["sensitivity", "specificity"]].tolist() == pytest.approx(
            recall_score(y, said, average=None)[::-1]
        )
        assert found[["npv", "ppv"]].tolist() == pytest.approx(
            precision_score(y, said, average=None, sample_weight=weights)
        )


def test_a_single_test_set_sets_no_threshold_of_its_own():
    data, pooled = cohort()
    assert clinical_table(pooled, data.labels, [cutoffs(SPECIFIC, pooled, data.labels)], 0.1).fixed.isna().all()


@pytest.mark.parametrize("folds", [1, 5, 50])
def test_the_quick_scores_are_those_of_the_metrics(folds):
    data, pooled = cohort(folds=folds)
    pooled = pooled.grouped(grouped(data, group=np.arange(100) % 50).grouping)
    table = intervals(pooled, data.labels, BINARY, 0)
    for metric, figures in two_class_scores(pooled, data.labels).items():
        assert figures == pytest.approx(table.loc[metric, ["value", "low", "high"]].tolist())


def test_predictive_values_of_a_worked_example_with_statsmodels_mover_interval():
    """Of 1,000 people 100 are ill. The test finds 80 of them, and wrongly 90 of the 900 others."""
    sensitivity, specificity = (0.8, 0.6, 0.9), (0.9, 0.82, 0.96)
    found = predictive_values(sensitivity, specificity, 0.1)
    assert (found["ppv"][0], found["npv"][0]) == pytest.approx((80 / 170, 810 / 830))
    ratios = np.array(_mover_confint(0.8, 0.1, (0.6, 0.9), (0.04, 0.18), contrast="ratio"))
    assert found["ppv"][1:] == pytest.approx(ratios / (ratios + 9))
    ratios = np.array(_mover_confint(0.9, 0.2, (0.82, 0.96), (0.1, 0.39), contrast="ratio"))
    assert predictive_values((0.8, 0.61, 0.9), specificity, 0.1)["npv"][1:] == pytest.approx(
        9 * ratios / (9 * ratios + 1)
    )


def test_no_false_alarm_is_no_proof_of_a_perfect_ppv():
    value, low, high = predictive_values((0.8, 0.6, 0.9), (1, 0.85, 1), 0.1)["ppv"]
    assert (value, high) == (1, 1) and low == pytest.approx(0.08 / (0.08 + 0.9 * 0.15), abs=0.01)
    assert np.isnan(predictive_values((0, 0, 0.2), (1, 0.85, 1), 0.1)["ppv"]).all()
    assert predictive_values((0.9, 0.6, 1), (0, 0, 0.2), 0.1)["npv"] == (0, 0, 1)


def test_net_benefit_is_vickers_formula_on_risks_at_the_prevalence():
    assert at_prevalence([0, 0.5, 0.9, 1], 0.1) == pytest.approx([0, 0.1, 0.5, 1])
    data, pooled = cohort(2000, share=0.2)
    y, risks = truth_of(data, pooled), np.array([0.05, 0.2, 0.6])
    risk = expit(logit(pooled.score) + logit(0.2))
    for threshold, found in net_benefit(pooled.score, y, 0.2, risks).items():
        (_, false), (_, true) = confusion_matrix(y, risk >= threshold)
        assert found == pytest.approx((true - false * threshold / (1 - threshold)) / 2000)
        assert found > max(0, 0.2 - 0.8 * threshold / (1 - threshold))
    balanced, other = cohort(4000, 1, share=0.5)
    elsewhere = net_benefit(other.score, truth_of(balanced, other), 0.2, risks)
    assert elsewhere.tolist() == pytest.approx(net_benefit(pooled.score, y, 0.2, risks).tolist(), abs=0.02)


def test_calibration_equals_statsmodels_with_its_profile_likelihood():
    data, pooled = cohort()
    y, odds = truth_of(data, pooled), logit(pooled.score) / 2 + 0.3
    weights = np.where(y, 1 / y.sum(), 1 / (~y).sum())
    weights *= weights.sum() / (weights**2).sum()
    fit = partial(sm.GLM, y.astype(float), family=sm.families.Binomial(), freq_weights=weights)
    found, free = line_of(expit(odds), y), fit(sm.add_constant(odds)).fit()
    assert found["calibration_slope"][0] == pytest.approx(free.params[1])
    assert found["calibration_intercept"][0] == pytest.approx(fit(np.ones(100), offset=odds).fit().params[0])
    rises = [
        fit(np.ones(100), offset=end * odds).fit().deviance - free.deviance for end in found["calibration_slope"][1:]
    ]
    assert rises[0] == pytest.approx((1 + 0.6**2) * rises[1]) and 1 - 1e-4 < rises[1] / (1.25 * chi2.ppf(0.95, 1)) < 1.3


def test_balanced_probabilities_are_calibrated_whatever_the_cohorts_share():
    data, pooled = cohort(20_000, share=0.15)
    found = line_of(pooled.score, truth_of(data, pooled))
    assert (found["calibration_slope"][0], found["calibration_intercept"][0]) == pytest.approx((1, 0), abs=0.05)


def test_calibration_counts_a_persons_rows_once_and_survives_extremes():
    data, pooled = cohort()
    y, p = truth_of(data, pooled), pooled.score
    once, thrice = line_of(p, y), line_of(p.repeat(3), y.repeat(3), np.arange(100).repeat(3))
    assert np.array([*once.values()]) == pytest.approx(np.array([*thrice.values()]))
    value, low, high = line_of(np.where(y, 0.9, 0.1), y)["calibration_slope"]
    assert value == high == np.inf and 0 < low < 3
    assert line_of(np.where(y, 0.0, 1.0), y)["calibration_slope"][0] == -np.inf
    assert np.isnan(line_of(np.full(100, 0.5), y)["calibration_slope"]).all()


@pytest.mark.filterwarnings("error")
def test_calibration_lies_in_its_interval_for_any_small_cohort():
    rng = np.random.default_rng(0)
    for _ in range(80):
        y = np.r_[True, False, rng.random(rng.integers(1, 9)) < 0.5]
        p = expit(rng.choice([0.01, 1, 30]) * rng.normal(y)).round(rng.choice([0, 1, 9]))
        assert all(low <= value <= high or np.isnan(value) for value, low, high in line_of(p, y).values())


def by_subgroup(data, pooled):
    return subgroup_table(pooled, data, subgroups(data)).set_index(["variable", "subgroup", "metric"])


def test_subgroups_equal_scikit_learn():
    age, sex = np.random.default_rng(0).permutation(100) + 0.5, np.resize(["f", "m"], 100)
    data, pooled = cohort(Gender=sex, age=age, site=np.resize([1.0, 2.0, 3.0], 100), bdi=age)
    table, y = by_subgroup(data, pooled), truth_of(data, pooled)
    groups = {("Gender", "m"): sex == "m", ("age", "under 50"): age < 50, ("site", "3"): np.arange(100) % 3 == 2}
    for key, rows in groups.items():
        specificity, sensitivity = recall_score(y[rows], pooled.score[rows] > 0.5, average=None)
        found = table.sort_index().loc[key]
        assert found.value.tolist() == pytest.approx(
            [roc_auc_score(y[rows], pooled.score[rows]), sensitivity, specificity]
        )
        assert found[["positives", "negatives"]].iloc[0].tolist() == [y[rows].sum(), (~y[rows]).sum()]
    assert len(table) == 3 * 7


def test_nothing_is_told_of_a_few_people_not_even_by_subtraction():
    patients, controls = ["A"] * 20 + ["B"] * 7 + ["Zyxwv"] * 3, ["A"] * 30 + ["B"] * 30 + ["C"] * 10
    table = by_subgroup(*cohort(site=patients + controls)).loc["site"]
    assert "Zyxwv" not in table.to_csv()
    assert table.positives.groupby("subgroup").max().dropna().to_dict() == {"A": 20, "C": 0}
    shown = {("A", "auc"), ("A", "sensitivity"), *((site, "specificity") for site in "AB")}
    assert set(table.dropna(subset=["value", "low", "high"], how="all").index) == shown


def test_many_visits_of_a_few_people_are_no_crowd():
    data, pooled = cohort(sex=["x"] * 12 + ["f", "m"] * 44, site=["A"] * 12 + ["B"] * 18 + ["A", "B"] * 35)
    data = grouped(data, subject=[0, 1] * 6 + list(range(2, 90)))
    table = by_subgroup(data, pooled.grouped(data.grouping))
    assert "x" not in table.loc["sex"].index and table.value.xs("sensitivity", level="metric")["site"].isna().all()


def test_the_target_is_no_subgroup():
    data, _ = cohort(age=np.arange(100.0), sex=["f"] * 100, site=["A", "B"] * 50)
    assert list(subgroups(replace(data, target=replace(BINARY, name="age_group")))) == ["site"]
    assert list(subgroups(data, skipped=["site"])) == ["age"]


def test_the_subjects_needed_give_statsmodels_wilson_interval_its_width():
    def width(subjects):
        patients = 0.25 * subjects / 1.25
        return np.ptp(proportion_confint(0.8 * patients, patients, method="wilson"))

    needed = subjects_needed("sensitivity", 0.8, 0.1, (0.75, 0.25), cross_validated=False)
    assert width(needed) <= 0.1 < width(needed - 1)
    assert subjects_needed("sensitivity", 0.8, 0.1, (0.75, 0.25)) > needed
    # Fisher's z: 3 + 1.25 (1.96 / atanh(0.1))², and Hanley and McNeil's variance for large samples.
    assert subjects_needed("r", 0, 0.2, cross_validated=False) == 480
    variance = 2 * (0.8 / 1.2 + 2 * 0.64 / 1.8 - 2 * 0.64)
    factor = 1.25 * (1 - 0.4 * 0.6**2)  # For small samples, and for an AUC that is 0.6 of the way to perfect.
    needed = subjects_needed("auc", 0.8, 0.02, cross_validated=False)
    assert needed == pytest.approx(factor * 196**2 * variance, rel=0.01)


@pytest.mark.parametrize(
    "mistake",
    [
        partial(ClinicalSettings, prevalence=10),
        partial(ClinicalSettings, specificity=1),
        partial(ClinicalSettings, sensitivity=float("nan")),
        partial(subjects_needed, "auc", 80, 0.1),
        partial(subjects_needed, "auc", 0.8, 0),
        partial(subjects_needed, "brier", 0.8, 0.1),
        partial(subjects_needed, "auc", 0.8, 0.1, (30, 30)),
    ],
)
def test_impossible_settings_are_refused(mistake):
    with pytest.raises(UserError, match="cannot work"):
        mistake()


def test_another_aim_moves_the_threshold():
    data, pooled = cohort(4000, folds=5)
    aim = Aim("sensitivity", 0.75)
    table = clinical_table(pooled, data.labels, [cutoffs(aim, pooled, data.labels)], 0.1).dropna(subset="fixed")
    assert table.set_index("metric").value["sensitivity"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("design", [clinical.Clinic(30, 0.0), clinical.Clinic(60, 2.7, "locked")], ids=str)
def test_the_intervals_hold_the_truth(design):
    found: pd.Series = rate(partial(clinical.covered, design), 100)
    assert found.min() >= 0.88 and found.mean() >= 0.95
