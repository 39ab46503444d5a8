"""Finished models at work on new recordings: predict, evaluate and export."""
