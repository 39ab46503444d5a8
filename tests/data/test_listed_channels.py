"""A header and a channels.tsv that disagree."""

import pytest

from eegdx.data.reading import Reading
from eegdx.data.reading.listed_channels import disagreement
from tests.datasets import NINETEEN
from tests.recordings import brain, cleaned, write

HEADER = ["EEG Fp1-REF", "EEG T3-REF", "EEG Cz-REF", "EEG O2-REF", "ECG"]


@pytest.mark.parametrize(
    ("listed", "note"),
    [
        ("", ""),
        ("FP1 T7 Cz O2", ""),
        ("EEG001 EEG002 EEG003 EEG004 EEG005", ""),
        ("O2 T3 Cz Fp1 ECG", "The header and channels.tsv swap Fp1 and O2."),
        ("Cz Fp1 O2 T3", "The header and channels.tsv have Fp1, T7, Cz, O2 in different places."),
        ("Fp1 T3 Cz O1", "O2 only in the header, and O1 only in channels.tsv."),
        ("Fp1 T3 Cz", "O2 only in the header, and none only in channels.tsv."),
    ],
)
def test_only_other_electrodes_or_another_order_are_a_disagreement(listed, note):
    said = disagreement(HEADER, listed.split(), Reading())
    assert note in said
    assert bool(said) == bool(note)


def test_the_recording_carries_the_note(tmp_path):
    path = write(tmp_path / "a.edf", brain(channels=NINETEEN), NINETEEN)
    swapped = [{"Fp1": "O2", "O2": "Fp1"}.get(name, name) for name in NINETEEN]
    for listed in (swapped, NINETEEN):
        notes = cleaned(path, stated_channels=tuple((name, "") for name in listed)).quality["notes"]
        assert ("swap Fp1 and O2" in notes) == (listed is swapped)
