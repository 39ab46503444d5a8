"""Networks, trained with Lightning. The settings exported here import without torch."""

from eegdx.training.fusion import FusionLearner
from eegdx.training.fusion_encoders import PretrainedEEGPT, RandomEEGPT, TrainedEncoder
from eegdx.training.learner import NeuralLearner
from eegdx.training.settings import Adversary, Augmentation, Speed

__all__ = [
    "Adversary",
    "Augmentation",
    "FusionLearner",
    "NeuralLearner",
    "PretrainedEEGPT",
    "RandomEEGPT",
    "Speed",
    "TrainedEncoder",
]
