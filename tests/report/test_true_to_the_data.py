"""A class's colour, the number of alpha peaks, the stated condition, and what MNE is told of the epochs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import eegdx
from eegdx.analyses.markers.demographics import Demographics
from eegdx.assessment.description import description_of
from eegdx.data.target import Target
from eegdx.report.sections.eeg import eeg_section
from eegdx.study.signals import mne_epochs
from tests.datasets import make_dataset
from tests.report.test_people import recordings
from tests.report.test_small_cells import write_cohort

TARGET = Target("diagnosis", "classification", ("healthy", "depressed"))
"""Controls come first, which is not the order of the alphabet."""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), 16, target=TARGET, n_epochs=3)


@pytest.fixture(scope="module")
def blocks(data):
    table = recordings(*((f"s{n}", TARGET.classes[n % 2], None) for n in range(16)))
    table["alpha_peak"] = [np.nan if n in (1, 3) else 9 + n / 10 for n in range(16)]
    section = eeg_section(table, description_of(data, (), {}), TARGET, data.signal)
    return {block.name: block for block in section.blocks[1:]}


def test_a_class_has_one_colour_in_every_figure(data, blocks):
    lines = blocks["spectra"].figure.axes[0].lines
    expected = {line.get_label().split()[0]: to_hex(line.get_color()) for line in lines}
    assert len(set(expected.values())) == 2
    demographics = Demographics(columns=("age",)).run(SimpleNamespace(data=data), None).blocks[1]
    for ax in (blocks["quality_by_class"].figure.axes[0], demographics.figure.axes[1]):
        names = [tick.get_text().split()[0] for tick in ax.get_xticklabels()]
        assert dict(zip(names, (to_hex(each.get_facecolor()[0]) for each in ax.collections), strict=True)) == expected


def test_the_alpha_peak_counts_only_those_who_have_one(blocks):
    table = blocks["quality"].data.set_index("Class")
    assert table["Subjects with an alpha peak"].to_dict() == {"healthy": 8, "depressed": 6}
    assert table["Alpha peak (Hz)"]["depressed"] == 10
    ticks = [tick.get_text() for tick in blocks["quality_by_class"].figure.axes[0].get_xticklabels()]
    assert ticks == ["healthy\n(n = 8)", "depressed\n(n = 6)"]


@pytest.mark.parametrize(("reference", "is_custom"), [("average", True), ("bipolar", True), ("native", False)])
def test_mne_is_told_the_band_and_the_reference_and_no_invented_times(data, reference, is_custom):
    epochs = mne_epochs(replace(data, signal=replace(data.signal, reference=reference)), "s001")
    assert (epochs.info["highpass"], epochs.info["lowpass"]) == (1, 45)
    assert bool(epochs.info["custom_ref_applied"]) == is_custom
    assert epochs.events[:, 0].tolist() == [0, 1, 2] and "not times" in epochs.info["description"]


@pytest.mark.parametrize(("is_stated", "conditions"), [(True, []), (False, []), (False, ["eyes_closed"])])
def test_the_methods_name_only_a_stated_condition(tmp_path, is_stated, conditions):
    table = pd.read_csv(path := write_cohort(tmp_path / "cohort", 10, 0))
    if not is_stated:
        for number, name in enumerate(table.path):
            (path.parent / name).rename(path.parent / f"{number}.edf")
        table.assign(path=[f"{n}.edf" for n in table.index]).drop(columns="condition").to_csv(path, index=False)
    places = {"data.path": str(path), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache")}
    study = eegdx.audit("starter/trees", places, {"data.conditions": conditions, "workers": 1})
    html = (study.path / "report.html").read_text()
    assert ("(eyes closed)" in html) == is_stated and "(rest)" not in html
    assert ("did not state the condition" in html) != is_stated
