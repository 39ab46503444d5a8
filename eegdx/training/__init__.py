"""Networks, trained with Lightning. The settings exported here import without torch."""

from eegdx.training.learner import NeuralLearner
from eegdx.training.settings import Adversary, Augmentation, Speed

__all__ = ["Adversary", "Augmentation", "NeuralLearner", "Speed"]
