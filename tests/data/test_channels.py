from itertools import pairwise

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.data.channels import wiring_of
from eegdx.data.montages import TEN_FIVE, electrode_positions, montage_names
from eegdx.data.reading import Reading
from eegdx.data.reading.source import Channel
from tests.datasets import NINETEEN

OLD = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
SCALP = [name for name in montage_names(TEN_FIVE).values() if name not in (*OLD.values(), "A1", "A2", "M1", "M2")]
MAKERS = (" (uV)", "[µV]", "_uV", "_EEG", " Ref", "-Org", "-G2", "-(A1+A2)/2", "-EEG A1", " (forehead)")
electrodes = st.sampled_from(SCALP) | st.sampled_from(NINETEEN)


def names(labels, not_eeg=(), **settings):
    return wiring_of([Channel(label, "uV", 256) for label in labels], Reading(**settings), not_eeg).names


@st.composite
def spellings(draw):
    name = draw(electrodes)
    prefix = draw(st.sampled_from(["", "EEG ", "EEG-", "EEG_", " ", "EEG.", "POL ", "RAW_", "1-", "Ch3 ", "07: "]))
    suffix = draw(
        st.sampled_from(["", "-REF", "-Ref", "-LE", "-A1", "-M2", "-A1A2", " - AVG", ":Ref", ".", "..", " ", *MAKERS])
    )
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


def test_the_double_banana_gives_pairs_and_a_shared_reference_gives_electrodes():
    chains = ["Fp1 F7 T3 T5 O1", "Fp2 F8 T4 T6 O2", "Fp1 F3 C3 P3 O1", "Fp2 F4 C4 P4 O2", "Fz Cz Pz"]
    pairs = [f"{a}-{b}" for chain in chains for a, b in pairwise(chain.split())]
    assert names(pairs)[:4] == ["Fp1-F7", "F7-T7", "T7-P7", "P7-O1"] and all("-" in name for name in names(pairs))
    assert names(["Fp1-Fpz", "Fp2-Fpz"]) == ["Fp1", "Fp2"]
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
    wiring = wiring_of(channels, Reading())
    montage, found = wiring.montage, wiring.names
    positions = dict(zip(found, np.array(electrode_positions(tuple(found), montage)), strict=True))
    # EGI's equivalents: E11 is Fz, E75 Oz, E45 T7 and E108 T8.
    assert np.abs(positions["Cz"][:2]).max() < 0.02 < 0.1 < positions["Cz"][2]
    assert positions["E11"][1] > 0.07 and positions["E75"][1] < -0.07
    assert positions["E45"][0] < -0.06 and positions["E108"][0] > 0.06


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["T3/T7", "T4 (T8)", "T5-P7", "C3A2", "C4 M1"], ["T7", "T8", "P7", "C3", "C4"]),
        (["Unicorn_Fz", "Unicorn_Oz", "Battery"], ["Fz", "Oz", None]),
        (["Fp1-XX", "Fp2-XX"], ["Fp1", "Fp2"]),
        (["AF3", "AF4", "AF3_CQ", "AF4_CQ", "CQ_AF3", "POW.AF3.Theta"], ["AF3", "AF4", None, None, None, None]),
        (["Alpha_TP9", "Alpha_AF7", "Beta_TP9", "Beta_AF7"], [None] * 4),
        (["Fp1", "Fp2", "\u04213", "\u04204", "01", "02"], ["Fp1", "Fp2", "C3", "P4", "O1", "O2"]),
        (["Fp1", "F3", "C3", "A3", "A4", "A5", "A6"], ["Fp1", "F3", "C3", None, None, None, None]),
        (["O1", "O2", "E65"], ["O1", "O2", None]),
    ],
)
def test_makers_labels(labels, expected):
    assert names(labels) == expected


@pytest.mark.parametrize("size", [16, 32, 64])
def test_biosemi_banks_are_the_caps_electrodes_in_order(size):
    labels = [f"{'AB'[number // 32]}{number % 32 + 1}" for number in range(size)]
    cap = mne.channels.make_standard_montage(f"biosemi{size}").ch_names
    assert names([*labels, "EXG1"], montage=f"biosemi{size}") == [*cap, None]
    for montage in (None, "biosemi128"):
        wiring = wiring_of([Channel(label, "uV", 256) for label in labels], Reading(montage=montage))
        assert not any(wiring.names) and f"data.montage to biosemi{size}" in wiring.problem


@pytest.mark.parametrize(("form", "first"), [("EEG {}", 1), ("EEG{:03}", 0), ("{}", 1), ("Ch{}", 1), ("EEG {}-Ref", 1)])
def test_numbered_inputs_of_a_named_net(form, first):
    labels = [form.format(number + first) for number in range(129)]
    assert names(labels, montage="GSN-HydroCel-129") == [*(f"E{number + 1}" for number in range(128)), "Cz"]
    assert not any(names(labels))


@pytest.mark.parametrize(
    ("numbers", "net"),
    [
        (range(1, 33), "GSN-HydroCel-32"),
        (range(1, 34), "GSN-HydroCel-32"),
        (range(1, 61), "GSN-HydroCel-65_1.0"),
        (range(1, 66), "GSN-HydroCel-65_1.0"),
        (range(1, 125), "GSN-HydroCel-129"),
        ([9, 11, 22, 24, 36, 52, 70, 83, 92, 104, 124], "GSN-HydroCel-129"),
        (range(1, 225), "GSN-HydroCel-257"),
        (range(1, 9), None),
        (range(1, 41), None),
        (range(1, 97), None),
        ([5, 10, 35, 39, 60], None),
    ],
)
def test_a_net_is_decided_from_all_its_names_or_asked_for(numbers, net):
    wiring = wiring_of([Channel(f"E{number}", "uV", 256) for number in numbers], Reading())
    assert all(wiring.names) and wiring.montage == net if net else "data.montage" in wiring.remedy
    assert any(wiring.names) == bool(net)
