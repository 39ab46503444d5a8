import numpy as np
import pytest

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.data.settings import DataSettings


@pytest.mark.parametrize(
    ("cells", "settings", "classes", "labels"),
    [
        (["ADHD", "control"], {}, ("control", "ADHD"), [1, 0]),
        (["Healthy", "ADHD"], {}, ("Healthy", "ADHD"), [0, 1]),
        (["None", "MDD"], {}, ("None", "MDD"), [0, 1]),
        (["NA", "MDD"], {"positive": "mdd"}, ("NA", "MDD"), [0, 1]),
        (["1", "0", "1.0", "NA"], {}, ("0", "1"), [1, 0, 1]),
        (["yes", "no"], {}, ("no", "yes"), [1, 0]),
        (["yes", "no"], {"positive": False}, ("yes", "no"), [0, 1]),
        ([1, 2], {"positive": 1}, ("2", "1"), [1, 0]),
        (["ADHD", "OCD"], {"positive": "ADHD"}, ("OCD", "ADHD"), [1, 0]),
        (["OCD", "HC", "ADHD"], {}, ("HC", "ADHD", "OCD"), [2, 0, 1]),
        ([10, 2, 1], {"task": "classification"}, ("1", "2", "10"), [2, 1, 0]),
        (["296.2", "296.20"], {"categorical": ("diagnosis",), "positive": "296.20"}, ("296.2", "296.20"), [0, 1]),
        (["OCD", "HC", "adhd"], {"merge": {"patient": ("OCD", "ADHD")}}, ("HC", "patient"), [1, 0, 1]),
        ([0, 1, 2], {"merge": {"control": (0,), "ill": (1, 2)}}, ("control", "ill"), [0, 1, 1]),
        ([1.5, 2, "3,5", "NA"], {}, (), [1.5, 2, 3.5]),
        (range(11), {}, (), list(range(11))),
        ([1, 2, 3], {"task": "regression"}, (), [1, 2, 3]),
        ([0, 1], {"task": "regression"}, (), [0, 1]),
    ],
)
def test_the_task_and_the_positive_class_are_inferred(cells, settings, classes, labels, columns):
    cohort = columns({"diagnosis": cells}, **settings)
    assert (cohort.target.classes, cohort.target.is_regression) == (classes, not classes)
    assert list(cohort.labels) == labels
    assert list(cohort.subjects.index) == list(cohort.labels.index)
    assert "diagnosis" not in cohort.subjects


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["ADHD", "OCD"], {}, r"data\.positive"),
        (["HC", "control"], {}, r"data\.positive"),
        ([1, 2], {}, r"data\.positive"),
        (["HC", "OCD"], {"positive": "MDD"}, "classes are 'HC', 'OCD'"),
        ([0, 1, 2], {}, r"0, 1, 2.*data\.task"),
        (["MDD", "mdd "], {}, "only one class"),
        ([1.5, 2.5, ">30"], {}, "'>30' in row 4"),
        (["HC", "MDD"], {"task": "regression"}, "'HC' in row 2"),
        (["HC", "MDD"], {"target": "bdi"}, r"data\.target names the column 'bdi'.*'diagnosis'"),
        (["HC", "MDD"], {"confounds": ("age",)}, r"data\.confounds names 'age'.*recording_date"),
        (["HC", "MDD"], {"confounds": ("Diagnosis",)}, "both the target and a confound"),
        (["HC", "MDD"], {"select": {"diagnosis": ("HC", "MMD")}}, "'MMD', which no recording has"),
        (["HC", "MDD"], {"select": {"diagnosis": ">3"}}, "only numbers and dates can be compared"),
        (["HC", "MDD"], {"select": {"site": "a"}}, r"data\.select names the column 'site'"),
        (["HC", "MDD"], {"merge": {"a": ("MDD",), "b": ("mdd",)}}, "in both"),
        (["n/a", ""], {}, r"No recording is left.*gives no diagnosis \(2\)"),
        ([0] * 9 + [5], {"extremes": (0.3, 0.7)}, "both quantiles"),
        ([1, 2], {"extremes": (30, 70)}, "between 0 and 1"),
    ],
)
def test_a_doubtful_target_is_refused(cells, settings, message, columns):
    with pytest.raises(UserError, match=message):
        columns({"diagnosis": cells}, **settings)


