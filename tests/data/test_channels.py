from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.data.channels import TEN_FIVE, electrode_positions, montage_names, name_channels
from eegdx.data.reading import Reading
from eegdx.data.reading.source import Channel
from tests.datasets import NINETEEN

OLD = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
SCALP = [name for name in montage_names(TEN_FIVE).values() if name not in (*OLD.values(), "A1", "A2", "M1", "M2")]
electrodes = st.sampled_from(SCALP) | st.sampled_from(NINETEEN)


def names(labels, not_eeg=(), **settings):
    return name_channels([Channel(label, "uV", 256) for label in labels], Reading(**settings), not_eeg)[1]


@st.composite
def spellings(draw):
    name = draw(electrodes)
    prefix = draw(st.sampled_from(["", "EEG ", "EEG-", "EEG_", " "]))
    suffix = draw(st.sampled_from(["", "-REF", "-Ref", "-LE", "-A1", "-M2", "-A1A2", " - AVG", ":Ref", ".", "..", " "]))
    case = draw(st.sampled_from([str, str.upper, str.lower]))
    return name, case(prefix + (OLD.get(name, name) if draw(st.booleans()) else name) + suffix)


@given(st.lists(spellings(), min_size=1, max_size=12))
def test_every_spelling_gives_the_electrode(spelt):
    assert names([label for _, label in spelt]) == [name for name, _ in spelt]


@given(electrodes, electrodes, st.sampled_from(["", "EEG "]), st.sampled_from(["-", " - ", ":", "/", "_"]))
def test_a_bipolar_pair_is_no_electrode(first, second, prefix, dash):
    assert names([f"{prefix}{first}{dash}{second}", "Cz"]) == [None, "Cz"]


@given(st.lists(st.text(max_size=16), max_size=8))
def test_any_text_gives_a_known_electrode_or_none(labels):
    found = names(labels, montage=TEN_FIVE)
    assert len(found) == len(labels)
    assert set(found) <= {None, *montage_names(TEN_FIVE).values()}


@given(st.permutations([*NINETEEN, "ECG", "EXG1", "Fp1-F7"]))
def test_order_changes_no_name(labels):
    assert names(labels) == [label if label in NINETEEN else None for label in labels]


def test_the_double_banana_has_no_electrode_but_a_shared_reference_does():
    chains = ["Fp1 F7 T3 T5 O1", "Fp2 F8 T4 T6 O2", "Fp1 F3 C3 P3 O1", "Fp2 F4 C4 P4 O2", "Fz Cz Pz"]
    pairs = [f"{a}-{b}" for chain in chains for a, b in pairwise(chain.split())]
    assert set(names(pairs)) == {None}
    assert names(["Fp1-Cz", "Fp2-Cz", "O1-Cz", "O2-Cz", "Fp1-F7"]) == ["Fp1", "Fp2", "O1", "O2", None]


@pytest.mark.parametrize(
    "label", ["ECG", "EXG1", "Erg1", "EEG A2-A1", "EEG 23A-23R", "EOG Fp1", "Status", "EEG_1", "E1"]
)
def test_what_is_not_an_electrode_is_left_out(label):
    assert names(["O1", "O2", label]) == ["O1", "O2", None]


def test_the_map_and_the_cohorts_types_decide():
    mapping = {"EEG_1": "Fp1", "eeg_2": "t3", "O1": "ignore"}
    assert names(["EEG_1", "EEG_2", "O1", "O2", "Cz"], ["O2"], channel_map=mapping) == ["Fp1", "T7", None, None, "Cz"]


def test_lettered_banks_are_not_taken_for_ten_twenty_names():
    labels = [f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)]
    assert set(names(labels)) == {None}
    assert names(labels, montage="biosemi128") == labels


@pytest.mark.parametrize("vertex", ["Cz", "E129", "VREF"])
def test_egi_nets_get_their_own_positions(vertex):
    channels = [Channel(label, "uV", 500) for label in (*(f"E{number}" for number in range(1, 129)), vertex)]
    montage, found = name_channels(channels, Reading())
    positions = dict(zip(found, np.array(electrode_positions(tuple(found), montage)), strict=True))
    # EGI's equivalents: E11 is Fz, E75 Oz, E45 T7 and E108 T8.
    assert np.abs(positions["Cz"][:2]).max() < 0.02 < 0.1 < positions["Cz"][2]
    assert positions["E11"][1] > 0.07 and positions["E75"][1] < -0.07
    assert positions["E45"][0] < -0.06 and positions["E108"][0] > 0.06
