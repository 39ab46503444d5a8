"""From a signal file in any format to named channels in microvolts."""

from eegdx.data.reading.files import SUFFIXES
from eegdx.data.reading.formats import read_header
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Header

__all__ = ["SUFFIXES", "Header", "Reading", "read_header"]
