"""EEGLAB sets in any MATLAB version, continuous or already epoched, with the samples inside or in a data file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymatreader import read_mat

from eegdx.core.errors import RecordingError
from eegdx.data.reading.files import check_content, companion
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import (
    Annotation,
    Channel,
    Header,
    Piece,
    Samples,
    Source,
    check_size,
)

_NOT_EEG = ("eog", "heog", "veog", "ecg", "ekg", "emg", "misc", "stim", "trig", "resp", "gsr", "fid")
_SMALL_BYTES = 2**22


class Eeglab(Source):
    def __init__(self, path: Path, reading: Reading) -> None:
        self.files = (path,)
        self._fields: dict[str, Any] = {}
        self._load("nbchan", "trials", "pnts", "srate", "chanlocs")
        n_channels, self._sfreq = int(self._fields["nbchan"]), float(self._fields["srate"])
        self._trial_length = int(self._fields["pnts"])
        self._n_times = self._trial_length * int(self._fields.get("trials", 1))
        check_size(n_channels, self._sfreq, self._n_times / (self._sfreq or 1))

        # `data` is either all the samples or a file's name. A set with room for the samples is not opened to see which.
        has_data_file = path.with_suffix(".fdt").exists() or path.with_suffix(".dat").exists()
        if has_data_file or path.stat().st_size < max(_SMALL_BYTES, n_channels * self._n_times):
            self._load("data")
        if isinstance(self._fields.get("data"), str):
            data = companion(path, self._fields["data"], ".fdt", "data file")
            check_content(data, "data file")
            self.files = (path, data)
            stored = data.stat().st_size // (4 * n_channels)
            # The old .dat file holds one channel after another, and the .fdt file one moment after another.
            self._by_channel = data.suffix.lower() == ".dat"
            self.corrections = ("order of samples",) if self._by_channel else ()
            if self._by_channel and stored < self._n_times:
                raise RecordingError("The data file is cut short, and holds one channel after another.")
            self._n_times = min(self._n_times, stored)
        elif "data" in self._fields and np.size(self._fields["data"]) != n_channels * self._n_times:
            raise RecordingError("The header claims another number of samples than the file holds.")

        rows = _rows(self._fields.get("chanlocs"), "labels") or [{"labels": f"EEG {n:03}"} for n in range(n_channels)]
        if len(rows) != n_channels:
            raise RecordingError("The file does not name each of its channels.")
        channels = tuple(
            Channel(str(row["labels"]), "uV", self._sfreq, str(row.get("type")).strip().lower() not in _NOT_EEG)
            for row in rows
        )
        self.header = Header("EEGLAB", channels, self._n_times / self._sfreq)

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        return np.ascontiguousarray(self._samples[list(channels), start:stop], dtype=float)

    def annotations(self) -> list[Annotation]:
        self._load("event")
        return [
            Annotation(
                (_number(row["latency"]) - 1) / self._sfreq,
                _number(row.get("duration")) / self._sfreq,
                _text(row.get("type")),
            )
            for row in _rows(self._fields.get("event"), "latency")
        ]

    def pieces(self) -> list[Piece]:
        # A boundary lies half-way between the two samples that it parts.
        joins = [np.ceil(n.onset * self._sfreq - 1e-6) for n in self.annotations() if n.text == "boundary"]
        return self._cut_at(join / self._sfreq for join in (*joins, *range(0, self._n_times, self._trial_length)))

    @cached_property
    def _samples(self) -> NDArray[Any]:
        shape = (len(self.header.channels), self._n_times)
        if len(self.files) > 1:
            return np.memmap(self.files[1], "<f4", "r", shape=shape, order="C" if self._by_channel else "F")
        self._load("data")
        return np.reshape(self._fields["data"], shape, order="F")

    def _load(self, *names: str) -> None:
        """Older sets hold one struct, which can only be read whole; newer ones hold a variable per field."""
        if missing := [name for name in names if name not in self._fields]:
            content = read_mat(self.files[0], variable_names=["EEG", *missing])
            self._fields |= content.get("EEG", content)


def _rows(struct: Any, key: str) -> list[dict[str, Any]]:
    """The elements of a MATLAB struct array, which pymatreader gives by column, and unwrapped if there is one."""
    if isinstance(struct, list):
        return struct
    if not isinstance(struct, dict) or key not in struct:
        return []
    if not isinstance(struct[key], list | np.ndarray):
        return [struct]
    columns = {name: column for name, column in struct.items() if isinstance(column, list | np.ndarray)}
    return [{name: c[row] for name, c in columns.items() if row < len(c)} for row in range(len(struct[key]))]


def _text(value: Any) -> str:
    """MATLAB keeps a numeric code as a double."""
    return f"{value:.15g}" if isinstance(value, float | np.floating) else str(value)


def _number(value: Any) -> float:
    return float(np.nan_to_num(value)) if isinstance(value, int | float | np.number) else 0.0
