"""GSTS's analyses, on one study or on a grid of paradigms by targets."""

from eegdx.analyses.gsts.comparison import Comparison, Screening
from eegdx.analyses.gsts.density import SelectionDensity
from eegdx.analyses.gsts.extremes import AllSubjects
from eegdx.analyses.gsts.grid import Grid
from eegdx.analyses.gsts.roc import RocPanels

__all__ = ["AllSubjects", "Comparison", "Grid", "RocPanels", "Screening", "SelectionDensity"]
