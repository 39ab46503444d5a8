"""A user's own networks and callbacks, importable by `class_path`, and small fits."""

import json
import os
import signal
from pathlib import Path

import torch
from lightning.pytorch import Callback
from torch import nn

from eegdx.core.config.components import Component
from eegdx.learning.learner import FitContext
from eegdx.training import NeuralLearner

SMALL = Component("eegdx.models.EEGNet", {"F1": 4, "kernel_length": 16})


def small_learner(**settings):
    return NeuralLearner(**{"network": SMALL, "batch_size": 32, "learning_rate": 0.01} | settings)


def fit(learner, data, n_train=16, n_validation=4, **context):
    train, validation = data.subjects[:n_train], data.subjects[n_train : n_train + n_validation]
    return learner.fit(data.select(train), data.select(validation), FitContext(**{"seed": 0} | context))


class LogPower(nn.Module):
    """It has no `final_layer`, a lazy layer, and weights that nothing uses."""

    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.head = nn.LazyLinear(n_outputs)
        self.filters = nn.Conv1d(n_chans, 6, 9)
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return self.head(self.filters(x).square().mean(-1).add(1).log())


class Subclass(LogPower):
    def __init__(self, **arguments):
        super().__init__(**arguments)


class Killed(Exception):
    pass


class Kill(Callback):
    """Ends the fit in the middle of a pass, by an exception or by a signal to its own process."""

    def __init__(self, number, by=None):
        self.number, self.by = number, by

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == self.number:
            if self.by is None:
                raise Killed
            os.kill(os.getpid(), getattr(signal, self.by))


class Note(Callback):
    """Appends what it sees to a file."""

    def __init__(self, path):
        self.path, self.passes = Path(path), 0

    def on_train_epoch_end(self, trainer, module):
        self.passes += 1
        rate = trainer.optimizers[0].param_groups[0]["lr"]
        self.write(rank=trainer.global_rank, epoch=trainer.current_epoch, passes=self.passes, next_rate=rate)

    def on_test_batch_end(self, trainer, module, outputs, batch, *_):
        with torch.enable_grad():
            signals = batch.signals.requires_grad_()
            (gradient,) = torch.autograd.grad(module(signals)[:, -1].sum(), signals)
        self.write(subject=batch.subject, gradient=gradient.abs().sum().item(), folder=str(trainer.default_root_dir))

    def write(self, **note):
        with self.path.open("a") as file:
            print(json.dumps(note), file=file)


def callback(name, **arguments):
    return {"class_path": f"tests.networks.{name}", "init_args": arguments}


def stock(name, **arguments):
    """One of Lightning's callbacks, as a config names it."""
    return {"class_path": f"lightning.pytorch.callbacks.{name}", "init_args": arguments}


def notes(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
