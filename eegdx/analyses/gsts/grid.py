"""A grid of paradigms by targets, in which each cell is a child study."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.gsts.shared_folds import with_shared_folds
from eegdx.analyses.models import subject_scores
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset
from eegdx.evaluation.ranking import kept_by_rule, ranking
from eegdx.learning import Learner, Screened
from eegdx.learning.protocols import ScreensFamilies

CELL = ["paradigm", "target"]
"""The columns that name a cell in a table."""
_SCREENING = "screening"


@dataclass(frozen=True)
class Cell:
    paradigm: str
    target: str
    study: TrainedStudy
    screening: pd.DataFrame | None = None
    """If families were screened over the grid: their `ranking` for each `fold`, and whether they were `kept`."""

    @property
    def keys(self) -> dict[str, str]:
        return dict(zip(CELL, (self.paradigm, self.target), strict=True))

    def estimate(self, model: str, metric: str) -> pd.Series:
        """`value, low, high` at subject level."""
        return subject_scores(self.study).loc[(model, metric), ["value", "low", "high"]].astype(float)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The combinations of recording condition and target to train on. Each combination is called a cell.

    A cell has the study's own config otherwise. An empty list stands for the study's own condition or target.
    Analyses with the same grid share the trained cells.
    """

    paradigms: tuple[str, ...] = ()
    """The recording conditions, each of which is trained on alone."""
    targets: tuple[str, ...] = ()
    """The columns to predict, one at a time."""
    screening: Screened | None = None
    """Families to rank over all cells, on the training subjects of each fold. The study's `Screened` models then use
    the families that this keeps. Without it, each of them screens inside its own cell."""

    def __post_init__(self) -> None:
        for key, names in (("paradigms", self.paradigms), ("targets", self.targets)):
            if len({name.casefold() for name in names}) < len(names):
                raise UserError(f"grid.{key} is {list(names)}. List each once.")

    def check(self, data: Dataset, learners: Mapping[str, Learner]) -> None:
        columns = [data.target.name, *data.covariates.columns]
        if unknown := [name for name in self.targets if name.casefold() not in map(str.casefold, columns)]:
            raise UserError(f"grid.targets lists {unknown[0]}, which the cohort lacks. It has: {', '.join(columns)}.")
        if self.screening is None:
            return
        self.screening.check(data, {})
        for name, learner in learners.items():
            if not isinstance(learner, ScreensFamilies):
                continue
            families = learner.screened_families()
            if set(families) != set(self.screening.families):
                raise UserError(
                    f"grid.screening ranks {', '.join(self.screening.families)}, but the model {name} has the families "
                    f"{', '.join(families)}. Give both the same families, or set grid.screening to null."
                )

    def cells(self, study: TrainedStudy) -> list[Cell]:
        """Train or resume every cell."""
        if self.screening and self._asks_for_screening(study) and _can_share_folds(study):
            return self._screened_cells(study, self.screening)
        return self.variants(study)

    def variants(self, study: TrainedStudy, suffix: str = "", overrides: Mapping[str, Any] | None = None) -> list[Cell]:
        """The cells with folds of their own and no joint screening. Further `overrides` need a folder `suffix`."""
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

    def in_words(self, study: TrainedStudy) -> str:
        """How families were screened, if the grid was asked to do that."""
        if not self._asks_for_screening(study):
            return ""
        if _can_share_folds(study):
            return (
                "Model families were ranked over all combinations of paradigm and target, anew for each fold. A person "
                "was in the same fold in every combination, so no test subject took part in that ranking."
            )
        return (
            "Model families were screened inside each combination of paradigm and target, because screening over all "
            "of them needs k-fold cross-validation without repeats."
        )

    def _asks_for_screening(self, study: TrainedStudy) -> bool:
        several_cells = max(len(self.paradigms), len(self.targets)) > 1
        screens = any(isinstance(learner, ScreensFamilies) for learner in study.learners.values())
        return bool(self.screening) and several_cells and screens

    def _screened_cells(self, study: TrainedStudy, screening: Screened) -> list[Cell]:
        """Each cell is read without training, and gets two children on the shared folds: screening, then models."""
        # A child inherits `--redo` by the models' names, so the cell lists them all, each as null.
        cohorts = self.variants(study, "shared", {"models": dict.fromkeys([*study.learners, _SCREENING])})
        tasks = with_shared_folds([cell.study.data for cell in cohorts], study.data, study.folds, study.context.seed)
        split = replace(study.split, scheme="given", column="shared_fold")
        # Another grid has other folds and another ranking, and must not replace this one's models.
        key = digest(study.record_of(self))[:6]

        def children(name: str, learners: Mapping[str, Learner]) -> list[TrainedStudy]:
            return [c.study.child(f"{name}-{key}", d, learners, split) for c, d in zip(cohorts, tasks, strict=True)]

        ranks = _ranks_by_fold(children(_SCREENING, {_SCREENING: screening}), screening)
        kept = {str(fold): list(rows["family"]) for fold, rows in ranks[ranks["kept"]].groupby("fold")}
        learners = {
            name: learner.prescreened(kept) if isinstance(learner, ScreensFamilies) else learner
            for name, learner in study.learners.items()
        }
        trained = children("models", learners)
        return [replace(cell, study=own, screening=ranks) for cell, own in zip(cohorts, trained, strict=True)]


def _can_share_folds(study: TrainedStudy) -> bool:
    return study.split.is_k_fold and study.split.repeats == 1


def _ranks_by_fold(studies: Sequence[TrainedStudy], screening: Screened) -> pd.DataFrame:
    """A fold's ranking rests on every cell's inner metrics in that fold, which come from its training subjects."""
    scores: dict[int, list[dict[str, float]]] = {}
    for study in studies:
        for stored in study.stored(_SCREENING):
            fold = int(study.data.grouping.table["given"][stored.fold.test[0]])
            scores.setdefault(fold, []).append(screening.inner_scores(stored.folder))
    tables = {}
    for fold in sorted(scores):
        ranks = ranking(pd.DataFrame(scores[fold], columns=list(screening.families), dtype=float))
        tables[fold] = ranks.assign(kept=ranks.index.isin(kept_by_rule(ranks, screening.max_mean_rank)))
    return pd.concat(tables, names=["fold", "family"]).reset_index()


def _folder_name(name: str) -> str:
    plain = re.sub(r"[^\w+-]+", "_", name).lstrip("+-")[:70]
    return plain if plain == name else f"{plain}-{digest(name)[:6]}"
