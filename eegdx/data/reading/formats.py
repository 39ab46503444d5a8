"""Opens a file with the reader for its format, and turns what goes wrong with the file into a reason."""

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegdx.core.components import import_class
from eegdx.core.errors import RecordingError, UserError
from eegdx.data.reading.source import Header, Source, check_content

# By name, so that a format's library is imported only when a file needs it.
_READERS = {
    ".edf": "edf.Edf",
    ".bdf": "edf.Edf",
    ".vhdr": "brainvision.BrainVision",
    ".set": "eeglab.Eeglab",
    ".fif": "fif.Fif",
    ".fif.gz": "fif.Fif",
}
SUFFIXES = tuple(_READERS)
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
"""They may be gone next time, so they stop the run and exclude nobody."""


def read_header(path: Path) -> Header:
    return open_source(path).header


def open_source(path: Path) -> Source:
    reader = next((name for suffix, name in _READERS.items() if path.name.lower().endswith(suffix)), None)
    if reader is None:
        raise RecordingError(f"The file's name ends in none of {', '.join(SUFFIXES)}.")
    kind = import_class(f"{__package__}.{reader}")
    try:
        with blaming_the_file():
            check_content(path)
            source: Source = kind(path)
    except MemoryError as error:
        raise RecordingError("The header claims a size that does not fit in memory.") from error
    return source


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Libraries raise anything on a damaged file, and quote its name or its header, so only the type is kept."""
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
