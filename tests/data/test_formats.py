"""Every format, and every way of saving a table or an array, gives the signal that was put into it."""

import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cleaning import Cleaning, Rejection
from eegdx.data.cohort import Recording
from eegdx.data.ingest import clean_recording, ingest, plan_signal
from eegdx.data.layouts import read_cohort, read_unlabelled
from eegdx.data.layouts.rules.events import file_events
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from eegdx.data.reading.readers.clock import timing
from eegdx.data.settings import DataSettings
from tests import vendors
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import (
    brain,
    cleaned,
    cohort_of,
    epochs_of,
    error,
    overwrite,
    write,
    write_brainvision,
    write_edf,
    write_eeglab,
)

DATA = brain(seconds=12)
TIMES = np.arange(DATA.shape[1]) / 256
MICROVOLTS = Reading(units="uV")
NUMBERED = Reading(units="uV", sfreq=256, channels=EIGHT)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return epochs_of(write(tmp_path_factory.mktemp("clean") / "a.fif", DATA), Reading(channels=EIGHT))


def read(path, reading=MICROVOLTS):
    return epochs_of(path, Reading(**vars(reading) | {"channels": EIGHT}))


@pytest.mark.parametrize("suffix", [".lay", ".data", ".cnt", ".gdf", ".cdt"])
def test_makers_formats_need_no_setting(tmp_path, clean, suffix, capfd):
    assert error(read(write(tmp_path / f"a{suffix}", DATA), Reading()), clean) < 0.01
    assert capfd.readouterr().out == ""


def test_egi_files_are_placed_on_their_net(tmp_path):
    net = mne.channels.make_standard_montage("GSN-HydroCel-32").ch_names
    data = np.random.default_rng(0).normal(0, 10, (33, 12 * 256))
    data -= data[-1]
    expected = epochs_of(write(tmp_path / "a.fif", data, net))
    numbered = write_edf(tmp_path / "a.edf", data, [f"E{number + 1}" for number in range(33)])
    for path in (
        numbered,
        vendors.write_egi_raw(tmp_path / "a.raw", data, 256),
        vendors.write_mff(tmp_path / "a.mff", data, 256),
    ):
        assert error(epochs_of(path), expected) < 0.01
        assert cleaned(path).quality["interpolated"] == ""
    signal = plan_signal(cohort_of([numbered]), Reading(), Cleaning())
    info = mne.create_info(net, 256, "eeg").set_montage("GSN-HydroCel-32")
    assert_allclose(signal.positions, [channel["loc"][:3] for channel in info["chs"]], atol=1e-5)


def test_nihon_kohden_equals_its_own_export_and_persyst_is_read(real_data, tmp_path):
    folder, cleaning = real_data / "vendor-formats", Cleaning(min_epochs=1, rejection=Rejection(peak_to_peak=None))

    def epochs(path):
        signal = plan_signal(cohort_of([path]), Reading(), cleaning)
        return clean_recording(Recording("s", path, "rest"), Reading(), cleaning, signal, tmp_path).recording.epochs()

    native, export = folder / "MB0400FU.EEG", folder / "MB0400FU.EDF"
    assert error(epochs(export), epochs(native)) < 1e-4
    for path in (native, export):
        assert [(round(note.onset, 2), note.text[-7:]) for note in open_source(path).annotations()][1:] == [
            (1.14, "+A2 OFF")
        ]
    assert epochs(next(folder.glob("*.lay"))).shape == (2, 23, 256)


def test_a_renamed_persyst_layout_never_gives_another_persons_signal(tmp_path):
    write(tmp_path / "old.lay", DATA).rename(tmp_path / "new.lay")
    (tmp_path / "old.dat").rename(tmp_path / "new.dat")
    with pytest.raises(RecordingError, match="File="):
        open_source(tmp_path / "new.lay")
    write(tmp_path / "old.lay", 2 * DATA)
    with pytest.raises(RecordingError, match="names one data file, and a different one"):
        open_source(tmp_path / "new.lay")


