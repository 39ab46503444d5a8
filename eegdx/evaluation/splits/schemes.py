"""The schemes of splitting, each a class that states its own properties, and the settings that choose one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.errors import UserError, require
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.target import Target
from eegdx.evaluation.splits.drawing import dealt, hold_out, leave_group_out, leave_one_out
from eegdx.evaluation.splits.folds import Rows

MAX_REPEATS = 1000
Splits = Iterator[tuple[Rows, Rows]]
"""Each fold's development rows and test rows."""


class Splitter(ABC):
    """A value of `split.scheme`. It describes and draws one repeat."""

    is_k_fold: ClassVar[bool] = False
    """Whether it deals every class into `split.folds` folds."""
    leaves_one_out: ClassVar[bool] = False
    """Whether each fold tests one group, or one person where there are no groups."""
    has_one_fold: ClassVar[bool] = False
    """Whether that is known without the cohort."""
    reads_column: ClassVar[bool] = False
    repeats_refusal: ClassVar[str] = ""
    """Why it cannot be repeated, and what to set. Empty if it can be."""

    def __init__(self, settings: "SplitSettings") -> None:
        self.settings = settings

    def check(self) -> None:
        """Refuse settings that lack what this scheme needs."""

    @abstractmethod
    def count(self, subjects: int, grouping: Grouping) -> int: ...

    @abstractmethod
    def in_words(self, grouping: Grouping) -> str:
        """For the methods, after "Models were evaluated by"."""

    @abstractmethod
    def split(self, labels: pd.Series, target: Target, grouping: Grouping, rng: np.random.Generator) -> Splits:
        """`labels` are sorted by subject. Rows that `grouping` holds together must stay on one side."""


class KFold(Splitter):
    is_k_fold = True

    def count(self, subjects: int, grouping: Grouping) -> int:
        return self.settings.folds

    def in_words(self, grouping: Grouping) -> str:
        return f"stratified {self.settings.folds}-fold cross-validation over subjects"

    def split(self, labels: pd.Series, target: Target, grouping: Grouping, rng: np.random.Generator) -> Splits:
        folds = dealt(labels.to_numpy(), target, self.settings.folds, rng, grouping.together(labels.index))
        return (_testing(folds == fold) for fold in range(self.settings.folds))


class LeaveOneOut(Splitter):
    leaves_one_out = True

    def count(self, subjects: int, grouping: Grouping) -> int:
        groups = grouping.together(grouping.table.index)
        return subjects if groups is None else int(groups.max()) + 1

    def in_words(self, grouping: Grouping) -> str:
        words = f"leave-one-{self.settings.group or 'subject'}-out cross-validation"
        return words if grouping.by_site else f"{words}, with training sets kept in the same balance"

    def split(self, labels: pd.Series, target: Target, grouping: Grouping, rng: np.random.Generator) -> Splits:
        groups = grouping.together(labels.index)
        if groups is None:
            return leave_one_out(labels.to_numpy(), target, rng)
        return leave_group_out(labels.to_numpy(), target, groups, grouping.by_site, rng)


class LeaveGroupOut(LeaveOneOut):
    repeats_refusal = "the scheme by_group always gives the same folds. Set 1."

    def check(self) -> None:
        if not self.settings.group:
            raise UserError("split.scheme is by_group, but split.group is not set. Set it to a column, such as site.")


class LockedTest(Splitter):
    has_one_fold = True
    repeats_refusal = "a locked test is drawn once. Set 1, or use the kfold scheme."

    def count(self, subjects: int, grouping: Grouping) -> int:
        return 1

    def in_words(self, grouping: Grouping) -> str:
        about = "about " if self.settings.group else ""
        return (
            f"a locked test set of {about}{self.settings.test_fraction:.0%} of the subjects, drawn with stratification"
        )

    def split(self, labels: pd.Series, target: Target, grouping: Grouping, rng: np.random.Generator) -> Splits:
        groups = grouping.together(labels.index)
        yield _testing(hold_out(labels.to_numpy(), target, self.settings.test_fraction, rng, groups))


