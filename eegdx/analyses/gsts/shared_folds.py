"""Folds that several tasks share, so that a person who is tested in one task is in no training set of that fold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold

_SCORE_STRATA = 4


def with_shared_folds(tasks: Sequence[Dataset], own: Dataset, folds: Sequence[Fold], seed: int) -> list[Dataset]:
    """The tasks, each with its `given` fold numbers. A person, or a group, has the same number in all of them.

    Those who are in `own` keep their place in its `folds`. Each of the others, in random order, joins the fold that
    has the fewest rows with their labels, which keeps every task close to stratified.
    """
    strata = defaultdict(list)
    for number, data in enumerate(tasks):
        for unit, stratum in zip(_units(data), _strata(data), strict=True):
            strata[unit].append((number, stratum))
    units = _units(own)
    places = {units[row]: fold.index for fold in folds for row in fold.test}
    newcomers = np.random.default_rng(seed).permutation(sorted(strata.keys() - places.keys())).tolist()
    counts: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(len(folds)))
    for unit in [*places, *newcomers]:
        if unit not in places:
            places[unit] = int(np.sum([counts[stratum] for stratum in strata[unit]], axis=0).argmin())
        for stratum in strata[unit]:
            counts[stratum][places[unit]] += 1
    return [_with_given(data, _units(data).map(places).astype(str).sort_index()) for data in tasks]


def _units(data: Dataset) -> pd.Series:
    grouping = data.grouping
    return grouping.table["group"].loc[data.subjects] if "group" in grouping else grouping.people(data.subjects)


def _strata(data: Dataset) -> pd.Series:
    return (np.ceil(_SCORE_STRATA * data.labels.rank(pct=True)) if data.target.is_regression else data.labels).astype(
        int
    )


def _with_given(data: Dataset, given: pd.Series) -> Dataset:
    table = data.grouping.table.reindex(given.index).assign(given=given)
    return replace(data, grouping=replace(data.grouping, table=table))
