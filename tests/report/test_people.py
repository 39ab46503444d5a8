"""The flow of subjects, the demographics and the flagged variables, against counts made by other means."""

import io
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eegdx.assessment.description import description_of
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.data.variables import Scope
from eegdx.report.sections.cohort import audit_verdicts, cohort_sentence
from eegdx.report.sections.demographics import Characteristics
from eegdx.report.sections.flow import flow_blocks
from eegdx.results.cohort import Description
from eegdx.results.tables import Audited
from tests.datasets import BINARY, make_dataset

FEW_EPOCHS = "Only {} of 20 epochs are clean, and cleaning.min_epochs is 5."
INCOMPLETE = "The subject has no usable recording of the condition eyes_open."


def recordings(*rows):
    table = pd.DataFrame(rows, columns=["subject", "label", "reason"]).assign(path="a.edf", duplicate_of=None)
    return table.assign(status=np.where(table.reason.isna(), "used", "excluded"))


def test_a_lost_subject_counts_once_under_the_first_cause():
    rows = [
        ("a", "control", None),
        ("a", "control", FEW_EPOCHS.format(1)),
        ("b", "patient", INCOMPLETE),
        ("b", "patient", FEW_EPOCHS.format(2)),
        ("c", "patient", None),
        ("d", "Mrs Lovelace", FEW_EPOCHS.format(2)),
    ]
    fivefold = [(f"{subject}{n}", label, reason) for n in range(5) for subject, label, reason in rows]
    flow = flow_blocks(recordings(*fivefold, (None, None, "The file's name does not fit data.pattern.")), BINARY)[
        0
    ].data
    assert list(flow)[4:] == ["subjects: control", "subjects: patient", "subjects: other classes"]
    assert flow.iloc[[0, 1, -1]].to_numpy().tolist() == [
        ["Found", "", 31, 20, 5, 10, 5],
        ["Excluded", f"For example: {FEW_EPOCHS.format(2)}", 15, 10, 0, 5, 5],
        ["Used", "", 10, 10, 5, 5, 0],
    ]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([None, *"ABCDEFGHI"])), max_size=30))
