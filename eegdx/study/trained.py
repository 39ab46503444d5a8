"""A study on clean epochs: it trains what is missing, and serves the analyses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.analyses.analysis import StoredFold
from eegdx.core.config.records import record_within
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, locked, read_json, write_json
from eegdx.data.cleaning import Cleaning
from eegdx.data.dataset import Dataset
from eegdx.data.ingest import Ingested, ingest, plan_signal
from eegdx.data.layouts.rules.change import DROPPED_OUT
from eegdx.evaluation.splits import Fold, SplitSettings
from eegdx.learning import FitContext, Learner
from eegdx.study.config import Config
from eegdx.study.engine.executors import Executor
from eegdx.study.engine.gpus import may_have_gpu
from eegdx.study.engine.spreading import Spread, spans_devices, spread
from eegdx.study.steps.opening import Opened, open_on_data, open_on_files
from eegdx.study.steps.results import collect_chance, collect_scores
from eegdx.study.steps.training import Training, prepare, waves
from eegdx.study.store.folder import FINISHED, Manifest, StudyFolder
from eegdx.study.store.repair import repair
from eegdx.study.tracking import MAX_TRACKED_FOLDS, Tracker, shareable


@dataclass(frozen=True)
class Trained:
    """Implements `TrainedStudy`. The fields with defaults belong to the analysis that is running."""

    opened: Opened
    executor: Executor
    results: Path | None = None
    logged: dict[str, float] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.opened.config

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder(self.config.out_path)

    @property
    def manifest(self) -> Manifest:
        return self.opened.manifest

    @property
    def data(self) -> Dataset:
        return self.opened.ingested.data

    @property
    def folds(self) -> Sequence[Fold]:
        return self.opened.folds

    @property
    def split(self) -> SplitSettings:
        return self.config.split

    @property
    def learners(self) -> Mapping[str, Learner]:
        return self.config.learners()

    @property
    def primary(self) -> str | None:
        return self.manifest.primary.model if self.manifest.primary else None

    @property
    def cleaning(self) -> Cleaning:
        return self.config.cleaning

    @property
    def context(self) -> FitContext:
        return FitContext(seed=self.config.seed, trainer=self.config.trainer_arguments)

    @property
    def confounds(self) -> Sequence[str]:
        return self.manifest.confounds

    @property
    def dropped_out(self) -> pd.DataFrame:
        exclusions = self.opened.cohort.exclusions if self.opened.cohort else ()
        lost = [exclusion for exclusion in exclusions if exclusion.reason == DROPPED_OUT]
        rows = pd.DataFrame([exclusion.row for exclusion in lost], [exclusion.subject for exclusion in lost])
        return rows.where(rows != "").groupby(level=0).first().fillna("")

    @property
    def workers(self) -> int:
        return self.executor.workers

    @property
    def tracker(self) -> Tracker | None:
        if not self.config.wandb.project:
            return None
        manifest = self.manifest
        return Tracker(self.config.wandb, self.folder.path, manifest.name, manifest.id, manifest.simulated)

    def tracked_config(self, models: Sequence[str]) -> dict[str, Any]:
        """The `data` section stays out, since it can select subjects by any of their details."""
        settings = {key: value for key, value in self.manifest.cohort.items() if key != "data"}
        settings |= {"target": describe(self.data.target), "subjects": len(self.data)}
        settings["models"] = {name: self.manifest.models[name] for name in models}
        return dict(shareable(settings, self.manifest.subjects))

    def record_of(self, settings: Any) -> Any:
        return record_within(settings, self.manifest.analyses)

    def stored(self, model: str) -> Sequence[StoredFold]:
        return self._stored(model, self.folds, with_callbacks=False)

    def metrics(self) -> pd.DataFrame:
        return self.folder.table("metrics")

    def compute(
        self, tasks: Mapping[str, Callable[[], Any]], description: str, models: Sequence[str] = ()
    ) -> dict[str, Any]:
        assert self.results is not None
        inputs = digest([self.manifest.cohort, self.manifest.subjects, [*map(self.manifest.fingerprint, models)]])
        paths = {key: self.results / f"{digest([key, inputs])}.json" for key in tasks}
        pending = [partial(_keep, tasks[key], path) for key, path in paths.items() if not path.exists()]
        learners = [learner for name, learner in self.learners.items() if name in models]
        self._run(pending, description, learners, here=bool(pending) and any(map(self._spans_devices, learners)))
        return {key: read_json(path) for key, path in paths.items()}

    def child(
        self, name: str, data: Dataset, learners: Mapping[str, Learner], split: SplitSettings | None = None
    ) -> "Trained":
        config = replace(self._derived(name), models=dict(learners), split=split or self.split)
        return self._trained_child(open_on_data(config, data, self.opened, self._inherited(config)))

    def variant(self, name: str, overrides: Mapping[str, Any]) -> "Trained":
        self.variants.append(name)
        config = self._derived(name).overridden(overrides)
        renamed = self.opened.renamed if config.data.paths == self.config.data.paths else None
        opened = open_on_files(config, self.executor, self._inherited(config), bool(config.learners()), renamed)
        return self._trained_child(opened)

    def recleaned(self, cleaning: Cleaning, model: str) -> Ingested:
        cohort, config, learner = self.opened.cohort, self.config, self.learners[model]
        assert cohort is not None
        # From all the files, as the study's own signal was, so that those it excluded change no channel or rate.
        signal = plan_signal(cohort, config.data, cleaning, config.cache_path)
        check = partial(learner.check, replace(self.data, signal=signal), self.context.trainer)
        self.executor([check], "Checking the model", here=True)
        is_used = self.opened.ingested.recordings.status == "used"
        # The sources already bear the review's marks.
        used = replace(cohort, recordings=tuple(compress(self.opened.ingested.sources, is_used)), exclusions=())
        ingested = ingest(used, replace(config.data, review=None), cleaning, config.cache_path, self.executor, signal)
        data = replace(ingested.data, grouping=self.data.grouping)
        self._prepare([learner], "Features", data)
        return replace(ingested, data=data)

    def log(self, values: Mapping[str, float]) -> None:
        self.logged.update(values)

    def train(self) -> None:
        """Fit every model on every fold that is not finished, or on the one fold that `fold` names."""
        with locked(self.folder.path):
            repair(self.folder, self.manifest, self.config.studies)
        folds = self._chosen_folds()
        pending = {name: learner for name, learner in self.learners.items() if not self.folder.is_finished(name, folds)}
        if self.results is None:  # An analysis's children mostly reuse what their parent has prepared.
            self._prepare([model for model in pending.values() if not model.uses_trainer()], "Features", self.data)
            self._prepare([model for model in pending.values() if model.uses_trainer()], "Embeddings", self.data)
        for wave in waves(pending):
            networks = [name for name in wave if pending[name].uses_trainer()]
            others = wave[len(networks) :]
            # A single fold cannot be spread over workers, so its network gets their cores as threads.
            alone = bool(networks) and len(self.folds) == 1 and not self.config.threads
            distributed = [name for name in networks if self._spans_devices(pending[name])]
            networks = [name for name in networks if name not in distributed]
            # A GPU may have room for few workers, which must not hold back the other models.
            batches = [networks, others] if networks and may_have_gpu() else [networks + others]
            for names in filter(None, [distributed, *batches]):
                what = f"Training {', '.join(names)}"
                if self.results:
                    what += f" in {self.config.name}"
                tasks = [task for name in names for task in self._tasks(name, folds)]
                self._run(tasks, what, [pending[name] for name in names], alone, here=names is distributed)

    def _prepare(self, learners: Sequence[Learner], what: str, data: Dataset) -> None:
        if not learners:
            return
        recordings = chain.from_iterable(data.recordings.values())
        signal, trainer = data.signal, self.context.trainer
        self._run([partial(prepare, learners, recording, signal, trainer) for recording in recordings], what, learners)

    def _run(
        self,
        tasks: Sequence[Callable[[], Any]],
        what: str,
        learners: Sequence[Learner],
        alone: bool = False,
        here: bool = False,
    ) -> None:
        is_local = tasks and not self.config.cluster.is_set
        most, all_gpus = spread(learners, self.context.trainer) if is_local else Spread()
        threads = self.executor.default_workers if alone else None
        most = None if self.config.workers else most
        self.executor(tasks, what, threads, here=alone or here, most_workers=most, all_gpus=all_gpus)

    def _spans_devices(self, learner: Learner) -> bool:
        """Such a model starts its own processes, so its fits run one after another."""
        return not self.config.cluster.is_set and spans_devices(learner, self.context.trainer)

    def _chosen_folds(self) -> Sequence[Fold]:
        index, checkpoint = self.config.fold, self.config.ckpt_path
        if index is not None and not 0 <= index < len(self.folds):
            raise UserError(f"fold is {index}, but the study's folds are 0 to {len(self.folds) - 1}.")
        folds = self.folds if index is None else [self.folds[index]]
        if checkpoint and all(self.folder.is_finished(name, folds) for name in self.learners):
            raise UserError("That fold is finished, so ckpt_path would replace its result. Set --out to a new folder.")
        return folds

    def _tasks(self, model: str, folds: Sequence[Fold]) -> list[Callable[[], None]]:
        learners = self.learners
        learner = learners[model]
        peers = {name: learners[name] for name in learner.needs() if name in learners}
        stored = [s for s in self._stored(model, folds, with_callbacks=True) if not (s.folder / FINISHED).exists()]
        tracker = self.tracker if len(self.folds) <= MAX_TRACKED_FOLDS and self.results is None else None
        fingerprint, config = self.manifest.fingerprint(model), self.tracked_config([model])
        return [
            partial(Training(self.folder, model, fingerprint, self.data, peers, tracker, config), s) for s in stored
        ]

    def _stored(self, model: str, folds: Sequence[Fold], with_callbacks: bool) -> list[StoredFold]:
        learners, analyses = self.learners, self.config.active_analyses().values() if with_callbacks else ()
        given = self.config.ckpt_path if with_callbacks else None

        def stored(fold: Fold) -> StoredFold:
            folders = {name: self.folder.fold(name, fold.index) for name in learners}
            context = replace(
                self.context,
                seed=self.config.seed + fold.index,
                folder=folders[model],
                callbacks=[
                    callback for analysis in analyses for callback in analysis.callbacks(model, learners, folders)
                ],
                ckpt_path=Path(given).expanduser().absolute() if given else None,
                calibrate=learners[model].calibrates and self.results is None,
            )
            return StoredFold(learners[model], fold, folders[model], context)

        return [*map(stored, folds)]

    def _derived(self, name: str) -> Config:
        if name.casefold() in map(str.casefold, self.config.studies):
            raise UserError(f"It would overwrite your child study {name}. Rename the analysis or that study.")
        return replace(self.config.child(name), analyses={}, redo=(), primary=None)

    def _inherited(self, child: Config) -> dict[str, int]:
        """A child's model is redone with its namesake here, and with the analysis that trains it."""
        redone = self.manifest.redone
        of_analysis = redone.get(f"analyses/{self.results.parent.name}", 0) if self.results else 0
        counts = {f"models/{name}": max(of_analysis, redone.get(f"models/{name}", 0)) for name in child.models}
        return {key: count for key, count in counts.items() if count}

    def _trained_child(self, opened: Opened) -> "Trained":
        child = replace(self, opened=opened)
        child.train()
        collect_scores(child.folder, child.manifest, child.folds)
        collect_chance(child.folder, child.manifest, child.folds, ())
        return child


def _keep(task: Callable[[], Any], path: Path) -> None:
    write_json(path, task())
