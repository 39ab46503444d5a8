"""Replaces a set of files together, in a study or in any other folder that has a ledger.

The set is given as glob patterns, of which one that ends in `/` is a whole folder. The last names the file that shows
the set to be whole.
"""

import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from eegdx.core.io import ledger
from eegdx.core.io.disk import writing_to
from eegdx.core.io.durable import PARTIAL, commit, file_digest, make_folder, sync
from eegdx.core.io.files import locked


@contextmanager
def committing(folder: Path, outputs: Sequence[str], staging_in: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, what it wrote there by any means replaces `outputs` in `folder`.

    The old files stay until all new ones exist. A kill while they change places leaves a part of one set, without its
    last file, and never files of both. A user's file in the way is refused before anything changes.
    """
    staging = (staging_in or folder) / f"{PARTIAL}{uuid.uuid4().hex}"
    try:
        with writing_to(folder):
            make_folder(folder / ledger.LEDGER)
            staging.mkdir()
            yield staging
            with locked(folder):
                _move_in(staging, folder, outputs)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def owned_files(folder: Path, outputs: Iterable[str]) -> list[Path]:
    return [path for path in _matching(folder, outputs) if ledger.is_ours(path)]


def remove_owned(folder: Path, outputs: Sequence[str]) -> None:
    paths = owned_files(folder, outputs)
    ledger.remove(paths[-1:])
    ledger.remove(paths[:-1])
    _remove_emptied(folder, paths)


def _matching(folder: Path, outputs: Iterable[str]) -> list[Path]:
    """The files in the order of their patterns."""
    paths: list[Path] = []
    for pattern in outputs:
        matches = folder.glob(f"{pattern}**/*" if pattern.endswith("/") else pattern)
        paths += sorted(path for path in matches if path.is_file() and not path.name.startswith(PARTIAL))
    return list(dict.fromkeys(paths))


def _move_in(staging: Path, folder: Path, outputs: Sequence[str]) -> None:
    sources = {folder / path.relative_to(staging): path for path in _matching(staging, outputs)}
    undeclared = {path for path in staging.rglob("[!.]*") if path.is_file()} - set(sources.values())
    if undeclared:
        raise ValueError(f"{min(undeclared).relative_to(staging)} is not among the outputs {outputs}.")
    changed = [path for path, source in sources.items() if not _holds(path, source)]
    for path in changed:
        ledger.refuse_foreign(path)
    for path, source in sources.items():  # All that needs room on the disk comes before the first removal.
        make_folder(path.parent)
        ledger.admit(path, source)
    for path in changed:
        sync(sources[path])
    obsolete = [path for path in owned_files(folder, outputs) if path not in sources]
    if sources and len(changed) + len(obsolete) > 1:
        last = list(sources)[-1]
        changed = [*(path for path in changed if path != last), last]
        _unlink(changed[-1:])
        _unlink(changed[:-1])
    ledger.remove(reversed(obsolete))
    for path in changed:
        commit(sources[path], path)
    _remove_emptied(folder, obsolete)


def _holds(path: Path, source: Path) -> bool:
    return path.is_file() and file_digest(path) == file_digest(source)


def _unlink(paths: Iterable[Path]) -> None:
    """Remove files, and keep their entries in the ledger for their replacements."""
    present = [path for path in paths if path.exists()]
    for path in present:
        path.unlink()
    for parent in {path.parent for path in present}:
        sync(parent)


def _remove_emptied(folder: Path, removed: Iterable[Path]) -> None:
    parents = {parent for path in removed for parent in path.parents if folder in parent.parents}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            parent.rmdir()
