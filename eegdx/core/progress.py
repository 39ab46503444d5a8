"""What the user sees while waiting. Everything goes to standard error."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

log = logging.getLogger("eegdx")


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """A bar that appears only once the work has proved to be slow."""
    seconds = 1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10  # A log file keeps every update.
    shown = log.isEnabledFor(logging.INFO)
    return tqdm(
        items, desc=description, total=total, delay=seconds, mininterval=seconds, smoothing=0, disable=not shown
    )


@contextmanager
def console() -> Iterator[None]:
    """Show progress and messages, unless the program has set the `eegdx` logger's level itself."""
    if log.level != logging.NOTSET:
        yield
        return
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def silence_libraries() -> None:
    """For processes of our own. Libraries read these variables when they are imported."""
    warnings.simplefilter("ignore")
    for name, value in (
        ("MNE_LOGGING_LEVEL", "error"),
        ("TRANSFORMERS_VERBOSITY", "error"),
        ("PYTHONWARNINGS", "ignore"),
    ):
        os.environ.setdefault(name, value)
