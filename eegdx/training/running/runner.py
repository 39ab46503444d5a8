"""Runs a study's fits and tests in a Trainer that is silent, writes only to the fold's folder, and ignores Slurm."""

import logging
import signal
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch import callbacks as stock
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.profilers import Profiler
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from eegdx.core.config.records import chosen
from eegdx.core.config.settings import public_path
from eegdx.core.config.sources import is_plugged_in
from eegdx.core.errors import UserError, require
from eegdx.core.progress import bar
from eegdx.learning.learner import FitContext, Learner
from eegdx.training.batches.datamodules import EpochDataModule
from eegdx.training.callbacks import Course, History
from eegdx.training.devices import FULL, check_placement, contained, full_float32, placement
from eegdx.training.modules import SubjectModule
from eegdx.training.recipe import COSINE
from eegdx.training.running import averaging
from eegdx.training.running.checkpoints import (
    AtomicCheckpointIO,
    first_settings,
    given_checkpoint,
    identify,
    own_checkpoint,
    shorter_checkpoint,
)
from eegdx.training.running.ranks import run_in_ranks
from eegdx.training.running.tracked import SilentLogger
from eegdx.training.schedules import why_length_matters
from eegdx.training.settings import LAST, components

NewLogger = Callable[[str], Logger]
_TEST_ARGUMENTS = ("accelerator", "devices", "callbacks", "deterministic", "benchmark")
_MONITORS = (stock.LearningRateMonitor, stock.DeviceStatsMonitor, stock.ThroughputMonitor)
"""Lightning's callbacks that need a logger."""
_UNUSABLE = {
    stock.LearningRateFinder: "a study records learning_rate as it is set",
    stock.BatchSizeFinder: "a study records batch_size as it is set",
    stock.BasePredictionWriter: "a study never runs Lightning's prediction loop",
    stock.ModelPruning: "the weights of a network that is being pruned do not fit it when they are loaded",
    stock.BackboneFinetuning: "the modules have no backbone (see FineTuningLearner)",
}


@dataclass(frozen=True)
class Fit:
    """One fit, new or resumed. `arguments` are the Trainer's, and `inputs` identify what else the learner is given."""

    new_module: Callable[[], SubjectModule]
    data: EpochDataModule
    arguments: Mapping[str, Any]
    learner: Learner
    monitor: str
    patience: int | None
    inputs: Mapping[str, Any] = field(default_factory=dict)

    def weights(self, context: FitContext, one_device: bool = False) -> dict[str, torch.Tensor]:
        """Train or resume as needed, and return the network's weights after its best pass."""
        if not (weights := self._weights(context, one_device)):
            raise UserError(averaging.NO_AVERAGE)
        return weights

    def _weights(self, context: FitContext, one_device: bool) -> dict[str, torch.Tensor]:
        identity, path, checkpoint = self._identity(chosen(self.learner)), context.ckpt_path, None
        if path:
            with_defaults = self._identity(first_settings(self.learner))
            checkpoint = given_checkpoint(path, identity, with_defaults["learner"])
        elif context.folder and (checkpoint := self._stored(context.folder / LAST, identity)):
            path = context.folder / LAST
        if checkpoint and self._is_finished(checkpoint):
            history = self._history(context.folder, None)
            history.course = Course(**checkpoint["history"])
            history.write()
            return history.course.weights
        train = partial(self._train, identity, context.folder, path, _tracked(self.arguments, context))
        devices = placement(self.arguments).devices
        return train(context.log) if one_device or len(devices) == 1 else run_in_ranks(train, devices, context.log)

    def _stored(self, path: Path, identity: Mapping[str, str]) -> dict[str, Any] | None:
        checkpoint = own_checkpoint(path, identity)
        if checkpoint or not path.exists():
            return checkpoint
        if why_length_matters(getattr(self.learner, "lr_scheduler", COSINE), self.arguments):
            return None
        return shorter_checkpoint(path, identity, self.arguments)

    def _identity(self, settings: Mapping[str, Any]) -> dict[str, str]:
        return identify({**settings, **self.inputs}, self.data, self.arguments)

    def _is_finished(self, checkpoint: Mapping[str, Any]) -> bool:
        passes = self.arguments["max_epochs"] + checkpoint.get("added_passes", 0)
        return bool(checkpoint["history"]["stopped"] or checkpoint["epoch"] + 1 >= passes)

    def _history(self, folder: Path | None, log: Any) -> History:
        return History(folder and folder / "history.csv", self.monitor, self.patience, log)

    def _train(
        self,
        identity: Mapping[str, str],
        folder: Path | None,
        start: Path | None,
        tracked: NewLogger | None,
        log: Any,
        strategy: Any = None,
    ) -> dict[str, torch.Tensor]:
        """Train in this process. With a `strategy`, it is one of several DDP ranks."""
        arguments = {**self.arguments} | ({} if len(self.data.validation) else {"limit_val_batches": 0})
        history = self._history(folder, None if tracked else log)
        passes = _Passes(identity, folder if arguments.get("enable_checkpointing", True) else None)
        with running_trainer(arguments, folder, [history, passes], strategy, tracked) as trainer:
            module = self.new_module()
            torch.manual_seed(self.data.hparams["seed"])
            module.adapt(self.data)
            trainer.fit(module, datamodule=self.data, ckpt_path=start)
        return history.course.weights


