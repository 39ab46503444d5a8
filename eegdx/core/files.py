"""Writes that a kill, a full disk or a second process cannot leave half done."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, default=_plain))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def discard(folder: Path) -> None:
    """Remove a folder, so that it is either whole or gone."""
    if folder.exists():
        shutil.rmtree(folder.rename(folder.with_name(f".partial-{uuid.uuid4().hex}")))


def locked(folder: Path) -> FileLock:
    """A lock on a folder, which the system releases when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def digest(content: Any) -> str:
    """A short key for anything that JSON can hold. 1 and 1.0 give the same key, since configs spell it both ways."""
    plain = json.loads(
        json.dumps(content, default=_plain), parse_float=lambda text: json.loads(text.removesuffix(".0"))
    )
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _plain(numpy_value: Any) -> Any:
    return numpy_value.tolist()
