"""Faults in one recording's signal: loose and bridged electrodes, gaps, misplaced labels, interference and steps."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.bad_channels import in_seconds
from eegdx.data.cleaning.faults import bridged_groups, covariances, misplaced_channels
from eegdx.data.ingest import ingest
from eegdx.data.reading import Reading
from eegdx.data.variables import FAULTS
from eegdx.report.sections.cohort import recording_notes
from tests.datasets import EIGHT, NINETEEN, make_signal
from tests.recordings import blinks, brain, cleaned, cohort_of, error, write, write_edf

IN_ORDER = Reading(channels=NINETEEN)
DATA = brain(channels=NINETEEN)
TIMES = np.arange(DATA.shape[1]) / 256
C3, CZ = NINETEEN.index("C3"), NINETEEN.index("Cz")


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=(*shape, DATA.shape[1]))


def result_of(folder, data, labels=NINETEEN, cleaning=None, name="a.set"):
    return cleaned(write(folder / name, data, labels), IN_ORDER, cleaning)


def rows(*names):
    return [NINETEEN.index(name) for name in names]


SHARED = {
    "noise": (200 * noise(1), Cleaning()),
    "noise with uneven gains": (200 * noise(1) * np.linspace(0.95, 1.05, 19)[:, None], Cleaning()),
    "mains": (np.outer(np.linspace(100, 250, 19), np.sin(2 * np.pi * 50.1 * TIMES)), Cleaning(filter=None)),
}


@pytest.mark.parametrize("shared", SHARED)
def test_a_loose_electrode_is_found_under_what_all_channels_share(tmp_path, shared):
    common, cleaning = SHARED[shared]
    data = DATA + common
    assert result_of(tmp_path, data, cleaning=cleaning, name="sound.set").quality["interpolated"] == ""
    data[C3] += 120 * noise(0)
    assert result_of(tmp_path, data, cleaning=cleaning).quality["interpolated"] == "C3"


@pytest.mark.parametrize("loose", [("C3",), ("Cz",), ("Fp1", "T8", "Pz")])
def test_the_epochs_are_the_same_under_every_stored_reference(tmp_path, loose):
    data = DATA + 200 * noise(1)
    data[rows(*loose)] += 150 * noise(0, len(loose))
    others = [name for name in NINETEEN if name != "Cz"]
    results = [
        result_of(tmp_path, data, name="amplifier.set"),
        result_of(tmp_path, data - data.mean(axis=0), name="average.set"),
        result_of(tmp_path, (data - data[CZ])[rows(*others)], [f"{name}-Cz" for name in others], name="vertex.set"),
    ]
    for result in results:
        assert set(result.quality["interpolated"].split()) == set(loose)
        assert error(result.recording.epochs(), results[0].recording.epochs()) < 1e-4


def test_a_strong_local_rhythm_is_kept_and_a_wrong_gain_is_not(tmp_path):
    referenced = DATA - DATA.mean(axis=0)
    theta = mne.filter.filter_data(referenced[C3], 256, 4, 8, verbose="error")
    for added, expected in ((6 * referenced[C3].std() / theta.std() * theta, ""), (8 * referenced[C3], "C3")):
        data = referenced.copy()
        data[C3] += added
        assert result_of(tmp_path, data, name=f"{len(expected)}.set").quality["interpolated"] == expected


def test_a_channel_like_no_other_is_bad_at_a_size_that_alpha_may_have(tmp_path):
    size = 4 * np.median((DATA - DATA.mean(axis=0)).std(axis=1))
    rhythm = np.sqrt(2) * size * np.sin(2 * np.pi * 9 * TIMES)
    for names, expected in {("O1",): "O1", ("O1", "O2"): ""}.items():
        data = DATA.copy()
        data[rows(*names)] += rhythm
        assert result_of(tmp_path, data, name=f"{len(names)}.set").quality["interpolated"] == expected


def test_only_a_recording_that_now_cleans_differently_outdates_a_stored_study(tmp_path):
    plain = result_of(tmp_path, DATA, name="plain.set").recording.marks
    data = DATA.copy()
    data[C3] += 150 * noise(0)
    assert result_of(tmp_path, data, name="seen.set").recording.marks == plain
    assert result_of(tmp_path, data + 200 * noise(1), name="hidden.set").recording.marks != plain


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("count", [4, 500])
def test_scattered_gaps_cost_their_channel_alone(tmp_path, value, count):
    data = DATA.copy()
    data[C3, np.random.default_rng(0).choice(len(TIMES), count, replace=False)] = value
    result = result_of(tmp_path, data)
    marked = cleaned(write(tmp_path / "marked.set", DATA, NINETEEN), IN_ORDER, bad_channels=("C3",))
    assert (result.quality["interpolated"], result.quality["seconds_skipped"]) == ("C3", 0)
    assert_allclose(result.recording.epochs(), marked.recording.epochs(), atol=1e-4)


def test_short_gaps_in_every_channel_are_filled_in(tmp_path):
    data = np.where(np.abs(noise(0, 19)) > 3, np.nan, DATA)
    data[:, [0, -1]] = DATA[:, [0, -1]]
    result, whole = result_of(tmp_path, data), result_of(tmp_path, DATA, name="whole.set")
    assert result.quality["interpolated"] == ""
    assert error(result.recording.epochs(), whole.recording.epochs()) < 0.02


@pytest.mark.parametrize("gains", [1, 1.01])
@pytest.mark.parametrize("joined", [("P3", "Pz", "O1"), ("F7", "T7")])
def test_bridges_are_named_as_mne_names_them(tmp_path, joined, gains):
    data = 3 * DATA
    data[rows(*joined)] = data[rows(*joined)].mean(axis=0) + 0.3 * noise(0, len(joined))
    data[rows(*joined)[0]] *= gains
    raw = mne.io.RawArray(1e-6 * data, mne.create_info(list(NINETEEN), 256, "eeg"), verbose="error")
    pairs = mne.preprocessing.compute_bridged_electrodes(raw, verbose="error")[0]
    [group] = bridged_groups(covariances(in_seconds([data], 256)))
    assert set(group) == set(np.ravel(pairs)) == set(rows(*joined))
    notes = result_of(tmp_path, data + 100 * noise(1)).quality["notes"]
    assert notes == f"{FAULTS['bridged']} Channels: {', '.join(name for name in NINETEEN if name in joined)}."


@pytest.mark.parametrize("order", ["sorted", "shifted", "shuffled", "swapped"])
def test_labels_in_another_order_are_noted(tmp_path, order):
    labels = {
        "sorted": sorted(NINETEEN),
        "shifted": [*NINETEEN[1:], NINETEEN[0]],
        "shuffled": np.random.default_rng(0).permutation(NINETEEN).tolist(),
        "swapped": [{"Fp1": "O2", "O2": "Fp1"}.get(name, name) for name in NINETEEN],
    }[order]
    result = result_of(tmp_path, DATA, labels)
    assert result.variables["signal_faults"] == "misplaced"
    assert order != "swapped" or result.quality["notes"].endswith("Channels: Fp1, O2.")


@pytest.mark.parametrize("pair", [("F7", "O2"), ("F8", "O1"), ("Fp2", "P7"), ("F3", "P8"), ("Fp1", "Pz")])
def test_a_swap_names_its_two_channels_and_no_mirror_image(pair):
    # Row by row, so that the reversed list is the head turned round.
    names = ["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz"]
    names += ["C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"]
    swapped = [dict(zip(pair, pair[::-1], strict=True)).get(name, name) for name in names]
    positions = np.array(make_signal(names).positions)
    for seed in range(4):
        seconds = in_seconds([brain(seed, 20, 128, swapped)], 128)
        assert {names[place] for place in misplaced_channels(seconds, positions)} == set(pair)


def interference(frequency, harmonic=0.3):
    """As in the Mumtaz cohort: stronger than the EEG, and with a phase in each channel that ignores its place."""
    phases = 2 * np.pi * (frequency * TIMES + np.random.default_rng(1).uniform(size=(19, 1)))
    return 2 * DATA.std() * (np.sin(phases) + harmonic * np.sin(2 * phases))


@pytest.mark.parametrize("frequency", [2.5, 5.25, 16.75])
def test_interference_is_named_and_is_not_taken_for_misplaced_labels(tmp_path, frequency):
    data = DATA + interference(frequency)
    notes = result_of(tmp_path, data).quality["notes"]
    assert notes == f"{FAULTS['interference']} Channels: most of them, at {frequency:g} Hz."
    swapped = [{"Fp1": "O2", "O2": "Fp1"}.get(name, name) for name in NINETEEN]
    notes = result_of(tmp_path, data, swapped, name="swapped.set").quality["notes"]
    assert notes.startswith(f"{FAULTS['misplaced']} Channels: Fp1, O2. {FAULTS['interference']}")


@pytest.mark.parametrize(
    "added",
    [interference(10), interference(6, 0), interference(50), interference(3) * (TIMES < 3)],
    ids=["alpha", "no harmonic", "mains", "a burst"],
)
def test_other_rhythms_have_no_note(tmp_path, added):
    assert result_of(tmp_path, DATA + added).quality["notes"] == ""


def test_mumtazs_files_with_interference_have_their_labels_in_order(real_data):
    faults = {"H S4 EC": "interference", "H S21 EO": "interference", "MDD S27 EC": "interference", "H S1 EC": ""}
    for name, fault in faults.items():
        assert cleaned(real_data / "mumtaz" / f"{name}.edf").variables["signal_faults"] == fault


@pytest.mark.parametrize("channels", [EIGHT, NINETEEN, tuple(f"E{number}" for number in range(1, 129))])
def test_sound_recordings_have_no_note(tmp_path, channels):
    for seed in range(3):
        data = brain(seed, 10, 128, channels) * (0.3, 1, 3)[seed]
        if seed and "E1" not in channels:
            data += blinks(seed, 10, 128, channels)
        result = cleaned(write(tmp_path / f"{seed}.edf", data, channels, 128), cleaning=Cleaning(min_epochs=1))
        assert (result.quality["notes"], result.quality["interpolated"]) == ("", "")


@pytest.mark.parametrize(("limit", "step"), [(262144, "8"), (131072, "4"), (16384, "")])
def test_coarse_steps_are_noted_with_their_size(tmp_path, limit, step):
    offsets = np.linspace(-9000, 9000, 19)[:, None]
    notes = cleaned(write_edf(tmp_path / "a.edf", DATA + offsets, NINETEEN, limit=limit)).quality["notes"]
    assert notes.startswith(FAULTS["coarse"]) and notes.endswith(f"in steps of {step} µV.") if step else not notes


def test_the_audit_counts_each_kind_of_fault(tmp_path):
    paths = [
        write(tmp_path / "sound.edf", DATA, NINETEEN),
        write(tmp_path / "order.edf", brain(1, channels=NINETEEN), sorted(NINETEEN)),
        write(tmp_path / "steps.set", 8 * np.round(brain(2, channels=NINETEEN) / 8), NINETEEN),
    ]
    result = ingest(cohort_of(paths), Reading(), Cleaning(), tmp_path / "cache")
    order, steps = recording_notes(result.recordings)
    assert order.startswith("In 1 of 3 recordings, channels that") and "coarse steps" in steps
    assert result.data.covariates.signal_faults.fillna("").tolist() == ["", "misplaced", "coarse"]
