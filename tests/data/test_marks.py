"""What events, and the amplifier's own signals, take out of a recording."""

import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegdx.core.errors import RecordingError
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.amplifier import Limits
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort, read_unlabelled
from eegdx.data.layouts.rules.events import Event, block_spans, file_events
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from eegdx.data.settings import Block, DataSettings
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import brain, cleaned, epochs_of, error, overwrite, write, write_edf, write_eeglab

DATA = brain(seconds=24)
NATIVE = Cleaning(reference="native")


def spans(path, start, stop=()):
    settings = DataSettings(events={"rest": Block(start=start, stop=stop)})
    return read_unlabelled([path], settings, ["rest"], [])[0][0].spans


def test_skipped_seconds_are_counted(tmp_path):
    quality = cleaned(
        write_edf(tmp_path / "a.edf", DATA, annotations=[(4, None, "HV start"), (10, None, "Post HV")])
    ).quality
    assert (quality["seconds_skipped"], quality["fraction_kept"]) == (6, 0.75)


def test_nihon_kohdens_notes_have_their_own_times(tmp_path):
    path = write_edf(
        tmp_path / "a.edf", DATA, annotations=[(0, None, "12.000000 HV start"), (1, None, "18.500000 HV end")]
    )
    content = path.read_bytes().replace(b"\0+0\x1412.000000 ", b"+000012.00000\x14")
    path.write_bytes(content.replace(b"\0+1\x1418.500000 ", b"+000018.50000\x14"))
    assert open_source(overwrite(path, 192, b"EDF+D")).annotations() == [(12, 0, "HV start"), (18.5, 0, "HV end")]


@pytest.mark.parametrize(("name", "encoding"), [("Augen geöffnet", None), ("глаза закрыты", "cp1251")])
def test_event_names_outside_unicode(tmp_path, name, encoding):
    path = write_edf(tmp_path / "a.edf", DATA, annotations=[(5, None, "x" * len(name))])
    path.write_bytes(path.read_bytes().replace(b"x" * len(name), name.encode(encoding or "latin-1")))
    (event,) = file_events(path, Reading(encoding=encoding))
    assert event.onset == 5 and event.is_called(name)


def test_numeric_events_in_eeglab(tmp_path):
    path = write_eeglab(tmp_path / "a.set", DATA, events=[(1.0, 257.0), (2.0, 1025.0), (3.0, 2049.0), (2.0, 2561.0)])
    assert [note.text for note in open_source(path).annotations()] == ["1", "2", "3", "2"]
    assert spans(path, (1, 3), 2) == ((1, 4), (8, 10))


def with_status(path, status):
    limits = (-(2**23), 2**23 - 1)
    return write_edf(
        path, DATA, extra=[edfio.BdfSignal(status.astype(float), 256, label="Status", physical_range=limits)]
    )


def test_triggers_in_a_channel(tmp_path):
    codes = np.zeros(DATA.shape[1], int)
    codes[512:515], codes[3072:3080] = 4, 11
    info = mne.create_info([*EIGHT, "STI 014"], 256, ["eeg"] * 8 + ["stim"])
    mne.io.RawArray(np.vstack([DATA * 1e-6, codes]), info, verbose="error").save(
        tmp_path / "a_raw.fif", verbose="error"
    )
    for path in (with_status(tmp_path / "a.bdf", codes + 0x1CFF00), tmp_path / "a_raw.fif"):
        assert spans(path, 4, 11) == ((2, 12),)


def test_real_triggers_are_those_that_mne_finds(real_data):
    path = real_data / "formats/test.bdf"
    raw = mne.io.read_raw(path, verbose="error")
    events = mne.find_events(raw, mask=0xFF, initial_event=True, consecutive=True, shortest_event=1, verbose="error")
    found = [(round(note.onset * raw.info["sfreq"]), int(note.text) & 0xFF) for note in open_source(path).triggers()]
    assert found == [(sample, code) for sample, _, code in events.tolist()] and found


