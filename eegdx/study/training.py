"""The fold loop: one task for each model and fold that is not finished."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from eegdx.analyses.analysis import StoredFold
from eegdx.core.errors import UserError
from eegdx.core.files import locked
from eegdx.core.ledger import claiming
from eegdx.core.sources import is_plugged_in
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.metrics import scores
from eegdx.learning import FitJob, Learner, Model
from eegdx.study.folder import FINISHED, StudyFolder
from eegdx.study.tracking import Tracker


@dataclass(frozen=True)
class Training:
    """One model on the folds that it trains at once. Calling it again after a kill resumes."""

    study: StudyFolder
    model: str
    fingerprint: str
    data: Dataset
    folds: Sequence[StoredFold]
    peers: Mapping[str, Learner]
    tracker: Tracker | None
    tracked_config: Mapping[str, Any]

    def __call__(self) -> None:
        with ExitStack() as stack:
            for stored in self.folds:
                stack.enter_context(locked(stored.folder))
                stack.enter_context(_claiming_for(stored.learner, stored.folder))
            if self.study.manifest().fingerprint(self.model) != self.fingerprint:
                raise UserError(f"Another run has changed the study {self.study.path}. Give each run its own --out.")
            pending = [stored for stored in self.folds if not (stored.folder / FINISHED).exists()]
            jobs = [self._job(stored, stack) for stored in pending]
            for stored, job, model in zip(pending, jobs, self.folds[0].learner.fit_many(jobs), strict=True):
                self._finish(stored, job, model)

    def _job(self, stored: StoredFold, stack: ExitStack) -> FitJob:
        index = stored.fold.index
        peers = {name: learner.load(self.study.fold(name, index)) for name, learner in self.peers.items()}
        context = replace(stored.context, peers=peers)
        if self.tracker:
            run = self.tracker.run(f"{self.model}-fold-{index}", self.model, stored.folder, self.tracked_config)
            context = replace(context, log=stack.enter_context(run).log)
        return FitJob(self.data.select(stored.fold.train), self.data.select(stored.fold.validation), context)

    def _finish(self, stored: StoredFold, job: FitJob, model: Model) -> None:
        with _claiming_for(stored.learner, stored.folder):
            model.save(stored.folder)
        predictions = model.test(self.data.select(stored.fold.test).blinded(), job.context).grouped(self.data.grouping)
        if not np.isfinite(predictions.outputs).all():
            raise UserError(
                f"The model {self.model} gives no finite prediction in fold {stored.fold.index}, so its training has "
                f"diverged. Lower its learning rate, and add --redo {shlex.quote(self.model)}."
            )
        if job.context.log:
            values = scores(predictions, self.data.labels, self.data.target)
            job.context.log({f"test/{name}": value for name, value in values.items() if np.isfinite(value)})
        predictions.save(stored.folder / FINISHED)


def _claiming_for(learner: Learner, folder: Path) -> AbstractContextManager[None]:
    """A user's own learner may write files by any means. They are the study's, and go when it is redone."""
    return claiming(folder) if _is_plugged_in(learner) else nullcontext()


def _is_plugged_in(learner: Learner) -> bool:
    return is_plugged_in(type(learner).__module__) or any(map(_is_plugged_in, learner.wrapped()))


def prepare(learners: Sequence[Learner], recording: CleanRecording, signal: SignalInfo) -> None:
    for learner in learners:
        learner.prepare(recording, signal)


def waves(learners: Mapping[str, Learner]) -> list[list[str]]:
    """Models in groups that need only earlier groups. Networks come first, so that short tasks fill the end."""
    done: list[str] = []
    groups = []
    while ready := [n for n, x in learners.items() if n not in done and set(x.needs()) & set(learners) <= set(done)]:
        groups.append(sorted(ready, key=lambda name: not learners[name].uses_trainer()))
        done += ready
    return groups
