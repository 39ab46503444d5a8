"""Finds the same signal in two recordings, even if one is cropped, rescaled, re-referenced or in another format."""

from eegdx.data.duplicates.search import Signature, matching_pairs, matching_subjects, shared_signals

__all__ = ["Signature", "matching_pairs", "matching_subjects", "shared_signals"]
