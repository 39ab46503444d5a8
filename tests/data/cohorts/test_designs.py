"""Labels for sessions and recordings, several cohorts as one, and the columns that a split names."""

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.settings import DatasetSettings, DataSettings
from eegdx.data.split_columns import with_split_columns

VISITS = {"subject": ["a", "a", "b", "b"], "session": ["pre", "post", "PRE", "post"]}
MUMTAZ = [f"m/{group} S{number} {eyes}.edf" for group in ("H", "MDD") for number in (1, 2) for eyes in ("EC", "EO")]


def test_each_session_has_its_own_label_and_covariates(columns):
    table = VISITS | {"bdi": [30.5, 12, 25, "NA"], "age": [40, 41, 50, 51]}
    with pytest.raises(UserError, match=r"data\.label_per to session"):
        columns(table, target="bdi")
    cohort = columns(table, target="bdi", label_per="session")
    assert cohort.labels.to_dict() == {"a/post": 12, "a/pre": 30.5, "b/pre": 25}
    assert cohort.subjects.age.to_dict() == {"a/post": 41, "a/pre": 40, "b/pre": 50}
    assert list(cohort.grouping.people(cohort.labels.index)) == ["a", "a", "b"]
    assert [(each.subject, each.reason) for each in cohort.exclusions] == [("b", "The table gives no bdi.")]


def test_the_session_can_be_the_target_from_a_column_or_from_file_names(columns, touch, read):
    expected = {"a/post": 1, "a/pre": 0, "b/post": 1, "b/pre": 0}
    settings = {"target": "session", "positive": "post", "label_per": "session"}
    assert columns(VISITS, **settings).labels.to_dict() == expected
    folder = touch(*(f"clinic/{name.replace('/', '_')}.edf" for name in expected))
    (folder / "sheet.csv").write_text("subject,age\na,30\nb,40\n")
    named = read(folder / "clinic", table=str(folder / "sheet.csv"), pattern="{subject}_{session}.edf", **settings)
    assert named.labels.to_dict() == expected


def test_the_condition_can_be_the_target_and_then_models_are_not_told_it(touch, read):
    folder = touch(*MUMTAZ[1:]) / "m"
    cohort = read(folder, target="condition", positive="eyes_open", label_per="recording")
    assert (cohort.target.classes, len(cohort.conditions)) == (("eyes_closed", "eyes_open"), 1)
    assert len(cohort.labels) == 7 and cohort.labels["H S1/eyes_open"] == 1 and not cohort.exclusions
    settings = DataSettings(target="condition", label_per="recording")
    for paths in ([folder], [folder / "H S2 EC.edf", folder / "H S2 EO.edf"]):
        recordings, _ = read_unlabelled(paths, settings, cohort.conditions, [])
        assert len({each.owner for each in recordings}) == len(recordings) == (7 if len(paths) == 1 else 2)
        assert {each.condition for each in recordings} == set(cohort.conditions)


def test_files_that_nothing_else_tells_apart_are_numbered(columns):
    cohort = columns({"subject": ["a", "a", "b"], "diagnosis": ["HC", "MDD", "HC"]}, label_per="recording")
    assert cohort.labels.to_dict() == {"a/1": 0, "a/2": 1, "b": 0}


def test_a_session_needs_every_condition_itself(columns):
    table = {"subject": [*"aaabb"], "session": [1, 1, 2, 1, 1], "condition": ["EC", "EO", "EC", "EC", "EO"]}
    cohort = columns(table | {"diagnosis": [0, 0, 1, 1, 1]}, label_per="session", conditions=("EC", "EO"))
    assert list(cohort.labels.index) == ["a/1", "b/1"]
    assert [each.reason for each in cohort.exclusions] == ["The session has no eyes_open recording."]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"subject": [*"aabb"]}, "no recording has one"),
        (VISITS | {"session": [1, 1, 1, 2]}, "A session can have only one"),
        (VISITS | {"path": [f"files/{n}.edf" for n in (0, 0, 1, 2)]}, "Both rows match the same file"),
    ],
)
def test_labels_that_no_session_owns_are_refused(table, message, columns):
    with pytest.raises(UserError, match=message):
        columns(table | {"diagnosis": [0, 1, 0, 1]}, label_per="session")


