"""Predict psychiatric diagnoses and symptom scores from EEG, with numbers that can be believed."""

__version__ = "0.1.0"
