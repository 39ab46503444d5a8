"""A condition counts wherever it is stated."""

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.settings import DataSettings
from tests.data.cohorts.test_unlabelled import annotated

CLOSED, OPEN = "eyes_closed", "eyes_open"
DIAGNOSES = {"diagnosis": ["MDD", "HC", "MDD", "HC"]}
FORMS = [
    ("sub-{}_task-eyesOpen_eeg.edf", "sub-{}_task-eyesClosed_eeg.edf"),
    ("sub-{}_task-rest_acq-EO_eeg.edf", "sub-{}_task-restEC_eeg.edf"),
    ("{}_EO.edf", "{}_EC.edf"),
    ("{}eo.edf", "{}ec.edf"),
    ("{} eyes open 2.edf", "{} Eyes-Closed 2.edf"),
    ("{}_open_raw.fif", "{}_closed_raw.fif"),
    ("{}_open_filtered.edf", "{}_closed_ica.edf"),
    ("open/{}.edf", "closed/{}.edf"),
    ("MDD_EO/{}/export.edf", "MDD_EC/{}/export.edf"),
]


@pytest.fixture
def listed(touch, columns):
    """Reads a table of four people, whose files are named by these forms."""

    def make(forms, table=(), **settings):
        paths = [form.format(f"s{number:02}") for number, form in enumerate(forms)]
        touch(*paths)
        return columns({"path": paths} | DIAGNOSES | dict(table), **settings)

    return make


def conditions(cohort):
    return {recording.subject: recording.condition for recording in cohort.recordings}


@pytest.mark.parametrize(("opened", "closed"), FORMS)
@pytest.mark.parametrize("column", [{}, {"condition": ["rest"] * 4}])
def test_files_in_a_table_state_their_condition(listed, opened, closed, column):
    forms = [opened, opened, closed, closed]
    assert conditions(listed(forms, column)) == {"s02": CLOSED, "s03": CLOSED}
    assert conditions(listed(forms, column, conditions=("EO",))) == {"s00": OPEN, "s01": OPEN}
    assert listed([opened] * 4, column).conditions == (OPEN,)


@pytest.mark.parametrize("settings", [{}, {"conditions": (CLOSED,)}, {"conditions": ("rest",)}])
def test_groups_in_different_conditions_are_not_compared(listed, settings, caplog):
    with pytest.raises(UserError, match=r"data\.conditions"):
        listed([*FORMS[0]] * 2, **settings)
    assert "eyes_closed (2) and eyes_open (2)" in caplog.text


@pytest.mark.parametrize("column", ["Eyes", "eye state", "task", "session"])
def test_another_column_states_the_eyes(listed, column):
    table = {column: ["open", "EO", "closed", "EC"]}
    assert conditions(listed(["{}.edf"] * 4, table)) == {"s02": CLOSED, "s03": CLOSED}
    assert set(conditions(listed(["{}.edf"] * 4, table, check_conditions=False)).values()) == {"rest"}


def test_a_condition_of_the_users_own_is_split_by_the_eyes(listed):
    column = {"condition": ["baseline"] * 4}
    assert listed(["{}_EO.edf"] * 4, column).conditions == ("baseline",)
    with pytest.raises(UserError, match="'baseline_eyes_closed', 'baseline_eyes_open'"):
        listed([*FORMS[2]] * 2, column)


@pytest.mark.parametrize(
    "form",
    [
        *("record_{}.edf", "{}_ecg.edf", "{}_video.edf", "{}_EOG.edf", "EO017_{}.edf", "OpenBCI-{}.edf"),
        *("open_label/{}.edf", "openneuro/{}.edf", "eo_project/{}.edf", "{}_closed_loop.edf", "{}_EO_EC.edf"),
        *("sub-EO_task-rest_run-{}_eeg.edf", "{}_3f2a90b1-12ec-4a1b-9c3d-0123456789ab.edf", "{}_a41f07b31ec.edf"),
    ],
)
def test_a_name_that_merely_holds_such_letters_states_nothing(listed, form):
    assert conditions(listed([form] * 4)) == dict.fromkeys(["s00", "s01", "s02", "s03"], "rest")


