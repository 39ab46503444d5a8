"""Tables of recordings, clinics' folders, and conditions."""

import math

import edfio
import numpy as np
import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts.listing import NO_FILE, NO_ROW
from eegdx.data.layouts.names import condition_name
from eegdx.data.settings import Block

TWO = {"subject": "aabbc", "diagnosis": ["HC", "HC", "MDD", "MDD", "MDD"]}


def files(cohort):
    return [(each.subject, each.condition, each.path.name) for each in cohort.recordings]


def left_out(cohort):
    return [(each.subject, each.path and each.path.name, each.reason) for each in cohort.exclusions]


def test_conditions_have_one_name():
    assert {*map(condition_name, ["EC", "restEC", "Eyes closed", "eyes_closed", "RS-EC", "closed"])} == {"eyes_closed"}
    assert {*map(condition_name, ["eo", "restEO", "eyesOpen", "rest eyes-open"])} == {"eyes_open"}
    assert [*map(condition_name, ["Odd ball", "rest", "video"])] == ["odd_ball", "rest", "video"]


def test_the_condition_is_the_only_one_else_eyes_closed(columns):
    assert columns(TWO).conditions == ("rest",)
    assert columns(TWO, conditions=("EO",)).conditions == ("eyes_open",)
    assert columns(TWO | {"condition": ["oddball"] * 5}).conditions == ("oddball",)
    cohort = columns(TWO | {"condition": ["EC", "EO", "EO", "Eyes Closed", "EO"]})
    assert files(cohort) == [("a", "eyes_closed", "0.edf"), ("b", "eyes_closed", "3.edf")]
    assert left_out(cohort) == [("c", "4.edf", "The subject has no eyes_closed recording.")]
    with pytest.raises(UserError, match=r"'eyes_open', 'task'\. Set data\.conditions"):
        columns(TWO | {"condition": ["EO", "task"] * 2 + ["EO"]})
    with pytest.raises(UserError, match="asks for 'eyes_closed', but the cohort has 'eyes_open'"):
        columns(TWO | {"condition": ["EO"] * 5}, conditions=("eyes_closed",))


def test_a_subject_needs_every_chosen_condition(columns):
    cohort = columns(TWO | {"condition": ["EC", "EO", "EO", "EC", "EC"]}, conditions=("eyes_open", "eyes_closed"))
    assert (cohort.conditions, len(cohort.recordings)) == (("eyes_open", "eyes_closed"), 4)
    assert left_out(cohort) == [("c", "4.edf", "The subject has no eyes_open recording.")]


def test_a_column_called_condition_can_be_the_diagnosis(columns):
    for settings in ({"target": "condition"}, {"columns": {"diagnosis": "condition"}}):
        cohort = columns({"condition": ["HC", "MDD"]}, **settings)
        assert (cohort.conditions, list(cohort.labels)) == (("rest",), [0, 1])


def test_one_file_cannot_be_two_conditions(columns):
    with pytest.raises(UserError, match="both eyes_closed and eyes_open"):
        columns(
            TWO | {"condition": ["EC", "EO", "EC", "EO", "EC"], "path": [f"files/{i}.edf" for i in (0, 0, 2, 3, 4)]}
        )


def test_rows_without_files_are_listed_under_their_class_and_other_files_are_not(columns):
    cohort = columns({"diagnosis": ["HC", "MDD", "MDD", "HC"], "path": ["files/0.edf", "files/1.edf", "gone.edf", ""]})
    assert left_out(cohort) == [
        ("s02", "gone.edf", NO_FILE),
        ("s03", None, NO_FILE),
    ]
    assert [each.label for each in cohort.exclusions] == ["MDD", "HC"]


def test_those_left_out_keep_their_class_under_any_spelling_merge_or_extremes(columns):
    paths = [*(f"files/{n}.edf" for n in range(4)), "gone.edf", "lost.edf", "none.edf"]
    table = {"path": paths, "diagnosis": ["HC", "MDD", "BD", "HC", "bd ", "OCD", ""], "bdi": [1, 9, 8, 2, 30, 5, 0]}
    merged = columns(table, merge={"mood": ("MDD", "BD")})
    assert [each.label for each in merged.exclusions] == ["mood", "OCD", ""]
    extremes = columns(table, target="bdi", extremes=(0.3, 0.7))
    assert [each.label for each in extremes.exclusions if each.reason == NO_FILE] == ["high", "", "low"]


