"""How a layer hands independent pieces of work to whatever runs them."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from eegdx.core.progress import progress

Result = TypeVar("Result")


class Runner(Protocol):
    """Runs picklable tasks (a `functools.partial` of a module's function) and returns their results in order."""

    def __call__(self, tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]: ...


def run_here(tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]:
    return [task() for task in progress(tasks, description, len(tasks))]
