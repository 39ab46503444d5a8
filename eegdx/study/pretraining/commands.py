"""`pretrain`, and `audit` of a cohort without labels, each from a config to a folder."""

import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.records import record
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest, locked, read_json, write_json, write_text
from eegdx.core.progress import log
from eegdx.core.words import counted, first_few
from eegdx.data.cohort import Cohort
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested, ingest, plan_signal
from eegdx.data.layouts.pool import COHORT, lacks_labels, read_pool
from eegdx.learning import FitContext
from eegdx.learning.protocols import inputs_of
from eegdx.study.config import Config
from eegdx.study.engine.executors import Executor
from eegdx.study.pretraining.origins import ORIGIN, PEOPLE, origin_of, write_origin
from eegdx.study.pretraining.seen import Seen, with_other_files
from eegdx.study.pretraining.starts import with_located_starts
from eegdx.study.steps.describing import inspection_of
from eegdx.study.steps.references import measure_recordings
from eegdx.study.store import changes
from eegdx.study.store.folder import CONFIG, PRIVATE, SIMULATED, StudyFolder
from eegdx.study.store.review_sheets import offer_sheet
from eegdx.study.tracking import Tracker, check_login, shareable, with_run
from eegdx.training.pretraining.learner import PretrainingLearner
from eegdx.training.settings import LAST, WEIGHTS, result_settings

RECORD = "pretraining.json"
"""All that decides the weights. It is written before the training starts."""
_RECORDINGS = "recordings.csv"
_WORK = (WEIGHTS, LAST, "history.csv")
"""The first is written last, and marks the pretraining as finished."""
_SHOWN = 6


@dataclass(frozen=True)
class Pool:
    """The folder of a cohort without labels, as `audit` or `pretrain` wrote it. `init_from` takes its `path`."""

    path: Path

    @property
    def recordings(self) -> pd.DataFrame:
        """Every file, with whether it was used and why not."""
        text = ("path", "reason", "condition", "session", "duplicate_of")
        return read_csv(self.path / _RECORDINGS, text=text)

    @property
    def history(self) -> pd.DataFrame:
        """The losses in each pass of the pretraining."""
        return read_csv(self.path / "history.csv")

    def summary(self) -> str:
        recordings = self.recordings
        used = recordings[recordings.status == "used"]
        return (
            f"{used.subject.nunique()} people without labels, with {used.n_epochs.sum():,} clean epochs in "
            f"{counted(len(used), 'recording')}. Excluded: {len(recordings) - len(used)}."
        )


def is_unlabelled(config: Config) -> bool:
    """Whether `audit` is to do without labels."""
    if any(isinstance(learner, PretrainingLearner) for learner in config.models.values()):
        return True
    return not StudyFolder(config.out_path).exists and lacks_labels(config.data)


def audit_pool(config: Config) -> Pool:
    """Read and clean the recordings, find copies, and write the pages that rank them by how unusual they are."""
    root = config.out_path
    _check_usable(root)
    cohort = read_pool(config.data, config.cache_path)
    with Executor(config.workers, config.threads, config.cluster) as executor:
        ingested = ingest(cohort, config.data, config.cleaning, config.cache_path, executor)
        measure_recordings(ingested.data, executor)
    with locked(root):
        if stored := _stored_work(root):
            _refuse(root, changes.differences(stored["people"], _people_digest(ingested), key="the recordings' digest"))
        _write_recordings(root, ingested)
        ledger.remove((root / PRIVATE).glob("*.html"))
        inspection = inspection_of(config.name, cohort.simulated, config, ingested)
        for name, html in inspection.pages(offer_sheet(root, inspection.findings(), config.data)):
            write_text(root / PRIVATE / name, html)
    return Pool(root)


def pretrain(config: Config) -> Pool:
    """Train the config's one network, or go on with it. A finished one is left as it is."""
    config, root = with_located_starts(config), config.out_path
    _check_usable(root)
    name, learner = _the_learner(config)
    if learner.init_from and origin_of(learner.init_from).root == root.resolve():
        raise UserError(f"init_from is the pretraining's own folder, {root}. Set --out to a new one.")
    cohort = read_pool(config.data, config.cache_path)
    stored = {} if config.redo else _stored_work(root)
    settings = _settings(config, learner, stored.get("settings", {}))
    if stored:
        _refuse(root, _changed(config, learner, stored["settings"], settings), name)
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
                task = partial(_train, config, name, learner, ingested.data, settings, tracker)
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


