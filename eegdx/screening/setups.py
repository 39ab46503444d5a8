"""How a recording was made, as far as its file says, and whether a model knows that set-up.

Converting a file keeps its rate and its electrodes, but rewrites or drops the header's text. So a trait counts only
where both sides state it, and text is compared only between files of one format.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any

from eegdx.core.io.cache import cache_json, cached_json
from eegdx.core.io.files import digest
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.data.cohort import Recording
from eegdx.data.ingest.entries import reading_settings
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo
from eegdx.data.reading.source import Channel

VERSION = 1
"""Raise it with every change to what is taken from a file."""

_RATE_TOLERANCE = 0.005  # Formats round a rate differently.
_MOST_ELECTRODES_LOST = 1 / 8
_MOST_EQUIPMENT_CHANGED = 1 / 4  # One word of a long text may be the version of the software.


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What is empty is not stated. `filters` and `equipment` are hashed words."""

    sfreq: float | None = None
    electrodes: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    file_format: str = ""
    filters: tuple[str, ...] = ()
    equipment: tuple[str, ...] = ()

    def differences(self, known: "Setup") -> list[str]:
        """The traits in which this recording's set-up contradicts a known one."""
        traits = []
        if self.sfreq and known.sfreq and not math.isclose(self.sfreq, known.sfreq, rel_tol=_RATE_TOLERANCE):
            traits.append(f"sampling rate ({self.sfreq:g} Hz, not {known.sfreq:g})")
        if self.electrodes and known.electrodes and not self._has_cap_of(known):
            traits.append(f"set of electrodes ({len(self.electrodes)} against {len(known.electrodes)})")
        if self.references and known.references and self.references != known.references:
            traits.append(f"reference ({_spoken(self.references)}, not {_spoken(known.references)})")
        if self.file_format == known.file_format:
            if self.filters and _share_lacking(self.filters, known.filters) > 0:
                traits.append("stated filters")
            if self.equipment and _share_lacking(self.equipment, known.equipment) > _MOST_EQUIPMENT_CHANGED:
                traits.append("stated equipment")
        return traits

    def _has_cap_of(self, known: "Setup") -> bool:
        """A few electrodes may have failed and been dropped, but a cap gains none."""
        has_others = not set(self.electrodes) <= set(known.electrodes)
        lost = len(set(known.electrodes) - set(self.electrodes))
        return not has_others and lost <= max(1, _MOST_ELECTRODES_LOST * len(known.electrodes))


Setups = Mapping[str, Sequence[Setup]]
"""For each subject, the set-up of each of their recordings."""


def read_setups(recordings: Iterable[Recording], reading: Reading, cache: Path) -> dict[str, list[Setup]]:
    """By the recordings' owners. The files must be readable."""
    setups = defaultdict(list)
    for recording in recordings:
        header = FileMemo(recording.path, reading, cache).header()
        wired = _wired(header.channels, recording, reading, cache)
        setup = Setup(
            sfreq=wired["sfreq"],
            electrodes=tuple(wired["electrodes"]),
            references=tuple(wired["references"]),
            file_format=header.file_format,
            filters=_words(header.prefilter, recording.prefilter),
            equipment=_words(header.equipment, recording.equipment),
        )
        setups[recording.owner].append(setup)
    return dict(setups)


def anonymous(setups: Setups, people: Mapping[str, str]) -> dict[str, list[Setup]]:
    """The same set-ups, with only the header's words that all files of a kind share, and several people.

    Any other word may be a name or a case number. It would also keep the lab's next recording from matching.
    """
    by_kind = defaultdict(list)
    for subject, of_subject in setups.items():
        for setup in of_subject:
            by_kind[_without_text(setup)].append((people[subject], setup))
    shared = {}
    for kind, members in by_kind.items():
        filters = _shared_words([(person, setup.filters) for person, setup in members])
        equipment = _shared_words([(person, setup.equipment) for person, setup in members])
        shared[kind] = replace(kind, filters=filters, equipment=equipment)
    return {subject: [shared[_without_text(setup)] for setup in of_subject] for subject, of_subject in setups.items()}


def unknown_traits(setups: Sequence[Setup], known: Sequence[Setup]) -> list[str]:
    """How one subject's recordings differ from the nearest known set-ups. It is empty if each matches one."""
    traits = []
    for setup in setups:
        nearest = min((setup.differences(other) for other in known), key=len, default=[])
        traits.extend(nearest)
    return list(dict.fromkeys(traits))


def _wired(channels: Sequence[Channel], recording: Recording, reading: Reading, cache: Path) -> dict[str, Any]:
    """Electrodes go by their standard names, so T3 and `EEG T7` are one. Naming them needs MNE, hence the cache."""
    stated = [recording.non_eeg_channels, recording.stated_channels]
    path = cache / "montages" / f"setup-{digest([VERSION, channels, stated, reading_settings(reading)])}.json"
    if wired := cached_json(path):
        return dict(wired)
    from eegdx.data.channels import COMMON, wiring_of

    wiring = wiring_of(channels, reading, recording.non_eeg_channels, recording.stated_channels)
    named = [place for place, name in enumerate(wiring.names) if name]
    leads = [wiring.leads[place] for place in named]
    references = {"bipolar"} if wiring.is_bipolar else {lead.reference for lead in leads if lead}
    wired = {
        "sfreq": float(mode(channels[place].sfreq for place in named)) if named else None,
        "electrodes": sorted({str(wiring.names[place]) for place in named}),
        "references": sorted(references - {COMMON}),
    }
    cache_json(path, wired)
    return wired


def _words(*texts: str) -> tuple[str, ...]:
    return tuple(sorted(set(" ".join(texts).split())))


def _without_text(setup: Setup) -> Setup:
    return replace(setup, filters=(), equipment=())


def _shared_words(texts: Sequence[tuple[str, tuple[str, ...]]]) -> tuple[str, ...]:
    stated = [(person, words) for person, words in texts if words]
    if len({person for person, _ in stated}) < FEWEST_PEOPLE:
        return ()
    return tuple(sorted(set.intersection(*(set(words) for _, words in stated))))


def _share_lacking(words: Sequence[str], known: Sequence[str]) -> float:
    return len(set(known) - set(words)) / max(len(known), 1)


def _spoken(references: Sequence[str]) -> str:
    return " and ".join(references).replace("_", " ")
