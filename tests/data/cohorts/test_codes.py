"""Codes that a sidecar explains under `Levels`."""

import json

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings

INJURY = {"0": "mTBI", "1": "Control"}


@pytest.fixture
def coded(touch):
    """A BIDS root with one subject for each code, in the sidecar's order."""

    def make(levels, name="site", first=1, encoding="utf-8"):
        subjects = {f"sub-{number}": code for number, code in enumerate(levels, first)}
        root = touch(*(f"{name}/{subject}/eeg/{subject}_task-rest_eeg.edf" for subject in subjects)) / name
        rows = "".join(f"{subject}\t{code}\n" for subject, code in subjects.items())
        (root / "participants.tsv").write_text(f"participant_id\tGroup\n{rows}")
        sidecar = json.dumps({"group": {"Levels": levels}, "note": "free text"}, ensure_ascii=False)
        (root / "participants.json").write_text(sidecar, encoding)
        return root

    return make


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("levels", "classes", "labels"),
    [
        (INJURY, ("Control", "mTBI"), [1, 0]),
        ({"0": {"Description": "PD"}, "1": {"Description": "Age-matched healthy adults"}}, ("control", "PD"), [1, 0]),
        ({"0": "Impulse control disorder", "1": "HC"}, ("HC", "Impulse control disorder"), [1, 0]),
        ({"1": "ASD", "2": "Typically developing"}, ("control", "ASD"), [1, 0]),
        ({"H": "Huntington", "C": "Control"}, ("Control", "Huntington"), [1, 0]),
        ({"0": "Control", "1": "mTBI"}, ("0", "1"), [0, 1]),
        ({"HC": "Healthy people", "SZ": "Schizophrenia"}, ("HC", "SZ"), [0, 1]),
    ],
)
def test_the_patients_are_positive_whatever_their_code(levels, classes, labels, encoding, coded, read):
    cohort = read(coded(levels, encoding=encoding), target="Group")
    assert (cohort.target.classes, list(cohort.labels)) == (classes, labels)


def test_without_controls_the_positive_class_is_asked_for(coded, read):
    root = coded({"0": "FTD", "1": "AD"})
    with pytest.raises(UserError, match=r"'AD', 'FTD'.*data\.positive"):
        read(root, target="Group")
    assert read(root, target="Group", positive="FTD").target.classes == ("AD", "FTD")
    assert read(root, target="Group", positive=0).target.classes == ("1", "0")


@pytest.mark.parametrize("meaning", ["Loss-of-control eating", "Inadequate symptom control", "Non-control"])
def test_the_word_control_does_not_make_patients_the_controls(meaning, coded, read):
    with pytest.raises(UserError, match=r"data\.positive"):
        read(coded({"0": "Comparison", "1": meaning}), target="Group")
    assert list(read(coded({"0": meaning, "1": "Healthy"}, "b"), target="Group").labels) == [1, 0]


def test_a_config_may_name_codes_or_what_they_mean(coded, read, caplog):
    root = coded(INJURY | {"2": "Chronic TBI"})
    for kept in ((0, 1), ("mTBI", "control"), "!=Chronic TBI"):
        cohort = read(root, target="Group", select={"Group": kept})
        assert (cohort.target.classes, list(cohort.labels)) == (("Control", "mTBI"), [1, 0])
    for merge in ({"TBI": ("mTBI", "Chronic TBI")}, {"TBI": (0, 2), "control": (1,)}):
        assert list(read(root, columns={"diagnosis": "Group"}, merge=merge).labels) == [1, 0, 1]
    assert read(root, target="Group", task="classification").target.classes == ("0", "1", "2")
    assert list(read(root, target="Group", task="regression").labels) == [0, 1, 2]
    assert read(root, target="Group", select={"Group": (0, 1)}, positive=1).target.classes == ("0", "1")
    assert "The positive class is 1, which the sidecar explains as 'Control'" in caplog.text


def test_cohorts_that_use_the_codes_the_other_way_round_are_each_read_by_their_own(coded, read):
    roots = (coded(INJURY, "a"), coded({"0": "healthy", "1": "mTBI"}, "b", first=3))
    assert list(read(roots, target="Group").labels) == [1, 0, 0, 1]
    with pytest.raises(UserError, match="explain its codes differently"):
        read(roots, target="Group", positive=1)


def test_a_cohort_that_tests_a_study_speaks_of_classes_as_the_study_does(coded, tmp_path):
    settings = DataSettings(path=str(coded({"0": "Control", "1": "mTBI"})), target="Group")
    for classes in (("Control", "mTBI"), ("0", "1")):
        assert read_cohort(settings, tmp_path, classes=classes).target.classes == classes


def test_someone_without_a_file_is_counted_under_the_name_of_their_class(coded, read):
    root = coded(INJURY)
    with (root / "participants.tsv").open("a") as table:
        table.write("sub-9\t0\n")
    assert [each.label for each in read(root, target="Group").exclusions] == ["mTBI"]


def test_a_sidecar_that_cannot_be_read_is_named(coded, read, caplog):
    root = coded(INJURY)
    (root / "participants.json").write_text("{")
    read(root, target="Group")
    assert "participants.json cannot be read" in caplog.text


def test_controls_are_known_with_a_full_stop_too(columns):
    assert columns({"diagnosis": ["MDD.", "control."]}).target.classes == ("control.", "MDD.")
