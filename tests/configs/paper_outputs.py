"""Reads the table under "Tables and figures" on a paper's page, such as docs/methods/papers/emdd.md.

Its columns are "In the paper", "Config" and "Output". Configs stand in backticks, and so do outputs, as paths or globs
relative to the study folder. Every config of a row must give every output of that row. A row without a config says why
there is no output.
"""

import re
from pathlib import Path

from tests.running import ROOT

HEADING = "## Tables and figures"
COLUMNS = ["In the paper", "Config", "Output"]


def rows(paper: str) -> list[tuple[list[str], list[str]]]:
    """The configs and the outputs of each row that names a config."""
    page = (ROOT / f"docs/methods/papers/{paper}.md").read_text()
    assert f"\n{HEADING}\n" in page, f"docs/methods/papers/{paper}.md lacks the section '{HEADING}'"
    section = page.split(f"\n{HEADING}\n")[1].split("\n## ")[0]
    lines = [line.strip() for line in section.splitlines() if line.startswith("|")]
    header, _, *body = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
    assert header == COLUMNS
    found = []
    for item, config, output in body:
        if not config:
            assert output.endswith("."), f"{item} has no config, so a sentence must say why"
            continue
        names, paths = (re.findall(r"`([^`]+)`", cell) for cell in (config, output))
        assert names and paths, f"{item} needs its config and its output in backticks"
        found.append((names, paths))
    return found


def configs(paper: str) -> set[str]:
    """The configs that the table names, such as "emdd/main"."""
    return {name for names, _ in rows(paper) for name in names}


def outputs(paper: str, config: str) -> list[str]:
    """The paths and globs that the table promises for a config such as "emdd/main". Empty if it is not named."""
    return list(dict.fromkeys(path for names, paths in rows(paper) if config in names for path in paths))


def missing(paper: str, config: str, study: Path) -> list[str]:
    """The outputs that the table promises for a config, and that the study folder lacks."""
    return [pattern for pattern in outputs(paper, config) if not any(study.glob(pattern))]
