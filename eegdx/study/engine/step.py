"""What a step of work declares about itself. `StepRunner` derives the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum


@dataclass(frozen=True)
class File:
    """A file, and what the manual's reference says of it.

    `pattern` is a glob from the study's folder, and one that ends in `/` is a whole folder.
    """

    pattern: str
    holds: str
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Step:
    """`inputs` name facts of the study and other steps. `analyses` also names every step `analyses/<name>`.

    A step need not write all its `files`. The last is put in place last and removed first, and so shows that the others
    are whole.

    A step is given an empty folder to write to, unless it works `in_place` to resume from files of its own.
    """

    name: str
    inputs: tuple[str, ...]
    files: tuple[File, ...]
    in_place: bool = False

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(file.pattern for file in self.files)

    def is_named(self, name: str) -> bool:
        return self.name == name or self.name.startswith(f"{name}/")


class Outcome(Enum):
    """What a step's work may return. None is `FINAL`. A provisional result is shown, and made again next time."""

    FINAL = "final"
    PROVISIONAL = "provisional"
