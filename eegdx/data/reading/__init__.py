"""From a signal file in any format to named channels in microvolts."""

from eegdx.data.reading.settings import Reading

__all__ = ["Reading"]
