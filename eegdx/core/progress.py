"""What the user sees while waiting. Everything goes to standard error."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

log = logging.getLogger("eegdx")


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    return bar(description, total, iterable=items)


def bar(description: str, total: int | None, **options: Any) -> tqdm:
    """A progress bar. It appears only if the work is slow, and never in a worker."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    # A log file keeps every update, and the cursor movements that stack bars.
    seconds, options["position"] = (1, None) if live else (10, 0)
    shown = log.isEnabledFor(logging.INFO)
    return tqdm(
        desc=description, total=total, delay=seconds, mininterval=seconds, smoothing=0, disable=not shown, **options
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


def escape_unprintable() -> None:
    """Print a character that the output's encoding lacks as an escape, as Python does on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def silence_libraries() -> None:
    """Silence the libraries' warnings, in processes that eegdx owns.

    They read these variables when they are imported.
    """
    warnings.simplefilter("ignore")
    for name, value in (
        ("MNE_LOGGING_LEVEL", "error"),
        ("TRANSFORMERS_VERBOSITY", "error"),
        ("PYTHONWARNINGS", "ignore"),
    ):
        os.environ.setdefault(name, value)
