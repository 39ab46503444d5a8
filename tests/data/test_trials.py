"""Epochs that are locked to events."""

from dataclasses import replace

import edfio
import mne
import numpy as np
import pytest

from eegdx.core.config.settings import parse
from eegdx.core.errors import UserError
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.settings import Rejection
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.reading import scalp
from eegdx.data.review.record import review_sentences
from eegdx.data.settings import Block, DataSettings
from eegdx.data.simulation import Simulation, simulate
from tests.datasets import EIGHT
from tests.recordings import brain, write_brainvision, write_edf, write_fif

SECONDS = 30
WINDOW = [-0.2, 0.8]
CLEANING = Cleaning(band=(1, 30), rejection=Rejection(robust_z=None), min_epochs=2)


def onsets_at(sfreq):
    """On the file's samples, and mostly between the study's. The first and the last lie too near the file's ends."""
    return np.round(np.array([0.1, *np.arange(2.003, 28, 2.113), 29.5]) * sfreq) / sfreq


def read(folder, events, cleaning=CLEANING, **more):
    """The first of two subjects, whose files are the only ones in the folder."""
    files = sorted(path for path in folder.iterdir() if path.suffix in (".edf", ".fif", ".vhdr"))
    rows = [f"{path.stem},{path.name},{label}\n" for path, label in zip(files, ("control", "patient"), strict=True)]
    (folder / "cohort.csv").write_text("subject,path,diagnosis\n" + "".join(rows))
    settings = parse(DataSettings, {"path": str(folder / "cohort.csv"), "events": events, **more})
    data = ingest(read_cohort(settings, folder / "cache"), settings, cleaning, folder / "cache").data
    return {run.condition: np.array(run.epochs()) for run in data.recordings[files[0].stem]}, data


def write_tones(folder, sfreq=256, notes=(), change=lambda data: data):
    tones = [(onset, None, "tone") for onset in onsets_at(sfreq)]
    for seed, name in enumerate("ab"):
        write_edf(folder / f"{name}.edf", change(brain(seed, SECONDS, sfreq)), EIGHT, sfreq, [*tones, *notes])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("sfreq", "baseline"), [(128, None), (256, None), (512, (-0.1, 0.0))])
