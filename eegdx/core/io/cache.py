"""Files in the cache. Each has a checksum file beside it, and a file that fails its checksum counts as absent."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eegdx.core.io.durable import commit, file_digest, file_state, staged
from eegdx.core.io.files import json_text

_LARGE = 2**20
"""Larger files are flushed to disk and trusted until they change, since hashing them would slow each run."""


def is_cached(path: Path) -> bool:
    try:
        expected, _, state = _sum_of(path).read_text(encoding="ascii", errors="replace").partition(" ")
        return (path.stat().st_size >= _LARGE and state == _state(path)) or file_digest(path) == expected
    except FileNotFoundError:
        return False


@contextmanager
def caching(path: Path) -> Iterator[Path]:
    with staged(path) as partial:
        yield partial
        _write_sum(path, expected := file_digest(partial))
        if partial.stat().st_size < _LARGE:
            partial.replace(path)
        else:
            commit(partial, path)
            _write_sum(path, f"{expected} {_state(path)}")


def cache_json(path: Path, content: Any) -> None:
    with caching(path) as partial:
        partial.write_text(json_text(content), encoding="utf-8")


def cache_array(path: Path, array: ArrayLike) -> None:
    content = io.BytesIO()
    np.save(content, array)  # Writing to a file itself, NumPy does not notice if the last bytes find no room.
    with caching(path) as partial:
        partial.write_bytes(content.getbuffer())


def cached_json(path: Path | None) -> Any:
    """The cached content, or None if the file is absent or damaged."""
    return json.loads(path.read_bytes()) if path and is_cached(path) else None


def _write_sum(path: Path, text: str) -> None:
    with staged(path) as partial:
        partial.write_text(text)
        partial.replace(_sum_of(path))


def _sum_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.sum")


def _state(path: Path) -> str:
    return " ".join(map(str, file_state(path)))
