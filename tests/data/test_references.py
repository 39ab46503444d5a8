"""Channels against several references, against an unstored one, or against each other."""

from itertools import pairwise

import numpy as np
import pytest

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cleaning import Cleaning, Ica
from eegdx.data.ingest import ingest, plan_signal
from eegdx.data.layouts import read_cohort
from eegdx.data.reading import Reading
from eegdx.data.settings import DataSettings
from eegdx.features import Asymmetry, Connectivity, FeatureSet, Microstates
from eegdx.features.regions import Regions
from eegdx.report.sections.cohort import recording_notes
from tests.datasets import NINETEEN
from tests.recordings import brain, cleaned, cohort_of, epochs_of, error, write

ASYMMETRY = Asymmetry(bands=("beta",))
NATIVE = Cleaning(reference="native")
CHAINS = ["Fp1 F7 T7 P7 O1", "Fp2 F8 T8 P8 O2", "Fp1 F3 C3 P3 O1", "Fp2 F4 C4 P4 O2", "Fz Cz Pz"]
BANANA = [f"{a}-{b}" for chain in CHAINS for a, b in pairwise(chain.split())]
OWN_EAR = [f"{name}-{'A2' if name[-1] in '2468' else 'A1'}" for name in NINETEEN]


def potentials(seed=0):
    names = (*NINETEEN, "A1", "A2")
    at = dict(zip(names, brain(seed, 12, channels=names), strict=True))
    return at | {"Ref": 0, "LE": (at["A1"] + at["A2"]) / 2}


def save(path, labels, seed=0, **replaced):
    at = potentials(seed)
    rows = [replaced.get(a, 1) * (at[a] - at[b]) for a, b in (label.split("-") for label in labels)]
    return write(path, np.array(rows), labels)


def against(reference):
    return [f"{name}-{reference}" for name in NINETEEN if name != reference]


def run(paths, cleaning=None, **reading):
    return ingest(cohort_of(paths), Reading(**reading), cleaning or Cleaning(), paths[0].parent / "cache")


@pytest.mark.parametrize("links", [["A2-A1"], ["A1-A2"], ["A1-Ref", "A2-Ref"], ["Cz-A2"]])
@pytest.mark.parametrize("cleaning", [Cleaning(), NATIVE])
def test_each_sides_ear_becomes_linked_ears(tmp_path, links, cleaning):
    plain = cleaned(save(tmp_path / "plain.set", against("LE")), cleaning=cleaning)
    result = cleaned(save(tmp_path / "a.set", OWN_EAR + links), cleaning=cleaning)
    assert error(result.recording.epochs(), plain.recording.epochs()) < 1e-4
    assert (result.quality["reference"], result.quality["notes"]) == ("A1 and A2", "")
    assert result.recording.marks != plain.recording.marks


def test_a_dead_electrode_is_not_hidden_by_the_rebuilt_reference(tmp_path):
    assert cleaned(save(tmp_path / "a.set", [*OWN_EAR, "A2-A1"], F4=0)).quality["interpolated"] == "F4"


def test_references_in_brainvisions_own_field(tmp_path):
    path = save(tmp_path / "a.vhdr", [*OWN_EAR, "A2-A1"])
    path.write_bytes(path.read_bytes().replace(b"-A1,,", b",A1,").replace(b"-A2,,", b",A2,"))
    assert error(epochs_of(path), epochs_of(save(tmp_path / "plain.set", against("LE")))) < 1e-4


def test_names_references_and_marks_that_are_only_in_channels_tsv(tmp_path):
    labels = [*OWN_EAR, "A2-A1"]
    for number in (0, 1):
        (eeg := tmp_path / f"sub-{number}/eeg").mkdir(parents=True)
        at = potentials(number)
        data = np.array([at[a] - at[b] for a, b in (label.split("-") for label in labels)])
        write(eeg / f"sub-{number}_task-rest_eeg.vhdr", data, [f"EEG{n:03}" for n in range(20)])
        rows = [f"{label.replace('-', chr(9))}\t{'bad' if number and 'O1' in label else 'good'}\n" for label in labels]
        (eeg / f"sub-{number}_task-rest_channels.tsv").write_text("name\treference\tstatus\n" + "".join(rows))
    (tmp_path / "participants.tsv").write_text("participant_id\tdiagnosis\nsub-0\t0\nsub-1\t1\n")
    settings = DataSettings(path=str(tmp_path))
    result = ingest(read_cohort(settings, tmp_path), settings, Cleaning(), tmp_path / "cache")
    assert error(result.data.recordings["sub-0"][0].epochs(), epochs_of(save(tmp_path / "a.set", against("LE")))) < 1e-4
    assert result.recordings.interpolated.tolist() == ["", "O1"]


def test_references_that_nothing_ties_together_are_reported(tmp_path):
    result = run([save(tmp_path / "a.edf", OWN_EAR), save(tmp_path / "b.edf", against("LE"), 1)])
    assert ["different references" in note for note in result.recordings.notes] == [True, False]
    assert result.data.covariates["recorded_reference"].tolist() == ["A1+A2", "linked_ears"]
    (note,) = recording_notes(result.recordings)
    assert note.startswith("In 1 of 2 recordings")