@pytest.mark.parametrize(
    ("changes", "body"),
    [
        ({"IEEE_FLOAT_32": "INT_16\nUseBigEndianOrder=YES"}, (DATA * 50).round().astype(">i2").tobytes("F")),
        ({"IEEE_FLOAT_32": "INT_32", "=MULTIPLEXED": "=VECTORIZED"}, (DATA * 50).round().astype("<i4").tobytes()),
        (
            {"=BINARY": "=ASCII\nSkipColumns=1", "=MULTIPLEXED": "=VECTORIZED"},
            pd.DataFrame(DATA * 50, EIGHT).to_csv(sep=" ", header=False).encode(),
        ),
        (
            {"=BINARY": "=ASCII\nSkipLines=1\nDecimalSymbol=,"},
            pd.DataFrame(DATA.T * 50, columns=EIGHT).to_csv(sep="\t", decimal=",", index=False).encode(),
        ),
        ({"[Binary Infos]": "a stray line\n[Binary Infos]", "=UTF-8": "=none"}, (DATA * 50).astype("<f4").tobytes("F")),
    ],
    ids=["big-endian", "by channel", "text by channel", "text with decimal commas", "flawed header"],
)
def test_brainvision_layouts(tmp_path, clean, changes, body):
    path = write_brainvision(tmp_path / "a.vhdr", DATA)
    text = path.read_text(encoding="utf-8").replace(",0.1,", ",0.02,")
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")
    path.with_suffix(".eeg").write_bytes(body)
    assert error(read(path, Reading()), clean) < 0.01


def test_a_flawed_marker_costs_only_itself(tmp_path):
    path = write_brainvision(tmp_path / "a.vhdr", DATA)
    with path.with_suffix(".vmrk").open("a") as markers:
        markers.write("Mk1=Stimulus,S  1,,1,0\nMk2=Comment,eyes shut, at last,257,,0\nMk3=Stimulus,S  2,513\nMk4=")
    assert open_source(path).annotations() == [(1, 0, "Comment/eyes shut, at last"), (2, 0, "Stimulus/S  2")]


def test_eeglabs_old_data_file_holds_one_channel_after_another(tmp_path, clean):
    path = write_eeglab(tmp_path / "a.set", DATA, fdt=True)
    scipy.io.savemat(path, {k: v for k, v in scipy.io.loadmat(path).items() if k[0] != "_"} | {"data": "a.dat"}, False)
    path.with_suffix(".fdt").unlink()
    DATA.astype("<f4").tofile(tmp_path / "a.dat")
    assert error(read(path), clean) < 1e-4


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
@pytest.mark.parametrize(
    ("offset", "flaw"), [(0, b"20150101"), (0, bytes(8)), (236, b" " * 8), (244, b"1\0junk"), (184, b"?")]
)
def test_a_flawed_edf_field_beside_a_whole_signal(tmp_path, clean, name, offset, flaw):
    assert error(read(overwrite(write_edf(tmp_path / name, DATA), offset, flaw), Reading()), clean) < 0.01


