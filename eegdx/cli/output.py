"""Standard output, whatever its encoding, and wherever it leads."""

import io
import os
import sys

from eegdx.core.io.disk import STANDARD_OUTPUT


def say(*lines: str) -> None:
    _write("".join(f"{line}\n" for line in lines))


def emit(content: str) -> None:
    """Print what a program will read, such as a table. Like every file of eegdx it is UTF-8, so no id is altered."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be valid text, and keeps its bytes.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    _write(content)


def _write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        if sys.stdout is sys.__stdout__:  # Python would try to write the rest as it exits, and fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        error.filename = STANDARD_OUTPUT
        raise
