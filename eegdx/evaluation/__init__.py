"""Splits, metrics and statistical tests, on plain arrays."""