def check(arguments: Mapping[str, Any], batch_size: int) -> None:
    least = 2 * len(placement(arguments).devices)
    require("batch_size", batch_size, batch_size >= least, f"{least} or more, as the devices share it")
    check_placement(arguments)
    _check_callbacks(arguments)
    for logger in components(arguments, "logger"):
        logger.check(Logger)
    # A real logger could start a tracked run.
    with running_trainer({**arguments, "logger": None}, None) as trainer:
        averaging.check_averaging(trainer)


def _check_callbacks(arguments: Mapping[str, Any]) -> None:
    for callback in components(arguments, "callbacks"):
        has = f"trainer.callbacks has {callback.class_path}"
        for kind, reason in _UNUSABLE.items():
            if issubclass(callback.cls, kind):
                raise UserError(f"{has}, which cannot work, because {reason}. Take it out.")
        for kinds, key in ((_MONITORS, "logger"), ((Checkpoint,), "enable_checkpointing")):
            if issubclass(callback.cls, kinds) and arguments.get(key) is False:
                raise UserError(f"{has}, but trainer.{key} is false. Take out one of the two.")


def test(module: SubjectModule, data: EpochDataModule, arguments: Mapping[str, Any], context: FitContext) -> list[Any]:
    """The outputs of Lightning's test loop, on one device and in full precision. What callbacks log is tracked."""
    # The callbacks may expect a logger, but a real one would start a second tracked run.
    tracked = _tracked(arguments, context)
    may_log = not tracked and (arguments.get("logger") or arguments.get("callbacks"))
    fixed = {"precision": FULL, "logger": may_log and public_path(SilentLogger)}
    arguments = {key: arguments[key] for key in _TEST_ARGUMENTS if key in arguments} | fixed
    callbacks = [outputs := _Outputs(), *(component.build() for component in context.callbacks)]
    with full_float32(), running_trainer(arguments, context.folder, callbacks, tracked=tracked) as trainer:
        logged = trainer.test(module, data, verbose=False)
    if context.log and not tracked and logged and logged[0]:
        context.log(logged[0])
    return outputs.batches


def _tracked(arguments: Mapping[str, Any], context: FitContext) -> NewLogger | None:
    return None if arguments.get("logger") is False else context.logger


class _Outputs(Callback):
    def __init__(self) -> None:
        self.batches: list[Any] = []

    def on_test_batch_end(self, *arguments: Any, **_: Any) -> None:
        self.batches.append(arguments[2])


class _Passes(Checkpoint):
    """Seeds, shows and saves each pass. Lightning calls a `Checkpoint` last, when all others have ended the pass."""

    def __init__(self, identity: Mapping[str, str], folder: Path | None) -> None:
        self._identity, self._folder = identity, folder

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._planned, self._max_steps = trainer.max_epochs or 0, trainer.max_steps

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.fit_loop.epoch_loop.max_steps = self._max_steps
        averaging.check_averaging_starts(trainer)
        # A lone fold can take an hour, during which the study's own bar stands still.
        self._bar = bar("Passes, at most", trainer.max_epochs, initial=trainer.current_epoch, leave=False)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Dropout's masks depend on the pass alone. The fit's seed decides which epochs they fall on.
        torch.manual_seed((trainer.global_rank << 20) + trainer.current_epoch)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Lightning would train beyond `max_time` until `min_epochs`, which has a default here.
        for timer in trainer.callbacks if trainer.should_stop else ():  # type: ignore[attr-defined]
            left = timer.time_remaining() if isinstance(timer, stock.Timer) else None
            if left is not None and trainer.strategy.broadcast(left <= 0):
                trainer.fit_loop.min_epochs = 0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.update()
        if self._folder:
            trainer.save_checkpoint(self._folder / LAST)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.close()

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["identity"] = dict(self._identity)
        # StochasticWeightAveraging adds a pass, to measure the batch norms' statistics.
        checkpoint["added_passes"] = (trainer.max_epochs or 0) - self._planned

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # Under `max_steps` Lightning would end the stored pass again, and count it twice against `max_epochs`.
        trainer.fit_loop.epoch_loop.max_steps = -1


