"""Paradigms by targets, each a child study."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.models import subject_scores
from eegdx.core.errors import UserError
from eegdx.core.files import digest
from eegdx.data.dataset import Dataset


@dataclass(frozen=True)
class Cell:
    paradigm: str
    target: str
    study: TrainedStudy

    @property
    def keys(self) -> dict[str, str]:
        return {"paradigm": self.paradigm, "target": self.target}

    def estimate(self, model: str, metric: str) -> pd.Series:
        """`value, low, high` at subject level."""
        return subject_scores(self.study).loc[(model, metric), ["value", "low", "high"]].astype(float)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Each cell is the study's own config with one of these conditions and targets. An empty list keeps the study's.

    Analyses with the same cells share them.
    """

    paradigms: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for key, names in (("paradigms", self.paradigms), ("targets", self.targets)):
            if len({name.casefold() for name in names}) < len(names):
                raise UserError(f"grid.{key} is {list(names)}. List each once.")

    def check(self, data: Dataset) -> None:
        columns = [data.target.name, *data.covariates.columns]
        if unknown := [name for name in self.targets if name.casefold() not in map(str.casefold, columns)]:
            raise UserError(f"grid.targets lists {unknown[0]}, which the cohort lacks. It has: {', '.join(columns)}.")

    def cells(self, study: TrainedStudy, suffix: str = "", overrides: Mapping[str, Any] | None = None) -> list[Cell]:
        """Train or resume every cell. Cells with further `overrides` need a `suffix` for their folders."""
        own = "+".join(study.data.signal.conditions), study.data.target.name
        cells = []
        for paradigm, target in product(self.paradigms or own[:1], self.targets or own[1:]):
            changes = dict(overrides or {})
            if paradigm != own[0]:
                changes["data.conditions"] = [paradigm]
            if target != own[1]:
                changes["data.target"] = target
            name = _folder_name("-".join(filter(None, (paradigm, target, suffix))))
            cells.append(Cell(paradigm, target, study.variant(name, changes) if changes else study))
        return cells


def _folder_name(name: str) -> str:
    plain = re.sub(r"[^\w+-]+", "_", name).lstrip("+-")[:70]
    return plain if plain == name else f"{plain}-{digest(name)[:6]}"
