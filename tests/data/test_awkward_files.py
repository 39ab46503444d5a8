"""Each awkward file gives the clean file's epochs, or a message that names the cause."""

import re
import shutil

import edfio
import h5py
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegdx.core.errors import RecordingError
from eegdx.data.cleaning import Cleaning, Rejection
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from tests.datasets import EIGHT, NINETEEN
from tests.recordings import (
    brain,
    cleaned,
    epochs_of,
    overwrite,
    write,
    write_brainvision,
    write_edf,
    write_eeglab,
)

DATA = brain()
UNITS_AT = 256 + 96 * 9
KEEP_ALL = Cleaning(rejection=Rejection(peak_to_peak=None, robust_z=None), min_epochs=1)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return epochs_of(write_edf(tmp_path_factory.mktemp("clean") / "a.edf", DATA))


def assert_close(epochs, expected):
    """To within the steps of a 16-bit file."""
    assert_allclose(epochs, expected, atol=0.05)


@pytest.mark.parametrize("name", ["a.bdf", "a.vhdr", "a.set", "a.fif", "A.EDF"])
def test_every_format_gives_the_same_epochs(tmp_path, clean, name):
    assert_close(epochs_of(write(tmp_path / name, DATA)), clean)


@pytest.mark.parametrize("unit", [b"uv", b"UV", "µV".encode(), "μV".encode(), b"\xb5V", b"\x83\xcaV", b" uV\0\0"])
def test_microvolts_however_spelt(tmp_path, clean, unit):
    path = overwrite(write_edf(tmp_path / "a.edf", DATA), UNITS_AT, unit.ljust(8) * 8)
    assert_array_equal(epochs_of(path), clean)


@pytest.mark.parametrize("unit", [b"uv", "μV".encode(), b"\xb5V", b""])
def test_microvolts_however_spelt_in_brainvision(tmp_path, clean, unit):
    path = write_brainvision(tmp_path / "a.vhdr", DATA)
    path.write_bytes(path.read_bytes().replace("µV".encode(), unit))
    assert_close(epochs_of(path), clean)


def test_millivolts(tmp_path, clean):
    assert_close(epochs_of(write_edf(tmp_path / "a.edf", DATA / 1000, unit="mV", limit=0.8)), clean)


@pytest.mark.parametrize("unit", ["", "V", "mV", "nV", "counts"])
def test_a_blank_or_impossible_unit_asks_for_the_setting(tmp_path, clean, unit):
    path = write_edf(tmp_path / "a.edf", DATA, unit=unit)
    with pytest.raises(RecordingError, match=r"data\.units"):
        epochs_of(path)
    assert_array_equal(epochs_of(path, Reading(units="uV")), clean)


def test_the_units_setting_serves_any_format_and_spares_sound_files(tmp_path, clean):
    assert_close(epochs_of(write(tmp_path / "volts.set", DATA * 1e-6), Reading(units="V")), clean)
    assert_close(epochs_of(write(tmp_path / "sound.set", DATA), Reading(units="V")), clean)


def test_other_channels_change_nothing(tmp_path, clean):
    rng = np.random.default_rng(0)
    rates = {"ECG": 512, "EXG1": 256, "Erg1": 32, "Fp1-F7": 256, "A1": 256}
    extra = [edfio.EdfSignal(rng.normal(0, 900, 20 * rate), rate, label=label) for label, rate in rates.items()]
    result = cleaned(write_edf(tmp_path / "a.edf", DATA, extra=extra))
    assert_array_equal(result.recording.epochs(), clean)
    assert (result.variables["sfreq"], result.variables["n_channels"]) == (256, 13)


def test_one_electrode_at_another_rate(tmp_path):
    slow, fast = (brain(sfreq=rate, highest=40) for rate in (256, 512))
    extra = [edfio.EdfSignal(fast[-1], 512, label="O2", physical_dimension="uV")]
    mixed = epochs_of(write_edf(tmp_path / "a.edf", slow[:-1], EIGHT[:-1], extra=extra))
    assert_allclose(mixed[1:-1], epochs_of(write_edf(tmp_path / "b.edf", slow))[1:-1], atol=0.2)


def test_decorated_names_in_another_order(tmp_path, clean):
    labels = ["EEG FP1-REF", "Fp2-LE", "F7..", "f8", "EEG P3-A1", "P4 ", "O1.", "EEG O2"]
    assert_array_equal(epochs_of(write_edf(tmp_path / "a.edf", DATA[::-1], labels[::-1])), clean)


@pytest.mark.parametrize("twin", ["T3", "T7"])
def test_two_channels_for_one_electrode(tmp_path, twin):
    labels = [*EIGHT[:-1], "T3"]
    single = epochs_of(write_edf(tmp_path / "a.edf", DATA, labels))
    equal = write_edf(tmp_path / "b.edf", np.vstack([DATA, DATA[-1]]), [*labels, twin])
    assert_array_equal(epochs_of(equal), single)
    different = write_edf(tmp_path / "c.edf", np.vstack([DATA, DATA[0]]), [*labels, twin])
    with pytest.raises(RecordingError, match=rf"T3 \(channel 8\) and {twin} \(channel 9\)") as refusal:
        epochs_of(different)
    (key,) = re.findall("`(.*): ignore`", str(refusal.value))
    assert_array_equal(epochs_of(different, Reading(channel_map={key: "ignore"})), single)


