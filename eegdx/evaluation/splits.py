"""Subject-level folds. They depend on the subjects, their labels and the seed, and never on the order of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.csv import csv_cell, read_csv_in_parts
from eegdx.core.errors import UserError, require
from eegdx.core.files import replacing
from eegdx.data.target import Target

ROLES = ("train", "validation", "test", "unused")
MAX_REPEATS, MAX_FOLDS = 1000, 50_000
Rows = NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    scheme: Literal["kfold", "loso", "locked"] = "kfold"
    folds: int = 5
    repeats: int = 1
    test_fraction: float = 0.3
    validation_fraction: float = 0.2

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise UserError(f"split.folds is {self.folds}, which leaves nobody to train on. Set 2 or more.")
        if self.repeats < 1:
            raise UserError(f"split.repeats is {self.repeats}, which gives no fold. Set 1 or more.")
        require("split.repeats", self.repeats, self.repeats <= MAX_REPEATS, f"at most {MAX_REPEATS:,}")
        if self.scheme == "locked" and self.repeats > 1:
            raise UserError(
                f"split.repeats is {self.repeats}, but a locked test is drawn once. Set 1, or use the kfold scheme."
            )
        if not 0 < self.test_fraction < 1:
            raise UserError(f"split.test_fraction is {self.test_fraction}. Set a share above 0 and below 1.")
        if not 0 <= self.validation_fraction < 1:
            raise UserError(f"split.validation_fraction is {self.validation_fraction}. Set a share from 0 to below 1.")

    def count(self, subjects: int) -> int:
        return self.repeats * {"kfold": self.folds, "loso": subjects, "locked": 1}[self.scheme]


@dataclass(frozen=True)
class Fold:
    """`index` counts from 0, on through the repeats. Subjects in none of the three roles are unused."""

    repeat: int
    index: int
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


class Folds(Sequence[Fold]):
    """Held as a byte for each subject and fold, since leave-one-out has as many folds as subjects."""

    def __init__(self, subjects: Sequence[str]) -> None:
        self._subjects, self._folds = np.array(subjects, dtype=object), list[tuple[int, NDArray[np.int8]]]()

    def add(self, repeat: int, *roles: Rows) -> None:
        codes = np.full(len(self._subjects), ROLES.index("unused"), np.int8)
        for code, rows in enumerate(roles):
            codes[rows] = code
        self._folds.append((repeat, codes))

    def __len__(self) -> int:
        return len(self._folds)

    @overload
    def __getitem__(self, index: int) -> Fold: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fold]: ...
    def __getitem__(self, index: int | slice) -> Fold | list[Fold]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        repeat, codes = self._folds[index]
        return Fold(repeat, index % len(self), *(tuple(self._subjects[codes == code]) for code in range(3)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def save(self, path: Path) -> None:
        """`repeat, fold, subject, role`, a fold at a time."""
        cells = [csv_cell(subject) for subject in self._subjects]
        with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.write("repeat,fold,subject,role\n")
            for index, (repeat, codes) in enumerate(self._folds):
                pairs = zip(cells, codes.tolist(), strict=True)
                file.write("".join(f"{repeat},{index},{cell},{ROLES[code]}\n" for cell, code in pairs))

    @classmethod
    def load(cls, path: Path, subjects: Sequence[str]) -> Self:
        folds, places = cls(sorted(subjects)), pd.Index(sorted(subjects))
        for part in read_csv_in_parts(path, len(places) * max(1, 20_000 // len(places))):
            rows, roles = places.get_indexer(part.subject), pd.Index(ROLES).get_indexer(part.role)
            for start in range(0, len(part), len(places)):
                own = slice(start, start + len(places))
                folds.add(int(part["repeat"].iloc[start]), *(rows[own][roles[own] == code] for code in range(3)))
        return folds


def make_folds(labels: pd.Series, target: Target, settings: SplitSettings, seed: int) -> Folds:
    check_splittable(labels, target, settings)
    labels = labels.sort_index()
    folds, values = Folds(list(labels.index)), labels.to_numpy()
    scheme = {"kfold": _k_fold, "loso": _leave_one_out, "locked": _locked}[settings.scheme]
    for repeat in range(settings.repeats):
        # A stream of its own keeps the test sets the same whatever the validation fraction.
        outer, inner = np.random.default_rng([seed, repeat]).spawn(2)
        for development, test in scheme(values, target, settings, outer):
            held = _hold_out(values[development], target, settings.validation_fraction, inner)
            folds.add(repeat, development[~held], development[held], test)
    return folds


def inner_split(
    labels: pd.Series, target: Target, fraction: float, seed: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Training and validation subjects. Both hold every class; where they cannot, nobody is held out."""
    labels = labels.sort_index()
    held = _hold_out(labels.to_numpy(), target, fraction, np.random.default_rng(seed))
    return tuple(labels.index[~held]), tuple(labels.index[held])


def check_splittable(labels: pd.Series, target: Target, settings: SplitSettings) -> None:
    if labels.nunique() < 2:
        found = "no subject" if labels.empty else "one value" if target.is_regression else "one class"
        if len(labels) and target.classes:
            found += f" ({target.classes[int(labels.iloc[0])]})"
        raise UserError(
            f"The target {target.name} has {found}, so there is nothing to tell apart. "
            "Check data.target and data.select, and which recordings were excluded."
        )
    if (count := settings.count(len(labels))) > MAX_FOLDS:
        raise UserError(
            f"The split has {count:,} folds, and the limit is {MAX_FOLDS:,}. Lower split.repeats or split.folds."
        )
    if settings.scheme == "kfold" and len(labels) < settings.folds:
        raise UserError(
            f"There are {len(labels)} subjects, fewer than the {settings.folds} folds. "
            "Lower split.folds or add subjects."
        )
    if target.is_regression:
        if len(labels) < 4:
            raise UserError(f"There are {len(labels)} subjects, and a regression needs at least 4. Add subjects.")
        return
    counts = np.bincount(labels.to_numpy(dtype=int), minlength=len(target.classes))
    smallest = f"The class {target.classes[counts.argmin()]} has {counts.min()} subject(s)"
    if counts.min() < 2:
        raise UserError(
            f"{smallest}, so it cannot be both trained on and tested. "
            "Leave it out with data.select, or join it to another class with data.merge."
        )
    if settings.scheme == "kfold" and counts.min() < settings.folds:
        raise UserError(
            f"{smallest}, fewer than the {settings.folds} folds, so some folds would not test it. "
            f"Set split.folds to {counts.min()} or split.scheme to loso, or leave the class out with data.select."
        )


def _k_fold(
    values: NDArray[Any], target: Target, settings: SplitSettings, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    order = _ranked(values, rng)
    if target.is_regression:
        # Each run of as many neighbours as there are folds is a quantile, which gives one subject to every fold.
        order = order[_ranked(np.arange(len(order)) // settings.folds, rng)]
    dealt = np.argsort(order) % settings.folds
    for fold in range(settings.folds):
        yield np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)


def _leave_one_out(
    values: NDArray[Any], target: Target, settings: SplitSettings, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    """Leaving one out tilts the training labels away from that subject's, which drags pooled scores below chance."""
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


def _locked(
    values: NDArray[Any], target: Target, settings: SplitSettings, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    held = _hold_out(values, target, settings.test_fraction, rng)
    yield np.flatnonzero(~held), np.flatnonzero(held)


def _hold_out(values: NDArray[Any], target: Target, fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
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
