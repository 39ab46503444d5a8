"""Small simulated cohorts in the layouts of the published ones, with their quirks.

Each writer returns what to give as `data.path`. Further keywords are those of `Simulation`.
"""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pybv
from scipy.io import savemat

from eegdx.data.simulation import Simulation, simulate
from eegdx.data.simulation.folder import MARK, write_edf
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.settings import TEN_TWENTY
from eegdx.data.simulation.signals import record

HEADSET = ("Fp1", "Fp2", "F7", "F8", "P3", "P4", "O1", "O2")
HEADSET_MAP = {f"EEG_{number}": name for number, name in enumerate(HEADSET, 1)}
TDBRAIN = (
    *("Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "FC3", "FCz", "FC4", "T7", "C3", "Cz"),
    *("C4", "T8", "CP3", "CPz", "CP4", "P7", "P3", "Pz", "P4", "P8", "O1", "Oz", "O2"),
)
TDBRAIN_OTHERS = ("VPVA", "VNVB", "HPHL", "HNHR", "Erbs", "OrbOcc", "Mass")
TDBRAIN_CLASSES = ("HEALTHY", "MDD", "ADHD", "SMC", "OCD")
EGI = (*(f"E{number}" for number in range(1, 129)), "Cz")
HBN_TASKS = ("RestingState", "DespicableMe", "surroundSupp")


def small(**settings):
    """Blinks are rare, since recordings this short have few epochs to lose."""
    return Simulation(**{"subjects": 12, "seconds": 20, "sfreq": 128, "blinks": 2} | settings)


def write_bids(folder, **settings):
    return simulate(folder, small(**settings))


def write_table(folder, **settings):
    """`cohort.csv`, with a row per recording."""
    simulation, rows = small(**settings), []
    for person in draw_people(simulation):
        for condition in simulation.conditions:
            name = f"p{person.number:02}_{condition}.edf"
            signal = record(person, condition, simulation)
            write_edf(folder / name, signal, simulation.channels, simulation.sfreq, person.recorded)
            rows.append({"subject": f"p{person.number:02}", "path": name, "condition": condition})
            rows[-1] |= _described(person, simulation)
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def write_headset(folder, **settings):
    """`cohort.csv` and BDF files with channels EEG_1 to EEG_8, which need `HEADSET_MAP` as `data.channel_map`."""
    simulation, rows = small(**{"sfreq": 250, "classes": ("HC", "MDD")} | settings, channels=HEADSET), []
    for person in draw_people(simulation):
        name = f"{person.number:03}.bdf"
        signal = record(person, "eyes_closed", simulation)
        write_edf(folder / name, signal, list(HEADSET_MAP), simulation.sfreq, person.recorded)
        rows.append({"subject": f"{person.number:03}", "path": name} | _described(person, simulation))
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def write_mumtaz(folder, **settings):
    """Each group counts from S1, whose names hold two spaces. Controls have two channels more."""
    simulation = small(**{"sfreq": 256} | settings, classes=("H", "MDD"))
    old = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
    scalp = [f"EEG {old.get(name, name)}-LE" for name in simulation.channels]
    counts = [0, 0]
    for person in draw_people(simulation):
        counts[person.group] += 1
        number = counts[person.group]
        others = ["EEG A2-A1", *([] if person.group else ["EEG 23A-23R", "EEG 24A-24R"])]
        for take, condition in enumerate(simulation.conditions):
            signal = _with_noise(record(person, condition, simulation), len(others), [person.number, take])
            eyes = {"eyes_closed": "EC", "eyes_open": "EO"}[condition]
            name = f"{simulation.classes[person.group]} S{number}{'  ' if number == 1 else ' '}{eyes}.edf"
            write_edf(folder / name, signal, scalp + others, simulation.sfreq, person.recorded)
    return folder


def write_tdbrain(folder, version=2, **settings):
    """`subjects` people with a single indication in the discovery set, the last without an age, and five more.

    Those are sub-880000 followed by 01 (blinded), 02 (UNKNOWN), 03 (MDD/ADHD), 04 (no files) and 05 (no row). The first
    subject has a second visit, and the second a repeated row. For five diagnoses pass `classes=TDBRAIN_CLASSES`.
    """
    simulation = small(**{"classes": TDBRAIN_CLASSES[:2], "channels": TDBRAIN, "sfreq": 250} | settings)
    people, rows = draw_people(simulation), []

    def visit(subject, person, indication, session=1, files=True, row=True):
        blinded = indication == "REPLICATION"
        age = "nan" if person is people[-1] else f"{person.age:.2f}".replace(".", ",")
        if row:
            status = "REPLICATION" if blinded else "UNKNOWN"
            subset = "REPLICATION" if blinded else "DISCOVERY"
            score = "REPLICATION" if blinded else person.score
            rows.append([subject, subset, indication, status, age, int(person.sex == "M"), session, score, ""])
        for condition in simulation.conditions if files else ():
            task = {"eyes_closed": "restEC", "eyes_open": "restEO"}[condition]
            stem = folder / subject / f"ses-{session}" / "eeg" / f"{subject}_ses-{session}_task-{task}_eeg"
            _write_tdbrain_file(stem, record(person, condition, simulation, session), simulation, person, version)

    for place, person in enumerate(people):
        name = simulation.classes[person.group]
        visit(f"sub-{19680000 + person.number}", person, [name, name, f"{name} ", name.capitalize()][place % 4])
    rows.insert(2, rows[1])
    rows.insert(3, [""] * 9)
    visit("sub-19680001", people[0], simulation.classes[people[0].group], session=2)
    for number, indication in enumerate(("REPLICATION", "UNKNOWN", "MDD/ADHD", "MDD", "MDD"), 1):
        person = replace(people[0], number=1000 + number)
        visit(f"sub-8800000{number}", person, indication, files=number != 4, row=number != 5)

    key = {2: "participants_ID", 3: "TDBRAIN_ID"}[version]
    columns = [key, "DISC/REP", "indication", "formal_status", "age", "gender", "sessID", "BDI_pre", ""]
    if version == 2:
        pd.DataFrame(rows, columns=columns).to_csv(folder / "TDBRAIN_participants_V2.tsv", sep="\t", index=False)
    else:
        pd.DataFrame(rows, columns=columns).to_excel(folder / "TDBRAIN_participants_V3_public.xlsx", index=False)
    return folder


def write_hbn(folder, releases=2, tasks=HBN_TASKS, **settings):
    """A folder of releases. Each paradigm lasts `seconds`, and the effect follows all four targets.

    Pass `channels=EGI[:-1:4]`, or another part of the net that holds E1, for smaller files.
    """
    simulation = small(**{"channels": EGI, "mains": 60, "age_mean": 11, "age_sd": 3} | settings)
    seconds, rows = simulation.seconds, {}
    half = seconds // 2
    for person in draw_people(simulation):
        root, subject = folder / f"R{person.number % releases + 1}", f"sub-NDARAA{person.number:03}SIM"
        scores = (person.score - 20) / 8 + np.random.default_rng(person.number).normal(0, 0.1, 4)
        rows.setdefault(root, []).append([subject, root.name, person.sex, person.age, *scores.round(3)])
        rest = [("resting_start", 1), *[("instructed_toOpenEyes", half), ("instructed_toCloseEyes", half)] * 2]
        files = {
            "RestingState": [*rest, ("instructed_toOpenEyes", 1), ("break cnt", 1), ("seqLearning_start", 2)],
            "DespicableMe": [("9999", 1), ("video_start", seconds), ("video_stop", 1)],
            "surroundSupp_run-1": [("break cnt", 1), ("surroundSuppB1_start", seconds), ("break cnt", 1)],
            "surroundSupp_run-2": [("break cnt", 1), ("surroundSuppB2_start", 2)],
        }
        for take, (task, blocks) in enumerate(files.items()):
            if task.split("_")[0] in tasks:
                signal, events = _blocks(person, simulation, blocks, "instructed_toCloseEyes", take)
                stem = root / subject / "eeg" / f"{subject}_task-{task}"
                reference = signal[-1] if simulation.channels[-1] == "Cz" else 0
                write_set(
                    stem.with_name(f"{stem.name}_eeg.set"), signal - reference, simulation.channels, simulation.sfreq
                )
                _write_events(stem, events, "value")
                stem.with_name(f"{stem.name}_eeg.json").write_text(json.dumps({"PowerLineFrequency": 60}))
    columns = [
        "participant_id",
        "release_number",
        "sex",
        "age",
        "p_factor",
        "attention",
        "internalizing",
        "externalizing",
    ]
    for root, release in rows.items():
        _write_root(
            root, f"Healthy Brain Network (HBN) EEG - {root.name}, simulated", pd.DataFrame(release, columns=columns)
        )
    return folder


def write_pearl(folder, **settings):
    """One file each, with `seconds` of open and then of closed eyes. The second subject lacks the last marker."""
    simulation = small(**{"channels": TEN_TWENTY, "age_mean": 56, "age_sd": 3} | settings)
    rows = []
    for person in draw_people(simulation):
        subject = f"sub-{person.number:02}"
        blocks = [("S  1", 1), ("S  2", simulation.seconds), ("S 10", 1), ("S  4", simulation.seconds), ("S 11", 1)]
        signal, events = _blocks(person, simulation, blocks[: 4 if person.number == 2 else 5], "S  4", 0)
        stem = folder / subject / "eeg" / f"{subject}_task-rest"
        write_brainvision(stem.with_name(f"{stem.name}_eeg.vhdr"), signal, simulation.channels, simulation.sfreq)
        _write_events(stem, events, "event_type")
        rows.append(
            [subject, round(person.age), int(person.sex == "M"), round(person.score), round(person.score * 1.3)]
        )
    table = pd.DataFrame(rows, columns=["participant_id", "age", "sex", "BDI", "NEO_NEU"])
    _write_root(folder, "PEARL-Neuro, simulated", table)
    (folder / "task-rest_eeg.json").write_text(json.dumps({"PowerLineFrequency": 50}))
    return folder


def write_brainvision(path, microvolts, labels, sfreq):
    pybv.write_brainvision(
        data=microvolts * 1e-6, sfreq=sfreq, ch_names=list(labels), fname_base=path.stem, folder_out=path.parent
    )
    path.write_bytes(path.read_bytes().replace(b"\n", f"\n; {MARK}\n".encode(), 1))


def write_set(path, microvolts, labels, sfreq):
    path.parent.mkdir(parents=True, exist_ok=True)
    n_channels, n_times = microvolts.shape
    content = {"nbchan": n_channels, "trials": 1, "pnts": n_times, "srate": float(sfreq), "xmin": 0.0, "event": []}
    content |= {"data": microvolts.astype(np.float32), "chanlocs": np.rec.fromarrays([list(labels)], names="labels")}
    savemat(path, content)
    with path.open("r+b") as file:
        file.write(f"MATLAB 5.0 MAT-file, {MARK}".ljust(116).encode())


def _described(person, simulation):
    diagnosis = simulation.classes[person.group]
    return {"diagnosis": diagnosis, "score": person.score, "age": person.age, "sex": person.sex, "site": person.site}


def _with_noise(signal, n_channels, seed):
    return np.vstack([signal, np.random.default_rng(seed).normal(0, 20, (n_channels, signal.shape[1]))])


def _write_tdbrain_file(stem, signal, simulation, person, version):
    signal = _with_noise(signal, len(TDBRAIN_OTHERS), person.number)
    signal += np.random.default_rng(person.number).uniform(-8000, 8000, (len(signal), 1))
    labels = simulation.channels + TDBRAIN_OTHERS
    if version == 2:
        write_brainvision(stem.with_suffix(".vhdr"), signal, labels, simulation.sfreq)
    else:
        padded = np.pad(signal, ((0, 1), (0, simulation.sfreq)))
        write_edf(stem.with_suffix(".bdf"), padded, (*labels, "Status"), simulation.sfreq, person.recorded)


def _blocks(person, simulation, blocks, closing, take):
    """The signal and events of (event, seconds) blocks. The eyes are closed after the event `closing`."""
    onsets = np.cumsum([0, *(seconds for _, seconds in blocks)])
    whole = replace(simulation, seconds=int(onsets[-1]))
    signal = record(person, "eyes_open", whole, take)
    closed = np.repeat([name == closing for name, _ in blocks], np.diff(onsets) * simulation.sfreq)
    if closed.any():
        signal[:, closed] = record(person, "eyes_closed", whole, take)[:, closed]
    return signal, [(onset, name) for onset, (name, _) in zip(onsets, blocks, strict=False)]


def _write_events(stem, events, column):
    lines = "".join(f"{onset}\tn/a\t{name}\n" for onset, name in events)
    stem.with_name(f"{stem.name}_events.tsv").write_text(f"onset\tduration\t{column}\n{lines}")


def _write_root(root, name, participants):
    (root / "dataset_description.json").write_text(json.dumps({"Name": name, "BIDSVersion": "1.9.0"}))
    participants.to_csv(root / "participants.tsv", sep="\t", index=False)
