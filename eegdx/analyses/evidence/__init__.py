"""E-MDD's evidence and explanations for a fusion model. The settings exported here import without torch."""

from eegdx.analyses.evidence.explanations import Explanations
from eegdx.analyses.evidence.settings import EvidenceSettings
from eegdx.analyses.evidence.sweep import BiomarkerSweep

__all__ = ["BiomarkerSweep", "EvidenceSettings", "Explanations"]