def lines(*columns, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def emotiv_pro():
    names = ["Timestamp", "EEG.Counter", *(f"EEG.{n}" for n in EIGHT), *(f"CQ.{n}" for n in EIGHT), "MOT.Q0"]
    motion = ["0.7" if number % 8 == 0 else "" for number in range(len(TIMES))]
    body = lines((1.6e9 + TIMES).round(6), np.arange(len(TIMES)) % 128, *(DATA + 4200), *np.full(DATA.shape, 4), motion)
    return (
        f"title:a, start timestamp:1600000000.0, sampling rate:eeg_256;mot_32, samples:3072\n{','.join(names)}\n{body}"
    )


def emotiv_testbench():
    head = f"title:a, recorded:02.01.20 10.00.00, sampling:256, labels:COUNTER {' '.join(EIGHT)} GYROX, units:emotiv"
    return f"{head}\n" + lines(np.arange(len(TIMES)) % 129, *(DATA + 4200), np.full(len(TIMES), 1700))


def mind_monitor():
    """Packets of twelve samples share the time at which they arrived, and an event has a row to itself."""
    arrived = TIMES[::12].repeat(12) + np.random.default_rng(0).uniform(0, 0.03, len(TIMES) // 12).repeat(12)
    stamps = (pd.Timestamp("2020-01-02 23:59:55") + pd.to_timedelta(arrived, "s")).strftime("%F %T.%f").str[:-3]
    names = ["TimeStamp", *(f"{kind}_{n}" for kind in ("Alpha", "RAW", "HSI") for n in EIGHT), "Elements"]
    rows = lines(stamps, *np.full(DATA.shape, 0.5), *(DATA + 800), *np.ones(DATA.shape)).splitlines()
    for place in (1024, 0):
        rows.insert(place, stamps[place] + "," * 25 + "/muse/elements/blink")
    return "\n".join([",".join(names), *rows])


def open_bci():
    names = ["Sample Index", *(f"EXG Channel {n}" for n in range(8)), "Other", "Other", "Timestamp (Formatted)"]
    body = lines(
        np.arange(len(TIMES)) % 256, *(DATA - 3e4), 0 * TIMES, 0 * TIMES, ["10:00:00.000"] * len(TIMES), separator=", "
    )
    return f"%OpenBCI Raw EXG Data\n%Number of channels = 8\n%Sample Rate = 256 Hz\n{', '.join(names)}\n{body}"


FRAME = pd.DataFrame(DATA.T, columns=EIGHT)
WITH_RATE = Reading(units="uV", sfreq=256)
TEXTS = {
    "Emotiv Pro": (emotiv_pro, MICROVOLTS),
    "Emotiv TestBench": (emotiv_testbench, MICROVOLTS),
    "Mind Monitor": (mind_monitor, MICROVOLTS),
    "OpenBCI": (open_bci, Reading(units="uV", channel_map={f"EXG Channel {n}": e for n, e in enumerate(EIGHT)})),
    "milliseconds": (lambda: FRAME.assign(time=(TIMES * 1000).round()).to_csv(index=False), MICROVOLTS),
    "stated units": (lambda: FRAME.add_suffix(" (µV)").assign(**{"Time (s)": TIMES}).to_csv(index=False), Reading()),
    "a row of units": (lambda: lines(*([name, "uV", *FRAME[name]] for name in EIGHT)), Reading(sfreq=256)),
    "decimal commas": (lambda: FRAME.assign(t=TIMES).to_csv(sep=";", decimal=",", lineterminator="\r\n"), MICROVOLTS),
    "row names from R": (lambda: FRAME.to_csv(sep=" ", index_label=False, quoting=2), WITH_RATE),
    "comment as header": (lambda: "\ufeff# " + FRAME.to_csv(sep="\t", index=False), WITH_RATE),
    "trailing separators": (lambda: lines(*DATA, [""] * len(TIMES)), NUMBERED),
    "typeset minus signs": (lambda: FRAME.to_csv(index=False, float_format="%.4f").replace("-", "−"), WITH_RATE),
    "empty rows": (lambda: FRAME.assign(time=TIMES).to_csv().replace("\n99,", "\n,,,,,,,,,\n99,"), MICROVOLTS),
    "bare": (lambda: lines(*DATA, separator="  "), NUMBERED),
    "numbered by pandas": (lambda: pd.DataFrame(DATA.T).to_csv(), NUMBERED),
    "a channel in each line": (lambda: FRAME.T.to_csv(header=False), WITH_RATE),
    "settings above": (lambda: "Subject,7\nName,A B\nSample rate (Hz),256\n" + FRAME.to_csv(index=False), MICROVOLTS),
    "a rate in kHz": (lambda: "# Sample: 3\n# Sampling rate: 0.256 kHz\n" + FRAME.to_csv(index=False), WITH_RATE),
    "a person above": (lambda: "# Patient: Ann Lee born in May 1970\n" + lines(*DATA, separator=" "), NUMBERED),
    "minutes": (lambda: FRAME.assign(**{"Time (min)": TIMES / 60}).to_csv(index=False), MICROVOLTS),
    "units in brackets": (lambda: FRAME.add_suffix(" [µV]").to_csv(index=False), Reading(sfreq=256)),
    "names with spaces": (
        lambda: lines(["Time (s)", *TIMES], *([f"EEG {name}", *FRAME[name]] for name in EIGHT), separator=" "),
        MICROVOLTS,
    ),
    "packets that jitter": (
        lambda: FRAME.assign(timestamps=1.6e9 + TIMES + np.resize([0, 0.03, 0.01], 256).repeat(12)).to_csv(),
        MICROVOLTS,
    ),
    "bare lines": (lambda: lines(*DATA.T), NUMBERED),
}


@pytest.mark.parametrize("form", TEXTS)
def test_signal_tables(tmp_path, clean, form):
    text, reading = TEXTS[form]
    (path := tmp_path / "a.csv").write_bytes(text().encode())
    assert error(read(path, reading), clean) < 1e-3
    (recording,), _ = read_unlabelled([path], DataSettings(), ["rest"], [])
    assert recording.path == path


@pytest.mark.parametrize("form", [lambda v: f"{v + 4200:,.2f}", lambda v: f"({-v:.2f})" if v < 0 else v])
def test_a_number_in_a_spreadsheets_own_form_is_refused_and_not_dropped(tmp_path, form):
    FRAME.assign(Fp1=FRAME.Fp1.map(form)).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(RecordingError, match=r"Channel 1 holds .* not a plain number"):
        read(tmp_path / "a.csv", WITH_RATE)


def test_names_that_could_slip_are_refused(tmp_path):
    (tmp_path / "a.txt").write_text(f"Sample Index {' '.join(EIGHT)}\n" + lines(TIMES, *DATA, separator=" "))
    with pytest.raises(RecordingError, match="10 words for 9 columns"):
        open_source(tmp_path / "a.txt", WITH_RATE)


def test_lost_packets_do_not_overrule_the_given_rate():
    arrived = np.delete(np.arange(500), np.s_[::40]).repeat(12) * 12 / 256
    assert timing(arrived, "time", None, 256).sfreq == 256


def test_events_in_a_table(tmp_path):
    (tmp_path / "a.csv").write_text(mind_monitor())
    assert [event.onset for event in file_events(tmp_path / "a.csv", Reading())] == [0, 4]
    FRAME.assign(time=TIMES, Marker=7 * (TIMES == 3)).to_csv(tmp_path / "b.csv")
    assert [(e.onset, e.names[0]) for e in file_events(tmp_path / "b.csv", Reading(), True)] == [(3, "7")]


def test_a_rate_and_a_unit_are_never_guessed(tmp_path):
    FRAME.assign(time=range(len(TIMES))).to_csv(tmp_path / "a.csv")
    np.save(tmp_path / "a.npy", DATA)
    for name in ("a.csv", "a.npy"):
        with pytest.raises(UserError, match=r"data\.sfreq"):
            read(tmp_path / name)
        with pytest.raises(UserError, match=r"data\.units"):
            read(tmp_path / name, Reading(sfreq=256))
    with pytest.raises(UserError, match=r"List all 8 in their order in data\.channels"):
        epochs_of(tmp_path / "a.npy", WITH_RATE)


@pytest.mark.parametrize("sfreq", [128, 173.61, 250, 512, 1024])
@pytest.mark.parametrize(
    "stamp", [lambda t: t.round(3), lambda t: 1e3 * t, lambda t: 1.6e12 + 1e3 * t, lambda t: np.floor(1.6e9 + t)]
)
def test_the_rate_and_a_pause_are_found_in_the_times(sfreq, stamp):
    times = np.arange(8000) / sfreq
    times[5000:] += 30
    found = timing(stamp(times), "time", None, 777)
    assert found.sfreq == pytest.approx(sfreq, rel=3e-3)
    assert found.resumes == ((5000, pytest.approx(times[5000], abs=1)),)


def test_nothing_spans_lost_packets(tmp_path):
    FRAME.assign(time=TIMES + 0.1 * (TIMES >= 5)).to_csv(tmp_path / "a.csv")
    assert_allclose(open_source(tmp_path / "a.csv").pieces(), [(0, 0, 5), (5.1, 5, 12)])


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        (DATA, NUMBERED),
        (DATA.T[None], Reading(units="uV", sfreq=256, channel_map={str(n + 1): e for n, e in enumerate(EIGHT)})),
        ({"v10p": DATA.T}, NUMBERED),
        (
            {"rest_0416": DATA, "samplingRate": 256, "Impedances": np.ones(8), "events": np.ones((99, 3))},
            Reading(units="uV"),
        ),
        ({"rec": {"data": DATA, "other": 2 * DATA, "time": TIMES, "channels": np.array(EIGHT)}}, MICROVOLTS),
        (dict(zip(EIGHT, DATA, strict=True)), WITH_RATE),
        ({"x": DATA[::-1], "clab": np.array(EIGHT[::-1], object)}, NUMBERED),
        ({"hdr": {"Fs": 1024, "label": EIGHT[::-1]}, "trial": DATA, "fsample": 256, "label": EIGHT}, MICROVOLTS),
    ],
)
def test_arrays(tmp_path, clean, content, reading):
    path = tmp_path / ("a.mat" if isinstance(content, dict) else "a.npy")
    scipy.io.savemat(path, content) if isinstance(content, dict) else np.save(path, content)
    assert error(read(path, reading), clean) < 1e-4


