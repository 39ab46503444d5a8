"""One fold's fit, from its start or its checkpoint to a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from eegdx.core.errors import require
from eegdx.core.progress import bar
from eegdx.data.dataset import Dataset
from eegdx.learning.learner import FitContext, FitJob
from eegdx.models.network import Network
from eegdx.training.checkpoints import LAST, given_checkpoint, identify, own_checkpoint
from eegdx.training.datamodule import EpochDataModule
from eegdx.training.history import History
from eegdx.training.learner import NeuralLearner
from eegdx.training.model import NeuralModel
from eegdx.training.module import NetworkModule
from eegdx.training.trainer import devices_of, running_trainer
from eegdx.training.trainer_settings import merged


def check_can_train(learner: NeuralLearner, data: Dataset, arguments: Mapping[str, Any]) -> None:
    least = 2 * len(devices_of(arguments))
    require("batch_size", learner.batch_size, learner.batch_size >= least, f"{least} or more, as the devices share it")
    if learner.speed.folds_at_once > 1:
        from eegdx.training.stacked import check_stackable

        check_stackable(learner, arguments)
    with running_trainer({**arguments, "logger": None}, None):
        Network(learner.network, data.signal, data.target)


def fit(learner: NeuralLearner, job: FitJob) -> NeuralModel:
    arguments = merged(learner.trainer, job.context.trainer)
    path, checkpoint = _starting_point(job.context, identify(learner, job, arguments))
    if checkpoint and (checkpoint["history"]["stopped"] or checkpoint["epoch"] + 1 >= arguments["max_epochs"]):
        history = History(**checkpoint["history"])
        history.write(job.context)
    elif len(devices := devices_of(arguments)) > 1:
        from eegdx.training.ranks import train_in_ranks

        history = train_in_ranks(learner, job, path, devices)
    else:
        history = train(learner, job, path)
    return NeuralModel.from_weights(learner.network, job.train.signal, job.train.target, history.weights)


def train(learner: NeuralLearner, job: FitJob, ckpt_path: Path | None, strategy: Any = None) -> History:
    """Train in this process, which is the only one, or with a `strategy` one of several ranks."""
    context = job.context
    arguments = merged(learner.trainer, context.trainer)
    identity = identify(learner, job, arguments)
    if not len(job.validation):
        arguments["limit_val_batches"] = 0
    recorder = _Recorder(context, arguments.get("enable_checkpointing", True))
    with running_trainer(arguments, context.folder, [recorder, _Passes()], strategy) as trainer:
        data = EpochDataModule(learner, job.train, job.validation, context.seed)
        module = NetworkModule(data, identity)
        trainer.fit(module, datamodule=data, ckpt_path=ckpt_path)
    return module.history


def _starting_point(context: FitContext, identity: Mapping[str, str]) -> tuple[Path | None, dict[str, Any] | None]:
    if context.ckpt_path:
        return context.ckpt_path, given_checkpoint(context.ckpt_path, identity)
    if context.folder and (checkpoint := own_checkpoint(context.folder / LAST, identity)):
        return context.folder / LAST, checkpoint
    return None, None


class _Passes(Callback):
    """A lone fold can take an hour, during which the study's own bar stands still."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar = bar("Passes, at most", trainer.max_epochs, initial=trainer.current_epoch, leave=False)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.update()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.close()


class _Recorder(Checkpoint):
    """Lightning calls a `Checkpoint` last, when the module and every other callback have ended the pass."""

    def __init__(self, context: FitContext, checkpointing: bool) -> None:
        self._context, self._checkpointing = context, checkpointing

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._recorded = len(cast(NetworkModule, module).history.rows)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        history = cast(NetworkModule, module).history
        if trainer.is_global_zero and len(history.rows) > self._recorded:
            history.publish(self._context)
        if self._context.folder and self._checkpointing:
            trainer.save_checkpoint(self._context.folder / LAST)
