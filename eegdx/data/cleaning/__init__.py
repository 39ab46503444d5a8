"""From one recording's samples to clean epochs. The steps are in `pipeline`, which is slow to import."""

from eegdx.data.cleaning.settings import BadChannels, Cleaning, Ica, Rejection

__all__ = ["BadChannels", "Cleaning", "Ica", "Rejection"]
