"""Which columns an analysis treats as confounds, and what it calls its child studies."""

import re
from collections.abc import Sequence
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.findings import Text
from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset

NO_CONFOUNDS = Text("The study names no confound, and the audit flagged none. List some in data.confounds.")


def chosen_confounds(names: Sequence[str], default: Sequence[str], data: Dataset) -> list[str]:
    for name in names:
        if name == data.target.name:
            raise UserError(f"An analysis's confounds lists {name}, which is the target. Take it out.")
        data.require_covariate(name, f"An analysis names the confound {name}")
    return list(dict.fromkeys(names or default))


def child_name(folder: Path, *parts: str) -> str:
    """A folder name that no other analysis, column or class can share, whatever characters those hold."""
    words = [folder.name, *parts]
    name = "-".join(re.sub(r"\W+", "_", word, flags=re.ASCII).lower() for word in words)
    return name if name.split("-") == words and len(name) <= 80 else f"{name[:80]}-{digest(words)[:6]}"