def test_a_latin_1_annotation(tmp_path, clean):
    path = write_edf(tmp_path / "a.edf", DATA, annotations=[(1, None, "yeux fermXs")])
    path.write_bytes(path.read_bytes().replace(b"fermXs", b"ferm\xe9s"))
    assert_array_equal(epochs_of(path), clean)
    with write_brainvision(tmp_path / "b.vhdr", DATA).with_suffix(".vmrk").open("ab") as markers:
        markers.write(b"Mk2=Comment,ferm\xe9s,10,1,0\n")
    assert_close(epochs_of(tmp_path / "b.vhdr"), clean)


@pytest.mark.parametrize("suffixes", [(".vhdr", ".eeg", ".vmrk"), (".set", ".fdt")])
def test_files_renamed_by_hand(tmp_path, clean, suffixes):
    def save(data):
        path = tmp_path / f"old{suffixes[0]}"
        write_eeglab(path, data, fdt=True) if path.suffix == ".set" else write_brainvision(path, data)

    save(DATA)
    for suffix in suffixes:
        (tmp_path / f"old{suffix}").rename(tmp_path / f"new{suffix}")
    assert_close(epochs_of(tmp_path / f"new{suffixes[0]}"), clean)
    save(brain(seed=1))
    with pytest.raises(RecordingError, match="names one data file, and a different one"):
        open_source(tmp_path / f"new{suffixes[0]}")


@pytest.mark.parametrize("form", [{"fdt": True}, {"struct": True}, {"fdt": True, "struct": True}])
def test_eeglab_forms(tmp_path, clean, form):
    assert_close(epochs_of(write_eeglab(tmp_path / "a.set", DATA, events=[("x", 9.0)], **form)), clean)


def test_eeglab_in_matlab_7_3(tmp_path, clean):
    with h5py.File(tmp_path / "a.set", "w", userblock_size=512) as file:

        def store(name, value, kind):
            file[name] = np.atleast_2d(value).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name, value in {"nbchan": 8.0, "pnts": 5120.0, "trials": 1.0, "srate": 256.0, "data": DATA}.items():
            store(f"EEG/{name}", value, "double")
        labels = [store(f"#refs#/{label}", np.array([*map(ord, label)], np.uint16), "char") for label in EIGHT]
        file["EEG/chanlocs/labels"] = np.array(labels, h5py.ref_dtype)[:, None]
    overwrite(tmp_path / "a.set", 0, b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_close(epochs_of(tmp_path / "a.set"), clean)


def halves(tmp_path, seconds=11):
    """A signal whose second part jumps by 500 µV, and the epochs of its parts as files of their own."""
    first, second = DATA[:, : seconds * 256], DATA[:, seconds * 256 :] + np.linspace(-500, 500, 8)[:, None]
    parts = [epochs_of(write(tmp_path / f"{n}.set", part), cleaning=KEEP_ALL) for n, part in enumerate((first, second))]
    return np.hstack([first, second]), np.concatenate(parts)


@pytest.mark.parametrize("fdt", [False, True])
def test_epoched_eeglab_is_never_filtered_across_trials(tmp_path, fdt):
    data, expected = halves(tmp_path, 10)
    path = write_eeglab(tmp_path / "a.set", np.stack(np.split(data, 2, axis=1), axis=2), fdt=fdt)
    assert_close(epochs_of(path, cleaning=KEEP_ALL), expected)


def test_trials_shorter_than_an_epoch(tmp_path):
    with pytest.raises(RecordingError, match="at most 1 s of them unbroken"):
        epochs_of(write_eeglab(tmp_path / "a.set", np.stack(np.split(DATA, 20, axis=1), axis=2)))


def test_joins_in_eeglab_brainvision_and_fif(tmp_path):
    data, expected = halves(tmp_path)
    write_eeglab(tmp_path / "a.set", data, events=[("x", 5.0), ("boundary", 11 * 256 + 0.5)])
    with write_brainvision(tmp_path / "a.vhdr", data).with_suffix(".vmrk").open("a") as markers:
        markers.write(f"Mk1=New Segment,,1,1,0\nMk2=New Segment,,{11 * 256 + 1},1,0\n")
    info = mne.create_info(list(EIGHT), 256, "eeg")
    raws = [mne.io.RawArray(1e-6 * part, info, first_samp=700) for part in np.split(data, [11 * 256], axis=1)]
    mne.concatenate_raws(raws).save(tmp_path / "a_raw.fif")
    for name in ("a.set", "a.vhdr", "a_raw.fif"):
        assert_close(epochs_of(tmp_path / name, Reading(skip_annotations=()), KEEP_ALL), expected)


def test_nothing_spans_a_pause_in_edf(tmp_path):
    data, expected = halves(tmp_path)
    path = overwrite(write_edf(tmp_path / "a.edf", data), 192, b"EDF+D")
    content = path.read_bytes()
    for second in range(11, 20):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 50))
    path.write_bytes(content)
    assert_close(epochs_of(path, cleaning=KEEP_ALL), expected)
    # Spans are on the file's clock, which ran on through the pause.
    assert_close(epochs_of(path, cleaning=KEEP_ALL, spans=((30, 70),)), expected[5:])


