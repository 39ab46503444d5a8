"""Whether the result depends on how the recordings were cleaned."""

from eegdx.analyses.robustness.analysis import Robustness

__all__ = ["Robustness"]
