"""The pages that show the researcher every recording."""

import io
import re
import shutil
from base64 import b64decode

import mne
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import eegdx
from eegdx.core.io.ledger import LEDGER
from eegdx.data.cleaning import Cleaning, Ica
from eegdx.data.cleaning.excerpt import RATE, SECONDS, Component, Excerpt
from eegdx.data.montages import electrode_positions
from eegdx.data.reading import Reading
from eegdx.data.review.record import REASON
from eegdx.data.simulation.folder import write_edf
from eegdx.data.store import SignalInfo
from eegdx.data.variables import FAULTS
from eegdx.report.individual.recordings import PER_PAGE, Inspection
from eegdx.report.sections.flow import flow_blocks
from eegdx.screening.appearance import measured
from eegdx.screening.unusual import unusualness, with_unusualness
from tests.datasets import BINARY, EIGHT, NINETEEN, make_dataset
from tests.layouts import write_table
from tests.recordings import blinks, brain, cleaned, write


@pytest.mark.parametrize("seed", range(3))
def test_each_planted_fault_ranks_above_all_sound_recordings_and_is_named(seed):
    rng = np.random.default_rng(seed)
    level = rng.normal(0, 2, (60, 1))
    spectra, power = level + rng.normal(0, 1.5, (60, 44)), level[..., None] + rng.normal(0, 1.5, (60, 8, 5))
    rejected, interpolated = rng.uniform(0, 0.1, 60), rng.integers(0, 2, 60)
    spectra[0], power[0] = spectra[0] - 20, power[0] - 20
    spectra[1, 30:] += 12
    power[2, 3] += 10
    rejected[3], interpolated[4] = 0.7, 7
    found = unusualness(spectra, power, EIGHT, rejected, interpolated)
    assert found.z[:5].min() > found.z[5:].max()
    assert [measure.split()[-1] for measure in found.measure[:5]] == [
        "amplitude",
        "spectrum",
        "F8",
        "rejected",
        "channels",
    ]


def heights(path):
    start, steps = re.fullmatch(r"M0 (-?\d+)l(.*)", path).groups()
    return int(start) + np.cumsum([0, *map(int, re.findall(r"-?\d+", steps)[1::2])])


