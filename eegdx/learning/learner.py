"""A learner is settings; fitting it on some subjects gives a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import pandas as pd

from eegdx.core.config.components import Component
from eegdx.core.config.settings import Pluggable
from eegdx.core.config.sources import is_plugged_in
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import inner_split
from eegdx.learning.importance import Gradients, Importance

Ability = Literal["channel_importance", "feature_importance", "features", "linear", "table", "trees", "evidence"]
"""The first two are `Model`'s methods. `features` promises the attributes `feature_set` and `residualise`, and `linear`
that the importances are patterns. `table` promises all of `TabularLearner`'s attributes and models, `trees` that its
estimator is made of trees, and `evidence` promises `FusionLearner`'s, with biomarkers."""


class Selection(NamedTuple):
    """The features that a model chose from its `candidates`, its estimators' `inputs`, and the `members` in it."""

    selected: frozenset[str] = frozenset()
    inputs: frozenset[str] = frozenset()
    candidates: frozenset[str] = frozenset()
    members: tuple[str, ...] = ()


class Tuning(NamedTuple):
    """The configuration that tuning chose in a fold, and the inner metric of each one that it tried."""

    chosen: str
    scores: Mapping[str, float]
    at_inner_threshold: "Model | None"
    """The same model, deciding at the cut-off with the best inner balanced accuracy, if it has one."""


class Model(ABC):
    """Everything that was learned in one fold. Your own needs `predict` and `save`, and the rest is optional."""

    @abstractmethod
    def predict(self, data: Dataset) -> Predictions:
        """A row per subject, in order. A subject's row never depends on which other subjects are in `data`."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write files that hold no code and no absolute path. `Learner.load` reads them."""

    def test(self, data: Dataset, context: "FitContext") -> Predictions:
        """`predict` for a fold's test subjects. Networks run `context.callbacks` on the way."""
        return self.predict(data)

    def for_export(self) -> "Model":
        """A model that predicts the same and saves no subject's row, or a `UserError` that says why not.

        A summary that it keeps, such as a median, can still equal one subject's value.
        """
        raise UserError(f"{type(self).__name__} has no method for_export, so what it stores of subjects is unknown.")

    def channel_importance(self, data: Dataset, gradients: Gradients) -> Importance | None:
        """Each channel's importance for a fold's test subjects, which puts the model in the attribution analysis.

        `gradients` are that analysis's settings for networks.
        """
        return None

    def feature_importance(self, data: Dataset) -> Importance | None:
        """Each feature's importance for a fold's test subjects, which puts the model in the attribution analysis."""
        return None

    def held_out(self) -> Predictions | None:
        """If it was fitted with `FitContext.calibrate`: its training subjects' outputs from fits without them."""
        return None

    def selection(self) -> Selection:
        return Selection()

    def tuning(self) -> Tuning | None:
        return None

    def categories(self) -> Mapping[str, Sequence[str]]:
        """For each text column that it reads, the values that it was fitted on.

        It takes any other as missing, and `predict` withholds such a subject.
        """
        return {}

    def spreads(self) -> Mapping[str, tuple[float, float]]:
        """For each numeric column that it reads, the mean and standard deviation of those it was fitted on.

        `predict` withholds a subject who lies far outside them.
        """
        return {}

    def lightning_module(self, signal: SignalInfo) -> Any:
        """If the model is one network: its trained LightningModule, ready for epochs of this signal in microvolts."""
        return None

    def innermost(self) -> "Model":
        """The model that tuning chose, or else this one."""
        return self

    def placed(self, trainer: Mapping[str, Any]) -> Self:
        """The same model, set to run where a study's `trainer` section says."""
        return self


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """What a fit needs besides its subjects. With no `folder` it writes nothing and cannot resume."""

    seed: int
    """The seed for every random choice of this fit."""
    folder: Path | None = None
    """The fold's folder, where the fit may keep what it needs to resume."""
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """The study's `trainer` section: arguments of Lightning's Trainer, as plain data."""
    callbacks: Sequence[Component] = ()
    ckpt_path: Path | None = None
    log: Callable[[Mapping[str, float]], None] | None = None
    """Sends numbers to the fold's tracked run. It works only in the process that the fit was called in."""
    logger: Callable[..., Any] | None = None
    """Given a `save_dir`, and any `prefix` for its keys, it makes Lightning's `WandbLogger` for that run."""
    peers: Mapping[str, Model] = field(default_factory=dict)
    """This fold's models for the names in `Learner.needs`."""
    validation_fraction: float = 0.0
    """In `Learner.refit`: the share of the training subjects to set aside for validation."""
    calibrate: bool = False
    """Set for a study's own models if `Learner.calibrates`. The fits of tests and analyses need only a ranking."""


