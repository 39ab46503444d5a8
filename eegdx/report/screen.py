"""Fits the terminal's summary to one screen, by saying some of its passages briefly."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

COLUMNS = 100
ROWS = 23
"""Of a screen's 24, one is left for the report's path."""


@dataclass(frozen=True)
class Passage:
    lines: Sequence[str]
    brief: Sequence[str] | None = None
    """Shorter lines that keep whatever limits the result. With None, the passage is always given in full."""


GAP = Passage([""], brief=[])


def rows_taken(lines: Sequence[str]) -> int:
    return sum(len(textwrap.wrap(line, COLUMNS)) or 1 for line in "\n".join(lines).split("\n"))


def one_screen(passages: Sequence[Passage]) -> list[str]:
    """Earlier passages are the first to be given in full. If even the brief forms overflow, the screen scrolls."""
    chosen = [passage.lines if passage.brief is None else passage.brief for passage in passages]
    for index, passage in enumerate(passages):
        longer = [*chosen[:index], passage.lines, *chosen[index + 1 :]]
        if rows_taken(_joined(longer)) <= max(ROWS, rows_taken(_joined(chosen))):
            chosen = longer
    return _joined(chosen)


def _joined(passages: Sequence[Sequence[str]]) -> list[str]:
    return [line for lines in passages for line in lines]
