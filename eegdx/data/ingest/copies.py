"""Decides which recordings to exclude when several hold the same signal."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from eegdx.data.cohort import Cohort, Recording
from eegdx.data.duplicates import matching_pairs
from eegdx.data.ingest.entries import Cleaned

Node = TypeVar("Node", bound=Hashable)


@dataclass
class Row:
    """A future row of `recordings.csv`. The recording is used unless it has a reason for exclusion."""

    recording: Recording
    cleaned: Cleaned | None
    reason: str = ""
    duplicate_of: str = ""

    @property
    def n_epochs(self) -> int:
        return self.cleaned.recording.n_epochs if self.cleaned else 0

    def exclude(self, reason: str, duplicate_of: str = "") -> None:
        if not self.reason:
            self.reason, self.duplicate_of = reason, duplicate_of


def exclude_copies(rows: Sequence[Row], cohort: Cohort) -> None:
    """Give each copy its reason, and the subject whose signal it shares."""
    read = [row for row in rows if row.cleaned]
    pairs = matching_pairs([row.cleaned.signature for row in read if row.cleaned])
    copies = [[read[position] for position in group] for group in _connected(pairs)]
    labels = cohort.labels.to_dict()
    for group in copies:
        _exclude_repeats(group, labels)

    by_subject = defaultdict(list)
    for row in read:
        by_subject[row.recording.subject].append(row)

    def completeness(subject: str) -> tuple[int, int]:
        used = [row for row in by_subject[subject] if not row.reason]
        return len({row.recording.condition for row in used}), sum(row.n_epochs for row in used)

    links = [(read[first].recording.subject, read[second].recording.subject) for first, second in pairs]
    at_odds = {
        read[first].recording.subject
        for first, second in pairs
        if read[first].recording.subject != read[second].recording.subject
        and not _agree([read[first], read[second]], labels)
    }
    for subjects in _connected([link for link in links if link[0] != link[1]]):
        original = max(subjects, key=completeness)
        others = [subject for subject in subjects if subject != original]
        same_label = at_odds.isdisjoint(subjects)
        for subject in others if same_label else subjects:
            for row in by_subject[subject]:
                row.exclude(
                    "This subject has the same signal as another with the same label, and the two count once."
                    if same_label
                    else "This subject has the same signal as another with a different label, so both are excluded.",
                    others[0] if subject == original else original,
                )


def _agree(rows: Sequence[Row], labels: Mapping[Any, Any]) -> bool:
    return pd.Series([labels.get(row.recording.owner) for row in rows]).nunique() <= 1


def _exclude_repeats(copies: Sequence[Row], labels: Mapping[Any, Any]) -> None:
    """Exclude the copies that occur within one subject's recordings."""
    for subject, count in Counter(row.recording.subject for row in copies).items():
        if count == 1:
            continue
        own = sorted((row for row in copies if row.recording.subject == subject), key=lambda row: -row.n_epochs)
        if len({row.recording.path for row in own}) > 1 and not _agree(own, labels):
            for row in own:
                row.exclude("The same signal is filed under two of this subject's labels, so one is wrong.", subject)
        files: dict[str, set[object]] = defaultdict(set)
        for row in own:
            if files[row.recording.condition]:
                row.exclude("The same signal is in another of this subject's recordings, and counts once.", subject)
            files[row.recording.condition].add(row.recording.path)
        # Conditions that are cut from one file may overlap by design.
        if not set.intersection(*files.values()):
            for row in own:
                row.exclude("The same signal is filed under two conditions, so one of them is wrong.", subject)


def _connected(links: Collection[tuple[Node, Node]]) -> list[list[Node]]:
    """Sorted groups of all that is linked, directly or not."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(node for link in links for node in link)
    for link in links:
        groups.merge(*link)
    return [sorted(group) for group in groups.subsets()]