@pytest.mark.parametrize(
    ("left", "right", "stated"),
    [("LM", "RM", "M1 and M2"), ("LE", "RE", "A1 and A2"), ("Ref1", "Ref2", "Ref1 and Ref2")],
)
def test_other_names_for_two_references_are_reported(tmp_path, left, right, stated):
    labels = [label.replace("A1", left).replace("A2", right) for label in OWN_EAR]
    quality = cleaned(write(tmp_path / "a.set", brain(0, 12, channels=NINETEEN), labels)).quality
    assert quality["reference"] == stated and "different references" in quality["notes"]


def test_an_unstored_reference_is_zero_however_many_files_lack_it(tmp_path):
    paths = [save(tmp_path / f"{seed}.set", against("Cz" if seed else "LE"), seed) for seed in range(5)]
    result = run(paths)
    assert set(result.data.signal.ch_names) == set(NINETEEN) and set(result.recordings.interpolated) == {""}
    expected = epochs_of(save(tmp_path / "whole.set", against("LE"), 1))
    assert error(result.data.recordings["1"][0].epochs(), expected) < 1e-4


@pytest.mark.parametrize("sites", [("F3", "F4"), ("F3", "F4", "P3", "P4")])
def test_few_channels_keep_their_asymmetry(tmp_path, sites):
    paths = [tmp_path / f"{seed}.set" for seed in range(2)]
    for seed, path in enumerate(paths):
        data = np.random.default_rng(seed).normal(0, 10, (len(sites), 40 * 256))
        write(path, data * np.resize([1, 2], len(sites))[:, None], sites)
    features = FeatureSet(families=(ASYMMETRY,), statistics=("mean",))
    data = run(paths).data
    table = features.fit(data, 0).table(data).filter(like="F4-F3")
    assert data.signal.reference == "native"
    assert table.to_numpy() == pytest.approx(np.log(4), abs=0.3) and table.size == 2
    averaged = run(paths, Cleaning(reference="average")).data
    assert averaged.signal.reference == "average"
    assert averaged.recordings["0"][0].marks != data.recordings["0"][0].marks
    if len(sites) == 2:
        with pytest.raises(UserError, match="mirror images"):
            features.check(averaged.signal)


def test_one_channel_cannot_be_averaged(tmp_path):
    cohort = cohort_of([save(tmp_path / "a.edf", ["O1-LE"])])
    assert plan_signal(cohort, Reading(), Cleaning()).reference == "native"
    with pytest.raises(UserError, match=r"cleaning\.reference"):
        plan_signal(cohort, Reading(), Cleaning(reference="average"))


def test_a_bipolar_cohort_is_a_study_on_its_pairs(tmp_path, caplog):
    turned = ["-".join(pair.split("-")[::-1]) for pair in BANANA]
    montages = [BANANA, [*BANANA[::-1], "P7-T7"], BANANA[1:], turned, against("LE")]
    paths = [save(tmp_path / f"{seed}.set", labels, seed) for seed, labels in enumerate(montages)]
    data = run(paths, Cleaning(ica=Ica())).data
    assert {frozenset(name.split("-")) for name in data.signal.ch_names} == {frozenset(p.split("-")) for p in BANANA}
    assert data.signal.is_bipolar and "left out" in caplog.text
    for seed in range(5):
        at = potentials(seed)
        rows = np.array([at[a] - at[b] for a, b in (name.split("-") for name in data.signal.ch_names)])
        plain = write(tmp_path / f"plain{seed}.set", rows, NINETEEN[:18])
        expected = epochs_of(plain, Reading(channels=NINETEEN[:18]), NATIVE)
        assert error(data.recordings[str(seed)][0].epochs(), expected) < 1e-4


def test_features_of_pairs(tmp_path):
    data = run([save(tmp_path / f"{seed}.set", BANANA, seed) for seed in range(2)]).data
    features = FeatureSet(families=(ASYMMETRY, Microstates(), Connectivity(measures=("coherence",))))
    table = features.fit(data, 0).table(data)
    assert table.filter(like="microstate").isna().all(axis=None)
    assert table.filter(like="Fp2-F8-Fp1-F7").notna().all(axis=None) and table.filter(like="Fp2-F8-Fp1-F7").size
    scalp = Regions(data.signal)
    assert len(scalp.pairs) == 8 and scalp.find("F3") is None


def test_pairs_are_never_taken_for_electrodes(tmp_path):
    paths = [save(tmp_path / f"{seed}.set", against("LE") if seed else BANANA, seed) for seed in range(3)]
    assert "bipolar pairs" in run(paths).recordings.reason[0]
    assert len(run(paths, channels=("Fp1-F7", "F7-T3")).data) == 3
    with pytest.raises(UserError, match="difference of two electrodes"):
        run(paths[:1], channel_map={"Fp1-F7": "Fp1"})
    with pytest.raises(RecordingError, match="cannot be interpolated"):
        epochs_of(save(tmp_path / "dead.set", BANANA, Fz=0))