def test_an_id_and_the_place_of_the_cohort_state_nothing(touch, read):
    ids = ["EO_1", "EC_1", "EO", "EC-2"]
    folder = touch(*(f"eyes_open_study/open/{subject}/{subject}.edf" for subject in ids)) / "eyes_open_study/open"
    rows = "".join(f"{subject},{subject}/{subject}.edf,{n % 2}\n" for n, subject in enumerate(ids))
    (folder / "t.csv").write_text(f"subject,path,diagnosis\n{rows}")
    assert conditions(read(folder / "t.csv")) == dict.fromkeys(ids, "rest")


def test_a_file_that_contradicts_its_row_is_left_out(listed, caplog):
    forms, column = ["{}_EO.edf", "{}_EC.edf", "{}.edf", "{}.edf"], {"condition": ["EC"] * 4}
    cohort = listed(forms, column)
    [left] = cohort.exclusions
    assert (left.subject, list(conditions(cohort))) == ("s00", ["s01", "s02", "s03"])
    assert "eyes_closed by the table or layout and eyes_open by its name" in left.reason
    assert "s00_EO.edf is left out" in caplog.text
    assert len(listed(forms, column, check_conditions=False).recordings) == 4


def test_files_that_state_nothing_beside_some_that_do(listed):
    forms = ["{}_EO.edf", "{}.edf", "{}.edf", "{}.edf"]
    with pytest.raises(UserError, match=r"eyes_open in 1 file, such as s00_EO\.edf, and is not stated in 3"):
        listed(forms)
    assert conditions(listed(forms, conditions=(CLOSED,))) == dict.fromkeys(["s01", "s02", "s03"], CLOSED)
    two = {"subject": [*"aabb"], "diagnosis": [1, 1, 0, 0]}
    cohort = listed(["{}_EC.edf", "{}_oddball.edf"] * 2, two)
    assert [recording.path.name for recording in cohort.recordings] == ["s00_EC.edf", "s02_EC.edf"]


def test_a_bids_task_counts_in_a_table(listed):
    forms = ["sub-{}_task-oddball_eeg.edf"] * 2 + ["sub-{}_task-rest_eeg.edf"] * 2
    assert list(conditions(listed(forms, conditions=("rest",)))) == ["s02", "s03"]
    with pytest.raises(UserError, match="The condition is oddball in 2 files"):
        listed(forms)


def test_a_folder_whose_pattern_passes_over_the_condition(touch, read):
    folder = touch("eeg/a_EO.edf", "eeg/a_EC.edf", "eeg/b_EC.edf", "eeg/c_EO.edf")
    (folder / "t.csv").write_text("id,diagnosis\na,MDD\nb,HC\nc,HC\n")
    cohort = read(folder / "eeg", table=str(folder / "t.csv"), pattern="{subject}_*")
    assert [recording.path.name for recording in cohort.recordings] == ["a_EC.edf", "b_EC.edf"]


def test_the_opening_event_states_the_condition(tmp_path, listed):
    marks = [["Eyes open"], ["Eyes closed"], ["Eyes closed"], ["start", "Eyes open"]]
    for number, names in enumerate(marks):
        annotated(tmp_path / f"s{number:02}_raw.fif", *names)
    assert list(conditions(listed(["{}_raw.fif"] * 4))) == ["s01", "s02"]
    cohort = listed(["{}_raw.fif"] * 4, {"condition": ["EC"] * 4})
    assert list(conditions(cohort)) == ["s01", "s02", "s03"]
    assert "eyes_open by its events" in cohort.exclusions[0].reason


@pytest.mark.parametrize(("opened", "closed"), FORMS)
def test_a_file_to_score_states_its_condition_alone_and_in_a_table(touch, opened, closed):
    names = [opened.format("s01"), closed.format("s02"), "s03.edf"]
    folder = touch(*names)

    def stated(*paths):
        recordings, _ = read_unlabelled(paths, DataSettings(), (CLOSED,), [])
        return {str(each.path.relative_to(folder)): each.stated_condition for each in recordings}

    expected = dict(zip(names, [OPEN, "", ""], strict=True))
    assert stated(*(folder / name for name in names)) == expected
    for column in ("", "EC"):
        rows = "".join(f"{number},{name},{column}\n" for number, name in enumerate(names))
        (folder / "t.csv").write_text(f"subject,path,condition\n{rows}")
        assert stated(folder / "t.csv") == expected
    (folder / "t.csv").write_text(f"subject,path\na,{names[0]}\na,{names[1]}\n")
    assert stated(folder / "t.csv") == {names[1]: ""}
