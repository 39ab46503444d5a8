"""Groups of subjects who are alike in a confound, and how much of the target still varies inside them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from eegdx.data.grouping import UNGROUPED, Codes, Grouping
from eegdx.data.target import Target
from eegdx.evaluation.weighted import Floats

NEIGHBOURS = 5
_WIDE_GAP = 10
"""Times the median gap. By chance, one gap in a thousand is wider."""
_CLUSTERED_P = 0.2
"""Generous, since strata that are too fine cost only some power."""


@dataclass(frozen=True, eq=False)
class Strata:
    """Each subject's stratum, in the order of their ids, and the numeric confounds that still vary inside strata."""

    codes: pd.Series
    graded: pd.DataFrame

    @classmethod
    def of_everyone(cls, subjects: Iterable[str]) -> Self:
        index = pd.Index(sorted(set(subjects)))
        return cls(pd.Series(0, index), pd.DataFrame(index=index))


@dataclass(frozen=True)
class Overlap:
    """`mixed` subjects share a stratum with another label. `share` of the target's variance lies within strata."""

    subjects: int
    mixed: int
    share: float

    @property
    def is_slight(self) -> bool:
        """Whether the confound nearly determines the label: little variance is left, and for few subjects."""
        return self.share < 0.3 and self.share * self.subjects < 20


def strata(
    confounds: pd.DataFrame,
    labels: pd.Series,
    target: Target,
    neighbours: int = NEIGHBOURS,
    grouping: Grouping = UNGROUPED,
) -> Strata:
    """Divides the subjects who have every confound by category, and then into blocks of neighbours in each number.

    Each number cuts the blocks of the one before into equally many parts, so that a stratum still holds `neighbours`.
    No stratum spans two sites. Related rows with the same values count as one neighbour.
    """
    known = confounds.dropna().sort_index()
    sites, units = grouping.sites(known.index), grouping.units(known.index)
    if sites is not None:
        known = known.assign(**{"\nsite": sites.astype(str)})
    if units is not None and len(known):
        copies = _crossed(known.assign(**{"\nunit": units[:, 0]}))
        firsts = copies.drop_duplicates()
        distinct = strata(known.loc[firsts.index], labels, target, neighbours)
        return Strata(copies.map(distinct.codes.set_axis(firsts.to_numpy())), known[distinct.graded.columns])
    graded = [name for name in known if is_graded(known[name], neighbours)]
    outcomes = _outcomes(labels.loc[known.index], target)
    shared = {
        name: known[name].where(known[name].duplicated(keep=False), np.inf)
        for name in graded
        if _clusters(outcomes, known[name], neighbours)
    }
    cells = _crossed(known.assign(**shared).drop(columns=[name for name in graded if name not in shared]))
    for done, name in enumerate(graded):
        cut = known[name].groupby(cells).transform(_cut, neighbours, len(graded) - done)
        cells = _crossed(pd.concat([cells, cut], axis=1, ignore_index=True))
    return Strata(cells, known[graded])


def is_graded(column: pd.Series, neighbours: int = NEIGHBOURS) -> bool:
    """Numbers that take few values, such as codes for sex or site, serve as categories."""
    values = column.nunique()
    return pd.api.types.is_numeric_dtype(column) and values > 2 and values * neighbours > column.count()


def batches(values: Floats) -> Codes:
    """Numbers the runs of values that no wide gap interrupts, such as the seasons in which a study recorded."""
    distinct, places = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct)
    wide = gaps > _WIDE_GAP * np.median(gaps) if len(gaps) else gaps.astype(bool)
    return np.r_[0, wide.cumsum()][places]


def blocks(values: Floats, size: int) -> Codes:
    """Runs of `size` neighbours. Equal values stay together, and no run crosses from one batch into the next."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    starts_batch = np.diff(batches(distinct), prepend=0) > 0
    numbers, block, held = [], 0, 0
    for count, new_batch in zip(counts, starts_batch, strict=True):
        if held and (held >= size or count >= size or new_batch):
            block, held = block + 1, 0
        numbers.append(block)
        held += count
    return np.array(numbers, dtype=np.intp)[places]


def overlap(labels: pd.Series, target: Target, groups: pd.Series) -> Overlap:
    labels = labels.loc[groups.index]
    mixed = labels.groupby(groups).transform("nunique") > 1
    if not mixed.any():
        return Overlap(len(labels), 0, 0.0)
    outcomes = _outcomes(labels, target)
    return Overlap(len(labels), int(mixed.sum()), _scatter(outcomes, groups) / _scatter(outcomes, 0 * groups))


def class_overlaps(labels: pd.Series, target: Target, groups: pd.Series) -> list[Overlap]:
    """With more than two classes, the overlap of each class against the rest. Otherwise a single overlap."""
    sides = [labels == number for number in range(len(target.classes))] if len(target.classes) > 2 else [labels]
    return [overlap(side, target, groups) for side in sides]


def _cut(values: pd.Series, neighbours: int, cuts_left: int) -> Codes:
    parts = max(1, round((len(values) / neighbours) ** (1 / cuts_left)))
    return blocks(values.to_numpy(), neighbours if cuts_left == 1 else math.ceil(len(values) / parts))


def _clusters(outcomes: pd.DataFrame, values: pd.Series, neighbours: int) -> bool:
    """Whether subjects of the very same value are more alike in the target than mere neighbours are.

    Such a value names a batch, as a day on which only patients came does, and a block must not merge it with the next.
    """
    from scipy.special import fdtrc  # Slow to import, and categories do without it.

    groups = pd.Series(blocks(values.to_numpy(), neighbours), values.index)
    between, within = values.nunique() - groups.nunique(), len(values) - values.nunique()
    if not (between and within):
        return False
    inside, total = _scatter(outcomes, values), _scatter(outcomes, groups)
    return bool(fdtrc(between, within, (total - inside) / between / (inside / within + 1e-12)) < _CLUSTERED_P)


def _outcomes(labels: pd.Series, target: Target) -> pd.DataFrame:
    return labels.to_frame() if target.is_regression else pd.get_dummies(labels, dtype=float)


def _scatter(outcomes: pd.DataFrame, groups: pd.Series) -> float:
    """The sum of squares within groups."""
    return float(((outcomes - outcomes.groupby(groups).transform("mean")) ** 2).to_numpy().sum())


def _crossed(columns: pd.DataFrame) -> pd.Series:
    if columns.empty:
        return pd.Series(0, columns.index, dtype=np.intp)
    return columns.groupby([columns[name].to_numpy() for name in columns]).ngroup()
