"""The verdicts of format 2, which had no grades. They are kept as text until a grade replaces them."""

import html
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eegdx.core.io.files import read_json, write_json

KEPT_VERDICT = "reference/verdict.json"
_ON_PAGE = re.compile(r'<p id="conclusion" class="verdict \w+">(.*?)</p>', re.DOTALL)
_UNWORDED = "It ended in a warning, whose words this export lacks. Ask for a new export."


def stored_verdict(study: Path) -> str:
    """A study held its verdict only on its page. It is empty if there is none."""
    if (study / KEPT_VERDICT).is_file():
        return str(read_json(study / KEPT_VERDICT))
    page = study / "report.html"
    match = _ON_PAGE.search(page.read_text(encoding="utf-8", errors="replace")) if page.is_file() else None
    return html.unescape(match[1]).removeprefix("The study's own verdict: ") if match else ""


def keep_verdict(study: Path) -> None:
    """Call it before the page of a study without a grade is replaced."""
    if not (study / KEPT_VERDICT).exists() and (verdict := stored_verdict(study)):
        write_json(study / KEPT_VERDICT, verdict)


def current_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    """What an export says of its models."""
    current = dict(facts)
    if "verdict" in current:
        current["stored_verdict"] = current.pop("verdict")
        current["external"] = [current_result(result) for result in current.get("external", ())]
    return current


def current_result(result: Any) -> Any:
    """What an evaluation found."""
    if not isinstance(result, Mapping) or "tone" not in result:
        return result
    current = dict(result)
    text, is_warning = current.pop("conclusion", ""), current.pop("tone") == "warning"
    if is_warning and not text:
        text = _UNWORDED
    return current | {"stored_verdict": text, "has_stored_warning": is_warning}
