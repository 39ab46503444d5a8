from dataclasses import replace

import mne
import numpy as np
import pytest

from eegdx.data import layouts as reading
from eegdx.data.settings import DataSettings
from tests import layouts

CLOSED, BOTH = ("eyes_closed",), ("eyes_closed", "eyes_open")


def read_unlabelled(paths, settings, conditions, failures=None):
    return reading.read_unlabelled(paths, settings, conditions, [] if failures is None else failures)


def annotated(path, *names):
    raw = mne.io.RawArray(np.zeros((1, 6000)), mne.create_info(["Cz"], 100, "eeg"), verbose=False)
    raw.set_annotations(mne.Annotations(30.0 * np.arange(len(names)), 0, list(names))).save(path, verbose=False)
    return path


def test_each_file_is_a_subject_named_as_it_was_given(touch, monkeypatch, caplog):
    monkeypatch.chdir(touch("a.edf", "H S1 EO.edf"))
    recordings, covariates = read_unlabelled(["a.edf", "H S1 EO.edf"], DataSettings(confounds=("age",)), CLOSED)
    assert [(each.subject, each.condition) for each in recordings] == [("H S1 EO.edf", *CLOSED), ("a.edf", *CLOSED)]
    assert list(covariates.index) == ["H S1 EO.edf", "a.edf"]
    assert "named as eyes_open" in caplog.text
    assert read_unlabelled(["b.edf"], DataSettings(), CLOSED, failures := [])[0] == ()
    assert [(each.subject, each.reason) for each in failures] == [("b.edf", "It does not exist. Check the path.")]


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (layouts.write_bids, {}),
        (layouts.write_mumtaz, {}),
        (layouts.write_tdbrain, {"select": {"diagnosis": ("HEALTHY", "MDD")}}),
        (layouts.write_pearl, {"target": "BDI", "task": "regression"}),
    ],
)
@pytest.mark.parametrize("conditions", [CLOSED, BOTH])
def test_a_file_is_cut_and_described_as_it_was_in_training(write, settings, conditions, tmp_path, read):
    cohort = read(write(tmp_path / "cohort", subjects=2, seconds=2), conditions=conditions, **settings)
    trained = cohort.recordings[: len(conditions)]
    recordings, covariates = read_unlabelled([each.path for each in trained], DataSettings(**settings), conditions)
    assert tuple(replace(each, subject=trained[0].subject) for each in recordings) == trained
    assert len(covariates) == 1


def test_two_conditions_need_names_or_a_table(touch):
    folder = touch("a.edf", "b.edf", "c.edf", "H S1 EC.edf", "H S2 EC.edf", "H S2 EO.edf")
    assert read_unlabelled([folder / "a.edf", folder / "b.edf"], DataSettings(), BOTH, unnamed := [])[0] == ()
    assert ["Give a table" in each.reason for each in unnamed] == [True, True]
    failures = []
    assert len(read_unlabelled(list(folder.glob("H*")), DataSettings(), BOTH, failures)[0]) == 2
    [failure] = failures
    assert (failure.path, failure.reason) == (folder / "H S1 EC.edf", "The subject has no eyes_open recording.")


def test_a_table_needs_no_labels_and_gives_covariates(touch):
    folder = touch("a.edf", "b.edf", "c.edf")
    (folder / "t.csv").write_text("subject;path;condition;Alter\n01;a.edf;EC;34,5\n01;b.edf;EO;34,5\n02;c.edf;EC;50\n")
    columns = {"subject": "Nr", "age": "Alter", "diagnosis": "Befund"}
    settings = DataSettings(columns=columns, select={"site": "a"}, confounds=("age",))
    recordings, covariates = read_unlabelled([folder / "t.csv"], settings, BOTH, failures := [])
    assert [(each.subject, each.condition) for each in recordings] == [("01", "eyes_closed"), ("01", "eyes_open")]
    assert covariates["age"].to_dict() == {"01": 34.5}
    assert [each.subject for each in failures] == ["02"]


def test_a_bids_folder_needs_no_table_of_participants(touch):
    folder = touch("sub-01/eeg/sub-01_task-restEC_eeg.edf", "sub-02/eeg/sub-02_task-restEC_eeg.edf")
    assert [each.subject for each in read_unlabelled([folder], DataSettings(), CLOSED)[0]] == ["sub-01", "sub-02"]


def test_seconds_marked_as_another_condition_are_left_out_whatever_the_other_files(tmp_path, caplog):
    both = annotated(tmp_path / "both_raw.fif", "Eyes open", "Eyes closed")
    files = [both, annotated(tmp_path / "plain_raw.fif"), annotated(tmp_path / "wrong_raw.fif", "Eyes open")]
    recordings, _ = read_unlabelled(files, DataSettings(), CLOSED)
    assert [each.spans for each in recordings] == [((30, np.inf),), None, None]
    assert "wrong_raw.fif is marked as eyes_open" in caplog.text
    (tmp_path / "t.csv").write_text("subject,path\n" + "".join(f"{n},{file.name}\n" for n, file in enumerate(files)))
    listed, _ = read_unlabelled([tmp_path / "t.csv"], DataSettings(), CLOSED)
    assert [(r.spans, r.stated_condition) for r in listed] == [(((30, np.inf),), ""), (None, ""), (None, "eyes_open")]
    [resting], _ = read_unlabelled(
        [annotated(tmp_path / "sub-1_task-rest_eeg.fif", "Eyes open")], DataSettings(), CLOSED
    )
    assert resting.stated_condition == "eyes_open"


def test_the_studys_pattern_reads_the_names_in_a_plain_folder(touch):
    folder = touch("Smith_EC.edf", "Smith_EO.edf", "Jones_EC.edf", "Jones_EO.edf")
    recordings, covariates = read_unlabelled([folder], DataSettings(pattern="{subject}_{condition}.edf"), BOTH)
    assert [each.condition for each in recordings] == [*BOTH, *BOTH]
    assert len(covariates) == 2


def test_a_plain_folder_takes_covariates_from_a_sheet_without_labels(touch):
    folder = touch("01.edf", "02.edf")
    (folder / "new.csv").write_text("Nr,Alter\n01,30\n02,40\n")
    columns = {"subject": "Nr", "age": "Alter", "diagnosis": "Befund"}
    _, covariates = read_unlabelled([folder], DataSettings(columns=columns, table=str(folder / "new.csv")), CLOSED)
    assert covariates["age"].to_dict() == {"01": 30, "02": 40}
