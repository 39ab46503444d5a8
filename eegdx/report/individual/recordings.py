"""The pages for a review by eye: every recording's spectrum, and its signal before and after cleaning.

The review is blind. A recording appears under its code, and its id, file, visit and label play no part, not even in
the order. The pages show raw signal, so nothing that is shared may hold or link to them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.scalp_map import ScalpMap
from eegdx.data.cleaning.excerpt import SECONDS, Excerpt
from eegdx.data.store import SignalInfo
from eegdx.data.variables import FAULTS
from eegdx.evaluation.weighted import Floats
from eegdx.report.individual import recording_pictures as pictures
from eegdx.report.page import template
from eegdx.screening import appearance

PER_PAGE = 50
MARK = "<!doctype html>\n<!-- eegdx: for the researcher alone -->"
_HIGHEST = 70
"""Hz: enough to show the mains."""
_UNUSUAL_Z = 2
_SHOWN = (
    *("review_code", "status", "reason", "condition", "n_epochs", "epochs_rejected", "interpolated", "components"),
    *("notes", "review", "z", "measure"),
)
"""The only columns that reach a page or a sheet."""


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """`measures` holds `appearance.measured` for the rows of `recordings` that were cleaned, by their index.

    `recordings` also has the columns `z` and `measure`, which say how unusual each is.
    """

    name: str
    simulated: bool
    signal: SignalInfo
    recordings: pd.DataFrame
    measures: dict[int, Floats]
    excerpt: Callable[[int], Excerpt | None]

    def pages(self, sheet: str | None = None) -> Iterator[tuple[str, str]]:
        """File names with their HTML. The first page lists every recording, and comes last."""
        rows, html = self.ranked, template("recordings.html", autoescape=True)
        names = [page_name(number) for number in range(max(1, -(-len(rows) // PER_PAGE)))]
        usual = {condition: np.median(spectra, axis=0) for condition, spectra in self._spectra_by_condition()}
        unopened = Counter(self.recordings.reason[self.recordings.review_code == ""])
        shown = {"study": self, "names": names, "rows": rows, "unopened": sorted(unopened.items()), "sheet": sheet}
        for number, name in reversed(list(enumerate(names))):
            on_page = rows.iloc[number * PER_PAGE : (number + 1) * PER_PAGE]
            cards = [row | self._pictures(row, usual.get(row["condition"])) for row in _records(on_page)]
            page = {"current": name, "cards": cards, "listed": [] if number else _records(rows)}
            yield name, html.render(mark=MARK, sizes=pictures, seconds=SECONDS, **shown, **page)

    def findings(self) -> dict[str, str]:
        """By code, in the order of the pages."""
        rows = self.ranked.drop_duplicates("review_code")
        faults = [" ".join(_fault_notes(notes)) for notes in rows.notes.fillna("")]
        return dict(zip(rows.review_code, (rows.finding + " " + faults).str.strip(), strict=True))

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """Those whose file was opened: the excluded, those with a fault, and the others, each by how unusual it is."""
        rows = self.recordings[self.recordings.review_code != ""].reindex(columns=_SHOWN)
        is_sound = [not _fault_notes(notes) for notes in rows.notes.fillna("")]
        codes = rows.review_code.to_numpy(str)
        rows = rows.iloc[np.lexsort((codes, -rows.z.fillna(np.inf), is_sound, rows.status == "used"))]
        return rows.assign(
            row=rows.index,
            number=range(1, len(rows) + 1),
            page=[page_name(place // PER_PAGE) for place in range(len(rows))],
            finding=[_finding(row) for row in _records(rows)],
        )

    @cached_property
    def scalp(self) -> ScalpMap:
        return ScalpMap(self.signal.positions)

    def _spectra_by_condition(self) -> Iterator[tuple[Any, Floats]]:
        for condition, alike in self.ranked[self.ranked.z.notna()].groupby("condition"):
            yield condition, appearance.powers(np.array([self.measures[row] for row in alike.index]), self.signal)[0]

    def _pictures(self, card: dict[str, Any], usual: Floats | None) -> dict[str, Any]:
        excerpt, curves = self.excerpt(card["row"]) or Excerpt(), {}
        steps = appearance.frequencies(self.signal)
        if usual is not None:
            curves["usual"] = np.array([steps, usual])
        curves["before"] = excerpt.spectrum[:, excerpt.spectrum[0] > 0]
        if card["row"] in self.measures:
            curves["after"] = np.array([steps, appearance.powers(self.measures[card["row"]], self.signal)[0]])
        words = re.findall(r"[\w-]+", " ".join(card[column] for column in ("finding", "notes", "review")))
        named = {*words, *excerpt.bad_channels}
        return {
            "spectrum": pictures.spectrum(curves, max(_HIGHEST, self.signal.band[1])),
            "panels": pictures.panels(excerpt, pictures.shown_channels(self.signal.ch_names, named)),
            "timeline": pictures.timeline(excerpt),
            "maps": pictures.component_maps(excerpt, self.scalp) if excerpt.components else [],
            "bad": excerpt.bad_channels,
            "named": named,
        }


def page_name(number: int) -> str:
    return f"recordings-{number + 1}.html" if number else "recordings.html"


def _records(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    return rows.astype(object).where(rows.notna(), "").to_dict("records")


def _finding(row: dict[str, Any]) -> str:
    if row["status"] != "used":
        return f"Excluded: {row['reason']}"
    if row["z"] != "" and row["z"] >= _UNUSUAL_Z:
        return f"Used. It is unusual in its {row['measure']} (z = {row['z']:.1f})."
    return "Used." if _fault_notes(row["notes"]) else "Used. It is like the others."


def _fault_notes(notes: str) -> list[str]:
    """The first sentence of each. The rest is advice."""
    return [note.partition(". ")[0].rstrip(".") + "." for note in FAULTS.values() if note in notes]
