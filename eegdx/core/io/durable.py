"""Writes that a kill, a full disk, a power cut or a second process cannot leave half done."""

import hashlib
import os
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegdx.core.io.disk import writing_to

PARTIAL = ".partial-"
_SAMPLE = 2**16


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path in the same folder and with the same suffix. It is deleted afterwards unless it was renamed."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing_to(path.parent):
            make_folder(path.parent)
            yield partial
    finally:
        if partial.parent.is_dir():
            partial.unlink(missing_ok=True)


def is_staged(path: Path) -> bool:
    """Whether the file lies in a temporary folder, where nothing reads it as a result."""
    return any(part.startswith(PARTIAL) for part in path.parent.parts)


def commit(partial: Path, path: Path) -> None:
    """Rename `partial` to `path` durably.

    The content is flushed to disk first, and then the new name, so both are safe before anything else is written.
    """
    sync(partial)
    partial.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    if path.is_dir() and os.name == "nt":
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        with writing_to(path if path.is_dir() else path.parent):  # A network's disk may tell only now that it is full.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def file_state(path: Path) -> tuple[int, int, int]:
    """Numbers that change with the file. Copying tools can preserve its modification time, but not its change time.

    Windows gives a file's birth in place of that, so there a checksum of its first and last bytes stands in.
    """
    status = path.stat()
    changed = _checksum_of_ends(path) if sys.platform == "win32" and path.is_file() else status.st_ctime_ns
    return status.st_size, status.st_mtime_ns, changed


def _checksum_of_ends(path: Path) -> int:
    with path.open("rb") as file:
        first = file.read(_SAMPLE)
        file.seek(max(len(first), path.stat().st_size - _SAMPLE))
        return zlib.crc32(first + file.read())


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)
