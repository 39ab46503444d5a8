"""A recording from a set-up that a model does not know gets no class. The lab's own still do."""

import json
import shutil

import mne
import pytest

import eegdx
from eegdx.screening.setups import Setup, anonymous, unknown_traits
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import ROOT, refusal

LIKE_HOME = {"channels": EIGHT, "conditions": ("eyes_closed",), "subjects": 4, "seed": 3}


@pytest.fixture
def raw(cohort):
    return mne.io.read_raw(cohort.with_name("p01_eyes_closed.edf"), preload=True, verbose="error")


def saved(raw, path):
    if path.suffix == ".fif":
        raw.save(path, verbose="error")
    else:
        raw.export(path, verbose="error")
    return path


@pytest.mark.parametrize(
    ("changes", "trait"),
    [({"sfreq": 200}, "sampling rate (200 Hz, not 128)"), ({"channels": (*EIGHT, "Oz")}, "set of electrodes")],
)
def test_another_setup_gets_no_class_from_a_study_or_its_export(finished, tmp_path, changes, trait):
    other = write_table(tmp_path / "other", **LIKE_HOME | changes)
    for model in (eegdx.load(finished), eegdx.load(finished).export(tmp_path / "export")):
        table = model.predict(other)
        assert set(table.status) == {"other_setup"} and table[["predicted", "score"]].isna().all(axis=None)
        assert trait in table.reason[0] and "calibrate" in table.reason[0]
    forced = model.predict(other, force=True)
    assert forced.score.notna().all() and set(forced.status) == {"other_setup"}


def test_evaluate_scores_another_setup_and_counts_it(study, tmp_path):
    other = write_table(tmp_path / "other", **LIKE_HOME | {"sfreq": 200, "subjects": 8})
    evaluation = eegdx.load(study).evaluate(other, workers=1)
    assert evaluation.predictions.score.notna().all() and set(evaluation.predictions.status) == {"other_setup"}
    assert "For 8 of them, the recording set-up was new" in evaluation.summary


def test_converted_files_and_later_recordings_are_scored(finished, cohort, raw, tmp_path):
    files = [saved(raw, tmp_path / name) for name in ("a_raw.fif", "b.vhdr", "c.edf")]
    files.append(saved(raw.rename_channels(lambda name: f"EEG {name.upper()}-REF"), tmp_path / "d_raw.fif"))
    table = eegdx.load(finished).predict(cohort.with_name("p01_eyes_closed.edf"), files)
    assert list(table.status) == ["ok"] * 5
    assert list(table.score) == pytest.approx([table.score[0]] * 5, abs=0.01)
    later = eegdx.load(finished).predict(write_table(tmp_path / "later", **LIKE_HOME))
    assert "other_setup" not in set(later.status)


def test_a_lost_record_of_the_setups_does_not_turn_the_check_off(study, cohort):
    (study / "reference/origin.json").unlink()
    assert "origin.json is missing" in refusal("predict", study, cohort.with_name("p01_eyes_closed.edf"))


def test_an_export_of_an_earlier_release_still_knows_its_rate(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2-deployed.zip", tmp_path)
    channels = json.loads((tmp_path / "export/model.json").read_text())["facts"]["signal"]["ch_names"]
    other = write_table(tmp_path / "other", **LIKE_HOME | {"sfreq": 200, "channels": tuple(channels)})
    assert set(eegdx.load(tmp_path / "export").predict(other, models="xgboost").status) == {"other_setup"}


def test_header_text_counts_within_a_format_and_where_both_state_it():
    known = [Setup(file_format="EDF", references=("linked_ears",), filters=("hp1", "lp70"), equipment=("amp",))]

    def traits(**stated):
        return unknown_traits([Setup(**{"file_format": "EDF"} | stated)], known)

    assert traits() == traits(filters=("hp1", "lp70"), equipment=("amp", "case7")) == []
    assert traits(file_format="FIF", filters=("other",), equipment=("converter",)) == []
    assert traits(filters=("hp1", "lp30")) == ["stated filters"]
    assert traits(equipment=("other",)) == ["stated equipment"]
    assert traits(file_format="FIF", references=("Cz",)) == ["reference (Cz, not linked ears)"]


def test_no_word_is_kept_that_only_some_people_have():
    setups = {f"p{number}": [Setup(equipment=("amp", f"name{number % 2}"))] for number in range(12)}
    setups["alone"] = [Setup(sfreq=500, equipment=("own name",))]
    shared = anonymous(setups, {subject: subject for subject in setups})
    assert {setup for [setup] in shared.values()} == {Setup(equipment=("amp",)), Setup(sfreq=500)}
