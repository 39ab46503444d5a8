"""Settings of Python's and the C library's memory management, for processes that eegdx owns."""

import gc

KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}
"""Variables for a new process. Otherwise glibc gives each large array back to the system, and fetches the next anew."""


def collect_old_objects_rarely() -> None:
    """Python would search all objects for cycles many times while libraries are imported, and find next to none."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 100)