def test_epochs_equal_those_of_mne(tmp_path, sfreq, baseline):
    write_tones(tmp_path, sfreq)
    epochs, data = read(tmp_path, {"tone": {"window": WINDOW, "baseline": baseline}})
    raw = mne.io.read_raw_edf(tmp_path / "a.edf", preload=True, verbose="error")
    raw.filter(1, 30, h_trans_bandwidth=4, verbose="error").set_eeg_reference(verbose="error")
    events, _ = mne.events_from_annotations(raw, verbose="error")
    expected = mne.Epochs(raw, events, None, -26 / 128, 102 / 128, None, decim=sfreq // 128, verbose="error")
    expected.load_data().apply_baseline(baseline or (None, 0), verbose="error")
    assert len(expected) == len(events) - 2
    np.testing.assert_allclose(data.signal.times, expected.times, atol=1e-12)
    np.testing.assert_allclose(epochs["tone"], expected.get_data(units="uV"), atol=0.05)


@pytest.mark.parametrize("sfreq", [100, 250, 1000])
def test_an_event_falls_exactly_on_a_sample_at_any_rate(tmp_path, sfreq):
    """A pulse at 300 ms has its known shape in every trial. An error of 1 ms would show as 1 µV."""

    def pulse(seconds):
        return 50 * np.exp(-0.5 * ((seconds - 0.3) / 0.03) ** 2)

    times = np.arange(SECONDS * sfreq) / sfreq
    pulses = sum(pulse(times - onset) for onset in onsets_at(sfreq))
    cleaning = Cleaning(band=(1, 30), filter=None, reference="native", rejection=Rejection(robust_z=None))
    for name, gain in (("with", 1), ("without", 0)):
        (tmp_path / name).mkdir()
        write_tones(tmp_path / name, sfreq, change=lambda data, gain=gain: data + gain * pulses)
    (planted, data), (plain, _) = (
        read(tmp_path / name, {"tone": {}}, cleaning, event_window=WINDOW) for name in ("with", "without")
    )
    assert len(planted["tone"]) == 13
    assert np.abs(planted["tone"] - plain["tone"] - pulse(data.signal.times)).max() < 0.1


def test_trials_keep_their_places_past_bad_stretches_and_dropouts(tmp_path):
    def with_dropout(data):
        data[:, 15 * 256 : 15 * 256 + 100] = 0
        return data

    cleaning = Cleaning(filter=None, min_epochs=2)
    for name in ("whole", "broken"):
        (tmp_path / name).mkdir()
    write_tones(tmp_path / "whole")
    write_tones(tmp_path / "broken", notes=[(6.5, 0.2, "BAD_movement")], change=with_dropout)
    whole, broken = (read(tmp_path / name, {"tone": {"window": WINDOW}}, cleaning)[0] for name in ("whole", "broken"))
    # The trials at 6.2 s and 14.7 s are lost.
    np.testing.assert_allclose(broken["tone"], np.delete(whole["tone"], [2, 6], axis=0), atol=0.01)


@pytest.mark.parametrize("window", [(-0.125, 0.5), (-0.25, 1.0)])
def test_a_file_of_trials_keeps_its_time_zero(tmp_path, window):
    times = np.arange(round(window[0] * 128), round(window[1] * 128) + 1) / 128
    trials = [np.stack(np.split(brain(seed, 20, 128)[:, : 12 * len(times)], 12, axis=1)) for seed in (0, 1)]
    info = mne.create_info(list(EIGHT), 128, "eeg")
    for name, microvolts in zip("ab", trials, strict=True):
        epochs = mne.EpochsArray(microvolts * 1e-6, info, tmin=times[0], event_id={"tone": 1}, verbose="error")
        epochs.save(tmp_path / f"{name}-epo.fif", verbose="error")
    cleaning = Cleaning(filter=None, reference="native", rejection=Rejection(robust_z=None))
    epochs, _ = read(tmp_path, {"tone": {"window": window}}, cleaning)
    np.testing.assert_allclose(epochs["tone"], trials[0] - trials[0][..., times <= 0].mean(2, keepdims=True), atol=1e-3)


def test_triggers_markers_and_annotations_give_the_same_trials(tmp_path):
    samples = np.round(onsets_at(256) * 256).astype(int)
    codes = 1 + (np.arange(len(samples)) % 3 == 0)
    trigger = np.zeros(SECONDS * 256)
    trigger[samples] = trigger[samples + 1] = codes
    for name in ("triggers", "markers", "annotations"):
        (tmp_path / name).mkdir()
    for seed, name in enumerate("ab"):
        data = brain(seed, SECONDS)
        status = edfio.EdfSignal(trigger, 256, label="Trigger", physical_range=(-32768, 32767))
        write_edf(tmp_path / "triggers" / f"{name}.edf", data, extra=[status])
        header = write_brainvision(tmp_path / "markers" / f"{name}.vhdr", data)
        with header.with_suffix(".vmrk").open("a") as markers:
            for number, (sample, code) in enumerate(zip(samples, codes, strict=True), 1):
                markers.write(f"Mk{number}=Stimulus,S  {code},{sample + 1},1,0\n")
        raw = mne.io.read_raw_fif(write_fif(tmp_path / f"{name}_raw.fif", data), verbose="error")
        raw.set_annotations(mne.Annotations(samples / 256, 0, codes.astype(str)))
        raw.save(tmp_path / "annotations" / f"{name}_raw.fif", verbose="error")
    events = {"standard": {"start": [1, "S 1"]}, "target": {"start": [2, "S 2"]}}
    expected, data = read(tmp_path / "annotations", events, event_window=WINDOW)
    assert [len(trials) for trials in expected.values()] == [9, 4]
    assert data.covariates[["trials_kept", "fewest_trials_kept"]].to_numpy().tolist() == [[13, 4]] * 2
    for name in ("triggers", "markers"):
        epochs, _ = read(tmp_path / name, events, event_window=WINDOW)
        for event, trials in expected.items():
            np.testing.assert_allclose(epochs[event], trials, atol=0.1)


@pytest.mark.parametrize(
    ("events", "more", "message"),
    [
        ({"tone": {}, "beep": {}}, {"event_window": WINDOW}, "event 'beep', which the files do not have.*'tone'"),
        ({}, {"event_window": WINDOW}, "names no event"),
        ({"a": {"window": WINDOW}, "b": {"window": [0, 1]}}, {}, "differ in their windows"),
        ({"tone": {"window": [-200, 800]}}, {}, "in seconds"),
        ({"tone": {"window": WINDOW, "seconds": 3}}, {}, "only one of the two"),
        ({"tone": {"window": WINDOW, "baseline": [-1, 0]}}, {}, "inside its window"),
        ({"tone": {"baseline": [-1, 0]}}, {}, "no window"),
        ({"tone": {"window": [0, 0.01]}}, {}, "only 2 samples"),
        ({"tone": {"window": [-20, 20]}}, {}, "Only 0 of 15 events have unbroken signal"),
        ({"tone": {"window": WINDOW}, "rest": {"start": "tone"}}, {"conditions": ["tone", "rest"]}, "one kind of"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, events, more, message):
    write_tones(tmp_path)
    with pytest.raises(UserError, match=message):
        read(tmp_path, events, **more)


@pytest.mark.parametrize("label_per", ["subject", "recording"])
def test_files_of_rest_are_not_searched_for_trials(tmp_path, label_per):
    simulation = Simulation(subjects=4, conditions=("eyes_closed", "oddball"), seconds=12, channels=("Fz", "Pz"))
    settings = DataSettings(simulate=simulation, events={"target": Block(window=(0, 1))}, label_per=label_per)
    cohort = read_cohort(settings, tmp_path)
    assert [len(file.trials.onsets) for file in cohort.recordings] == [2] * 4 and not cohort.exclusions


def test_the_events_of_two_tasks_are_not_pooled(tmp_path):
    write_tones(tmp_path)
    rows = "s1,a.edf,control,oddball\ns2,b.edf,patient,oddball\ns2,a.edf,patient,flanker\n"
    (tmp_path / "cohort.csv").write_text("subject,path,diagnosis,condition\n" + rows)
    settings = {"path": str(tmp_path / "cohort.csv"), "event_window": WINDOW}
    with pytest.raises(UserError, match=r"--data\.events\.tone\.task"):
        read_cohort(parse(DataSettings, settings | {"events": {"tone": {}}}), tmp_path)
    cohort = read_cohort(parse(DataSettings, settings | {"events": {"tone": {"task": "oddball"}}}), tmp_path)
    assert [(file.subject, file.path.name) for file in cohort.recordings] == [("s1", "a.edf"), ("s2", "b.edf")]


def test_a_file_that_is_read_in_blocks_gives_each_trial_once(tmp_path, monkeypatch):
    """An event at each sample around a boundary meets every way to lie across it."""
    monkeypatch.setattr(scalp, "BLOCK_VALUES", 0)
    monkeypatch.setattr(scalp, "_SHORTEST_BLOCK_SECONDS", SECONDS / 2)
    tones = [(sample / 128, None, "tone") for sample in range(14 * 128, 16 * 128)]
    for seed, name in enumerate("ab"):
        write_edf(tmp_path / f"{name}.edf", brain(seed, SECONDS, 128), EIGHT, 128, tones)
    epochs, _ = read(tmp_path, {"tone": {"window": WINDOW}})
    assert len(epochs["tone"]) == len(tones)


def test_a_reviewed_file_counts_once_whatever_its_kinds_of_event(tmp_path):
    oddball = Simulation(subjects=3, conditions=("oddball",), seconds=40, sfreq=100, channels=EIGHT)
    given = {"path": str(simulate(tmp_path / "cohort", oddball)), "event_window": WINDOW}
    settings, cache = parse(DataSettings, given | {"events": {"standard": {}, "target": {}}}), tmp_path / "cache"
    cohort = read_cohort(settings, cache)
    first, second, _ = ingest(cohort, settings, CLEANING, cache).recordings.review_code.unique()
    (sheet := tmp_path / "review.csv").write_text(
        f"recording,exclude,bad_channels,bad_seconds\n{first},x,,\n{second},,,1-3"
    )
    [sentence] = review_sentences(ingest(cohort, replace(settings, review=str(sheet)), CLEANING, cache).recordings)
    assert "listed 2 of the 3 files" in sentence and "excluded 1 file," in sentence and "stretches in 1." in sentence
