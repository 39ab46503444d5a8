"""Each maker's file gives what was written into it, or what MNE reads when it is told the format."""

from functools import partial

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegdx.core.errors import RecordingError
from eegdx.data.cleaning import Cleaning
from eegdx.data.ingest import plan_signal
from eegdx.data.reading import Reading
from eegdx.data.reading.files import SUFFIXES, is_recording
from eegdx.data.reading.formats import open_source
from tests import vendors
from tests.datasets import EIGHT
from tests.recordings import brain, cleaned, cohort_of, epochs_of, error, overwrite, write

DATA = brain(seconds=12)
MICROVOLTS = {"V": 1e6, "uV": 1.0}


def assert_reads(source, expected, rows=None, atol=vendors.STEP):
    """In whole, and in parts that start and stop at every place in a block, up to the last sample."""
    rows = list(range(len(expected))) if rows is None else rows
    n_times, channel = expected.shape[1], source.header.channels[rows[0]]
    assert round(source.header.duration * channel.sfreq) == n_times
    starts = [*range(7), 1021, *range(n_times - 7, n_times)]
    parts = [(start, min(start + length, n_times)) for start in starts for length in (1, 4, 5, 333)]
    for chosen, (start, stop) in [(slice(None), (0, n_times)), *((slice(None, None, -3), part) for part in parts)]:
        samples = source.read(rows[chosen], start, stop) * MICROVOLTS[channel.unit]
        assert_allclose(samples, expected[chosen, start:stop], rtol=1e-6, atol=atol)


def in_order(source):
    labels = [channel.label for channel in source.header.channels]
    return [labels.index(name) for name in EIGHT]


@pytest.mark.parametrize("suffix", [".cnt", ".dap", ".dat", ".nedf", ".ahdr", ".mefd", "ANT"])
def test_a_generated_file_needs_no_setting(tmp_path, suffix, capfd):
    if suffix == "ANT":
        pytest.importorskip("antio")
        path = vendors.write_ant(tmp_path / "a.cnt", DATA, EIGHT, 256)
    else:
        path = write(tmp_path / f"a{suffix}", DATA)
    source = open_source(path)
    assert_reads(source, DATA, in_order(source), atol=0.03)
    expected = epochs_of(write(tmp_path / "b.fif", DATA), Reading(channels=EIGHT))
    assert error(epochs_of(path, Reading(channels=EIGHT)), expected) < 0.01
    assert [file for file in tmp_path.glob("a.*") if is_recording(file)] == [path]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("header", "data"), [("a.dap", "a.dat"), ("a.ahdr", "a.eeg")])
def test_a_table_may_name_the_data_file(tmp_path, header, data):
    write(tmp_path / header, DATA)
    assert_reads(open_source(tmp_path / data), DATA)


def test_formats_that_met_no_file_are_not_offered(tmp_path):
    assert not {".ns3", ".sqd", ".con", ".ds"} & set(SUFFIXES)
    with pytest.raises(RecordingError, match="Export it as EDF"):
        open_source(tmp_path / "a.ns3")


@pytest.mark.parametrize(
    ("name", "reader", "microvolts"),
    [
        ("scan41_short.cnt", partial(mne.io.read_raw_cnt, data_format="int16"), 1e6),
        ("test_CNT_events_mne_JWoess_clipped.cnt", partial(mne.io.read_raw_cnt, data_format="int32"), 1e6),
        ("test_eximia.nxe", mne.io.read_raw_eximia, 1),
        ("testdata.nedf", mne.io.read_raw_nedf, 1e6),
    ],
)
def test_a_real_file_equals_mnes_reading(real_data, name, reader, microvolts):
    path = real_data / "more-formats" / name
    raw, source = reader(path, preload=True, verbose="error"), open_source(path)
    rows = mne.pick_types(raw.info, eeg=True, exclude=()).tolist()
    expected = raw.get_data(rows) * microvolts
    assert 5 < np.median(expected.std(axis=1)) < 100
    assert [channel.label for channel in source.header.channels] == raw.ch_names
    assert_reads(source, expected, rows, atol=1e-6)
    notes = source.annotations()
    assert [note.text for note in notes] == list(raw.annotations.description)
    assert_allclose([note.onset for note in notes], raw.annotations.onset, atol=1e-6)
    assert_allclose([note.duration for note in notes], raw.annotations.duration, atol=1e-6)


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("block", [1, 64])
@pytest.mark.parametrize("claimed", [None, 0, 2048, 9999])
@pytest.mark.parametrize("n_channels", [1, 7, 8])
def test_neuroscans_width_is_found_whatever_count_the_header_has(tmp_path, width, block, claimed, n_channels):
    data = DATA[:n_channels] + (0 if width == 2 else 20_000)
    path = vendors.write_neuroscan(tmp_path / "a.cnt", data, EIGHT[:n_channels], 256, width, claimed, block)
    assert_reads(open_source(path), data[:, : claimed or None])


