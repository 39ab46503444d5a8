"""The settings of a study, and how they are loaded from configs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, get_type_hints

from eegdx.analyses.analysis import Analysis
from eegdx.core.config.components import check_trusted
from eegdx.core.config.layers import StoredText, check_size, dump_yaml, find_config, merged, read_config
from eegdx.core.config.settings import class_paths, describe, parse
from eegdx.core.config.trust import distrust, search_working_directory, texts_in, trust_scope
from eegdx.core.config.walk import rebuilt
from eegdx.core.errors import UserError, require
from eegdx.core.io.ledger import LEDGER, is_changed
from eegdx.data.cleaning import Cleaning
from eegdx.data.settings import DataSettings
from eegdx.evaluation.clinical.table import ClinicalSettings
from eegdx.evaluation.splits import SplitSettings
from eegdx.features import FeatureSet
from eegdx.learning import Ensemble, Learner
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.misplaced import refuse_misplaced
from eegdx.study.store.folder import MANIFEST, PRETRAINING, StudyFolder, check_names
from eegdx.study.store.migrations import current_config
from eegdx.study.store.migrations.recordings import resuming_layer
from eegdx.study.tracking import WandbSettings
from eegdx.training.settings import Augmentation

DEFAULT_ANALYSIS = "confounds"
MAX_PROCESSES = 1024
_ONE_RUN = ("fold", "ckpt_path", "redo", "allow")
"""Options of a single command, which a stored config leaves out."""
_WITH_CLASSES = ("features", "trainer", "models", "analyses", "studies")
"""The sections that can name classes."""


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """What the report shows."""

    show_ids: bool = False
    """Whether it shows the subjects' real ids in place of pseudonyms. This holds for one command, and is not stored."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a study, and of a pretraining."""

    name: str = "study"
    """The study's name, which its default folder takes. With a config file, the default is that file's name."""
    seed: int = 0
    """The random seed for the folds, the initial weights and all other random choices."""
    out: str | None = None
    """The folder that gets the results. Null is `checkpoints/<name>`."""
    cache: str = "checkpoints/_cache"
    """The folder for clean epochs, features and embeddings. Studies share it, and it can be deleted."""
    workers: int | None = None
    """The number of processes on this machine. Null is one for each core, up to 8."""
    threads: int | None = None
    """The threads of each worker. Null is one. Another number changes the last digits of a result."""
    fold: int | None = None
    """Trains only this fold, counted from 0. A later run without it collects the results. Null trains all."""
    ckpt_path: str | None = None
    """A checkpoint from which one fit resumes.

    It needs one model and one `fold`, and a checkpoint of another fold is refused. Null, or `last`, resumes every fit
    from its own `last.ckpt`.
    """
    redo: tuple[str, ...] = ()
    """Models and analyses to train or compute again, along with all that depends on them.

    Leave it out when you resume, or that work starts over. With `fold`, it redoes that fold alone.
    """
    allow: tuple[str, ...] = ()
    """What a stored study's config may use beyond the trusted classes.

    Each entry is a package, a language model's name or address, `cluster.slurm` or `cluster.address`.
    """
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    """Runs the work on several machines."""
    wandb: WandbSettings = field(default_factory=WandbSettings)
    """Tracks the study in Weights & Biases."""
    report: ReportSettings = field(default_factory=ReportSettings)
    """What the report shows."""
    clinical: ClinicalSettings = field(default_factory=ClinicalSettings)
    """The prevalence that predictive values assume, and what the thresholds aim at."""
    data: DataSettings = field(default_factory=DataSettings)
    """Which recordings make up the cohort, and what is predicted."""
    cleaning: Cleaning = field(default_factory=Cleaning)
    """How each recording becomes clean epochs."""
    split: SplitSettings = field(default_factory=SplitSettings)
    """How subjects are divided into folds."""
    features: FeatureSet = field(default_factory=FeatureSet)
    """The features of every model and analysis that names none of its own."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer for all networks, which win over a model's own `trainer`.

    By default `max_epochs` is 30, `min_epochs` a quarter of that, `gradient_clip_val` 1 and `devices` 1. The first of
    `max_epochs`, `max_steps` and `max_time` that is reached ends a fit. With several `devices`, each fold trains on all
    of them at once. `logger: true` writes `metrics.csv` under the fold's `lightning_logs`, and a `profiler` writes the
    fold's `fit-profile.txt`. `deterministic` and `benchmark` hold only while a network is fitted and tested.
    """
    models: dict[str, Learner | None] = field(default_factory=dict)
    """The models, each under a name of your choice, with a `class_path` and any `init_args`. Null removes one."""
    primary: str | None = None
    """The model that the conclusion is about. Null is the ensemble, or else the first model."""
    analyses: dict[str, Analysis | None] = field(default_factory=dict)
    """The analyses, each under a name of your choice, with a `class_path` and any `init_args`. Null removes one."""
    studies: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """Child studies by name, each with the settings in which it differs. They are stored under `studies/`."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise UserError(f"seed is {self.seed}. Set a whole number from 0 to {2**31 - 1}.")
        for key, value in (("workers", self.workers), ("threads", self.threads)):
            if value is not None and value < 1:
                raise UserError(f"{key} is {value}, so nothing would run. Set 1 or more, or leave it out.")
            require(key, value, (value or 1) <= MAX_PROCESSES, f"at most {MAX_PROCESSES:,}")
        if self.ckpt_path == "last":  # Lightning's word for what every fit does unasked.
            object.__setattr__(self, "ckpt_path", None)
        check_names("name", [self.name])
        for section in ("models", "analyses", "studies"):
            check_names(section, getattr(self, section))

    @property
    def out_path(self) -> Path:
        return _absolute(self.out or f"checkpoints/{self.name}")

    @property
    def cache_path(self) -> Path:
        return _absolute(self.cache)

    @property
    def trainer_arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.trainer.items() if value is not None}

    def learners(self) -> dict[str, Learner]:
        """The models, completed with the study's features and with their ensemble members."""
        return {name: self._learner(name) for name, learner in self.models.items() if learner is not None}

    def active_analyses(self) -> dict[str, Analysis]:
        return {name: self.with_features(analysis) for name, analysis in self.analyses.items() if analysis is not None}

    def with_features(self, settings: Any) -> Any:
        """Fill in the study's features wherever a learner or an analysis has a `FeatureSet` setting that is None."""

        def fill(part: Any) -> Any:
            names = _feature_settings(part.__class__) if isinstance(part, Learner | Analysis) else ()
            unset = [name for name in names if getattr(part, name) is None]
            return replace(part, **dict.fromkeys(unset, self.features)) if unset else part

        return rebuilt(settings, fill)

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """The overrides may be a stored study's, so they cannot set `allow` or `wandb`."""
        config = replace(parse(type(self), _merged([describe(self), overrides])), allow=self.allow, wandb=self.wandb)
        config.check_trusted()
        return config

    def check_trusted(self) -> None:
        """Refuse a stored study's foreign classes now, and not once some work is done and they are needed."""
        for path in sorted(class_paths(describe(self))):
            check_trusted(path)

    def child(self, name: str) -> Self:
        return replace(
            self, name=name, out=str(self.out_path / "studies" / name), studies={}, fold=None, ckpt_path=None
        )

    def packages(self) -> list[str]:
        """The packages that a stored study may load: those in `allow`, and those that this config names itself."""
        named = class_paths(describe(self))
        return sorted({*self.allow, *(path.rpartition(".")[0] for path in named)})

    def as_yaml(self) -> str:
        return dump_yaml({key: value for key, value in describe(self).items() if key not in _ONE_RUN})

    def for_storing(self) -> Self:
        """A copy with absolute paths and no `out`, so that it works from any directory and the study can move.

        Real ids are shown only by a command that asks for them, so that request is not stored.
        """
        datasets = {
            name: dataset and replace(dataset, table=_absolute_text(dataset.table))
            for name, dataset in self.data.datasets.items()
        }
        path, table = _absolute_text(self.data.path), _absolute_text(self.data.table)
        data = replace(self.data, path=path, table=table, datasets=datasets, review=_absolute_text(self.data.review))
        report = replace(self.report, show_ids=False)
        return replace(self, out=None, cache=str(self.cache_path), data=data, report=report)

    def _learner(self, name: str, inside: tuple[str, ...] = ()) -> Learner:
        if name in inside:
            raise UserError(f"The ensemble {name} is made from itself. Take it out of its members.")
        if self.models.get(name) is None:
            known = ", ".join(other for other, learner in self.models.items() if learner is not None)
            raise UserError(f"The ensemble {inside[-1]} needs the model {name}, but the models are: {known}.")

        def fill(part: Any) -> Any:
            if isinstance(part, Augmentation) and self.data.has_trials:
                return part.keeping_latency()
            if not isinstance(part, Ensemble):
                return part
            named = {m: self._learner(m, (*inside, name)) for m in part.members if m not in part.learners}
            return replace(part, learners=named | part.learners)

        learner: Learner = rebuilt(self.with_features(self.models[name]), fill)
        return learner


