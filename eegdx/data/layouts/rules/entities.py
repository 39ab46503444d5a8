"""The entities in BIDS names, such as `acq-pre` and `run-2`, which tell apart the files of one visit and condition."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import counted, listed
from eegdx.data.layouts.listing import Listing
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key, find_column
from eegdx.data.tables.values import value_key

_ENTITY = re.compile(r"(?<![^_])([a-z]+)-([^_.]+)")
_LONG_NAMES = {"acquisition": "acq", "processing": "proc", "reconstruction": "rec", "description": "desc"}
_OF_ONE_FILE = ("sub", "ses", "split")
"""These are read elsewhere, and never make two recordings of one visit."""


def entities_of(path: Path) -> dict[str, str]:
    """By their keys as a name has them, including any that BIDS does not define."""
    return dict(_ENTITY.findall(path.name)) if path.name.startswith("sub-") else {}


def with_entities(listing: Listing, names: Iterable[str]) -> Listing:
    """Add as columns those of the names that are entities of some file, unless the table has such a column."""
    columns = {}
    for name in names:
        labels = [_label(recording.path, name) for recording in listing.recordings]
        if any(labels) and not find_column(listing.rows, name):
            columns[name] = labels
    return replace(listing, rows=listing.rows.assign(**columns).astype(object)) if columns else listing


def differing(paths: Iterable[Path]) -> dict[str, list[str]]:
    """The entities in which these files differ, with their labels. A file that lacks one has an empty label."""
    named = [entities_of(path) for path in paths]
    keys = {key for entities in named for key in entities} - set(_OF_ONE_FILE)
    labels = {key: sorted({entities.get(key, "") for entities in named}) for key in sorted(keys)}
    return {key: distinct for key, distinct in labels.items() if len(distinct) > 1}


def check_pooling(listing: Listing, settings: DataSettings) -> None:
    """Runs repeat one measurement. Files that differ in anything else are pooled only if the config says so."""
    chosen = {_key(name) for name, rule in settings.select.items() if rule is not None}
    for subject, key, labels in _pooled(listing):
        if key != "run" and key not in chosen and settings.visits != "all":
            named = [label for label in labels if label]
            raise UserError(
                f"Subject {subject!r} has files of one visit and condition that differ in {key}: "
                f"{_spoken(key, labels)}. Choose one, as in --data.select.{key} {named[0]}, or set data.visits to all "
                "to pool them."
            )
    warn_of_pooling(listing)


def warn_of_pooling(listing: Listing) -> None:
    subjects, labels = defaultdict(set), defaultdict(set)
    for subject, key, distinct in _pooled(listing):
        subjects[key].add(subject)
        labels[key].update(distinct)
    for key in subjects:
        log.warning(
            "For %s, the files of %s are pooled. A study can choose among them with data.select.%s.",
            counted(len(subjects[key]), "subject"),
            _spoken(key, sorted(labels[key])),
            key,
        )


def as_selected_for_scoring(listing: Listing, settings: DataSettings) -> Listing:
    """Someone who has a file with the labels that the study chose, such as `acq-pre`, is scored from that."""
    for name, rule in settings.select.items():
        if rule is None or _key(name) in _OF_ONE_FILE:
            continue
        wanted = set(map(value_key, rule if isinstance(rule, tuple | list) else [rule]))
        fits = [value_key(_label(recording.path, name)) in wanted for recording in listing.recordings]
        places = [(recording.owner, recording.session, recording.condition) for recording in listing.recordings]
        served = {place for place, fit in zip(places, fits, strict=True) if fit}
        listing = listing.keep((fit or place not in served for place, fit in zip(places, fits, strict=True)), None)
    return listing


def _pooled(listing: Listing) -> Iterator[tuple[str, str, list[str]]]:
    """Each subject who has files that are pooled and differ in an entity, with its key and labels."""
    paths = defaultdict(list)
    for recording in listing.recordings:
        paths[recording.subject, recording.owner, recording.session, recording.condition].append(recording.path)
    for (subject, *_), pooled in paths.items():
        for key, labels in differing(pooled).items():
            yield subject, key, labels


def _key(name: str) -> str:
    return _LONG_NAMES.get(column_key(name), column_key(name))


def _label(path: Path, name: str) -> str:
    return entities_of(path).get(_key(name), "")


def _spoken(key: str, labels: Iterable[str]) -> str:
    return listed(f"{key}-{label}" if label else f"no {key}" for label in labels)
