"""From bytes to text."""

import codecs

from charset_normalizer import from_bytes


def decoded(content: bytes, *encodings: str) -> str:
    """Decode as Unicode if possible, or else as the text on which all `encodings` agree. Empty if there is none."""
    pages = [codecs.lookup(encoding).name for encoding in encodings]
    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", *pages], threshold=10, preemptive_behaviour=False)
    fitting = [each for each in readings if "utf" in each.encoding or len(each.could_be_from_charset) >= len(pages)]
    return str(min(fitting, key=lambda reading: "utf" not in reading.encoding, default=""))
