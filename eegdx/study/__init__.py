"""Plan a study's work, run what is missing, and collect the results."""
