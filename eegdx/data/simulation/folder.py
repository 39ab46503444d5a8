"""A simulated cohort on disk, as BIDS."""

import datetime
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import edfio
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.cache import cache_json, cached_json
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, locked, read_json, replacing, write_json, write_text
from eegdx.core.progress import progress
from eegdx.data.simulation.people import Person, draw_people
from eegdx.data.simulation.settings import ODDBALL, ODDBALL_SETTINGS, Simulation

MARK = "eegdx-simulated"
"""Written into each file's header, so that a copied or renamed file is still known to be simulated."""

_GENERATOR = 2
"""Increase this whenever the same settings give different signals, so that the cache keeps them apart."""
_TASKS = {"eyes_closed": "eyesClosed", "eyes_open": "eyesOpen", ODDBALL: "oddball"}


def simulate(folder: Path, simulation: Simulation) -> Path:
    """Write the cohort into a new or empty folder. Run again, it finishes what a killed run left."""
    from eegdx.data.simulation.signals import directions

    folder, claim = Path(folder), {"generator": _GENERATOR, **_described(simulation)}
    directions(simulation.channels)
    _refuse_other_content(folder, claim)
    with locked(folder):
        _refuse_other_content(folder, claim)
        write_json(folder / ".simulation.json", claim)
        people = draw_people(simulation)
        ids = [f"sub-{person.number:03}" for person in people]
        for subject, person in progress(zip(ids, people, strict=True), "Simulating", len(people)):
            _write_recordings(folder / subject / "eeg", person, simulation)
        _write_description(folder, simulation)
        # Last, because without it the folder cannot be read as a cohort.
        rows = [
            (s, simulation.classes[p.group], p.score, p.age, p.sex, p.site) for s, p in zip(ids, people, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["participant_id", "diagnosis", "score", "age", "sex", "site"])
        write_text(folder / "participants.tsv", table.to_csv(sep="\t", index=False, lineterminator="\n"))
    return folder


def simulate_once(cache: Path, simulation: Simulation) -> Path:
    folder = cache / "simulated" / digest([_GENERATOR, _described(simulation)])
    note = folder.with_suffix(".json")

    def digests() -> dict[str, str]:
        return {path.relative_to(folder).as_posix(): file_digest(path) for path in folder.rglob("[!.]*.*")}

    with locked(folder.parent):
        if cached_json(note) != digests():
            shutil.rmtree(folder, ignore_errors=True)
            simulate(folder, simulation)
            cache_json(note, digests())
    return folder


def is_simulated(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return MARK.encode() in file.read(256)
    except OSError:
        return False


def write_edf(
    path: Path, microvolts: NDArray[np.float64], labels: Sequence[str], sfreq: float, start: datetime.datetime
) -> None:
    """EDF or BDF, by the suffix."""
    file, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    signals: list[Any] = [
        signal(row, sfreq, label=label, physical_dimension="uV") for row, label in zip(microvolts, labels, strict=True)
    ]
    recording = edfio.Recording(startdate=start.date(), equipment_code=MARK)
    with replacing(path) as partial:
        # Writing to a file itself, edfio does not notice if the last bytes find no room.
        partial.write_bytes(file(signals, recording=recording, starttime=start.time()).to_bytes())


def _described(simulation: Simulation) -> dict[str, Any]:
    """The settings that bear on the files."""
    unused = () if ODDBALL in simulation.conditions else ODDBALL_SETTINGS
    return {name: value for name, value in describe(simulation).items() if name not in unused}


def _refuse_other_content(folder: Path, claim: dict[str, object]) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a new or empty folder for the simulated cohort.")
    # The content is listed first: another process writes its claim before anything else.
    filled = any(not path.name.startswith(".") for path in folder.glob("*"))
    claimed = folder / ".simulation.json"
    if read_json(claimed, "Give a new or empty folder.") != claim if claimed.exists() and filled else filled:
        content = "a cohort simulated with other settings" if claimed.exists() else "other files"
        raise UserError(f"{folder} already holds {content}, which would be lost. Give a new or empty folder.")


def _write_recordings(folder: Path, person: Person, simulation: Simulation) -> None:
    from eegdx.data.simulation.signals import oddball_events, record

    for condition in simulation.conditions:
        stem = f"{folder.parent.name}_task-{_TASKS[condition]}"
        if (path := folder / f"{stem}_eeg.edf").exists():
            continue
        sidecar = {
            "TaskName": _TASKS[condition],
            "TaskDescription": "Simulated oddball task" if condition == ODDBALL else "Simulated resting state",
            "SamplingFrequency": simulation.sfreq,
            "PowerLineFrequency": simulation.mains,
            "EEGReference": "infinity",
            "SoftwareFilters": "n/a",
        }
        write_json(folder / f"{stem}_eeg.json", sidecar)
        channels = "".join(f"{name}\tEEG\tuV\n" for name in simulation.channels)
        write_text(folder / f"{stem}_channels.tsv", f"name\ttype\tunits\n{channels}")
        if condition == ODDBALL:
            events = "".join(f"{onset}\t0\t{name}\n" for onset, name in oddball_events(person, simulation))
            write_text(folder / f"{stem}_events.tsv", f"onset\tduration\ttrial_type\n{events}")
        write_edf(path, record(person, condition, simulation), simulation.channels, simulation.sfreq, person.recorded)


def _write_description(folder: Path, simulation: Simulation) -> None:
    from eegdx.data.simulation.signals import effect_rows

    description = {
        "Name": "Simulated EEG cohort",
        "BIDSVersion": "1.9.0",
        "DatasetType": "raw",
        "GeneratedBy": [{"Name": "eegdx", "Description": "eegdx simulate"}],
    }
    write_json(folder / "dataset_description.json", description)
    planted = [simulation.channels[row] for row in effect_rows(simulation)]
    write_json(folder / "code" / "simulation.json", _described(simulation) | {"effect_channels": planted})
    columns = {
        "diagnosis": {"Description": "Simulated diagnosis"},
        "score": {"Description": "Simulated symptom rating"},
        "age": {"Description": "Simulated age", "Units": "year"},
        "sex": {"Description": "Simulated sex, with no effect on the EEG"},
        "site": {"Description": "Simulated recording site"},
    }
    write_json(folder / "participants.json", columns)
    write_text(
        folder / "README",
        "These recordings are simulated by eegdx and come from no person.\n"
        "code/simulation.json holds the settings, and so the effects that were planted.\n",
    )