def load_config(sources: Sequence[str | Path | Mapping[str, Any]]) -> Config:
    """The config, for reading its settings. To run it, use `using_config`."""
    with using_config(sources) as config:
        return config


@contextmanager
def using_config(sources: Sequence[str | Path | Mapping[str, Any]]) -> Iterator[Config]:
    """Combine config files, built-in configs and mappings. A later one overrides an earlier one.

    During the block, a foreign class that comes from a stored study is refused, unless `allow` has its package.
    """
    with trust_scope():
        with naming_changes([Path(source) for source in sources if not isinstance(source, Mapping)]):
            config = _load(sources)
        yield config


@contextmanager
def naming_changes(configs: Sequence[Path]) -> Iterator[None]:
    """If a study's stored config has changed and causes an error, say so, since damage is as likely as an edit."""
    try:
        yield
    except UserError as error:
        if changed := [path for path in configs if is_changed(path) and str(path) not in str(error)]:
            raise UserError(f"{error} Note that {changed[0]} is damaged or was edited.") from error
        raise


def _load(sources: Sequence[str | Path | Mapping[str, Any]]) -> Config:
    layers: list[Mapping[str, Any]] = []
    for source in sources:
        if isinstance(source, Mapping):
            check_size(source, "An option")
            layers.append(describe(source))
            continue
        path = find_config(source)
        if "name" not in merged(layers):
            layers.insert(0, {"name": re.sub(r"[^\w.-]+", "-", path.stem).strip("._-") or "study"})
        read = read_config(path, _is_stored)
        if path.name == "config.yaml" and (path.parent / MANIFEST).exists():
            layers += [*current_config(read), {"out": str(path.parent)}, resuming_layer(StudyFolder(path.parent))]
        elif path.name == "config.yaml" and (path.parent / PRETRAINING).exists():
            layers += [*read, {"out": str(path.parent)}]
        else:
            layers += read
    return _parsed(_merged(layers))


