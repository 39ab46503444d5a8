import errno
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, replace

import edfio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cleaning import Cleaning, pipeline
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.ingest import clean_recording, ingest, plan_signal
from eegdx.data.reading import Reading
from eegdx.data.reading.readers.edf import Edf
from eegdx.data.variables import MEASURED
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import brain, cohort_of, write, write_edf, write_eeglab


@pytest.fixture
def run(tmp_path):
    """Ingests through pickles, as workers do, and counts the tasks of the last call."""

    def run(cohort, reading=None, cleaning=None):
        def runner(tasks, description):
            run.tasks = len(tasks)
            return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))())) for task in tasks]

        run.tasks = 0
        return ingest(cohort, reading or Reading(), cleaning or Cleaning(), tmp_path / "cache", runner)

    return run


def files(folder, montages):
    return [write(folder / f"s{n}.edf", brain(n, 10, channels=names), names) for n, names in enumerate(montages)]


def test_mixed_rates_orders_and_formats_give_one_tensor(tmp_path, run):
    forms = {"a.edf": 256, "b.vhdr": 500, "c.set": 200, "d.fif": 1000, "e.bdf": 128}
    rng, paths = np.random.default_rng(0), []
    for seed, (name, rate) in enumerate(forms.items()):
        order = rng.permutation(8)
        paths.append(
            write(tmp_path / name, brain(seed, sfreq=rate, highest=60)[order], np.array(EIGHT)[order].tolist(), rate)
        )
    mixed = run(cohort_of(paths))
    plain = run(cohort_of([write(tmp_path / f"{seed}.set", brain(seed, highest=60)) for seed in range(5)]))
    assert mixed.data.signal == plain.data.signal
    for (one,), (other,) in zip(mixed.data.recordings.values(), plain.data.recordings.values(), strict=True):
        assert_allclose(one.epochs()[1:-1], other.epochs()[1:-1], atol=0.3)
    assert mixed.data.covariates["sfreq"].tolist() == list(forms.values())
    assert mixed.data.covariates["file_format"].tolist() == ["EDF", "BrainVision", "EEGLAB", "FIF", "BDF"]


def test_odd_files_change_nothing_for_the_others(tmp_path, run):
    paths = files(tmp_path, [NINETEEN, NINETEEN, EIGHT, NINETEEN[1:]])
    paths.append(write(tmp_path / "slow.edf", brain(9, 10, 64, (*NINETEEN, "Oz")), (*NINETEEN, "Oz"), 64))
    for odd, reason in ((2, "11 of the study's 19 channels are missing"), (4, "Sampled at 64 Hz"), (3, "")):
        result = run(cohort_of([*paths[:2], paths[odd]]))
        assert (set(result.data.signal.ch_names), result.data.signal.band) == (set(NINETEEN), (1, 45))
        assert reason in result.recordings["reason"][2]
    assert result.recordings["interpolated"].tolist() == ["", "", "Fp1"]


def test_several_odd_files_in_a_small_cohort_do_not_shrink_the_montage(tmp_path):
    paths = files(tmp_path, [NINETEEN] * 4 + [EIGHT, NINETEEN[:-2]])
    assert plan_signal(cohort_of(paths), Reading(), Cleaning()).n_chans == 19


