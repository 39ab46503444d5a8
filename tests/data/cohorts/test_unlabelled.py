from dataclasses import replace

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.settings import DataSettings
from tests import layouts

CLOSED, BOTH = ("eyes_closed",), ("eyes_closed", "eyes_open")


def test_each_file_is_a_subject_named_as_it_was_given(touch, monkeypatch, caplog):
    monkeypatch.chdir(touch("a.edf", "H S1 EO.edf"))
    recordings, covariates = read_unlabelled(["a.edf", "H S1 EO.edf"], DataSettings(confounds=("age",)), CLOSED)
    assert [(each.subject, each.condition) for each in recordings] == [("H S1 EO.edf", *CLOSED), ("a.edf", *CLOSED)]
    assert list(covariates.index) == ["H S1 EO.edf", "a.edf"]
    assert "named as eyes_open" in caplog.text
    with pytest.raises(UserError, match=r"b\.edf does not exist"):
        read_unlabelled(["b.edf"], DataSettings(), CLOSED)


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
    with pytest.raises(UserError, match="Give a table"):
        read_unlabelled([folder / "a.edf", folder / "b.edf"], DataSettings(), BOTH)
    with pytest.raises(UserError, match=r"H S1 EC\.edf cannot be scored: .* no eyes_open"):
        read_unlabelled(list(folder.glob("H*")), DataSettings(), BOTH)


def test_a_table_needs_no_labels_and_gives_covariates(touch, caplog):
    folder = touch("a.edf", "b.edf", "c.edf")
    (folder / "t.csv").write_text("subject;path;condition;Alter\n01;a.edf;EC;34,5\n01;b.edf;EO;34,5\n02;c.edf;EC;50\n")
    columns = {"subject": "Nr", "age": "Alter", "diagnosis": "Befund"}
    settings = DataSettings(columns=columns, table="gone.xlsx", select={"site": "a"}, confounds=("age",))
    recordings, covariates = read_unlabelled([folder / "t.csv"], settings, BOTH)
    assert [(each.subject, each.condition) for each in recordings] == [("01", "eyes_closed"), ("01", "eyes_open")]
    assert covariates["age"].to_dict() == {"01": 34.5}
    assert "02 is not scored" in caplog.text


def test_a_bids_folder_needs_no_table_of_participants(touch):
    folder = touch("sub-01/eeg/sub-01_task-restEC_eeg.edf", "sub-02/eeg/sub-02_task-restEC_eeg.edf")
    assert [each.subject for each in read_unlabelled([folder], DataSettings(), CLOSED)[0]] == ["sub-01", "sub-02"]
