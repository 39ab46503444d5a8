"""`pretrain`, and `audit` of a cohort without labels, each from a config to a folder."""

import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from eegdx.core.config.agent import Trial
from eegdx.core.config.records import record
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.files import locked, write_json, write_text
from eegdx.core.progress import log
from eegdx.core.words import counted
from eegdx.data.cohort import Cohort
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested, ingest, plan_signal
from eegdx.data.layouts.pool import COHORT, lacks_labels, read_pool
from eegdx.learning import FitContext
from eegdx.learning.protocols import inputs_of
from eegdx.study.config import Config
from eegdx.study.engine.executors import Executor
from eegdx.study.pretraining.folder import (
    WORK,
    Pool,
    check_usable,
    people_digest,
    refuse_changes,
    stored_work,
    write_recordings,
)
from eegdx.study.pretraining.origins import origin_of, write_origin
from eegdx.study.pretraining.seen import Seen, with_other_files
from eegdx.study.pretraining.starts import with_located_starts
from eegdx.study.steps.describing import inspection_of
from eegdx.study.steps.references import measure_recordings
from eegdx.study.store import changes
from eegdx.study.store.folder import CONFIG, PRETRAINING, PRIVATE, SIMULATED, StudyFolder
from eegdx.study.store.review_sheets import offer_sheet
from eegdx.study.sweeps import trial_config
from eegdx.study.tracking import RUN_NOTE, Tracker, check_login, shareable, with_run
from eegdx.training.pretraining.learner import PretrainingLearner
from eegdx.training.settings import LAST, WEIGHTS, result_settings


def is_unlabelled(config: Config) -> bool:
    """Whether `audit` is to do without labels."""
    if any(isinstance(learner, PretrainingLearner) for learner in config.models.values()):
        return True
    return not StudyFolder(config.out_path).exists and lacks_labels(config.data)


def audit_pool(config: Config) -> Pool:
    """Read and clean the recordings, find copies, and write the pages that rank them by how unusual they are."""
    root = config.out_path
    check_usable(root)
    cohort = read_pool(config.data, config.cache_path)
    with Executor(config.workers, config.threads, config.cluster) as executor:
        ingested = ingest(cohort, config.data, config.cleaning, config.cache_path, executor)
        measure_recordings(ingested.data, executor)
    with locked(root):
        if stored := stored_work(root):
            refuse_changes(
                root, changes.differences(stored["people"], people_digest(ingested), key="the recordings' digest")
            )
        write_recordings(root, ingested)
        ledger.remove((root / PRIVATE).glob("*.html"))
        inspection = inspection_of(config.name, cohort.simulated, config, ingested)
        for name, html in inspection.pages(offer_sheet(root, inspection.findings(), config.data)):
            write_text(root / PRIVATE / name, html)
    return Pool(root)


def pretrain(config: Config) -> Pool:
    """Train the config's one network, or go on with it. A finished one is left as it is."""
    if trial := Trial.of_agent():
        config = trial_config(config, trial)
    config, root = with_located_starts(config), config.out_path
    check_usable(root)
    name, learner = _the_learner(config)
    if learner.init_from and origin_of(learner.init_from).root == root.resolve():
        raise UserError(f"init_from is the pretraining's own folder, {root}. Set --out to a new one.")
    cohort = read_pool(config.data, config.cache_path)
    stored = {} if config.redo else stored_work(root)
    settings = _settings(config, learner, stored.get("settings", {}))
    if stored:
        refuse_changes(root, _changed(config, learner, stored, settings), name)
    signal = plan_signal(cohort, config.data, config.cleaning, config.cache_path)
    if not (stored and ledger.is_intact(root / WEIGHTS)):
        unread = Dataset(cohort.labels, cohort.subjects, {}, cohort.target, signal)
        learner.check_pool(unread, config.trainer_arguments)
        if config.wandb.project:
            check_login()
    with Executor(config.workers, config.threads, config.cluster) as executor:
        ingested = ingest(cohort, config.data, config.cleaning, config.cache_path, executor, signal)
        with locked(root):
            run_id = _record(config, name, learner, cohort, ingested, settings)
            if not ledger.is_intact(root / WEIGHTS):
                log.info("%s", Pool(root).summary())
                tracker = None
                if config.wandb.project:
                    tracker = Tracker(config.wandb, root, config.name, run_id, cohort.simulated)
                task = partial(_train, config, name, learner, ingested.data, settings, tracker, trial)
                executor([task], "Pretraining", config.threads or executor.default_workers, here=True)
    return Pool(root)


