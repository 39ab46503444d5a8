"""From bytes to text."""

import codecs

from charset_normalizer import from_bytes


def decoded(content: bytes, encoding: str) -> str:
    """Unicode, which shows what it is, or else text in `encoding`. Empty if it is neither."""
    allowed = ["utf_8", "utf_16", codecs.lookup(encoding).name]
    readings = from_bytes(content, cp_isolation=allowed, threshold=10, preemptive_behaviour=False)
    return str(min(readings, key=lambda reading: not reading.encoding.startswith("utf"), default=""))
