import struct
import subprocess
import sys

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Recording
from eegdx.data.ingest import clean_recording, plan_signal
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from eegdx.data.reading.marks import skipped_spans
from eegdx.data.reading.source import Annotation, Piece, check_size
from eegdx.data.reading.stretches import sample_ranges
from tests.recordings import brain, cohort_of, epochs_of, overwrite, write, write_edf, write_eeglab

DATA = brain()
VOLTS = {"V": 1, "mV": 1e-3, "uV": 1e-6}
PUBLIC_FILES = {
    "duplicate_channel_labels.edf": "both stand for F1",
    "test.bdf": "too short",
    "test.edf": "no scalp channels",
    "test.vhdr": "calibration",
    "testv2.vhdr": "calibration",
    "test_old_layout_latin1_software_filter.vhdr": "too short",
    "test_raw_2021.set": "no scalp channels",
    "test_uneven_samp.edf": "no scalp channels",
}


def assert_read_as_by_mne(path):
    source = open_source(path)
    raw = mne.io.read_raw(path, verbose="error", preload=True)
    channels = source.header.channels
    picks = [i for i, channel in enumerate(channels) if channel.unit in VOLTS and channel.sfreq == raw.info["sfreq"]]
    picks = [i for i in picks if raw.get_channel_types(i) != ["stim"]]
    assert len(channels) == len(raw.ch_names) and picks
    assert source.header.duration == pytest.approx(raw.duration)
    scale = np.array([[VOLTS[channels[index].unit]] for index in picks])
    for start, stop in ((0, raw.n_times), (37, 201)):
        assert_allclose(
            source.read(picks, start, stop) * scale, raw.get_data(picks, start, stop), rtol=1e-6, atol=1e-12
        )
    ours = sorted(note for note in source.annotations() if note.onset <= raw.duration)
    assert sorted(note.text for note in ours) == sorted(raw.annotations.description)
    assert_allclose([note.onset for note in ours], raw.annotations.onset - raw.first_time, atol=1e-4)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_edf_samples_annotations_and_date_equal_mnes(tmp_path, suffix):
    path = write_edf(tmp_path / f"a{suffix}", DATA, annotations=[(1.5, 2, "eyes closed"), (7, None, "Stück")])
    assert_read_as_by_mne(path)
    assert open_source(path).header.recording_date == 18263


@pytest.mark.parametrize(("name", "refusal"), PUBLIC_FILES.items())
def test_public_files_are_read_as_by_mne_and_refused_for_what_they_are(real_data, tmp_path, name, refusal):
    path = real_data / "formats" / name
    assert_read_as_by_mne(path)

    def clean():
        recording, cleaning = Recording("s", path, "rest"), Cleaning(min_epochs=1)
        signal = plan_signal(cohort_of([recording]), Reading(), cleaning)
        return clean_recording(recording, Reading(), cleaning, signal, tmp_path).recording.epochs()

    with pytest.raises(UserError, match=refusal):
        clean()


def test_a_public_set_without_its_data_file(real_data):
    with pytest.raises(RecordingError, match="data file does not exist"):
        open_source(real_data / "formats" / "test_raw_h5.set")


def test_absurd_headers_are_refused_quickly_under_a_memory_cap(tmp_path):
    small = DATA[:, :512]
    overwrite(write_edf(tmp_path / "records.edf", small), 236, b"99999999")
    overwrite(write_edf(tmp_path / "signals.edf", small), 252, b"9999")
    overwrite(write_edf(tmp_path / "samples.edf", small), 256 + 216 * 9, b"99999999" * 9)
    overwrite(write_edf(tmp_path / "seconds.edf", small), 244, b"99999999")
    overwrite(write_edf(tmp_path / "instant.edf", small), 244, b"1e-9    ")
    for name, old, new in [
        ("channels", "NumberOfChannels=8", "NumberOfChannels=2000000000"),
        ("slow", "SamplingInterval=3906.25", "SamplingInterval=1e15"),
    ]:
        path = write(tmp_path / f"{name}.vhdr", small)
        path.write_text(path.read_text().replace(old, new))
    for name, claim in (("points", 1e15), ("more", 1e8)):
        path = write_eeglab(tmp_path / f"{name}.set", small)
        path.write_bytes(path.read_bytes().replace(struct.pack("<d", 512), struct.pack("<d", claim)))
    path = write(tmp_path / "rate.fif", small)
    path.write_bytes(path.read_bytes().replace(struct.pack(">f", 256), struct.pack(">f", 1e-9)))
    paths = [str(path) for path in tmp_path.iterdir() if path.suffix not in (".eeg", ".vmrk")]
    script = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from eegdx.core.errors import RecordingError
from eegdx.data.reading.formats import open_source
for path in sys.argv[1:]:
    try:
        open_source(pathlib.Path(path))
    except RecordingError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert done.stdout.count("The header claims") == len(paths) == 10, done.stdout
    assert not done.stderr


def test_the_limits_lie_above_an_overnight_dense_recording():
    check_size(257, 2048, 24 * 3600)
    with pytest.raises(RecordingError, match="more values"):
        check_size(2000, 50_000, 24 * 3600)


@pytest.mark.parametrize("name", ["a.edf", "a.vhdr", "a.set", "a.fif"])
def test_a_damaged_header_gives_a_reason_and_no_other_error(tmp_path, name):
    path = write(tmp_path / name, DATA[:, :512])
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(25):
        content = bytearray(whole[: rng.integers(1, len(whole))] if rng.random() < 0.3 else whole)
        for position in rng.integers(0, min(len(content), 100 if name == "a.set" else 2500), 12):
            content[position] = rng.integers(32, 127)
        path.write_bytes(content)
        try:
            assert open_source(path).header.channels
        except RecordingError:
            refused += 1
    assert refused


