"""The grade's rules are tested in tests/evaluation/test_grades.py. These are the words around it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eegdx.assessment.assessment import Assessment
from eegdx.core.config.settings import describe, parse
from eegdx.core.io.files import json_text
from eegdx.data.target import Target
from eegdx.data.variables import Scope
from eegdx.evaluation.grading.conclusion import Primary
from eegdx.evaluation.predictions import Predictions
from eegdx.report.external import ExternalResult
from eegdx.report.headline import with_interval
from eegdx.report.sections.confounds import untested_verdicts
from eegdx.report.stated import StatedConclusion, stated
from eegdx.results.tables import Audited, Results
from tests.tables import table_dataset

MDD = Target("diagnosis", "classification", ("H", "MDD"))
PRIMARY = Primary(model="a", planned=("a",))


def assessed(labels, scores, **covariates):
    data = table_dataset(np.zeros((len(labels), 1)), labels, **covariates)
    positive = 1 / (1 + np.exp(-scores))
    predictions = Predictions.from_outputs(data.subjects, "probability", np.c_[1 - positive, positive])
    return Assessment(data, {"a": predictions}, seed=0)


def concluded(assessment):
    return assessment.conclusion(PRIMARY, assessment.metrics(), (), (), lambda _: None, None)


def three_sites(patients_at_weak):
    """The model is perfect at North and South, and backwards at Weak."""
    labels = np.r_[np.arange(80) % 2, np.arange(16) < patients_at_weak].astype(int)
    site = np.repeat(["North", "South", "Weak"], [40, 40, 16])
    scores = np.where(site == "Weak", -1, 1) * (4 * labels - 2) + np.random.default_rng(0).normal(0, 0.3, 96)
    return concluded(assessed(labels, scores, site=site))


def test_the_worst_site_follows_the_pooled_score_and_the_conclusion_survives_storing():
    conclusion = stated(three_sites(8))
    assert conclusion.grade == "partial"
    assert "). The worst site is Weak, with an AUC of 0.00 in 16 people." in conclusion.text.partition("Its AUC")[2]
    assert parse(StatedConclusion, describe(conclusion)) == conclusion


def test_a_site_with_a_few_patients_has_no_score_in_the_words_or_the_data():
    conclusion = three_sites(3)
    [weak] = [finding for finding in conclusion.findings if finding.names == ("Weak",)]
    assert (weak.score, weak.r, weak.p_value, weak.people) == (None, None, None, 0)
    assert conclusion.worst_site == weak and "worst site is withheld" in stated(conclusion).text
    assert '"people": 16' not in json_text(describe(stated(conclusion)))


@pytest.mark.parametrize(("column", "expected"), [("sex", ("F", 30)), ("clinician", (None, None))])
def test_the_controls_to_recruit_give_away_no_count_and_no_name(column, expected):
    labels = np.repeat([0, 1], 30)
    values = np.where((labels == 1) | (np.arange(60) < 2), "F", "M")
    assessment = assessed(labels, 4.0 * (values == "F") + np.random.default_rng(0).normal(size=60), **{column: values})
    conclusion = assessment.conclusion(PRIMARY, assessment.metrics(), [column], (), lambda _: None, None)
    assert (conclusion.grade, conclusion.next_step.category, conclusion.next_step.people) == ("confounded", *expected)


def test_the_few_who_share_a_value_with_the_other_class_are_not_counted():
    labels = np.repeat([0, 1], 30)
    sex = np.where((labels == 1) & (np.arange(60) < 59), "F", "M")
    conclusion = concluded(assessed(labels, 4.0 * labels + np.random.default_rng(0).normal(size=60), sex=sex))
    assert (conclusion.deciding.test, conclusion.deciding.people) == ("separable", 0)
    assert conclusion.deciding in conclusion.findings


@pytest.mark.parametrize(("shift", "is_guessing"), [(0, False), (9, True)])
def test_a_model_that_ranks_well_elsewhere_and_calls_everyone_ill_says_so(shift, is_guessing):
    labels = np.arange(40) % 2
    assessment = assessed(labels, 4 * labels - 2 + shift + np.random.default_rng(0).normal(0, 0.3, 40))
    conclusion = stated(assessment.conclusion_elsewhere("a", PRIMARY, assessment.metrics(), (), (), 0.9, None))
    assert (conclusion.grade, "not shown to beat a guess" in conclusion.text) == ("replicated", is_guessing)


def test_above_the_table_an_external_result_gives_the_range_of_its_models():
    def scores(*values):
        common = {"metric": "auc", "low": 0.1, "high": 1.0, "chance": 0.5}
        return tuple({"model": model, "value": value} | common for model, value in zip("abc", values, strict=False))

    counts = {"subjects": 9, "people": 9, "left_out": 0, "maybe_known": 0, "simulated": False, "unfamiliar": None}
    result = ExternalResult(**counts, scores=scores(0.7, 0.4), shown=("auc",))
    text = result.verdict(scores(0.9, 0.8, 0.2), "a", brief=True).text
    assert "9 subjects, the 2 models have AUC 0.40 to 0.70 (0.80 to 0.90 inside the study)." in text


def test_a_confound_is_untested_for_the_models_that_its_test_left_out():
    names = ["age", "site"]
    tables = {"confounds": pd.DataFrame({"model": ["a"], "confound": "age", "verdict": "passed"})}
    audit = Audited(pd.DataFrame({"variable": names, "flagged": True}), Scope(), MDD)
    results = Results(table=tables.get, labels=pd.Series(), audit=audit, models={"a": (), "b": ()}, confounds=names)
    assert replace(results, conclusion=three_sites(8)).untested == {"age": ["b"], "site": ["b"]}
    texts = [verdict.text for verdict in untested_verdicts(results)]
    assert texts == [
        "Untested: age was flagged by the audit, and b has not been tested against it.",
        "Untested: site was flagged by the audit, and no model has been tested against it.",
    ]


def test_a_narrow_interval_keeps_its_signs_and_zero_has_none():
    assert with_interval(-0.001, -0.004, 0.002) == "-0.001 [-0.004, 0.002]"
    assert with_interval(-0.001, -0.41, 0.29) == "0.00 [-0.41, 0.29]"
    assert with_interval(float("inf"), 1.5, float("inf")) == "∞ [1.50, ∞]"
