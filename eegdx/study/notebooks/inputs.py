"""What `predict` and its like are given in Python: paths, DataFrames, MNE's `Raw`, and options."""

import hashlib
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import pandas as pd

from eegdx.core.config.settings import describe
from eegdx.core.config.walk import parts, rebuilt
from eegdx.core.errors import UserError
from eegdx.data.layouts.names import condition_name
from eegdx.data.reading.files import is_recording, suffix_of
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.study.notebooks.frames import cohort_text, keep, sheet_text

if TYPE_CHECKING:
    from mne.io import BaseRaw

_HEADERS = {".eeg": ".vhdr", ".fdt": ".set", ".dat": ".lay"}
"""MNE remembers the file of the samples, and opens the one that describes them."""


class Inputs:
    """Whatever is in memory is written to `folder`. `names` has the name to show for each such recording's path."""

    def __init__(self, given: Iterable[Any], folder: Path, takes_raw: bool = True) -> None:
        self._folder, self._takes_raw = folder, takes_raw
        self._own_files: set[Path] = set()
        self._has_table = False
        self.paths: list[Path] = []
        self.names: dict[str, str] = {}
        self.options: list[Mapping[str, Any]] = []
        for item in given:
            self._add(item)
        if self._has_table and len(self.paths) > 1:
            raise UserError("A DataFrame, or a mapping of recordings, is a whole cohort. Give it alone.")

    def _add(self, item: Any) -> None:
        if isinstance(item, str | os.PathLike):
            self.paths.append(Path(item))
        elif isinstance(item, pd.DataFrame):
            self._add_table(item)
        elif not self._takes_raw and _holds_raw(item):
            raise UserError("A Raw has no label. Give a table or a DataFrame with the files' paths and their labels.")
        elif isinstance(item, Mapping) and _holds_raw(item):
            self._add_table(self._listed(item))
        elif isinstance(item, Mapping):
            self.options.append(describe(rebuilt(item, self._as_sheet)))
        elif _is_raw(item):
            self.paths.append(self._file_of(item))
        elif _is_collection(item):
            for part in item:
                self._add(part)
        else:
            raise _unusable(item)

    def _add_table(self, frame: pd.DataFrame) -> None:
        self.paths.append(keep(cohort_text(frame, DataSettings()), self._folder))
        self._has_table = True

    def _as_sheet(self, option: Any) -> Any:
        return str(keep(sheet_text(option), self._folder)) if isinstance(option, pd.DataFrame) else option

    def _listed(self, people: Mapping[Any, Any]) -> pd.DataFrame:
        """Each person has a recording, a list of them, or a mapping of them by condition."""
        if all(condition_name(str(key)) in EYES for key in people):
            people = {"Raw": people}
        rows = []
        for subject, recordings in people.items():
            by_key = parts(recordings) or {None: recordings}
            for key, recording in by_key.items():
                condition = key if isinstance(recordings, Mapping) else ""
                path = recording if isinstance(recording, str | os.PathLike) else self._file_of(recording)
                rows.append((subject, condition, path))
        return pd.DataFrame(rows, columns=["subject", "condition", "path"], dtype=object)

    def _file_of(self, raw: Any) -> Path:
        """An unchanged recording is read from its own file, which may say more than MNE keeps, and has its sidecars."""
        if not _is_raw(raw):
            raise _unusable(raw)
        source = _source_of(raw)
        if source and source not in self._own_files and _equals_file(raw, source):
            self._own_files.add(source)
            return source
        # The file's name may state the condition, so the copy keeps it.
        stem = source.name[: len(source.name) - len(suffix_of(source.name))] if source else "recording"
        places = (self._folder / str(number) / f"{stem}_raw.fif" for number in itertools.count())
        path = next(place for place in places if not place.exists())
        path.parent.mkdir(parents=True, exist_ok=True)
        raw.save(path, fmt="double", verbose="error")
        content = hashlib.sha256(raw.get_data(verbose="error").tobytes()).hexdigest()
        self.names[str(path)] = f"Raw {len(self.names) + len(self._own_files) + 1} ({content[:8]})"
        return path


def _is_raw(item: Any) -> TypeGuard["BaseRaw"]:
    if not hasattr(item, "info"):
        return False  # MNE is slow to import.
    from mne.io import BaseRaw

    return isinstance(item, BaseRaw)


def _is_collection(item: Any) -> bool:
    """MNE's epochs and an array of samples can be iterated too."""
    if isinstance(item, np.ndarray | pd.Series):
        return not pd.api.types.is_numeric_dtype(item)
    return isinstance(item, Iterable) and not hasattr(item, "info")


def _holds_raw(item: Any) -> bool:
    return _is_raw(item) or any(map(_holds_raw, parts(item).values()))


def _unusable(item: Any) -> UserError:
    return UserError(
        f"The {type(item).__name__} cannot be assessed. Give paths, a DataFrame of them, or MNE's Raw, which "
        "mne.io.RawArray makes from an array."
    )


def _source_of(raw: "BaseRaw") -> Path | None:
    if not raw.filenames or raw.filenames[0] is None:
        return None
    path = Path(raw.filenames[0])
    header = path.with_suffix(_HEADERS.get(path.suffix.lower(), path.suffix))
    return header if header.exists() and is_recording(header) else path


def _equals_file(raw: "BaseRaw", path: Path) -> bool:
    import mne

    try:
        with warnings.catch_warnings(action="ignore"):
            stored = mne.io.read_raw(path, verbose="error")
            if _described(stored) != _described(raw):
                return False
            return np.array_equal(stored.get_data(verbose="error"), raw.get_data(verbose="error"), equal_nan=True)
    except Exception:  # MNE's readers raise anything, and the recording in memory serves then.
        return False


def _described(raw: "BaseRaw") -> list[Any]:
    """All that is read from a recording beside its samples."""
    notes = raw.annotations
    marks = [list(notes.onset), list(notes.duration), list(notes.description)]
    return [raw.ch_names, raw.get_channel_types(), raw.info["bads"], raw.info["sfreq"], raw.n_times, marks]
