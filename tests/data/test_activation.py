"""Hyperventilation and photic stimulation, as clinics across Europe mark them."""

import edfio
import numpy as np
import pytest

from eegdx.data.layouts import read_cohort
from eegdx.data.reading import Reading
from eegdx.data.reading.formats import open_source
from eegdx.data.reading.marks import skipped_spans
from eegdx.data.reading.photic import photic_spans
from eegdx.data.reading.source import Annotation, Piece
from eegdx.data.reading.stretches import sample_ranges
from eegdx.data.settings import DataSettings
from tests.recordings import brain, cleaned, write_edf

TIMES = np.arange(100 * 256) / 256
DURING = (TIMES >= 40) & (TIMES < 70)
NOISE = np.random.default_rng(0).normal(size=len(TIMES))


def kept(*notes):
    skipped = skipped_spans([Annotation(onset, 0, text) for onset, text in notes], Reading().skip_annotations)
    return sample_ranges([Piece(0, 0, 500)], None, skipped, 1)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("Inicio de la hiperventilación", "FIN HIPERVENTILACION"),
        ("Estimulación luminosa intermitente", "Fin de la fotoestimulación"),
        ("Début de l'hyperpnée", "Fin de l'hyperpnée"),
        ("Début SLI", "Arrêt de la stimulation lumineuse"),
        ("Hyperventilationsbeginn", "Hyperventilationsende"),
        ("Fotostimulation Anfang", "Flackerlicht Ende"),
        ("Inizio iperpnea", "Fine iperventilazione"),
        ("Stimolazione luminosa", "Fine fotostimolazione"),
        ("Início da hiperventilação", "Fim da hiperpneia"),
        ("Estimulação fótica", "Fim da fotoestimulação"),
        ("Hyperventilatie", "Einde hyperventilatie"),
        ("Lichtflitsprikkeling", "Einde fotostimulatie"),
        ("Intermitterende lichtstimulatie", "Einde lichtstimulatie"),
        ("Flash 3 Hz", "Flash 20 Hz"),
        ("Blitz 1,5 Hz", "Blitz 60Hz"),
        ("FS 3 Hz", "FS 30 Hz"),
        ("Początek hiperwentylacji", "Koniec hiperwentylacji"),
        ("Fotostymulacja", "Fotostymulacja koniec"),
        ("Hyperventilering start", "Hyperventilering slut"),
        ("Гипервентиляция", "Конец ГВ"),
        ("Фотостимуляция 3 Гц", "Фотостимуляция 20 Гц"),
        ("Έναρξη υπέρπνοιας", "Τέλος υπέρπνοιας"),
        ("hiperventilacion 1", "Recuperación"),
        ("HV start", "Recovery"),
    ],
)
def test_a_procedure_is_skipped_in_each_language(start, end):
    assert kept((10, start), (50, end)) == [(0, 10), (50, 500)]


@pytest.mark.parametrize(
    "text",
    ["Pas d'hyperpnée", "sin hiperventilación", "ohne Fotostimulation", "Foto", "slight", "Elisa", "recovery", "flash"],
)
def test_other_notes_skip_nothing(text):
    assert kept((10, text)) == [(0, 500)]


def test_a_sampling_rate_is_no_photic_stimulation():
    assert kept((10, "fs 256 Hz"), (20, "Fs=128Hz")) == [(0, 500)]


def test_a_recovery_after_the_end_and_minutes_without_one():
    assert kept((10, "HV start"), (50, "HV end"), (90, "recovery")) == [(0, 10), (50, 500)]
    assert kept((10, "HV 1"), (70, "HV 2"), (130, "HV 3")) == [(0, 10), (190, 500)]


@pytest.mark.parametrize(
    "names",
    [
        ("ojos cerrados", "ojos abiertos", "hiperventilacion", "recuperacion", "fotoestimulacion"),
        ("eyes closed", "eyes opened", "hyperventilation", "recuperation", "photic stimulation"),
        ("occhi chiusi", "occhi aperti", "iperpnea", "recupero", "SLI"),
    ],
)
def test_only_rest_is_taken_from_a_clinics_table_of_events(tmp_path, names):
    closed, opened, breathing, recovery, flashes = names
    marks = {0: closed, 6: opened, 10: closed, 20: f"{breathing} 1", 24: f"{breathing} 2", 30: recovery, 34: flashes}
    for number in (0, 1):
        (eeg := tmp_path / f"sub-{number}/eeg").mkdir(parents=True)
        write_edf(eeg / f"sub-{number}_task-rest_eeg.edf", brain(number, 40))
        lines = "".join(f"{onset}\tn/a\t{text}\n" for onset, text in marks.items())
        (eeg / f"sub-{number}_task-rest_events.tsv").write_text(f"onset\tduration\ttrial_type\n{lines}")
    (tmp_path / "participants.tsv").write_text("participant_id\tdiagnosis\nsub-0\t0\nsub-1\t1\n")
    recording = read_cohort(DataSettings(path=str(tmp_path), conditions=("eyes_closed",)), tmp_path).recordings[0]
    assert sample_ranges([Piece(0, 0, 40)], recording.spans, recording.bad_spans, 1) == [(0, 6), (10, 20), (30, 34)]


def photic_file(path, samples, label="Photic"):
    extra = edfio.EdfSignal(samples, 256, label=label, physical_range=(-3000, 3000))
    return write_edf(path, brain(seconds=100, sfreq=128), sfreq=128, extra=[extra])


def pulses(rate):
    return TIMES * rate % 1 < max(0.1, 1.1 * rate / 256)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (1000 * DURING * pulses(15), (40, 71)),
        (500 - 200 * DURING * pulses(30) + 3 * NOISE, (40, 71)),
        (DURING * np.where(TIMES < 50, pulses(1), pulses(12) & (TIMES >= 60)), (40, 71)),
        (DURING * np.where(TIMES < 50, 3, 25), (40, 71)),
        (18.0 * (TIMES >= 20), (20, 101)),
        (0 * TIMES, None),
        (50 * NOISE, None),
        (NOISE.cumsum(), None),
        (200 * np.sin(2 * np.pi * 50 * TIMES) + NOISE, None),
        (NOISE + 100 * pulses(1.2), None),
        (0.1 * (NOISE > 2.5), None),
    ],
    ids=["pulses", "inverted", "trains", "levels", "long", "flat", "noise", "drift", "mains", "heart", "last bit"],
)
def test_flashes_are_found_in_a_photic_channel(tmp_path, samples, expected):
    source = open_source(photic_file(tmp_path / "a.edf", samples.astype(float)))
    spans = photic_spans(source, [channel.label for channel in source.header.channels])
    assert spans == ([pytest.approx(expected, abs=0.2)] if expected else [])


@pytest.mark.parametrize(("label", "seconds"), [("PHOTIC-REF", 31), ("Fotostim", 31), ("SLI", 31), ("Photodiode", 0)])
def test_the_flashes_are_skipped_unless_photic_is_wanted(tmp_path, label, seconds):
    path = photic_file(tmp_path / "a.edf", 1000.0 * DURING * pulses(15), label)
    assert cleaned(path).quality["seconds_skipped"] == pytest.approx(seconds, abs=0.1)
    assert cleaned(path, Reading(skip_annotations=("bad",))).quality["seconds_skipped"] == 0
