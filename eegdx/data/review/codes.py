"""The names that recordings have in a blind review.

A code is made from what the file holds, so it tells nothing of the subject, and outlasts a move, a new name or a new
label. It has only consonants, which no spreadsheet takes for a number, a date or a word.
"""

import re
from pathlib import Path

from eegdx.core.errors import RecordingError
from eegdx.core.io.files import digest
from eegdx.data.cohort import Recording
from eegdx.data.reading import Reading
from eegdx.data.reading.memo import FileMemo

_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_LENGTH = 10


def review_code(recording: Recording, reading: Reading, cache: Path) -> str:
    """Empty for a file that cannot be opened. Exact copies share their code."""
    try:
        content = FileMemo(recording.path, reading, cache).content()
    except RecordingError:
        return ""
    number, letters = int(digest([content, recording.spans]), 16), ""
    for _ in range(_LENGTH):
        number, place = divmod(number, len(_LETTERS))
        letters += _LETTERS[place]
    return as_code(letters)


def as_code(text: str) -> str:
    """The code in its usual spelling, as in BXKTM-QRFDH, or nothing if the text is none."""
    letters = re.sub(r"\W", "", text).upper()
    if not re.fullmatch(f"[{_LETTERS}]{{{_LENGTH}}}", letters):
        return ""
    return f"{letters[: _LENGTH // 2]}-{letters[_LENGTH // 2 :]}"
