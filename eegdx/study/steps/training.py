"""The task that trains one model on one fold of a study, and stores it."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from eegdx.analyses.analysis import StoredFold
from eegdx.core.config.sources import is_plugged_in
from eegdx.core.errors import UserError
from eegdx.core.io.files import locked
from eegdx.core.io.ledger import claiming
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.metrics import scores
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import FittedFold, fit_folds
from eegdx.learning.protocols import FreesDisk, Prepares, following
from eegdx.results.sharing import shared_fold_metrics
from eegdx.study.store.folder import FINISHED, StudyFolder
from eegdx.study.tracking import Tracker, with_run


@dataclass(frozen=True)
class Training:
    """One model on one fold. Calling it again after a kill resumes."""

    study: StudyFolder
    model: str
    fingerprint: str
    data: Dataset
    peers: Mapping[str, Learner]
    tracker: Tracker | None
    tracked_config: Mapping[str, Any]

    def __call__(self, stored: StoredFold) -> None:
        index = stored.fold.index
        with locked(stored.folder), _claiming_for(stored.learner, stored.folder), ExitStack() as stack:
            if self.study.manifest().fingerprint(self.model) != self.fingerprint:
                raise UserError(f"Another run has changed the study {self.study.path}. Give each run its own --out.")
            if (stored.folder / FINISHED).exists():
                return
            peers = {name: learner.load(self.study.fold(name, index)) for name, learner in self.peers.items()}
            context = replace(stored.context, peers={n: x.placed(stored.context.trainer) for n, x in peers.items()})
            if self.tracker:
                name = f"{self.model}-fold-{index}"
                run = stack.enter_context(self.tracker.run(name, self.model, stored.folder, self.tracked_config))
                context = with_run(context, run, self.data.subjects)
            [fitted] = fit_folds([stored.learner], self.data, [stored.fold], lambda *_: context)
            self._finish(stored, fitted, context)
            for learner in following(FreesDisk, stored.learner):
                learner.free_disk(stored.folder, context.trainer)

    def _finish(self, stored: StoredFold, fitted: FittedFold, context: FitContext) -> None:
        with _claiming_for(stored.learner, stored.folder):
            fitted.model.save(stored.folder)
        predictions = fitted.model.test(fitted.test, context).grouped(self.data.grouping)
        if not np.isfinite(predictions.outputs).all():
            raise UserError(
                f"The model {self.model} gives no finite prediction in fold {stored.fold.index}, so its training has "
                f"diverged. Lower its learning rate, and add --redo {shlex.quote(self.model)}."
            )
        if context.log and (shared := shared_fold_metrics(self.study.folds(), self.data)[stored.fold.index]):
            values = scores(predictions, self.data.labels, self.data.target)
            context.log({f"test/{name}": values[name] for name in shared if np.isfinite(values[name])})
        predictions.save(stored.folder / FINISHED)


def _claiming_for(learner: Learner, folder: Path) -> AbstractContextManager[None]:
    """Record any files that a user's own learner writes, so that they are removed when the model is redone."""
    return claiming(folder) if _is_plugged_in(learner) else nullcontext()


def _is_plugged_in(learner: Learner) -> bool:
    return is_plugged_in(type(learner).__module__) or any(map(_is_plugged_in, learner.wrapped()))


def prepare(
    learners: Sequence[Learner], recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]
) -> None:
    for learner in following(Prepares, *learners):
        learner.prepare(recording, signal, trainer)


def waves(learners: Mapping[str, Learner]) -> list[list[str]]:
    """Order the models into groups that depend only on earlier groups.

    Networks come first in each, so that short tasks run last.
    """
    done: list[str] = []
    groups = []
    while ready := [n for n, x in learners.items() if n not in done and set(x.needs()) & set(learners) <= set(done)]:
        groups.append(sorted(ready, key=lambda name: not learners[name].uses_trainer()))
        done += ready
    return groups
