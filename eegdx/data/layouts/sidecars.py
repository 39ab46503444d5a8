"""What BIDS keeps beside a signal file: its channels, how and when it was recorded, and its events."""

import functools
import json
from contextlib import suppress
from dataclasses import replace
from itertools import compress, zip_longest
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.cohort import Recording
from eegdx.data.layouts.kinds.bids import entities, root_of
from eegdx.data.reading.source import masked_words
from eegdx.data.tables.sheet import find_column, read_sheet
from eegdx.data.tables.values import MISSING, as_days, fold

_EQUIPMENT = (
    "Manufacturer",
    "ManufacturersModelName",
    "DeviceSerialNumber",
    "CapManufacturer",
    "CapManufacturersModelName",
)


class Sidecars:
    """Finds sidecars by BIDS's inheritance principle.

    It lists each folder once, where mne-bids would list it for every file.
    """

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._in_folder = functools.cache(_in_folder)

    def find(self, path: Path, suffix: str) -> list[Path]:
        """The sidecars that apply to a signal file, the most specific last."""
        if not (root := root_of(path)):
            return []
        own = entities(path).items()
        folders = reversed(path.parents[: path.parents.index(root) + 1])
        return [file for folder in folders for file, named in self._in_folder(folder, suffix) if named.items() <= own]

    def table(self, path: Path, suffix: str, key: str) -> pd.DataFrame | None:
        found = self.find(path, suffix)
        if not found or (found[-1].is_file() and found[-1].stat().st_size < len(key)):
            return None
        try:
            return read_sheet(found[-1], [key], encoding=self._encoding)
        except UserError as error:
            raise RecordingError(f"Its {suffix} cannot be read as a table with a column '{key}'.") from error

    def described(self, recording: Recording) -> Recording:
        line_freq, stated = recording.line_freq, dict[str, Any]()
        for sidecar in self.find(recording.path, "eeg.json"):
            # These are only hints, and `n/a` is allowed in place of the mains frequency.
            with suppress(OSError, ValueError, KeyError, TypeError):
                stated |= json.loads(sidecar.read_bytes())
                line_freq = float(stated["PowerLineFrequency"]) or None
        bad: tuple[str, ...] = ()
        other: tuple[str, ...] = ()
        listed: tuple[tuple[str, str], ...] = ()
        if (channels := self.table(recording.path, "channels.tsv", "name")) is not None:
            names = list(channels[find_column(channels, "name")])
            column = find_column(channels, "reference")
            references = ["" if fold(cell) in MISSING else cell for cell in channels[column]] if column else []
            listed = tuple(zip_longest(names, references, fillvalue=""))
            if status := find_column(channels, "status"):
                bad = tuple(compress(names, (fold(cell) == "bad" for cell in channels[status])))
            if kind := find_column(channels, "type"):
                other = tuple(compress(names, (fold(cell) not in ("eeg", "ref", "n/a", "") for cell in channels[kind])))
        not_eeg = tuple(dict.fromkeys((*recording.non_eeg_channels, *other)))
        return replace(
            recording,
            line_freq=line_freq,
            bad_channels=bad,
            non_eeg_channels=not_eeg,
            stated_channels=listed,
            recording_date=self.date(recording.path),
            equipment=masked_words(stated.get(key) for key in _EQUIPMENT),
            prefilter=masked_words(stated.get(key) for key in ("HardwareFilters", "SoftwareFilters")),
        )

    def date(self, path: Path) -> float | None:
        """The date in scans.tsv.

        If that file cannot be read, the recording is kept and the audit reports the date as unknown.
        """
        with suppress(RecordingError):
            if (scans := self.table(path, "scans.tsv", "filename")) is not None and find_column(scans, "acq_time"):
                days = as_days(scans[find_column(scans, "acq_time")])
                names = [
                    PureWindowsPath(cell).name.rpartition("_")[0] for cell in scans[find_column(scans, "filename")]
                ]
                return next(iter(days[[name == path.name.rpartition("_")[0] for name in names]].dropna()), None)
        return None


def _in_folder(folder: Path, suffix: str) -> list[tuple[Path, dict[str, str]]]:
    files = [file for file in (*folder.glob(suffix), *folder.glob(f"*_{suffix}")) if not file.name.startswith(".")]
    return sorted(((file, entities(file)) for file in files), key=lambda each: len(each[1]))
