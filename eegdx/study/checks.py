"""Quick checks of a config, which run before any long work starts."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.tasks import Runner
from eegdx.data.cohort import Cohort
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import plan_signal
from eegdx.data.store import SignalInfo
from eegdx.data.variables import MEASURED, TRIAL_COUNTS
from eegdx.learning.protocols import trainers_of
from eegdx.study.config import DEFAULT_ANALYSIS, Config
from eegdx.study.store import changes
from eegdx.study.store.folder import StudyFolder
from eegdx.study.tracking import check_login
from eegdx.training.settings import check_trainer


def check_redo(config: Config) -> None:
    """Refuse an unknown name in `redo`.

    With child studies any name is accepted, since each ignores the names it lacks.
    """
    known, folder = [*config.models, *config.analyses], StudyFolder(config.out_path)
    if config.redo and folder.exists:
        stored = folder.manifest()
        known += [*stored.models, *stored.analyses]
    unknown = [name for name in config.redo if name not in (*known, DEFAULT_ANALYSIS)]
    if unknown and not config.studies:
        raise UserError(f"redo names {unknown[0]}, but the study has: {', '.join(dict.fromkeys(known))}.")


def check_before_reading(config: Config, cohort: Cohort, folder: StudyFolder, run: Runner) -> SignalInfo | None:
    """Returns the planned signal, if the checks needed it."""
    learners, analyses = config.learners(), config.active_analyses()
    if not (learners or analyses or config.studies):
        raise UserError("The config has no models. Add some, or put --config starter/quick before it.")
    if config.primary is not None and config.primary not in config.models:
        raise UserError(f"primary is {config.primary}, but the models are: {', '.join(learners)}. Name one of them.")
    if config.ckpt_path:
        _check_checkpoint(config, cohort)
    if config.wandb.project:
        check_login()
    # Checking a network imports torch, which would take longer than all the rest of a rerun.
    if folder.exists:
        stored, finished = folder.manifest(), folder.finished_models()
        records = changes.model_records(config, stored)
        done = {name for name in finished if not changes.differences(stored.models[name], records.get(name))}
        done -= set(config.redo)
        records = changes.analysis_records(config, stored)
        if done >= set(learners):
            analyses = {n: a for n, a in analyses.items() if changes.differences(stored.analyses.get(n), records[n])}
        unchecked = [learner for name, learner in learners.items() if name not in done]
    else:
        unchecked = list(learners.values())
    if not (unchecked or analyses):
        return None
    check_trainer(config.trainer_arguments)
    signal = plan_signal(cohort, config.data, config.cleaning, config.cache_path)
    measured = [*MEASURED, *TRIAL_COUNTS] if signal.is_evoked else MEASURED
    covariates = cohort.subjects.assign(**{name: np.nan for name in measured if name not in cohort.subjects})
    data = Dataset(
        cohort.labels,
        covariates.loc[cohort.labels.index],
        dict.fromkeys(cohort.labels.index, ()),
        cohort.target,
        signal,
        grouping=cohort.grouping,
    )
    # A login node has none of the devices that the cluster's workers will train on.
    remote = [learner for learner in unchecked if config.cluster.is_set and learner.uses_trainer()]
    for learner in unchecked:
        if learner not in remote:
            learner.check(data, config.trainer_arguments)
    for analysis in analyses.values():
        analysis.check(data, learners, config.data.confounds)
    run([partial(learner.check, data, config.trainer_arguments) for learner in remote], "Checking networks")
    if trainers := trainers_of(unchecked, config.trainer_arguments):
        [places] = run([partial(_places, trainers)], "Finding devices") if remote else [_places(trainers)]
        log.info("Networks run on %s.", places)
    return signal


def _places(trainers: Sequence[Mapping[str, Any]]) -> str:
    from eegdx.training.devices import in_words

    return ", and on ".join(dict.fromkeys(map(in_words, trainers)))


def _check_checkpoint(config: Config, cohort: Cohort) -> None:
    learners = config.learners()
    if len(learners) != 1 or (config.fold is None and config.split.count(len(cohort.labels), cohort.grouping) > 1):
        raise UserError(
            "ckpt_path resumes one fit, so it needs one model and one fold. Add --fold K, and set the other models to "
            "null. Without ckpt_path, the same command resumes every fit from its own checkpoint."
        )
    if not any(learner.uses_trainer() for learner in learners.values()):
        raise UserError(f"ckpt_path is set, but the model {next(iter(learners))} trains no network. Leave it out.")
    if not Path(config.ckpt_path or "").expanduser().is_file():
        raise UserError(f"ckpt_path is {config.ckpt_path}, which is not a file. Give a fold's .ckpt file.")
