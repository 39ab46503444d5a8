"""Which files of a study eegdx wrote, and whether they still hold what it wrote.

The study's `LEDGER` folder mirrors its files, with digests in place of their content. A file without an entry is the
user's, and is never removed or replaced. One that differs from its entry is damaged or edited: it is never read, and is
renamed before anything takes its place.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import inventory
from eegdx.core.io.durable import PARTIAL, commit, file_digest, file_state, is_staged, staged, sync
from eegdx.core.progress import log

LEDGER = ".eegdx-written"
REBUILD = "Run the study's `fit` command to rebuild it."
_ASIDE = ".changed-"


def is_ours(path: Path) -> bool:
    return (entry := _entry(path)) is not None and entry.is_file()


def is_changed(path: Path) -> bool:
    if (entry := _entry(path)) is None or not (entry.is_file() and path.is_file()):
        return False
    try:
        # The second look allows for another process that has written the file meanwhile.
        return all(not _allows(entry, file_digest(path)) for _ in range(2))
    except FileNotFoundError:
        return False


def is_intact(path: Path) -> bool:
    return path.is_file() and is_ours(path) and not is_changed(path)


def written_digest(path: Path) -> str | None:
    """The digest of what eegdx wrote, even if the file has since been damaged. A missing file has none."""
    try:
        present, entry = file_digest(path), _entry(path)
        if entry is None or not entry.is_file() or _allows(entry, present):
            return present
        return _digests(entry)[0]
    except FileNotFoundError:
        return None


def our_files(folder: Path) -> list[Path]:
    """The existing files that eegdx wrote in this folder, at any depth. A child study has its own ledger."""
    if (mirror := _entry(folder / "any")) is None:
        return []
    paths = (folder / entry.relative_to(mirror.parent).with_suffix("") for entry in mirror.parent.rglob("*.sum"))
    return sorted(path for path in paths if path.is_file() and not path.name.startswith(PARTIAL))


def complete_inventory(root: Path) -> None:
    """List what the ledger has and the inventory lacks, as after damage to it."""
    (root / inventory.INVENTORY).open("a").close()
    inventory.note(root, sorted(set(our_files(root)) - inventory.listed(root)), are_ours=True)


def refuse_foreign(path: Path) -> None:
    if path.exists() and _entry(path) and not is_ours(path):
        raise UserError(f"{path} was not written by eegdx, and would be replaced. Move it, or set another --out.")


def admit(path: Path, content: Path) -> None:
    """Record that `content` is about to replace `path`.

    The entry is written first and lists both the old and the new digest, so it stays right if the process is killed at
    any point.
    """
    if (entry := _entry(path)) is None:
        return
    new, old = file_digest(content), file_digest(path) if path.is_file() else None
    if old != new:
        refuse_foreign(path)
        if is_changed(path):
            set_aside(path)
    if not (old == new and entry.is_file() and new in _digests(entry)):
        _record(path, entry, [new, old] if old and path.exists() else [new])


def claim(paths: Iterable[Path]) -> None:
    """Record files that other code, such as a library or a user's class, wrote for eegdx."""
    for path in paths:
        if path.is_file() and (entry := _entry(path)):
            sync(path)
            sync(path.parent)
            _record(path, entry, [file_digest(path)])


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Record the files that appear in `folder` during the block, and any changes to files that are already recorded."""

    def states() -> dict[Path, tuple[int, ...]]:
        return {path: file_state(path) for path in folder.rglob("[!.]*") if path.is_file() and _ASIDE not in path.name}

    before = states()
    try:
        yield
    finally:
        claim(
            path for path, state in states().items() if path not in before or (before[path] != state and is_ours(path))
        )


def set_aside(path: Path) -> None:
    """Rename a changed file, since it may hold the user's edits. Only an empty file is deleted."""
    with suppress(FileNotFoundError):
        if path.stat().st_size:
            kept = path.replace(path.with_name(f"{path.name}{_ASIDE}{file_digest(path)[:6]}"))
            log.warning("%s is damaged or was edited. It is kept as %s.", path, kept.name)
        else:
            path.unlink()


def remove(paths: Iterable[Path]) -> None:
    """Remove those of the files that eegdx wrote, and leave the others."""
    ours = [path for path in paths if is_ours(path)]
    for path in ours:
        if is_changed(path):
            set_aside(path)
        else:
            path.unlink(missing_ok=True)
    for folder in {path.parent for path in ours if path.parent.is_dir()}:
        sync(folder)
    for path in ours:
        if entry := _entry(path):
            entry.unlink(missing_ok=True)
            with suppress(OSError):  # Removing files has to work on a full disk.
                _note(path, is_ours=False)


def discard(folder: Path) -> None:
    """Remove our files from a folder, and then whatever that leaves empty."""
    ours = our_files(folder)
    remove(ours)
    for inner in sorted({up for path in ours for up in path.parents if up.is_relative_to(folder)}, reverse=True):
        for leftover in (inner / ".lock", *inner.glob(f"{PARTIAL}*")):
            if leftover.is_file():
                leftover.unlink(missing_ok=True)
        with suppress(OSError):
            inner.rmdir()


def verify(path: Path, remedy: str = REBUILD) -> None:
    if is_changed(path):
        raise UserError(f"{path} is damaged or was edited. {remedy}")


@contextmanager
def reading(path: Path, remedy: str = REBUILD) -> Iterator[None]:
    """Turn a missing, damaged or unreadable file into a `UserError`.

    In a study that has no ledger, damage shows only when a file fails to parse.
    """
    verify(path, remedy)
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} is missing. {remedy}") from error
    except (UserError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        advice = f"Delete it. {remedy}" if path.is_file() else remedy
        raise UserError(f"{path} cannot be read ({type(error).__name__}: {error}). {advice}") from error


def _root(path: Path) -> Path | None:
    """The nearest folder with a ledger."""
    if is_staged(path):
        return None
    return next((folder for folder in path.absolute().parents if (folder / LEDGER).is_dir()), None)


def _entry(path: Path) -> Path | None:
    """The path of a file's ledger entry, or None if the file is not inside a study."""
    root = _root(path)
    return root and root / LEDGER / f"{path.absolute().relative_to(root)}.sum"


def _note(path: Path, is_ours: bool) -> None:
    if root := _root(path):
        inventory.note(root, [path], is_ours)


def _digests(entry: Path) -> list[str]:
    """The digests in an entry. A damaged entry has none."""
    digests, _, check = entry.read_bytes().rpartition(b" ")
    return digests.decode().split() if digests and check == b"%d" % zlib.crc32(digests) else []


def _allows(entry: Path, digest: str) -> bool:
    """Whether the entry accepts this digest. A damaged entry accepts any, since it is no evidence against its file."""
    return digest in (_digests(entry) or [digest])


def _record(path: Path, entry: Path, digests: Iterable[str]) -> None:
    if not entry.exists():
        _note(path, is_ours=True)
    with staged(entry) as partial:
        content = " ".join(digests).encode()
        partial.write_bytes(b"%s %d" % (content, zlib.crc32(content)))
        commit(partial, entry)
