"""Opens a file with the reader for its format, and turns what goes wrong with the file into a reason."""

import errno
import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegdx.core.errors import RecordingError, UserError
from eegdx.data.reading.files import (
    ARRAY_SUFFIXES,
    COMPRESSIONS,
    MNE_SUFFIXES,
    SUFFIXES,
    TEXT_SUFFIXES,
    check_content,
    is_recording,
    suffix_of,
)
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Source

# By name, so that a format's library is imported only when a file needs it.
_READERS = {
    ".edf": "edf:Edf",
    ".bdf": "edf:Edf",
    ".vhdr": "brainvision:BrainVision",
    ".set": "eeglab:Eeglab",
    **dict.fromkeys(MNE_SUFFIXES, "raw:MneFile"),
    ".cnt": "neuroscan:open_cnt",
    ".dat": "makers:Bci2000",
    ".mefd": "makers:Mef",
    ".nedf": "makers:Nedf",
    ".nxe": "makers:Nexstim",
    **dict.fromkeys((".fif", ".fif.gz"), "fif:open_fif"),
    **dict.fromkeys(ARRAY_SUFFIXES, "arrays:open_array"),
    **dict.fromkeys(TEXT_SUFFIXES, "signal_table:SignalTable"),
}
_MACHINE_FAULTS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.EAGAIN,
    errno.EIO,
)
"""Errors of the machine. They may be temporary, so they stop the run and exclude no recording."""


def open_source(path: Path, reading: Reading | None = None) -> Source:
    if not (suffix := suffix_of(path.name)):
        plain = ", ".join(name for name in SUFFIXES if not name.endswith(COMPRESSIONS))
        raise RecordingError(f"The file's name ends in none of {plain}. Export it as EDF.")
    if suffix in (".eeg", ".dat") and not is_recording(path):
        # A table may name the data file in place of its header.
        headers = (path.with_suffix(name) for name in (".vhdr", ".ahdr", ".lay", ".set", ".dap"))
        if header := next(filter(Path.is_file, headers), None):
            return open_source(header, reading)
    reader = pkgutil.resolve_name(f"{__package__}.readers.{_READERS[suffix]}")
    try:
        with blaming_the_file():
            check_content(path)
            source: Source = reader(path, reading or Reading())
    except MemoryError as error:
        raise RecordingError("The header claims a size that does not fit in memory.") from error
    return source


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Turn a library's error on a damaged file into a `RecordingError`.

    Only the error's type is kept, because its message may quote the file's name or header.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UserError, ImportError, MemoryError):
        raise
    except PermissionError as error:
        raise RecordingError("There is no permission to read the file.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _MACHINE_FAULTS:
            raise
        raise RecordingError(
            "The file is damaged or cut short, or is not a continuous recording in the format that its name says "
            f"({type(error).__name__})."
        ) from error