def test_audit_draws_the_files_own_signal_with_the_excluded_and_the_unusual_first(tmp_path):
    cohort = write_table(tmp_path / "cohort", subjects=8, blinks=0, channels=EIGHT, conditions=("eyes_closed",))
    signals = {}
    for subject, factors in {"p03": 0.2, "p06": np.c_[[1, 1, 1, 0, 0, 0, 0, 0]]}.items():
        raw = mne.io.read_raw_edf(path := cohort.parent / f"{subject}_eyes_closed.edf", verbose="error")
        signals[subject] = raw.get_data(units="uV") * factors
        write_edf(path, signals[subject], EIGHT, 128, raw.info["meas_date"])
    options = {"data.path": str(cohort), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache"), "workers": 1}
    page = eegdx.audit(options).path / "private/recordings.html"
    cards = (html := page.read_text()).split("<article")[1:]
    codes = pd.read_csv(tmp_path / "study/recordings.csv").set_index("subject").review_code
    assert len(cards) == 8 and f"1. {codes.p06}" in cards[0] and f"2. {codes.p03}" in cards[1]
    assert "Before cleaning" in cards[0] and "After cleaning" not in cards[0] and 'class="bad"' in cards[0]
    assert "unusual in its overall amplitude" in cards[1] and cards[1].count("<polyline") == 3
    before, after, _ = map(heights, re.findall(r'>O1</text><path d="(.*?)"', cards[1]))
    middle = signals["p03"][:, 8 * 128 : 12 * 128]
    scale = float(re.search(r"Before cleaning, ([\d.]+) µV", cards[1])[1])
    assert (before.mean() - before) * scale / 60 == pytest.approx(middle[6] - middle[6].mean(), abs=scale / 60)
    assert np.corrcoef(-after, middle[6] - middle.mean(axis=0))[0, 1] > 0.8

    # A copy without hidden files, and a cache that has lost its excerpts, give the same page.
    shutil.rmtree(tmp_path / "study" / LEDGER)
    for path in (tmp_path / "cache").rglob("epochs.npy"):
        path.with_name("excerpt.npz").unlink()
    eegdx.audit(options)
    assert page.read_text() == html

    pd.read_csv(cohort).head(7).to_csv(cohort, index=False)
    eegdx.fit("starter/trees", options, {"features.preset": "band_power", "split.folds": 2, "analyses.confounds": None})
    assert not page.exists()


@pytest.mark.parametrize("count", [PER_PAGE + 10, pytest.param(2000, marks=pytest.mark.slow)])
def test_many_recordings_give_small_pages_and_one_list_that_leads_to_each(count, tmp_path):
    data, rng = make_dataset(tmp_path, 4, n_epochs=2), np.random.default_rng(0)
    measures = [measured(own, data.signal) for [own] in data.recordings.values()]
    traces = dict(zip(EIGHT, rng.normal(0, 10, (8, RATE * SECONDS)), strict=True))
    table = pd.DataFrame({"subject": [f"s{n}" for n in range(count + 1)], "status": "used", "condition": ""})
    table = table.assign(n_epochs=8, epochs_rejected=rng.integers(0, 8, count + 1), channels_interpolated=0)
    table[["label", "session", "path", "reason", "duplicate_of", "interpolated", "components", "notes"]] = ""
    table.loc[[count - 1, count], "status"] = "excluded"
    table["review_code"] = [f"c{n}" for n in range(count)] + [""]
    table.loc[count, "reason"] = "The table gives no diagnosis."
    known = {row: measures[row % 4] for row in range(count)}
    table = with_unusualness(table, known, data.signal)
    shown = {"name": "many", "simulated": True, "signal": data.signal, "recordings": table, "measures": known}
    pages = dict(Inspection(**shown, excerpt=lambda _: Excerpt(before=traces, after=traces)).pages())
    assert max(map(len, pages.values())) < 3_000_000
    cards = {(name, number) for name, html in pages.items() for number in re.findall(r'<article id="(r\d+)', html)}
    assert len(cards) == count and cards == set(re.findall(r'href="([^"]+)#(r\d+)', pages["recordings.html"]))
    assert f"<h3>1. c{count - 1}</h3>" in pages["recordings.html"]
    assert re.search("1 not opened.*The table gives no diagnosis", pages["recordings.html"])


def one_card(excerpt, channels, **cells):
    positions = electrode_positions(tuple(channels), "biosemi64")
    signal = SignalInfo(tuple(channels), positions, 128, 256, (1, 45), ("",))
    row = {"review_code": "c", "status": "used", "n_epochs": 8, "epochs_rejected": 0, "z": np.nan, "notes": ""}
    shown = {"name": "one", "simulated": True, "signal": signal, "measures": {}, "excerpt": lambda _: excerpt}
    inspection = Inspection(recordings=pd.DataFrame([row | {"reason": "", "condition": None} | cells]), **shown)
    return dict(inspection.pages())["recordings.html"].split("<article")[1]


def test_a_dense_cap_shows_every_channel_that_a_note_names():
    channels = mne.channels.make_standard_montage("biosemi64").ch_names
    traces = dict(zip(channels, np.random.default_rng(0).normal(0, 10, (64, 32)), strict=True))

    def drawn(bad=(), **cells):
        card = one_card(Excerpt(before=traces, bad_channels=bad), channels, **cells)
        return set(re.findall(r'>(\w+)</text><path(?: class="bad")? d="M0', card))

    usual = drawn()
    unusual, first, second, *bad = [name for name in channels if name not in usual][:10]
    notes = f"{FAULTS['bridged']} Channels: {first}, {second}."
    assert len(usual) == 21
    assert drawn(bad, notes=notes, z=5, measure=f"power at {unusual}") == {*usual, unusual, first, second, *bad}


@pytest.mark.slow
def test_cleaning_keeps_the_map_of_the_blinks_that_it_removes(tmp_path):
    planted = blinks(0, 60, 128, NINETEEN)
    data = brain(seconds=60, sfreq=128, channels=NINETEEN, bursts=True) + planted
    result = cleaned(write(tmp_path / "a.set", data, NINETEEN, 128), Reading(channels=NINETEEN), Cleaning(ica=Ica()))
    maps = dict(Excerpt.load(result.recording.folder / "excerpt.npz").components)
    assert abs(np.corrcoef(maps["eye"], planted.max(axis=1))[0, 1]) > 0.99


def test_a_removed_component_is_drawn_where_it_lies():
    channels = ("Fp1", "Fp2", "C3", "C4", "O1", "O2")
    blink = Component("eye", np.array([-5.0, -5, 0, 0, 1, 1]))
    card = one_card(Excerpt(before={"Fp1": np.zeros(8)}, components=[blink]), channels)
    picture = np.array(Image.open(io.BytesIO(b64decode(re.search(r'base64,(.*?)"', card)[1]))), int)
    redness = picture[..., 0] - picture[..., 2]
    assert ">eye</text>" in card and redness[6, 32] > 100 and redness[58, 32] < 0


@pytest.mark.parametrize(
    ("patients", "controls", "others", "expected"),
    [(6, 5, 0, [5, 6, 11]), (6, 0, 0, [0, 6, 6]), (6, 2, 0, [8]), (6, 5, 1, [11]), (0, 0, 1, [0, 0, 0])],
)
def test_manual_exclusions_are_counted_by_class_unless_that_tells_of_a_few(patients, controls, others, expected):
    rows = [("patient", REASON)] * patients + [("control", REASON)] * controls + [("control", "Flat.")] * others
    table = pd.DataFrame(rows + [("patient", ""), ("control", "")] * 9, columns=["label", "reason"])
    status = np.where(table.reason == "", "used", "excluded")
    table = table.assign(subject=table.index.astype(str), path="a.edf", status=status, review="")
    counts = flow_blocks(table, BINARY)[-1]
    assert counts.name == "review" and list(counts.data.Recordings) == expected