def test_the_flow_adds_up(rows):
    table = recordings(*((f"s{n}", BINARY.classes[n % 2], reason) for n, reason in [(0, None), *rows]))
    flow = flow_blocks(table, BINARY)[0].data.drop(columns=["step", "reason"]).dropna(axis=1)
    assert len(flow) <= 8 and flow.iloc[0].tolist() == flow.iloc[1:].sum().tolist()
    assert flow.iloc[0, :2].tolist() == [len(table), table.subject.nunique()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = make_dataset(tmp_path_factory.mktemp("cache"), n_epochs=2)
    columns = {
        "age": data.covariates.age.mask(np.arange(24) == 1),
        "Gender": ["f"] * 10 + ["m"] * 14,
        "site": ["North"] * 22 + ["Dr Zyxwv's practice"] * 2,
        "family": ["Lovelace"] * 14 + ["Babbage"] * 10,
        "notes": [f"Seen by Dr Qponm on day {n}" for n in range(24)],
        "bdi": np.where(data.labels == 1, 30.0, np.nan) + np.arange(24),
        "recording_date": 15000.5 + 100 * data.labels + np.arange(24),
    }
    return replace(data, covariates=data.covariates.assign(**columns))


def shown(data, show_ids=False):
    """Through JSON, as a study stores it."""
    stored = json.dumps(description_of(data, ["family"], {}).as_json())
    assert "Qponm" not in stored and "s001" not in stored
    return Characteristics(Description.from_json(json.loads(stored)), data.target, show_ids)


def test_the_table_gives_each_class_its_means_counts_and_missing_values(data):
    main, others = (table.data.set_index("Variable") for table in shown(data).tables())
    ages = [
        data.covariates.age[rows].dropna().to_numpy() for rows in (data.labels == 0, data.labels == 1, data.labels < 2)
    ]
    assert main.loc["Age"].tolist() == [f"{own.mean():.1f} ({own.std(ddof=1):.1f})" for own in ages]
    assert main.loc["Age: missing"].tolist() == ["0", "1", "1"]
    assert main.loc["Gender: f"].tolist() == ["5 (42%)", "5 (42%)", "10 (42%)"]
    assert main.loc["Recording date"].tolist() == ["2011-01 to 2011-02", "2011-05", "2011-01 to 2011-05"]
    assert others.control.tolist() == ["12", "–", "12"] and others.patient["Bdi"] == "42.0 (7.2)"


def test_names_rare_values_and_dates_stay_out_unless_ids_are_shown(data):
    def everything(demographics):
        [plot], text = demographics.flagged(["family", "site", "recording_date"]), io.StringIO()
        plot.figure.savefig(text, format="svg")
        return text.getvalue() + "".join(block.data.to_csv() for block in (plot, *demographics.tables()))

    text = everything(shown(data))
    assert "Family: kind 1" in text and "Site: North" in text and "Site: rare values" in text
    assert not any(name in text for name in ("Lovelace", "Babbage", "Zyxwv", "1.5e+04", "15000"))
    assert "Family: Lovelace" in shown(data, show_ids=True).tables()[0].data.to_csv()


def test_the_captions_explain_pooled_and_numbered_values(data):
    main, others = shown(data).tables()
    assert "fewer than 5 people share" in main.caption and "“kind 1”" in main.caption and "kind" not in others.caption
    assert "“kind 1”" in shown(data).flagged(["family"])[0].caption


def test_the_tables_own_dates_and_identifiers_stay_out(data):
    days = 18000.0 + np.arange(24)
    private = {"DOB": days, "Date of birth": days, "PatientID": days, "Case no.": days, "postcode": [10115.0] * 24}
    kept = {"Age at scan date": days, "Number of episodes": days, "birth weight": days, "ID": ["yes", "no"] * 12}
    data = replace(data, covariates=data.covariates.assign(**private, **kept, scanDate=days))
    found = description_of(data, ["scanDate"], {})
    assert set(kept) <= set(found.variables) and not set(private) & set(found.variables)
    own = Characteristics(found, BINARY, show_ids=False)
    assert own.tables()[0].data.set_index("Variable").All["scanDate (days after the first)"] == "11.5 (7.1)"
    [plot] = own.flagged(["scanDate"])
    assert plot.data.value.iloc[0].startswith("0 to") and plot.figure.axes[0].get_xlim()[1] < 25


def test_the_picture_of_a_flagged_variable_counts_everyone_and_shows_the_gap(data):
    [plot] = shown(data).flagged(["recording_date", "bdi", "Gender"])
    assert set(plot.data.groupby(["variable", "group"])["count"].sum()) == {12}
    counts = plot.data.pivot(index=["variable", "value"], columns="group", values="count")
    assert not counts.loc["recording_date"].all(axis=1).any()
    assert counts.loc["bdi", "missing"].tolist() == [12, 0] and counts.loc["Gender", "m"].tolist() == [7, 7]
    bars = [path.vertices for own in plot.figure.axes[0].collections for path in own.get_paths()]
    assert sum(np.ptp(bar[:, 1]) for bar in bars) == 24


@pytest.mark.filterwarnings("error")
def test_the_panels_of_flagged_variables_do_not_cover_each_other(data):
    [plot] = shown(data).flagged(["recording_date", "bdi", "Gender", "site", "family", "age"])
    boxes = [each.get_tightbbox() for each in (*plot.figure.axes, *plot.figure.legends)]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_the_mean_of_a_few_cannot_be_worked_out_from_that_of_all(data):
    dose = data.covariates.bdi.mask(np.arange(24) == 0, 500.0)
    table = shown(replace(data, covariates=data.covariates.assign(bdi=dose))).tables()[1].data.set_index("Variable")
    assert table.loc["Bdi"].tolist() == ["under 5 values", "42.0 (7.2)", "withheld"]


@pytest.mark.parametrize("name", ["age", "group", "recording_date"])
def test_awkward_columns_are_tabulated_and_drawn(data, name):
    columns = [np.nan, "a", [np.nan, 3.0] * 12, [np.inf, 1, 2, 3] * 6, 0.3 + np.spacing(0.3) * (np.arange(24) % 3)]
    for column in columns:
        found = description_of(replace(data, covariates=data.covariates.assign(**{name: column})), [name], {})
        own = Characteristics(found, BINARY, show_ids=False)
        assert own.tables()[0].data.notna().all(axis=None)
        assert own.flagged([name])[0].data["count"].sum() == 24


def test_a_person_counts_once_and_a_score_is_split_at_its_median(data):
    sessions = pd.DataFrame({"subject": [f"p{n // 2}" for n in range(24)], "session": ["1", "2"] * 12}, data.subjects)
    scores = pd.Series(np.arange(24.0) // 2, data.labels.index)
    data = replace(data.relabelled(scores, Target("panss_total", "regression")), grouping=Grouping(sessions))
    table = shown(data).tables()[0].data
    assert list(table) == ["Variable", "panss total ≤ 5.5", "panss total > 5.5", "All"]
    assert table.iloc[:2, 1:].to_numpy().tolist() == [["6", "6", "12"], ["2.50 (1.87)", "8.50 (1.87)", "5.50 (3.61)"]]
    assert set(shown(data).description.spectra.subjects) == {6}


def test_classes_that_are_numbers_do_not_run_into_their_counts():
    target = Target("Count quality", "classification", ("0", "1"))
    sentence = cohort_sentence(pd.Series([0] * 10 + [1] * 26), target)
    assert sentence.startswith("36 subjects, whose Count quality is “0” (n = 10) or “1” (n = 26).")
    assert [*map(target.class_name, ("1", "Yes", "MDD"))] == ["Count quality “1”", "Count quality “Yes”", "MDD"]


def test_a_flag_names_its_variable_in_words_and_claims_no_prediction_below_chance():
    table = pd.DataFrame({"variable": ["sfreq", "age"], "metric": "auc", "value": [0.8, 0.33], "flagged": True})
    [verdict] = audit_verdicts(recordings(("a", "control", None)), Audited(table, Scope(), BINARY), pd.Series([0, 1]))
    assert "from sampling rate (AUC 0.80). It is also associated with age, though too weakly" in verdict.text
    assert "0.33" not in verdict.text
