"""What the agent of a Weights & Biases sweep tells the command that it starts."""

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from eegdx.core.config.layers import read_option
from eegdx.core.errors import UserError

SWEEP_FOLDER = "sweep-"
"""Followed by the sweep's id, it names the folder of that sweep's trials."""


@dataclass(frozen=True)
class Trial:
    """One trial of a sweep. The agent reads its result from the run with the id `run`, and from no other."""

    sweep: str
    run: str
    project: str | None
    entity: str | None
    parameters_file: str | None

    @classmethod
    def of_agent(cls) -> Self | None:
        """None unless an agent has started this process."""
        ids = {name: os.environ.get(name, "") for name in ("WANDB_SWEEP_ID", "WANDB_RUN_ID")}
        if not all(ids.values()):
            return None
        for name, value in ids.items():
            if not re.fullmatch(r"[\w-]{1,128}", value):
                raise UserError(f"{name} is {value!r}, which cannot name a trial's folder. Use letters, digits and -.")
        others = [os.environ.get(name) or None for name in ("WANDB_PROJECT", "WANDB_ENTITY", "WANDB_SWEEP_PARAM_PATH")]
        return cls(*ids.values(), *others)

    def folder_in(self, out: Path) -> Path:
        return out / f"{SWEEP_FOLDER}{self.sweep}" / self.run


def read_agents_option(key: str, text: str) -> dict[str, Any]:
    """The layer for `--key=text`. An agent spells values as Python does, so that null comes as None."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return read_option(key, text)
    if isinstance(value, list | dict | None) and "None" in text:
        return {key: value}
    return read_option(key, text)
