"""Atomic writes, and reads, of eegdx's own files. Inside a study, every write is recorded in the ledger."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from eegdx.core.io import ledger
from eegdx.core.io.disk import writing_to
from eegdx.core.io.durable import commit, is_staged, staged


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` once the block has succeeded."""
    if is_staged(path):  # Its whole folder is committed later.
        with writing_to(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        return
    with staged(path) as partial:
        yield partial
        ledger.admit(path, partial)
        commit(partial, path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=1, default=_plain)


def write_json(path: Path, content: Any) -> None:
    write_text(path, json_text(content))


def read_json(path: Path, remedy: str = ledger.REBUILD) -> Any:
    with ledger.reading(path, remedy):
        return json.loads(path.read_bytes())


def locked(folder: Path) -> FileLock:
    """A lock on a folder, which the system releases when its holder dies. Its holder may take it again."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.absolute() / ".lock", is_singleton=True)


def digest(content: Any) -> str:
    """A short key for anything that JSON can hold. 1 and 1.0 give the same key, since configs spell it both ways."""
    plain = json.loads(
        json.dumps(content, default=_plain), parse_float=lambda text: json.loads(text.removesuffix(".0"))
    )
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:20]


def _plain(numpy_value: Any) -> Any:
    return numpy_value.tolist()
