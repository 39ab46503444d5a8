"""The people whom a network's weights have seen, known only by their signals."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eegdx.core.errors import RecordingError
from eegdx.core.io.files import digest
from eegdx.data.duplicates import Signature, shared_signals
from eegdx.data.ingest import Ingested
from eegdx.data.layouts.pool import fellow_files
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo
from eegdx.data.settings import DataSettings


@dataclass(frozen=True)
class Seen:
    """By default nobody. Signatures can be compared only if they were made from the same channels."""

    signatures: Sequence[Signature] = ()
    is_complete: bool = True
    """Whether these are all the people. If not, nobody can be shown to be new to the weights."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        unique = {digest(signature): signature for part in parts for signature in part.signatures}
        return cls(list(unique.values()), all(part.is_complete for part in parts))

    def among(self, signatures: Mapping[str, Sequence[Signature]]) -> list[str]:
        """Those of these subjects whom the weights have seen."""
        return shared_signals(signatures, self.signatures)


UNKNOWN = Seen(is_complete=False)


def with_other_files(ingested: Ingested, settings: DataSettings, cache: Path) -> dict[str, list[Signature]]:
    """Each subject's signatures, and one for every whole file of theirs.

    Someone's recording with open eyes shares no signal with the one with closed eyes, but the cohort links the two.
    """
    fellows = fellow_files(settings)
    paths: dict[str, set[Path]] = {subject: set() for subject in ingested.signatures}
    for source in ingested.sources:
        if source.owner in paths:
            paths[source.owner] |= fellows.get(source.path, {source.path})
    return {
        subject: [*signatures, *whole_files(paths[subject], settings, cache)]
        for subject, signatures in ingested.signatures.items()
    }


def whole_files(paths: Iterable[Path], reading: Reading, cache: Path | None) -> list[Signature]:
    """Signatures that match only the very same files. A file that cannot be read has none."""
    signatures = []
    for path in sorted(paths):
        with suppress(RecordingError, OSError):
            signatures.append(Signature(content=digest([FileMemo(path, reading, cache).content(), None]), landmarks=[]))
    return signatures
