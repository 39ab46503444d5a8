"""MARKER's analyses: what differs between two groups, which marker the folds choose, and how a model uses it."""

from eegdx.analyses.markers.components import MarkerComponents
from eegdx.analyses.markers.demographics import Demographics
from eegdx.analyses.markers.exploration import Exploration
from eegdx.analyses.markers.kernel_shap import KernelShap
from eegdx.analyses.markers.tuning import TuningChoices

__all__ = ["Demographics", "Exploration", "KernelShap", "MarkerComponents", "TuningChoices"]
