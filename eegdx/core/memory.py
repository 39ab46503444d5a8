"""Settings of Python's and the C library's memory management, for processes that eegdx owns."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Otherwise glibc gives each large array back to the system, and fetches the next anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def collect_old_objects_rarely() -> None:
    """Python would search all objects for cycles many times while libraries are imported, and find next to none."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Never search for cycles among the objects that exist after this block. Forked workers can then share them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
