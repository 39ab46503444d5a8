"""From cohort layouts and raw files to clean, cached epochs."""
