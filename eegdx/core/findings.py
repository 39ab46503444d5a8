"""What an analysis hands to the report. All text is plain: the report escapes it, and swaps ids for pseudonyms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph. It names no subject and no path."""

    text: str


Tone = Literal["good", "warning", "neutral"]
Standing = Literal["passed", "undecided", "failed"]
TONES: dict[Standing, Tone] = {"passed": "good", "undecided": "neutral", "failed": "warning"}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What a test found about the variables in `names`. Decisions rest on these fields, and never on their wording."""

    test: str
    standing: Standing
    names: tuple[str, ...] = ()

    def worded(self, *sentences: str) -> "Verdict":
        return Verdict(" ".join(sentences), TONES[self.standing], self)


@dataclass(frozen=True)
class Verdict:
    """One plain sentence that also stands on the report's first screen and in the terminal.

    Where the terminal's summary would not fit one screen, it leaves out those of sections on `markers`, `attribution`
    and `subjects`, unless they are warnings. Of one with a `finding`, it then gives only the variables that failed.
    """

    text: str
    tone: Tone = "neutral"
    finding: Finding | None = None
    """What it puts into words. It is stored beside them."""


@dataclass(frozen=True)
class Table:
    """A table with a `caption`, from the DataFrame `data`.

    It is saved whole as `<name>.csv`, and the report shows the first `rows`. Subject ids go in a column called
    `subject`.
    """

    name: str
    caption: str
    data: pd.DataFrame
    rows: int = 20
    columns: Sequence[str] | None = None
    """The columns to show, if not all."""
    folded: bool | None = None
    """Whether the reader opens it with a click. By default a long table folds."""


@dataclass(frozen=True)
class Plot:
    """A Matplotlib `figure` with a `caption`.

    It is saved as `<name>.svg` and `.pdf`, with its `data` as `<name>.csv`. The picture shows no subject id.
    """

    name: str
    caption: str
    figure: "Figure"
    data: pd.DataFrame


@dataclass(frozen=True)
class Card:
    """What is said about one subject, as (heading, text) pairs."""

    subject: str
    title: str
    parts: Sequence[tuple[str, str]]


Block = Text | Verdict | Table | Plot | Card
Topic = Literal[
    "cohort", "quality", "performance", "confounds", "clinical", "attribution", "markers", "subjects", "methods"
]


@dataclass(frozen=True)
class Section:
    """A part of the report: a `title`, and `blocks` such as `Text`, `Table` and `Plot`.

    `topic` places it in the report, and is `cohort`, `quality`, `performance`, `confounds`, `clinical`, `attribution`,
    `markers`, `subjects` or `methods`. `methods` is its sentence or two in the methods paragraph.
    """

    title: str
    topic: Topic
    blocks: Sequence[Block]
    methods: str = ""
    provisional: bool = False
    """Whether a temporary failure affected the result. If so, the next `fit` runs the analysis again."""
