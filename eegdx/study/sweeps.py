"""A study as one trial of a sweep: its folder, and the metrics by which the sweep may rank it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import StoredFold
from eegdx.core.config.agent import Trial
from eegdx.core.io.files import locked, write_json
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import headline_name, metrics_for, scores
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate, fold_sides
from eegdx.learning.inner_folds import InnerFolds
from eegdx.learning.trials import fold_scores
from eegdx.study.config import Config
from eegdx.study.steps.plan import ENTER_SWEEP, runner_of
from eegdx.study.store.tried import TRIAL
from eegdx.study.trained import Trained

_INNER_FOLDS = 3


def trial_config(config: Config, trial: Trial) -> Config:
    """The agent decides where the runs go."""
    project = trial.project or config.wandb.project or "uncategorized"
    wandb = replace(config.wandb, project=project, entity=trial.entity or config.wandb.entity)
    return replace(config, out=str(trial.folder_in(config.out_path)), wandb=wandb)


@contextmanager
def as_trial(study: Trained, trial: Trial) -> Iterator[Any]:
    """Mark the study as a trial, and yield the agent's run. That is open throughout, so the sweep sees it running."""
    with locked(study.folder.path):
        runner_of(study.folder).run(ENTER_SWEEP, lambda out: write_json(out / TRIAL, {"sweep": trial.sweep}))
    assert study.tracker
    with study.tracker.trial_run(trial, study.tracked_config(list(study.learners))) as run:
        yield run


def validation_metrics(study: Trained) -> dict[str, float]:
    """The primary model's, as means over the folds that are trained. None of a fold's test subjects enters its part."""
    primary = study.manifest.primary
    if primary is None or primary.model not in study.learners:
        return {}
    folds = [stored for stored in study.stored(primary.model) if study.config.fold in (None, stored.fold.index)]
    has_own = _has_own_validation(study.learners[primary.model], [stored.fold for stored in folds], study.data)
    tasks = {
        f"{stored.fold.index} {has_own}": partial(_validate, stored, study.data, study.learners, has_own)
        for stored in folds
    }
    keeping = replace(study, results=study.folder.path / "reference" / "validation")
    means = pd.DataFrame(keeping.compute(tasks, "Validating", [primary.model]).values()).mean()
    return {f"validation/{name}": float(value) for name, value in means.items()}


def _has_own_validation(learner: Learner, folds: Sequence[Fold], data: Dataset) -> bool:
    """Whether the fitted models were kept from enough validation subjects. Most other learners train on them too."""
    if not learner.trains_network or getattr(learner, "rank_with_validation", False):
        return False
    people = {person for fold in folds for person in data.grouping.people(fold.validation)}
    return len(people) >= FEWEST_PEOPLE and all(fold.validation for fold in folds)


def _validate(stored: StoredFold, data: Dataset, learners: Mapping[str, Learner], has_own: bool) -> dict[str, float]:
    untested, _ = fold_sides(data, stored.fold)
    if has_own:
        validation = untested.select(stored.fold.validation).blinded()
        parts = [stored.model().predict(validation).grouped(data.grouping)]
    else:
        context = FitContext(seed=stored.context.seed, trainer=stored.context.trainer)
        inner = InnerFolds(untested, _INNER_FOLDS, context.seed, may_divide_sites=True)
        parts = cross_validate(stored.learner, untested, inner.folds, context, learners)
    table = pd.DataFrame([scores(part, untested.labels, data.target) for part in parts])
    table[headline_name(data.target)] = fold_scores(parts, untested)
    means = table[list(metrics_for("summary", data.target))].mean()
    return {name: float(value) for name, value in means.items() if np.isfinite(value)}