class GivenFolds(Splitter):
    reads_column = True
    repeats_refusal = "the scheme given always gives the same folds. Set 1."

    def check(self) -> None:
        if not self.settings.column:
            raise UserError(
                "split.scheme is given, but split.column is not set. Set it to the column that holds train and test, "
                "or fold numbers."
            )

    def count(self, subjects: int, grouping: Grouping) -> int:
        parts = set(grouping.table["given"])
        return 1 if "test" in parts else len(parts)

    def in_words(self, grouping: Grouping) -> str:
        count = self.count(0, grouping)
        kind = "the test set" if count == 1 else f"cross-validation in the {count} folds"
        return f"{kind} that the column {self.settings.column} gives"

    def split(self, labels: pd.Series, target: Target, grouping: Grouping, rng: np.random.Generator) -> Splits:
        parts = grouping.table["given"].loc[labels.index].to_numpy()
        tested = ["test"] if self.count(len(labels), grouping) == 1 else sorted(set(parts), key=float)
        return (_testing(parts == part) for part in tested)


def _testing(test: NDArray[np.bool_]) -> tuple[Rows, Rows]:
    return np.flatnonzero(~test), np.flatnonzero(test)


SCHEMES: dict[str, type[Splitter]] = {
    "kfold": KFold,
    "loso": LeaveOneOut,
    "locked": LockedTest,
    "by_group": LeaveGroupOut,
    "given": GivenFolds,
}
if TYPE_CHECKING:  # A type checker cannot read choices that are computed.
    Scheme = str
else:
    Scheme = Literal[*SCHEMES]


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    """How subjects are divided into folds. All models use the same folds, and a subject's epochs stay together."""

    scheme: Scheme = "kfold"
    """`kfold` is stratified cross-validation, and `loso` leaves one subject out.

    `locked` draws one development set and one test set. `by_group` leaves out each value of `group` in turn, and
    `given` reads your own split from `column`.
    """
    folds: int = 5
    """The number of folds under `kfold`."""
    repeats: int = 1
    """How often the folds are drawn anew. Each repeat trains every model again."""
    test_fraction: float = 0.3
    """The share of the subjects in the test set under `locked`."""
    validation_fraction: float = 0.2
    """The share of a fold's training subjects that networks use for early stopping. Other models train on them too."""
    group: str | None = None
    """A column, such as family or site, whose values never lie on both sides of a split."""
    column: str | None = None
    """For the scheme `given`: the column that says train, validation or test, or gives each subject's fold."""

    def __post_init__(self) -> None:
        require("split.scheme", self.scheme, self.scheme in SCHEMES, f"one of {', '.join(SCHEMES)}")
        if self.folds < 2:
            raise UserError(f"split.folds is {self.folds}, which leaves nobody to train on. Set 2 or more.")
        if self.repeats < 1:
            raise UserError(f"split.repeats is {self.repeats}, which gives no fold. Set 1 or more.")
        require("split.repeats", self.repeats, self.repeats <= MAX_REPEATS, f"at most {MAX_REPEATS:,}")
        if self.repeats > 1 and self.splitter.repeats_refusal:
            raise UserError(f"split.repeats is {self.repeats}, but {self.splitter.repeats_refusal}")
        self.splitter.check()
        if self.column and not self.splitter.reads_column:
            raise UserError(
                f"split.column is {self.column}, which {self.scheme} would ignore. Set split.scheme to given."
            )
        if not 0 < self.test_fraction < 1:
            raise UserError(f"split.test_fraction is {self.test_fraction}. Set a share above 0 and below 1.")
        if not 0 <= self.validation_fraction < 1:
            raise UserError(f"split.validation_fraction is {self.validation_fraction}. Set a share from 0 to below 1.")

    @property
    def splitter(self) -> Splitter:
        return SCHEMES[self.scheme](self)

    @property
    def is_k_fold(self) -> bool:
        return self.splitter.is_k_fold

    @property
    def leaves_one_out(self) -> bool:
        return self.splitter.leaves_one_out

    @property
    def least_per_class(self) -> int:
        return self.folds if self.is_k_fold else 2

    def count(self, subjects: int, grouping: Grouping = UNGROUPED) -> int:
        """The number of folds. With a single one, no test label touches a model, so fixed-score tests are exact."""
        return self.repeats * self.splitter.count(subjects, grouping)

    def in_words(self, grouping: Grouping = UNGROUPED) -> str:
        words = self.splitter.in_words(grouping)
        return words if self.repeats == 1 else f"{words}, repeated {self.repeats} times"

    def as_k_fold(self, data: Dataset, folds: int = 5) -> Self:
        """Cross-validation of `data` that keeps the same groups whole, in fewer folds if the groups are fewer."""
        groups = data.grouping.together(data.subjects)
        count = folds if groups is None else max(2, min(folds, int(groups.max()) + 1))
        return type(self)(folds=count, validation_fraction=self.validation_fraction, group=self.group)
