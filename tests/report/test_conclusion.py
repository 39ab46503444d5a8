from dataclasses import replace

import pandas as pd
import pytest

from eegdx.assessment.assessment import chance_table
from eegdx.core.findings import Finding
from eegdx.data.target import Target
from eegdx.data.variables import Scope
from eegdx.report.conclusion import conclusion, untested_verdicts
from eegdx.report.external import ExternalResult
from eegdx.report.headline import with_interval
from eegdx.results.tables import Audited, Results

MDD = Target("diagnosis", "classification", ("H", "MDD"))
NO = "These scores are no evidence that EEG detects MDD: "


def evidence(chance, *tests, confounds=(), target=MDD, **more):
    """`chance` gives each model's p-value, and a test is (model, confound, verdict, p-value)."""
    rows = [dict(model=m, metric="auc", score=0.9, null_mean=0.5, p_value=p, test="") for m, p in chance.items()]  # noqa: C408
    table = pd.DataFrame(tests, columns=["model", "confound", "verdict", "p_value"]).assign(**more)
    names = [*table.confound.unique(), *confounds]
    audit = Audited(pd.DataFrame({"variable": names, "flagged": True}), Scope(), target)
    tables = {"chance": chance_table(rows), "confounds": table}
    return Results(table=tables.get, labels=pd.Series(), audit=audit, models=dict.fromkeys(chance, ()), confounds=names)


AGE, MAINS = ("a", "age", "passed", 0.001), ("a", "mains_power", "passed_as_measured", 0.001)
CASES = [
    (evidence({"a": 0.3}, AGE), "warning", f"{NO}the model is not shown to beat chance."),
    (
        evidence({"a": 0.3}, target=Target("test_result", "classification", ("control", "2"))),
        "warning",
        "predicts test result",
    ),
    (evidence({"a": 0.04, "b": 0.5}), "warning", f"{NO}no model is shown to beat chance."),
    (
        evidence({"a": 0.001}, AGE, MAINS, ("a", "recording_date", "inseparable", 0.01)),
        "warning",
        f"{NO}patients and controls were recorded at different times, and this cohort cannot separate the two.",
    ),
    (evidence({"a": 0.001}, AGE, ("a", "site", "not_shown", 0.3)), "warning", "not shown to predict beyond site."),
    (
        evidence({"a": 0.001}, AGE, MAINS, together_verdict="not_shown"),
        "warning",
        "age and mains interference together.",
    ),
    (evidence({"a": 0.001}, AGE, confounds=["site"]), "warning", "not yet evidence that EEG detects MDD"),
    (
        evidence({"a": 0.001, "b": 0.001}, AGE, ("b", "age", "not_shown", 0.2)),
        "warning",
        "The evidence is mixed: b is not shown to predict beyond age, while a predicts",
    ),
    (
        evidence({"a": 0.001, "b": 0.001}, ("a", "age", "passed", 0.04), ("b", "age", "not_shown", 0.2)),
        "warning",
        f"{NO}allowing for their number",
    ),
    (evidence({"a": 0.001}, AGE, MAINS), "neutral", "recording set-up (mains interference) is not ruled out."),
    (
        replace(evidence({"a": 0.001}, AGE), findings=[Finding(test="control", standing="failed")]),
        "warning",
        "mixed: a control for confounds gives a warning",
    ),
    (evidence({"a": 0.001, "b": 0.001}, AGE), "warning", "not every model has been tested against age."),
    (evidence({"a": 0.001}), "neutral", "but no confound was tested"),
    (
        evidence({"a": 0.001}, AGE, ("a", "site", "constant", None)),
        "good",
        "In this cohort, a predicts diagnosis better than chance and beyond age.",
    ),
    (
        evidence(
            {"a": 0.001},
            ("a", "site", "inseparable", 1),
            target=replace(MDD, classes=("H", "MDD", "OCD")),
            weakest_class="OCD",
        ),
        "warning",
        "EEG predicts diagnosis: the class OCD and the others differ in site",
    ),
    (
        evidence({"a": 0.001}, ("a", "age", "inseparable", 1), target=Target("BDI", "regression")),
        "warning",
        "EEG predicts BDI: subjects with high and low BDI differ in age",
    ),
]


@pytest.mark.parametrize(("found", "tone", "words"), CASES)
def test_the_weakest_result_decides(found, tone, words):
    verdict = conclusion(found)
    assert (verdict.tone, words in verdict.text, verdict.text.count(". ")) == (tone, True, 0), verdict.text


def test_above_the_table_an_external_result_gives_the_range_of_its_models():
    def scores(*values):
        common = {"metric": "auc", "low": 0.1, "high": 1.0, "chance": 0.5}
        return tuple({"model": model, "value": value} | common for model, value in zip("abc", values, strict=False))

    counts = {"subjects": 9, "people": 9, "left_out": 0, "maybe_known": 0, "simulated": False, "unfamiliar": None}
    result = ExternalResult(**counts, scores=scores(0.7, 0.4), shown=("auc",), conclusion="", tone="neutral")
    text = result.verdict(scores(0.9, 0.8, 0.2), brief=True).text
    assert text.endswith("9 subjects, the 2 models have AUC 0.40 to 0.70 (0.80 to 0.90 inside the study).")


def test_a_confound_is_untested_for_the_models_that_its_test_left_out():
    texts = [each.text for each in untested_verdicts(evidence({"a": 0.001, "b": 0.001}, AGE, confounds=["site"]))]
    assert texts == [
        "Untested: age was flagged by the audit, and b has not been tested against it.",
        "Untested: site was flagged by the audit, and no model has been tested against it.",
    ]


def test_a_narrow_interval_keeps_its_signs_and_zero_has_none():
    assert with_interval(-0.001, -0.004, 0.002) == "-0.001 [-0.004, 0.002]"
    assert with_interval(-0.001, -0.41, 0.29) == "0.00 [-0.41, 0.29]"
    assert with_interval(float("inf"), 1.5, float("inf")) == "∞ [1.50, ∞]"
