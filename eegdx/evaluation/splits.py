"""Subject-level folds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    scheme: Literal["kfold", "loso", "locked"] = "kfold"
    folds: int = 5
    repeats: int = 1
    test_fraction: float = 0.3
    validation_fraction: float = 0.2


@dataclass(frozen=True)
class Fold:
    """`index` counts from 0, on through the repeats. Subjects in none of the three roles are unused."""

    repeat: int
    index: int
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]
