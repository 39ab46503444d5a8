"""Permutation tests of a study's models."""

from eegdx.analyses.significance.chance import PermutationTest
from eegdx.analyses.significance.permuting import Permuted

__all__ = ["PermutationTest", "Permuted"]
