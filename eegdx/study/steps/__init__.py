"""The steps of a study, from the recordings to the report."""
