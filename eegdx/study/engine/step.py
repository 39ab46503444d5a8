"""What a step of work declares about itself. `StepRunner` derives the rest."""

from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Step:
    """`inputs` name facts of the study and other steps. `analyses` also names every step `analyses/<name>`.

    `outputs` are glob patterns from the study's folder, and one that ends in `/` is a whole folder. A step need not
    write them all. The last is put in place last and removed first, and so shows that the others are whole.

    A step is given an empty folder to write to, unless it works `in_place` to resume from files of its own.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    in_place: bool = False

    def is_named(self, name: str) -> bool:
        return self.name == name or self.name.startswith(f"{name}/")


class Outcome(Enum):
    """What a step's work may return. None is `FINAL`. A provisional result is shown, and made again next time."""

    FINAL = "final"
    PROVISIONAL = "provisional"
