import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from eegdx.core.tasks import run_here
from eegdx.data.audit import audit
from eegdx.data.cleaning import Cleaning
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.layouts.listing import NO_FILE, NO_ROW
from eegdx.data.settings import DataSettings
from eegdx.data.variables import MEASURED
from tests import layouts
from tests.recordings import copies

PARADIGMS = ("eyes_closed", "eyes_open", "movie", "surround_suppression")
NET = layouts.EGI[:-1:8]


def ingested(path, cache, **settings):
    settings = DataSettings(path=str(path), **settings)
    cohort = read_cohort(settings, cache)
    return cohort, ingest(cohort, settings, Cleaning(), cache, run_here)


def frequencies(recording, sfreq):
    """The strongest frequency of each epoch."""
    epochs = recording.epochs()
    return np.fft.rfftfreq(epochs.shape[-1], 1 / sfreq)[np.abs(np.fft.rfft(epochs)).sum(1).argmax(1)]


def marked_signal(n_channels, seconds, stretches, seed):
    """30 Hz throughout, but for the stretches, which are (start, stop, frequency)."""
    times, rng = np.arange(seconds * 100) / 100, np.random.default_rng(seed)
    hertz = np.full(len(times), 30.0)
    for start, stop, frequency in stretches:
        hertz[(times >= start) & (times < stop)] = frequency
    return rng.normal(0, 8, (n_channels, 1)) * np.sin(2 * np.pi * hertz * times) + rng.normal(
        0, 4, (n_channels, len(times))
    )


def test_mumtaz_names(touch, read):
    names = ("H S1 EC", "MDD S1  EC", "MDD S1 TASK", "H S15 EC", "6921143_H S15 EO", "6921959_H S15 EO", "MDD S2 EO")
    folder = touch(*(f"m/{name}.edf" for name in (*names, "H S1 EO copy"))) / "m"
    cohort = read(folder)
    assert (cohort.labels.to_dict(), cohort.target.classes) == ({"H S1": 0, "H S15": 0, "MDD S1": 1}, ("H", "MDD"))
    assert [each.path.stem for each in cohort.exclusions] == ["H S1 EO copy", "MDD S2 EO"]
    assert [each.subject for each in read(folder, conditions=("eyes_open",)).recordings] == ["H S15", "H S15", "MDD S2"]
    (folder / "ages.csv").write_text("subject,age\nH S1,30\nMDD S1,40\n")
    np.testing.assert_array_equal(read(folder, table=str(folder / "ages.csv")).subjects["age"], [30, np.nan, 40])


def test_the_mumtaz_and_headset_layouts_give_named_channels(tmp_path):
    _, mumtaz = ingested(layouts.write_mumtaz(tmp_path / "m", subjects=2), tmp_path / "cache")
    assert set(mumtaz.data.signal.ch_names) == set(layouts.TEN_TWENTY)
    table = layouts.write_headset(tmp_path / "h", subjects=2)
    cohort, headset = ingested(table, tmp_path / "cache", channel_map=layouts.HEADSET_MAP)
    assert (set(headset.data.signal.ch_names), len(headset.data), cohort.simulated) == (set(layouts.HEADSET), 2, True)


@pytest.mark.parametrize("version", [2, 3])
def test_tdbrain_with_its_quirks(version, tmp_path, read):
    folder = layouts.write_tdbrain(
        tmp_path / "td", version, subjects=5, classes=layouts.TDBRAIN_CLASSES, seconds=12, blinks=0
    )
    assert [each.session for each in read(folder).recordings if each.subject == "sub-19680001"] == ["1"]
    everyone = read(folder, visits="all")
    assert everyone.target.classes == ("HEALTHY", "ADHD", "MDD", "MDD/ADHD", "OCD", "SMC")
    assert {each.subject[-1]: each.reason for each in everyone.exclusions} == {
        "1": "The table gives no diagnosis.",
        "2": "The table gives no diagnosis.",
        "4": NO_FILE,
        "5": NO_ROW,
    }
    assert Counter(each.subject for each in everyone.recordings).most_common(2) == [
        ("sub-19680001", 2),
        ("sub-19680002", 1),
    ]

    select = {"sessID": 1, "DISC/REP": "DISCOVERY", "indication": layouts.TDBRAIN_CLASSES}
    both = ("eyes_closed", "eyes_open")
    cohort, result = ingested(folder, tmp_path / "cache", select=select, conditions=both, confounds=("age",))
    people = layouts.draw_people(layouts.small(subjects=5, classes=layouts.TDBRAIN_CLASSES))
    assert [cohort.target.classes[label] for label in cohort.labels] == [
        layouts.TDBRAIN_CLASSES[p.group] for p in people
    ]
    np.testing.assert_allclose(cohort.subjects["age"], [*(person.age for person in people[:-1]), np.nan])
    assert set(result.data.signal.ch_names) == set(layouts.TDBRAIN)
    # Neither the offsets of millivolts nor the zeros at the end cost an epoch.
    assert [each.n_epochs for found in result.data.recordings.values() for each in found] == [6] * 10
    assert cohort.simulated


def test_a_tdbrain_visit_with_two_labels_costs_that_visit(touch, read):
    folder = touch(*(f"td/data/sub-{i}/ses-1/eeg/sub-{i}_ses-1_task-restEC_eeg.vhdr" for i in (1, 2, 3))) / "td"
    rows = "sub-1\tMDD\t1\nsub-2\tHEALTHY\t1\nsub-3\tMDD\t1\nsub-3\tMDD/ADHD\t1\n"
    (folder / "TDBRAIN_participants_V2.tsv").write_text(f"participants_ID\tindication\tsessID\n{rows}")
    for path in (folder, folder / "data"):
        cohort = read(path, select={"diagnosis": ("MDD", "HEALTHY")})
        assert list(cohort.labels.index) == ["sub-1", "sub-2"]
        assert [each.reason for each in cohort.exclusions] == [
            "The table lists this visit twice, with different labels."
        ]


