"""Groups of subjects who are alike in a confound, and how much of the target still varies inside them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.data.target import Target
from eegdx.evaluation.weighted import Floats

Codes = NDArray[np.intp]

NEIGHBOURS = 5
_WIDE_GAP = 10
"""Times the median gap. By chance, one gap in a thousand is wider."""


@dataclass(frozen=True)
class Overlap:
    """`mixed` subjects share a stratum with another label. `share` of the target's variance lies within strata."""

    subjects: int
    mixed: int
    share: float

    @property
    def is_slight(self) -> bool:
        """The confound nearly fixes the label, and what it leaves open is worth fewer than 20 subjects."""
        return self.share < 0.3 and self.share * self.subjects < 20


def strata(confounds: pd.DataFrame, neighbours: int = NEIGHBOURS) -> pd.Series:
    """A stratum's number for each subject who has every confound: categories, cut into blocks of numeric neighbours."""
    known = confounds.dropna().sort_index()
    numeric = [name for name in known if is_graded(known[name], neighbours)]
    cells = _crossed(known.drop(columns=numeric))
    cut = {name: known[name].groupby(cells).transform(lambda x: blocks(x.to_numpy(), neighbours)) for name in numeric}
    return _crossed(pd.concat([cells, *cut.values()], axis=1, ignore_index=True))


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
    outcomes = labels.to_frame() if target.is_regression else pd.get_dummies(labels, dtype=float)
    mixed = labels.groupby(groups).transform("nunique") > 1
    if not mixed.any():
        return Overlap(len(labels), 0, 0.0)
    within = ((outcomes - outcomes.groupby(groups).transform("mean")) ** 2).to_numpy().sum()
    return Overlap(len(labels), int(mixed.sum()), float(within / ((outcomes - outcomes.mean()) ** 2).to_numpy().sum()))


def _crossed(columns: pd.DataFrame) -> pd.Series:
    if columns.empty:
        return pd.Series(0, columns.index, dtype=np.intp)
    return columns.groupby([columns[name].to_numpy() for name in columns]).ngroup()
