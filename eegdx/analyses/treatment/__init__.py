"""Whether the EEG predicts who does better in which arm of a trial, and whether a model's output follows a dose."""

from eegdx.analyses.treatment.arms import ArmDifference
from eegdx.analyses.treatment.dose import DoseResponse

__all__ = ["ArmDifference", "DoseResponse"]