def test_a_confound_can_be_a_variable_of_the_audit_or_a_column_in_any_case(columns):
    cohort = columns({"diagnosis": ["HC", "MDD"], "bmi": [20, 30]}, confounds=("recording_date", "BMI"))
    assert cohort.subjects.to_dict("list") == {"BMI": [20, 30]}


def test_extremes_keep_the_outer_thirty_percent_and_list_the_middle(columns):
    scores = np.random.default_rng(0).permutation(20) / 2
    cohort = columns({"p": scores}, target="p", extremes=(0.3, 0.7))
    assert cohort.target.classes == ("low", "high")
    assert cohort.labels.to_dict() == {f"s{i:02}": int(p >= 7) for i, p in enumerate(scores) if not 3 <= p < 7}
    assert [exclusion.reason for exclusion in cohort.exclusions] == ["The subject's p lies between the extremes."] * 8
    assert len(columns({"p": scores}, target="p", extremes=(0.5, 0.5)).labels) == 20


PEOPLE = {
    "diagnosis": ["HC", "MDD", "OCD", "HC", "MDD", "ADHD"],
    "age": [17, 18, 40, 65, 66, "n/a"],
    "site": ["a", "A", "b", "b", "pilot", "a"],
}


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"select": {"diagnosis": ("hc", "MDD")}}, [0, 1, 3, 4]),
        ({"select": {"age": (">=18", "<=65")}}, [1, 2, 3]),
        ({"select": {"Site": "a", "age": None}}, [0, 1, 5]),
        ({"select": {"site": "!=pilot", "subject": "!=s00"}}, [1, 2, 3, 5]),
        ({"select": {"diagnosis": ("HC", "patient")}, "merge": {"patient": ("OCD", "ADHD")}}, [0, 2, 3, 5]),
    ],
)
def test_subjects_are_chosen_by_their_values_and_the_rest_are_listed(settings, kept, columns):
    cohort = columns(PEOPLE, **settings)
    assert list(cohort.labels.index) == [f"s{i:02}" for i in kept]
    assert [each.subject for each in cohort.exclusions] == [f"s{i:02}" for i in range(6) if i not in kept]


VISITS = {"subject": ["a", "A", "b", "a"], "session": [10, 2, 2, 11], "age": [31, 30, 50, 32]}


def test_visits_are_one_subject_whose_first_visit_gives_the_covariates(columns):
    cohort = columns(VISITS | {"diagnosis": ["MDD", "MDD", "HC", ""]}, visits="all")
    assert [(each.subject, each.session) for each in cohort.recordings] == [("a", "2"), ("a", "10"), ("b", "2")]
    assert cohort.subjects["age"].to_dict() == {"a": 30, "b": 50}
    assert [(each.subject, each.reason) for each in cohort.exclusions] == [("a", "The table gives no diagnosis.")]


def test_visits_with_different_labels_are_refused_unless_one_is_chosen(columns):
    table = VISITS | {"diagnosis": ["HC", "MDD", "HC", "HC"]}
    with pytest.raises(UserError, match=r"'a' has different labels.*'HC' in row 2 .*'MDD' in row 3"):
        columns(table)
    assert columns(table, select={"session": "02"}).labels.to_dict() == {"a": 1, "b": 0}


def test_the_order_of_rows_changes_nothing(columns):
    table = VISITS | {"diagnosis": ["mdd", "MDD", "HC", "Mdd"], "path": [f"files/{i}.edf" for i in range(4)]}
    forward, backward = columns(table), columns({name: cells[::-1] for name, cells in table.items()})
    assert (forward.recordings, forward.target) == (backward.recordings, backward.target)
    assert forward.subjects.equals(backward.subjects)


def test_settings_round_trip_and_paths_are_no_part_of_the_result():
    config = {
        "path": ["one", "two"],
        "table": "labels.xlsx",
        "positive": 1,
        "select": {"subject": ["001", "01"], "session": 1, "age": None},
        "merge": {"patient": ["MDD", 2]},
        "events": {"eyes_closed": {"start": "S 4", "stop": ["S 11"], "seconds": 60}},
        "simulate": {"subjects": 8},
    }
    settings = parse(DataSettings, config)
    assert settings.select == {"subject": ("001", "01"), "session": 1, "age": None}
    assert parse(DataSettings, describe(settings)) == settings
    assert not {"path", "table"} & describe(settings, results_only=True).keys()
