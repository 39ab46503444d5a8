"""A full disk, which libraries report in many ways, as one `OSError` that names the folder."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegdx.core.errors import UserError

STANDARD_OUTPUT = "Standard output"
"""The `filename` of an error in printing."""
_FULL = (errno.ENOSPC, errno.EDQUOT)
_PROBE_BYTES = 2**16


def full_disk(error: BaseException | None) -> OSError | None:
    """The full disk that an error reports, or that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, OSError) and error.errno in _FULL:
            return error
        if not isinstance(error, UserError):
            for code in _FULL:
                if os.strerror(code) in str(error):  # Compiled libraries pass on only the system's words.
                    return OSError(code, os.strerror(code))
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def writing_to(*folders: str | Path) -> Iterator[None]:
    """If the block fails because a disk is full, raise that, with the folder as its `filename`.

    Some libraries give no reason for a failed write, so `folders` are tried for room. The first is the likeliest.
    """
    try:
        yield
    except Exception as error:
        full = full_disk(error)
        if full is None or full.filename is None:
            for folder in folders:
                check_room(folder)
        if full is None:
            raise
        if folders and full.filename is None:
            raise OSError(full.errno, full.strerror, str(folders[0])) from error
        if full is error:
            raise
        raise OSError(full.errno, full.strerror, full.filename) from error


def check_room(folder: str | Path) -> None:
    """Raise if the folder's disk is full."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_PROBE_BYTES))  # Zeros would take no room on a disk that compresses.
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        if error.errno in _FULL:
            raise OSError(error.errno, error.strerror, str(folder)) from error


def full_disk_message(error: OSError) -> str:
    problem = "Your share of the disk is full" if error.errno == errno.EDQUOT else "The disk is full"
    remedy = "Free some space"
    if error.filename == STANDARD_OUTPUT:
        problem += " where standard output goes"
    elif error.filename is not None:
        path = Path(os.fsdecode(error.filename)).absolute()
        folder = next((up for up in (path, *path.parents) if up.is_dir()), path)
        problem += f" at {folder}"
        if folder == Path(tempfile.gettempdir()):
            problem += ", the temporary folder"
            remedy += ", or set TMPDIR to another folder,"
    return f"{problem}. {remedy} and run the same command again; finished work is kept."
