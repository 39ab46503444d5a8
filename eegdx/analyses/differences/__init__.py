"""Where on the scalp and in the spectrum the groups differ."""

from eegdx.analyses.differences.analysis import Differences

__all__ = ["Differences"]
