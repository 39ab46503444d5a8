"""What the user sees while waiting. Everything goes to standard error."""

import logging
import os
import warnings
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

log = logging.getLogger("eegdx")


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """A bar that appears only once the work has proved to be slow."""
    return tqdm(
        items, desc=description, total=total, delay=1, mininterval=1, disable=not log.isEnabledFor(logging.INFO)
    )


def silence_libraries() -> None:
    """For processes of our own. Libraries read these variables when they are imported."""
    warnings.simplefilter("ignore")
    for name, value in (
        ("MNE_LOGGING_LEVEL", "error"),
        ("TRANSFORMERS_VERBOSITY", "error"),
        ("PYTHONWARNINGS", "ignore"),
    ):
        os.environ.setdefault(name, value)
