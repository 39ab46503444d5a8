"""The report's last section: the methods, each model's predictors, and where the items of TRIPOD+AI are answered."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

import pandas as pd

from eegdx.core.findings import Block, Section, Table, Text
from eegdx.core.words import listed
from eegdx.report.storage import StoredSection
from eegdx.results.cohort import Description

_TITLE = "Methods"
_TRIPOD = (
    "TRIPOD+AI, the checklist that journals ask for with a prediction model (Collins and others, BMJ 2024; 385: "
    "e078378). It says where this report answers each item, and what only the authors can. The items are paraphrased, "
    "so submit the official form."
)


def methods_section(
    paragraphs: str,
    sections: Sequence[StoredSection],
    description: Description | None,
    provenance: Mapping[str, str],
    versions: Mapping[str, str],
    external: bool = False,
) -> Section:
    """`paragraphs` has one to a line. `sections` are the page's others, in order. An evaluation is `external`."""
    blocks: list[Block] = [*map(Text, paragraphs.splitlines())]
    if description is not None and len(table := description.predictors):
        counts = "; ".join(f"“{model}” had {_number(kinds)}" for model, kinds in table.groupby("model", sort=False))
        blocks.append(Text(f"Before any selection, {counts}."))
        caption = "The predictors of each model, by kind."
        blocks.append(Table("predictors", caption, table, rows=200, folded=True))
    blocks += map(Text, dict.fromkeys(section.methods for section in sections if section.methods))
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    blocks.append(Text(" ".join(f"{name}: {value}." for name, value in {**provenance, "Software": software}.items())))
    checklist = tripod_table([*(section.title for section in sections), _TITLE], external)
    return Section(_TITLE, "methods", [*blocks, Table("tripod", _TRIPOD, checklist, rows=len(checklist))])


def _number(kinds: pd.DataFrame) -> str:
    if len(kinds) > 2:
        return f"{kinds.number.sum():,} predictors of {len(kinds)} kinds"
    return listed(f"{number:,} {kind}" for number, kind in zip(kinds.number, kinds.predictors, strict=True))


def tripod_table(titles: Sequence[str], external: bool) -> pd.DataFrame:
    """It points only at sections that the page has, whose `titles` come in order."""
    places = {"first screen": "The first screen"} | {title: f"{n}. {title}" for n, title in enumerate(titles, 1)}
    with (files("eegdx.report") / "templates" / "tripod.csv").open(encoding="utf-8") as file:
        items = pd.read_csv(file, dtype=str, keep_default_na=False)
    rows = []
    for item, applies_to, asks_for, sections, authors in items.itertuples(index=False, name=None):
        where = "; ".join(places[title] for title in sections.split("|") if title in places)
        if applies_to == "evaluation" and not external:
            where, authors = "An external validation's report", "Nothing, unless they report one"
        elif applies_to == "development" and external:
            where, authors = "The study's own report", "See there"
        elif not where:
            where, authors = "Only the authors can answer", authors if authors and not sections else "All of it"
        rows.append((item, asks_for, where, authors or "Nothing"))
    return pd.DataFrame(rows, columns=["Item", "It asks for", "Answered in", "The authors add"])
