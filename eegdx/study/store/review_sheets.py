"""The review sheets in a study's `private/`.

A sheet is there to be edited, so it is no step's output and stays out of the ledger. It is replaced only while a hidden
file beside it shows that it holds the very bytes that eegdx wrote.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io.durable import commit, staged
from eegdx.core.progress import log
from eegdx.data.reading import Reading
from eegdx.data.review.sheet import Entry, blank_sheet, blank_workbook, read_entries
from eegdx.data.tables.sheet import TABLES
from eegdx.study.store.folder import PRIVATE


def offer_sheet(root: Path, findings: Mapping[str, str], reading: Reading) -> str | None:
    """Write the recordings that no edited sheet lists as a blank CSV and xlsx sheet. Returns their names, if any."""
    edited = edited_sheets(root)
    listed = {entry.code for path in edited for entry in _entries(path, reading)}
    unlisted = {code: finding for code, finding in findings.items() if code not in listed}
    if not unlisted:
        return None
    stems = (root / PRIVATE / (f"review-{number}" if number > 1 else "review") for number in count(1))
    pairs = ((stem.with_suffix(".csv"), stem.with_suffix(".xlsx")) for stem in stems)
    sheet, workbook = next(pair for pair in pairs if all(map(_is_free, pair)))
    content = blank_sheet(unlisted)
    if not (workbook.exists() and sheet.exists() and sheet.read_bytes() == content):
        _write_blank(workbook, blank_workbook(unlisted))
        _write_blank(sheet, content)
    log.info("A blank sheet for a review by eye: %s, or %s beside it", sheet, workbook.name)
    return f"{sheet.name} or {workbook.name}"


def edited_sheets(root: Path) -> list[Path]:
    """Also those that were saved beside the blank one, as in review-anna.csv."""
    sheets = [path for path in sorted((root / PRIVATE).glob("review*")) if path.suffix.lower() in TABLES]
    return [path for path in sheets if not _is_free(path)]


def warn_of_unused_sheets(root: Path, reading: Reading) -> None:
    used = {path.resolve() for path in reading.review_paths}
    for path in edited_sheets(root):
        if path.resolve() in used:
            continue
        entries = _entries(path, reading)
        if not entries or any(entry.is_marked for entry in entries):
            log.warning("%s is filled in, and this study does not apply it. To apply it, set data.review.", path)


def _entries(path: Path, reading: Reading) -> list[Entry]:
    with suppress(UserError):  # Its fault is named when it is applied.
        return read_entries(path, reading.encoding)
    return []


def _is_free(path: Path) -> bool:
    if not path.exists():
        return not path.is_symlink()
    return path.is_file() and _proof(path).is_file() and _proof(path).read_bytes() == _digest(path.read_bytes())


def _proof(path: Path) -> Path:
    return path.with_name(f".{path.name}.blank")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _write_blank(path: Path, content: bytes) -> None:
    _write(path, content)
    _write(_proof(path), _digest(content))


def _write(path: Path, content: bytes) -> None:
    with staged(path) as partial:
        partial.write_bytes(content)
        commit(partial, path)
