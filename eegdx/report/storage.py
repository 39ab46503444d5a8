"""A section as plain files: `section.json`, a CSV file for each table, and SVG, PDF and CSV files for each figure."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from eegdx.core.findings import Block, Plot, Section, Table, Verdict
from eegdx.core.io.csv import write_csv
from eegdx.core.io.files import read_json, replacing, write_json, write_text
from eegdx.report.pictures import finished, svg_and_pdf

SECTION = "section.json"


@dataclass(frozen=True)
class StoredSection:
    folder: Path
    title: str
    topic: str
    methods: str
    blocks: list[dict[str, Any]]

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        return [block for block in self.blocks if block["kind"] == "verdict"]

    @property
    def files(self) -> list[Path]:
        suffixes = {"table": [".csv"], "plot": [".csv", ".svg"]}
        return [self.file(block, suffix) for block in self.blocks for suffix in suffixes.get(block["kind"], ())]

    def file(self, block: dict[str, Any], suffix: str) -> Path:
        return self.folder / f"{_file_name(block['name'])}{suffix}"


def save_section(section: Section, folder: Path, simulated: bool) -> None:
    taken: set[str] = set()
    blocks = [_save_block(block, folder, simulated, taken) for block in section.blocks]
    write_json(
        folder / SECTION, {"title": section.title, "topic": section.topic, "methods": section.methods, "blocks": blocks}
    )


def save_sections(sections: Mapping[str, Section], folder: Path, simulated: bool) -> list[StoredSection]:
    """Each in a folder of its name."""
    for name, section in sections.items():
        save_section(section, folder / name, simulated)
    return [load_section(folder / name) for name in sections]


def load_section(folder: Path) -> StoredSection:
    return StoredSection(folder, **read_json(folder / SECTION))


def _save_block(block: Block, folder: Path, simulated: bool, taken: set[str]) -> dict[str, Any]:
    kind = type(block).__name__.lower()
    if isinstance(block, Verdict) and block.finding is None:
        return {"kind": kind, "text": block.text, "tone": block.tone}
    if not isinstance(block, Table | Plot):
        return {"kind": kind, **asdict(block)}
    name = _file_name(block.name)
    while name.casefold() in taken:
        name += "_"
    taken.add(name.casefold())
    write_csv(folder / f"{name}.csv", block.data)
    stored = {"kind": kind, "name": name, "caption": block.caption}
    if isinstance(block, Table):
        text = [str(column) for column in block.data.select_dtypes(exclude=["number", "bool"])]
        columns = block.columns and list(block.columns)
        return stored | {"rows": block.rows, "columns": columns, "text": text, "folded": block.folded}
    svg, pdf = svg_and_pdf(finished(block.figure, simulated))
    write_text(folder / f"{name}.svg", svg)
    with replacing(folder / f"{name}.pdf") as partial:
        partial.write_bytes(pdf)
    return stored | {"inches": float(block.figure.get_figwidth())}


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:100]
