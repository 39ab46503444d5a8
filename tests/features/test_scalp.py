from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.features.regions import LOBES, Regions
from tests.datasets import NINETEEN, make_signal
from tests.features.signals import SIGNAL, dense_signal

TEN_TWENTY = {
    "frontal": {"Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8"},
    "central": {"C3", "Cz", "C4"},
    "temporal": {"T7", "T8", "P7", "P8"},
    "parietal": {"P3", "Pz", "P4"},
    "occipital": {"O1", "O2"},
}
PAIRS = {"Fp2": "Fp1", "F8": "F7", "F4": "F3", "T8": "T7", "C4": "C3", "P8": "P7", "P4": "P3", "O2": "O1"}


def lobes(scalp):
    return {lobe: {scalp.names[channel] for channel in scalp.regions[lobe]} for lobe in LOBES}


def pairs(scalp):
    return {scalp.names[right]: scalp.names[left] for right, left in scalp.pairs}


@pytest.mark.parametrize("montage", ["colin27_1020", "biosemi64", "easycap-M1"])
def test_the_10_20_system_in_any_head_frame(montage):
    scalp = Regions(make_signal(NINETEEN, montage=montage))
    assert lobes(scalp) == TEN_TWENTY
    assert pairs(scalp) == PAIRS


@given(st.lists(st.integers(0, 18), min_size=1, unique=True))
def test_positions_alone_place_any_subset_in_any_order(chosen):
    positions = tuple(SIGNAL.positions[channel] for channel in chosen)
    scalp = Regions(replace(SIGNAL, ch_names=tuple(f"x{NINETEEN[channel]}" for channel in chosen), positions=positions))
    assert lobes(scalp) == {lobe: {f"x{n}" for n in names} & set(scalp.names) for lobe, names in TEN_TWENTY.items()}
    assert pairs(scalp) == {f"x{r}": f"x{k}" for r, k in PAIRS.items() if {f"x{r}", f"x{k}"} <= set(scalp.names)}


def test_the_129_channel_net():
    scalp = Regions(dense_signal())
    landmarks = {"frontal": "E11", "central": "E36", "temporal": "E45", "parietal": "E62", "occipital": "E75"}
    assert all(electrode in lobes(scalp)[lobe] for lobe, electrode in landmarks.items())
    assert sum(len(scalp.regions[region]) for region in (*LOBES, "mastoid")) == 129
    assert len(scalp.pairs) == 59
    assert pairs(scalp)["E83"] == "E70"
    assert [scalp.names[scalp.find(site)] for site in ("Fp1", "F3", "C3", "O2")] == ["E22", "E24", "E36", "E83"]


def test_names_that_only_look_like_10_10_sites_are_not_trusted():
    scalp = Regions(dense_signal("biosemi128"))
    assert "A1" in lobes(scalp)["central"]  # The vertex, not the left ear.


def test_a_distant_electrode_does_not_stand_in():
    assert Regions(SIGNAL).find("CP5") is None