@pytest.fixture
def three(touch):
    folder = touch(*MUMTAZ, "lab/a.edf", "lab/b.edf", "clinic/rec_a.edf", "clinic/rec_c.edf")
    (folder / "lab/cohort.csv").write_text("subject,path,Diagnosis,age\na,a.edf,H,30\nb,b.edf,mdd,40\n")
    (folder / "sheet.csv").write_text("No,Dx\na,H\nc,MDD\n")
    own = DatasetSettings(
        table=str(folder / "sheet.csv"), pattern="rec_{subject}", columns={"subject": "No", "diagnosis": "Dx"}
    )
    return (folder / "m", folder / "lab/cohort.csv", folder / "clinic"), {"clinic": own}


def test_cohorts_of_three_layouts_are_one_with_a_column_that_tells_them_apart(three, read):
    paths, datasets = three
    cohort = read(paths, datasets=datasets, shared_ids="different_people")
    assert cohort.subjects.dataset.value_counts().to_dict() == {"m": 4, "lab": 2, "clinic": 2}
    assert cohort.labels[["lab/a", "lab/b", "clinic/a", "clinic/c", "m/MDD S1"]].tolist() == [0, 1, 0, 1, 1]
    assert cohort.conditions == ("eyes_closed",) and cohort.subjects.age.count() == 2
    same = read(paths, datasets=datasets, shared_ids="same_person")
    assert [each.dataset for each in same.recordings if each.subject == "a"] == ["clinic", "lab"]
    with pytest.raises(UserError, match="recordings of 'a' differ"):
        with_split_columns(same, "dataset", None)


def test_cohorts_that_cannot_be_joined_as_they_are_get_a_remedy(three, read):
    paths, datasets = three
    for arguments, settings, message in [
        (paths, {"datasets": datasets}, r"'a'.*data\.shared_ids"),
        (paths, {}, r"In the cohort clinic.*data\.datasets\.clinic"),
        (paths[:2], {"datasets": datasets}, "called 'm', 'lab'"),
        (paths[:2], {"conditions": ("EC", "EO")}, "No recording of the cohort lab.*not stated"),
    ]:
        with pytest.raises(UserError, match=message):
            read(arguments, **settings)


def test_a_cohort_can_have_its_own_name_for_a_condition(three, read):
    paths = three[0][:2]
    paths[1].write_text("subject,path,diagnosis,condition\na,a.edf,H,baseline\n")
    with pytest.raises(UserError, match="cohort lab is left"):
        read(paths)
    assert "a" in read(paths, datasets={"lab": DatasetSettings(conditions={"eyes_closed": "baseline"})}).labels


def test_groups_and_given_parts_are_read_whatever_their_spelling(columns):
    cohort = columns({"diagnosis": [0, 1, 0, 1], "Family ID": [7, 7, 8, 9], "Set": ["Train", "train", "TEST", "val"]})
    table = with_split_columns(cohort, "family_id", "set").relations
    assert table.to_dict("list") == {"group": ["7", "7", "8", "9"], "given": ["train", "train", "test", "validation"]}


@pytest.mark.parametrize(
    ("table", "names", "settings", "message"),
    [
        ({"family": [1, 1, 2, 2]}, ("twin", None), {}, "does not have. It has: 'family'"),
        ({}, ("diagnosis", None), {}, "is the target"),
        ({"family": [1, 1, "", 2]}, ("family", None), {}, r"1 subject\(s\) have no value, such as 's02'"),
        ({"set": ["train", "train", "pilot", "test"]}, (None, "set"), {}, "'pilot'.*train and test"),
        ({"set": [1, 2, 1, 2], "family": [1, 1, 2, 2]}, ("family", "set"), {}, "puts the family '1', '2' on both"),
        (VISITS | {"set": ["train", "test"] * 2}, (None, "set"), {"visits": "all"}, "recordings of 'a', 'b' differ"),
        (VISITS | {"site": [*"XYXX"]}, ("site", None), {"label_per": "session"}, "recordings of 'a' differ"),
    ],
)
def test_columns_that_cannot_split_the_cohort_are_refused(table, names, settings, message, columns):
    with pytest.raises(UserError, match=message):
        with_split_columns(columns({"diagnosis": [0, 0, 1, 1]} | table, **settings), *names)
