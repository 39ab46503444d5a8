"""Predict age from the EEG, and ask whether the groups look older or younger than they are."""

from eegdx.analyses.brain_age.analysis import BrainAge

__all__ = ["BrainAge"]