class Learner(Pluggable, ABC):
    """The settings of a kind of model, as a frozen dataclass. Your own needs `fit` and `load`.

    Test subjects cannot leak into a fit, because a learner is never handed them. What only some learners do is in
    `eegdx.learning.protocols`.
    """

    trains_network: ClassVar[bool] = False
    averages: ClassVar[bool] = False
    calibrates: ClassVar[bool] = False
    """Whether `fit` heeds `FitContext.calibrate`.

    Set it to False in a subclass that learns from the labels before it calls its parent's `fit`, since the subjects
    whom the parent holds out are then no longer new to the model.
    """

    @abstractmethod
    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> Model:
        """Train on one fold.

        `validation` serves early stopping and may be empty; a learner that needs none trains on both.
        """

    @abstractmethod
    def load(self, folder: Path) -> Model:
        """Read the model that `Model.save` wrote to this folder."""

    def refit(
        self, train: Dataset, test: Dataset, labellings: Sequence[pd.Series], context: FitContext
    ) -> list[Predictions]:
        """What a fit under each labelling predicts for `test`. Permutation tests call this once for many shuffles.

        `train` holds a fold's training and validation subjects. Each labelling gives each of them a label, and keeps
        the class counts, or the mean, of `train`'s own. Override this method to prepare the fold only once. All that
        `fit` learns from labels must be learned again from each labelling.
        """
        predictions = []
        for labelling in labellings:
            data = replace(train, labels=labelling.reindex(train.labels.index))
            fitted_on, validation = data, data.select([])
            if share := context.validation_fraction:
                sides = inner_split(data.labels, data.target, share, context.seed, data.grouping)
                fitted_on, validation = map(data.select, sides)
            predictions.append(self.fit(fitted_on, validation, context).predict(test))
        return predictions

    def wrapped(self) -> Sequence["Learner"]:
        """The learners inside this one, to which the methods below defer."""
        return ()

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        """Raise `UserError` for settings that cannot work, before any long work. `data` has no recordings yet."""
        for learner in self.wrapped():
            learner.check(data, trainer)

    def needs(self) -> Sequence[str]:
        """Names of the study's other models that this one is made from."""
        return [name for learner in self.wrapped() for name in learner.needs()]

    def covariates(self) -> Sequence[str]:
        """The columns that its models need in order to predict. `predict` withholds a subject who lacks one."""
        return [name for learner in self.wrapped() for name in learner.covariates()]

    def columns(self) -> Sequence[str] | None:
        """The columns of the cohort that it reads in a fit.

        A change to one of them asks for `--redo`, and None stands for all of them.
        """
        inner = [learner.columns() for learner in self.wrapped()]
        if None in inner or is_plugged_in(type(self).__module__):
            return None
        return [*self.covariates(), *(name for names in inner for name in names or ())]

    def abilities(self) -> set[Ability]:
        """What analyses may ask of its models. By default they try for importances, which a model need not give."""
        return set() if self.averages else {"channel_importance", "feature_importance"}

    def leaves(self, through_averages: bool = True) -> list["Learner"]:
        """The innermost learners. Without `through_averages`, those of which one makes each fold's model."""
        wrapped = self.wrapped() if through_averages or not self.averages else ()
        return [leaf for inner in wrapped for leaf in inner.leaves(through_averages)] or [self]

    def fit_seconds(self, subjects: float, data: Dataset) -> float:
        """The projected seconds of one fit to this many subjects, on one core.

        It divides refits into tasks, and decides whether inner folds are affordable. It never decides which permutation
        test runs.
        """
        if self.uses_trainer() or not self.wrapped():
            return math.inf
        return sum(learner.fit_seconds(subjects, data) for learner in self.wrapped()) or math.inf

    def uses_trainer(self) -> bool:
        """Whether the study's `trainer` section changes its results. Such learners are too slow to refit many times."""
        return self.trains_network or any(learner.uses_trainer() for learner in self.wrapped())

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        """Completes "The model was ..." in the methods paragraph. It names no path."""
        inside = " and ".join(learner.in_words(trainer) for learner in self.wrapped())
        name = type(self).__name__
        return f"{name} around {inside}" if inside else name

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        """What it may predict from, for the report's table of predictors.

        Each key is a plural, such as `channels`, and its value lists them.
        """
        by_kind: dict[str, list[str]] = {}
        for learner in self.wrapped():
            for kind, names in learner.predictors(signal).items():
                by_kind[kind] = list(dict.fromkeys([*by_kind.get(kind, ()), *names]))
        return by_kind

    def caveats(self) -> Sequence[str]:
        """What must be said wherever its metrics are shown, such as 'random-weight control'."""
        return [caveat for learner in self.wrapped() for caveat in learner.caveats()]


def clean_channels(signal: SignalInfo) -> Mapping[str, Sequence[str]]:
    """The `predictors` of a learner that reads the epochs themselves."""
    return {f"channels of clean EEG, with {signal.n_times} samples in an epoch": signal.ch_names}