@pytest.mark.parametrize("width", [2, 4])
def test_a_neuroscan_file_that_is_cut_in_half_and_names_a_patient_with_an_accent(tmp_path, width):
    path = overwrite(vendors.write_neuroscan(tmp_path / "a.cnt", DATA, EIGHT, 256, width), 121, b"M\xfcller")
    path.write_bytes(path.read_bytes()[: 900 + 75 * 8 + DATA.size // 2 * width])
    source = open_source(path)
    assert_reads(source, DATA[:, :1536])
    assert source.annotations() == []


def test_neuroscans_rejected_blocks_pauses_and_bad_channels(tmp_path):
    events = [(256, 7, 0), (512, 0, 0xC0), (768, 0, 0xD0), (1023, 0, 0xE0), (1280, 0, 2), (2560, 0, 0xC0)]
    labels = ["EEG Fp1", *EIGHT[1:]]
    path = vendors.write_neuroscan(tmp_path / "a.cnt", DATA, labels, 256, events=events)
    source = open_source(overwrite(path, 900 + 75 + 14, b"\1"))
    notes = [(1, 0, "7"), (2, 1, "BAD_0"), (1023 / 256, 0, "0"), (5, 0, "KeyPad Response 2"), (10, 2, "BAD_0")]
    assert source.annotations() == notes
    assert source.pieces() == [(0, 0, 4), (4, 4, 12)]
    assert [channel.is_bad for channel in source.header.channels] == [False, True, *[False] * 6]


@pytest.mark.parametrize("content", [b"Version 3.0", bytes(5000), b"\xff" * 5000])
def test_a_damaged_cnt_file_is_never_given_to_ants_library(tmp_path, monkeypatch, content):
    monkeypatch.setattr("eegdx.data.reading.readers.neuroscan.Ant", lambda _: pytest.fail("This can end the process."))
    (tmp_path / "a.cnt").write_bytes(content)
    with pytest.raises(RecordingError, match=r"damaged|header claims"):
        open_source(tmp_path / "a.cnt")


def test_ants_events_and_a_file_that_is_cut_short(tmp_path, monkeypatch):
    parser = pytest.importorskip("antio.parser")
    # The library cannot write events.
    monkeypatch.setattr(parser, "read_triggers", lambda _: ([256], [0], ["7"], [], {"start": [512], "stop": [768]}))
    path = vendors.write_ant(tmp_path / "a.cnt", DATA, EIGHT, 256)
    assert open_source(path).annotations() == [(1, 0, "7"), (2, 1, "BAD_disconnection")]
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(RecordingError, match="cut short"):
        open_source(path)


def test_nexstim_is_in_microvolts_and_noise_on_its_trigger_lines_is_no_event(tmp_path):
    rng = np.random.default_rng(0)
    data, lines = rng.normal(0, 10, (60, 2900)), rng.integers(-5, 6, (3, 2900))
    lines[1, 1450:1460] += 16000
    source = open_source(vendors.write_nexstim(tmp_path / "a.nxe", data, lines))
    assert_reads(source, data, list(range(4, 64)), atol=0.04)
    assert source.triggers() == [(1, 0, "2")]


@pytest.mark.parametrize("gain", ["0.02muV", "2e-5mV", "2e-8V"])
def test_bci2000s_gains_can_have_units_and_its_stimulus_codes_are_events(tmp_path, gain):
    codes = np.repeat([0, 300, 0], 1024)
    source = open_source(vendors.write_bci2000(tmp_path / "a.dat", DATA, EIGHT, 256, gain, codes))
    assert_reads(source, DATA)
    assert source.triggers() == [(4, 0, "300")]


def test_bci2000_without_gains_states_no_unit(tmp_path):
    with pytest.raises(RecordingError, match=r"data\.units"):
        cleaned(vendors.write_bci2000(tmp_path / "a.dat", DATA, EIGHT, 256, "auto"))


@pytest.mark.parametrize(("pause", "pieces"), [(0, [(0, 0, 12)]), (30, [(0, 0, 6), (36, 6, 12)])])
def test_mefs_labels_say_what_is_scalp_eeg_and_its_pauses_are_found(tmp_path, pause, pieces):
    data = np.vstack([DATA, 50 * DATA[:2]])
    path = vendors.write_mef(tmp_path / "a.mefd", data, [*EIGHT, "ECG", "LAH1"], 256, pause)
    source = open_source(path)
    assert source.pieces() == pieces
    assert_reads(source, DATA, in_order(source))
    assert set(plan_signal(cohort_of([path]), Reading(), Cleaning()).ch_names) == set(EIGHT)
