"""What each model used: TreeSHAP by feature, Integrated Gradients by channel, and how few features are enough."""

from eegdx.analyses.attribution.analysis import Attribution

__all__ = ["Attribution"]
