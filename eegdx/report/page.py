"""The report as one HTML file that loads nothing and runs nothing."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import jinja2
import numpy as np
import pandas as pd

from eegdx.core.findings import Topic, Verdict
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest
from eegdx.core.io.ledger import reading
from eegdx.report.headline import Estimate, Headline
from eegdx.report.stated import StatedConclusion
from eegdx.report.storage import StoredSection
from eegdx.report.wording import terms

_ID_COLUMNS = ("subject", "duplicate_of")
_MOST_OPEN_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    name: str
    simulated: bool
    summary: str
    external: Sequence[Verdict]
    """What follows the conclusion: each evaluation on another cohort, or on an evaluation's page its study."""
    side_by_side: pd.DataFrame | None
    """It takes the headline's place, with each model's `caveats`."""
    caveats: Mapping[str, Sequence[str]]
    headline: Sequence[Headline]
    legend: str
    """It says how to read the metrics."""
    sections: Sequence[StoredSection]
    """In the page's order."""
    conclusion: StatedConclusion | None
    adjusted: Verdict | None
    """The test against the covariates on which the grade rests."""
    confound_verdicts: Sequence[Verdict]
    """The other tests for confounds that belong on the first screen."""
    pseudonyms: Mapping[str, str] | None
    """None shows the real ids."""

    def alias(self, subject: Any) -> str:
        if pd.isna(subject):
            return ""
        return str(subject) if self.pseudonyms is None else self.pseudonyms.get(subject, "(withheld)")

    def verdicts(self, *topics: str) -> list[dict[str, Any]]:
        on_topic = [verdict for section in self.sections if section.topic in topics for verdict in section.verdicts]
        return sorted(on_topic, key=lambda verdict: verdict["tone"] != "warning")

    def table(self, section: StoredSection, block: dict[str, Any]) -> dict[str, Any]:
        data = read_csv(section.file(block, ".csv"), text=[*block["text"], *_ID_COLUMNS])
        if {"feature", "label"} <= set(data) and "feature" in (block["columns"] or data):
            data = data.assign(feature=data.label.fillna(data.feature)).drop(columns="label")
        data = data[[name for name in block["columns"] or data if name in data and name != "path"]]
        ids = [column for column in _ID_COLUMNS if column in data]
        data[ids] = data[ids].astype(object).map(self.alias)
        if ids:
            data = data.sort_values(ids[0], kind="stable")  # The order of rows would give the ids away.
        shown, folded = data.head(block["rows"]), block.get("folded")
        return {
            "columns": [(terms.heading(name), name not in (*block["text"], *ids)) for name in data],
            "rows": [[*map(_cell, data.columns, row)] for row in shown.itertuples(index=False)],
            "total": len(data),
            "folded": len(shown) > _MOST_OPEN_ROWS if folded is None else folded,
            "terms": {k: v for name in data for k, v in terms.meanings(name, shown[name].unique()).items()},
        }

    def cards(self, section: StoredSection) -> list[dict[str, Any]]:
        cards = [b | {"subject": self.alias(b["subject"])} for b in section.blocks if b["kind"] == "card"]
        return sorted(cards, key=lambda card: card["subject"])


@cache
def template(name: str, **options: Any) -> jinja2.Template:
    """`options` are Jinja's, and say how users' text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eegdx.report", "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    return environment.get_template(name)


def render(page: Page) -> str:
    return template("report.html", autoescape=True).render(page=page, image=_image, bar=_bar)


def in_order(sections: Iterable[StoredSection]) -> list[StoredSection]:
    return sorted(sections, key=lambda section: get_args(Topic).index(section.topic))


def write_pseudonyms(subjects: Iterable[str], secret: str, folder: Path) -> dict[str, str]:
    """Their order must not follow the ids, so it rests on a secret that the page does not show."""
    ordered = sorted(set(subjects), key=lambda subject: digest([secret, subject]))
    pseudonyms = {subject: f"P{number:03}" for number, subject in enumerate(ordered, 1)}
    write_csv(folder / "pseudonyms.csv", pd.DataFrame(pseudonyms.items(), columns=["subject", "pseudonym"]))
    return pseudonyms


def check_renders(section: StoredSection) -> None:
    """So that a section that cannot be shown fails as its own analysis, and not as the whole report."""
    blank: dict[str, Any] = {field.name: {} for field in fields(Page)}
    render(replace(Page(**blank), sections=[section], side_by_side=None))


def _image(section: StoredSection, block: dict[str, Any]) -> str:
    """As an image, SVG runs no script and cannot restyle the page."""
    with reading(path := section.file(block, ".svg")):
        return "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()


def _bar(estimate: Estimate) -> dict[str, float]:
    """Places in percent along a scale from a little below chance to 1."""
    start = estimate.chance - (1 - estimate.chance) / 2
    places = np.array([estimate.low, estimate.value, estimate.high, estimate.chance])
    percents = np.nan_to_num(np.clip(100 * (places - start) / (1 - start), 0, 100)).round(1)
    return dict(zip(("low", "value", "high", "chance"), percents, strict=True))


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return terms.in_words(column, str(value))
