"""What the names of files and folders say: BIDS entities, ids that are numbers, classes and splits."""

import openpyxl
import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.listing import NO_FILE, NO_ROW
from eegdx.data.settings import DataSettings
from eegdx.data.split_columns import with_split_columns


def names(recordings):
    return [each.path.name for each in recordings]


@pytest.fixture
def bids(touch):
    def make(*middles):
        folder = touch(*(f"sub-0{n}/eeg/sub-0{n}_{middle}_eeg.edf" for n in (1, 2) for middle in middles))
        (folder / "participants.tsv").write_text("participant_id\tdiagnosis\nsub-01\tHC\nsub-02\tMDD\n")
        return folder

    return make


@pytest.mark.parametrize(
    ("kept", "other", "select"),
    [
        ("task-EC_acq-pre", "task-EC_acq-post", {"acq": "pre"}),
        ("task-EC_acq-wet", "task-EC_acq-dry", {"acquisition": "!=dry"}),
        ("task-EC_proc-raw", "task-EC", {"proc": "RAW"}),
        ("task-rest_acq-EC", "task-nback_acq-EC", {"task": "rest"}),
        ("task-EC_drug-placebo", "task-EC_drug-ketamine", {"drug": "placebo"}),
    ],
)
def test_files_that_differ_in_an_entity_are_chosen_among_and_not_pooled_unasked(kept, other, select, bids, read):
    folder, expected = bids(kept, other), [f"sub-0{n}_{kept}_eeg.edf" for n in (1, 2)]
    with pytest.raises(UserError, match=r"data\.(select|visits)"):
        read(folder)
    assert names(read(folder, select=select).recordings) == expected
    assert names(read(folder, pattern=f"{{subject}}_*{kept}_eeg.edf").recordings) == expected
    assert len(read(folder, visits="all").recordings) == 4


def test_runs_are_pooled_with_a_word_and_can_be_chosen(bids, read, caplog):
    folder = bids("task-EC_run-01", "task-EC_run-02")
    assert names(read(folder, select={"run": 2}).recordings) == [f"sub-0{n}_task-EC_run-02_eeg.edf" for n in (1, 2)]
    assert "pooled" not in caplog.text
    assert len(read(folder).recordings) == 4
    assert "For 2 subjects, the files of run-01 and run-02 are pooled" in caplog.text
    with pytest.raises(UserError, match="'3', which no recording has"):
        read(folder, select={"run": 3})


def test_an_entity_can_be_the_target_and_new_people_are_scored_from_the_chosen_one(bids, read):
    folder = bids("task-EC_acq-off", "task-EC_acq-on")
    assert list(read(folder, target="acq", label_per="recording", positive="on").labels) == [0, 1, 0, 1]
    recordings, _ = read_unlabelled([folder], DataSettings(select={"acq": "off"}), ["eyes_closed"], [])
    assert names(recordings) == [f"sub-0{n}_task-EC_acq-off_eeg.edf" for n in (1, 2)]


def test_ids_that_a_spreadsheet_made_numbers_find_their_files(touch, read):
    files = ["07010001_rest 20200302 1000.edf", "07010002 20200302 1000.edf.edf", "07010003rest 20200302 1000..edf"]
    folder = touch(*files, "07010003b.edf", "070100031.edf")
    book = openpyxl.Workbook()
    for row in (["subject id", "diagnosis"], [7010001, "HC"], [7010002, "MDD"], [7010003, "HC"]):
        book.active.append(row)
    book.save(folder / "t.xlsx")
    cohort = read(folder, table=str(folder / "t.xlsx"), pattern="{subject}*")
    assert names(cohort.recordings) == files
    assert cohort.labels.to_dict() == {"07010001": 0, "07010002": 1, "07010003": 0}


@pytest.mark.parametrize("ids", [("1", "2"), ("1.0", "2.0"), ("001", "002"), ("sub-1", "02")])
def test_zeros_do_not_part_a_bids_root_from_a_sheet(ids, bids, read):
    folder = bids("task-EC")
    (folder / "ages.csv").write_text(f"id,age\n{ids[0]},20\n{ids[1]},60\n")
    cohort = read(folder, table=str(folder / "ages.csv"))
    assert (cohort.subjects["age"].to_dict(), cohort.exclusions) == ({"sub-01": 20, "sub-02": 60}, ())


