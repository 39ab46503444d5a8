"""A user's own losses and augmentations, importable by `class_path`, and recipes that use them."""

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn

from eegdx.core.config.components import Component
from eegdx.training import Augmentation, NeuralLearner


class Tiny(nn.Module):
    def __init__(self, n_chans, n_outputs, dropout=0.2):
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(dropout), nn.Linear(n_chans, n_outputs))

    def forward(self, x):
        return self.layers(x.var(-1).log1p())


class MeanLoss(nn.Module):
    def forward(self, logits, labels):
        return nn.functional.cross_entropy(logits, labels)


class Tempered(nn.Module):
    """It has a weight of its own, and gives a value for each epoch."""

    def __init__(self, start=1.0):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(start))

    def forward(self, logits, labels):
        return nn.functional.cross_entropy(self.scale * logits, labels, reduction="none")


class Jitter:
    """It draws from the global generators of both torch and NumPy."""

    def __call__(self, signals):
        return signals * np.random.uniform(0.5, 2) + 0.1 * torch.randn_like(signals)


class Rates(Callback):
    """The learning rate of each batch."""

    def __init__(self):
        self.rates = []

    def on_train_batch_start(self, trainer, *_):
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])


def spec(class_path, **arguments):
    return {"class_path": class_path, "init_args": arguments}


def tiny_learner(**settings):
    return NeuralLearner(**{"network": Component("tests.recipes.Tiny"), "batch_size": 32} | settings)


SGD = spec("torch.optim.SGD", lr=0.1, momentum=0.9)
# No pass can improve by so much, so the rate falls after every second one.
PLATEAU = spec("ReduceLROnPlateau", patience=1, factor=0.5, threshold=0.99)
WARM_THEN_STEPS = spec(
    "SequentialLR",
    schedulers=[spec("LinearLR", start_factor=0.25, total_iters=3), spec("StepLR", step_size=4, gamma=0.5)],
    milestones=[3],
    interval="step",
)
TRANSFORMS = [spec("SmoothTimeMask", probability=0.5, mask_len_samples=20), "tests.recipes.Jitter"]
MIXUP = spec("braindecode.augmentation.Mixup", alpha=0.4, random_state=0)
RECIPES = {
    "warm-up": {
        "optimizer": SGD,
        "lr_scheduler": spec("CosineDecay", warmup_steps=5),
        "loss": "tests.recipes.MeanLoss",
    },
    "plateau": {"optimizer": "RMSprop", "lr_scheduler": PLATEAU, "loss": "tests.recipes.Tempered"},
    "warm plateau": {"lr_scheduler": spec("ReduceLROnPlateau", warmup_steps=5, patience=0, factor=0.5, threshold=0.99)},
    "sequence": {"lr_scheduler": WARM_THEN_STEPS, "augmentation": Augmentation(transforms=[*TRANSFORMS, MIXUP])},
    "one cycle": {"lr_scheduler": "OneCycleLR", "loss": spec("CrossEntropyLoss", label_smoothing=0.1)},
}
