"""The one rule for small cells, which everything that may be shared follows.

Nothing is told of a group of fewer than `FEWEST_PEOPLE` people, and nothing from which it follows by subtraction.
`people` is the person of each row, so that a few people's many recordings never pass for a crowd.
Arguments are matched by position.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

FEWEST_PEOPLE = 5
WITHHELD = "withheld"
WHY_WITHHELD = (
    f"Figures that rest on fewer than {FEWEST_PEOPLE} people are withheld, and so are those from which they could be "
    "worked out."
)
_RARE = ""
Members = dict[Any, set[Hashable]]


def is_small(sizes: ArrayLike) -> NDArray[np.bool_]:
    """For numbers of people. An empty group is not a small one."""
    counts = np.asarray(sizes)
    return (counts > 0) & (counts < FEWEST_PEOPLE)


def are_few(people: Iterable[Hashable]) -> bool:
    return bool(is_small(len(set(people))))


def small_groups(people: Iterable[Hashable], groups: Iterable[Any]) -> list[Any]:
    """The groups of a few people. Where one's mean is withheld, so must be the mean of all groups together."""
    return [group for group, members in _members(people, groups).items() if are_few(members)]


def common_values(people: Iterable[Hashable], values: Iterable[Any]) -> list[Any]:
    """The values that may be named, with the commonest first."""
    members = _members(people, values)
    common = [value for value in members if not are_few(members[value])]
    return sorted(common, key=lambda value: -len(members[value]))


def withheld_groups(people: Iterable[Hashable], groups: Iterable[Any]) -> list[Any]:
    """For a whole whose own figure is known: its small groups, and the next smallest if they follow by subtraction."""
    members = _members(people, groups)
    small = [group for group in members if are_few(members[group])]
    return _with_cover(small, members, _smallest_first(members))


def withheld_cells(people: Iterable[Hashable], values: Iterable[Any], classes: Iterable[Any]) -> set[tuple[Any, Any]]:
    """The (value, class) pairs to withhold from a table by class. A value's total must be withheld with any of them.

    Each class's size is known, so each is a whole. The values that may not be named count as one, so that all tables
    of a variable withhold the same cells.
    """
    rows = pd.DataFrame({"person": list(people), "value": list(values), "label": list(classes)}).dropna()
    common = set(common_values(rows.person, rows.value))
    pooled = {value: str(value) if value in common else _RARE for value in rows.value}
    rows["pool"] = [pooled[value] for value in rows.value]
    everyone = _members(rows.person, rows.pool)
    cells: set[tuple[Any, Any]] = set()
    for label, of_class in rows.groupby("label"):
        members = _members(of_class.person, of_class.pool)
        # Even a zero is withheld for a few people, since it says which class they are not in.
        small = [pool for pool in everyone if are_few(everyone[pool]) or are_few(members.get(pool, ()))]
        withheld = _with_cover(small, members, _smallest_first(everyone))
        cells |= {(value, label) for value, pool in pooled.items() if pool in withheld}
    return cells


def _with_cover(small: list[Any], members: Members, order: list[Any]) -> list[Any]:
    """Add groups in `order` until enough people are withheld that the whole, less the rest, tells nothing of a few."""
    withheld = list(small)
    for group in order:
        covered = {person for name in withheld for person in members.get(name, ())}
        if not withheld or len(covered) >= FEWEST_PEOPLE:
            break
        if group in members and group not in withheld:
            withheld.append(group)
    return withheld


def _smallest_first(members: Members) -> list[Any]:
    return sorted(members, key=lambda group: (len(members[group]), str(group)))


def _members(people: Iterable[Hashable], groups: Iterable[Any]) -> Members:
    """A row without a value is in no group."""
    members: Members = {}
    for person, group in zip(people, groups, strict=True):
        if pd.notna(group):
            members.setdefault(group, set()).add(person)
    return members
