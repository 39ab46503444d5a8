"""The one protocol that serves networks and trees, and the learners that wrap other learners."""

from eegdx.learning.learner import FitContext, FitJob, Learner, Model

__all__ = ["FitContext", "FitJob", "Learner", "Model"]