@contextmanager
def running_trainer(
    arguments: Mapping[str, Any],
    folder: Path | None,
    callbacks: Sequence[Callback] = (),
    strategy: Any = None,
    tracked: NewLogger | None = None,
) -> Iterator[Trainer]:
    """A new Trainer, with new instances of the user's callbacks and loggers, on one device unless given a strategy."""
    with contained(), ExitStack() as stack:
        root = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # A summary that was asked for must get through the silence.
        summary = logging.getLogger(ModelSummary.__module__)
        stack.callback(summary.setLevel, summary.level)
        summary.setLevel(logging.INFO)
        try:
            trainer = _new_trainer(arguments, root, callbacks, strategy, tracked)
        except (MisconfigurationException, ValueError, TypeError, RuntimeError, ModuleNotFoundError) as error:
            raise UserError(f"The trainer section cannot work: {error}") from error
        try:
            yield trainer
        except MisconfigurationException as error:
            raise UserError(f"The trainer section cannot work: {error}") from error
        except SystemExit as error:
            # Lightning turns Ctrl-C into an exit.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            torch.cuda.empty_cache()  # Other workers share the GPU.
            # It also answers SIGTERM with status 0, or not at all, which a scheduler would take for success.
            if trainer.received_sigterm:
                raise SystemExit(128 + signal.SIGTERM)


def _new_trainer(
    arguments: Mapping[str, Any], root: Path, own: Sequence[Callback], strategy: Any, tracked: NewLogger | None
) -> Trainer:
    for key, base in (("callbacks", Callback), ("logger", Logger)):
        for component in components(arguments, key):
            component.check(base)
    callbacks = [*(component.build() for component in components(arguments, "callbacks")), *own]
    is_monitored = any(isinstance(callback, _MONITORS) for callback in callbacks)
    loggers = _loggers(arguments, root, is_monitored, tracked)
    if tracked and not arguments.get("logger"):
        for callback in callbacks:  # Tracking must not move them into a folder that is named after the run.
            if isinstance(callback, stock.ModelCheckpoint):
                callback.dirpath = callback.dirpath or str(root / "checkpoints")
    devices, precision = placement(arguments)
    plugins: list[Any] = [AtomicCheckpointIO()]
    if strategy is None:
        devices = devices[:1]
        plugins.append(LightningEnvironment())
        # Lightning read it from SLURM_PROCID on import.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
    defaults = {
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": any(isinstance(callback, ModelSummary) for callback in callbacks),
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 1 if is_monitored else None,  # A small cohort's fit may not reach Lightning's 50.
    }
    fixed = {
        "accelerator": devices[0].type,
        "devices": len(devices) if devices[0].type == "cpu" else [device.index for device in devices],
        "strategy": strategy or "auto",
        "precision": precision,
        "plugins": plugins,
        "callbacks": callbacks,
        "logger": loggers or False,
        "profiler": _profiler(arguments),
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "default_root_dir": root,
        "use_distributed_sampler": False,
        "inference_mode": False,
    }
    trainer: Any = Trainer(**{**defaults, **arguments, **fixed})
    if arguments.get("profiler"):  # Its report would otherwise go to the silenced log.
        trainer.profiler.dirpath = trainer.profiler.dirpath or root
        trainer.profiler.filename = trainer.profiler.filename or "profile"
    return trainer


def _loggers(arguments: Mapping[str, Any], root: Path, is_monitored: bool, tracked: NewLogger | None) -> list[Logger]:
    """The first is `trainer.logger`: one that the user has named, or else the tracked run's or its stand-in."""
    chosen_logger = arguments.get("logger")
    named = [
        logger.build(**({"save_dir": str(root)} if logger.accepts("save_dir") else {}))
        for logger in components({"logger": chosen_logger or is_monitored}, "logger")
    ]
    if tracked:
        return [*named, tracked(str(root))] if chosen_logger else [tracked(str(root)), *named]
    has_users_callback = any(is_plugged_in(callback.class_path) for callback in components(arguments, "callbacks"))
    if chosen_logger is None and has_users_callback:
        return [SilentLogger(str(root)), *named]
    return named


def _profiler(arguments: Mapping[str, Any]) -> Profiler | str | None:
    """One of Lightning's short names, or a class."""
    named = arguments.get("profiler") or None
    if named is None or (isinstance(named, str) and "." not in named):
        return named
    [profiler] = components(arguments, "profiler")
    profiler.check(Profiler)
    return profiler.build()
