"""Small fusion models."""

from eegdx.core.config.components import Component
from eegdx.training import FusionLearner, TrainedEncoder

SMALL_ENCODER = TrainedEncoder(
    network=Component("eegdx.models.EEGNet", {"F1": 4, "kernel_length": 16}), batch_size=32, trainer={"max_epochs": 3}
)


def small_fusion(**settings):
    head = {"widths": (16, 8), "batch_size": 32, "learning_rate": 0.01, "trainer": {"max_epochs": 6}}
    return FusionLearner(**{"encoder": SMALL_ENCODER, "k": 8, **head, **settings})
