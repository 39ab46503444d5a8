"""Which class paths came from a stored study, and so may be anyone's.

A class can be named by plain text anywhere in a grid or an override, so a config cannot be searched for classes.
Instead, all of a stored config's texts are remembered, and `components` checks a class path against them before it
imports anything.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from eegdx.core.config.short_names import short_name
from eegdx.core.config.walk import parts

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Source:
    names: frozenset[str]
    allowed: tuple[str, ...]


_sources: ContextVar[tuple[_Source, ...]] = ContextVar("sources", default=())


@contextmanager
def trust_scope() -> Iterator[None]:
    """What is distrusted inside the block is forgotten after it."""
    token = _sources.set(_sources.get())
    try:
        yield
    finally:
        _sources.reset(token)


def distrust(stored: Iterable[str], allowed: Collection[str]) -> None:
    """For the rest of the `trust_scope`, a foreign class that these texts name must be in an `allowed` package."""
    _sources.set((*_sources.get(), _Source(frozenset(_names(stored)), tuple(allowed))))


def limits_on(class_path: str) -> list[Collection[str]]:
    """The allowed packages of each stored config that names this class."""
    return [source.allowed for source in _sources.get() if source.names & {class_path, short_name(class_path)}]


def keeping_distrust(task: Callable[[], Result]) -> Callable[[], Result]:
    """The task, for another process, under the limits that hold here."""
    return partial(_run_under, _sources.get(), task)


def texts_in(settings: Any) -> Iterator[str]:
    if isinstance(settings, str):
        yield settings
    for part in parts(settings).values():
        yield from texts_in(part)


def search_working_directory(asked: Iterable[str]) -> None:
    """Let Python import from the working directory, if the user has named a module that is only there."""
    here = str(Path.cwd())
    packages = {name.partition(".")[0] for name in _names(asked)}
    for package in packages - sys.modules.keys():
        is_here = re.fullmatch(r"[\w-]+", package) and PathFinder.find_spec(package, [here])
        if is_here and not find_spec(package):
            sys.path.append(here)  # Last, so that a script there hides no library.
            return


def _names(texts: Iterable[str]) -> Iterator[str]:
    """One text may be a list, as in `a.B, c.D`."""
    for text in texts:
        yield text
        yield from (name.strip() for name in text.split(","))
        yield from (name.strip() for name in text.strip("[]").split(","))


def _run_under(sources: tuple[_Source, ...], task: Callable[[], Result]) -> Result:
    with trust_scope():
        _sources.set(sources)
        return task()
