"""Is it the diagnosis, or a confound?"""

from eegdx.analyses.confounds.beyond import ConfoundTest

__all__ = ["ConfoundTest"]
