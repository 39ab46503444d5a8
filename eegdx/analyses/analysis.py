"""What an analysis is, and what it may ask of the study that it runs in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd

from eegdx.core.config.components import Component
from eegdx.core.config.settings import Pluggable
from eegdx.core.config.sources import is_plugged_in
from eegdx.core.findings import Section, Verdict
from eegdx.core.io.ledger import our_files, reading, verify
from eegdx.data.cleaning import Cleaning
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, SplitSettings
from eegdx.learning import FitContext, Learner, Model
from eegdx.learning.calibration import Calibration


@dataclass(frozen=True)
class StoredFold:
    """One finished model on one fold. It can be sent to a worker."""

    learner: Learner
    fold: Fold
    folder: Path
    context: FitContext

    def model(self) -> Model:
        for path in our_files(self.folder):
            if path.suffix != ".ckpt":
                verify(path)
        remedy = f"Run the study's `fit` command with --redo {self.folder.parent.name}."
        with reading(self.folder, remedy):
            return self.learner.load(self.folder).placed(self.context.trainer)

    def predictions(self) -> Predictions:
        return Predictions.load(self.folder / "predictions.npz")

    def held_out(self) -> Predictions | None:
        """`Model.held_out`, without loading the model."""
        return Calibration.load(self.folder).held_out


class TrainedStudy(Protocol):
    """A study whose models have finished every fold."""

    @property
    def data(self) -> Dataset:
        """All subjects. Their covariates include the audit's variables, such as `recording_date`."""

    @property
    def folds(self) -> Sequence[Fold]:
        """Each fold's `train`, `validation` and `test` subjects."""

    @property
    def split(self) -> SplitSettings: ...

    @property
    def learners(self) -> Mapping[str, Learner]:
        """The settings of the study's models, by name."""

    @property
    def primary(self) -> str | None:
        """The model that the conclusion is about. An analysis that reads it sets `follows_primary`."""

    @property
    def cleaning(self) -> Cleaning: ...

    @property
    def context(self) -> FitContext:
        """The study's seed and trainer settings, with no folder: for `cross_validate`."""

    @property
    def confounds(self) -> Sequence[str]:
        """The declared confounds, then the variables that the audit flagged."""

    @property
    def dropped_out(self) -> pd.DataFrame:
        """If the target is a change: the table's cells, as text, of each person who has no rating at follow-up."""

    @property
    def workers(self) -> int: ...

    def record_of(self, settings: Any) -> Any:
        """Part of an analysis's settings as the study recorded it, so that a new setting changes no key made of it."""

    def stored(self, model: str) -> Sequence[StoredFold]:
        """Each fold of this model, with its `model()` and its test `predictions()`."""

    def metrics(self) -> pd.DataFrame:
        """The content of `metrics.csv`."""

    def compute(
        self, tasks: Mapping[str, Callable[[], Any]], description: str, models: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Run picklable tasks in parallel, with progress, and return their results as JSON would give them back.

        Each result is kept under its key, the analysis and the fingerprints of `models`, so a rerun computes only
        what is new. Arrays come back as lists.
        """

    def child(
        self, name: str, data: Dataset, learners: Mapping[str, Learner], split: SplitSettings | None = None
    ) -> "TrainedStudy":
        """Train or resume a child study under `studies/` on other subjects, labels or folds of the same epochs."""

    def variant(self, name: str, overrides: Mapping[str, Any]) -> "TrainedStudy":
        """Train or resume a child study whose config is this one's, without analyses, with `overrides` laid over it.

        If they set every model to null, its cohort is only read, and it can have children of its own.
        """

    def recleaned(self, cleaning: Cleaning, model: str) -> Ingested:
        """The recordings that this study uses, cleaned in another way and made ready for `model`. Only the cache grows.

        It raises `UserError` if the model cannot take such epochs, or if no subject is left.
        """

    def log(self, values: Mapping[str, float]) -> None:
        """Add numbers to the tracked summary run, if there is one. Keys name no subject."""


class Analysis(Pluggable, ABC):
    """Work on a trained study that adds a section to the report. Your own is a frozen dataclass with `run`."""

    independent_tests: ClassVar[str] = ""
    """Those of its results that take all rows to be independent, in words. Where they are not, its section says so."""
    follows_primary: ClassVar[bool] = False
    """Whether it runs again when another model becomes the primary one."""

    @abstractmethod
    def run(self, study: TrainedStudy, folder: Path) -> Section:
        """Do the work, and return the report's section.

        It is called again whenever the study gains a model, so slow work goes through `study.compute` or a child study.
        `folder` is the analysis's own. Its `confounds.csv` and `explanations.jsonl`, if any, are gathered into the
        study's files of those names.
        """

    def section(self, study: TrainedStudy, folder: Path) -> Section:
        """What `run` gives, with a statement of what in it ignores the study's groups or pairing."""
        section, grouping = self.run(study, folder), study.data.grouping
        shared = [
            name
            for name, holds in (("person", "subject" in grouping), (study.split.group, "group" in grouping))
            if holds
        ]
        if not (self.independent_tests and shared):
            return section
        text = (
            f"{self.independent_tests} take the {grouping.noun}s to be independent, though some are of the same "
            f"{' or '.join(map(str, shared))}. Do not rely on their p-values."
        )
        return replace(section, blocks=[Verdict(text), *section.blocks], methods=f"{section.methods} {text}".strip())

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        """Raise `UserError` for settings that cannot work, before any long work. `data` has no recordings yet."""

    def named_columns(self) -> Sequence[str] | None:
        """The columns that it reads beside the study's confounds. None stands for any of the table."""
        return None if is_plugged_in(type(self).__module__) else ()

    def callbacks(
        self, model: str, learners: Mapping[str, Learner], folders: Mapping[str, Path]
    ) -> Sequence[Component]:
        """Lightning callbacks for the test of one fold of `model`. `folders` holds that fold's, for each model."""
        return ()

    def explain(self, model: str, stored: StoredFold, data: Dataset, folder: Path) -> Sequence[Mapping[str, Any]]:
        """Records as in `explanations.jsonl` for new subjects, for `predict --explain`, or none for other models."""
        return ()
