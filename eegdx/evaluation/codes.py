"""The level of all tests, and the codes that stand in stored tables."""

ALPHA = 0.05
REFITTED, FIXED, WIDENED = "refitted", "fixed scores", "fixed scores, widened"
FLIPPED = "fixed scores, signs flipped by group"
"""How a permutation test was made."""
OTHER_FOLDS, INNER_FOLDS, VALIDATION, STUDY = "other folds", "inner folds", "validation subjects", "the study"
"""Whose outputs set a threshold."""
