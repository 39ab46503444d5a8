"""How a layer hands independent pieces of work to whatever runs them."""

import os
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from eegdx.core.progress import progress

Result = TypeVar("Result")
WORKER_NUMBER = "EEGDX_WORKER"
"""The environment variable that tells a worker which one it is."""
_is_own_process = False


class Runner(Protocol):
    """Runs picklable tasks (a `functools.partial` of a module's function) and returns their results in order."""

    def __call__(self, tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]: ...


def worker_number() -> int:
    """From 0, which is also the number of a process that is no worker."""
    return int(os.environ.get(WORKER_NUMBER, 0))


def claim_process() -> None:
    """Note that this process runs eegdx's command, and no program of the user's."""
    global _is_own_process
    _is_own_process = True


def is_own_process() -> bool:
    return _is_own_process


def run_here(tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]:
    return [task() for task in progress(tasks, description, len(tasks))]