def _is_stored(path: Path) -> bool:
    """Whether this is the config of a study or an export, or a link to one."""
    return any(
        file.name.casefold() in ("config.yaml", "model.json")
        and any((file.parent / sign).exists() for sign in (MANIFEST, LEDGER))
        for file in (path, path.resolve())
    )


def _parsed(content: dict[str, Any]) -> Config:
    refuse_misplaced(content)
    allow = parse(Config, {"allow": content.get("allow", ())}).allow
    _check_cluster(content.get("cluster"), allow)
    texts = list(texts_in([content.get(section) for section in _WITH_CLASSES]))
    stored = [str(text) for text in texts if isinstance(text, StoredText)]
    distrust(stored, allow)
    search_working_directory([*allow, *(text for text in texts if "." in text and not isinstance(text, StoredText))])
    config = parse(Config, rebuilt(content, lambda part: str(part) if isinstance(part, StoredText) else part))
    if stored:
        config.check_trusted()
        for name, overrides in config.studies.items():
            if overrides is not None:
                config.child(name).overridden(overrides)
    return config


def _check_cluster(cluster: Any, allow: Sequence[str]) -> None:
    """A job's script holds any command, and a Dask scheduler can send any code."""
    for key in ("slurm", "address") if isinstance(cluster, Mapping) else ():
        is_stored = any(isinstance(text, StoredText) for text in texts_in(cluster.get(key)))
        if is_stored and f"cluster.{key}" not in allow:
            raise UserError(
                f"The study sets cluster.{key}, through which it could run any code. If you trust that, add "
                f"--allow cluster.{key}. To work on this machine, add --cluster.{key} null."
            )


def _merged(layers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The analysis that runs by default can be given settings without its class."""
    content = merged(layers)
    analyses = content.get("analyses")
    if not isinstance(analyses, dict):
        return content
    settings = analyses.get(DEFAULT_ANALYSIS)
    if not isinstance(settings, Mapping) or "class_path" in settings:
        return content
    analyses[DEFAULT_ANALYSIS] = None
    with_class = {"class_path": "eegdx.analyses.confounds.ConfoundTest", **settings}
    return merged([content, {f"analyses.{DEFAULT_ANALYSIS}": with_class}])


@cache
def _feature_settings(cls: type) -> tuple[str, ...]:
    return tuple(name for name, hint in get_type_hints(cls).items() if hint == FeatureSet | None)


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def _absolute_text(paths: Any) -> Any:
    if isinstance(paths, tuple):
        return tuple(map(_absolute_text, paths))
    return paths and str(_absolute(paths))
