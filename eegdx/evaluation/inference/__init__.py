"""Intervals, permutation tests and comparisons, with the strata and matched sets that adjust them for confounds."""