def test_a_removed_date_is_missing(tmp_path):
    assert open_source(overwrite(write_edf(tmp_path / "a.edf", DATA), 168, b"01.01.85")).header.recording_date is None


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ([(10, 5, "BAD_movement"), (30, 5, "Bad Interval/"), (50, 5, "eyes closed")], [(0, 10), (15, 30), (35, 100)]),
        ([(10, 0, "bad"), (30, 0, "bad")], [(0, 10), (10, 30), (30, 100)]),
        ([(10, 20, "Hyperventilation")], [(0, 10), (30, 100)]),
        ([(10, 0, "HV start"), (20, 0, "HV 1 min"), (40, 0, "HV end"), (80, 0, "Start HV")], [(0, 10), (40, 80)]),
        ([(10, 0.002, "Comment/Photic 3 Hz"), (40, 0.002, "Comment/PHOTIC off")], [(0, 10), (40, 100)]),
        ([(10, 0, "Hyperventilation start"), (30, 0, "Post HV"), (50, 0, "POST HV 90 s")], [(0, 10), (50, 100)]),
        ([(10, 0, "HV on"), (30, 0, "HV off"), (50, 0, "post-HV 20")], [(0, 10), (50, 100)]),
        (
            [(10, 0, "startHV"), (30, 0, "HVEnd"), (50, 0, "PHOTO 3Hz"), (60, 0, "PHOTO 6Hz")],
            [(0, 10), (30, 50), (60, 100)],
        ),
        ([(10, 0, "No HV, started wheezing"), (20, 0, "HV not done"), (30, 0, "asks about photic")], [(0, 100)]),
        ([(10, 0, "start of drowsiness long after HV"), (40, 0, "comment on hyperventilation")], [(0, 100)]),
        ([(0, 0, "CAL start"), (20, 0, "CAL end"), (50, 0, "calm"), (60, 0, "Calibration")], [(20, 100)]),
        ([(5, 0, "Calibration"), (95, 0, "Calibration"), (1, 0, "Impedance 1"), (99, 0, "Impedance 2")], [(0, 100)]),
        ([(0, 0, "Cal On"), (85, 0, "Cal On"), (95, 0, "Cal Off")], [(0, 85), (95, 100)]),
        ([(10, 3, "photo"), (20, 0, "photo_diode"), (30, 0, "Stimulus/Photo"), (40, 30, "mental_cal")], [(0, 100)]),
        ([(10, 1, "HV start"), (40, 1, "HV end")], [(0, 10), (41, 100)]),
        ([(10, 0, "HV start, no complaints"), (40, 0, "HV end, no build-up")], [(0, 10), (40, 100)]),
        ([(10, 0, "3 Hz photic"), (40, 0, "30 Hz photic")], [(0, 10), (40, 100)]),
    ],
)
def test_skipped_annotations(notes, expected):
    skipped = skipped_spans([Annotation(*note) for note in notes], Reading().skip_annotations)
    assert sample_ranges([Piece(0, 0, 100)], None, skipped, 1) == expected


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ([(100, "HV start")], [(0, 100), (280, 1200)]),
        ([(100, "Hyperventilation")], [(0, 100), (280, 1200)]),
        ([(100, "HVT START")], [(0, 100), (280, 1200)]),
        ([(100, "Activation: Hyperventilation")], [(0, 100), (280, 1200)]),
        ([(100, "HV start"), (340, "HV 4 min")], [(0, 100), (340, 1200)]),
        ([(100, "HV start"), (900, "HV start"), (1000, "HV stop")], [(0, 100), (280, 900), (1000, 1200)]),
        ([(100, "Photic start"), (700, "Photic end")], [(0, 100), (700, 1200)]),
    ],
)
def test_a_procedure_without_an_end_lasts_its_usual_time(notes, expected):
    skipped = skipped_spans([Annotation(onset, 0, text) for onset, text in notes], Reading().skip_annotations)
    assert sample_ranges([Piece(0, 0, 1200)], None, skipped, 1) == expected


spans = st.lists(st.tuples(st.integers(-5, 60), st.integers(0, 20)).map(lambda s: (s[0], s[0] + s[1])), max_size=5)


@given(spans, spans)
def test_ranges_hold_each_wanted_sample_once_and_cross_no_pause(wanted, unwanted):
    clock = [*range(20), *range(30, 50)]
    ranges = sample_ranges([Piece(0, 0, 20), Piece(30, 20, 40)], wanted, unwanted, 1)
    expected = [t for t in clock if any(a <= t < b for a, b in wanted) and not any(a <= t < b for a, b in unwanted)]
    assert [clock[sample] for start, stop in ranges for sample in range(start, stop)] == expected
    assert not any(start < 20 < stop for start, stop in ranges)


def test_what_is_skipped_never_reaches_the_epochs(tmp_path):
    spoilt = DATA.copy()
    spoilt[:4, 6 * 256 : 10 * 256] += 300
    expected = epochs_of(write_edf(tmp_path / "clean.edf", DATA), spans=((0, 6), (10, 20)))
    assert len(expected) == 8
    assert_array_equal(epochs_of(write_edf(tmp_path / "a.edf", spoilt, annotations=[(6, 4, "photic")])), expected)
    assert_array_equal(epochs_of(write_edf(tmp_path / "b.edf", spoilt), bad_spans=((6, 10),)), expected)
