"""Permutation tests of a study's models."""

from eegdx.analyses.significance.chance import PermutationTest

__all__ = ["PermutationTest"]
