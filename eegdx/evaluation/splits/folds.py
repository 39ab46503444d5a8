"""A study's folds, and their file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.io.csv import csv_cell, read_csv_in_parts
from eegdx.core.io.files import replacing
from eegdx.data.grouping import UNGROUPED, Grouping

ROLES = ("train", "validation", "test", "unused")
Rows = NDArray[np.intp]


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
        self._subjects = np.array(subjects, dtype=object)
        self._folds: list[tuple[int, NDArray[np.int8]]] = []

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
            return [self[number] for number in range(len(self))[index]]
        repeat, codes = self._folds[index]
        return Fold(repeat, index % len(self), *(tuple(self._subjects[codes == code]) for code in range(3)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def save(self, path: Path, grouping: Grouping = UNGROUPED) -> None:
        """`repeat, fold, subject, role`, a fold at a time, and then the `observation` and `group` if there are any."""
        names = row_names(self._subjects, grouping).map(csv_cell)
        cells = names.pop("subject").tolist()
        ends = ["".join(row) for row in names.map(",{}".format).to_numpy().tolist()]
        with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(["repeat,fold,subject,role", *names.columns]) + "\n")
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
                fold = slice(start, start + len(places))
                folds.add(int(part["repeat"].iloc[start]), *(rows[fold][roles[fold] == code] for code in range(3)))
        return folds


def unseen_categories(column: pd.Series, folds: Iterable[Fold]) -> int:
    """How many subjects are tested by a model that was fitted on nobody of their category."""
    if pd.api.types.is_numeric_dtype(column):
        return 0
    values = column.dropna().to_dict()
    unseen: set[str] = set()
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
