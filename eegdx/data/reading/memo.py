"""Remembers each file's header and content digest for as long as the file is untouched. No file's name is stored."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from eegdx.core.io.cache import cache_json, cached_json
from eegdx.core.io.durable import file_digest, file_state
from eegdx.core.io.files import digest
from eegdx.data.reading.files import belonging_to
from eegdx.data.reading.formats import blaming_the_file, open_source
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Channel, Header, Source

_VERSION = 5


class FileMemo:
    """The cached header and content digest of one file, as that file is when this object is made."""

    def __init__(self, path: Path, reading: Reading, cache: Path | None) -> None:
        self._path, self._reading = path, reading
        self._watched = belonging_to(path)
        key = digest([_VERSION, str(path.absolute()), reading.sfreq, reading.encoding, *map(_state, self._watched)])
        self._note = cache / "files" / f"{key}.json" if cache else None
        self._known: dict[str, Any] = cached_json(self._note) or {}

    @property
    def known_content(self) -> str | None:
        return self._known.get("content")

    def header(self) -> Header:
        if "header" not in self._known:
            self._remember(open_source(self._path, self._reading))
        fields = self._known["header"]
        return Header(**fields | {"channels": tuple(Channel(*channel) for channel in fields["channels"])})

    def content(self) -> str:
        """A digest of the file together with its data and marker files."""
        if "content" not in self._known:
            source = open_source(self._path, self._reading)
            with blaming_the_file():
                self._known["content"] = digest([file_digest(file) for file in source.files])
            self._remember(source)
        return str(self._known["content"])

    def _remember(self, source: Source) -> None:
        self._known["header"] = asdict(source.header)
        # A companion under another name could change unseen.
        if self._note and set(source.files) <= set(self._watched):
            cache_json(self._note, self._known)


def _state(path: Path) -> tuple[int, int, int] | None:
    try:
        return file_state(path)
    except OSError:
        return None
