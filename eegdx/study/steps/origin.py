"""Where a study's models come from: the set-ups that each fold was trained on, and the range of ages."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from eegdx.core.config.settings import describe, parse
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import is_ours
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested
from eegdx.data.reading import Reading
from eegdx.evaluation.splits import Fold
from eegdx.results.cohort import CohortProfile
from eegdx.screening.norms import ages_of
from eegdx.screening.setups import Setup, anonymous, read_setups
from eegdx.study.store.migrations import origin_from_profile

ORIGIN = "reference/origin.json"
_AGE_STEP = 5


@dataclass(frozen=True)
class TrainedSetup:
    setup: Setup
    folds: tuple[int, ...]


@dataclass(frozen=True)
class Origin:
    """`ages` is rounded outwards, so that it does not give the youngest and the oldest subject's."""

    trained: tuple[TrainedSetup, ...] = ()
    ages: tuple[float, float] | None = None

    @classmethod
    def of(cls, data: Dataset, setups: dict[str, list[Setup]], folds: Sequence[Fold]) -> Self:
        shared = anonymous(setups, data.grouping.people(data.subjects).to_dict())
        numbers = defaultdict(list)
        for fold in folds:
            for setup in {setup for subject in (*fold.train, *fold.validation) for setup in shared[subject]}:
                numbers[setup].append(fold.index)
        trained = tuple(TrainedSetup(setup, tuple(numbers[setup])) for setup in sorted(numbers, key=repr))
        ages = ages_of(data).dropna()
        if data.grouping.people(ages.index).nunique() < FEWEST_PEOPLE:
            return cls(trained)
        youngest, oldest = math.floor(ages.min() / _AGE_STEP), math.ceil(ages.max() / _AGE_STEP)
        return cls(trained, (_AGE_STEP * youngest, _AGE_STEP * oldest))

    @property
    def setups(self) -> list[Setup]:
        return [trained.setup for trained in self.trained]

    def of_folds(self, folds: Collection[int]) -> Self:
        narrowed = [replace(trained, folds=tuple(sorted(set(trained.folds) & set(folds)))) for trained in self.trained]
        return replace(self, trained=tuple(trained for trained in narrowed if trained.folds))

    def save(self, root: Path) -> None:
        write_json(root / ORIGIN, describe(self))


def load_origin(root: Path, folds: Collection[int], profile: CohortProfile | None) -> Origin:
    path = root / ORIGIN
    if path.exists() or is_ours(path):  # Losing the file must not turn the check off.
        content = read_json(path)
    else:
        content = origin_from_profile(profile.details if profile else {}, folds)
    return parse(Origin, content).of_folds(folds)


def setups_of(ingested: Ingested, reading: Reading, cache: Path) -> dict[str, list[Setup]]:
    used = ingested.recordings.index[ingested.recordings.status == "used"]
    return read_setups([ingested.sources[row] for row in used], reading, cache)
