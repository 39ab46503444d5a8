"""Is it the diagnosis, or a confound?"""

from eegdx.analyses.confounds.confound_test import ConfoundTest
from eegdx.analyses.confounds.controls import ConfoundControls
from eegdx.analyses.confounds.pairwise import PairwiseProblems
from eegdx.analyses.confounds.subsets import Range

__all__ = ["ConfoundControls", "ConfoundTest", "PairwiseProblems", "Range"]
