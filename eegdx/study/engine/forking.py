"""Workers that start as copies of this process, so that torch and Lightning are imported once for all of them."""

import logging
import multiprocessing
import sys
import threading
from collections.abc import Callable
from typing import Any

import loky

from eegdx.core.progress import log
from eegdx.core.tasks import is_own_process
from eegdx.study.engine.gpus import may_have_gpu

LEAK_BYTES = 2**32
"""Loky replaces a worker that has grown by this much. By default it would take the import of torch for a leak."""


def can_fork() -> bool:
    """A copy has only the calling thread, and cannot use a GPU that its parent has opened.

    So the process must be eegdx's own, which has done nothing yet. macOS's system libraries never survive a fork.
    """
    return sys.platform == "linux" and is_own_process() and threading.active_count() == 1 and not may_have_gpu()


def forked_pool(size: int, initializer: Callable[[], None]) -> Any:
    """A pool whose workers have all been copied by the time it is returned."""
    context = multiprocessing.get_context("fork")
    pool = loky.ProcessPoolExecutor(size, context=context, initializer=_start_copy, initargs=(initializer,))
    pool.submit(int)
    return pool


def _start_copy(initializer: Callable[[], None]) -> None:
    # Loky has read its variable already, and would fork a replacement from a parent that has threads by then.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = LEAK_BYTES
    log.setLevel(logging.WARNING)  # Only the parent shows progress.
    initializer()