def test_trials_in_a_mat_file_stay_apart(tmp_path):
    trials = np.empty(2, object)
    trials[:] = DATA[:, :1280], DATA[:, 1280:]
    scipy.io.savemat(tmp_path / "a.mat", {"ft": {"trial": trials, "fsample": 256, "label": np.array(EIGHT, object)}})
    write_eeglab(tmp_path / "b.mat", DATA, events=[("boundary", 1280.5)], struct=True)
    for name in ("a.mat", "b.mat"):
        assert open_source(tmp_path / name).pieces() == [(0, 0, 5), (5, 5, 12)]


def test_an_ambiguous_or_unsafe_array_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"closed": DATA, "opened": DATA})
    np.save(tmp_path / "b.npy", DATA.reshape(8, 6, -1))
    np.save(tmp_path / "c.npy", {"data": DATA})
    for name, cause in {"a.mat": "2 matrices", "b.npy": "which axis", "c.npy": "Python objects"}.items():
        with pytest.raises(RecordingError, match=cause):
            open_source(tmp_path / name, NUMBERED)


def test_a_folder_of_mixed_formats_lists_each_recording_once(tmp_path):
    names = ["1.vhdr", "2.lay", "3.csv.gz", "4.mat", "5.cdt", "6.txt"]
    for seed, name in enumerate(names):
        write(tmp_path / name, brain(seed, 10))
    write(tmp_path / "1.csv", DATA)
    (tmp_path / "scores.csv").write_text("Nr,Age,BDI\n" + "1,30,12\n" * 200)
    (tmp_path / "README.txt").write_text("Exported in 2020.\n")
    (tmp_path / "sheet.csv").write_text("id,diagnosis,age\n" + "".join(f"{n},{n % 2},30\n" for n in range(1, 300)))
    data = DataSettings(path=str(tmp_path), table=str(tmp_path / "sheet.csv"), units="uV")
    table = ingest(read_cohort(data, tmp_path), data, Cleaning(), tmp_path / "cache").recordings.query("path != ''")
    assert table.path.tolist() == [str(tmp_path / name) for name in names]
    assert set(table.status) == {"used"}