def _check_usable(root: Path) -> None:
    if root.is_file():
        raise UserError(f"out is {root}, which is a file. Set --out to a folder.")
    if StudyFolder(root).exists:
        raise UserError(f"{root} is a study. Set --out to a new folder.")
    for name in (RECORD, CONFIG, _RECORDINGS, ORIGIN, PEOPLE, *_WORK):
        if (root / name).exists() and not ledger.is_ours(root / name) and not (root / RECORD).exists():
            raise UserError(f"{root} is not a pretraining, and its {name} would be overwritten. Set another --out.")


def _settings(config: Config, learner: PretrainingLearner, stored: Mapping[str, Any]) -> dict[str, Any]:
    sections = {key: record(getattr(config, key), stored.get(key)) for key in ("seed", "data", "cleaning")}
    return sections | {
        "learner": record(learner, stored.get("learner")),
        "trainer": describe(result_settings(config.trainer_arguments)),
        "inputs": inputs_of(learner),
    }


def _people_digest(ingested: Ingested) -> str:
    records = changes.subject_records(ingested)
    return digest([{subject: records[subject]["signal"] for subject in records}, describe(ingested.data.signal)])


def _stored_work(root: Path) -> dict[str, Any]:
    """The record, if anything has been trained under it."""
    has_work = (root / RECORD).exists() and any((root / name).exists() for name in _WORK)
    return dict(read_json(root / RECORD, "Add --redo with the model's name.")) if has_work else {}


def _changed(
    config: Config, learner: PretrainingLearner, before: Mapping[str, Any], now: Mapping[str, Any]
) -> list[str]:
    """The differences in settings that keep the stored pretraining from going on."""
    differences = changes.differences(before, now)
    if not differences or not changes.is_only_longer(before, now, learner, config):
        return differences
    obstacle = learner.why_not_longer(config.trainer_arguments)
    if not obstacle and not (config.out_path / LAST).exists():
        obstacle = f"it has no {LAST}"
    return [*differences, f"it cannot go on, because {obstacle}"] if obstacle else []


def _refuse(root: Path, differences: list[str], model: str = "") -> None:
    if differences:
        redo = f"Add --redo {model} to replace it, or set" if model else "Set"
        raise UserError(
            f"{root} holds a pretraining with other settings or recordings: {first_few(differences, _SHOWN, '; ')}. "
            f"{redo} --out to a new folder."
        )


def _write_recordings(root: Path, ingested: Ingested) -> None:
    if not (root / ledger.LEDGER).is_dir():  # A new folder, or a copy that was made without its hidden files.
        (root / ledger.LEDGER).mkdir()
        names = (RECORD, CONFIG, _RECORDINGS, ORIGIN, PEOPLE, *_WORK)
        ledger.claim(root / name for name in names if (root / RECORD).exists())
    write_csv(root / _RECORDINGS, ingested.recordings.drop(columns="label"))


def _record(
    config: Config, name: str, learner: PretrainingLearner, cohort: Cohort, ingested: Ingested, settings: dict[str, Any]
) -> str:
    """Write all but the training's own files, and return the pretraining's id.

    The people come before any checkpoint, so that no weights in the folder have seen someone who is not listed.
    """
    root, people = config.out_path, _people_digest(ingested)
    stored = {} if config.redo else _stored_work(root)
    if stored:
        in_people = changes.differences(stored["people"], people, key="the recordings' digest")
        _refuse(root, [*_changed(config, learner, stored["settings"], settings), *in_people], name)
        if changes.differences(stored["settings"], settings):  # It goes on for more passes.
            ledger.remove([root / WEIGHTS])
    _write_recordings(root, ingested)
    if not stored:
        ledger.remove(root / name for name in (*_WORK, "wandb-run.json"))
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
    write_json(root / RECORD, {"id": run_id, "settings": settings, "people": people})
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
) -> None:
    root = config.out_path
    checkpoint = Path(config.ckpt_path).expanduser().absolute() if config.ckpt_path else None
    context = FitContext(seed=config.seed, folder=root, trainer=config.trainer_arguments, ckpt_path=checkpoint)
    with ExitStack() as stack:
        if tracker:
            # The `data` section stays out, since it can select people by any of their details.
            shown = {key: value for key, value in settings.items() if key != "data"} | {"subjects": len(data)}
            run = tracker.run(name, "pretrain", root, shareable(shown, set(data.subjects)))
            context = with_run(context, stack.enter_context(run), data.subjects)
        learner.fit(data, data.select([]), context).save(root)
