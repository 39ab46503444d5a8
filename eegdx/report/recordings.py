"""The researcher's own pages: every recording's spectrum, and its signal before and after cleaning.

They show ids, paths and raw signal, so nothing that is shared may hold or link to them. The pictures are written as SVG
by hand, since Matplotlib is far too slow for thousands of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eegdx.data.cleaning.excerpt import RATE, SECONDS, Excerpt, Traces
from eegdx.data.store import SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.report.page import template
from eegdx.screening import appearance

PER_PAGE = 50
MARK = "<!doctype html>\n<!-- eegdx: for the researcher alone -->"
_LANE = 60
"""A channel's height in the picture, in which a sample is 2 wide."""
_SCALES = np.array([step * 10.0**power for power in range(-3, 10) for step in (1, 2, 5)])
_PLOT = (260, 150)
_HIGHEST = 70
"""Hz: enough to show the mains."""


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
    opened: int
    """How many of the first rows had their file opened."""
    excerpt: Callable[[int], Excerpt | None]

    def pages(self) -> Iterator[tuple[str, str]]:
        """File names with their HTML. The first page lists every recording, and comes last."""
        rows, html = self.ranked(), template("recordings.html", autoescape=True)
        drawn = rows[rows.number > 0]
        names = [page_name(number) for number in range(max(1, -(-len(drawn) // PER_PAGE)))]
        usual = {condition: np.median(spectra, axis=0) for condition, spectra in self._spectra_by_condition(rows)}
        for number, name in reversed(list(enumerate(names))):
            on_page = drawn.iloc[number * PER_PAGE : (number + 1) * PER_PAGE]
            cards = [row | self._pictures(row["row"], usual.get(row["condition"])) for row in _records(on_page)]
            listed = [] if number else _records(rows)
            shown = {"study": self, "names": names, "current": name, "cards": cards, "listed": listed, "rows": rows}
            yield name, html.render(mark=MARK, lane=_LANE, seconds=SECONDS, plot=_PLOT, **shown)

    def ranked(self) -> pd.DataFrame:
        """The excluded, then the most unusual of each condition, and last, with `number` 0, those never opened."""
        rows = self.recordings
        opened = np.arange(len(rows)) < self.opened
        order = np.lexsort((-rows.z.fillna(np.inf), rows.status == "used", ~opened))
        rows = rows.assign(row=rows.index).iloc[order]
        numbers = np.arange(1, len(rows) + 1) * opened[order]
        return rows.assign(number=numbers, page=[page_name((number - 1) // PER_PAGE) for number in numbers])

    def _spectra_by_condition(self, rows: pd.DataFrame) -> Iterator[tuple[Any, Floats]]:
        for condition, alike in rows[rows.z.notna()].groupby("condition"):
            yield condition, appearance.powers(np.array([self.measures[row] for row in alike.index]), self.signal)[0]

    def _pictures(self, row: int, usual: Floats | None) -> dict[str, Any]:
        excerpt, curves = self.excerpt(row) or Excerpt(), {}
        steps = appearance.frequencies(self.signal)
        if usual is not None:
            curves["usual"] = np.array([steps, usual])
        curves["before"] = excerpt.spectrum[:, excerpt.spectrum[0] > 0]
        if row in self.measures:
            curves["after"] = np.array([steps, appearance.powers(self.measures[row], self.signal)[0]])
        panels = {"Before cleaning": excerpt.before, "After cleaning": excerpt.after}
        scale = _scale(excerpt.after or excerpt.before)
        return {
            "spectrum": _spectrum(curves, max(_HIGHEST, self.signal.band[1])),
            "panels": {title: _paths(traces, scale) for title, traces in panels.items() if traces},
            "scale": f"{scale:g}",
            "bad": excerpt.bad_channels,
            "rejected": [np.clip(np.multiply(span, 2 * RATE), 0, 2 * RATE * SECONDS) for span in excerpt.rejected],
        }


def page_name(number: int) -> str:
    return f"recordings-{number + 1}.html" if number else "recordings.html"


def _records(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    return rows.astype(object).where(rows.notna(), "").to_dict("records")


def _scale(traces: Traces) -> float:
    """Microvolts from one channel to the next: a round number that holds most of a typical channel."""
    sizes = [2 * np.quantile(np.abs(np.nan_to_num(values)), 0.98) for values in traces.values() if len(values)]
    return float(_SCALES[min(_SCALES.searchsorted(np.median(sizes or [1])), len(_SCALES) - 1)])


def _paths(traces: Traces, scale: float) -> dict[str, str]:
    """Whole, relative steps keep a page small. Positive is up, and a trace is cut off two channels away."""
    paths = {}
    for lane, (name, values) in enumerate(traces.items()):
        heights = np.round(_LANE * (lane + 1 - np.clip(np.nan_to_num(values) / scale, -2, 2))).astype(int)
        steps = " 2 ".join(map(str, np.diff(heights).tolist())).replace(" -", "-")
        paths[name] = f"M0 {heights[0]}l2 {steps}" if steps else ""
    return paths


def _spectrum(curves: dict[str, Floats], highest: float) -> dict[str, Any] | None:
    curves = {name: curve[:, (curve[0] <= highest) & np.isfinite(curve[1])] for name, curve in curves.items()}
    curves = {name: curve for name, curve in curves.items() if curve.size}
    if not curves:
        return None
    (width, height), levels = _PLOT, np.concatenate([curve[1] for curve in curves.values()])
    top = 10 * int(levels.max() // 10 + 1)
    bottom = max(10 * int(levels.min() // 10), top - 80)
    step = 10 * -(-(top - bottom) // 40)

    def points(curve: Floats) -> str:
        x, y = curve[0] * width / highest, (top - curve[1].clip(bottom)) * height / (top - bottom)
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True))

    return {
        "curves": {name: points(curve) for name, curve in curves.items()},
        "x": {hz: round(hz * width / highest) for hz in range(0, int(highest) + 1, 10 * -(-int(highest) // 80))},
        "y": {db: round((top - db) * height / (top - bottom)) for db in range(top, bottom - 1, -step)},
    }
