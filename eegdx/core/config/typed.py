"""Values as they were typed on the command line. What they mean depends on the setting that gets them."""

import re
from typing import Any

from eegdx.core.config.walk import rebuilt

_WORDS = {"true": True, "false": False}
_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,30})", re.ASCII)
_DECIMAL = re.compile(r"[+-]?((\d+\.\d*|\.\d+)(e[+-]?\d+)?|\d+e[+-]?\d+)", re.ASCII | re.IGNORECASE)


class Typed(str):
    """An option's text. A text setting gets it unchanged, so `>5`, `007` and `{subject}.edf` need no extra quotes."""

    @property
    def is_list(self) -> bool:
        return self.startswith("[") and self.endswith("]")

    def items(self) -> list["Typed | None"]:
        parts = [part.strip() for part in (self[1:-1] if self.is_list else self).split(",")]
        return [None if part == "null" else Typed(part) for part in parts if part]

    def guessed(self) -> Any:
        """The number, boolean or list that the text spells. A number with leading zeros is an id, and stays text."""
        if self.is_list:
            return plain(self.items())
        if _WHOLE.fullmatch(self):
            return int(self)
        return float(self) if _DECIMAL.fullmatch(self) else _WORDS.get(self.lower(), str(self))


def plain(value: Any) -> Any:
    """`value` with a guess in place of each `Typed` in it."""
    return rebuilt(value, lambda part: part.guessed() if isinstance(part, Typed) else part)