def test_a_column_of_file_names_can_lose_its_zeros_too(touch, read):
    folder = touch("007.edf", "010.edf")
    (folder / "t.csv").write_text("id,file,diagnosis\na,7,HC\nb,10,MDD\n")
    for cohort in (read(folder / "t.csv"), read(folder, table=str(folder / "t.csv"))):
        assert names(cohort.recordings) == ["007.edf", "010.edf"]


def test_a_number_that_fits_two_ids_joins_neither(touch, read):
    folder = touch("01.edf", "001.edf", "02.edf", "03.edf")
    (folder / "t.csv").write_text("id,diagnosis\n1,HC\n2,MDD\n3,HC\n")
    cohort = read(folder, table=str(folder / "t.csv"))
    assert list(cohort.labels.index) == ["02", "03"]
    assert [each.reason for each in cohort.exclusions] == [f"{NO_ROW} One id differs only in leading zeros."] * 2 + [
        NO_FILE
    ]


@pytest.mark.parametrize(
    "pattern", ["{split}/{diagnosis}/*/{subject}_*.edf", "edf/{split}/{diagnosis}/**/{subject}_s*"]
)
def test_folders_give_the_class_and_the_split_without_a_table(pattern, touch, read):
    people = {"aaa": "train/normal", "aab": "train/Abnormal", "aac": "eval/normal", "aad": "eval/Abnormal"}
    folder = touch(*(f"edf/{up}/01_tcp_ar/{name}_s001_t00{n}.edf" for name, up in people.items() for n in (0, 1)))
    with pytest.raises(UserError, match=r"set data\.pattern, as in '\{diagnosis\}"):
        read(folder)
    cohort = with_split_columns(read(folder, pattern=pattern), None, "split")
    assert (cohort.target.classes, len(cohort.recordings)) == (("normal", "Abnormal"), 8)
    assert cohort.labels.to_dict() == {"aaa": 0, "aab": 1, "aac": 0, "aad": 1}
    assert list(cohort.relations["given"]) == ["train", "train", "test", "test"]


def test_the_usual_names_of_a_split_are_known(columns):
    for parts in (["train", "dev", "eval"], ["Training", "eval", "test"]):
        cohort = with_split_columns(columns({"diagnosis": ["HC", "MDD", "HC"], "part": parts}), None, "part")
        assert list(cohort.relations["given"]) == ["train", "validation", "test"]


@pytest.mark.parametrize(("pattern", "separator"), [("{diagnosis}/{subject}", "/"), ("{diagnosis}_{subject}", "_")])
def test_classes_that_each_number_their_people_are_not_guessed_at(pattern, separator, touch, read):
    folder = touch(*(f"{group}{separator}S{n}.edf" for group in ("HC", "MDD") for n in (1, 2)))
    with pytest.raises(UserError, match=r"'S1' under both 'HC' and 'MDD'.*data\.shared_ids"):
        read(folder, pattern=pattern)
    cohort = read(folder, pattern=pattern, shared_ids="different_people")
    assert cohort.labels.to_dict() == {"HC/S1": 0, "HC/S2": 0, "MDD/S1": 1, "MDD/S2": 1}
    with pytest.raises(UserError, match="different labels"):
        read(folder, pattern=pattern, shared_ids="same_person")


def test_a_table_adds_to_what_the_folders_say(touch, read):
    folder = touch("HC/1.edf", "MDD/2.edf")
    (folder / "t.csv").write_text("id,age\n1,20\n2,60\n")
    cohort = read(folder, table=str(folder / "t.csv"), pattern="{diagnosis}/{subject}")
    assert (list(cohort.labels), list(cohort.subjects["age"])) == ([0, 1], [20, 60])
    with pytest.raises(UserError, match=r"Both data\.pattern and the table give 'age'"):
        read(folder, table=str(folder / "t.csv"), pattern="{age}/{subject}")


def test_the_folder_of_a_class_may_be_a_bids_root(touch, read):
    folder = touch("HC/sub-1/eeg/sub-1_task-EC_eeg.edf", "PD/sub-2/eeg/sub-2_task-EC_eeg.edf")
    for path in (folder, (folder / "HC", folder / "PD")):
        assert read(path, pattern="{diagnosis}/**/{subject}_*").labels.to_dict() == {"sub-1": 0, "sub-2": 1}


@pytest.mark.parametrize("pattern", ["{diagnosis}", "{subject}_{sesion}", "{subject}_{Condition}", "{a b}/{subject}"])
def test_a_misspelt_pattern_is_refused(pattern):
    with pytest.raises(UserError, match=r"data\.pattern"):
        DataSettings(pattern=pattern)
