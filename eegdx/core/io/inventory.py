"""A visible list of the files in a study's ledger, so that a copy without hidden files still knows whose they are.

It is only ever appended to, so that processes need no lock for it. A line is a path after `+` or, once removed, `-`.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from eegdx.core.io.disk import writing_to

INVENTORY = "eegdx-files.txt"


def note(root: Path, paths: Iterable[Path], are_ours: bool) -> None:
    """Add to the folder's list, if it keeps one."""
    sign = "+" if are_ours else "-"
    names = [path.absolute().relative_to(root.absolute()).as_posix() for path in paths]
    lines = [f"{sign} {json.dumps(name)}\n" for name in names if not name.startswith(".")]
    if lines and (root / INVENTORY).is_file():
        with writing_to(root), (root / INVENTORY).open("a", encoding="utf-8") as file:
            file.write("".join(lines))


def listed(root: Path) -> set[Path]:
    """The files that the list names. A damaged line is skipped, and so is one that leads out of the folder."""
    if not (root / INVENTORY).is_file():
        return set()
    signs = {}
    for line in (root / INVENTORY).read_text(encoding="utf-8", errors="replace").splitlines():
        sign, _, name = line.partition(" ")
        with suppress(ValueError, TypeError):
            signs[Path(json.loads(name))] = sign
    inside = [name for name in signs if not name.anchor and ".." not in name.parts]
    return {root / name for name in inside if signs[name] == "+"}
