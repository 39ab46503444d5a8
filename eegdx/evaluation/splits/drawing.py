"""The random draws from which schemes make their folds. `groups` numbers the sets of rows that stay whole."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegdx.data.grouping import Codes
from eegdx.data.target import Target
from eegdx.evaluation.splits.folds import Rows
from eegdx.evaluation.splits.groups import dealt_groups, held_groups, opposite_groups


def dealt(values: NDArray[Any], target: Target, folds: int, rng: np.random.Generator, groups: Codes | None) -> Rows:
    """Each row's fold, with the classes or the quantiles spread evenly."""
    if groups is not None:
        return dealt_groups(values, target, groups, folds, rng)
    order = _ranked(values, rng)
    if target.is_regression:
        # Each run of as many neighbours as there are folds is a quantile, which gives one subject to every fold.
        order = order[_ranked(np.arange(len(order)) // folds, rng)]
    return np.argsort(order) % folds


def leave_group_out(
    values: NDArray[Any], target: Target, groups: Codes, by_site: bool, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    """Small groups get counterweights, as single subjects do. Sites are scored apart, and are too large to spare."""
    count = groups.max() + 1
    unused: Iterable[list[int]] = [[]] * count
    if not by_site and target.is_regression:
        tilts = np.bincount(groups, values - values.mean())
        unused = (_counterweights(tilts, group, rng) for group in range(count))
    elif not by_site:
        unused = opposite_groups(values, groups, rng)
    for group, others in enumerate(unused):
        yield np.flatnonzero(~np.isin(groups, [group, *others])), np.flatnonzero(groups == group)


def leave_one_out(values: NDArray[Any], target: Target, rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
    """Leaving one out tilts the training labels away from that subject's, which drags pooled metrics below chance."""
    for row, value in enumerate(values):
        if target.is_regression:
            unused = _counterweights(values, row, rng)
        else:
            unused = [rng.choice(np.flatnonzero(values == other)) for other in np.unique(values) if other != value]
        yield np.delete(np.arange(len(values)), [row, *unused]), np.array([row])


def _counterweights(values: NDArray[Any], row: int, rng: np.random.Generator) -> list[int]:
    """The few subjects whose removal, together with `row`, best restores the cohort's mean."""
    deviations = values - values.mean()
    candidates = rng.permutation(np.delete(np.arange(len(values)), row))
    tilt, unused = deviations[row], []
    for _ in range(len(values) // 4):
        best = np.abs(tilt + deviations[candidates]).argmin()
        if abs(tilt + deviations[candidates[best]]) >= abs(tilt):
            break
        tilt += deviations[candidates[best]]
        unused.append(candidates[best])
        candidates = np.delete(candidates, best)
    return unused


def hold_out(
    values: NDArray[Any], target: Target, fraction: float, rng: np.random.Generator, groups: Codes | None
) -> NDArray[np.bool_]:
    """About `fraction` of every class or quantile. Nobody, if a side would then lack a class."""
    if groups is not None:
        return held_groups(values, target, groups, fraction, rng)
    held = np.zeros(len(values), dtype=bool)
    order = _ranked(values, rng)
    if target.is_regression:
        if fraction and len(values) >= 4:
            quantiles = np.array_split(order, np.clip(round(fraction * len(values)), 2, len(values) - 2))
            held[[rng.choice(quantile) for quantile in quantiles]] = True
        return held
    classes = [order[values[order] == value] for value in np.unique(values)]
    if fraction and all(len(members) > 1 for members in classes):
        for members in classes:
            held[members[: np.clip(round(fraction * len(members)), 1, len(members) - 1)]] = True
    return held


def _ranked(values: NDArray[Any], rng: np.random.Generator) -> Rows:
    """Rows by rising value, and in random order among equals."""
    return np.lexsort((rng.random(len(values)), values))