def test_generated_hbn_releases_and_pearl(tmp_path, read):
    folder = layouts.write_hbn(tmp_path / "hbn", subjects=4, seconds=10, channels=NET)
    cohort = read(folder, target="p_factor", conditions=PARADIGMS)
    assert {each.condition: each.spans for each in cohort.recordings} == {
        "eyes_closed": ((6, 11), (16, 21)),
        "eyes_open": ((1, 6), (11, 16), (21, 22)),
        "movie": ((1, 11),),
        "surround_suppression": ((1, 11),),
    }
    assert (len(cohort.recordings), cohort.exclusions, cohort.simulated) == (16, (), True)
    assert {each.line_freq for each in cohort.recordings} == {60}
    cohort = read(layouts.write_pearl(tmp_path / "pearl", subjects=2, seconds=10), target="BDI", task="regression")
    assert [each.spans for each in cohort.recordings] == [((12, 22),), ((12, pytest.approx(373.3)),)]


def test_real_hbn_tables_cut_the_right_seconds(real_data, tmp_path):
    folder = shutil.copytree(real_data / "hbn", tmp_path / "hbn", copy_function=shutil.copyfile)
    for seed, table in enumerate(sorted(folder.glob("sub-*/eeg/*_events.tsv"))):
        table.parent.chmod(0o755)
        events = pd.read_csv(table, sep="\t")
        onsets = events.groupby("value")["onset"].apply(list)
        stretches = [(onset, onset + 40, 8) for onset in onsets.get("instructed_toCloseEyes", [])]
        stretches += [(onset, onset + 20, 12) for onset in onsets.get("instructed_toOpenEyes", [])[:5]]
        stretches += [(onset, onset + 4.5, 12) for onset in onsets.get("instructed_toOpenEyes", [])[5:]]
        stretches += [(onset, onsets["video_stop"][0], 16) for onset in onsets.get("video_start", [])]
        stretches += [(onset, onsets["stim_ON"][-1] + 2.4, 20) for onset in onsets.get("surroundSuppB1_start", [])]
        signal = marked_signal(len(NET), int(events["onset"].max()) + 30, stretches, seed)
        layouts.write_set(table.with_name(table.name.replace("events.tsv", "eeg.set")), signal, NET, 100)

    cohort, result = ingested(folder, tmp_path / "cache", target="p_factor", task="regression", conditions=PARADIGMS)
    assert cohort.labels.to_dict() == {"sub-NDARAC904DMU": -0.603, "sub-NDARAG143ARJ": -0.258}
    assert len({each.subject for each in cohort.exclusions}) == 134
    expected = dict(zip(PARADIGMS, [(8, 200), (12, 104.5), (16, 170.5), (20, 220)], strict=True))
    for recording in cohort.recordings:
        assert np.diff(recording.spans).sum() == pytest.approx(expected[recording.condition][1], abs=0.1)
    for recording in (each for found in result.data.recordings.values() for each in found):
        frequency, seconds = expected[recording.condition]
        assert set(frequencies(recording, result.data.signal.sfreq)) == {frequency}
        assert seconds - 12 < 2 * recording.n_epochs <= seconds


def test_real_pearl_tables_cut_the_right_seconds(real_data, tmp_path):
    folder = shutil.copytree(real_data / "pearl", tmp_path / "pearl", copy_function=shutil.copyfile)
    starts = {
        "sub-01": (23.324, 276.068),
        "sub-02": (14.93, 267.091),
        "sub-19": (36.12, 291.614),
        "sub-78": (6.066, 261.41),
    }
    for seed, (subject, (opened, closed)) in enumerate(starts.items()):
        (folder / subject / "eeg").chmod(0o755)
        signal = marked_signal(8, 700, [(opened, opened + 241.4, 12), (closed, closed + 361.3, 8)], seed)
        layouts.write_brainvision(
            folder / subject / "eeg" / f"{subject}_task-rest_eeg.vhdr", signal, layouts.HEADSET, 100
        )

    both = ("eyes_closed", "eyes_open")
    cohort, result = ingested(folder, tmp_path / "cache", target="BDI", task="regression", conditions=both)
    assert list(cohort.labels.index) == list(starts)
    assert list(cohort.labels[:2]) == [16, 8]
    for recording in (each for found in result.data.recordings.values() for each in found):
        expected = {"eyes_closed": ({8}, 180), "eyes_open": ({12}, 120)}[recording.condition]
        assert (set(frequencies(recording, result.data.signal.sfreq)), recording.n_epochs) == expected


@pytest.mark.slow
def test_the_audit_of_the_real_mumtaz_cohort(real_data, tmp_path):
    cohort, result = ingested(real_data / "mumtaz", tmp_path)
    assert (len(cohort.labels), len(cohort.exclusions), len(result.data), cohort.simulated) == (56, 7, 54, False)
    lost = result.recordings.query("reason.str.contains('no eyes_closed')")
    assert list(lost.label) == [subject.split()[0] for subject in lost.subject]
    assert copies(result) == {"H S30": "H S27", "MDD S34": "MDD S33"}
    report = audit(result.data.covariates[list(MEASURED)], result.data.labels, cohort.target, 0).set_index("variable")
    assert report["flagged"][["recording_date", "n_channels"]].all()