def test_a_recording_that_is_a_folder(tmp_path):
    for seed in (1, 2):
        vendors.write_mff(tmp_path / f"{seed}.mff", np.random.default_rng(seed).normal(0, 9, (33, 256)), 256)
    (tmp_path / "t.csv").write_text("subject,path,diagnosis\n1,1.mff,0\n2,2,1\n")
    (tmp_path / "u.csv").write_text("subject,diagnosis\n1,0\n2,1\n")
    for data in (
        DataSettings(path=str(tmp_path / "t.csv")),
        DataSettings(path=str(tmp_path), table=str(tmp_path / "u.csv")),
    ):
        assert [each.path.name for each in read_cohort(data, tmp_path).recordings] == ["1.mff", "2.mff"]
    assert read_unlabelled([tmp_path / "1.mff"], DataSettings(), ["rest"], [])[0][0].path.name == "1.mff"


OLD = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
WHOLE = brain(1, 10, 128, (*NINETEEN, "A1", "A2"))
STATING_UNITS = (".edf", ".bdf")
WITHOUT_UNITS = (".csv", ".tsv.gz", ".txt.bz2", ".csv.xz", ".csv.zip", ".mat", ".npz", ".set")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("whole") / "a.fif", WHOLE[:19], NINETEEN, 128)
    return plan_signal(cohort_of([path]), Reading(), Cleaning()), epochs_of(path)