def test_a_path_that_is_no_cohort_is_refused(read, touch):
    folder = touch("a.edf")
    for path, message in (
        (None, "not set"),
        (folder / "x", "does not exist"),
        (folder / "a.edf", "one recording"),
        (folder, r"Set data\.table"),
    ):
        with pytest.raises(UserError, match=message):
            read(path)


def test_a_clinic_folder_is_joined_by_a_column_map_and_a_pattern(read, touch):
    folder = touch(
        *("eeg/2021/P_001_eyes_closed.edf", "eeg/2021/P_001_EO.edf", "eeg/2022/p_01_EC.BDF", "eeg/P_9_EC.edf"),
        *("eeg/P_007_EC.edf", "eeg/calibration.edf", "eeg/._P_001_EC.edf", "eeg/notes.txt"),
    )
    (folder / "t.csv").write_text("Name;Pat.-Nr.;Befund;Alter\nA;P_001;MDD;34,5\nB;P_01;HC;40\nC;P_7;HC;20\n")
    columns = {"subject": "pat.-nr.", "diagnosis": "Befund", "age": "Alter"}
    cohort = read(folder / "eeg", table=str(folder / "t.csv"), columns=columns, pattern="{subject}_{condition}")
    assert files(cohort) == [("P_001", "eyes_closed", "P_001_eyes_closed.edf"), ("P_01", "eyes_closed", "p_01_EC.BDF")]
    assert (cohort.labels.to_dict(), list(cohort.subjects["age"])) == ({"P_001": 1, "P_01": 0}, [34.5, 40])
    assert {(name, reason) for _, name, reason in left_out(cohort)} == {
        ("calibration.edf", "The file's name does not fit data.pattern."),
        ("P_9_EC.edf", NO_ROW),
        ("P_007_EC.edf", NO_ROW + " One id differs only in leading zeros."),
        (None, NO_FILE),
    }
    with pytest.raises(UserError, match=r"2021/P_001_EO\.edf.*'P_001'.*data\.pattern"):
        (folder / "eeg" / "P_007_EC.edf").unlink()
        (folder / "eeg" / "P_9_EC.edf").unlink()
        (folder / "eeg" / "calibration.edf").unlink()
        read(folder / "eeg", table=str(folder / "t.csv"), columns=columns)


@pytest.mark.parametrize(
    ("pattern", "names", "strangers"),
    [
        ("{subject}", ["1.edf", "2.vhdr"], ["12.edf", "01.edf"]),
        ("{subject}*.edf", ["1_a.edf", "2.edf"], ["12_a.edf", "1b.edf", "2.bdf"]),
        ("*{subject}*", ["x 1 y.edf", "2.edf"], ["21.edf", "1_2.edf"]),
        ("{subject}/*.edf", ["1/rest.edf", "old/2/rest.edf"], ["3/1.edf"]),
        ("S{subject}{condition}", ["S1EC.edf", "s2ec.edf"], ["S12EC.edf"]),
    ],
)
def test_a_pattern_never_gives_a_file_to_the_wrong_subject(pattern, names, strangers, read, touch):
    folder = touch(*(f"eeg/{name}" for name in names + strangers))
    (folder / "t.csv").write_text("id,diagnosis\n1,HC\n2,MDD\n")
    cohort = read(folder / "eeg", table=str(folder / "t.csv"), pattern=pattern)
    assert [(each.subject, each.path) for each in cohort.recordings] == [
        (s, folder / "eeg" / n) for s, n in zip("12", names, strict=True)
    ]
    assert {each.path for each in cohort.exclusions} == {folder / "eeg" / name for name in strangers}


def test_a_sheet_can_name_the_files_of_a_folder(read, touch):
    folder = touch("eeg/a/x.edf", "eeg/b/y.edf", "eeg/c/z.edf")
    (folder / "t.csv").write_text("id,diagnosis,File name\n1,HC,x.edf\n2,MDD,Y\n")
    cohort = read(folder / "eeg", table=str(folder / "t.csv"))
    assert files(cohort) == [("1", "rest", "x.edf"), ("2", "rest", "y.edf")]
    assert not cohort.exclusions


