"""Which rows of a cohort belong together: a person's sessions, a family's members, the people of a site."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Codes = NDArray[np.intp]

_LARGE_GROUP = 10
"""A group of this many people counts as large. Families are smaller."""
_FEW_GROUPS, SMALLEST_SITE = 10, 4
"""With fewer groups than `_FEW_GROUPS`, a group of `SMALLEST_SITE` people counts as large.

So few groups could show almost nothing if each were one observation.
"""


@dataclass(frozen=True, eq=False)
class Grouping:
    """The relations between a cohort's rows. `table` has a row for each, and only the columns that apply.

    `subject`, `session` and `condition` identify a row where a person can have several. `group` holds the values of
    `split.group`, and `given` those of `split.column`. It holds no label, so subsets of a cohort can share it.
    """

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    by_site: bool = False
    """Whether the groups are sites, inside which people are compared. Other groups each count as one observation."""

    @classmethod
    def of(cls, table: pd.DataFrame, labels: pd.Series) -> Self:
        """Groups are sites if they are large, and if one of the large ones holds several labels."""
        grouping = cls(table.loc[labels.index].sort_index() if len(table.columns) else pd.DataFrame())
        if not grouping.has_large_groups:
            return grouping
        mixed = labels.groupby(grouping.table["group"]).nunique() > 1
        return replace(grouping, by_site=bool((mixed & grouping._large).any()))

    def __contains__(self, column: str) -> bool:
        return column in self.table

    @property
    def noun(self) -> str:
        """What a row stands for, as in `data.label_per`: subject, session or recording."""
        return "recording" if "condition" in self else "session" if "session" in self else "subject"

    @cached_property
    def group_sizes(self) -> pd.Series:
        """The number of people in each group."""
        return self.people(self.table.index).groupby(self.table["group"]).nunique()

    @property
    def has_large_groups(self) -> bool:
        """Whether most people are in a large group."""
        return "group" in self and bool(2 * self.group_sizes[self._large].sum() > self.group_sizes.sum())

    @property
    def _large(self) -> pd.Series:
        return self.group_sizes >= (SMALLEST_SITE if len(self.group_sizes) < _FEW_GROUPS else _LARGE_GROUP)

    def people(self, rows: Iterable[str]) -> pd.Series:
        index = pd.Index(list(rows))
        return self.table["subject"].loc[index] if "subject" in self else index.to_series()

    def without_groups(self) -> Self:
        """The same grouping without families or sites, so that only each person's rows belong together."""
        return type(self)(self.table.drop(columns=["group", "given"], errors="ignore"))

    def together(self, rows: Iterable[str]) -> Codes | None:
        """A code from 0 for each row. Rows with the same code must stay on one side of every split."""
        column = next((name for name in ("group", "subject") if name in self), None)
        return None if column is None else np.unique(self.codes(column, rows), return_inverse=True)[1]

    def sites(self, rows: Iterable[str]) -> Codes | None:
        return self.codes("group", rows) if self.by_site else None

    def units(self, rows: Iterable[str]) -> Codes | None:
        """Codes of the nested units that the rows belong to, or None if all rows are independent.

        There is a column for each level, such as family, person and session. The first holds the independent units.
        """
        levels = [name for name in ("group", "subject", "session")[self.by_site :] if name in self]
        rows = list(rows)
        return np.column_stack([self.codes(name, rows) for name in levels]) if levels else None

    def codes(self, column: str, rows: Iterable[str]) -> Codes:
        return np.array([self._codes[column][row] for row in rows], dtype=np.intp)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        keys = {str(name): ["subject", "session"] if name == "session" else [name] for name in self.table}
        table = self.table.rename_axis(index=None)
        return {name: dict(zip(table.index, table.groupby(own).ngroup(), strict=True)) for name, own in keys.items()}


UNGROUPED = Grouping()


def shuffled_rows(
    labels: NDArray[Any], cells: Codes, units: Codes | None, count: int, rng: np.random.Generator
) -> Codes:
    """Permute labels within cells. For each of `count` permutations, this gives the row whose label each row gets.

    With `units`, rows are permuted inside their unit, and then whole units are permuted, level by level, so that
    related rows keep related labels. Units with a single label can swap whatever their sizes. Other units swap only
    with units of the same structure.
    """
    if units is None:
        orders = np.empty((count, len(cells)), dtype=np.intp)
        orders[:, np.argsort(cells, kind="stable")] = np.argsort(cells + rng.random(orders.shape), axis=1)
        return orders
    orders = np.tile(np.arange(len(cells)), (count, 1))
    members = [(repr(cell), [row]) for row, cell in enumerate(cells.tolist())]
    for parents in (*units.T[::-1], np.zeros(len(cells), dtype=np.intp)):
        kinds: dict[Hashable, list[list[int]]] = defaultdict(list)
        inside = defaultdict(list)
        for shape, rows in sorted(members):
            pure = len(set(labels[rows].tolist())) == 1
            kinds[parents[rows[0]], pure, frozenset(cells[rows].tolist()) if pure else shape].append(rows)
            inside[parents[rows[0]]].append((shape, rows))
        for alike in (each for each in kinds.values() if len(each) > 1):
            _swap(orders, alike, rng)
        members = [
            (f"({','.join(shape for shape, _ in own)})", [row for _, rows in own for row in rows])
            for own in inside.values()
        ]
    return orders


def _swap(orders: Codes, units: list[list[int]], rng: np.random.Generator) -> None:
    """Permute whole units.

    If their sizes differ, each has one label, so a smaller one's rows are repeated to fill a larger one.
    """
    sizes = np.array([len(rows) for rows in units])
    padded = np.array([np.resize(rows, sizes.max()) for rows in units])
    donors = rng.permuted(np.tile(np.arange(len(units)), (len(orders), 1)), axis=1)
    owners, places = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
    orders[:, padded[owners, places]] = np.take_along_axis(orders, padded[donors[:, owners], places], axis=1)
