import shutil

import mne
import mne_bids
import numpy as np
import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts.listing import NO_FILE, NO_ROW


@pytest.fixture
def root(touch):
    def make(name="site", subjects=("01", "02"), pattern="sub-{0}/eeg/sub-{0}_task-rest_eeg.edf"):
        folder = touch(*(f"{name}/{pattern.format(subject)}" for subject in subjects)) / name
        rows = "".join(f"sub-{subject}\t{['HC', 'MDD'][i % 2]}\t{30 + i}\n" for i, subject in enumerate(subjects))
        (folder / "participants.tsv").write_text(f"participant_id\tdiagnosis\tage\n{rows}")
        return folder

    return make


@pytest.mark.filterwarnings("ignore")
def test_what_mne_bids_writes_is_read_as_it_reads_it(tmp_path, read):
    info = mne.create_info(["Fp1", "Cz", "O1", "F7"], 100.0, ["eeg", "eeg", "eeg", "eog"])
    info["line_freq"], info["bads"] = 60, ["O1"]
    raw = mne.io.RawArray(np.random.default_rng(0).normal(0, 1e-5, (4, 2000)), info, verbose=False)
    raw.set_annotations(mne.Annotations([1, 3, 9], [8, 2, 6], ["eyes closed", "BAD_move", "eyes open"]))
    paths = [mne_bids.BIDSPath(subject=s, session="a", task="rest", run=1, root=tmp_path / "bids") for s in "12"]
    for path in paths:
        mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True, verbose=False)
    (tmp_path / "labels.csv").write_text("subject,diagnosis\n1,HC\n2,MDD\n")

    cohort = read(tmp_path / "bids", table=str(tmp_path / "labels.csv"), conditions=("eyes_closed", "eyes_open"))
    reference = mne_bids.read_raw_bids(paths[0], verbose=False)
    closed, opened = cohort.recordings[:2]
    assert (closed.subject, closed.session, closed.path.with_suffix(".eeg")) == ("sub-1", "a", reference.filenames[0])
    assert (closed.line_freq, list(closed.bad_channels)) == (reference.info["line_freq"], reference.info["bads"])
    assert (closed.non_eeg_channels, closed.bad_spans) == (("F7",), ((3, 5),))
    assert (closed.spans, opened.spans) == (((1, 9),), ((9, 15),))
    assert cohort.labels.to_dict() == {"sub-1": 0, "sub-2": 1}
    assert not cohort.simulated


def test_sidecars_are_inherited_and_a_broken_one_costs_one_recording(root, read):
    folder = root(subjects=("01", "02", "03"))
    (folder / "task-rest_eeg.json").write_text('{"PowerLineFrequency": 50}')
    (folder / "task-other_eeg.json").write_text('{"PowerLineFrequency": 16}')
    (folder / "sub-01/eeg/sub-01_task-rest_eeg.json").write_text('{"PowerLineFrequency": 60}')
    (folder / "sub-02/eeg/sub-02_task-rest_eeg.json").write_text("{")
    (folder / "sub-03/eeg/sub-03_task-rest_channels.tsv").write_text("/annex/objects/abc")
    cohort = read(folder)
    assert [each.line_freq for each in cohort.recordings] == [60, 50]
    assert [each.subject for each in cohort.exclusions if "channels.tsv" in each.reason] == ["sub-03"]


def test_empty_or_one_column_sidecars_say_nothing(root, read):
    folder = root()
    (folder / "sub-01/eeg/sub-01_task-rest_events.tsv").write_text("")
    (folder / "sub-02/eeg/sub-02_task-rest_events.tsv").write_text("onset\tduration\n")
    (folder / "sub-02/eeg/sub-02_task-rest_channels.tsv").write_text("name\nCz\n")
    assert len(read(folder).recordings) == 2


def test_rows_and_files_are_listed_both_ways_and_derivatives_are_not_read(root, touch, read):
    folder = root(subjects=("01", "02", "03"))
    shutil.rmtree(folder / "sub-03")
    touch("site/sub-04/eeg/sub-04_task-rest_eeg.edf", "site/derivatives/sub-01/eeg/sub-01_task-rest_eeg.edf")
    cohort = read(folder)
    assert len(cohort.recordings) == 2
    assert [(each.subject, each.reason) for each in cohort.exclusions] == [("sub-03", NO_FILE), ("sub-04", NO_ROW)]


def test_a_link_to_content_that_was_never_fetched_stays_for_the_reader_to_name(root, read):
    path = root() / "sub-01/eeg/sub-01_task-rest_eeg.edf"
    path.unlink()
    path.symlink_to("../../.git/annex/objects/abc.edf")
    assert read(path.parents[2]).recordings[0].path == path


def test_tables_of_sessions_describe_each_visit(root, touch, read):
    folder = root(pattern="sub-{0}/ses-01/eeg/sub-{0}_ses-01_task-rest_acq-EC_eeg.edf")
    touch("site/sub-01/ses-02/eeg/sub-01_ses-02_task-rest_acq-EC_eeg.edf")
    (folder / "sub-01/sub-01_sessions.tsv").write_text("session_id\tBDI\nses-01\t30.5\nses-02\t9\n")
    (folder / "sub-02/sub-02_sessions.tsv").write_text("session_id\tBDI\nses-01\t4\n")
    assert len(read(folder, visits="all").recordings) == 3
    with pytest.raises(UserError, match="different labels"):
        read(folder, target="BDI")
    cohort = read(folder, target="BDI", task="regression", select={"session": 1})
    assert (cohort.conditions, cohort.labels.to_dict()) == (("eyes_closed",), {"sub-01": 30.5, "sub-02": 4})


def test_a_table_of_sessions_for_one_subject_takes_nothing_from_the_others(root, read):
    folder = root(pattern="sub-{0}/ses-01/eeg/sub-{0}_ses-01_task-rest_eeg.edf")
    (folder / "sub-01/sub-01_sessions.tsv").write_text("session_id\tage\nses-01\t35\n")
    assert list(read(folder).subjects["age"]) == [35, 31]


def test_several_roots_are_one_cohort(root, read, tmp_path):
    roots = (root("all/a"), root("all/b", ("03", "04")))
    (tmp_path / "more.csv").write_text("id,bmi\n01,20\n02,21\n03,22\n04,23\n")
    for path in (roots, tmp_path / "all"):
        cohort = read(path, confounds=("dataset",), table=str(tmp_path / "more.csv"))
        assert cohort.subjects["dataset"].to_dict() == {"sub-01": "a", "sub-02": "a", "sub-03": "b", "sub-04": "b"}
        assert (list(cohort.subjects["bmi"]), cohort.exclusions) == ([20, 21, 22, 23], ())


def test_an_id_in_two_roots_is_not_guessed_at(root, read):
    roots = (root("a/bids"), root("b/bids"))
    with pytest.raises(UserError, match=r"'sub-01'.*data\.shared_ids"):
        read(roots)
    same, different = read(roots, shared_ids="same_person"), read(roots, shared_ids="different_people")
    assert (list(same.labels.index), len(same.recordings)) == (["sub-01", "sub-02"], 4)
    assert list(different.labels.index) == ["a/bids/sub-01", "a/bids/sub-02", "b/bids/sub-01", "b/bids/sub-02"]