def _the_learner(config: Config) -> tuple[str, PretrainingLearner]:
    learners = config.learners()
    name, learner = next(iter(learners.items()), ("", None))
    if len(learners) != 1 or not isinstance(learner, PretrainingLearner):
        raise UserError(
            "`pretrain` needs exactly one model, of the class eegdx.training.PretrainingLearner. Start with --config "
            "starter/pretrain, and choose another network with --models.eegnet.network."
        )
    if config.fold is not None:
        raise UserError("fold is set, but a pretraining has no folds. Leave it out.")
    if set(config.redo) - {name}:
        raise UserError(f"redo names {min(set(config.redo) - {name})}, but the pretraining has only {name}.")
    return name, learner


def _settings(config: Config, learner: PretrainingLearner, stored: Mapping[str, Any]) -> dict[str, Any]:
    sections = {key: record(getattr(config, key), stored.get(key)) for key in ("seed", "data", "cleaning")}
    return sections | {
        "learner": record(learner, stored.get("learner")),
        "trainer": describe(result_settings(config.trainer_arguments)),
        "inputs": inputs_of(learner),
    }


def _changed(
    config: Config, learner: PretrainingLearner, stored: Mapping[str, Any], now: Mapping[str, Any]
) -> list[str]:
    """The differences in settings, or in the user's code, that keep the stored pretraining from going on."""
    before = stored["settings"]
    differences = changes.differences(before, now)
    if in_code := changes.changed_code(stored.get("sources", {}), changes.sources_of(learner)):
        return [*differences, *in_code]
    if not differences or not changes.is_only_longer(before, now, learner, config):
        return differences
    obstacle = learner.why_not_longer(config.trainer_arguments)
    if not obstacle and not (config.out_path / LAST).exists():
        obstacle = f"it has no {LAST}"
    return [*differences, f"it cannot go on, because {obstacle}"] if obstacle else []


def _record(
    config: Config, name: str, learner: PretrainingLearner, cohort: Cohort, ingested: Ingested, settings: dict[str, Any]
) -> str:
    """Write all but the training's own files, and return the pretraining's id.

    The people come before any checkpoint, so that no weights in the folder have seen someone who is not listed.
    """
    root, people = config.out_path, people_digest(ingested)
    stored = {} if config.redo else stored_work(root)
    if stored:
        in_people = changes.differences(stored["people"], people, key="the recordings' digest")
        refuse_changes(root, [*_changed(config, learner, stored, settings), *in_people], name)
        if changes.differences(stored["settings"], settings):  # It goes on for more passes.
            ledger.remove([root / WEIGHTS])
    write_recordings(root, ingested)
    if not stored:
        ledger.remove(root / name for name in (*WORK, RUN_NOTE))
        ledger.discard(root / "checkpoints")
    signatures = with_other_files(ingested, config.data, config.cache_path)
    seen = [Seen([signature for of_person in signatures.values() for signature in of_person])]
    words = _in_words(learner, config, ingested.data, cohort.simulated)
    if learner.init_from:
        origin = origin_of(learner.init_from)
        seen.append(origin.seen(config.cache_path))
        words += f", which had started from {origin.words}"
    write_origin(root, words, Seen.joined(seen))
    heading = f"# {SIMULATED}" if cohort.simulated else ""
    write_text(root / CONFIG, heading + config.for_storing().as_yaml())
    run_id = str(stored.get("id", uuid.uuid4().hex))
    sources = changes.sources_of(learner)
    write_json(root / PRETRAINING, {"id": run_id, "settings": settings, "sources": sources, "people": people})
    return run_id


def _in_words(learner: PretrainingLearner, config: Config, data: Dataset, simulated: bool) -> str:
    people = f"{len(data)} {'simulated ' if simulated else ''}people"
    cohorts = counted(data.covariates[COHORT].nunique(), "cohort")
    return f"a pretraining on {people} of {cohorts}: {learner.in_words(config.trainer_arguments)}"


def _train(
    config: Config,
    name: str,
    learner: PretrainingLearner,
    data: Dataset,
    settings: Mapping[str, Any],
    tracker: Tracker | None,
    trial: Trial | None,
) -> None:
    root = config.out_path
    checkpoint = Path(config.ckpt_path).expanduser().absolute() if config.ckpt_path else None
    context = FitContext(seed=config.seed, folder=root, trainer=config.trainer_arguments, ckpt_path=checkpoint)
    with ExitStack() as stack:
        if tracker:
            # The `data` section stays out, since it can select people by any of their details.
            shown = {key: value for key, value in settings.items() if key != "data"} | {"subjects": len(data)}
            shown = shareable(shown, set(data.subjects))
            run = tracker.trial_run(trial, shown) if trial else tracker.run(name, "pretrain", root, shown)
            context = with_run(context, stack.enter_context(run), data.subjects)
        learner.fit(data, data.select([]), context).save(root)