def test_a_channel_that_a_whole_site_lacks_is_not_interpolated_for_it(tmp_path):
    paths = files(tmp_path, [NINETEEN] * 5 + [NINETEEN[:-2]] * 4)
    assert set(plan_signal(cohort_of(paths), Reading(), Cleaning()).ch_names) == set(NINETEEN[:-2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"channels": ("O1", "Q9")}, "data.channels names Q9"),
        ({"channels": ("O1", "Cz")}, "Cz, which no file has"),
        ({"channels": ("O1", "o1")}, "twice"),
        ({"channels": ("O1", "O2-P4")}, "mixes electrodes and bipolar pairs"),
        ({"channel_map": {"O1": "Q9"}}, "data.channel_map names Q9"),
        ({"montage": "ten-twenty"}, "data.montage"),
    ],
)
def test_impossible_channels_are_refused_from_the_headers(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        plan_signal(cohort_of(files(tmp_path, [EIGHT])), Reading(**settings), Cleaning())


def test_every_recording_is_accounted_for(tmp_path, run):
    paths = files(tmp_path, [EIGHT] * 4)
    paths[3].write_bytes(b"0" * 3000)
    recordings = [
        Recording(*fields) for fields in zip("aabb", paths, ["open", "closed", "closed", "open"], strict=True)
    ]
    cohort = replace(
        cohort_of(recordings, exclusions=(Exclusion("c", None, "No file."),)),
        conditions=("closed", "open"),
        subjects=pd.DataFrame({"age": [30.0, 40.0], "duration": [7.0, 8.0]}, ["a", "b"]),
    )
    result = run(cohort)
    table = result.recordings
    assert list(table.columns[:5]) == ["subject", "path", "status", "reason", "n_epochs"]
    assert table["status"].tolist() == ["used", "used", "excluded", "excluded", "excluded"]
    assert table["label"].tolist() == ["control", "control", "patient", "patient", ""]
    assert table["n_epochs"].tolist() == [5, 5, 0, 0, 0]
    assert "condition open" in table["reason"][2] and "header" in table["reason"][3]
    assert [recording.condition for recording in result.data.recordings["a"]] == ["closed", "open"]
    assert result.data.covariates.loc["a", list(MEASURED)].tolist()[:5] == [18263, 8, 256, 7, "EDF"]
    assert set(result.data.covariates) == {"age", *MEASURED}


def test_the_reason_is_given_when_nobody_is_left(tmp_path, run):
    with pytest.raises(UserError, match=r"1 × .*data\.units"):
        run(cohort_of([write_edf(tmp_path / "a.edf", brain(), unit="")]))


def test_a_new_file_is_cleaned_exactly_as_in_the_study(tmp_path, run):
    paths = files(tmp_path, [NINETEEN, NINETEEN, NINETEEN[2:], EIGHT])
    data = run(cohort_of(paths[:3])).data

    def clean(path):
        return clean_recording(Recording("", path, "eyes_closed"), Reading(), Cleaning(), data.signal, tmp_path / "new")

    for path in paths[1:3]:
        assert clean(path).recording.epochs().tobytes() == data.recordings[path.stem][0].epochs().tobytes()
    with pytest.raises(RecordingError, match="missing from the file"):
        clean(paths[3])


def test_the_cache_follows_content_and_settings_and_nothing_else(tmp_path, run):
    @dataclass(frozen=True, kw_only=True)
    class Data(Reading):
        target: str = "age"

    paths = [write(tmp_path / "a.vhdr", brain(0)), write_eeglab(tmp_path / "b.set", brain(1), fdt=True)]

    def folders(*settings):
        data = ingest(cohort_of(paths), *settings, tmp_path / "cache").data
        return {recording.folder for (recording,) in data.recordings.values()}

    first = folders(Reading(), Cleaning())
    assert folders(Data(), Cleaning(epoch_seconds=2)) == first
    assert not folders(Reading(), Cleaning(band=(2, 45))) & first
    paths[0] = paths[0].rename(tmp_path / "renamed.vhdr")
    assert folders(Reading(), Cleaning()) == first
    for data_file in (tmp_path / "a.eeg", tmp_path / "b.fdt"):
        before = data_file.stat()
        (2 * np.fromfile(data_file, "<f4")).tofile(data_file)
        os.utime(data_file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not folders(Reading(), Cleaning()) & first


def test_a_rerun_runs_no_task_and_imports_no_reader(tmp_path, run):
    paths = [write(tmp_path / f"{n}{suffix}", brain(n)) for n, suffix in enumerate((".edf", ".vhdr", ".set", ".fif"))]
    cohort = cohort_of([*paths, write(tmp_path / "short.fif", brain(9, 4))])
    run(cohort)
    assert run.tasks == 5
    script = """
import pickle, sys
from eegdx.data.ingest import ingest
assert len(ingest(*pickle.load(sys.stdin.buffer), run=None).data) == 4
assert not {"mne", "scipy.signal", "pymatreader", "torch"} & set(sys.modules)
"""
    arguments = pickle.dumps((cohort, Reading(), Cleaning(), tmp_path / "cache"))
    subprocess.run([sys.executable, "-c", script], input=arguments, check=True)


@pytest.mark.parametrize("lost", ["epochs.npy", "recording.json"])
def test_an_entry_that_is_not_whole_is_made_again(tmp_path, run, lost):
    cohort = cohort_of(files(tmp_path, [EIGHT] * 2))
    (recording,) = run(cohort).data.recordings["s0"]
    expected = recording.epochs().tobytes()
    (recording.folder / lost).unlink()
    assert run(cohort).data.recordings["s0"][0].epochs().tobytes() == expected
    assert run.tasks == 1


@pytest.mark.parametrize("place", [(np, "save"), (Edf, "read"), (pipeline, "filtered")])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "full"), ImportError("absent"), MemoryError()])
def test_the_machines_faults_exclude_nobody(tmp_path, run, monkeypatch, place, fault):
    def fail(*arguments):
        raise fault

    cohort = cohort_of(files(tmp_path, [EIGHT]))
    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(*place, fail)
        run(cohort)
    assert len(run(cohort).data) == 1


def test_a_passing_read_error_names_the_file_and_excludes_nobody(tmp_path, run, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.EIO, "network drive")

    cohort = cohort_of(files(tmp_path, [EIGHT]))
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"network drive.*\.edf"):
        patch.setattr(Edf, "read", fail)
        run(cohort)
    assert len(run(cohort).data) == 1


def test_no_patient_field_or_file_name_is_stored_or_shown(tmp_path, run, capfd):
    patient = edfio.Patient(code="MRN4711", name="Zebedee_Quux")
    paths = [
        write_edf(tmp_path / "Xanthippe.edf", brain(0), patient=patient, annotations=[(1, None, "Zebedee coughs")]),
        write(tmp_path / "Xanthippe.vhdr", brain(1)),
        write_eeglab(tmp_path / "Xanthippe.set", brain(2), fdt=True),
        write_edf(tmp_path / "Xanthippe2.edf", brain(3), patient=patient, unit=""),
        write(tmp_path / "Xanthippe.fif", brain(4)),
    ]
    result = run(cohort_of([Recording(f"s{n}", path, "rest") for n, path in enumerate(paths)]))
    stored = b"".join(str(p.name).encode() + p.read_bytes() for p in (tmp_path / "cache").rglob("*.*"))
    shown = f"{result.recordings.drop(columns='path').to_csv()}{result.signatures}".encode()
    assert not any(word in stored + shown for word in (b"Zebedee", b"MRN4711", b"Xanthippe"))
    assert capfd.readouterr() == ("", "")
