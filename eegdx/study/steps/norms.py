"""What a lab's new people are compared with: the norms of its healthy people, and how each class scored."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.config.settings import describe, parse
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import is_ours
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.rules.labels import control_class
from eegdx.screening.norms import Norms, one_row_each
from eegdx.screening.standing import ScoreDistribution
from eegdx.study.store.folder import StudyFolder

_NORMS, _SCORES = "reference/norms.npz", "reference/scores.json"


@dataclass(frozen=True, kw_only=True)
class GroupScores:
    """The `compared_scores` of one lab's people, from models that had not seen them."""

    healthy: str | None = None
    """The class of the healthy people."""
    models: dict[str, dict[str, ScoreDistribution]] = field(default_factory=dict)
    """By model and class. If a number is predicted, everyone is of one class, whose name is empty."""

    def percentiles(self, model: str, rows: pd.DataFrame) -> np.ndarray:
        """Among the healthy, for rows of predictions. They are NaN if there are no healthy people."""
        classes = self.models.get(model, {})
        if self.healthy is None or self.healthy not in classes:
            return np.full(len(rows), np.nan)
        return classes[self.healthy].percentiles(compared_scores(rows, self.healthy)).round(1)

    def save(self, root: Path) -> None:
        write_json(root / _SCORES, describe(self))


def store_norms(root: Path, data: Dataset) -> None:
    """Of the study's controls, if it has enough. No model and no reported metric depends on them.

    They describe spectra, and so say nothing of an evoked response.
    """
    controls = control_class(data.target)
    if controls is None or data.signal.is_evoked:
        return
    is_control = data.labels == data.target.classes.index(controls)
    save_norms(root, Norms.of(data.select(data.labels.index[is_control])))


def save_norms(root: Path, norms: Norms | None) -> None:
    if norms:
        norms.save(root / _NORMS)


def load_norms(root: Path) -> Norms | None:
    path = root / _NORMS
    return Norms.load(path) if path.exists() or is_ours(path) else None


def load_group_scores(root: Path) -> GroupScores:
    path = root / _SCORES
    return parse(GroupScores, read_json(path)) if path.exists() or is_ours(path) else GroupScores()


def held_out_scores(folder: StudyFolder, models: Collection[str]) -> GroupScores:
    """From `predictions.csv`. A study has none until all its folds have finished."""
    target = folder.manifest().target
    healthy = control_class(target)
    if not (folder.path / "predictions.csv").exists():
        return GroupScores(healthy=healthy)
    table = folder.table("predictions")
    if target.is_regression:
        table["label"] = ""
    by_model: dict[str, dict[str, ScoreDistribution]] = {model: {} for model in models}
    for model, classes in by_model.items():
        for name in target.classes or ("",):
            rows = table[(table.model == model) & (table.label == name)]
            if distribution := distribution_of(rows.loc[one_row_each(rows.subject)], healthy):
                classes[name] = distribution
    return GroupScores(healthy=healthy, models=by_model)


def distribution_of(rows: pd.DataFrame, healthy: str | None) -> ScoreDistribution | None:
    """`rows` have the columns `score` and `p_<class>`, and each is of another person."""
    is_probability = bool(_probabilities(rows).notna().any(axis=None))
    return ScoreDistribution.fit(compared_scores(rows, healthy).dropna(), is_probability)


def compared_scores(rows: pd.DataFrame, healthy: str | None) -> pd.Series:
    """The output. With more than two classes that is of each row's own class, so all but the healthy one are summed."""
    if len(_probabilities(rows).columns) <= 2:
        return rows.score.astype(float)
    if healthy is None:
        return pd.Series(np.nan, rows.index)
    return 1 - rows[f"p_{healthy}"].astype(float)


def _probabilities(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.filter(regex="^p_")
