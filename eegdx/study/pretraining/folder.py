"""The folder of a cohort without labels: its files, and what keeps a later command from overwriting them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest, read_json
from eegdx.core.words import counted, first_few
from eegdx.data.ingest import Ingested
from eegdx.study.pretraining.origins import ORIGIN, PEOPLE
from eegdx.study.store import changes
from eegdx.study.store.folder import CONFIG, PRETRAINING, StudyFolder
from eegdx.training.settings import LAST, WEIGHTS

_RECORDINGS = "recordings.csv"
WORK = (WEIGHTS, LAST, "history.csv")
"""The first is written last, and marks the pretraining as finished."""
_SHOWN = 6


@dataclass(frozen=True)
class Pool:
    """The folder of a cohort without labels, as `audit` or `pretrain` wrote it. `init_from` takes its `path`."""

    path: Path

    @property
    def recordings(self) -> pd.DataFrame:
        """Every file, with whether it was used and why not."""
        text = ("path", "reason", "condition", "session", "duplicate_of")
        return read_csv(self.path / _RECORDINGS, text=text)

    @property
    def history(self) -> pd.DataFrame:
        """The losses in each pass of the pretraining."""
        return read_csv(self.path / "history.csv")

    def summary(self) -> str:
        recordings = self.recordings
        used = recordings[recordings.status == "used"]
        return (
            f"{used.subject.nunique()} people without labels, with {used.n_epochs.sum():,} clean epochs in "
            f"{counted(len(used), 'recording')}. Excluded: {len(recordings) - len(used)}."
        )


def check_usable(root: Path) -> None:
    if root.is_file():
        raise UserError(f"out is {root}, which is a file. Set --out to a folder.")
    if StudyFolder(root).exists:
        raise UserError(f"{root} is a study. Set --out to a new folder.")
    for name in (PRETRAINING, CONFIG, _RECORDINGS, ORIGIN, PEOPLE, *WORK):
        if (root / name).exists() and not ledger.is_ours(root / name) and not (root / PRETRAINING).exists():
            raise UserError(f"{root} is not a pretraining, and its {name} would be overwritten. Set another --out.")


def people_digest(ingested: Ingested) -> str:
    records = changes.subject_records(ingested)
    signal = ingested.data.signal
    by_subject = {subject: records[subject]["signal"] for subject in records}
    return digest([by_subject, signal.ch_names, signal.band, signal.sfreq])


def stored_work(root: Path) -> dict[str, Any]:
    """The record, if anything has been trained under it."""
    has_work = (root / PRETRAINING).exists() and any((root / name).exists() for name in WORK)
    return dict(read_json(root / PRETRAINING, "Add --redo with the model's name.")) if has_work else {}


def refuse_changes(root: Path, differences: list[str], model: str = "") -> None:
    if differences:
        redo = f"Add --redo {model} to replace it, or set" if model else "Set"
        raise UserError(
            f"{root} holds a pretraining with other settings or recordings: {first_few(differences, _SHOWN, '; ')}. "
            f"{redo} --out to a new folder."
        )


def write_recordings(root: Path, ingested: Ingested) -> None:
    if not (root / ledger.LEDGER).is_dir():  # A new folder, or a copy that was made without its hidden files.
        (root / ledger.LEDGER).mkdir()
        names = (PRETRAINING, CONFIG, _RECORDINGS, ORIGIN, PEOPLE, *WORK)
        ledger.claim(root / name for name in names if (root / PRETRAINING).exists())
    write_csv(root / _RECORDINGS, ingested.recordings.drop(columns="label"))
