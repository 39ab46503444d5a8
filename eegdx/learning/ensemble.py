"""The equal-weight mean of other models, which is calibrated as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset, places
from eegdx.evaluation.predictions import Predictions
from eegdx.learning.calibration import UNCALIBRATED, Calibration
from eegdx.learning.learner import FitContext, Learner, Model, Selection
from eegdx.learning.protocols import gives_probabilities


@dataclass(frozen=True)
class EnsembleModel(Model):
    members: Mapping[str, Model]
    calibration: Calibration = field(default=UNCALIBRATED, kw_only=True)

    def predict(self, data: Dataset) -> Predictions:
        parts = {name: model.predict(data) for name, model in self.members.items()}
        for name, part in parts.items():
            if part.kind == "decision":
                raise _scores_only(name)
        mean = np.mean([part.ranking for part in parts.values()], axis=0)
        kind = next(iter(parts.values())).kind
        return self.calibration.predictions(Predictions.from_outputs(data.subjects, kind, mean))

    def held_out(self) -> Predictions | None:
        return self.calibration.held_out

    def save(self, folder: Path) -> None:
        self.calibration.save(folder)
        for number, model in enumerate(self.members.values()):
            member = _member_folder(folder, number)
            member.mkdir(parents=True, exist_ok=True)
            model.save(member)

    def for_export(self) -> Model:
        members = {name: model.for_export() for name, model in self.members.items()}
        return replace(self, members=members, calibration=self.calibration.for_export())

    def categories(self) -> Mapping[str, Sequence[str]]:
        return {name: values for model in self.members.values() for name, values in model.categories().items()}

    def spreads(self) -> Mapping[str, tuple[float, float]]:
        return {name: spread for model in self.members.values() for name, spread in model.spreads().items()}

    def selection(self) -> Selection:
        parts = [model.selection()[:3] for model in self.members.values()]
        selected, inputs, candidates = (frozenset().union(*each) for each in zip(*parts, strict=True))
        return Selection(selected, inputs, candidates, tuple(self.members))

    def placed(self, trainer: Mapping[str, Any]) -> Self:
        return replace(self, members={name: model.placed(trainer) for name, model in self.members.items()})


@dataclass(frozen=True, kw_only=True)
class Ensemble(Learner):
    """The equal-weight mean of the probabilities, or predicted values, of other models of the study.

    It trains nothing again.
    """

    averages: ClassVar[bool] = True
    calibrates: ClassVar[bool] = True

    members: tuple[str, ...]
    """The names of the models to average."""
    learners: dict[str, Learner] = field(default_factory=dict)
    """The members' settings. A study fills this in."""

    def __post_init__(self) -> None:
        if not self.members or len(set(self.members)) < len(self.members):
            raise UserError(f"An ensemble's members are {list(self.members)}. Name one or more models, each once.")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> EnsembleModel:
        def member(number: int, name: str) -> Model:
            if name in context.peers:
                return context.peers[name]
            folder = context.folder and _member_folder(context.folder, number)
            learner = self._learner(name)
            calibrate = context.calibrate and learner.calibrates
            return learner.fit(train, validation, replace(context, folder=folder, calibrate=calibrate))

        members = {name: member(number, name) for number, name in enumerate(self.members)}
        held_out = _mean_held_out(list(members.values())) if context.calibrate else None
        if held_out is None:
            return EnsembleModel(members)
        return EnsembleModel(members, calibration=Calibration.fit(held_out, train.joined(validation)))

    def load(self, folder: Path) -> EnsembleModel:
        members = {name: self._learner(name).load(_member_folder(folder, n)) for n, name in enumerate(self.members)}
        return EnsembleModel(members, calibration=Calibration.load(folder))

    def wrapped(self) -> Sequence[Learner]:
        return list(self.learners.values())

    def needs(self) -> Sequence[str]:
        return self.members

    def averaged_models(self) -> Sequence[str]:
        return self.members

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        super().check(data, trainer)
        for name, learner in self.learners.items():
            if not data.target.is_regression and not gives_probabilities(learner):
                raise _scores_only(name)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return f"the equal-weight mean of the models {' and '.join(f'“{name}”' for name in self.members)}"

    def _learner(self, name: str) -> Learner:
        if name not in self.learners:
            raise UserError(f"The ensemble's member {name} is not among the models. Add it, or take it out of members.")
        return self.learners[name]


def _mean_held_out(members: Sequence[Model]) -> Predictions | None:
    """Of the subjects whom every member held out. It costs no fit, and is None if some member held out nobody."""
    parts = [part for member in members if (part := member.held_out()) is not None]
    if len(parts) < len(members):
        return None
    subjects = sorted(set.intersection(*(set(part.subjects) for part in parts)))
    aligned = [part.ranking[places(pd.Index(part.subjects), subjects)] for part in parts]
    return Predictions.from_outputs(subjects, "probability", np.mean(aligned, axis=0))


def _member_folder(folder: Path, number: int) -> Path:
    return folder / "members" / str(number)


def _scores_only(name: str) -> UserError:
    return UserError(
        f"The ensemble's member {name} gives decision values, which cannot be averaged with probabilities. "
        "Take it out of members, or wrap its estimator in sklearn.calibration.CalibratedClassifierCV."
    )
