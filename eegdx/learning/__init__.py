"""The one protocol that serves networks and trees, and the learners that wrap other learners."""

from eegdx.learning.balanced import Balanced
from eegdx.learning.ensemble import Ensemble
from eegdx.learning.importance import Importance
from eegdx.learning.learner import FitContext, Learner, Model
from eegdx.learning.screened import Screened
from eegdx.learning.tuned import Tuned

__all__ = ["Balanced", "Ensemble", "FitContext", "Importance", "Learner", "Model", "Screened", "Tuned"]