@settings(max_examples=60)
@given(
    suffix=st.sampled_from([*STATING_UNITS, *WITHOUT_UNITS, ".vhdr", ".fif", ".lay", ".data", ".gdf"]),
    prefix=st.sampled_from(["", "EEG ", "EEG.", "POL ", "RAW_", "1-"]),
    case=st.sampled_from([str, str.upper, str.lower]),
    old_names=st.booleans(),
    reference=st.sampled_from(["", "Ref", "LE", "AVG", "Cz", "A1", "own ear", "other ear", "three"]),
    unit=st.sampled_from([("uV", 1), ("mV", 1e-3), ("V", 1e-6), ("nV", 1e3)]),
    order=st.permutations(range(19)),
)
def test_one_signal_comes_back_however_it_is_saved(
    tmp_path_factory, study, suffix, prefix, case, old_names, reference, unit, order
):
    at = dict(zip((*NINETEEN, "A1", "A2"), WHOLE, strict=True))
    at |= {"": 0, "Ref": WHOLE[3] / 3, "LE": (at["A1"] + at["A2"]) / 2, "AVG": WHOLE.mean(axis=0)}
    ears = {"own ear": ("A1", "A2", "A1"), "other ear": ("A2", "A1", "A2"), "three": ("A1", "A2", "LE")}
    left, right, middle = ears.get(reference, [reference] * 3)
    leads = [(n, middle if n[-1] == "z" else left if int(n[-1]) % 2 else right) for n in np.array(NINETEEN)[order]]
    leads = [lead for lead in leads if lead[0] != lead[1]] + [("A1", "A2")] * (reference in ears)
    labels = [case(prefix + "-".join(filter(None, (OLD.get(a, a) if old_names else a, b)))) for a, b in leads]
    data = np.array([at[a] - at[b] for a, b in leads])
    path, (name, scale) = tmp_path_factory.mktemp("saved") / f"a{suffix}", unit
    if suffix in STATING_UNITS:
        write_edf(path, data * scale, labels, 128, unit=name, limit=800 * scale)
    else:
        write(path, data * scale if suffix in WITHOUT_UNITS else data, labels, 128)
    reading, (signal, expected) = Reading(units=name if suffix in WITHOUT_UNITS else None), study
    result = clean_recording(Recording("s", path, "rest"), reading, Cleaning(), signal, path.parent)
    assert error(result.recording.epochs(), expected) < 0.01
    assert (result.quality["interpolated"], result.quality["notes"]) == ("", "")