def test_a_clinics_own_columns_called_file_and_condition_are_not_mistaken(read, touch):
    folder = touch("eeg/1.edf", "eeg/2.edf")
    (folder / "t.csv").write_text("id,diagnosis,file,condition\n1,HC,A-17,well\n2,MDD,A-18,poor\n")
    cohort = read(folder / "eeg", table=str(folder / "t.csv"), confounds=("condition",))
    assert files(cohort) == [("1", "rest", "1.edf"), ("2", "rest", "2.edf")]
    assert list(cohort.subjects["condition"]) == ["well", "poor"]


def test_choosing_a_visit_cannot_choose_the_label_of_a_file(read, touch):
    folder = touch("eeg/1_v1.edf", "eeg/1_v2.edf", "eeg/2_v1.edf")
    (folder / "t.csv").write_text("id,session,diagnosis\n1,1,MDD\n1,2,HC\n2,1,HC\n")
    settings = {"table": str(folder / "t.csv"), "select": {"session": 1}}
    with pytest.raises(UserError, match="Both rows match the same file"):
        read(folder / "eeg", pattern="{subject}_*", **settings)
    cohort = read(folder / "eeg", pattern="{subject}_v{session}", **settings)
    assert files(cohort) == [("1", "rest", "1_v1.edf"), ("2", "rest", "2_v1.edf")]


@pytest.fixture
def annotated(tmp_path):
    marks = [(2, None, "Eyes Closed"), (5, None, "blink"), (10, None, "Eyes Open"), (14, 3, "task"), (20, None, "EC")]
    for name, notes in (("a", marks), ("b", marks), ("c", marks[1:2])):
        signal = edfio.EdfSignal(np.arange(300.0), 10, label="Cz", physical_dimension="uV")
        edfio.Edf([signal], annotations=[edfio.EdfAnnotation(*note) for note in notes]).write(tmp_path / f"{name}.edf")
    (tmp_path / "d.edf").touch()
    (tmp_path / "t.csv").write_text("subject,path,diagnosis\na,a.edf,HC\nb,b.edf,MDD\nc,c.edf,HC\nd,d.edf,HC\n")
    return tmp_path / "t.csv"


def test_conditions_come_from_annotations_that_bear_their_names(annotated, read):
    assert {each.spans for each in read(annotated).recordings} == {None}
    cohort = read(annotated, conditions=("eyes_closed",))
    assert [each.spans for each in cohort.recordings] == [((2, 10), (20, math.inf))] * 2
    assert [each.reason for each in cohort.exclusions] == [
        "No event marks the start of eyes_closed.",
        "The file is empty.",
    ]


@pytest.mark.parametrize(
    ("block", "spans"),
    [
        (Block(start="task"), ((14, 17),)),
        (Block(start="eyes c*"), ((2, 5),)),
        (Block(start="eyes c*", seconds=6), ((2, 8),)),
        (Block(start="eyes *", stop="task"), ((2, 14),)),
        (Block(start="blink", stop=("never",), seconds=4), ((5, 9),)),
    ],
)
def test_a_block_ends_as_its_settings_say(block, spans, annotated, read):
    cohort = read(annotated, events={"mine": block})
    assert (cohort.conditions, cohort.recordings[0].spans) == (("mine",), spans)


@pytest.mark.parametrize(("suffix", "settings"), [("edf", {}), ("edf", {"units": "uV"}), ("npy", {"units": "uV"})])
def test_studies_the_cache_and_results_among_the_recordings_are_no_recordings(suffix, settings, touch, read):
    own = [f"raw/s0{number}.{suffix}" for number in (1, 2)]
    cached = [f"checkpoints/_cache/recordings/a1/{name}" for name in ("epochs.npy", "epochs.npy.sum")]
    study = [f"checkpoints/trees/{name}" for name in ("study.json", "signatures.json", "folds/a/0/predictions.npz")]
    others = [] if suffix == "npy" else ["features/s01.mat", *([] if settings else ["chanlocs.mat"])]
    root = touch(*own, *cached, *study, *others)
    (root / "sheet.csv").write_text("subject,diagnosis\ns01,control\ns02,MDD\n")
    cohort = read(root, table=root / "sheet.csv", **settings)
    assert ([each.path for each in cohort.recordings], list(cohort.exclusions)) == ([root / name for name in own], [])
