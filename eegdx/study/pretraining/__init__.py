"""Cohorts without labels, and the starting weights that a study takes from elsewhere."""
