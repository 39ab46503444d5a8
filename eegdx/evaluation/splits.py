"""Folds that keep people and groups whole. They depend on the cohort and the seed, and never on the order of rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.csv import csv_cell, read_csv_in_parts
from eegdx.core.errors import UserError, require
from eegdx.core.files import replacing
from eegdx.core.settings import ADDED_LATER
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import UNGROUPED, Codes, Grouping
from eegdx.data.target import Target
from eegdx.evaluation.group_splits import dealt_groups, held_groups, opposite_groups

ROLES = ("train", "validation", "test", "unused")
MAX_REPEATS, MAX_FOLDS = 1000, 50_000
Rows = NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    scheme: Literal["kfold", "loso", "locked", "by_group", "given"] = "kfold"
    folds: int = 5
    repeats: int = 1
    test_fraction: float = 0.3
    validation_fraction: float = 0.2
    group: str | None = field(default=None, metadata=ADDED_LATER)
    """A column, such as family or site, whose values never lie on both sides of a split."""
    column: str | None = field(default=None, metadata=ADDED_LATER)
    """For the scheme `given`: the column that says train, validation or test, or gives each subject's fold."""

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
        if self.scheme in ("by_group", "given") and self.repeats > 1:
            raise UserError(
                f"split.repeats is {self.repeats}, but the scheme {self.scheme} always gives the same folds. Set 1."
            )
        if self.scheme == "by_group" and not self.group:
            raise UserError("split.scheme is by_group, but split.group is not set. Set it to a column, such as site.")
        if self.scheme == "given" and not self.column:
            raise UserError(
                "split.scheme is given, but split.column is not set. Set it to the column that holds train and test, "
                "or fold numbers."
            )
        if self.column and self.scheme != "given":
            raise UserError(
                f"split.column is {self.column}, which {self.scheme} would ignore. Set split.scheme to given."
            )
        if not 0 < self.test_fraction < 1:
            raise UserError(f"split.test_fraction is {self.test_fraction}. Set a share above 0 and below 1.")
        if not 0 <= self.validation_fraction < 1:
            raise UserError(f"split.validation_fraction is {self.validation_fraction}. Set a share from 0 to below 1.")

    def count(self, subjects: int, grouping: Grouping = UNGROUPED) -> int:
        """The number of folds. With a single one, no test label touches a model, so fixed-score tests are exact."""
        if self.scheme == "given":
            parts = set(grouping.table["given"])
            return 1 if "test" in parts else len(parts)
        if self.leaves_one_out:
            groups = grouping.together(grouping.table.index)
            return self.repeats * (subjects if groups is None else int(groups.max()) + 1)
        return self.repeats * (self.folds if self.is_k_fold else 1)

    @property
    def leaves_one_out(self) -> bool:
        """Whether each fold tests one group, or one person where there are no groups."""
        return self.scheme in ("loso", "by_group")

    @property
    def least_per_class(self) -> int:
        return self.folds if self.is_k_fold else 2

    def as_k_fold(self, data: Dataset, folds: int = 5) -> Self:
        """Cross-validation of `data` that keeps the same groups whole, in fewer folds if the groups are fewer."""
        groups = data.grouping.together(data.subjects)
        count = folds if groups is None else max(2, min(folds, int(groups.max()) + 1))
        return type(self)(folds=count, validation_fraction=self.validation_fraction, group=self.group)

    @property
    def is_k_fold(self) -> bool:
        return self.scheme == "kfold"

    def in_words(self, grouping: Grouping = UNGROUPED) -> str:
        if self.scheme == "given":
            count = self.count(0, grouping)
            kind = "the test set" if count == 1 else f"cross-validation in the {count} folds"
            return f"{kind} that the column {self.column} gives"
        unit = self.group or "subject"
        if self.leaves_one_out:
            balanced = ", with training sets kept in the same balance" * (not grouping.by_site)
            words = f"leave-one-{unit}-out cross-validation{balanced}"
        elif self.is_k_fold:
            words = f"stratified {self.folds}-fold cross-validation over subjects"
        else:
            about = "about " * bool(self.group)
            words = f"a locked test set of {about}{self.test_fraction:.0%} of the subjects, drawn with stratification"
        return words + f", repeated {self.repeats} times" * (self.repeats > 1)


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

    def save(self, path: Path, grouping: Grouping = UNGROUPED) -> None:
        """`repeat, fold, subject, role`, a fold at a time, and then the `observation` and `group` if there are any."""
        names = row_names(self._subjects, grouping).map(csv_cell)
        cells, more = names.pop("subject").tolist(), names.map(",{}".format)
        ends = ["".join(row) for row in more.to_numpy().tolist()]
        with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(["repeat,fold,subject,role", *more.columns]) + "\n")
            for index, (repeat, codes) in enumerate(self._folds):
                rows = zip(cells, codes.tolist(), ends, strict=True)
                file.write("".join(f"{repeat},{index},{cell},{ROLES[code]}{end}\n" for cell, code, end in rows))

    @classmethod
    def load(cls, path: Path, subjects: Sequence[str]) -> Self:
        folds, places = cls(sorted(subjects)), pd.Index(sorted(subjects))
        for part in read_csv_in_parts(path, len(places) * max(1, 20_000 // len(places))):
            rows = places.get_indexer(part["observation" if "observation" in part else "subject"])
            roles = pd.Index(ROLES).get_indexer(part.role)
            for start in range(0, len(part), len(places)):
                own = slice(start, start + len(places))
                folds.add(int(part["repeat"].iloc[start]), *(rows[own][roles[own] == code] for code in range(3)))
        return folds


def make_folds(
    labels: pd.Series, target: Target, settings: SplitSettings, seed: int, grouping: Grouping = UNGROUPED
) -> Folds:
    check_splittable(labels, target, settings, grouping)
    labels = labels.sort_index()
    folds, values, groups = Folds(list(labels.index)), labels.to_numpy(), grouping.together(labels.index)
    given = grouping.table["given"].loc[labels.index].to_numpy() if settings.column else np.full(len(labels), "")
    for repeat in range(settings.repeats):
        # A stream of its own keeps the test sets the same whatever the validation fraction.
        outer, inner = np.random.default_rng([seed, repeat]).spawn(2)
        for development, test in _outer_splits(labels, target, settings, grouping, outer):
            held = given[development] == "validation"
            if not held.any():
                own = None if groups is None else groups[development]
                held = _hold_out(values[development], target, settings.validation_fraction, inner, own)
            folds.add(repeat, development[~held], development[held], test)
            if groups is not None or settings.column:
                _check_fold(folds[-1], labels, target, settings, grouping)
    return folds


def split_dataset(data: Dataset, settings: SplitSettings, seed: int) -> Folds:
    return make_folds(data.labels, data.target, settings, seed, data.grouping)


def check_split(labels: pd.Series, target: Target, settings: SplitSettings, seed: int, grouping: Grouping) -> None:
    """Before the recordings are read. Whether groups or given folds can work shows only in making the folds."""
    if settings.group or settings.column:
        make_folds(labels, target, settings, seed, grouping)
    else:
        check_splittable(labels, target, settings, grouping)


def can_split(data: Dataset, settings: SplitSettings, seed: int) -> bool:
    try:
        split_dataset(data, settings, seed)
    except UserError:
        return False
    return True


def inner_split(
    labels: pd.Series, target: Target, fraction: float, seed: int, grouping: Grouping = UNGROUPED
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Training and validation subjects. Both hold every class; where they cannot, nobody is held out."""
    labels = labels.sort_index()
    groups = grouping.together(labels.index)
    held = _hold_out(labels.to_numpy(), target, fraction, np.random.default_rng(seed), groups)
    return tuple(labels.index[~held]), tuple(labels.index[held])


def scorable_folds(data: Dataset, folds: int, seed: int) -> Sequence[Fold]:
    """Up to `folds` folds that each test every class, or in regression two rows. Empty if not even two can."""
    groups, labels = data.grouping.together(data.subjects), data.labels.to_numpy()
    owners = np.arange(len(data)) if groups is None else groups
    if data.target.is_regression:
        most = min(len(np.unique(owners)), len(data) // 2)
    else:
        most = min(len(np.unique(owners[labels == number])) for number in range(data.target.n_outputs))
    for count in range(min(folds, most), 1, -1):
        if groups is None:
            return split_dataset(data, SplitSettings(folds=count), seed)
        with suppress(UserError):  # Whole groups do not always add up to folds that hold every class.
            found = split_dataset(data, SplitSettings(folds=count), seed)
            if all(data.labels[list(fold.test)].nunique() >= data.target.n_outputs for fold in found):
                return found
    return []


def unseen_categories(column: pd.Series, folds: Iterable[Fold]) -> int:
    """How many subjects are tested by a model that was fitted on nobody of their category."""
    if pd.api.types.is_numeric_dtype(column):
        return 0
    values, unseen = column.dropna().to_dict(), set[str]()
    for fold in folds:
        seen = {None, *map(values.get, fold.train + fold.validation)}
        unseen.update(subject for subject in fold.test if values.get(subject) not in seen)
    return len(unseen)


def row_names(rows: Iterable[str], grouping: Grouping) -> pd.DataFrame:
    """How tables name rows: `subject` is the person, and `observation` the row if a person can have several."""
    index = pd.Index(list(rows))
    names = {"subject": grouping.people(index).to_numpy()}
    if "subject" in grouping:
        names["observation"] = index.to_numpy()
    if "group" in grouping:
        names["group"] = grouping.table["group"].loc[index].to_numpy()
    return pd.DataFrame(names)


def check_splittable(
    labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping = UNGROUPED
) -> None:
    if (settings.group and "group" not in grouping) or (settings.column and "given" not in grouping):
        raise ValueError("This split needs the cohort's grouping. Use split_dataset, or pass data.grouping.")
    if labels.nunique() < 2:
        found = "no subject" if labels.empty else "one value" if target.is_regression else "one class"
        if len(labels) and target.classes:
            found += f" ({target.classes[int(labels.iloc[0])]})"
        raise UserError(
            f"The target {target.name} has {found}, so there is nothing to tell apart. "
            "Check data.target and data.select, and which recordings were excluded."
        )
    if (count := settings.count(len(labels), grouping)) > MAX_FOLDS:
        raise UserError(
            f"The split has {count:,} folds, and the limit is {MAX_FOLDS:,}. Lower split.repeats or split.folds."
        )
    if (groups := grouping.together(labels.index)) is not None:
        _check_groups(labels, target, settings, grouping, groups)
    if settings.is_k_fold and len(labels) < settings.folds:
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
    if settings.is_k_fold and counts.min() < settings.folds:
        raise UserError(
            f"{smallest}, fewer than the {settings.folds} folds, so some folds would not test it. "
            f"Set split.folds to {counts.min()} or split.scheme to loso, or leave the class out with data.select."
        )


def _check_groups(
    labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping, groups: Codes
) -> None:
    what = f"value(s) of {settings.group or 'split.group'}" if "group" in grouping else "subject(s)"
    count, fewer = int(groups.max()) + 1, "or split.scheme to by_group" if "group" in grouping else "or add subjects"
    if count < 2:
        raise UserError(f"The cohort has 1 {what}, which no split may divide. Add subjects, or change split.group.")
    if settings.is_k_fold and count < settings.folds:
        raise UserError(
            f"The cohort has {count} {what}, fewer than the {settings.folds} folds. "
            f"Set split.folds to {count}, {fewer}."
        )
    for number, name in enumerate(target.classes):
        count = len(np.unique(groups[labels.to_numpy() == number]))
        if count == 1:
            raise UserError(
                f"The class {name} is found in 1 {what}, so it cannot be both trained on and tested. Add subjects of "
                "that class from elsewhere, leave it out with data.select, or change split.group."
            )
        if settings.is_k_fold and 0 < count < settings.folds and not grouping.by_site:
            raise UserError(
                f"The class {name} is found in {count} {what}, fewer than the {settings.folds} folds, so some folds "
                f"would not test it. Set split.folds to {count}, {fewer}."
            )


def _check_fold(fold: Fold, labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping) -> None:
    """Stratification rules these out, unless groups or the user's column tie its hands."""
    cause = f"split.column is {settings.column}" if settings.column else "Groups must stay whole"
    remedy = "Change that column." if settings.column else "Add groups, or change split.scheme or split.folds."
    if not fold.test:
        raise UserError(f"{cause}, and no test set that holds enough of every kind is left. {remedy}")
    only = settings.count(len(labels), grouping) == 1
    for side, rows in {"training": fold.train, **({"test": fold.test} if only else {})}.items():
        found = set(labels.loc[list(rows)])
        lacking = [f"has no subject of the class {name}" for n, name in enumerate(target.classes) if n not in found]
        if lacking or len(found) < 2:
            fault = lacking[0] if lacking else f"has fewer than two values of {target.name}"
            raise UserError(f"{cause}, and so the {side} set of fold {fold.index} {fault}. {remedy}")


def _outer_splits(
    labels: pd.Series, target: Target, settings: SplitSettings, grouping: Grouping, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows]]:
    """Each fold's development rows and test rows."""
    values, groups = labels.to_numpy(), grouping.together(labels.index)
    if settings.leaves_one_out:
        if groups is None:
            return _leave_one_out(values, target, rng)
        return _leave_group_out(values, target, groups, grouping.by_site, rng)
    if settings.scheme == "given":
        parts = grouping.table["given"].loc[labels.index].to_numpy()
        single = settings.count(len(labels), grouping) == 1
        tests = [parts == part for part in (["test"] if single else sorted(set(parts), key=float))]
    elif settings.scheme == "locked":
        tests = [_hold_out(values, target, settings.test_fraction, rng, groups)]
    else:
        count = settings.folds
        dealt = (
            _dealt(values, target, count, rng) if groups is None else dealt_groups(values, target, groups, count, rng)
        )
        tests = [dealt == fold for fold in range(count)]
    return ((np.flatnonzero(~test), np.flatnonzero(test)) for test in tests)


def _dealt(values: NDArray[Any], target: Target, folds: int, rng: np.random.Generator) -> Rows:
    order = _ranked(values, rng)
    if target.is_regression:
        # Each run of as many neighbours as there are folds is a quantile, which gives one subject to every fold.
        order = order[_ranked(np.arange(len(order)) // folds, rng)]
    return np.argsort(order) % folds


def _leave_group_out(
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


def _leave_one_out(values: NDArray[Any], target: Target, rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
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


def _hold_out(
    values: NDArray[Any], target: Target, fraction: float, rng: np.random.Generator, groups: Codes | None
) -> NDArray[np.bool_]:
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