def test_joins_in_any_format(tmp_path):
    data = DATA + np.outer(np.linspace(-300, 300, 8), np.arange(DATA.shape[1]) >= 11 * 256)
    plain = cleaned(write_eeglab(tmp_path / "plain.set", data, events=[("boundary", 11 * 256 + 0.5)]), joins=(10.998,))
    with write(tmp_path / "a.vhdr", data).with_suffix(".vmrk").open("a") as markers:
        markers.write(f"Mk1=boundary,,{11 * 256 + 1},1,0\n")
    results = [
        cleaned(tmp_path / "a.vhdr"),
        cleaned(write_eeglab(tmp_path / "a.set", data, events=[(1.0, 9.0), (-99.0, 11 * 256 + 0.5)])),
        cleaned(write_edf(tmp_path / "a.edf", data, annotations=[(11, None, "EDGE boundary")])),
        cleaned(write(tmp_path / "a.fif", data), joins=(11,)),
    ]
    for result in results:
        assert error(result.recording.epochs(), plain.recording.epochs()) < 0.01
        assert result.recording.marks != plain.recording.marks
    assert plain.recording.marks == cleaned(write(tmp_path / "whole.set", DATA)).recording.marks
    resumed = with_status(tmp_path / "a.bdf", (np.arange(DATA.shape[1]) // 256 % 11 == 0) << 16)
    assert [piece.start for piece in open_source(resumed).pieces()] == [0, 11, 22]


def test_eyes_marked_by_ticks(tmp_path):
    for number in (0, 1):
        (eeg := tmp_path / f"sub-{number}/eeg").mkdir(parents=True)
        write(eeg / f"sub-{number}_task-rest_eeg.edf", brain(number, 24))
        ticks = "".join(f"{t}\tEyes {'Open' if t < 8 else 'Closed'}: Every 500 ms\n" for t in np.arange(0, 20, 0.5))
        (eeg / f"sub-{number}_task-rest_events.tsv").write_text(f"onset\ttrial_type\n{ticks}3\tboundary\n")
    (tmp_path / "participants.tsv").write_text("participant_id\tdiagnosis\nsub-0\t0\nsub-1\t1\n")

    def notes(settings):
        cohort = read_cohort(settings, tmp_path)
        return cohort.recordings[0], ingest(cohort, settings, Cleaning(), tmp_path / "cache").recordings.notes[0]

    recording, note = notes(DataSettings(path=str(tmp_path), conditions=("eyes_closed",)))
    assert (recording.spans, recording.joins, note) == (((8, 20),), (3,), "")
    assert "data.conditions" in notes(DataSettings(path=str(tmp_path)))[1]


def test_ticks_with_several_codes_end_when_they_stop():
    events = [Event(t, 0, (str(1 + 2 * (t % 2)),)) for t in (*range(30), *range(100, 130))]
    assert block_spans(events, Block(start=(1, 3))) == ((0, 30), (100, 130))


@pytest.mark.parametrize("name", ["a.edf", "a.vhdr", "a.set"])
def test_a_clipped_file_is_refused(tmp_path, name):
    limit = np.quantile(np.abs(DATA), 0.8)
    with pytest.raises(RecordingError, match="clipped"):
        epochs_of(write(tmp_path / name, DATA.clip(-limit, limit)))


def test_a_clipped_channel_is_rebuilt_and_a_clipped_moment_is_dropped(tmp_path):
    data = brain(seconds=24, channels=NINETEEN)
    whole = cleaned(write(tmp_path / "whole.edf", data, NINETEEN), bad_channels=("C3",))
    channel, moment = data.copy(), data.copy()
    row = NINETEEN.index("C3")
    channel[row] = data[row].clip(None, np.quantile(data[row], 0.8))
    result = cleaned(write(tmp_path / "a.edf", channel, NINETEEN))
    assert (result.quality["interpolated"], whole.quality["epochs_clipped"]) == ("C3", 0)
    assert_array_equal(result.recording.epochs(), whole.recording.epochs())
    moment[row, 1100:1130] = data[row].max() + 1
    quality = cleaned(write(tmp_path / "b.edf", moment, NINETEEN)).quality
    assert (quality["interpolated"], quality["epochs_clipped"], quality["epochs_rejected"]) == ("", 1, 1)


@pytest.mark.parametrize("step", [0.1, 1, 4])
def test_coarse_steps_are_no_clipping(tmp_path, step):
    data = np.round(brain(sfreq=1000, highest=30) / step) * step
    assert cleaned(write(tmp_path / "a.set", data, sfreq=1000)).quality["epochs_clipped"] == 0


@pytest.mark.parametrize(
    "wave",
    [lambda t: np.sign(np.sin(2 * np.pi * t)), lambda t: np.sin(20 * np.pi * t), lambda t: np.exp(-(t % 2) / 0.3)],
)
@pytest.mark.parametrize("cleaning", [Cleaning(), NATIVE])
def test_calibration_gives_no_epoch_though_nothing_marks_it(tmp_path, wave, cleaning):
    rng = np.random.default_rng(0)
    pulses = 50 * wave(np.arange(30 * 256) / 256) * rng.normal(1, 0.02, (8, 1)) + rng.normal(0, 1, (8, 30 * 256))
    result = cleaned(write(tmp_path / "a.set", np.hstack([pulses, DATA])), cleaning=cleaning)
    assert (
        error(result.recording.epochs(), epochs_of(write(tmp_path / "b.set", DATA[:, 256:]), cleaning=cleaning)) < 1e-4
    )
    assert result.quality["seconds_skipped"] == 31


def test_strong_mains_on_every_channel_is_no_calibration(tmp_path):
    data = DATA + 2000 * np.sin(2 * np.pi * 50 * np.arange(DATA.shape[1]) / 256)
    assert cleaned(write(tmp_path / "a.set", data)).quality["seconds_skipped"] == 0


@pytest.mark.parametrize("shared", [lambda t: 5 * t, lambda t: 60 * np.sin(2 * np.pi * 50 * t)], ids=["drift", "mains"])
def test_a_low_voltage_eeg_is_no_calibration(tmp_path, shared):
    data = 2 * DATA / DATA.std() + shared(np.arange(DATA.shape[1]) / 256)
    assert cleaned(write(tmp_path / "a.set", data)).quality["seconds_skipped"] == 0


@pytest.mark.parametrize("period", [1, 10])
def test_a_calibration_does_not_take_a_low_voltage_eeg_with_it(tmp_path, period):
    rng = np.random.default_rng(0)
    pulses = 50 * np.sign(np.sin(2 * np.pi * np.arange(20 * 256) / 256 / period)) + rng.normal(0, 1, (8, 20 * 256))
    path = write(tmp_path / "a.set", np.hstack([pulses, 2 * DATA / DATA.std()]))
    assert 20 <= cleaned(path).quality["seconds_skipped"] <= 30


def test_a_signal_of_few_steps_is_not_clipped():
    row = np.resize([0, 0, 0, 0, 0, 0, 0, 0, 0, -8.0], (1, 1000))
    assert not Limits([row]).reached(row).any()