@pytest.mark.parametrize("count", [b"-1      ", b"0       "])
def test_an_unknown_record_count(tmp_path, clean, count):
    assert_array_equal(epochs_of(overwrite(write_edf(tmp_path / "a.edf", DATA), 236, count)), clean)


@pytest.mark.parametrize(("header", "samples"), [("a.edf", "a.edf"), ("a.vhdr", "a.eeg"), ("a.set", "a.fdt")])
def test_what_is_whole_of_a_file_cut_short(tmp_path, clean, header, samples):
    path = write_eeglab(tmp_path / header, DATA, fdt=True) if header == "a.set" else write(tmp_path / header, DATA)
    content = (tmp_path / samples).read_bytes()
    (tmp_path / samples).write_bytes(content[: int(len(content) * 0.77) | 1])
    epochs = epochs_of(path)
    assert len(epochs) == 7
    assert_allclose(epochs[:6], clean[:6], atol=0.1)


def test_vectorised_brainvision_cut_short_is_refused(tmp_path):
    path = write_brainvision(tmp_path / "a.vhdr", DATA)
    path.write_text(path.read_text().replace("Orientation=MULTIPLEXED", "Orientation=VECTORIZED\nDataPoints=6000"))
    with pytest.raises(RecordingError, match="cut short"):
        open_source(path)


@pytest.mark.parametrize("suffix", [".edf", ".vhdr", ".set", ".fif"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
        (b"/annex/objects/MD5E-s123--abc.edf\n", "git-annex"),
        (b"Jane Doe " * 100, "header|damaged"),
    ],
)
def test_a_file_without_its_content(tmp_path, suffix, content, cause):
    path = tmp_path / f"Jane Doe{suffix}"
    path.write_bytes(content)
    with pytest.raises(RecordingError, match=cause) as refusal:
        open_source(path)
    assert "Jane" not in str(refusal.value)


def test_a_missing_data_file_and_a_dangling_link(tmp_path):
    path = write_brainvision(tmp_path / "a.vhdr", DATA)
    (tmp_path / "a.eeg").unlink()
    with pytest.raises(RecordingError, match="data file does not exist"):
        open_source(path)
    (tmp_path / "a.eeg").symlink_to("../.git/annex/objects/xy")
    with pytest.raises(RecordingError, match="git-annex"):
        open_source(path)


def test_a_header_that_shares_anothers_data_file(tmp_path, clean):
    shutil.copy(write_brainvision(tmp_path / "a.vhdr", DATA), tmp_path / "b.vhdr")
    assert_close(epochs_of(tmp_path / "b.vhdr"), clean)


def test_a_flat_reference_channel_gets_its_signal_back(tmp_path):
    labels = NINETEEN
    data = brain(channels=labels)
    result = cleaned(write(tmp_path / "a.set", data - data[labels.index("Cz")], labels))
    assert result.quality["channels_interpolated"] == 0
    assert_close(result.recording.epochs(), epochs_of(write(tmp_path / "b.set", data, labels)))
    native = epochs_of(tmp_path / "a.set", cleaning=Cleaning(reference="native"))
    assert len(native) == 10 and native.std(axis=2).min() > 0.5


def test_a_dead_electrode_at_the_vertex_is_not_taken_for_the_reference(tmp_path):
    data = brain(channels=NINETEEN)
    data[NINETEEN.index("Cz")] = 0
    assert cleaned(write(tmp_path / "a.set", data, NINETEEN)).quality["interpolated"] == "Cz"


def test_offsets_and_trailing_zeros(tmp_path, clean):
    data = np.hstack([DATA + np.linspace(-9000, 9000, 8)[:, None], np.zeros((8, 256))])
    assert_close(epochs_of(write_edf(tmp_path / "a.bdf", data, limit=20000)), clean)


def test_samples_that_are_not_numbers(tmp_path):
    data = DATA.copy()
    data[0] = np.nan
    data[3, 2560:2600] = np.inf
    result = cleaned(write(tmp_path / "a.set", data))
    assert (result.quality["interpolated"], result.recording.n_epochs) == ("Fp1", 9)
    assert np.isfinite(result.recording.epochs()).all()
    with pytest.raises(RecordingError, match="flat"):
        cleaned(write(tmp_path / "b.set", 0 * DATA))
